"""`asrdecode tune`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig

from asrdecode.commands.display import print_metrics, progress_bar
from asrdecode.tuning.tune import tune


def command(config: Mapping[str, Any]) -> None:
    sources = {source.provider: source.path for source in HydraConfig.get().runtime.config_sources}
    with progress_bar() as progress:
        sweep = tune(**config, config_dir=sources.get("command-line"), progress=progress)
    print_metrics(sweep.names.to_dict("records"), [run.metrics for run in sweep.finished.values()])
    report = Path(str(config["output_dir"]), "report")
    print(f"Saved {report / 'report.html'}; the table is {report / 'tables' / 'comparison.tex'}")
