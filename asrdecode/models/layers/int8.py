"""Linear layers with 8-bit weights, on a CPU.

torchao's are not used, since without `torch.compile` they are slower than float32 on AVX2.
"""

import ctypes
import mmap
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

from asrdecode.models.layers.linear import (
    EncoderLinear,
    StepLinear,
    WindowConv,
    as_rows,
    derived,
    linear,
    pays_to_derive,
)

_WORTH_ROUNDING = 100_000  # weights
_ZERO = 128  # inputs are unsigned
_FEW_ROWS = 8
_ROUNDED_AT_ONCE = 128  # rows of a weight, whose copy then stays in the cache


def round_linears(network: nn.Module) -> None:
    """Give the large linear layers and convolutions 8-bit weights, and free their float ones.

    An LSTM keeps its own, and is marked so that `lstm_step` works with rounded copies.
    """
    weights = network.named_parameters(remove_duplicate=False)
    owners = Counter(weight.data_ptr() for _, weight in weights)
    for layer in network.modules():
        if type(layer) is nn.LSTM:
            layer.__class__ = RoundedLstm
        if type(layer) not in _ROUNDED or layer.weight.numel() < _WORTH_ROUNDING:  # type: ignore
            continue
        weight = layer._parameters.pop("weight").detach()  # type: ignore[union-attr]
        rows = as_rows(weight) if weight.ndim == 3 else weight
        vars(layer)["product"] = _Product(rows, layer.bias, _weight_levels())  # type: ignore
        vars(layer)["rounded_weights"] = weight.numel()
        layer.__class__ = _ROUNDED[type(layer)]
        if owners[weight.data_ptr()] == 1 and weight.is_contiguous():
            _release(weight)


def _release(weight: Tensor) -> None:
    """Give a tensor's memory back to Linux, after which it must not be read.

    A checkpoint is mapped as a whole, so without this it would count until its last tensor went.
    """
    start = -(-weight.data_ptr() // mmap.PAGESIZE) * mmap.PAGESIZE
    size = (weight.data_ptr() + weight.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
    if sys.platform == "linux" and size > 0:
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_DONTNEED)


class _RoundedLinear(nn.Linear):
    product: "_Product"

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        """The rounded weight as floats, for the few modules that read another's."""
        return self.product.weight()

    def forward(self, input: Tensor) -> Tensor:
        return self.product(input)


class _RoundedConv(WindowConv):
    product: "_Product"

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        return self.product.weight().unflatten(1, (*self.kernel_size, -1)).mT

    def forward(self, input: Tensor) -> Tensor:
        return self.product(self.windows(input)).mT


_ROUNDED: dict[type, type] = {
    **dict.fromkeys([nn.Linear, StepLinear, EncoderLinear], _RoundedLinear),
    WindowConv: _RoundedConv,
}


class RoundedLstm(nn.LSTM):
    """An LSTM whose steps are to use `rounded_linear`."""


def rounded_linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Compute `nn.functional.linear` with an 8-bit copy of a large weight."""
    if not pays_to_derive(weight):
        return linear(rows, weight, bias)
    product = derived(lambda weight: _Product(weight, None, _weight_levels()), weight)(rows)
    return product if bias is None else product.add_(bias)


def round_step_weights(*modules: nn.Module) -> None:
    """Round weights only for products with few rows, which wait for memory, not arithmetic."""
    for layer in (part for module in modules for part in module.modules()):
        if isinstance(layer, nn.Linear) and _suits_few_rows(layer.weight):
            layer.forward = _FewRows(layer, layer.forward)  # type: ignore


def _suits_few_rows(weight: Tensor) -> bool:
    """Say whether a weight is large, with rows of whole vectors, as PyTorch's kernel assumes."""
    return weight.numel() >= _WORTH_ROUNDING and weight.shape[1] % 64 == 0


class _FewRows:
    """A product of 8-bit weights and bfloat16 inputs, the only type that PyTorch does fast."""

    def __init__(self, layer: nn.Linear, otherwise: Callable[[Tensor], Tensor]) -> None:
        self.scales = _scales(layer.weight, 127).bfloat16()[:, 0]
        rounded = (layer.weight / self.scales[:, None]).round_().clamp_(-127, 127)
        self.weight, self.bias, self.otherwise = rounded.to(torch.int8), layer.bias, otherwise

    def __call__(self, rows: Tensor) -> Tensor:
        size = rows.shape[-1]
        if rows.numel() > _FEW_ROWS * size:
            return self.otherwise(rows)
        halves = rows.reshape(-1, size).bfloat16().contiguous()
        product = torch._weight_int8pack_mm(halves, self.weight, self.scales)
        product = product.view(*rows.shape[:-1], -1)
        return product.float() if self.bias is None else self.bias + product


class _Product:
    """A product of 8-bit weights and 8-bit inputs.

    Each output's weights and each row of the input have a scale of their own, so no row depends on
    the others in its batch.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, levels: int) -> None:
        scales = _scales(weight, levels)
        parts = zip(weight.split(_ROUNDED_AT_ONCE), scales.split(_ROUNDED_AT_ONCE), strict=True)
        rounded = torch.cat([(rows / scale).round_().to(torch.int8) for rows, scale in parts])
        zeros = torch.zeros(len(weight), dtype=torch.long)
        self.weights = torch.ops.onednn.qlinear_prepack(rounded, None), scales[:, 0], zeros
        self.bias = bias

    def __call__(self, rows: Tensor) -> Tensor:
        scales = _scales(rows, 127)
        # Each of these calls is vectorised, as a cast to unsigned bytes is not.
        signed = (rows * scales.reciprocal()).round_().to(torch.int8)
        unsigned = signed.view(torch.uint8).add_(_ZERO)
        product = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, _ZERO, *self.weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        if self.bias is None:
            return product.mul_(scales)
        return torch.addcmul(self.bias, product, scales, out=product)

    def weight(self) -> Tensor:
        packed, scales, _ = self.weights
        return packed.to_dense().T * scales[:, None]


def _scales(values: Tensor, levels: int) -> Tensor:
    largest = torch.maximum(values.amax(-1, keepdim=True), -values.amin(-1, keepdim=True))
    return largest.clamp_(min=1e-12).div_(levels)


@cache
def _weight_levels() -> int:
    """Give the largest safe weight. Without VNNI, pairs of products are added in 16 bits."""
    ones = torch.ones(64, 64)
    return 127 if torch.allclose(_Product(ones, None, 127)(ones), ones @ ones) else 63
