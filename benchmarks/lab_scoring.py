"""Scoring 100,000 utterances or 100,000 words in one, and a report over 200 runs.

The texts are the published references and hypotheses in `scoring`, repeated under new ids.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path

import common

import asrdecode

UTTERANCES = 100_000


def seconds(*arguments: str) -> float:
    program = Path(sys.executable).with_name("asrdecode")
    return common.timed(subprocess.check_output, [program, *arguments])[1]


def repeated(rows: list[list[str]], path: Path) -> Path:
    lines = (
        "\t".join([str(number), *x]) for number, x in enumerate(islice(cycle(rows), UTTERANCES))
    )
    path.write_text("\n".join(lines))
    return path


def sweep_of(runs: list[asrdecode.Run], folder: Path) -> None:
    """A grid of 200 runs, each a random mixture of `runs`' rows, with the words a decoder adds."""
    timed = {"start": 1.04, "end": 1.36, "confidence": 0.987654321}
    lines = [
        [
            json.dumps({**row, "words": [{"text": x, **timed} for x in row["pred_text"].split()]})
            for row in run.rows()
        ]
        for run in runs
    ]
    for number, (a, b) in enumerate(product(range(20), range(10))):
        run_folder = shutil.copytree(runs[number % len(runs)].folder, folder / str(number))
        mixed = map(random.Random(number).choice, zip(*lines, strict=True))
        (run_folder / "hypotheses.jsonl").write_text("\n".join(mixed))
        overrides = [f"hotwords.weight={a}", f"lm.weight={b}"]
        notes = {**runs[0].provenance, "overrides": overrides}
        (run_folder / "provenance.json").write_text(json.dumps(notes))


def score_one_text(references: list[list[str]], texts: dict[str, str], folder: Path) -> None:
    rows = list(islice(cycle(references), 5000))
    rare = sorted({word for row in rows for word in json.loads(row[2])})
    ref = {"id": "all", "text": " ".join(row[1] for row in rows), "rare_words": rare}
    (folder / "ref.jsonl").write_text(json.dumps(ref))
    (folder / "hyp.txt").write_text(" ".join(["all", *(texts[row[0]] for row in rows)]))
    files = (folder / name for name in ("ref.jsonl", "hyp.txt", "one"))
    peak, cost = common.peak_bytes(partial(asrdecode.score, *files))
    common.print_row(f"One text of {len(ref['text'].split()):,} words, {peak >> 20} MB", cost)


def main() -> None:
    data = common.arguments(__doc__).data / "scoring"
    systems = sorted(data.glob("*.hyp.tsv"))
    references = [line.split("\t") for line in (data / "refs.tsv").read_text().splitlines()]
    texts = dict(line.partition("\t")[::2] for line in systems[0].read_text().splitlines())
    common.print_head("Work", "Seconds")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        score_one_text(references, texts, folder)
        hyp = repeated([[texts[row[0]]] for row in references], folder / "hyp.tsv")
        for label, columns in ("texts alone", 2), ("rare words", 3), ("100 hotwords each", 4):
            ref = repeated([row[1:columns] for row in references], folder / "ref.tsv")
            cost = seconds("score", f"ref={ref}", f"hyp={hyp}", f"output_dir={folder}/scored")
            common.print_row(f"{UTTERANCES:,} utterances, {label}", cost)
        sweep_of(
            [asrdecode.score(data / "refs.tsv", x, folder / x.name) for x in systems],
            folder / "sweep",
        )
        cost = seconds("report", f"runs={folder}/sweep", f"output_dir={folder}/report")
        common.print_row(f"A report over 200 runs of {len(references):,} utterances", cost)


if __name__ == "__main__":
    main()
