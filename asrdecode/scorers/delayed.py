"""Delayed fusion (Hori et al., 2025, arXiv 2501.09258): a causal LM with any tokenizer.

The LM sees only hypotheses that have survived pruning, and only their whole words, which it cuts
into its own tokens. It works on the host, so it cannot be part of a CUDA graph.
"""

import re
from collections import OrderedDict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asrdecode.core.errors import InputError
from asrdecode.scorers.base import Batch, Scorer
from asrdecode.scorers.lm_weights import Weights
from asrdecode.scorers.neural import CausalNetwork, Pairs, prompted
from asrdecode.text.plain_words import split_words
from asrdecode.text.words import WORD

FIELD = re.compile(r"\{(\w+)\}")
_KEPT_DISTRIBUTIONS, _ROWS_AT_ONCE = 1024, 64
# Nats for each letter of an unfinished word, which is about what an LM charges. They are given back
# when it is scored. Without them, a hypothesis that leaves out its spaces would never pay.
_DEPOSIT = 1.0


class _Token:
    """A node in the tree of the token sequences that the LM has been asked about."""

    def __init__(self, token: int, parent: "_Token | None") -> None:
        self.token, self.parent, self.children = token, parent, dict[int, "_Token"]()
        self.total: float | None = None if parent else 0.0  # the log-probability up to here
        self.stored: Tensor | None = None  # once it was fed: [layers * 2, heads, size]

    def child(self, token: int) -> "_Token":
        if token not in self.children:
            self.children[token] = _Token(token, self)
        return self.children[token]


class TokenTree:
    """Scores texts that share their starts, and feeds the network each token of the tree once."""

    def __init__(self, network: CausalNetwork) -> None:
        self.network, self.root = network, _Token(network.start_token, None)
        self.following = OrderedDict[_Token, Tensor]()  # what the latest fed tokens predict

    def log_probs(self, sequences: Sequence[Sequence[int]]) -> list[float]:
        """Give the log-probability of each sequence of the LM's tokens."""
        paths = [self._path(tokens) for tokens in sequences]
        unscored = list({path[-1]: path for path in paths if path[-1].total is None}.values())
        for first in range(0, len(unscored), _ROWS_AT_ONCE):
            self._feed(unscored[first : first + _ROWS_AT_ONCE])
        return [path[-1].total or 0.0 for path in paths]

    def _path(self, tokens: Sequence[int]) -> list[_Token]:
        """List a sequence's nodes, and score those whose parent's prediction is still at hand."""
        path = [self.root]
        for token in tokens:
            before, node = path[-1], path[-1].child(token)
            if node.total is None and before.total is not None and before in self.following:
                node.total = before.total + float(self.following[before][token])
            path.append(node)
        return path

    def _feed(self, paths: Sequence[list[_Token]]) -> None:
        """Score each path, by feeding it from its last scored token to its last but one."""
        device, reach = self.network.device, self.network.positions // 2
        starts, fed, seen = [], [], []
        for path in paths:
            start = max(sum(node.total is not None for node in path[:-1]) - 1, 0)
            starts.append(start)
            fed.append(torch.tensor([node.token for node in path[start:-1]]))
            # A text past the LM's window keeps its start token and its latest ones.
            seen.append(path[: min(start, 1)] + path[max(start - reach, 1) : start])
        past, visible = self._past(seen)
        tokens = pad_sequence(fed, batch_first=True).to(device)
        positions = torch.tensor(starts)[:, None] + torch.arange(tokens.shape[1])
        log_probs, pairs = self.network.read(tokens, positions.to(device), past, visible)
        new = torch.stack([half[:, :, visible.shape[1] :] for pair in pairs for half in pair])
        for row, (path, start) in enumerate(zip(paths, starts, strict=True)):
            for column, (node, after) in enumerate(pairwise(path[start:])):
                node.stored = new[:, row, :, column].clone()
                self.following[node] = log_probs[row, column].to("cpu", copy=True)
                after.total = (node.total or 0.0) + float(self.following[node][after.token])
        while len(self.following) > _KEPT_DISTRIBUTIONS:
            self.following.popitem(last=False)

    def _past(self, seen: Sequence[list[_Token]]) -> tuple[Pairs, Tensor]:
        """Gather the stored keys and values of each row's nodes, and say which slots are real."""
        counts, width = torch.tensor(list(map(len, seen))), max(map(len, seen))
        visible = (torch.arange(width) < counts[:, None]).to(self.network.device)
        if not width:
            return (), visible
        padding = torch.zeros_like(self.root.stored)  # type: ignore[arg-type]
        stored: list[Any] = []
        for nodes in seen:
            stored += [padding if node.stored is None else node.stored for node in nodes]
            stored += [padding] * (width - len(nodes))
        layers = torch.stack(stored).unflatten(0, visible.shape).permute(2, 0, 3, 1, 4)
        return tuple(zip(layers[::2], layers[1::2], strict=True)), visible


class Texts:
    """One batch's hypotheses on the host. A state has each row's place in `texts`."""

    def __init__(self, network: CausalNetwork) -> None:
        self.tree, self.texts = TokenTree(network), list[tuple[str, bytes]]()  # with their prompts
        self.scores = dict[tuple[str, str, bool], float]()

    def add(self, texts: Sequence[tuple[str, bytes]], like: Tensor) -> Tensor:
        """Keep these texts, and give their places on the device of `like`."""
        self.texts += texts
        return torch.arange(len(self.texts) - len(texts), len(self.texts), device=like.device)


class TextPlaces(NamedTuple):
    """Where each row's text is kept on the host, and what it has scored."""

    texts: Texts
    place: Tensor
    paid: Tensor  # the score of its whole words, less the deposit for an unfinished one
    latest: Tensor  # the part of that which its last token brought

    def current(self) -> list[tuple[str, bytes]]:
        """List each row's prompt and text."""
        return [self.texts.texts[place] for place in self.place.tolist()]


class DelayedFusion(Scorer[TextPlaces]):
    """Scores each word once it is whole, to the total that `NeuralRescorer` gives the text."""

    def __init__(
        self,
        network: CausalNetwork,
        weights: Weights[float],
        recase: Callable[[str], str],
        prompt: str,
        pieces: Sequence[bytes],
    ) -> None:
        super().__init__(weights.weight)
        self.network, self.weights, self.recase = network, weights, recase
        self.prompt, self.pieces = prompt, pieces

    def start(self, batch: Batch) -> TextPlaces:
        texts, zeros = Texts(self.network), torch.zeros(len(batch), device=batch.device)
        prompts = [_filled(self.prompt, utterance) for utterance in batch.utterances]
        return TextPlaces(
            texts, texts.add([(prompt, b"") for prompt in prompts], zeros), zeros, zeros
        )

    def gains(self, state: TextPlaces, log_probs: Tensor) -> Tensor:
        return log_probs.new_zeros(1)

    def advance(self, state: TextPlaces, tokens: Tensor, log_probs: Tensor) -> TextPlaces:
        pairs = zip(state.current(), tokens.tolist(), strict=True)
        after = [(prompt, text + self.pieces[token]) for (prompt, text), token in pairs]
        paid = state.paid.new_tensor(self._scores(state.texts, after, ends=False))
        return TextPlaces(state.texts, state.texts.add(after, tokens), paid, paid - state.paid)

    def advance_key(self, state: TextPlaces, tokens: Tensor) -> Tensor:
        return state.place * len(self.pieces) + tokens

    def delayed_gain(self, state: TextPlaces) -> Tensor:
        return state.latest

    def close(self, state: TextPlaces) -> Tensor:
        texts = state.current()
        return state.paid.new_tensor(self._scores(state.texts, texts, ends=True)) - state.paid

    def _scores(self, known: Texts, texts: Sequence[tuple[str, bytes]], ends: bool) -> list[float]:
        """Score each text's whole words, less the deposit for an unfinished one."""
        keys = [(prompt, _whole_words(text, ends), ends) for prompt, text in texts]
        new = list({key: None for key in keys if key not in known.scores})
        sequences = []
        for prompt, text, _ in new:
            tokens = self.network.encode(prompted(prompt, self.recase(text)))
            if ends:
                tokens = [*tokens, self.network.end_token]
            sequences += [tokens, self.network.encode(prompt)]
        log_probs = known.tree.log_probs(sequences)
        for key, whole, opening in zip(new, log_probs[::2], log_probs[1::2], strict=True):
            bonus = self.weights.insertion_bonus * len(split_words(key[1]))
            known.scores[key] = whole - opening + bonus
        written = (_letters(text.decode(errors="ignore")) for _, text in texts)
        return [
            known.scores[key] - _DEPOSIT * (letters - _letters(key[1]))
            for key, letters in zip(keys, written, strict=True)
        ]


def _letters(text: str) -> int:
    return sum(map(str.isalnum, text))


def _whole_words(written: bytes, ends: bool) -> str:
    """Give a text without its last word, unless a space follows that or the text ends."""
    text = written.decode(errors="ignore")
    if not ends and not text[-1:].isspace():
        text = text[: max((word.start() for word in WORD.finditer(text)), default=0)]
    return " ".join(text.split())


def _filled(prompt: str, utterance: Any) -> str:
    """Replace each `{key}` in the prompt by that field of the utterance."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in (fields := utterance.fields):
            raise InputError(f"lm.prompt has {match[0]}, and {utterance.id} has no such key")
        return str(fields[match[1]] or "")

    return FIELD.sub(value, prompt).strip()
