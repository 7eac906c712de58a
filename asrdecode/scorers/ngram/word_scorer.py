"""A word n-gram LM for a model that writes characters or subwords.

While a word is being written it holds a look-ahead: the probability, after the words before it,
of all words that begin with its letters. Its end trades that for the word's own probability. So
the LM has a say in every token, and the total depends on the words alone.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from asrdecode.core.states import repeat
from asrdecode.scorers.base import Batch, Scorer, Setup
from asrdecode.scorers.lm_weights import Weights
from asrdecode.scorers.ngram.arpa import END, UNKNOWN
from asrdecode.scorers.ngram.lexicon import BETWEEN, LOST, Lexicon, build_lexicon
from asrdecode.scorers.ngram.ragged import spread
from asrdecode.scorers.ngram.table import Table

_SCRAMBLE = 0x2545F4914F6CDD1D  # products with it are meant to wrap around


class Place(NamedTuple):
    """Where each hypothesis stands in the LM and in the lexicon."""

    context: Tensor  # [rows, order], of the words that have ended
    node: Tensor  # [rows], in the lexicon, of the word being written
    letters: Tensor  # [rows], in that word


class WordState(NamedTuple):
    """A place, with what each token would gain from it."""

    place: Place
    ended: Tensor  # [rows, order], the context if the word ends here
    gains: Tensor  # [rows, columns]; kept, since most steps of a CTC search write nothing


class WordNgram(Scorer[WordState]):
    """The scorer that `NgramLM` prepares for an LM over words."""

    def __init__(self, table: Table, weights: Weights[float], setup: Setup) -> None:
        super().__init__(weights.weight)
        self.weights, self.table = weights, table.to(setup.device)
        self.table.cumulative  # noqa: B018 - made now, so that no batch seems to own it
        lexicon = build_lexicon(table, setup.vocabulary)
        self.lexicon = Lexicon._make(
            field.to(setup.device) if isinstance(field, Tensor) else field for field in lexicon
        )
        # The tokens with letters. The LM has no view on the others.
        self.judged = (self.lexicon.letters[self.lexicon.runs.clamp(min=0)] > 0).any(1)
        self.starts_no_word = self.lexicon.opened == BETWEEN  # [runs]
        self.is_unknown = (self.lexicon.word == table.ids[UNKNOWN]).float()  # [nodes]
        self.unknown_shift = table.unknown_shift if weights.unknown_penalty else 0.0
        unknown = float(table.unigrams[table.ids[UNKNOWN]])
        self.unknown_after = unknown + self.spelling_score(self.lexicon.letters)  # [runs]
        zero = (context := self.table.start(1)).new_zeros(1)
        self.first = self.state(Place(context, zero + BETWEEN, zero))

    def start(self, batch: Batch) -> WordState:
        return repeat(self.first, len(batch))

    def gains(self, state: WordState, log_probs: Tensor) -> Tensor:
        return state.gains.gather(1, self.lexicon.column.expand(len(state.gains), -1))

    def advance(self, state: WordState, tokens: Tensor, log_probs: Tensor) -> WordState:
        if len(self.lexicon.compounds):
            return self.state(self.read(state.place, tokens)[1])
        # Then a word can end only at the start of a token, which the state has foreseen.
        column, runs = self.lexicon.column.take(tokens), len(self.lexicon.letters)
        place = self.between(state.place, column >= runs, state.ended)
        return self.state(self.write(place, column % runs))

    def advance_key(self, state: WordState, tokens: Tensor) -> Tensor:
        key, (context, *rest) = tokens, state.place
        for field in self.table.context_key(context), *rest:
            key = torch.add(field, key, alpha=_SCRAMBLE)
        return key

    def close(self, state: WordState) -> Tensor:
        return state.gains[:, len(self.lexicon.letters)] + self.table.log_prob(state.ended, END)

    def read(self, place: Place, tokens: Tensor) -> tuple[Tensor, Place]:
        """Give the score of the words that `tokens` end, and the place after them."""
        runs = self.lexicon.runs[tokens].T
        place, total = self.write(place, runs[0]), torch.zeros_like(tokens, dtype=torch.float32)
        for run in runs[1:]:
            (score, ended), ends = self.end_word(place), run >= 0
            place = self.write(self.between(place, ends, ended), run.clamp(min=0))
            total = total + score * ends
        return total, place

    def write(self, place: Place, run: Tensor) -> Place:
        """Add a run of letters to each row's word."""
        lexicon = self.lexicon
        keys = torch.add(run, place.node, alpha=len(lexicon.letters))
        arcs = torch.searchsorted(lexicon.arc_keys[:-1], keys)
        node = lexicon.arc_nodes.take(arcs).masked_fill_(lexicon.arc_keys.take(arcs) != keys, LOST)
        return Place(place.context, node, place.letters + lexicon.letters.take(run))

    def between(self, place: Place, wanted: Tensor, ended: Tensor) -> Place:
        """End the words of the wanted rows, which then have the context `ended`."""
        return Place(
            torch.where(wanted[:, None], ended, place.context),
            place.node.masked_fill(wanted, BETWEEN),
            place.letters.masked_fill(wanted, 0),
        )

    def end_word(self, place: Place, costs: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Give the score of the word being written, if any, and the context after it."""
        none = place.node == BETWEEN
        score, context = self.table.step(place.context, self.lexicon.word.take(place.node), costs)
        score = score.addcmul(self.spelling_score(place.letters), self.is_unknown.take(place.node))
        score = score.add_(self.weights.insertion_bonus).masked_fill_(none, 0)
        return score, torch.where(none[:, None], place.context, context)

    def spelling_score(self, letters: Tensor) -> Tensor:
        """Give what an unknown word adds to <unk>. At a flat price, words would run together."""
        return torch.rsub(letters.float(), self.unknown_shift, alpha=self.weights.unknown_penalty)

    def as_known(self, context: Tensor, costs: Tensor, rows: Tensor, nodes: Tensor) -> Tensor:
        """Give the look-ahead of each of `nodes` in the context of its row, without the bonus."""
        context, costs = (
            field.T.gather(1, rows.expand(field.shape[1], -1)) for field in (context, costs)
        )
        return self.table.any_word(context, costs, self.lexicon.span.index_select(1, nodes))

    def each_as_known(self, context: Tensor, costs: Tensor, nodes: Tensor) -> Tensor:
        """Give what `as_known` does, for one node in each row."""
        return self.table.any_word(context.T, costs.T, self.lexicon.span[:, nodes])

    def as_unknown(self, costs: Tensor, letters: Tensor) -> Tensor:
        """Give an unknown word's look-ahead after each run, `[rows, runs]`, by its unigram."""
        so_far = torch.sub(costs[:, 0], letters, alpha=self.weights.unknown_penalty)
        return so_far[:, None] + self.unknown_after

    def state(self, place: Place) -> WordState:
        """Work out the gains from a place, for each column of the lexicon."""
        costs = self.table.backed_off(place.context)
        score, ended = self.end_word(place, costs)
        columns = [self.going_on(place, costs), score[:, None] + self.opening(ended)]
        if len(self.lexicon.compounds):
            columns.append(self.compounds(place))
        return WordState(place, ended, torch.cat(columns, 1) - columns[0][:, :1])

    def going_on(self, place: Place, costs: Tensor) -> Tensor:
        """Give the look-ahead once each run has joined the word, `[rows, runs]`. Run 0 is empty."""
        lexicon = self.lexicon
        first, last = lexicon.first_arc.take(place.node), lexicon.first_arc[1:].take(place.node)
        rows, arcs = spread(first, last, lexicon.widest)
        known = self.as_known(place.context, costs, rows, lexicon.arc_nodes.take(arcs))
        ahead = self.as_unknown(costs, place.letters)
        cells = torch.add(lexicon.arc_runs.take(arcs), rows, alpha=len(lexicon.letters))
        ahead.view(-1).scatter_reduce_(0, cells, known, "amax").add_(self.weights.insertion_bonus)
        return ahead.masked_fill_((place.node == BETWEEN)[:, None] & self.starts_no_word, 0)

    def opening(self, context: Tensor) -> Tensor:
        """Give the look-ahead of each run as the start of the next word, `[rows, runs]`."""
        costs, openers = self.table.backed_off(context), self.lexicon.openers
        ahead = costs[:, :1] + self.unknown_after
        if len(openers):
            rows = torch.arange(len(context), device=context.device).repeat_interleave(len(openers))
            nodes = self.lexicon.opened[openers].repeat(len(context))
            known = self.as_known(context, costs, rows, nodes).view(len(context), -1)
            ahead.scatter_reduce_(1, openers.expand_as(known), known, "amax")
        return ahead.add_(self.weights.insertion_bonus).masked_fill_(self.starts_no_word, 0)

    def compounds(self, place: Place) -> Tensor:
        """Score the tokens with letters before a word's end. They are few, so each is tried."""
        tokens, count = self.lexicon.compounds, len(place.node)
        copies = Place._make(field.repeat_interleave(len(tokens), 0) for field in place)
        score, (context, node, letters) = self.read(copies, tokens.repeat(count))
        costs = self.table.backed_off(context)
        known = self.each_as_known(context, costs, node)
        unknown = costs[:, 0] + self.unknown_after[0] - self.weights.unknown_penalty * letters
        ahead = torch.maximum(known, unknown) + self.weights.insertion_bonus
        return (score + ahead.masked_fill(node == BETWEEN, 0)).view(count, -1)
