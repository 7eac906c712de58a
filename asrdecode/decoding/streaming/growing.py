"""Streaming an attention model, which decodes its buffer again with each chunk.

Each pass must begin with the tokens that were handed out. A word is final once its cross-attention
is clear of the buffer's end (AlignAtt: Papi et al., 2023, arXiv 2305.11408), or once two passes
agree on it (LocalAgreement: Liu et al., 2020, arXiv 2005.11185).
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from statistics import fmean

import numpy as np

from asrdecode.core.hypothesis import Hypothesis, Token, Word
from asrdecode.core.result import Result
from asrdecode.data.voice import FRAME_SECONDS, has_voice, is_surely_voiced, voiced_seconds
from asrdecode.decoding.batches import encode_batches
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.confidence.evidence import EARLIER_WORDS
from asrdecode.decoding.pipeline import Pipeline
from asrdecode.decoding.request import Request
from asrdecode.decoding.streaming.base import ChunkDecoder, Reading
from asrdecode.decoding.streaming.encoder import Buffer
from asrdecode.decoding.streaming.settings import Streaming, flat_bonus, rules_for
from asrdecode.guards.base import Evidence
from asrdecode.search.endpoints import ENDPOINTS, endpoint_code
from asrdecode.text.words import concatenate

_LEAD = 0.5  # seconds of silence that stay in the buffer, since a word may be starting in them
_GUESSED = 0.5  # a word that the model gives less is a guess


class GrowingClip:
    """One stream's buffer, and the tokens that were handed out for it."""

    def __init__(
        self, pipeline: Pipeline, buffer: Buffer, request: Request, settings: Streaming
    ) -> None:
        self.model, self.buffer, self.settings = pipeline.model, buffer, settings
        self.rules, self.guard = rules_for(settings, self.model), pipeline.searcher.prepared().guard
        self.detokenize = pipeline.searcher.detokenizer(request)
        self.stream = request.clip  # has the id, the hotwords and the language that was asked for
        self.reached = 0.0  # the end of the last token that was handed out
        self.earlier: tuple[Word, ...] = ()  # the last words that were
        self._begin(0.0)

    def _begin(self, seconds: float) -> None:
        """Start a segment at this time of the stream."""
        self.segment_start, self.language, self.has_text = seconds, self.stream.language, False
        self.prefix: tuple[int, ...] = ()
        self.guess: Sequence[int] = ()  # what followed the prefix in the last pass

    def next_clip(self, index: int) -> Clip | None:
        """Give the buffer with one more chunk, or None if no one speaks in it."""
        self.window, self.origin = self.buffer.next_window(), self.buffer.decided_seconds
        utterance = replace(self.stream.utterance, audio=self.window.wave.numpy())
        self.clip = Clip(index, utterance, self.window.seconds - self.origin, self.language)
        has_speech = self.prefix or (len(self.window.wave) and has_voice(utterance))
        return self.clip if has_speech else None

    def read(self, result: Result | None) -> Reading:
        """Take in the pass over `next_clip`, or None if there was none."""
        best = empty = self.detokenize.empty
        silent = False
        if result and result.language:
            self.detokenize.evidence.language = result.language
        if result and result.nbest:
            emptied = any(attempt.kept and attempt.silent for attempt in result.attempts)
            silent = emptied or self._is_music(result.nbest[0])
            best = empty if silent else result.nbest[0]
        self.has_text = self.has_text or bool(best.tokens)

        if endpoint := self._endpoint(best):
            final, partial = self._close(best, endpoint), empty
        else:
            final, partial = self._settle(best.tokens, result)
            if self._is_full(chunks=1):
                final, partial, endpoint = concatenate([final, partial]), empty, "length"
                self._drop(self.clip.seconds)
        if endpoint:
            self._begin(self.window.seconds)
        self.earlier = (*self.earlier, *final.words)[-EARLIER_WORDS:]
        error = result.error if result else None
        endpoint = "end" if error else endpoint
        return Reading(final, partial, endpoint, self.window.seconds, error, silent)

    def _is_music(self, best: Hypothesis) -> bool:
        """Ask the guard about an opening whose words are all guesses, as Whisper's are on music.

        The model's doubt of its surest word stands for the probability of no speech. Only a sure
        voice counts, since a few seconds of music can pass for a lesser one.
        """
        if not self.guard or self.prefix or not best.words:
            return False
        surest = max(word.acoustic_prob for word in best.words)
        if surest >= _GUESSED:
            return False
        clip, mean_log_prob = self.clip, fmean(token.log_prob for token in best.tokens)
        evidence = Evidence(
            clip.seconds, 1 - surest, mean_log_prob, lambda: is_surely_voiced(clip.voice)
        )
        return bool(self.guard.is_silent(evidence))

    def _endpoint(self, best: Hypothesis) -> str | None:
        """Give why the segment ends with this pass, if it does."""
        if self.window.wanted is None:
            return "end"
        if best.looped or best.truncated:
            return "loop"
        lasted = self.window.seconds - self.segment_start
        quiet = self._silence() if self.has_text else lasted
        return ENDPOINTS[endpoint_code(self.rules, self.has_text, quiet, lasted)]

    def _close(self, best: Hypothesis, endpoint: str) -> Hypothesis:
        """Hand out the rest of the segment, and empty the buffer."""
        final = replace(self._written(best.tokens[len(self.prefix) :]), looped=best.looped)
        self.reached = final.tokens[-1].end if final.tokens else self.reached
        lead = min(_LEAD, self._silence()) if endpoint in ("silence", "idle") else 0
        self._drop(self.clip.seconds - lead)
        return final

    def _settle(
        self, tokens: Sequence[Token], result: Result | None
    ) -> tuple[Hypothesis, Hypothesis]:
        """Hand out the words that can be trusted, with the rest, and keep the buffer short."""
        ids, known = [token.id for token in tokens], len(self.prefix)
        count = max(self.detokenize.last_seam(ids[: self._trusted(tokens) + 1]), known)
        partial = self._written(tokens[count:])
        latest = partial.words[0].start if partial.words else None
        final = self._written(tokens[known:count], latest)
        self.reached = final.tokens[-1].end if final.tokens else self.reached
        self.prefix, self.guess = (*self.prefix, *ids[known:count]), ids[count:]
        if result and self.prefix:
            self.language = result.language

        left_seconds = self.settings.left_ms / 1000
        if not result:
            self._drop(self.clip.seconds - left_seconds)
        elif self.clip.seconds > 2 * left_seconds or self._is_full(chunks=2):
            self._trim(tokens[: count + 1])
        return final, partial

    def _silence(self) -> float:
        """Measure the seconds without a voice at the buffer's end."""
        quiet = takewhile(lambda probability: probability < 0.5, self.clip.voice[::-1])
        return len(list(quiet)) * FRAME_SECONDS

    def _trusted(self, tokens: Sequence[Token]) -> int:
        """Count the tokens that would stay as they are with more audio."""
        known, clear_ms = len(self.prefix), self.settings.clear_ms
        if clear_ms is None:
            pairs = zip(tokens[known:], self.guess, strict=False)
            return known + len([*takewhile(lambda pair: pair[0].id == pair[1], pairs)])
        latest = self.clip.seconds - clear_ms / 1000
        return known + len([*takewhile(lambda token: token.end <= latest, tokens[known:])])

    def _is_full(self, chunks: int) -> bool:
        """Say whether so many more chunks would not fit the model's window."""
        buffer = self.buffer
        frames = buffer.chunk_end + (chunks - 1) * buffer.grid.chunk - buffer.decided
        return frames * self.model.frame_seconds > self.model.max_seconds

    def _trim(self, tokens: Sequence[Token]) -> None:
        """Cut the buffer at the longest pause between final words, in its second half."""
        seams = [*self._seams(tokens)]
        seams = [seam for seam in seams if tokens[seam].start > self.clip.seconds / 2] or seams[:1]
        if not seams:
            return

        def pause_at(seam: int) -> float:
            start, end = tokens[seam - 1].start, tokens[seam].end
            return end - start - voiced_seconds(self.clip.voice, [start, end])[0]

        seam = max(seams, key=pause_at)
        times = np.arange(tokens[seam - 1].end, tokens[seam].start + FRAME_SECONDS, FRAME_SECONDS)
        voice = self.clip.voice.take((times / FRAME_SECONDS).astype(int), mode="clip")
        self._drop(times[voice.argmin()] if len(times) else tokens[seam].start)
        self.prefix = self.prefix[seam:]

    def _seams(self, tokens: Sequence[Token]) -> Iterator[int]:
        """Yield the places between words, from the last to the first."""
        ids = [token.id for token in tokens]
        while seam := self.detokenize.last_seam(ids):
            yield seam
            ids = ids[:seam]

    def _drop(self, seconds: float) -> None:
        """Leave so much of the buffer's start out of later passes."""
        self.buffer.decided += max(int(seconds / self.model.frame_seconds), 0)

    def _written(self, tokens: Sequence[Token], latest: float | None = None) -> Hypothesis:
        """Write tokens as text, with times from the stream's start that never run backwards."""

        def in_stream(seconds: float) -> float:
            return max(round(self.origin + seconds, 3), self.reached)

        parts, moved = dict(self.detokenize.empty.parts), []
        for token in tokens:
            moved.append(replace(token, start=in_stream(token.start), end=in_stream(token.end)))
            for name, gain in ("acoustic", token.log_prob), *token.gains.items():
                parts[name] = parts.get(name, 0) + gain
        return self.detokenize.written(moved, parts, latest or self.window.seconds, self.earlier)


class GrowingClips(ChunkDecoder[GrowingClip]):
    """Decodes the streams' buffers as offline clips, each held to what it has handed out."""

    def __init__(self, pipeline: Pipeline, settings: Streaming) -> None:
        self.pipeline, self.settings = pipeline, settings
        self.scorers = flat_bonus(settings, pipeline.searcher.search)

    def start(self, buffer: Buffer, request: Request) -> GrowingClip:
        return GrowingClip(self.pipeline, buffer, request, self.settings)

    def decode(self, tracks: Sequence[GrowingClip]) -> tuple[list[list[Reading]], float]:
        pipeline, limits = self.pipeline, self.pipeline.searcher.batch_limits
        clips = [clip for index, track in enumerate(tracks) if (clip := track.next_clip(index))]
        results: dict[int, Result] = {}
        encode_s = 0.0
        for batch in encode_batches(pipeline.model, clips, *limits, results.__setitem__):
            requests = [self._request(clip, tracks[clip.index].prefix) for clip in batch.clips]
            results.update(zip(batch.indices, pipeline.decode(batch, requests), strict=True))
            encode_s += batch.encode_s
        return [[track.read(results.get(index))] for index, track in enumerate(tracks)], encode_s

    def _request(self, clip: Clip, prefix: tuple[int, ...]) -> Request:
        request = self.pipeline.request(clip)
        return replace(request, scorers={**request.scorers, **self.scorers}, prefix=prefix)
