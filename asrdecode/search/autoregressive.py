"""Greedy search, sampling and beam search for decoders. A step writes one token."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from asrdecode.core.scores import NEG_INF, ranked, top_columns
from asrdecode.core.states import take
from asrdecode.search.backtrace import FILLS_LIST, NO_TOKEN, Backpointers, FinalBeam
from asrdecode.search.base import Search, SearchState
from asrdecode.search.beam import BeamSearch, Candidates
from asrdecode.search.pruning import halt
from asrdecode.search.sampling import LAST, pick, seed_of, tempered


class Rollouts(NamedTuple):
    cache: Any
    token: Tensor  # [batch, beam], to feed next
    length: Tensor  # [batch, beam]
    ended: Tensor  # [batch, beam], by writing the end of text or by the guard


class Beams(NamedTuple):
    cache: Any
    token: Tensor  # [batch, beam], to feed next
    ended: FinalBeam  # the best hypotheses that have ended
    origin: Tensor  # [batch, ended], the slot that each of those was in before this step
    ceiling: Tensor  # [batch, 1], the rank of the best once that is decided
    length: Tensor  # [batch, ended]
    level: Tensor  # [batch, 1], which their ranks leave out


class _DecoderSearch(Search):
    def start_decoder(self) -> SearchState:
        """A state whose `own` is the decoder's cache and its first tokens."""
        limits = self.head.token_limits.clamp(max=self.strategy.max_tokens or self.head.max_steps)
        return self.initial_state(self.head.start(self.width), limits)

    def feed(self, state: SearchState) -> tuple[Any, Tensor]:
        """The new cache, and the next token's log-probabilities, `[rows, vocab]`."""
        cache, log_probs = self.head.step(state.own.cache, state.own.token[:, :, None])
        return cache, log_probs.flatten(0, 2)

    def reserve(self, state: SearchState, steps: int) -> SearchState:
        return state._replace(
            own=state.own._replace(cache=self.head.reserve(state.own.cache, steps))
        )

    def level(self, ended: FinalBeam) -> Tensor | float:
        """What the best of these texts has gained from hotwords, `[batch, 1]`.

        It is taken off all scores before they are divided by their lengths. Otherwise a text that
        ends just after a name would outrank the whole text, which has that name too.
        """
        if not self.scorers.keyed:
            return 0.0
        best, slot = (ended.acoustic + ended.parts.sum(2)).max(1, keepdim=True)
        gained = sum(ended.parts[:, :, at].gather(1, slot) for at in self.scorers.keyed)
        return torch.where(best > NEG_INF, gained, 0).clamp(min=0)

    def select(self, state: SearchState, utterances: Tensor) -> SearchState:
        rest = super().select(state._replace(own=state.own._replace(cache=None)), utterances)
        cache = self.head.select(state.own.cache, utterances)
        return rest._replace(own=rest.own._replace(cache=cache))


class AttentionGreedy(_DecoderSearch):
    """Each slot writes the token that `choose` picks, until that is the end of text."""

    def start(self) -> SearchState:
        state = self.start_decoder()
        return state._replace(own=Rollouts._make((*state.own, state.frame, state.frame.bool())))

    def choose(self, fused: Tensor, state: SearchState) -> Tensor:
        return top_columns(fused, 1)[1]

    def step(self, state: SearchState) -> tuple[SearchState, Backpointers]:
        return self.write(state, *self.feed(state), torch.ones_like(state.own.ended))

    def write(
        self, state: SearchState, cache: Any, log_probs: Tensor, ready: Tensor
    ) -> tuple[SearchState, Backpointers]:
        """The rest of a step, for the slots that are `ready`. The others wait."""
        own, eos = state.own, self.head.eos
        fused, gains = self.scorers.fuse(state.scorers, log_probs, state.frame, state.acoustic)
        closing = self.scorers.close(state.scorers, state.acoustic).sum(2)
        fused[:, eos] = log_probs[:, eos] + closing.flatten()
        token = self.choose(fused, state).view_as(state.frame)

        active = ready & ~own.ended & (state.frame < state.limit)
        emitted = active & (token != eos)
        log_prob = log_probs.gather(1, token.view(-1, 1)).view_as(token).masked_fill(~active, 0)
        state, pointers = self.append(state, token, log_prob, gains, emitted, untimed := token * 0)
        ended = own.ended | (active & ~emitted)
        if (stopped := self.scorers.stopped(state.scorers, ended)) is not None:
            ended = ended | stopped
        own = Rollouts(cache, token.where(ready, own.token), own.length + emitted, ended)
        return state._replace(frame=state.frame + ready, own=own), pointers._replace(start=untimed)

    def done(self, state: SearchState) -> Tensor:
        return (state.own.ended | (state.frame >= state.limit)).all(1)

    def finalize(self, state: SearchState) -> FinalBeam:
        final = super().finalize(state)
        rank = self.strategy.rank(self.head, final.rank - self.level(final), state.own.length)
        return final._replace(rank=rank - LAST * final.stopped, truncated=~state.own.ended)


class AttentionSampling(AttentionGreedy):
    """Ancestral sampling: each slot draws its own transcript, by the inverse of the distribution.

    All random numbers are drawn first, from each utterance's own seed, so a batch changes nothing.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        draws = []
        for utterance in self.scorers.batch.ids:
            generator = torch.Generator().manual_seed(seed_of(self.strategy, utterance))
            draws.append(torch.rand(self.head.max_steps, self.width, generator=generator))
        self.draws = torch.stack(draws).to(self.device)

    def choose(self, fused: Tensor, state: SearchState) -> Tensor:
        if not self.strategy.temperature:
            return super().choose(fused, state)
        steps = state.frame.clamp(max=self.head.max_steps - 1)
        draws = self.draws[state.utterance, steps, self.slots].view(-1, 1)
        return pick(self.strategy.filter_logits(tempered(fused, self.strategy.temperature)), draws)


class AttentionBeam(_DecoderSearch, BeamSearch):
    """Label-synchronous beam search (Sutskever et al., 2014, arXiv 1409.3215), with the length
    penalty of Wu et al. (2016, arXiv 1609.08144) and the patience of Kasai et al. (2022, arXiv
    2204.05424).

    A step extends each live hypothesis by its best tokens. One whose end of text would have made
    the beam joins a pool of ended hypotheses, and takes no live slot. The search stops once no
    live hypothesis outranks the pool, or with patience once the pool is full. In the trellis, the
    pool's slots come first and the live ones after them.

    The best hypothesis is decided where a search for it alone would stop. One that goes on to fill
    a longer list ranks no later ending above it, so `nbest` never changes the best text.
    """

    def start(self) -> SearchState:
        state = self.start_decoder()
        shape = len(state.frame), round(self.width * (self.strategy.patience or 1))
        empty = torch.full(shape, NEG_INF, device=self.device)
        ended = FinalBeam(empty, self.scorers.zeros(*shape), empty, empty > 0, empty > 0)
        origin, ceiling = state.frame.new_zeros(shape), -empty[:, :1]
        return state._replace(
            own=Beams._make((*state.own, ended, origin, ceiling, origin, empty[:, :1].exp()))
        )

    def expand(self, state: SearchState) -> tuple[SearchState, Candidates]:
        halted = torch.zeros_like(state.frame, dtype=torch.bool)
        if (stopped := self.scorers.stopped(state.scorers, state.frame)) is not None:
            acoustic, halted = halt(state.acoustic, state.parts, stopped)
            state = state._replace(acoustic=acoustic)
        full = halted | (state.frame >= state.limit)  # then all must end here, at no cost
        cache, log_probs = self.feed(state)
        found = self.scorers.next_tokens(
            state.scorers, log_probs, state.frame, state.acoustic, self.width
        )
        token, log_probs, gains = (field.unflatten(0, full.shape) for field in found)

        parent = self.slots.repeat_interleave(token.shape[2] - 1).expand(len(token), -1)
        token, log_prob, gains = (x[:, :, 1:].flatten(1, 2) for x in (token, log_probs, gains))
        acoustic = take(state.acoustic.masked_fill(full, NEG_INF), parent) + log_prob
        parts = take(state.parts, parent) + gains
        score = acoustic + parts.sum(2)

        own = self.pool(state, self.endings(state, log_probs, score, full, halted))
        state = state._replace(own=own._replace(cache=cache))
        emitted = score > NEG_INF
        return state, Candidates(parent, token, log_prob, emitted, gains, parts, acoustic, score)

    def endings(
        self, state: SearchState, log_probs: Tensor, rivals: Tensor, full: Tensor, halted: Tensor
    ) -> FinalBeam:
        """Each hypothesis if it ends here. That competes for the beam like any other token."""
        acoustic = state.acoustic + log_probs[:, :, 0].masked_fill(full, 0)
        parts = state.parts + self.scorers.close(state.scorers, state.acoustic)
        entry, gained = rivals.topk(self.width).values[:, -1:], parts.sum(2)
        if self.diverse:  # but partial matches must not keep the unbiased reading from ending
            entry = torch.where(log_probs.argmax(2) == 0, NEG_INF, entry)
        acoustic = acoustic.masked_fill(acoustic + gained < entry, NEG_INF)
        rank = self.strategy.rank(self.head, acoustic + gained - state.own.level, state.frame)
        rank = rank.minimum(state.own.ceiling)
        return FinalBeam(acoustic, parts, rank, full & ~halted, halted.expand_as(full))

    def pool(self, state: SearchState, new: FinalBeam) -> Beams:
        """With the `new` endings that have a place in the pool, and the slot that each had."""
        own, old, level = state.own, state.own.ended, state.own.level
        both = FinalBeam(*(torch.cat(pair, 1) for pair in zip(old, new, strict=True)))
        length = torch.cat([own.length, state.frame], 1)
        if self.scorers.keyed:
            undecided = own.ceiling == -NEG_INF
            level = torch.where(undecided, self.level(both), level)
            rank = self.strategy.rank(self.head, both.acoustic + both.parts.sum(2) - level, length)
            both = both._replace(rank=rank.where(undecided, both.rank))
        priority = both.rank
        if self.strategy.patience is not None:  # first come, first served
            priority = torch.cat([old.rank.masked_fill(old.rank > NEG_INF, -NEG_INF), new.rank], 1)
        origin = ranked(priority)[:, : old.rank.shape[1]]
        ended = FinalBeam(*(take(field, origin) for field in both))
        return own._replace(ended=ended, origin=origin, length=take(length, origin), level=level)

    def commit(self, state: SearchState, kept: Candidates) -> tuple[SearchState, Backpointers]:
        cache, _, ended, origin, ceiling, *rest = state.own
        room = origin.shape[1]
        untimed = origin.new_zeros(len(origin), room + self.width)
        decided = (ceiling < torch.inf).expand_as(origin)  # marked on the pool's slots
        pointers = Backpointers(
            torch.cat([origin, kept.parent + room], 1),
            pad(kept.token.masked_fill(~kept.emitted, NO_TOKEN), (room, 0), value=NO_TOKEN),
            pad(kept.log_prob, (room, 0)),
            pad(kept.gains, (0, 0, room, 0)),
            pad(decided * FILLS_LIST, (0, self.width)),
            untimed,
        )
        acoustic = kept.acoustic.masked_fill(self.stops(state, kept, self.strategy.nbest), NEG_INF)
        if self.strategy.nbest > 1:
            ceiling = ended.rank.amax(1, keepdim=True).where(self.stops(state, kept, 1), ceiling)
        own = Beams(
            self.head.reorder(cache, kept.parent), kept.token, ended, origin, ceiling, *rest
        )
        return state._replace(frame=state.frame + 1, acoustic=acoustic, own=own), pointers

    def stops(self, state: SearchState, live: Candidates, nbest: int) -> Tensor:
        """Whether a search for so many hypotheses ends here, `[batch, 1]`."""
        ended = state.own.ended
        if self.strategy.patience is not None:
            return (ended.rank > NEG_INF).all(1, keepdim=True)
        # By rank: on plain scores, a short wrong ending would stop a long right text part-way.
        best = live.score.amax(1, keepdim=True) - state.own.level
        best = self.strategy.rank(self.head, best, state.frame[:, :1])
        stops = ended.rank.topk(nbest).values[:, -1:] >= best
        if self.diverse:  # a hypothesis that skips words collects its gains early, and ends early
            return stops & (ended.acoustic.amax(1) >= live.acoustic.amax(1))[:, None]
        return stops

    def done(self, state: SearchState) -> Tensor:
        return (state.acoustic == NEG_INF).all(1)

    def finalize(self, state: SearchState) -> FinalBeam:
        return state.own.ended
