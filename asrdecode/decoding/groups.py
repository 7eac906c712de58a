"""Groups: one speaker's or meeting's clips, which are decoded in their order."""

import copy
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from asrdecode.core.errors import InputError
from asrdecode.core.result import Result
from asrdecode.data.utterance import Utterance
from asrdecode.decoding.clip import Clip
from asrdecode.decoding.retries.base import Memory, Retry

_ATTRIBUTES = ("id", "speaker", "lang")


class Group:
    """Holds a group's copies of the policies that have a memory, until its last clip is done."""

    def __init__(self, clips: int = 1) -> None:
        self.clips_left = clips
        self._policies: list[Retry] = []

    def policies(self, prepared: Sequence[Retry]) -> list[Retry]:
        """Give the recogniser's policies, in which each `Memory` is this group's own."""
        self._policies = self._policies or list(map(_started, prepared))
        return self._policies

    def remember(self, result: Result) -> None:
        for policy in self._policies:
            if isinstance(policy, Memory):
                policy.remember(result)

    def finish_clip(self) -> None:
        self.clips_left -= 1
        if not self.clips_left:
            self._policies = []


def _started(policy: Retry) -> Retry:
    """Give a new copy of a `Memory`. Its lists, sets and dicts are its own, so none can leak."""
    if not isinstance(policy, Memory):
        return policy
    started = copy.copy(policy)
    for name, value in vars(policy).items():
        if isinstance(value, list | set | dict):
            vars(started)[name] = copy.copy(value)
    started.start()
    return started


class Grouping(NamedTuple):
    """The key of the rows by which they are grouped. If it is `required`, some row must have it."""

    key: str
    required: bool

    def values(self, utterances: Sequence[Utterance]) -> list[Hashable]:
        """Give each utterance's value of the key. One that has none gets a value of its own."""
        if self.key in _ATTRIBUTES:
            values = [getattr(utterance, self.key) for utterance in utterances]
        else:
            values = [utterance.fields.get(self.key) for utterance in utterances]
        texts = ["" if value is None else str(value) for value in values]
        if self.required and len(texts) > 1 and not any(texts):
            known = ", ".join(map(str, [*_ATTRIBUTES, *utterances[0].fields]))
            raise InputError(f"no row has a value for data.group_by={self.key}; it may be {known}")
        return [text or index for index, text in enumerate(texts)]


def by_group(clips: Sequence[Clip]) -> list[list[Clip]]:
    """List each group's clips, in their order."""
    groups = defaultdict(list)
    for clip in clips:
        groups[clip.group or clip].append(clip)
    return list(groups.values())


def rounds(groups: Sequence[Sequence[Clip]]) -> Iterator[list[Clip]]:
    """Yield the first clip of every group, then the second of every group, and so on."""
    for clips in zip_longest(*map(_linked, groups)):
        yield [clip for clip in clips if clip]


def _linked(clips: Sequence[Clip]) -> list[Clip]:
    """Give a group's clips, each with its `next_clip`."""
    linked: list[Clip] = []
    for clip in reversed(clips):
        linked.append(replace(clip, next_clip=linked[-1] if linked else None))
    return linked[::-1]
