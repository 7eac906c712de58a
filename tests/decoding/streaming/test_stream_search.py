"""The streaming search, on frames that do not depend on the chunks."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import playback
import pytest
import torch
import toys
from bare import BareRecognizer
from hotword_oracles import scheduled
from playback import audio, play, segments, whole

import asrdecode
from asrdecode import Beam, Greedy, HotwordGraph, Streamer, Streaming
from asrdecode.core import states as trees
from asrdecode.decoding.streaming import beams

KINDS = ("ctc", "rnnt", "tdt")
kinds = pytest.mark.parametrize("kind", KINDS)
strategies = pytest.mark.parametrize(
    "strategy", [Greedy(max_symbols=3), Beam(max_symbols=3)], ids=toys.label
)
UNBROKEN = {"endpointing": False, "settle_ms": None}
BUSY = {
    "right_ms": 0,
    "left_ms": 0,
    "silence_ms": 500,
    "idle_ms": 700,
    "length_ms": 1500,
    "settle_ms": 600,
}
AT_ONCE = {"left_ms": 0, "right_ms": 0}
PHRASES = ["ab a", "bb", "Zed <- a ba | aab"]


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lm")
    (folder / "text.txt").write_text("a ab b\nab a ba\nb bb a ab\naa a b\n")
    asrdecode.build_lm(folder / "text.txt", folder / "lm.arpa", order=2)
    return folder / "lm.arpa"


def scored(model, strategy, lm):
    scorers = {
        "hotwords": HotwordGraph(PHRASES, shortlist=False),
        "lm": asrdecode.NgramLM(lm, 0.3),
        "history": toys.History(1, keyed=True),
    }
    return BareRecognizer(model, strategy, scorers=scorers)


def assert_same(ours, theirs):
    assert ours.text == theirs.text
    assert [(x.text, x.start, x.end) for x in ours.words] == [
        (x.text, x.start, x.end) for x in theirs.words
    ]
    for x, y in zip(ours.tokens, theirs.tokens, strict=True):
        assert (x.id, x.start, x.end) == (y.id, y.start, y.end)
        assert x.log_prob == pytest.approx(y.log_prob, abs=1e-4)
        assert x.gains == pytest.approx(y.gains, abs=1e-4)
    assert ours.parts == pytest.approx(theirs.parts, abs=1e-4)


def assert_same_segments(ours, theirs):
    for (x, why), (y, their_why) in zip(segments(ours), segments(theirs), strict=True):
        assert why == their_why
        assert_same(x, y)


@kinds
@strategies
def test_a_stream_in_any_chunks_is_the_offline_search(kind, strategy, lm):
    random = np.random.default_rng(0)
    for seed in range(2):
        recognizer = scored(playback.random_model(kind, seed), strategy, lm)
        samples = playback.random_audio(seed, 40)
        [offline] = recognizer.transcribe(
            asrdecode.Utterance("x", samples, hotwords=("b a",))
        ).nbest
        assert len(offline.words) > 2
        for chunk_ms in 100, 100 * int(random.integers(2, 12)), 60_000:
            sizes = random.integers(1, 9000, 5)
            updates = play(recognizer, samples, sizes, ["b a"], chunk_ms=chunk_ms, **UNBROKEN)
            assert_same(whole(updates), offline)


@kinds
@strategies
def test_no_chunking_moves_an_endpoint_or_a_forced_choice(kind, strategy, lm):
    reasons = set()
    for seed in range(2):
        recognizer = scored(playback.random_model(kind, seed), strategy, lm)
        samples = playback.random_audio(seed)
        expected = play(recognizer, samples, chunk_ms=60_000, **BUSY)
        reasons |= {update.endpoint for update in expected}
        for chunk_ms in 100, 300 + 200 * seed:
            streamed = play(recognizer, samples, chunk_ms=chunk_ms, **BUSY)
            assert_same_segments(streamed, expected)
    assert "silence" in reasons and len(reasons) > 2


def crowd(recognizer, clips, lists, seed, **settings):
    """Each stream's updates, when they open, are fed and finish at random times."""
    random, streamer = np.random.default_rng(seed), Streamer(recognizer, Streaming(**settings))
    waiting, left, updates = list(range(len(clips))), {}, []
    while waiting or left:
        if waiting and random.random() < 0.5:
            at = waiting.pop()
            left[streamer.open(str(at), hotwords=lists[at])] = clips[at]
        fed = {x: samples[: random.integers(3) * 6000] for x, samples in left.items()}
        left = {x: samples[len(fed[x]) :] for x, samples in left.items() if len(samples)}
        updates += streamer.feed(fed, finish=fed.keys() - left.keys())
    return [[x for x in updates if x.id == str(at)] for at in range(len(clips))]


@kinds
@strategies
@pytest.mark.parametrize("dense", [False, True], ids=["cpu", "dense"])
def test_streams_join_and_leave_a_batch_with_their_own_lists(go_dense, kind, strategy, dense, lm):
    recognizer = scored(playback.random_model(kind), strategy, lm)
    clips = [playback.random_audio(seed, 20 + 5 * seed) for seed in range(4)]
    lists = [["aba :3"], [], ["b b", "baa :4"], ["aa :3", "bb :5", "Why <- b a"]]
    settings = {"chunk_ms": 400, **BUSY}
    alone = [play(recognizer, x, hotwords=y, **settings) for x, y in zip(clips, lists, strict=True)]
    assert whole(alone[3]).tokens != whole(play(recognizer, clips[3], **settings)).tokens
    if dense:
        go_dense()
    for streamed, expected in zip(
        crowd(recognizer, clips, lists, 0, **settings), alone, strict=True
    ):
        assert_same_segments(streamed, expected)


def test_streams_with_different_lists_are_searched_as_one_batch(monkeypatch):
    graph = HotwordGraph(PHRASES)
    recognizer = BareRecognizer(playback.random_model("tdt"), scorers={"hotwords": graph})
    streamer, sizes, rings = (
        Streamer(recognizer, Streaming(**UNBROKEN, **AT_ONCE)),
        [],
        beams._rings,
    )
    monkeypatch.setattr(
        beams, "_rings", lambda chunks, ends: sizes.append(len(chunks)) or rings(chunks, ends)
    )
    streams = []
    for phrase in "aa", "ba b", "abba":
        streams.append(streamer.open(hotwords=[phrase]))
        streamer.feed(dict.fromkeys(streams, playback.random_audio(0, 20)))
    assert sizes == [1, 1, 2, 2, 3, 3]  # for the frames, and for the voice


class OwnTable(asrdecode.Scorer):
    """A user's scorer whose rows point into an object that `start` makes for the batch."""

    def start(self, batch):
        favourites = torch.tensor([int(name) for name in batch.ids])
        return {"table": torch.eye(len(batch.vocabulary))[favourites]}, torch.arange(len(batch))

    def gains(self, state, log_probs):
        return state[0]["table"][state[1]]


def test_a_scorer_that_builds_a_table_for_each_batch_streams():
    recognizer = BareRecognizer(playback.random_model("rnnt"), scorers={"own": OwnTable(3)})
    clips = [playback.random_audio(0, 20)] * 3
    streamed = crowd(recognizer, clips, [[]] * 3, 1, chunk_ms=300, **UNBROKEN)
    offline = recognizer.transcribe_all(asrdecode.Utterance(str(x), clips[x]) for x in range(3))
    assert len({result.text for result in offline}) == 3
    for updates, result in zip(streamed, offline, strict=True):
        assert_same(whole(updates), result.nbest[0])


@kinds
def test_a_rescorer_chooses_at_the_endpoint_and_reads_the_whole_segment(kind, monkeypatch):
    # A stream has only its own beam to choose from, so the offline list must not be filled.
    monkeypatch.setattr("asrdecode.decoding.passes.lists.for_a_longer_list", lambda *_: None)

    class Parity(asrdecode.Rescorer):
        def score(self, texts):
            return [5.0 * (sum(text.encode()) % 3) for text in texts]

    model, samples = playback.random_model(kind), playback.random_audio(1, 30)
    recognizer = BareRecognizer(model, scorers={"parity": Parity()})
    updates = play(recognizer, samples, chunk_ms=200, **UNBROKEN)
    assert_same(whole(updates), recognizer.transcribe(samples).nbest[0])


def test_a_tdt_jump_carries_into_later_chunks():
    model = playback.speller("tdt", playback.PIECES)
    model.durations = (7,)
    updates = play(BareRecognizer(model), audio([0, 1] * 8), chunk_ms=200, **AT_ONCE)
    assert [(x.text, x.start) for x in whole(updates).words] == [("a", 0), ("b", 0.7), ("a", 1.4)]


@strategies
def test_a_ctc_label_held_across_chunks_is_one_token(strategy):
    recognizer = BareRecognizer(playback.speller("ctc", playback.PIECES), strategy)
    updates = play(recognizer, audio([0, 0, 0, 5, 0, 1, 1]), chunk_ms=100, **AT_ONCE)
    streamed = [(x.text, x.start, x.end) for x in whole(updates).words]
    assert streamed == [("a", 0, 0.3), ("a", 0.4, 0.5), ("b", 0.5, 0.7)]


@kinds
@pytest.mark.parametrize("strategy", [Greedy(max_symbols=1), Beam(max_symbols=1)], ids=toys.label)
def test_each_rule_makes_its_endpoint_on_its_frame(kind, strategy):
    recognizer = BareRecognizer(playback.speller(kind, playback.PIECES), strategy)
    said = [0, 5, 5, 1, 5, 5, 5] + [5] * 6 + [0, 1] * 5 + [0]
    rules = {"silence_ms": 300, "idle_ms": 600, "length_ms": 1000}
    updates = play(recognizer, audio(said), chunk_ms=100, **rules, **AT_ONCE)
    assert [(x.endpoint, x.seconds) for x in updates if x.endpoint] == [
        ("silence", 0.7),
        ("idle", 1.3),
        ("length", 2.3),
        ("end", 2.4),
    ]
    assert [x.text for x, _ in segments(updates)] == ["a b", "", "a b " * 4 + "a b", "a"]
    assert segments(updates)[3][0].words[0].start == 2.3
    off = play(recognizer, audio(said), endpointing=False, **rules)
    assert [why for _, why in segments(off)] == ["end"]


@pytest.mark.parametrize("search", [Greedy, Beam])
def test_reaching_the_symbol_cap_is_not_silence(search):
    model, silence = playback.speller("rnnt", playback.PIECES, sure=10), audio([5] * 30)
    rules = {"silence_ms": 300, "idle_ms": 300}
    plain = play(BareRecognizer(model, search(max_symbols=2)), silence, **rules)
    assert [why for _, why in segments(plain)] == ["idle"] * 10 + ["end"]
    forced = play(BareRecognizer(model, search(max_symbols=2, blank_penalty=20)), silence, **rules)
    assert [why for _, why in segments(forced)] == ["end"]
    assert len(whole(forced).tokens) == 60


@kinds
@strategies
def test_a_blank_penalty_is_taken_off_blanks_logit(kind, strategy):
    model, lowered = playback.random_model(kind), playback.random_model(kind)
    lowered.table[..., model.blank] -= 2
    if kind == "ctc":
        lowered.table = lowered.table.log_softmax(1)
    samples = playback.random_audio(0, 30)
    [streamed] = BareRecognizer(model, replace(strategy, blank_penalty=2)).transcribe(samples).nbest
    assert_same(streamed, BareRecognizer(lowered, strategy).transcribe(samples).nbest[0])
    assert streamed != BareRecognizer(model, strategy).transcribe(samples).nbest[0]


@pytest.mark.parametrize("kind", ["rnnt", "tdt"])
def test_silence_after_speech_adds_no_more_tokens_than_greedy(kind):
    """A token at 1% on each frame has many alignments. Only their sum beats writing nothing,
    and endpoints keep that sum short."""
    model = playback.speller(kind, playback.PIECES)
    model.table = model.table.clone()
    model.table[5, :, 0] = 20 - np.log(99)
    samples = audio([0, 1] + [5] * 300)

    def text(strategy, **settings):
        return whole(play(BareRecognizer(model, strategy), samples, **settings)).text

    assert text(Beam(max_symbols=1)) == text(Greedy(max_symbols=1)) == "a b"
    assert text(Beam(max_symbols=1, merge="max"), **UNBROKEN) == "a b"
    assert text(Beam(max_symbols=1), **UNBROKEN).startswith("a b a")


@kinds
def test_an_endpoint_closes_the_scorers_and_starts_them_afresh(kind):
    history, graph = toys.History(6), scheduled(["a b"], weight=2, head=0)
    model = playback.speller(kind, playback.PIECES)
    recognizer = BareRecognizer(model, Beam(max_symbols=1), scorers={"h": history, "graph": graph})
    said = [0, 5, 5, 5, 1, 5, 5, 5, 0, 1]
    streamed = [x for x, _ in segments(play(recognizer, audio(said), silence_ms=300))]
    assert [x.text for x in streamed] == ["a", "b", "a b"]
    assert [x.parts["graph"] for x in streamed] == pytest.approx([0, 0, 2], abs=1e-5)
    totals = [sum(history.each(tokens)) for tokens in ([0], [1], [0, 1])]
    assert [x.parts["h"] for x in streamed] == pytest.approx(totals, abs=1e-5)


def undecided(kind):
    """A model whose row 2 is "a" or "b" by a hair, so two hypotheses never part or meet."""
    model = playback.speller(kind, playback.PIECES)
    model.table = model.table.clone()
    model.table[2, ..., :3] = model.table[2, ..., 2:3] + torch.tensor([0, -0.01, -20])
    model.table = model.table.log_softmax(1) if kind == "ctc" else model.table
    return BareRecognizer(model, Beam(beam_size=2, max_symbols=1))


@kinds
def test_beams_that_disagree_are_forced_to_settle_in_time(kind):
    samples, settings = audio([2] + [5, 0, 5, 1] * 20), {"chunk_ms": 100, **AT_ONCE}
    *unforced, last = play(undecided(kind), samples, settle_ms=None, **settings)
    assert not whole(unforced).text and len(last.final.words) == 41
    updates = play(undecided(kind), samples, settle_ms=1000, **settings)
    assert whole(updates).text == last.final.text
    assert whole(updates).parts == pytest.approx(last.final.parts, abs=1e-4)
    # A word also waits for the next one to start.
    assert max(x.seconds - word.end for x in updates for word in x.final.words) <= 1.0 + 0.2


@kinds
def test_shared_words_are_handed_out_at_once_and_the_rest_is_partial(kind):
    recognizer = BareRecognizer(playback.speller(kind, playback.PIECES), Greedy(max_symbols=1))
    updates = play(recognizer, audio([0, 4, 1, 2, 3]), chunk_ms=100, **AT_ONCE)
    assert [(x.final.text, x.partial.text) for x in updates] == [
        ("", "a"),
        ("", "ab"),
        ("ab", "b"),
        ("b", "ab"),
        ("", "aba"),
        ("aba", ""),
    ]


def kept_alive(stream):
    """The bytes of tensors, and the number of tokens, that a stream keeps alive."""
    tensors = []
    trees.map_tensors(tensors.append, (stream._track.state, stream._track.chunk.frames))
    tokens = sum(map(len, stream._track.transcript.open.values()))
    return sum(x.untyped_storage().nbytes() for x in tensors), tokens


@kinds
def test_a_stream_without_endpoints_holds_no_more_as_it_goes_on(kind, lm):
    recognizer = scored(playback.random_model(kind), Beam(), lm)
    settings = Streaming(endpointing=False, settle_ms=600, left_ms=1000)
    stream, sizes, scores = Streamer(recognizer, settings).open(), [], []
    last_word_starts = [0, 0]  # after each piece
    for chunks in range(1, 13):
        updates = stream.feed(playback.random_audio(0, 20))
        # It has a window of 5 s or the audio that a gap could lie in, and the piece before.
        samples = sum(len(x if x.base is None else x.base) for x in stream._buffer.pieces)
        assert samples / 16_000 <= max(5, 2 * chunks - last_word_starts[-2]) + 2
        starts = [word.start for word in whole(updates).words]
        last_word_starts.append(max([last_word_starts[-1], *starts]))
        sizes.append(kept_alive(stream))
        scores.append(float(stream._track.state.search.acoustic.max()))
    assert sizes[-1][0] <= sizes[5][0]
    assert max(tokens for _, tokens in sizes[6:]) <= 1.5 * max(tokens for _, tokens in sizes[:6])
    assert min(scores) > -40, "scores grow until float32 cannot tell hypotheses apart"


def test_a_stream_that_is_dropped_is_freed():
    streamer = Streamer(BareRecognizer(playback.random_model("ctc")))
    stream = streamer.open("call")
    stream.feed(playback.random_audio(0))
    gone = weakref.ref(stream)
    del stream
    gc.collect()
    assert gone() is None and streamer.open("call").finish()[0].endpoint == "end"


SCRIPTS = (
    " new",
    " york",
    " yo",
    "rk",
    "東",
    "京",
    " 大",
    b"\xe9",
    b"\x98\xaa",
    "ไท",
    "ย",
    ".",
    " ",
    "",
)


@pytest.mark.parametrize("respell", [False, True])
def test_finals_never_split_a_word_a_letter_or_a_respelled_phrase(respell):
    phrases = [
        "NYC <- new york new",
        "New York",
        "Tokyo <- 東京",
        "京阪",
        "Thai <- ไทย",
        "Yo. <- yo",
        "大阪 <- york",
    ]
    graph = HotwordGraph(phrases, weight=0.01, respell=respell, shortlist=False)
    recognizer = BareRecognizer(
        playback.speller("ctc", SCRIPTS), Greedy(), scorers={"graph": graph}
    )
    random, texts = np.random.default_rng(0), ""
    units = [[0, 1, 0], [0, 2, 3], [4, 5], [5, 7, 8], [9, 10], *([x] for x in range(14) if x != 8)]
    for _ in range(40):
        samples = audio([x for at in random.integers(len(units), size=9) for x in units[at]])
        [offline] = recognizer.transcribe(samples).nbest
        assert_same(whole(play(recognizer, samples, chunk_ms=100, **AT_ONCE)), offline)
        texts += offline.text
    assert all(name in texts for name in ("NYC", "Tokyo", "京阪", "Thai"))


@strategies
def test_a_guards_stop_is_an_endpoint_and_the_stream_goes_on(strategy):
    model = playback.speller("tdt", playback.PIECES)
    recognizer = BareRecognizer(model, strategy, guard=asrdecode.TailGuard(3, 3))
    for chunk_ms in 100, 400, 5000:
        updates = play(recognizer, audio([1, 0, 0, 0, 1, 2]), chunk_ms=chunk_ms, **AT_ONCE)
        streamed = [(x.text, x.looped, why) for x, why in segments(updates)]
        assert streamed == [("b a a a", True, "loop"), ("b ab", False, "end")]


def test_a_scorer_that_allows_no_end_does_not_lose_the_text():
    class Endless(asrdecode.LengthBonus):
        def close(self, state):
            return state[:, 0] * -torch.inf

    recognizer = BareRecognizer(playback.speller("ctc", playback.PIECES), scorers={"x": Endless()})
    assert whole(play(recognizer, audio([0, 1]))).text == "a b"


def test_a_stream_whose_encoder_overflows_ends_alone():
    model = playback.speller("ctc", playback.PIECES)
    model.table[4] = torch.nan
    streamer = Streamer(BareRecognizer(model), Streaming(chunk_ms=200, **AT_ONCE))
    bad, good = streamer.open("bad"), streamer.open("good")
    updates = streamer.feed({bad: audio([0, 1, 4, 0]), good: audio([0, 1, 2, 0])}, finish=[good])
    ends = {x.id: x.error for x in updates if x.endpoint}
    assert ends == {"bad": "bad: the encoder overflowed before 0.40 s", "good": None}
    assert [whole([x for x in updates if x.id == y]).text for y in ends] == ["a b", "a b ab a"]
