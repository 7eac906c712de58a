"""Cutting recordings, joining their results, and subtitles."""

import re
import tracemalloc
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import scripted
import soundfile
import soxr
from scripted import Attention, hiss, says, speech

import asrdecode
from asrdecode import Greedy, Recognizer, SequentialWindows, VadSegments, WhisperFallback, Word
from asrdecode.data.audio import load_audio
from asrdecode.data.voice import FRAME_SECONDS, voice_in, without_clicks
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.cuts import cut_at_pauses
from asrdecode.decoding.longform.capitals import without_stray_capitals
from asrdecode.models.whisper.decoder import whole_segments
from asrdecode.text.scripts import join_words

RATE = 16_000


def pieces(utterance, seconds, **settings):
    return next(VadSegments(**settings).cut(Clip(0, utterance, seconds, None), Attention(None)))


@pytest.mark.parametrize("seed", range(20))
def test_pieces_fit_never_overlap_and_cover_every_voiced_frame(seed):
    draw = np.random.default_rng(seed)
    runs = draw.integers(1, draw.choice([20, 300, 2000]), 12)
    voice = np.repeat(draw.choice([0.0, 0.1, 0.9, 1.0], 12), runs)
    longest, skip = draw.uniform(1, 30), draw.uniform(1, 3)
    stretches = VadSegments(skip_seconds=skip)._around(voice >= 0.3)
    cut_costs, frames = draw.random(len(voice)), int(longest / FRAME_SECONDS)
    spans = [span for ends in stretches for span in cut_at_pauses(cut_costs, *ends, frames)]
    covered = np.zeros(len(voice), int)
    for start, end in spans:
        assert 0 < (end - start) * FRAME_SECONDS <= longest
        covered[start:end] += 1
    assert covered.max(initial=0) <= 1 and covered[voice > 0.3].all()


def test_cuts_fall_in_pauses_and_long_silences_are_left_out():
    clips = [load_audio(clip, RATE) for clip in asrdecode.read_manifest(scripted.DEMO)]
    gaps = [np.zeros(RATE * (20 if at == 5 else 1), np.float32) for at in range(len(clips))]
    samples = np.concatenate([part for pair in zip(clips, gaps, strict=True) for part in pair])
    found = pieces(asrdecode.Utterance("talk", samples), len(samples) / RATE, max_seconds=10)
    assert len(found) > 4 and sum(each.seconds for each in found) < len(samples) / RATE - 18
    for each in found[1:]:
        at = round(each.start * RATE)
        assert np.abs(samples[at - 800 : at + 800]).max() < 0.01
    kept = np.concatenate([each.utterance.audio for each in found])
    assert np.square(kept).sum() == pytest.approx(np.square(samples).sum())


@pytest.mark.parametrize("rate", [8000, 44_100])
def test_a_stretch_of_a_file_is_cut_like_its_samples(tmp_path, rate):

    samples = speech(80).audio
    soundfile.write(tmp_path / "talk.flac", soxr.resample(samples, RATE, rate) * 0.9, rate)
    utterance = asrdecode.Utterance("talk", tmp_path / "talk.flac", offset=7.5, duration=70.01)
    found = pieces(utterance, 70.01, threshold=0)
    assert sum(each.seconds for each in found) == pytest.approx(70.01, abs=FRAME_SECONDS / 2)
    joined = np.concatenate([load_audio(each.utterance, RATE) for each in found])[: 70 * RATE]
    assert np.corrcoef(joined[:RATE], samples[120_000:][:RATE])[0, 1] > 0.9
    assert abs(len(joined) - 70 * RATE) < FRAME_SECONDS * RATE


def test_every_model_decodes_a_recording_as_its_pieces_in_order(model):
    method, recording = VadSegments(above_seconds=5, max_seconds=4, recuts=0), speech(12)
    recognizer = Recognizer(model, Greedy(), long_audio=method, language="en")
    whole, short = recognizer.transcribe_all([recording, speech(1)])
    found = pieces(recording, 12, max_seconds=4)
    apart = recognizer.transcribe_all([each.utterance for each in found])
    assert whole.text == " ".join(filter(None, (each.text for each in apart))) != ""
    starts = [x.start + word.start for x, y in zip(found, apart, strict=True) for word in y.words]
    assert [word.start for word in whole.words] == pytest.approx(starts, abs=1e-3)
    assert whole.nbest[0].score == pytest.approx(sum(x.nbest[0].score for x in apart), abs=0.01)
    assert (whole.duration, short.text) == (12, recognizer.transcribe(speech(1)).text)


def test_a_recordings_nbest_list_gives_up_least_score_first():
    def script(written):
        return {"end": 0.99} if written else {"a": 0.6, "b": 0.3, "c": 0.01}

    search, method = asrdecode.Beam(nbest=4), VadSegments(recuts=0)
    found = Recognizer(Attention(script), search, long_audio=method).transcribe(speech(31)).nbest
    assert [sorted(each.text.split()) for each in found] == [[*"aa"], [*"ab"], [*"ab"], [*"bb"]]


def test_the_language_is_detected_for_each_piece():
    class Detects(Attention):
        detects_language = True

        def decoder(self, encoded, prompts):
            decoder = super().decoder(encoded, prompts)
            decoder.languages = [prompt.language or "de" for prompt in prompts]
            return decoder

    model = Detects(says("a"))
    result = Recognizer(model, long_audio=VadSegments(recuts=0)).transcribe(speech(70))
    assert result.language == "de"
    assert [x.language for x in model.prompts] == [None] * len(result.pieces)


def tones(*pitches, each):
    times = np.arange(round(each * RATE)) / RATE
    return np.concatenate([0.2 * np.sin(2 * np.pi * pitch * times) for pitch in pitches])


def tune(seconds):
    return tones(*[200, 600, 1800, 900] * seconds, each=0.25)


@pytest.mark.parametrize(
    "samples", [hiss(70).audio, tones(50, each=70), np.zeros(70 * RATE)], ids=["hiss", "hum", "0"]
)
def test_a_recording_of_steady_sound_is_not_even_encoded(samples):
    model = Attention(says("a"))
    result = Recognizer(model).transcribe(samples)
    assert (result.text, result.flags, result.gaps) == ("", ("no_speech",), ())
    assert model.encoded_clips == 0


def test_sound_without_a_voice_is_tried_and_is_a_gap_if_it_gives_no_text():
    samples = np.concatenate([np.zeros(30 * RATE), tune(10), np.zeros(30 * RATE)])
    sung = Recognizer(Attention(says("a"), no_speech=0.01)).transcribe(samples)
    assert sung.text == "a" and sung.pieces == (pytest.approx((29.5, 40.5), abs=0.4),)
    played = Recognizer(Attention(says("a"), no_speech=0.9)).transcribe(samples)
    assert (played.text, played.flags) == ("", ("no_speech",))
    assert played.gaps == (pytest.approx((30, 40), abs=0.2),)


@pytest.mark.parametrize(("can_loop", "starts"), [(True, [0]), (False, [0, 9.7])])
def test_music_is_parted_from_speech_for_a_model_that_spells_out_any_sound(can_loop, starts):
    model, samples = Attention(None), np.concatenate([tune(10), speech(4).audio])
    model.can_loop = can_loop
    clips = next(VadSegments().cut(Clip(0, asrdecode.Utterance("talk", samples), 14), model))
    assert [clip.start for clip in clips] == pytest.approx(starts, abs=0.5)


def loud_quiet_loud():
    """Give three sentences, the second 40 dB down, and the times at which they start."""
    said = [load_audio(clip, RATE) for clip in asrdecode.read_manifest(scripted.DEMO)][:3]
    parts = [np.pad(part, 4000) * gain for part, gain in zip(said, [1, 0.01, 1], strict=True)]
    starts = np.cumsum([0, *map(len, parts[:-1])]) / RATE
    return asrdecode.Utterance("talk", np.concatenate(parts)), starts.tolist()


def test_a_sentence_40_db_down_is_heard_and_gets_a_piece_of_its_own():
    talk, starts = loud_quiet_loud()
    clips = pieces(talk, len(talk.audio) / RATE)
    assert [clip.start for clip in clips] == pytest.approx(starts, abs=0.6)
    assert clips[1].voice.mean() > 0.5


def test_a_short_clip_is_parted_by_level_unless_its_text_is_sure_and_whole():
    talk, starts = loud_quiet_loud()
    parted = Recognizer(Attention(says("a", 0.8)), Greedy()).transcribe(talk)
    assert parted.text == "a a a"
    assert [start for start, _ in parted.pieces] == pytest.approx(starts, abs=0.6)
    sure = Recognizer(Attention(says("a b c d e no six stop", 0.999)), Greedy()).transcribe(talk)
    level = Recognizer(Attention(says("a", 0.8)), Greedy()).transcribe(speech(9))
    assert len(sure.attempts) == len(level.attempts) == 1


def test_a_click_hides_no_quiet_speech():
    quiet = speech(8).audio * 0.005
    clicked = quiet.copy()
    clicked[4 * RATE : 4 * RATE + 40] = 0.9
    assert (voice_in(clicked) > 0.5).sum() >= 0.95 * (voice_in(quiet) > 0.5).sum() > 100
    assert without_clicks(clicked).max() < 0.05 and (without_clicks(quiet) == quiet).all()


def test_memory_does_not_grow_with_a_files_length(tmp_path):
    def peak(minutes):
        soundfile.write(tmp_path / "long.wav", np.tile(minute, minutes), RATE)
        tracemalloc.start()
        recognizer.transcribe(tmp_path / "long.wav")
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    minute, recognizer = speech(61).audio, Recognizer(Attention(says("a")), Greedy())
    recognizer.transcribe(minute)
    assert peak(10) < 1.3 * peak(2)


def test_a_run_and_a_calibration_take_long_rows(tmp_path):
    soundfile.write(tmp_path / "long.wav", speech(45).audio, RATE)
    (tmp_path / "set.jsonl").write_text('{"audio_filepath": "long.wav", "text": "a a a"}')
    scorers, method = {"length": asrdecode.LengthBonus(0.1)}, VadSegments(recuts=0)
    recognizer = Recognizer(Attention(says("a")), scorers=scorers, long_audio=method)
    run = asrdecode.run(recognizer, tmp_path / "set.jsonl", tmp_path / "out")
    assert (run.metrics["failed"], run.metrics["audio_s"]) == (0, 45)
    found = asrdecode.calibrate(recognizer, tmp_path / "set.jsonl", grid={"weight": [0.1]})
    assert found.trials[1].metrics["wer"] == run.metrics["wer"] < 100


@pytest.mark.parametrize(
    ("tokens", "kept"),
    [
        ([], 0),
        ([10, 1, 2], 3),
        ([10, 1, 11], 3),
        ([10, 1, 11, 11, 2, 12], 6),
        ([10, 1, 11, 11], 4),
        ([10, 1, 11, 11, 2, 12, 12, 3, 4], 7),
    ],
)
def test_a_segment_that_is_left_open_goes_to_the_next_window(tokens, kept):
    assert whole_segments(tokens, 10) == kept


class Windowed(Attention):
    """The timestamp <1> is at 20 s."""

    writes_timestamps, first_timestamp, frame_seconds = True, scripted.FIRST_TIMESTAMP, 20.0


def test_windows_follow_timestamps_and_carry_earlier_text():
    scripts = {30: says("<0> a b <1> <1> c"), 25: says("<0> d <1>")}
    for conditioned, lengths in (True, [0, 4, 8]), (False, [0, 0, 0]):
        model = Windowed(scripts, timestamps=True)
        method = SequentialWindows(condition_on_earlier=conditioned)
        assert Recognizer(model, long_audio=method).transcribe(speech(65)).text == "a b a b d"
        assert [len(prompt.earlier) for prompt in model.prompts] == lengths


@pytest.mark.parametrize(("when", "lengths"), [("after", [0, 3, 3, 0]), ("retry", [0, 3, 0, 3])])
def test_a_hot_attempt_drops_earlier_text(when, lengths):
    class Wavering(Windowed):  # unsure of the second window, until it is retried
        def script_for(self, seconds):
            return says("<0> a <1>", 0.3 if len(self.prompts) == 2 else 0.9999)

    model = Wavering(None, timestamps=True)
    fallback = WhisperFallback(temperatures=[0, 0.6], drop_earlier=when)
    Recognizer(model, Greedy(), fallback=fallback, long_audio=SequentialWindows()).transcribe(
        speech(85)
    )
    assert [min(len(prompt.earlier), 3) for prompt in model.prompts] == lengths


def test_scripts_without_spaces_get_none_at_a_seam():
    assert join_words(["你好。", "", "世界", "ok", "then", "好"]) == "你好。世界 ok then 好"


def timed(*words, duration=4000):
    best = asrdecode.Hypothesis("", tuple(Word(*word, 1) for word in words), (), {})
    return asrdecode.Result("talk", (best,), duration)


def test_srt_and_vtt_as_players_read_them():
    result = timed(
        ("Fish", 0.5, 0.9), ("&", 1, 1.1), ("<chips>.", 1.2, 2), ("-->", 3599.9996, 3600.2)
    )
    assert asrdecode.subtitles(result, "srt") == (
        "1\n00:00:00,500 --> 00:00:02,000\nFish & <chips>.\n\n"
        "2\n01:00:00,000 --> 01:00:01,000\n->\n"
    )
    assert asrdecode.subtitles(result, "vtt") == (
        "WEBVTT\n\n00:00:00.500 --> 00:00:02.000\nFish &amp; &lt;chips&gt;.\n\n"
        "01:00:00.000 --> 01:00:01.000\n--&gt;\n"
    )
    assert [asrdecode.subtitles(timed(), form) for form in ("srt", "vtt")] == ["", "WEBVTT\n"]


@pytest.mark.parametrize("seed", range(10))
def test_cues_hold_every_word_once_in_short_lines_and_never_overlap(seed):
    draw = np.random.default_rng(seed)
    starts = np.cumsum(draw.choice([0, 0, 0, 0.3, 0.3, 2], 200) * (seed > 0))
    texts = ["x" * size + draw.choice(["", "", "."]) for size in draw.integers(1, 14, 200)]
    srt = asrdecode.subtitles(timed(*zip(texts, starts, starts + 0.4, strict=True)))
    cues = [block.splitlines() for block in srt.split("\n\n")]
    assert " ".join(line for cue in cues for line in cue[2:]).split() == texts
    assert all(len(cue) <= 4 and max(map(len, cue[2:])) <= 42 for cue in cues)
    times = [cue[1].split(" --> ") for cue in cues]
    assert all(start < end for start, end in times)
    assert all(before[1] <= after[0] for before, after in pairwise(times))


def test_a_cue_ends_at_a_sentence_but_not_at_a_title():
    words = ["Good", "day.", "Ask", "old", "Mrs.", "Hale."]
    srt = asrdecode.subtitles(timed(*((x, at * 0.6, at * 0.6 + 0.5) for at, x in enumerate(words))))
    assert [cue.splitlines()[2] for cue in srt.split("\n\n")] == ["Good day.", "Ask old Mrs. Hale."]


def cues_of(text, pause_before=None):
    starts = np.cumsum([0.35 + 1.1 * (word == pause_before) for word in text.split()])
    srt = asrdecode.subtitles(timed(*zip(text.split(), starts, starts + 0.3, strict=True)))
    return [" ".join(cue.splitlines()[2:]) for cue in srt.split("\n\n")]


@pytest.mark.parametrize(
    "cues",
    [
        ["The morning ferry leaves at 9 a.m. every day of the week."],
        ["We went to see Prof. Hale and J. Smith."],
        ["This is for her brother Bob.", "We also need a snake."],
        ["- The train leaves early.", "- Nobody could say why."],
        ["Il a dit : « tout va bien ! »", "Et puis il est parti ?"],
        [
            "Revenue grew by a tenth in all our regions,",
            "which is more than it did in the last year.",
        ],
    ],
)
def test_cues_end_where_a_reader_would_pause(cues):
    assert cues_of(" ".join(cues)) == cues


def test_no_word_is_stranded_by_a_full_cue():
    cues = cues_of(
        "Revenue grew by a tenth in all our regions and more than it ever did in the last year."
    )
    assert len(cues) == 2 and min(map(len, cues)) > 25


def test_a_pause_ends_a_cue_without_any_punctuation():
    assert cues_of("SO WE WENT HOME AND THEN IT RAINED", "AND") == [
        "SO WE WENT HOME",
        "AND THEN IT RAINED",
    ]


def test_markup_stays_text_in_srt():
    [cue] = cues_of("write <b> or {\\an8} here")
    assert "<b>" not in cue and "{\\" not in cue
    assert cue.replace("\u2060", "") == "write <b> or {\\an8} here"


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (["It was produced, molded and", "Produced here."], "produced"),
        (["It was molded and", "Sold here."], "sold"),
        (["It was molded.", "Sold here."], "Sold"),
        (["It was for Sold and", "Sold came."], "Sold"),
        (["It was molded and", "Bob came."], "Bob"),
        (["It was molded and", "I came."], "I"),
        (["It was new in", "New York."], "New"),
    ],
)
def test_a_piece_that_goes_on_a_sentence_loses_its_capital_unless_that_is_a_names(pieces, expected):
    model = SimpleNamespace(tokenize=lambda word: [1] if word in ("sold", "Bob", "i") else [2, 3])
    texts, cut = " ".join(pieces).split(), len(pieces[0].split())
    words = tuple(Word(text, at, at + 1, 1) for at, text in enumerate(texts))
    best = asrdecode.Hypothesis(" ".join(texts), words, (), {})
    result = asrdecode.Result("talk", (best,), pieces=((0, cut), (cut, len(texts))))
    mended = without_stray_capitals(result, model)
    assert mended.text.split()[cut] == mended.words[cut].text == expected


def test_a_long_file_that_is_cut_short_says_so(tmp_path, caplog):
    path = tmp_path / "talk.mp3"
    soundfile.write(path, speech(70).audio, RATE)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 30 < Recognizer(Attention(says("a"))).transcribe(path).duration < 40
    assert "talk.mp3 is damaged or cut short at 3" in caplog.text


def test_transcribe_writes_subtitles(cli, checkpoints, manifest, tmp_path):
    model = [f"model.checkpoint={checkpoints['wav2vec2']}", "guard=none"]
    alone = cli("transcribe", "clip0.wav", *model, "format=srt").out
    assert re.match(r"1\n00:00:00,\d{3} --> 00:00:01,\d{3}\n\w", alone)
    files = ["clip0.wav", "clip2.wav"]
    assert cli("transcribe", *files, *model, "format=srt", "output_dir=subs").out == ""
    assert (tmp_path / "subs" / "clip0.srt").read_text() == alone
    assert (tmp_path / "subs" / "clip2.srt").exists()
    assert "add output_dir" in cli("transcribe", *files, *model, "format=vtt", fails=True).err
    clash = cli("transcribe", "clip0.wav", "x/clip0.mp3", *model, "output_dir=subs", fails=True).err
    assert "would both be written to" in clash
