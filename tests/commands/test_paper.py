"""From runs to the table of a paper."""

import re
import shutil
import subprocess

import pytest
import runs

import asrdecode

SAID = "ask ann now"


@pytest.fixture
def sweep(tmp_path):
    """Three methods on two sets. Only MBR is really better than the first."""
    for data in "calls", "books":
        rows = [{"id": f"{data}{x}", "text": SAID, "accent": "ab"[x % 2]} for x in range(40)]
        for method, wrong in ("Greedy", 20), ("Beam 4", 19), ("MBR", 2):
            texts = ["ask an" if at < wrong else SAID for at in range(40)]
            runs.scored(tmp_path / "sweep" / data / method, rows, texts, label=method)
    return [
        tmp_path / "sweep" / x / y for x in ("calls", "books") for y in ("Greedy", "Beam 4", "MBR")
    ]


def test_methods_go_down_and_datasets_across(sweep, tmp_path):
    asrdecode.report(sweep, tmp_path / "paper", baseline="Greedy")
    table = (tmp_path / "paper" / "tables" / "comparison.tex").read_text()
    assert re.search("Method & calls & books", table)
    rows = {line.split(" & ")[0]: line for line in table.splitlines() if " & " in line}
    assert [*rows][1:] == ["Greedy", "Beam 4", "MBR"]
    assert rows["MBR"].count("textbf{3.33}") == rows["MBR"].count("*") == 2
    assert "31.67" in rows["Beam 4"] and "*" not in rows["Beam 4"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_table_fits_one_column_and_the_report_its_page(sweep, tmp_path):
    asrdecode.report(sweep, paper := tmp_path / "paper")
    (paper / "mine.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}"
        r"\setlength\columnwidth{221pt}\setlength\hsize{221pt}"
        r"Text.\input{tables/comparison}\end{document}"
    )
    for name in "mine", "report":
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", name]
        log = subprocess.run(command, cwd=paper, capture_output=True, text=True, check=True).stdout
        assert "Overfull \\hbox" not in log


def test_errors_alignments_and_slices_are_tables(sweep):
    found = asrdecode.load_sweep(sweep[:3])
    commonest = found.confusions("MBR")[["kind", "count"]].to_numpy().tolist()
    assert sorted(commonest) == [["deletion", 2], ["substitution", 2]]
    assert found.alignments("MBR").query("id == 'calls39'")["kind"].tolist() == ["correct"] * 3
    assert found.nbest("MBR")["text"].tolist().count(SAID) == 38
    assert len(found.slices("accent")) == 6
