"""Reports, and what notebooks display."""

import csv
import json
import shutil
import subprocess
from html.parser import HTMLParser
from itertools import product

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from runs import noise_set, scored, write_lines

import asrdecode
from asrdecode.reporting.figures import pareto_front

HOSTILE = "=<script>alert(1)<script> 100% a_b $x$ \\input{y} #&~^ |*[`"


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """Every name and text is markup in some format."""
    folder, text = tmp_path_factory.mktemp("hostile"), f"{HOSTILE} żółć 日本 \x07 Ann"
    references = [
        {"id": f"{HOSTILE}{n}", "text": text, "speaker": HOSTILE[n % 2 :], "hotwords": ["Ann"]}
        for n in range(20)
    ]
    for at, (a, b, label) in enumerate(product((0, 1), (0, 1), (HOSTILE, "_plain"))):
        texts = [text if at else "</dd><script>"] * 20
        settings = f"weight={a}", f"$bonus_={b}", f"label={label}"
        scored(
            folder / f"runs/{'[' * at}{HOSTILE}", references, texts, *settings, normalizer="none"
        )
    (folder / "runs/bad").mkdir()
    (folder / "runs/bad/failure.json").write_text(json.dumps({"error": HOSTILE, "overrides": []}))
    return asrdecode.report(folder / "runs", folder / "out", title=HOSTILE).parent


def test_text_stays_text_in_html_and_the_page_stands_alone(hostile):
    page = Page((hostile / "report.html").read_text())
    assert "script" not in page.tags and {"del", "ins", "img"} <= page.tags
    assert all(source.startswith("data:") for source in page.sources)
    assert f"Run bad failed: {HOSTILE}" in page.text and "***" in page.text


def test_text_stays_text_in_markdown(hostile):
    rendered = (
        MarkdownIt().enable(["table", "strikethrough"]).render((hostile / "report.md").read_text())
    )
    page = Page(rendered)
    assert "script" not in page.tags and {"table", "s"} <= page.tags
    assert f"Run bad failed: {HOSTILE}" in page.text
    assert (
        f"<td>{HOSTILE.replace('&', '&amp;').replace('<', '&lt;').replace('>', '&gt;')}</td>"
        in rendered
    )
    assert page.sources and all((hostile / source).exists() for source in page.sources)


def test_no_cell_of_the_csv_is_a_formula(hostile):
    with open(hostile / "runs.csv", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert f"'{HOSTILE}" in cells and not any(cell.startswith("=") for cell in cells)


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX"
)
def test_the_latex_compiles_and_text_stays_text(hostile):
    compile_it = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "report.tex"]
    done = subprocess.run(compile_it, cwd=hostile, capture_output=True)
    assert done.returncode == 0, done.stdout[-2000:]
    text = subprocess.check_output(["pdftotext", "report.pdf", "-"], cwd=hostile, text=True)
    assert "<script>alert(1)<script> 100% a_b $x$ \\input{y}" in text and "U+65E5" in text


def test_a_sweep_becomes_a_report_with_its_figures_and_its_command(cli, wav2vec2, tmp_path):
    sweep = ["hotwords=graph", "hotwords.weight=0,3", "scorers.length.weight=0,2"]
    cli("run", "-m", *wav2vec2, f"data.path={noise_set(tmp_path)}", *sweep, "output_dir=my runs")
    for name in "a", "b":
        cli("report", "runs=my runs", f"output_dir={name}", "baseline=2")
    figures = {path.name for path in (tmp_path / "a/figures").iterdir()}
    names = "latency", "names", "weights", "reliability", "filtering"
    assert figures == {f"{x}.{y}" for x in names for y in ("pdf", "svg")}
    text = (tmp_path / "a/report.md").read_text()
    assert f"{' '.join(sweep)} 'output_dir=my runs'" in text and "from run 2" in text
    assert asrdecode.load_run("my runs/0").provenance["data_hash"] in text
    assert "encoder's time is left out" in text and "normalizer=basic" in text
    assert r"\toprule" in (tmp_path / "a/tables/wer.tex").read_text()
    assert (tmp_path / "a/report.html").read_bytes() == (tmp_path / "b/report.html").read_bytes()
    assert "there is no run '9'" in cli("report", "runs=my runs", "baseline=9", fails=True).err
    (tmp_path / "a/figures/mine.svg").touch()
    cli("report", "runs=my runs/0", "output_dir=a", "title=Zoë's LMs, beams (final)")
    left = {path.stem for path in (tmp_path / "a/figures").iterdir()}
    assert "mine" in left and "weights" not in left
    assert "Zoë's LMs, beams" in (tmp_path / "a/report.md").read_text()


def test_one_run_without_references_has_a_report(cli, wav2vec2, manifest, tmp_path):
    assert "not scored" in cli("run", *wav2vec2, "data.path=.", "output_dir=run").err
    assert "RTFx" in asrdecode.report("run", "out").read_text()


def main_table(folder, **options):
    """The cells of each row of the first table, as LaTeX has them."""
    asrdecode.report(folder, folder / "paper", **options)
    lines = (folder / "paper/tables/comparison.tex").read_text().splitlines()
    rows = [line.removesuffix(r" \\").split(" & ") for line in lines if " & " in line]
    return {label: cells for label, *cells in rows[1:]}


def test_only_runs_on_the_same_clips_are_ranked_or_starred(tmp_path):
    references = [{"id": f"u{n}", "text": "one two three four"} for n in range(40)]
    tmp_path /= "ref"  # which names the set
    scored(tmp_path / "0", references, ["one two"] * 40, label="poor")
    scored(tmp_path / "1", references, ["one two three"] * 40, label="fair")
    part = write_lines(tmp_path / "part.jsonl", references[:36])
    asrdecode.score(tmp_path / "ref.jsonl", part, tmp_path / "2", label="lacking")
    asrdecode.score(part, part, tmp_path / "3", label="subset")
    assert main_table(tmp_path, rows=["method"], columns=[]) == {
        "poor, ref": ["50.00"],
        "fair, ref": [r"\textbf{25.00}\rlap{$^{*}$}"],
        "lacking, ref": [r"10.00\rlap{$^{\dagger}$}"],
        "subset, part": ["0.00"],
    }
    by_run = (tmp_path / "paper/tables/wer.tex").read_text()
    assert by_run.count("textbf") == 1 and "$-$50.00" in by_run and "& 36" in by_run
    assert "*" not in str(main_table(tmp_path, baseline="lacking"))


def test_the_pareto_front():
    times = pd.Series({"slow": 9, "beaten": 5, "fast": 1, "tied": 3, "middle": 3, "equal": 10})
    errors = pd.Series({"slow": 1, "beaten": 6, "fast": 9, "tied": 7, "middle": 5, "equal": 1})
    assert pareto_front(times, errors) == ["fast", "middle", "slow"]


def test_results_display_in_a_notebook_as_text(models, manifest, hostile, tmp_path):
    recognizer = asrdecode.Recognizer(models["wav2vec2"])
    clip = asrdecode.Utterance(HOSTILE, tmp_path / "clip0.wav")
    sweep = asrdecode.load_sweep(hostile.parent / "runs")
    run = asrdecode.run(recognizer, manifest, tmp_path / HOSTILE)
    for shown in recognizer.transcribe(clip), run, sweep, sweep.listen(HOSTILE):
        page = Page(shown._repr_html_())
        assert "script" not in page.tags and "<script>" in page.text
    assert "table" in Page(asrdecode.explain(recognizer, clip, phrase="tree")._repr_html_()).tags
