"""Streaming an attention model, which decodes its buffer again with each chunk.

Each pass must begin with the tokens that were handed out. A word is final once its cross-attention
is clear of the buffer's end (AlignAtt: Papi et al., 2023, arXiv 2305.11408), or once two passes
agree on it (LocalAgreement: Liu et al., 2020, arXiv 2005.11185).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from asrdecode.core.hypothesis import Hypothesis, Token
from asrdecode.core.result import Result
from asrdecode.data.utterance import Utterance
from asrdecode.data.voice import FRAME_SECONDS, has_voice, is_surely_voiced, voiced_seconds
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.detokenize import Detokenizer
from asrdecode.decoding.streaming.encoder import Buffer
from asrdecode.decoding.streaming.settings import Streaming
from asrdecode.models.base import Model
from asrdecode.text.words import concatenate

_LEAD = 0.5  # seconds of silence that stay in the buffer, since a word may be starting in them
_GUESSED = 0.5  # a word's confidence


class GrowingClip:
    """One stream's buffer, and the tokens that were handed out for it."""

    def __init__(
        self,
        model: Model,
        buffer: Buffer,
        settings: Streaming,
        detokenize: Detokenizer,
        stream: Utterance,
        language: str | None,
        guarded: bool,
    ) -> None:
        self.guarded = guarded
        self.model, self.buffer, self.settings = model, buffer, settings
        self.detokenize, self.stream, self.given_language = detokenize, stream, language
        self.reached = 0.0  # the end of the last token that was handed out
        self._begin(0.0)

    def _begin(self, seconds: float) -> None:
        self.segment_start, self.language, self.has_text = seconds, self.given_language, False
        self.prefix: tuple[int, ...] = ()
        self.guess: Sequence[int] = ()  # what followed it in the last pass

    def next_clip(self, index: int) -> Clip | None:
        """The buffer with one more chunk, or None if no one speaks in it."""
        self.window = self.buffer.window()
        self.buffer.due += self.buffer.grid.chunk
        self.origin = self.buffer.frames * self.model.frame_seconds
        utterance = replace(self.stream, audio=self.window.wave.numpy())
        self.clip = Clip(index, utterance, self.window.seconds - self.origin, self.language)
        heard = self.prefix or (len(self.window.wave) and has_voice(utterance))
        return self.clip if heard else None

    def read(self, result: Result | None) -> tuple[Hypothesis, Hypothesis, str | None]:
        """What this pass makes final, what may follow, and the endpoint if there is one."""
        found = result.nbest[0] if result and result.nbest else self.detokenize.empty
        found = self.detokenize.empty if self._is_invented(found) else found
        known, tokens = len(self.prefix), found.tokens
        self.has_text = self.has_text or bool(tokens)
        if endpoint := self._endpoint(found):
            final = replace(self._written(tokens[known:]), looped=found.looped)
            paused = endpoint in ("silence", "idle")
            self._drop(self.clip.seconds - paused * min(_LEAD, self._silence()))
            self._begin(self.window.seconds)
            self.reached = final.tokens[-1].end if final.tokens else self.reached
            return final, self.detokenize.empty, endpoint
        ids = [token.id for token in tokens]
        count = max(self.detokenize.last_seam(ids[: self._trusted(tokens) + 1]), known)
        partial = self._written(tokens[count:])
        final = self._written(
            tokens[known:count], partial.words[0].start if partial.words else None
        )
        self.reached = final.tokens[-1].end if final.tokens else self.reached
        self.prefix, self.guess = (*self.prefix, *ids[known:count]), ids[count:]
        if result and self.prefix:
            self.language = result.language
        if not result:
            self._drop(self.clip.seconds - self.settings.left_ms / 1000)
        elif self.clip.seconds > 2 * self.settings.left_ms / 1000 or self._is_full(2):
            self._trim(tokens[: count + 1])
        if self._is_full(1):
            self._drop(self.clip.seconds)
            self._begin(self.window.seconds)
            return concatenate([final, partial]), self.detokenize.empty, "length"
        return final, partial, None

    def _is_invented(self, found: Hypothesis) -> bool:
        """A few seconds of music can pass for a voice, though never for a sure one."""
        guessed = bool(found.words) and all(x.confidence < _GUESSED for x in found.words)
        opening = self.guarded and not self.prefix
        return opening and guessed and not is_surely_voiced(self.clip.voice)

    def _endpoint(self, found: Hypothesis) -> str | None:
        def passed(seconds: float, milliseconds: float | None) -> bool:
            return self.settings.endpointing and seconds >= (milliseconds or math.inf) / 1000

        lasted, settings = self.window.seconds - self.segment_start, self.settings
        rules = {
            "end": self.window.wanted is None,
            "loop": found.looped or found.truncated,
            "silence": self.has_text and passed(self._silence(), settings.silence_ms),
            "idle": not self.has_text and passed(lasted, settings.idle_ms),
            "length": passed(lasted, settings.length_ms),
        }
        return next((name for name, holds in rules.items() if holds), None)

    def _silence(self) -> float:
        """The seconds without a voice at the buffer's end."""
        quiet = takewhile(lambda probability: probability < 0.5, self.clip.voice[::-1])
        return len(list(quiet)) * FRAME_SECONDS

    def _trusted(self, tokens: Sequence[Token]) -> int:
        """How many tokens would stay as they are with more audio."""
        count, clear = len(self.prefix), self.settings.clear_ms
        if clear is None:
            pairs = zip(tokens[count:], self.guess, strict=False)
            return count + len([*takewhile(lambda pair: pair[0].id == pair[1], pairs)])
        latest = self.clip.seconds - clear / 1000
        return count + len([*takewhile(lambda token: token.end <= latest, tokens[count:])])

    def _is_full(self, chunks: int) -> bool:
        """Whether so many more chunks would not fit the model's window."""
        grid = self.buffer.grid
        frames = self.buffer.due + (chunks - 1) * grid.chunk - self.buffer.frames
        return frames * self.model.frame_seconds > self.model.max_seconds

    def _trim(self, tokens: Sequence[Token]) -> None:
        """Cut the buffer at the longest pause between final words, in its second half."""
        seams = [*self._seams(tokens)]
        seams = [at for at in seams if tokens[at].start > self.clip.seconds / 2] or seams[:1]
        if not seams:
            return

        def pause(at: int) -> float:
            times = tokens[at - 1].start, tokens[at].end
            return times[1] - times[0] - voiced_seconds(self.clip.voice, times)[0]

        seam = max(seams, key=pause)
        times = np.arange(tokens[seam - 1].end, tokens[seam].start + FRAME_SECONDS, FRAME_SECONDS)
        voice = self.clip.voice.take((times / FRAME_SECONDS).astype(int), mode="clip")
        self._drop(times[voice.argmin()] if len(times) else tokens[seam].start)
        self.prefix = self.prefix[seam:]

    def _seams(self, tokens: Sequence[Token]) -> Iterator[int]:
        """From the last to the first."""
        ids = [token.id for token in tokens]
        while seam := self.detokenize.last_seam(ids):
            yield seam
            ids = ids[:seam]

    def _drop(self, seconds: float) -> None:
        self.buffer.frames += max(int(seconds / self.model.frame_seconds), 0)

    def _written(self, tokens: Sequence[Token], latest: float | None = None) -> Hypothesis:
        """With times from the stream's start, which never run backwards."""

        def at(seconds: float) -> float:
            return max(round(self.origin + seconds, 3), self.reached)

        parts = dict(self.detokenize.empty.parts)
        for token in tokens:
            for name, gain in ("acoustic", token.log_prob), *token.gains.items():
                parts[name] = parts.get(name, 0) + gain
        moved = [replace(x, start=at(x.start), end=at(x.end)) for x in tokens]
        return self.detokenize.written(moved, parts, latest or self.window.seconds)
