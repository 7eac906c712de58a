"""Beam search with the pruning of Freitag and Al-Onaizan (2017, arXiv 1702.01806).

It serves CTC, transducer and attention models alike.

asrdecode run search._target_=examples.threshold_beam.ThresholdBeam +search.threshold=5
python examples/threshold_beam.py call.wav
"""

import sys
from dataclasses import dataclass

import torch

import asrdecode


@dataclass(frozen=True, kw_only=True)
class ThresholdBeam(asrdecode.Beam):
    """Drops the candidates that are more than `threshold` nats behind the best one, and all but
    the best `children` of those that go on from the same hypothesis."""

    threshold: float = 10.0
    children: int = 3

    def prune(
        self, scores: torch.Tensor, parents: torch.Tensor, tokens: torch.Tensor
    ) -> torch.Tensor:
        behind = scores < scores.amax(1, keepdim=True) - self.threshold
        # For each pair of candidates, [batch, candidates, candidates].
        siblings = parents[:, :, None] == parents[:, None, :]
        better = scores[:, None, :] > scores[:, :, None]
        crowded = (siblings & better).sum(2) >= self.children
        return scores.masked_fill(behind | crowded, -torch.inf)


if __name__ == "__main__":
    model = asrdecode.load_model("facebook/wav2vec2-base-960h")
    search = ThresholdBeam(beam_size=8, nbest=8, threshold=5)
    for hypothesis in asrdecode.Recognizer(model, search).transcribe(sys.argv[1]).nbest:
        print(f"{hypothesis.score:.2f} {hypothesis.text}")
