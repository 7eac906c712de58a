"""Parakeet, with a CTC, RNN-T or TDT head."""

import torch
from torch import Tensor
from transformers import ParakeetForCTC, ParakeetForRNNT, ParakeetForTDT

from asrdecode.models.base import Checkpoint
from asrdecode.models.fastconformer import FastConformer
from asrdecode.search.networks import CtcNetwork, TransducerNetwork

LstmState = tuple[tuple[Tensor, Tensor], ...]  # each layer's hidden and cell state, [rows, size]


class ParakeetCtc(FastConformer, CtcNetwork):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.network = checkpoint.load(ParakeetForCTC)
        self.encoder = self.network.encoder
        self.blank = checkpoint.config.pad_token_id

    def head(self, frames: Tensor) -> Tensor:
        return self.network.ctc_head(frames).float().log_softmax(2)


class ParakeetTransducer(FastConformer, TransducerNetwork):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config = checkpoint.config
        self.is_tdt = config.model_type == "parakeet_tdt"
        self.network = checkpoint.load(ParakeetForTDT if self.is_tdt else ParakeetForRNNT)
        self.encoder = self.network.encoder
        self.blank = config.blank_token_id
        if self.is_tdt:
            self.durations = tuple(config.durations)

    def head(self, frames: Tensor) -> Tensor:
        return self.network.encoder_projector(frames)

    def start_predictor(self, rows: int) -> tuple[Tensor, LstmState]:
        lstm = self.network.decoder.lstm
        zeros = torch.zeros(rows, lstm.hidden_size, device=self.device, dtype=self.checkpoint.dtype)
        blanks = torch.full((rows,), self.blank, device=self.device)
        return self.predict(((zeros, zeros),) * lstm.num_layers, blanks)

    def predict(self, state: LstmState, tokens: Tensor) -> tuple[Tensor, LstmState]:
        # Cell by cell, since nn.LSTM wants layers first and prepares its weights on every call.
        predictor = self.network.decoder
        hidden = predictor.embedding(tokens)
        layers = []
        for layer, weights in zip(state, predictor.lstm.all_weights, strict=True):
            hidden, cell = torch.lstm_cell(hidden, layer, *weights)
            layers.append((hidden, cell))
        return predictor.decoder_projector(hidden), tuple(layers)

    def joint(self, frames: Tensor, predicted: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.network.joint(predicted, frames).float()
        if not self.is_tdt:
            return logits.log_softmax(1), logits.new_zeros(len(logits), 1)
        tokens, durations = logits.split([len(self.vocabulary), len(self.durations)], 1)
        return tokens.log_softmax(1), durations.log_softmax(1)
