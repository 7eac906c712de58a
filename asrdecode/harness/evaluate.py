"""One run: a manifest decoded, timed, scored and written to a folder."""

from collections.abc import Callable, Iterator, Mapping
from itertools import count, islice
from pathlib import Path
from typing import Any

from asrdecode.core.errors import InputError, log
from asrdecode.data.stress import Stress
from asrdecode.data.utterance import Utterance
from asrdecode.decoding.checks import rewriting_part
from asrdecode.decoding.streaming.settings import Streaming
from asrdecode.harness.describe import describe
from asrdecode.harness.evaluator import Evaluator
from asrdecode.harness.folder import SHARD, Row, Run, journal_path, write_json, write_run
from asrdecode.harness.job import Job
from asrdecode.harness.journal import Journal, Spool
from asrdecode.harness.provenance import software
from asrdecode.harness.steps import Record, Steps
from asrdecode.harness.totals import Totals
from asrdecode.recognizer import Recognizer
from asrdecode.scorers.hotwords.lists import HotwordLists

WINDOW = 512  # rows that are sorted by length together
_FAILURES_NAMED = 5

Progress = Callable[[int, int], None]  # is told the clips that are done, and their total


def run(
    recognizer: Recognizer,
    manifest: str | Path,
    output_dir: str | Path,
    *,
    normalizer: str = "basic",
    limit: int | None = None,
    hotwords: HotwordLists | None = None,
    baseline: str | Path | None = None,
    streaming: Streaming | None = None,
    stress: Stress | None = None,
    diagnose: bool = False,
    config: Mapping[str, Any] | None = None,
    notes: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    label: str | None = None,
) -> Run:
    """Decode a set, time and score it, and write a run folder.

    Args:
        recognizer: What decodes the clips.
        manifest: The set, in any form that `read_manifest` takes.
        output_dir: The run's folder. An earlier run there stays until this one has finished.
        normalizer: How texts are normalised before they are compared: basic, english or another.
        limit: How many of the first rows to decode. None is all.
        hotwords: The phrases that hotword measures count. By default they are the recogniser's.
        baseline: Another run's folder, against which phrases gained and lost are counted.
        streaming: With these settings each clip is fed as a stream, and the metrics have delays.
        stress: The noise, phone line and silence to put each clip through.
        diagnose: Whether to tell search errors from model errors, by forcing the references.
        config: What is stored as config.yaml. By default it describes the recogniser and the data.
        notes: More entries for provenance.json.
        progress: A function that is told how many clips are done, and their total.
        label: The method's name in reports.

    Examples:
        >>> run = asrdecode.run(asrdecode.Recognizer(model), "set.jsonl", "out")
        >>> run.metrics["utterances"], run.metrics["reference_words"]
        (1, 2)
    """
    evaluator = Evaluator(normalizer, hotwords or recognizer.hotwords, baseline)
    job = Job(
        Path(manifest), Path(output_dir), evaluator, limit, streaming, stress or Stress(), diagnose
    )
    return evaluate(recognizer, job, config, notes or {}, progress, label=label)


def evaluate(
    recognizer: Recognizer,
    job: Job,
    config: Mapping[str, Any] | None,
    notes: Mapping[str, Any],
    progress: Progress | None,
    fingerprint: str | None = None,
    label: str | None = None,
) -> Run:
    """Decode and score a job. With a `fingerprint`, go on from where the same run was stopped."""
    if job.diagnose and recognizer.passes:
        raise InputError("diagnose judges the search's own choice; use second_pass=none")
    if job.diagnose and (part := rewriting_part(vars(recognizer))):
        raise InputError(f"diagnose judges the search's own choice, which {part} replaces")
    if recognizer.hotwords:
        recognizer.hotwords.warn_if_empty(job.has_hotwords)
    if job.unlabelled == job.clips:
        log.warning(f'{job.manifest} has no "text", so its clips are decoded and not scored')
    elif job.unlabelled:
        log.warning(f'{job.manifest}: {job.unlabelled} of {job.clips} clips lack a "text" to score')
    steps, totals = Steps(recognizer, job), Totals(job.evaluator.accuracy.normalizer)
    journal = Journal(
        journal_path(job.folder, f"{fingerprint}-{job.shard}") if fingerprint else None
    )
    places: list[int] = []  # of a shard's rows

    def rows() -> Iterator[Row]:
        for place, row in _finished_rows(steps, journal, totals, progress):
            yield totals.add_row(row)
            if job.shards > 1:
                places.append(place)

    def metrics() -> dict[str, Any]:
        if job.shards > 1:
            shard = {"shard": job.shard, "shards": job.shards, "places": places}
            write_json(job.folder / SHARD, shard | totals.times())
        return totals.metrics(steps.streamer.chunk_ms if steps.streamer else None, job.diagnose)

    setup = describe(recognizer, steps.streamer, job.stress)
    if config is None:
        data = {"path": str(job.manifest), "limit": job.limit}
        config = {**setup, "data": data, "normalizer": job.evaluator.accuracy.normalizer}
    config = {**config, "label": label} if label else config
    provenance = {**software(), **setup, "data_hash": job.data_hash, **notes}
    return write_run(job.folder, rows(), metrics, config, provenance)


def _finished_rows(
    steps: Steps, journal: Journal, totals: Totals, progress: Progress | None
) -> Iterator[tuple[int, Row]]:
    """Yield the rows of this shard with their places, in order. Shards take the turns in turn."""
    job, turns, done, failed = steps.job, count(), 0, 0
    utterances = enumerate(job.utterances())
    # A group's rows may lie anywhere, so a set with groups is planned as a whole.
    size = None if steps.recognizer.pipeline.grouping else WINDOW
    while window := dict(islice(utterances, size)):
        with Spool() as finished:
            for turn in steps.plan(window):
                if next(turns) % job.shards != job.shard:
                    done += sum(map(len, turn))
                    continue
                for record in _records(turn, window, steps, journal):
                    totals.add_times(record)
                    for place, row in zip(record["places"], record["rows"], strict=True):
                        finished.add(place, row)
                        done += 1
                        if row["error"] and (failed := failed + 1) <= _FAILURES_NAMED:
                            log.warning(f"{window[place].id}: {row['error']}")
                        if progress:
                            progress(done, job.clips)
            if progress and job.shards > 1:
                progress(done, job.clips)
            yield from finished.in_order()


def _records(
    turn: list[list[int]], window: Mapping[int, Utterance], steps: Steps, journal: Journal
) -> Iterator[Record]:
    """Yield the record of each step of a turn, from the journal or else by taking it.

    A journal does not hold what the groups remember. So where a run was stopped within a turn, the
    turn's earlier steps are taken again.
    """
    recalled: list[list[int]] = []
    for places in turn:
        if kept := journal.recall(places):
            recalled.append(places)
            yield kept
            continue
        for step in *recalled, places:
            record = steps.take({place: window[place] for place in step})
        recalled.clear()
        journal.add(record)
        yield record
