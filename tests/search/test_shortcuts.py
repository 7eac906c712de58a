"""Work that a search leaves out: frames that it passes over, and rows that it computes once."""

import math
import random

import pytest
import tiny
import torch
import toys
from fake_cuda import step_on_fake_cuda

import asrdecode
from asrdecode import Beam, InputError
from asrdecode.core.scores import top_columns
from asrdecode.core.states import where_rows
from asrdecode.runtime.driver import drive

A, B, BLANK = [0.998, 0.001, 0.001], [0.001, 0.998, 0.001], [0.001, 0.001, 0.998]
UNSURE = [0.3, 0.3, 0.4]


def test_sure_blanks_and_repeats_are_passed_over_and_keep_their_times_and_score():
    frames = [BLANK] * 3 + [A] * 3 + [BLANK] * 4 + [A, UNSURE, UNSURE, B, B]
    network = toys.scripted("ctc", frames)
    [every], [some] = (drive(network.search(Beam(skip_above=x))) for x in (None, 0.99))
    assert (len(every.pointers.token), len(some.pointers.token)) == (15, 6)
    [exact], [skipping] = toys.paths_of(every, 1), toys.paths_of(some, 1)
    assert skipping.tokens == exact.tokens == [0, 0, 1]
    assert skipping.frames[0] == exact.frames[0] == (3, 6)
    assert skipping.frames == exact.frames
    # It sums fewer paths, but pays for every frame.
    assert exact.acoustic - 0.02 < skipping.acoustic <= exact.acoustic


@pytest.mark.parametrize("seed", range(20))
def test_on_certain_frames_skipping_loses_no_path(seed):
    kinds = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0], UNSURE, [0.6, 0.1, 0.3]]
    network = toys.scripted("ctc", random.Random(seed).choices(kinds, k=12))
    [some], [every] = (network.decode(Beam(beam_size=512, skip_above=x)) for x in (0.99, None))
    assert some[0].tokens == every[0].tokens
    assert some[0].acoustic == pytest.approx(every[0].acoustic, abs=1e-4)


@pytest.mark.parametrize("dense", [False, True], ids=["cpu", "dense"])
def test_skipping_gives_the_same_in_any_batch(go_dense, dense):
    network, search = (
        toys.make("ctc", lengths=(30, 11, 1, 24), vocab=3),
        Beam(skip_above=0.5, nbest=3),
    )
    alone = [network.decode(search, rows=[row])[0] for row in range(4)]
    assert alone != network.decode(Beam(nbest=3))
    if dense:
        go_dense()
    toys.assert_same(network.decode(search), alone)


def test_nothing_is_surer_than_one():
    network = toys.scripted("ctc", [[0.0, 0.0, 1.0]] * 3 + [A])
    assert network.decode(Beam(skip_above=1)) == network.decode(Beam())


def test_a_blank_penalty_counts_before_a_frame_is_called_sure():
    network = toys.scripted("ctc", [BLANK, BLANK, [0.005, 0.0001, 0.9949], BLANK])
    [[path]] = network.decode(Beam(skip_above=0.9, blank_penalty=math.log(250)))
    assert path.tokens == network.decode(Beam(blank_penalty=math.log(250)))[0][0].tokens != []


def test_a_skipping_step_stays_on_the_device(models, go_dense):
    model, search = models["wav2vec2"], Beam(skip_above=0.5)
    assert step_on_fake_cuda(model, search).skips
    expected = tiny.decode(model, search)
    go_dense()
    tiny.assert_same(tiny.decode(model, search, cuda_graphs=True), expected)


def test_skipping_is_refused_where_it_cannot_work(models):
    with pytest.raises(InputError, match="search.skip_above must be"):
        Beam(skip_above=0.2)
    with pytest.raises(InputError, match="search.skip_above=null"):
        asrdecode.Streamer(asrdecode.Recognizer(models["wav2vec2"], Beam(skip_above=0.9)))


def test_rows_with_equal_keys_are_computed_once():
    values, sizes = torch.tensor([5, 7, 5, 9, 7, 5]), []

    def double(rows):
        sizes.append(len(rows))
        return 2 * rows

    found = where_rows(values != 9, double, (values,), -values, lambda: values)
    assert (found.tolist(), sizes) == ([10, 14, 10, -9, 14, 10], [2])


def test_the_best_column_is_the_first_of_equals():
    scores = toys.random(0, 50, 3000).round().clamp(max=2)
    assert top_columns(scores, 1)[1][:, 0].tolist() == scores.argmax(1).tolist()
