"""Shallow fusion with an n-gram LM from a file."""

from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, check_choice, log
from asrdecode.scorers.base import Scorer, Setup
from asrdecode.scorers.internal_lm import LessInternalLM
from asrdecode.scorers.lm_weights import LanguageModel, Weights
from asrdecode.scorers.ngram.binary import KenlmTable, KenlmTokens, KenlmWords
from asrdecode.scorers.ngram.files import file_path
from asrdecode.scorers.ngram.folders import find_lm
from asrdecode.scorers.ngram.lexicon import build_lexicon
from asrdecode.scorers.ngram.loading import load_table
from asrdecode.scorers.ngram.token_scorer import TokenNgram
from asrdecode.scorers.ngram.tokens import UNITS, form_of, token_words
from asrdecode.scorers.ngram.word_scorer import WordNgram
from asrdecode.text.scripts import UNSPACED_LETTER


class NgramLM(LanguageModel):
    """A scorer for shallow fusion with an n-gram language model, over words or the model's tokens.

    A number that is None takes the model's default.

    Args:
        path: An ARPA file, plain or gzipped, a KenLM binary, or a file from `compile_lm`. A model's
            folder or Hugging Face id stands for the file in its `language_model/`.
        weight: What multiplies the LM's log-probability, and the next three terms along with it.
        insertion_bonus: What is added for each word, or each token of a token LM.
        unknown_penalty: What is taken off for each letter of an unknown word, or each unknown
            token. At 0, `<unk>` counts as the file has it.
        ilm_weight: The share of a transducer's internal LM to subtract (Meng et al., 2021).
        unit: Whether the file's entries are words or tokens. With auto, the file decides.
        revision: For a Hugging Face id, a branch, a tag or a commit.

    Examples:
        >>> lm = asrdecode.NgramLM("lm.arpa", weight=0.3)
        >>> result = asrdecode.Recognizer(model, scorers={"lm": lm}).transcribe("call.wav")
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
        revision: str | None = None,
    ) -> None:
        super().__init__(Weights(weight, insertion_bonus, unknown_penalty, ilm_weight))
        check_choice("lm.unit", unit, UNITS)
        self.files = find_lm(file_path("lm.path", path), revision)
        self.path = self.files[0]
        self._table = load_table(self.path)
        self._form = form_of(self._table, unit, self.path)

    def prepare(self, setup: Setup) -> Scorer[Any]:
        """Give the scorer that fuses the LM for this model, with the default weights filled in."""
        table = self._table
        binary = isinstance(table, KenlmTable)
        if binary and getattr(setup.search, "compiled", None) is True:
            raise InputError(
                f"{self.path} is a KenLM binary, which the compiled search cannot call; leave "
                "search.compiled out, or give the ARPA file that it was built from"
            )
        scorer: WordNgram | TokenNgram
        if self._form == "words":
            self._check_spellable(setup)
            scorer = (KenlmWords if binary else WordNgram)(
                table, self.weights_for(setup, "lm"), setup
            )
        else:
            words = token_words(table, self._form, setup.vocabulary, self.path)
            weights = self.weights_for(setup, "token_lm")
            scorer = (KenlmTokens if binary else TokenNgram)(table, words, weights, setup)
        description = f"a {table.order}-gram LM over {len(table.real_words)} {self._form}"
        log.info("%s is %s; %s", self.path, description, scorer.weights)
        return LessInternalLM(scorer, setup.model) if scorer.weights.ilm_weight else scorer

    def _check_spellable(self, setup: Setup) -> None:
        """Warn if the model's text cannot match much of the LM, and refuse if hardly any."""
        table = self._table
        clauses = [word for word in table.real_words if len(UNSPACED_LETTER.findall(word)) > 1]
        if len(clauses) > len(table.real_words) / 10:
            message = (
                f"{self.path} has words such as {clauses[0]!r}, which match only between spaces or "
                "marks; `asrdecode lm` builds an LM over the characters of such a script"
            )
            # Only a CTC model or a transducer may have learnt from text that was cut into words.
            has_space = any(b" " in piece for piece in setup.vocabulary.pieces)
            may_part_words = has_space and setup.head.frame_synchronous
            if len(clauses) > len(table.real_words) / 2 and not may_part_words:
                raise InputError(message)
            log.warning(message)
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
