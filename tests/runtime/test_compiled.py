"""The compiled searches against the tensor steps, which are their definition."""

import random
from dataclasses import replace
from functools import partial

import numba
import numpy as np
import playback
import pytest
import tiny
import torch
import toys
from hotword_oracles import scheduled

import asrdecode
from asrdecode import Beam, HotwordGraph, InputError, LengthBonus, NgramLM, Recognizer, Utterance
from asrdecode.runtime import engine
from asrdecode.runtime.compiled.kernels import stored
from asrdecode.scorers.constraints import PrefixConstraint
from asrdecode.scorers.ngram.arpa import read_arpa, write_arpa

bare = partial(Recognizer, guard=None)

VOCABULARIES = {
    "letters": (*"abcs' ", "", ""),
    "subwords": (
        " a",
        " b",
        " ab",
        "a",
        "b",
        "ca",
        "s",
        "'s",
        "s,",
        " ",
        "a-b",
        ". ",
        " C",
        "北",
        "",
    ),
}
WORDS = ["a", "b", "ab", "abs", "ba", "bab", "cab", "caca", "a's", "北北"]


def model_of(name, seed, durations=None):
    pieces = VOCABULARIES[name]
    table = 3 * toys.random(seed, 200, len(pieces))
    table[:, -1] += 3
    table[np.arange(200) % 35 > 22, -1] += 20  # pauses
    model = playback.Ctc(table.log_softmax(1), pieces)
    if durations:
        logits = 2 * toys.random(seed, 200, toys.CONTEXTS, len(pieces) + len(durations))
        logits[:, :, : len(pieces)] += table[:, None]
        model = playback.Transducer(logits, pieces, durations)
    model.tokenize = lambda text: [pieces.index(x) for x in text if x in pieces]
    return model


def audio(seed, frames=60):
    """No frame comes twice, since then two texts could tie."""
    return playback.audio(np.arange(frames) + seed % 140)


@pytest.fixture(scope="module")
def lms(tmp_path_factory):
    """Word LMs with and without <unk> in their n-grams, one of them far from normalised."""
    folder, draw = tmp_path_factory.mktemp("lms"), random.Random(0)
    for order in 1, 2, 4:
        words = WORDS + ["<unk>"] * (order == 4)
        lines = (" ".join(draw.choices(words, k=draw.randint(1, 6))) for _ in range(40))
        (folder / "text.txt").write_text("\n".join(lines), encoding="utf-8")
        asrdecode.build_lm(folder / "text.txt", folder / f"words{order}.arpa", order=order)
    for name in VOCABULARIES:
        asrdecode.build_lm(folder / "text.txt", folder / f"{name}.arpa", model=model_of(name, 0))
    arpa, noise = read_arpa(folder / "words4.arpa"), np.random.default_rng(0)
    for section in arpa.sections:
        section.log_probs[:] = -2 * noise.random(len(section.words))
        section.backoffs[:] = noise.normal(0, 0.5, len(section.backoffs))
    write_arpa(arpa, folder / "words0.arpa")
    return folder


def draw_case(seed, lms, durations=None):
    draw = random.Random(seed)
    name, scorers = draw.choice(list(VOCABULARIES)), {}
    if draw.random() < 0.6:
        shared = draw.sample([*WORDS, "a b", "ab cab :2"], draw.choice([0, 2, 6]))
        options = {"cooldown": draw.choice([0, 2]), "lend": draw.choice([0.5, 1])}
        scorers["names"] = scheduled(
            shared, weight=draw.uniform(0.5, 2), frequencies=False, **options
        )
    if draw.random() < 0.6:
        weights = {"insertion_bonus": draw.uniform(-1, 3), "unknown_penalty": draw.choice([0, 0.7])}
        scorers["words"] = NgramLM(lms / f"words{draw.choice([0, 1, 2, 4])}.arpa", 0.6, **weights)
    if draw.random() < 0.3:
        scorers["tokens"] = NgramLM(lms / f"{name}.arpa", 0.4)
    if draw.random() < 0.3:
        scorers["length"] = LengthBonus(draw.uniform(-1, 1))
    search = Beam(
        beam_size=draw.choice([1, 2, 4, 9, 40]),
        diversity_margin=draw.choice([0, 3, 12]),
        blank_penalty=draw.choice([0, 0, 1]),
    )
    return (
        model_of(name, seed, durations),
        search,
        scorers,
        [draw.sample(WORDS, x) for x in (2, 0, 1)],
    )


def assert_same(found, expected):
    assert [(x.text, [y.text for y in x.words]) for x in found] == [
        (x.text, [y.text for y in x.words]) for x in expected
    ]
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.parts == pytest.approx(theirs.parts, abs=2e-3)
        for a, b in zip(ours.tokens, theirs.tokens, strict=True):
            assert (a.id, a.start, a.end) == (b.id, b.start, b.end)
            assert {**a.gains, "": a.log_prob} == pytest.approx(
                {**b.gains, "": b.log_prob}, abs=1e-3
            )


def assert_both_decode_alike(model, search, scorers, lists, seed, **parts):
    clips = [
        Utterance(str(at), audio(seed + at, frames), hotwords=tuple(own))
        for at, (frames, own) in enumerate(zip((50, 25, 1), lists, strict=True))
    ]
    search = replace(search, nbest=min(search.beam_size, 3))
    compiled, tensors = (
        bare(model, replace(search, compiled=x), scorers=scorers, **parts).transcribe_all(clips)
        for x in (True, False)
    )
    for ours, theirs in zip(compiled, tensors, strict=True):
        assert_same(ours.nbest, theirs.nbest)
        assert ours.flags == theirs.flags
    return compiled


@pytest.mark.parametrize("seed", range(50))
def test_for_ctc_both_give_the_same_texts_times_and_scores(seed, lms):
    model, search, *rest = draw_case(seed, lms)
    search = replace(search, skip_above=0.8 if seed % 5 == 0 else None)
    assert_both_decode_alike(model, search, *rest, seed)


@pytest.mark.parametrize("seed", range(200, 236))
def test_for_transducers_both_give_the_same(seed, lms, monkeypatch):
    """All is a voice, so that a pause in the text calls for the speech bonus."""
    monkeypatch.setattr(
        "asrdecode.decoding.clip.voice_in", lambda samples: np.ones(len(samples) // 512 + 1)
    )
    model, search, *rest = draw_case(seed, lms, [(0,), (0, 1, 3, 7)][seed % 2])
    merge = ["logsumexp", "max", "none"][seed % 3]
    search = replace(search, merge=merge, max_symbols=3, beam_size=min(search.beam_size, 12))
    guard = asrdecode.AudioGuard(decode_on=False, no_speech=False) if seed % 4 < 2 else None
    assert_both_decode_alike(model, search, *rest, seed, guard=guard)


@pytest.mark.parametrize("size", [1, 4])
def test_both_stop_a_transducers_loop_alike(size):
    model, guard = model_of("subwords", 0, (0,)), asrdecode.AudioGuard(False, False)
    model.table[12:, :, 0] += 9
    found = assert_both_decode_alike(model, Beam(beam_size=size), {}, [()] * 3, 0, guard=guard)
    assert "loop" in found[0].flags


@pytest.mark.parametrize("seed", range(100, 125))
def test_streams_give_the_same_updates(seed, lms):
    model, search, scorers, lists = draw_case(seed, lms)
    settings = asrdecode.Streaming(
        chunk_ms=700, settle_ms=800, silence_ms=600, idle_ms=900, length_ms=[None, 2500][seed % 2]
    )

    def updates(compiled):
        recognizer = bare(model, replace(search, compiled=compiled), scorers=scorers)
        streamer = asrdecode.Streamer(recognizer, settings)
        fed = {
            streamer.open(hotwords=x if recognizer.hotwords else ()): audio(seed + len(x))
            for x in lists
        }
        return sorted(streamer.feed(fed, finish=list(fed)), key=lambda each: each.id)

    for ours, theirs in zip(updates(True), updates(False), strict=True):
        assert (ours.endpoint, ours.seconds) == (theirs.endpoint, theirs.seconds)
        assert_same([ours.final, ours.partial], [theirs.final, theirs.partial])


def test_threads_change_nothing(lms):
    model, search, scorers, _ = draw_case(3, lms)
    recognizer, clips = (
        bare(model, search, scorers=scorers),
        [*map(audio, range(6))],
    )
    alone, before = recognizer.transcribe_all(clips), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert recognizer.transcribe_all(clips) == alone
    finally:
        torch.set_num_threads(before)


class Longer(LengthBonus):
    def gains(self, state, log_probs):
        return 2 * state


@pytest.mark.parametrize(
    ("scorers", "cause"),
    [
        ({"own": Longer()}, "cannot call Longer"),
        ({"a": HotwordGraph(["ab"]), "b": HotwordGraph(["ba"])}, "two of HotwordGraph"),
    ],
)
def test_what_it_cannot_serve_takes_tensor_steps_or_is_refused(scorers, cause):
    model, clip = model_of("letters", 0), audio(0)
    recognizer = bare(model, scorers=scorers)
    assert recognizer.transcribe(clip).text and [*recognizer.engine.used] == ["tensors"]
    with pytest.raises(InputError, match=cause):
        bare(model, Beam(compiled=True), scorers=scorers).transcribe(clip)


class Pickier(Beam):
    def prune(self, scores, parents, tokens):
        return scores


class WatchedCtc(Beam.searches["ctc"]):
    pass


class Watching(Beam):
    searches = {"ctc": WatchedCtc}


@pytest.fixture
def notes(caplog):
    """A function that gives what has been logged about the tensor step."""
    engine._log_once.cache_clear()
    caplog.set_level("INFO", "asrdecode")
    return lambda: [message for message in caplog.messages if "slower tensor step" in message]


@pytest.mark.parametrize(
    ("search", "scorers", "parts"),
    [
        (Beam(), {"longer": Longer()}, ["Longer"]),
        (Pickier(), {"longer": Longer()}, ["Pickier.prune", "Longer"]),
        (Watching(), {}, ["WatchedCtc"]),
    ],
)
def test_a_part_that_bars_the_kernels_is_named_once(notes, search, scorers, parts):
    recognizer = bare(model_of("letters", 0), search, scorers=scorers)
    for seed in range(2):
        recognizer.transcribe(audio(seed))
    assert len(notes()) == len(parts)
    assert all(part in note for part, note in zip(parts, notes(), strict=True))


def test_a_tensor_step_that_no_part_of_the_users_causes_goes_unremarked(notes, models):
    model = model_of("letters", 0)
    for search in Beam(compiled=False), asrdecode.Greedy():
        bare(model, search, scorers={"longer": Longer()}).transcribe(audio(0))
    tiny.decode(models["whisper"], Beam(), {"longer": Longer()})
    setup = asrdecode.Setup(model.vocabulary, model.device, model.kind, greedy=False)
    held_to_a_prefix = bare(model, scorers={"prefix": PrefixConstraint([[0]], setup)})
    assert held_to_a_prefix.transcribe(audio(0)).text.startswith("a")
    recognizer = bare(model)
    [batch] = recognizer.encode([audio(0)])
    assert recognizer.align(batch, ["ab"])[0].text.strip() == "ab"
    assert notes() == []


def test_a_run_records_which_search_ran(models, manifest, tmp_path):
    for compiled, name in (None, "compiled"), (False, "tensors"):
        recognizer = bare(models["wav2vec2"], Beam(compiled=compiled))
        assert asrdecode.run(recognizer, manifest, tmp_path / name).metrics["search_engine"] == name
    with pytest.raises(InputError, match="no counterpart of AttentionBeam"):
        tiny.decode(models["whisper"], Beam(compiled=True))


def test_a_kernel_compiles_where_no_folder_can_be_written(monkeypatch):
    def refuse(self):
        raise PermissionError("read-only file system")

    def make(digest):
        return lambda value: value + digest % 1 + 1

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", refuse)
    with pytest.raises(RuntimeError, match="no locator"):
        numba.njit(cache=True)(make(0))
    assert stored(make)(2) == 3
