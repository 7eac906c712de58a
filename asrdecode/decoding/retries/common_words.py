"""The policy that gives a model which writes letters the word frequencies of its language."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from asrdecode.core.errors import check_integer, check_number
from asrdecode.core.result import Attempt
from asrdecode.decoding.ensemble import is_doubtful
from asrdecode.decoding.request import Request
from asrdecode.decoding.retries.base import Retry
from asrdecode.scorers.base import Setup
from asrdecode.scorers.lm_weights import Weights
from asrdecode.scorers.ngram.arpa import END, LOG_ZERO, START, UNKNOWN, Arpa, Section
from asrdecode.scorers.ngram.indexing import index
from asrdecode.scorers.ngram.table import Table
from asrdecode.scorers.ngram.word_scorer import WordNgram
from asrdecode.search.strategies import at_least_as_wide
from asrdecode.text.frequencies import zipf_frequencies
from asrdecode.text.languages import language_of

_MARKERS = {START: LOG_ZERO, END: 0.0, UNKNOWN: -2.0}  # log10; one word in 100 is not on a list
_INSERTION_BONUS, _UNKNOWN_PENALTY = 2.0, 1.0  # as for any word LM with a model of letters
_LEAST_KNOWN = 1 / 3  # of a text's words, or else the list is of another language


class CommonWords(Retry):
    """A policy that searches a doubtful clip again, with an LM of its language's word frequencies.

    It is for a model that writes letters, and so spells much of what it is unsure of as no word at
    all. The language is the clip's, or else English if the text seems to be. Without a list of
    words for it, or in a script without spaces, the clip stays as it is.

    Args:
        weight: What the words' log-frequencies are multiplied by.
        beam_size: The least width of that search.

    Examples:
        >>> recognizer = asrdecode.Recognizer(model, retries=[asrdecode.CommonWords()])
        >>> result = recognizer.transcribe("call.wav")
    """

    _setup: Setup
    _lms: dict[str, WordNgram]

    def __init__(self, weight: float = 0.6, beam_size: int = 16) -> None:
        check_number("the weight of CommonWords", weight, 0, 1000)
        check_integer("the beam_size of CommonWords", beam_size)
        self.weight, self.beam_size = weight, beam_size

    def prepare(self, setup: Setup) -> Retry:
        """Give a copy that builds each language's LM for this model when it is first needed."""
        prepared = copy.copy(self)
        prepared._setup, prepared._lms = setup, {}
        return prepared

    def propose(self, attempts: Sequence[Attempt]) -> Request | None:
        """Ask for a search with the LM."""
        request, result = attempts[0].request, attempts[0].result
        known = sum(bool(word.evidence and word.evidence.frequency) for word in result.words)
        if len(attempts) > 1 or not is_doubtful(result) or known < _LEAST_KNOWN * len(result.words):
            return None
        language = language_of(self._setup.language or request.clip.utterance.lang or "en")
        if language not in self._lms:
            weights = Weights(float(self.weight), _INSERTION_BONUS, _UNKNOWN_PENALTY, 0.0)
            self._lms[language] = WordNgram(_table(language), weights, self._setup)
        scorers = {**request.scorers, "common_words": self._lms[language]}
        search = at_least_as_wide(request.search, self.beam_size)
        return replace(request, search=search, scorers=scorers, reason="common_words")


@lru_cache(maxsize=2)
def _table(language: str) -> Table:
    """Give a unigram LM of the words that come at least once in a million."""
    listed = zipf_frequencies(language).items()
    log_probs = _MARKERS | {word: zipf - 9 for word, zipf in listed if word[0].isalpha()}
    ids, values = np.arange(len(log_probs), dtype=np.int32), np.array([*log_probs.values()], "f")
    unigrams = Section(ids[:, None], values, np.zeros_like(values))
    return index(Arpa(list(log_probs), [unigrams]), f"the word frequencies of {language}")
