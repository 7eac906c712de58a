"""The interfaces of a retry policy, and of one that has a memory."""

from collections.abc import Sequence
from typing import ClassVar

from asrdecode.core.heads import ALL_KINDS
from asrdecode.core.hypothesis import Token
from asrdecode.core.result import Attempt, Result
from asrdecode.decoding.request import Request
from asrdecode.scorers.base import Setup


class Retry:
    """A policy that decides whether a clip is searched again, how, and which attempt is kept.

    Subclass it, define `propose`, and list it among a recogniser's `retries`. It is shown one
    clip's attempts: first what the policies before it have kept, and then an attempt for each of
    its own requests. Those go through the earlier policies too, so a retry is guarded against
    loops and skipped speech as the first search is. A policy keeps no state between calls,
    unless it is a `Memory`.

    Examples:
        >>> from dataclasses import replace
        >>> class SecondOpinion(asrdecode.Retry):
        ...     def propose(self, attempts):
        ...         if len(attempts) == 1:
        ...             return replace(attempts[0].request, search=asrdecode.Beam(), reason="beam")
        ...
        ...     def choose(self, attempts):
        ...         return max(attempts, key=lambda attempt: attempt.lead_over(attempts[0]))
        >>> recognizer = asrdecode.Recognizer(model, asrdecode.Greedy(), retries=[SecondOpinion()])
        >>> [attempt.reason for attempt in recognizer.transcribe("call.wav").attempts][:2]
        ['first', 'beam']
    """

    kinds: ClassVar[tuple[str, ...]] = ALL_KINDS
    """The kinds of model that it works with."""

    def prepare(self, setup: Setup) -> "Retry":
        """Give the policy that serves `setup`, as `Scorer.prepare` does for a scorer."""
        return self

    def first(self, request: Request) -> Request:
        """Give the request for a clip's first attempt. The default is the recogniser's own."""
        return request

    def judge(self, attempt: Attempt) -> Attempt:
        """Give a new attempt with this policy's verdict, such as its `faults`, before `propose`."""
        return attempt

    def propose(self, attempts: Sequence[Attempt]) -> Request | None:
        """Give what to try next, or None to stop. The budget may stop it sooner."""
        return None

    def choose(self, attempts: Sequence[Attempt]) -> Attempt:
        """Give the attempt to keep, with another `result` if you like. The default is the last.

        It is not shown an attempt that failed, as where the scorers barred every transcript.
        """
        return attempts[-1]


class Memory(Retry):
    """A policy that keeps a state for a group, and is told each of the group's results.

    A group is the rows with one value of the recogniser's `group_by`, or the pieces of one
    recording. Its clips are decoded in their order. Each group gets a new copy of the prepared
    policy, so keep the state in attributes, and set them in `start`.

    Examples:
        >>> from dataclasses import replace
        >>> class KeepLanguage(asrdecode.Memory):
        ...     def start(self):
        ...         self.language = None
        ...
        ...     def first(self, request):
        ...         language = request.prompt.language or self.language
        ...         return replace(request, prompt=request.prompt._replace(language=language))
        ...
        ...     def remember(self, result):
        ...         self.language = self.language or result.language
        >>> clips = [asrdecode.Utterance(name, "call.wav", speaker="ann") for name in "ab"]
        >>> recognizer = asrdecode.Recognizer(whisper, retries=[KeepLanguage()], group_by="speaker")
        >>> first, second = recognizer.transcribe_all(clips)
    """

    def start(self) -> None:
        """Set the state with which a group begins."""

    def remember(self, result: Result) -> None:
        """Take in the final result of the clip or piece that was just decoded."""


def text_tokens(attempt: Attempt) -> list[Token]:
    """Give the tokens of an attempt's best transcript, without timestamps."""
    return [token for token in attempt.result.nbest[0].tokens if token.text]
