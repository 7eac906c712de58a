"""Which column of stored logits is blank. It is the model's, and so is the same for all clips."""

from collections.abc import Sequence

import torch
from torch import Tensor

from asrdecode.core.errors import InputError

ENDS = {"first": 0, "last": -1}
_NAMES = ("<blank>", "<blk>", "<ctc_blank>", "<pad>", "[PAD]", "<eps>", "")  # the likeliest first
_ENOUGH_FRAMES = 25  # to judge from one clip that a blank is wrong


def blank_id(labels: Sequence[str], blank: int | str | None) -> int:
    """Give the id that the setting `blank` stands for: one past the labels if they lack it."""
    if blank is None:
        named = [labels.index(name) for name in _NAMES if name in labels]
        if named:
            return named[0]
        return 0 if labels[0] in ("-", "_") else len(labels)
    if blank in ENDS:
        end = ENDS[str(blank)] % len(labels)
        return end if labels[end] in (*_NAMES, "-", "_") else len(labels)
    if type(blank) is int and 0 <= blank <= len(labels):
        return blank
    if blank not in labels:
        raise InputError(
            f"model.blank must be first, last, a token, or an id up to {len(labels)}, not {blank!r}"
        )
    return labels.index(str(blank))


def check_blank_occurs(name: str, log_probs: Tensor, blank: int) -> None:
    """Refuse a clip in which a token that was taken for blank by its name is clearly none."""
    shares = log_probs.exp().mean(0)
    if shares[blank] < 0.005 and shares.max() > 0.3 and len(log_probs) >= _ENOUGH_FRAMES:
        raise InputError(
            f"{name}: token {blank} is taken for blank and hardly occurs, while token "
            f"{int(shares.argmax())} has {shares.max():.0%} of the frames; set model.blank"
        )


class UnlistedBlank:
    """Finds whether a blank that the vocabulary does not list is the first column or the last.

    It decides once, from the frames of all clips that were counted before the first is decoded.

    Args:
        pieces: What each of the listed tokens writes.
    """

    def __init__(self, pieces: Sequence[bytes]) -> None:
        self.end: str | None = None
        self._wins = torch.zeros(len(pieces) + 1, dtype=torch.long)  # frames, by their best column
        self._may_be_space = [column for column in ENDS.values() if pieces[column] == b" "]

    def count(self, scores: Tensor) -> None:
        """Add a clip's frames to the evidence."""
        if self.end is None:
            self._wins += _wins(scores)

    def end_for(self, name: str, scores: Tensor) -> str:
        """Give first or last, and refuse a clip that clearly has its blank at the other end."""
        if self.end is None:
            ends = self._plausible_ends(self._wins + _wins(scores))
            if len(ends) != 1:
                raise InputError(
                    f"{name}: cannot tell which column is blank; set model.blank to first or last"
                )
            [self.end] = ends
        [other], wins = ENDS.keys() - {self.end}, _wins(scores)
        is_outvoted = wins[ENDS[other]] > len(scores) / 2 and self._plausible_ends(wins) == [other]
        if is_outvoted and len(scores) >= _ENOUGH_FRAMES and wins.count_nonzero() > 2:
            raise InputError(
                f"{name}: its blank looks like the {other} column, and that of the other clips is "
                f"the {self.end}; set model.blank, and decode each model's logits on their own"
            )
        return self.end

    def _plausible_ends(self, wins: Tensor) -> list[str]:
        """List the ends that win as many frames as a blank does.

        A blank wins more than any token but the space, which some models hold through pauses. So
        a column that may be the space is no rival to the other, and itself needs most frames.
        """
        ends = []
        for end, column in ENDS.items():
            rivals = wins.clone()
            rivals[[column, *self._may_be_space]] = 0
            needed = wins.sum() / 2 if column in self._may_be_space else rivals.max()
            if wins[column] > needed:
                ends.append(end)
        return ends


def _wins(scores: Tensor) -> Tensor:
    return scores.argmax(1).bincount(minlength=scores.shape[1])
