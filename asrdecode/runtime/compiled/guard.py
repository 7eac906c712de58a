"""`guards/audio.AudioGuard`, for one hypothesis of a transducer."""

from typing import NamedTuple

import numpy as np
import torch

from asrdecode.guards.audio import LONGEST_BLOCK, RUNAWAY_SECONDS
from asrdecode.guards.pace import GRACE_SECONDS, least_by_token
from asrdecode.guards.repeats import COPIES, NOTHING, SPAN, echoes_needed
from asrdecode.runtime.compiled.kernels import inlined
from asrdecode.scorers.scorer_set import ScorerSet


class Watch(NamedTuple):
    """The guard's tables, and the tail of each node's text. Without a guard, `least` is empty."""

    least: np.ndarray  # [vocab], seconds
    needed: np.ndarray  # [blocks]
    duration: np.ndarray  # [batch]
    history: np.ndarray  # [nodes, blocks]
    echoed: np.ndarray  # [nodes, blocks]
    repeats: np.ndarray  # [nodes]

    @classmethod
    def of(cls, scorers: ScorerSet, nodes: int) -> "Watch":
        batch, blocks = scorers.batch, LONGEST_BLOCK if scorers.guard else 0
        least = np.array(least_by_token(batch.vocabulary) if scorers.guard else [], np.float32)
        needed = echoes_needed(LONGEST_BLOCK, COPIES, SPAN, torch.device("cpu")).numpy()
        tails = np.full((nodes, blocks), NOTHING), np.zeros((nodes, blocks), np.int64)
        return cls(
            least, needed, np.array(batch.seconds, np.float32), *tails, np.zeros(nodes, bool)
        )


@inlined
def extend_tail(watch: Watch, node: int, token: int, target: int) -> None:
    """Write the tail after `token` into the node `target`, and note whether it repeats."""
    repeats = False
    for block in range(watch.history.shape[1]):
        echoed = watch.echoed[node, block] + 1 if watch.history[node, block] == token else 0
        watch.history[target, block] = watch.history[node, block - 1] if block else token
        watch.echoed[target, block] = echoed
        repeats |= echoed >= watch.needed[block]
    watch.repeats[target] = repeats


@inlined
def after(watch: Watch, clock: float, token: int, seconds: float) -> tuple[float, float]:
    """Give the clock after a token, and how late that is."""
    clock = max(clock, np.float32(seconds)) + watch.least[token]
    return clock, clock - np.float32(seconds + GRACE_SECONDS)


@inlined
def stops(watch: Watch, utterance: int, node: int, late: float) -> bool:
    """Whether the guard stops a hypothesis that is so late."""
    if not len(watch.least):
        return False
    return late > (
        GRACE_SECONDS if watch.repeats[node] else watch.duration[utterance] + RUNAWAY_SECONDS
    )
