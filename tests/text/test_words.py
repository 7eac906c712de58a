"""From tokens to words, and from attention to times."""

import itertools
import math

import pytest
import torch
import toys

from asrdecode import Token
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.models.layers.attention_times import align_by_attention
from asrdecode.text.words import words_of


def words(*pieces):
    """The words of tokens that last a second each, and have probability 0.5."""
    vocabulary = Vocabulary(tuple(x if isinstance(x, bytes) else x.encode() for x in pieces))
    texts = (piece.decode(errors="backslashreplace") for piece in vocabulary.pieces)
    tokens = [Token(at, text, math.log(0.5), {}, at, at + 1) for at, text in enumerate(texts)]
    return words_of(tokens, vocabulary)


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([], []),
        ([" hel", "lo", " you"], [("hello", 0, 2), ("you", 2, 3)]),
        (["a", " ", " ", "b", " "], [("a", 0, 1), ("b", 3, 4)]),
        (["", " a", "", " b"], [("a", 1, 2), ("b", 3, 4)]),
        ([' "', "no", ",", " -"], [('"no,', 1, 2), ("-", 3, 4)]),
        ([" caf", b"\xc3", b"\xa9", " x"], [("café", 0, 3), ("x", 3, 4)]),
        ([b" a\xff", " b"], [("a\ufffd", 0, 1), ("b", 1, 2)]),
        (["你好", "。", "ok"], [("你", 0, 1), ("好。", 0, 1), ("ok", 2, 3)]),
    ],
)
def test_a_word_spans_its_spoken_tokens(pieces, expected):
    assert [(word.text, word.start, word.end) for word in words(*pieces)] == expected


def test_punctuation_is_not_among_a_words_spoken_tokens():
    spoken = [[token.text for token in word.spoken] for word in words(" a", "b", ".", " c")]
    assert spoken == [[" a", "b"], [" c"]]


def attention(spans, frames):
    weights = torch.full((1, len(spans), frames), 1e-4)
    for row, (start, end) in enumerate(spans):
        weights[0, row, start:end] = 1
    return weights / weights.sum(2, keepdim=True)


def test_tokens_take_the_frames_that_they_attend_to():
    spans = [(0, 3), (3, 4), (4, 8), (8, 12)]
    assert align_by_attention(attention(spans, 12)) == spans[:-1]


def test_a_token_starts_after_the_pause_before_it():
    spans = [(30, 33), (33, 36), (70, 74), (74, 80)]
    weights = attention(spans, 80)
    weights[0, 0, :30] = weights[0, 2, 36:70] = 0.01
    assert align_by_attention(weights) == spans[:-1]


@pytest.mark.parametrize(("tokens", "frames"), [(1, 1), (9, 2), (5, 40), (40, 40)])
def test_any_attention_gives_ordered_spans_inside_the_clip(tokens, frames):
    for seed in range(10):
        spans = align_by_attention((4 * toys.random(seed, 2, tokens + 1, frames)).softmax(2))
        assert len(spans) == tokens
        assert all(0 <= start < end <= frames for start, end in spans)
        assert all(a[0] <= b[0] and a[1] <= b[1] for a, b in itertools.pairwise(spans))
