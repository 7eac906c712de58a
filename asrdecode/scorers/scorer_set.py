"""Any number of scorers, weighted and summed, and a guard, as the searches use them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from asrdecode.core.devices import can_sync_with_host
from asrdecode.core.errors import InputError
from asrdecode.core.scores import NEG_INF, mask_undefined, mix, top_columns
from asrdecode.scorers.base import Batch, Scorer, Step
from asrdecode.scorers.member import Member

States = tuple[Any, ...]  # one for each scorer, then the guard's


class NextTokens(NamedTuple):
    """The tokens that each row may take next. Column 0 is blank, or the end of text."""

    token: Tensor  # [rows, count]
    log_prob: Tensor  # [rows, count], acoustic
    gains: Tensor  # [rows, count, parts], weighted


class Diversity(NamedTuple):
    """What the scorers that have keys say of each candidate, `[batch, candidates]`."""

    keys: Tensor
    gained: Tensor  # their gains so far
    closing: Tensor  # their gain if its transcript ended here


class ScorerSet:
    """The scorers and the guard of one batch, which a `Search` calls as one.

    Each scorer has a part of a hypothesis's score, and a guard that has gains has the last part.
    The special token, which is blank or the end of text, gains nothing. Nor do a decoder's control
    tokens, which advance no state either.

    A search finds it as `self.scorers`. Its members are the scorers whose weight is not 0, and then
    the guard.

    Args:
        scorers: The prepared scorers, by name.
        batch: The utterances to start them for.
        head: The model, or for an attention model its `Decoder` for this batch.
        guard: The prepared `Guard`, or None.
        width: How many hypotheses the search holds for each utterance.

    Examples:
        >>> batch = asrdecode.Batch(model.vocabulary, model.device, ids=("a",))
        >>> scorers = asrdecode.ScorerSet({"n": asrdecode.LengthBonus(2)}, batch, model, None, 1)
        >>> log_probs = torch.zeros(1, len(model.vocabulary), device=model.device)
        >>> zero = log_probs[:, 0]
        >>> fused, gains = scorers.fuse(scorers.initial, log_probs, frame=zero, acoustic=zero)
        >>> fused.max().item(), fused[0, model.blank].item()
        (2.0, -inf)
    """

    def __init__(
        self, scorers: Mapping[str, Scorer[Any]], batch: Batch, head: Any, guard: Any, width: int
    ) -> None:
        self.batch, self.first_control = batch, head.first_control
        self.special: int = head.blank if head.frame_synchronous else head.eos
        self.frame_seconds: float = getattr(head, "frame_seconds", 0.0)
        offline = batch.encoded is not None
        alone = len(batch) * width == 1 and offline and can_sync_with_host(batch.device)
        active = {name: scorer for name, scorer in scorers.items() if scorer.weight != 0}
        self.names = list(active)
        self.scorers = [Member(scorer, scorer.weight, batch, alone) for scorer in active.values()]
        self.guard = Member(guard, 1.0, batch, alone) if guard else None
        self.members = [*self.scorers, self.guard] if self.guard else self.scorers
        self.parts = self.members if guard and guard.defines("gains") else self.scorers
        self.timed = bool(guard) or any(member.timed for member in self.scorers)
        self.initial: States = tuple(member.initial for member in self.members)
        # The indices of the scorers that have keys, and of those that have delayed gains.
        keys = (member.ask("key", (len(batch),), member.initial) for member in self.scorers)
        self.keyed = [index for index, key in enumerate(keys) if key is not None]
        self.delayed = [index for index, member in enumerate(self.scorers) if member.delays]
        # A scorer with a pre-beam comes last, since the others choose its candidates.
        self._in_order = sorted(enumerate(self.parts), key=lambda pair: bool(pair[1].pre_beam_size))

    def zeros(self, *shape: int) -> Tensor:
        """Give no gain in any part, `[*shape, parts]`."""
        return torch.zeros(*shape, len(self.parts), device=self.batch.device)

    def fuse(
        self, states: States, log_probs: Tensor, frame: Tensor, acoustic: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """Add all weighted gains to `log_probs`, `[rows, vocab]`, as in shallow fusion.

        It gives the sum, in which the special token is masked, and each part's unweighted gains.
        `frame` and `acoustic` are as in a `Step`, in any shape.
        """
        step = Step(log_probs, frame.flatten(), acoustic.flatten(), self.frame_seconds)
        fused = log_probs if self.parts else log_probs.clone()  # each `add` below makes a copy
        gains = [log_probs] * len(self.parts)
        for index, member in self._in_order:
            gains[index] = self._gains(member, states[index], step, fused)
            fused = fused.add(gains[index], alpha=member.weight)
        fused[:, self.special] = NEG_INF
        if self.first_control is not None:
            fused[:, self.first_control :] = log_probs[:, self.first_control :]
        if gains and not (can_sync_with_host(fused.device) and float(fused.max()) < math.inf):
            possible = (log_probs + step.acoustic[:, None])[:, : self.first_control]
            possible[:, self.special] = NEG_INF
            for member, gain in zip(self.parts, gains, strict=True):
                member.note_nan(gain[:, : self.first_control], possible)
            mask_undefined(fused)
        return fused, gains

    def _gains(self, member: Member, state: Any, step: Step, fused: Tensor) -> Tensor:
        """Ask a member for its gains. With a pre-beam, only the best tokens by `fused` get any."""
        if member is self.guard:
            return member.ask("gains", fused.shape, state, step.log_probs)
        if not member.pre_beam_size:
            return member.ask("gains_at", fused.shape, state, step)
        text = mask_undefined(fused[:, : self.first_control].clone())
        text[:, self.special] = NEG_INF
        _, tokens = top_columns(text, min(member.pre_beam_size, text.shape[1]))
        gains = member.ask("gains_at", tokens.shape, state, step._replace(candidates=tokens))
        return torch.full_like(fused, NEG_INF).scatter_(1, tokens, gains.float())

    def gather(self, gains: list[Tensor], tokens: Tensor, slots: Tensor | None = None) -> Tensor:
        """Give the weighted gains of `tokens`, `[rows, n]`, as `[rows, n, parts]`.

        With `slots`, both are `[batch, n]`, and each token follows that slot of its beam.
        """
        if not gains:
            return self.zeros(*tokens.shape)
        places = tokens if slots is None else torch.add(tokens, slots, alpha=gains[0].shape[1])
        by_part = [
            member.weight * gain.reshape(len(tokens), -1).gather(1, places).float()
            for member, gain in zip(self.parts, gains, strict=True)
        ]
        weighted = torch.stack(by_part, -1)
        if self.first_control is not None:
            weighted = weighted.masked_fill((tokens >= self.first_control)[..., None], 0)
        return mask_undefined(weighted)

    def guarded(self, log_probs: Tensor, gains: list[Tensor]) -> Tensor:
        """Give `log_probs` with the guard's gains alone."""
        if len(self.parts) == len(self.scorers):
            return log_probs
        guarded = mask_undefined(log_probs + gains[-1])
        guarded[:, self.special] = log_probs[:, self.special]
        return guarded

    def next_tokens(
        self, states: States, log_probs: Tensor, frame: Tensor, acoustic: Tensor, count: int
    ) -> NextTokens:
        """Give the special token, and then each row's `count` best others after `fuse`."""
        fused, gains = self.fuse(states, log_probs, frame, acoustic)
        best, tokens = top_columns(fused, min(count, fused.shape[1] - 1))
        if self.keyed and count > 1:
            # Keep the unbiased reading on offer, however many tokens the scorers lift above it.
            _, unbiased = top_columns(log_probs, 1)
            on_offer = (tokens == unbiased).any(1, keepdim=True)
            best = torch.cat([best, fused.gather(1, unbiased).masked_fill(on_offer, NEG_INF)], 1)
            tokens = torch.cat([tokens, unbiased], 1)
        log_prob = log_probs.gather(1, tokens).masked_fill(best == NEG_INF, NEG_INF)
        return NextTokens(
            pad(tokens, (1, 0), value=self.special),
            torch.cat([log_probs[:, self.special, None], log_prob], 1),
            pad(self.gather(gains, tokens), (0, 0, 1, 0)),
        )

    def advance(
        self,
        index: int,
        state: Any,
        tokens: Tensor,
        log_probs: Tensor,
        emitted: Tensor,
        frame: Tensor,
    ) -> Any:
        """Advance the member at `index` for the rows that `emitted` their `tokens`.

        The tensors have one element per row, in any shape.
        """
        member = self.members[index]
        if self.first_control is not None:
            emitted = emitted & (tokens < self.first_control)
        arguments = [tokens, frame * self.frame_seconds if member is self.guard else log_probs]
        if member.timed:
            arguments.append(frame)
        return member.advance(state, emitted.flatten(), *map(Tensor.flatten, arguments))

    def delayed_gains(self, states: States, tokens: Tensor, emitted: Tensor) -> Tensor:
        """Give the weighted delayed gains of the tokens just written, `[batch, beam, parts]`."""
        rows = emitted.numel()
        gains = self.zeros(rows)
        for index in self.delayed:
            member = self.scorers[index]
            if (gain := member.ask("delayed_gain", (rows,), states[index])) is not None:
                gains[:, index] = member.weight * gain
        wrote = emitted if self.first_control is None else emitted & (tokens < self.first_control)
        return mask_undefined(gains).unflatten(0, wrote.shape).masked_fill(~wrote[:, :, None], 0)

    def close(self, states: States, acoustic: Tensor) -> Tensor:
        """Give the weighted final scores of a beam with these scores, `[batch, beam, parts]`."""
        rows = acoustic.numel()
        closing = self.zeros(rows)
        for index, member in enumerate(self.scorers):
            if (gain := member.ask("close", (rows,), states[index])) is not None:
                member.note_nan(gain, acoustic.flatten())
                closing[:, index] = member.weight * gain
        return mask_undefined(closing).unflatten(0, acoustic.shape)

    def stopped(self, states: States, like: Tensor) -> Tensor | None:
        """Give the rows that the guard stops, in the shape of `like`, or None for no row."""
        stops = self.guard.ask("stops", (like.numel(),), states[-1]) if self.guard else None
        return None if stops is None else stops.view_as(like)

    def diversity(self, states: Mapping[int, Any], parts: Tensor) -> Diversity:
        """Give what pruning needs to know of candidates with these states and parts."""
        gained = closing = torch.zeros_like(parts[:, :, 0])
        keys = gained.long()
        for index in self.keyed:
            member = self.scorers[index]
            key = member.ask("key", (keys.numel(),), states[index])
            gain = member.ask("close", (keys.numel(),), states[index])
            keys, gained = mix(keys, key.view_as(keys)), gained + parts[:, :, index]
            if gain is not None:
                closing = closing.add(gain.view_as(keys), alpha=member.weight)
        return Diversity(keys, gained, mask_undefined(closing))

    def check(self) -> None:
        """Raise an `InputError` if a member has given NaN. It is called after the last step."""
        for member in self.parts:
            if member.gave_nan:
                raise InputError(f"{member.name} gave NaN as a score; to mask a token, give -inf")
