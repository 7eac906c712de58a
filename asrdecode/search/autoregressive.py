"""Greedy search, sampling and beam search for attention decoders. A step writes one token."""

import zlib
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from asrdecode.core.heads import Decoder
from asrdecode.core.states import flat_rows, keep_utterances, select, take
from asrdecode.runtime.driver import Search
from asrdecode.scorers.scorer_set import ScorerSet, States
from asrdecode.search.backtrace import NO_TOKEN, Backpointers, FinalBeam
from asrdecode.search.pruning import NEG_INF, first_slot_alive, halt, prune, ranked, top_columns
from asrdecode.search.strategies import Beam, Sample, Strategy


class Live(NamedTuple):
    """The hypotheses that are being written. Tensors are `[batch, beam]`."""

    written: Tensor  # [batch, 1], steps so far
    limit: Tensor  # [batch, 1]
    token: Tensor  # to feed next
    acoustic: Tensor
    parts: Tensor  # [batch, beam, scorers]
    scorers: States


class RolloutState(NamedTuple):
    cache: Any
    live: Live
    length: Tensor  # [batch, beam]
    ended: Tensor  # [batch, beam], by writing the end of text or by the guard
    draws: Tensor  # [batch, steps, beam], uniform; no steps for greedy search


class BeamState(NamedTuple):
    cache: Any
    live: Live
    ended: FinalBeam


State = TypeVar("State", RolloutState, BeamState)


def length_normalised(score: Tensor, length: Tensor, penalty: float | None) -> Tensor:
    """A score that gains have made positive stays as it is: dividing would favour short texts."""
    divisor = length.clamp(min=1) if penalty is None else ((5 + length) / 6) ** penalty
    return torch.where(score > 0, score, score / divisor)


class _AttentionSearch(Search[State], Generic[State]):
    def __init__(self, decoder: Decoder, fusion: ScorerSet, settings: Strategy) -> None:
        self.decoder, self.fusion = decoder, fusion
        self.limits = decoder.token_limits
        if settings.max_tokens is not None:
            self.limits = self.limits.clamp(max=settings.max_tokens)

    def start_live(self, acoustic: Tensor) -> tuple[Any, Live]:
        batch, beam = acoustic.shape
        cache, tokens = self.decoder.start(beam)
        limit = self.limits[:, None]
        parts, scorers = self.fusion.zeros(batch, beam), self.fusion.start(beam)
        return cache, Live(torch.zeros_like(limit), limit, tokens, acoustic, parts, scorers)

    def keep(self, state: State, utterances: Tensor, batch: int) -> State:
        rest = keep_utterances(state._replace(cache=None), utterances, batch)
        return rest._replace(cache=self.decoder.keep(state.cache, utterances))


class AttentionRollout(_AttentionSearch[RolloutState]):
    """Independent transcripts: `best_of` sampled ones, or the single greedy one."""

    def __init__(self, decoder: Decoder, fusion: ScorerSet, settings: Strategy) -> None:
        super().__init__(decoder, fusion, settings)
        samples = isinstance(settings, Sample) and settings.temperature > 0
        self.settings = settings if samples and isinstance(settings, Sample) else _GREEDY

    def start(self) -> RolloutState:
        shape = len(self.limits), self.settings.best_of
        cache, live = self.start_live(torch.zeros(shape, device=self.limits.device))
        length = torch.zeros_like(live.token)
        return RolloutState(cache, live, length, length.bool(), self.draw())

    def draw(self) -> Tensor:
        """All random numbers at once, from each utterance's own seed: a batch changes nothing."""
        steps = self.decoder.max_steps if self.settings.temperature else 0
        draws = []
        for utterance in self.fusion.batch.ids:
            seed = zlib.crc32(f"{self.settings.seed} {utterance!a}".encode())
            generator = torch.Generator().manual_seed(seed)
            draws.append(torch.rand(steps, self.settings.best_of, generator=generator))
        return torch.stack(draws).to(self.limits.device)

    def choose(self, fused: Tensor, state: RolloutState) -> Tensor:
        if not self.settings.temperature:
            return top_columns(fused, 1)[1]
        draws = take(state.draws, state.live.written.clamp(max=state.draws.shape[1] - 1))
        temperature = max(self.settings.temperature, 1e-20)  # any lower overflows float32
        cumulative = (fused / temperature).softmax(1).cumsum(1)
        # In (0, total], so a token without probability is never drawn.
        target = (1 - draws.reshape(-1, 1)) * cumulative[:, -1:]
        return torch.searchsorted(cumulative, target)[:, 0].clamp(max=fused.shape[1] - 1)

    def step(self, state: RolloutState) -> tuple[RolloutState, Backpointers]:
        live, eos = state.live, self.decoder.eos
        batch, beam = live.token.shape
        cache, log_probs = self.decoder.step(state.cache, live.token)
        fused, gains = self.fusion.fuse(live.scorers, log_probs.flatten(0, 1))
        closing = self.fusion.close(live.scorers, batch, beam).sum(2)
        fused[:, eos] = (log_probs[:, :, eos] + closing).flatten()
        token = self.choose(fused, state).view(batch, beam)

        active = ~state.ended & (live.written < live.limit)
        emitted = active & (token != eos)
        log_prob = log_probs.gather(2, token[:, :, None])[:, :, 0].masked_fill(~active, 0)
        slots = torch.arange(beam, device=token.device).expand(batch, beam)
        gain = self.fusion.gather(gains, token.view(-1, 1)).view_as(live.parts)
        gain = gain.masked_fill(~emitted[:, :, None], 0)
        live = Live(
            live.written + 1,
            live.limit,
            token,
            live.acoustic + log_prob,
            live.parts + gain,
            self.fusion.advance(live.scorers, token, log_prob, emitted),
        )
        ended = state.ended | (active & ~emitted)
        if (stopped := self.fusion.stopped(live.scorers, ended)) is not None:
            ended = ended | stopped
        untimed = torch.zeros_like(token)
        move = Backpointers(
            slots, token.masked_fill(~emitted, NO_TOKEN), log_prob, gain, untimed, untimed
        )
        return RolloutState(cache, live, state.length + emitted, ended, state.draws), move

    def done(self, state: RolloutState) -> Tensor:
        return (state.ended | (state.live.written >= state.live.limit)).all(1)

    def finalize(self, state: RolloutState) -> FinalBeam:
        live = state.live
        parts = live.parts + self.fusion.close(live.scorers, *live.token.shape)
        score = live.acoustic + parts.sum(2)
        rank = length_normalised(score, state.length, self.settings.length_penalty)
        stopped = self.fusion.stopped(live.scorers, rank)
        if stopped is None:
            stopped = torch.zeros_like(state.ended)
        return FinalBeam(live.acoustic, parts, rank - _LAST * stopped, ~state.ended, stopped)


_GREEDY = Sample(temperature=0, best_of=1)
_LAST = 1e4  # a loop has a high mean log-probability, but must rank behind samples that end


class AttentionBeam(_AttentionSearch[BeamState]):
    """In the lattice, the slots of ended hypotheses come first and the live slots after them."""

    def __init__(self, decoder: Decoder, fusion: ScorerSet, settings: Beam) -> None:
        super().__init__(decoder, fusion, settings)
        self.settings = settings
        self.room = round(settings.beam_size * (settings.patience or 1))  # for ended hypotheses

    def start(self) -> BeamState:
        batch, device = len(self.limits), self.limits.device
        cache, live = self.start_live(first_slot_alive(batch, self.settings.beam_size, device))
        empty = torch.full((batch, self.room), NEG_INF, device=device)
        ended = FinalBeam(empty, self.fusion.zeros(batch, self.room), empty, empty > 0, empty > 0)
        return BeamState(cache, live, ended)

    def step(self, state: BeamState) -> tuple[BeamState, Backpointers]:
        live = state.live
        batch, beam = live.token.shape
        over = torch.zeros_like(live.written, dtype=torch.bool)
        if (stopped := self.fusion.stopped(live.scorers, live.token)) is not None:
            acoustic, over = halt(live.acoustic, live.parts, stopped)
            live = live._replace(acoustic=acoustic)
        cache, log_probs = self.decoder.step(state.cache, live.token)
        options = self.fusion.options(live.scorers, log_probs.flatten(0, 1), self.decoder.eos, beam)
        token, log_prob, gains = (field.unflatten(0, (batch, beam)) for field in options)
        full = over | (live.written >= live.limit)  # then all must end here, at no cost
        end_log_prob = log_prob[:, :, 0].masked_fill(full, 0)
        would_end = log_prob.argmax(2) == 0

        # Candidates that go on, [batch, beam * width].
        parent = torch.arange(beam, device=token.device).repeat_interleave(token.shape[2] - 1)
        parent = parent.expand(batch, -1)
        token, log_prob, gains = (x[:, :, 1:].flatten(1, 2) for x in (token, log_prob, gains))
        acoustic = (take(live.acoustic, parent) + log_prob).masked_fill(full, NEG_INF)
        parts = take(live.parts, parent) + gains
        total = acoustic + parts.sum(2)
        ahead = self.fusion.look_ahead(live.scorers, beam, parent, token, log_prob, total > NEG_INF)
        diversity = self.fusion.diversity(ahead, parts)
        # An ending competes for the beam like any other token, on its score alone.
        entry = total.topk(beam).values[:, -1:]
        if diversity is not None:  # but partial matches must not keep the plain reading from ending
            entry = torch.where(would_end, NEG_INF, entry)
        kept = prune(total, beam, diversity, self.settings.diversity_margin)
        ahead = self.fusion.keep(ahead, kept, total.shape[1])
        parent, token, log_prob, gains, acoustic, parts, total = (
            take(field, kept) for field in (parent, token, log_prob, gains, acoustic, parts, total)
        )

        ended, origin = self.collect(state._replace(live=live), end_log_prob, full, over, entry)
        written = token.masked_fill(acoustic == NEG_INF, NO_TOKEN)
        stops = self.stops(ended, total, live.written)
        if diversity is not None and self.settings.patience is None:
            # A hypothesis that skips words collects its gains early, and ends early.
            stops = stops & (ended.acoustic.amax(1) >= acoustic.amax(1))[:, None]
        acoustic = acoustic.masked_fill(stops, NEG_INF)
        scorers = select(live.scorers, flat_rows(parent, beam))
        scorers = self.fusion.advance(scorers, token, log_prob, acoustic > NEG_INF, ahead)

        untimed = token.new_zeros(batch, self.room + beam)
        move = Backpointers(
            torch.cat([origin, parent + self.room], 1),
            torch.cat([torch.full_like(origin, NO_TOKEN), written], 1),
            torch.cat([torch.zeros_like(ended.acoustic), log_prob], 1),
            torch.cat([torch.zeros_like(ended.parts), gains], 1),
            untimed,
            untimed,
        )
        live = Live(live.written + 1, live.limit, token, acoustic, parts, scorers)
        return BeamState(self.decoder.reorder(cache, parent), live, ended), move

    def collect(
        self, state: BeamState, end_log_prob: Tensor, full: Tensor, over: Tensor, entry: Tensor
    ) -> tuple[FinalBeam, Tensor]:
        """Add the hypotheses that end at this step; also give the slot that each came from."""
        live, settings = state.live, self.settings
        acoustic = live.acoustic + end_log_prob
        parts = live.parts + self.fusion.close(live.scorers, *acoustic.shape)
        score = acoustic + parts.sum(2)
        acoustic = acoustic.masked_fill(score < entry, NEG_INF)
        rank = length_normalised(acoustic + parts.sum(2), live.written, settings.length_penalty)
        new = FinalBeam(acoustic, parts, rank, (full & ~over).expand_as(rank), over.expand_as(rank))

        both = FinalBeam(*(torch.cat(pair, 1) for pair in zip(state.ended, new, strict=True)))
        priority = both.rank
        if settings.patience is not None:  # first come, first served
            held = state.ended.rank.masked_fill(state.ended.rank > NEG_INF, -NEG_INF)
            priority = torch.cat([held, rank], 1)
        origin = ranked(priority)[:, : self.room]
        return FinalBeam(*(take(field, origin) for field in both)), origin

    def stops(self, ended: FinalBeam, live_scores: Tensor, length: Tensor) -> Tensor:
        if self.settings.patience is not None:
            return (ended.rank > NEG_INF).all(1, keepdim=True)
        # By rank: on plain scores, a short wrong ending would stop a long right text part-way.
        best = live_scores.amax(1, keepdim=True)
        to_beat = ended.rank.topk(self.settings.nbest).values[:, -1:]
        return to_beat >= length_normalised(best, length, self.settings.length_penalty)

    def done(self, state: BeamState) -> Tensor:
        return (state.live.acoustic == NEG_INF).all(1)

    def finalize(self, state: BeamState) -> FinalBeam:
        return state.ended
