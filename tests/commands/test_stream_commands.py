"""`asrdecode stream`, and streams in `run`."""

import io
import json
import sys

import numpy as np
import playback
import pytest
import soundfile
import tiny
from bare import BareRecognizer

import asrdecode
from asrdecode import Streaming
from asrdecode.commands import stream as command
from asrdecode.core.hypothesis import Word
from asrdecode.metrics.delays import Delays, Display


@pytest.fixture
def model(checkpoints):
    return "model=nemotron_streaming", f"model.checkpoint={checkpoints['nemotron']}", "guard=none"


@pytest.fixture
def pipe(monkeypatch):
    return lambda raw: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(raw)))


def pcm(seconds, channels=1):
    return np.stack([tiny.noise(seconds, x) * 2**15 for x in range(channels)], 1).astype("<i2")


@pytest.mark.parametrize(("rate", "channels"), [(16_000, 1), (8000, 2)])
def test_a_file_and_its_samples_on_stdin_give_the_offline_text(cli, model, pipe, rate, channels):
    samples, plain = pcm(2, channels), ("stream.endpointing=false", "stream.settle_ms=null")
    soundfile.write("a call.wav", samples, rate)
    expected = cli("transcribe", "a call.wav", *model).out
    assert expected.strip() and cli("stream", "a call.wav", *model, *plain).out == expected
    for name in [], ["-"]:
        pipe(samples.tobytes() + b"\x01")  # cut off inside a sample
        layout = f"pcm.rate={rate}", f"pcm.channels={channels}"
        assert cli("stream", *name, *model, *plain, *layout).out == expected


def test_json_has_a_line_for_each_update_and_text_one_for_each_segment(cli, model):
    soundfile.write("call.wav", pcm(3), 16_000)
    arguments = ("stream", "call.wav", *model, "stream.length_ms=1000", "hotwords=graph")
    arguments += ("hotwords.phrases=[the]",)
    updates = [json.loads(line) for line in cli(*arguments, "format=json").out.splitlines()]
    assert [x["endpoint"] for x in updates if x["endpoint"]] == ["length"] * 3 + ["end"]
    [token, *_] = [token for x in updates for token in x["final"]["tokens"]]
    assert token.keys() >= {"start", "end", "log_prob"} and "hotwords" in token["gains"]
    text = "".join(x["final"]["text"] + ("\n" if x["endpoint"] else " ") for x in updates)
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    assert cli(*arguments).out.splitlines() == lines and len(lines) > 1


def spelled(rows):
    recognizer = BareRecognizer(playback.speller("ctc", playback.PIECES), asrdecode.Greedy())
    return playback.play(recognizer, playback.audio(rows), chunk_ms=100, right_ms=0)


def test_a_terminal_shows_the_partial_dimmed(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    command._show(iter(spelled([0, 1, 2])))
    shown = capsys.readouterr().out
    assert "a\x1b[2m b\x1b[0m" in shown and shown.count("a b ab\n") == 1


def test_an_interrupt_keeps_the_partial_text(capsys):
    def interrupted():
        yield from spelled([0, 1, 2])[:2]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        command._show(interrupted())
    assert capsys.readouterr().out == "a b\n"


def test_realtime_waits_for_each_blocks_end(monkeypatch):
    waits = []
    monkeypatch.setattr(command.time, "monotonic", lambda: 5 + sum(waits))
    monkeypatch.setattr(command.time, "sleep", waits.append)
    assert len(list(command._paced(iter([np.zeros(4000), np.zeros(2000)]), 8000))) == 2
    assert waits == [0.5, 0.25]


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        (["absent.wav"], b"", "absent.wav: No such file"),
        (["a.wav", "b.wav"], b"", "one file"),
        ([], b"", "no audio on stdin"),
        ([], b"RIFF" + bytes(99), "an audio file with a header"),
        (["pcm.rate=16k"], b"", "pcm.rate must be a whole number"),
        (["format=srt"], b"", "format must be one of text, json"),
        (["stream.chunk_ms=-5"], b"", "stream.chunk_ms must be at least"),
    ],
)
def test_a_mistake_is_explained(cli, model, pipe, arguments, stdin, message):
    pipe(stdin)
    assert message in cli("stream", *model, *arguments, fails=True).err


def test_a_model_without_word_times_is_refused_before_it_loads(cli, manifest, tmp_path_factory):
    checkpoint = tiny.save_checkpoint("qwen3_asr", tmp_path_factory.mktemp("speech_llm"))
    arguments = f"model.checkpoint={checkpoint}", f"data.path={manifest}"
    printed = cli("run", *arguments, "stream.chunk_ms=500", fails=True).err
    assert "gives no word times" in printed and "loading" not in printed


def test_a_sweep_over_chunks_has_delays_and_an_offline_point(cli, model, manifest, tmp_path):
    sweep = "stream.chunk_ms=null,160,480", "stream.endpointing=false", "stream.settle_ms=null"
    printed = cli("run", "-m", *model, *sweep, f"data.path={manifest}", "output_dir=out")
    offline, short, long = (asrdecode.load_run(tmp_path / "out" / x) for x in "012")
    texts = [[(x["id"], x["pred_text"], x["words"]) for x in run.rows()] for run in (offline, long)]
    assert [x[:2] for x in texts[0]] == [x[:2] for x in texts[1]]
    assert "chunk_ms" not in offline.metrics and "Emit ms" in printed.out
    assert (short.metrics["chunk_ms"], long.provenance["stream"]["chunk_ms"]) == (160, 480)
    assert long.metrics["audio_s"] == pytest.approx(offline.metrics["audio_s"])
    assert long.metrics["latency_per"] == "batch of chunks"
    assert sum(x["time"] for x in long.rows()) == pytest.approx(
        long.metrics["encode_s"] + long.metrics["search_s"]
    )


def test_a_bad_clip_fails_alone_and_the_batch_size_changes_nothing(models, manifest, tmp_path):
    soundfile.write(tmp_path / "nan.wav", [0.1] * 20_000 + [np.nan], 16_000, "FLOAT")
    soundfile.write(tmp_path / "empty.wav", [], 16_000)
    with manifest.open("a") as file:
        for name in "nan", "empty", "absent":
            print(json.dumps({"audio_filepath": f"{name}.wav", "text": "a"}), file=file)
        stretch = {"audio_filepath": "clip2.wav", "offset": 0.5, "duration": 1, "text": "a"}
        print(json.dumps(stretch), file=file)
    found = []
    for size in 1, 4:
        recognizer = BareRecognizer(models["parakeet_tdt"], batch_size=size)
        run = asrdecode.run(
            recognizer, manifest, tmp_path / "out", streaming=Streaming(chunk_ms=400)
        )
        found.append([(row["pred_text"], row["error"], row["duration"]) for row in run.rows()])
    assert found[0] == found[1] and run.metrics["failed"] == 3 and found[0][-1][1:] == (None, 1)
    for (_, error, _), cause in zip(found[0][3:], ["NaN", "no audio", "No such"], strict=False):
        assert cause in error


def test_delays_run_from_a_words_end_to_when_it_stands_and_when_it_is_final():
    def words(*pairs):
        return [Word(text, end - 0.2, end, 1) for text, end in pairs]

    delays = Delays()
    display = Display(delays)
    display.update([], words(("I", 0.5), ("scr", 1)), 1, silence=False)
    display.update([], words(("I", 0.5), ("scream", 1.2)), 2, silence=False)  # only longer
    display.update(words(("Ice", 0.7)), words(("cream", 1.2)), 3, silence=False)  # revised
    display.update(words(("cream.", 1.2)), [], 4, silence=True)
    assert list(delays.seconds["emission"]) == pytest.approx([2.3, 1.8])
    assert list(delays.seconds["final"]) == pytest.approx([2.3, 2.8])
    metrics = delays.metrics()
    assert (metrics["endpoints"], metrics["endpoint_delay_p50_ms"]) == (1, pytest.approx(2800))
    assert metrics["revision_rate"] == pytest.approx(100 / 3)
    assert metrics["unstable_word_ratio"] == 1.5  # scr, I and scream, for two final words
    assert display.times == [(3, 3), (3, 4)]
