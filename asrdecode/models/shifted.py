"""A model that encodes as if some of its weights had other values, without changing any."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from asrdecode.core.heads import Encoded
from asrdecode.models.base import Model, ModelWrapper, networks
from asrdecode.models.cache import uncached

Place = tuple[nn.Module, str]  # of a weight: its layer, and its name there


def norm_weights(model: Model) -> dict[Place, Tensor]:
    """Give the scales and biases of a model's layer norms."""
    return {
        (layer, name): weight
        for network in networks(model)
        for layer in network.modules()
        if isinstance(layer, nn.LayerNorm)
        for name, weight in layer.named_parameters(recurse=False)
    }


class Shifted(ModelWrapper):
    """Encodes with `shifts` added to some weights. Its frames never enter a cache.

    The model's own tensors are never written to. The sums stand in for them during the call, and
    are taken out again even if it fails.
    """

    def __init__(self, model: Model, shifts: Mapping[Place, Tensor]) -> None:
        super().__init__(model)
        self.shifts = shifts

    def encode(self, waves: Sequence[Tensor]) -> Encoded:
        try:
            for (layer, name), shift in self.shifts.items():
                weight = getattr(layer, name)
                # A module looks among its parameters only for a name that it lacks itself.
                vars(layer)[name] = (weight.detach() + shift).to(weight.dtype)
            with uncached():
                return Encoded(*self.model.encode(waves))
        finally:
            for layer, name in self.shifts:
                vars(layer).pop(name, None)
