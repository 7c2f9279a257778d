"""Squeeze and excitation (Hu et al., 2018)."""

from typing import Literal

from singa.engine.graph.core import Value
from singa.engine.graph.ops.elementwise import elementwise
from singa.engine.nn.initializers import Constant, Msra
from singa.engine.nn.layers.activations import HardSigmoid, Relu, Sigmoid, Silu
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.convolution import project
from singa.engine.nn.layers.pooling import GlobalAvgPool
from singa.engine.nn.layers.scope import Scope
from singa.engine.parts import Count


class SqueezeExcite(Layer, type="squeeze_excite"):
    """Multiplies each channel by a gate, which two small layers make of the channels' means.

    Their tensors are those of 1 x 1 convolutions, under `NAME.conv_reduce` and `NAME.conv_expand`.
    """

    units: Count
    """The width between the two."""
    activation: Literal["relu", "silu"] = "relu"
    """Between the two."""
    gate: Literal["sigmoid", "hard_sigmoid"] = "sigmoid"
    """After the second."""

    def build(self, scope: Scope, source: Value) -> Value:
        rows = GlobalAvgPool().build(scope, source)
        inner = Relu() if self.activation == "relu" else Silu()
        gate = Sigmoid() if self.gate == "sigmoid" else HardSigmoid()
        for name, units, activation in (("conv_reduce", self.units, inner), ("conv_expand", source.channels, gate)):
            shape = (units, rows.channels, 1, 1)
            filters = scope.parameter(f"{name}.weight", shape, Msra(mode="fan_out"), filter_groups=1)
            bias = scope.parameter(f"{name}.bias", (units,), Constant())
            rows = elementwise(scope.graph, activation.formula, project(filters, bias, rows))
        return source * rows[:, None, None]
