"""Hypotheses on their way through a graph, and what each token gains them.

A walk is a scorer's state: its tensors have a row for each hypothesis.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from asrdecode.scorers.hotwords.pieces import SILENT
from asrdecode.scorers.hotwords.tables import Tables


class Walk(NamedTuple):
    """Gains are bonuses, so a path's total depends on its text alone.

    A phrase that ended one of the last few words too earns nothing. Where its bonus is more than
    it costs to write, it would otherwise be written again and again. In a script without spaces
    each token counts as a word.
    """

    tables: Tables
    state: Tensor
    recent: Tensor  # [rows, words], the state after each of the last words
    refund: Tensor  # for a repeat that ended inside the last token; the next one gives it back

    def gains(self, log_probs: Tensor) -> Tensor:
        tables, state, _, refund = self
        arcs = tables.arcs.leaving(tables.rows[state])
        worth = tables.root_worth.index_select(0, tables.root[state])
        tables.overlay(worth, arcs, tables.arc_worth[arcs])
        closed, partial = self.close(), tables.ahead[state] + refund
        by_kind = torch.stack([-partial, closed, closed + tables.ahead[tables.after_gap[state]]], 1)
        return worth.addmm_(by_kind, tables.is_kind)[:, :-1]

    def advance(self, tokens: Tensor, log_probs: Tensor) -> "Walk":
        tables, state, recent, refund = self
        source, arc, target = tables.follow(state, tokens)
        ends_word, word = (source != state) | tables.unspaced[tokens], tables.family[source]
        if tables.earns_in_tokens:
            earned, match = tables.earns(source, arc, tokens)
            match = tables.family[match.long()]
            repeat = earned * (recent == match[:, None]).any(1)
            refund = torch.where(tables.kind[tokens] == SILENT, refund, repeat)
            ends_word = ends_word | (earned > 0)
            word = torch.where(earned > 0, match, word)
        shifted = torch.cat([word[:, None], recent], 1)[:, :-1]
        return Walk(tables, target, torch.where(ends_word[:, None], shifted, recent), refund)

    def close(self) -> Tensor:
        tables, state, recent, refund = self
        repeated = (recent == tables.family[tables.after_gap[state]][:, None]).any(1)
        return tables.gap_earned[state].masked_fill(repeated, 0) - tables.ahead[state] - refund

    def moved(self, tables: Tables, renumbered: Tensor) -> "Walk":
        """On other tables. `renumbered` has each state's number there, and last a -1."""
        return Walk(tables, renumbered[self.state], renumbered[self.recent], self.refund)


def bounded(bonus: Tensor, probability: Tensor) -> Tensor:
    """What multiplying the odds by exp(bonus) adds to the log of `probability`.

    That is at most the bonus, and at most the cost, -log(probability).
    """
    floor = bonus.clamp(0, 80).neg_().exp_()
    return torch.minimum(torch.addcmul(floor, probability, 1 - floor).log_().neg_(), bonus)


class BoundedWalk(NamedTuple):
    """A match gains no more than it cost, so writing a phrase again and again gains nothing."""

    tables: Tables
    state: Tensor
    probability: Tensor  # acoustic, of the match so far
    partial: Tensor

    def after_gap(self) -> tuple[Tensor, Tensor, Tensor]:
        """What a gap earns, the probability of the match that goes on, and its partial score."""
        tables, state = self.tables, self.state
        earned = tables.gap_earned[state]
        probability = torch.where(tables.gap_goes_on[state] & (earned == 0), self.probability, 1)
        partial = bounded(tables.ahead[tables.after_gap[state]], probability)
        return bounded(earned, self.probability), probability, partial

    def gains(self, log_probs: Tensor) -> Tensor:
        tables, state = self.tables, self.state
        earned, carried, partial = self.after_gap()
        probs = torch.nn.functional.pad(log_probs, (0, 1)).exp_()
        worth = bounded(tables.root_worth.index_select(0, tables.root[state]), probs)

        arcs = tables.arcs.leaving(tables.rows[state])  # [rows, levels, 2, width]
        before = torch.stack([self.probability, carried], 1)[:, None, :, None]
        goes_on = tables.arc_goes_on[arcs]
        goes_on[:, :-1] = False  # a base's arc leads into a match that started later
        own = probs.gather(1, tables.arcs.token[arcs].flatten(1)).view_as(arcs)
        bonus = bounded(tables.arc_worth[arcs], torch.where(goes_on, before, 1) * own)
        tables.overlay(worth, arcs, bonus)
        by_kind = torch.stack([torch.zeros_like(partial), earned, earned + partial], 1)
        return worth.addmm_(by_kind - self.partial[:, None], tables.is_kind)[:, :-1]

    def advance(self, tokens: Tensor, log_probs: Tensor) -> "BoundedWalk":
        tables = self.tables
        source, arc, target = tables.follow(self.state, tokens)
        _, carried, gap_partial = self.after_gap()
        has_gap, has_body = tables.has_gap[tokens], tables.has_body[tokens]
        before = torch.where(has_gap, carried, self.probability)
        goes_on = tables.arc_goes_on[arc] & (tables.arcs.source(arc) // 2 == source)
        probability = torch.where(goes_on, before, 1) * log_probs.exp()
        earned, _ = tables.earns(source, arc, tokens)
        partial = bounded(earned + tables.ahead[target], probability) - bounded(earned, probability)
        # What a complete match cost cannot be spent again on a longer one.
        probability = torch.where(earned == 0, probability, 1)
        return BoundedWalk(
            tables,
            target,
            torch.where(has_body, probability, before),
            torch.where(has_body, partial, torch.where(has_gap, gap_partial, self.partial)),
        )

    def close(self) -> Tensor:
        return bounded(self.tables.gap_earned[self.state], self.probability) - self.partial

    def moved(self, tables: Tables, renumbered: Tensor) -> "BoundedWalk":
        return self._replace(tables=tables, state=renumbered[self.state])
