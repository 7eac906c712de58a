"""Gaps, which are stretches with a voice and no text, and searching again where there are some."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from asrdecode.core.hypothesis import Word
from asrdecode.core.result import Span
from asrdecode.data.voice import voiced_seconds, voiced_span
from asrdecode.decoding.batches import Clip, EncodedBatch
from asrdecode.decoding.nbest import DecodeRequest, NBest
from asrdecode.decoding.searcher import Searcher
from asrdecode.scorers.speech import LEAST_VOICE
from asrdecode.search.strategies import has_speech_bonus

_MISSING = 1.5  # seconds of voice without text that make a gap
_LETTER_SECONDS, _LONGEST_WORD = 0.15, 1.0  # an alignment may stretch a word over what was skipped


def search_without_skips(
    searcher: Searcher, batch: EncodedBatch, requests: Sequence[DecodeRequest]
) -> list[NBest]:
    """Search, and search again with the speech bonus where the best text leaves out some voice.

    So a clip whose text keeps up with its audio costs neither the detector nor the bonus.
    """
    found = searcher.run(batch, requests)
    if not has_speech_bonus(searcher.strategy, searcher.setup.model):
        return found
    frame = searcher.setup.model.frame_seconds
    skipping = [
        at
        for at, each in enumerate(found)
        if each.best and not each.best.stopped and any(_skips(each, frame))
    ]
    if skipping:
        again = replace(searcher, listens=True).run(batch, [requests[at] for at in skipping])
        for at, each in zip(skipping, again, strict=True):
            found[at] = replace(each, steps=found[at].steps + each.steps)
    return found


def _skips(nbest: NBest, frame: float) -> Iterator[Span]:
    written = ((x.start * frame, x.end * frame) for x in nbest.hypotheses[0].emissions)
    return _unwritten(nbest.request.clip, written, LEAST_VOICE)


def find_gaps(clip: Clip, words: Sequence[Word]) -> tuple[Span, ...]:
    """Where the clip has a voice for some words' time, and none of these words."""
    written = (
        (x.start, min(x.end, x.start + max(_LONGEST_WORD, _LETTER_SECONDS * len(x.text))))
        for x in words
    )
    return tuple(voiced_span(clip.voice, *gap) for gap in _unwritten(clip, written, _MISSING))


def _unwritten(clip: Clip, written: Iterable[Span], least: float) -> Iterator[Span]:
    """The stretches between the `written` ones that have at least so many seconds of voice."""
    reached = 0.0
    for start, end in (*written, (clip.seconds, clip.seconds)):
        if start - reached >= least and voiced_seconds(clip.voice, [reached, start])[0] >= least:
            yield reached, start
        reached = max(reached, end)
