"""Layers that multiply by filters: convolutions, and the dense layer."""

import math
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from singa.engine.arrays import Shape
from singa.engine.errors import UserError
from singa.engine.graph import maths
from singa.engine.graph.core import Value, active_graph
from singa.engine.graph.ops.convolution import convolution
from singa.engine.graph.ops.elementwise import cast, zeros
from singa.engine.graph.ops.picture_reshape import reshape_samples
from singa.engine.graph.ops.product import MatMul
from singa.engine.graph.ops.window import Window
from singa.engine.nn.adapters import DOWN, UP
from singa.engine.nn.initializers import Constant, FanIn, Initializer
from singa.engine.nn.layers.base import Layer, Margins, Sides, as_sequence, pair, require_pictures
from singa.engine.nn.layers.scope import Scope
from singa.engine.nn.parameters import filter_shape
from singa.engine.parts import Count, Whole


class _Weighted(Layer):
    bias: bool = True
    """Add a learned value to each output."""
    weight_init: Initializer = FanIn()
    """How the weights start."""
    bias_init: Initializer | None = None
    """How the bias starts. The default is `fan_in`."""
    shares: str | None = None
    """An earlier layer of the same kind and size, whose weights this one uses instead of having its own."""

    def tensors(
        self,
        scope: Scope,
        shape: Shape,
        groups: int = 1,
        stage: str = "",
        biased: bool = True,
        reads_data: bool = False,
    ) -> tuple[Value, Value | None]:
        """The filters and the bias."""
        if self.bias_init is not None and not self.bias:
            raise UserError("`bias_init` has no effect with `bias: false`.")
        has_bias = self.bias and biased
        if self.shares is None:
            filters = scope.parameter(
                f"{stage}weight", shape, self.weight_init, filter_groups=groups, reads_data=reads_data
            )
            return filters, self.own_bias(scope, shape, stage) if has_bias else None
        if self.bias_init is not None or self.weight_init != FanIn():
            raise UserError(f"its initializers have no effect, as it shares the weights of '{self.shares}'.")
        filters = scope.shared(f"{self.shares}.{stage}weight")
        if (filters.shape, filters.filter_groups) != (filter_shape(shape), groups):
            raise UserError(f"it needs weights of the shape {shape}, which those of '{self.shares}' do not have.")
        return filters, scope.shared(f"{self.shares}.{stage}bias") if has_bias else None

    def own_bias(self, scope: Scope, shape: Shape, stage: str = "") -> Value:
        fans = math.prod(shape[1:]), shape[0] * math.prod(shape[2:])
        return scope.parameter(f"{stage}bias", shape[:1], self.bias_init or FanIn(), fans=fans)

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
        fits = all(side <= size for side, size in zip(window.kernel, source.nhwc[1:3], strict=True))
        reads_data = source is scope.trace.data and groups == 1 and window.dilation == (1, 1) and fits
        filters, bias = self.tensors(scope, shape, groups, stage, biased, reads_data)
        if groups > 1 or self.shares:
            return convolution(scope.graph, source, filters, bias, window)
        return adapted(scope, f"{stage}weight", shape, source, filters, bias, window)


def adapted(
    scope: Scope, tensor: str, shape: Shape, source: Value, filters: Value, bias: Value | None, window: Window
) -> Value:
    """A convolution by that tensor, with an adapter under `net.lora`. Inference merges the adapter into the weight."""
    graph, lora, result = scope.graph, scope.trace.lora, convolution(scope.graph, source, filters, bias, window)
    if lora is None:
        return result
    down = scope.parameter(f"{tensor}.{DOWN}", (lora.rank, *shape[1:]), FanIn(), filter_groups=1)
    up = scope.parameter(f"{tensor}.{UP}", (shape[0], lora.rank), Constant(), filter_groups=1)
    if scope.training is None:
        graph.sources[filters] = lambda weights: np.moveaxis(lora.merged(weights, filters.name), 1, -1).reshape(
            filters.shape
        )
        return result
    narrow = convolution(graph, source, down, None, window) * lora.scale
    return result + convolution(graph, narrow, up, None, Window())


class Dense(_Weighted, type="dense"):
    """y = W·x + b. Pictures are flattened first. On a sequence it acts on each position.

    With an `embedding` as `shares`, it is a language model's tied head.
    """

    units: Count | None = None
    """How many outputs. On the last layer the data supplies it."""

    def build(self, scope: Scope, source: Value) -> Value:
        if len(source.shape) == 4:
            source = reshape_samples(scope.graph, source, (math.prod(source.shape[1:]),))
        shape = (self.units or scope.output_count(), source.channels)
        if self.shares is not None and not (table := scope.shared(f"{self.shares}.weight")).filter_groups:
            if table.shape != shape:
                raise UserError(f"it needs weights of the shape {shape}, but '{self.shares}' has {table.shape}.")
            decode = partial(_by_table, table, self.own_bias(scope, shape) if self.bias else None)
        else:
            decode = partial(
                project, *self.tensors(scope, shape, reads_data=source is scope.trace.data and len(source.shape) == 2)
            )
        result = decode(source)
        scope.trace.features, scope.trace.decoders = source, {result: decode}
        return result


def project(filters: Value, bias: Value | None, source: Value) -> Value:
    """Along the last axis."""
    result = convolution(active_graph(), source.reshape(source.rows, source.channels), filters, bias, Window())
    return result.reshape(*source.shape[:-1], result.channels)


def _by_table(table: Value, bias: Value | None, source: Value) -> Value:
    rows, shape = source.reshape(source.rows, source.channels), (*source.shape[:-1], table.shape[0])
    if source.rows == 1:  # On the left, the table is read as it lies.
        product = (table @ rows.reshape(-1, 1)).reshape(*shape)
    else:
        result = Value((source.rows, shape[-1]), source.dtype)
        product = active_graph().add(MatMul((0, 1), (1, 0)), [rows, table], [result]).output().reshape(*shape)
    return product if bias is None else product + bias


class Conv1d(_Weighted, type="conv1d"):
    """Convolution along a sequence."""

    filters: Count
    """How many output channels."""
    kernel: Count = 3
    """How many steps a window has."""
    stride: Count = 1
    """The step between windows."""
    padding: Whole | Literal["same", "valid", "causal"] | None = None
    """Zeros at each end. `same` keeps the length, and `causal` does so with zeros only at the start. The default is
    `causal` in a language model, else 0."""
    dilation: Count = 1
    """The step between a window's places."""
    groups: Count = 1
    """Splits the channels and filters into groups that do not mix."""

    def build(self, scope: Scope, source: Value) -> Value:
        sequences, reach = scope.sequences, (self.kernel - 1) * self.dilation
        padding = "causal" if self.padding is None and sequences.is_causal else self.padding or 0
        if sequences.is_causal and ((reach and padding != "causal") or self.stride > 1):
            raise UserError("a language model needs `padding: causal` and a stride of 1, or it would see the answer.")
        named = {"valid": (0, 0), "same": (reach // 2, reach - reach // 2), "causal": (reach, 0)}
        before, after = named[padding] if isinstance(padding, str) else (padding, padding)
        steps = sequences.blanked(as_sequence(source))
        _require_groups(self.groups, steps.channels, self.filters)
        if sequences.memory and reach:
            earlier = Value((steps.shape[0], reach, steps.channels))
            earlier = sequences.memory.recall(scope.name, earlier.shape) or zeros(scope.graph, earlier)
            steps, before = maths.concatenate([cast(scope.graph, earlier, steps.dtype), steps], 1), 0
            sequences.memory.keep(scope.name, steps[:, -reach:])
        window = Window((1, self.kernel), (1, self.stride), (0, before), (0, after), (1, self.dilation))
        tensors = self.tensors(scope, (self.filters, steps.channels // self.groups, self.kernel), self.groups)
        result = convolution(scope.graph, steps[:, None], *tensors, window)[:, 0]
        if (lengths := sequences.lengths.get(source)) and not sequences.is_causal:
            ends = maths.iota(result.shape[1]) * self.stride + (reach - before - after)
            sequences.lengths[result] = (ends < lengths).sum(-1, keepdims=True)
        return result


def _require_groups(groups: int, channels: int, filters: int) -> None:
    if channels % groups or filters % groups:
        raise UserError(f"{groups} groups must divide both its {channels} input channels and its {filters} filters.")


class _Sliding(_Weighted):
    filters: Count | None = None
    """How many output channels. On the last layer of a net that makes pictures, the data supplies it."""
    kernel: Sides = 3
    """The side, or [height, width]."""
    stride: Sides = 1
    """The step between windows."""
    padding: Margins | Literal["same", "valid"] = 0
    """Zeros on each side. `same` gives an output of ceil(input / stride), with an odd zero below and to the right."""
    dilation: Sides = 1
    """The step between a window's places."""

    def count(self, scope: Scope) -> int:
        if self.filters is None and scope.trace.made_shape is None:
            raise UserError("it needs `filters`.")
        return self.filters or scope.output_count(per_pixel=True)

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
        _require_groups(self.groups, source.channels, self.count(scope))
        shape = (self.count(scope), source.channels // self.groups, *window.kernel)
        return self.multiply(scope, source, shape, window, self.groups)


class SeparableConv(_Sliding, type="separable_conv"):
    """A depthwise convolution, then a 1 x 1 convolution that has the bias.

    Their tensors are `NAME.depthwise.weight`, `NAME.pointwise.weight` and `NAME.pointwise.bias`.
    """

    def build(self, scope: Scope, source: Value) -> Value:
        window, channels = self.window(source), source.channels
        spread = self.multiply(scope, source, (channels, 1, *window.kernel), window, channels, "depthwise.", False)
        return self.multiply(scope, spread, (self.count(scope), channels, 1, 1), Window(), stage="pointwise.")
