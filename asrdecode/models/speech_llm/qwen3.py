"""Qwen3-ASR, whose answer starts with the language, as in "language German<asr_text>"."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import Qwen3ASRForConditionalGeneration
from transformers.models.qwen3_asr.processing_qwen3_asr import LANGUAGE_CODE_TO_NAME

from asrdecode.core.heads import Decoder, Encoded, Prompt
from asrdecode.core.states import select
from asrdecode.models.pretrained import Checkpoint
from asrdecode.models.speech_llm.model import LlmDecoder, SpeechLlm

_CODES = {name.lower(): code for code, name in LANGUAGE_CODE_TO_NAME.items()}
_TEXT_FOLLOWS = "<asr_text>"
_LONGEST_HEADING = 8  # tokens


class Qwen3Asr(SpeechLlm):
    detects_language = True

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint, Qwen3ASRForConditionalGeneration)
        self.features = self.processor.feature_extractor
        self.window = self.network.config.audio_config.n_window
        # Each chunk of features is subsampled by 8, and rounded up.
        chunk = 2 * self.window
        self.frame_seconds = chunk * self.features.hop_length / self.sample_rate / -(-chunk // 8)

    def frames(self, wave: Tensor) -> Tensor:
        inputs = self.features(
            wave.numpy(),
            sampling_rate=self.sample_rate,
            padding=True,
            return_attention_mask=True,
            n_window=self.window,
        )
        features, mask = self.place(inputs.input_features), inputs.attention_mask.to(self.device)
        return self.network.get_audio_features(features, mask).pooler_output

    def language_code(self, language: str) -> str:
        return self.find_language(language, sorted(LANGUAGE_CODE_TO_NAME), _CODES)

    def prompt_text(self, context: str) -> str:
        [text] = self.processor.apply_transcription_request(
            ["audio"], prompt=context or None, tokenize=False
        )
        return text

    def decoder(self, encoded: Encoded, prompts: Sequence[Prompt]) -> Decoder:
        languages = [prompt.language for prompt in prompts]
        tokens = [
            self.prompt_tokens(prompt.context, _heading(prompt.language)) for prompt in prompts
        ]
        probs: list[dict[str, float]] = [{} for _ in prompts]
        if untold := [row for row, language in enumerate(languages) if language is None]:
            clips = select(encoded, encoded.lengths.new_tensor(untold))
            headings = self._write_headings(clips, [tokens[row] for row in untold])
            for row, heading in zip(untold, headings, strict=True):
                name = self.vocabulary.decode(heading).removeprefix("language").strip()
                languages[row] = _CODES.get(name.lower())
                allowed = prompts[row].languages
                if allowed and languages[row] not in allowed:  # then any of them may be right
                    probs[row] = dict.fromkeys(allowed, 1 / len(allowed))
                    languages[row] = allowed[0]
                    tokens[row] = self.prompt_tokens(prompts[row].context, _heading(allowed[0]))
                else:
                    tokens[row] += heading
        decoder = LlmDecoder(self, encoded, tokens)
        decoder.languages, decoder.language_probs = languages, probs
        return decoder

    def _write_headings(self, encoded: Encoded, prompts: Sequence[list[int]]) -> list[list[int]]:
        """Write greedily what comes before each transcript, which no scorer should see.

        A fine-tuned model may write nothing there.
        """
        decoder = LlmDecoder(self, encoded, prompts)
        last = self.tokenizer.convert_tokens_to_ids(_TEXT_FOLLOWS)
        cache, tokens = decoder.start(1)
        written = tokens[:, :0]
        while written.shape[1] < _LONGEST_HEADING and not (written == last).any(1).all():
            cache, log_probs = decoder.step(cache, tokens[:, :, None])
            tokens = log_probs[:, :, 0].argmax(2)
            written = torch.cat([written, tokens], 1)
        return [row[: row.index(last) + 1] if last in row else [] for row in written.tolist()]


def _heading(language: str | None) -> str:
    return f"language {LANGUAGE_CODE_TO_NAME[language]}{_TEXT_FOLLOWS}" if language else ""
