"""Hypotheses on their way through a graph, and what each token gains them.

A walk is a scorer's state: its tensors have a row for each hypothesis.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from asrdecode.scorers.hotwords.pieces import SILENT
from asrdecode.scorers.hotwords.tables import Tables


class Walk(NamedTuple):
    """Each hypothesis's place in the graph. A path's total depends on its text alone.

    A phrase that ended one of the last few words too earns nothing. Where its bonus is more than
    it costs to write, it would otherwise be written again and again. In a script without spaces
    each token counts as a word.
    """

    tables: Tables
    state: Tensor
    recent: Tensor  # [rows, words], the state after each of the last words
    refund: Tensor  # for a repeat that ended inside the last token; the next one gives it back

    def gains(self) -> Tensor:
        """Give each row's bonus for each next token, `[rows, vocab]`."""
        tables, state, _, refund = self
        arcs = tables.arcs.leaving(tables.rows[state])
        worth = tables.root_worth.index_select(0, tables.root[state])
        tables.overlay(worth, arcs)
        closed, partial = self.close(), tables.ahead[state] + refund
        by_kind = torch.stack([-partial, closed, closed + tables.ahead[tables.after_gap[state]]], 1)
        return worth.addmm_(by_kind, tables.is_kind)[:, :-1]

    def advance(self, tokens: Tensor) -> "Walk":
        """Move each row past its token."""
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
        """Give what ending here earns, less the partial match's bonus, which goes back."""
        tables, state, recent, refund = self
        repeated = (recent == tables.family[tables.after_gap[state]][:, None]).any(1)
        return tables.gap_earned[state].masked_fill(repeated, 0) - tables.ahead[state] - refund

    def moved(self, tables: Tables, renumbered: Tensor) -> "Walk":
        """Move to other tables. `renumbered` has each state's number there, and last a -1."""
        return Walk(tables, renumbered[self.state], renumbered[self.recent], self.refund)
