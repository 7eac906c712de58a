"""What the search knew of each word, read from a hypothesis's tokens."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from asrdecode.core.hypothesis import Token, Word, WordEvidence
from asrdecode.scorers.base import Scorer
from asrdecode.scorers.length import LengthBonus
from asrdecode.text.frequencies import zipf_frequency
from asrdecode.text.words import Spelling

EARLIER_WORDS = 8  # that a stream keeps, for the context of its next ones
_NEIGHBOURS = 3  # on each side
_SUREST = -1e-6  # the highest log-probability that float32 tells from certainty
_ODDS_RANGE = -8, 12  # within which a word counts towards its neighbours' evidence
_ENGLISH_ZIPF = 3.5  # English text averages 5.5 on the English list, and other languages under 3


def log_odds(log_prob: float) -> float:
    log_prob = min(log_prob, _SUREST)
    return log_prob - math.log(-math.expm1(log_prob))


class EvidenceReader:
    """Gathers the evidence for one utterance's words. `language` is theirs, if that is known."""

    def __init__(self, scorers: Mapping[str, Scorer[Any]], language: str | None) -> None:
        self.language = language
        self.biasing = [name for name, part in scorers.items() if type(part).key is not Scorer.key]
        self.has_lm = any(
            name not in self.biasing and type(part) is not LengthBonus
            for name, part in scorers.items()
        )

    def read(
        self,
        words: Sequence[Spelling],
        tokens: Sequence[Token],
        parts: Mapping[str, float],
        language: str | None,
        in_grammar: bool,
        earlier: Sequence[Word],
    ) -> list[WordEvidence]:
        """Give each word's evidence. In a stream, the `earlier` words have been handed out."""
        token_log_probs = [[token.log_prob for token in word.spoken] for word in words]
        log_probs = list(map(sum, token_log_probs))
        before = [word.evidence.log_prob for word in earlier if word.evidence]
        low, high = _ODDS_RANGE
        odds = [min(max(log_odds(log_prob), low), high) for log_prob in (*before, *log_probs)]
        boosts = self._boosts(words, tokens, parts) if self.biasing else [0.0] * len(words)
        evidence = []
        for index, (word, of_tokens) in enumerate(zip(words, token_log_probs, strict=True)):
            place = len(before) + index
            nearby = odds[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS + 1]
            evidence.append(
                WordEvidence(
                    word.text,
                    log_probs[index],
                    len(of_tokens),
                    sum(map(log_odds, of_tokens)) / len(of_tokens),
                    sum(nearby) / len(nearby),
                    word.end - word.start,
                    zipf_frequency(word.text, language),
                    boosts[index],
                    self.has_lm,
                    in_grammar,
                )
            )
        return evidence

    def language_of(self, words: Sequence[str]) -> str | None:
        """Give the language that is known, or else English if these words seem to be."""
        if self.language:
            return self.language
        frequencies = [zipf_frequency(word, "en") for word in words]
        known = [frequency for frequency in frequencies if frequency is not None]
        return "en" if sum(known) > _ENGLISH_ZIPF * len(known) else None

    def _boosts(
        self, words: Sequence[Spelling], tokens: Sequence[Token], parts: Mapping[str, float]
    ) -> list[float]:
        """Give what each word has kept of a list's gains.

        What a failed match has gained is taken back by the next token, or at the text's end.
        """
        gains = [sum(token.gains.get(name, 0) for name in self.biasing) for token in tokens]
        gains.append(sum(parts.get(name, 0) for name in self.biasing) - sum(gains))
        return [
            max(
                sum(gains[word.places.start : word.places.stop]) + min(gains[word.places.stop], 0),
                0,
            )
            for word in words
        ]
