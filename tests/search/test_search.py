"""The searches, on hand-made networks whose every path can be listed."""

import itertools
import math
from dataclasses import replace

import pytest
import torch
import toys
from pytest import approx

from asrdecode.core.errors import InputError
from asrdecode.core.scores import NEG_INF, ranked, top_columns
from asrdecode.runtime.driver import drive
from asrdecode.search.pruning import Diversity, diversified, leaders
from asrdecode.search.strategies import Beam, Greedy, Sample

searches = pytest.mark.parametrize(("kind", "strategy"), toys.SEARCHES, ids=toys.label)
kinds = pytest.mark.parametrize("kind", toys.KINDS)
transducers = pytest.mark.parametrize("kind", ["rnnt", "tdt"])
with_and_without_scorer = pytest.mark.parametrize("keyed", [None, False, True])
SHORT = {"ctc": (5, 1, 4), "rnnt": (3, 1, 2), "tdt": (3, 1, 2), "attention": (5, 1, 3)}


def history(vocab, keyed):
    return {} if keyed is None else {"history": toys.History(vocab, keyed=keyed)}


def prune(scores, beam, diversity, margin):
    return ranked(diversified(scores, diversity, beam, margin) if margin else scores)[:, :beam]


def tokens_of(paths):
    return [path.tokens for path in paths]


@with_and_without_scorer
@pytest.mark.parametrize(
    ("kind", "merge"),
    [
        ("ctc", "max"),
        ("attention", "max"),
        *itertools.product(["rnnt", "tdt"], ["max", "logsumexp"]),
    ],
)
def test_a_wide_beam_finds_what_enumeration_finds(kind, merge, keyed):
    scorers = history(3, keyed)
    combine = toys.log_sum if kind == "ctc" or merge == "logsumexp" else max
    for seed in range(2):
        network = toys.make(kind, seed, SHORT[kind], vocab=3)
        beam = Beam(beam_size=512, nbest=512, merge=merge, max_symbols=2, length_penalty=0)
        for row, paths in enumerate(network.decode(beam, scorers)):
            expected = {
                tokens: combine(scores) + sum(sum(x.each(tokens)) for x in scorers.values())
                for tokens, scores in network.paths(row).items()
            }
            assert len(paths) == len(expected)
            assert {tuple(x.tokens): toys.total(x) for x in paths} == approx(expected, abs=1e-4)
            assert paths[0].tokens == network.decode(replace(beam, nbest=1), scorers)[row][0].tokens
            if kind != "attention":  # whose best is decided before later gains are known
                assert tuple(paths[0].tokens) == max(expected, key=expected.get)


@pytest.mark.parametrize("penalty", [None, 0, 0.6, 2])
def test_attention_ranks_by_the_length_penalty(penalty):
    network = toys.make("attention", lengths=(4,), vocab=3)

    def rank(tokens):
        divisor = max(len(tokens), 1) if penalty is None else ((5 + len(tokens)) / 6) ** penalty
        return network.score(0, tokens) / divisor

    [paths] = network.decode(Beam(beam_size=32, nbest=32, length_penalty=penalty))
    assert [tuple(x.tokens) for x in paths] == sorted(network.paths(0), key=rank, reverse=True)


@pytest.mark.parametrize("nbest", [1, 3])
def test_attention_does_not_stop_before_its_best_transcripts_have_ended(nbest):
    for seed in range(10):
        network = toys.make("attention", seed, (5,), vocab=3)
        [paths] = network.decode(Beam(beam_size=64, nbest=nbest, length_penalty=0))
        expected = sorted(network.paths(0), key=lambda tokens: -network.score(0, tokens))
        assert [tuple(path.tokens) for path in paths] == expected[:nbest]


@with_and_without_scorer
@pytest.mark.parametrize("dense", [False, True], ids=["cpu", "dense"])
def test_the_steps_that_a_search_reports_do_not_depend_on_nbest(go_dense, dense, keyed):
    if dense:
        go_dense()
    went_on = 0
    for seed in range(4):
        network = toys.make("attention", seed)
        alone, listed = (drive(network.search(Beam(nbest=n), history(6, keyed))) for n in (1, 4))
        assert [trellis.steps for trellis in listed] == [trellis.steps for trellis in alone]
        for short, long in zip(alone, listed, strict=True):
            went_on += (long.pointers.token >= 0).sum() > (short.pointers.token >= 0).sum()
    assert went_on, "no search had to go on to fill its list"


def test_patience_waits_for_more_transcripts_to_end():
    network = toys.scripted("attention", [[0.4, 0.01, 0.59], [0.9, 0.01, 0.09], [0.0, 0.0, 1.0]])
    best = {
        patience: network.decode(Beam(beam_size=1, patience=patience))[0][0].tokens
        for patience in (1, 2)
    }
    assert best == {1: [], 2: [0, 0]}  # log 0.59 is less than log 0.36 over two tokens


@with_and_without_scorer
@pytest.mark.parametrize(
    "strategy", [x for k, x in toys.SEARCHES if k == "attention"], ids=toys.label
)
def test_an_attention_score_equals_teacher_forcing(strategy, keyed):
    for seed in range(5):
        network = toys.make("attention", seed)
        for row, paths in enumerate(network.decode(strategy, history(6, keyed))):
            expected = [network.score(row, path.tokens) for path in paths]
            assert paths and [path.acoustic for path in paths] == approx(expected, abs=1e-4)


@transducers
@with_and_without_scorer
@pytest.mark.parametrize(
    "strategy",
    [Greedy(max_symbols=2), *(Beam(nbest=4, max_symbols=2, merge=x) for x in ("max", "none"))],
    ids=["greedy", "max", "none"],
)
def test_a_transducer_score_is_that_of_a_path_with_its_tokens_and_times(kind, strategy, keyed):
    for seed in range(3):
        network = toys.make(kind, seed, (3, 2), vocab=3)
        for row, paths in enumerate(network.decode(strategy, history(3, keyed))):
            everything = list(network.timed_paths(row))
            assert paths
            for path in paths:
                timed = tuple(path.tokens), tuple(start for start, _ in path.frames)
                scores = [score for *written, score in everything if tuple(written) == timed]
                assert any(path.acoustic == approx(score, abs=1e-4) for score in scores)


@pytest.mark.parametrize("kind", ["ctc", "rnnt", "tdt"])
def test_a_score_that_sums_paths_is_at_most_the_exact_sum(kind):
    shortfalls = []
    for seed in range(5):
        network = toys.make(kind, seed, SHORT[kind], vocab=3)
        beam = Beam(beam_size=3, nbest=3, merge="logsumexp", max_symbols=2)
        for row, paths in enumerate(network.decode(beam, history(3, False))):
            exact = network.paths(row)
            shortfalls += [toys.log_sum(exact[tuple(x.tokens)]) - x.acoustic for x in paths]
    assert min(shortfalls) > -1e-4
    assert max(shortfalls) > 0.01, "the beam was wide enough to prune nothing"


@searches
@with_and_without_scorer
def test_an_utterance_decodes_the_same_alone_and_in_any_batch(kind, strategy, keyed):
    network, scorers = toys.make(kind), history(6, keyed)
    alone = [network.decode(strategy, scorers, [row])[0] for row in range(4)]
    for rows in [0, 1, 2, 3], [3, 2, 1, 0], [2, 0], [1, 3, 1]:
        toys.assert_same(network.decode(strategy, scorers, rows), [alone[row] for row in rows])


@pytest.mark.parametrize("kind", ["rnnt", "attention"])
@pytest.mark.parametrize("patience", [1, None])
def test_a_beam_of_one_is_greedy(kind, patience):
    for seed in range(8):
        network = toys.make(kind, seed)
        beam = Beam(beam_size=1, patience=patience)
        toys.assert_same(network.decode(beam), network.decode(Greedy()))


@searches
def test_an_empty_transcript_can_win(kind, strategy):
    [paths] = toys.scripted(kind, [[0.001, 0.001, 0.998]] * 3).decode(strategy)
    assert paths[0].tokens == []
    assert math.isfinite(paths[0].acoustic)


@searches
def test_an_utterance_without_frames_is_empty(kind, strategy):
    empty, other = toys.make(kind, lengths=(0, 3)).decode(strategy)
    assert [(path.tokens, path.acoustic) for path in empty[:1]] == [([], 0)]
    assert other


@pytest.mark.parametrize("blank", [-30.0, 30.0], ids=["never blank", "always blank"])
@pytest.mark.parametrize("strategy", [Greedy(max_symbols=3), Beam(max_symbols=3)], ids=toys.label)
def test_tdt_ends_when_it_always_predicts_duration_0(strategy, blank):
    logits = torch.tensor([9.0, 0.0, blank, 0.0, NEG_INF, NEG_INF]).expand(5, toys.CONTEXTS, -1)
    [[path]] = toys.Transducer([logits], (0, 1, 2)).decode(strategy)
    expected = [frame for frame in range(5) for _ in range(3)] if blank < 0 else []
    assert [start for start, _ in path.frames] == expected


@pytest.mark.parametrize("strategy", [Greedy(), Beam()], ids=toys.label)
def test_tdt_jumps_by_a_durations_value_and_not_its_index(strategy):
    logits = torch.tensor([9.0, 0.0, 0.0, 0.0, 9.0]).expand(8, toys.CONTEXTS, -1)
    [[path]] = toys.Transducer([logits], (1, 4)).decode(strategy)
    assert path.frames == [(0, 4), (4, 8)]


@kinds
@with_and_without_scorer
def test_a_beam_wider_than_the_vocabulary_gives_distinct_transcripts(kind, keyed):
    network = toys.make(kind, lengths=(6, 1), vocab=2)
    for paths in network.decode(Beam(beam_size=16, nbest=16), history(2, keyed)):
        assert 2 <= len(paths) == len({tuple(path.tokens) for path in paths})
        assert all(math.isfinite(toys.total(path)) for path in paths)


@pytest.mark.parametrize("kind", ["ctc", "rnnt", "tdt"])
def test_the_n_best_list_is_in_order_of_score(kind):
    for paths in toys.make(kind).decode(Beam(beam_size=6, nbest=6), history(6, True)):
        scores = list(map(toys.total, paths))
        assert len(scores) > 1 and scores == sorted(scores, reverse=True)


@pytest.mark.parametrize("strategy", [Greedy(), Beam()], ids=toys.label)
def test_ctc_collapses_held_labels_and_times_them(strategy):
    labels = [2, 0, 0, 0, 2, 0, 1, 1, 2]
    frames = (torch.eye(3)[labels] * 0.97 + 0.01).tolist()
    [[path]] = toys.scripted("ctc", frames).decode(strategy)
    assert (path.tokens, path.frames) == ([0, 0, 1], [(1, 4), (5, 6), (6, 8)])


def test_ctc_beam_finds_a_label_that_no_single_frame_favours():
    network = toys.scripted("ctc", [[0.4, 0.6]] * 2)
    assert tokens_of(network.decode(Greedy())[0]) == [[]]
    [[path]] = network.decode(Beam())
    assert (path.tokens, path.acoustic) == ([0], approx(math.log(0.64)))


@pytest.mark.parametrize(
    ("merge", "tokens", "probability"),
    [("max", [], 0.33), ("none", [], 0.33), ("logsumexp", [0], 0.49)],
)
def test_the_merge_rule_decides_whether_weak_paths_add_up(merge, tokens, probability):
    network = toys.scripted("rnnt", [[0.4, 0.6], [0.45, 0.55]])
    [[path]] = network.decode(Beam(merge=merge, max_symbols=1))
    assert (path.tokens, path.acoustic) == (tokens, approx(math.log(probability)))


@pytest.mark.parametrize("merge", ["max", "logsumexp"])
@pytest.mark.parametrize(("first", "second", "start"), [(0.8, 0.1, 0), (0.1, 0.8, 1)])
def test_merged_paths_keep_the_better_ones_times(merge, first, second, start):
    network = toys.scripted("rnnt", [[first, 1 - first], [second, 1 - second]])
    [[path]] = network.decode(Beam(merge=merge, max_symbols=1))
    assert path.frames == [(start, start + 1)]


def test_without_merging_copies_of_one_transcript_take_up_the_beam():
    network = toys.scripted("rnnt", [[0.5, 0.5]] * 2 + [[0.0, 1.0]])
    [merged] = network.decode(Beam(beam_size=3, nbest=3, max_symbols=1))
    [unmerged] = network.decode(Beam(beam_size=3, nbest=3, max_symbols=1, merge="none"))
    assert (len(merged), len(unmerged)) == (3, 2)


@pytest.mark.parametrize("strategy", [Greedy, Beam, Sample])
@pytest.mark.parametrize(("limit", "length", "truncated"), [(2, 2, True), (4, 3, False)])
def test_reaching_the_token_limit_is_flagged(strategy, limit, length, truncated):
    network = toys.scripted("attention", [[1.0, 0.0]] * 3 + [[0.0, 1.0]] * 2)
    [[path]] = network.decode(strategy(max_tokens=limit))
    assert (len(path.tokens), path.truncated) == (length, truncated)


@pytest.mark.parametrize("temperature", [0.5, 1.0])
def test_samples_follow_the_tempered_distribution(temperature):
    probabilities = torch.tensor([0.6, 0.0, 0.3, 0.1, 0.0])
    network = toys.scripted("attention", [probabilities.tolist()])
    [paths] = network.decode(Sample(temperature=temperature, best_of=1000, nbest=1000))
    counts = torch.tensor([path.tokens[0] for path in paths]).bincount(minlength=5)
    expected = (probabilities.log() / temperature).softmax(0)
    assert (counts / 1000).tolist() == approx(expected.tolist(), abs=0.04)
    assert counts[1] == 0


def test_a_sampler_with_its_own_filter_has_its_settings_checked():
    class Unfiltered(Sample):
        def filter_logits(self, logits):
            return logits

    with pytest.raises(InputError, match="search.top_p"):
        Unfiltered(top_p=2)


def test_the_seed_and_the_utterances_id_fix_the_draws():
    network = toys.scripted("attention", [[0.5, 0.5, 0.0]] * 12)
    network.logits *= 2

    def draw(seed):
        return [paths[0].tokens for paths in network.decode(Sample(best_of=1, seed=seed))]

    assert draw(0) == draw(0) != draw(1)
    assert draw(0)[0] != draw(0)[1]


@pytest.mark.parametrize("temperature", [0, 1e-6, 1e-60])
def test_sampling_near_temperature_0_is_greedy(temperature):
    network = toys.make("attention")
    toys.assert_same(network.decode(Sample(temperature=temperature)), network.decode(Greedy()))


@pytest.mark.parametrize("columns", [70, 2048, 2100, 8193])
def test_top_columns_is_top_k(columns):
    scores = toys.random(columns, 6, columns)
    scores[0, -1], scores[1, 64:68], scores[2, 4:] = 9, torch.arange(9.0, 13.0), NEG_INF
    found, expected = top_columns(scores, 4), scores.topk(4)
    assert all(map(torch.equal, found, expected))


def test_of_equal_candidates_the_earlier_leads():
    keys, scores = torch.tensor([[7, 3, 7, 3, 7]]), torch.tensor([[0.0, 1.0, 2.0, 1.0, 2.0]])
    assert leaders(keys, scores).tolist() == [[2, 1, 2, 1, 2]]


@pytest.mark.parametrize(("margin", "kept"), [(12, [0, 3, 1]), (4, [0, 1, 2])])
def test_pruning_keeps_the_best_of_each_key_within_the_margin(margin, kept):
    scores = torch.tensor([[-20.0, -21.0, -22.0, -25.0, NEG_INF]])
    diversity = Diversity(torch.tensor([[0, 0, 0, 1, 2]]), *torch.zeros(2, 1, 5))
    assert prune(scores, 3, diversity, margin).tolist() == [kept]


@pytest.mark.parametrize(("beam", "kept"), [(2, {0, 2}), (3, {0, 2, 3})])
def test_pruning_keeps_the_best_without_unearned_gains_and_without_any(beam, kept):
    scores, gained, closing = torch.tensor([[[3.0, 2, 1, -1]], [[8, 8, 5, 0]], [[-8, -8, 0, 0]]])
    diversity = Diversity(torch.arange(4)[None], gained, closing)
    assert {*prune(scores, beam, diversity, 12)[0].tolist()} == kept


def test_a_short_wrong_ending_does_not_stop_a_long_right_text():
    network = toys.scripted("attention", [*[[0.6, 0.1, 0.3], *[[0.7, 0.3, 0.0]] * 5], [0, 0, 1.0]])
    [[path]] = network.decode(Beam(beam_size=2))
    assert path.tokens == [0] * 6
