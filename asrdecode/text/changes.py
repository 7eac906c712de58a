"""Where two texts differ, and a hypothesis with some of another's words put back."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from asrdecode.core.hypothesis import Hypothesis, Token
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.text.scripts import join_words
from asrdecode.text.words import said_words, words_of


class Change(NamedTuple):
    """A run of words that differs between two texts, by its places in each."""

    old: slice
    new: slice


def changes_between(old: Hypothesis, new: Hypothesis) -> list[Change]:
    """List the runs of words that differ in more than case and punctuation."""
    from rapidfuzz.distance import Levenshtein

    texts = ([said_words(word.text) for word in hypothesis.words] for hypothesis in (old, new))
    runs = groupby(Levenshtein.opcodes(*texts), key=lambda edit: edit.tag == "equal")
    edits = (list(run) for is_equal, run in runs if not is_equal)
    return [
        Change(slice(run[0].src_start, run[-1].src_end), slice(run[0].dest_start, run[-1].dest_end))
        for run in edits
    ]


def undo(
    changes: Sequence[Change], old: Hypothesis, new: Hypothesis, vocabulary: Vocabulary
) -> Hypothesis:
    """Give `new` with the words and tokens of `old` in these places.

    Its scores change by those of the tokens. What blanks and later tokens would score is not known.
    """
    old_starts, new_starts = _first_tokens(old, vocabulary), _first_tokens(new, vocabulary)
    words, tokens, parts = list(new.words), list(new.tokens), dict(new.parts)

    def count(some: Sequence[Token], sign: int) -> None:
        for token in some:
            for name, score in {"acoustic": token.log_prob, **token.gains}.items():
                parts[name] = parts.get(name, 0) + sign * score

    for change in reversed(changes):
        put_back = old.tokens[old_starts[change.old.start] : old_starts[change.old.stop]]
        places = slice(new_starts[change.new.start], new_starts[change.new.stop])
        count(put_back, 1)
        count(tokens[places], -1)
        words[change.new], tokens[places] = old.words[change.old], put_back
    for place in range(1, len(words)):  # two searches may differ by a frame
        start = max(words[place].start, words[place - 1].start)
        words[place] = replace(words[place], start=start, end=max(words[place].end, start))
    text = join_words(word.text for word in words)
    return replace(new, text=text, words=tuple(words), tokens=tuple(tokens), parts=parts, rank=None)


def _first_tokens(hypothesis: Hypothesis, vocabulary: Vocabulary) -> list[int]:
    """Give the place of each word's first token, and then the end. Words may be respelled."""
    from rapidfuzz.distance import Levenshtein

    spelled = words_of(hypothesis.tokens, vocabulary)
    starts = [*(word.places.start for word in spelled), len(hypothesis.tokens)]
    texts = ([word.text for word in words] for words in (hypothesis.words, spelled))
    return [
        *(
            starts[min(edit.dest_start + offset, edit.dest_end)]
            for edit in Levenshtein.opcodes(*texts)
            for offset in range(edit.src_end - edit.src_start)
        ),
        starts[-1],
    ]
