"""A second device whose tensors are the CPU's, with a mark.

Unlike fake CUDA tensors they hold data, so a whole clip's way can run on them. A call that mixes
them with the host's tensors raises, as it would on a GPU.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

MOCK = torch.device("xpu", 0)  # not CUDA, for which the code would call the driver
_MAY_MIX = "copy_", "_has_compatible_shallow_copy_type"


class WrongDevice(AssertionError):
    pass


class MockDevice(TorchFunctionMode):
    """A context in which tensors can be made on `MOCK`, and moved to and from it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, leaves = function.__name__, tree_leaves((args, kwargs))
        if name in ("__get__", "__set__"):
            name = function.__self__.__name__
        if name in ("_parse_to", "__deepcopy__"):  # a copy takes the mark along
            return function(*args, **kwargs or {})
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        marked = any(map(_is_marked, tensors))
        if marked and name in ("device", "is_cpu"):
            return MOCK if name == "device" else False
        if marked and name in ("numpy", "__array__"):
            raise WrongDevice("NumPy cannot read a tensor on the device")
        if name == "data" and len(args) == 2:  # as a module moves its weights
            args[0].is_on_mock = _is_marked(args[1])
        elif marked and name not in ("to", *_MAY_MIX):
            _check(name, args, tensors)

        wanted = _wanted_device(name, args, leaves)
        args, kwargs = tree_map(_with_cpu, args), tree_map(_with_cpu, kwargs or {})
        result = function(*args, **kwargs)
        if name in _MAY_MIX:
            return result
        if wanted is not None and wanted != marked and any(result is x for x in tensors):
            result = result.clone()
        for leaf in tree_leaves(result):
            if isinstance(leaf, Tensor):
                leaf.is_on_mock = marked if wanted is None else wanted
        return result


def _is_marked(tensor):
    return getattr(tensor, "is_on_mock", False)


def _with_cpu(leaf):
    return torch.device("cpu") if isinstance(leaf, torch.device) else leaf


def _wanted_device(name, args, leaves):
    """Say whether a call asks for the mock device or for the host. None is for neither."""
    if name == "cpu":
        return False
    if name == "to" and len(args) > 1 and isinstance(args[1], Tensor):
        return _is_marked(args[1])
    named = [x for x in leaves if isinstance(x, torch.device) or isinstance(x, str) and x == "cpu"]
    return named[0] == MOCK if named else None


def _check(name, args, tensors):
    """Allow only what CUDA takes from the host: single numbers, and indices into its tensors."""
    if name in ("__getitem__", "__setitem__"):
        fits = _is_marked(args[0])
    else:
        fits = all(_is_marked(tensor) or not tensor.dim() for tensor in tensors)
    if not fits:
        raise WrongDevice(f"{name} mixes tensors on the host with tensors on the device")
