"""Whisper's real weights, against openai-whisper running the same weights."""

import importlib
from dataclasses import replace

import numpy as np
import pytest
import scripted
import tiny
import torch
import toys
import whisper
from fake_cuda import step_on_fake_cuda

import asrdecode
from asrdecode import Beam, Greedy, Recognizer
from asrdecode.data.audio import load_audio
from experiments.openai_reference import as_reference

pytestmark = pytest.mark.weights

RATE, LIMIT = 16_000, 224
CHECKPOINT = "openai/whisper-tiny"


def load(name=CHECKPOINT, **options):
    return asrdecode.load_model(name, device="cpu", **options)


@pytest.fixture(scope="module")
def ours():
    return load()


@pytest.fixture(scope="module")
def theirs(ours):
    return as_reference(ours)


def mel(samples):
    return whisper.log_mel_spectrogram(whisper.pad_or_trim(samples))


def reference(network, samples, **options):
    return whisper.decode(network, mel(samples), whisper.DecodingOptions(fp16=False, **options))


def recorded(folder, name, *ids):
    clips = asrdecode.read_manifest(folder / name / "manifest.jsonl")
    return [load_audio(clip, RATE) for clip in clips if not ids or clip.id in ids]


@pytest.mark.parametrize("timestamps", [False, True])
@pytest.mark.parametrize(
    ("search", "options"),
    [
        (Greedy(), {}),
        (Beam(beam_size=5, patience=1), {"beam_size": 5}),
        pytest.param(
            Beam(beam_size=3, patience=2, length_penalty=0.6),
            {"beam_size": 3, "patience": 2, "length_penalty": 0.6},
            marks=pytest.mark.slow,
        ),
    ],
    ids=["greedy", "beam", "patient"],
)
def test_tokens_equal_the_references(theirs, search, options, timestamps):
    clips = [scripted.speech(9).audio, scripted.speech(15).audio[-3 * RATE :]]
    recognizer = Recognizer(
        load(timestamps=timestamps), replace(search, max_tokens=LIMIT), guard=None
    )
    for samples, result in zip(clips, recognizer.transcribe_all(clips), strict=True):
        expected = reference(theirs, samples, without_timestamps=not timestamps, **options)
        assert (tiny.ids(result.nbest[0]), result.language) == (expected.tokens, expected.language)


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({"task": "translate"}, {"task": "translate"}),
        ({"suppress_tokens": [13, 11]}, {"suppress_tokens": [13, 11]}),
    ],
    ids=["translate", "suppress"],
)
def test_detection_translation_and_suppression_equal_the_references(
    shared_data, ours, theirs, settings, options
):
    [samples] = recorded(shared_data, "fleurs", "fleurs-es-006")
    result = Recognizer(load(**settings), Greedy(), context="Lucha libre.", guard=None).transcribe(
        samples
    )
    expected = reference(theirs, samples, without_timestamps=True, prompt="Lucha libre.", **options)
    assert (tiny.ids(result.nbest[0]), result.language) == (expected.tokens, "es")
    assert (
        result.text
        != Recognizer(ours, Greedy(), context="Lucha libre.", guard=None).transcribe(samples).text
    )


def test_an_english_only_checkpoint_writes_the_references_timestamps():
    model, samples = load("openai/whisper-tiny.en", timestamps=True), scripted.speech(6).audio
    fallback = asrdecode.WhisperFallback(temperatures=[0])
    result = Recognizer(model, Greedy(), fallback=fallback, guard=None).transcribe(samples)
    expected = reference(as_reference(model), samples, language="en")
    assert tiny.ids(result.nbest[0]) == expected.tokens
    assert result.attempts[0].no_speech_prob == pytest.approx(expected.no_speech_prob, abs=1e-3)
    with pytest.raises(asrdecode.InputError, match="cannot translate"):
        load("openai/whisper-tiny.en", task="translate")


def transcribe(monkeypatch, network, samples, **options):
    """The reference's own loop and its attempts, on windows whose features are made as ours are."""
    attempts, loop = [], importlib.import_module("whisper.transcribe")
    places = torch.arange(len(samples) // 160 + 3000.0).expand(80, -1)
    monkeypatch.setattr(loop, "log_mel_spectrogram", lambda *_, **__: places)

    def decode(window, settings):
        if not settings.temperature:  # a retry only has to be seen
            decode.last = whisper.decode(network, mel(samples[160 * int(window[0, 0]) :]), settings)
        attempts.append(decode.last)
        return decode.last

    monkeypatch.setattr(network, "decode", decode, raising=False)
    return loop.transcribe(network, samples, language="en", fp16=False, **options), attempts


def test_fallback_decisions_equal_the_references(monkeypatch, shared_data, ours, theirs):
    clips = recorded(shared_data, "repeats", "six-x3-nicolas", "six-x8-jackson")
    clips += recorded(shared_data, "nonspeech", "music-system-0", "noise-30db", "music-cold_day-1")
    fallback = asrdecode.WhisperFallback(temperatures=[0, 0.2], best_of=1, steps_per_second=None)
    recognizer = Recognizer(
        ours, Greedy(max_tokens=60), fallback=fallback, language="en", guard=None
    )
    decisions = set()
    for samples, result in zip(clips, recognizer.transcribe_all(clips), strict=True):
        options = {"temperature": (0, 0.2), "without_timestamps": True, "sample_len": 60}
        written, attempts = transcribe(monkeypatch, theirs, samples, **options)
        first, expected = result.attempts[0], attempts[0]
        assert (
            first.mean_log_prob,
            first.compression_ratio,
            first.no_speech_prob,
        ) == pytest.approx(
            (expected.avg_logprob, expected.compression_ratio, expected.no_speech_prob), abs=2e-3
        )
        decision = "retry" if len(attempts) > 1 else "keep" if written["text"] else "silent"
        assert decision == ("retry" if result.attempts[1:] else "keep" if result.text else "silent")
        decisions.add(decision)
    assert decisions == {"retry", "keep", "silent"}


def test_sequential_windows_equal_the_references(monkeypatch, ours, theirs):
    clips = [load_audio(clip, RATE) for clip in asrdecode.read_manifest(scripted.DEMO)]
    samples = np.concatenate([np.pad(clip, (0, 2 * RATE)) for clip in clips])[: 65 * RATE]
    written, attempts = transcribe(monkeypatch, theirs, samples, temperature=0)
    method = asrdecode.SequentialWindows()
    result = Recognizer(ours, Greedy(), long_audio=method, language="en", guard=None).transcribe(
        samples
    )
    assert result.text == written["text"].strip() and len(attempts) >= 3
    assert [word.start for word in result.words] == sorted(word.start for word in result.words)


@pytest.mark.parametrize("search", [Greedy(), Beam()], ids=toys.label)
def test_the_timestamp_rules_stay_on_the_device(ours, search):
    scorers = {"length": asrdecode.LengthBonus()}
    stepped = step_on_fake_cuda(ours, search, scorers, guard=asrdecode.TailGuard(), timestamps=True)
    assert stepped.head.first_control == 50364


def test_the_default_guard_on_real_silence_repeats_and_phone_turns(shared_data, ours):
    def decode(name, step, guard):
        clips = recorded(shared_data, name)[::step]
        recognizer = Recognizer(ours, Greedy(max_tokens=100), guard=guard, language="en")
        return recognizer.transcribe_all(clips)

    def unjudged(result):  # only a guard says whether an attempt's audio is silent
        attempts = tuple(replace(attempt, silent=None) for attempt in result.attempts)
        return replace(result, attempts=attempts)

    guard = asrdecode.AudioGuard()
    assert {result.text for result in decode("nonspeech", 4, guard)} == {""}
    assert list(map(unjudged, decode("terms", 16, guard))) == decode("terms", 16, None)
    pairs = list(zip(decode("repeats", 3, None), decode("repeats", 3, guard), strict=True))
    assert any("token_limit" in plain.flags for plain, _ in pairs)
    for plain, guarded in pairs:
        if "token_limit" in plain.flags:
            assert guarded.flags[0] == "loop"
        else:
            assert unjudged(guarded) == plain
        assert 0 < len(guarded.nbest[0].tokens) < 40
