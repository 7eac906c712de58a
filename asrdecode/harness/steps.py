"""A run in steps. Each is one batch, and its record is what a journal or a shard keeps of it.

Rounding depends on which clips share a batch. The steps are the same however a run is resumed or
split, and so are its results, to the last digit.
"""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypedDict

import soundfile

from asrdecode.core.errors import InputError, log
from asrdecode.core.result import Result
from asrdecode.data.audio import audio_seconds, load_audio, stretch
from asrdecode.data.lazy import RATE, LazyAudio
from asrdecode.data.utterance import Utterance
from asrdecode.data.voice import has_voice
from asrdecode.decoding.pipeline import Pipeline
from asrdecode.decoding.streaming.streamer import Streamer
from asrdecode.harness.faults import find_faults
from asrdecode.harness.job import Job
from asrdecode.harness.streamed import decode_streamed
from asrdecode.metrics.delays import Delays
from asrdecode.metrics.speed import Speed
from asrdecode.models.cache import CachedModel
from asrdecode.recognizer import Recognizer

_WARM_UP_SECONDS = 2
_STREAMED_BATCHES = 4  # in a step; within it, a stream that ends makes room at once


class Record(TypedDict):
    places: list[int]  # of its rows in the manifest
    rows: list[dict[str, Any]]
    speed: dict[str, Any]
    delays: dict[str, Any]


class Steps:
    def __init__(self, recognizer: Recognizer, job: Job) -> None:
        self.recognizer, self.job = recognizer, job
        self.warm = self.warned = False
        self.streamer = Streamer(recognizer, job.streaming) if job.streaming else None

    def plan(self, window: Mapping[int, Utterance]) -> list[list[int]]:
        """Each step's places in the manifest."""
        places = list(window)
        if self.streamer:
            size = _STREAMED_BATCHES * self.recognizer.batch_size
            return [places[at : at + size] for at in range(0, len(places), size)]
        groups = Pipeline(self.recognizer, [*map(self.job.stress.apply, window.values())]).plan()
        return [[places[at] for at in group] for group in groups]

    def take(self, clips: Mapping[int, Utterance]) -> Record:
        speed, delays, utterances = Speed(), Delays(), list(clips.values())
        with _as_files([self.job.stress.apply(x) for x in utterances]) as stressed:
            self._warm_up(stressed)
            self._cache_usage()
            (used := self.recognizer.searchers.engine.used).clear()
            if self.streamer:
                timed = list(
                    decode_streamed(self.streamer, stressed, speed, delays, self._cache_usage)
                )
            else:
                timed = list(self._decode(stressed, speed))
            speed.engines += used
            timed.sort(key=lambda each: each[0])
            rows = [
                self._row(utterances[at], result, None if speed.cached else seconds)
                for at, result, seconds in timed
            ]
            if self.job.diagnose:
                wrong = {at: result for at, result, _ in timed if _has_errors(rows[at])}
                for at, fields in find_faults(self.recognizer, stressed, wrong):
                    rows[at] |= fields
        return Record(places=list(clips), rows=rows, speed=vars(speed), delays=delays.state())

    def _cache_usage(self) -> tuple[int, float]:
        model = self.recognizer.model
        return model.take_usage() if isinstance(model, CachedModel) else (0, 0.0)

    def _warm_up(self, utterances: Sequence[Utterance]) -> None:
        """The first call pays for allocations and kernel choices, which are not decoding time."""
        for utterance in utterances:
            if self.warm:
                return
            with suppress(InputError):
                # Never a whole clip, which would then meet itself in the cache.
                seconds = min(audio_seconds(utterance, RATE) / 2, _WARM_UP_SECONDS)
                start = replace(stretch(utterance, 0, seconds, RATE), hotwords=())
                has_voice(start)
                for batch in self.recognizer.encode([start]):
                    self.recognizer.decode(batch)
                self.warm = True

    def _decode(
        self, utterances: Sequence[Utterance], speed: Speed
    ) -> Iterator[tuple[int, Result, float | None]]:
        """Each utterance's index, its result, and its equal share of its batch's time."""
        for results, encode_s, search_s in Pipeline(self.recognizer, utterances).run():
            share = None
            if encode_s is not None and search_s is not None:
                hits, overhead_s = self._cache_usage()
                speed.add(len(results), encode_s - overhead_s, search_s, hits)
                speed.audio_s += sum(result.duration or 0 for result in results.values())
                share = (encode_s - overhead_s + search_s) / len(results)
            yield from ((index, result, share) for index, result in results.items())

    def _row(self, utterance: Utterance, result: Result, seconds: float | None) -> dict[str, Any]:
        duration = result.duration or utterance.duration
        if duration and (stated := utterance.duration or 0) > duration + 1 and not self.warned:
            self.warned = True
            log.warning(
                f"{utterance.id} has {duration:.1f} s of audio and a duration of {stated:g}; "
                "its file may be cut short, or its row out of date"
            )
        listed = self.recognizer.search.nbest > 1
        others = [each.text for each in result.nbest[1:]] if listed else None
        row = self.job.evaluator.row(utterance, result.text, duration, result.error, others)
        return {**row, "time": seconds, **result_fields(result)}


def _has_errors(row: Mapping[str, Any]) -> bool:
    return any(row[name] for name in ("substitutions", "deletions", "insertions"))


@contextmanager
def _as_files(utterances: list[Utterance]) -> Iterator[list[Utterance]]:
    """Audio that has to be made is made once, for streams and long recordings to read in parts."""
    if not any(isinstance(each.audio, LazyAudio) for each in utterances):
        yield utterances
        return
    with tempfile.TemporaryDirectory() as folder:
        yield [_as_file(each, Path(folder, f"{at}.wav")) for at, each in enumerate(utterances)]


def _as_file(utterance: Utterance, path: Path) -> Utterance:
    if not isinstance(utterance.audio, LazyAudio):
        return utterance
    try:
        samples = load_audio(utterance, RATE)
    except InputError:  # its row will say so
        return utterance
    try:
        soundfile.write(path, samples, RATE, "FLOAT")
    except soundfile.LibsndfileError as error:
        raise InputError(f"cannot write {path}; is that disk full?") from error
    return replace(utterance, audio=path, channel=None)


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
    fields |= {name: spans for name in ("gaps", "pieces") if (spans := getattr(result, name))}
    if result.slots is not None:
        fields |= {"pred_slots": result.slots, "unconstrained_text": result.unconstrained}
    if result.attempts:
        fields["attempts"] = [asdict(attempt) for attempt in result.attempts]
    if len(result.nbest) > 1:
        fields["nbest"] = [
            {"text": x.text, "score": x.score, "score_parts": x.parts, "count": x.count}
            for x in result.nbest
        ]
    return fields
