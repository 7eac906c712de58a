"""The search interface, and the state that every search keeps."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor

from asrdecode.core.heads import Encoded
from asrdecode.core.scores import NEG_INF
from asrdecode.core.states import keep_utterances, repeat
from asrdecode.scorers.scorer_set import ScorerSet, States
from asrdecode.search.backtrace import NO_TOKEN, Backpointers, FinalBeam


class SearchState(NamedTuple):
    """The hypotheses of a batch between two steps. Tensors are `[batch, beam]`.

    Args:
        utterance: The row of the encoder's output, since finished utterances leave the batch.
        limit: The utterance's frames, or for an attention model the most steps that it may take.
        frame: The next frame to read, or for an attention model the steps taken.
        acoustic: The acoustic score. It is `-inf` in an empty slot.
        parts: Each scorer's weighted total, `[batch, beam, parts]`.
        scorers: The states of the scorers and the guard, with `batch * beam` rows.
        own: Whatever else this search needs, as nested tuples of tensors with utterances first.

    Examples:
        >>> class Watched(asrdecode.Beam.searches["transducer"]):
        ...     def start(self):
        ...         state = super().start()
        ...         print(state.acoustic.tolist())
        ...         return state
        >>> class Pair(asrdecode.Beam):
        ...     searches = {"transducer": Watched}
        >>> result = asrdecode.Recognizer(model, Pair(beam_size=2)).transcribe("call.wav")
        [[0.0, -inf]]
    """

    utterance: Tensor
    limit: Tensor
    frame: Tensor
    acoustic: Tensor
    parts: Tensor
    scorers: States
    own: Any


class Search(ABC):
    """An algorithm that decodes one batch, step by step. A `Strategy` builds it.

    The runtime calls `start`, then `step` until every utterance is `done`, and then `finalize`. To
    run well on a GPU, a step has no loop over hypotheses, reads nothing back from the device, and
    has no shape that depends on data. It must leave the result of an utterance that is done as it
    is, since a GPU goes on stepping the whole batch.

    Args:
        head: The model, or for an attention model its `Decoder` for this batch.
        encoded: The encoder's output.
        scorers: The scorers and the guard, started for this batch.
        strategy: The `Strategy` that built it, with whatever settings its class defines.

    Examples:
        >>> class Mute(asrdecode.Search):  # It reads every frame, and writes nothing.
        ...     def start(self):
        ...         return self.initial_state(own=())
        ...
        ...     def step(self, state):
        ...         zero, no = torch.zeros_like(state.frame), state.frame < 0
        ...         state, pointers = self.append(state, zero, zero.float(), [], no, end=zero)
        ...         return state._replace(frame=state.frame + 1), pointers
        >>> class Silence(asrdecode.Strategy):
        ...     searches = {"ctc": Mute, "transducer": Mute}
        >>> asrdecode.Recognizer(model, Silence()).transcribe("call.wav").text
        ''
    """

    def __init__(self, head: Any, encoded: Encoded, scorers: ScorerSet, strategy: Any) -> None:
        self.head, self.encoded, self.scorers, self.strategy = head, encoded, scorers, strategy
        self.width, self.device = strategy.width, encoded.lengths.device
        self.slots = torch.arange(self.width, device=self.device)

    @abstractmethod
    def start(self) -> SearchState:
        """Give the state before the first step."""

    @abstractmethod
    def step(self, state: SearchState) -> tuple[SearchState, Backpointers]:
        """Take one step, and say what each slot did in it."""

    def done(self, state: SearchState) -> Tensor:
        """Say whether each utterance is done, `[batch]`."""
        return ((state.frame >= state.limit) | (state.acoustic == NEG_INF)).all(1)

    def finalize(self, state: SearchState) -> FinalBeam:
        """Add the scorers' final scores, and rank the slots."""
        parts = state.parts + self.scorers.close(state.scorers, state.acoustic)
        rank = state.acoustic + parts.sum(2)
        never = torch.zeros_like(state.frame, dtype=torch.bool)
        stopped = self.scorers.stopped(state.scorers, rank)
        return FinalBeam(state.acoustic, parts, rank, never, never if stopped is None else stopped)

    def select(self, state: SearchState, utterances: Tensor) -> SearchState:
        """Drop all other utterances from the state."""
        return keep_utterances(state, utterances, len(state.frame))

    def reserve(self, state: SearchState, steps: int) -> SearchState:
        """Give a state whose shapes stay as they are until it has taken so many steps in all."""
        return state

    def shifted(self, state: SearchState, acoustic: Tensor, parts: Tensor) -> SearchState:
        """Add these to the state's scores, as a stream does to keep them small."""
        return state._replace(acoustic=state.acoustic + acoustic, parts=state.parts + parts)

    def initial_state(self, own: Any, limits: Tensor | None = None) -> SearchState:
        """Give a state with the empty transcript in every slot. `limits` replaces the lengths."""
        limits = self.encoded.lengths if limits is None else limits
        zeros = limits.new_zeros(len(limits), self.width)
        utterance = zeros + torch.arange(len(limits), device=self.device)[:, None]
        parts, scorers = self.scorers.zeros(*zeros.shape), repeat(self.scorers.initial, self.width)
        limit = zeros + limits[:, None]
        return SearchState(utterance, limit, zeros, zeros.float(), parts, scorers, own)

    def append(
        self,
        state: SearchState,
        token: Tensor,
        log_prob: Tensor,
        gains: list[Tensor],
        emitted: Tensor,
        end: Tensor,
    ) -> tuple[SearchState, Backpointers]:
        """Add one token to each slot that `emitted`, with its scores, and advance the scorers.

        It serves a step in which each slot goes on from itself, as in greedy search. `gains` come
        from `ScorerSet.fuse`, and the other tensors are `[batch, beam]`.
        """
        gain = self.scorers.gather(gains, token.view(-1, 1)).view_as(state.parts)
        gain = gain.masked_fill(~emitted[:, :, None], 0)
        scorers = tuple(
            self.scorers.advance(index, scorer_state, token, log_prob, emitted, state.frame)
            for index, scorer_state in enumerate(state.scorers)
        )
        if self.scorers.delayed:
            gain = gain + self.scorers.delayed_gains(scorers, token, emitted)
        slots, written = self.slots.expand_as(token), token.masked_fill(~emitted, NO_TOKEN)
        acoustic, parts = state.acoustic + log_prob, state.parts + gain
        after = state._replace(acoustic=acoustic, parts=parts, scorers=scorers)
        return after, Backpointers(slots, written, log_prob, gain, state.frame, end)
