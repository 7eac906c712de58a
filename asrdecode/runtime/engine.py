"""Choosing how a search's steps run: compiled, as tensor calls, or from CUDA graphs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from asrdecode.core.devices import can_sync_with_host
from asrdecode.core.errors import InputError
from asrdecode.guards.audio import AudioGuard
from asrdecode.runtime.driver import drive
from asrdecode.runtime.graphs import Graphs
from asrdecode.scorers.automata import TextAutomaton
from asrdecode.scorers.constraints import TranscriptConstraint
from asrdecode.scorers.hotwords.graph import HotwordGraph
from asrdecode.scorers.hotwords.walks import Walk
from asrdecode.scorers.length import LengthBonus
from asrdecode.scorers.ngram.token_scorer import TokenNgram
from asrdecode.scorers.ngram.word_scorer import WordNgram
from asrdecode.scorers.speech import SpeechBonus
from asrdecode.search.backtrace import Trellis
from asrdecode.search.base import Search
from asrdecode.search.ctc import CtcBeam
from asrdecode.search.transducer import TransducerBeam

# The module whose `drive` stands in for each search. A subclass may do anything, and has none.
_COMPILED = {CtcBeam: "ctc_driver", TransducerBeam: "transducer_driver"}
_STREAMED = (CtcBeam,)
_AUTOMATA = (TextAutomaton, TranscriptConstraint)
_ONE_OF_EACH = (TextAutomaton, HotwordGraph, WordNgram, TokenNgram, SpeechBonus, AudioGuard)


@dataclass
class Engine:
    graphs: Graphs | None = None
    used: Counter[str] = field(default_factory=Counter)  # batches, by how they were searched

    def drive(
        self, search: Any, state: Any = None, finished: Callable[[int, Any], None] | None = None
    ) -> list[Trellis]:
        """As `driver.drive`. A stream's search holds the one that takes its steps."""
        inner = getattr(search, "search", search)
        wanted = getattr(inner.strategy, "compiled", False)
        obstacle = wanted is False or _obstacle(inner, inner is not search)
        if wanted and obstacle:
            raise InputError(f"search.compiled=true, but the compiled search {obstacle}")
        if not obstacle:
            self.used["compiled"] += 1
            driver = import_module(f"asrdecode.runtime.compiled.{_COMPILED[type(inner)]}")
            return driver.drive(search, state, finished)
        if self.graphs and state is None and not can_sync_with_host(inner.device):
            self.used["cuda_graphs"] += 1
            return self.graphs.drive(search)
        self.used["tensors"] += 1
        return drive(search, state, finished)

    @property
    def setup_s(self) -> float:
        """The time that has gone into capturing graphs, which is no part of searching."""
        return self.graphs.capture_s if self.graphs else 0.0


def _obstacle(search: Search, streams: bool) -> str | None:
    """Why the compiled search cannot serve, as the rest of a sentence about it."""
    if type(search) not in (_STREAMED if streams else _COMPILED):
        return f"has no counterpart of {type(search).__name__}{' in a stream' * streams}"
    if not can_sync_with_host(search.device):
        return "runs only on a CPU"
    if search.strategy.has_own_pruning:
        return "cannot call a strategy's own prune"
    kinds = [type(member.owner) for member in search.scorers.members]
    kinds = [TextAutomaton if kind in _AUTOMATA else kind for kind in kinds]
    for kind, state in zip(kinds, search.scorers.initial, strict=True):
        if kind is not LengthBonus and (kind not in _ONE_OF_EACH or kinds.count(kind) > 1):
            return f"cannot call {'two of ' * (kind in _ONE_OF_EACH)}{kind.__name__}"
        if kind is HotwordGraph and any(type(walk) is not Walk for walk in state):
            return "has no hotwords.bounded"
    return None
