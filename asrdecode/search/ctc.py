"""CTC greedy search and prefix beam search. A step reads one frame."""

from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from asrdecode.core.heads import CtcHead, Encoded
from asrdecode.core.states import flat_rows, select, take
from asrdecode.scorers.scorer_set import ScorerSet, States
from asrdecode.search.backtrace import NO_TOKEN, Backpointers, FinalBeam, ranked_by_score
from asrdecode.search.frames import BeamScores, FrameSearch
from asrdecode.search.pruning import NEG_INF, find, first_slot_alive, mix, prune, top_columns
from asrdecode.search.skips import plan_skips
from asrdecode.search.strategies import Beam, Strategy

_NO_HASH = -2  # of an empty slot. The empty prefix's is 0, and its stem's -1


class Clock(NamedTuple):
    utterance: Tensor  # [batch], the row of the encoder's output
    frame: Tensor  # [batch]
    length: Tensor  # [batch]

    def tick(self, to: Tensor | None = None) -> "Clock":
        frame = self.frame + 1 if to is None else to
        return Clock(self.utterance, torch.minimum(frame, self.length), self.length)


class GreedyState(NamedTuple):
    clock: Clock
    argmax: Tensor  # [batch], the acoustically best label of the last frame
    label: Tensor  # [batch], the label that the path took there
    acoustic: Tensor  # [batch]
    parts: Tensor  # [batch, scorers]
    scorers: States


class PrefixState(NamedTuple):
    """Tensors are `[batch, beam]`."""

    clock: Clock
    ends_in_blank: Tensor  # the acoustic score of the prefix's paths that end in a blank
    ends_in_label: Tensor  # and of those that end in its last label
    parts: Tensor  # [batch, beam, scorers]
    last: Tensor  # blank for the empty prefix
    hash: Tensor
    stem_hash: Tensor  # of the prefix without its last label
    scorers: States


State = TypeVar("State", GreedyState, PrefixState)


class _CtcSearch(FrameSearch[State], Generic[State]):
    def __init__(
        self, network: CtcHead, encoded: Encoded, fusion: ScorerSet, settings: Strategy
    ) -> None:
        super().__init__(network.blank, encoded, fusion, settings)
        vocab = torch.arange(encoded.frames.shape[2], device=encoded.frames.device)
        self.sure_blank = torch.where(vocab == self.blank, 0.0, NEG_INF)

    def start_clock(self) -> Clock:
        lengths = self.encoded.lengths
        utterances = torch.arange(len(lengths), device=lengths.device)
        return Clock(utterances, torch.zeros_like(lengths), lengths)

    def read(self, clock: Clock) -> Tensor:
        """This frame's log-probabilities, `[batch, vocab]`. Past the end, blank is certain."""
        log_probs = self.penalised(self.frames_at(clock.utterance, clock.frame))
        return torch.where((clock.frame < clock.length)[:, None], log_probs, self.sure_blank)

    def done(self, state: State) -> Tensor:
        return state.clock.frame >= state.clock.length

    def resume(self, state: State) -> State:
        return state._replace(clock=self.start_clock()._replace(frame=state.clock.frame))


class CtcGreedy(_CtcSearch[GreedyState]):
    """The acoustic scores decide where a label starts; scorers have a say in which label it is."""

    def start(self) -> GreedyState:
        clock = self.start_clock()
        blank = torch.full_like(clock.frame, self.blank)
        acoustic = torch.zeros_like(blank, dtype=torch.float32)
        parts = self.fusion.zeros(len(blank))
        return GreedyState(clock, blank, blank, acoustic, parts, self.fusion.start(1))

    def step(self, state: GreedyState) -> tuple[GreedyState, Backpointers]:
        log_probs = self.read(state.clock)
        argmax = log_probs.argmax(1)
        # A new label differs from the last: with no blank between, that would be the last one held.
        fused, gains = self.fusion.fuse(state.scorers, log_probs)
        fused[:, self.blank] = NEG_INF
        best, new = fused.scatter_(1, state.label[:, None], NEG_INF).max(1)
        new = new.masked_fill(best == NEG_INF, self.blank)  # the scorers bar every label
        held = (argmax == state.argmax) | (argmax == state.label)
        label = torch.where(argmax == self.blank, argmax, torch.where(held, state.label, new))
        silent = label == self.blank
        emitted = ~silent & (label != state.label)

        log_prob = log_probs.gather(1, label[:, None])[:, 0]
        gain = self.fusion.gather(gains, label[:, None])[:, 0].masked_fill(~emitted[:, None], 0)
        frame = state.clock.frame
        token = label.masked_fill(~emitted, NO_TOKEN)
        move = Backpointers(
            torch.zeros_like(frame), token, log_prob, gain, frame, (frame + 1) * ~silent
        )
        return GreedyState(
            state.clock.tick(),
            argmax,
            label,
            state.acoustic + log_prob,
            state.parts + gain,
            self.fusion.advance(state.scorers, label, log_prob, emitted),
        ), Backpointers(*(field[:, None] for field in move))

    def finalize(self, state: GreedyState) -> FinalBeam:
        closing = self.fusion.close(state.scorers, len(state.parts), 1)
        return ranked_by_score(state.acoustic[:, None], state.parts[:, None] + closing)

    def standing(self, state: GreedyState) -> BeamScores:
        return BeamScores(state.clock.frame[:, None], state.acoustic[:, None], state.parts[:, None])

    def shifted(self, state: GreedyState, acoustic: Tensor, parts: Tensor) -> GreedyState:
        return state._replace(
            acoustic=state.acoustic + acoustic[:, 0], parts=state.parts + parts[:, 0]
        )


class CtcBeam(_CtcSearch[PrefixState]):
    """Prefix beam search: a prefix's acoustic score sums those of its paths that were kept."""

    def __init__(
        self, network: CtcHead, encoded: Encoded, fusion: ScorerSet, settings: Beam
    ) -> None:
        super().__init__(network, encoded, fusion, settings)
        self.settings = settings
        self.slots = torch.arange(settings.beam_size, device=encoded.frames.device)
        self.skips = None
        if settings.skip_above is not None:
            log_probs = self.penalised(encoded.frames.flatten(0, 1)).view(encoded.frames.shape)
            self.skips = plan_skips(log_probs, encoded.lengths, self.blank, settings.skip_above)

    def start(self) -> PrefixState:
        clock = self.start_clock()
        batch, beam = len(clock.frame), self.settings.beam_size
        scores = first_slot_alive(batch, beam, clock.frame.device)
        zeros = torch.zeros_like(scores, dtype=torch.long)
        return PrefixState(
            clock,
            ends_in_blank=scores,
            ends_in_label=torch.full_like(scores, NEG_INF),
            parts=self.fusion.zeros(batch, beam),
            last=zeros + self.blank,
            hash=zeros,
            stem_hash=zeros - 1,
            scorers=self.fusion.start(beam),
        )

    def step(self, state: PrefixState) -> tuple[PrefixState, Backpointers]:
        batch, beam = state.last.shape
        log_probs = self.read(state.clock)  # [batch, vocab]
        vocab = log_probs.shape[1]
        acoustic = torch.logaddexp(state.ends_in_blank, state.ends_in_label)
        empty, gained = acoustic == NEG_INF, state.parts.sum(2)

        def before(parent: Tensor, label: Tensor) -> Tensor:
            """The score of the parent's paths that `label` can follow as a new label."""
            repeats = label == take(state.last, parent)
            return torch.where(repeats, take(state.ends_in_blank, parent), take(acoustic, parent))

        # A prefix stays as it is through a blank, or by holding its last label.
        last_log_prob = log_probs.gather(1, state.last)
        stay_blank = acoustic + log_probs[:, self.blank, None]
        stay_label = state.ends_in_label + last_log_prob
        stay = torch.logaddexp(stay_blank, stay_label)

        # It is also reached from its stem, if that is in the beam. When most of its score now
        # comes that way, this frame is where its last label starts.
        stem, no_stem = find(state.stem_hash, state.hash.masked_fill(empty, _NO_HASH))
        no_stem |= empty
        from_stem = (before(stem, state.last) + last_log_prob).masked_fill_(no_stem, NEG_INF)
        restarts = from_stem > stay
        stay_label = torch.logaddexp(stay_label, from_stem)

        # Any other label makes a new prefix, [batch, beam, vocab].
        fused, gains = self.fusion.fuse(state.scorers, log_probs.repeat_interleave(beam, 0))
        grown, last = fused.view(batch, beam, vocab), state.last[:, :, None]
        repeated = grown.gather(2, last) + (state.ends_in_blank + gained)[:, :, None]
        grown.add_((acoustic + gained)[:, :, None]).scatter_(2, last, repeated)
        grown[:, :, self.blank] = NEG_INF
        merged = torch.add(state.last, stem, alpha=vocab).masked_fill_(no_stem, self.blank)
        grown = grown.flatten(1)
        floor = torch.where(restarts, grown.gather(1, merged), stay + gained).amin(1, keepdim=True)
        best, chosen = self.shortlist(grown.scatter_(1, merged, NEG_INF), log_probs, floor)
        new_parent = chosen // vocab
        new_label = torch.sub(chosen, new_parent, alpha=vocab)
        new_score = before(new_parent, new_label) + log_probs.gather(1, new_label)

        # Candidates, [batch, beam + shortlist]: the prefixes that stay, then the new ones.
        parent = torch.cat([torch.where(restarts, stem, self.slots), new_parent], 1)
        label = torch.cat([state.last, new_label], 1)
        emitted = torch.cat([restarts, best > NEG_INF], 1)
        in_blank = torch.cat([stay_blank, torch.full_like(best, NEG_INF)], 1)
        in_label = torch.cat([stay_label, new_score.masked_fill_(best == NEG_INF, NEG_INF)], 1)
        log_prob = log_probs.gather(1, label)
        gain = self.fusion.gather(gains, label, parent).masked_fill_(~emitted[:, :, None], 0)
        parts = take(state.parts, parent) + gain

        total = torch.logaddexp(in_blank, in_label) + parts.sum(2)
        ahead = self.fusion.look_ahead(state.scorers, beam, parent, label, log_prob, emitted)
        diversity = self.fusion.diversity(ahead, parts)
        kept = prune(total, beam, diversity, self.settings.diversity_margin)
        parent, label, emitted, in_blank, in_label, log_prob, gain, parts = (
            take(field, kept)
            for field in (parent, label, emitted, in_blank, in_label, log_prob, gain, parts)
        )

        utterance, frame, _ = state.clock
        clock = state.clock.tick(self.skips.held[utterance, frame] if self.skips else None)
        start = frame[:, None].expand(batch, beam)
        end = clock.frame[:, None] * (emitted | (in_label > in_blank))
        if self.skips:  # past a sure blank, every path ends in a blank
            held, clock = clock.frame, clock.tick(self.skips.onward[utterance, frame])
            blank_follows = (clock.frame > held)[:, None]
            in_blank = torch.where(blank_follows, torch.logaddexp(in_blank, in_label), in_blank)
            in_label = in_label.masked_fill(blank_follows, NEG_INF)
        parent_hash = take(state.hash, parent)
        scorers = select(state.scorers, flat_rows(parent, beam))
        ahead = self.fusion.keep(ahead, kept, total.shape[1])
        return PrefixState(
            clock,
            in_blank,
            in_label,
            parts,
            label,
            torch.where(emitted, mix(parent_hash, label), parent_hash),
            torch.where(emitted, parent_hash, take(state.stem_hash, parent)),
            self.fusion.advance(scorers, label, log_prob, emitted, ahead),
        ), Backpointers(parent, label.masked_fill(~emitted, NO_TOKEN), log_prob, gain, start, end)

    def shortlist(self, grown: Tensor, log_probs: Tensor, floor: Tensor) -> tuple[Tensor, Tensor]:
        """The new prefixes that may be kept, out of `grown`, `[batch, beam * vocab]`.

        A whole beam of old prefixes scores at least `floor`, `[batch, 1]`.
        """
        beam, vocab = self.settings.beam_size, log_probs.shape[1]
        if not self.fusion.keyed:
            # Top-k is several times faster where most scores are equal.
            best, chosen = top_columns(grown.clamp_(min=floor), beam)
            return best.masked_fill_(best <= floor, NEG_INF), chosen
        # Diverse pruning looks further down, and always at each prefix's plain reading.
        first_columns = torch.arange(0, beam * vocab, vocab, device=grown.device)
        plain = first_columns + log_probs.argmax(1, keepdim=True)
        best, chosen = top_columns(grown.scatter(1, plain, NEG_INF), 2 * beam)
        return torch.cat([grown.gather(1, plain), best], 1), torch.cat([plain, chosen], 1)

    def finalize(self, state: PrefixState) -> FinalBeam:
        _, acoustic, parts = self.standing(state)
        if self.skips:
            acoustic = acoustic + self.skips.score[state.clock.utterance, None]
        return ranked_by_score(acoustic, parts + self.fusion.close(state.scorers, *acoustic.shape))

    def standing(self, state: PrefixState) -> BeamScores:
        acoustic = torch.logaddexp(state.ends_in_blank, state.ends_in_label)
        return BeamScores(state.clock.frame[:, None].expand_as(acoustic), acoustic, state.parts)

    def shifted(self, state: PrefixState, acoustic: Tensor, parts: Tensor) -> PrefixState:
        return state._replace(
            ends_in_blank=state.ends_in_blank + acoustic,
            ends_in_label=state.ends_in_label + acoustic,
            parts=state.parts + parts,
        )
