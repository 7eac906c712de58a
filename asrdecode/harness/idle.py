"""Finding the settings that ask for something and would get nothing.

Every choice of a group takes the group's main keys, and every search those of all kinds of model,
so that a sweep can cross them. A key is idle only if no point that sets it also reads it.
"""

import inspect
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from asrdecode.core.errors import InputError
from asrdecode.decoding.streaming.settings import Streaming
from asrdecode.harness.loaded import build_search, model_class, takes_beam_size
from asrdecode.search.strategies import READ_BY_KIND, Strategy, is_read

Config = Mapping[str, Any]

LISTS = ("hotwords.file", "hotwords.phrases")  # a run counts them even if decoding has no use
NO_LIST = "there are no hotwords to look for; give hotwords.file=FILE, or choose hotwords=none"
_STREAM_DEFAULTS = vars(Streaming())


def idle_keys(configs: Sequence[Config]) -> dict[str, str]:
    """Give the keys that some config sets and none of those reads, each with what it needs."""
    points, idle = list(map(_Point, configs)), dict[str, str]()
    for need in _needs():
        for key in need.keys.split():
            asking = [point for point in points if point.asks_for(key)]
            if asking and not any(_may_be_met(need, point) for point in asking):
                idle.setdefault(key, need.remedy)
    return idle


def refuse_idle(configs: Sequence[Config]) -> None:
    """Refuse a command, or all points of a sweep, if a key is idle. A run's lists are counted."""
    for key, remedy in idle_keys(configs).items():
        if not (key in LISTS and "stress" in configs[0]):
            raise InputError(idle_message(key, remedy))


def idle_message(key: str, remedy: str) -> str:
    return f"{key} does not change decoding without {remedy}"


def lacks_list(config: Config, rows_have_lists: Callable[[], bool]) -> bool:
    """Say whether one of our hotword scorers is chosen and given no list. An empty file is one."""
    point = _Point(config)
    if not point.asks_for("hotwords") or any(map(point.value, LISTS)):
        return False
    return not (point.value("hotwords.per_utterance") and rows_have_lists())


class _Point:
    """One config, with the questions that the needs ask of it."""

    def __init__(self, config: Config) -> None:
        self.config = config

    def group(self, name: str) -> Mapping[str, Any]:
        return node if isinstance(node := self.config.get(name), dict) else {}

    def value(self, key: str) -> Any:
        group, _, name = key.partition(".")
        return self.group(group).get(name)

    def choice(self, group: str) -> str | None:
        """Give the name of a group's class, or None if it has none."""
        target = self.group(group).get("_target_")
        return str(target).removeprefix("asrdecode.") if target else None

    def asks_for(self, key: str) -> bool:
        """Say whether a key is neither off nor its default. A user's class reads what it likes."""
        group, _, name = key.partition(".")
        choice = self.choice(group)
        if key == "search.beam_size":
            return self.value(key) not in (None, 1)
        if choice and "." in choice:
            return False
        if not name:
            return bool(choice)
        value = self.value(key)
        value = tuple(value) if isinstance(value, list) else value
        return bool(value) and value != self._default(group, name)

    def _default(self, group: str, name: str) -> Any:
        if group == "stream":
            return _STREAM_DEFAULTS[name]
        if not self.choice(group):
            return None
        with suppress(AttributeError, KeyError, ValueError):  # then building it will say more
            target = pkgutil.resolve_name(self.group(group)["_target_"])
            return inspect.signature(target).parameters[name].default
        return None

    @cached_property
    def model(self) -> Any:
        return model_class(self.group("model"))

    @cached_property
    def search(self) -> Strategy:
        return build_search(self.group("search"))

    @property
    def streams(self) -> bool:
        """Whether this is `stream`, which alone has `pcm`, or a run that is given a chunk."""
        return "pcm" in self.config or self.value("stream.chunk_ms") is not None

    @property
    def reads_manifest(self) -> bool:
        """Whether this is `run`, `calibrate`, or `explain` for a row."""
        return "normalizer" in self.config or self.config.get("id") is not None

    @property
    def lm_only_ranks(self) -> bool:
        """Whether the LM is known to score no token before it has been chosen."""
        mode = self.value("lm.mode")
        return mode in ("delayed", "rescore") or mode == "auto" and bool(self.value("lm.prompt"))


class _Need(NamedTuple):
    keys: str  # between spaces; a group's name stands for its choice
    remedy: str
    is_met: Callable[[_Point], object]


def _may_be_met(need: _Need, point: _Point) -> bool:
    """A point whose model or search cannot be made out gets the benefit of the doubt."""
    with suppress(InputError):
        return bool(need.is_met(point))
    return True


def _needs() -> Iterator[_Need]:
    yield from _search_needs()
    yield from _scorer_needs()
    yield from _retry_needs()
    yield from _stream_needs()
    yield _Need(
        "stress.noise", "stress.snr_db", lambda point: point.value("stress.snr_db") is not None
    )
    yield _Need(
        "data.path data.limit data.group_by",
        "a command that reads a set",
        lambda point: point.reads_manifest,
    )


def _search_needs() -> Iterator[_Need]:
    def for_kind(name: str, kind: str) -> _Need:
        return _Need(
            f"search.{name}",
            f"a model of the kind {kind}",
            lambda point: is_read(name, point.model),
        )

    yield _Need(
        "search.beam_size", "search=beam", lambda point: takes_beam_size(point.group("search"))
    )
    yield _Need(
        "search.nbest", "format=json", lambda point: point.config.get("format", "json") == "json"
    )
    yield from (for_kind(name, kind) for name, kind in READ_BY_KIND.items())
    yield _Need("search.speech_bonus", "a beam of 2 or more", lambda point: point.search.width > 1)


def _scorer_needs() -> Iterator[_Need]:
    yield _Need(" ".join(LISTS), "hotwords=graph", lambda point: point.choice("hotwords"))
    yield _Need(
        "hotwords.weight",
        "hotwords=graph",
        lambda point: point.choice("hotwords") not in (None, "HotwordPrompt"),
    )
    yield _Need("lm.path lm.weight", "lm=ngram", lambda point: point.choice("lm"))
    yield _Need("joint.model joint.weight", "joint=ctc", lambda point: point.choice("joint"))
    yield _Need("lm.context", "lm.mode=fuse", lambda point: not point.lm_only_ranks)
    yield _Need(
        "lm",
        "search=beam",
        lambda point: (
            not point.lm_only_ranks or point.value("lm.weight") == 0 or point.search.width > 1
        ),
    )
    yield _Need(
        "grammar.tolerance grammar.letters",
        "grammar.pattern or grammar.file",
        lambda point: (
            point.value("grammar.pattern") is not None or point.value("grammar.file") is not None
        ),
    )


def _retry_needs() -> Iterator[_Need]:
    names = "temperatures best_of log_prob_threshold no_speech_threshold steps_per_second"
    yield _Need(_keys("fallback", names.split()), "an attention model", _writes_token_by_token)
    yield _Need(
        "fallback.drop_earlier",
        "long_audio=sequential",
        lambda point: point.choice("long_audio") != "VadSegments",
    )
    yield _Need(
        "second_pass",
        "search=beam or search=sample",
        lambda point: point.search.width > 1 or point.choice("fallback"),
    )
    yield _Need(
        "second_pass.scale",
        "second_pass.weights=scores",
        lambda point: (
            point.value("second_pass.weights") == "scores"
            or point.value("second_pass.weights") == "auto"
            and point.search.beam_size > 1
        ),
    )


def _stream_needs() -> Iterator[_Need]:
    yield _Need(_keys("stream", _STREAM_DEFAULTS), "stream.chunk_ms", lambda point: point.streams)
    yield _Need(
        "stream.silence_ms stream.idle_ms stream.length_ms",
        "stream.endpointing=true",
        lambda point: point.value("stream.endpointing"),
    )
    yield _Need(
        "long_audio",
        "offline decoding",
        lambda point: not (point.streams and point.choice("long_audio") == "SequentialWindows"),
    )
    yield _Need("stream.token_bonus", "search=beam", lambda point: point.search.beam_size > 1)
    yield _Need("stream.clear_ms", "an attention model", _writes_token_by_token)
    yield _Need(
        "stream.right_ms stream.settle_ms",
        "a CTC model or a transducer",
        lambda point: point.model.frame_synchronous,
    )


def _writes_token_by_token(point: _Point) -> bool:
    return not point.model.frame_synchronous


def _keys(group: str, names: Iterable[str]) -> str:
    return " ".join(f"{group}.{name}" for name in names)
