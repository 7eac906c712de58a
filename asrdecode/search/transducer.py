"""Greedy and modified beam search for RNN-T and TDT. A step takes one token or blank.

Offline, a CPU runs the beam's twin in `runtime/compiled/transducer.py`, so an edit to
`TransducerBeam` changes nothing there. To try one, subclass it or set `search.compiled=false`.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from asrdecode.core.scores import NEG_INF, mix, top_columns
from asrdecode.core.states import flat_rows, select, take, where_rows
from asrdecode.scorers.scorer_set import NextTokens, States
from asrdecode.search.backtrace import Backpointers, FinalBeam
from asrdecode.search.base import Search, SearchState
from asrdecode.search.beam import BeamSearch, Candidates
from asrdecode.search.frames import frames_at, penalise_blank
from asrdecode.search.pruning import first_slot_alive, halt, merge


class Histories(NamedTuple):
    """What a transducer search keeps of each hypothesis, as the state's `own`."""

    symbols: Tensor  # [batch, beam], tokens so far on this frame
    hash: Tensor  # [batch, beam], of all its tokens
    predictor: tuple[Tensor, Any]  # its last output and its state, with `batch * beam` rows


class TransducerSearch(Search):
    """What all transducer searches share: the two networks, and moving through the frames."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.blank: int = self.head.blank
        self.durations = torch.tensor(self.head.durations, device=self.device)

    def start(self) -> SearchState:
        state = self.initial_state(None)
        predictor = self.head.start_predictor(state.frame.numel())
        return state._replace(own=Histories(state.frame, state.frame, predictor))

    def joint(self, utterance: Tensor, frame: Tensor, predicted: Tensor) -> tuple[Tensor, Tensor]:
        """Give the log-probabilities of the tokens, and of the durations, at these frames."""
        log_probs, durations = self.head.joint(frames_at(self.encoded, utterance, frame), predicted)
        return penalise_blank(log_probs, self.blank, self.strategy.blank_penalty), durations

    def move_on(self, symbols: Tensor, emitted: Tensor, duration: Tensor) -> tuple[Tensor, Tensor]:
        """Give the frames to jump, and the number of tokens on the frame that is reached.

        A blank moves on whatever its duration, and so does the last token that a frame may hold.
        """
        stays = emitted & (duration == 0) & (symbols + 1 < self.strategy.max_symbols)
        return duration.clamp(min=1) * ~stays, (symbols + 1) * stays

    def predict(
        self, predictor: Any, tokens: Tensor, emitted: Tensor, hashes: Tensor | None = None
    ) -> Any:
        """Feed their tokens to the predictors of the rows that emitted.

        Hypotheses that differ only in their times have equal `hashes`, and are computed once.
        """
        arguments = predictor[1], tokens.flatten()
        return where_rows(
            emitted.flatten(), self.head.predict, arguments, predictor, lambda: hashes
        )

    def write(
        self,
        state: SearchState,
        token: Tensor,
        log_prob: Tensor,
        duration: Tensor,
        duration_log_prob: Tensor,
        gains: list[Tensor],
    ) -> tuple[SearchState, Backpointers]:
        """Move each slot on by the token or blank, and the index of the duration, that it chose."""
        histories, active = state.own, state.frame < state.limit
        emitted = active & (token != self.blank)
        acoustic = state.acoustic + (log_prob + duration_log_prob).masked_fill(~active, 0)
        jump, symbols = self.move_on(histories.symbols, emitted, self.durations[duration])
        end = (state.frame + jump.clamp(min=1)) * emitted
        state, pointers = self.append(state, token, log_prob, gains, emitted, end)
        predictor = self.predict(histories.predictor, token, emitted)
        histories = Histories(symbols, histories.hash, predictor)
        frame = state.frame + jump * active
        return state._replace(frame=frame, acoustic=acoustic, own=histories), pointers

    def halted(self, state: SearchState, compete: bool = False) -> SearchState:
        """Move the slots that the guard stops to their last frame.

        If they `compete`, as in a beam, a stopped slot is dropped, or ends the search if it leads.
        """
        if (stopped := self.scorers.stopped(state.scorers, state.frame)) is None:
            return state
        acoustic = state.acoustic
        if compete:
            acoustic, stopped = halt(acoustic, state.parts, stopped)
        frame = torch.where(stopped, state.limit, state.frame)
        return state._replace(frame=frame, acoustic=acoustic)


class TransducerGreedy(TransducerSearch):
    """Greedy search by label looping (Bataev et al., 2024, arXiv 2406.06220).

    Each utterance moves through its frames at its own pace, and only tokens run the predictor.
    Blank against non-blank is decided on acoustic scores, less what a guard masks; scorers have a
    say in which token.
    """

    def step(self, state: SearchState) -> tuple[SearchState, Backpointers]:
        log_probs, duration_log_probs = self.joint(
            state.utterance[:, 0], state.frame[:, 0], state.own.predictor[0]
        )
        fused, gains = self.scorers.fuse(state.scorers, log_probs, state.frame, state.acoustic)
        best, token = top_columns(fused, 1)
        _, likeliest = top_columns(self.scorers.guarded(log_probs, gains), 1)
        token = token.masked_fill((best == NEG_INF) | (likeliest == self.blank), self.blank)
        log_prob = log_probs.gather(1, token)
        duration_log_prob, duration = duration_log_probs.max(1, keepdim=True)
        state, pointers = self.write(state, token, log_prob, duration, duration_log_prob, gains)
        return self.halted(state), pointers


class TransducerBeam(TransducerSearch, BeamSearch):
    """The modified beam search of Kang et al. (2022, arXiv 2211.00484), with several symbols a
    frame (Graves, 2012, arXiv 1211.3711) and a TDT's durations (Xu et al., 2023, arXiv 2304.06795).

    A step expands an utterance's earliest hypotheses, each by blank and by its best tokens, and
    each of those by every duration. Hypotheses that have jumped ahead wait as they are. Candidates
    that agree in text, frame and symbols on that frame have the same future, and are merged.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.waiting = self.free_blank()

    def next_tokens(
        self, utterance: Tensor, frame: Tensor, acoustic: Tensor, predicted: Tensor, states: States
    ) -> tuple[NextTokens, Tensor]:
        """Give each row's blank and best tokens, and its durations' log-probabilities."""
        log_probs, duration_log_probs = self.joint(utterance, frame, predicted)
        offered = self.scorers.next_tokens(states, log_probs, frame, acoustic, self.width)
        return offered, duration_log_probs

    def free_blank(self) -> tuple[NextTokens, Tensor]:
        """Give a row like those of `next_tokens` for a hypothesis that waits: a free blank."""
        certain = torch.full((1, len(self.scorers.batch.vocabulary)), NEG_INF, device=self.device)
        certain[:, self.blank] = 0
        zero = self.slots[:1]
        states = select(self.scorers.initial, zero)
        offered = self.scorers.next_tokens(states, certain, zero, zero.float(), self.width)
        offered = offered._replace(gains=torch.zeros_like(offered.gains))
        return offered, first_slot_alive(1, len(self.durations), self.device)

    def expand(self, state: SearchState) -> tuple[SearchState, Candidates]:
        unfinished = (state.acoustic > NEG_INF) & (state.frame < state.limit)
        earliest = torch.where(unfinished, state.frame, state.limit).amin(1, keepdim=True)
        active = unfinished & (state.frame == earliest)
        rows = [field.flatten() for field in (state.utterance, state.frame, state.acoustic)]
        offered, duration_log_probs = where_rows(
            active.flatten(),
            self.next_tokens,
            (*rows, state.own.predictor[0], state.scorers),
            select(self.waiting, torch.zeros_like(rows[0])),
        )

        # Each hypothesis with each token, [batch, beam, tokens].
        token, log_prob, gains = (field.unflatten(0, active.shape) for field in offered)
        emitted = (torch.arange(token.shape[2], device=self.device) > 0).expand_as(token)
        parent, old_hash = self.slots[:, None].expand_as(token), state.own.hash[:, :, None]
        parts = state.parts[:, :, None] + gains
        hashes = torch.where(emitted, mix(old_hash, token), old_hash)

        # Each of those with each duration, [batch, beam, tokens, durations].
        symbols = state.own.symbols[:, :, None, None]
        jump, symbols = self.move_on(symbols, emitted[..., None], self.durations)
        frame = state.frame[:, :, None, None] + jump * active[:, :, None, None]
        acoustic = (state.acoustic[:, :, None] + log_prob)[..., None]
        acoustic = (acoustic + duration_log_probs.view(*active.shape, 1, -1)).flatten(1)
        gained = parts.sum(3).flatten(1).repeat_interleave(len(self.durations), 1)
        future = mix(hashes[..., None], frame * self.strategy.max_symbols + symbols).flatten(1)
        acoustic = merge(future, acoustic, acoustic + gained, self.strategy.merge)

        flat = (field.flatten(1, 2) for field in (parent, token, log_prob, emitted, gains, parts))
        for_commit = frame.flatten(1), symbols.flatten(1), hashes.flatten(1)
        return state, Candidates._make((*flat, acoustic, acoustic + gained, for_commit))

    def commit(self, state: SearchState, kept: Candidates) -> tuple[SearchState, Backpointers]:
        (frame, symbols, hashes), start = kept.own, take(state.frame, kept.parent)
        predictor = select(state.own.predictor, flat_rows(kept.parent, self.width))
        predictor = self.predict(predictor, kept.token, kept.emitted, hashes)
        end = torch.maximum(frame, start + 1) * kept.emitted
        state = state._replace(frame=frame, own=Histories(symbols, hashes, predictor))
        return self.halted(state, compete=self.width > 1), kept.backpointers(start, end)

    def finalize(self, state: SearchState) -> FinalBeam:
        return self.merged(super().finalize(state), state.own.hash)

    def merged(self, final: FinalBeam, hashes: Tensor) -> FinalBeam:
        """Merge the paths to one text, which may have jumped past the last frame unequally."""
        rule = "max" if self.strategy.merge == "none" else self.strategy.merge
        acoustic = merge(hashes, final.acoustic, final.rank, rule)
        return final._replace(acoustic=acoustic, rank=acoustic + final.parts.sum(2))
