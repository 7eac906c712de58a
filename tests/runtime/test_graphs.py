"""The graph driver, whose buffers and recorded calls run on a CPU too; running out of memory."""

import gc
import weakref
from dataclasses import replace

import pytest
import tiny
import torch
import toys

import asrdecode
from asrdecode import AudioGuard, Beam, Greedy, HotwordGraph, InputError, Recognizer, Sample
from asrdecode.core.devices import as_on_a_gpu
from asrdecode.models.layers import slot_cache
from asrdecode.runtime import graphs
from asrdecode.runtime.driver import STEPS_BETWEEN_CHECKS
from asrdecode.runtime.trace import record
from asrdecode.search.backtrace import Backpointers


@pytest.fixture
def captures(monkeypatch):
    """The graphs that have been made."""
    made = []

    class Counted(graphs.Graph):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            made.append(self)

    monkeypatch.setattr(graphs, "Graph", Counted)
    return made


@pytest.fixture(scope="module")
def word_lm(tmp_path_factory):
    text = tmp_path_factory.mktemp("lm") / "text.txt"
    text.write_text("the cat sat on the mat\nshe is singing there\na hat is in the sea\n")
    asrdecode.build_lm(text, text.with_suffix(".arpa"))
    return text.with_suffix(".arpa")


def clips(*seconds):
    return [
        asrdecode.Utterance(f"clip{n}", tiny.noise(x, n), lang="en") for n, x in enumerate(seconds)
    ]


def replayed(*arguments, **options):
    with as_on_a_gpu():
        return tiny.decode(*arguments, cuda_graphs=True, **options)


@pytest.mark.parametrize("strategy", [Greedy(), Beam(nbest=2)], ids=toys.label)
def test_replay_equals_eager_with_hotwords_an_lm_and_a_guard(captures, model, word_lm, strategy):
    scorers = {
        "hotwords": HotwordGraph(["the", "sing"], shortlist=False),
        "lm": asrdecode.NgramLM(word_lm, 0.3),
    }
    # Batches of 4 and 3, whose frames differ in number, fall into one bucket.
    utterances = clips(1.1, 1.05, 1.0, 0.95, 0.9, 0.5, 0.3)
    options = {"guard": AudioGuard(no_speech=False), "batch_size": 4}
    expected = tiny.decode(model, strategy, scorers, utterances, **options)
    assert not captures
    tiny.assert_same(replayed(model, strategy, scorers, utterances, **options), expected)
    assert len(captures) == 1


@pytest.mark.parametrize("family", ["whisper", "parakeet_tdt"])
def test_replay_equals_eager_with_a_second_model(models, family):
    scorers = {"joint": asrdecode.JointCtc(models["parakeet_ctc"], weight=0.5, doubt=0)}
    beam = Beam(speech_bonus=0) if models[family].frame_synchronous else Beam(max_tokens=8)
    arguments = models[family], beam, scorers, clips(0.5, 0.5)
    expected = tiny.decode(*arguments, batch_size=1)
    tiny.assert_same(replayed(*arguments, batch_size=1), expected)


def test_each_batch_keeps_its_own_hotwords(models):
    lists = ["tea"], ["sea"], ["tea"], ["worse", "horse"], []
    utterances = [replace(clips(1)[0], id=str(n), hotwords=x) for n, x in enumerate(lists)]
    graph = HotwordGraph(weight=3.5, frequencies=False, shortlist=False)
    arguments = models["parakeet_tdt"], Beam(), {"hotwords": graph}, utterances
    expected = tiny.decode(*arguments, batch_size=1)
    assert len({best.text for [best] in expected}) == 4
    tiny.assert_same(replayed(*arguments, batch_size=1), expected)


@pytest.mark.parametrize("number_type", [float, torch.tensor], ids=["number", "tensor"])
def test_what_a_scorer_keeps_outside_its_state_is_not_frozen(models, number_type):
    class ByClip(asrdecode.LengthBonus):
        def start(self, batch):
            self.bonus = number_type(5.0 if batch.ids[0] == "clip0" else -5.0)
            return super().start(batch)

        def gains(self, state, log_probs):
            return state * self.bonus

    arguments = models["parakeet_ctc"], Beam(), {"by_clip": ByClip()}, clips(1, 1, 1)
    tiny.assert_same(replayed(*arguments, batch_size=1), tiny.decode(*arguments, batch_size=1))


def test_tensors_that_trade_places_in_a_state_keep_their_values():
    def step(tensors):
        first, second, third = tensors
        return [second, third, first, *[first] * len(Backpointers._fields), first > 0]

    state = [torch.tensor([value]) for value in range(3)]
    with torch.inference_mode():
        graph = graphs.Graph(record(step, state), state)
        graph.load(state, [])
        moves, _ = graph.replay()
    assert moves[0].tolist() == [[step % 3 for step in range(STEPS_BETWEEN_CHECKS)]]
    assert list(map(int, graph.state)) == [(STEPS_BETWEEN_CHECKS + place) % 3 for place in range(3)]


def test_samples_timestamps_and_retries_are_replayed(models):
    model, fallback = models["whisper"], asrdecode.WhisperFallback()
    for strategy, options in (Sample(nbest=2), {}), (Beam(), {"fallback": fallback}):
        expected = tiny.decode(model, strategy, **options)
        tiny.assert_same(replayed(model, strategy, **options), expected)


def test_only_the_latest_graphs_are_kept(monkeypatch, captures):
    monkeypatch.setattr(graphs, "_MAX_GRAPHS", 2)
    driver = graphs.Graphs()
    with as_on_a_gpu(), torch.inference_mode():
        for frames in 3, 4, 3, 5, 3, 4:
            driver.drive(toys.make("ctc", lengths=(frames,)).search(Greedy()))
    assert (len(captures), len(driver.graphs)) == (4, 2)


@pytest.mark.parametrize(
    ("gains", "named"),
    [
        (lambda x: x * x.max().item(), "aten.item"),
        (lambda x: x if x.max() > 0 else -x, "aten.is_nonzero"),
        (lambda x: x * len(x.nonzero()), "aten.nonzero"),
        (lambda x: x + x[x > 0].sum(), "aten.index"),
    ],
    ids=["number", "branch", "shape", "mask"],
)
def test_a_step_that_waits_for_the_device_is_refused(models, gains, named):
    class Faulty(asrdecode.LengthBonus):
        def gains(self, state, log_probs):
            return gains(log_probs)

    with pytest.raises(InputError, match=f"calls {named}; .* cuda_graphs=false"):
        replayed(models["wav2vec2"], Beam(), {"faulty": Faulty()})


def test_on_a_cpu_the_setting_changes_nothing(captures, models, cli, wav2vec2, manifest):
    model = models["parakeet_tdt"]
    assert tiny.decode(model, cuda_graphs=True) == tiny.decode(model)
    cli("run", *wav2vec2, f"data.path={manifest}", "cuda_graphs=true", "device=cpu")
    assert not captures
    with as_on_a_gpu():
        cli("run", *wav2vec2, f"data.path={manifest}", "cuda_graphs=true", "device=cpu")
    assert captures
    assert "cuda_graphs must be" in cli("run", *wav2vec2, "cuda_graphs=maybe", fails=True).err


@pytest.mark.parametrize("method", ["encode", "decoder"])
def test_a_batch_that_runs_out_of_memory_is_halved(monkeypatch, caplog, models, method):
    model, utterances = models["canary"], clips(1.9, 0.9, 0.8, 0.7, 0.6)
    expected = tiny.decode(model, Beam(), {}, utterances, guard=None)
    unlimited, sizes = getattr(model, method), []

    def limited(first, *rest):
        seconds = (
            [x * model.frame_seconds for x in first.lengths]
            if rest
            else [len(x) / 16_000 for x in first]
        )
        sizes.append(len(seconds))
        if sum(seconds) > 1.6:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return unlimited(first, *rest)

    monkeypatch.setattr(model, method, limited)
    longest, *others = Recognizer(model, guard=None).transcribe_all(utterances)
    assert sizes == [5, 2, 1, 1, 3, 1, 2]
    assert longest.error.startswith("clip0: out of memory, even alone")
    tiny.assert_same([result.nbest for result in others], expected[1:])
    assert "out of memory on a batch of 5" in caplog.text


@pytest.mark.parametrize("strategy", [Greedy(), Beam(nbest=2)], ids=toys.label)
def test_a_decoders_cache_grows_as_it_is_needed(monkeypatch, captures, models, strategy):
    arguments = models["whisper"], strategy, {"longer": asrdecode.LengthBonus(9)}
    expected = tiny.decode(*arguments)
    assert len(expected[0][0].tokens) > 32
    monkeypatch.setattr(slot_cache, "_FIRST_STEPS", 2)
    tiny.assert_same(tiny.decode(*arguments), expected)
    tiny.assert_same(replayed(*arguments), expected)
    sizes = [sum(x.numel() for x in graph.state) for graph in captures]
    assert len(sizes) == 3 and sizes == sorted(set(sizes))


def test_clearing_the_graphs_frees_their_tensors_at_once():
    driver = graphs.Graphs()
    gc.disable()
    try:
        with as_on_a_gpu(), torch.inference_mode():
            driver.drive(toys.make("attention").search(Beam()))
        buffers = [weakref.ref(x) for graph in driver.graphs.values() for x in graph.state]
        driver.graphs.clear()
        assert buffers and all(buffer() is None for buffer in buffers)
    finally:
        gc.enable()
