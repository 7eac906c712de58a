"""One clip and what is known about it."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Utterance:
    """One clip and what is known about it, as in a row of a manifest.

    Args:
        id: Its name in results. It also seeds the clip's samples and its added noise.
        audio: A file, or mono samples at 16 kHz, as floats or 16-bit integers.
        offset: Where a stretch of the file starts, in seconds. With None, the whole file is read.
        duration: The length of that stretch, in seconds.
        text: The reference. An empty one means that nothing is said, and None that it is not known.
        lang: The code of its language, for a model that can be told one.
        speaker: Who speaks, for slices of a sweep and for resampling by speaker.
        rare_words: The words of the reference that count toward B-WER.
        hotwords: Phrases that a hotword scorer adds to its list for this clip alone.
        target_lang: The code of the language to write. If it differs from `lang`, that translates.
        logits: For `StoredLogits`, a file or an array with a CTC model's output for this clip.
        channel: The channel of the file to read, counted from 0. With None, all are mixed.
        fields: The row's other keys and their values, for slices and for an LM's prompt.

    Examples:
        >>> clip = asrdecode.Utterance("opening", "call.wav", offset=0.5, duration=1.0)
        >>> asrdecode.Recognizer(model).transcribe(clip).duration
        1.0
    """

    id: str
    audio: "str | Path | ArrayLike | None" = None
    _: KW_ONLY
    offset: float | None = None
    duration: float | None = None
    text: str | None = None
    lang: str | None = None
    speaker: str | None = None
    rare_words: tuple[str, ...] | None = None
    hotwords: tuple[str, ...] = ()
    target_lang: str | None = None
    logits: "str | Path | ArrayLike | None" = None
    channel: int | None = None
    fields: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
