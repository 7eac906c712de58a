"""What transducer adapters share: an LSTM a token at a time, and reading the joint's output."""

import torch
from torch import Tensor, nn

from asrdecode.core.heads import TransducerHead
from asrdecode.models.layers.int8 import RoundedLstm, rounded_linear
from asrdecode.models.layers.linear import derived, linear, pays_to_derive

LstmState = tuple[tuple[Tensor, Tensor], ...]  # each layer's hidden and cell state, [rows, size]


class LstmTransducer(TransducerHead):
    lstm: nn.LSTM

    def start_predictor(self, rows: int) -> tuple[Tensor, LstmState]:
        zeros = self.lstm.all_weights[0][0].new_zeros(rows, self.lstm.hidden_size)
        blanks = torch.full((rows,), self.blank, device=zeros.device)
        return self.predict(((zeros, zeros),) * self.lstm.num_layers, blanks)


def lstm_step(
    embedding: nn.Embedding, lstm: nn.LSTM, tokens: Tensor, state: LstmState
) -> tuple[Tensor, LstmState]:
    """Feed an LSTM one token a row, and give its output and its new state.

    It goes cell by cell, since nn.LSTM wants layers first and prepares its weights on every call.
    """
    layers: list[tuple[Tensor, Tensor]] = []
    multiply = rounded_linear if isinstance(lstm, RoundedLstm) else linear
    for (hidden, cell), (on_input, on_hidden, *biases) in zip(state, lstm.all_weights, strict=True):
        gates = multiply(hidden, on_hidden, biases[0] + biases[1] if biases else None)
        if layers:
            gates += multiply(layers[-1][0], on_input, None)
        elif pays_to_derive(on_input):
            gates += _input_gates(embedding, on_input, tokens)
        else:
            gates += linear(embedding(tokens), on_input, None)
        input_gate, forget_gate, _, output_gate = gates.sigmoid().chunk(4, 1)
        cell = (forget_gate * cell).addcmul_(input_gate, gates.chunk(4, 1)[2].tanh())
        layers.append((output_gate * cell.tanh(), cell))
    return layers[-1][0], tuple(layers)


def _input_gates(embedding: nn.Embedding, weight: Tensor, tokens: Tensor) -> Tensor:
    """Give the first layer's product with each token, which is worked out when it is first seen.

    One language uses few of a multilingual model's tokens, and the other rows take no memory.
    """
    products, is_known = derived(_empty_table, embedding.weight, weight)
    if not is_known[tokens].all():
        new = tokens[~is_known[tokens]].unique()
        products[new], is_known[new] = linear(embedding(new), weight, None), True
    return products[tokens]


def _empty_table(embeddings: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    tokens = len(embeddings)
    return weight.new_empty(tokens, len(weight)), torch.zeros(tokens, dtype=torch.bool)


def split_joint(logits: Tensor, tokens: int) -> tuple[Tensor, Tensor]:
    """Give log-probabilities of tokens and of durations, which only a TDT has outputs for."""
    logits = logits.float()
    if logits.shape[1] == tokens:
        return logits.log_softmax(1), logits.new_zeros(len(logits), 1)
    return logits[:, :tokens].log_softmax(1), logits[:, tokens:].log_softmax(1)
