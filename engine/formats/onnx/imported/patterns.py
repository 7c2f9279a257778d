"""Recognising attention and norms that an exporter has written out, so that they run on the fused kernels.

Each pattern is looked for backwards from its last node. GELU needs none: its formulas join by themselves.
"""

import math
from collections.abc import Sequence

import numpy as np

from singa.engine.formats.onnx.imported.call import Call, Weight
from singa.engine.formats.onnx.imported.tensor import Operand, Tensor, apply, joined
from singa.engine.graph.expression import maximum, where
from singa.engine.graph.ops.attention import HIDDEN, Heads, attend
from singa.engine.graph.ops.elementwise import broadcast_shape, cast
from singa.engine.graph.ops.row_norm import row_norm

_HIDING = -1e4
"""A score that is replaced by this much or less is meant to be hidden."""


class History:
    """How each tensor was made. An op that changes nothing gives the same tensor again, and so is seen through."""

    def __init__(self) -> None:
        self._calls: dict[Tensor, Call] = {}
        self._learned: set[Tensor] = set()

    def add(self, call: Call, results: Sequence[Operand | None]) -> None:
        for result in results:
            if isinstance(result, Tensor) and not any(result is one for one in call.inputs):
                self._calls[result] = call
                self._learned.update([result] * any(map(self.is_learned, call.inputs)))

    def is_learned(self, given: Operand | Weight | None) -> bool:
        return isinstance(given, Weight) or (isinstance(given, Tensor) and given in self._learned)

    def made_by(self, given: object, *operators: str) -> Call | None:
        call = self._calls.get(given) if isinstance(given, Tensor) else None
        return call if call and call.node.op_type in operators else None

    def unscaled(self, given: Operand) -> tuple[Operand, float]:
        """Without the single numbers that it was multiplied by, and their product."""
        call = self.made_by(given, "Mul", "Div")
        for position in () if call is None else (1, 0) if call.node.op_type == "Mul" else (1,):
            assert call is not None
            if (number := _number(call.inputs[position])) and call.shape(1 - position) == given.shape:
                source, factor = self.unscaled(call.operand(1 - position))
                return source, factor * number if call.node.op_type == "Mul" else factor / number
        return given, 1


def _number(given: object) -> float | None:
    return float(given.item()) if isinstance(given, np.ndarray) and given.size == 1 else None


def recognised(call: Call, history: History) -> Tensor | None:
    if call.node.op_type == "MatMul":
        return _attention(call, history)
    return _norm(call, history) if call.node.op_type in ("Add", "Mul") and len(call.inputs) == 2 else None


def _attention(call: Call, history: History) -> Tensor | None:
    """softmax(scale · q @ k + masks) @ v over (N, heads, T, width)."""
    weights, is_guarded = call.inputs[0], False
    if (guard := history.made_by(weights, "Where")) and (test := history.made_by(guard.inputs[0], "IsNaN")):
        is_guarded = _number(guard.inputs[1]) == 0 and test.inputs[0] is guard.inputs[2]
        weights = guard.inputs[2] if is_guarded else weights
    softmax = history.made_by(weights, "Softmax")
    if not softmax or len(shape := call.shape(1)) != 4 or softmax.get("axis", -(call.opset >= 13)) not in (-1, 3):
        return None
    scores, masks = _unmasked(softmax.operand(0), history)
    scores, scale = history.unscaled(scores)
    if not (product := history.made_by(scores, "MatMul")):
        return None
    (queries, of_queries), (keys, of_keys) = (history.unscaled(product.operand(side)) for side in (0, 1))
    (batch, heads, steps, width), values = shape, call.operand(1)
    hidden = (1,) * 4 if not masks else broadcast_shape((1,) * 4, *(mask.shape for mask in masks))
    fits = (queries.shape, keys.shape) == (shape, (batch, heads, width, steps)) and softmax.shape(0) == scores.shape
    if not (fits and hidden[1] == 1 and isinstance(queries, Tensor) and isinstance(keys, Tensor)):
        return None
    if not math.isclose(excess := scale * of_queries * of_keys * math.sqrt(width), 1, rel_tol=1e-6):
        queries = apply(lambda x: x * excess, queries)
    parts = [queries, keys.transposed((0, 1, 3, 2)), values if isinstance(values, Tensor) else call.tensor(1)]
    return _attended(call, parts, masks, is_guarded)


def _unmasked(scores: Operand, history: History) -> tuple[Operand, list[Operand]]:
    """The scores, and what was added to hide some of them."""
    if call := history.made_by(scores, "Add"):
        for position in (1, 0):
            if not history.is_learned(call.inputs[position]) and call.shape(1 - position) == scores.shape:
                inner, masks = _unmasked(call.operand(1 - position), history)
                if history.made_by(history.unscaled(inner)[0], "MatMul"):
                    return inner, [*masks, _unexpanded(call.operand(position), history)]
    if call := history.made_by(scores, "Where"):
        for position, fills in ((1, (HIDDEN, 0)), (2, (0, HIDDEN))):
            if (number := _number(call.inputs[position])) and number <= _HIDING:
                condition, (inner, masks) = call.operand(0), _unmasked(call.operand(3 - position), history)
                if isinstance(condition, Tensor):
                    return inner, [*masks, apply(where, condition, *fills, dtype=scores.dtype)]
                return inner, [*masks, np.where(condition, fills[0], fills[1])]
    return scores, []


def _unexpanded(mask: Operand, history: History) -> Operand:
    call = history.made_by(mask, "Expand")
    return _unexpanded(call.operand(0), history) if call else mask


def _attended(call: Call, parts: Sequence[Tensor], masks: Sequence[Operand], is_guarded: bool) -> Tensor:
    """With `is_guarded`, a query that sees no key gives zeros."""
    (batch, heads, steps, width), graph = parts[0].shape, call.scope.graph
    rows = joined([one.transposed((0, 2, 1, 3)).reshaped(batch, steps, -1) for one in parts], 2)
    packed = cast(graph, rows.laid(sizes=(-1, steps, 3 * heads * width)), call.scope.trace.dtype)
    later = np.triu(np.ones((steps, steps), bool), 1)
    causal = [not isinstance(one, Tensor) and (np.where(later, one <= _HIDING, one == 0)).all() for one in masks]
    others = [
        one
        for one, is_causal in zip(masks, causal, strict=True)
        if isinstance(one, Tensor) or (one.any() and not is_causal)
    ]
    mask, total = None, None
    if others:
        total = apply(lambda *terms: sum(terms), *(masks if is_guarded else others), np.zeros((1, 1, 1, steps)))
        total = total.expanded((batch, 1, 1, steps), rows.copies) if total.copies * total.shape[0] > 1 else total
        finite = apply(lambda x: maximum(x, HIDDEN), total)
        mask = cast(graph, finite.laid(sizes=(-1, *total.shape[2:])), "float32")
    mixed = attend(packed, None, Heads(heads, heads, width), any(causal), mask)
    result = Tensor.of(mixed, (batch, steps, heads, width), parts[0].dtype).transposed((0, 2, 1, 3))
    if is_guarded and total:
        return apply(lambda x, top: where(top > -math.inf, x, 0), result, total.reduced("max", [3]))
    return result


def _norm(call: Call, history: History) -> Tensor | None:
    """x / sqrt(mean(x²) + epsilon) · weight + bias along the last axis, where x may have had its mean taken off."""
    scaling, bias_at = call, None
    if call.node.op_type == "Add":
        bias_at = _vector_among(call)
        if bias_at is None or not (found := history.made_by(call.inputs[1 - bias_at], "Mul")):
            return None
        scaling = found
    weight_at = _vector_among(scaling)
    if weight_at is None or not (standard := _standardised(scaling.inputs[1 - weight_at], history)):
        return None
    source, epsilon = standard
    centring = history.made_by(source, "Sub")
    if centres := bool(centring and _averaged(centring.inputs[1], history) is centring.inputs[0]):
        assert centring is not None
        source = centring.tensor(0)
    weight = scaling.vector(weight_at, source.shape[-1])
    bias = None if bias_at is None else call.vector(bias_at, source.shape[-1])
    assert weight is not None
    return source.along([source.ndim - 1], lambda rows: row_norm(rows, weight, bias, epsilon, centres))


def _vector_among(call: Call) -> int | None:
    """The place of a weight with a number for each channel of the other input."""
    return next(
        (at for at in (1, 0) if isinstance(call.inputs[at], Weight) and call.shape(at) == call.shape(1 - at)[-1:]), None
    )


def _standardised(given: object, history: History) -> tuple[Tensor, float] | None:
    """x and epsilon of x / sqrt(mean(x²) + epsilon)."""
    if not (last := history.made_by(given, "Div", "Mul")):
        return None
    source, divisor = last.inputs
    if last.node.op_type == "Mul":
        inverse = history.made_by(divisor, "Reciprocal", "Div")
        if not inverse or (len(inverse.inputs) > 1 and _number(inverse.inputs[0]) != 1):
            return None
        divisor = inverse.inputs[-1]
    root = history.made_by(divisor, "Sqrt")
    total = root and history.made_by(root.inputs[0], "Add")
    square = total and history.made_by(_averaged(total.inputs[0], history), "Pow", "Mul")
    if not (total and square and isinstance(source, Tensor) and (epsilon := _number(total.inputs[1]))):
        return None
    is_square = square.inputs[1] is source if square.node.op_type == "Mul" else _number(square.inputs[1]) == 2
    return (source, epsilon) if is_square and square.inputs[0] is source else None


def _averaged(given: object, history: History) -> object:
    """What it is the mean of, along the last axis alone."""
    mean = history.made_by(given, "ReduceMean")
    is_of_rows = mean and mean.known(1, "axes") in ([-1], [len(mean.shape(0)) - 1]) and mean.get("keepdims", 1)
    return mean.inputs[0] if mean and is_of_rows else None
