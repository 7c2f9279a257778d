"""Low-rank adaptation (Hu et al., 2022): frozen weights, each with a small trained product beside it."""

import numpy as np

from singa.engine.arrays import Array, Weights
from singa.engine.parts import Count, Positive, Spec

DOWN, UP = "lora_A", "lora_B"


class Lora(Spec):
    rank: Count = 8
    """The width of each adapter."""
    alpha: Positive | None = None
    """An adapter's output is multiplied by alpha / rank. The default is twice the rank."""

    @property
    def scale(self) -> float:
        return self.alpha / self.rank if self.alpha else 2

    @staticmethod
    def owns(tensor: str) -> bool:
        return tensor.endswith((DOWN, UP))

    def merged(self, weights: Weights, name: str) -> Array:
        """A weight that does alone what it did with its adapter, if it has one."""
        if f"{name}.{UP}" not in weights:
            return weights[name]
        merged: Array = weights[name] + np.tensordot(self.scale * weights[f"{name}.{UP}"], weights[f"{name}.{DOWN}"], 1)
        return merged
