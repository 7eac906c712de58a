"""The policy that decodes on past a loop."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean
from typing import Any

from asrdecode.core.hypothesis import Hypothesis, Token
from asrdecode.core.result import Attempt, flags_of
from asrdecode.core.vocabulary import Vocabulary
from asrdecode.decoding.request import PerClip, Request
from asrdecode.decoding.retries.base import Retry, text_tokens
from asrdecode.guards.base import Guard
from asrdecode.guards.pace import fits

MIN_MEAN_LOG_PROB = -1.0  # the one at which openai-whisper falls back
MIN_DISTINCT_BIGRAMS = 0.6  # as a share. In speech, most pairs of tokens differ
MIN_NEW_BIGRAMS = 8  # which is more than a respelling of a true repeat brings


class ResumeAfterLoop(Retry):
    """Searches on from where the guard cut or doubted a transcript, with the loop barred."""

    def __init__(self, guard: Guard[Any], vocabulary: Vocabulary) -> None:
        self.guard, self.vocabulary = guard, vocabulary

    def propose(self, attempts: Sequence[Attempt]) -> Request | None:
        request, cut = attempts[0].request, attempts[0].cut
        if len(attempts) > 1 or not cut or not self.guard.resume_guard([cut]):
            return None
        if not fits(cut.kept, self.vocabulary, request.clip.seconds):  # no audio is left
            return None
        # With a scorer that rewarded the loop, the next search would only find another.
        scorers = {
            name: scorer for name, scorer in request.scorers.items() if name not in cut.rewarded_by
        }
        prefix = max(tuple(cut.kept), request.prefix, key=len)
        guard = PerClip(self.guard.resume_guard, cut)
        return replace(request, scorers=scorers, guard=guard, prefix=prefix, reason="loop")

    def choose(self, attempts: Sequence[Attempt]) -> Attempt:
        first, resumed = attempts[0], attempts[-1]
        if resumed is first or not _found_speech(first, resumed):
            return first
        nbest = tuple(
            replace(hypothesis, looped=True)
            for hypothesis in resumed.result.nbest
            if _ended_by_itself(hypothesis)
        )
        flags = flags_of(nbest, *resumed.result.flags)
        return replace(resumed, result=replace(resumed.result, nbest=nbest, flags=flags))


def _found_speech(first: Attempt, resumed: Attempt) -> bool:
    """Say whether what the second search wrote after the cut looks like speech.

    Where the model cannot make out the audio, what follows the cut is unsure, or is the loop again
    with variations. To replace a text that was only doubted, it must also hold something new.
    """
    if not _ended_by_itself(resumed.result.nbest[0]):
        return False
    added = text_tokens(resumed)[len(first.cut.kept) :]
    # The first token is left out, since it pays for leaving the loop.
    if fmean([token.log_prob for token in added[1:]] or [0]) < MIN_MEAN_LOG_PROB:
        return False
    if _distinct_bigrams(added) < MIN_DISTINCT_BIGRAMS * (len(added) - 1):
        return False
    if not _ended_by_itself(first.result.nbest[0]):
        return True
    new_bigrams = _distinct_bigrams(text_tokens(resumed)) - _distinct_bigrams(text_tokens(first))
    return new_bigrams >= MIN_NEW_BIGRAMS


def _ended_by_itself(hypothesis: Hypothesis) -> bool:
    return not (hypothesis.looped or hypothesis.truncated)


def _distinct_bigrams(tokens: Sequence[Token]) -> int:
    return len(set(pairwise(token.id for token in tokens)))
