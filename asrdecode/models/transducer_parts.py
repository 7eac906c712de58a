"""What transducer adapters share: an LSTM a token at a time, and reading the joint's output."""

from torch import Tensor, nn

from asrdecode.models.linear import linear

LstmState = tuple[tuple[Tensor, Tensor], ...]  # each layer's hidden and cell state, [rows, size]
TDT_BUFFER_BONUS = 0.5  # chosen on Parakeet


def lstm_start(lstm: nn.LSTM, rows: int) -> LstmState:
    zeros = lstm.all_weights[0][0].new_zeros(rows, lstm.hidden_size)
    return ((zeros, zeros),) * lstm.num_layers


def lstm_step(lstm: nn.LSTM, hidden: Tensor, state: LstmState) -> tuple[Tensor, LstmState]:
    """Cell by cell, since nn.LSTM wants layers first and prepares its weights on every call."""
    layers = []
    for (before, cell), weights in zip(state, lstm.all_weights, strict=True):
        biases = weights[2:] or (None, None)
        gates = linear(hidden, weights[0], biases[0]) + linear(before, weights[1], biases[1])
        admit, forget, _, show = gates.sigmoid().chunk(4, 1)
        cell = forget * cell + admit * gates.chunk(4, 1)[2].tanh()
        hidden = show * cell.tanh()
        layers.append((hidden, cell))
    return hidden, tuple(layers)


def split_joint(logits: Tensor, tokens: int) -> tuple[Tensor, Tensor]:
    """Log-probabilities of tokens and of durations. Only a TDT has outputs after its tokens."""
    logits = logits.float()
    if logits.shape[1] == tokens:
        return logits.log_softmax(1), logits.new_zeros(len(logits), 1)
    return logits[:, :tokens].log_softmax(1), logits[:, tokens:].log_softmax(1)
