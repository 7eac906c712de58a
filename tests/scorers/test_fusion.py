"""How scorers and rescorers join each search."""

import math
from dataclasses import replace

import pytest
import tiny
import torch
import toys
from pytest import approx

from asrdecode import Beam, Greedy, InputError, LengthBonus, Recognizer, Sample
from asrdecode.scorers.base import Rescorer

searches = pytest.mark.parametrize(("kind", "strategy"), toys.SEARCHES, ids=toys.label)
kinds = pytest.mark.parametrize("kind", toys.KINDS)


@pytest.fixture(params=["cpu", "dense"])
def both_paths(request, go_dense):
    if request.param == "dense":
        go_dense()


@searches
def test_scorers_at_weight_0_change_nothing(kind, strategy):
    network = toys.make(kind)
    scorers = {
        "history": toys.History(6, weight=0, keyed=True),
        "bar": toys.Fixed({0: -math.inf}, weight=0),
        "length": LengthBonus(0),
    }
    assert network.decode(strategy, scorers) == network.decode(strategy)


@searches
def test_a_scorer_that_gains_nothing_changes_nothing(kind, strategy):
    network = toys.make(kind)
    scored = [
        [path._replace(gains=[[] for _ in path.tokens], parts=[]) for path in paths]
        for paths in network.decode(strategy, {"empty": toys.Fixed({})})
    ]
    assert scored == network.decode(strategy)


@searches
def test_each_part_is_its_scorers_gains_counted_once(kind, strategy):
    history = toys.History(6, keyed=True)
    scorers = {"history": history, "length": LengthBonus(0.25)}
    for seed in range(4):
        for paths in toys.make(kind, seed).decode(strategy, scorers):
            assert paths
            for path in paths:
                gains = history.each(path.tokens)
                assert path.gains == [approx([gain, 0.25], abs=1e-5) for gain in gains[:-1]]
                assert path.parts == approx([sum(gains), 0.25 * len(path.tokens)], abs=1e-4)


@searches
def test_a_boosted_token_outside_the_acoustic_top_k_wins(kind, strategy):
    first = [0.3, 0.2, 0.15, 0.1, 0.1, 0.08, 0.06, 0.001, 0.009]
    network = toys.scripted(kind, [first, [0.0] * 8 + [1.0]])
    [paths] = network.decode(replace(strategy, max_symbols=1), {"boost": toys.Fixed({7: 10}, 2)})
    best = paths[0]
    assert (best.tokens, best.gains, best.parts) == ([7], [[20]], [20])
    assert [*best.log_probs, best.acoustic] == approx([math.log(0.001)] * 2)


@searches
def test_blank_and_the_end_of_text_gain_nothing(kind, strategy):
    network = toys.make(kind)
    found = network.decode(strategy, {"boost": toys.Fixed({network.blank: 50})})
    assert found == network.decode(strategy, {"boost": toys.Fixed({})})


@pytest.mark.parametrize("kind", ["ctc", "rnnt", "tdt"])
def test_greedy_search_decides_blank_on_acoustic_scores(kind):
    network = toys.scripted(kind, [[0.3, 0.1, 0.6], [0.6, 0.1, 0.3]])
    for weight in -20, 20:
        [[path]] = network.decode(Greedy(max_symbols=1), {"length": LengthBonus(weight)})
        assert (path.tokens, path.frames) == ([0], [(1, 2)])


def test_in_greedy_ctc_a_boosted_label_does_not_swallow_the_next():
    # Without a blank between, a second 0 would be the first one held, which gains nothing.
    network = toys.scripted("ctc", [[0.9, 0.05, 0.05], [0.05, 0.9, 0.05]])
    [[path]] = network.decode(Greedy(), {"boost": toys.Fixed({0: 5})})
    assert path.tokens == [0, 1]


def test_in_greedy_ctc_a_replaced_label_is_written_once():
    network = toys.scripted("ctc", [[0.8, 0.1, 0.1]] * 3)
    [[path]] = network.decode(Greedy(), {"boost": toys.Fixed({1: 5})})
    assert (path.tokens, path.frames, path.parts) == ([1], [(0, 3)], [5])


@searches
@pytest.mark.parametrize("weight", [1, -1])
@pytest.mark.parametrize("barred", [(0, 3), (0, 1, 2, 3, 4)], ids=["some", "all"])
def test_minus_infinity_bars_a_token(both_paths, kind, strategy, barred, weight):
    scorers = {"bar": toys.Fixed(dict.fromkeys(barred, -math.inf), weight)}
    for paths in toys.make(kind).decode(strategy, scorers):
        assert paths
        for path in paths:
            assert not set(path.tokens) & set(barred)
            assert path.parts == [0] and math.isfinite(path.acoustic)


@searches
def test_a_gain_made_from_impossible_tokens_does_no_harm(both_paths, kind, strategy):
    class Flatten(LengthBonus):
        def gains(self, state, log_probs):
            return -log_probs  # infinite where the model rules a token out

    network = toys.scripted(kind, [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]])
    [paths] = network.decode(replace(strategy, max_symbols=1), {"flatten": Flatten(0.3)})
    assert (paths[0].tokens, toys.total(paths[0])) == ([1], 0)


@kinds
def test_a_closing_gain_can_bar_a_transcript(kind):
    class NeverEmpty(toys.History):
        def close(self, state):
            return torch.where(state == 0, -math.inf, 0.0)

    network = toys.scripted(kind, [[0.01, 0.99], [0.0, 1.0]])
    [paths] = network.decode(Beam(nbest=4, max_symbols=1), {"closing": NeverEmpty(2, 0.01)})
    assert [path.tokens for path in paths] == [[0]]


class Lure(toys.History):
    """Lifts every first token but 0, and takes that back at the end, like a failed match."""

    def gains(self, state, log_probs):
        return 8.0 * (state == 0)[:, None] * (torch.arange(self.vocab) > 0)

    def advance(self, state, tokens, log_probs):
        return torch.where(state == 0, 1 + (tokens > 0), state)

    def close(self, state):
        return -8.0 * (state == 2)

    def key(self, state):
        return state // 2 if self.keyed else None


@kinds
@pytest.mark.parametrize(
    ("keyed", "margin", "survives"), [(True, 12, True), (True, 0, False), (False, 12, False)]
)
def test_keys_keep_the_plain_reading_in_a_crowded_beam(kind, keyed, margin, survives):
    network = toys.scripted(kind, [[0.9, *[0.011] * 9, 0.001], [0.0] * 10 + [1.0]])
    beam = Beam(beam_size=2, max_symbols=1, diversity_margin=margin)
    [[path]] = network.decode(beam, {"lure": Lure(11, 1, keyed)})
    assert (path.tokens == [0]) == survives


def test_a_scorer_is_prepared_once_for_its_model_and_search(model):
    setups = []

    class Prepared(LengthBonus):
        def prepare(self, setup):
            setups.append(setup)
            return LengthBonus(0.5)

    for strategy in Greedy(), Beam(beam_size=1), Beam():
        for [best] in tiny.decode(model, strategy, {"length": Prepared(9)}, batch_size=2):
            assert best.parts["length"] == 0.5 * len(best.tokens)
    assert [setup.greedy for setup in setups] == [True, True, False]
    kinds = dict.fromkeys(["Whisper", "Canary", "Cohere"], "attention")
    kinds |= dict.fromkeys(["ParakeetTransducer", "Nemotron"], "transducer")
    kind = kinds.get(type(model).__name__)
    assert (setups[0].vocabulary, setups[0].kind) == (model.vocabulary, kind or "ctc")


class Prefers(Rescorer):
    def __init__(self, text, weight=1.0, otherwise=-1000.0):
        super().__init__(weight)
        self.text, self.otherwise = text, otherwise

    def score(self, texts):
        return [2.0 if text == self.text else self.otherwise for text in texts]


@pytest.mark.parametrize("otherwise", [-1000.0, -math.inf])
def test_a_rescorer_picks_from_the_whole_beam(model, otherwise):
    clip, patience = tiny.clips()[:1], None if model.frame_synchronous else 1
    [beam] = tiny.decode(model, Beam(nbest=4, patience=patience), None, clip)
    wanted = next(each for each in beam if each.text != beam[0].text)
    rescorer = Prefers(wanted.text, 0.5, otherwise)
    [[best]] = tiny.decode(model, Beam(patience=patience), {"second": rescorer}, clip)
    assert best.text == wanted.text
    assert best.parts == {**wanted.parts, "second": 1.0}


def test_a_rescorer_at_weight_0_changes_nothing(model):
    beam = Beam(nbest=2)
    assert tiny.decode(model, beam, {"second": Prefers("", 0)}) == tiny.decode(model, beam)


@pytest.mark.parametrize("strategy", [Greedy(), Beam()], ids=toys.label)
def test_barring_every_transcript_is_an_error_on_that_clip(model, strategy):
    class NeverEnds(toys.Fixed):
        def close(self, state):
            return torch.full((len(state),), -math.inf)

    for scorer in NeverEnds({}), Prefers(None, otherwise=-math.inf):
        recognizer = Recognizer(model, strategy, scorers={"bar": scorer}, guard=None)
        [result] = recognizer.transcribe_all(tiny.clips()[1:2])
        assert "barred" in result.error


def test_an_n_best_list_holds_each_sample_once(models):
    for nbest in tiny.decode(models["whisper"], Sample(temperature=0.05, best_of=8, nbest=8)):
        assert 1 <= len(nbest) == len({tuple(tiny.ids(each)) for each in nbest}) < 8


@pytest.mark.parametrize(
    ("method", "result", "message"),
    [
        ("gains", None, "Mine.gains gave NoneType"),
        ("gains", torch.zeros(3, 3, 3), r"Mine.gains gave \[3, 3, 3\]"),
        ("advance", None, "Mine.advance must return"),
    ],
)
def test_a_mistake_in_a_users_scorer_names_its_method(models, method, result, message):
    mine = type("Mine", (LengthBonus,), {method: lambda *_: result})
    with pytest.raises(InputError, match=message):
        tiny.decode(models["wav2vec2"], Beam(), {"mine": mine()})
