"""The step that every beam search takes: expand, prune, advance the scorers, commit."""

from abc import abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from asrdecode.core.scores import NEG_INF, mask_undefined, ranked
from asrdecode.core.states import flat_rows, map_tensors, select, take
from asrdecode.search.backtrace import NO_TOKEN, Backpointers
from asrdecode.search.base import Search, SearchState
from asrdecode.search.pruning import diversified, first_slot_alive


class Candidates(NamedTuple):
    """The ways in which the hypotheses of a beam can go on. Tensors are `[batch, candidates]`.

    Where one extension has several alignments, as a TDT's token has durations, `acoustic` and
    `score` have that many columns in a row for each column of the other fields. The scorers then
    work once for all of them. A tensor in `own` may have either width.

    Args:
        parent: The slot that it goes on from.
        token: The token that it writes, if it `emitted` one.
        log_prob: That token's acoustic log-probability.
        emitted: Whether it writes a token.
        gains: That token's weighted gains, `[batch, candidates, parts]`.
        parts: Each scorer's total, with those gains.
        acoustic: The acoustic total. It is `-inf` for an impossible candidate.
        score: The sum of `acoustic` and `parts`.
        own: More tensors that `commit` needs. Those of floating point count as scores.

    Example:
        >>> class Terse(asrdecode.Beam.searches["transducer"]):
        ...     def expand(self, state):
        ...         state, found = super().expand(state)
        ...         each = found.score.shape[1] // found.emitted.shape[1]  # a TDT's durations
        ...         writes = found.emitted.repeat_interleave(each, 1)
        ...         return state, found._replace(score=found.score - 0.5 * writes)
        >>> class TerseBeam(asrdecode.Beam):
        ...     searches = {"transducer": Terse}
        >>> result = asrdecode.Recognizer(model, TerseBeam()).transcribe("call.wav")
    """

    parent: Tensor
    token: Tensor
    log_prob: Tensor
    emitted: Tensor
    gains: Tensor
    parts: Tensor
    acoustic: Tensor
    score: Tensor
    own: tuple[Tensor, ...] = ()

    def backpointers(self, start: Tensor, end: Tensor) -> Backpointers:
        """Give the record of a step that kept these candidates, with their frames."""
        written = self.token.masked_fill(~self.emitted, NO_TOKEN)
        return Backpointers(self.parent, written, self.log_prob, self.gains, start, end)


class BeamSearch(Search):
    """A beam search, for which a kind of model supplies `start`, `expand` and `commit`.

    Pruning, gathering the survivors and advancing their scorers are done here, once for all kinds.
    To change only which candidates survive, override `Beam.prune`.

    It takes the arguments of `Search`, and its strategy is a `Beam`. As in NVIDIA NeMo's batched
    decoders, the beams of a whole batch are tensors with back-pointers.

    Example:
        >>> class Counted(asrdecode.Beam.searches["transducer"]):  # a built-in BeamSearch
        ...     def commit(self, state, kept):
        ...         widths.add(kept.parent.shape[1])
        ...         return super().commit(state, kept)
        >>> class CountedBeam(asrdecode.Beam):
        ...     searches = {"transducer": Counted}
        >>> widths = set()
        >>> result = asrdecode.Recognizer(model, CountedBeam(beam_size=3)).transcribe("call.wav")
        >>> widths
        {3}
    """

    @abstractmethod
    def expand(self, state: SearchState) -> tuple[SearchState, Candidates]:
        """Run the model, and list the candidates. The state may take in what the model gave."""

    @abstractmethod
    def commit(self, state: SearchState, kept: Candidates) -> tuple[SearchState, Backpointers]:
        """Finish the step. The state has the scores and scorers of the `kept` candidates, and its
        `frame` and `own` are still those of their parents' slots."""

    @property
    def diverse(self) -> bool:
        """Whether pruning looks at the scorers' keys."""
        return bool(self.scorers.keyed) and self.width > 1

    def initial_state(self, own: Any, limits: Tensor | None = None) -> SearchState:
        """Give a state with the empty transcript in the first slot alone."""
        state = super().initial_state(own, limits)
        return state._replace(acoustic=first_slot_alive(len(state.frame), self.width, self.device))

    def step(self, state: SearchState) -> tuple[SearchState, Backpointers]:
        """Expand the beam, prune the candidates, advance the survivors' scorers, and commit."""
        state, candidates = self.expand(state)
        known = self._advance(state, candidates, self.scorers.keyed if self.diverse else [])
        kept, columns = self.prune(candidates, known)
        count = candidates.parent.shape[1]
        known = {at: select(own, flat_rows(columns, count)) for at, own in known.items()}
        rest = [at for at in range(len(state.scorers)) if at not in known]
        known |= self._advance(state, kept, rest)
        scorers = tuple(known[at] for at in range(len(known)))
        if self.scorers.delayed:
            late = self.scorers.delayed_gains(scorers, kept.token, kept.emitted)
            scores = {"parts": kept.parts + late, "score": kept.score + late.sum(2)}
            kept = kept._replace(gains=kept.gains + late, **scores)  # type: ignore[arg-type]
        state = state._replace(acoustic=kept.acoustic, parts=kept.parts, scorers=scorers)
        return self.commit(state, kept)

    def prune(self, candidates: Candidates, states: dict[int, Any]) -> tuple[Candidates, Tensor]:
        """Give the `width` candidates that survive, and the columns of `parent` that they had.

        `states` holds every candidate's state of each scorer that has keys.
        """
        alignments = candidates.score.shape[1] // candidates.parent.shape[1]

        def widened(tensor: Tensor) -> Tensor:
            return tensor if alignments == 1 else tensor.repeat_interleave(alignments, 1)

        priority, margin = candidates.score, self.strategy.diversity_margin
        if self.strategy.has_own_pruning:
            tokens = candidates.token.masked_fill(~candidates.emitted, NO_TOKEN)
            ruled = self.strategy.prune(priority, widened(candidates.parent), widened(tokens))
            priority = mask_undefined(ruled.masked_fill(priority == NEG_INF, NEG_INF))
            candidates = _without(candidates, priority == NEG_INF)
        if states and margin > 0:
            diversity = map_tensors(widened, self.scorers.diversity(states, candidates.parts))
            priority = diversified(priority, diversity, self.width, margin)
        best = ranked(priority)[:, : self.width]
        columns = best if alignments == 1 else best // alignments
        extensions = [take(field, columns) for field in candidates[:-3]]
        scores = take(candidates.acoustic, best), take(candidates.score, best)
        own = (take(x, best if x.shape == priority.shape else columns) for x in candidates.own)
        kept = Candidates._make((*extensions, *scores, tuple(own)))
        return kept._replace(emitted=kept.emitted & (kept.acoustic > NEG_INF)), columns

    def _advance(self, state: SearchState, by: Candidates, members: list[int]) -> dict[int, Any]:
        """These members' states for each candidate."""
        if not members:
            return {}
        rows = flat_rows(by.parent, self.width)
        frame = take(state.frame, by.parent) if self.scorers.timed else state.frame  # or unread
        written = by.token, by.log_prob, by.emitted, frame
        return {
            at: self.scorers.advance(at, select(state.scorers[at], rows), *written)
            for at in members
        }


def _without(candidates: Candidates, dropped: Tensor) -> Candidates:
    def masked(tensor: Tensor) -> Tensor:
        return torch.where(dropped, NEG_INF, tensor) if tensor.is_floating_point() else tensor

    acoustic, score, own = map_tensors(masked, candidates[-3:])
    return candidates._replace(acoustic=acoustic, score=score, own=own)
