"""Votes among views of a clip and among models."""

import pytest
from scripted import Attention, says, speech

import asrdecode
from asrdecode import Hypothesis, InputError, Recognizer, Result, Views, Word, load_run, vote


def result(text, gaps=()):
    """Each word is followed by its confidence, as in "ask:.9"."""
    pairs = [word.split(":") for word in text.split()]
    words = tuple(Word(word, at, at + 1, float(sure)) for at, (word, sure) in enumerate(pairs))
    best = Hypothesis(" ".join(word.text for word in words), words, (), {"acoustic": 0})
    return Result("clip", (best,), gaps=gaps, flags=("no_text",) if gaps else ())


def voted(*texts, weights=None):
    return vote(list(map(result, texts)), weights).text


def test_each_stretch_goes_to_the_result_that_is_surer_of_it():
    assert (
        voted("Ask:.9 an:.3 to:.9 call.:.9", "Ask:.9 Ann:.8 to:.9 fall.:.4") == "Ask Ann to call."
    )


def test_two_votes_beat_a_surer_one_and_weights_count():
    texts = "ask:.9 an:.8", "ask:.9 ann:.6", "ask:.9 ann:.6"
    assert voted(*texts) == "ask ann" and voted(*texts, weights=[3, 1, 1]) == "ask an"


def test_a_numeral_is_never_mixed_with_its_spoken_form():
    assert voted("in:.9 25:.8 days:.9", "in:.9 twenty:.5 five:.95 days:.9") in (
        "in 25 days",
        "in twenty five days",
    )


def test_a_word_from_a_model_of_capitals_takes_the_first_texts_case():
    assert voted("Ask:.9 an:.2 now.:.9", "ASK:.9 ANN:.9 NOW:.9") == "Ask ann now."
    assert voted("ASK:.9 AN:.2 NOW:.9", "Ask:.9 Ann:.9 now.:.9") == "ASK ANN NOW"


def test_a_disputed_word_loses_confidence_and_words_fill_a_gap():
    merged = vote([result("a:.9 b:.8"), result("a:.9 c:.7")])
    assert merged.words[0].confidence == pytest.approx(0.9)
    assert merged.words[1].confidence < 0.5
    filled = vote([result("a:.6", gaps=((1, 3),)), *[result("a:.9 b:.9 c:.9")] * 2])
    assert (filled.text, filled.gaps, filled.flags) == ("a b c", (), ())


def by_length(own, slower, faster):
    """For a clip of 4 s, and its views at half and at twice the speed."""
    return Attention({4: own, 8: slower, 2: faster, 5: own})


def test_views_outvote_a_doubtful_word_and_keep_the_clips_times():
    model = by_length(says("a b c", 0.5), says("a d c", 0.9), says("a d c", 0.9))
    merged = Recognizer(model, retries=[Views([0.5, 2], [])]).transcribe(speech(4))
    assert merged.text == "a d c" and merged.duration == 4
    assert [word.start for word in merged.words] == pytest.approx([0, 1.3, 2.6], abs=0.15)
    spans = [(attempt.reason, attempt.end, attempt.kept) for attempt in merged.attempts]
    assert spans == [("first", 4, True), ("view", 4, True), ("view", 4, True)]


def test_views_are_spent_only_on_doubt_and_only_until_three_texts_agree():
    def attempts(sure, **settings):
        model = by_length(*[says("a b c", sure)] * 3)
        recognizer = Recognizer(model, retries=[Views([0.5, 2], [1], **settings)])
        return len(recognizer.transcribe(speech(4)).attempts)

    assert (attempts(0.999, below=0.5), attempts(0.5)) == (1, 3)


def test_a_view_past_the_models_window_is_left_out():
    model = by_length(*[says("a b c", 0.5)] * 3)
    model.max_seconds = 6
    recognizer = Recognizer(model, retries=[Views([0.5, 2], [])])
    assert len(recognizer.transcribe(speech(4)).attempts) == 2


@pytest.mark.parametrize(
    "settings", [{"speeds": 0.9}, {"speeds": [3]}, {"speeds": [1], "shifts": []}]
)
def test_bad_views_are_refused(settings):
    with pytest.raises(InputError, match="ensemble.speeds"):
        Views(**settings)


def test_models_vote_in_one_run():
    unsure, sure = Attention(says("a b c", 0.5)), Attention(says("a d c", 0.99))
    for first, other in (unsure, sure), (sure, unsure):
        recognizer = Recognizer(first, passes=[asrdecode.ModelVote([first, other])])
        assert recognizer.transcribe(speech(2)).text == "a d c"
    with pytest.raises(InputError, match="needs a model other than"):
        Recognizer(sure, passes=[asrdecode.ModelVote([sure])])


def test_the_command_takes_views_and_models_together(cli, checkpoints, manifest, tmp_path):
    first = [f"model.checkpoint={checkpoints['whisper']}", f"data.path={manifest}", "guard=none"]
    models = f"ensemble.models=[{checkpoints['whisper']},{checkpoints['wav2vec2']}]"
    cli("run", *first, "ensemble=views", "ensemble.below=1", models, "output_dir=out")
    run = load_run(tmp_path / "out")
    assert run.metrics["attempts_view"] >= 4 and not run.metrics["failed"]
    assert [model["checkpoint"] for model in run.provenance["second_models"]] == [
        str(checkpoints["wav2vec2"])
    ]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("grammar.pattern=yes|no", "does not work with a grammar"),
        ("long_audio=sequential", "use long_audio=vad"),
        ("diagnose=true", "search's own choice"),
        ("stream.chunk_ms=500", "a stream cannot search again"),
    ],
)
@pytest.mark.parametrize("part", ["ensemble=views", "adapt=entropy", "effort=high"])
def test_what_needs_the_clips_own_frames_refuses(
    cli, checkpoints, manifest, part, setting, message
):
    first = [f"model.checkpoint={checkpoints['whisper']}", f"data.path={manifest}"]
    assert message in cli("run", *first, part, setting, fails=True).err
