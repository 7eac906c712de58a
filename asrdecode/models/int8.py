"""Linear layers whose products are taken in 8-bit integers, on a CPU."""

from functools import cache

import torch
from torch import Tensor, nn

_WORTH_ROUNDING = 100_000  # weights
_ZERO = 128  # inputs are unsigned


def round_linears(network: nn.Module) -> None:
    """Change the large linear layers in place. They keep `weight`, which some modules look at."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear) and layer.weight.numel() >= _WORTH_ROUNDING:
            layer.forward = _Product(layer.weight, layer.bias, _weight_levels())  # type: ignore


class _Product:
    """Each output's weights and each row of the input have a scale of their own, so no row
    depends on the others in its batch."""

    def __init__(self, weight: Tensor, bias: Tensor | None, levels: int) -> None:
        scales = _scales(weight, levels)
        rounded = (weight / scales).round_().to(torch.int8)
        zeros = torch.zeros(len(weight), dtype=torch.long)
        self.weights = torch.ops.onednn.qlinear_prepack(rounded, None), scales[:, 0], zeros
        self.bias = bias

    def __call__(self, rows: Tensor) -> Tensor:
        scales = _scales(rows, 127)
        # The half makes the cast round. From int32 it is vectorised.
        unsigned = torch.addcdiv(torch.tensor(_ZERO + 0.5), rows, scales).int().byte()
        product = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, _ZERO, *self.weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        if self.bias is None:
            return product.mul_(scales)
        return torch.addcmul(self.bias, product, scales, out=product)


def _scales(values: Tensor, levels: int) -> Tensor:
    largest = torch.maximum(values.amax(-1, keepdim=True), -values.amin(-1, keepdim=True))
    return largest.clamp_(min=1e-12).div_(levels)


@cache
def _weight_levels() -> int:
    """A CPU without VNNI adds pairs of products in 16 bits, which leaves 7 bits for a weight."""
    ones = torch.ones(64, 64)
    return 127 if torch.allclose(_Product(ones, None, 127)(ones), ones @ ones) else 63
