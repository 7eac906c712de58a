"""A scorer that favours the tokens of a second model's transcript.

asrdecode run model=whisper_tiny +scorers.opinion._target_=examples.second_opinion.SecondOpinion
"""

import copy
from typing import Any

import torch
from torch import Tensor

import asrdecode


class SecondOpinion(asrdecode.Scorer[Tensor]):
    """Charges `weight` for each token whose letters are nowhere in what `model` hears."""

    can_stream = False
    _recognizer: Any

    def __init__(self, model: str = "wav2vec2", weight: float = 1.0) -> None:
        super().__init__(weight)
        self.model = model

    def prepare(self, setup: asrdecode.Setup) -> "SecondOpinion":
        prepared = copy.copy(self)
        prepared._recognizer = setup.recognizer(setup.load_model(self.model), asrdecode.Greedy())
        return prepared

    def start(self, batch: asrdecode.Batch) -> Tensor:
        pieces = (piece.decode(errors="ignore").lower() for piece in batch.vocabulary.pieces)
        spellings = ["".join(filter(str.isalpha, piece)) for piece in pieces]
        heard = (
            result.text.lower() for result in self._recognizer.transcribe_all(batch.utterances)
        )
        is_new = [[letters not in text for letters in spellings] for text in heard]
        return -torch.tensor(is_new, device=batch.device).float()

    def gains(self, state: Tensor, log_probs: Tensor) -> Tensor:
        return state
