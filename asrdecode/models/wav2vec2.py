"""wav2vec2 with a CTC head."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoFeatureExtractor, Wav2Vec2CTCTokenizer, Wav2Vec2ForCTC

from asrdecode.core.heads import CtcHead, Encoded
from asrdecode.models.pretrained import Checkpoint, Pretrained
from asrdecode.models.tokenizers import character_vocabulary


class Wav2Vec2(Pretrained, CtcHead):
    max_seconds = 120.0  # it has no window, but its attention's cost grows with the square
    calibrated = {
        "hotwords": (1.5, 2.5),
        "hotwords_head": (0, 1),
        "hotwords_cap": (12, 12),
        "hotwords_falloff": (1, 1),
        "lm": (0.3, 1.1),
        "lm_insertion_bonus": (2, 2),
        "lm_unknown_penalty": (0.8, 1),
        "token_lm": (0.5, 0.8),
        "token_lm_insertion_bonus": (1, 0.5),
        "rescoring_lm": (0.5, 0.5),
        "rescoring_lm_insertion_bonus": (2, 2),
    }

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config = checkpoint.config
        self.network = checkpoint.load(Wav2Vec2ForCTC)
        self.features = AutoFeatureExtractor.from_pretrained(checkpoint.name)
        self.tokenizer = Wav2Vec2CTCTokenizer.from_pretrained(checkpoint.name)
        self.vocabulary = character_vocabulary(self.tokenizer, config.vocab_size)
        self.blank = config.pad_token_id
        self.frame_seconds = config.inputs_to_logits_ratio / self.sample_rate

    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        # One clip at a time: the base model normalises over time and takes no attention mask,
        # so padding would change its output.
        clips = []
        for wave in waves:
            inputs = self.features(
                wave.numpy(), sampling_rate=self.sample_rate, return_tensors="pt"
            )
            logits = self.network(self.place(inputs.input_values)).logits[0]
            clips.append(logits.float().log_softmax(1))
        lengths = torch.tensor([len(clip) for clip in clips], device=self.device)
        return Encoded(pad_sequence(clips, batch_first=True), lengths)
