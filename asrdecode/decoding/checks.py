"""Refusing the combinations that cannot work. This needs no weights."""

from collections.abc import Mapping
from typing import Any

from asrdecode.core.errors import InputError, check_integer, check_number
from asrdecode.decoding.fallback.recipes import Fallback
from asrdecode.decoding.longform.base import LongAudio
from asrdecode.decoding.searcher import Scorers
from asrdecode.guards.base import Guard
from asrdecode.models.base import Model
from asrdecode.scorers.base import Rescorer, Scorer
from asrdecode.scorers.hotwords.prompt import HotwordPrompt
from asrdecode.search.choose import check_strategy, kind_of
from asrdecode.search.strategies import Sample, Strategy


def check_settings(
    adapter: type[Model],
    search: Strategy,
    scorers: Scorers,
    language: str | None,
    context: str | HotwordPrompt | None,
    batch_size: int,
    batch_seconds: float,
) -> None:
    check_strategy(adapter, search)
    check_integer("data.batch_size", batch_size)
    check_number("data.batch_seconds", batch_seconds, 0)
    kind = kind_of(adapter)
    if language is not None and not isinstance(language, str):
        raise InputError(
            f"model.language must be a code such as en, not {language!r}; in YAML, quote 'no'"
        )
    if context and kind != "attention":
        raise InputError(f"a {kind} model takes no prompt; for hotwords, use hotwords=graph")
    if not isinstance(scorers, Mapping):
        raise InputError('scorers takes a name for each, such as {"hotwords": HotwordGraph()}')
    for name, scorer in scorers.items():
        if not isinstance(scorer, Scorer | Rescorer):
            raise InputError(f"the scorer {name!r} must be an instance of asrdecode.Scorer")
        if name == "acoustic":
            raise InputError('a scorer cannot be called "acoustic"')
        if isinstance(scorer, Scorer):
            _check_kind(name, scorer, adapter)


def check_safeguards(
    adapter: type[Model],
    search: Strategy,
    guard: Guard[Any] | None,
    fallback: Fallback | None,
    long_audio: LongAudio | None,
) -> None:
    if not isinstance(guard, Guard | None):
        raise InputError(f"guard must be an instance of asrdecode.Guard, not {guard!r}")
    if not isinstance(fallback, Fallback | None):
        raise InputError(f"fallback must be a WhisperFallback() or an Escalate(), not {fallback!r}")
    if not isinstance(long_audio, LongAudio | None):
        raise InputError(
            f"long_audio must be a VadSegments() or a SequentialWindows(), not {long_audio!r}"
        )
    if guard:
        _check_kind("guard", guard, adapter)
    if fallback:
        _check_kind("fallback", fallback, adapter)
        if isinstance(search, Sample):
            raise InputError(
                "a fallback sets its own temperatures; use search=beam or search=greedy"
            )
    if long_audio:
        long_audio._check(adapter)


def _check_kind(name: str, part: Scorer[Any] | Guard[Any] | Fallback, adapter: type[Model]) -> None:
    if (kind := kind_of(adapter)) not in part.kinds:
        raise InputError(
            f"{name} ({type(part).__name__}) works with {' and '.join(part.kinds)} models, "
            f"and {adapter.__name__} is a {kind} model"
        )
