"""When the default guard asks the voice detector about a CTC model's text."""

import playback
import pytest
import torch

from asrdecode import Recognizer
from asrdecode.decoding import clip


@pytest.mark.parametrize(("sure", "text"), [(2, "one two six ten"), (1, "")])
def test_two_sure_words_are_speech_without_the_detector(monkeypatch, sure, text):
    monkeypatch.setattr(clip, "has_voice", lambda utterance: False)
    logits = torch.eye(5) * torch.tensor([9.0] * sure + [1.5] * (4 - sure) + [9.0])[:, None]
    model = playback.Ctc(logits.log_softmax(1), (" one", " two", " six", " ten", ""))
    frames = [frame for word in range(4) for frame in (word, *[4] * 9)]
    assert Recognizer(model).transcribe(playback.audio(frames)).text == text
