"""CTC greedy search and prefix beam search. A step reads one frame.

A CPU runs the beam's twin in `runtime/compiled/ctc.py`, so an edit to `CtcBeam` changes nothing
there. To try one, subclass it or set `search.compiled=false`.
"""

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
    """What all CTC searches share: reading a frame."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.blank: int = self.head.blank
        vocab = torch.arange(len(self.scorers.batch.vocabulary), device=self.device)
        self.sure_blank = torch.where(vocab == self.blank, 0.0, NEG_INF)

    def read(self, state: SearchState) -> Tensor:
        """Give this frame's log-probabilities, `[batch, vocab]`. Past the end, blank is sure."""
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
        # A new label differs from the last: with no blank between, it would be a repeat.
        fused, gains = self.scorers.fuse(state.scorers, log_probs, state.frame, state.acoustic)
        best, new = fused.scatter_(1, last, NEG_INF).max(1, keepdim=True)
        new = new.masked_fill(best == NEG_INF, self.blank)  # the scorers mask every label
        repeats = (argmax == last_argmax) | (argmax == last)
        label = torch.where(argmax == self.blank, argmax, torch.where(repeats, last, new))

        sounds, after = label != self.blank, state.frame + 1
        emitted, log_prob = sounds & (label != last), log_probs.gather(1, label)
        state, pointers = self.append(state, label, log_prob, gains, emitted, after * sounds)
        return state._replace(frame=after.minimum(state.limit), own=(argmax, label)), pointers


class Prefixes(NamedTuple):
    """What the beam keeps of each prefix, as the state's `own`. Tensors are `[batch, beam]`."""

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
        prefixes = Prefixes(state.acoustic, never, zeros + self.blank, zeros, zeros - 1)
        return state._replace(own=prefixes)

    def expand(self, state: SearchState) -> tuple[SearchState, Candidates]:
        log_probs = self.read(state)
        by_slot = log_probs.repeat_interleave(self.width, 0)
        fused, gains = self.scorers.fuse(state.scorers, by_slot, state.frame, state.acoustic)
        gained = state.parts.sum(2)
        grown = self.score_growth(state, fused, gained)
        staying, floor = self.stay(state, log_probs, grown, gained)
        growing = self.grow(state, log_probs, grown, floor)

        paths = Paths(*(torch.cat(pair, 1) for pair in zip(staying, growing, strict=True)))
        gain = self.scorers.gather(gains, paths.label, paths.parent)
        gain.masked_fill_(~paths.emitted[:, :, None], 0)
        parts = take(state.parts, paths.parent) + gain
        acoustic = torch.logaddexp(paths.ends_in_blank, paths.ends_in_label)
        sounds = paths.emitted | (paths.ends_in_label > paths.ends_in_blank)
        return state, Candidates(
            parent=paths.parent,
            token=paths.label,
            log_prob=log_probs.gather(1, paths.label.where(sounds, self.blank)),
            emitted=paths.emitted,
            gains=gain,
            parts=parts,
            acoustic=acoustic,
            score=acoustic + parts.sum(2),
            own=(paths.ends_in_blank, paths.ends_in_label),
        )

    def score_growth(self, state: SearchState, fused: Tensor, gained: Tensor) -> Tensor:
        """Give the whole score of each prefix with each label added, `[batch, beam * vocab]`."""
        grown, last = fused.view(*gained.shape, -1), state.own.last[:, :, None]
        repeated = grown.gather(2, last) + (state.own.ends_in_blank + gained)[:, :, None]
        grown.add_((state.acoustic + gained)[:, :, None]).scatter_(2, last, repeated)
        return grown.flatten(1)

    def stay(
        self, state: SearchState, log_probs: Tensor, grown: Tensor, gained: Tensor
    ) -> tuple[Paths, Tensor]:
        """List the prefixes that are in the beam, and a score that all of them reach, `[batch, 1]`.

        A prefix stays through a blank, or by holding its last label. It is also reached from its
        parent prefix if that is in the beam, and such growth is taken out of `grown`.
        """
        prefixes, empty = state.own, state.acoustic == NEG_INF
        last_log_prob = log_probs.gather(1, prefixes.last)
        in_blank = state.acoustic + log_probs[:, self.blank, None]
        in_label = prefixes.ends_in_label + last_log_prob
        stayed = torch.logaddexp(in_blank, in_label)

        parent, orphan = find(prefixes.parent_hash, prefixes.hash.masked_fill(empty, _NO_HASH))
        orphan |= empty
        joined = _score_before(state, parent, prefixes.last) + last_log_prob
        joined.masked_fill_(orphan, NEG_INF)
        restarts = joined > stayed  # then this frame is where its last label starts
        twin = torch.add(prefixes.last, parent, alpha=log_probs.shape[1])  # its column in `grown`
        twin.masked_fill_(orphan, self.blank)
        floor = torch.where(restarts, grown.gather(1, twin), stayed + gained).amin(1, keepdim=True)
        grown.scatter_(1, twin, NEG_INF)
        source = torch.where(restarts, parent, self.slots)
        in_label = torch.logaddexp(in_label, joined)
        return Paths(source, prefixes.last, restarts, in_blank, in_label), floor

    def grow(self, state: SearchState, log_probs: Tensor, grown: Tensor, floor: Tensor) -> Paths:
        """List the new prefixes that pruning may want."""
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
        score = _score_before(state, parent, label) + log_probs.gather(1, label)
        never = torch.full_like(score, NEG_INF)
        return Paths(parent, label, possible, never, torch.where(possible, score, never))

    def commit(self, state: SearchState, kept: Candidates) -> tuple[SearchState, Backpointers]:
        (in_blank, in_label), here = kept.own, (state.utterance, state.frame)
        label_end = self.skips.repeats_end[here] if self.skips else state.frame + 1
        frame = label_end = label_end.minimum(state.limit)
        sounds = kept.emitted | (in_label > in_blank)
        pointers = kept.backpointers(state.frame, label_end * sounds)
        if self.skips:  # past a sure blank, every path ends in a blank
            frame = self.skips.blanks_end[here].minimum(state.limit)
            blank_follows = frame > label_end
            in_blank = torch.where(blank_follows, kept.acoustic, in_blank)
            in_label = in_label.masked_fill(blank_follows, NEG_INF)
        old_hash = take(state.own.hash, kept.parent)
        new_hash = torch.where(kept.emitted, mix(old_hash, kept.token), old_hash)
        parent_hash = torch.where(kept.emitted, old_hash, take(state.own.parent_hash, kept.parent))
        prefixes = Prefixes(in_blank, in_label, kept.token, new_hash, parent_hash)
        return state._replace(frame=frame, own=prefixes), pointers

    def finalize(self, state: SearchState) -> FinalBeam:
        if self.skips:
            state = state._replace(acoustic=state.acoustic + self.skips.score[state.utterance])
        return super().finalize(state)

    def shifted(self, state: SearchState, acoustic: Tensor, parts: Tensor) -> SearchState:
        in_blank, in_label = state.own.ends_in_blank + acoustic, state.own.ends_in_label + acoustic
        prefixes = state.own._replace(ends_in_blank=in_blank, ends_in_label=in_label)
        total = torch.logaddexp(in_blank, in_label)
        return state._replace(acoustic=total, parts=state.parts + parts, own=prefixes)


def _score_before(state: SearchState, parent: Tensor, label: Tensor) -> Tensor:
    """Give the score of the parent's paths that `label` can follow as a new label."""
    after_blank = state.own.ends_in_blank.gather(1, parent)
    after_any = state.acoustic.gather(1, parent)
    return torch.where(label == state.own.last.gather(1, parent), after_blank, after_any)
