"""A user's own strategy, scorer state, guard, model and pass: each works, or is refused by name."""

import math
import sys
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import playback
import pytest
import tiny
import torch
import toys
from pytest import approx

import asrdecode
from asrdecode import Beam, Greedy, InputError, LengthBonus, Recognizer, Sample, Strategy
from asrdecode.core.devices import as_on_a_gpu

searches = pytest.mark.parametrize(("kind", "strategy"), toys.SEARCHES, ids=toys.label)
families = pytest.mark.parametrize("family", ["wav2vec2", "parakeet_tdt", "whisper"])


class EveryFrame(asrdecode.Search):
    """Writes each frame's best label, without collapsing repeats."""

    def start(self):
        return self.initial_state(None)

    def step(self, state):
        frame = state.frame.clamp(max=self.encoded.frames.shape[1] - 1)
        log_probs, active = self.encoded.frames[state.utterance, frame][:, 0], ~self.done(state)
        fused, gains = self.scorers.fuse(state.scorers, log_probs, state.frame, state.acoustic)
        token = fused.argmax(1, keepdim=True)
        log_prob = log_probs.gather(1, token) * active[:, None]
        state, pointers = self.append(state, token, log_prob, gains, active[:, None], frame + 1)
        return state._replace(frame=state.frame + 1), pointers


@dataclass(frozen=True, kw_only=True)
class Verbose(Strategy):
    searches = {"ctc": EveryFrame}


def test_a_search_of_ones_own_runs_with_scorers(models):
    model, clips = models["wav2vec2"], tiny.clips()
    found = tiny.decode(model, Verbose(), {"length": LengthBonus(0.5)})
    for clip, [best] in zip(clips, found, strict=True):
        [frames], _ = model.encode([torch.from_numpy(clip.audio)])
        frames[:, model.blank] = -math.inf
        assert tiny.ids(best) == frames.argmax(1).tolist()
        assert best.parts["length"] == 0.5 * len(frames)


@families
def test_a_strategy_with_no_search_for_the_head_is_refused(models, family):
    class Mine(Strategy):
        pass

    with pytest.raises(InputError, match=f"search Mine serves no kind.* {models[family].kind}"):
        Recognizer(models[family], Mine())
    if family != "wav2vec2":
        with pytest.raises(InputError, match="search Verbose works with ctc models"):
            Recognizer(models[family], Verbose())


def test_a_beam_search_needs_a_beams_settings(models):
    mine = type("Mine", (Strategy,), {"searches": Beam.searches})
    with pytest.raises(InputError, match="Mine runs a BeamSearch, so it must subclass Beam"):
        tiny.decode(models["parakeet_tdt"], mine())


def test_escalation_turns_to_ones_own_search(models):
    recognizer = Recognizer(
        models["wav2vec2"], Verbose(), fallback=asrdecode.Escalate(greedy_threshold=0)
    )
    attempts = recognizer.transcribe(tiny.noise(1)).attempts
    assert [attempt.search for attempt in attempts] == ["greedy", "verbose"]


def test_a_guard_that_a_ctc_search_would_ignore_is_refused(models):
    class Mine(asrdecode.TailGuard):
        kinds = ("ctc",)

    with pytest.raises(InputError, match="guard Mine masks, stops or cuts, and a ctc search"):
        Recognizer(models["wav2vec2"], guard=Mine())
    with pytest.raises(InputError, match=r"\(Mine\) works with ctc models"):
        Recognizer(models["whisper"], guard=Mine())


def test_a_guards_own_weight_is_not_applied_again(models):
    guard, model = asrdecode.RepetitionPenalty(1.1), models["whisper"]
    expected, guard.weight = tiny.decode(model, guard=guard), 5
    assert tiny.decode(model, guard=guard) == expected


@dataclass(frozen=True)
class Box:
    rows: torch.Tensor
    table: torch.Tensor


# How a context and a table go into a state, and how they come out.
FORMS = {
    "dict": (lambda x, y: {"rows": x, "table": y}, lambda s: (s["rows"], s["table"])),
    "dataclass": (Box, lambda s: (s.rows, s.table)),
    "list": (lambda x, y: [x, y], tuple),
    "nested": (lambda x, y: (None, {"a": [Box(x, y)]}), lambda s: vars(s[1]["a"][0]).values()),
}


class Wrapped(toys.History):
    def __init__(self, into, out_of, keyed=False):
        super().__init__(6, keyed=keyed)
        self.into, self.out_of = into, lambda state: tuple(out_of(state))

    def prepare(self, setup):
        return self

    def start(self, batch):
        return self.into(super().start(batch), self.table)

    def gains(self, state, log_probs):
        rows, table = self.out_of(state)
        return table[rows, :-1]

    def advance(self, state, tokens, log_probs):
        rows, table = self.out_of(state)
        return self.into(toys.extend(rows, tokens), table)

    def close(self, state):
        return super().close(self.out_of(state)[0])

    def key(self, state):
        return super().key(self.out_of(state)[0])


@searches
@pytest.mark.parametrize("form", FORMS)
def test_rows_in_dicts_and_dataclasses_are_reordered_and_tables_are_not(
    go_dense, kind, strategy, form
):
    network = toys.make(kind)
    expected = network.decode(strategy, {"own": toys.History(6, keyed=True)})
    assert network.decode(strategy, {"own": Wrapped(*FORMS[form], True)}) == expected
    go_dense()
    toys.assert_same(network.decode(strategy, {"own": Wrapped(*FORMS[form], True)}), expected)


@torch.inference_mode()
def test_a_table_as_long_as_the_batch_is_still_shared():
    network = toys.make("ctc", lengths=[3] * toys.CONTEXTS)
    with torch.inference_mode(False):
        scorer = Wrapped(*FORMS["dict"])
    assert network.decode(Beam(), {"own": scorer}) == network.decode(
        Beam(), {"own": toys.History(6)}
    )


@searches
def test_a_dict_of_each_utterances_tables_that_is_passed_along_is_shared(kind, strategy):
    class ByUtterance(asrdecode.Scorer):
        def start(self, batch):
            return torch.arange(len(batch)), {"gains": toys.random(1, len(batch), 6)}

        def gains(self, state, log_probs):
            return state[1]["gains"][state[0]]

    found = toys.make(kind).decode(strategy, {"own": ByUtterance()})
    for gains, [best, *_] in zip(toys.random(1, 4, 6), found, strict=True):
        assert best.parts == approx([gains[best.tokens].sum().item()], abs=1e-4)


@pytest.mark.parametrize("kind", ["ctc", "tdt"])
def test_a_dict_is_a_state_in_a_stream_too(kind):
    def streamed(scorer):
        recognizer = Recognizer(playback.random_model(kind), scorers={"own": scorer})
        return playback.play(recognizer, playback.random_audio(0), chunk_ms=500)

    assert streamed(Wrapped(*FORMS["dict"])) == streamed(toys.History(6))


class InPlace(Wrapped):
    def advance(self, state, tokens, log_probs):
        state.rows = toys.extend(state.rows, tokens)
        return state


class Lists(LengthBonus):
    def start(self, batch):
        return [[] for _ in batch.ids]

    def gains(self, state, log_probs):
        return log_probs * 0.0 + 1

    def advance(self, state, tokens, log_probs):
        return [[*state[0], token] for token in tokens.tolist()]


OBJECT = lambda x, y: SimpleNamespace(rows=x, table=y), lambda s: (s.rows, s.table)  # noqa: E731


@pytest.mark.parametrize("kind", toys.KINDS)
@pytest.mark.parametrize(
    ("scorer", "message"),
    [
        (Wrapped(*OBJECT), "Wrapped.advance changed state, of type SimpleNamespace, which the"),
        (InPlace(*OBJECT), r"InPlace.advance changed state\['rows'\], of type Tensor, which the"),
        (Lists(), r"Lists.advance changed state\[0\], of type list"),
        (Wrapped(lambda *x: x, tuple), r"Wrapped.start gave a state with a tensor of \[31, 7\]"),
    ],
    ids=["object", "in place", "lists", "table in a tuple"],
)
def test_a_state_that_cannot_be_reordered_is_refused(kind, scorer, message):
    with pytest.raises(InputError, match=message):
        toys.make(kind, lengths=(9,)).decode(Beam(), {"own": scorer})


def test_any_state_will_do_where_nothing_is_reordered():
    network = toys.make("attention", lengths=(9,))
    expected = network.decode(Greedy(), {"own": toys.History(6)})
    assert network.decode(Greedy(), {"own": Wrapped(*OBJECT)}) == expected


@searches
@pytest.mark.parametrize("method", ["gains", "close"])
@pytest.mark.parametrize("dense", [False, True])
def test_nan_from_a_scorer_is_refused(go_dense, kind, strategy, method, dense):
    mine = toys.History(6)
    mine.table[:, 2 if method == "gains" else -1] = math.nan
    if dense:
        go_dense()
    with pytest.raises(InputError, match="History gave NaN"):
        toys.make(kind).decode(strategy, {"length": LengthBonus(), "own": mine})


def test_nan_is_refused_from_inside_a_graph(models):
    class Late(toys.History):
        def prepare(self, setup):
            return self

        def gains(self, state, log_probs):
            return torch.where(state[:, None] > 0, math.nan, 0.0)

        def close(self, state):
            return None

    with as_on_a_gpu(), pytest.raises(InputError, match="Late gave NaN"):
        tiny.decode(models["whisper"], Greedy(), {"own": Late(1)}, cuda_graphs=True)


@pytest.mark.parametrize("scores", [[math.nan] * 4, [0.0]])
def test_nan_or_too_few_scores_from_a_rescorer_are_refused(models, scores):
    class Mine(asrdecode.Rescorer):
        def score(self, texts):
            return scores

    with pytest.raises(InputError, match="Mine.score gave"):
        tiny.decode(models["wav2vec2"], Beam(), {"mine": Mine()})


@pytest.mark.parametrize("method", ["close", "key", "advance"])
def test_a_wrong_shape_is_refused_with_its_method(method):
    mine = type("Mine", (toys.History,), {method: lambda *_: torch.zeros(97, dtype=torch.long)})
    with pytest.raises(InputError, match=rf"Mine.{method} gave .*\[97\]"):
        toys.make("ctc").decode(Beam(), {"mine": mine(6)})


@pytest.mark.parametrize("family", ["wav2vec2", "parakeet_tdt"])
@pytest.mark.parametrize("search", [Greedy(), Beam()], ids=toys.label)
def test_a_scorer_sees_the_encoders_output_and_the_time(models, family, search):
    class Listener(asrdecode.Scorer):
        def start(self, batch):
            self.frames = batch.encoded.frames
            return torch.arange(len(batch))

        def gains_at(self, state, step):
            own = self.frames[state, step.frame.clamp(max=self.frames.shape[1] - 1), 0]
            return (step.seconds + own / 100)[:, None]

    model = models[family]
    for clip, [best] in zip(
        tiny.clips(), tiny.decode(model, search, {"own": Listener()}), strict=True
    ):
        [frames], _ = model.encode([torch.from_numpy(clip.audio)])
        own = [x.start + frames[round(x.start / model.frame_seconds), 0] / 100 for x in best.tokens]
        assert best.tokens and [x.gains["own"] for x in best.tokens] == approx(
            [*map(float, own)], abs=1e-3
        )


@searches
def test_a_costly_scorer_is_asked_only_about_the_best_few(kind, strategy):
    class Costly(LengthBonus):
        pre_beam_size = 2

        def gains_at(self, state, step):
            assert step.candidates.shape == (len(state), 2)
            return 20.0 * step.candidates

    network = toys.scripted(kind, [[0.5, 0.3, 0.15, 0.04, 0.01], [0, 0, 0, 0, 1.0]])
    strategy, lift = replace(strategy, max_symbols=1), toys.Fixed({2: 1.0})
    assert network.decode(strategy, {"costly": Costly()})[0][0].tokens == [1]
    assert network.decode(strategy, {"costly": Costly(), "lift": lift})[0][0].tokens == [2]


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(
    "family", ["whisper", "canary", pytest.param("timestamps", marks=pytest.mark.weights)]
)
@torch.inference_mode()
def test_a_decoder_takes_many_tokens_at_once_and_rewinds(go_dense, models, family, dense):
    stamps = family == "timestamps"
    model = asrdecode.load_model("openai/whisper-tiny", device="cpu") if stamps else models[family]
    if dense:
        go_dense()
    encoded = model.encode([torch.from_numpy(clip.audio) for clip in tiny.clips()])
    prompts = [asrdecode.Prompt("en", x, timestamps=stamps) for x in ("", "the cat", "a")]
    decoder = model.decoder(encoded, prompts)
    cache, token = decoder.start(2)
    fed, expected = [], []
    for _ in range(6):
        fed.append(token)
        cache, log_probs = decoder.step(cache, token[:, :, None])
        expected.append(log_probs[:, :, 0])
        token = log_probs[:, :, 0].topk(2).indices.diagonal(0, 1, 2)
    fed, expected = torch.stack(fed, 2), torch.stack(expected, 2)

    # A draft that goes wrong after 1, 4 and 2 tokens.
    right = torch.tensor([1, 4, 2])
    draft = torch.where(torch.arange(4) < right[:, None, None], fed[:, :, :4], 5)
    cache, found = decoder.step(decoder.start(2)[0], draft)
    torch.testing.assert_close(found[1], expected[1, :, :4], atol=1e-3, rtol=0)
    rest = torch.stack([fed[row, :, at : at + 2] for row, at in enumerate(right)])
    _, found = decoder.step(decoder.rewind(cache, 4 - right), rest)
    for row, at in enumerate(right):
        torch.testing.assert_close(found[row], expected[row, :, at : at + 2], atol=1e-3, rtol=0)


class Spy(asrdecode.Pass):
    def apply(self, results, batch, model):
        self.seen = {x.id: (x, batch.audio(row)) for row, x in enumerate(results)}
        return [replace(x, nbest=x.nbest[::-1]) for x in results]


@families
def test_a_pass_sees_the_whole_beam_with_its_audio_and_decides_the_order(models, family):
    whole = tiny.decode(models[family], Beam(nbest=4))
    found = tiny.decode(models[family], Beam(nbest=2), passes=[spy := Spy()])
    assert found == [nbest[::-1][:2] for nbest in whole]
    for clip, nbest in zip(tiny.clips(), whole, strict=True):
        assert spy.seen[clip.id][0].nbest == nbest
        assert np.array_equal(spy.seen[clip.id][1], clip.audio)


def test_equal_samples_keep_their_count(models):
    tiny.decode(models["whisper"], Sample(temperature=0.05, best_of=8), passes=[spy := Spy()])
    counts = [[x.count for x in result.nbest] for result, _ in spy.seen.values()]
    assert [*map(sum, counts)] == [8, 8, 8] and all(max(each) > 1 for each in counts)


def test_a_fallback_of_ones_own_is_a_pass(models):
    class AgainIfLong(asrdecode.Pass):
        def apply(self, results, batch, model):
            rows = [row for row, result in enumerate(results) if result.duration > 1]
            again = Recognizer(model, Beam()).decode(batch.select(rows))
            return [dict(zip(rows, again, strict=True)).get(at, x) for at, x in enumerate(results)]

    model = models["whisper"]
    greedy, beam = tiny.decode(model, Greedy()), tiny.decode(model, Beam())
    tiny.assert_same(tiny.decode(model, passes=[AgainIfLong()]), [beam[0], greedy[1], beam[2]])


@pytest.mark.parametrize(
    "answer", [lambda x: None, lambda x: x[::-1], lambda x: [y.nbest for y in x]]
)
def test_a_pass_that_loses_its_rows_is_refused(models, answer):
    mine = type("Mine", (asrdecode.Pass,), {"apply": lambda _, results, *rest: answer(results)})
    with pytest.raises(InputError, match="Mine.apply must give a Result"):
        tiny.decode(models["wav2vec2"], passes=[mine()])


def test_a_stream_and_a_diagnosis_refuse_a_pass(models, manifest, tmp_path):
    with pytest.raises(InputError, match="second_pass=none"):
        asrdecode.run(
            Recognizer(models["wav2vec2"], passes=[Spy()]),
            manifest,
            tmp_path / "out",
            diagnose=True,
        )
    with pytest.raises(InputError, match="second_pass=none"):
        asrdecode.Streamer(Recognizer(models["wav2vec2"], passes=[Spy()]))


@families
def test_encode_decode_and_align(models, family, tmp_path):
    recognizer, clips, failed = Recognizer(models[family]), [*tiny.clips(), tmp_path / "no.wav"], {}
    with pytest.raises(InputError, match="no.wav"):
        list(recognizer.encode(clips))
    [batch] = recognizer.encode(clips, failed.__setitem__)
    expected = recognizer.transcribe_all(clips)
    assert recognizer.decode(batch) == [expected[at] for at in batch.indices]
    assert failed == {3: expected[3]}
    aligned = recognizer.align(batch, ["the cat", "a", "\N{SNOWMAN}é" * 500])
    assert [x and x.text.lower().strip(" .,'") for x in aligned] == ["the cat", "a", None]


class Stored(asrdecode.Model, asrdecode.CtcHead):
    """Its clips are files of log-probabilities."""

    vocabulary, blank, frame_seconds = asrdecode.Vocabulary((b" a", b" b", b"")), 2, 0.02

    def clip_seconds(self, utterance):
        return len(self.read_clip(utterance)) * self.frame_seconds

    def read_clip(self, utterance):
        return torch.from_numpy(np.load(utterance.audio))

    def encode(self, waves):
        return torch.stack(waves), torch.tensor([*map(len, waves)])


def test_a_model_can_read_something_other_than_audio(tmp_path):
    np.save(tmp_path / "x.npy", (9 * torch.eye(3)[[1, 2, 1, 0]]).log_softmax(1))
    assert Recognizer(Stored()).transcribe(tmp_path / "x.npy").text == "b b a"
    assert Recognizer(asrdecode.cached(Stored())).transcribe(tmp_path / "x.npy").text == "b b a"


@pytest.mark.parametrize(
    ("frames", "changes", "message"),
    [
        (torch.eye(3), {}, "must give log-probabilities"),
        (torch.eye(4).log(), {}, "gave 4 scores a frame, for a vocabulary of 3"),
        (torch.eye(3).log(), {"blank": 3}, "with blank at 3"),
        (torch.eye(3).log(), {"sample_rate": 8000}, "resample it in encode"),
        (
            torch.eye(3).log(),
            {"encode": lambda x: (x[0][None], torch.tensor([9]))},
            r"lengths \[9\]",
        ),
    ],
)
def test_a_mistake_in_ones_own_model_is_refused(tmp_path, frames, changes, message):
    np.save(tmp_path / "x.npy", frames)
    vars(model := Stored()).update(changes)
    with pytest.raises(InputError, match=message):
        Recognizer(model).transcribe(tmp_path / "x.npy")


def test_a_network_in_training_mode_is_refused():
    (model := Stored()).network = torch.nn.Dropout()
    with pytest.raises(InputError, match="training mode"):
        Recognizer(model)


PLUGIN = """
import asrdecode, torch

class Constant(asrdecode.Model, asrdecode.CtcHead):
    vocabulary, blank, frame_seconds = asrdecode.Vocabulary((b" a", b" b", b"")), 2, 0.02

    def __init__(self, path=None):
        self.token = TOKEN + (int(open(path).read()) if path else 0)

    def encode(self, waves):
        frames = torch.eye(3)[self.token].log().repeat(len(waves), 2, 1)
        return asrdecode.Encoded(frames, torch.full([len(waves)], 2))
"""


@pytest.fixture
def plugin(cli, tmp_path, monkeypatch):
    """Writes the module, as if for a new process, and registers its model."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (about := tmp_path / "plugin-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[asrdecode.models]\nconstant = plugin:Constant\n")

    def write(token):
        (tmp_path / "plugin.py").write_text(PLUGIN.replace("TOKEN", str(token)))
        sys.modules.pop("plugin", None)

    return write


def test_a_model_is_found_by_its_entry_point(plugin, cli, manifest):
    plugin(1)
    assert Recognizer(asrdecode.load_model("constant")).transcribe(tiny.noise(1)).text == "b"
    assert cli("transcribe", "clip0.wav", "model.checkpoint=constant").out == "b\n"
    with pytest.raises(InputError, match="dtype=bfloat16, but Constant has no argument dtype"):
        asrdecode.load_model("constant", dtype="bfloat16")


def test_an_edit_to_ones_own_model_or_its_file_stops_a_resume(plugin, cli, manifest, tmp_path):
    def swept(token, stored):
        plugin(token)
        (tmp_path / "weights").write_text(str(stored))
        own = "model=own", "model._target_=plugin.Constant", "+model.path=weights"
        printed = cli("run", "-m", *own, f"data.path={manifest}", "output_dir=out")
        return next(asrdecode.load_run("out/0").rows())["pred_text"], "already" in printed.err

    found = [swept(0, 0), swept(0, 0), swept(1, 0), swept(1, -1)]
    assert found == [("a", False), ("a", True), ("b", False), ("a", False)]
