"""NeMo's CTC models, Citrinet among them, its transducers, and either head of its hybrids."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from asrdecode.core.heads import CtcHead, Encoded
from asrdecode.models.layers.linear import use_onednn
from asrdecode.models.layers.transducer import LstmState, LstmTransducer, lstm_step, split_joint
from asrdecode.models.nemo.checkpoint import NemoCheckpoint
from asrdecode.models.nemo.encoder import NemoModel


def output_rows(weights: Mapping[str, Tensor], pattern: str) -> int:
    """Count the outputs of the layer whose weight's name matches `pattern`."""
    for name, tensor in weights.items():
        if re.fullmatch(pattern, name):
            return len(tensor)
    raise ValueError("it has no weights for its output layer")


class NemoCtc(NemoModel, CtcHead):
    def checked_outputs(self, weights: Mapping[str, Tensor]) -> int:
        self.decoder_name = "ctc_decoder" if "aux_ctc" in self.checkpoint.config else "decoder"
        layer = rf"{self.decoder_name}\.(decoder_layers\.0|linear_layer)\.weight"
        self.blank = output_rows(weights, layer) - 1
        self.tokenizer.check_size(self.blank)
        return self.blank + 1

    def project(self, frames: Tensor, lengths: Tensor) -> Tensor:
        decoder = getattr(self.network, self.decoder_name)
        return decoder(encoder_output=frames.transpose(1, 2)).float().log_softmax(2)


class NemoTransducer(NemoModel, LstmTransducer):
    def __init__(
        self, checkpoint: NemoCheckpoint, lookahead: int | None = None, language: str | None = None
    ) -> None:
        super().__init__(checkpoint, lookahead, language)
        self.predictor, self.joiner = self.network.decoder, self.network.joint
        self.has_ctc_head = "aux_ctc" in checkpoint.config
        self.joiner.log_softmax = False  # or on a CPU, it takes one over tokens and durations
        use_onednn(self.joiner)
        layers: Any = self.predictor.prediction
        self.lstm: Any = getattr(layers, "dec_rnn", None) and getattr(layers.dec_rnn, "lstm", None)
        if not isinstance(self.lstm, nn.LSTM) or self.lstm.proj_size:
            raise ValueError("its predictor is not a plain LSTM")
        if not self.predictor.blank_as_pad:
            raise ValueError("its predictor has no embedding for blank (blank_as_pad)")

    def checked_outputs(self, weights: Mapping[str, Tensor]) -> int:
        config = self.checkpoint.config
        extra = config["joint"].get("num_extra_outputs") or 0
        if extra:
            self.durations = tuple(config["decoding"].get("durations") or ())
            if len(self.durations) != extra:
                raise ValueError(
                    f"its joint has {extra} extra outputs, and decoding.durations lists "
                    f"{len(self.durations)}; multi-blank transducers do not load"
                )
        self.blank = output_rows(weights, r"joint\.joint_net\.\d+\.weight") - extra - 1
        self.tokenizer.check_size(self.blank)
        return self.blank + 1

    def project(self, frames: Tensor, lengths: Tensor) -> Tensor:
        """Give what the joint reads. For a hybrid's CTC head, the encoder's own frames follow."""
        projected = self.network.joint.project_encoder(frames)
        return torch.cat([projected, frames], 2) if self.has_ctc_head else projected

    def ctc_log_probs(self, encoded: Encoded) -> Encoded:
        frames = encoded.frames[:, :, self.joiner.joint_hidden :].mT
        log_probs = self.network.ctc_decoder(encoder_output=frames).float().log_softmax(2)
        return Encoded(log_probs, encoded.lengths)

    def predict(self, state: LstmState, tokens: Tensor) -> tuple[Tensor, LstmState]:
        hidden, state = lstm_step(self.predictor.prediction.embed, self.lstm, tokens, state)
        if self.predictor.is_adapter_available():
            hidden = self.predictor.forward_enabled_adapters(hidden[:, None])[:, 0]
        return self.joiner.project_prednet(hidden), state

    def joint(self, frames: Tensor, predicted: Tensor) -> tuple[Tensor, Tensor]:
        projected = frames[:, None, : self.joiner.joint_hidden]
        logits = self.joiner.joint_after_projection(projected, predicted[:, None])
        return split_joint(logits[:, 0, 0], len(self.vocabulary))
