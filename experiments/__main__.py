"""Rebuild results/ from a data folder. Run it again after a stop, and it goes on."""

import argparse
import sys
from pathlib import Path

from asrdecode import InputError

from . import demo, sets
from .questions import QUESTIONS, Question
from .results import write_results


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments", description=__doc__)
    parser.add_argument("data", help="a folder as in docs/reproducing.md, or demo for a trial")
    parser.add_argument("--full", action="store_true", help="every row, also those tuned on")
    parser.add_argument("--only", nargs="+", choices=QUESTIONS, default=QUESTIONS)
    parser.add_argument("--work", type=Path, help="for the runs; outputs/study")
    parser.add_argument("--results", type=Path, help="results, or for demo inside --work")
    options = parser.parse_args()

    trial = options.data == "demo"
    work = options.work or Path("outputs", "study-demo" if trial else "study")
    results = options.results or (work / "results" if trial else Path("results"))
    data = demo.write_data(work / "data") if trial else Path(options.data).expanduser()
    questions = [question for question in map(Question, options.only) if _has_data(question, data)]
    if not questions:
        raise InputError(f"{data} has the data for no question; see docs/reproducing.md")
    sets.write_sets(data, work / "sets", held_out=not options.full)
    for question in questions:
        for grid in question.parts.values():
            if trial:
                demo.shrink(grid)
            if options.full:
                grid["data.limit"] = ["null"]
        write_results(question, question.run(work), results / question.name)
        print(f"Wrote {results / question.name}")


def _has_data(question: Question, data: Path) -> bool:
    if missing := [str(data / name) for name in question.needs if not (data / name).is_file()]:
        print(f"{question.name} is skipped for lack of {', '.join(missing)}", file=sys.stderr)
    return not missing


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"study: error: {error}")
