"""Streams of an attention model."""

import numpy as np
import playback
import pytest
import tiny
from bare import BareRecognizer

import asrdecode
from asrdecode import Beam, Recognizer
from asrdecode.data import voice
from asrdecode.decoding.streaming import growing


@pytest.fixture
def voiced(monkeypatch):
    """Noise counts as speech."""
    monkeypatch.setattr(growing, "has_voice", lambda clip: clip.audio.any())
    monkeypatch.setattr(growing.GrowingClip, "_silence", lambda self: 0.0)


@pytest.mark.parametrize("family", ["whisper", "canary", "cohere"])
def test_one_chunk_gives_the_offline_transcript(models, family, voiced):
    recognizer, samples = BareRecognizer(models[family], Beam(max_tokens=8)), tiny.noise(1.3)
    [update] = playback.play(recognizer, samples)
    assert tiny.ids(update.final) == tiny.ids(recognizer.transcribe(samples).nbest[0])
    assert update.endpoint == "end"


@pytest.mark.parametrize("clear_ms", [100, None])
def test_feeding_sizes_change_nothing_and_times_run_forwards(models, clear_ms, voiced):
    recognizer, samples = BareRecognizer(models["whisper"]), tiny.noise(3.1)
    whole, dripped = (
        playback.play(recognizer, samples, sizes, chunk_ms=500, left_ms=500, clear_ms=clear_ms)
        for sizes in ([10**6], [700, 9000])
    )
    assert whole == dripped
    starts = [token.start for token in playback.whole(whole).tokens]
    assert starts and starts == sorted(starts)


def test_silence_is_not_decoded_and_the_buffer_stays_short(models, monkeypatch):
    monkeypatch.setattr(models["whisper"], "encode", None)
    settings = asrdecode.Streaming(chunk_ms=500, endpointing=False, left_ms=500)
    stream = asrdecode.Streamer(Recognizer(models["whisper"]), settings).open()
    updates = []
    for _ in range(140):
        updates += stream.feed(np.zeros(8000, np.float32))
        assert len(stream._track.window.wave) <= 32_000
        assert sum(map(len, stream._buffer.pieces)) <= 32 * 16_000  # which a gap could lie in
    assert not playback.whole(updates + stream.finish()).text


def test_the_guard_decides_on_an_opening_of_guessed_words(models, voiced):
    class Trusting(asrdecode.AudioGuard):
        def is_silent(self, evidence):
            return False

    def last_update(guard):
        recognizer = Recognizer(models["whisper"], Beam(max_tokens=4), guard=guard)
        return playback.play(recognizer, tiny.noise(1.3))[-1]

    dropped, bare = last_update(asrdecode.AudioGuard()), last_update(None)
    assert (dropped.final.text, dropped.flags) == ("", ("no_speech",))
    assert bare.final.text and max(word.acoustic_prob for word in bare.final.words) < 0.5
    for guard in Trusting(), asrdecode.AudioGuard(no_speech=False):
        assert last_update(guard).final.text == bare.final.text


def test_a_voice_that_gets_no_words_is_a_gap(models, voiced, monkeypatch):
    class Deaf(asrdecode.AudioGuard):
        def is_silent(self, evidence):
            return True

    monkeypatch.setattr(voice, "_heard", lambda framed, frames: np.ones(len(framed[:frames])))
    recognizer = Recognizer(models["whisper"], Beam(max_tokens=4), guard=Deaf())
    *_, last = playback.play(recognizer, tiny.noise(3.2))
    assert (last.gaps, last.flags) == (((0, 3.2),), ("no_speech", "no_text"))


def test_a_grammar_is_refused(models):
    with pytest.raises(asrdecode.InputError, match="a grammar in a stream works with ctc and"):
        asrdecode.Streamer(Recognizer(models["whisper"], grammar=asrdecode.Grammar("a")))


@pytest.mark.weights
def test_whisper_streams_no_words_for_music(shared_data):
    from asrdecode.data.audio import load_audio

    clips = asrdecode.read_manifest(shared_data / "nonspeech" / "manifest.jsonl")
    [music] = (clip for clip in clips if clip.id == "music-cold_day-2")
    model = asrdecode.load_model("openai/whisper-base", device="cpu")
    recognizer = Recognizer(model, language="en")
    assert not playback.whole(playback.play(recognizer, load_audio(music, 16_000))).text


@pytest.mark.weights
def test_whisper_streams_a_chapter_about_as_well_as_it_decodes_it(shared_data):
    from rapidfuzz.distance import Levenshtein

    from asrdecode.data.audio import load_audio
    from asrdecode.text.normalizers import basic

    chapter = next(iter(asrdecode.read_manifest(shared_data / "chapters" / "manifest.jsonl")))
    samples = load_audio(chapter, 16_000)[: 40 * 16_000]
    model = asrdecode.load_model("openai/whisper-tiny", device="cpu")
    recognizer = Recognizer(model, language="en")
    updates = playback.play(recognizer, samples)
    live, offline = (
        basic(x.text).split() for x in (playback.whole(updates), recognizer.transcribe(samples))
    )
    assert Levenshtein.distance(live, offline) < 0.15 * len(offline)
    delays = [x.seconds - word.end for x in updates for word in x.final.words]
    assert np.median(delays) < 3
