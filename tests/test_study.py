"""The study: its small version on real weights, and the published results."""

import json
import re
import sys
from pathlib import Path

import pandas as pd
import pytest
import soundfile

from asrdecode import Utterance, read_manifest
from experiments import __main__ as program
from experiments.questions import QUESTIONS, Question
from experiments.sets import write_manifest, write_sets
from experiments.tables import as_markdown

ROOT = Path(__file__).parents[1]


@pytest.mark.weights
@pytest.mark.slow
def test_the_small_version_answers_every_question(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["study", "demo"])
    program.main()
    results = tmp_path / "outputs/study-demo/results"
    for name in QUESTIONS:
        made, published = (
            sorted(x.name for x in (top / name).iterdir()) for top in (results, ROOT / "results")
        )
        assert made == published
    written = "".join(path.read_text() for path in results.rglob("*.*"))
    assert str(tmp_path) not in written and "melchizedek" not in written.lower()
    loops = pd.read_csv(results / "guards/loops.csv")
    assert loops["wer"].notna().all() and (loops["loops"] == 0).all()


def test_the_rows_that_defaults_were_tuned_on_are_held_out_and_speakers_take_turns(tmp_path):
    names = "a1", "a2", "a3", "b1", "b2", "c1"
    rows = [Utterance(x, "a.wav", text="a", speaker=x[0]) for x in names]
    write_manifest(tmp_path / "readers" / "manifest.jsonl", rows)
    soundfile.write(sound := tmp_path / "a.wav", [0.0] * 1600, 16_000)
    calls = [Utterance(x, sound, text="a") for x in names]
    write_manifest(tmp_path / "earnings" / "manifest.jsonl", calls)

    def ids(name, held_out):
        write_sets(tmp_path, tmp_path / "sets", held_out)
        return [row.id for row in read_manifest(tmp_path / "sets" / f"{name}.jsonl")]

    assert ids("speech-100", True) == ["b1", "c1", "b2"]
    assert ids("calls", True) == ["b1", "b2", "c1"] and ids("calls", False) == [*names]
    assert ids("speech-100", False) == ids("readers", True) == ["a1", "b1", "c1", "a2", "b2", "a3"]


def words_and_numbers(text):
    number = r"[-+]?\d+(?:\.\d+)?"
    return re.sub(number, "#", text).strip(), list(map(float, re.findall(number, text)))


@pytest.mark.parametrize("name", QUESTIONS)
def test_the_published_results_are_those_of_the_experiments_tables(name):
    folder = ROOT / "results" / name
    page = (folder / "README.md").read_text()
    for table, spec in Question(name).tables.items():
        rows = pd.read_csv(folder / f"{table}.csv")
        heading = as_markdown(rows[:0], spec)
        words, numbers = words_and_numbers(page.partition(heading)[2].split("\n\n")[0])
        csv_words, csv_numbers = words_and_numbers(as_markdown(rows, spec).removeprefix(heading))
        assert len(rows) > 1 and words == csv_words
        assert numbers == pytest.approx(csv_numbers, abs=0.011)  # the CSV was rounded once already
    assert json.loads((folder / "provenance.json").read_text())["checkpoints"]
