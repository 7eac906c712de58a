"""Speech LLMs: the audio's frames stand in the prompt of a decoder without cross-attention."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, AutoProcessor, AutoTokenizer

from asrdecode.core.errors import InputError
from asrdecode.core.heads import AttentionHead, Decoder, Encoded, Prompt
from asrdecode.core.scores import NEG_INF
from asrdecode.models.base import pad_clips
from asrdecode.models.layers.linear import use_onednn
from asrdecode.models.layers.slot_cache import Audio, Remember, SlotDecoder, attention
from asrdecode.models.pretrained import Checkpoint, Pretrained
from asrdecode.models.tokenizers import vocabulary_of

# An LLM has room for a book, but its cache is laid out in advance. Thai needs about 15 a second.
_LEAST_TOKENS, _TOKENS_A_SECOND = 32, 20
_CONTEXT_TOKENS = 512


class SpeechLlm(Pretrained, AttentionHead):
    """A family supplies one clip's frames, and the prompt's text with a token in their place."""

    gives_times = False
    max_seconds = 40.0

    def __init__(self, checkpoint: Checkpoint, network_class: Any) -> None:
        super().__init__(checkpoint)
        self.tokenizer = checkpoint.read_tokenizer(AutoTokenizer)
        self.processor, text = checkpoint.read(AutoProcessor), checkpoint.config.text_config
        self.vocabulary = vocabulary_of(self.tokenizer, text.vocab_size)
        self.network = checkpoint.load(network_class)
        self.llm = self.network.model.language_model
        self.audio_token = self.network.config.audio_token_id
        if {*(getattr(text, "layer_types", None) or ())} - {"full_attention"}:
            raise ValueError("some layers of its LLM are not of full attention")
        self.llm.set_attn_implementation("asrdecode")
        use_onednn(self.network.lm_head)
        ends = self.network.generation_config.eos_token_id
        ends = self.tokenizer.eos_token_id if ends is None else ends
        self.ends: list[int] = [ends] if isinstance(ends, int) else list(ends)

    @abstractmethod
    def frames(self, wave: Tensor) -> Tensor:
        """Encode one clip as the LLM reads it, `[frames, size]`."""

    @abstractmethod
    def prompt_text(self, context: str) -> str:
        """Give all that comes before the answer, with one audio token."""

    def logits(self, hidden: Tensor) -> Tensor:
        return self.network.lm_head(hidden)

    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        clips = [self.frames(wave) for wave in waves]  # their features depend on any padding
        return pad_clips(clips, self.device)

    def tokenize(self, text: str) -> list[int]:
        return super().tokenize(f" {text}") if text else []

    def prompt_tokens(self, context: str, answer: str = "") -> list[int]:
        """Tokenize the prompt, followed by `answer`, the start of what the model writes."""
        context = self.tokenizer.decode(super().tokenize(context)[-_CONTEXT_TOKENS:])
        tokens = self.tokenizer.encode(self.prompt_text(context) + answer, add_special_tokens=False)
        if (count := tokens.count(self.audio_token)) != 1:
            raise InputError(f"the prompt of {self!r} has {count} places for the audio, not one")
        return tokens

    def decoder(self, encoded: Encoded, prompts: Sequence[Prompt]) -> Decoder:
        return LlmDecoder(self, encoded, [self.prompt_tokens(prompt.context) for prompt in prompts])


class LlmDecoder(SlotDecoder):
    """Runs transformers' own layers, whose attention it takes over."""

    def __init__(self, model: SpeechLlm, encoded: Encoded, prompts: Sequence[list[int]]) -> None:
        self.model, (self.frames, lengths), self.eos = model, encoded, model.ends[0]
        rate = _TOKENS_A_SECOND * model.frame_seconds
        self.max_steps = _LEAST_TOKENS + round(_TOKENS_A_SECOND * model.max_seconds)

        def limit(frames: int) -> int:
            return min(_LEAST_TOKENS + round(rate * frames), self.max_steps - 1)

        filled = []
        for tokens, length in zip(prompts, lengths.tolist(), strict=True):
            index = tokens.index(model.audio_token)
            filled.append([*tokens[:index], *[model.audio_token] * length, *tokens[index + 1 :]])
        super().__init__(Audio((), None), lengths, filled, [*map(limit, lengths.tolist())])
        # By the padded frames, so that batches of one shape have caches of one shape.
        self.steps = limit(self.frames.shape[1]) + 1
        self.prefilled = max(map(len, prompts)) + self.frames.shape[1] - 2
        self.other_ends = lengths.new_tensor(model.ends[1:])

    def slots_like(self) -> list[Tensor]:
        config = self.model.llm.config
        size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        empty = self.frames.new_empty(0, config.num_key_value_heads, 0, size)
        return [empty] * config.num_hidden_layers

    def prefill(self, tokens: Tensor, positions: Tensor, seen: Tensor, remember: Remember) -> None:
        is_audio, embedded = tokens == self.model.audio_token, self._embed(tokens)
        frame = (is_audio.cumsum(1) - 1).clamp(min=0)[:, :, None].expand_as(embedded)
        embedded = torch.where(is_audio[:, :, None], self.frames.gather(1, frame), embedded)
        self._run(self.audio, embedded, positions, seen, remember)

    def logits(
        self, audio: Audio, tokens: Tensor, positions: Tensor, seen: Tensor, remember: Remember
    ) -> Tensor:
        hidden = self._run(audio, self._embed(tokens), positions, seen, remember)
        logits = self.model.logits(hidden).float()
        if len(self.other_ends):  # a search knows one end of text, which stands for them all
            others = logits.index_select(2, self.other_ends).amax(2)
            logits[:, :, self.eos] = logits[:, :, self.eos].maximum(others)
            logits.index_fill_(2, self.other_ends, NEG_INF)
        return logits

    def _embed(self, tokens: Tensor) -> Tensor:
        text = tokens.masked_fill(tokens == self.model.audio_token, 0)  # it may have no embedding
        return self.model.llm.get_input_embeddings()(text)

    def _run(
        self, audio: Audio, embedded: Tensor, positions: Tensor, seen: Tensor, remember: Remember
    ) -> Tensor:
        def attend(layer: int, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
            # The heads that share keys are as many more queries.
            groups = query.shape[1] // keys.shape[1]
            grouped = query.unflatten(1, (-1, groups)).flatten(2, 3)
            keys, values = remember(layer, keys, values)
            mask = seen.repeat(1, groups, 1)[:, None]
            mixed = attention(grouped, keys, values, mask, audio.live_rows, scale)
            return mixed.reshape(query.shape).transpose(1, 2)

        return self.model.llm(
            inputs_embeds=embedded,
            position_ids=positions.clamp(min=0),
            attention_mask=seen[:, None],  # transformers leaves one of four dimensions as it is
            use_cache=False,
            attend=attend,
        ).last_hidden_state

    def align(self, utterance: int, tokens: Sequence[int]) -> list[tuple[int, int]]:
        """Give each token the whole clip, since nothing more is known of its time."""
        return [(0, int(self.lengths[utterance]))] * len(tokens)


def _attention(module: Any, *tensors: Tensor, attend: Any = None, **rest: Any) -> Any:
    """Attend as a search says, or outside one, as in `generate`, in transformers' usual way."""
    if attend is None:
        return AttentionInterface()["sdpa"](module, *tensors, **rest)
    return attend(module.layer_idx, *tensors[:3], rest["scaling"]), None


AttentionInterface.register("asrdecode", _attention)
AttentionMaskInterface.register("asrdecode", AttentionMaskInterface()["sdpa"])
