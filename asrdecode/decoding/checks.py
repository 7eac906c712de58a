"""Refusing the combinations that cannot work. This needs no weights."""

from collections.abc import Mapping, Sequence
from typing import Any

from asrdecode.core.errors import InputError, check_choice, check_flag, check_integer, check_number
from asrdecode.core.heads import require_kind
from asrdecode.decoding.confidence.base import ConfidenceEstimator
from asrdecode.decoding.effort import EFFORTS
from asrdecode.decoding.longform.base import LongAudio
from asrdecode.decoding.longform.windows import SequentialWindows
from asrdecode.decoding.passes.base import Pass
from asrdecode.decoding.passes.model_vote import ModelVote
from asrdecode.decoding.retries.adaptation import Adaptation
from asrdecode.decoding.retries.base import Retry
from asrdecode.decoding.retries.fallback import Fallback
from asrdecode.decoding.retries.views import Views
from asrdecode.guards.base import Guard
from asrdecode.models.base import Model
from asrdecode.scorers.base import Rescorer, Scorer
from asrdecode.scorers.grammar.grammar import Grammar
from asrdecode.search.strategies import Strategy

_OPTIONAL_PARTS = {
    "guard": Guard,
    "grammar": Grammar,
    "fallback": Fallback,
    "long_audio": LongAudio,
    "confidence": ConfidenceEstimator,
}


def check_settings(model: Model | type[Model], settings: Mapping[str, Any]) -> None:
    """Refuse a recogniser that cannot work. `settings` has its other arguments, by name."""
    if not (isinstance(model, Model | type) and hasattr(model, "kind")):
        raise InputError(
            f"{model!r} is not a model; load one with load_model, or subclass asrdecode.Model "
            "together with CtcHead, TransducerHead or AttentionHead"
        )
    check_integer("data.batch_size", settings["batch_size"])
    check_number("data.batch_seconds", settings["batch_seconds"], 0)
    check_flag("cuda_graphs", settings["cuda_graphs"])
    check_choice("effort", settings["effort"], EFFORTS)
    if not isinstance(settings["group_by"], str | None) or settings["group_by"] == "":
        raise InputError(f"data.group_by must be a key of the rows, not {settings['group_by']!r}")
    language = settings["language"]
    for code in language if isinstance(language, list | tuple) else [language]:
        if not isinstance(code, str) and language is not None:
            raise InputError(
                f"model.language must be a code such as en, not {code!r}; in YAML, quote 'no'"
            )
    if settings["context"] and model.frame_synchronous:
        raise InputError(f"a {model.kind} model takes no prompt; for hotwords, use hotwords=graph")
    if not isinstance(settings["scorers"], Mapping):
        raise InputError('scorers takes a name for each, such as {"hotwords": HotwordGraph()}')
    if "acoustic" in settings["scorers"]:
        raise InputError('a scorer cannot be called "acoustic"')
    for name in "passes", "retries":
        if not isinstance(settings.get(name, ()), Sequence):
            raise InputError(f"{name} takes a list, not {settings[name]!r}")
    _check_part("search", settings["search"], Strategy, model)
    for name, base in _OPTIONAL_PARTS.items():
        if settings[name] is not None:
            _check_part(name, settings[name], base, model)
    for policy in settings.get("retries", ()):
        _check_part("a retry", policy, Retry, model)
    for second_pass in settings["passes"]:
        _check_part("a pass", second_pass, Pass, model)
    for name, scorer in settings["scorers"].items():
        if not isinstance(scorer, Rescorer):
            _check_part(f"the scorer {name!r}", scorer, Scorer, model)
    _check_rewriting_parts(settings)
    if settings["grammar"] and settings["passes"]:
        raise InputError("a second pass would leave a grammar's slots behind; use second_pass=none")
    settings["search"].check(model)
    if settings["long_audio"]:
        settings["long_audio"].check(model)
    if settings["fallback"]:
        settings["search"].escalated()


def rewriting_part(settings: Mapping[str, Any]) -> str | None:
    """Name a part whose text comes from other frames than the clip's own, if there is one."""
    if settings["effort"] == "high":
        return "effort=high"
    parts = *settings.get("retries", ()), *settings["passes"]
    rewriting = (part for part in parts if isinstance(part, Adaptation | Views | ModelVote))
    return next((type(part).__name__ for part in rewriting), None)


def _check_rewriting_parts(settings: Mapping[str, Any]) -> None:
    if not (name := rewriting_part(settings)):
        return
    if settings["grammar"]:
        raise InputError(f"{name} does not work with a grammar, whose search is of the clip itself")
    if isinstance(settings["long_audio"], SequentialWindows):
        raise InputError(f"{name} needs pieces that are written whole; use long_audio=vad")


def _check_part(name: str, part: object, base: type, model: Model | type[Model]) -> None:
    if not isinstance(part, base):
        raise InputError(f"{name} must be an instance of asrdecode.{base.__name__}, not {part!r}")
    require_kind(f"{name} ({type(part).__name__})", getattr(part, "kinds", [model.kind]), model)


def check_streamable(model: Model | type[Model], settings: Mapping[str, Any]) -> None:
    """Refuse a recogniser that cannot stream. `settings` is as for `check_settings`."""
    if not model.gives_times:
        raise InputError(
            f"{getattr(model, '__name__', model)} gives no word times, which a stream needs to "
            "tell what is final; use another model, such as model=parakeet_tdt"
        )
    if getattr(model, "timestamps", False):
        raise InputError("a stream writes no timestamps; use model.timestamps=false")
    if not model.reads_audio:
        raise InputError(f"a stream is of audio, which {model!r} does not read")
    for name, scorer in settings["scorers"].items():
        if not getattr(scorer, "can_stream", True):
            raise InputError(f"the scorer {name} needs a clip's whole audio, which a stream lacks")
    if settings["effort"] == "high":
        raise InputError("a stream cannot search again what it has handed out; use effort=normal")
    if settings["group_by"]:
        raise InputError("streams keep no memory of one another; leave out data.group_by")
    remedies = {
        "fallback": "fallback=none",
        "passes": "second_pass=none and no ensemble",
        "retries": "no retries, ensemble, memory or adapt",
    }
    for name, remedy in remedies.items():
        if settings.get(name):
            raise InputError(f"a stream cannot search again what it has handed out; use {remedy}")
    settings["search"].check(model, streams=True)
