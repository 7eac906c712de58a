"""Linear layers and convolutions whose products oneDNN takes, on a CPU.

PyTorch lays a weight out anew for every product, which for the few rows of a search step takes
longer than the arithmetic. oneDNN can do that once, at the cost of a copy. For many rows it needs
no copy, and pays only with AVX-512, which PyTorch's default library leaves idle on AMD CPUs.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from asrdecode.core.devices import can_sync_with_host

Derived = TypeVar("Derived")

_WORTH_KEEPING = 100_000  # weights
_TYPICAL_ROWS, _FEW_ROWS = 16, 512
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_derived = WeakIdKeyDictionary()  # for a weight: how its sources stood, and what was made of them


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None, may_pack: bool = True) -> Tensor:
    """Compute `nn.functional.linear`, with oneDNN where that is faster."""
    if _is_frozen_in_tuning(rows, weight, bias):
        return _FrozenProduct.apply(rows, weight, bias)
    packs = may_pack and rows.numel() <= _FEW_ROWS * weight.shape[1]
    if not ((packs or _HAS_AVX512) and pays_to_derive(weight) and _can_pack(weight.dtype)):
        return nn.functional.linear(rows, weight, bias)
    if packs:
        weight = derived(_packed, weight)
    return product(rows, weight, bias)


def onednn_pays(rows: Tensor) -> bool:
    """Say whether oneDNN is the faster for products of many such rows, with no packed weight."""
    is_searching = torch.is_inference_mode_enabled() and can_sync_with_host(rows.device)
    return _HAS_AVX512 and is_searching and _can_pack(rows.dtype)


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Have oneDNN compute `nn.functional.linear`."""
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


class _FrozenProduct(torch.autograd.Function):
    """oneDNN's product with a gradient for its rows, which is all that adaptation needs."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(weight)
        return product(rows, weight, bias).detach()  # a view could not be changed in place

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _FrozenProduct.apply(gradients[0], context.saved_tensors[0].T, None), None, None


def _is_frozen_in_tuning(rows: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Say whether a gradient is to pass through a large layer that oneDNN is the faster for."""
    if not (rows.requires_grad and _HAS_AVX512 and can_sync_with_host(rows.device)):
        return False
    is_frozen = not weight.requires_grad and not (bias is not None and bias.requires_grad)
    is_plain = rows.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return is_frozen and is_plain and _can_pack(weight.dtype) and weight.numel() >= _WORTH_KEEPING


def _packed(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)


class StepLinear(nn.Linear):
    """A layer that a search calls in every step."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class EncoderLinear(nn.Linear):
    """A layer that is called for whole clips. A packed copy would double an encoder's memory."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias, may_pack=False)


class WindowConv(nn.Conv1d):
    """A convolution as a product with windows of frames.

    Its output has the channels last in memory, so the layers around it need not transpose a copy.
    """

    def forward(self, input: Tensor) -> Tensor:
        if self.kernel_size == (1,) and _is_frozen_in_tuning(input, self.weight, self.bias):
            return linear(self.windows(input), self.weight[:, :, 0], self.bias).mT
        if not (onednn_pays(input) and pays_to_derive(self.weight)):
            return super().forward(input)
        weight = self.weight[:, :, 0] if self.kernel_size == (1,) else derived(as_rows, self.weight)
        return product(self.windows(input), weight, self.bias).mT

    def windows(self, input: Tensor) -> Tensor:
        """Turn `[batch, channels, time]` into `[batch, outputs, kernel * channels]`."""
        frames, padding = input.mT, int(self.padding[0])
        if padding:
            frames = nn.functional.pad(frames, (0, 0, padding, padding))
        return frames.unfold(-2, self.kernel_size[0], self.stride[0]).mT.flatten(-2).contiguous()


def as_rows(weight: Tensor) -> Tensor:
    """Give a convolution's weight as that of a linear layer over `WindowConv.windows`."""
    return weight.mT.flatten(1)


def use_onednn(*modules: nn.Module, layer_class: type[nn.Linear] = StepLinear) -> None:
    """Make the plain linear layers and convolutions in these modules call oneDNN."""
    for module in modules:
        for layer in module.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = layer_class
            elif type(layer) is nn.Conv1d and _is_one_product(layer):
                layer.__class__ = WindowConv


def _is_one_product(conv: nn.Conv1d) -> bool:
    pads_zeros = conv.padding_mode == "zeros" and not isinstance(conv.padding, str)
    return conv.groups == 1 and conv.dilation == (1,) and pads_zeros


def pays_to_derive(weight: Tensor) -> bool:
    """Say whether to keep a faster form of a weight: a large one, in a search on a CPU."""
    is_large = weight.numel() >= _WORTH_KEEPING
    return is_large and can_derive(weight) and can_sync_with_host(weight.device)


def can_derive(*sources: Tensor) -> bool:
    """Say whether `derived` is safe for these tensors.

    It is not with gradients, or for a tensor whose changes PyTorch does not count.
    """
    return torch.is_inference_mode_enabled() and not any(map(Tensor.is_inference, sources))


def derived(make: Callable[..., Derived], *sources: Tensor) -> Derived:
    """Give `make(*sources)`, which is kept with the first source until any of them changes.

    A source keeps one such thing, so that of another function replaces it.
    """
    stamp = [make.__code__, *((source.data_ptr(), source._version) for source in sources)]
    known = _derived.get(sources[0])
    if known is None or known[0] != stamp:
        _derived[sources[0]] = known = stamp, make(*sources)
    return known[1]


def _can_pack(dtype: torch.dtype) -> bool:
    return torch.backends.mkldnn.is_available() and (
        dtype == torch.float32
        or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )
