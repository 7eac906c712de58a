"""The notebooks, run on real weights."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = pytest.mark.weights


def outputs(name, folder):
    """What each cell shows, as HTML if it has that."""
    notebook = nbformat.read(Path(__file__).parents[1] / "notebooks" / f"{name}.ipynb", 4)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": folder}}).execute()
    shown = (x for cell in notebook.cells for x in cell.get("outputs", ()))
    return [
        x.get("text") or x.data.get("text/html") or x.data["text/plain"]
        for x in shown
        if x.get("name") != "stderr"
    ]


@pytest.mark.slow
def test_analyse_a_sweep(tmp_path):
    shown = "".join(outputs("analyse_a_sweep", tmp_path))
    assert shown.count("<audio") == 3 and "p_holm" in shown
    assert (tmp_path / "outputs/weights-report/figures/names.pdf").exists()


@pytest.mark.slow
def test_why_was_a_hotword_missed(tmp_path):
    _, missed, explanation, repaired, _ = outputs("why_was_a_hotword_missed", tmp_path)
    assert "ZERUBBABEL" not in missed and "writes it" in explanation and "ZERUBBABEL" in repaired


@pytest.mark.slow
def test_study_confidence(tmp_path):
    shown = "".join(outputs("study_confidence", tmp_path))
    assert shown.count("<Figure") == 3 and "substitution" in shown
    figures = {path.stem for path in tmp_path.glob("outputs/confidence-report/figures/*.pdf")}
    assert {"reliability", "filtering", "delay"} <= figures


def test_write_a_scorer(tmp_path):
    shown = "".join(outputs("write_a_scorer", tmp_path)).lower()
    for label, said in ("plain", True), ("avoiding", False):
        texts = re.findall(f"{label}: +(nobody could say.* out)", shown)
        assert ["lights" in text for text in texts] == [said] * 3
