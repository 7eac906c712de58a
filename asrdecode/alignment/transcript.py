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

from asrdecode.alignment.matching import Item, Matcher, keys_of, letters_of
from asrdecode.alignment.onsets import with_sharper_starts
from asrdecode.alignment.written import Written, plain_text, written_words
from asrdecode.core.errors import InputError
from asrdecode.core.hypothesis import Hypothesis, Word
from asrdecode.core.result import Result, Span
from asrdecode.data.audio import stretch
from asrdecode.recognizer import Audio, Recognizer, as_utterance

_UNLIKELY = 0.05  # the confidence for each letter below which a forced word was not said
_LEAST_GAP = 3  # words that were heard and that the text lacks. Fewer may be a hesitation


@dataclass(frozen=True)
class AlignedWord(Word):
    """A `Word` of a transcript that was aligned.

    Args:
        text: The word as the transcript has it.
        start: When it starts, in seconds.
        end: When it ends, in seconds.
        confidence: The product of the acoustic probabilities of its tokens.
        said: False if the audio should hold it and does not seem to.
        is_note: Whether it is part of a speaker's label or a bracketed note that nobody says.

    Examples:
        >>> asrdecode.AlignedWord("Ann", 0.2, 0.5, 0.9).said
        True
    """

    said: bool = True
    is_note: bool = False


class _Part(NamedTuple):
    """The place of a transcript's word, or of a part of it."""

    word: Word
    said: bool


def align_transcript(recognizer: Recognizer, audio: Audio, text: str) -> Result:
    """Find the time of each word of a transcript, in a recording of any length.

    The result's words are `AlignedWord`s, spelled as in `text`. A numeral takes the time of the
    words in which it is said. If some word was not said, the result has the flag not_said. Speech
    that the text lacks is in its `gaps`, with the flag no_text.

    Args:
        recognizer: The recogniser, with any kind of model that gives word times.
        audio: A file, mono samples at 16 kHz or an `Utterance`.
        text: The transcript, with any case and punctuation, and with speakers' labels and notes.
            It may be the content of an SRT or WebVTT file.

    Examples:
        >>> result = asrdecode.align_transcript(asrdecode.Recognizer(model), "call.wav", "Ask Ann.")
        >>> [word.text for word in result.words]
        ['Ask', 'Ann.']
    """
    if not (recognizer.model.gives_times and recognizer.model.reads_audio):
        raise InputError(f"aligning needs audio and word times, which {recognizer.model!r} lacks")
    utterance, text = as_utterance(audio), plain_text(text)
    written = list(written_words(text))
    if not any(letters_of(word.text) for word in written):
        raise InputError("the transcript to align has no words")
    free = recognizer.transcribe(utterance)
    spans = free.pieces or ((0, free.duration or 0),)
    writable = {*b"".join(recognizer.model.vocabulary.pieces).lower()}
    language = free.language or recognizer.pipeline.searcher.languages.of(utterance) or "en"
    matcher = Matcher(written, [*map(_acoustic, free.words)], writable, language)
    items_by_piece: dict[int, list[Item]] = defaultdict(list)
    for item in matcher.items():
        pieces_begun = sum(start <= item.heard.start for start, _ in spans)
        items_by_piece[max(pieces_begun - 1, 0)].append(item)

    whole = replace(utterance, lang=free.language or utterance.lang)
    items, spans = list(items_by_piece.values()), tuple(spans[piece] for piece in items_by_piece)
    rate = recognizer.model.sample_rate
    pieces = [stretch(whole, start, end, rate) if free.pieces else whole for start, end in spans]
    placed_by_piece: dict[int, list[tuple[Item, Word]]] = {}
    for batch in recognizer.encode(pieces):
        texts = [" ".join(item.letters for item in items[piece]) for piece in batch.indices]
        forced = recognizer.align(batch, texts, beam_size=4)
        for row, piece in enumerate(batch.indices):
            start = spans[piece][0]
            timed = _timed(items[piece], forced[row], start)
            timed = with_sharper_starts(timed, batch.audio(row), recognizer.model.frame_seconds)
            moved = [_moved(word, start) for word in timed]
            placed_by_piece[piece] = list(zip(items[piece], moved, strict=True))

    placed = [pair for piece in sorted(placed_by_piece) for pair in placed_by_piece[piece]]
    parts: dict[int, list[_Part]] = defaultdict(list)  # of each of the transcript's words
    for item, word in placed:
        if item.owner is not None:
            parts[item.owner].append(_Part(word, item.sure or _is_likely(item, word)))
    words, gaps = tuple(_words(written, parts, matcher.unspoken)), tuple(_gaps(placed))
    raised = {"no_text": gaps, "not_said": not all(word.said for word in words)}
    return Result(
        free.id,
        (Hypothesis(" ".join(text.split()), words, (), {"acoustic": 0.0}),),
        free.duration,
        flags=tuple(flag for flag, is_raised in raised.items() if is_raised),
        gaps=gaps,
        language=free.language,
        pieces=free.pieces,
    )


def _timed(items: Sequence[Item], forced: Hypothesis | None, start: float) -> list[Word]:
    """Give each item's times from its piece's `start`. If forcing failed, the free times stay."""
    words = map(_acoustic, forced.words if forced else ())
    shares = [share for word in words for share in _shared(word, len(letters_of(word.text)))]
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


def _is_likely(item: Item, word: Word) -> bool:
    return word.confidence ** (1 / len(item.letters)) >= _UNLIKELY


def _gaps(placed: Sequence[tuple[Item, Word]]) -> Iterator[Span]:
    """Yield the stretches of speech that the transcript lacks."""
    for is_lacking, run in groupby(placed, lambda pair: pair[0].owner is None):
        words = [word for _, word in run]
        if is_lacking and len(words) >= _LEAST_GAP:
            yield round(words[0].start, 3), round(words[-1].end, 3)


def _words(
    written: Sequence[Written], parts: dict[int, list[_Part]], unspoken: set[int]
) -> list[AlignedWord]:
    """Give the transcript's words. One without a place has no length, and stands beside another."""
    words, reached = [], 0.0
    for index, (text, aside, _) in enumerate(written):
        if not (placed := parts.get(index)):
            said = aside in unspoken or not keys_of(text)
            words.append(AlignedWord(text, reached, reached, 0.0, said, aside in unspoken))
            continue
        start = round(max(placed[0].word.start, reached), 3)
        reached = round(max(placed[-1].word.end, start), 3)
        confidence = min(part.word.confidence for part in placed)
        words.append(
            AlignedWord(text, start, reached, confidence, all(part.said for part in placed))
        )
    for index in reversed(range(len(words) - 1)):
        if written[index].opens and words[index].said and index not in parts:
            start = words[index + 1].start
            words[index] = replace(words[index], start=start, end=start)
    return words
