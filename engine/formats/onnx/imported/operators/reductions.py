"""Operators that combine elements along axes."""

import math
import operator as python
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from singa.engine.errors import UserError
from singa.engine.formats.onnx.imported.call import Call, Results, operator
from singa.engine.formats.onnx.imported.operators.elementwise import truncated
from singa.engine.formats.onnx.imported.operators.shapes import padded
from singa.engine.formats.onnx.imported.tensor import INDEX, Tensor, apply, joined, taken
from singa.engine.graph import expression, functions, maths
from singa.engine.graph.core import Value, active_graph
from singa.engine.graph.expression import equal, exp, log, sqrt, where
from singa.engine.graph.ops.pooling import AveragePool
from singa.engine.graph.ops.window import Window

MOST_SORTED = 4096


def smallest(source: Tensor, axes: Sequence[int]) -> Tensor:
    return apply(python.neg, apply(python.neg, source).reduced("max", axes))


def multiplied(source: Tensor, axes: Sequence[int]) -> Tensor:
    for axis in axes:
        while (length := source.shape[axis]) > 1:
            even, half = padded(source, axis, (0, length % 2), np.ones(())), (length + 1) // 2
            source = apply(python.mul, even.sliced(axis, 0, half), even.sliced(axis, half, 2 * half))
    return source


def averaged(source: Tensor, axes: Sequence[int]) -> Tensor:
    """Over a picture's pixels it is the pooling that has a kernel."""
    if source.ndim != 4 or sorted(axes) != [2, 3] or source.order[-1] != 1:
        return source.mean(axes)
    batch, channels, height, width = source.shape
    pixels = source.laid((0, 2, 3, 1), (-1, height, width, channels))
    means = Value((pixels.shape[0], channels), pixels.dtype)
    active_graph().add(AveragePool(Window((height, width)), False), [pixels], [means])
    return Tensor(means, (batch, channels, 1, 1), (0, 2, 3, 1), source.dtype)


def _log_sum_exp(source: Tensor, axes: Sequence[int]) -> Tensor:
    top = apply(lambda x: where(abs(x) < math.inf, x, 0), source.reduced("max", axes))
    total = apply(lambda x, shift: exp(x - shift), source, top).reduced("sum", axes)
    return apply(lambda x, shift: log(x) + shift, total, top)


def _sum(source: Tensor, axes: Sequence[int], power: float = 1) -> Tensor:
    """Of the sizes, raised to that power."""
    return apply(lambda x: (x if power == 2 else abs(x)) ** power, source).reduced("sum", axes)


_REDUCTIONS: dict[str, Callable[[Tensor, Sequence[int]], Tensor]] = {
    "ReduceSum": lambda source, axes: source.reduced("sum", axes),
    "ReduceMean": averaged,
    "ReduceMax": lambda source, axes: source.reduced("max", axes),
    "ReduceMin": smallest,
    "ReduceProd": multiplied,
    "ReduceL1": _sum,
    "ReduceL2": lambda source, axes: apply(sqrt, _sum(source, axes, 2)),
    "ReduceSumSquare": lambda source, axes: _sum(source, axes, 2),
    "ReduceLogSum": lambda source, axes: apply(log, source.reduced("sum", axes)),
    "ReduceLogSumExp": _log_sum_exp,
}


def _without(result: Tensor, axes: Sequence[int], call: Call) -> Tensor:
    kept = (size for axis, size in enumerate(result.shape) if axis not in axes)
    return result if call.get("keepdims", 1) else result.reshaped(*kept)


@operator(*_REDUCTIONS, static=(1,))
def _reduce(call: Call) -> Tensor:
    source, every = call.tensor(), () if call.get("noop_with_empty_axes", 0) else range(len(call.shape(0)))
    axes = [source.axis(axis) for axis in np.ravel(call.known(1, "axes", [])).tolist() or every]
    result = _REDUCTIONS[call.node.op_type](source, axes)
    if source.dtype.kind in "iu" and call.node.op_type in ("ReduceMean", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp"):
        result = apply(truncated, result)
    return _without(result, axes, call)


@operator("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _global_pool(call: Call) -> Tensor:
    source, axes = call.tensor(), range(2, len(call.shape(0)))
    if call.node.op_type == "GlobalLpPool":
        return apply(python.pow, _sum(source, axes, call.get("p", 2)), 1 / call.get("p", 2))
    return averaged(source, axes) if call.node.op_type == "GlobalAveragePool" else source.reduced("max", axes)


@operator("LpNormalization")
def _unit_length(call: Call) -> Tensor:
    source, power = call.tensor(), call.get("p", 2)
    total = _sum(source, [source.axis(call.get("axis", -1))], power)
    return apply(lambda x, size: where(size > 0, x / size ** (1 / power), 0), source, total)


def first_largest(source: Tensor, axis: int) -> Tensor:
    return replace(source.along([axis], lambda rows: maths.argmax(functions.widened(rows))), dtype=INDEX)


@operator("ArgMax", "ArgMin")
def _place_of_extreme(call: Call) -> Tensor:
    source = call.tensor() if call.node.op_type == "ArgMax" else apply(python.neg, call.tensor())
    axis = source.axis(call.get("axis", 0))
    if not call.get("select_last_index", 0):
        return _without(first_largest(source, axis), [axis], call)
    length = source.shape[axis]
    from_end = first_largest(taken(source, axis, np.arange(length)[::-1]), axis)
    return _without(apply(python.sub, length - 1, from_end), [axis], call)


def _log_softmax(rows: Value) -> Value:
    """The largest term's 1 is kept out of the sum, where it would round the others away."""
    shifted = functions.widened(rows) - rows.max(-1, keepdims=True)
    others = maths.where(shifted < 0, maths.exp(shifted), maths.expm1(shifted)).sum(-1, keepdims=True)
    return shifted - maths.log1p(others + (maths.equal(shifted, 0).sum(-1, keepdims=True) - 1))


def _one_hot_maximum(rows: Value) -> Value:
    return maths.equal(maths.iota(rows.channels), maths.argmax(functions.widened(rows)))


@operator("Softmax", "LogSoftmax", "Hardmax")
def _softmax(call: Call) -> Tensor:
    """Before opset 13, all the axes from `axis` on count as one."""
    source, is_old = call.tensor(), call.opset < 13
    axis = source.axis(call.get("axis", 1 if is_old else -1))
    function = {"Softmax": maths.softmax, "LogSoftmax": _log_softmax, "Hardmax": _one_hot_maximum}
    return source.along(range(axis, source.ndim) if is_old else [axis], function[call.node.op_type])


@operator("CumSum", "CumProd", static=(1,))
def _running(call: Call) -> Tensor:
    """Each pass doubles how far back an element has looked."""
    source, is_sum, is_reversed = call.tensor(), call.node.op_type == "CumSum", call.get("reverse", 0)
    axis = source.axis(int(np.ravel(call.known(1, "axis"))[0]))
    length = source.shape[axis]

    def shifted(tensor: Tensor, by: int) -> Tensor:
        longer = padded(tensor, axis, (0, by) if is_reversed else (by, 0), np.array(0.0 if is_sum else 1.0))
        return longer.sliced(axis, by * is_reversed, by * is_reversed + length)

    result = shifted(source, 1) if call.get("exclusive", 0) else source
    for power in range((length - 1).bit_length()):
        result = apply(python.add if is_sum else python.mul, result, shifted(result, 1 << power))
    return result


@operator("TopK", static=(1,))
def _top(call: Call) -> Results:
    """One pass for each place. Ties go to the earlier element."""
    source, count, _ = call.tensor(), int(np.ravel(call.known(1, "k"))[0]), call.get("sorted")
    axis, sign = source.axis(call.get("axis", -1)), 1 if call.get("largest", 1) else -1
    if not 0 < count <= min(source.shape[axis], MOST_SORTED):
        raise UserError(f"its k must be from 1 to {min(source.shape[axis], MOST_SORTED):,}.")
    places = np.arange(source.shape[axis]).reshape(-1, *[1] * (source.ndim - 1 - axis))
    left, values, indices = apply(lambda x: expression.maximum(sign * x, -3e38), source), [], []
    for _ in range(count):
        indices.append(first_largest(left, axis))
        chosen = apply(lambda x, place, index: where(equal(place, index), x, 0), source, places, indices[-1])
        values.append(chosen.reduced("sum", [axis]))
        left = apply(lambda x, place, index: where(equal(place, index), -math.inf, x), left, places, indices[-1])
    return [joined(values, axis), joined(indices, axis)]
