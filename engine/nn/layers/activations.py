"""Activations. Each is a formula; its gradient and its kernels on every device follow from that."""

import math
from typing import ClassVar, Literal

from singa.engine.errors import UserError
from singa.engine.graph import expression as maths
from singa.engine.graph.core import Value
from singa.engine.graph.expression import Expression, operand, operands_of, where
from singa.engine.graph.maths import softmax
from singa.engine.graph.ops.elementwise import elementwise
from singa.engine.nn.initializers import Constant
from singa.engine.nn.layers.base import Layer, OutputRange
from singa.engine.nn.layers.scope import Scope


class Activation(Layer):
    """A layer that applies one formula to every element."""

    output_range: ClassVar[OutputRange] = "fixed"
    is_positionwise = True

    def formula(self, x: Expression) -> Expression:
        raise NotImplementedError

    def build(self, scope: Scope, source: Value) -> Value:
        if not operands_of([self.formula(operand(0))]):
            raise UserError("with these settings it gives one value for every input, so nothing before it can learn.")
        return elementwise(scope.graph, self.formula, source)


class Relu(Activation, type="relu"):
    """max(x, 0)."""

    output_range = "signed"

    def formula(self, x: Expression) -> Expression:
        return maths.maximum(x, 0)


class LeakyRelu(Activation, type="leaky_relu"):
    """x above 0, and slope · x below."""

    output_range = "signed"

    slope: float = 0.01
    """The slope below 0."""

    def formula(self, x: Expression) -> Expression:
        return where(x > 0, x, self.slope * x)


class Elu(Activation, type="elu"):
    """x above 0, and alpha · (exp(x) − 1) below."""

    alpha: float = 1
    """The negative of the lower limit."""

    def formula(self, x: Expression) -> Expression:
        return where(x > 0, x, self.alpha * maths.expm1(x))


class Selu(Activation, type="selu"):
    """The self-normalising ELU of Klambauer et al. (2017)."""

    def formula(self, x: Expression) -> Expression:
        return 1.0507009873554805 * where(x > 0, x, 1.6732632423543772 * maths.expm1(x))


class Gelu(Activation, type="gelu"):
    """x · Φ(x), with Φ the normal distribution function."""

    approximate: Literal["none", "tanh"] = "none"
    """`tanh` takes the approximation of Hendrycks and Gimpel (2016)."""

    def formula(self, x: Expression) -> Expression:
        if self.approximate == "tanh":
            return 0.5 * x * (1 + maths.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
        return maths.substitute(maths.GELU, {maths.operand(0): x})


class Silu(Activation, type="silu"):
    """x · sigmoid(x)."""

    def formula(self, x: Expression) -> Expression:
        return x * maths.sigmoid(x)


class Sigmoid(Activation, type="sigmoid"):
    """1 / (1 + exp(−x))."""

    output_range = "chances"

    def formula(self, x: Expression) -> Expression:
        return maths.sigmoid(x)


class HardSigmoid(Activation, type="hard_sigmoid"):
    """slope · x + offset, kept between 0 and 1."""

    slope: float = 1 / 6
    """PyTorch's is 1/6, and SINGA's 0.2."""
    offset: float = 0.5
    """The value at 0."""

    def formula(self, x: Expression) -> Expression:
        return maths.clamp(self.slope * x + self.offset, 0, 1)


class HardSwish(Activation, type="hard_swish"):
    """x · hard_sigmoid(x), as in MobileNetV3."""

    def formula(self, x: Expression) -> Expression:
        return x * HardSigmoid().formula(x)


class Tanh(Activation, type="tanh"):
    """The hyperbolic tangent."""

    def formula(self, x: Expression) -> Expression:
        return maths.tanh(x)


class ScaledTanh(Activation, type="scaled_tanh"):
    """outer · tanh(inner · x), by default with LeCun's constants."""

    outer: float = 1.7159047
    """Multiplies the result."""
    inner: float = 2 / 3
    """Multiplies the input."""

    def formula(self, x: Expression) -> Expression:
        return self.outer * maths.tanh(self.inner * x)


class Softplus(Activation, type="softplus"):
    """log(1 + exp(x))."""

    output_range = "signed"

    def formula(self, x: Expression) -> Expression:
        return maths.softplus(x)


class Softsign(Activation, type="softsign"):
    """x / (1 + |x|)."""

    def formula(self, x: Expression) -> Expression:
        return x / (1 + abs(x))


class Scale(Activation, type="scale"):
    """Multiplies by a constant."""

    output_range = "any"

    factor: float = 1
    """The constant."""

    def formula(self, x: Expression) -> Expression:
        return x * self.factor


class Prelu(Layer, type="prelu"):
    """A leaky ReLU that learns its slope."""

    output_range = "signed"

    per_channel: bool = False
    """Learn a slope for each channel, instead of one for all."""
    slope: float = 0.25
    """Where the slope starts."""

    def build(self, scope: Scope, source: Value) -> Value:
        slopes = scope.parameter("weight", (source.channels if self.per_channel else 1,), Constant(value=self.slope))
        return elementwise(scope.graph, lambda x, slope: where(x > 0, x, slope * x), source, slopes)


class ChannelScale(Layer, type="channel_scale"):
    """Multiplies each channel by a learned factor."""

    is_positionwise = True

    start: float = 1
    """Where the factors start."""

    def build(self, scope: Scope, source: Value) -> Value:
        return source * scope.parameter("weight", (source.channels,), Constant(value=self.start))


class Softmax(Layer, type="softmax"):
    """Turns the channels into probabilities. `softmax_cross_entropy` has its own, and needs none before it."""

    output_range = "chances"

    def build(self, scope: Scope, source: Value) -> Value:
        return softmax(source)
