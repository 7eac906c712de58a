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
from asrdecode.core.hypothesis import WordEvidence, stored_fields
from asrdecode.core.result import LOOP_FIELDS, Attempt, Result
from asrdecode.data.audio import audio_seconds, load_audio, stretch
from asrdecode.data.lazy import RATE, LazyAudio
from asrdecode.data.utterance import Utterance
from asrdecode.data.voice import has_voice
from asrdecode.decoding.clip import Clip
from asrdecode.harness.faults import find_faults
from asrdecode.harness.job import Job
from asrdecode.harness.streamed import History, decode_streamed
from asrdecode.metrics.delays import Delays
from asrdecode.metrics.speed import Speed
from asrdecode.recognizer import Recognizer
from asrdecode.streamer import Streamer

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
        self.planned: dict[int, Clip] = {}  # the window's clips, by their places
        self.streamer = Streamer(recognizer, job.streaming) if job.streaming else None

    def plan(self, window: Mapping[int, Utterance]) -> list[list[list[int]]]:
        """Give each turn's steps in their order, as places in the manifest."""
        places = list(window)
        if self.streamer:
            size = _STREAMED_BATCHES * self.recognizer.batch_size
            return [[places[first : first + size]] for first in range(0, len(places), size)]
        turns = self.recognizer.pipeline.plan([*map(self.job.stress.apply, window.values())])
        clips = (clip for turn in turns for batch in turn for clip in batch)
        self.planned = {places[clip.index]: clip for clip in clips}
        return [[[places[clip.index] for clip in batch] for batch in turn] for turn in turns]

    def take(self, clips: Mapping[int, Utterance]) -> Record:
        """Decode, time and score one step of the latest plan."""
        speed, delays, utterances = Speed(), Delays(), list(clips.values())
        with _as_files([*map(self.job.stress.apply, utterances)]) as stressed:
            self._warm_up(stressed)
            self._cache_usage()
            (used := self.recognizer.engine.used).clear()
            histories: dict[int, History] = {}
            if self.streamer:
                books = speed, delays, self._cache_usage, histories.__setitem__
                timed = list(decode_streamed(self.streamer, stressed, *books))
            else:
                timed = list(self._decode(list(clips), stressed, speed))
            speed.engines += used
            timed.sort(key=lambda entry: entry[0])
            rows = [
                self._row(utterances[index], result, None if speed.cached else seconds)
                for index, result, seconds in timed
            ]
            for index, history in histories.items():
                rows[index]["partials"] = history.partials
                for word, times in zip(rows[index]["words"], history.word_times, strict=False):
                    word |= times
            if self.job.diagnose:
                wrong = {index: result for index, result, _ in timed if _has_errors(rows[index])}
                for index, fields in find_faults(self.recognizer, stressed, wrong):
                    rows[index] |= fields
        return Record(places=list(clips), rows=rows, speed=vars(speed), delays=delays.state())

    def _cache_usage(self) -> tuple[int, float]:
        return self.recognizer.pipeline.searcher.encoders.take_cache_usage()

    def _warm_up(self, utterances: Sequence[Utterance]) -> None:
        """Decode a scrap once, since the first call pays for allocations and kernel choices."""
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
        self, places: Sequence[int], utterances: Sequence[Utterance], speed: Speed
    ) -> Iterator[tuple[int, Result, float | None]]:
        """Yield each utterance's index, its result, and its equal share of its batch's time."""
        batch = [
            replace(self.planned[place], index=index, utterance=utterances[index])
            for index, place in enumerate(places)
        ]
        for results, encode_s, search_s in self.recognizer.pipeline.run(batch):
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
        others = [hypothesis.text for hypothesis in result.nbest[1:]] if listed else None
        row = self.job.evaluator.row(utterance, result.text, duration, result.error, others)
        hashes = self.job.hashes_of(utterance)
        return {**row, **hashes, "time": seconds, **result_fields(result), **_evidence(result)}


def _has_errors(row: Mapping[str, Any]) -> bool:
    return any(row[name] for name in ("substitutions", "deletions", "insertions"))


@contextmanager
def _as_files(utterances: list[Utterance]) -> Iterator[list[Utterance]]:
    """Write audio that has to be made to files, which streams and recordings read in parts."""
    if not any(isinstance(utterance.audio, LazyAudio) for utterance in utterances):
        yield utterances
        return
    with tempfile.TemporaryDirectory() as folder:
        yield [
            _as_file(utterance, Path(folder, f"{index}.wav"))
            for index, utterance in enumerate(utterances)
        ]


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
    """Give what a run's row holds of a result."""
    best = result.nbest[0] if result.nbest else None
    fields: dict[str, Any] = {
        "flags": result.flags,
        "score": best.score if best else None,
        "score_parts": best.parts if best else {},
        "words": [asdict(word, dict_factory=stored_fields) for word in result.words],
    }
    if result.language:
        fields["pred_lang"] = result.language
    if result.language_prob is not None:
        fields["pred_lang_prob"] = result.language_prob
    fields |= {name: spans for name in ("gaps", "pieces") if (spans := getattr(result, name))}
    if result.slots is not None:
        fields |= {"pred_slots": result.slots, "unconstrained_text": result.unconstrained}
    fields["attempts"] = [_attempt_fields(attempt) for attempt in result.attempts]
    if len(result.nbest) > 1:
        fields["nbest"] = [
            {
                "text": hypothesis.text,
                "score": hypothesis.score,
                "score_parts": hypothesis.parts,
                "count": hypothesis.count,
            }
            for hypothesis in result.nbest
        ]
    return fields


def _evidence(result: Result) -> dict[str, Any]:
    """Give the words' evidence as a column for each field, which takes less room than rows."""
    known = [word.evidence for word in result.words if word.evidence]
    if not known or len(known) < len(result.words):  # a pass has made words of its own
        return {}
    columns = dict(zip(WordEvidence._fields, zip(*known, strict=True), strict=True))
    del columns["text"]
    return {"evidence": {name: list(map(_shortened, values)) for name, values in columns.items()}}


def _shortened(value: object) -> object:
    return float(f"{value:.4g}") if isinstance(value, float) else value


def _attempt_fields(attempt: Attempt) -> dict[str, Any]:
    return {name: value for name, value in vars(attempt).items() if name not in LOOP_FIELDS}
