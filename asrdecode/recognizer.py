"""A model, a search, scorers, a guard and a fallback, put together."""

import copy
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import torch
from numpy.typing import ArrayLike

from asrdecode.core.errors import InputError, check_flag, check_number
from asrdecode.core.heads import Prompt
from asrdecode.core.result import Result
from asrdecode.data.audio import source_name
from asrdecode.data.utterance import Utterance
from asrdecode.decoding.batches import (
    Clip,
    EncodedBatch,
    Failure,
    encode_batches,
    in_halves,
    inspect_clips,
    now,
    out_of_memory,
    plan_batches,
)
from asrdecode.decoding.checks import check_safeguards, check_settings
from asrdecode.decoding.fallback import retries
from asrdecode.decoding.fallback.recipes import Fallback, FallbackStage
from asrdecode.decoding.longform.base import LongAudio
from asrdecode.decoding.longform.recordings import decode_recordings
from asrdecode.decoding.longform.segments import VadSegments
from asrdecode.decoding.searcher import DecodeRequest, Scorers, Searcher
from asrdecode.guards.base import Guard
from asrdecode.models.base import Model
from asrdecode.runtime.graphs import Graphs
from asrdecode.scorers.base import Setup
from asrdecode.scorers.hotwords.lists import HotwordLists
from asrdecode.scorers.hotwords.prompt import HotwordPrompt
from asrdecode.search.choose import kind_of
from asrdecode.search.strategies import Beam, Strategy

log = logging.getLogger("asrdecode")

Audio = str | Path | ArrayLike | Utterance


class Decoded(NamedTuple):
    """A batch's results, by their clips' places in the caller's list. A failure has no times."""

    results: dict[int, Result]
    encode_s: float | None = None
    search_s: float | None = None


class Recognizer:
    """Decodes audio, by default with a beam of 4. The keys of `scorers` name a score's parts.

    `language` overrides each utterance's own. An attention model takes `context` as said before
    each clip. A batch holds at most `batch_size` clips and, with its padding, `batch_seconds` of
    audio. Long audio is cut at its pauses unless `long_audio` says otherwise. On a GPU,
    `cuda_graphs` replays the search's steps from CUDA graphs.
    """

    def __init__(
        self,
        model: Model,
        search: Strategy | None = None,
        *,
        scorers: Scorers | None = None,
        guard: Guard[Any] | None = None,
        fallback: Fallback | None = None,
        long_audio: LongAudio | None = None,
        language: str | None = None,
        context: str | HotwordPrompt | None = None,
        batch_size: int = 16,
        batch_seconds: float = 120.0,
        cuda_graphs: bool = False,
    ) -> None:
        search, scorers, long_audio = search or Beam(), scorers or {}, long_audio or VadSegments()
        check_settings(type(model), search, scorers, language, context, batch_size, batch_seconds)
        check_safeguards(type(model), search, guard, fallback, long_audio)
        check_flag("cuda_graphs", cuda_graphs)
        if language:
            model.language_code(language)
        self.model, self.search, self.language, self.context = model, search, language, context
        self.guard, self.fallback, self.long_audio = guard, fallback, long_audio
        self.batch_size, self.batch_seconds = batch_size, batch_seconds

        self._given, self._graphs = dict(scorers), Graphs() if cuda_graphs else None
        # Scorers have other default weights where a choice is final, and a fallback may need both.
        self._prepared: dict[bool, Searcher] = {}
        for stage in self._schedule():
            self._searcher(stage.search)
        self.scorers = self._searcher(search).scorers
        for name, scorer in self.scorers.items():
            check_number(f"the weight of {name}", getattr(scorer, "weight", None))
        lists = (getattr(part, "lists", None) for part in (*scorers.values(), context))
        self._hotwords = next((x for x in lists if isinstance(x, HotwordLists)), None)

    def transcribe(self, audio: Audio) -> Result:
        """Decode a file, or mono samples at 16 kHz. A bad clip raises InputError."""
        [result] = self.transcribe_all([audio])
        if result.error:
            raise InputError(result.error)
        return result

    def transcribe_all(self, clips: Iterable[Audio]) -> list[Result]:
        """Decode in batches, and answer in the order given. A bad clip's result has an `error`."""
        if isinstance(clips, str | Path):
            raise InputError("transcribe_all takes a list of clips; transcribe takes one")
        utterances = [as_utterance(clip) for clip in clips]
        results: dict[int, Result] = {}
        for batch in self._transcribe(utterances):
            results.update(batch.results)
        return [results[index] for index in range(len(utterances))]

    def _sort(
        self, utterances: Sequence[Utterance]
    ) -> tuple[list[Failure], list[Clip], list[list[Clip]]]:
        """Those that cannot be decoded, the short ones, and the long ones in groups."""
        failures, short, long = list[Failure](), list[Clip](), list[Clip]()
        for clip in inspect_clips(self.model, utterances, self.language):
            if isinstance(clip, Failure):
                failures.append(clip)
            else:
                (long if self._is_long(clip) else short).append(clip)
        size = self.batch_size
        return failures, short, [long[at : at + size] for at in range(0, len(long), size)]

    def _plan(self, utterances: Sequence[Utterance]) -> list[list[int]]:
        """The indices that `_transcribe` takes together. A group alone is decoded just the same."""
        failures, short, groups = self._sort(utterances)
        batches = plan_batches(short, self.batch_size, self.batch_seconds)
        plan = [[clip.index for clip in group] for group in (*batches, *groups)]
        return [[each.index for each in failures], *plan] if failures else plan

    def _transcribe(self, utterances: Sequence[Utterance]) -> Iterator[Decoded]:
        failures, short, groups = self._sort(utterances)
        for each in failures:
            yield Decoded({each.index: Result(utterances[each.index].id, error=each.message)})
        for batch in chain(self._decode_clips(short), map(self._decode_recordings, groups)):
            for result in batch.results.values():
                if self.guard and "loop" in result.flags:
                    log.warning(f"{result.id}: the transcript looped")
            yield batch

    def _is_long(self, clip: Clip) -> bool:
        # Pieces give no n-best list, so for one a clip stays whole if it can.
        by_choice = getattr(self.search, "nbest", 1) == 1
        too_long = clip.seconds > self.model.max_seconds
        return too_long or (by_choice and clip.seconds > self.long_audio.above_seconds)

    def _decode_clips(self, clips: Sequence[Clip]) -> Iterator[Decoded]:
        ids = {clip.index: clip.utterance.id for clip in clips}
        for batch in encode_batches(self.model, clips, self.batch_size, self.batch_seconds):
            if isinstance(batch, Failure):
                yield Decoded({batch.index: Result(ids[batch.index], error=batch.message)})
                continue
            began = now(self.model.device)
            results = zip((clip.index for clip in batch.clips), self._decode(batch), strict=True)
            yield Decoded(dict(results), batch.encode_s, now(self.model.device) - began)

    def _decode_recordings(self, recordings: Sequence[Clip]) -> Decoded:
        """Reading the recordings and finding their pauses count as encoding."""
        began, search_s = now(self.model.device), 0.0

        def decode(pieces: list[Clip]) -> Iterator[tuple[int, Result]]:
            nonlocal search_s
            for batch in self._decode_clips(pieces):
                search_s += batch.search_s or 0
                yield from batch.results.items()

        parts = self._searcher(self.search).part_names()
        results = decode_recordings(recordings, self.long_audio, self.model, decode, parts)
        indexed = dict(zip((clip.index for clip in recordings), results, strict=True))
        return Decoded(indexed, now(self.model.device) - began - search_s, search_s)

    def _encode(self, utterances: Sequence[Utterance]) -> Iterator[EncodedBatch | Failure]:
        """For searching the same frames many times. A clip past the model's window fails."""
        clips = []
        for clip in inspect_clips(self.model, utterances, self.language):
            if isinstance(clip, Failure):
                yield clip
            elif clip.seconds > self.model.max_seconds:
                yield Failure(
                    clip.index,
                    f"{source_name(clip.utterance)}: {clip.seconds:.2f} s is past the model's "
                    f"window of {self.model.max_seconds:g} s; pick a stretch of it",
                )
            else:
                clips.append(clip)
        yield from encode_batches(self.model, clips, self.batch_size, self.batch_seconds)

    @torch.inference_mode()
    def _decode(self, batch: EncodedBatch) -> list[Result]:
        def decode(rows: Sequence[DecodeRequest]) -> list[Result]:
            try:
                schedule = self._schedule()
                return retries.decode(batch.encoded, rows, schedule, self._searcher, self.fallback)
            except torch.OutOfMemoryError:
                if self._graphs:
                    self._graphs.clear()
                raise

        def too_large(row: DecodeRequest) -> Result:
            return Result(row.clip.utterance.id, error=out_of_memory(row.clip))

        return list(in_halves(decode, self._rows(batch.clips), too_large))

    def _rows(self, clips: Sequence[Clip]) -> list[DecodeRequest]:
        rows = []
        for at, clip in enumerate(clips):
            context = self.context or ""
            if isinstance(context, HotwordPrompt):
                context = context._text(clip.utterance.hotwords)
            prompt = Prompt(clip.language, context, clip.earlier or (), clip.earlier is not None)
            rows.append(DecodeRequest(clip, at, prompt))
        return rows

    def _schedule(self) -> list[FallbackStage]:
        if self.fallback is None:
            return [FallbackStage(self.search, None)]
        kind = kind_of(type(self.model))
        return self.fallback._schedule(self.search, kind, self.model.greedy_threshold)

    def _prepare(self, search: Strategy) -> Searcher:
        model, greedy = self.model, _is_greedy(search)
        defaults = {name: pair[0 if greedy else 1] for name, pair in model.calibrated.items()}
        setup = Setup(model.vocabulary, model.device, kind_of(type(model)), greedy, defaults, model)
        scorers = {name: scorer.prepare(setup) for name, scorer in self._given.items()}
        guard = self.guard.prepare(setup) if self.guard else None
        return Searcher(setup, search, scorers, guard, self._graphs)

    def _searcher(self, search: Strategy) -> Searcher:
        if (greedy := _is_greedy(search)) not in self._prepared:
            self._prepared[greedy] = self._prepare(search)
        return replace(self._prepared[greedy], search=search)

    def _with(self, name: str, settings: Mapping[str, float]) -> "Recognizer":
        """A copy in which one scorer has other values for some of its attributes."""
        scorer, changed = copy.copy(self._given[name]), copy.copy(self)
        for key, value in settings.items():
            if not isinstance(getattr(scorer, key, ""), int | float | None):
                raise InputError(f"the scorer {name} has no numeric setting {key!r}")
            setattr(scorer, key, value)
        changed._prepared = {
            greedy: replace(each, scorers={**each.scorers, name: scorer.prepare(each.setup)})
            for greedy, each in self._prepared.items()
        }
        changed.scorers = changed._searcher(self.search).scorers
        return changed


def _is_greedy(search: Strategy) -> bool:
    return not isinstance(search, Beam) or search.beam_size == 1


def as_utterance(audio: Audio) -> Utterance:
    if isinstance(audio, Utterance):
        return audio
    return Utterance(str(audio) if isinstance(audio, str | Path) else "samples", audio)
