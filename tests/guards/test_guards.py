"""Guards, on scripted models and on small checkpoints."""

import json
import random
import subprocess
import sys

import pytest
import soundfile
import tiny
import torch
import toys
import transformers
from fake_cuda import step_on_fake_cuda
from scripted import WORDS, Attention, Transducer, hiss, paced, says, speech

import asrdecode
from asrdecode import AudioGuard, Beam, Greedy, Recognizer, Sample, TailGuard
from asrdecode.guards.base import Cut
from asrdecode.guards.pace import fits

SEARCHES = [Greedy(), Beam(), Sample(temperature=0.05, best_of=2)]
GUARDS = [TailGuard(2, 2), asrdecode.NoRepeatNgram(2), asrdecode.RepetitionPenalty(), AudioGuard()]
searches = pytest.mark.parametrize("search", SEARCHES, ids=toys.label)
timed_searches = pytest.mark.parametrize("search", SEARCHES[:2], ids=toys.label)
guards = pytest.mark.parametrize("guard", GUARDS, ids=toys.label)


def hear(model, guard, search=None, seconds=3):
    return Recognizer(model, search or Greedy(), guard=guard).transcribe(speech(seconds))


def published_rule(words):
    """The text that stays, in plain Python."""
    for end in range(1, len(words) + 1):
        for size in range(1, end // 3 + 1):
            copies = max(3, -(-12 // size))
            if words[max(end - copies * size, 0) : end] == words[end - size : end] * copies:
                return words[: end - (copies - 1) * size]
    return words


@pytest.mark.parametrize("seed", range(30))
def test_tail_is_the_published_rule(seed):
    draw = random.Random(seed)
    words = []
    while len(words) < 30:
        words += draw.choices("abc", k=draw.randint(1, 7)) * draw.choice([1, 1, 2, 3, 4, 11, 12])
    result = hear(Attention(says(" ".join(words))), TailGuard())
    assert result.text.split() == published_rule(words)
    assert ("loop" in result.flags) == (published_rule(words) != words)


@pytest.mark.parametrize("text", ["no no no", "a " * 11 + "b", "a b c d e " * 2 + "a b c d stop"])
def test_tail_leaves_shorter_repeats(text):
    assert hear(Attention(says(text)), TailGuard()).text == text


@searches
def test_tail_stops_at_once_and_warns(search, caplog):
    model = Attention(says("stop " + "a b " * 50, 0.99))
    result = hear(model, TailGuard(), search)
    assert (result.text, result.nbest[0].looped) == ("stop a b", True)
    assert model.steps <= 14 and "said: the transcript looped" in caplog.text


@timed_searches
def test_tail_stops_a_transducer(search):
    model = Transducer(paced("stop " + "a b " * 6 + "c", 1))
    assert hear(model, TailGuard(), search).text == "stop a b"


@pytest.mark.parametrize("guard", [TailGuard(), AudioGuard(decode_on=False)], ids=toys.label)
def test_timestamps_do_not_hide_a_loop(guard):
    stamps = random.Random(0).choices(["<0>", "<1>"], k=60)
    model = Attention(says(" ".join(f"a b {stamp}" for stamp in stamps)), timestamps=True)
    assert hear(model, guard).text == "a b"


def test_timestamps_neither_gain_nor_advance_a_scorer():
    def parts(text):
        model = Attention(says(text, 0.999), timestamps=True)
        recognizer = Recognizer(model, scorers={"history": toys.History(1, 0.1, keyed=True)})
        return recognizer.transcribe(speech(2)).nbest[0].parts["history"]

    assert parts("<0> a b <1> <1> c <1>") == pytest.approx(parts("a b c"))


def stuck(written):
    """Loops on "six" ever more surely, though "c d" is said after it."""
    if len(written) < 2:
        return {["a", "six"][len(written)]: 0.99}
    if written[-1] in ("six", "Six", ","):
        slip = 0.3 / len(written)
        return {"six": 1 - 2 * slip, "Six": slip, "c": 0.8 * slip}
    return {"d" if written[-1] == "c" else "end": 0.99}


@pytest.mark.parametrize("search", [Greedy(), Beam(), Beam(beam_size=1)], ids=toys.label)
def test_the_default_guard_decodes_on_past_a_loop_in_any_spelling(search):
    if search == Greedy():
        assert hear(Attention(stuck), None).flags == ("token_limit",)
    model = Attention(stuck)
    result = hear(model, AudioGuard(), search)
    assert (result.text, model.encoded_clips) == ("a six c d", 1) and model.steps < 35
    assert [(x.reason, x.kept) for x in result.attempts] == [("first", False), ("loop", True)]
    assert result.flags == ("loop",)
    best = result.nbest[0]
    assert best.parts == pytest.approx({"acoustic": sum(x.log_prob for x in best.tokens)}, abs=0.02)


def test_a_scorer_that_fed_the_loop_is_left_out_when_decoding_on():
    class Boost(asrdecode.LengthBonus):
        def gains(self, state, log_probs):
            return torch.tensor([x in ("no", "stop") for x in WORDS]).float()

    def script(written):
        said = [word for word in written if word not in ("no", "stop")]
        return {"a": 0.999} if not written else says("a b c", 0.8)(said)

    scorers = {"boost": Boost(5), "length": asrdecode.LengthBonus(-0.1)}
    recognizer = Recognizer(Attention(script), Greedy(), scorers=scorers, guard=AudioGuard())
    [best] = recognizer.transcribe(speech(3)).nbest
    assert best.text == "a no b c"
    assert (best.parts["boost"], best.parts["length"]) == pytest.approx((0, -0.4))


def test_a_loop_cannot_come_back_with_variations():
    def script(written):
        if "c" not in written:
            return stuck(written)
        after = written[written.index("c") :]
        if len(after) >= 24:
            return {"end": 0.99}
        phrase = ["c", "d", "e", "a", "b", "d", "no", ["stop", "e", "a"][len(after) // 8]]
        return {phrase[len(after) % 8]: 0.9}

    text = hear(Attention(script), AudioGuard(), seconds=8).text
    assert text.count("c d e a b d") == 1 and len(text.split()) == 26


def test_without_decoding_on_the_first_copy_stays():
    assert hear(Attention(stuck), AudioGuard(decode_on=False)).text == "a six"


def test_a_loop_that_the_token_limit_ends_is_cut_too():
    assert hear(Attention(stuck), AudioGuard(), Greedy(max_tokens=20), 20).text == "a six c d"


def test_a_token_limit_alone_cuts_no_earlier_repeat():
    text = "six " * 13 + "a b c"
    result = hear(Attention(says(text + " d e")), AudioGuard(), Greedy(max_tokens=16), 10)
    assert (result.text, result.flags) == (text, ("token_limit",))


@searches
def test_the_default_guard_spares_repeats_that_the_clip_has_time_for(search):
    result = hear(Attention(says("six , " * 14, 0.99)), AudioGuard(), search, 7)
    assert (result.text, result.flags) == (("six, " * 14).strip(), ())


def test_true_repeats_that_run_away_are_kept_up_to_where_the_model_falters():
    def script(written):
        if written and written[-1] != "six":
            return {"end": 0.99}
        slip = 0.02 if len(written) < 8 else 0.4 if len(written) == 8 else 0.1
        return {"six": 1 - slip, "end": 0.9 * slip}

    assert hear(Attention(script), AudioGuard(), seconds=5).text.split() == ["six"] * 8


def test_a_runaway_without_a_repeat_is_cut_to_the_clips_length():
    words = random.Random(1).choices("abcde", k=200)
    model = Attention(says(" ".join(words)))
    result = hear(model, AudioGuard(), seconds=2)
    assert result.text.split() == words[:16] and model.steps < 45


@timed_searches
def test_a_transducers_copies_on_the_same_frames_are_a_loop(search):
    search = Beam(speech_bonus=0) if search == Beam() else search  # the scripts skip most speech

    def burst(words, frame):
        if not words:
            return {"a": 0.999}
        if 10 <= frame < 14:
            return {"six": 0.99, "end": 0.009}
        return {"c" if frame >= 50 and words[-1] != "c" else "end": 0.999}

    assert len(hear(Transducer(burst), None, Greedy(), 20).words) == 42
    assert hear(Transducer(burst), AudioGuard(), search, 20).text in ("a six c", "a c")
    spread = "a " + "six " * 40 + "c"
    assert hear(Transducer(paced(spread)), AudioGuard(), search, 20).text == spread


def test_only_the_clip_that_loops_is_searched_again():
    model = Attention({3: stuck, 4: says("b c d"), 5: stuck})
    results = Recognizer(model, Greedy(), guard=AudioGuard()).transcribe_all(map(speech, (3, 4, 5)))
    assert [result.text for result in results] == ["a six c d", "b c d", "a six c d"]
    assert len(model.prompts) == 5


@pytest.mark.parametrize(
    ("clip", "no_speech", "sure", "text", "flags"),
    [
        (hiss, 0.5, 0.99, "", ("no_speech",)),
        (hiss, None, 0.5, "", ("no_speech",)),
        (hiss, 0.01, 0.5, "a b", ()),
        (hiss, None, 0.99, "a b", ()),
        (speech, 0.99, 0.2, "a b", ()),
    ],
)
def test_a_clip_is_emptied_only_if_model_and_detector_agree(clip, no_speech, sure, text, flags):
    model = Attention(says("a b", sure), no_speech)
    result = Recognizer(model, Greedy(), guard=AudioGuard()).transcribe(clip(3))
    assert (result.text, result.flags, result.error) == (text, flags, None)
    assert Recognizer(model, Greedy(), guard=AudioGuard(no_speech=False)).transcribe(clip(3)).text


def test_a_short_clip_is_emptied_only_on_the_models_own_no_speech_probability():
    models = Attention(says("a", 0.5)), Attention(says("a", 0.5), 0.9)
    assert [Recognizer(x, guard=AudioGuard()).transcribe(hiss(1)).text for x in models] == ["a", ""]


def test_very_quiet_speech_is_speech():
    quiet = speech(2).audio * 1e-3
    assert Recognizer(Attention(says("a"), 0.9), guard=AudioGuard()).transcribe(quiet).text == "a"


def test_speech_without_text_is_flagged_apart_from_silence():
    results = Recognizer(Attention(says("")), Greedy()).transcribe_all([speech(2), hiss(2)])
    assert [result.flags for result in results] == [("no_text",), ("no_speech",)]


def test_the_detector_leaves_torchs_threads_alone():

    program = "import torch; torch.set_num_threads(3)\n"
    program += (
        "from asrdecode.data.voice import _detector; _detector(); print(torch.get_num_threads())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "3"


@pytest.mark.parametrize(
    "text",
    ["The quick brown fox jumps over it", "你好世界今天天气很好", "नमस्ते दुनिया आज मौसम अच्छा है"],
)
def test_fast_speech_fits_its_time_in_any_script_and_ten_copies_do_not(text):
    vocabulary = asrdecode.Vocabulary(tuple(f" {word}".encode() for word in text.split()))
    tokens = list(range(len(vocabulary)))
    assert fits(tokens, vocabulary, 1.5) and not fits(tokens * 10, vocabulary, 1.5)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_baselines_score_as_transformers_does(size):
    history = torch.randint(4, (8, 9), generator=torch.Generator().manual_seed(size))
    log_probs = toys.random(size, 8, 6).log_softmax(1)
    batch = asrdecode.Batch(None, torch.device("cpu"), ("",) * 8)
    for guard, oracle in (
        (asrdecode.NoRepeatNgram(size), transformers.NoRepeatNGramLogitsProcessor(size)),
        (asrdecode.RepetitionPenalty(1.3), transformers.RepetitionPenaltyLogitsProcessor(1.3)),
    ):
        state = guard.start(batch)
        for count in range(1, 10):
            state = guard.advance(state, history[:, count - 1], None)
            expected = oracle(history[:, :count], log_probs.clone())
            torch.testing.assert_close(log_probs + guard.gains(state, log_probs), expected)


@pytest.mark.parametrize("family", ["whisper", "cohere", "parakeet_rnnt", "parakeet_tdt"])
@timed_searches
def test_no_ngram_repeats_and_a_penalty_is_a_part_of_the_score(models, family, search):
    for [best] in tiny.decode(models[family], search, guard=asrdecode.NoRepeatNgram(1)):
        assert len(set(tiny.ids(best))) == len(best.tokens) and list(best.parts) == ["acoustic"]
    for [best] in tiny.decode(models[family], search, guard=asrdecode.RepetitionPenalty(1.01)):
        again = [x for at, x in enumerate(best.tokens) if x.id in tiny.ids(best)[:at]]
        expected = 0.01 * sum(token.log_prob for token in again)
        assert best.parts.get("(guard)", 0) == pytest.approx(expected, abs=1e-4)


def test_a_barred_token_lets_blank_win_in_greedy_search():
    def script(words, frame):
        return {"a": 0.6, "end": 0.3} if frame < 3 else {"end": 0.99}

    assert hear(Transducer(script), asrdecode.NoRepeatNgram(1)).text == "a"


@timed_searches
def test_healthy_results_are_identical_with_the_default_guard(model, search):
    if model.cached_encoder:
        pytest.skip("the small Nemotron's random weights do loop on speech")

    def decode(guard):
        short = type(search)(max_tokens=10)
        scorers = {"length": asrdecode.LengthBonus(-0.5)}
        return tiny.decode(model, short, scorers, [speech(3)], guard=guard)

    assert decode(AudioGuard()) == decode(None)


@guards
@timed_searches
@pytest.mark.parametrize("family", ["whisper", "parakeet_tdt"])
def test_a_guard_gives_the_same_in_any_batch_and_on_the_dense_path(
    go_dense, models, family, search, guard
):
    if isinstance(guard, AudioGuard):
        guard = AudioGuard(no_speech=False)
    expected = tiny.decode(models[family], search, guard=guard)
    tiny.assert_same(tiny.decode(models[family], search, guard=guard, batch_size=1), expected)
    go_dense()
    tiny.assert_same(tiny.decode(models[family], search, guard=guard), expected)


class Resumed(AudioGuard):
    def prepare(self, setup):
        return AudioGuard().prepare(setup).resume_guard([Cut([1], [2, 3])] * 2)


@pytest.mark.parametrize("guard", [*GUARDS, Resumed()], ids=toys.label)
@timed_searches
@pytest.mark.parametrize("family", ["canary", "parakeet_tdt"])
def test_a_guarded_step_stays_on_the_device(models, family, search, guard):
    assert step_on_fake_cuda(models[family], search, guard=guard).scorers.guard is not None


OWN_GUARD = """
import torch, asrdecode

class AtMost(asrdecode.Guard):
    def __init__(self, tokens):
        self.tokens = tokens

    def start(self, batch):
        return torch.zeros(len(batch), device=batch.device)

    def advance(self, state, tokens, seconds):
        return state + 1

    def stops(self, state):
        return state >= self.tokens
"""


@pytest.mark.parametrize("family", ["canary", "parakeet_tdt"])
def test_a_users_own_guard_works_from_the_command_line(
    cli, checkpoints, manifest, tmp_path, family
):
    (tmp_path / "own_guard.py").write_text(OWN_GUARD)
    own = ["search=greedy", "guard=none", "+guard._target_=own_guard.AtMost", "+guard.tokens=2"]
    cli(
        "run",
        f"model.checkpoint={checkpoints[family]}",
        f"data.path={manifest}",
        *own,
        "output_dir=out",
    )
    run = asrdecode.load_run(tmp_path / "out")
    assert all(len(row["words"]) <= 2 for row in run.rows())
    assert run.metrics["flagged_loop"] == sum(row["flags"] == ["loop"] for row in run.rows()) > 0
    assert run.provenance["guard"] == {"name": "AtMost", "tokens": 2}


def test_the_command_line_guards_by_default(cli, checkpoints, tmp_path):
    soundfile.write(tmp_path / "clip0.wav", tiny.noise(3), 16_000)
    model = f"model.checkpoint={checkpoints['wav2vec2']}"
    out, err = cli("transcribe", "clip0.wav", model, "format=json")
    assert json.loads(out)["flags"] == ["no_speech"] and "guard.no_speech=false" in err
    assert cli("transcribe", "clip0.wav", model, "guard.no_speech=false").out.strip()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["guard=tail"], "works with transducer and attention models"),
        (["fallback=whisper"], "works with attention models"),
        (["long_audio=sequential"], "use long_audio=vad"),
        (["guard=tail", "guard.min_copies=1"], "guard.min_copies must be at least 2"),
        (["guard=none", "+guard.size=3"], "guard.size needs a choice of guard"),
        (["fallback=escalate", "fallback.temperatures=0.2"], "must be a list"),
        (["fallback=escalate", "fallback.repetition=gzip"], "one of zlib, entropy"),
        (["long_audio.max_seconds=0"], "long_audio.max_seconds must be at least 1"),
    ],
)
def test_what_cannot_work_is_refused_before_the_model_loads(cli, checkpoints, settings, message):
    err = cli("run", f"model.checkpoint={checkpoints['wav2vec2']}", *settings, fails=True).err
    assert message in err and "loading" not in err
