"""A question is a Hydra experiment with several sweeps, its `study.parts`."""

import math
from pathlib import Path

import yaml
from hydra.core.override_parser.types import Quote, QuotedString

from asrdecode import InputError, Sweep, load_sweep
from asrdecode.commands.main import main

QUESTIONS = ("hotwords", "beams", "lm_weights", "guards")

Grid = dict[str, list[str]]  # each key's values


class Question:
    def __init__(self, name: str) -> None:
        path = Path(__file__).parents[1] / "asrdecode/conf/experiment" / f"{name}.yaml"
        study = yaml.safe_load(path.read_text(encoding="utf-8"))["study"]
        self.name, self.needs, self.tables = name, study["needs"], study["tables"]
        self.parts: dict[str, Grid] = {
            part: {key: str(values).split(",") for key, values in grid.items()}
            for part, grid in study["parts"].items()
        }

    def run(self, work: Path) -> Sweep:
        sets = QuotedString(str(work / "sets"), Quote.single).with_quotes()
        for part, grid in self.parts.items():
            chosen = [f"experiment={self.name}", f"study.part={part}", f"study.sets={sets}"]
            swept = [f"{key}={','.join(values)}" for key, values in grid.items()]
            if main(["run", "-m", *chosen, *swept, f"output_dir={work / self.name / part}"]):
                raise InputError(f"the part {part} of {self.name} did not finish")
        return self.load(work)

    def load(self, work: Path) -> Sweep:
        """Runs are named like `part/3`. Those left by a larger grid are not among them."""
        return load_sweep(
            [
                work / self.name / part / str(point)
                for part, grid in self.parts.items()
                for point in range(math.prod(map(len, grid.values())))
            ]
        )
