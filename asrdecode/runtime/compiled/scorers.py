"""The built-in scorers as one, as `ScorerSet` is for tensors.

A node holds the scorers' states after one text. Few tokens ever come near the beam, so a node
starts with only an upper bound on each token's gain, and works a gain out when it is asked for.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from asrdecode.runtime.compiled import automata, hotwords, ngram, word_lm
from asrdecode.runtime.compiled.kernels import NONE, fill, highest, inlined, kernel, total, view
from asrdecode.scorers.automata import TextAutomaton
from asrdecode.scorers.hotwords.graph import HotwordGraph
from asrdecode.scorers.length import LengthBonus
from asrdecode.scorers.ngram.token_scorer import TokenNgram
from asrdecode.scorers.ngram.word_scorer import WordNgram
from asrdecode.scorers.scorer_set import ScorerSet, States

FIRST_LIST, SECOND_LIST, WORDS, TOKENS, AUTOMATON = range(5)
KEY, CLOSING = -2, -1  # in a token's outcome, after each part's gain
_ROUNDING = 1e-4  # by which a bound is raised


class Scorers(NamedTuple):
    first_list: hotwords.Graph
    second_list: hotwords.Graph
    words: word_lm.WordLm
    tokens: ngram.TokenLm
    automaton: automata.Automaton
    part: np.ndarray  # of the score, for each of those five, or NONE if it is absent
    weight: np.ndarray  # of each
    offset: np.ndarray  # where each one's state starts in a node's, and where the last ends
    flat: np.ndarray  # [parts], what every token gains


class Nodes(NamedTuple):
    """The last one is scratch."""

    states: np.ndarray  # [nodes, size], as float64, which holds the integers exactly
    gain: np.ndarray  # [nodes, vocab], the sum over all parts, or a bound on it
    highest: np.ndarray  # [nodes], a bound on all its tokens' gains
    known: np.ndarray  # [nodes, vocab], whether a token's gain and outcome are worked out
    outcome: np.ndarray  # [nodes, vocab, parts + 2]. Blank's is that of writing nothing

    @classmethod
    def of(cls, count: int, vocab: int, scorers: Scorers) -> "Nodes":
        shape = count + 1, vocab
        states, gain = np.zeros((count + 1, scorers.offset[-1])), np.empty(shape, np.float32)
        outcome = np.empty((*shape, len(scorers.flat) + 2))
        return cls(states, gain, gain[:, 0].copy(), np.empty(shape, bool), outcome)


def compile_scorers(scorers: ScorerSet, states: States, rows: int) -> tuple[Scorers, np.ndarray]:
    """The tables, and the states as an array with a row for each hypothesis."""
    tables: list[Any] = [*[hotwords.NO_GRAPH] * 2, word_lm.NO_WORD_LM, ngram.NO_TOKEN_LM]
    tables.append(automata.NO_AUTOMATON)
    columns: list[list[Tensor]] = [[] for _ in tables]
    part, weight, flat = np.full(5, NONE), np.ones(5), np.zeros(len(scorers.parts), np.float32)
    for at, (member, state) in enumerate(zip(scorers.scorers, states, strict=False)):
        scorer = member.owner
        if type(scorer) is LengthBonus:
            flat[at] = member.weight
        elif type(scorer) is HotwordGraph:
            for own, walk in enumerate(state):
                tables[own], columns[own] = hotwords.graph_of(walk.tables), hotwords.as_rows(walk)
                part[own] = at
        elif type(scorer) is WordNgram:
            tables[WORDS], columns[WORDS] = word_lm.word_lm_of(scorer), word_lm.as_rows(state)
            part[WORDS], weight[WORDS] = at, member.weight
        elif type(scorer) is TokenNgram:
            tables[TOKENS], columns[TOKENS] = ngram.token_lm_of(scorer), [state.context]
            part[TOKENS], weight[TOKENS] = at, member.weight
        elif isinstance(scorer, TextAutomaton):
            tables[AUTOMATON], columns[AUTOMATON] = automata.automaton_of(scorer), [state[:, None]]
            part[AUTOMATON] = at
    offset = np.cumsum([0, *(sum(x.shape[1] for x in own) for own in columns)])
    packed = np.hstack([np.zeros((rows, 0)), *(x.numpy() for own in columns for x in own)])
    return Scorers._make((*tables, part, weight, offset, flat)), packed


def as_tensors(scorers: ScorerSet, like: States, compiled: Scorers, packed: np.ndarray) -> States:
    """The way back, for a stream's next chunk."""
    rows, states = torch.from_numpy(packed).split(np.diff(compiled.offset).tolist(), 1), [*like]
    for at, scorer in enumerate(member.owner for member in scorers.scorers):
        if type(scorer) is HotwordGraph:
            states[at] = tuple(map(hotwords.from_rows, like[at], rows))
        elif type(scorer) is WordNgram:
            states[at] = word_lm.from_rows(scorer, rows[WORDS])
        elif type(scorer) is TokenNgram:
            states[at] = scorer.state(rows[TOKENS].long())
        elif isinstance(scorer, TextAutomaton):
            states[at] = rows[AUTOMATON][:, 0].long()
    return tuple(states)


@view
def _own(scorers: Scorers, state: np.ndarray, which: int) -> np.ndarray:
    return state[scorers.offset[which] : scorers.offset[which + 1]]


@inlined
def advance(scorers: Scorers, nodes: Nodes, node: int, token: int, target: int) -> None:
    """Write the states after `token` into the node `target`, and note the token's outcome."""
    old, new, outcome = nodes.states[node], nodes.states[target], nodes.outcome[node, token]
    gain = np.float32(0)
    for at in range(len(scorers.flat)):
        outcome[at] = scorers.flat[at]
        gain += scorers.flat[at]
    for which in range(5):
        if scorers.part[which] == NONE:
            continue
        before, after = _own(scorers, old, which), _own(scorers, new, which)
        if which == WORDS:
            own = word_lm.advance(scorers.words, before, token, after)
        elif which == TOKENS:
            own = ngram.advance(scorers.tokens, before, token, after)
        elif which == AUTOMATON:
            own = automata.advance(scorers.automaton, before, token, after)
        elif which == FIRST_LIST:
            own = hotwords.advance(scorers.first_list, before, token, after)
        else:
            own = hotwords.advance(scorers.second_list, before, token, after)
        outcome[scorers.part[which]] += scorers.weight[which] * own
        gain += np.float32(scorers.weight[which] * own)
    nodes.gain[node, token], nodes.known[node, token] = gain, True
    _note_keys(scorers, new, outcome)


@inlined
def _note_keys(scorers: Scorers, state: np.ndarray, outcome: np.ndarray) -> None:
    key = closing = 0.0
    if scorers.part[FIRST_LIST] != NONE:
        own = _own(scorers, state, FIRST_LIST)
        key, closing = own[hotwords.STATE], hotwords.close(scorers.first_list, own)
    if scorers.part[SECOND_LIST] != NONE:
        own = _own(scorers, state, SECOND_LIST)
        key = key * len(scorers.second_list.root) + own[hotwords.STATE]
        closing += hotwords.close(scorers.second_list, own)
    if scorers.part[AUTOMATON] != NONE:
        place = int(state[scorers.offset[AUTOMATON]])
        key = key * len(scorers.automaton.first) + place
        closing += automata.close(scorers.automaton, place)
    outcome[KEY], outcome[CLOSING] = key, closing


@inlined
def has_keys(scorers: Scorers) -> bool:
    return scorers.part[FIRST_LIST] != NONE or scorers.part[AUTOMATON] != NONE


@inlined
def work_out(scorers: Scorers, nodes: Nodes, node: int, token: int) -> None:
    if not nodes.known[node, token]:
        advance(scorers, nodes, node, token, len(nodes.states) - 1)


@inlined
def open_node(scorers: Scorers, nodes: Nodes, node: int, blank: int) -> None:
    """Forget the node's gains, and bound those of the states that it now holds."""
    state, bounds, part = nodes.states[node], nodes.gain[node], scorers.part
    fill(bounds, total(scorers.flat) + _ROUNDING)
    if part[AUTOMATON] != NONE:
        place = int(state[scorers.offset[AUTOMATON]])
        automata.mask(scorers.automaton, place, bounds, nodes.known[node])
    fill(nodes.known[node], False)
    if part[FIRST_LIST] != NONE:
        hotwords.add_bounds(scorers.first_list, _own(scorers, state, FIRST_LIST), bounds)
    if part[SECOND_LIST] != NONE:
        hotwords.add_bounds(scorers.second_list, _own(scorers, state, SECOND_LIST), bounds)
    if part[WORDS] != NONE:
        own, scratch = _own(scorers, state, WORDS), _own(scorers, nodes.states[-1], WORDS)
        word_lm.add_bounds(scorers.words, own, scorers.weight[WORDS], bounds, scratch)
    for token in range(len(scorers.tokens.bounds)):
        bounds[token] += np.float32(scorers.weight[TOKENS]) * scorers.tokens.bounds[token]
    nodes.highest[node], nodes.known[node, blank] = highest(bounds), True
    fill(nodes.outcome[node, blank], 0)
    _note_keys(scorers, state, nodes.outcome[node, blank])


@kernel
def load(scorers: Scorers, nodes: Nodes, node: int, blank: int) -> None:
    """Open a node whose states have come from tensors."""
    if scorers.part[WORDS] != NONE:
        word_lm.enter(scorers.words, _own(scorers, nodes.states[node], WORDS))
    open_node(scorers, nodes, node, blank)


@kernel
def close(scorers: Scorers, nodes: Nodes, node: int, parts: np.ndarray) -> None:
    """Add the weighted final scores to `parts`."""
    state, scratch, part = nodes.states[node], nodes.states[-1], scorers.part
    if part[FIRST_LIST] != NONE:
        parts[part[FIRST_LIST]] += hotwords.close(scorers.first_list, _own(scorers, state, 0))
    if part[SECOND_LIST] != NONE:
        parts[part[SECOND_LIST]] += hotwords.close(scorers.second_list, _own(scorers, state, 1))
    if part[AUTOMATON] != NONE:
        place = int(state[scorers.offset[AUTOMATON]])
        parts[part[AUTOMATON]] += automata.close(scorers.automaton, place)
    if part[WORDS] != NONE:
        own, spare = _own(scorers, state, WORDS), _own(scorers, scratch, WORDS)
        parts[part[WORDS]] += scorers.weight[WORDS] * word_lm.close(scorers.words, own, spare)
    if part[TOKENS] != NONE:
        own, spare = _own(scorers, state, TOKENS), _own(scorers, scratch, TOKENS)
        parts[part[TOKENS]] += scorers.weight[TOKENS] * ngram.close(scorers.tokens, own, spare)
