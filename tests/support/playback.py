"""Models whose frames are rows of a table, and audio that names the rows.

A frame then depends on no other, so a sliding buffer gives the same frames for any chunk.
"""

import numpy as np
import torch
import toys
from torch.nn.utils.rnn import pad_sequence

import asrdecode
from asrdecode.core.heads import CtcHead, Encoded
from asrdecode.models.base import Model
from asrdecode.text.words import concatenate

PIECES = (" a", " b", " ab", "a", "b", "")
HOP, ROWS = 1600, 1024


class _Playback(Model):
    max_seconds, frame_seconds = 1e6, 0.1

    def __init__(self, table, pieces=PIECES):
        self.table, self.vocab, self.blank = table, len(pieces), len(pieces) - 1
        written = (x if isinstance(x, bytes) else x.encode() for x in pieces)
        self.vocabulary = asrdecode.Vocabulary(tuple(written))

    def encode(self, waves):
        frames = [self.table[(wave[::HOP] * ROWS).round().long()] for wave in waves]
        return Encoded(pad_sequence(frames, batch_first=True), torch.tensor([*map(len, frames)]))


class Ctc(_Playback, CtcHead):
    """The table has log-probabilities, `[rows, vocab]`."""


class Transducer(_Playback, toys.Transducer):
    """The table has logits, `[rows, contexts, vocab + durations]`."""

    def __init__(self, table, pieces=PIECES, durations=(0,)):
        super().__init__(table, pieces)
        self.durations = durations


def audio(rows):
    return np.repeat(np.asarray(rows, np.float32) / ROWS, HOP)


def random_model(kind, seed=0, rows=200):
    """Its first row is silence."""
    vocab, durations = len(PIECES), {"ctc": (), "rnnt": (0,), "tdt": (0, 1, 3, 7)}[kind]
    shape = (vocab,) if kind == "ctc" else (toys.CONTEXTS, vocab + len(durations))
    table = 2 * toys.random(seed, rows, *shape)
    table[..., vocab - 1] += 3 if kind == "rnnt" else 1
    table[0, ..., vocab - 1] = 14
    return Ctc(table.log_softmax(1)) if kind == "ctc" else Transducer(table, PIECES, durations)


def random_audio(seed, frames=60):
    """With two pauses."""
    random = np.random.default_rng(seed)
    rows = random.integers(1, 200, frames)
    for start in random.integers(frames, size=2):
        rows[start : start + random.integers(8, 20)] = 0
    return audio(rows)


def speller(kind, pieces, sure=20.0):
    """A model that writes piece `i` on hearing row `i`. An RNN-T needs `max_symbols=1`."""
    table = sure * torch.eye(len(pieces))
    if kind == "ctc":
        return Ctc(table.log_softmax(1), pieces)
    table = torch.nn.functional.pad(table, (0, 1))[:, None].expand(-1, toys.CONTEXTS, -1)
    return Transducer(table, pieces, (0,) if kind == "rnnt" else (1,))


def play(recognizer, samples, sizes=(10**9,), hotwords=(), **settings):
    """A stream's updates, when it is fed pieces of these sizes in turn."""
    streamer = asrdecode.Streamer(recognizer, asrdecode.Streaming(**settings))
    stream, updates, fed = streamer.open(hotwords=hotwords), [], 0
    while fed < len(samples):
        for size in sizes:
            updates += stream.feed(samples[fed : fed + size])
            fed += size
    return updates + stream.finish()


def whole(updates):
    return concatenate([update.final for update in updates])


def segments(updates):
    """Each one's hypothesis, and why it ended."""
    found, start = [], 0
    for end, update in enumerate(updates, start=1):
        if update.endpoint:
            found.append((whole(updates[start:end]), update.endpoint))
            start = end
    return found
