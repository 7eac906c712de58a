"""How well a model is likely to know a word, by how common that word is in its language.

The frequencies are those of the wordfreq package (Speer, 2022).
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import accumulate

from asrdecode.core.errors import log
from asrdecode.text.languages import codes_for
from asrdecode.text.scripts import UNSPACED_LETTER
from asrdecode.text.words import said_words

_RAREST = 1e-7  # of the words that are kept. No model knows a rarer one
_COMMON = 3e-6  # of the words that a model writes in place of one like them
_LONG_WORD, _SHORT_WORD = 2e-5, 1e-3  # of those that it cuts off a longer word, over two letters
_DIGIT = re.compile(r"\d")
_LAST = "\U0010ffff"


class WordFrequencies:
    """How common each case-folded word is, as a share of running text."""

    def __init__(self, frequencies: Mapping[str, float]) -> None:
        self.frequencies = frequencies
        self._words = sorted(frequencies)

    def of(self, word: str) -> float:
        return self.frequencies.get(word, 0.0)

    def of_prefix(self, prefix: str) -> float:
        """Give the frequency of all words that start so."""
        first, end = (bisect_left(self._words, bound) for bound in (prefix, prefix + _LAST))
        return self._totals[end] - self._totals[first]

    def of_look_alike(self, word: str) -> float:
        """Give the frequency of the commonest word that is this one or about one letter away."""
        return max(self._look_alikes.get(stub, 0.0) for stub in _without_a_letter(word))

    def starting_with(self, word: str) -> list[str]:
        """List the words that could be cut into this one and another, as "richardson" can."""
        return [
            whole for whole in _longer(self._words, word) if self._stands_alone(whole[len(word) :])
        ]

    def ending_with(self, word: str) -> list[str]:
        longer = (whole[::-1] for whole in _longer(self._reversed, word[::-1]))
        return [whole for whole in longer if self._stands_alone(whole[: -len(word)])]

    def _stands_alone(self, word: str) -> bool:
        return self.of(word) >= (_LONG_WORD if len(word) > 2 else _SHORT_WORD)

    @cached_property
    def _totals(self) -> list[float]:
        return [0.0, *accumulate(map(self.of, self._words))]

    @cached_property
    def _reversed(self) -> list[str]:
        return sorted(word[::-1] for word in self._words)

    @cached_property
    def _look_alikes(self) -> dict[str, float]:
        """Map each common word, less at most one letter, to the highest frequency that gives it."""
        common = sorted((word for word in self._words if self.of(word) >= _COMMON), key=self.of)
        return {stub: self.of(word) for word in common for stub in _without_a_letter(word)}


def _without_a_letter(word: str) -> Iterator[str]:
    return (word[:index] + word[index + 1 :] for index in range(len(word) + 1))


def _longer(ordered: list[str], word: str) -> list[str]:
    return ordered[bisect_left(ordered, word + "\0") : bisect_left(ordered, word + _LAST)]


def _buckets(language: str, size: str) -> list[list[str]]:
    """Read a language's words in buckets, the commonest first. There may be no list of them."""
    import wordfreq

    known = wordfreq.available_languages(size)
    serbo_croatian = codes_for(language, ["bs", "hr", "sr"]) and ["sh"]  # which share a list
    codes = serbo_croatian or codes_for(language, known)
    return wordfreq.read_cBpack(known[codes[0]]) if codes else []


def common_words(language: str) -> list[str]:
    """List the case-folded words that come at least once in a million, the commonest first."""
    return [word for words in _buckets(language, "small") for word in words]


@lru_cache(maxsize=4)
def frequencies_of(language: str) -> WordFrequencies:
    if not (buckets := _buckets(language, "best")):
        log.warning(f"there are no word frequencies for {language!r}, so all words count as rare")
    # The words of each bucket are a hundredth of a power of ten rarer than those of the last.
    shares = ((10 ** (-rank / 100), words) for rank, words in enumerate(buckets))
    return WordFrequencies(
        {word: share for share, words in shares if share >= _RAREST for word in words}
    )


@lru_cache(maxsize=2**16)
def zipf_frequency(word: str, language: str | None) -> float | None:
    """Give the log10 of how often a written word comes in a billion, or 0 if that is under 3.

    It is None for a numeral, in a script without spaces, and in a language that has no list.
    """
    if not language or not (by_word := zipf_frequencies(language)):
        return None
    parts = said_words(word)
    if not parts or any(UNSPACED_LETTER.match(part) or _DIGIT.search(part) for part in parts):
        return None
    return min(by_word.get(part, 0.0) for part in parts)


@lru_cache(maxsize=8)
def zipf_frequencies(language: str) -> dict[str, float]:
    """Give the Zipf frequency of each word that comes at least once in a million."""
    buckets = enumerate(_buckets(language, "small"))
    return {word: (900 - rank) / 100 for rank, words in buckets for word in words}
