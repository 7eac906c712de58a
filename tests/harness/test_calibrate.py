"""`calibrate`, against separate runs."""

import json

import pytest
import tiny

import asrdecode
from asrdecode import HotwordGraph, InputError, LengthBonus, NgramLM, Recognizer, calibrate

GRID = {"weight": [0.2, 2, 20]}


@pytest.fixture
def labelled(manifest):
    """Only the first clip's reference has the listed word."""
    rows = [json.loads(line) for line in manifest.read_text().splitlines()]
    rows[0]["text"] = "quiz"
    manifest.write_text("\n".join(map(json.dumps, rows)))
    return manifest


def biased(model, **settings):
    return Recognizer(
        model, scorers={"hotwords": HotwordGraph(["quiz"], shortlist=False, **settings)}
    )


def test_a_trial_has_the_metrics_of_a_run_with_its_settings(models, labelled, tmp_path):
    model = models["parakeet_tdt"]
    found = calibrate(biased(model), labelled, grid={"weight": [2, 6]})
    settings = [{"weight": 0}, {"weight": 2}, {"weight": 6}]
    assert [trial.settings for trial in found.trials] == settings
    baseline = asrdecode.run(Recognizer(model), labelled, tmp_path / "plain").folder
    for trial in found.trials:
        recognizer = biased(model, **trial.settings)
        run = asrdecode.run(recognizer, labelled, tmp_path / "out", baseline=baseline)
        assert trial.metrics == {key: run.metrics[key] for key in trial.metrics}


def test_the_budget_decides_between_names_and_false_insertions(models, labelled):
    strict, lax = (
        calibrate(biased(models["wav2vec2"]), labelled, grid=GRID, budget=x) for x in (0, 10_000)
    )
    assert (strict.allowed_false_insertions, lax.allowed_false_insertions) == (0, 300)
    assert strict.best.metrics["hotword_false_insertions"] == 0
    assert lax.best.metrics["hotwords_found"] == 1 > strict.best.metrics["hotwords_found"]


def test_each_clip_is_encoded_once(models, labelled, monkeypatch):
    model, encoded = models["wav2vec2"], []
    encode = model.encode
    monkeypatch.setattr(model, "encode", lambda waves: encoded.extend(waves) or encode(waves))
    assert len(calibrate(biased(model), labelled).trials) == 8
    assert len(encoded) == len(tiny.clips())


def test_for_an_lm_the_lowest_wer_is_best(models, labelled, tmp_path):
    (tmp_path / "text.txt").write_text("the tall tree\n")
    asrdecode.build_lm(tmp_path / "text.txt", tmp_path / "lm.arpa")
    recognizer = Recognizer(models["wav2vec2"], scorers={"lm": NgramLM(tmp_path / "lm.arpa")})
    found = calibrate(recognizer, labelled, grid={"weight": [3], "insertion_bonus": [-9, 0, 9]})
    rates = [trial.metrics["wer"] for trial in found.trials]
    assert found.best.metrics["wer"] == min(rates) < max(rates[1:])


@pytest.mark.parametrize(
    ("scorers", "options", "message"),
    [
        ({}, {}, "no scorer to calibrate"),
        ({"a": LengthBonus(), "b": LengthBonus()}, {}, "scorer=a or scorer=b"),
        ({"a": LengthBonus()}, {"scorer": "lm"}, "scorer must be one of a"),
        ({"a": LengthBonus()}, {"grid": {"head": [1]}}, "no numeric setting 'head'"),
        ({"a": LengthBonus()}, {"grid": {"weight": 2}}, "grid.weight must be a list"),
        ({"a": HotwordGraph(["quiz"])}, {"grid": {"weight": [-1]}}, "must be at least 0"),
        ({"a": HotwordGraph(["absent"])}, {"grid": GRID}, "no reference holds a listed phrase"),
    ],
)
def test_what_cannot_be_calibrated_is_refused(models, labelled, scorers, options, message):
    with pytest.raises(InputError, match=message):
        calibrate(Recognizer(models["wav2vec2"], scorers=scorers), labelled, **options)


def test_the_command_prints_the_trade_off_and_the_setting(cli, checkpoints, labelled, tmp_path):
    model = f"model.checkpoint={checkpoints['wav2vec2']}"
    listed = ["hotwords=graph", "hotwords.phrases=[quiz]", "grid.weight=[0.5,20]", "budget=1e4"]
    out = cli("calibrate", model, f"data.path={labelled}", *listed, "output_dir=out").out
    assert "(1 of 1) with at most 300 false insertions: hotwords.weight=20" in out
    stored = json.loads((tmp_path / "out/calibration.json").read_text())
    assert [trial["settings"]["weight"] for trial in stored["trials"]] == [0, 0.5, 20]
