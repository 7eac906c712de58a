"""Two policies that ask the voice detector: for speech without text, and text without speech."""

import math
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, pairwise
from typing import Any

import numpy as np

from asrdecode.core.hypothesis import Hypothesis, Token, Word
from asrdecode.core.result import Attempt, Span, flags_of
from asrdecode.data.voice import voiced_seconds
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.gaps import find_gaps, unwritten_voice
from asrdecode.decoding.request import PerClip, Request
from asrdecode.decoding.retries.base import Retry
from asrdecode.guards.base import Evidence, Guard
from asrdecode.models.base import Model
from asrdecode.scorers.speech import LEAST_VOICE, SPEECH, SpeechBonus
from asrdecode.search.strategies import has_speech_bonus
from asrdecode.text.scripts import join_words

_SURE_WORD = 0.5  # the probability at which a word is likelier than all else, blank included
_SPEECH_WORDS, _SPEECH_WORD = 2, 0.9  # so many words of three letters and this probability
_LONGEST_ECHO = 3  # words
_PAUSE_SECONDS = 0.3


class SkippedSpeech(Retry):
    """Searches again with the speech bonus where a transducer's beam leaves out some voice.

    So a clip whose text keeps up with its audio costs neither the detector nor the bonus. Once the
    model is led into speech that it skipped, it is sure of the words. On a hum or a laugh it never
    is, so the words of such a stretch are taken out again.
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    def propose(self, attempts: Sequence[Attempt]) -> Request | None:
        request, best = attempts[0].request, attempts[0].result.nbest[0]
        if len(attempts) > 1 or best.looped or not has_speech_bonus(request.search, self.model):
            return None
        if not any(self._skipped(request.clip, best.tokens)):
            return None
        return replace(with_speech_bonus(request, self.model.frame_seconds), reason="speech_bonus")

    def choose(self, attempts: Sequence[Attempt]) -> Attempt:
        first, last = attempts[0], attempts[-1]
        if last is first:
            return first
        clip, result = first.request.clip, last.result
        written = first.result.nbest[0].tokens
        recovered = _recovered(result.words, list(self._skipped(clip, written)))
        wordless = list(self._skipped(clip, [*written, *recovered]))
        best, *others = (_without(hypothesis, wordless) for hypothesis in result.nbest)
        if best.words == result.words:
            return last
        if not best.text or best.text == first.result.text:
            return first
        distinct: dict[str, Hypothesis] = {}
        for hypothesis in best, *others:
            distinct.setdefault(hypothesis.text, hypothesis)
        gaps = find_gaps(clip, best.words)
        flags = flags_of([best], *result.flags, "no_text") if gaps else result.flags
        result = replace(result, nbest=tuple(distinct.values()), gaps=gaps, flags=flags)
        return replace(last, result=result)

    def _skipped(self, clip: Clip, text: Iterable[Token | Word]) -> Iterator[Span]:
        """Yield the stretches of voice that have none of this text."""
        frame = self.model.frame_seconds
        written = sorted(
            (round(timed.start / frame) * frame, round(timed.end / frame) * frame) for timed in text
        )
        return unwritten_voice(clip, written, LEAST_VOICE)


def _is_within(word: Word, stretches: Iterable[Span]) -> bool:
    return any(start < (word.start + word.end) / 2 < end for start, end in stretches)


def _without(hypothesis: Hypothesis, stretches: Sequence[Span]) -> Hypothesis:
    """Take out the words in these stretches, with their tokens. The scores still count them."""
    stays = [not _is_within(word, stretches) for word in hypothesis.words]
    if all(stays):
        return hypothesis
    words = tuple(compress(hypothesis.words, stays))
    later_starts = [word.start for word in hypothesis.words[1:]]
    tokens = (token for token in hypothesis.tokens if stays[bisect(later_starts, token.start)])
    text = join_words(word.text for word in words)
    return replace(hypothesis, text=text, words=words, tokens=tuple(tokens))


def _recovered(words: Sequence[Word], skipped: Sequence[Span]) -> list[Word]:
    """Give the sure words of the skipped stretches, and those that lead into them.

    A phrase's first word is seldom sure, since it was there that the model preferred blank.
    """
    sure = [word for word in _sure_words(words) if _is_within(word, skipped)]
    leading = [
        word
        for word, following in pairwise(words)
        if following in sure and following.start - word.end < _PAUSE_SECONDS
    ]
    return [*sure, *leading]


def _sure_words(words: Sequence[Word]) -> Iterator[Word]:
    """Yield the words that the model is sure of, unless it only echoes one that it was not."""
    unsure: list[str] = []
    for word in words:
        spelling = "".join(filter(str.isalnum, word.text.casefold()))
        if word.acoustic_prob < _SURE_WORD or spelling in unsure[-_LONGEST_ECHO:]:
            unsure.append(spelling)
        else:
            unsure.clear()
            yield word


def with_speech_bonus(request: Request, frame_seconds: float) -> Request:
    frames = math.ceil(request.clip.seconds / frame_seconds) + 1
    voice = voiced_seconds(request.clip.voice, np.arange(frames + 1) * frame_seconds)
    bonus = PerClip(_speech_bonus, (request.search.speech_bonus, voice))
    return replace(request, scorers={**request.scorers, SPEECH: bonus})


def _speech_bonus(rows: Sequence[tuple[float, np.ndarray]]) -> SpeechBonus:
    """Make a batch's bonus. Its rows have one strategy, and so one weight."""
    weights, voices = zip(*rows, strict=True)
    return SpeechBonus(weights[0], voices)


class NonSpeech(Retry):
    """Empties the transcript of a clip in which the guard finds that nothing is said."""

    def __init__(self, guard: Guard[Any], can_invent: bool) -> None:
        self.guard, self.can_invent = guard, can_invent

    def judge(self, attempt: Attempt) -> Attempt:
        if not attempt.text:
            return attempt
        clip = attempt.request.clip
        evidence = Evidence(
            clip.seconds,
            attempt.no_speech_prob,
            attempt.mean_log_prob,
            lambda: self._has_sure_words(attempt) or clip.has_voice,
        )
        silent = self.guard.is_silent(evidence)
        if silent is None:
            return attempt
        return emptied(attempt) if silent else replace(attempt, silent=False)

    def _has_sure_words(self, attempt: Attempt) -> bool:
        """Say whether a CTC model is sure of several words, which spares the detector.

        It has no LM of its own, with which it could be sure of words that nobody said.
        """
        words = attempt.result.words if not self.can_invent else ()
        sure = {word.text for word in words if word.acoustic_prob > _SPEECH_WORD and word.text[2:]}
        return len(sure) >= _SPEECH_WORDS


def emptied(attempt: Attempt) -> Attempt:
    """Give an attempt whose result has no text, since its clip is taken to hold no speech."""
    # The parts in brackets, such as the speech bonus, are shown only where they are not 0.
    names = (name for name in attempt.result.nbest[0].parts if not name.startswith("("))
    empty = Hypothesis("", (), (), dict.fromkeys(names, 0.0))
    flags = ("no_speech", "no_text") if attempt.request.clip.has_voice else ("no_speech",)
    result = replace(attempt.result, nbest=(empty,), flags=flags, gaps=())
    return replace(attempt, silent=True, result=result)
