"""Streams of audio through real encoders' classes, and the streamer's interface."""

import numpy as np
import playback
import pytest
import soxr
import tiny
import torch
import toys
from bare import BareRecognizer
from fake_cuda import step_on_fake_cuda
from playback import play, whole

import asrdecode
from asrdecode import Beam, Greedy, InputError, Streamer, Streaming
from asrdecode.search.endpoints import Rules

STREAMABLE = ("wav2vec2", "parakeet_ctc", "parakeet_rnnt", "parakeet_tdt", "nemotron")
families = pytest.mark.parametrize("family", STREAMABLE)


@families
def test_the_pieces_in_which_audio_is_fed_change_nothing(models, family):
    graph = asrdecode.HotwordGraph(["the", "sing"])
    recognizer, samples = BareRecognizer(models[family], scorers={"graph": graph}), tiny.noise(2.1)
    settings = {"chunk_ms": 480, "left_ms": 500, "right_ms": 160}
    expected = play(recognizer, samples, **settings)
    assert whole(expected).text
    for sizes in [0, 37], np.random.default_rng(0).integers(1, 20_000, 9):
        assert play(recognizer, samples, sizes, **settings) == expected


@families
def test_a_clip_inside_one_chunk_streams_as_it_decodes_offline(models, family):
    recognizer = BareRecognizer(models[family])
    for samples in tiny.noise(1.3), tiny.noise(0.02):
        updates = play(recognizer, samples, chunk_ms=4800, endpointing=False, token_bonus=0)
        tiny.assert_same([[whole(updates)]], [recognizer.transcribe(samples).nbest])


@pytest.mark.parametrize("family", ["wav2vec2", "parakeet_ctc"])
@pytest.mark.parametrize(("left_ms", "right_ms"), [(400, 0), (0, 160), (0, 0)])
def test_a_sliding_buffer_gives_each_frame_once(models, family, left_ms, right_ms):
    model, samples = models[family], tiny.noise(2.03)
    [frames] = tiny.streamed_frames(
        model, [samples], chunk_ms=320, left_ms=left_ms, right_ms=right_ms
    )
    assert 0 <= len(frames) - int(model.encode([torch.from_numpy(samples)]).lengths) <= 1


def test_a_beam_has_a_flat_token_bonus_only_if_asked(models):
    def bonus(family, search=None, **settings):
        streamed = whole(play(BareRecognizer(models[family], search), tiny.noise(2), **settings))
        return streamed.parts.get("(stream)", 0) / len(streamed.tokens)

    assert bonus("parakeet_tdt", token_bonus=0.5) == pytest.approx(0.5)
    assert bonus("parakeet_ctc", token_bonus=2) == pytest.approx(2)
    assert (
        bonus("parakeet_tdt", Greedy(), token_bonus=2)
        == bonus("parakeet_ctc")
        == bonus("nemotron")
        == 0
    )


def test_a_sliding_buffers_frames_are_the_middle_of_its_window(models):
    model, samples = models["parakeet_tdt"], tiny.noise(3)
    [frames] = tiny.streamed_frames(model, [samples], chunk_ms=400, left_ms=800, right_ms=240)
    window = torch.from_numpy(samples[(15 - 10) * 1280 : (20 + 3) * 1280])
    torch.testing.assert_close(frames[15:20], model.encode([window]).frames[0, 10:15])


@pytest.mark.parametrize(("chunk_ms", "lookahead"), [(None, 5), (80, 0), (160, 1), (960, 5)])
def test_nemotron_in_chunks_matches_its_one_pass(checkpoints, models, chunk_ms, lookahead):
    one_pass = asrdecode.load_model(checkpoints["nemotron"], device="cpu", lookahead=lookahead)
    tiny.assert_chunks_match_one_pass(models["nemotron"], one_pass, chunk_ms)


def test_nemotron_waits_for_no_more_audio_than_its_chunk_needs(models):
    updates = play(BareRecognizer(models["nemotron"]), tiny.noise(1), endpointing=False)
    # The last of 6 frames starts at 0.4 s, and half a window of 32 ms lies past that.
    assert [x.seconds for x in updates] == pytest.approx([0.416, 0.896, 1])


@pytest.mark.parametrize(("asked", "given"), [(None, 480), (10, 80), (400, 320), (2000, 1920)])
def test_a_cache_aware_chunk_is_whole_chunks_of_a_trained_size(models, asked, given):
    assert Streamer(BareRecognizer(models["nemotron"]), Streaming(chunk_ms=asked)).chunk_ms == given


def test_an_untrained_lookahead_is_refused(checkpoints):
    with pytest.raises(InputError, match="trained with, 5, 1, 0 frames, not 3"):
        asrdecode.load_model(checkpoints["nemotron"], lookahead=3)


def test_audio_at_another_rate_is_resampled_as_it_comes(models):
    recognizer, phone = BareRecognizer(models["nemotron"]), tiny.noise(1)  # 2 s at 8 kHz
    stream = Streamer(recognizer, Streaming(endpointing=False)).open(sample_rate=8000)
    updates = [x for piece in np.array_split(phone, 23) for x in stream.feed(piece)]
    offline = recognizer.transcribe(soxr.resample(phone, 8000, 16_000))
    tiny.assert_same([[whole(updates + stream.finish())]], [offline.nbest])


def test_a_caller_may_reuse_its_buffer(models):
    recognizer, samples = BareRecognizer(models["parakeet_ctc"]), tiny.noise(1)
    stream, reused = Streamer(recognizer).open(), np.empty(4000, np.float32)
    for piece in samples.reshape(4, -1):
        reused[:] = piece
        stream.feed(reused)
    assert stream.finish() == play(recognizer, samples)


@families
def test_a_stream_without_audio_ends_empty(models, family):
    [update] = Streamer(BareRecognizer(models[family])).open("quiet").finish()
    assert (update.id, update.final.text, update.endpoint, update.seconds) == (
        "quiet",
        "",
        "end",
        0,
    )


def test_a_tail_of_silence_lets_the_last_endpoint_come():
    model = playback.random_model("ctc")  # whose row 0 is silence
    updates = play(BareRecognizer(model), playback.audio([7, 8, 9]), tail_ms=2000)
    assert [x.endpoint for x in updates] == ["silence", "end"]


def test_blocks_may_have_channels_as_a_sound_card_gives_them(models):
    recognizer, samples = BareRecognizer(models["parakeet_ctc"]), tiny.noise(1)
    for block in samples[:, None], np.stack([2 * samples, 0 * samples], 1):
        assert play(recognizer, block) == play(recognizer, samples)
    with pytest.raises(InputError, match="takes a recogniser"):
        Streamer(recognizer.model)


def test_a_refused_feed_changes_no_stream(models):
    recognizer, samples = BareRecognizer(models["parakeet_ctc"]), tiny.noise(1)
    streamer = Streamer(recognizer)
    good, other = streamer.open(), streamer.open()
    for bad, message in [
        (np.zeros(5, np.int32), "stream-2: .* 16-bit integers, not int32"),
        (np.zeros((2, 500)), "one channel"),
        (np.array([np.nan]), "stream-2: some samples are NaN"),
    ]:
        with pytest.raises(InputError, match=message):
            streamer.feed({good: samples, other: bad})
    assert good.feed(samples) + good.finish() == play(recognizer, samples)
    with pytest.raises(InputError, match="has finished"):
        good.feed(samples)
    with pytest.raises(InputError, match="not a stream of this streamer"):
        Streamer(recognizer).feed({other: samples})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": "taken"}, "'taken' is open already"),
        ({"hotwords": "Ann"}, "a list of phrases"),
        ({"hotwords": ["Ann :x"]}, "the weight 'x' is not a number"),
        ({"sample_rate": 16}, "sample_rate must be at least"),
    ],
)
def test_a_bad_stream_is_refused(models, options, message):
    streamer = Streamer(BareRecognizer(models["wav2vec2"]))
    taken = streamer.open("taken")
    with pytest.raises(InputError, match=message):
        streamer.open(**options)
    assert taken.finish()


def test_a_list_that_no_scorer_reads_is_not_dropped_in_silence(models):
    with pytest.raises(InputError, match="needs a HotwordGraph"):
        Streamer(BareRecognizer(models["wav2vec2"])).open(hotwords=["Ann"])


@pytest.mark.parametrize(
    ("family", "options", "settings", "message"),
    [
        ("wav2vec2", {"fallback": asrdecode.Escalate()}, {}, "use fallback=none"),
        ("wav2vec2", {"search": Beam(nbest=2)}, {}, "use search.nbest=1"),
        ("wav2vec2", {}, {"chunk_ms": 0}, "stream.chunk_ms must be at least 10"),
        ("wav2vec2", {}, {"right_ms": None}, "stream.right_ms must be a number"),
        ("wav2vec2", {}, {"chunk_ms": 115_000}, "make 127 s, and .* takes 120 s at once"),
        (
            "canary",
            {"search": Beam(blank_penalty=1)},
            {},
            "blank_penalty works with ctc and transducer models, and Canary",
        ),
    ],
)
def test_what_cannot_stream_is_refused(models, family, options, settings, message):
    with pytest.raises(InputError, match=message):
        Streamer(BareRecognizer(models[family], **options), Streaming(**settings))


@pytest.mark.parametrize("family", ["parakeet_ctc", "parakeet_tdt"])
@pytest.mark.parametrize("search", [Greedy, Beam], ids=toys.label)
def test_a_streams_step_stays_on_the_device_with_fixed_shapes(models, family, search):
    guard = asrdecode.TailGuard() if family == "parakeet_tdt" else None
    scorers = {"history": toys.History(1, keyed=True)}
    streamed = step_on_fake_cuda(
        models[family], search(blank_penalty=1), scorers, guard=guard, rules=Rules(3, 4, 5, 2)
    )
    assert type(streamed).__name__ == "StreamSearch"
