"""From a config's node to the object that its `_target_` names."""

from collections.abc import Mapping
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from asrdecode.core.errors import InputError


def build(name: str, node: Mapping[str, Any]) -> Any:
    try:
        return instantiate(node, _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__ or error
        if isinstance(cause, InputError):
            raise cause from None
        reason = " ".join(str(cause).split())
        raise InputError(f"cannot build {name} ({node['_target_']}): {reason}") from error
