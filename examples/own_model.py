"""A network of your own as a CTC model. Run as a script, it first learns a few clips by heart.

python examples/own_model.py manifest.jsonl weights.pt
asrdecode run model=own model._target_=examples.own_model.Letters +model.weights=weights.pt
"""

import sys
from collections.abc import Sequence

import torch
from torch import nn

import asrdecode

LETTERS = "_ 'abcdefghijklmnopqrstuvwxyz"  # the first stands for blank


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Conv1d(201, 128, 5, 2, 2), nn.Conv1d(128, 256, 9, padding=4)
        self.output = nn.Linear(256, len(LETTERS))

    def forward(self, wave: torch.Tensor) -> torch.Tensor:
        spectrum = torch.stft(wave, 400, 160, window=torch.hann_window(400), return_complex=True)
        hidden = self.second(self.first(spectrum.abs().add(0.01).log() / 3 + 1).relu()).relu()
        return self.output(hidden.T).log_softmax(1)


class Letters(asrdecode.Model, asrdecode.CtcHead):
    vocabulary = asrdecode.Vocabulary((b"", *(letter.encode() for letter in LETTERS[1:])))
    blank, frame_seconds = 0, 0.02

    def __init__(self, weights: str | None) -> None:
        self.network = Network().eval()
        if weights:
            self.network.load_state_dict(torch.load(weights, weights_only=True))

    def encode(self, waves: Sequence[torch.Tensor]) -> asrdecode.Encoded:
        frames = [self.network(wave) for wave in waves]
        lengths = torch.tensor([len(each) for each in frames])
        return asrdecode.Encoded(nn.utils.rnn.pad_sequence(frames, batch_first=True), lengths)


if __name__ == "__main__":
    torch.manual_seed(0)
    model, clips = Letters(None), list(asrdecode.read_manifest(sys.argv[1]))
    optimizer = torch.optim.Adam(model.network.parameters(), 5e-4, (0.9, 0.95))
    for clip in clips * 300:
        text = torch.tensor([LETTERS.index(x) for x in (clip.text or "").lower() if x in LETTERS])
        frames, lengths = model.encode([model.read_clip(clip)])
        optimizer.zero_grad()
        nn.functional.ctc_loss(frames[0], text, lengths, torch.tensor([len(text)])).backward()
        optimizer.step()
    torch.save(model.network.state_dict(), sys.argv[2])
    for result in asrdecode.Recognizer(model).transcribe_all(clips):
        print(result.text)
