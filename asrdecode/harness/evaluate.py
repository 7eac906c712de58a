"""One run: a manifest decoded, timed, scored and written to a folder."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from types import NoneType
from typing import Any

import torch

from asrdecode.batching import Failure
from asrdecode.data.audio import audio_seconds, stretch
from asrdecode.data.manifest import read_manifest
from asrdecode.data.utterance import Utterance
from asrdecode.data.voice import has_voice
from asrdecode.errors import InputError, check_integer
from asrdecode.harness.folder import Row, Run, check_writable, write_run
from asrdecode.harness.judge import Judge
from asrdecode.harness.provenance import file_hash, software
from asrdecode.harness.streamed import decode_streamed
from asrdecode.metrics.delays import Delays
from asrdecode.metrics.speed import Speed
from asrdecode.recognizer import Recognizer
from asrdecode.result import FLAGS, Result
from asrdecode.scorers.hotwords.lists import HotwordLists
from asrdecode.streaming.settings import Streaming
from asrdecode.streaming.streamer import Streamer

log = logging.getLogger("asrdecode")

WINDOW = 512  # rows that are sorted by length together; no more are ever in memory
_WARM_UP_SECONDS = 2
_FAILURES_NAMED = 5

Progress = Callable[[int, int], None]  # is told the clips that are done, and their total


@dataclass(frozen=True)
class Survey:
    """What one pass over a manifest finds, before anything is decoded."""

    clips: int
    data_hash: str
    has_hotwords: bool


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
    config: Mapping[str, Any] | None = None,
    notes: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> Run:
    """Decode a manifest's first `limit` rows, and write a run folder.

    Hotword measures count the phrases of `hotwords`, or else those that the recogniser was given.
    With `streaming`, each clip is fed as a stream, and the metrics have its delays.
    `config` is stored as config.yaml, and `notes` are added to provenance.json.
    """
    manifest, folder = Path(manifest), Path(output_dir)
    check_writable(folder, manifest, Path(baseline) if baseline else None)
    judge = Judge(normalizer, hotwords or recognizer._hotwords, baseline)
    found = survey(manifest, limit, judge)
    if recognizer._hotwords:
        recognizer._hotwords.warn_if_empty(found.has_hotwords)
    speed, delays, flagged = Speed(chunks=bool(streaming)), Delays(), Counter[str]()
    streamer = Streamer(recognizer, streaming) if streaming else None

    def rows() -> Iterator[Row]:
        utterances = islice(read_manifest(manifest), limit)
        _warm_up(recognizer, islice(read_manifest(manifest), limit))
        done = 0
        while window := list(islice(utterances, WINDOW)):
            finished: dict[int, Row] = {}
            if streamer:
                decoded = decode_streamed(streamer, window, speed, delays)
            else:
                decoded = _decode(recognizer, window, speed)
            for index, result, seconds in decoded:
                finished[index] = _row(judge, window[index], result, seconds)
                flagged.update(result.flags)
                done += 1
                if result.error and judge.failed <= _FAILURES_NAMED:
                    log.warning(f"{result.id}: {result.error}")
                if progress:
                    progress(done, found.clips)
            yield from (finished[index] for index in range(len(window)))

    def metrics() -> dict[str, Any]:
        counts = {f"flagged_{flag}": flagged[flag] for flag in FLAGS}
        streamed = {"chunk_ms": streamer.chunk_ms, **delays.metrics()} if streamer else {}
        return {**judge.metrics(), **counts, **speed.metrics(), **streamed}

    setup = _describe(recognizer) | ({"stream": asdict(streamer.settings)} if streamer else {})
    if config is None:
        config = {
            **setup,
            "data": {"path": str(manifest), "limit": limit},
            "normalizer": normalizer,
        }
    provenance = {**software(), **setup, "data_hash": found.data_hash, **(notes or {})}
    return write_run(folder, rows(), metrics, config, provenance)


def survey(manifest: Path, limit: int | None, judge: Judge) -> Survey:
    """Check every row, so that a bad line stops a run at its start, and hash rows and audio."""
    if limit is not None:
        check_integer("data.limit", limit)
    digest, ids, last_audio = hashlib.sha256(), [], None
    has_hotwords = False
    for utterance in islice(read_manifest(manifest), limit):
        ids.append(utterance.id)
        has_hotwords |= bool(utterance.hotwords)
        digest.update(ascii(list(asdict(replace(utterance, audio=None)).values())).encode())
        if utterance.audio != last_audio:  # rows are often stretches of one long file
            last_audio = utterance.audio
            with suppress(OSError, ValueError):  # that row will say what is wrong
                digest.update(file_hash(str(utterance.audio)).encode())
    judge.check_baseline(ids)
    return Survey(len(ids), digest.hexdigest(), has_hotwords)


def _warm_up(recognizer: Recognizer, utterances: Iterable[Utterance]) -> None:
    """The first call pays for allocations and kernel choices, which are not decoding time."""
    rate = recognizer.model.sample_rate
    for utterance in utterances:
        with suppress(InputError):
            seconds = min(audio_seconds(utterance, rate), _WARM_UP_SECONDS)
            start = replace(stretch(utterance, 0, seconds, rate), hotwords=())
            has_voice(start)
            for batch in recognizer._encode([start]):
                if not isinstance(batch, Failure):
                    recognizer._decode(batch)
            return


def _decode(
    recognizer: Recognizer, utterances: Sequence[Utterance], speed: Speed
) -> Iterator[tuple[int, Result, float | None]]:
    """Each utterance's index, its result, and its equal share of its batch's time."""
    for results, encode_s, search_s in recognizer._transcribe(utterances):
        share = None
        if encode_s is not None and search_s is not None:
            audio_s = sum(result.duration or 0 for result in results.values())
            speed.add(len(results), audio_s, encode_s, search_s)
            share = (encode_s + search_s) / len(results)
        yield from ((index, result, share) for index, result in results.items())


def _row(judge: Judge, utterance: Utterance, result: Result, seconds: float | None) -> Row:
    row = judge.row(utterance, result.text, result.duration or utterance.duration, result.error)
    return {**row, "time": seconds, **result_fields(result)}


def result_fields(result: Result) -> dict[str, Any]:
    best = result.nbest[0] if result.nbest else None
    fields: dict[str, Any] = {
        "flags": result.flags,
        "score": best.score if best else None,
        "score_parts": best.parts if best else {},
        "words": [asdict(word) for word in result.words],
    }
    if result.language:
        fields["pred_lang"] = result.language
    if result.attempts:
        fields["attempts"] = [asdict(attempt) for attempt in result.attempts]
    if len(result.nbest) > 1:
        nbest = [{"text": x.text, "score": x.score, "score_parts": x.parts} for x in result.nbest]
        return {**fields, "nbest": nbest}
    return fields


def _describe(recognizer: Recognizer) -> dict[str, Any]:
    checkpoint, search = recognizer.model.checkpoint, recognizer.search
    on_gpu = checkpoint.device.type == "cuda"
    return {
        "checkpoint": checkpoint.name,
        "checkpoint_revision": checkpoint.revision,
        "device": str(checkpoint.device),
        "gpu": torch.cuda.get_device_name(checkpoint.device) if on_gpu else None,
        "dtype": str(checkpoint.dtype).removeprefix("torch."),
        "threads": torch.get_num_threads(),
        "seed": getattr(search, "seed", None),
        "search": {"name": type(search).__name__.lower(), **asdict(search)},
        "guard": _settings(recognizer.guard),
        "fallback": _settings(recognizer.fallback),
        "long_audio": _settings(recognizer.long_audio),
        "weights": {name: float(scorer.weight) for name, scorer in recognizer.scorers.items()},
    }


def _settings(part: object) -> dict[str, Any] | None:
    """The class, and those of its public attributes that are plain values."""
    if part is None:
        return None
    settings: dict[str, Any] = {"name": type(part).__name__}
    for key, value in vars(part).items():
        items = value if isinstance(value, tuple) else (value,)
        if key[0] != "_" and all(type(x) in (bool, int, float, str, NoneType) for x in items):
            settings[key] = list(value) if isinstance(value, tuple) else value
    return settings
