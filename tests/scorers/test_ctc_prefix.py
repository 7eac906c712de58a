"""A CTC model's score for a text in other tokens, against all of its paths."""

import itertools
import random

import pytest
import torch
import toys
from torch.nn.utils.rnn import pad_sequence

from asrdecode import Batch, Encoded, Setup, Step, Vocabulary
from asrdecode.scorers.ctc_prefix import CtcPrefixScorer
from asrdecode.text.plain_words import split_words

CPU = torch.device("cpu")
LETTERS, SUBWORDS = ("", "A", "B", " "), ("", " a", "b", "ab", " bab", "aa")
WRITTEN = (" A", " b", "ab", "ba,", " Bab", ".", "a", "7", "é")


def vocabulary(pieces):
    return Vocabulary(tuple(piece.encode() for piece in pieces))


class Given(CtcPrefixScorer):
    def __init__(self, pieces, clips, kind="attention"):
        super().__init__(1, Setup(vocabulary(WRITTEN), CPU, kind, False), vocabulary(pieces), 0.1)
        self.clips = [clip - clip.amax(1, keepdim=True) for clip in clips]

    def frame_scores(self, batch):
        lengths = torch.tensor([len(clip) for clip in self.clips])
        return Encoded(pad_sequence(self.clips, batch_first=True), lengths)

    def totals(self, written):
        """Each clip's sum of the gains of these pieces, with the closing gain."""
        rows = len(self.clips)
        state, total = self.start(Batch(vocabulary(WRITTEN), CPU, ("clip",) * rows)), 0
        for piece in written:
            tokens = torch.full((rows, 1), WRITTEN.index(piece))
            total += self.gains_at(state, Step(None, None, None, 0, tokens))[:, 0]
            state = self.advance(state, tokens[:, 0])
        return (total + self.close(state)).tolist()


def best_path(pieces, scores, text):
    """The best of all paths that spell the text. A run of one label may be several tokens."""
    spelled, best, scores = [piece.lower() for piece in pieces], -1e9, scores.tolist()
    for path in itertools.product(range(len(pieces)), repeat=len(scores)):
        runs = [(spelled[label], len(list(run))) for label, run in itertools.groupby(path)]
        copies = itertools.product(
            *([piece * n for n in range(1, most + 1)] for piece, most in runs)
        )
        if {text, f"{text} "} & {*map("".join, copies)}:
            best = max(best, sum(frame[label] for frame, label in zip(scores, path, strict=True)))
    return best


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("kind", ["attention", "transducer"])
@pytest.mark.parametrize("pieces", [LETTERS, SUBWORDS])
def test_a_text_scores_as_its_best_path_does_in_any_tokens(pieces, kind, dense, go_dense):
    if dense:
        go_dense()
    draw = random.Random(0)
    for seed in range(6):
        clips = [3 * toys.random(seed + frames, frames, len(pieces)) for frames in (4, 2)]
        scorer, written = Given(pieces, clips, kind), draw.choices(WRITTEN[:7], k=seed % 3)
        text = " ".join(split_words("".join(written)))
        text = " " * bool(text and pieces is SUBWORDS) + text
        for total, clip in zip(scorer.totals(written), scorer.clips, strict=True):
            expected = best_path(pieces, clip, text)
            assert total == pytest.approx(expected, abs=0.2) or max(total, expected) < -1e5


def says(text):
    return 10 * torch.eye(len(LETTERS))[[LETTERS.index(char) for char in text]]


def test_a_numeral_stands_for_a_short_stretch_of_speech_at_no_cost():
    scorer = Given(LETTERS, [says("A BABAB A"), says("A " + "BA" * 8 + "B A")])
    short, long = scorer.totals([" A", "7", " A"])
    assert short == 0 and long < -40


def test_the_gaps_between_words_count_and_marks_cannot_pad_a_text():
    scorer = Given(LETTERS, [says("A BA"), says("ABA")])
    assert scorer.totals([" A", ".", " b", "a", "."]) == [0, pytest.approx(-1e6, rel=0.1)]
    assert scorer.totals([" A", "ba,"]) == [-10, 0]
    assert scorer.totals([" A", "ba,", *"...."]) == [-torch.inf] * 2


def test_a_letter_that_the_ctc_model_lacks_stands_for_a_letter_and_not_for_a_word():
    scorer = Given(LETTERS, [says("ABA"), says("ABABABA")])
    letter, word = scorer.totals([" A", "é", "a"])
    assert letter == 0 and word <= -20
