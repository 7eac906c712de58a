"""An n-gram LM over the model's own tokens."""

from typing import NamedTuple

import torch
from torch import Tensor

from asrdecode.core.vocabulary import Vocabulary
from asrdecode.scorers.base import Batch, Scorer, Setup
from asrdecode.scorers.lm_weights import Weights
from asrdecode.scorers.ngram.arpa import END, UNKNOWN
from asrdecode.scorers.ngram.table import Table
from asrdecode.text.plain_words import fold, only_case


class TokenState(NamedTuple):
    """A context, with what each of the LM's words would gain in it."""

    context: Tensor  # [rows, order]
    gains: Tensor  # [rows, words + 1]; kept, since most steps of a CTC search write nothing


class TokenNgram(Scorer[TokenState]):
    """The scorer that `NgramLM` prepares for an LM over tokens."""

    def __init__(
        self, table: Table, words: dict[int, int], weights: Weights[float], setup: Setup
    ) -> None:
        """`words` has the LM's word for each token that it knows."""
        super().__init__(weights.weight)
        self.weights, self.table = weights, table.to(setup.device)
        self.word = torch.tensor(_read_as(table, words, setup.vocabulary)).to(setup.device)
        self.judged = self.word < len(table.words)
        added = torch.full((len(table.words) + 1,), float(weights.insertion_bonus))
        if weights.unknown_penalty:
            added[table.ids[UNKNOWN]] += table.unknown_shift - weights.unknown_penalty
        self.added = added.to(setup.device)

    def start(self, batch: Batch) -> TokenState:
        return self.state(self.table.start(len(batch)))

    def gains(self, state: TokenState, log_probs: Tensor) -> Tensor:
        return state.gains.gather(1, self.word.expand(len(state.gains), -1))

    def advance(self, state: TokenState, tokens: Tensor, log_probs: Tensor) -> TokenState:
        judged = self.judged[tokens]
        context = self.table.step(state.context, self.word[tokens] * judged)[1]
        return self.state(torch.where(judged[:, None], context, state.context))

    def advance_key(self, state: TokenState, tokens: Tensor) -> Tensor:
        return torch.add(tokens, self.table.context_key(state.context), alpha=len(self.word))

    def close(self, state: TokenState) -> Tensor:
        return state.gains[:, self.table.ids[END]] - self.weights.insertion_bonus

    def state(self, context: Tensor) -> TokenState:
        """Work out the gains in a context."""
        gains = self.table.all_words(context).add_(self.added)
        gains[:, -1] = 0
        return TokenState(context, gains)


def _read_as(table: Table, words: dict[int, int], vocabulary: Vocabulary) -> list[int]:
    """Give the word that the LM reads for each token, or one past its last if it skips it.

    It skips punctuation that its text lacked, and if that text was in one case it ignores case.
    Otherwise it would drive both out of the transcript.
    """
    texts = [piece.decode(errors="surrogateescape") for piece in vocabulary.pieces]
    recase = only_case(vocabulary.pieces[token] for token in words) or str
    by_text = {texts[token]: word for token, word in words.items()}

    def read(token: int, text: str) -> int:
        if token in words:
            return words[token]
        if not fold(text).strip(" '"):
            return len(table.words)
        return by_text.get(recase(text), table.ids[UNKNOWN])

    return [read(token, text) for token, text in enumerate(texts)]
