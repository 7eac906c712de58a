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

    Examples:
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


class _Part(NamedTuple):
    """The place of a transcript's word, or of a part of it."""

    word: Word
    said: bool


def align_transcript(recognizer: Recognizer, audio: Audio, text: str) -> Result:
    """Find the time of each word of a transcript, in a recording of any length.

    The result's words are `AlignedWord`s, spelled as in `text`. A numeral takes the time of what is
    heard in its place. If some word was not said, the result has the flag not_said.

    Args:
        recognizer: The recogniser, with any kind of model that gives word times.
        audio: A file, mono samples at 16 kHz or an `Utterance`.
        text: The transcript, with any case and punctuation.

    Examples:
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
    items_by_piece: dict[int, list[_Item]] = defaultdict(list)
    for item in _merged(written, [*map(_acoustic, free.words)], writable):
        pieces_begun = sum(start <= item.heard.start for start, _ in spans)
        items_by_piece[max(pieces_begun - 1, 0)].append(item)

    whole = replace(utterance, lang=free.language or utterance.lang)
    items, spans = list(items_by_piece.values()), tuple(spans[piece] for piece in items_by_piece)
    rate = recognizer.model.sample_rate
    pieces = [stretch(whole, start, end, rate) if free.pieces else whole for start, end in spans]
    parts: dict[int, list[_Part]] = defaultdict(list)  # of each of the transcript's words
    for batch in recognizer.encode(pieces):
        texts = [" ".join(item.letters for item in items[piece]) for piece in batch.indices]
        forced = recognizer.align(batch, texts, beam_size=4)
        for row, piece in enumerate(batch.indices):
            start = spans[piece][0]
            timed = _timed(items[piece], forced[row], start)
            timed = with_sharper_starts(timed, batch.audio(row), recognizer.model.frame_seconds)
            for item, word in zip(items[piece], timed, strict=True):
                shares = _shared(_moved(word, start), len(item.owners))
                for owner, share in zip(item.owners, shares, strict=True):
                    parts[owner].append(_Part(share, item.sure or _is_likely(item, word)))
    words = tuple(_words(written, parts))
    return Result(
        free.id,
        (Hypothesis(" ".join(text.split()), words, (), {"acoustic": 0.0}),),
        free.duration,
        flags=() if all(word.said for word in words) else ("not_said",),
        language=free.language,
        pieces=free.pieces,
    )


def _letters(word: str) -> list[str]:
    """Give a word's units to force: its parts without case and punctuation."""
    return units(" ".join(split_words(word)))


def _merged(written: Sequence[str], heard: Sequence[Word], writable: set[int]) -> Iterator[_Item]:
    """Yield the transcript, with the speech that it leaves out, and without what has no room."""
    wanted = [(unit, index) for index, word in enumerate(written) for unit in _letters(word)]
    free = [(unit, word) for word in heard for unit in _letters(word.text)]
    if not free:
        return
    edits = Levenshtein.opcodes([unit for unit, _ in wanted], [unit for unit, _ in free])
    for equal, group in groupby(edits, lambda edit: edit.tag == "equal"):
        run = list(group)
        first, end = run[0].dest_start, run[-1].dest_end
        in_text, in_audio = wanted[run[0].src_start : run[-1].src_end], free[first:end]
        before, after = free[max(first - 1, 0)][1], free[min(end, len(free) - 1)][1]
        letters = "".join(unit for unit, _ in in_text)
        has_room = len(letters) < _CHARACTERS_A_SECOND * (after.start - before.end)
        fits = len(in_text) <= 2 * len(in_audio) + _MOST_UNHEARD or has_room
        covers = bool(in_text) and len(in_audio) <= 2 * len(in_text) + _MOST_UNHEARD
        spelled = {*letters.encode()} <= writable and not any(map(str.isdigit, letters))
        if equal or (fits and covers and spelled):
            for place, (unit, owner) in enumerate(in_text):
                near = in_audio[place * len(in_audio) // len(in_text)][1] if in_audio else before
                yield _Item(unit, (owner,), near, equal)
            continue
        # A numeral, say, which is said in words that only the audio can tell.
        owners = [owner for _, owner in in_text] if fits else []
        for place, (unit, word) in enumerate(in_audio):
            first, end = (len(owners) * edge // len(in_audio) for edge in (place, place + 1))
            yield _Item(unit, tuple(owners[first : max(end, first + 1)]), word, not spelled)


def _timed(items: Sequence[_Item], forced: Hypothesis | None, start: float) -> list[Word]:
    """Give each item's times from its piece's `start`. If forcing failed, the free times stay."""
    words = map(_acoustic, forced.words if forced else ())
    shares = [share for word in words for share in _shared(word, len(_letters(word.text)))]
    if len(shares) == len(items):
        return shares
    heard = (item.heard if item.sure else replace(item.heard, confidence=0.0) for item in items)
    return [_moved(word, -start) for word in heard]


def _acoustic(word: Word) -> Word:
    """Give a word with the model's own probability. No estimator was fitted to forced words."""
    return Word(word.text, word.start, word.end, word.acoustic_prob)


def _moved(word: Word, seconds: float) -> Word:
    return replace(word, start=word.start + seconds, end=word.end + seconds)


def _shared(word: Word, count: int) -> list[Word]:
    """Divide a word's time evenly into so many shares."""
    step = (word.end - word.start) / max(count, 1)
    return [
        replace(word, start=word.start + share * step, end=word.start + (share + 1) * step)
        for share in range(count)
    ]


def _is_likely(item: _Item, word: Word) -> bool:
    return word.confidence ** (1 / len(item.letters)) >= _UNLIKELY


def _words(written: Sequence[str], parts: dict[int, list[_Part]]) -> Iterator[AlignedWord]:
    """Yield the transcript's words. One without a place has no length, and follows the last."""
    reached = 0.0
    for index, text in enumerate(written):
        if not (placed := parts.get(index)):
            yield AlignedWord(text, reached, reached, 0.0, not _letters(text))
            continue
        start = round(max(placed[0].word.start, reached), 3)
        reached = round(max(placed[-1].word.end, start), 3)
        confidence = min(part.word.confidence for part in placed)
        yield AlignedWord(text, start, reached, confidence, all(part.said for part in placed))
