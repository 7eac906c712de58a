"""CTC greedy search and prefix beam search. A step reads one frame."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from asrdecode.core.scores import NEG_INF, mix, top_columns
from asrdecode.core.states import take
from asrdecode.search.backtrace import Backpointers, FinalBeam
from asrdecode.search.base import Search, SearchState
from asrdecode.search.beam import BeamSearch, Candidates
from asrdecode.search.frames import frames_at, penalise_blank
from asrdecode.search.pruning import find
from asrdecode.search.skips import plan_skips

_NO_HASH = -2  # of an empty slot. The empty prefix's is 0, and its parent's -1


class CtcSearch(Search):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.blank: int = self.head.blank
        vocab = torch.arange(len(self.scorers.batch.vocabulary), device=self.device)
        self.sure_blank = torch.where(vocab == self.blank, 0.0, NEG_INF)

    def read(self, state: SearchState) -> Tensor:
        """This frame's log-probabilities, `[batch, vocab]`. Past the end, blank is certain."""
        log_probs = frames_at(self.encoded, state.utterance[:, 0], state.frame[:, 0])
        log_probs = penalise_blank(log_probs, self.blank, self.strategy.blank_penalty)
        return torch.where((state.frame < state.limit)[:, :1], log_probs, self.sure_blank)


class CtcGreedy(CtcSearch):
    """Best-path decoding (Graves et al., ICML 2006): each frame's best label, without repeats.

    The acoustic scores decide where a label starts, and scorers have a say in which label it is.
    So `own` holds two labels of the last frame: the model's best, and the one that was taken.
    """

    def start(self) -> SearchState:
        blank = torch.full_like(self.encoded.lengths[:, None], self.blank)
        return self.initial_state((blank, blank))

    def step(self, state: SearchState) -> tuple[SearchState, Backpointers]:
        log_probs, (last_argmax, last) = self.read(state), state.own
        argmax = log_probs.argmax(1, keepdim=True)
        # A new label differs from the last: with no blank between, that would be the last one held.
        fused, gains = self.scorers.fuse(state.scorers, log_probs, state.frame, state.acoustic)
        best, new = fused.scatter_(1, last, NEG_INF).max(1, keepdim=True)
        new = new.masked_fill(best == NEG_INF, self.blank)  # the scorers mask every label
        held = (argmax == last_argmax) | (argmax == last)
        label = torch.where(argmax == self.blank, argmax, torch.where(held, last, new))

        sounds, after = label != self.blank, state.frame + 1
        emitted, log_prob = sounds & (label != last), log_probs.gather(1, label)
        state, pointers = self.append(state, label, log_prob, gains, emitted, after * sounds)
        return state._replace(frame=after.minimum(state.limit), own=(argmax, label)), pointers


class Prefixes(NamedTuple):
    """Tensors are `[batch, beam]`."""

    ends_in_blank: Tensor  # the acoustic score of the prefix's paths that end in a blank
    ends_in_label: Tensor  # and of those that end in its last label
    last: Tensor  # blank for the empty prefix
    hash: Tensor
    parent_hash: Tensor  # of the prefix without its last label


class Paths(NamedTuple):
    """Prefixes after this frame, `[batch, n]`, each with the slot that most of it came from."""

    parent: Tensor
    label: Tensor
    emitted: Tensor
    ends_in_blank: Tensor
    ends_in_label: Tensor


class CtcBeam(CtcSearch, BeamSearch):
    """Prefix beam search (Hannun et al., 2014, arXiv 1408.2873, algorithm 1).

    A hypothesis is a prefix of the text, and its acoustic score sums its paths that were kept. It
    is held in two parts, by whether a path ends in a blank, since only after a blank can a label
    be written twice. At each frame a prefix either stays as it is or grows by one label. One that
    grows into a prefix which is in the beam already adds its paths to that one.

    A CPU runs `runtime/compiled/ctc.py` in its place. To try a change here, subclass it or set
    `search.compiled=false`.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.skips = None
        if (sure := self.strategy.skip_above) is not None:
            frames = penalise_blank(self.encoded.frames, self.blank, self.strategy.blank_penalty)
            self.skips = plan_skips(frames, self.encoded.lengths, self.blank, sure)

    def start(self) -> SearchState:
        state = self.initial_state(None)
        zeros, never = state.frame, torch.full_like(state.acoustic, NEG_INF)
        own = Prefixes(state.acoustic, never, zeros + self.blank, zeros, zeros - 1)
        return state._replace(own=own)

    def expand(self, state: SearchState) -> tuple[SearchState, Candidates]:
        log_probs = self.read(state)
        each_slot = log_probs.repeat_interleave(self.width, 0)
        fused, gains = self.scorers.fuse(state.scorers, each_slot, state.frame, state.acoustic)
        gained = state.parts.sum(2)
        grown = self.score_growth(state, fused, gained)
        staying, floor = self.stay(state, log_probs, grown, gained)
        growing = self.grow(state, log_probs, grown, floor)

        paths = Paths(*(torch.cat(pair, 1) for pair in zip(staying, growing, strict=True)))
        gain = self.scorers.gather(gains, paths.label, paths.parent)
        gain.masked_fill_(~paths.emitted[:, :, None], 0)
        parts = take(state.parts, paths.parent) + gain
        acoustic = torch.logaddexp(paths.ends_in_blank, paths.ends_in_label)
        written = paths.label, log_probs.gather(1, paths.label), paths.emitted, gain
        scores = parts, acoustic, acoustic + parts.sum(2)
        return state, Candidates(paths.parent, *written, *scores, paths[-2:])

    def score_growth(self, state: SearchState, fused: Tensor, gained: Tensor) -> Tensor:
        """The whole score of each prefix with each label added, `[batch, beam * vocab]`."""
        grown, last = fused.view(*gained.shape, -1), state.own.last[:, :, None]
        repeated = grown.gather(2, last) + (state.own.ends_in_blank + gained)[:, :, None]
        grown.add_((state.acoustic + gained)[:, :, None]).scatter_(2, last, repeated)
        return grown.flatten(1)

    def stay(
        self, state: SearchState, log_probs: Tensor, grown: Tensor, gained: Tensor
    ) -> tuple[Paths, Tensor]:
        """The beam's own prefixes, and a score that all of them reach, `[batch, 1]`.

        A prefix stays through a blank, or by holding its last label. It is also reached from its
        parent prefix if that is in the beam, and such growth is taken out of `grown`.
        """
        own, empty = state.own, state.acoustic == NEG_INF
        last_log_prob = log_probs.gather(1, own.last)
        in_blank = state.acoustic + log_probs[:, self.blank, None]
        in_label = own.ends_in_label + last_log_prob
        stayed = torch.logaddexp(in_blank, in_label)

        parent, orphan = find(own.parent_hash, own.hash.masked_fill(empty, _NO_HASH))
        orphan |= empty
        joined = (_before(state, parent, own.last) + last_log_prob).masked_fill_(orphan, NEG_INF)
        restarts = joined > stayed  # then this frame is where its last label starts
        twin = torch.add(own.last, parent, alpha=log_probs.shape[1]).masked_fill_(
            orphan, self.blank
        )
        floor = torch.where(restarts, grown.gather(1, twin), stayed + gained).amin(1, keepdim=True)
        grown.scatter_(1, twin, NEG_INF)
        source = torch.where(restarts, parent, self.slots)
        return Paths(source, own.last, restarts, in_blank, torch.logaddexp(in_label, joined)), floor

    def grow(self, state: SearchState, log_probs: Tensor, grown: Tensor, floor: Tensor) -> Paths:
        """The new prefixes that pruning may want."""
        vocab = log_probs.shape[1]
        if self.scorers.keyed or self.strategy.has_own_pruning:
            # Such pruning looks further down, and always at each prefix's unbiased reading.
            unbiased = torch.add(log_probs.argmax(1, keepdim=True), self.slots, alpha=vocab)
            best, chosen = top_columns(grown.scatter(1, unbiased, NEG_INF), 2 * self.width)
            best = torch.cat([grown.gather(1, unbiased), best], 1)
            chosen, possible = torch.cat([unbiased, chosen], 1), best > NEG_INF
        else:  # top-k is several times faster where most scores are equal
            best, chosen = top_columns(grown.clamp_(min=floor), self.width)
            possible = best > floor
        parent = chosen // vocab
        label = torch.sub(chosen, parent, alpha=vocab)
        score = _before(state, parent, label) + log_probs.gather(1, label)
        never = torch.full_like(score, NEG_INF)
        return Paths(parent, label, possible, never, torch.where(possible, score, never))

    def commit(self, state: SearchState, kept: Candidates) -> tuple[SearchState, Backpointers]:
        (in_blank, in_label), here = kept.own, (state.utterance, state.frame)
        frame = (self.skips.held[here] if self.skips else state.frame + 1).minimum(state.limit)
        pointers = kept.backpointers(state.frame, frame * (kept.emitted | (in_label > in_blank)))
        if self.skips:  # past a sure blank, every path ends in a blank
            held, frame = frame, self.skips.onward[here].minimum(state.limit)
            in_blank = torch.where(blank_follows := frame > held, kept.acoustic, in_blank)
            in_label = in_label.masked_fill(blank_follows, NEG_INF)
        old, older = take(state.own.hash, kept.parent), take(state.own.parent_hash, kept.parent)
        new = torch.where(kept.emitted, mix(old, kept.token), old)
        own = Prefixes(in_blank, in_label, kept.token, new, torch.where(kept.emitted, old, older))
        return state._replace(frame=frame, own=own), pointers

    def finalize(self, state: SearchState) -> FinalBeam:
        if self.skips:
            state = state._replace(acoustic=state.acoustic + self.skips.score[state.utterance])
        return super().finalize(state)

    def shifted(self, state: SearchState, acoustic: Tensor, parts: Tensor) -> SearchState:
        in_blank, in_label = (scores + acoustic for scores in state.own[:2])
        own = Prefixes(in_blank, in_label, *state.own[2:])
        total = torch.logaddexp(in_blank, in_label)
        return state._replace(acoustic=total, parts=state.parts + parts, own=own)


def _before(state: SearchState, parent: Tensor, label: Tensor) -> Tensor:
    """The score of the parent's paths that `label` can follow as a new label."""
    after_blank, after_any = (
        x.gather(1, parent) for x in (state.own.ends_in_blank, state.acoustic)
    )
    return torch.where(label == state.own.last.gather(1, parent), after_blank, after_any)
