"""Top-p, or nucleus, sampling (Holtzman et al., 2020, arXiv 1904.09751).

asrdecode run model=whisper_tiny search=sample search._target_=examples.top_p.TopP +search.p=0.8
python examples/top_p.py call.wav
"""

import sys
from dataclasses import dataclass

import torch

import asrdecode


@dataclass(frozen=True, kw_only=True)
class TopP(asrdecode.Sample):
    """Draws each token from the fewest likeliest ones whose probabilities add up to `p`."""

    p: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.p <= 1:
            raise asrdecode.InputError(f"search.p must be above 0 and at most 1, not {self.p}")

    def filter_logits(self, logits: torch.Tensor) -> torch.Tensor:
        probabilities, order = logits.softmax(1).sort(1, descending=True)
        likelier = probabilities.cumsum(1) - probabilities
        outside = torch.empty_like(order, dtype=torch.bool).scatter(1, order, likelier >= self.p)
        return logits.masked_fill(outside, -torch.inf)


if __name__ == "__main__":
    model = asrdecode.load_model("openai/whisper-tiny")
    search = TopP(p=0.8, temperature=1.0, best_of=8, nbest=8)
    for hypothesis in asrdecode.Recognizer(model, search).transcribe(sys.argv[1]).nbest:
        print(hypothesis.count, hypothesis.text)
