"""The weights that every language model has, and their defaults."""

from dataclasses import asdict, dataclass, fields
from typing import Any, Generic, NoReturn, TypeVar

from asrdecode.core.errors import InputError, check_number
from asrdecode.core.heads import require_kind
from asrdecode.scorers.base import Batch, Scorer, Setup
from asrdecode.scorers.defaults import with_defaults

Number = TypeVar("Number", float, float | None)


@dataclass(frozen=True)
class Weights(Generic[Number]):
    """An LM's weights. A transcript gains `weight` times

        log P + insertion_bonus * length - unknown_penalty * unknown - ilm_weight * log P_internal

    So the other three keep their balance with the LM when `weight` changes.
    """

    weight: Number
    insertion_bonus: Number
    unknown_penalty: Number
    ilm_weight: Number

    def __str__(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in asdict(self).items())


_NAMES = [field.name for field in fields(Weights)]


class NeedsBeam(InputError):
    """An LM can only choose among hypotheses, and the search holds one."""


class LanguageModel(Scorer[Any]):
    """An LM as the user states it. `prepare` makes the scorer that serves a model."""

    def __init__(self, weights: Weights[float | None]) -> None:
        self.weight = weights.weight  # type: ignore[assignment]
        self.insertion_bonus, self.ilm_weight = weights.insertion_bonus, weights.ilm_weight
        self.unknown_penalty = weights.unknown_penalty
        self._check()

    def _check(self) -> None:
        for name in _NAMES:
            low = -1000 if name == "insertion_bonus" else 0
            check_number(f"lm.{name}", getattr(self, name), low, 1000, or_none=True)

    def start(self, batch: Batch) -> NoReturn:
        """Raise a `TypeError`, since only the scorer that `prepare` gives can search."""
        raise TypeError(f"{type(self).__name__} scores through the result of its `prepare`")

    def weights_for(self, setup: Setup, key: str) -> Weights[float]:
        """Fill in the model's defaults, named `key`, `key_insertion_bonus` and so on."""
        if self.ilm_weight:
            require_kind("lm.ilm_weight", ["transducer"], setup.model or setup.head)
        self._check()
        settings = with_defaults(self, setup, key, _NAMES)
        return Weights(**{name: float(value) for name, value in settings.items()})
