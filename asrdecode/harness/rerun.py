"""Making stored runs again from their own configs, in a new folder."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, log, warn_once
from asrdecode.core.revisions import pinning
from asrdecode.harness.combine import combine
from asrdecode.harness.composing import compose_run
from asrdecode.harness.configured import run_config
from asrdecode.harness.differences import Differences, changed_clips, changed_files, unrecorded
from asrdecode.harness.evaluate import Progress
from asrdecode.harness.folder import FAILURE, Run, write_json
from asrdecode.harness.loaded import build_search, open_model
from asrdecode.harness.migration import migrated_config, migrated_origin
from asrdecode.harness.origin import manifest_name
from asrdecode.harness.relocation import Moves, Relocation, find_working_folder
from asrdecode.harness.scoring import score
from asrdecode.scorers.base import Setup
from asrdecode.scorers.defaults import default_of
from asrdecode.scorers.hotwords.lists import HotwordLists


@dataclass
class Rerun:
    """Makes runs in or under `source` again, at the same places under `target`.

    Args:
        source: The whole path of the stored run, sweep or tuning.
        target: The whole path of a new folder.
        cache_dir: An empty encoder cache for the runs to share, or None for no cache. Frames from
            any other would hide what the encoder now gives.
        working_folder: The folder that the runs' paths start from. None looks for it.
        moves: Other files and folders that have moved.
        device: The device to use in place of the runs' own.
        progress: A function that is told how many clips of a run are done, and their total.
    """

    source: Path
    target: Path
    cache_dir: str | None = None
    working_folder: Path | None = None
    moves: Moves = ()
    device: str | None = None
    progress: Progress | None = None
    differences: dict[str, Differences] = field(default_factory=dict)  # by the runs' places

    def repeat(self, old: Run) -> Run | None:
        """Make a run again and note how it differs. If that fails, note why and give None."""
        differences, folder = self.differences_of(old), self.target / self.place(old)
        origin = migrated_origin(old.provenance, old.config)
        working_folder = self.working_folder or find_working_folder(old, origin)
        relocation = Relocation(origin, working_folder, self.moves)
        differences.working_folder = str(working_folder)
        log.info(f"making {old.folder} again")
        try:
            with relocation.entered():
                return self._repeat_in_place(old, relocation, folder, differences)
        except InputError as error:
            differences.error = str(error)
            write_json(folder / FAILURE, {"error": str(error), **self._notes(old)})
            return None

    def place(self, old: Run) -> str:
        return old.folder.relative_to(self.source).as_posix()

    def differences_of(self, old: Run) -> Differences:
        return self.differences.setdefault(self.place(old), Differences())

    def _repeat_in_place(
        self, old: Run, relocation: Relocation, folder: Path, differences: Differences
    ) -> Run:
        config = relocation.config(old.config)
        changes = changed_files(relocation, config)
        manifest_change = changes.pop(manifest_name(config) or "", None)
        for change in changes.values():
            warn_once(change)  # now, since decoding may take hours
        differences.changed += changes.values()
        try:
            new = self._made_again(old, config, folder)
        except InputError:
            differences.changed += filter(None, [manifest_change])
            raise
        if "model" in config and old.provenance.get("data_hash") != new.provenance["data_hash"]:
            # Otherwise an edit was to no row that is read, or only to where its audio lies.
            differences.changed += filter(None, [manifest_change, *changed_clips(old, new)])
        differences.unrecorded += unrecorded(old, relocation, new)
        differences.compare_results(old, new)
        return new

    def _made_again(self, old: Run, config: dict[str, Any], folder: Path) -> Run:
        if "model" in config and "overrides" in old.provenance:
            return self._decoded(old, config, folder)
        if "runs" in config:
            return combine(output_dir=folder, **_arguments(combine, config))
        if "hyp" in config:
            settings = config | {"hotwords": HotwordLists(**config["hotwords"])}
            return score(output_dir=folder, notes=self._notes(old), **_arguments(score, settings))
        raise InputError(
            "its recogniser was put together in Python, and config.yaml only describes it; "
            "run that program again"
        )

    def _decoded(self, old: Run, stored: dict[str, Any], folder: Path) -> Run:
        if self.device or old.provenance.get("device") == "cpu":  # which `auto` may now not be
            stored = stored | {"device": self.device or "cpu"}
        config, migrated = migrated_config(stored, self._defaults, _nats_for_a_letter)
        self.differences_of(old).setup |= migrated
        config |= {"output_dir": str(folder), "cache_dir": self.cache_dir}
        if not self.cache_dir:
            config["cache"] = False
        commit, model = old.provenance.get("checkpoint_revision"), config["model"]
        if commit and model.get("checkpoint") == old.provenance["checkpoint"]:
            config["model"] = model | {"revision": commit}
        with pinning(old.provenance.get("revisions", {})):
            return run_config(config, folder, self._notes(old), True, self.progress)

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        return compose_run([])[0]

    def _notes(self, old: Run) -> dict[str, Any]:
        """Give notes for the new run. The old overrides stay, since reports name runs by them."""
        kept = {
            key: old.provenance[key] for key in ("overrides", "choices") if key in old.provenance
        }
        command = ["asrdecode", "rerun", str(self.source), f"output_dir={self.target}"]
        return {**kept, "command": command, "rerun_of": str(old.folder)}


def _nats_for_a_letter(config: Mapping[str, Any]) -> float:
    """Give what a listed letter is worth to a config's model and search, at weight 1."""
    model = open_model(config["model"], config["device"], config["dtype"]).load().model
    greedy = build_search(config["search"]).beam_size == 1
    setup = Setup(model.vocabulary, model.device, model.kind, greedy, model=model)
    return default_of(setup, "hotwords")


def _arguments(function: Any, config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: config[key] for key in inspect.signature(function).parameters if key in config}
