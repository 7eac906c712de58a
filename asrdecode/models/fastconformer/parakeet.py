"""Parakeet, with a CTC, RNN-T or TDT head."""

from torch import Tensor
from transformers import ParakeetForCTC, ParakeetForRNNT, ParakeetForTDT

from asrdecode.core.heads import CtcHead
from asrdecode.models.fastconformer.encoder import FastConformer
from asrdecode.models.layers.linear import use_onednn
from asrdecode.models.layers.transducer import LstmState, LstmTransducer, lstm_step, split_joint
from asrdecode.models.pretrained import Checkpoint
from asrdecode.scorers.defaults import PARAKEET


class ParakeetCtc(FastConformer, CtcHead):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.network = checkpoint.load(ParakeetForCTC)
        self.encoder = self.network.encoder
        self.blank = checkpoint.config.pad_token_id

    def project(self, frames: Tensor) -> Tensor:
        return self.network.ctc_head(frames).float().log_softmax(2)


class ParakeetTransducer(FastConformer, LstmTransducer):
    network_classes = {"parakeet_tdt": ParakeetForTDT, "parakeet_rnnt": ParakeetForRNNT}

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config = checkpoint.config
        self.network = checkpoint.load(self.network_classes[config.model_type])
        self.encoder, self.lstm = self.network.encoder, self.network.decoder.lstm
        use_onednn(self.network.decoder, self.network.joint)
        self.blank = config.blank_token_id
        if config.model_type == "parakeet_tdt":
            self.durations, self.calibrated = tuple(config.durations), PARAKEET

    def project(self, frames: Tensor) -> Tensor:
        return self.network.encoder_projector(frames)

    def predict(self, state: LstmState, tokens: Tensor) -> tuple[Tensor, LstmState]:
        predictor = self.network.decoder
        hidden, state = lstm_step(predictor.embedding, predictor.lstm, tokens, state)
        return predictor.decoder_projector(hidden), state

    def joint(self, frames: Tensor, predicted: Tensor) -> tuple[Tensor, Tensor]:
        joint = self.network.joint
        return split_joint(joint.head(joint.activation(frames + predicted)), len(self.vocabulary))
