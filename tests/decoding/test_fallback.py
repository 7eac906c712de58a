"""Fallbacks, on scripted models and on small checkpoints."""

import math
import random
from dataclasses import replace

import pytest
import tiny
from bare import BareRecognizer
from scripted import Attention, Transducer, hiss, paced, says, speech

import asrdecode
from asrdecode import AudioGuard, Beam, Escalate, Greedy, WhisperFallback
from asrdecode.decoding.results import tail_entropy

UNBOUNDED = WhisperFallback(steps_per_second=None)


def hear(model, fallback, seconds=4, **settings):
    return BareRecognizer(model, Greedy(), fallback=fallback, **settings).transcribe(
        speech(seconds)
    )


def tried(result):
    return [(attempt.search, attempt.faults) for attempt in result.attempts]


def endless(written):
    return {"six": 0.999}


def test_a_sure_clip_is_searched_once_and_unchanged():
    model = Attention(says("a b c"))
    result = hear(model, WhisperFallback())
    assert (tried(result), result.flags) == ([("greedy", ())], ())
    assert result.attempts[0].mean_log_prob == pytest.approx(math.log(0.9))
    assert result.nbest == hear(model, None).nbest


def test_an_unsure_clip_climbs_the_whole_ladder_and_keeps_the_last():
    result = hear(Attention(says("a b c", 0.3)), UNBOUNDED)
    assert [x.temperature for x in result.attempts] == [0, 0.2, 0.4, 0.6, 0.8, 1]
    assert [x.kept for x in result.attempts] == [False] * 5 + [True]
    assert result.text == result.attempts[-1].text and "fallback" in result.flags


def test_only_failing_clips_are_retried_and_none_is_encoded_twice():
    model = Attention({2: says("a"), 3: says("b", 0.2), 4: says("c")})
    recognizer = BareRecognizer(model, Greedy(), fallback=WhisperFallback(temperatures=[0, 0.1]))
    results = recognizer.transcribe_all(map(speech, (2, 3, 4)))
    assert [len(result.attempts) for result in results] == [1, 2, 1]
    assert (model.encoded_clips, len(model.prompts)) == (3, 4)


def test_draws_depend_on_seed_id_and_attempt_but_not_on_the_batch():
    model = Attention(lambda written: {"end": 0.99} if len(written) == 8 else {"end": 1e-6})
    fallback = WhisperFallback(temperatures=[1, 1], best_of=1)
    clips = [speech(4, "first"), speech(4, "second")]

    def texts(fallback, **settings):
        results = BareRecognizer(model, fallback=fallback, **settings).transcribe_all(clips)
        return [attempt.text for result in results for attempt in result.attempts]

    assert texts(fallback) == texts(fallback, batch_size=1)
    assert len({*texts(fallback), *texts(replace(fallback, seed=1))}) == 8


def test_thresholds_do_not_see_a_scorers_gain():
    scorers = {"length": asrdecode.LengthBonus(0.2)}
    [first, *_] = hear(Attention(says("a b c", 0.35)), UNBOUNDED, scorers=scorers).attempts
    assert first.faults == ("unsure",) and first.mean_log_prob == pytest.approx(math.log(0.35))


@pytest.mark.parametrize(
    ("settings", "words", "repetitive"),
    [
        ({}, 14, True),
        ({"spare_repeats": True}, 14, False),
        ({"spare_repeats": True}, 40, True),
        ({"repetition": "entropy"}, 32, False),
        ({"repetition": "entropy"}, 33, True),
        ({"repetition_threshold": None}, 40, False),
    ],
)
def test_the_tests_of_repetition(settings, words, repetitive):
    fallback = replace(UNBOUNDED, temperatures=[0], **settings)
    result = hear(Attention(says("six " * words)), fallback)
    assert result.attempts[0].faults == ("repetitive",) * repetitive
    assert result.flags == ("loop",) * repetitive


def test_entropy_is_of_the_last_32_tokens_in_nats():
    assert tail_entropy([9] * 50 + [1, 2, 3, 4] * 8) == pytest.approx(math.log(4))


@pytest.mark.parametrize(
    ("no_speech", "sure", "silent"), [(0.7, 0.3, True), (0.7, 0.5, False), (0.5, 0.3, False)]
)
def test_silence_needs_both_signs_and_is_not_retried(no_speech, sure, silent):
    model = Attention(says("a b", sure), no_speech)
    result = BareRecognizer(model, Greedy(), fallback=UNBOUNDED).transcribe(hiss(3))
    assert (result.text != result.attempts[-1].text) == silent
    assert len(result.attempts) == (1 if silent or sure == 0.5 else 6)


def test_speech_that_the_recipe_silences_is_flagged_and_the_default_guard_saves_it():
    model, fallback = Attention(says("a b", 0.3), 0.9), WhisperFallback(temperatures=[0])
    assert hear(model, fallback).flags == ("no_speech", "no_text")
    assert hear(model, fallback, guard=AudioGuard()).text == "a b"


@pytest.mark.parametrize("fallback", [WhisperFallback(), Escalate()], ids=["whisper", "escalate"])
@pytest.mark.parametrize("guard", [None, AudioGuard()], ids=["none", "default"])
@pytest.mark.parametrize("seconds", [1, 4, 9])
def test_the_budget_bounds_all_steps(fallback, guard, seconds):
    model = Attention(endless)
    result = hear(model, fallback, seconds, guard=guard)
    assert model.steps <= sum(x.steps for x in result.attempts) <= 10 + 13 * seconds
    assert "loop" in result.flags


def test_the_budget_does_not_cut_a_script_that_needs_many_tokens():
    class Dense(Attention):  # each token is the last byte of a character
        vocabulary = asrdecode.Vocabulary(tuple(bytes([0x80 + at]) for at in range(13)))

    words = random.Random(0).choices(["a", "b", "c", "d", "e", "no"], k=90)
    result = hear(Dense(says(" ".join(words))), WhisperFallback(repetition_threshold=None))
    assert len(result.nbest[0].tokens) == 90 and "token_limit" not in result.flags


def test_a_users_own_token_limit_is_not_retried_by_the_reference_recipe():
    recognizer = BareRecognizer(
        Attention(says("a b c d")), Greedy(max_tokens=2), fallback=UNBOUNDED
    )
    assert recognizer.transcribe(speech(2)).flags == ("token_limit",)


def garden_path(written):
    """Greedy search takes "a", and is lost after it."""
    if not written:
        return {"a": 0.5, "b": 0.49}
    return says("b c d", 0.99)(written) if written[0] == "b" else says("a e", 0.2)(written)


def test_escalate_goes_on_to_beam_search_only_where_greedy_is_unsure():
    model = Attention({3: garden_path, 4: says("c c", 0.99)})
    results = BareRecognizer(model, fallback=Escalate()).transcribe_all(map(speech, (3, 4)))
    assert [result.text for result in results] == ["b c d", "c c"]
    assert list(map(tried, results)) == [[("greedy", ("unsure",)), ("beam", ())], [("greedy", ())]]


def test_escalate_ranks_a_sure_loop_behind_an_unsure_text():
    def script(written):
        if not written:
            return {"six": 0.5, "b": 0.49}
        return endless(written) if written[0] == "six" else says("b c d", 0.2)(written)

    fallback = Escalate(temperatures=[1.0] * 6, best_of=1, steps_per_second=None)
    result = hear(Attention(script, limit=40), fallback)
    [kept] = [attempt for attempt in result.attempts if attempt.kept]
    assert "repetitive" in result.attempts[0].faults and kept.faults == ("unsure",)
    assert kept.mean_log_prob < result.attempts[0].mean_log_prob


def test_an_earlier_attempt_that_is_kept_has_its_own_times_and_scores(models):
    fallback = Escalate(log_prob_threshold=0, temperatures=[9.0], steps_per_second=None)
    recognizer = BareRecognizer(models["canary"], fallback=replace(fallback, greedy_threshold=0))
    for clip, result in zip(tiny.clips(), recognizer.transcribe_all(tiny.clips()), strict=True):
        [kept] = [attempt.search for attempt in result.attempts if attempt.kept]
        if kept != "sample":
            search = Greedy() if kept == "greedy" else Beam()
            tiny.assert_same([result.nbest], tiny.decode(models["canary"], search, None, [clip]))
            return
    pytest.fail("every clip kept its last attempt")


def test_escalate_retries_speech_without_text_and_a_transducer_never_samples():
    model, search = Transducer(paced("")), Beam(speech_bonus=0)
    result = BareRecognizer(model, search, fallback=Escalate()).transcribe(speech(4))
    assert tried(result) == [("greedy", ("no_text",)), ("beam", ("no_text",))]


def test_escalate_spans_greedy_to_beam_search_for_every_model(model, monkeypatch):
    monkeypatch.setattr("asrdecode.decoding.retries.speech._SURE_WORD", 0)  # as no random model is

    def decode(search, **settings):
        scorers = {"hotwords": asrdecode.HotwordGraph(["tall"])}
        return tiny.decode(model, search, scorers, [speech(1.5)], language="en", **settings)

    lenient = Escalate(log_prob_threshold=None, repetition_threshold=None, steps_per_second=None)
    [[greedy]], [[beam]] = decode(Greedy()), decode(Beam(beam_size=3))
    recognizer = BareRecognizer(
        model,
        Beam(beam_size=3),
        scorers={"hotwords": asrdecode.HotwordGraph(["tall"])},
        fallback=replace(lenient, greedy_threshold=0),
        language="en",
    )
    attempts = recognizer.transcribe(speech(1.5)).attempts
    texts = {attempt.search: attempt.text for attempt in attempts}  # a speech bonus comes last
    assert (attempts[0].search, texts["greedy"], texts["beam"]) == (
        "greedy",
        greedy.text,
        beam.text,
    )


def test_a_run_records_attempts_and_counts_flags(cli, checkpoints, manifest, tmp_path):
    settings = [
        "fallback=whisper",
        "guard=none",
        "fallback.steps_per_second=null",
        "output_dir=out",
    ]
    out = cli(
        "run", f"model.checkpoint={checkpoints['whisper']}", f"data.path={manifest}", *settings
    ).out
    run = asrdecode.load_run(tmp_path / "out")
    rows = list(run.rows())
    assert run.metrics["flagged_fallback"] == sum(len(row["attempts"]) > 1 for row in rows) > 0
    for row in rows:
        assert [x["text"] for x in row["attempts"] if x["kept"]] == [row["pred_text"]]
        assert all(attempt["faults"] for attempt in row["attempts"][:-1])
    assert "Retried" in out and run.provenance["fallback"]["best_of"] == 5
