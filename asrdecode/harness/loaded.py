"""Building the objects that a config names."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from asrdecode.core.errors import InputError, blamed_on
from asrdecode.decoding.languages import AUTO
from asrdecode.harness.fingerprint import named_files
from asrdecode.models import registry
from asrdecode.models.base import Model
from asrdecode.models.kept import Loaded, load_checkpoint_once, load_once


class Opened(NamedTuple):
    """What is known of a model before its weights are read."""

    model: Model | type[Model]  # a checkpoint's adapter, or a user's model itself
    identity: object  # changes whenever the model does
    load: Callable[[], Loaded]


def build(name: str, node: Mapping[str, Any]) -> Any:
    """Make the object that a node's `_target_` names. `name` is for messages."""
    try:
        return instantiate(node, _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__ or error
        if isinstance(cause, InputError):
            raise cause from None
        reason = " ".join(str(cause).split())
        raise InputError(f"cannot build {name} ({node['_target_']}): {reason}") from error


def build_search(node: Mapping[str, Any]) -> Any:
    """Make a search. Every choice has `beam_size`, which only a class that takes it is given."""
    if not takes_beam_size(node):
        node = {key: value for key, value in node.items() if key != "beam_size"}
    return build("search", node)


def takes_beam_size(node: Mapping[str, Any]) -> bool:
    with blamed_on(f"cannot build search ({node.get('_target_')})"):
        parameters = inspect.signature(pkgutil.resolve_name(node["_target_"])).parameters
    return "beam_size" in parameters or any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()
    )


def model_class(node: Mapping[str, Any]) -> Any:
    """Give a model's class without loading it, or raise an `InputError` if that takes loading."""
    if not (target := node.get("_target_") or registry.registered(node.get("checkpoint"))):
        return open_model(node, "cpu", "float32").model
    with blamed_on(f"cannot find model._target_={target}"):
        factory = pkgutil.resolve_name(target)
    if not isinstance(getattr(factory, "kind", None), str):
        raise InputError(f"{target} has no kind until it is loaded")
    return factory


def open_model(node: Mapping[str, Any], device: str, dtype: str) -> Opened:
    """Open a checkpoint without reading its weights. A user's model must load to say what it is."""
    # Null is the default, so one family's file also serves another's checkpoint.
    options = {
        key: value
        for key, value in node.items()
        if value is not None and key not in ("language", "context")
    }
    if "_target_" not in options and (target := registry.registered(options.get("checkpoint"))):
        del options["checkpoint"]
        options["_target_"] = target
    if "_target_" in options:
        with blamed_on(f"cannot find model._target_={options['_target_']}"):
            factory = pkgutil.resolve_name(options["_target_"])
        options = registry.placement(factory, device, dtype) | options
        digests = list(named_files(options))
        loaded = load_once(options["_target_"], (options, digests), partial(_build_own, options))
        return Opened(loaded.model, (digests, loaded.model.identity()), lambda: loaded)
    if "checkpoint" not in options:
        raise InputError("give model=FAMILY, or a model.checkpoint")
    checkpoint, revision = options.pop("checkpoint"), options.pop("revision", None)
    opened = registry.open_checkpoint(checkpoint, device, dtype, revision)
    adapter = registry.adapter_for(opened, options.get("head"))
    if (
        isinstance(node.get("language"), str)
        and node["language"] != AUTO
        and "language" in inspect.signature(adapter).parameters
    ):
        options["language"] = node["language"]  # it picks weights, or a tokenizer
    identity = opened.identity(), opened.device.type
    return Opened(adapter, identity, partial(load_checkpoint_once, opened, dtype, options))


def _build_own(node: Mapping[str, Any]) -> Model:
    if not isinstance(model := build("model", node), Model):
        raise InputError(
            f"{node['_target_']} gave a {type(model).__name__}, not an asrdecode.Model"
        )
    return model
