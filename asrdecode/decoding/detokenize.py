"""Replacing stretches of a finished transcript, with its word times kept."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from asrdecode.core.hypothesis import WORD, Hypothesis, Word


def respell(hypothesis: Hypothesis, changes: Sequence[tuple[int, int, str]]) -> Hypothesis:
    """`changes` are (start, end, new text), in order. Tokens stay as the model wrote them."""
    text, words = hypothesis.text, list(hypothesis.words)
    for start, end, written in reversed(changes):
        found = list(WORD.finditer(text))
        touched = [at for at, word in enumerate(found) if word.start() < end and word.end() > start]
        first, last = touched[0], touched[-1]
        new = WORD.findall(
            text[found[first].start() : start] + written + text[end : found[last].end()]
        )
        old = words[first : last + 1]
        if len(new) != len(old):  # then each new word has the whole stretch
            old = [Word("", old[0].start, old[-1].end, prod(x.confidence for x in old))] * len(new)
        words[first : last + 1] = [replace(x, text=y) for x, y in zip(old, new, strict=True)]
        text = text[:start] + written + text[end:]
    return replace(hypothesis, text=text, words=tuple(words))
