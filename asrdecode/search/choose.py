"""Which algorithm serves a kind of model and a strategy."""

from typing import Any, Literal

from asrdecode.core.errors import InputError
from asrdecode.core.heads import (
    AttentionHead,
    CtcHead,
    Decoder,
    Encoded,
    TransducerHead,
)
from asrdecode.runtime.driver import Search
from asrdecode.scorers.scorer_set import ScorerSet
from asrdecode.search.autoregressive import AttentionBeam, AttentionRollout
from asrdecode.search.ctc import CtcBeam, CtcGreedy
from asrdecode.search.strategies import Beam, Sample, Strategy
from asrdecode.search.transducer import TransducerBeam, TransducerGreedy


def kind_of(network: type) -> Literal["ctc", "transducer", "attention"]:
    if issubclass(network, AttentionHead):
        return "attention"
    return "transducer" if issubclass(network, TransducerHead) else "ctc"


def check_strategy(network: type, strategy: Strategy) -> None:
    if isinstance(strategy, Sample) and not issubclass(network, AttentionHead):
        raise InputError(
            f"search=sample needs an attention model, which {network.__name__} is not; "
            "use search=greedy or search=beam"
        )
    if strategy.blank_penalty and issubclass(network, AttentionHead):
        raise InputError(
            f"search.blank_penalty needs a CTC or transducer model; {network.__name__} has no blank"
        )


def choose_search(
    network: object, encoded: Encoded, fusion: ScorerSet, strategy: Strategy
) -> Search[Any]:
    """`network` is the model itself, or for an attention model its decoder for this batch."""
    if isinstance(network, Decoder):
        if isinstance(strategy, Beam):
            return AttentionBeam(network, fusion, strategy)
        return AttentionRollout(network, fusion, strategy)
    if isinstance(network, TransducerHead):
        if isinstance(strategy, Beam):
            return TransducerBeam(network, encoded, fusion, strategy)
        return TransducerGreedy(network, encoded, fusion, strategy)
    assert isinstance(network, CtcHead)
    if isinstance(strategy, Beam):
        return CtcBeam(network, encoded, fusion, strategy)
    return CtcGreedy(network, encoded, fusion, strategy)
