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
from asrdecode.scorers.language import TokenBias
from asrdecode.scorers.length import LengthBonus
from asrdecode.scorers.ngram.token_scorer import TokenNgram
from asrdecode.scorers.ngram.word_scorer import WordNgram
from asrdecode.scorers.scorer_set import ScorerSet, States

FIRST_LIST, SECOND_LIST, WORDS, TOKENS, AUTOMATON, BIAS = range(6)
KEY, CLOSING = -2, -1  # in a token's outcome, after each part's gain
_ROUNDING = 1e-4  # by which a bound is raised


class Scorers(NamedTuple):
    """The tables of the five scorers with a state that the kernels have room for, and a bias."""

    first_list: hotwords.Graph
    second_list: hotwords.Graph
    words: word_lm.WordLm
    tokens: ngram.TokenLm
    automaton: automata.Automaton
    part: np.ndarray  # of the score, for each of those six, or NONE if it is absent
    weight: np.ndarray  # of each
    offset: np.ndarray  # where each one's state starts in a node's, and where the last ends
    flat: np.ndarray  # [parts], what every token gains
    bias: np.ndarray  # [vocab], what each token gains beyond that. It is empty without a bias


class Nodes(NamedTuple):
    """The scorers' states and gains for many texts. The last node is scratch."""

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
    """Give the scorers' tables, and their states as an array with a row for each hypothesis."""
    tables: list[Any] = [*[hotwords.NO_GRAPH] * 2, word_lm.NO_WORD_LM, ngram.NO_TOKEN_LM]
    tables.append(automata.NO_AUTOMATON)
    columns: list[list[Tensor]] = [[] for _ in tables]
    part, weight, flat = np.full(6, NONE), np.ones(5), np.zeros(len(scorers.parts), np.float32)
    bias = np.zeros(0, np.float32)
    for index, (member, state) in enumerate(zip(scorers.scorers, states, strict=False)):
        scorer = member.owner
        if type(scorer) is LengthBonus:
            flat[index] = member.weight
        elif type(scorer) is TokenBias:
            bias, part[BIAS] = scorer.bias.numpy(), index
        elif type(scorer) is HotwordGraph:
            for which, walk in zip((FIRST_LIST, SECOND_LIST), state, strict=False):
                tables[which], part[which] = hotwords.graph_of(walk.tables), index
                columns[which] = hotwords.as_rows(walk)
        elif type(scorer) is WordNgram:
            tables[WORDS], columns[WORDS] = word_lm.word_lm_of(scorer), word_lm.as_rows(state)
            part[WORDS], weight[WORDS] = index, member.weight
        elif type(scorer) is TokenNgram:
            tables[TOKENS], columns[TOKENS] = ngram.token_lm_of(scorer), [state.context]
            part[TOKENS], weight[TOKENS] = index, member.weight
        elif isinstance(scorer, TextAutomaton):
            tables[AUTOMATON], columns[AUTOMATON] = automata.automaton_of(scorer), [state[:, None]]
            part[AUTOMATON] = index
    offset = np.cumsum([0, *(sum(block.shape[1] for block in blocks) for blocks in columns)])
    packed = np.hstack(
        [np.zeros((rows, 0)), *(block.numpy() for blocks in columns for block in blocks)]
    )
    return Scorers._make((*tables, part, weight, offset, flat, bias)), packed


def as_tensors(scorers: ScorerSet, like: States, compiled: Scorers, packed: np.ndarray) -> States:
    """Turn packed states back into the scorers' own, for a stream's next chunk."""
    rows, states = torch.from_numpy(packed).split(np.diff(compiled.offset).tolist(), 1), [*like]
    for index, scorer in enumerate(member.owner for member in scorers.scorers):
        if type(scorer) is HotwordGraph:
            states[index] = tuple(map(hotwords.from_rows, like[index], rows))
        elif type(scorer) is WordNgram:
            states[index] = word_lm.from_rows(scorer, rows[WORDS])
        elif type(scorer) is TokenNgram:
            states[index] = scorer.state(rows[TOKENS].long())
        elif isinstance(scorer, TextAutomaton):
            states[index] = rows[AUTOMATON][:, 0].long()
    return tuple(states)


@view
def _state_of(scorers: Scorers, state: np.ndarray, which: int) -> np.ndarray:
    """View one scorer's share of a node's states."""
    return state[scorers.offset[which] : scorers.offset[which + 1]]


@inlined
def advance(scorers: Scorers, nodes: Nodes, node: int, token: int, target: int) -> None:
    """Write the states after `token` into the node `target`, and note the token's outcome."""
    old, new, outcome = nodes.states[node], nodes.states[target], nodes.outcome[node, token]
    gain = np.float32(0)
    for part in range(len(scorers.flat)):
        outcome[part] = scorers.flat[part]
        gain += scorers.flat[part]
    if scorers.part[BIAS] != NONE:
        outcome[scorers.part[BIAS]] += scorers.bias[token]
        gain += scorers.bias[token]
    for which in range(5):
        if scorers.part[which] == NONE:
            continue
        before, after = _state_of(scorers, old, which), _state_of(scorers, new, which)
        if which == WORDS:
            score = word_lm.advance(scorers.words, before, token, after)
        elif which == TOKENS:
            score = ngram.advance(scorers.tokens, before, token, after)
        elif which == AUTOMATON:
            score = automata.advance(scorers.automaton, before, token, after)
        elif which == FIRST_LIST:
            score = hotwords.advance(scorers.first_list, before, token, after)
        else:
            score = hotwords.advance(scorers.second_list, before, token, after)
        outcome[scorers.part[which]] += scorers.weight[which] * score
        gain += np.float32(scorers.weight[which] * score)
    nodes.gain[node, token], nodes.known[node, token] = gain, True
    _note_keys(scorers, new, outcome)


@inlined
def _note_keys(scorers: Scorers, state: np.ndarray, outcome: np.ndarray) -> None:
    """Note in `outcome` the key and the closing gain of these states, for pruning."""
    key = closing = 0.0
    if scorers.part[FIRST_LIST] != NONE:
        walk = _state_of(scorers, state, FIRST_LIST)
        key, closing = walk[hotwords.STATE], hotwords.close(scorers.first_list, walk)
    if scorers.part[SECOND_LIST] != NONE:
        walk = _state_of(scorers, state, SECOND_LIST)
        key = key * len(scorers.second_list.root) + walk[hotwords.STATE]
        closing += hotwords.close(scorers.second_list, walk)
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
    """Make sure that a token's gain and outcome are known, and not just bounded."""
    if not nodes.known[node, token]:
        advance(scorers, nodes, node, token, len(nodes.states) - 1)


@inlined
def open_node(scorers: Scorers, nodes: Nodes, node: int, blank: int) -> None:
    """Forget the node's gains, and bound those of the states that it now holds."""
    state, bounds, part = nodes.states[node], nodes.gain[node], scorers.part
    fill(bounds, total(scorers.flat) + _ROUNDING)
    for token in range(len(scorers.bias)):
        bounds[token] += scorers.bias[token]
    if part[AUTOMATON] != NONE:
        place = int(state[scorers.offset[AUTOMATON]])
        automata.mask(scorers.automaton, place, bounds, nodes.known[node])
    fill(nodes.known[node], False)
    if part[FIRST_LIST] != NONE:
        hotwords.add_bounds(scorers.first_list, _state_of(scorers, state, FIRST_LIST), bounds)
    if part[SECOND_LIST] != NONE:
        hotwords.add_bounds(scorers.second_list, _state_of(scorers, state, SECOND_LIST), bounds)
    if part[WORDS] != NONE:
        words = _state_of(scorers, state, WORDS)
        scratch = _state_of(scorers, nodes.states[-1], WORDS)
        word_lm.add_bounds(scorers.words, words, scorers.weight[WORDS], bounds, scratch)
    for token in range(len(scorers.tokens.bounds)):
        bounds[token] += np.float32(scorers.weight[TOKENS]) * scorers.tokens.bounds[token]
    nodes.highest[node], nodes.known[node, blank] = highest(bounds), True
    fill(nodes.outcome[node, blank], 0)
    _note_keys(scorers, state, nodes.outcome[node, blank])


@kernel
def load(scorers: Scorers, nodes: Nodes, node: int, blank: int) -> None:
    """Open a node whose states have come from tensors."""
    if scorers.part[WORDS] != NONE:
        word_lm.enter(scorers.words, _state_of(scorers, nodes.states[node], WORDS))
    open_node(scorers, nodes, node, blank)


@kernel
def close(scorers: Scorers, nodes: Nodes, node: int, parts: np.ndarray) -> None:
    """Add the weighted final scores to `parts`."""
    state, scratch, part = nodes.states[node], nodes.states[-1], scorers.part
    if part[FIRST_LIST] != NONE:
        walk = _state_of(scorers, state, FIRST_LIST)
        parts[part[FIRST_LIST]] += hotwords.close(scorers.first_list, walk)
    if part[SECOND_LIST] != NONE:
        walk = _state_of(scorers, state, SECOND_LIST)
        parts[part[SECOND_LIST]] += hotwords.close(scorers.second_list, walk)
    if part[AUTOMATON] != NONE:
        place = int(state[scorers.offset[AUTOMATON]])
        parts[part[AUTOMATON]] += automata.close(scorers.automaton, place)
    if part[WORDS] != NONE:
        lm_state, spare = _state_of(scorers, state, WORDS), _state_of(scorers, scratch, WORDS)
        closing = word_lm.close(scorers.words, lm_state, spare)
        parts[part[WORDS]] += scorers.weight[WORDS] * closing
    if part[TOKENS] != NONE:
        lm_state, spare = _state_of(scorers, state, TOKENS), _state_of(scorers, scratch, TOKENS)
        closing = ngram.close(scorers.tokens, lm_state, spare)
        parts[part[TOKENS]] += scorers.weight[TOKENS] * closing
