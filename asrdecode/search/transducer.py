"""Greedy and modified beam search for RNN-T and TDT. A step takes one token or blank."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from asrdecode.core.heads import Encoded, TransducerHead
from asrdecode.core.states import flat_rows, map_tensors, select, take, where_rows
from asrdecode.scorers.scorer_set import Options, ScorerSet, States
from asrdecode.search.backtrace import NO_TOKEN, Backpointers, FinalBeam, ranked_by_score
from asrdecode.search.frames import BeamScores, FrameSearch
from asrdecode.search.pruning import NEG_INF, first_slot_alive, halt, merge, mix, prune, top_columns
from asrdecode.search.strategies import Beam, Strategy


class State(NamedTuple):
    """Tensors are `[batch, beam]`; predictor and scorer states have `batch * beam` rows."""

    utterance: Tensor  # the row of the encoder's output
    length: Tensor
    frame: Tensor
    symbols: Tensor  # tokens so far on this frame
    hash: Tensor
    acoustic: Tensor
    parts: Tensor  # [batch, beam, scorers]
    predictor: tuple[Tensor, Any]  # its last output, and its state
    scorers: States


class _TransducerSearch(FrameSearch[State]):
    def __init__(
        self, network: TransducerHead, encoded: Encoded, fusion: ScorerSet, settings: Strategy
    ) -> None:
        super().__init__(network.blank, encoded, fusion, settings)
        self.network = network
        self.beam = settings.beam_size if isinstance(settings, Beam) else 1
        self.max_symbols = settings.max_symbols
        self.durations = torch.tensor(network.durations, device=encoded.frames.device)

    def start(self) -> State:
        lengths = self.encoded.lengths
        batch, beam = len(lengths), self.beam
        zeros = lengths.new_zeros(batch, beam)
        return State(
            utterance=zeros + torch.arange(batch, device=lengths.device)[:, None],
            length=zeros + lengths[:, None],
            frame=zeros,
            symbols=zeros,
            hash=zeros,
            acoustic=first_slot_alive(batch, beam, lengths.device),
            parts=self.fusion.zeros(batch, beam),
            predictor=self.network.start_predictor(batch * beam),
            scorers=self.fusion.start(beam),
        )

    def joint(self, utterance: Tensor, frame: Tensor, predicted: Tensor) -> tuple[Tensor, Tensor]:
        log_probs, durations = self.network.joint(self.frames_at(utterance, frame), predicted)
        return self.penalised(log_probs), durations

    def move_on(self, symbols: Tensor, emitted: Tensor, duration: Tensor) -> tuple[Tensor, Tensor]:
        """The frames to jump, and the tokens on the frame after that.

        A blank moves on whatever its duration, and so does the last token that a frame may hold.
        """
        stays = emitted & (duration == 0) & (symbols + 1 < self.max_symbols)
        return duration.clamp(min=1) * ~stays, (symbols + 1) * stays

    def predict(
        self, predictor: Any, tokens: Tensor, emitted: Tensor, hashes: Tensor | None = None
    ) -> Any:
        """Hypotheses that differ only in their times have equal `hashes`, and one predictor."""
        arguments, network = (predictor[1], tokens.flatten()), self.network
        return where_rows(emitted.flatten(), network.predict, arguments, predictor, lambda: hashes)

    def obey_guard(self, state: State) -> State:
        stopped = self.stopped(state)
        if stopped is None:
            return state
        acoustic = state.acoustic
        if self.beam > 1:
            acoustic, stopped = halt(acoustic, state.parts, stopped)
        return state._replace(
            acoustic=acoustic, frame=torch.where(stopped, state.length, state.frame)
        )

    def done(self, state: State) -> Tensor:
        return ((state.frame >= state.length) | (state.acoustic == NEG_INF)).all(1)

    def finalize(self, state: State) -> FinalBeam:
        closing = self.fusion.close(state.scorers, *state.frame.shape)
        return ranked_by_score(state.acoustic, state.parts + closing, self.stopped(state))

    def resume(self, state: State) -> State:
        lengths = self.encoded.lengths[:, None].expand_as(state.frame)
        utterances = torch.arange(len(lengths), device=lengths.device)[:, None].expand_as(lengths)
        return state._replace(utterance=utterances, length=lengths)

    def standing(self, state: State) -> BeamScores:
        return BeamScores(state.frame, state.acoustic, state.parts)

    def shifted(self, state: State, acoustic: Tensor, parts: Tensor) -> State:
        return state._replace(acoustic=state.acoustic + acoustic, parts=state.parts + parts)

    def stopped(self, state: State) -> Tensor | None:
        return self.fusion.stopped(state.scorers, state.frame)


class TransducerGreedy(_TransducerSearch):
    """Each utterance moves through its frames at its own pace, and only tokens run the predictor.

    Blank against non-blank is decided on acoustic scores, less what a guard bars; scorers have a
    say in which token.
    """

    def step(self, state: State) -> tuple[State, Backpointers]:
        blank = self.blank
        active = state.frame < state.length  # [batch, 1]
        log_probs, duration_log_probs = self.joint(
            state.utterance[:, 0], state.frame[:, 0], state.predictor[0]
        )
        options = self.fusion.options(state.scorers, log_probs, blank, 1)
        allowed = options.log_prob[:, 1:] > NEG_INF  # or else the scorers bar every token
        _, best = top_columns(self.fusion.guarded(state.scorers, log_probs, blank), 1)
        emitted = active & allowed & (best != blank)
        token, log_prob, gains = (take(field, emitted.long()) for field in options)
        duration_log_prob, duration = duration_log_probs.max(1, keepdim=True)
        jump, symbols = self.move_on(state.symbols, emitted, self.durations[duration])

        end = (state.frame + jump.clamp(min=1)) * emitted
        written = token.masked_fill(~emitted, NO_TOKEN)
        move = Backpointers(torch.zeros_like(token), written, log_prob, gains, state.frame, end)
        state = state._replace(
            frame=state.frame + jump * active,
            symbols=symbols,
            acoustic=state.acoustic + (log_prob + duration_log_prob).masked_fill(~active, 0),
            parts=state.parts + gains,
            predictor=self.predict(state.predictor, token, emitted),
            scorers=self.fusion.advance(state.scorers, token, log_prob, emitted, (), state.frame),
        )
        return self.obey_guard(state), move


class TransducerBeam(_TransducerSearch):
    """A step expands an utterance's earliest hypotheses; those that jumped ahead wait."""

    def __init__(
        self, network: TransducerHead, encoded: Encoded, fusion: ScorerSet, settings: Beam
    ) -> None:
        super().__init__(network, encoded, fusion, settings)
        self.settings = settings
        self.waiting = self.waiting_options()

    def options(
        self, utterance: Tensor, frame: Tensor, predicted: Tensor, scorers: States
    ) -> tuple[Options, Tensor]:
        log_probs, duration_log_probs = self.joint(utterance, frame, predicted)
        options = self.fusion.options(scorers, log_probs, self.blank, self.beam)
        return options, duration_log_probs

    def waiting_options(self) -> tuple[Options, Tensor]:
        """One row of what `options` gives, in which all that is possible is a free blank."""
        device, blank = self.durations.device, self.blank
        certain = torch.full((1, len(self.fusion.batch.vocabulary)), NEG_INF, device=device)
        certain[:, blank] = 0
        first_row = select(self.fusion.initial, torch.zeros(1, dtype=torch.long, device=device))
        options = self.fusion.options(first_row, certain, blank, self.beam)
        options = options._replace(gains=torch.zeros_like(options.gains))
        return options, first_slot_alive(1, len(self.durations), device)

    def step(self, state: State) -> tuple[State, Backpointers]:
        batch, beam = state.frame.shape
        unfinished = (state.acoustic > NEG_INF) & (state.frame < state.length)
        earliest = torch.where(unfinished, state.frame, state.length).amin(1, keepdim=True)
        active = unfinished & (state.frame == earliest)

        where = (state.utterance.flatten(), state.frame.flatten())
        options, duration_log_probs = where_rows(
            active.flatten(),
            self.options,
            (*where, state.predictor[0], state.scorers),
            select(self.waiting, torch.zeros_like(where[0])),
        )
        token, log_prob, gains = (field.unflatten(0, (batch, beam)) for field in options)
        width, spans = token.shape[2], len(self.durations)

        # Each option of each hypothesis, [batch, beam, width].
        emitted = (torch.arange(width, device=token.device) > 0).expand_as(token)
        parent = torch.arange(beam, device=token.device)[:, None].expand_as(token)
        parts = state.parts[:, :, None] + gains
        hashes = torch.where(emitted, mix(state.hash[:, :, None], token), state.hash[:, :, None])

        # Each of those with each duration is a candidate, [batch, beam, width, spans].
        jump, symbols = self.move_on(
            state.symbols[:, :, None, None], emitted[..., None], self.durations
        )
        frame = state.frame[:, :, None, None] + jump * active[:, :, None, None]
        acoustic = (state.acoustic[:, :, None] + log_prob)[..., None]
        acoustic = (acoustic + duration_log_probs.view(batch, beam, 1, spans)).flatten(1)
        gained = parts.sum(3).flatten(1).repeat_interleave(spans, 1)
        same_future = mix(hashes[..., None], frame * self.max_symbols + symbols).flatten(1)
        acoustic = merge(same_future, acoustic, acoustic + gained, self.settings.merge)

        per_option = [
            field.flatten(1, 2)
            for field in (parent, token, log_prob, emitted, parts, gains, hashes)
        ]
        ahead = self.fusion.look_ahead(state.scorers, beam, *per_option[:4])
        diversity = self.fusion.diversity(ahead, parts.flatten(1, 2))
        diversity = map_tensors(lambda field: field.repeat_interleave(spans, 1), diversity)
        kept = prune(acoustic + gained, beam, diversity, self.settings.diversity_margin)
        acoustic, frame, symbols = (take(x.flatten(1), kept) for x in (acoustic, frame, symbols))
        option = kept // spans
        ahead = self.fusion.keep(ahead, option, per_option[0].shape[1])
        parent, token, log_prob, emitted, parts, gains, hashes = (
            take(field, option) for field in per_option
        )

        emitted = emitted & (acoustic > NEG_INF)
        start = take(state.frame, parent)
        end = torch.maximum(frame, start + 1) * emitted
        predictor, scorers = select((state.predictor, state.scorers), flat_rows(parent, beam))
        state = state._replace(
            frame=frame,
            symbols=symbols,
            hash=hashes,
            acoustic=acoustic,
            parts=parts,
            predictor=self.predict(predictor, token, emitted, hashes),
            scorers=self.fusion.advance(scorers, token, log_prob, emitted, ahead, start),
        )
        written = token.masked_fill(~emitted, NO_TOKEN)
        return self.obey_guard(state), Backpointers(parent, written, log_prob, gains, start, end)

    def finalize(self, state: State) -> FinalBeam:
        # Paths to one text may have jumped past the last frame by different amounts.
        closed = super().finalize(state)
        rule = "max" if self.settings.merge == "none" else self.settings.merge
        acoustic = merge(state.hash, closed.acoustic, closed.rank, rule)
        return ranked_by_score(acoustic, closed.parts, closed.stopped)
