"""ONNX's tensors over our values.

A tensor keeps its axes in any order, so a transposition costs nothing until an op needs another order, and pictures
stay channels last from one convolution to the next. It also has a hidden first axis of copies: a graph that was made
for one sample is traced for one, and runs on a whole batch.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.graph import functions
from singa.engine.graph.core import Value, active_graph
from singa.engine.graph.expression import Expression, Term, as_expression
from singa.engine.graph.ops.elementwise import assign, broadcast_shape, elementwise
from singa.engine.graph.ops.reduction import Kind
from singa.engine.graph.ops.shape import take_slice

Type = np.dtype[Any]
BOOL, INDEX, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float32)
LARGEST_WHOLE = 2**24
"""Whole numbers are kept in float32, which holds them all up to here."""


def require_type(dtype: Type) -> Type:
    if dtype.kind not in "biuf" or dtype.isbuiltin != 1:
        raise UserError(f"it has values of the type {'text' if dtype.kind in 'OUS' else dtype}, which singa lacks.")
    return dtype


@dataclass(frozen=True, eq=False)
class Tensor:
    value: Value
    """Of any shape. Its elements go by copy, and then by the axes in `order`."""
    shape: Shape
    order: tuple[int, ...]
    dtype: Type
    """ONNX's. The value is in floats, whatever this is."""

    @classmethod
    def of(cls, value: Value, shape: Sequence[int], dtype: Type = FLOAT) -> "Tensor":
        return cls(value, tuple(shape), tuple(range(len(shape))), dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def copies(self) -> int:
        """1 where all samples share it."""
        return self.value.size // self.size

    def axis(self, axis: int) -> int:
        if not -self.ndim <= axis < self.ndim:
            raise UserError(f"a tensor of shape {self.shape} has no axis {axis}.")
        return axis % self.ndim

    def laid(self, order: Sequence[int] | None = None, sizes: Sequence[int] | None = None) -> Value:
        """The value in that order, by default ONNX's. Its shape is `sizes`, or else the copies and then the axes."""
        order, value = range(self.ndim) if order is None else order, self.value
        if [axis for axis in order if self.shape[axis] > 1] != [axis for axis in self.order if self.shape[axis] > 1]:
            value = self.laid(self.order).permute(0, *(1 + self.order.index(axis) for axis in order))
        return value.reshape(*(sizes or (self.copies, *(self.shape[axis] for axis in order))))

    def transposed(self, axes: Sequence[int]) -> "Tensor":
        axes = list(map(self.axis, axes))
        if sorted(axes) != list(range(self.ndim)):
            raise UserError(f"{tuple(axes)} does not name each axis of the shape {self.shape} once.")
        return replace(self, shape=tuple(self.shape[axis] for axis in axes), order=tuple(map(axes.index, self.order)))

    def reshaped(self, *sizes: int) -> "Tensor":
        shape = tuple(self.size // (abs(math.prod(sizes)) or 1) if size == -1 else size for size in sizes)
        if sizes.count(-1) > 1 or min(shape, default=1) < 1 or math.prod(shape) != self.size:
            raise UserError(f"a tensor of shape {self.shape} does not fill the shape {sizes}.")
        if shape == self.shape:
            return self
        order = self._order_for(shape)
        return Tensor.of(self.laid(), shape, self.dtype) if order is None else replace(self, shape=shape, order=order)

    def _order_for(self, shape: Shape) -> tuple[int, ...] | None:
        """No element moves if the axes that merge or split lie side by side already."""
        stored = [axis for axis in self.order if self.shape[axis] > 1]
        old, new, groups = sorted(stored), [axis for axis, size in enumerate(shape) if size > 1], {}
        while old:
            taken, given = [old.pop(0)], [new.pop(0)]
            while excess := math.prod(self.shape[axis] for axis in taken) - math.prod(shape[axis] for axis in given):
                given.append(new.pop(0)) if excess > 0 else taken.append(old.pop(0))
            start = stored.index(taken[0])
            if stored[start : start + len(taken)] != taken:
                return None
            groups[start] = given
        ones = [axis for axis, size in enumerate(shape) if size == 1]
        return (*ones, *(axis for start in sorted(groups) for axis in groups[start]))

    def with_rank(self, rank: int) -> "Tensor":
        return self.reshaped(*[1] * (rank - self.ndim), *self.shape)

    def resized(self, value: Value, axis: int, length: int) -> "Tensor":
        """A tensor like this one, with another length along that axis."""
        return replace(self, value=value, shape=(*self.shape[:axis], length, *self.shape[axis + 1 :]))

    def around(self, axis: int) -> Value:
        """As (all that lies before that axis, the axis, all after it)."""
        inner = math.prod(self.shape[later] for later in self.order[self.order.index(axis) + 1 :])
        return self.value.reshape(-1, self.shape[axis], inner)

    def sliced(self, axis: int, start: int, stop: int) -> "Tensor":
        if stop - start == self.shape[axis]:
            return self
        value = take_slice(active_graph(), self.laid(self.order), 1 + self.order.index(axis), start, stop)
        return self.resized(value, axis, stop - start)

    def along(self, axes: Sequence[int], function: Callable[[Value], Value]) -> "Tensor":
        """`function` gets rows that each hold those axes. Of a single axis it may change the length."""
        order = (*(axis for axis in self.order if axis not in axes), *axes)
        rows = function(self.laid(order, (-1, math.prod(self.shape[axis] for axis in axes))))
        result = replace(self, value=rows, order=order)
        return result.resized(rows, axes[0], rows.channels) if len(axes) == 1 else result

    def expanded(self, shape: Shape, copies: int = 1) -> "Tensor":
        shape, copies = broadcast_shape(self.shape, shape), max(copies, self.copies)
        own = self.with_rank(len(shape))
        if (own.shape, own.copies) == (shape, copies):
            return own
        result = Value((copies, *(shape[axis] for axis in own.order)), own.value.dtype)
        return replace(own, value=assign(active_graph(), result, lambda x: x, own.laid(own.order)), shape=shape)

    def reduced(self, kind: Kind, axes: Sequence[int]) -> "Tensor":
        """Those axes stay, with size 1."""
        value = functions.reduce(self.laid(self.order), kind, [1 + self.order.index(axis) for axis in axes], True)
        return replace(self, value=value, shape=tuple(1 if at in axes else size for at, size in enumerate(self.shape)))

    def mean(self, axes: Sequence[int]) -> "Tensor":
        total = self.reduced("sum", axes)
        return apply(lambda x: x / (self.size // total.size), total)


Operand = Tensor | Array
"""An array is known before the graph runs."""


def lifted(operand: Operand, order: Sequence[int] | None = None) -> Tensor:
    """A constant is stored in `order` from the start."""
    if isinstance(operand, Tensor):
        return operand
    if not operand.size:
        raise UserError("it combines an empty tensor with others in a way that singa lacks.")
    order = range(operand.ndim) if order is None else order
    with np.errstate(over="ignore"):
        stored = np.ascontiguousarray(operand.transpose(order), np.float32).reshape(-1)
    return Tensor(active_graph().constant(stored), operand.shape, tuple(order), require_type(operand.dtype))


def _ranked(operand: Operand, rank: int, order: Sequence[int] | None = None) -> Tensor:
    if isinstance(operand, Tensor):
        return operand.with_rank(rank)
    return lifted(operand.reshape((1,) * (rank - operand.ndim) + operand.shape), order)


def _leader(operands: Sequence[Operand], rank: int) -> Tensor:
    """The tensor whose order the others take."""
    tensors = [one for one in operands if isinstance(one, Tensor)] or [lifted(operands[0])]
    return max(tensors, key=lambda one: one.value.size).with_rank(rank)


def apply(formula: Callable[..., Term], *given: Operand | float, dtype: Type | None = None) -> Tensor:
    """Element by element, with broadcasting. The type is the first operand's by default."""
    operands = [one if isinstance(one, Tensor) else np.asarray(one) for one in given]
    shape, dtype = broadcast_shape(*(one.shape for one in operands)), require_type(dtype or operands[0].dtype)
    lead = _leader(operands, len(shape))
    numbers = [float(one.item()) if not isinstance(one, Tensor) and one.size == 1 else None for one in operands]
    tensors = [
        _ranked(one, len(shape), lead.order) for one, number in zip(operands, numbers, strict=True) if number is None
    ]

    def with_numbers(*terms: Expression) -> Term:
        rest = iter(terms)
        return formula(*(next(rest) if number is None else as_expression(number) for number in numbers))

    stored = lead.value.dtype if dtype.kind == "f" else "float32"
    value = elementwise(active_graph(), with_numbers, *_aligned(tensors or [lead], lead), dtype=stored)
    return Tensor(value, shape, lead.order, dtype)


def _aligned(tensors: Sequence[Tensor], lead: Tensor) -> list[Value]:
    """In the shape that the leader is stored in, if that serves: a reshape would keep the formula from being fused."""
    sizes = [(one.copies, *(one.shape[axis] for axis in lead.order)) for one in tensors]
    whole = broadcast_shape(*sizes)
    sizes = [tuple(size for size, most in zip(own, whole, strict=True) if most > 1) or (1,) for own in sizes]
    whole, stored = broadcast_shape(*sizes), lead.value.shape
    as_stored = {whole: stored, (1,) * len(whole): (1,), (*[1] * len(whole[1:]), lead.value.channels): stored[-1:]}
    if math.prod(whole) == lead.value.size and all(own in as_stored for own in sizes):
        sizes = [stored if own == whole else as_stored[own] for own in sizes]
    return [one.laid(lead.order, own) for one, own in zip(tensors, sizes, strict=True)]


def joined(operands: Sequence[Operand], axis: int) -> Tensor:
    operands = [one for one in operands if one.size]
    if len({one.ndim for one in operands}) > 1:
        raise UserError("it joins tensors with different numbers of axes.")
    lead = _leader(operands, operands[0].ndim)
    tensors, axis = [lifted(one, lead.order) for one in operands], lead.axis(axis)
    if len(tensors) == 1:
        return tensors[0]
    copies = max(one.copies for one in tensors)
    values = [one.expanded(one.shape, copies).laid(lead.order) for one in tensors]
    value = functions.concatenate(values, 1 + lead.order.index(axis))
    return lead.resized(value, axis, sum(one.shape[axis] for one in tensors))


def taken(source: Tensor, axis: int, indices: Operand) -> Tensor:
    """As `numpy.take`, for indices from 0. Any outside the axis gives zeros."""
    before, length, after = source.shape[:axis], source.shape[axis], source.shape[axis + 1 :]
    if not isinstance(indices, Tensor) and indices.size:
        first = int(indices.flat[0])
        if 0 <= first <= length - indices.size and (indices.ravel() == first + np.arange(indices.size)).all():
            return source.sliced(axis, first, first + indices.size).reshaped(*before, *indices.shape, *after)
    table, places = source.around(axis), lifted(indices).laid(sizes=(-1, 1, indices.size))
    if table.shape[0] > 1:
        starts = active_graph().constant(length * np.arange(table.shape[0]).reshape(source.copies, -1, 1))
        places = elementwise(active_graph(), lambda at, start: _shifted(at, start, length), places, starts)
    rows = functions.take(table.reshape(-1, table.channels), places)
    return source.resized(rows, axis, indices.size).reshaped(*before, *indices.shape, *after)


def _shifted(place: Expression, start: Expression, length: int) -> Expression:
    return (place + start + 1) * (place > -1) * (place < length) - 1


def product(left: Tensor, right: Tensor) -> Tensor:
    """As `numpy.matmul`."""
    if not left.ndim or not right.ndim:
        raise UserError("a single number has no matrix product.")
    if right.ndim == 1:
        return product(left, right.reshaped(-1, 1)).reshaped(*left.shape[:-1])
    if left.ndim == 1:
        return product(left.reshaped(1, -1), right).reshaped(*right.shape[:-2], right.shape[-1])
    rank = max(left.ndim, right.ndim)
    shared = right.laid(sizes=right.shape) if right.ndim == 2 and right.copies == 1 else right.with_rank(rank).laid()
    value = left.with_rank(rank).laid() @ shared
    return Tensor.of(value, value.shape[1:], left.dtype)
