"""Refusing the combinations that cannot work. This needs no weights."""

from collections.abc import Mapping, Sequence
from typing import Any

from asrdecode.core.errors import InputError, check_flag, check_integer, check_number
from asrdecode.core.heads import require_kind
from asrdecode.decoding.fallback.recipes import Fallback
from asrdecode.decoding.longform.base import LongAudio
from asrdecode.decoding.passes import Pass
from asrdecode.guards.base import Guard
from asrdecode.models.base import Model
from asrdecode.scorers.base import Rescorer, Scorer
from asrdecode.scorers.grammar.grammar import Grammar
from asrdecode.search.strategies import Strategy


def check_settings(model: Model | type[Model], given: Mapping[str, Any]) -> None:
    """`given` has a recogniser's other arguments, by name."""
    if not (isinstance(model, Model | type) and hasattr(model, "kind")):
        raise InputError(
            f"{model!r} is not a model; load one with load_model, or subclass asrdecode.Model "
            "together with CtcHead, TransducerHead or AttentionHead"
        )
    check_integer("data.batch_size", given["batch_size"])
    check_number("data.batch_seconds", given["batch_seconds"], 0)
    check_flag("cuda_graphs", given["cuda_graphs"])
    if not isinstance(language := given["language"], str | None):
        raise InputError(
            f"model.language must be a code such as en, not {language!r}; in YAML, quote 'no'"
        )
    if given["context"] and model.frame_synchronous:
        raise InputError(f"a {model.kind} model takes no prompt; for hotwords, use hotwords=graph")
    if not isinstance(given["scorers"], Mapping):
        raise InputError('scorers takes a name for each, such as {"hotwords": HotwordGraph()}')
    if "acoustic" in given["scorers"]:
        raise InputError('a scorer cannot be called "acoustic"')
    if not isinstance(given["passes"], Sequence):
        raise InputError("passes takes a list, such as [MyPass()]")
    for name, part, base, wanted in (
        ("search", given["search"], Strategy, "an instance of asrdecode.Strategy"),
        ("guard", given["guard"], Guard | None, "an instance of asrdecode.Guard"),
        ("grammar", given["grammar"], Grammar | None, "an instance of asrdecode.Grammar"),
        ("fallback", given["fallback"], Fallback | None, "a WhisperFallback() or an Escalate()"),
        (
            "long_audio",
            given["long_audio"],
            LongAudio | None,
            "a VadSegments() or a SequentialWindows()",
        ),
        *(("a pass", x, Pass, "an instance of asrdecode.Pass") for x in given["passes"]),
        *(
            (f"the scorer {key!r}", x, Scorer | Rescorer, "an instance of asrdecode.Scorer")
            for key, x in given["scorers"].items()
        ),
    ):
        if not isinstance(part, base):
            raise InputError(f"{name} must be {wanted}, not {part!r}")
        require_kind(f"{name} ({type(part).__name__})", getattr(part, "kinds", [model.kind]), model)
    if given["grammar"] and given["passes"]:
        raise InputError("a second pass would leave a grammar's slots behind; use second_pass=none")
    given["search"].check(model)
    if given["long_audio"]:
        given["long_audio"].check(model)
    if given["fallback"]:
        given["search"].escalated()


def check_streamable(model: Model | type[Model], given: Mapping[str, Any]) -> None:
    """`given` is as for `check_settings`."""
    if not model.gives_times:
        raise InputError(
            f"{getattr(model, '__name__', model)} gives no word times, which a stream needs to "
            "tell what is final; use another model, such as model=parakeet_tdt"
        )
    if getattr(model, "timestamps", False):
        raise InputError("a stream writes no timestamps; use model.timestamps=false")
    if not model.reads_audio:
        raise InputError(f"a stream is of audio, which {model!r} does not read")
    if given["fallback"] or given["passes"]:
        remedy = "fallback=none" if given["fallback"] else "second_pass=none"
        raise InputError(f"a stream cannot search again what it has handed out; use {remedy}")
    given["search"].check(model, streams=True)
