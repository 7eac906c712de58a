"""Ancestral sampling for the models that read frames. Each slot draws a path of its own.

A CTC model's frames are independent, and a transducer is normalised step by step. So at a
temperature of 1, and without scorers, a path's text is drawn with just the probability that all
its paths have together.
"""

import zlib
from typing import Any

import torch
from torch import Tensor

from asrdecode.core.scores import mix
from asrdecode.search.backtrace import Backpointers, FinalBeam
from asrdecode.search.base import Search, SearchState
from asrdecode.search.ctc import CtcSearch
from asrdecode.search.transducer import TransducerSearch

LOOP_PENALTY = 1e4  # a loop may score well, but must rank behind the samples that end
_BITS = 24  # of a random number, which is what float32 holds


def seed_of(strategy: Any, utterance: str) -> int:
    """Give the seed of the utterance with this id, which is the same in any batch."""
    return zlib.crc32(f"{strategy.seed} {utterance!a}".encode())


def pick(logits: Tensor, draws: Tensor) -> Tensor:
    """Draw a column of each row, by the inverse of the distribution.

    `draws`, `[rows, 1]`, are uniform from 0 up to 1.
    """
    cumulative = logits.softmax(1).cumsum(1)
    target = (1 - draws) * cumulative[:, -1:]  # above 0, so that what is masked is never drawn
    return torch.searchsorted(cumulative, target).clamp(max=logits.shape[1] - 1)


def tempered(logits: Tensor, temperature: float) -> Tensor:
    """Divide the logits by the temperature."""
    return logits / max(temperature, 1e-20)  # any lower overflows float32


class _FrameSampling(Search):
    """The draws of a search that reads frames."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        seeds = [seed_of(self.strategy, utterance) for utterance in self.scorers.batch.ids]
        self.seeds = torch.tensor(seeds, device=self.device)

    def draw(
        self, logits: Tensor, state: SearchState, place: Tensor, filtered: bool = True
    ) -> Tensor:
        """Draw a column of each row, by a hash of the seed, the slot and the path's `place`."""
        if not self.strategy.temperature:
            return logits.argmax(1).view_as(place)
        hashed = mix(mix(mix(self.seeds[state.utterance] << 20, self.slots), place), place)
        draws = (hashed >> 8 & (1 << _BITS) - 1).view(-1, 1) / (1 << _BITS)
        logits = tempered(logits, self.strategy.temperature)
        if filtered:
            logits = self.strategy.filter_logits(logits)
        return pick(logits, draws).view_as(place)


class CtcSampling(CtcSearch, _FrameSampling):
    """Draws a label for each frame. The state's `own` is the last frame's label."""

    def start(self) -> SearchState:
        state = self.initial_state(None)
        return state._replace(own=state.frame + self.blank)

    def step(self, state: SearchState) -> tuple[SearchState, Backpointers]:
        log_probs, last = self.read(state).repeat_interleave(self.width, 0), state.own.view(-1, 1)
        fused, gains = self.scorers.fuse(state.scorers, log_probs, state.frame, state.acoustic)
        fused[:, self.blank] = log_probs[:, self.blank]
        fused.scatter_(1, last, log_probs.gather(1, last))  # a repeat gains nothing
        label = self.draw(fused, state, state.frame)
        sounds, after = label != self.blank, state.frame + 1
        log_prob = log_probs.gather(1, label.view(-1, 1)).view_as(label)
        emitted = sounds & (label != state.own)
        state, pointers = self.append(state, label, log_prob, gains, emitted, after * sounds)
        return state._replace(frame=after.minimum(state.limit), own=label), pointers


class TransducerSampling(TransducerSearch, _FrameSampling):
    """Draws a token or blank, and a duration, at each step."""

    def step(self, state: SearchState) -> tuple[SearchState, Backpointers]:
        log_probs, duration_log_probs = self.joint(
            state.utterance.flatten(), state.frame.flatten(), state.own.predictor[0]
        )
        fused, gains = self.scorers.fuse(state.scorers, log_probs, state.frame, state.acoustic)
        fused[:, self.blank] = log_probs[:, self.blank]
        place = 2 * (state.frame * self.strategy.max_symbols + state.own.symbols)
        token = self.draw(fused, state, place)
        duration = self.draw(duration_log_probs, state, place + 1, filtered=False)
        log_prob = log_probs.gather(1, token.view(-1, 1)).view_as(token)
        duration_log_prob = duration_log_probs.gather(1, duration.view(-1, 1)).view_as(token)
        state, pointers = self.write(state, token, log_prob, duration, duration_log_prob, gains)
        return self.halted(state), pointers

    def finalize(self, state: SearchState) -> FinalBeam:
        final = super().finalize(state)
        return final._replace(rank=final.rank - LOOP_PENALTY * final.stopped)
