"""A word n-gram LM for a model that writes characters or subwords.

While a word is being written it holds a look-ahead: the probability, after the words before it,
of all words that begin with its letters. Its end trades that for the word's own probability. So
the LM has a say in every token, and the total depends on the words alone.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from asrdecode.ngram.arpa import END, UNKNOWN
from asrdecode.ngram.ragged import spread
from asrdecode.ngram.table import Table
from asrdecode.scorers.base import Batch, Scorer, Setup
from asrdecode.scorers.lexicon import BETWEEN, LOST, Lexicon, build_lexicon
from asrdecode.scorers.lm_weights import Weights


class Place(NamedTuple):
    context: Tensor  # [rows, order], of the words that have ended
    node: Tensor  # [rows], in the lexicon, of the word being written
    letters: Tensor  # [rows], in that word


class State(NamedTuple):
    place: Place
    gains: Tensor  # [rows, columns]; kept, since most steps of a CTC search write nothing


class WordNgram(Scorer[State]):
    def __init__(self, table: Table, weights: Weights[float], setup: Setup) -> None:
        super().__init__(weights.weight)
        self.weights, self.table = weights, table.to(setup.device)
        self.unknown_shift = table.unknown_shift if weights.unknown_penalty else 0.0
        lexicon = build_lexicon(table, setup.vocabulary)
        self.lexicon = Lexicon._make(
            field.to(setup.device) if isinstance(field, Tensor) else field for field in lexicon
        )
        # The tokens with letters. The LM has no view on the others.
        self.judged = (self.lexicon.letters[self.lexicon.runs.clamp(min=0)] > 0).any(1)

    def start(self, batch: Batch) -> State:
        context = self.table.start(len(batch))
        zeros = torch.zeros_like(context[:, 0])
        return self.state(Place(context, zeros + BETWEEN, zeros))

    def gains(self, state: State, log_probs: Tensor) -> Tensor:
        return state.gains.gather(1, self.lexicon.column.expand(len(state.gains), -1))

    def advance(self, state: State, tokens: Tensor, log_probs: Tensor) -> State:
        return self.state(self.read(state.place, tokens)[1])

    def close(self, state: State) -> Tensor:
        context = self.end_word(state.place)[1].context
        return state.gains[:, len(self.lexicon.letters)] + self.table.log_prob(context, END)

    def read(self, place: Place, tokens: Tensor) -> tuple[Tensor, Place]:
        """The score of the words that `tokens` end, and the place after them."""
        runs = self.lexicon.runs[tokens].T
        place, total = self.write(place, runs[0]), torch.zeros_like(tokens, dtype=torch.float32)
        for run in runs[1:]:
            score, place = self.end_word(place, run >= 0)
            place, total = self.write(place, run.clamp(min=0)), total + score
        return total, place

    def write(self, place: Place, run: Tensor) -> Place:
        lexicon = self.lexicon
        keys = place.node * len(lexicon.letters) + run
        arcs = torch.searchsorted(lexicon.arc_keys, keys).clamp(max=len(lexicon.arc_keys) - 1)
        node = lexicon.arc_nodes[arcs].masked_fill(lexicon.arc_keys[arcs] != keys, LOST)
        node = torch.where(run == 0, place.node, node)
        return Place(place.context, node, place.letters + lexicon.letters[run])

    def end_word(self, place: Place, wanted: Tensor | bool = True) -> tuple[Tensor, Place]:
        """The score of the word being written, if any, and the place after it."""
        ends = (place.node != BETWEEN) & wanted
        word = self.lexicon.word[place.node]
        log_prob, context = self.table.step(place.context, word)
        spelling = self.spelling_score(place.letters) * (word == self.table.ids[UNKNOWN])
        return (log_prob + spelling + self.weights.insertion_bonus) * ends, Place(
            torch.where(ends[:, None], context, place.context),
            place.node.masked_fill(ends, BETWEEN),
            place.letters.masked_fill(ends, 0),
        )

    def spelling_score(self, letters: Tensor) -> Tensor:
        """What an unknown word adds to <unk>. At a flat price, words would run together."""
        return self.unknown_shift - self.weights.unknown_penalty * letters

    def as_known(self, context: Tensor, costs: Tensor, node: Tensor) -> Tensor:
        first, last = self.lexicon.first[node], self.lexicon.last[node]
        return self.table.any_word(context, costs, first, last) + self.weights.insertion_bonus

    def as_unknown(self, place: Place, more: Tensor) -> Tensor:
        """The look-ahead of an unknown word after each number of `more` letters, `[rows, more]`."""
        score = self.table.log_prob(place.context, UNKNOWN) + self.spelling_score(place.letters)
        return (score + self.weights.insertion_bonus)[:, None] - self.weights.unknown_penalty * more

    def look_ahead(self, place: Place) -> Tensor:
        known = self.as_known(place.context, self.table.backed_off(place.context), place.node)
        unknown = self.as_unknown(place, self.lexicon.letters[:1])[:, 0]
        return torch.maximum(known, unknown).masked_fill(place.node == BETWEEN, 0)

    def state(self, place: Place) -> State:
        held = self.look_ahead(place)[:, None]
        score, ended = self.end_word(place)
        columns = [self.going_on(place, held), score[:, None] + self.opening(ended)]
        if len(self.lexicon.compounds):
            columns.append(self.compounds(place))
        return State(place, torch.cat(columns, 1) - held)

    def going_on(self, place: Place, held: Tensor) -> Tensor:
        """The look-ahead once each run has joined the word, `[rows, runs]`."""
        lexicon, size = self.lexicon, len(self.lexicon.letters)
        first, last = (
            torch.searchsorted(lexicon.arc_keys, (place.node + i) * size) for i in (0, 1)
        )
        rows, arcs = spread(first, last, lexicon.widest)
        costs = self.table.backed_off(place.context)
        known = self.as_known(place.context[rows], costs[rows], lexicon.arc_nodes[arcs])
        ahead = self.as_unknown(place, lexicon.letters)
        ahead.view(-1).scatter_reduce_(
            0, rows * size + lexicon.arc_keys[arcs] % size, known, "amax"
        )
        ahead.masked_fill_((place.node == BETWEEN)[:, None] & (lexicon.opened == BETWEEN), 0)
        ahead[:, :1] = held
        return ahead

    def opening(self, place: Place) -> Tensor:
        """The look-ahead of each run as the start of the next word, `[rows, runs]`."""
        lexicon, context = self.lexicon, place.context[:, None]
        nodes = lexicon.opened[lexicon.openers]
        known = self.as_known(context, self.table.backed_off(context), nodes)
        ahead = self.as_unknown(place, lexicon.letters)
        ahead.scatter_reduce_(1, lexicon.openers.expand_as(known), known, "amax")
        return ahead.masked_fill_(lexicon.opened == BETWEEN, 0)

    def compounds(self, place: Place) -> Tensor:
        """Tokens with letters before the end of a word are few, so simply try each."""
        tokens, rows = self.lexicon.compounds, len(place.node)
        copies = Place._make(field.repeat_interleave(len(tokens), 0) for field in place)
        score, after = self.read(copies, tokens.repeat(rows))
        return (score + self.look_ahead(after)).view(rows, -1)
