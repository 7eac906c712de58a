"""A causal LM in the search, or after it. `asrdecode.models.lm.causal_lm` supplies the network."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from asrdecode.scorers.base import Batch, Rescorer, Scorer
from asrdecode.scorers.lm_weights import Weights
from asrdecode.text.plain_words import split_words

# Each layer's keys and values, [rows, heads, slots, size].
Pairs = tuple[tuple[Tensor, Tensor], ...]


class CausalNetwork(Protocol):
    """What the scorers need of a causal LM."""

    start_token: int
    end_token: int
    positions: int
    device: torch.device

    def encode(self, text: str) -> list[int]:
        """Give its own tokens for a text."""

    def read(
        self, tokens: Tensor, positions: Tensor, past: Pairs, visible: Tensor
    ) -> tuple[Tensor, Pairs]:
        """As `step`, for `[rows, n]` tokens, of which each also sees those before it."""

    def step(
        self, tokens: Tensor, positions: Tensor, past: Pairs, visible: Tensor
    ) -> tuple[Tensor, Pairs]:
        """Feed `tokens`, `[rows]`, which see the `visible` slots of `past`, `[rows, slots]`.

        Gives the next token's log-probabilities, and keys and values with one more slot.
        """

    def log_probs(self, texts: Sequence[str], ends: bool = True) -> list[float]:
        """Give the log-probability of each whole text, and of its end."""


def prompted(prompt: str, text: str) -> str:
    """Put the prompt before the text, with a space between them if there are both."""
    return f"{prompt} {text}" if prompt and text else prompt or text


class LmCache(NamedTuple):
    """What the LM has read for each hypothesis, and what it predicts next."""

    past: Pairs
    position: Tensor  # [rows], of the next token
    log_probs: Tensor  # [rows, the LM's vocab]


class NeuralFusion(Scorer[LmCache]):
    """Shallow fusion with a causal LM that has the model's tokens.

    The search copies each row's cache when beams reorder, so it has a fixed, small size. Slot 0
    keeps the start token, on which attention relies. The others are a ring that holds the last
    `context` tokens.
    """

    def __init__(
        self, network: CausalNetwork, tokens: Tensor, weights: Weights[float], context: int
    ) -> None:
        """`tokens` has the LM's id for each of the model's tokens, or -1 to skip one."""
        super().__init__(weights.weight)
        self.network, self.weights, self.context = network, weights, context
        self.tokens, self.judged = tokens.clamp(min=0), tokens >= 0

    def start(self, batch: Batch) -> LmCache:
        zero = torch.zeros(1, dtype=torch.long, device=batch.device)
        nothing = torch.zeros(1, 0, dtype=torch.bool, device=batch.device)
        log_probs, first = self.network.step(zero + self.network.start_token, zero, (), nothing)

        def widen(tensor: Tensor) -> Tensor:
            return tensor.expand(len(batch), -1, 1 + self.context, -1)

        past = tuple((widen(keys), widen(values)) for keys, values in first)
        return LmCache(past, (zero + 1).repeat(len(batch)), log_probs.expand(len(batch), -1))

    def gains(self, state: LmCache, log_probs: Tensor) -> Tensor:
        gains = state.log_probs.gather(1, self.tokens.expand(len(state.position), -1))
        return gains.add_(self.weights.insertion_bonus).masked_fill_(~self.judged, 0)

    def advance(self, state: LmCache, tokens: Tensor, log_probs: Tensor) -> LmCache:
        position, judged = state.position, self.judged[tokens]
        visible = torch.arange(1 + self.context, device=position.device) < position[:, None]
        following, past = self.network.step(self.tokens[tokens], position, state.past, visible)
        # A token that is skipped leaves its keys in the extra slot, which is dropped.
        slot = (1 + (position - 1) % self.context).masked_fill(~judged, 1 + self.context)

        def store(tensor: Tensor) -> Tensor:
            newest = tensor[:, :, -1:].clone()
            return tensor.scatter_(2, slot.view(-1, 1, 1, 1).expand_as(newest), newest)[:, :, :-1]

        return LmCache(
            tuple((store(keys), store(values)) for keys, values in past),
            position + judged,
            torch.where(judged[:, None], following, state.log_probs),
        )

    def close(self, state: LmCache) -> Tensor:
        return state.log_probs[:, self.network.end_token]


class NeuralRescorer(Rescorer):
    """Scores finished texts with a causal LM.

    It sees text, so the tokenizers may differ, and the insertion bonus is for each word.
    """

    def __init__(
        self,
        network: CausalNetwork,
        weights: Weights[float],
        recase: Callable[[str], str],
        internal_lm: Callable[[Sequence[str]], Sequence[float]],
        prompt: str = "",
    ) -> None:
        super().__init__(weights.weight)
        self.network, self.weights = network, weights
        self.recase, self.internal_lm = recase, internal_lm
        self.prompt = prompt
        self.opening = network.log_probs([prompt], ends=False)[0] if prompt else 0.0

    def score(self, texts: Sequence[str]) -> Sequence[float]:
        distinct = list(dict.fromkeys(texts))
        log_probs = self.network.log_probs(
            [prompted(self.prompt, self.recase(text)) for text in distinct]
        )
        scores = {
            text: log_prob - self.opening + self.weights.insertion_bonus * len(split_words(text))
            for text, log_prob in zip(distinct, log_probs, strict=True)
        }
        if self.weights.ilm_weight:
            for text, internal in zip(distinct, self.internal_lm(distinct), strict=True):
                scores[text] -= self.weights.ilm_weight * internal
        return [scores[text] for text in texts]
