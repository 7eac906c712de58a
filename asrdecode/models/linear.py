"""A linear layer for the few rows of a search step."""

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from asrdecode.devices import skips_work

_WORTH_PACKING = 100_000  # weights
_TYPICAL_ROWS = 16
_packed = WeakIdKeyDictionary()  # for a weight: how it stood when it was packed, and the copy


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """On a CPU, PyTorch's own lays a weight out anew for every product, which for a few rows takes
    longer than the arithmetic. oneDNN can do that once, at the cost of a copy."""
    suits = (
        skips_work(weight.device)
        and weight.dtype == torch.float32
        and weight.numel() >= _WORTH_PACKING
    )
    if not suits or weight.is_inference() or not torch.backends.mkldnn.is_available():
        return torch.nn.functional.linear(rows, weight, bias)
    stamp, known = (weight.data_ptr(), weight._version), _packed.get(weight)
    if known is None or known[0] != stamp:
        known = stamp, torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
        _packed[weight] = known
    return torch.ops.mkldnn._linear_pointwise(rows, known[1], bias, "none", [], "")
