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

    Examples:
        >>> class Terse(asrdecode.Beam.searches["transducer"]):
        ...     def expand(self, state):
        ...         state, candidates = super().expand(state)
        ...         durations = candidates.score.shape[1] // candidates.emitted.shape[1]
        ...         writes = candidates.emitted.repeat_interleave(durations, 1)
        ...         return state, candidates._replace(score=candidates.score - 0.5 * writes)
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

    Examples:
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
        # Pruning reads the keys, so the scorers that have them advance first, for all candidates.
        keyed = self._advance(state, candidates, self.scorers.keyed if self.diverse else [])
        kept, keyed = self._prune(candidates, keyed)
        members = range(len(state.scorers))
        advanced = keyed | self._advance(state, kept, [i for i in members if i not in keyed])
        scorers = tuple(advanced[index] for index in members)
        if self.scorers.delayed:
            gains = self.scorers.delayed_gains(scorers, kept.token, kept.emitted)
            kept = kept._replace(
                gains=kept.gains + gains, parts=kept.parts + gains, score=kept.score + gains.sum(2)
            )
        state = state._replace(acoustic=kept.acoustic, parts=kept.parts, scorers=scorers)
        return self.commit(state, kept)

    def _prune(
        self, candidates: Candidates, keyed: dict[int, Any]
    ) -> tuple[Candidates, dict[int, Any]]:
        """Keep the `width` best candidates, and their rows of the `keyed` scorers' states."""
        extensions = candidates.parent.shape[1]
        alignments = candidates.score.shape[1] // extensions

        def widened(tensor: Tensor) -> Tensor:
            return tensor if alignments == 1 else tensor.repeat_interleave(alignments, 1)

        priority, margin = candidates.score, self.strategy.diversity_margin
        if self.strategy.has_own_pruning:
            tokens = candidates.token.masked_fill(~candidates.emitted, NO_TOKEN)
            ruled = self.strategy.prune(priority, widened(candidates.parent), widened(tokens))
            priority = mask_undefined(ruled.masked_fill(priority == NEG_INF, NEG_INF))
            candidates = _without(candidates, priority == NEG_INF)
        if keyed and margin > 0:
            diversity = map_tensors(widened, self.scorers.diversity(keyed, candidates.parts))
            priority = diversified(priority, diversity, self.width, margin)

        best = ranked(priority)[:, : self.width]
        best_extension = best if alignments == 1 else best // alignments

        def survivors(field: Tensor) -> Tensor:
            return take(field, best_extension if field.shape[1] == extensions else best)

        kept = map_tensors(survivors, candidates)
        kept = kept._replace(emitted=kept.emitted & (kept.acoustic > NEG_INF))
        return kept, {
            index: select(scorer_state, flat_rows(best_extension, extensions))
            for index, scorer_state in keyed.items()
        }

    def _advance(
        self, state: SearchState, candidates: Candidates, members: list[int]
    ) -> dict[int, Any]:
        """Give the state of each of these members of the scorers after each candidate."""
        if not members:
            return {}
        rows = flat_rows(candidates.parent, self.width)
        # Unless a member is timed, none reads the frames.
        frame = take(state.frame, candidates.parent) if self.scorers.timed else state.frame
        written = candidates.token, candidates.log_prob, candidates.emitted, frame
        return {
            index: self.scorers.advance(index, select(state.scorers[index], rows), *written)
            for index in members
        }


def _without(candidates: Candidates, dropped: Tensor) -> Candidates:
    """Make the `dropped` candidates impossible, by all their scores."""

    def masked(tensor: Tensor) -> Tensor:
        return torch.where(dropped, NEG_INF, tensor) if tensor.is_floating_point() else tensor

    return candidates._replace(
        acoustic=masked(candidates.acoustic),
        score=masked(candidates.score),
        own=map_tensors(masked, candidates.own),
    )
