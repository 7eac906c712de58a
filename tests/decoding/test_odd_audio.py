"""Audio as people bring it, through every family."""

import numpy as np
import pytest
import soundfile
import soxr
import tiny
from scripted import speech

import asrdecode
from asrdecode import AudioGuard, Beam, InputError, Recognizer

SOUND = tiny.noise(1)
ODD = {
    "one sample": (SOUND[:1], 16_000),
    "3 ms": (SOUND[:48], 16_000),
    "silent": (0 * SOUND, 16_000),
    "clipped": (np.clip(50 * SOUND, -1, 1), 16_000),
    "unscaled": (32_768 * SOUND, 16_000),
    "8 kHz": (soxr.resample(SOUND, 16_000, 8000), 8000),
    "48 kHz": (soxr.resample(SOUND, 16_000, 48_000), 48_000),
    "mono": (SOUND, 16_000),
    "stereo": (np.stack([2 * SOUND, 0 * SOUND], 1), 16_000),
}
BAD = {"holds no audio": SOUND[:0], "NaN": np.append(SOUND, np.nan), "infinite": SOUND + np.inf}


def saved(path, samples, rate=16_000):
    soundfile.write(path, samples, rate, "FLOAT")
    return path


def test_odd_clips_decode_and_bad_ones_fail_alone(model, tmp_path):
    odd = [saved(tmp_path / f"{name}.wav", *audio) for name, audio in ODD.items()]
    bad = [saved(tmp_path / f"{at}.wav", samples) for at, samples in enumerate(BAD.values())]
    recognizer = Recognizer(model, Beam(beam_size=2), guard=AudioGuard(no_speech=False))
    results = dict(zip([*ODD, *BAD], recognizer.transcribe_all(odd + bad), strict=True))

    for name, (samples, rate) in ODD.items():
        result = results[name]
        assert result.error is None and result.duration == pytest.approx(len(samples) / rate)
        assert np.isfinite(result.nbest[0].score), name
        assert all(0 <= word.start <= word.end <= result.duration for word in result.words), name
    assert results["stereo"].text == results["mono"].text
    for cause, path in zip(BAD, bad, strict=True):
        assert str(path) in results[cause].error and cause in results[cause].error


def test_a_file_of_no_bytes_is_named(models, tmp_path):
    (path := tmp_path / "empty.wav").touch()
    with pytest.raises(InputError, match="empty.wav: not readable as audio"):
        Recognizer(models["wav2vec2"]).transcribe(path)


def test_a_clip_past_the_limit_is_refused_from_its_header(cli, tmp_path):
    saved(tmp_path / "long.wav", np.zeros(49 * 3600), rate=1)
    error = cli("transcribe", "long.wav", "model.checkpoint=./never-loaded", fails=True).err
    assert "long.wav: a clip may be 48 hours long, and this one claims 49" in error


def test_a_click_does_not_reach_the_model_and_speech_does_as_it_is(models):
    quiet = speech(3).audio / 100
    clicked = np.concatenate([quiet, np.ones(3, np.float32), quiet])
    heard, untouched = (
        models["whisper"].read_clip(asrdecode.Utterance("clip", x)) for x in (clicked, quiet)
    )
    assert heard.abs().max() < 0.1 and np.array_equal(untouched, quiet)


def test_quiet_speech_on_a_drifting_offset_is_no_click(models):
    quiet = speech(3).audio / 1000
    drifting = quiet + np.linspace(-0.2, 0.2, len(quiet), dtype=np.float32)
    heard = models["whisper"].read_clip(asrdecode.Utterance("clip", drifting))
    assert np.array_equal(heard, drifting)
