"""From a search's tokens to text, words and times."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from asrdecode.core.hypothesis import Hypothesis, Token
from asrdecode.models.base import Model
from asrdecode.scorers.base import Rescorer, Scorer
from asrdecode.scorers.speech import SPEECH
from asrdecode.search.backtrace import Emission, TokenHypothesis
from asrdecode.text.scripts import join_words
from asrdecode.text.words import WORD, respell, without_bias, words_of

HIDDEN = "\0"  # starts the name of a constraint, whose part of a score is not shown


class Detokenizer:
    """For one utterance, whose `hotwords` the scorers may write in their own way."""

    def __init__(
        self,
        model: Model,
        scorers: Mapping[str, Scorer],
        rescorers: Mapping[str, Rescorer],
        hotwords: Sequence[str],
    ) -> None:
        self.vocabulary, self.frame_seconds = model.vocabulary, model.frame_seconds
        self.respellers = [x for scorer in scorers.values() if (x := scorer.respeller(hotwords))]
        self.rescorers, self.time_bias = rescorers, model.time_bias
        shown = (name for name in scorers if not name.startswith(HIDDEN))
        self.empty = Hypothesis("", (), (), dict.fromkeys(["acoustic", *shown, *rescorers], 0.0))

    def __call__(
        self, found: TokenHypothesis, names: Sequence[str], latest: float | None = None
    ) -> Hypothesis:
        """`names` are those of its parts. The guard's and the speech bonus's are not shown at 0."""
        columns = {name: at for at, name in enumerate(names) if not name.startswith(HIDDEN)}
        if SPEECH in columns and not found.parts[columns[SPEECH]]:
            del columns[SPEECH]
        if any(found.parts[len(names) :]):
            columns["(guard)"] = len(names)
        pieces, times = self.vocabulary.pieces, self._seconds(found.emissions, latest)
        tokens = tuple(
            Token(
                token,
                pieces[token].decode(errors="backslashreplace"),
                log_prob,
                {name: gains[at] for name, at in columns.items()},
                start,
                end,
            )
            for (token, log_prob, gains, _, _), start, end in zip(
                found.emissions, *times, strict=True
            )
        )
        parts = {**self.empty.parts, "acoustic": found.acoustic}
        parts |= {name: found.parts[at] for name, at in columns.items()}
        parts |= zip(self.rescorers, found.rescored, strict=False)
        written = self.written(tokens, parts, latest)
        return replace(written, truncated=found.truncated, looped=found.stopped, count=found.count)

    def written(
        self, tokens: Sequence[Token], parts: Mapping[str, float], latest: float | None = None
    ) -> Hypothesis:
        """No word ends after `latest`."""
        text = self.vocabulary.decode([token.id for token in tokens])
        words = without_bias(words_of(tokens, self.vocabulary), self.time_bias, latest)
        written = Hypothesis(text, words, tuple(tokens), parts)
        for respeller in self.respellers:
            written = respell(written, respeller.find(written.text))
        return written

    def last_seam(self, tokens: Sequence[int]) -> int:
        """The most tokens that are whole words, by the start of another word after them."""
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
        """The starts, and the ends. A causal encoder has frames past the audio's end, `latest`,
        which count as its last."""
        frames = np.array([[x.start for x in written], [x.end for x in written]], float)
        if latest is None or latest == math.inf:
            return (frames * self.frame_seconds).round(3).tolist()
        last = max(math.ceil(round(latest / self.frame_seconds, 6)) - 1, 0)
        seconds = (np.minimum(frames, np.array([[last], [math.inf]])) * self.frame_seconds).round(3)
        return np.minimum(seconds, np.array([[math.inf], [latest]])).tolist()
