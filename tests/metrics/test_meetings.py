"""ORC-WER and MIMO-WER."""

import pytest
from runs import scored, write_lines

import asrdecode
from asrdecode.core.errors import warn_once
from asrdecode.metrics import meetings

TURNS = [
    {"start": 1, "end": 2, "speaker": "bob", "text": "Yes."},
    {"start": 0, "end": 2, "speaker": "ann", "text": "One, two"},
    {"start": 3, "end": 4, "speaker": "ann", "text": "three"},
]
MEETING = {"id": "m", "text": "One, two three Yes.", "segments": TURNS}


def rates(run):
    return [run.metrics[name] for name in ("wer", "orc_wer", "mimo_wer")]


@pytest.fixture
def meeteval():
    return pytest.importorskip("meeteval", reason="needs the meetings extra")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("one two yes three", [50, 0, 0]),
        ("yes one two three", [50, 50, 0]),
        ("three one two yes", [50, 50, 50]),  # a speaker's own turns keep their order
        ("", [100, 100, 100]),
    ],
)
def test_orc_takes_turns_by_their_starts_and_mimo_in_any_order(meeteval, tmp_path, text, expected):
    run = scored(tmp_path / "run", [MEETING], [text])
    assert rates(run) == expected
    assert rates(asrdecode.score(run.folder, run.folder, tmp_path / "again")) == expected
    assert asrdecode.load_sweep(run.folder).intervals("mimo_wer")["value"].item() == expected[2]


def test_meeteval_prints_nothing(meeteval, tmp_path, caplog):
    scored(tmp_path / "run", [MEETING], ["one"])
    assert not caplog.records


def test_an_output_with_speakers_has_meetevals_orc_wer(meeteval, tmp_path):
    turns = [{"speaker": 1, "text": "yes"}, {"speaker": 2, "text": "one to three"}]
    ref = write_lines(tmp_path / "ref.jsonl", [MEETING])
    hyp = write_lines(
        tmp_path / "h.jsonl", [{"id": "m", "text": "yes one to three", "segments": turns}]
    )
    expected = meeteval.wer.orc_word_error_rate(
        ["one two", "yes", "three"], ["yes", "one to three"]
    )
    assert rates(asrdecode.score(ref, hyp, tmp_path / "a"))[1] == 100 * expected.error_rate == 25


def test_the_references_turns_are_not_taken_for_the_outputs(meeteval, tmp_path):
    ref = write_lines(tmp_path / "ref.jsonl", [MEETING])
    for key in "text", "pred_text":
        hyp = write_lines(tmp_path / "hyp.jsonl", [MEETING | {key: "no"}])
        assert rates(asrdecode.score(ref, hyp, tmp_path / key)) == [100, 100, 100]


def test_a_decoded_run_has_both_rates(meeteval, models, manifest, tmp_path):
    recognizer = asrdecode.Recognizer(models["wav2vec2"], asrdecode.Greedy())
    text = recognizer.transcribe(tmp_path / "clip0.wav").text
    turns = [{"speaker": "ann", "text": "zzz"}, {"speaker": "bob", "text": text}]
    row = {"audio_filepath": "clip0.wav", "text": f"zzz {text}", "segments": turns}
    run = asrdecode.run(recognizer, write_lines(manifest, [row]), tmp_path / "run")
    assert rates(run) == [100 / run.metrics["reference_words"]] * 3


def test_a_row_that_is_too_long_leaves_no_rate_of_the_others(meeteval, tmp_path, caplog):
    warn_once.cache_clear()
    turns = [{"speaker": number % 6, "text": f"turn {number}"} for number in range(300)]
    text = " ".join(turn["text"] for turn in turns)
    long_row = {"id": "long", "text": text, "segments": turns}
    run = scored(tmp_path / "run", [MEETING, long_row], ["one two yes three", text])
    assert rates(run)[1:] == [0, None] and "MIMO-WER is left out" in caplog.text
    assert asrdecode.load_sweep(run.folder).intervals("mimo_wer")["value"].isna().all()


def test_without_meeteval_the_rates_are_absent_with_one_notice(tmp_path, monkeypatch, caplog):
    warn_once.cache_clear()
    monkeypatch.setattr(meetings, "find_spec", lambda name: None)
    run = scored(tmp_path / "run", [MEETING, MEETING | {"id": "n"}], ["one two yes three"] * 2)
    assert rates(run) == [50, None, None] and caplog.text.count("meetings extra") == 1
