"""Layers that join, cut and reshape."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from singa.engine.arrays import channels_last
from singa.engine.errors import UserError
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.expression import Expression
from singa.engine.graph.ops.elementwise import elementwise
from singa.engine.graph.ops.picture_reshape import reshape_samples
from singa.engine.graph.ops.shape import concatenate, take_slice
from singa.engine.nn.layers.base import Layer, require_pictures, visible_shape
from singa.engine.nn.layers.scope import Scope

Axis = Literal["channels", "height", "width"]


def _axis_of(source: Value, axis: Axis) -> int:
    if axis == "channels":
        return len(source.shape) - 1
    require_pictures(source)
    return 1 if axis == "height" else 2


def _require_several(sources: list[Value]) -> None:
    if len(sources) < 2:
        raise UserError("it joins two or more layers. Name them in `inputs`.")


def _mismatch(first: Value, second: Value, rule: str) -> UserError:
    return UserError(f"its inputs have the shapes {visible_shape(first)} and {visible_shape(second)}, but {rule}.")


def _combine(graph: Graph, function: Callable[[Expression, Expression], Expression], sources: list[Value]) -> Value:
    _require_several(sources)
    for other in sources:
        if other.shape != sources[0].shape:
            raise _mismatch(sources[0], other, "they must be equal")
    return functools.reduce(lambda first, second: elementwise(graph, function, first, second), sources)


class Add(Layer, type="add"):
    """The sum of its `inputs`."""

    def build_from(self, scope: Scope, sources: list[Value]) -> Value:
        return _combine(scope.graph, operator.add, sources)


class Multiply(Layer, type="multiply"):
    """The element-wise product of its `inputs`."""

    def build_from(self, scope: Scope, sources: list[Value]) -> Value:
        return _combine(scope.graph, operator.mul, sources)


class Concat(Layer, type="concat"):
    """Its `inputs`, side by side."""

    axis: Axis = "channels"
    """Along which they are joined. A vector has only channels."""

    def build_from(self, scope: Scope, sources: list[Value]) -> Value:
        _require_several(sources)
        first, axis = sources[0], _axis_of(sources[0], self.axis)
        for other in sources:
            sizes = enumerate(zip(first.shape, other.shape, strict=False))
            if len(other.shape) != len(first.shape) or any(
                ours != theirs for at, (ours, theirs) in sizes if at != axis
            ):
                raise _mismatch(first, other, f"they may differ only in {self.axis}")
        return concatenate(scope.graph, sources, axis)


class Slice(Layer, type="slice"):
    """A part of its input, from `start` up to but not including `stop`. Negative numbers count from the end."""

    axis: Axis = "channels"
    """Along which it cuts."""
    start: int = 0
    """The first place, counted from 0."""
    stop: int | None = None
    """The default is the end."""

    def build(self, scope: Scope, source: Value) -> Value:
        axis = _axis_of(source, self.axis)
        length = source.shape[axis]
        stop = length if self.stop is None else self.stop
        start, stop = (place + length if place < 0 else place for place in (self.start, stop))
        if not 0 <= start < stop <= length:
            raise UserError(f"{self.axis} {start} to {stop} is no part of an input of {visible_shape(source)}.")
        return take_slice(scope.graph, source, axis, start, stop)


class Flatten(Layer, type="flatten"):
    """Turns a picture into a vector, in (C, H, W) order."""

    def build(self, scope: Scope, source: Value) -> Value:
        return reshape_samples(scope.graph, scope.sequences.blanked(source), (math.prod(source.shape[1:]),))


class Reshape(Layer, type="reshape"):
    """Gives the same values, in (C, H, W) order, another shape."""

    shape: list[Annotated[int, Field(ge=-1)]]
    """[C, H, W] or [length]. One of them may be -1, for what is left."""

    def build(self, scope: Scope, source: Value) -> Value:
        size, given = math.prod(source.shape[1:]), abs(math.prod(self.shape))
        if len(self.shape) not in (1, 3) or self.shape.count(-1) > 1 or not given:
            raise UserError("`shape` must be [C, H, W] or [length], with no 0 and at most one -1.")
        shape = tuple(size // given if side == -1 else side for side in self.shape)
        if math.prod(shape) != size:
            raise UserError(
                f"an input of {visible_shape(source)} has {size} values, which do not fill {tuple(self.shape)}."
            )
        return reshape_samples(scope.graph, scope.sequences.blanked(source), channels_last(shape))
