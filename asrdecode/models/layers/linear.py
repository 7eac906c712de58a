"""Linear layers whose products oneDNN takes, on a CPU.

PyTorch lays a weight out anew for every product, which for the few rows of a search step takes
longer than the arithmetic. oneDNN can do that once, at the cost of a copy. For many rows it needs
no copy, and pays only with AVX-512, which PyTorch's default library leaves idle on AMD CPUs.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from asrdecode.core.devices import can_sync_with_host

_WORTH_KEEPING = 100_000  # weights
_TYPICAL_ROWS, _FEW_ROWS = 16, 512
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_derived = WeakIdKeyDictionary()  # for a weight: how its sources stood, and what was made of them


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Compute `nn.functional.linear`, with oneDNN where that is faster."""
    few = rows.numel() <= _FEW_ROWS * weight.shape[1]
    if not ((few or _HAS_AVX512) and pays_to_derive(weight) and _can_pack(weight.dtype)):
        return nn.functional.linear(rows, weight, bias)
    if few:
        weight = derived(_packed, weight)
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


def _packed(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def use_onednn(*modules: nn.Module) -> None:
    """Make the linear layers in these modules call `linear`."""
    for module in modules:
        for layer in module.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = _Linear


def pays_to_derive(weight: Tensor) -> bool:
    """Say whether to keep a faster form of a weight: a large one, in a search on a CPU.

    That is not safe with gradients, or for a weight whose changes PyTorch does not count.
    """
    searching = torch.is_inference_mode_enabled() and not weight.is_inference()
    return searching and can_sync_with_host(weight.device) and weight.numel() >= _WORTH_KEEPING


def derived(make: Callable[..., Tensor], *sources: Tensor) -> Tensor:
    """Give `make(*sources)`, which is kept with the first source until any of them changes."""
    stamp = [(source.data_ptr(), source._version) for source in sources]
    known = _derived.get(sources[0])
    if known is None or known[0] != stamp:
        _derived[sources[0]] = known = stamp, make(*sources)
    return known[1]


def _can_pack(dtype: torch.dtype) -> bool:
    return torch.backends.mkldnn.is_available() and (
        dtype == torch.float32
        or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )
