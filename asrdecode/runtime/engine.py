"""Choosing how a search's steps run: compiled, as tensor calls, or from CUDA graphs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

from asrdecode.core.devices import can_sync_with_host, tf32_only_if_asked
from asrdecode.core.errors import InputError, log
from asrdecode.guards.audio import AudioGuard
from asrdecode.guards.resume import ResumeGuard
from asrdecode.runtime.driver import drive
from asrdecode.runtime.graphs import Graphs
from asrdecode.scorers import constraints
from asrdecode.scorers.automata import TextAutomaton
from asrdecode.scorers.hotwords.graph import HotwordGraph
from asrdecode.scorers.language import TokenBias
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
# The kernels have room for one part of each of these classes, and for any length bonuses.
_ONE_OF_EACH = (
    TextAutomaton,
    HotwordGraph,
    WordNgram,
    TokenNgram,
    SpeechBonus,
    TokenBias,
    AudioGuard,
)

_log_once = cache(log.info)


@dataclass
class Engine:
    """Runs each search in the fastest way that can serve it."""

    graphs: Graphs | None = None
    used: Counter[str] = field(default_factory=Counter)  # batches, by how they were searched

    @tf32_only_if_asked()
    def drive(
        self, search: Any, state: Any = None, finished: Callable[[int, Any], None] | None = None
    ) -> list[Trellis]:
        """Run a search, as `driver.drive` does. A stream's holds the one that takes its steps."""
        inner = getattr(search, "search", search)
        if _runs_compiled(inner, streams=inner is not search):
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


def _runs_compiled(search: Search, streams: bool) -> bool:
    """Decide whether the kernels run this search, and tell the user if a part of theirs bars it."""
    wanted = getattr(search.strategy, "compiled", False)
    if wanted is False:
        return False
    twins = _STREAMED if streams else tuple(_COMPILED)
    on_cpu = can_sync_with_host(search.device)
    if type(search) not in twins:
        where = " in a stream" if streams else ""
        obstacles = [f"has no counterpart of {type(search).__name__}{where}"]
    elif not on_cpu:
        obstacles = ["runs only on a CPU"]
    else:
        obstacles = _parts_without_kernels(search)
    if wanted and obstacles:
        raise InputError(f"search.compiled=true, but the compiled search {obstacles[0]}")
    if obstacles and on_cpu and isinstance(search, twins) and not _is_constrained(search):
        for obstacle in obstacles:
            _log_once(f"the compiled search {obstacle}, so the slower tensor step runs")
    return not obstacles


def _parts_without_kernels(search: Search) -> list[str]:
    """Say which parts the compiled search cannot call, each as the rest of a sentence about it."""
    obstacles = []
    if search.strategy.has_own_pruning:
        obstacles.append(f"cannot call {type(search.strategy).__name__}.prune")
    classes = Counter(type(member.owner) for member in search.scorers.members)
    classes[TextAutomaton] += classes.pop(constraints.TranscriptConstraint, 0)
    for part_class, count in classes.items():
        if part_class not in (*_ONE_OF_EACH, LengthBonus):
            obstacles.append(f"cannot call {part_class.__name__}")
        elif part_class in _ONE_OF_EACH and count > 1:
            obstacles.append(f"cannot call two of {part_class.__name__}")
    return obstacles


def _is_constrained(search: Search) -> bool:
    """Whether a retry or an alignment has added a constraint, which the user did not choose."""
    parts = (member.owner for member in search.scorers.members)
    return any(
        type(part).__module__ == constraints.__name__ or type(part) is ResumeGuard for part in parts
    )
