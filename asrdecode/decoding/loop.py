"""The attempt loop: search a batch, ask the policies, and search again for those that ask."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from asrdecode.core.errors import InputError
from asrdecode.core.result import Attempt, Result
from asrdecode.decoding.batches import EncodedBatch, merge_batches
from asrdecode.decoding.request import Request, share_a_batch
from asrdecode.decoding.results import attempt_of, failed_attempt
from asrdecode.decoding.retries.base import Retry
from asrdecode.decoding.searcher import Searcher

_FEWEST_STEPS = 8  # that are worth a retry
_MOST_PROPOSALS = 100  # by one policy for one clip. More means that it never stops

Requests = Mapping[int, Request]  # by the row of the batch


class AttemptLoop:
    """Decodes one batch, and keeps the books: each row's attempts, and the steps that they took."""

    def __init__(
        self, searcher: Searcher, batch: EncodedBatch, policies: Sequence[Sequence[Retry]]
    ) -> None:
        """Each row has its own list of `policies`, since a group has its own copy of a `Memory`."""
        self.searcher, self.batch, self.policies = searcher, batch, policies
        self.attempts: list[list[Attempt]] = [[] for _ in batch.clips]
        # The latest other audio that a row has asked for, with the request that it was encoded for.
        self.other_audio: dict[int, tuple[Request, EncodedBatch]] = {}

    def run(self, requests: Sequence[Request]) -> list[Result]:
        """Give each row's result. There is a first request for each row."""
        kept = self._decide(dict(enumerate(requests)), len(self.policies[0]))
        return [self._result(row, kept[row]) for row in range(len(requests))]

    def _decide(self, requests: Requests, depth: int) -> dict[int, Attempt]:
        """Give the attempt that the last of the first `depth` policies keeps for each row.

        Each of its requests is first decided by the policies before it, in the same way.
        """
        if not depth or not requests:
            return self._search(requests)
        policies = {row: self.policies[row][depth - 1] for row in requests}
        shown: dict[int, list[Attempt]] = {row: [] for row in requests}
        pending = {row: policies[row].first(request) for row, request in requests.items()}
        while pending:
            final = {row: request for row, request in pending.items() if request.final}
            others = {row: request for row, request in pending.items() if not request.final}
            answers = self._search(final) | self._decide(others, depth - 1)
            for row, attempt in answers.items():
                policy, attempt = policies[row], _answering(pending.pop(row), attempt)
                if not attempt.result.error:
                    attempt = self._record(row, policy, policy.judge(attempt))
                shown[row].append(attempt)
                proposal = _proposal(policy, shown[row])
                if proposal and self._is_affordable(row, proposal):
                    pending[row] = proposal
        return {row: self._choose(row, policies[row], shown[row]) for row in requests}

    def _choose(self, row: int, policy: Retry, attempts: Sequence[Attempt]) -> Attempt:
        if attempts[0].result.error:
            return attempts[0]
        sound = [attempt for attempt in attempts if not attempt.result.error]
        return self._record(row, policy, policy.choose(sound))

    def _record(self, row: int, policy: Retry, attempt: Attempt) -> Attempt:
        """Write a policy's verdict into the books. A merged attempt has no entry of its own."""
        if not isinstance(attempt, Attempt) or not attempt.sources:
            raise InputError(
                f"{type(policy).__name__} must give back an attempt that it was shown, or a copy "
                f"of one, and not {attempt!r}"
            )
        if len(attempt.sources) == 1:
            [index] = attempt.sources
            self.attempts[row][index] = _with_request(attempt, self.attempts[row][index].request)
        return attempt

    def _result(self, row: int, kept: Attempt) -> Result:
        attempts = enumerate(self.attempts[row])
        marked = (replace(attempt, kept=index in kept.sources) for index, attempt in attempts)
        return replace(kept.result, attempts=tuple(marked))

    # The budget

    def _steps_spent(self, row: int, request: Request) -> int:
        attempts = self.attempts[row]
        return sum(attempt.steps for attempt in attempts if attempt.request.clip is request.clip)

    def _is_affordable(self, row: int, request: Request) -> bool:
        if request.budget is None:
            return True
        steps_left = request.budget - self._steps_spent(row, request)
        limit = self._limited(row, request).limit or 0
        return steps_left >= _FEWEST_STEPS and limit > len(request.prefix)

    def _limited(self, row: int, request: Request) -> Request:
        """Give the request with the limit that its budget leaves.

        One search gets half the budget, so that a loop leaves steps for a retry. The first may have
        it all if a guard is there to stop it.
        """
        if request.budget is None:
            return request
        spent = self._steps_spent(row, request)
        steps = request.budget - spent
        if spent or not request.guard:
            steps = min(steps, request.budget // 2)
        tokens = steps - 1  # one step ends the text
        return replace(request, limit=min(tokens, request.limit or tokens))

    # The searches

    def _search(self, requests: Requests) -> dict[int, Attempt]:
        """Search each request once, in as few batches as their settings allow."""
        requests = {row: self._limited(row, request) for row, request in requests.items()}
        errors = self._encode_other_audio(requests)
        answers = {row: failed_attempt(requests[row], error) for row, error in errors.items()}
        while waiting := [row for row in requests if row not in answers]:
            rows = [row for row in waiting if share_a_batch(requests[row], requests[waiting[0]])]
            together = [requests[row] for row in rows]
            outputs = self.searcher.run(self._frames(rows, requests).encoded, together)
            for row, output in zip(rows, outputs, strict=True):
                answers[row] = attempt_of(output, self.searcher.model)
        for row in requests:
            answers[row] = replace(answers[row], sources=(len(self.attempts[row]),))
            self.attempts[row].append(answers[row])
        return answers

    def _is_own_audio(self, row: int, request: Request) -> bool:
        return request.clip is self.batch.clips[row] and not request.encoder

    def _is_encoded(self, row: int, request: Request) -> bool:
        if row in self.other_audio:
            latest, _ = self.other_audio[row]
            if request.clip is latest.clip and request.encoder is latest.encoder:
                return True
        return self._is_own_audio(row, request)

    def _encode_other_audio(self, requests: Requests) -> dict[int, Result]:
        """Encode the audio that is not the batch's own, and give the failures by row."""
        errors: dict[int, Result] = {}
        clips_by_encoder = defaultdict(list)
        for row, request in requests.items():
            if not self._is_encoded(row, request):
                clips_by_encoder[request.encoder].append(replace(request.clip, index=row))
        for encoder, clips in clips_by_encoder.items():
            for batch in self.searcher.encode_again(encoder, clips, errors.__setitem__):
                for place, row in enumerate(batch.indices):
                    self.other_audio[row] = requests[row], batch.select([place])
        return errors

    def _frames(self, rows: Sequence[int], requests: Requests) -> EncodedBatch:
        is_own = {row: self._is_own_audio(row, requests[row]) for row in rows}
        if all(is_own.values()):
            return self.batch.select(rows)
        return merge_batches(
            [self.batch.select([row]) if is_own[row] else self.other_audio[row][1] for row in rows]
        )


def _answering(request: Request, attempt: Attempt) -> Attempt:
    """Give the attempt as the answer to a policy's request, whatever earlier policies made of that.

    The language that the model detected stays, so that a retry need not find it again.
    """
    if attempt.result.language and attempt.result.language != request.prompt.language:
        request = replace(request, prompt=request.prompt._replace(language=attempt.result.language))
    return _with_request(attempt, request)


def _with_request(attempt: Attempt, request: Request) -> Attempt:
    return attempt if attempt.request is request else replace(attempt, request=request)


def _proposal(policy: Retry, attempts: Sequence[Attempt]) -> Request | None:
    """Ask a policy what to try next, and check its answer. A failed clip is not retried."""
    if attempts[0].result.error:
        return None
    proposal = policy.propose(attempts)
    name = f"{type(policy).__name__}.propose"
    if not isinstance(proposal, Request | None):
        raise InputError(f"{name} must give a Request or None, not {proposal!r}")
    if proposal and len(attempts) > _MOST_PROPOSALS:
        raise InputError(f"{name} still asks after {_MOST_PROPOSALS} attempts; it must give None")
    if proposal and proposal.reason == attempts[0].request.reason:
        return replace(proposal, reason=type(policy).__name__)
    return proposal
