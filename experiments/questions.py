"""A question is a Hydra experiment with several sweeps, its `study.parts`.

Each of its `study.votes` combines some of their runs.
"""

import math
from pathlib import Path

import yaml

from asrdecode import InputError, Sweep, combine, load_sweep
from asrdecode.commands.main import main
from asrdecode.harness.overrides import in_quotes

QUESTIONS = (
    "hotwords",
    "real_lists",
    "unsaid",
    "long_talk",
    "unfamiliar",
    "evidence",
    "beams",
    "lm_weights",
    "guards",
    "methods",
    "grammars",
)

Grid = dict[str, list[str]]  # each key's values


class Question:
    def __init__(self, name: str) -> None:
        path = Path(__file__).with_name(f"{name}.yaml")
        study = yaml.safe_load(path.read_text(encoding="utf-8"))["study"]
        self.name, self.needs, self.tables = name, study["needs"], study["tables"]
        self.votes: dict[str, list[str]] = study.get("votes", {})
        self.parts: dict[str, Grid] = {
            part: {key: str(values).split(",") for key, values in grid.items()}
            for part, grid in study["parts"].items()
        }

    def run(self, work: Path) -> Sweep:
        for part in self.parts:
            self.run_part(part, work)
        for name, runs in self.votes.items():
            folders = [work / self.name / run for run in runs]
            combine(folders, work / self.name / name / "0", label=name.replace("_", " "))
        return self.load(work)

    def run_part(self, part: str, work: Path) -> None:
        sets = in_quotes(str(work / "sets"))
        chosen = [f"experiment={self.name}", f"study.part={part}", f"study.sets={sets}"]
        swept = [f"{key}={','.join(values)}" for key, values in self.parts[part].items()]
        if main(["run", "-m", *chosen, *swept, f"output_dir={work / self.name / part}"]):
            raise InputError(f"the part {part} of {self.name} did not finish")

    def load(self, work: Path) -> Sweep:
        """Runs are named like `part/3`. Those left by a larger grid are not among them."""
        sizes = {part: math.prod(map(len, grid.values())) for part, grid in self.parts.items()}
        return load_sweep(
            [
                work / self.name / part / str(point)
                for part, size in (sizes | dict.fromkeys(self.votes, 1)).items()
                for point in range(size)
            ]
        )
