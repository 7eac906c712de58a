"""From a search's tokens to text, words and times."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from asrdecode.core.hypothesis import Hypothesis, Token
from asrdecode.models.base import Model
from asrdecode.scorers.base import Scorer
from asrdecode.scorers.speech import SPEECH
from asrdecode.search.backtrace import Emission, TokenHypothesis
from asrdecode.text.scripts import join_words
from asrdecode.text.words import WORD, respell, without_bias, words_of

HIDDEN = "\0"  # starts the name of a constraint, whose part of a score is not shown


class Detokenizer:
    """Writes one utterance's tokens as words. The scorers may spell its `hotwords` their way."""

    def __init__(
        self, model: Model, scorers: Mapping[str, Scorer], hotwords: Sequence[str]
    ) -> None:
        self.vocabulary, self.frame_seconds = model.vocabulary, model.frame_seconds
        self.time_bias = model.time_bias
        respellers = (scorer.respeller(hotwords) for scorer in scorers.values())
        self.respellers = [respeller for respeller in respellers if respeller]
        self.empty = Hypothesis("", (), (), dict.fromkeys(["acoustic", *scorers], 0.0))

    def __call__(
        self, path: TokenHypothesis, names: Sequence[str], latest: float | None = None
    ) -> Hypothesis:
        """Write a search's path, whose parts have these `names`. No time is after `latest`.

        The guard's part and the speech bonus's are not shown at 0.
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
        return replace(
            self.written(tokens, parts, latest),
            truncated=path.truncated,
            looped=path.stopped,
            count=path.count,
            rank=path.rank,
        )

    def written(
        self, tokens: Sequence[Token], parts: Mapping[str, float], latest: float | None = None
    ) -> Hypothesis:
        """Give the hypothesis with these tokens and parts. No word ends after `latest`."""
        text = self.vocabulary.decode([token.id for token in tokens])
        words = without_bias(words_of(tokens, self.vocabulary), self.time_bias, latest)
        written = Hypothesis(text, words, tuple(tokens), parts)
        for respeller in self.respellers:
            written = respell(written, respeller.find(written.text))
        return written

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
