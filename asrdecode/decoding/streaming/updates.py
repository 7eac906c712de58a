"""What a stream hands out: its decoder's words, checked for non-speech, with gaps and slots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from asrdecode.core.hypothesis import Hypothesis, Word
from asrdecode.core.result import Span, flags_of
from asrdecode.data.voice import is_surely_voiced
from asrdecode.decoding.gaps import find_gaps
from asrdecode.decoding.join import shifted
from asrdecode.decoding.retries.grammar import OUTSIDE
from asrdecode.decoding.streaming.base import Reading
from asrdecode.decoding.streaming.encoder import DETECTOR_CONTEXT, Buffer
from asrdecode.guards.base import Evidence, Guard
from asrdecode.scorers.grammar.grammar import Grammar
from asrdecode.text.scripts import join_words
from asrdecode.text.words import concatenate

# The seconds of audio that are kept for the voice detector. When so many have passed without a
# final word, they are judged as they are and let go.
_LONGEST_WAIT = 30


@dataclass(frozen=True)
class Update:
    """What a chunk of audio has changed in a stream's transcript.

    The transcript is the `final` of each update, one after the other.

    Args:
        id: The stream's id.
        final: Words that will not change. Each is handed out once.
        partial: The best guess at what follows them. It replaces the last partial.
        endpoint: Why a segment ends with `final`: silence, idle, length, loop, or end for the
            stream's end. It is None while the segment goes on.
        seconds: The audio that this update had to wait for.
        error: Why the stream has ended by itself, or None.
        flags: What was unusual, out of loop, no_speech (the guard took words out), no_text (there
            are gaps) and outside_grammar.
        gaps: The start and the end, in seconds, of each stretch that has a voice and no words. Each
            is reported once.
        slots: At the end of a segment that has words, the text of each of the grammar's rules that
            was used. It is None otherwise, and without a grammar.

    Examples:
        >>> stream = asrdecode.Streamer(asrdecode.Recognizer(model)).open()
        >>> updates = stream.feed(torch.zeros(16_000)) + stream.finish()
        >>> text = " ".join(update.final.text for update in updates)
    """

    id: str
    final: Hypothesis
    partial: Hypothesis
    endpoint: str | None
    seconds: float
    error: str | None = None
    flags: tuple[str, ...] = ()
    gaps: tuple[Span, ...] = ()
    slots: Mapping[str, str] | None = None


class Reporter:
    """Makes one stream's updates from its decoder's readings, for any kind of model."""

    def __init__(
        self, id: str, buffer: Buffer, guard: Guard[Any] | None, grammar: Grammar | None
    ) -> None:
        self.id, self.buffer, self.guard, self.grammar = id, buffer, guard, grammar
        self.gap_finder = GapFinder(buffer)
        self.is_speech = False  # whether the segment's opening has passed the guard
        self.withheld: list[Hypothesis] = []  # the segment's finals until then
        self.segment_text = ""  # kept only for a grammar

    def updates(self, readings: Sequence[Reading]) -> list[Update]:
        """Give an update for each of a chunk's readings."""
        *earlier, last = readings
        overdue = self.buffer.decided_seconds - self.gap_finder.start > _LONGEST_WAIT
        return [*(self._update(reading, False) for reading in earlier), self._update(last, overdue)]

    def _update(self, reading: Reading, overdue: bool) -> Update:
        reading = self._without_non_speech(reading, overdue)
        final, partial, endpoint, seconds, error, silent = reading
        gaps = self.gap_finder.find(reading, overdue)
        raised = []
        if silent:
            raised.append("no_speech")
        if gaps:
            raised.append("no_text")

        slots = None
        if self.grammar:
            self.segment_text = join_words([self.segment_text, final.text])
            if endpoint and self.segment_text:
                slots = self.grammar.slots(self.segment_text)
                if slots is None:
                    slots = {}
                    raised.append(OUTSIDE)
        if endpoint:
            self.is_speech, self.segment_text = False, ""
        flags = flags_of([final], *raised)
        return Update(self.id, final, partial, endpoint, seconds, error, flags, gaps, slots)

    def _without_non_speech(self, reading: Reading, overdue: bool) -> Reading:
        """Keep a segment's opening words partial while the guard finds that nothing is said.

        Final words cannot be taken back. Those that still wait at an endpoint, or when they are
        overdue, are dropped, and only then is the reading `silent`.
        """
        last_chance = bool(reading.endpoint) or overdue
        if reading.silent is not None:  # the decoder has kept them back itself
            return reading._replace(silent=reading.silent and last_chance)
        if not self.guard or self.is_speech:
            return reading
        opening = concatenate([*self.withheld, reading.final]) if self.withheld else reading.final
        if not opening.text and not (overdue and reading.partial.text):
            return reading
        written = concatenate([opening, reading.partial])
        self.is_speech = not self.guard.is_silent(self._evidence(written, reading.seconds))
        self.withheld = []
        if self.is_speech:
            return reading._replace(final=opening)
        nothing = Hypothesis("", (), (), dict.fromkeys(opening.parts, 0.0))
        if last_chance:
            return reading._replace(final=nothing, silent=bool(opening.text))
        self.withheld = [opening]
        return reading._replace(final=nothing, partial=written)

    def _evidence(self, written: Hypothesis, seconds: float) -> Evidence:
        """Give what the guard may know of some words, and of the audio around them."""
        start = written.tokens[0].start - DETECTOR_CONTEXT
        end = min(written.tokens[-1].end + DETECTOR_CONTEXT, seconds)
        clip = self.buffer.clip(start, end)
        mean_log_prob = fmean(token.log_prob for token in written.tokens)
        return Evidence(clip.seconds, None, mean_log_prob, lambda: clip.has_voice)


class GapFinder:
    """Judges each pause between a stream's final words once, by the offline rule.

    It has the buffer keep the audio from the last final word on.
    """

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer
        self.start = buffer.keep_from = 0.0  # of the audio that has not been judged
        self.words: Sequence[Word] = ()  # the final words that reach into it

    def find(self, reading: Reading, overdue: bool) -> tuple[Span, ...]:
        """Give the gaps in the pauses that this reading ends. An overdue one is ended anyway."""
        words = [*self.words, *reading.final.words]
        if reading.endpoint == "end":
            end = reading.seconds
        elif overdue:
            end = self.buffer.decided_seconds
        elif reading.final.words:
            end = max(words[-1].start, self.start)
        else:
            return ()
        # The detector also hears what follows `end`, so that it has speech to set its level by.
        clip = replace(self.buffer.clip(self.start, reading.seconds), seconds=end - self.start)
        written = [*words, *reading.partial.words] if overdue else words
        gaps = find_gaps(
            clip, [_earlier(word, self.start) for word in written if word.start <= end]
        )
        if gaps and not written and not is_surely_voiced(clip.voice):  # music can set it off
            gaps = ()
        gaps = tuple(shifted(gap, self.start) for gap in gaps)
        self.words = [word for word in words if word.end > end]
        self.start = self.buffer.keep_from = end
        return gaps


def _earlier(word: Word, seconds: float) -> Word:
    return replace(word, start=word.start - seconds, end=word.end - seconds)
