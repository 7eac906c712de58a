"""`asrdecode run`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asrdecode.commands.display import progress_bar
from asrdecode.core.errors import check_flag, log
from asrdecode.core.ownership import locked
from asrdecode.decoding.streaming.settings import Streaming
from asrdecode.harness import configured
from asrdecode.harness.evaluate import evaluate
from asrdecode.harness.fingerprint import fingerprint, input_files
from asrdecode.harness.folder import Run, relabelled, writing
from asrdecode.harness.status import finished_run, mark_unfinished


def command(config: configured.Config, folder: Path, notes: Mapping[str, Any], swept: bool) -> Run:
    check_flag("resume", resume := config.get("resume", True))
    job = configured.build_job(config, folder)
    if not swept:
        configured.warn_of_idle_keys(config)
        if not job.streaming and configured.streaming_settings(config) != Streaming():
            log.warning("the stream keys do not change decoding without stream.chunk_ms")
        if job.stress.noise and job.stress.snr_db is None:
            log.warning("stress.noise does not change the audio without stress.snr_db")
    identity, load = configured.prepare_recognizer(config, bool(job.streaming), swept)
    key = fingerprint(config, job.data_hash + job.fields_hash, identity)
    with writing(folder), locked(folder):
        if resume and swept and (run := finished_run(folder, key, job.shard)):
            log.info("finished already; resume=false decodes it again")
            return relabelled(run, config.get("label"))
        recognizer = load()
        mark_unfinished(folder, notes, afresh=not resume)
        notes = {"seed": config["seed"], "fingerprint": key, "inputs": input_files(config), **notes}
        with progress_bar() as progress:
            return evaluate(recognizer, job, config, notes, progress, key)
