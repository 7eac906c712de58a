"""Word times for a known transcript of a recording of any length.

The recording is first decoded freely, in its usual pieces. That text tells which words of the
transcript belong to each piece, and the model is then forced through those. So memory grows only
with the text, and a transcript that departs from the speech upsets no more than its own place.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from asrdecode.alignment.onsets import with_sharper_starts
from asrdecode.core.errors import InputError
from asrdecode.core.hypothesis import Hypothesis, Word
from asrdecode.core.result import Result
from asrdecode.data.audio import stretch
from asrdecode.recognizer import Audio, Recognizer, as_utterance
from asrdecode.text.plain_words import split_words
from asrdecode.text.scripts import units
from asrdecode.text.words import WORD

_UNLIKELY = 0.05  # the confidence for each letter below which a forced word was not said
_MOST_UNHEARD = 2  # words in a row that the model may have overlooked, and is still forced through
_CHARACTERS_A_SECOND = 25  # that no speaker exceeds


@dataclass(frozen=True)
class AlignedWord(Word):
    """A `Word` of a transcript that was aligned.

    Args:
        text: The word as the transcript has it.
        start: When it starts, in seconds.
        end: When it ends, in seconds.
        confidence: The product of the acoustic probabilities of its tokens.
        said: False if the audio does not seem to hold it.

    Example:
        >>> asrdecode.AlignedWord("Ann", 0.2, 0.5, 0.9).said
        True
    """

    said: bool = True


class _Item(NamedTuple):
    """Letters to force, from the transcript or from what was heard in its place."""

    letters: str
    owners: tuple[int, ...]  # the transcript's words that it stands for
    heard: Word  # the nearest word of the free decoding
    sure: bool  # whether that agrees with it


def align_transcript(recognizer: Recognizer, audio: Audio, text: str) -> Result:
    """Find the time of each word of a transcript, in a recording of any length.

    The result's words are `AlignedWord`s, spelled as in `text`. A numeral takes the time of what is
    heard in its place. If some word was not said, the result has the flag not_said.

    Args:
        recognizer: The recogniser, with any kind of model that gives word times.
        audio: A file, mono samples at 16 kHz or an `Utterance`.
        text: The transcript, with any case and punctuation.

    Example:
        >>> result = asrdecode.align_transcript(asrdecode.Recognizer(model), "call.wav", "Ask Ann.")
        >>> [word.text for word in result.words]
        ['Ask', 'Ann.']
    """
    if not (recognizer.model.gives_times and recognizer.model.reads_audio):
        raise InputError(f"aligning needs audio and word times, which {recognizer.model!r} lacks")
    utterance, written = as_utterance(audio), WORD.findall(text)
    if not any(map(_letters, written)):
        raise InputError("the transcript to align has no words")
    free = recognizer.transcribe(utterance)
    spans = free.pieces or ((0, free.duration or 0),)
    writable = {*b"".join(recognizer.model.vocabulary.pieces).lower()}
    items = defaultdict(list)
    for item in _merged(written, free.words, writable):
        items[max(sum(start <= item.heard.start for start, _ in spans) - 1, 0)].append(item)

    rate, found = recognizer.model.sample_rate, defaultdict(list)
    whole = replace(utterance, lang=free.language or utterance.lang)
    own, spans = list(items.values()), tuple(spans[at] for at in items)
    pieces = [stretch(whole, start, end, rate) if free.pieces else whole for start, end in spans]
    for batch in recognizer.encode(pieces):
        texts = [" ".join(item.letters for item in own[at]) for at in batch.indices]
        forced = recognizer.align(batch, texts, beam_size=4)
        for row, at in enumerate(batch.indices):
            start = spans[at][0]
            timed = _timed(own[at], forced[row], start)
            timed = with_sharper_starts(timed, batch.audio(row), recognizer.model.frame_seconds)
            for item, word in zip(own[at], (_moved(x, start) for x in timed), strict=True):
                for owner, part in zip(item.owners, _shared(word, len(item.owners)), strict=False):
                    found[owner].append((part, item.sure or _is_likely(item, word)))
    words = tuple(_words(written, found))
    flags = ("not_said",) * (not all(word.said for word in words))
    hypothesis = Hypothesis(" ".join(text.split()), words, (), {"acoustic": 0.0})
    return Result(
        free.id, (hypothesis,), free.duration, None, flags, (), free.language, (), free.pieces
    )


def _letters(word: str) -> list[str]:
    return units(" ".join(split_words(word)))


def _merged(written: Sequence[str], heard: Sequence[Word], writable: set[int]) -> Iterator[_Item]:
    """The transcript, with the speech that it leaves out, and without what has no room."""
    said = [(part, at) for at, word in enumerate(written) for part in _letters(word)]
    free = [(part, word) for word in heard for part in _letters(word.text)]
    steps = Levenshtein.opcodes([x for x, _ in said], [x for x, _ in free]) if free else ()
    for equal, group in groupby(steps, lambda step: step.tag == "equal"):
        run = list(group)
        ours, first, end = (
            said[run[0].src_start : run[-1].src_end],
            run[0].dest_start,
            run[-1].dest_end,
        )
        theirs, letters = free[first:end], "".join(part for part, _ in ours)
        before, after = free[max(first - 1, 0)][1], free[min(end, len(free) - 1)][1]
        has_room = len(letters) < _CHARACTERS_A_SECOND * (after.start - before.end)
        fits = len(ours) <= 2 * len(theirs) + _MOST_UNHEARD or has_room
        spelled = {*letters.encode()} <= writable and not any(map(str.isdigit, letters))
        if equal or ours and fits and spelled and len(theirs) <= 2 * len(ours) + _MOST_UNHEARD:
            for at, (part, owner) in enumerate(ours):
                near = theirs[at * len(theirs) // len(ours)][1] if theirs else before
                yield _Item(part, (owner,), near, equal)
            continue
        # A numeral, say, which is said in words that only the audio can tell.
        owners = [owner for _, owner in ours] if fits else []
        for at, (part, word) in enumerate(theirs):
            first, end = (len(owners) * x // len(theirs) for x in (at, at + 1))
            yield _Item(part, tuple(owners[first : max(end, first + 1)]), word, not spelled)


def _timed(items: Sequence[_Item], forced: Hypothesis | None, start: float) -> list[Word]:
    """From the piece's `start`. Where the model cannot be forced, the free times stay."""
    words = [word for word in forced.words for _ in _letters(word.text)] if forced else []
    if len(words) != len(items):
        heard = (replace(x.heard, confidence=x.heard.confidence * x.sure) for x in items)
        return [_moved(word, -start) for word in heard]
    return [x for _, run in groupby(words, id) for x in _shared(next(run), 1 + len([*run]))]


def _moved(word: Word, seconds: float) -> Word:
    return replace(word, start=word.start + seconds, end=word.end + seconds)


def _shared(word: Word, count: int) -> list[Word]:
    step = (word.end - word.start) / max(count, 1)
    return [
        replace(word, start=word.start + at * step, end=word.start + (at + 1) * step)
        for at in range(count)
    ]


def _is_likely(item: _Item, word: Word) -> bool:
    return word.confidence ** (1 / len(item.letters)) >= _UNLIKELY


def _words(
    written: Sequence[str], found: dict[int, list[tuple[Word, bool]]]
) -> Iterator[AlignedWord]:
    """A word without a place has no length, and lies at the end of the one before it."""
    reached = 0.0
    for at, text in enumerate(written):
        if parts := found.get(at):
            start = round(max(parts[0][0].start, reached), 3)
            reached = round(max(parts[-1][0].end, start), 3)
            confidence = min(word.confidence for word, _ in parts)
            yield AlignedWord(text, start, reached, confidence, all(likely for _, likely in parts))
        else:
            yield AlignedWord(text, reached, reached, 0.0, not _letters(text))
