"""Models whose next word is whatever a plain function of the words so far says."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

import asrdecode
from asrdecode.core.heads import AttentionHead, Decoder, Encoded, TransducerHead
from asrdecode.data.audio import load_audio
from asrdecode.models.base import Model
from asrdecode.models.whisper.decoder import whole_segments

WORDS = ["a", "b", "c", "d", "e", "no", "six", "Six", "stop", ",", "end", "<0>", "<1>"]
END, FIRST_TIMESTAMP = WORDS.index("end"), WORDS.index("<0>")
DEMO = Path(asrdecode.__file__).parent / "demo" / "manifest.jsonl"


def speech(seconds, name="said"):
    """A real voice, for the detector's sake."""
    clips = [load_audio(clip, 16_000) for clip in asrdecode.read_manifest(DEMO)]
    return asrdecode.Utterance(name, np.resize(np.concatenate(clips), round(seconds * 16_000)))


def hiss(seconds, name="hiss"):
    samples = 0.05 * np.random.default_rng(0).standard_normal(round(seconds * 16_000))
    return asrdecode.Utterance(name, samples.astype(np.float32))


def says(text, sure=0.9):
    """A script that writes `text` and ends. Any other path ends at once."""
    words = text.split()

    def script(written):
        on_track = list(written) == words[: len(written)] and len(written) < len(words)
        return {words[len(written)]: sure} if on_track else {"end": sure}

    return script


def _log_probs(chances):
    """What the script leaves over is shared by the other words, the earlier ones a little ahead."""
    rest = torch.tensor([0.0 if x in chances else 1 - at / 100 for at, x in enumerate(WORDS)])
    rest[FIRST_TIMESTAMP:] = 0
    given = torch.tensor([chances.get(word, 0.0) for word in WORDS])
    return (given + (1 - given.sum()) * rest / rest.sum()).log()


def _words(history):
    return [WORDS[token] for token in history.tolist() if token >= 0]


class _Scripted(Model):
    max_seconds, frame_seconds = 30.0, 0.1
    vocabulary = asrdecode.Vocabulary(
        tuple(
            b"," if x == "," else b"" if at >= END else f" {x}".encode()
            for at, x in enumerate(WORDS)
        )
    )

    def __init__(self, script):
        """`script` is one function, or one for each clip's length in whole seconds."""
        self.script, self.encoded_clips = script, 0

    def script_for(self, seconds):
        return self.script[round(float(seconds))] if isinstance(self.script, dict) else self.script

    def encode(self, waves):
        """A frame holds its clip's length and its own number."""
        self.encoded_clips += len(waves)
        lengths = torch.tensor([max(len(wave) // 1600, 1) for wave in waves])
        numbers = torch.arange(int(lengths.max())).expand(len(waves), -1)
        return Encoded(torch.stack([lengths[:, None].expand_as(numbers) / 10, numbers], 2), lengths)


class Attention(_Scripted, AttentionHead):
    """`script(words)` gives the chances of the next words."""

    def __init__(self, script, no_speech=None, timestamps=False, limit=200):
        super().__init__(script)
        self.no_speech, self.timestamps, self.limit = no_speech, timestamps, limit
        self.steps, self.prompts = 0, []

    def decoder(self, encoded, prompts):
        self.prompts += prompts
        return _Decoder(self, encoded.frames[:, 0, 0], prompts[0].timestamps)


class _Decoder(Decoder):
    eos = END

    def __init__(self, model, seconds, windows):
        self.windows = windows
        self.model, self.seconds, self.max_steps = model, seconds, model.limit
        self.token_limits = torch.full((len(seconds),), model.limit)
        self.first_control = FIRST_TIMESTAMP if model.timestamps else None

    def start(self, beam):
        history = torch.zeros(len(self.seconds), beam, 0, dtype=torch.long)
        return (self.seconds, history), torch.full((len(self.seconds), beam), -1)

    def step(self, cache, tokens):
        self.model.steps += 1
        seconds, history = cache[0], torch.cat([cache[1], tokens], 2)
        log_probs = [
            torch.stack([_log_probs(self.model.script_for(length)(_words(x))) for x in beam])
            for length, beam in zip(seconds, history, strict=True)
        ]
        return (seconds, history), torch.stack(log_probs)[:, :, None]

    def reorder(self, cache, parents):
        return cache[0], cache[1].gather(1, parents[:, :, None].expand_as(cache[1]))

    def select(self, cache, utterances):
        return tuple(tensor[utterances] for tensor in cache)

    def align(self, utterance, tokens):
        edges = np.linspace(0, round(10 * float(self.seconds[utterance])), len(tokens) + 1)
        return list(pairwise(edges.astype(int).tolist()))

    def settled(self, tokens):
        return whole_segments(tokens, FIRST_TIMESTAMP) if self.windows else len(tokens)

    def no_speech_probs(self):
        return None if self.model.no_speech is None else [self.model.no_speech] * len(self.seconds)


class Transducer(_Scripted, TransducerHead):
    """`script(words, frame)` gives the chances of the next words, with "end" for blank."""

    blank = END

    def start_predictor(self, rows):
        return (torch.full((rows, 300), -1),) * 2

    def predict(self, state, tokens):
        return (torch.cat([state[:, 1:], tokens[:, None]], 1),) * 2

    def joint(self, frames, predicted):
        log_probs = [
            _log_probs(self.script_for(seconds)(_words(history), int(frame)))
            for (seconds, frame), history in zip(frames, predicted, strict=True)
        ]
        return torch.stack(log_probs), torch.zeros(len(frames), 1)


def paced(text, frames_each=3):
    """A transducer's script that writes a word every so many frames."""
    script = says(text, 0.999)
    return lambda words, frame: (
        script(words) if frame >= frames_each * len(words) else {"end": 0.999}
    )
