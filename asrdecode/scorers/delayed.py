"""Delayed fusion (Hori et al., 2025, arXiv 2501.09258): a causal LM with any tokenizer.

The LM sees only hypotheses that have survived pruning, and only their whole words, which it cuts
into its own tokens. It works on the host, so it cannot be part of a CUDA graph.
"""

import re
from collections import OrderedDict
from collections.abc import Callable, Sequence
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
        paths, unscored = [], []
        for tokens in sequences:
            paths.append(path := [self.root])
            for token in tokens:
                before, node = path[-1], path[-1].child(token)
                if node.total is None and before.total is not None and before in self.following:
                    node.total = before.total + float(self.following[before][token])
                path.append(node)
        for path in {path[-1]: path for path in paths}.values():
            unscored += [path] * (path[-1].total is None)
        for first in range(0, len(unscored), _ROWS_AT_ONCE):
            self._feed(unscored[first : first + _ROWS_AT_ONCE])
        return [path[-1].total or 0.0 for path in paths]

    def _feed(self, paths: Sequence[list[_Token]]) -> None:
        """From each path's last scored token on. Its very last one predicts nothing yet."""
        starts = [max(sum(x.total is not None for x in path[:-1]) - 1, 0) for path in paths]
        device, reach = self.network.device, self.network.positions // 2
        fed = [
            torch.tensor([x.token for x in y[at:-1]]) for y, at in zip(paths, starts, strict=True)
        ]
        # A text past the LM's window keeps its start token and its latest ones.
        seen = [
            y[: min(at, 1)] + y[max(at - reach, 1) : at]
            for y, at in zip(paths, starts, strict=True)
        ]
        counts = torch.tensor(list(map(len, seen)), device=device)
        visible = torch.arange(int(counts.max()), device=device) < counts[:, None]
        past: Pairs = ()
        if visible.numel():
            like = torch.zeros_like(self.root.stored)  # type: ignore[arg-type]
            flat = torch.stack([like if x is None else x for x in _stored(seen, visible.shape[1])])
            layers = flat.unflatten(0, visible.shape).permute(2, 0, 3, 1, 4)
            past = tuple(zip(layers[::2], layers[1::2], strict=True))
        tokens = pad_sequence(fed, batch_first=True).to(device)
        positions = torch.tensor(starts, device=device)[:, None] + torch.arange(
            tokens.shape[1], device=device
        )
        log_probs, pairs = self.network.read(tokens, positions, past, visible)
        new = torch.stack([x[:, :, visible.shape[1] :] for pair in pairs for x in pair])
        for row, (path, start) in enumerate(zip(paths, starts, strict=True)):
            for at, (node, after) in enumerate(zip(path[start:-1], path[start + 1 :], strict=True)):
                node.stored = new[:, row, :, at].clone()
                self.following[node] = log_probs[row, at].to("cpu", copy=True)
                after.total = (node.total or 0.0) + float(self.following[node][after.token])
        while len(self.following) > _KEPT_DISTRIBUTIONS:
            self.following.popitem(last=False)


def _stored(seen: Sequence[list[_Token]], width: int) -> list[Tensor | None]:
    return [own[at].stored if at < len(own) else None for own in seen for at in range(width)]


class Texts:
    """One batch's hypotheses on the host. A state has each row's place in `texts`."""

    def __init__(self, network: CausalNetwork) -> None:
        self.tree, self.texts = TokenTree(network), list[tuple[str, bytes]]()  # with their prompts
        self.scores = dict[tuple[str, str, bool], float]()

    def add(self, texts: Sequence[tuple[str, bytes]], like: Tensor) -> Tensor:
        self.texts += texts
        return torch.arange(len(self.texts) - len(texts), len(self.texts), device=like.device)


class State(NamedTuple):
    texts: Texts
    place: Tensor
    paid: Tensor  # the score of its whole words, less the deposit for an unfinished one
    latest: Tensor  # the part of that which its last token brought


class DelayedFusion(Scorer[State]):
    """A text's total is the one that `NeuralRescorer` gives it."""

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

    def start(self, batch: Batch) -> State:
        texts, zeros = Texts(self.network), torch.zeros(len(batch), device=batch.device)
        prompts = [_filled(self.prompt, each) for each in batch.utterances]
        return State(texts, texts.add([(prompt, b"") for prompt in prompts], zeros), zeros, zeros)

    def gains(self, state: State, log_probs: Tensor) -> Tensor:
        return log_probs.new_zeros(1)

    def advance(self, state: State, tokens: Tensor, log_probs: Tensor) -> State:
        before = (state.texts.texts[at] for at in state.place.tolist())
        after = [(x, y + self.pieces[z]) for (x, y), z in zip(before, tokens.tolist(), strict=True)]
        paid = state.paid.new_tensor(self._scores(state.texts, after, ends=False))
        return State(state.texts, state.texts.add(after, tokens), paid, paid - state.paid)

    def advance_key(self, state: State, tokens: Tensor) -> Tensor:
        return state.place * len(self.pieces) + tokens

    def delayed_gain(self, state: State) -> Tensor:
        return state.latest

    def close(self, state: State) -> Tensor:
        texts = [state.texts.texts[at] for at in state.place.tolist()]
        return state.paid.new_tensor(self._scores(state.texts, texts, ends=True)) - state.paid

    def _scores(self, own: Texts, texts: Sequence[tuple[str, bytes]], ends: bool) -> list[float]:
        keys = [(prompt, _whole_words(text, ends), ends) for prompt, text in texts]
        new = list({key: None for key in keys if key not in own.scores})
        sequences = []
        for prompt, text, _ in new:
            tokens = self.network.encode(prompted(prompt, self.recase(text)))
            sequences += [[*tokens, *[self.network.end_token] * ends], self.network.encode(prompt)]
        found = iter(own.tree.log_probs(sequences))
        for key, whole, opening in zip(new, found, found, strict=False):
            bonus = self.weights.insertion_bonus * len(split_words(key[1]))
            own.scores[key] = whole - opening + bonus
        written = (_letters(x.decode(errors="ignore")) for _, x in texts)
        return [
            own.scores[key] - _DEPOSIT * (letters - _letters(key[1]))
            for key, letters in zip(keys, written, strict=True)
        ]


def _letters(text: str) -> int:
    return sum(map(str.isalnum, text))


def _whole_words(written: bytes, ends: bool) -> str:
    """Without the last word, unless a space follows it or the text ends."""
    text = written.decode(errors="ignore")
    if not ends and not text[-1:].isspace():
        text = text[: max((word.start() for word in WORD.finditer(text)), default=0)]
    return " ".join(text.split())


def _filled(prompt: str, utterance: Any) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in (fields := utterance.fields):
            raise InputError(f"lm.prompt has {match[0]}, and {utterance.id} has no such key")
        return str(fields[match[1]] or "")

    return FIELD.sub(value, prompt).strip()
