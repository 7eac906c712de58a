"""Cutting a recording at its pauses, into pieces that are decoded in batches."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from asrdecode.core.errors import check_integer, check_number
from asrdecode.data.voice import FRAME_SECONDS, detect, has_sound, is_quiet, is_surely_voiced
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.cuts import costs_of_cuts, cut_at_levels, cut_at_pauses
from asrdecode.decoding.gaps import with_sound_gaps
from asrdecode.decoding.join import Piece
from asrdecode.decoding.longform.base import Cutting, LongAudio
from asrdecode.decoding.retries.base import Retry
from asrdecode.decoding.retries.recut import Recut, SplitLevels
from asrdecode.models.base import Model

_MARGIN_SECONDS = 0.5  # of a silence that stays on each side of the speech
_SHORTEST_SOUND = 2.0  # seconds, with the margins, that are tried though no voice is heard


@dataclass(frozen=True, kw_only=True)
class VadSegments(LongAudio):
    """The default way to decode a long recording: cut it at its pauses, and batch the pieces.

    Silero's voice activity detector (VAD) finds the pauses. Speech that is far quieter than what
    is around it gets a piece of its own. Pieces never overlap, and nothing is left out but silence
    and steady noise. A piece whose text has a gap is cut there and decoded again, and its parts
    take its place if they leave less speech unwritten.

    Args:
        above_seconds: A clip is cut if it is longer than this, or than the model's window.
        max_seconds: The longest piece, if the model's window allows.
        threshold: The voice probability below which a frame of steady sound is silent. At 0 nothing
            is left out.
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
        return [Recut(self.recuts), SplitLevels()] if self.recuts else []

    def cut(self, recording: Clip, model: Model) -> Cutting:
        activity = detect(recording.utterance)
        cut_costs = costs_of_cuts(activity.voice, activity.energy)
        recording = replace(recording, known_voice=activity.voice, cut_costs=cut_costs)
        sound = has_sound(activity)
        longest = int(min(self.max_seconds, model.max_seconds) / FRAME_SECONDS)
        spans = [
            part
            for start, end in self._stretches(activity.voice, sound, model)
            for span in cut_at_pauses(cut_costs, start, end, longest)
            for part in cut_at_levels(activity.voice, activity.energy, cut_costs, *span)
        ]
        clips = [
            recording.between(start * FRAME_SECONDS, min(end * FRAME_SECONDS, recording.seconds))
            for start, end in spans
        ]
        pieces = []
        for clip, result, (start, end) in zip(clips, (yield clips), spans, strict=True):
            loud_sound = sound[start:end] & ~is_quiet(activity.energy[start:end])
            pieces.append(Piece(clip, with_sound_gaps(clip, result, loud_sound)))
        return pieces

    def _stretches(
        self, voice: np.ndarray, sound: np.ndarray, model: Model
    ) -> list[tuple[int, int]]:
        """Give the frames at which each stretch to decode starts and ends."""
        voiced = voice >= self.threshold
        stretches = self._around(voiced | sound)
        if not model.can_loop:
            # With no text to follow, it spells out music too. The guard empties whole pieces.
            spoken = [
                ends for ends in self._around(voiced) if is_surely_voiced(voice[slice(*ends)])
            ]
            edges = [edge for ends in spoken for edge in ends]
            stretches = [
                part
                for start, end in stretches
                for part in pairwise([start, *(edge for edge in edges if start < edge < end), end])
            ]
        return [
            (start, end)
            for start, end in stretches
            if voiced[start:end].any() or (end - start) * FRAME_SECONDS >= _SHORTEST_SOUND
        ]

    def _around(self, wanted: np.ndarray) -> list[tuple[int, int]]:
        """Give stretches that hold all `wanted` frames with a margin, and no long run of others."""
        frames, margin = np.flatnonzero(wanted), round(_MARGIN_SECONDS / FRAME_SECONDS)
        skips = np.flatnonzero(np.diff(frames) > max(self.skip_seconds / FRAME_SECONDS, 2 * margin))
        return [
            (max(int(run[0]) - margin, 0), min(int(run[-1]) + 1 + margin, len(wanted)))
            for run in np.split(frames, skips + 1)
            if len(run)
        ]
