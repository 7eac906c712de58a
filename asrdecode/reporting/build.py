"""Writing a report's files."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from asrdecode.analysis.sweep import Sweep, check_any_finished, load_sweep
from asrdecode.core.errors import InputError, check_integer
from asrdecode.core.ownership import back_up_others, locked
from asrdecode.core.textfile import read_lines, write_whole
from asrdecode.harness.folder import check_writable, writing
from asrdecode.reporting import as_html, as_latex, as_markdown
from asrdecode.reporting.blocks import Figure, Table
from asrdecode.reporting.comparison import Layout
from asrdecode.reporting.contents import contents

_WRITTEN = ".written"  # the names of a report's files


def report(
    runs: Sweep | str | Path | Sequence[str | Path],
    output_dir: str | Path,
    *,
    title: str = "Decoding results",
    baseline: str | int | None = None,
    changed: int = 5,
    rows: Sequence[str] = ("model", "method"),
    columns: Sequence[str] = ("dataset",),
    metrics: Sequence[str] = ("wer",),
) -> Path:
    """Write report.html, report.md and report.tex for some runs, and give the path of the first.

    Beside them are runs.csv, each table as LaTeX, and each figure as PDF and SVG.

    Args:
        runs: A `Sweep`, or what `load_sweep` takes.
        output_dir: The folder to write to.
        title: The report's title.
        baseline: The run that the others are compared with, as in `Sweep.compare`.
        changed: How many of the utterances that changed most are shown for each run.
        rows: What the rows of the main table are: model, method, dataset, or settings in which the
            runs differ. Of several, the first makes groups.
        columns: What its columns are, by the same names.
        metrics: The keys of metrics.json that it shows.

    Examples:
        >>> _ = asrdecode.score("set.jsonl", "other.tsv", "sweep/other")
        >>> asrdecode.report("sweep", "paper", title="Another system").name
        'report.html'
    """
    check_integer("changed", changed, 0)
    check_writable(folder := Path(str(output_dir)))
    sweep = runs if isinstance(runs, Sweep) else load_sweep(runs)
    check_any_finished(sweep)
    layout = Layout(_listed(rows), _listed(columns), _listed(metrics))
    if not layout.rows or not layout.metrics:
        raise InputError("a report needs at least one name in rows, and one in metrics")
    blocks = list(contents(sweep, None if baseline is None else str(baseline), changed, layout))

    files: dict[str, str | bytes] = {}
    for block in blocks:
        if isinstance(block, Table):
            files[f"tables/{block.name}.tex"] = as_latex.tabular(block)
        if isinstance(block, Figure):
            files[f"figures/{block.name}.svg"] = block.svg
            files[f"figures/{block.name}.pdf"] = block.pdf
    table = sweep.runs.drop(columns="folder").reset_index()
    files["runs.csv"] = table.map(_inert).rename(columns=_inert).to_csv(index=False)
    for suffix, writer in ("md", as_markdown), ("tex", as_latex), ("html", as_html):
        files[f"report.{suffix}"] = writer.document(str(title), blocks)
    with writing(folder), locked(folder):
        _remove_outdated(folder, files)
        for name, content in files.items():
            with writing((folder / name).parent), write_whole(folder / name, "report") as file:
                if isinstance(content, str):
                    file.write(content)
                else:
                    file.buffer.write(content)
        with write_whole(folder / _WRITTEN) as file:
            file.write("\n".join(files))
    return folder / "report.html"


def _listed(names: Sequence[str] | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else names or []


def _remove_outdated(folder: Path, files: Collection[str]) -> None:
    """Remove an earlier report's tables and figures, which would pass for this one's."""
    if (folder / _WRITTEN).exists():
        outdated = {name for _, name in read_lines(folder / _WRITTEN)}.difference(files)
        for path in [*folder.glob("tables/*"), *folder.glob("figures/*")]:
            if path.relative_to(folder).as_posix() in outdated:
                back_up_others([path], "report")  # if the user has edited it
                path.unlink(missing_ok=True)


def _inert(value: Any) -> Any:
    """Put an apostrophe before a text that a spreadsheet would take for a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(tuple("=+-@"))
    return f"'{value}" if is_formula else value
