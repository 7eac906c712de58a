"""A clip's way through the parts: the batch plan, the encoder, the attempt loop and the passes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from asrdecode.core.devices import now
from asrdecode.core.errors import log
from asrdecode.core.heads import Prompt
from asrdecode.core.result import LOOP_FIELDS, Result
from asrdecode.data.utterance import Utterance
from asrdecode.decoding.batches import (
    EncodedBatch,
    encode_batches,
    in_halves,
    merge_batches,
    plan_batches,
)
from asrdecode.decoding.clip import Clip, inspect_clip, out_of_memory
from asrdecode.decoding.groups import Group, Grouping, by_group, rounds
from asrdecode.decoding.join import Piece, join
from asrdecode.decoding.longform.base import LongAudio
from asrdecode.decoding.longform.capitals import without_stray_capitals
from asrdecode.decoding.longform.languages import main_language, strays, superseding
from asrdecode.decoding.longform.recordings import decode_recordings
from asrdecode.decoding.loop import AttemptLoop
from asrdecode.decoding.passes.base import Pass, run_passes
from asrdecode.decoding.passes.lists import DistinctLists
from asrdecode.decoding.passes.rescoring import Rescoring
from asrdecode.decoding.request import Request
from asrdecode.decoding.retries.base import Memory, Retry
from asrdecode.decoding.searcher import Searcher
from asrdecode.models.base import Model
from asrdecode.scorers.base import Rescorer

# A transducer's step waits for its weights to be read, however few its rows, and needs little
# memory. So its search takes this many times the audio that its encoder does.
_SEARCHED_TOGETHER = 4

Turn = list[list[Clip]]  # batches that must be decoded one after another


class Decoded(NamedTuple):
    """The results of a batch by their clips' indices. The times are None if nothing was decoded."""

    results: dict[int, Result]
    encode_s: float | None = None
    search_s: float | None = None


@dataclass(frozen=True)
class Pipeline:
    """A recogniser's prepared parts, in the order in which a clip meets them."""

    long_audio: LongAudio
    context: str | Callable[[Sequence[str]], str] | None  # a text, or what makes one of hotwords
    searcher: Searcher
    policies: Sequence[Retry]
    passes: Sequence[Pass]
    grouping: Grouping | None = None

    @property
    def model(self) -> Model:
        return self.searcher.model

    @property
    def rescoring(self) -> Rescoring:
        """The pass of the rescorers among the recogniser's scorers. There may be none."""
        scorers = self.searcher.prepared().scorers.items()
        return Rescoring(
            {name: part for name, part in scorers if isinstance(part, Rescorer) and part.weight}
        )

    def is_long(self, seconds: float) -> bool:
        longest = min(self.long_audio.above_seconds, self.model.max_seconds)
        return self.model.reads_audio and seconds > longest

    def inspect(self, utterances: Sequence[Utterance]) -> list[Clip]:
        """Make a clip of each utterance, in the language that counts for it."""
        clips = []
        for index, utterance in enumerate(utterances):
            language = self.searcher.languages.of(utterance)
            if utterance.lang and not language:  # its own is not among the recogniser's
                utterance = replace(utterance, lang=None)
            clips.append(inspect_clip(self.model, index, utterance, language))
        return clips

    def plan(self, utterances: Sequence[Utterance]) -> list[Turn]:
        """Divide the utterances into batches for `run`, and those into turns.

        A group's clips are all in one turn, in their order. Without groups a batch is a turn.
        """
        keys = self.grouping.values(utterances) if self.grouping else range(len(utterances))
        groups = {key: Group(count) for key, count in Counter(keys).items()}
        clips = [replace(clip, group=groups[keys[clip.index]]) for clip in self.inspect(utterances)]
        alone = [clip for clip in clips if clip.group.clips_left == 1]
        several = sorted((group for group in by_group(clips) if len(group) > 1), key=len)[::-1]
        turns, size = [[batch] for batch in self._batches(alone)], self.searcher.batch_limits[0]
        for first in range(0, len(several), size):
            in_order = rounds(several[first : first + size])
            turns.append([batch for clips in in_order for batch in self._batches(clips)])
        return turns

    def _batches(self, clips: Sequence[Clip]) -> list[list[Clip]]:
        """Batch clips that may go in any order: the bad ones, the short by length, and the long."""
        bad = [clip for clip in clips if clip.error]
        short = [clip for clip in clips if not clip.error and not self.is_long(clip.seconds)]
        long = [clip for clip in clips if self.is_long(clip.seconds)]
        size = self.searcher.batch_limits[0]
        recordings = [long[first : first + size] for first in range(0, len(long), size)]
        return [batch for batch in (bad, *self._by_length(short), *recordings) if batch]

    def run(self, clips: Sequence[Clip]) -> Iterator[Decoded]:
        """Decode one of the plan's batches. Those that fail to be read come apart, untimed."""
        if clips[0].error:
            errors = {clip.index: Result(clip.utterance.id, error=clip.error) for clip in clips}
            batches: Iterable[Decoded] = [Decoded(errors)]
        elif self.is_long(clips[0].seconds):
            batches = [self._run_recordings(clips)]
        else:
            batches = self._run_clips(clips)
        for decoded in batches:
            for result in decoded.results.values():
                if self.searcher.guard and "loop" in result.flags:
                    log.warning(f"{result.id}: the transcript looped")
            yield decoded
        for clip in clips:
            clip.group.finish_clip()

    def request(self, clip: Clip) -> Request:
        """Give a clip's first request, which has the recogniser's own search, scorers and guard."""
        context = self.context(clip.utterance.hotwords) if callable(self.context) else self.context
        timestamps = clip.earlier is not None
        searcher, earlier = self.searcher, clip.earlier or ()
        prompt = Prompt(
            clip.language, context or "", earlier, timestamps, clip.target, searcher.languages.codes
        )
        return Request(clip, searcher.search, searcher.scorers, searcher.guard, prompt)

    @torch.inference_mode()
    def decode(self, batch: EncodedBatch, requests: Sequence[Request] = ()) -> list[Result]:
        """Run the attempt loop and the passes on a batch, or on halves if memory runs out.

        `requests` has a first request for each row, if those are not the usual ones.
        """
        requests = requests or [self.request(clip) for clip in batch.clips]
        rescoring = self.rescoring
        passes = [rescoring, *self.passes] if rescoring.rescorers else self.passes
        search = self.searcher.search
        if passes or search.nbest > 1:
            wanted = search.width if passes else search.nbest
            passes = [DistinctLists(self.searcher, wanted), *passes]

        groups = [clip.group or Group() for clip in batch.clips]

        def decode_rows(rows: Sequence[int]) -> list[Result]:
            selected = batch.select(rows)
            policies = [groups[row].policies(self.policies) for row in rows]
            with self.searcher.encoders.one_batch():
                results = AttemptLoop(self.searcher, selected, policies).run(
                    [requests[row] for row in rows]
                )
                return [*map(self._finished, run_passes(passes, results, selected, self.model))]

        rows = range(len(batch.clips))
        results = list(in_halves(decode_rows, rows, lambda row: out_of_memory(batch.clips[row])))
        for group, result in zip(groups, results, strict=True):
            group.remember(result)
        return results

    def decode_pieces(self, pieces: Sequence[Clip]) -> Iterator[Decoded]:
        """Decode pieces of recordings, in batches of like length, and in order for a `Memory`."""
        has_memory = any(isinstance(policy, Memory) for policy in self.policies)
        for clips in rounds(by_group(pieces)) if has_memory else [pieces]:
            for batch in self._by_length(clips):
                yield from self._run_clips(batch)

    def _finished(self, result: Result) -> Result:
        """Cut the list to `nbest`, and let go of what the attempts held on to."""
        released: dict[str, Any] = dict.fromkeys(LOOP_FIELDS)
        attempts = tuple(replace(attempt, **released) for attempt in result.attempts)
        nbest = tuple(result.nbest[: self.searcher.search.nbest])
        return replace(result, nbest=nbest, attempts=attempts)

    def _by_length(self, clips: Sequence[Clip]) -> Iterator[list[Clip]]:
        size, seconds = self.searcher.batch_limits
        if self.model.frame_synchronous and self.model.can_loop:
            seconds *= _SEARCHED_TOGETHER
        for indices in plan_batches([clip.seconds for clip in clips], size, seconds):
            yield [clips[index] for index in indices]

    def _run_clips(self, clips: Sequence[Clip]) -> Iterator[Decoded]:
        failures: dict[int, Result] = {}
        limits = self.searcher.batch_limits
        if parts := list(encode_batches(self.model, clips, *limits, failures.__setitem__)):
            batch = merge_batches(parts)
            began, encoded_before = self._clock(), self.searcher.encoders.seconds
            results = dict(zip(batch.indices, self.decode(batch), strict=True))
            encode_again_s = self.searcher.encoders.seconds - encoded_before
            search_s = self._clock() - began - encode_again_s
            yield Decoded(results, batch.encode_s + encode_again_s, search_s)
        if failures:
            yield Decoded(failures)

    def _run_recordings(self, recordings: Sequence[Clip]) -> Decoded:
        """Decode long recordings in pieces. Reading them and finding pauses count as encoding."""
        began, search_s = self._clock(), 0.0

        def decode(pieces: list[Clip]) -> dict[int, Result]:
            nonlocal search_s
            batches = list(self.decode_pieces(pieces))
            search_s += sum(batch.search_s or 0 for batch in batches)
            return {index: result for batch in batches for index, result in batch.results.items()}

        results = {
            recording.index: pieces
            if isinstance(pieces, Result)
            else self._join(recording, pieces, decode)
            for recording, pieces in decode_recordings(
                recordings, self.long_audio, self.model, decode
            )
        }
        return Decoded(results, self._clock() - began - search_s, search_s)

    def _join(
        self,
        recording: Clip,
        pieces: list[Piece],
        decode: Callable[[list[Clip]], dict[int, Result]],
    ) -> Result:
        """Give a recording's result, once the pieces in a stray language are decoded again."""
        if not pieces:
            empty = self.searcher.detokenizer(self.request(recording)).empty  # for its parts
            return replace(join(recording, pieces, 1), nbest=(empty,))
        again = [replace(clip, index=place) for place, clip in strays(pieces).items()]
        for place, result in decode(again).items():
            if not result.error:
                pieces[place] = Piece(pieces[place].clip, superseding(result, pieces[place].result))
        language = main_language(pieces)
        probs = [result.language_prob or 0 for _, result in pieces if result.language == language]
        joined = join(recording, pieces, self.searcher.search.nbest)
        joined = without_stray_capitals(joined, self.model)
        return replace(joined, language=language, language_prob=max(probs) or None)

    def _clock(self) -> float:
        """Give the time, which stands still while CUDA graphs are captured."""
        return now(self.model.device) - self.searcher.engine.setup_s
