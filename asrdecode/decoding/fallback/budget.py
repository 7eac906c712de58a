"""The decoder steps that all of a clip's attempts may take together."""

from asrdecode.decoding.nbest import DecodeRequest

_BASE_STEPS = 10
_FEWEST_STEPS = 8  # that are worth a retry
_DENSE_SCRIPT = 8  # times the budget


class Budget:
    """Without a rate, it sets no bound."""

    def __init__(self, rate: float | None, seconds: float) -> None:
        self.total, self.spent = 0 if rate is None else _BASE_STEPS + round(rate * seconds), 0

    def allows_a_retry(self) -> bool:
        return not self.total or self.total - self.spent >= _FEWEST_STEPS

    def widen(self) -> None:
        """The budget is for runaways and retries, not for a script that needs many tokens."""
        self.total *= _DENSE_SCRIPT

    def bound(self, request: DecodeRequest, guarded: bool) -> DecodeRequest:
        """A loop must leave steps for a retry, unless a guard is there to stop the first search."""
        left = self.total - self.spent
        share = left if guarded and not self.spent else min(self.total // 2, left)
        return request._replace(limit=share - 1, budget=left - 1) if self.total else request
