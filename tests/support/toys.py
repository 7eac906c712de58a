"""Hand-made networks and scorers, small enough to enumerate. They need torch alone.

Each also says in plain Python what it means, as an oracle that shares no code with the searches.
"""

import itertools
import math
from collections import defaultdict
from typing import NamedTuple

import torch

from asrdecode.core.heads import CtcHead, Decoder, Encoded, TransducerHead
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.runtime.driver import drive
from asrdecode.scorers.base import Batch, Scorer
from asrdecode.scorers.scorer_set import ScorerSet
from asrdecode.search.strategies import Beam, Greedy, Sample

CONTEXTS = 31  # a transcript is summed up as one of so many numbers
KINDS = ("ctc", "rnnt", "tdt", "attention")
SEARCHES = [(kind, strategy) for kind in KINDS for strategy in (Greedy(), Beam(nbest=4))]
SEARCHES.append(("attention", Sample(temperature=1.0, best_of=3, nbest=3)))


def label(value):
    """A parameter's name in a test's id."""
    return value if isinstance(value, str) else type(value).__name__


def extend(context, token):
    return (context * 7 + token + 1) % CONTEXTS


def context_of(tokens):
    context = 0
    for token in tokens:
        context = extend(context, token)
    return context


def random(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def log_sum(scores):
    return torch.tensor(list(scores), dtype=torch.float64).logsumexp(0).item()


class Path(NamedTuple):
    tokens: list
    log_probs: list
    gains: list
    frames: list
    acoustic: float
    parts: list
    truncated: bool


def paths_of(trellis, count):
    """The best hypotheses, with a list for each property of their tokens."""
    paths = []
    for found in map(trellis.hypothesis, trellis.best_slots(count)):
        lists = ([each[at] for each in found.emissions] for at in range(3))
        frames = [(each.start, each.end) for each in found.emissions]
        paths.append(Path(*lists, frames, found.acoustic, found.parts, found.truncated))
    return paths


class History(Scorer):
    """Gains, a closing gain and perhaps a key, all of which depend on the whole transcript."""

    def __init__(self, vocab, weight=0.7, keyed=False, device="cpu"):
        super().__init__(weight)
        self.vocab, self.keyed = vocab, keyed
        self.table = random(99, CONTEXTS, vocab + 1).to(device)  # the last column closes

    def prepare(self, setup):
        return History(len(setup.vocabulary), self.weight, self.keyed, setup.device)

    def start(self, batch):
        return torch.zeros(len(batch), dtype=torch.long, device=batch.device)

    def gains(self, state, log_probs):
        return self.table[state, :-1]

    def advance(self, state, tokens, log_probs):
        return extend(state, tokens)

    def close(self, state):
        return self.table[state, -1]

    def key(self, state):
        return state % 3 if self.keyed else None

    def each(self, tokens):
        """The weighted gain of each token, and last the closing gain."""
        return [
            self.weight * float(self.table[context_of(tokens[:index]), token])
            for index, token in enumerate([*tokens, -1])
        ]


class Fixed(Scorer):
    """The same gain for a token wherever it comes."""

    def __init__(self, gains, weight=1.0):
        super().__init__(weight)
        self.by_token = gains

    def start(self, batch):
        gains = [self.by_token.get(token, 0.0) for token in range(len(batch.vocabulary))]
        return torch.tensor([gains] * len(batch), device=batch.device)

    def gains(self, state, log_probs):
        return state


class Toy:
    """`logits` holds a tensor for each utterance. The last token is blank, or the end of text."""

    def __init__(self, logits):
        self.logits, self.vocab = logits, logits[0].shape[-1]
        self.blank = self.eos = self.vocab - 1

    def search(self, strategy, scorers=None, rows=None, device="cpu"):
        rows = range(len(self.logits)) if rows is None else rows
        logits = [self.logits[row] for row in rows]
        # Loud padding, so that reading past an utterance's end shows.
        frames = torch.nn.utils.rnn.pad_sequence(logits, batch_first=True, padding_value=3.0)
        encoded = Encoded(frames.to(device), torch.tensor(list(map(len, logits)), device=device))
        vocabulary = Vocabulary(tuple(b" %d" % token for token in range(self.vocab)))
        head, encoded = self.read(encoded)
        batch = Batch(vocabulary, torch.device(device), tuple(map(str, rows)), encoded=encoded)
        scorers = ScorerSet(scorers or {}, batch, head, None, strategy.width)
        return strategy.build(head, encoded, scorers)

    def read(self, encoded):
        return self, encoded

    def decode(self, strategy, scorers=None, rows=None, device="cpu"):
        """Each utterance's n-best paths."""
        trellises = drive(self.search(strategy, scorers, rows, device))
        return [paths_of(each, strategy.nbest) for each in trellises]


class Ctc(Toy, CtcHead):
    """Logits are `[frames, vocab]`."""

    def read(self, encoded):
        return self, encoded._replace(frames=encoded.frames.log_softmax(2))

    def paths(self, row):
        """The scores of every path, by transcript."""
        frames = self.logits[row].log_softmax(1).tolist()
        found = defaultdict(list)
        for labels in itertools.product(range(self.vocab), repeat=len(frames)):
            tokens = tuple(token for token, _ in itertools.groupby(labels) if token != self.blank)
            found[tokens].append(sum(frame[x] for frame, x in zip(frames, labels, strict=True)))
        return found


class Transducer(Toy, TransducerHead):
    """Logits are `[frames, contexts, vocab + durations]`."""

    def __init__(self, logits, durations=(0,)):
        super().__init__(logits)
        self.durations, self.vocab = durations, self.vocab - len(durations)
        self.blank = self.vocab - 1

    def read(self, encoded):
        self.device = encoded.frames.device
        return self, encoded

    def start_predictor(self, rows):
        return (torch.zeros(rows, dtype=torch.long, device=self.device),) * 2

    def predict(self, state, tokens):
        return (extend(state, tokens),) * 2

    def joint(self, frames, predicted):
        logits = frames[torch.arange(len(frames), device=frames.device), predicted]
        return logits[:, : self.vocab].log_softmax(1), logits[:, self.vocab :].log_softmax(1)

    def timed_paths(self, row, max_symbols=2, frame=0, symbols=0, tokens=(), starts=(), score=0.0):
        """Every path's tokens, the frames of those, and its score."""
        if frame >= len(self.logits[row]):
            yield tokens, starts, score
            return
        logits = self.logits[row][frame, context_of(tokens)]
        by_token = logits[: self.vocab].log_softmax(0).tolist()
        by_duration = logits[self.vocab :].log_softmax(0).tolist()
        for token, (index, duration) in itertools.product(
            range(self.vocab), enumerate(self.durations)
        ):
            after = (frame + max(duration, 1), 0)
            written = (tokens, starts)
            if token != self.blank:
                written = ((*tokens, token), (*starts, frame))
                if duration == 0 and symbols + 1 < max_symbols:
                    after = (frame, symbols + 1)
            total = score + by_token[token] + by_duration[index]
            yield from self.timed_paths(row, max_symbols, *after, *written, total)

    def paths(self, row):
        found = defaultdict(list)
        for tokens, _, score in self.timed_paths(row):
            found[tokens].append(score)
        return found


class Attention(Toy):
    """Logits are `[steps, contexts, vocab]`, and an utterance's token limit is its steps."""

    def read(self, encoded):
        return _Decoder(encoded, self.eos), encoded

    def score(self, row, tokens):
        """Teacher-forced. At the limit a transcript ends at no cost."""
        log_probs = self.logits[row].log_softmax(2)
        written = [*tokens, self.eos][: len(log_probs)]
        return sum(float(log_probs[i, context_of(tokens[:i]), x]) for i, x in enumerate(written))

    def paths(self, row):
        return {
            tokens: [self.score(row, tokens)]
            for length in range(len(self.logits[row]) + 1)
            for tokens in itertools.product(range(self.eos), repeat=length)
        }


class _Decoder(Decoder):
    max_steps = 16

    def __init__(self, encoded, eos):
        self.frames, self.token_limits, self.eos = *encoded, eos

    def start(self, beam):
        utterance = torch.arange(len(self.frames), device=self.frames.device)[:, None]
        zeros = utterance.new_zeros(len(utterance), beam)
        return (utterance, torch.zeros_like(utterance), zeros), zeros - 1

    def step(self, cache, tokens):
        utterance, step, context = cache
        context = extend(context, tokens[:, :, 0])
        logits = self.frames[utterance, step.clamp(max=self.frames.shape[1] - 1), context]
        return (utterance, step + 1, context), logits.log_softmax(2)[:, :, None]

    def reorder(self, cache, parents):
        return *cache[:2], cache[2].gather(1, parents)

    def select(self, cache, utterances):
        return tuple(tensor[utterances] for tensor in cache)

    def align(self, utterance, tokens):
        return [(index, index + 1) for index in range(len(tokens))]


def make(kind, seed=0, lengths=(9, 4, 12, 1), vocab=6):
    shape = {
        "ctc": (vocab,),
        "rnnt": (CONTEXTS, vocab + 1),
        "tdt": (CONTEXTS, vocab + 3),
        "attention": (CONTEXTS, vocab),
    }[kind]
    logits = [2 * random(100 * seed + row, n, *shape) for row, n in enumerate(lengths)]
    if kind in ("rnnt", "tdt"):
        return Transducer(logits, (0,) if kind == "rnnt" else (0, 1, 3))
    return Ctc(logits) if kind == "ctc" else Attention(logits)


def scripted(kind, probabilities):
    """One utterance with these probabilities at each frame or step, whatever was written.

    An RNN-T, which would otherwise never leave a frame, needs `max_symbols=1`.
    """
    logits = torch.tensor(probabilities).log()
    if kind == "ctc":
        return Ctc([logits])
    logits = logits[:, None].expand(-1, CONTEXTS, -1)
    if kind == "attention":
        return Attention([logits])
    return Transducer([torch.nn.functional.pad(logits, (0, 1))], (0,) if kind == "rnnt" else (1,))


def total(path):
    return path.acoustic + sum(path.parts)


def assert_same(found, expected, tolerance=1e-4):
    """Compare lists of n-best lists."""
    assert list(map(len, found)) == list(map(len, expected))
    for ours, theirs in zip(itertools.chain(*found), itertools.chain(*expected), strict=True):
        assert ours.tokens == theirs.tokens
        assert (ours.frames, ours.truncated) == (theirs.frames, theirs.truncated)
        for x, y in zip(_numbers(ours), _numbers(theirs), strict=True):
            assert math.isclose(x, y, rel_tol=0, abs_tol=tolerance)


def _numbers(path):
    return [path.acoustic, *path.parts, *path.log_probs, *itertools.chain(*path.gains)]
