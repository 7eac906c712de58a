"""Shallow fusion with an n-gram LM from a file."""

from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, check_choice, log
from asrdecode.scorers.base import Scorer, Setup
from asrdecode.scorers.internal_lm import LessInternalLM
from asrdecode.scorers.lm_weights import LanguageModel, Weights
from asrdecode.scorers.ngram.files import file_path
from asrdecode.scorers.ngram.lexicon import build_lexicon
from asrdecode.scorers.ngram.loading import load_table
from asrdecode.scorers.ngram.token_scorer import TokenNgram
from asrdecode.scorers.ngram.tokens import UNITS, form_of, token_words
from asrdecode.scorers.ngram.word_scorer import WordNgram


class NgramLM(LanguageModel):
    """An ARPA file, plain, gzipped or compiled, over words or over the model's tokens.

    `insertion_bonus` is for each word or token. `unknown_penalty` is for each letter of an unknown
    word, or each unknown token; at 0, <unk> counts as the file has it. `ilm_weight` is the share of
    a transducer's internal LM to subtract. `weight` multiplies all three along with the LM's
    log-probability. None takes the model's default. `unit` is auto, words or tokens.
    """

    def __init__(
        self,
        path: str | Path,
        weight: float | None = None,
        *,
        insertion_bonus: float | None = None,
        unknown_penalty: float | None = None,
        ilm_weight: float | None = None,
        unit: str = "auto",
    ) -> None:
        super().__init__(Weights(weight, insertion_bonus, unknown_penalty, ilm_weight))
        check_choice("lm.unit", unit, UNITS)
        self.path = file_path("lm.path", path)
        self._table = load_table(self.path)
        self._form = form_of(self._table, unit, self.path)

    def prepare(self, setup: Setup) -> Scorer[Any]:
        table = self._table
        scorer: WordNgram | TokenNgram
        if self._form == "words":
            self._check_spellable(setup)
            scorer = WordNgram(table, self.weights_for(setup, "lm"), setup)
        else:
            words = token_words(table, self._form, setup.vocabulary, self.path)
            scorer = TokenNgram(table, words, self.weights_for(setup, "token_lm"), setup)
        found = f"a {table.order}-gram LM over {len(table.real_words)} {self._form}"
        log.info("%s is %s; %s", self.path, found, scorer.weights)
        return LessInternalLM(scorer, setup.model) if scorer.weights.ilm_weight else scorer

    def _check_spellable(self, setup: Setup) -> None:
        table = self._table
        reached = build_lexicon(table, setup.vocabulary).reached
        words = list(table.real_words.values())
        probabilities = table.unigrams[words].double().softmax(0)
        share = float(probabilities[reached[words]].sum())
        if share < 0.9:
            missed = table.words[words[int((probabilities * ~reached[words]).argmax())]]
            message = (
                f"{self.path}: {1 - share:.0%} of the LM's probability is on words that this "
                f"model's text never matches, such as {missed!r}. Words are matched without case "
                "and punctuation; build the LM with `asrdecode lm`, from text in the model's script"
            )
            if share < 0.05:
                raise InputError(message)
            log.warning(message)
