"""A question's folder in results/. It holds aggregates alone: no transcript, id or path."""

import json
import platform
import re
from pathlib import Path
from typing import Any

from asrdecode import Sweep, load_run

from .figures import draw
from .questions import Question
from .tables import as_markdown, build_table

_NOTE = (
    "Rates are in percent, with 95% intervals in brackets. A change is from the first row of its "
    "group. Each table is also a CSV file here."
)


def write_results(question: Question, sweep: Sweep, folder: Path) -> None:
    files, page = {}, [f"# Results of `experiment={question.name}`", _NOTE]
    for name, spec in question.tables.items():
        table = build_table(sweep, spec)
        floats = table.select_dtypes("float")  # as the CSV has them, so that both round alike
        table = table.assign(**floats.map(lambda value: float(f"{value:.6g}")))
        files[f"{name}.csv"] = table.to_csv(index=False, float_format="%.6g").encode()
        page += [f"## {name.replace('_', ' ').capitalize()}", as_markdown(table, spec)]
        if "figure" in spec:
            files[f"{name}.svg"] = draw(table, spec["figure"])
            page.append(f"![{spec['caption']}]({name}.svg)")
    files["README.md"] = ("\n\n".join(page) + "\n").encode()
    files["provenance.json"] = (json.dumps(_provenance(sweep), indent=2) + "\n").encode()
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def _provenance(sweep: Sweep) -> dict[str, Any]:
    notes = [load_run(folder).provenance for folder in sweep.runs["folder"]]
    notes = [note for note in notes if "checkpoint" in note]  # a vote has no model
    keys = "commit", "device", "gpu", "threads", "dtype", "data_hash"
    return {
        "cpu": _cpu(),
        **{key: sorted({note[key] for note in notes} - {None}) for key in keys},
        "checkpoints": {note["checkpoint"]: note["checkpoint_revision"] for note in notes},
        "versions": notes[0]["versions"],
    }


def _cpu() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor()
