"""The words that a beam tried in the place of each word that it chose."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache

from asrdecode.core.hypothesis import WordEvidence
from asrdecode.decoding.confidence.token_tree import END, TokenTree
from asrdecode.search.backtrace import Trellis
from asrdecode.text.frequencies import zipf_frequency
from asrdecode.text.words import WORD, Spelling, said_words

SURE = 0.98  # the confidence from which no alternative would be likely enough to be listed
_LEAST_PROBABILITY = 0.01  # of an alternative that is listed
_MOST_NATS = 30
_FARTHEST = 8  # nats behind the path, from which a branch is not followed
# How often a wrong word's sole rival is right, and how much less often if it is no known word.
_RIVAL_IS_RIGHT, _UNKNOWN_WORD = 0.5, 0.1


class Rivals:
    """Follows the branches that leave one slot's path, also those that were pruned later."""

    def __init__(self, trellis: Trellis, slot: int, pieces: Sequence[bytes]) -> None:
        self.trellis, self.slot, self.pieces = trellis, slot, pieces

    @cached_property
    def _tree(self) -> TokenTree:
        return TokenTree(self.trellis, self.slot)

    def of(self, word: Spelling) -> dict[str, float]:
        """Give each other word that was tried in a word's place, with its odds against that word.

        They include the scorers' gains. Of the spellings of one word, the best stands for all.
        """
        best: dict[tuple[str, ...], tuple[float, str]] = {}
        chosen = _said(word.text)
        for text, lead in self._after(word.places.start):
            if text != word.text and (said := _said(text)) and said != chosen:
                best[said] = max(best.get(said, (0.0, "")), (math.exp(min(lead, 0)), text))
        return {text: odds for odds, text in best.values()}

    def _after(self, count: int) -> Iterator[tuple[str, float]]:
        """Yield each word that followed the path's first `count` tokens in some hypothesis.

        It comes with that hypothesis's lead over the path at the step where the word was complete.
        """
        tree, (start, next_on_path) = self._tree, self._tree.path[count : count + 2]
        # A branch that lacks the word's space only adds to the word before.
        opens = count and self.pieces[tree.tokens[next_on_path]].startswith(b" ")
        branches = [(start, b"", 0.0)]
        while branches:
            node, before, lead_before = branches.pop()
            for child in tree.children(node):
                if not (lead := lead_before + tree.leads[child]) >= -_FARTHEST:
                    continue
                token = tree.tokens[child]
                written = before + (b" " if token == END else self.pieces[token])
                if opens and written[:1] not in b" ":
                    continue
                if word := _complete_word(written):
                    yield word, lead
                else:
                    branches.append((child, written, lead))


_said = lru_cache(2**14)(said_words)


@lru_cache(2**14)
def _complete_word(written: bytes) -> str:
    """Give the first word of a text if something that is no part of it follows, or else ""."""
    text = written.decode(errors="ignore")
    word = WORD.search(text)
    return word[0] if word and word.end() < len(text) else ""


def alternatives(
    word: WordEvidence, confidence: float, rivals: Mapping[str, float], language: str | None
) -> tuple[tuple[str, float], ...]:
    """Give a word's alternatives and their probabilities, the likeliest first.

    They divide a part of the probability that the word is wrong, as they divide what the model did
    not give to that word. The rest is for what the beam never tried.
    """
    all_others = math.expm1(min(-word.log_prob, _MOST_NATS))  # also as odds against the word
    all_others = max(all_others, sum(rivals.values()))
    listed = []
    for text, odds in rivals.items():
        share = odds and _RIVAL_IS_RIGHT * odds / all_others
        if zipf_frequency(text, language) == 0:
            share *= _UNKNOWN_WORD
        if (probability := (1 - confidence) * share) >= _LEAST_PROBABILITY:
            listed.append((text, probability))
    return tuple(sorted(listed, key=lambda alternative: -alternative[1]))
