"""Tensor functions as NumPy has them, over the primitives. They add nodes to the active graph, and check shapes."""

import math
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any

import numpy as np

from singa.engine.errors import UserError
from singa.engine.graph.core import DataType, Value, active_graph
from singa.engine.graph.expression import Expression, Term, as_expression
from singa.engine.graph.operators import Axes
from singa.engine.graph.ops import lookup, product, reduction, shape
from singa.engine.graph.ops.elementwise import cast, elementwise, row_major


def apply(function: Callable[..., Term], *arguments: Value | float) -> Value:
    """The result has the type of the largest value, so that float32 weights leave 16-bit activations 16-bit."""
    values = [one for one in arguments if isinstance(one, Value)]

    def formula(*operands: Expression) -> Term:
        given = iter(operands)
        return function(*(next(given) if isinstance(one, Value) else as_expression(one) for one in arguments))

    return elementwise(active_graph(), formula, *values, dtype=max(values, key=lambda one: one.size).dtype)


def widened(value: Value) -> Value:
    return cast(active_graph(), value, "float32")


def iota(length: int) -> Value:
    """0, 1, 2 and so on, in float32."""
    return active_graph().constant(np.arange(length, dtype=np.float32))


def _axis(value: Value, axis: int) -> int:
    if not -len(value.shape) <= axis < len(value.shape):
        raise UserError(f"a value of shape {value.shape} has no axis {axis}.")
    return axis % len(value.shape)


def _plain(value: Value) -> Value:
    return row_major(active_graph(), value)


def reshape(value: Value, sizes: Sequence[int]) -> Value:
    given = abs(math.prod(sizes))
    settled = tuple(value.size // (given or 1) if size == -1 else size for size in sizes)
    if list(sizes).count(-1) > 1 or min(settled, default=1) < 1 or math.prod(settled) != value.size:
        raise UserError(f"a value of shape {value.shape} does not fill the shape {tuple(sizes)}.")
    return shape.reshape(active_graph(), _plain(value), settled)


def permute(value: Value, order: Sequence[int]) -> Value:
    axes = tuple(_axis(value, axis) for axis in order)
    if sorted(axes) != list(range(len(value.shape))):
        raise UserError(f"{tuple(order)} does not name each axis of the shape {value.shape} once.")
    return shape.permute(active_graph(), _plain(value), axes)


def transpose(value: Value) -> Value:
    return permute(value, (*range(len(value.shape) - 2), -1, -2))


def reduce(value: Value, kind: reduction.Kind, axes: Axes, keepdims: bool) -> Value:
    """The result is float32."""
    named = range(len(value.shape)) if axes is None else [axes] if isinstance(axes, int) else axes
    chosen = {_axis(value, axis) for axis in named}
    kept = tuple(1 if axis in chosen else size for axis, size in enumerate(value.shape))
    result = reduction.reduce_to(active_graph(), _plain(value), kept, kind)
    return result if keepdims else reshape(result, [size for axis, size in enumerate(kept) if axis not in chosen])


def matmul(left: Value, right: Value) -> Value:
    """A vector counts as one row on the left, and as one column on the right."""
    if not left.shape or not right.shape or left.shape[-1] != right.shape[max(-2, -len(right.shape))]:
        raise UserError(f"values of the shapes {left.shape} and {right.shape} have no matrix product.")
    if len(right.shape) == 1:
        return matmul(left, right[:, None])[..., 0]
    if len(left.shape) == 1:
        return matmul(left[None], right)[..., 0, :]
    graph = active_graph()
    short: list[DataType] = [one.dtype for one in (left, right) if one.dtype in ("bfloat16", "float16")]
    dtype: DataType = short[0] if short else "float32"
    return product.matmul(graph, *(cast(graph, _plain(one), dtype) for one in (left, right)))


def concatenate(values: Sequence[Value], axis: int = -1) -> Value:
    graph, axis = active_graph(), _axis(values[0], axis)
    if len({(len(one.shape), one.shape[:axis], one.shape[axis + 1 :]) for one in values}) > 1:
        shapes = " and ".join(str(one.shape) for one in values)
        raise UserError(f"values of the shapes {shapes} cannot be joined along axis {axis}.")
    dtype = values[0].dtype if len({one.dtype for one in values}) == 1 else "float32"
    return shape.concatenate(graph, [cast(graph, _plain(one), dtype) for one in values], axis)


def indexed(value: Value, index: object) -> Value:
    parts: list[Any] = list(index) if isinstance(index, tuple) else [index]
    parts += [...] * (... not in parts)
    spare = len(value.shape) - sum(isinstance(part, int | slice) for part in parts)
    if (
        spare < 0
        or parts.count(...) > 1
        or not all(isinstance(one, int | slice | EllipsisType | None) for one in parts)
    ):
        raise UserError(f"{index} is no index into a value of shape {value.shape}.")
    parts[parts.index(...) : parts.index(...) + 1] = [slice(None)] * spare
    result, sizes, axis = _plain(value), [], 0
    for part in parts:
        if part is None:
            sizes.append(1)
            continue
        length = value.shape[axis]
        places = range(length)[part if isinstance(part, slice) else slice(part, part + 1 or None)]
        if not places or places.step != 1:
            raise UserError(f"{index} takes nothing from a value of shape {value.shape}, or has a step.")
        if len(places) < length:
            result = shape.take_slice(active_graph(), result, axis, places.start, places.stop)
        sizes += [len(places)] * isinstance(part, slice)
        axis += 1
    return reshape(result, sizes)


def take(table: Value, indices: Value) -> Value:
    """The table's row for each index. An index outside it, such as -1 for padding, gives zeros."""
    _axis(table, 0)
    rows = reshape(table, (*table.shape, 1)) if len(table.shape) == 1 else _plain(table)
    taken = lookup.take(active_graph(), rows, reshape(indices, [-1]))
    return reshape(taken, (*indices.shape, *table.shape[1:]))


def scatter_add(rows: Value, indices: Value, length: int) -> Value:
    """A table of `length` rows, each the sum of the `rows` that have its index. Other indices are passed over."""
    if rows.shape[: len(indices.shape)] != indices.shape:
        raise UserError(f"rows of the shape {rows.shape} do not start with the indices' shape {indices.shape}.")
    rest = rows.shape[len(indices.shape) :]
    flat = reshape(rows, (indices.size, *(rest or [1])))
    return reshape(lookup.scatter_add(active_graph(), flat, reshape(indices, [-1]), length), (length, *rest))
