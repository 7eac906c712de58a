"""Word times for a known transcript."""

import json

import numpy as np
import playback
import pytest
import soundfile
import tiny

import asrdecode
from asrdecode import Recognizer, align_transcript
from asrdecode.alignment import transcript as alignment

PIECES = (" ask", " ann", " for", " twenty", " two", " trees", " now", "")


@pytest.fixture
def on_frames(monkeypatch):
    """These models' audio names rows, and has no sounds whose changes mean anything."""
    monkeypatch.setattr(alignment, "with_sharper_starts", lambda words, *_: words)


def test_a_start_moves_to_where_the_sound_changes():
    times = np.arange(16_000) / 16_000
    samples = np.sin(2 * np.pi * np.where(times < 0.5, 300, 3000) * times)
    words = [asrdecode.Word("a", 0.2, 0.47, 1), asrdecode.Word("b", 0.47, 0.9, 1)]
    first, second = alignment.with_sharper_starts(words, samples, 0.02)
    assert first.end == second.start == pytest.approx(0.5, abs=0.012)


def aligned(kind, text, rows=(7, 0, 7, 1, 2, 7, 3, 4, 5, 7)):
    search = asrdecode.Beam(max_symbols=1)
    recognizer = Recognizer(playback.speller(kind, PIECES), search)
    return align_transcript(recognizer, playback.audio(rows), text)


@pytest.mark.parametrize("kind", ["ctc", "rnnt", "tdt"])
def test_words_keep_their_spelling_and_a_numeral_takes_its_spoken_time(kind, on_frames):
    result = aligned(kind, '"Ask Ann" for 22 trees!')
    assert [(x.text, x.start, x.end) for x in result.words] == [
        ('"Ask', 0.1, 0.2),
        ('Ann"', 0.3, 0.4),
        ("for", 0.4, 0.5),
        ("22", 0.6, 0.8),
        ("trees!", 0.8, 0.9),
    ]
    assert result.flags == ()


@pytest.mark.parametrize("kind", ["ctc", "rnnt", "tdt"])
def test_a_word_that_was_not_said_is_flagged_and_moves_no_other(kind, on_frames):
    result = aligned(kind, "ask now ann for twenty two trees")
    assert [x.text for x in result.words if not x.said] == ["now"]
    assert [x.start for x in result.words if x.said] == [0.1, 0.3, 0.4, 0.6, 0.7, 0.8]
    assert result.flags == ("not_said",)


def test_speech_that_the_transcript_leaves_out_moves_nothing(on_frames):
    assert [x.start for x in aligned("ctc", "ask trees").words] == [0.1, 0.8]


def test_every_family_gives_each_word_a_time_in_order(model):
    words = align_transcript(Recognizer(model), tiny.noise(1.9), "The tall tree.").words
    assert [word.text for word in words] == ["The", "tall", "tree."]
    times = [time for word in words for time in (word.start, word.end)]
    assert times == sorted(times) and times[-1] <= 1.9


def test_the_bias_of_a_model_comes_off_its_words_and_not_its_tokens():
    model = playback.speller("ctc", PIECES)
    model.time_bias = 0.05, -0.03
    best = Recognizer(model).transcribe(playback.audio([0, 7, 7, 1, 2, 7])).nbest[0]
    assert [(x.start, x.end) for x in best.words] == [(0, 0.13), (0.25, 0.35), (0.35, 0.53)]
    assert [x.start for x in best.tokens] == [0, 0.3, 0.4]


def test_the_command_writes_each_format(cli, wav2vec2, tmp_path):
    soundfile.write(tmp_path / "talk.wav", tiny.noise(1.9), 16_000)
    (tmp_path / "talk.txt").write_text('The "tall"\ntree.\n')

    def written(form):
        return cli("align", "talk.wav", "text=talk.txt", *wav2vec2, f"format={form}").out

    words = json.loads(written("json"))["words"]
    assert [x["text"] for x in words] == ["The", '"tall"', "tree."]
    assert all("said" in word for word in words)
    lines = [line.split() for line in written("ctm").splitlines()]
    assert [(x[0], float(x[2]), x[4]) for x in lines] == [
        ("talk", x["start"], x["text"]) for x in words
    ]
    assert '""tall""' in written("textgrid")
    assert "tree." in written("srt")
