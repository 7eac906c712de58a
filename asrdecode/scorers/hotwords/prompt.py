"""Hotwords as text in an attention model's prompt: the usual way, kept for comparison."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from asrdecode.scorers.hotwords.lists import HotwordLists


class HotwordPrompt:
    """A baseline for biasing, which lists the hotwords in an attention model's prompt.

    Give it to a `Recognizer` as its `context`. Called with an utterance's own hotwords, it gives
    that utterance's prompt. The arguments are as for `HotwordLists`.

    Examples:
        >>> prompt = asrdecode.HotwordPrompt(["Melchizedek", "Ann"])
        >>> prompt(["Bob"])
        'Melchizedek, Ann, Bob'
        >>> recognizer = asrdecode.Recognizer(whisper, context=prompt)
    """

    def __init__(
        self,
        phrases: Iterable[str] = (),
        *,
        file: str | Path | None = None,
        per_utterance: bool = True,
    ) -> None:
        self.lists = HotwordLists(phrases, file=file, per_utterance=per_utterance)

    def __call__(self, items: Sequence[str]) -> str:
        # A prompt that is too long loses its start, so the utterance's own phrases come last.
        phrases = (*self.lists.shared, *self.lists.for_utterance(items))
        return ", ".join(dict.fromkeys(phrase.written for phrase in phrases))
