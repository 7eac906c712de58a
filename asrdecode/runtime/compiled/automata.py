"""`scorers/automata.TextAutomaton`, for one hypothesis. Its state is one number."""

from typing import NamedTuple

import numpy as np

from asrdecode.runtime.compiled.kernels import NEG_INF, fill, first_from, inlined, kernel
from asrdecode.scorers.automata import OFF, TextAutomaton


class Automaton(NamedTuple):
    """The fields of `TextAutomaton` and of its arcs."""

    first: np.ndarray
    fan_out: np.ndarray
    arc_spelling: np.ndarray
    target: np.ndarray
    spelling: np.ndarray
    gain: np.ndarray
    final: np.ndarray


NO_AUTOMATON = Automaton._make((*np.zeros((5, 0), np.int64), *np.zeros((2, 0), np.float32)))


def automaton_of(scorer: TextAutomaton) -> Automaton:
    arcs = scorer.arcs.first, scorer.arcs.count, scorer.arcs.token, scorer.target
    tensors = *arcs, scorer.spelling, scorer.gain, scorer.final
    return Automaton._make(tensor.numpy() for tensor in tensors)


@kernel
def mask(automaton: Automaton, state: int, bounds: np.ndarray, allowed: np.ndarray) -> None:
    """Set the bounds of the tokens that `state` bars to -inf. `allowed` is scratch."""
    fill(allowed, False)
    for arc in range(automaton.first[state], automaton.first[state] + automaton.fan_out[state]):
        allowed[automaton.arc_spelling[arc]] = True
    for token in range(len(bounds)):
        if not allowed[automaton.spelling[token]]:
            bounds[token] = NEG_INF


@kernel
def advance(
    automaton: Automaton, old: np.ndarray, token: int, new: np.ndarray
) -> float | np.float32:
    """Write the state after `token` into `new`, and give the token's gain."""
    first, spelling = automaton.first[int(old[0])], automaton.spelling[token]
    end = first + automaton.fan_out[int(old[0])]
    arc = first_from(automaton.arc_spelling, first, end, spelling)
    new[0] = automaton.target[arc] if arc < end and automaton.arc_spelling[arc] == spelling else OFF
    return NEG_INF if new[0] == OFF else automaton.gain[arc]


@inlined
def close(automaton: Automaton, state: int) -> float | np.float32:
    return automaton.final[state]
