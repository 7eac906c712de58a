"""A transformers causal LM, behind the two calls that fusion and rescoring need."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, DynamicCache
from transformers.cache_utils import DynamicLayer

from asrdecode.core.errors import blamed_on
from asrdecode.core.revisions import keeping_last, note_loaded, pinned
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.models.layers.linear import use_onednn
from asrdecode.models.pretrained import Checkpoint
from asrdecode.models.registry import hub_commit, quiet
from asrdecode.models.tokenizers import byte_level_vocabulary, sentencepiece_vocabulary
from asrdecode.scorers.neural import Pairs

_TOKENS_AT_ONCE = 512  # bounds the logits, which are [tokens, vocab]


class TransformersLM:
    def __init__(self, network: Any, tokenizer: Any) -> None:
        self.network, self.tokenizer = network, tokenizer
        self.end_token, start = tokenizer.eos_token_id, tokenizer.bos_token_id
        self.start_token = self.end_token if start is None else start
        self.device, self.dtype = network.device, network.dtype
        self.positions = getattr(network.config, "max_position_embeddings", None) or 2048

    def to(self, device: torch.device) -> "TransformersLM":
        if device == self.device:
            return self
        return TransformersLM(copy.deepcopy(self.network).to(device), self.tokenizer)

    def step(
        self, tokens: Tensor, positions: Tensor, past: Pairs, visible: Tensor
    ) -> tuple[Tensor, Pairs]:
        log_probs, pairs = self.read(tokens[:, None], positions[:, None], past, visible)
        return log_probs[:, 0], pairs

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def read(
        self, tokens: Tensor, positions: Tensor, past: Pairs, visible: Tensor
    ) -> tuple[Tensor, Pairs]:
        """Feed `tokens`, `[rows, n]`, after the `visible` slots of the past, and extend that."""
        cache = DynamicCache()
        for keys, values in past:
            # Filled by hand, since `update` would copy the whole cache once more.
            cache.layers.append(layer := DynamicLayer())
            layer.keys, layer.values, layer.is_initialized = keys, values, True
        # transformers takes a 4-D mask as it is. It would read a 2-D one on the host.
        count = tokens.shape[1]
        slots = torch.arange(visible.shape[1] + count, device=tokens.device)
        hidden = pad(~visible, (0, count))[:, None, None] | (slots > slots[-count:, None])
        logits = self.network(
            input_ids=tokens,
            position_ids=positions.clamp(max=self.positions - 1),
            attention_mask=hidden.to(self.dtype) * torch.finfo(self.dtype).min,
            cache=cache,
            use_cache=True,
        ).logits
        pairs = tuple((layer.keys, layer.values) for layer in cache.layers)
        return logits.float().log_softmax(2), pairs

    def log_probs(self, texts: Sequence[str], ends: bool = True) -> list[float]:
        """Score whole texts. One past the LM's window goes in parts that overlap by a token."""
        owners, parts = [], []
        for owner, text in enumerate(texts):
            end = [self.end_token] if ends else []
            tokens = torch.tensor([self.start_token, *self.encode(text), *end], device=self.device)
            for first in range(0, len(tokens) - 1, self.positions):
                owners.append(owner)
                parts.append(tokens[first : first + self.positions + 1])
        totals = [0.0] * len(texts)
        rows = max(1, _TOKENS_AT_ONCE // max(map(len, parts)))
        for first in range(0, len(parts), rows):
            # A causal LM never sees padding on the right.
            batch = pad_sequence(parts[first : first + rows], batch_first=True, padding_value=-1)
            following = self._forward(batch[:, :-1].clamp(min=0))
            scores = following.gather(2, batch[:, 1:, None].clamp(min=0))[:, :, 0]
            for row, score in enumerate((scores * (batch[:, 1:] >= 0)).sum(1).tolist()):
                totals[owners[first + row]] += score
        return totals

    def _forward(self, tokens: Tensor) -> Tensor:
        logits = self.network(
            tokens, attention_mask=torch.ones_like(tokens), use_cache=False
        ).logits
        return logits.float().log_softmax(2)

    def shared_tokens(self, vocabulary: Vocabulary) -> Tensor | None:
        """Give the LM's id for each token that writes something, and -1 for the others.

        It is None unless both have nearly the same tokens. An LM with more, such as one whose
        subwords include a character model's letters, has never seen text cut up that way.
        """
        for spell in (byte_level_vocabulary, sentencepiece_vocabulary):
            pieces = spell(self.tokenizer, len(self.tokenizer)).pieces
            ids = {piece: token for token, piece in enumerate(pieces) if piece}
            written = set(vocabulary.pieces) - {b""}
            if written <= ids.keys() and len(written) >= 0.95 * len(ids):
                return torch.tensor([ids.get(piece, -1) for piece in vocabulary.pieces])
        return None

    def cache_obstacle(self) -> str | None:
        """Say why `step` will not do for this architecture, by trying it with an unused slot."""
        tokens = torch.tensor([self.start_token, len(self.tokenizer) // 2])
        positions, visible = torch.arange(2), torch.tensor([[True, False]])
        try:
            past = self.step(tokens[:1], positions[:1], (), visible[:, :0])[1]
            past = tuple((pad(k, (0, 0, 0, 1)), pad(v, (0, 0, 0, 1))) for k, v in past)
            stepped = self.step(tokens[1:], positions[1:], past, visible)[0]
            if torch.allclose(stepped, self._forward(tokens[None])[:, 1], atol=1e-2):
                return None
        except Exception:  # each architecture objects in its own way
            pass
        return "has no plain cache of keys and values"


def load_causal_lm(name: str) -> TransformersLM:
    """Load an LM on the CPU, in float32. The last one stays in memory, for a sweep."""
    folder = Path(name)
    changed = max((file.lstat().st_mtime_ns for file in folder.glob("*")), default=0)
    forms = "the Hugging Face id or the folder of a causal LM, such as distilbert/distilgpt2"
    with blamed_on(f"cannot load the LM {name!r} (lm.path takes {forms})"), quiet():
        if folder.is_file() or name.startswith(("/", ".")) and not folder.is_dir():
            raise ValueError("no such folder; for an n-gram file, use lm=ngram")
        return _load(name, folder.resolve(), changed)


@keeping_last
def _load(name: str, folder: Path, changed: int) -> TransformersLM:
    commit = None
    if not folder.is_dir():
        commit = hub_commit(name, pinned(name))
        note_loaded(name, None, commit)
    config = AutoConfig.from_pretrained(name, revision=commit, trust_remote_code=False)
    # transformers would also load a masked LM, or a speech model's decoder, as a causal LM.
    classes = config.architectures or ["ForCausalLM"]
    if config.is_encoder_decoder or not classes[0].endswith(("ForCausalLM", "LMHeadModel")):
        raise ValueError(f"it is a {classes[0]}")
    tokenizer = AutoTokenizer.from_pretrained(name, revision=commit, trust_remote_code=False)
    if tokenizer.eos_token_id is None or not tokenizer.encode("a", add_special_tokens=False):
        raise ValueError("its tokenizer is missing, or has no end-of-text token")
    checkpoint = Checkpoint(name, config, commit, torch.device("cpu"), torch.float32)
    use_onednn(network := checkpoint.load(AutoModelForCausalLM))
    if len(tokenizer) > (size := network.get_input_embeddings().num_embeddings):
        raise ValueError(f"its tokenizer has {len(tokenizer)} tokens, and its network {size}")
    return TransformersLM(network, tokenizer)
