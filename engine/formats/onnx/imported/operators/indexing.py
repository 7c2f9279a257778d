"""Operators that move elements by indices, which may come from the data."""

import math
import operator as python
from dataclasses import replace

import numpy as np

from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.formats.onnx.imported.call import Call, operator
from singa.engine.formats.onnx.imported.operators.elementwise import truncated
from singa.engine.formats.onnx.imported.operators.reductions import multiplied, smallest
from singa.engine.formats.onnx.imported.tensor import Operand, Tensor, apply, lifted, taken
from singa.engine.graph import functions
from singa.engine.graph.expression import Expression, equal, floor, maximum, minimum, where
from singa.engine.graph.ops.lookup import MOST_ROWS
from singa.engine.graph.strides import strides_of


def places_along(shape: Shape, axis: int) -> Array:
    """0, 1, 2 and so on along that axis, ready to broadcast."""
    return np.arange(shape[axis]).reshape([-1 if at == axis else 1 for at in range(len(shape))])


@operator("Gather")
def _gather(call: Call) -> Tensor:
    source = call.tensor()
    axis = source.axis(call.get("axis", 0))
    return taken(source, axis, call.indices(call.operand(1), source.shape[axis]))


def _flat_elements(call: Call) -> Tensor:
    """The place in the flattened data of each index along `axis`."""
    source, shape = call.tensor(), call.shape(1)
    axis, strides = source.axis(call.get("axis", 0)), strides_of(source.shape)
    others = sum((places_along(shape, at) * strides[at] for at in range(source.ndim) if at != axis), np.zeros((), int))
    indices = call.indices(call.operand(1), source.shape[axis])
    return apply(lambda index, start: index * strides[axis] + start, indices, others)


def _flat_rows(call: Call, batch_axes: int = 0) -> tuple[Tensor, Tensor]:
    """The data with its indexed axes as one, and each tuple of indices as a place along that."""
    source, (*shape, depth) = call.tensor(), call.shape(1)
    sizes, rest = source.shape[batch_axes : batch_axes + depth], source.shape[batch_axes + depth :]
    steps = apply(python.mul, call.indices(call.operand(1), np.array(sizes)), np.array(strides_of(sizes)))
    starts = np.arange(math.prod(shape[:batch_axes])).reshape(*shape[:batch_axes], *[1] * len(shape[batch_axes:]), 1)
    places = apply(python.add, steps.reduced("sum", [len(shape)]), starts * math.prod(sizes))
    return source.reshaped(-1, *rest), places.reshaped(*shape)


@operator("GatherElements")
def _gather_elements(call: Call) -> Tensor:
    return taken(call.tensor().reshaped(-1), 0, _flat_elements(call))


@operator("GatherND")
def _gather_rows(call: Call) -> Tensor:
    rows, places = _flat_rows(call, call.get("batch_dims", 0))
    return taken(rows, 0, places)


@operator("ScatterElements", "Scatter", "ScatterND")
def _scatter(call: Call) -> Tensor:
    rows, places = (
        _flat_rows(call) if call.node.op_type == "ScatterND" else (call.tensor().reshaped(-1), _flat_elements(call))
    )
    rows, places = rows.reshaped(rows.shape[0], -1), places.reshaped(-1)
    updates, reduction = call.tensor(2).reshaped(places.size, rows.shape[1]), call.get("reduction", "none")
    if reduction == "add":
        result = apply(python.add, rows, _sums(updates, places, rows.shape[0]))
    elif reduction in ("none", "mean"):
        totals = _sums(updates, places, rows.shape[0]), _sums(lifted(np.ones((places.size, 1))), places, rows.shape[0])

        def mean(old: Expression, new: Expression, count: Expression) -> Expression:
            result = (old + new) / (count + 1) if reduction == "mean" else where(count, new / count, old)
            return result if rows.dtype.kind == "f" else floor(result)

        result = apply(mean, rows, *totals)
    else:
        result = _scattered_by(reduction, rows, places, updates)
    return result.reshaped(*call.shape(0))


def _sums(updates: Tensor, places: Tensor, length: int) -> Tensor:
    copies = max(updates.copies, places.copies)
    indices = places.laid() + functions.iota(copies)[:, None] * length
    table = functions.scatter_add(updates.expanded(updates.shape, copies).laid(), indices, copies * length)
    return Tensor.of(table, (length, updates.shape[1]), updates.dtype)


def _scattered_by(reduction: str, rows: Tensor, places: Tensor, updates: Tensor) -> Tensor:
    """Every update is held against every row."""
    if rows.size * places.size > MOST_ROWS:
        raise UserError(f"its reduction '{reduction}' is for small tensors only.")
    neutral = {"mul": 1, "max": -math.inf, "min": math.inf}[reduction]
    spread = apply(
        lambda update, place, row: where(equal(place, row), update, neutral),
        *(updates.reshaped(places.size, 1, -1), places.reshaped(-1, 1, 1), np.arange(rows.shape[0])[:, None]),
    )
    if reduction == "mul":
        return apply(python.mul, rows, multiplied(spread, [0]))
    return (
        apply(maximum, rows, spread.reduced("max", [0]))
        if reduction == "max"
        else apply(minimum, rows, smallest(spread, [0]))
    )


@operator("OneHot", static=(1,))
def _one_hot(call: Call) -> Tensor:
    indices, depth, values = call.tensor(), int(np.ravel(call.known(1, "depth"))[0]), call.tensor(2)
    axis = call.get("axis", -1) % (indices.ndim + 1)
    spread = indices.reshaped(*indices.shape[:axis], 1, *indices.shape[axis:])
    if depth > MOST_ROWS:
        raise UserError(f"its depth is over {MOST_ROWS:,}.")
    return apply(
        lambda index, place, off, on: where(
            equal(where(index < 0, depth + truncated(index), truncated(index)), place), on, off
        ),
        *(spread, places_along(spread.resized(spread.value, axis, depth).shape, axis)),
        *(values.sliced(0, at, at + 1).reshaped() for at in (0, 1)),
        dtype=values.dtype,
    )


@operator("ReverseSequence")
def _reverse_sequences(call: Call) -> Operand:
    source, axes = call.tensor(), (call.get("batch_axis", 1), call.get("time_axis", 0))
    order = (*axes, *range(2, source.ndim))
    return reversed_steps(source.transposed(order), call.tensor(1)).transposed(order)


def reversed_steps(source: Tensor, lengths: Tensor) -> Tensor:
    """Of (N, T, ...), each sample's first `lengths` steps."""
    batch, steps, *rest = source.shape
    places = apply(
        lambda length, step, start: start + where(step < length, length - 1 - step, step),
        *(lengths.reshaped(batch, 1), np.arange(steps), steps * np.arange(batch)[:, None]),
    )
    return replace(taken(source.reshaped(batch * steps, *rest), 0, places), dtype=source.dtype)
