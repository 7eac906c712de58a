"""The attempt loop: users' policies, and how the built-in ones work together."""

import pickle
from dataclasses import replace

import pytest
from bare import BareRecognizer
from scripted import Attention, Transducer, paced, says, speech

import asrdecode
from asrdecode import Beam, Grammar, Greedy, InputError, PerClip, Recognizer, Retry, WhisperFallback
from examples.wider_when_unsure import WiderWhenUnsure


def log(result):
    return [(attempt.reason, attempt.search, attempt.kept) for attempt in result.attempts]


class Once(Retry):
    """Proposes the first request again, with the changes that a function of it gives."""

    def __init__(self, changes):
        self.changes = changes

    def propose(self, attempts):
        request = attempts[0].request
        return replace(request, **self.changes(request)) if len(attempts) == 1 else None


def garden_path(written):
    """Greedy search takes "a", and is lost after it."""
    if not written:
        return {"a": 0.51, "b": 0.48}
    return says("b c d", 0.99)(written) if written[0] == "b" else says("a e", 0.2)(written)


def test_a_clip_without_trouble_has_one_attempt_that_holds_on_to_nothing():
    result = Recognizer(Attention(says("a b c"))).transcribe(speech(2))
    [attempt] = result.attempts
    assert (attempt.reason, attempt.kept, attempt.start, attempt.end) == ("first", True, 0, 2)
    assert (attempt.request, attempt.result) == (None, None)
    assert pickle.loads(pickle.dumps(result)) == result


def test_the_example_widens_the_beam_only_for_the_unsure_clip():
    model = Attention({3: garden_path, 4: says("c c", 0.99)})
    recognizer = Recognizer(model, Greedy(), retries=[WiderWhenUnsure()])
    unsure, sure = recognizer.transcribe_all(map(speech, (3, 4)))
    assert (unsure.text, sure.text, model.encoded_clips) == ("b c d", "c c", 2)
    assert log(unsure) == [("first", "greedy", False), ("unsure", "beam", True)]
    assert log(sure) == [("first", "greedy", True)]


def mumbling(words, frame):
    if frame % 4:
        return {"end": 0.9999}
    return {"abcde"[len(words) % 5]: 0.55, "end": 0.44} if words else {"end": 0.9, "a": 0.02}


def test_a_users_request_goes_through_the_built_in_policies():
    wider = Once(lambda request: {"search": Beam(beam_size=8)})
    result = Recognizer(Transducer(mumbling), Greedy(), retries=[wider]).transcribe(speech(4))
    assert log(result) == [
        ("first", "greedy", False),
        ("Once", "beam", False),
        ("speech_bonus", "beam", True),
    ]
    assert len(result.words) >= 4


def test_a_final_request_is_left_alone():
    wider = Once(lambda request: {"search": Beam(beam_size=8), "final": True})
    result = Recognizer(Transducer(mumbling), Greedy(), retries=[wider]).transcribe(speech(4))
    assert [attempt.reason for attempt in result.attempts] == ["first", "Once"]


def test_resuming_after_a_loop_has_the_speech_bonus():
    def script(words, frame):
        if frame == 0:
            return {"six": 0.9999}
        after_the_loop = [word for word in words if word != "six"]
        return mumbling(after_the_loop, frame) if frame > 1 else {"six": 0.99, "end": 0.009}

    result = Recognizer(Transducer(script)).transcribe(speech(4))
    assert [attempt.reason for attempt in result.attempts] == ["first", "loop", "speech_bonus"]
    cut, plain, with_bonus = (attempt.text.split() for attempt in result.attempts)
    assert with_bonus[: len(cut)] == cut and len(with_bonus) >= len(plain) + 4


def test_a_grammars_score_is_compared_without_the_bonus_that_only_the_free_text_had():
    def hesitant(words, frame):
        """It says "b c", and between them is a voice that the model can hardly make out."""
        if not words:
            return {"b": 0.999}
        if frame >= 36 and "c" not in words:
            return {"c": 0.999}
        return {"end": 0.6, ",": 0.2} if frame % 6 == 0 and "c" not in words else {"end": 0.9999}

    result = Recognizer(Transducer(hesitant), grammar=Grammar("b (?P<last>c)")).transcribe(
        speech(4)
    )
    _, free, inside, *_ = result.attempts
    assert (free.reason, inside.reason) == ("speech_bonus", "grammar")
    assert sum(free.parts.values()) - sum(inside.parts.values()) > 10  # past the tolerance
    assert free.lead_over(inside) <= 0
    assert (result.slots, result.flags) == ({"last": "c"}, ())


def test_a_request_may_name_other_audio_which_is_encoded_once():
    class Opening(Retry):
        def propose(self, attempts):
            request = attempts[-1].request
            if len(attempts) == 1:
                return replace(request, clip=request.clip.between(1, 3), reason="part")
            return replace(request, search=Beam()) if len(attempts) == 2 else None

    model = Attention({4: says("a"), 2: says("b c")})
    result = Recognizer(model, Greedy(), retries=[Opening()]).transcribe(speech(4))
    assert [(x.start, x.end, x.text) for x in result.attempts[:2]] == [(0, 4, "a"), (1, 3, "b c")]
    assert (len(result.attempts), model.encoded_clips) == (3, 2)


def test_requests_share_a_batch_though_a_part_differs_from_clip_to_clip():
    batches = []

    def bonus(seconds):
        batches.append(seconds)
        return asrdecode.LengthBonus(0.5)

    policy = Once(lambda request: {"scorers": {"mine": PerClip(bonus, request.clip.seconds)}})
    recognizer = Recognizer(Attention(says("a b")), Greedy(), retries=[policy])
    results = recognizer.transcribe_all(map(speech, (2, 3)))
    assert batches == [[3, 2]]
    assert [result.nbest[0].parts["mine"] for result in results] == [1, 1]


def test_the_budget_counts_every_policys_steps():
    class Stubborn(Retry):
        def propose(self, attempts):
            return attempts[0].request

    model = Attention(says("a b c d e a b c d"))
    fallback = WhisperFallback(temperatures=[0])
    result = BareRecognizer(model, Greedy(), retries=[Stubborn()], fallback=fallback).transcribe(
        speech(4)
    )
    assert [attempt.steps for attempt in result.attempts] == [10] * 6  # of 10 + 13 * 4


def late_bloomer(written):
    """An unsure text that is decided at once, and a long one that only fills a longer list."""
    if not written:
        return {"a": 0.2, "b": 0.001, "end": 0.01}
    return {"c": 0.3} if written[0] == "b" else {"end": 0.5}


@pytest.mark.parametrize("parts", [{"fallback": WhisperFallback()}, {"grammar": Grammar("b( c)*")}])
def test_nbest_does_not_change_what_is_retried(parts):
    one, four = (
        Recognizer(Attention(late_bloomer), Beam(nbest=nbest), **parts).transcribe(speech(2))
        for nbest in (1, 4)
    )
    assert len(one.attempts) > 1 and one.attempts == four.attempts and one.text == four.text


def test_a_retry_that_bars_everything_leaves_the_first_text():
    class Nothing(asrdecode.LengthBonus):
        def close(self, state):
            return state[:, 0] - float("inf")

    policy = Once(lambda request: {"scorers": {"nothing": Nothing()}})
    result = Recognizer(Transducer(paced("a b c d e a b")), retries=[policy]).transcribe(speech(2))
    assert result.text == "a b c d e a b" and [x.kept for x in result.attempts] == [True, False]


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"propose": lambda self, attempts: attempts[0].request}, "Mine.propose still asks"),
        ({"propose": lambda self, attempts: Beam()}, "Mine.propose must give a Request or None"),
        ({"choose": lambda self, attempts: 0}, "Mine must give back an attempt"),
        ({"kinds": ("ctc",)}, r"a retry \(Mine\) works with ctc"),
    ],
)
def test_a_broken_policy_is_refused_by_name(methods, message):
    with pytest.raises(InputError, match=message):
        policy = type("Mine", (Retry,), methods)()
        Recognizer(Attention(says("a")), Greedy(), retries=[policy]).transcribe(speech(1))


def test_explain_lists_the_attempts():
    explanation = asrdecode.explain(Recognizer(Transducer(mumbling)), speech(4), phrase="a")
    assert [attempt.reason for attempt in explanation.attempts] == ["first", "speech_bonus"]
    assert "speech_bonus" in explanation._repr_html_()


def test_a_rescorer_renews_a_grammars_slots():
    class PrefersB(asrdecode.Rescorer):
        def score(self, texts):
            return [20.0 * (text == "b") for text in texts]

    model = Attention(lambda written: {"end": 0.99} if written else {"a": 0.6, "b": 0.39})
    recognizer = Recognizer(model, scorers={"b": PrefersB()}, grammar=Grammar("(?P<word>a|b)"))
    result = recognizer.transcribe(speech(1))
    assert (result.text, result.slots) == ("b", {"word": "b"})
