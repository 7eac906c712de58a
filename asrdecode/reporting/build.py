"""Writing a report's files."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from asrdecode.analysis.sweep import Sweep, check_any_finished, load_sweep
from asrdecode.core.errors import check_integer
from asrdecode.core.textfile import read_lines, write_whole
from asrdecode.harness.folder import check_writable, writing
from asrdecode.reporting import as_html, as_latex, as_markdown
from asrdecode.reporting.blocks import Figure, Table
from asrdecode.reporting.contents import contents

_WRITTEN = ".written"  # the names of a report's files


def report(
    runs: Sweep | str | Path | Sequence[str | Path],
    output_dir: str | Path,
    *,
    title: str = "Decoding results",
    baseline: str | int | None = None,
    changed: int = 5,
) -> Path:
    """Write report.html, report.md and report.tex for some runs, and give the path of the first.

    Beside them are runs.csv, each table as LaTeX, and each figure as PDF and SVG.

    Args:
        runs: A `Sweep`, or what `load_sweep` takes.
        output_dir: The folder to write to.
        title: The report's title.
        baseline: The run that the others are compared with, as in `Sweep.compare`.
        changed: How many of the utterances that changed most are shown for each run.

    Example:
        >>> _ = asrdecode.score("set.jsonl", "other.tsv", "sweep/other")
        >>> asrdecode.report("sweep", "paper", title="Another system").name
        'report.html'
    """
    check_integer("changed", changed, 0)
    check_writable(folder := Path(str(output_dir)))
    sweep = runs if isinstance(runs, Sweep) else load_sweep(runs)
    check_any_finished(sweep)
    blocks = list(contents(sweep, None if baseline is None else str(baseline), changed))

    files: dict[str, str | bytes] = {}
    for block in blocks:
        if isinstance(block, Table):
            files[f"tables/{block.name}.tex"] = as_latex.tabular(block, block.rows)
        if isinstance(block, Figure):
            files |= {
                f"figures/{block.name}.svg": block.svg,
                f"figures/{block.name}.pdf": block.pdf,
            }
    table = sweep.runs.drop(columns="folder").reset_index()
    files["runs.csv"] = table.map(_inert).rename(columns=_inert).to_csv(index=False)
    for suffix, writer in ("md", as_markdown), ("tex", as_latex), ("html", as_html):
        files[f"report.{suffix}"] = writer.document(str(title), blocks)
    _remove_outdated(folder, files)
    files[_WRITTEN] = "\n".join(files)
    for name, content in files.items():
        with writing((folder / name).parent), write_whole(folder / name) as file:
            file.write(content) if isinstance(content, str) else file.buffer.write(content)
    return folder / "report.html"


def _remove_outdated(folder: Path, files: Collection[str]) -> None:
    """An earlier report's table or figure would pass for this one's. A user's own files stay."""
    with writing(folder):
        if (folder / _WRITTEN).exists():
            outdated = {name for _, name in read_lines(folder / _WRITTEN)}.difference(files)
            for path in [*folder.glob("tables/*"), *folder.glob("figures/*")]:
                if path.relative_to(folder).as_posix() in outdated:
                    path.unlink()


def _inert(value: Any) -> Any:
    """A spreadsheet takes text that starts with one of these for a formula."""
    return (
        f"'{value}"
        if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@"))
        else value
    )
