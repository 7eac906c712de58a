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
from asrdecode.search.sampling import LOOP_PENALTY, pick, seed_of, tempered


class Rollouts(NamedTuple):
    """What greedy search and sampling keep, as the state's `own`."""

    cache: Any
    token: Tensor  # [batch, beam], to feed next
    length: Tensor  # [batch, beam]
    ended: Tensor  # [batch, beam], by writing the end of text or by the guard


class Beams(NamedTuple):
    """What beam search keeps, as the state's `own`: the live slots and the pool."""

    cache: Any
    token: Tensor  # [batch, beam], to feed next
    ended: FinalBeam  # the best hypotheses that have ended
    origin: Tensor  # [batch, ended], the slot that each of those was in before this step
    ceiling: Tensor  # [batch, 1], the rank of the best once that is decided, and inf until then
    length: Tensor  # [batch, ended]
    shared_gain: Tensor  # [batch, 1], from hotwords, which their ranks leave out


class _DecoderSearch(Search):
    """What all searches of a decoder share: feeding it, and looking after its cache."""

    def start_decoder(self) -> SearchState:
        """Give a state whose `own` is the decoder's cache and its first tokens."""
        limits = self.head.token_limits.clamp(max=self.strategy.max_tokens or self.head.max_steps)
        return self.initial_state(self.head.start(self.width), limits)

    def feed(self, state: SearchState) -> tuple[Any, Tensor]:
        """Run the decoder, and give its cache and the log-probabilities, `[rows, vocab]`."""
        cache, log_probs = self.head.step(state.own.cache, state.own.token[:, :, None])
        return cache, log_probs.flatten(0, 2)

    def reserve(self, state: SearchState, steps: int) -> SearchState:
        return _with_cache(state, self.head.reserve(state.own.cache, steps))

    def shared_gain(self, ended: FinalBeam) -> Tensor | float:
        """Give what the best of these texts has gained from hotwords, `[batch, 1]`.

        It is taken off all scores before they are divided by their lengths. Otherwise a text that
        ends just after a name would outrank the whole text, which has that name too.
        """
        if not self.scorers.keyed:
            return 0.0
        best, slot = (ended.acoustic + ended.parts.sum(2)).max(1, keepdim=True)
        gained = sum(ended.parts[:, :, part].gather(1, slot) for part in self.scorers.keyed)
        return torch.where(best > NEG_INF, gained, 0).clamp(min=0)

    def select(self, state: SearchState, utterances: Tensor) -> SearchState:
        kept = super().select(_with_cache(state, None), utterances)
        return _with_cache(kept, self.head.select(state.own.cache, utterances))


def _with_cache(state: SearchState, cache: Any) -> SearchState:
    return state._replace(own=state.own._replace(cache=cache))


class AttentionGreedy(_DecoderSearch):
    """Each slot writes the token that `choose` picks, until that is the end of text."""

    def start(self) -> SearchState:
        state = self.start_decoder()
        (cache, token), zeros = state.own, state.frame
        return state._replace(own=Rollouts(cache, token, length=zeros, ended=zeros.bool()))

    def choose(self, fused: Tensor, state: SearchState) -> Tensor:
        """Pick each row's next token from its fused scores, `[rows, vocab]`."""
        return top_columns(fused, 1)[1]

    def step(self, state: SearchState) -> tuple[SearchState, Backpointers]:
        return self.write(state, *self.feed(state), torch.ones_like(state.own.ended))

    def write(
        self, state: SearchState, cache: Any, log_probs: Tensor, ready: Tensor
    ) -> tuple[SearchState, Backpointers]:
        """Choose and append a token for the slots that are `ready`. The others wait."""
        rollouts, eos = state.own, self.head.eos
        fused, gains = self.scorers.fuse(state.scorers, log_probs, state.frame, state.acoustic)
        closing = self.scorers.close(state.scorers, state.acoustic).sum(2)
        fused[:, eos] = log_probs[:, eos] + closing.flatten()
        token = self.choose(fused, state).view_as(state.frame)

        active = ready & ~rollouts.ended & (state.frame < state.limit)
        emitted = active & (token != eos)
        log_prob = log_probs.gather(1, token.view(-1, 1)).view_as(token).masked_fill(~active, 0)
        untimed = torch.zeros_like(token)
        state, pointers = self.append(state, token, log_prob, gains, emitted, untimed)
        ended = rollouts.ended | (active & ~emitted)
        if (stopped := self.scorers.stopped(state.scorers, ended)) is not None:
            ended = ended | stopped
        to_feed = token.where(ready, rollouts.token)
        rollouts = Rollouts(cache, to_feed, rollouts.length + emitted, ended)
        state = state._replace(frame=state.frame + ready, own=rollouts)
        return state, pointers._replace(start=untimed)

    def done(self, state: SearchState) -> Tensor:
        return (state.own.ended | (state.frame >= state.limit)).all(1)

    def finalize(self, state: SearchState) -> FinalBeam:
        final = super().finalize(state)
        rank = self.strategy.rank(self.head, final.rank - self.shared_gain(final), state.own.length)
        return final._replace(rank=rank - LOOP_PENALTY * final.stopped, truncated=~state.own.ended)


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
        empty, zeros = torch.full(shape, NEG_INF, device=self.device), state.frame.new_zeros(shape)
        ended = FinalBeam(empty, self.scorers.zeros(*shape), empty, zeros.bool(), zeros.bool())
        cache, token = state.own
        ceiling, no_gain = -empty[:, :1], zeros[:, :1].float()
        return state._replace(own=Beams(cache, token, ended, zeros, ceiling, zeros, no_gain))

    def expand(self, state: SearchState) -> tuple[SearchState, Candidates]:
        halted = torch.zeros_like(state.frame, dtype=torch.bool)
        if (stopped := self.scorers.stopped(state.scorers, state.frame)) is not None:
            acoustic, halted = halt(state.acoustic, state.parts, stopped)
            state = state._replace(acoustic=acoustic)
        must_end = halted | (state.frame >= state.limit)  # and then does so at no cost
        cache, log_probs = self.feed(state)
        offered = self.scorers.next_tokens(
            state.scorers, log_probs, state.frame, state.acoustic, self.width
        )
        token, log_probs, gains = (field.unflatten(0, must_end.shape) for field in offered)

        # Column 0 is the end of text, which leads to the pool. The others stay in the beam.
        parent = self.slots.repeat_interleave(token.shape[2] - 1).expand(len(token), -1)
        token, log_prob, gains = (
            field[:, :, 1:].flatten(1, 2) for field in (token, log_probs, gains)
        )
        acoustic = take(state.acoustic.masked_fill(must_end, NEG_INF), parent) + log_prob
        parts = take(state.parts, parent) + gains
        score = acoustic + parts.sum(2)

        beams = self.pool(state, self.endings(state, log_probs, score, must_end, halted))
        state = state._replace(own=beams._replace(cache=cache))
        emitted = score > NEG_INF
        return state, Candidates(parent, token, log_prob, emitted, gains, parts, acoustic, score)

    def endings(
        self,
        state: SearchState,
        log_probs: Tensor,
        rivals: Tensor,
        must_end: Tensor,
        halted: Tensor,
    ) -> FinalBeam:
        """Score each hypothesis as if it ends here. To count, that must beat enough `rivals`."""
        acoustic = state.acoustic + log_probs[:, :, 0].masked_fill(must_end, 0)
        parts = state.parts + self.scorers.close(state.scorers, state.acoustic)
        to_beat, gained = rivals.topk(self.width).values[:, -1:], parts.sum(2)
        if self.diverse:  # but partial matches must not keep the unbiased reading from ending
            to_beat = torch.where(log_probs.argmax(2) == 0, NEG_INF, to_beat)
        acoustic = acoustic.masked_fill(acoustic + gained < to_beat, NEG_INF)
        rank = self.strategy.rank(self.head, acoustic + gained - state.own.shared_gain, state.frame)
        rank = rank.minimum(state.own.ceiling)
        return FinalBeam(acoustic, parts, rank, must_end & ~halted, halted.expand_as(must_end))

    def pool(self, state: SearchState, new: FinalBeam) -> Beams:
        """Admit the `new` endings that have a place in the pool, and note where each came from."""
        beams, old, shared_gain = state.own, state.own.ended, state.own.shared_gain
        both = FinalBeam(*(torch.cat(pair, 1) for pair in zip(old, new, strict=True)))
        length = torch.cat([beams.length, state.frame], 1)
        if self.scorers.keyed:
            undecided = beams.ceiling == torch.inf
            shared_gain = torch.where(undecided, self.shared_gain(both), shared_gain)
            score = both.acoustic + both.parts.sum(2) - shared_gain
            rank = self.strategy.rank(self.head, score, length)
            both = both._replace(rank=rank.where(undecided, both.rank))
        priority = both.rank
        if self.strategy.patience is not None:  # first come, first served
            priority = torch.cat([old.rank.masked_fill(old.rank > NEG_INF, torch.inf), new.rank], 1)
        origin = ranked(priority)[:, : old.rank.shape[1]]
        ended, length = FinalBeam(*(take(field, origin) for field in both)), take(length, origin)
        return beams._replace(ended=ended, origin=origin, length=length, shared_gain=shared_gain)

    def commit(self, state: SearchState, kept: Candidates) -> tuple[SearchState, Backpointers]:
        beams = state.own
        batch, pool_size = beams.origin.shape
        decided = (beams.ceiling < torch.inf).expand(batch, pool_size)
        token = kept.token.masked_fill(~kept.emitted, NO_TOKEN)
        pointers = Backpointers(
            parent=torch.cat([beams.origin, kept.parent + pool_size], 1),
            token=pad(token, (pool_size, 0), value=NO_TOKEN),
            log_prob=pad(kept.log_prob, (pool_size, 0)),
            gains=pad(kept.gains, (0, 0, pool_size, 0)),
            start=pad(decided * FILLS_LIST, (0, self.width)),  # the pool's slots write no token
            end=token.new_zeros(batch, pool_size + self.width),
        )
        acoustic = kept.acoustic.masked_fill(self.stops(state, kept, self.strategy.nbest), NEG_INF)
        ceiling = beams.ceiling
        if self.strategy.nbest > 1:
            best = beams.ended.rank.amax(1, keepdim=True)
            ceiling = torch.where(self.stops(state, kept, 1), best, ceiling)
        cache = self.head.reorder(beams.cache, kept.parent)
        beams = beams._replace(cache=cache, token=kept.token, ceiling=ceiling)
        return state._replace(frame=state.frame + 1, acoustic=acoustic, own=beams), pointers

    def stops(self, state: SearchState, live: Candidates, nbest: int) -> Tensor:
        """Whether a search for so many hypotheses ends here, `[batch, 1]`."""
        ended = state.own.ended
        if self.strategy.patience is not None:
            return (ended.rank > NEG_INF).all(1, keepdim=True)
        # By rank: on plain scores, a short wrong ending would stop a long right text part-way.
        best = live.score.amax(1, keepdim=True) - state.own.shared_gain
        best = self.strategy.rank(self.head, best, state.frame[:, :1])
        stops = ended.rank.topk(nbest).values[:, -1:] >= best
        if self.diverse:  # a hypothesis that skips words collects its gains early, and ends early
            return stops & (ended.acoustic.amax(1) >= live.acoustic.amax(1))[:, None]
        return stops

    def done(self, state: SearchState) -> Tensor:
        return (state.acoustic == NEG_INF).all(1)

    def finalize(self, state: SearchState) -> FinalBeam:
        return state.own.ended
