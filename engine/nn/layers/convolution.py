"""Layers that multiply by filters: convolutions, and the dense layer."""

import math
from dataclasses import replace
from typing import Literal

from singa.engine.arrays import Shape
from singa.engine.errors import UserError
from singa.engine.graph.core import Value
from singa.engine.graph.ops.convolution import convolution
from singa.engine.graph.ops.picture_reshape import reshape_samples
from singa.engine.graph.ops.window import Window
from singa.engine.nn.initializers import FanIn, Initializer
from singa.engine.nn.layers.base import Layer, Margins, Sides, pair, require_pictures
from singa.engine.nn.layers.scope import Scope
from singa.engine.nn.parameters import filter_shape
from singa.engine.parts import Count


class _Weighted(Layer):
    bias: bool = True
    """Add a learned value to each output."""
    weight_init: Initializer = FanIn()
    """How the weights start."""
    bias_init: Initializer | None = None
    """How the bias starts. The default is `fan_in`."""
    shares: str | None = None
    """An earlier layer of the same kind and size, whose weights this one uses instead of having its own."""

    def multiply(
        self,
        scope: Scope,
        source: Value,
        shape: Shape,
        window: Window,
        groups: int = 1,
        stage: str = "",
        biased: bool = True,
    ) -> Value:
        if self.bias_init is not None and not self.bias:
            raise UserError("`bias_init` has no effect with `bias: false`.")
        fans = math.prod(shape[1:]), shape[0] * window.area
        fits = all(side <= size for side, size in zip(window.kernel, source.nhwc[1:3], strict=True))
        reads_data = source is scope.trace.data and groups == 1 and window.dilation == (1, 1) and fits
        has_bias = self.bias and biased
        if self.shares is None:
            filters = scope.parameter(
                f"{stage}weight", shape, self.weight_init, filter_groups=groups, reads_data=reads_data
            )
            bias = (
                scope.parameter(f"{stage}bias", shape[:1], self.bias_init or FanIn(), fans=fans) if has_bias else None
            )
            return convolution(scope.graph, source, filters, bias, window)
        if self.bias_init is not None or self.weight_init != FanIn():
            raise UserError(f"its initializers have no effect, as it shares the weights of '{self.shares}'.")
        filters = scope.shared(f"{self.shares}.{stage}weight")
        if (filters.shape, filters.filter_groups) != (filter_shape(shape), groups):
            raise UserError(f"it needs weights of the shape {shape}, which those of '{self.shares}' do not have.")
        bias = scope.shared(f"{self.shares}.{stage}bias") if has_bias else None
        return convolution(scope.graph, source, filters, bias, window)


class Dense(_Weighted, type="dense"):
    """y = W·x + b. Pictures are flattened first. On a sequence it acts on each position."""

    units: Count | None = None
    """How many outputs. On the last layer the data supplies it."""

    def build(self, scope: Scope, source: Value) -> Value:
        if len(source.shape) == 4:
            source = reshape_samples(scope.graph, source, (math.prod(source.shape[1:]),))
        scope.trace.features = source
        rows = source.reshape(source.rows, source.channels)
        result = self.multiply(scope, rows, (self.units or scope.output_count(), rows.channels), Window())
        return result.reshape(*source.shape[:-1], result.channels)


class _Sliding(_Weighted):
    filters: Count
    """How many output channels."""
    kernel: Sides = 3
    """The side, or [height, width]."""
    stride: Sides = 1
    """The step between windows."""
    padding: Margins | Literal["same", "valid"] = 0
    """Zeros on each side. `same` gives an output of ceil(input / stride), with an odd zero below and to the right."""
    dilation: Sides = 1
    """The step between a window's places."""

    def window(self, source: Value) -> Window:
        require_pictures(source)
        window = Window(pair(self.kernel), pair(self.stride), dilation=pair(self.dilation))
        if self.padding == "valid":
            return window
        if self.padding != "same":
            return replace(window, before=pair(self.padding), after=pair(self.padding))
        rows, columns = (
            max(0, (size - 1) // stride * stride + window.span(axis) - size)
            for axis, (size, stride) in enumerate(zip(source.shape[1:3], window.stride, strict=True))
        )
        return replace(window, before=(rows // 2, columns // 2), after=(rows - rows // 2, columns - columns // 2))


class Conv(_Sliding, type="conv"):
    """Two-dimensional convolution (cross-correlation)."""

    groups: Count = 1
    """Splits the channels and filters into groups that do not mix. As many as the channels makes it depthwise."""

    def build(self, scope: Scope, source: Value) -> Value:
        window = self.window(source)
        if source.channels % self.groups or self.filters % self.groups:
            raise UserError(
                f"{self.groups} groups must divide both its {source.channels} input channels "
                f"and its {self.filters} filters."
            )
        shape = (self.filters, source.channels // self.groups, *window.kernel)
        return self.multiply(scope, source, shape, window, self.groups)


class SeparableConv(_Sliding, type="separable_conv"):
    """A depthwise convolution, then a 1 x 1 convolution that has the bias.

    Their tensors are `NAME.depthwise.weight`, `NAME.pointwise.weight` and `NAME.pointwise.bias`.
    """

    def build(self, scope: Scope, source: Value) -> Value:
        window, channels = self.window(source), source.channels
        spread = self.multiply(scope, source, (channels, 1, *window.kernel), window, channels, "depthwise.", False)
        return self.multiply(scope, spread, (self.filters, channels, 1, 1), Window(), stage="pointwise.")
