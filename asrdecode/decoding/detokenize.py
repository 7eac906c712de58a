"""From a search's tokens to text, words and times."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from asrdecode.core.hypothesis import Hypothesis, Token, Word
from asrdecode.decoding.confidence.alternatives import SURE, Rivals, alternatives
from asrdecode.decoding.confidence.base import ConfidenceEstimator, checked_estimates
from asrdecode.decoding.confidence.evidence import EvidenceReader
from asrdecode.models.base import Model
from asrdecode.scorers.base import Scorer
from asrdecode.scorers.speech import SPEECH
from asrdecode.search.backtrace import Emission, TokenHypothesis
from asrdecode.text.scripts import join_words
from asrdecode.text.words import WORD, respell, without_bias, words_of

HIDDEN = "\0"  # starts the name of a constraint, whose part of a score is not shown
GRAMMAR = f"{HIDDEN} grammar"


class Detokenizer:
    """Writes one utterance's tokens as words. The scorers may spell its `hotwords` their way.

    The `estimator` gives the words their confidences. `language` is theirs, if that is known.
    """

    def __init__(
        self,
        model: Model,
        scorers: Mapping[str, Scorer],
        hotwords: Sequence[str],
        estimator: ConfidenceEstimator,
        language: str | None,
    ) -> None:
        self.estimator, self.evidence = estimator, EvidenceReader(scorers, language)
        self.vocabulary, self.frame_seconds = model.vocabulary, model.frame_seconds
        self.time_bias = model.time_bias
        respellers = (scorer.respeller(hotwords) for scorer in scorers.values())
        self.respellers = [respeller for respeller in respellers if respeller]
        self.empty = Hypothesis("", (), (), dict.fromkeys(["acoustic", *scorers], 0.0))

    def __call__(
        self,
        path: TokenHypothesis,
        names: Sequence[str],
        latest: float | None = None,
        earlier: Sequence[Word] = (),
        rivals: Rivals | None = None,
    ) -> Hypothesis:
        """Write a search's path, whose parts have these `names`. No time is after `latest`.

        The guard's part and the speech bonus's are not shown at 0. In a stream, `earlier` are the
        last words that were handed out. The path's `rivals` give the words their alternatives.
        """
        columns = {name: column for column, name in enumerate(names) if not name.startswith(HIDDEN)}
        if SPEECH in columns and not path.parts[columns[SPEECH]]:
            del columns[SPEECH]
        if any(path.parts[len(names) :]):
            columns["(guard)"] = len(names)
        pieces, (starts, ends) = self.vocabulary.pieces, self._seconds(path.emissions, latest)
        tokens = tuple(
            Token(
                token,
                pieces[token].decode(errors="backslashreplace"),
                log_prob,
                {name: gains[column] for name, column in columns.items()},
                start,
                end,
            )
            for (token, log_prob, gains, _, _), start, end in zip(
                path.emissions, starts, ends, strict=True
            )
        )
        parts = {**self.empty.parts, "acoustic": path.acoustic}
        parts |= {name: path.parts[column] for name, column in columns.items()}
        text = self.vocabulary.decode(path.tokens)
        words = self._words(tokens, parts, latest, earlier, GRAMMAR in names, rivals)
        marks = path.truncated, path.stopped, path.count, path.rank
        return self._respelled(Hypothesis(text, words, tokens, parts, *marks))

    def written(
        self,
        tokens: Sequence[Token],
        parts: Mapping[str, float],
        latest: float | None,
        earlier: Sequence[Word],
    ) -> Hypothesis:
        """Give the hypothesis with these tokens and parts. No word ends after `latest`."""
        text = self.vocabulary.decode([token.id for token in tokens])
        words = self._words(tokens, parts, latest, earlier)
        return self._respelled(Hypothesis(text, words, tuple(tokens), parts))

    def _respelled(self, hypothesis: Hypothesis) -> Hypothesis:
        for respeller in self.respellers:
            hypothesis = respell(hypothesis, respeller.find(hypothesis.text))
        return hypothesis

    def _words(
        self,
        tokens: Sequence[Token],
        parts: Mapping[str, float],
        latest: float | None,
        earlier: Sequence[Word],
        in_grammar: bool = False,
        rivals: Rivals | None = None,
    ) -> tuple[Word, ...]:
        """Group tokens into timed words, with their confidences and their alternatives."""
        spellings = without_bias(words_of(tokens, self.vocabulary), self.time_bias, latest)
        texts = [word.text for word in earlier] + [word.text for word in spellings]
        language = self.evidence.language_of(texts)
        evidence = self.evidence.read(spellings, tokens, parts, language, in_grammar, earlier)
        if rivals and in_grammar:  # the model's own odds count words that the grammar bars
            evidence = [
                known._replace(rival_odds=sum(rivals.of(word).values()))
                for word, known in zip(spellings, evidence, strict=True)
            ]
        confidences, words, reached = checked_estimates(self.estimator, evidence), [], 0
        for word, known, confidence in zip(spellings, evidence, confidences, strict=True):
            others: tuple[tuple[str, float], ...] = ()
            # A word that starts inside a token has no branches of its own.
            if rivals and confidence < SURE and word.places.start >= reached:
                others = alternatives(known, confidence, rivals.of(word), language)
            words.append(Word(*word[:3], confidence, alternatives=others, evidence=known))
            reached = word.places.stop
        return tuple(words)

    def last_seam(self, tokens: Sequence[int]) -> int:
        """Count the tokens that are whole words, since another word has begun after them."""
        text = self.vocabulary.decode(tokens)
        starts = {word.start() for word in WORD.finditer(text) if word[0][0] != "\ufffd"}
        for count in reversed(range(1, len(tokens))):
            after = self.vocabulary.decode(tokens[count:])
            if (seam := len(text) - len(after)) and seam in starts:
                joins = join_words([self.vocabulary.decode(tokens[:count]), after]) == text
                if joins and all(speller.is_seam(text, seam) for speller in self.respellers):
                    return count
        return 0

    def _seconds(self, written: Sequence[Emission], latest: float | None) -> list[list[float]]:
        """Give the tokens' starts, and their ends.

        A causal encoder has frames past the audio's end, `latest`, which count as its last.
        """
        starts = [emission.start for emission in written]
        frames = np.array([starts, [emission.end for emission in written]], float)
        if latest is None or latest == math.inf:
            return (frames * self.frame_seconds).round(3).tolist()
        last = max(math.ceil(round(latest / self.frame_seconds, 6)) - 1, 0)
        seconds = (np.minimum(frames, np.array([[last], [math.inf]])) * self.frame_seconds).round(3)
        return np.minimum(seconds, np.array([[math.inf], [latest]])).tolist()
