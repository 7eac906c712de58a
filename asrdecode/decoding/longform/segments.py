"""Cutting a recording at its pauses, into pieces that are decoded in batches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from asrdecode.core.errors import check_integer, check_number
from asrdecode.data.voice import FRAME_SECONDS, Activity, detect, moving_mean
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.join import Piece
from asrdecode.decoding.longform.base import Cutting, LongAudio
from asrdecode.decoding.retries.base import Retry
from asrdecode.decoding.retries.recut import Recut
from asrdecode.models.base import Model

_MARGIN_SECONDS = 0.5  # of a silence that stays on each side of the speech
_PAUSE_FRAMES = 5, 21  # a cut wants a short dip, best of all within a long one


@dataclass(frozen=True, kw_only=True)
class VadSegments(LongAudio):
    """The default way to decode a long recording: cut it at its pauses, and batch the pieces.

    Silero's voice activity detector (VAD) finds the pauses. Pieces never overlap, and nothing is
    left out but long stretches without any voice. A piece whose text has a gap is cut there and
    decoded again, and its parts take its place if they leave less speech unwritten.

    Args:
        above_seconds: A clip is cut if it is longer than this, or than the model's window.
        max_seconds: The longest piece, if the model's window allows.
        threshold: The voice probability below which a frame is silent. At 0 nothing is left out.
        skip_seconds: A silence this long is left out.
        recuts: How many times over a piece with a gap may be cut in two.

    Examples:
        >>> pieces = asrdecode.VadSegments(above_seconds=30, max_seconds=20)
        >>> result = asrdecode.Recognizer(model, long_audio=pieces).transcribe("talk.mp3")
    """

    max_seconds: float = 28.0
    threshold: float = 0.3
    skip_seconds: float = 2.0
    recuts: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("long_audio.max_seconds", self.max_seconds, 1)
        check_number("long_audio.threshold", self.threshold, 0, 1)
        check_number("long_audio.skip_seconds", self.skip_seconds, 2 * _MARGIN_SECONDS)
        check_integer("long_audio.recuts", self.recuts, 0)

    def retries(self) -> list[Retry]:
        return [Recut(self.recuts)] if self.recuts else []

    def cut(self, recording: Clip, model: Model) -> Cutting:
        activity = detect(recording.utterance)
        cut_costs = _cut_costs(activity)
        recording = replace(recording, known_voice=activity.voice, cut_costs=cut_costs)
        spans = self._spans(activity.voice, cut_costs, min(self.max_seconds, model.max_seconds))
        clips = [
            recording.between(start * FRAME_SECONDS, min(end * FRAME_SECONDS, recording.seconds))
            for start, end in spans
        ]
        return list(map(Piece, clips, (yield clips)))

    def _spans(
        self, voice: np.ndarray, cut_costs: np.ndarray, max_seconds: float
    ) -> list[tuple[int, int]]:
        """Give the frames at which each piece starts and ends."""
        voiced = np.flatnonzero(voice >= self.threshold)
        margin, longest = round(_MARGIN_SECONDS / FRAME_SECONDS), int(max_seconds / FRAME_SECONDS)
        gaps = np.flatnonzero(np.diff(voiced) > max(self.skip_seconds / FRAME_SECONDS, 2 * margin))
        spans: list[tuple[int, int]] = []
        for run in np.split(voiced, gaps + 1) if len(voiced) else ():
            start, end = max(run[0] - margin, 0), min(run[-1] + 1 + margin, len(voice))
            spans += _cut_at_pauses(cut_costs, int(start), int(end), longest)
        return spans


def _cut_costs(activity: Activity) -> np.ndarray:
    """Give how bad each frame is for a cut.

    Where the detector hears a voice throughout, the quietest place will have to do.
    """
    loudness = np.log10(activity.energy + 1e-12) / 100
    return np.sum([moving_mean(activity.voice + loudness, size) for size in _PAUSE_FRAMES], 0)


def _cut_at_pauses(
    cut_costs: np.ndarray, start: int, end: int, longest: int
) -> Iterator[tuple[int, int]]:
    """Yield pieces of at most `longest` frames, each ending at the cheapest cut."""
    shortest = longest // 4
    while end - start > longest:
        earliest, latest = start + shortest, min(start + longest, end - shortest)
        cut = earliest + int(cut_costs[earliest : latest + 1].argmin())
        yield start, cut
        start = cut
    yield start, end
