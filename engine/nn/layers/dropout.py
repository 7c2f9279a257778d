"""Dropout."""

from singa.engine.graph.core import Value
from singa.engine.graph.ops import dropout
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.scope import Scope
from singa.engine.parts import BelowOne
from singa.engine.randomness import derive_key


class Dropout(Layer, type="dropout"):
    """While training, zeroes values at random and scales the others up to keep the mean."""

    rate: BelowOne = 0.5
    """The share that is zeroed."""

    def build(self, scope: Scope, source: Value) -> Value:
        return dropped(scope, source, self.rate)


def dropped(scope: Scope, source: Value, rate: float, place: str = "") -> Value:
    """`place` tells apart a layer's several uses."""
    if scope.training is None or rate == 0:
        return source
    op = dropout.Dropout(rate, derive_key(scope.training.seed, "dropout", scope.name + place))
    return scope.graph.add(op, [source, scope.training.position], [source.like()]).output()
