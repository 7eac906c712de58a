"""What a stream has of offline decoding: gaps, a grammar's slots and the check for non-speech."""

import json

import numpy as np
import playback
import pytest
import soundfile
import torch
from bare import BareRecognizer
from playback import audio, play, segments, whole

import asrdecode
from asrdecode import AudioGuard, Grammar, Greedy, Recognizer, Streamer, Streaming
from asrdecode.commands import stream as command
from asrdecode.data import voice
from asrdecode.search.endpoints import ENDPOINTS, Rules, endpoint_code

# The model's rows. It writes nothing on QUIET and SKIPPED, and an unsure "b" on NOISE and MUMBLE.
A, B, QUIET, SKIPPED, NOISE, MUMBLE = 0, 1, 5, 6, 7, 8
VOICED = SKIPPED, MUMBLE
EAGER = {"chunk_ms": 500, "left_ms": 0, "right_ms": 0}
SEARCH = Greedy(max_symbols=1)
kinds = pytest.mark.parametrize("kind", ["ctc", "tdt"])


def model_of(kind):
    model = playback.speller(kind, playback.PIECES)
    unsure = model.table[B].clone()
    unsure[..., :6] = torch.tensor([0.1, 0.5, 0.1, 0.1, 0.1, 0.1]).log()
    model.table = torch.cat([model.table, torch.stack([model.table[QUIET], unsure, unsure])])
    return model


@pytest.fixture(autouse=True)
def detected(monkeypatch):
    """Have the detector hear a voice in the VOICED rows, and list the seconds of each call."""
    calls = []

    def rows(framed):
        return (framed[:, 256] * playback.ROWS).round()

    def heard(framed, frames):
        calls.append(framed.size / 16_000)
        return np.isin(rows(framed[:frames]), VOICED).astype(float)

    monkeypatch.setattr(voice, "_heard", heard)
    monkeypatch.setattr(voice, "_energy", lambda framed: (rows(framed) != QUIET).astype(float))
    return calls


def gaps_of(updates):
    return [gap for update in updates for gap in update.gaps]


def near(spans):
    """The detector's frames are 32 ms long."""
    return [pytest.approx(span, abs=0.033) for span in spans]


def test_the_endpoint_rules_are_the_same_for_numbers_and_tensors():
    rules = Rules(silence=3, idle=5, length=10)
    cases = {
        (True, 2, 9): None,
        (True, 3, 9): "silence",
        (True, 5, 10): "silence",
        (False, 4, 9): None,
        (False, 5, 10): "idle",
        (False, 4, 10): "length",
        (True, 2, 10): "length",
    }
    codes = [ENDPOINTS.index(endpoint) for endpoint in cases.values()]
    assert [endpoint_code(rules, *case) for case in cases] == codes
    assert endpoint_code(rules, *map(torch.tensor, zip(*cases, strict=True))).tolist() == codes


@kinds
@pytest.mark.parametrize("chunk_ms", [300, 2000, 60_000])
def test_a_stream_has_the_offline_gaps_whatever_endpoints_lie_in_them(kind, chunk_ms):
    recognizer = BareRecognizer(model_of(kind), SEARCH)
    rows = [SKIPPED] * 20 + [A, B] + [QUIET] * 10 + [SKIPPED] * 70 + [QUIET] * 5 + [A]
    rows += [SKIPPED] * 12 + [QUIET] * 20 + [B] + [SKIPPED] * 16  # 1.2 s of voice is no gap
    updates = play(recognizer, audio(rows), chunk_ms=chunk_ms)
    assert gaps_of(updates) == near([(0, 2), (3.2, 10.2), (14.1, 15.7)])
    assert gaps_of(updates) == near(recognizer.transcribe(audio(rows)).gaps)
    assert all(update.flags == (("no_text",) if update.gaps else ()) for update in updates)


def test_text_that_keeps_up_costs_no_detector(detected):
    updates = play(Recognizer(model_of("ctc")), audio(([A, B] + [QUIET] * 13) * 30), **EAGER)
    assert len(whole(updates).words) == 60 and not detected


@pytest.mark.parametrize("endpointing", [True, False])
def test_a_pause_that_does_not_end_is_reported_in_parts_and_let_go(endpointing, detected):
    settings = Streaming(chunk_ms=2000, right_ms=0, endpointing=endpointing)
    stream = Streamer(Recognizer(model_of("ctc"), SEARCH), settings).open()
    updates = stream.feed(audio([MUMBLE] * 20))
    for _ in range(50):
        updates += stream.feed(audio([SKIPPED] * 20))
        assert sum(map(len, stream._buffer.pieces)) <= 34 * 16_000
    assert gaps_of(updates) == near([(1, 32), (32, 64), (64, 96)])  # a word lasts 1 s at most
    updates += stream.finish()
    assert gaps_of(updates)[3:] == near([(96, 102)]) and whole(updates).text == "b"
    assert sum(detected) < 120  # each stretch was heard once, and the opening twice


@kinds
@pytest.mark.parametrize("chunk_ms", [100, 60_000])
def test_unsure_words_without_a_voice_are_dropped_at_their_endpoint(kind, chunk_ms):
    model, pause = model_of(kind), [QUIET] * 30
    samples = audio([A, B, *pause, NOISE, QUIET, NOISE, *pause, MUMBLE, QUIET, MUMBLE])
    settings = {**EAGER, "chunk_ms": chunk_ms}
    updates = play(Recognizer(model, SEARCH), samples, **settings)
    assert [segment.text for segment, _ in segments(updates)] == ["a b", "", "b b"]
    assert [update.flags for update in updates if update.endpoint] == [(), ("no_speech",), ()]
    for guard in None, AudioGuard(no_speech=False):
        unchecked = play(Recognizer(model, SEARCH, guard=guard), samples, **settings)
        assert [segment.text for segment, _ in segments(unchecked)] == ["a b", "b b", "b b"]


def test_unsure_words_with_a_voice_come_as_early_as_without_a_guard():
    model, samples = model_of("ctc"), audio([QUIET] * 25 + [MUMBLE, QUIET] * 10)
    updates = play(Recognizer(model, SEARCH), samples, **EAGER)
    assert updates == play(BareRecognizer(model, SEARCH), samples, **EAGER)
    assert len(whole(updates[:-1]).words) >= 8


def test_opening_words_stay_partial_until_a_voice_comes():
    samples = audio([QUIET] * 20 + [NOISE, QUIET] * 5 + [MUMBLE] * 4 + [A])
    updates = play(Recognizer(model_of("ctc"), SEARCH), samples, **EAGER)
    assert [(update.final.text, update.partial.text) for update in updates[4:]] == [
        ("", "b b b"),
        ("", "b b b b b"),
        ("b b b b b b", "a"),
        ("a", ""),
    ]
    bare = play(BareRecognizer(model_of("ctc"), SEARCH), samples, **EAGER)
    assert whole(updates).words == whole(bare).words
    assert whole(updates).parts == pytest.approx(whole(bare).parts)


def test_words_do_not_wait_without_limit_where_no_endpoint_comes():
    samples = audio([QUIET] * 20 + [NOISE, QUIET] * 400)
    updates = play(Recognizer(model_of("ctc"), SEARCH), samples, **{**EAGER, "chunk_ms": 2000})
    assert not whole(updates).text
    assert [update.seconds for update in updates if update.flags] == [32, 64, 82]
    assert max(len(update.partial.words) for update in updates) <= 160


def test_a_guard_of_ones_own_is_shown_the_segments_opening():
    shown = []

    class Deaf(asrdecode.TailGuard):
        def is_silent(self, evidence):
            shown.append((evidence.seconds, evidence.mean_log_prob, evidence.has_voice()))
            return True

    recognizer = Recognizer(model_of("tdt"), SEARCH, guard=Deaf())
    assert not whole(play(recognizer, audio([QUIET] * 30 + [NOISE] + [QUIET] * 30))).text
    assert shown == [(pytest.approx(4.1), pytest.approx(np.log(0.5)), False)]


ORDERS = [A, B] + [QUIET] * 70 + [A, QUIET, A] + [QUIET] * 15 + [A]
PATTERN = "(?P<first>a) (?P<second>a|b)"


@kinds
def test_the_update_that_ends_a_segment_has_its_slots(kind):
    recognizer = BareRecognizer(model_of(kind), SEARCH, grammar=Grammar(PATTERN))
    updates = play(recognizer, audio(ORDERS), **EAGER)
    assert [(update.slots, update.flags) for update in updates if update.endpoint] == [
        ({"first": "a", "second": "b"}, ()),
        (None, ()),  # an idle segment
        ({"first": "a", "second": "a"}, ()),
        ({}, ("outside_grammar",)),
    ]
    assert all(update.slots is None for update in updates if not update.endpoint)


def test_a_streamed_run_stores_gaps_slots_and_flags(tmp_path):
    clips = {"orders": ORDERS, "skip": [A, B] + [SKIPPED] * 20, "noise": [QUIET] * 30}
    with (tmp_path / "manifest.jsonl").open("w") as manifest:
        for name, rows in clips.items():
            soundfile.write(tmp_path / f"{name}.wav", audio(rows), 16_000, "FLOAT")
            print(json.dumps({"audio_filepath": f"{name}.wav", "text": "a b"}), file=manifest)
    recognizer = Recognizer(model_of("ctc"), SEARCH, grammar=Grammar(PATTERN))
    run = asrdecode.run(
        recognizer, tmp_path / "manifest.jsonl", tmp_path / "out", streaming=Streaming(**EAGER)
    )
    assert [(row["pred_slots"], row["flags"], row.get("gaps")) for row in run.rows()] == [
        ({"first": "a a", "second": "b a"}, ["outside_grammar"], None),
        ({"first": "a", "second": "b"}, ["no_text"], near([[0.2, 2.2]])),
        ({}, ["no_speech", "outside_grammar"], None),
    ]


def test_the_command_warns_of_a_gap(capsys, caplog):
    updates = play(Recognizer(model_of("ctc")), audio([A] + [SKIPPED] * 20 + [B]))
    command._show(iter(updates))
    assert capsys.readouterr().out == "a\nb\n"
    assert caplog.messages == ["stream-1: some speech produced no text, from 0.1 to 2.1 s"]
