"""Layers for tables. Several members train side by side, along the second axis, and each has its own loss."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from singa.engine.graph import maths
from singa.engine.graph.core import Value, active_graph
from singa.engine.graph.functions import widened
from singa.engine.graph.ops.convolution import convolution
from singa.engine.graph.ops.elementwise import cast, zeros
from singa.engine.graph.ops.window import Window
from singa.engine.nn.columns import Amount, Encoded, columns_at
from singa.engine.nn.initializers import Constant, FanIn, Gaussian, Uniform
from singa.engine.nn.layers.base import Layer, as_sequence
from singa.engine.nn.layers.convolution import project
from singa.engine.nn.layers.scope import Scope
from singa.engine.parts import Count, Positive, Whole

MOST_FLAGS = 8
_CLIP = 3
_VECTOR = 16
"""A member's channels are a multiple of this, so that no device pads them."""


class ColumnEmbedding(Layer, type="column_embedding"):
    """A row as (members, C), each channel with a learned scale.

    A table's numbers are scaled by their median and quartiles, and bent to stay within ±3. Each gets a small vector
    too. Up to 8 categories are flags, and more have a learned vector each. Any other input is taken as numbers.
    """

    ensemble: Annotated[int, Field(ge=1, le=256)] = 1
    """How many members follow side by side."""
    number_units: Whole = 4
    """The length of a number's vector."""
    bins: bool = True
    """Make that vector a piecewise-linear function of the number, with knots where the training rows lie."""
    waves: Whole = 0
    """Add so many cosines of the number to it, with learned frequencies."""
    frequency: Positive = 0.1
    """Their deviation at the start."""
    category_units: Count = 8
    """The length of a category's vector."""

    def build(self, scope: Scope, source: Value) -> Value:
        count = source.shape[0]
        if isinstance(source, Encoded) and len(source.shape) == 2:
            scope.trace.also_read.add(source)
            shared, own = self._of_table(scope, source)
        else:
            numbers = _bent(widened(source.reshape(count, -1)))
            shared, own = [numbers], self._number_vectors(scope, numbers.mT, None)
        parts = [one[:, None] * scope.graph.constant(np.ones((self.ensemble, 1))) for one in shared] + own
        if spare := -sum(part.channels for part in parts) % _VECTOR:
            parts.append(zeros(scope.graph, Value((count, self.ensemble, spare))))
        joined = maths.concatenate(parts)
        scale = scope.parameter("scale", (self.ensemble * joined.channels,), Constant(value=1))
        return joined * scale.reshape(self.ensemble, -1)

    def _of_table(self, scope: Scope, source: Encoded) -> tuple[list[Value], list[Value]]:
        """What all members get alike, as (N, C), and what each has of its own."""
        cells, amounts, shared, own = source.cells, source.amounts, [], []
        if amounts:
            numbers = columns_at(cells, [one.place for one in amounts])
            scaled = _bent(
                (numbers - _column([one.median for one in amounts])) / _column([one.spread for one in amounts])
            )
            shared.append(scaled)
            own += self._number_vectors(scope, scaled, _bins(numbers, amounts) if self.bins else None)
        if others := sorted({*range(cells.channels)} - {one[0] for one in (*amounts, *source.choices)}):
            shared.append(columns_at(cells, others))
        if flags := [(place, code) for place, count in source.choices if count <= MOST_FLAGS for code in range(count)]:
            places, codes = zip(*flags, strict=True)
            shared.append(maths.equal(columns_at(cells, places), _column(codes)))
        if large := [one for one in source.choices if one.size > MOST_FLAGS]:
            starts = np.cumsum([0, *(one.size for one in large)])
            shape = (int(starts[-1]), self.ensemble * self.category_units)
            indices = columns_at(cells, [one.place for one in large])
            rows = maths.where(indices < 0, -1, indices + _column(starts[:-1])).mT
            own.append(self._by_member(scope.parameter("categories", shape, Gaussian(std=0.1))[rows]))
        return [maths.concatenate(shared, 0).mT] if shared else [], own

    def _number_vectors(self, scope: Scope, scaled: Value, bins: Value | None) -> list[Value]:
        """`scaled` is (F, N), and `bins` (F, N, B)."""
        count, bases = scaled.shape[0], [] if bins is None else [bins]
        if self.waves and self.number_units:
            frequencies = scope.parameter("frequencies", (count * self.waves,), Gaussian(std=self.frequency))
            phases = scope.parameter("phases", (count * self.waves,), Uniform(low=-math.pi, high=math.pi))
            turns = scaled[:, :, None] * frequencies.reshape(count, 1, -1)
            bases.append(maths.cos(2 * math.pi * turns + phases.reshape(count, 1, -1)))
        if not (bases and self.number_units):
            return []
        basis = cast(scope.graph, maths.concatenate(bases), scope.trace.dtype)
        shape = (count, basis.channels, self.ensemble * self.number_units)
        weight = scope.parameter("numbers", shape, FanIn(), fans=(basis.channels, self.number_units))
        return [self._by_member((basis @ weight).permute(1, 0, 2))]

    def _by_member(self, vectors: Value) -> Value:
        """From (N, columns, members · units)."""
        count, columns, _ = vectors.shape
        return widened(
            vectors.reshape(count, columns, self.ensemble, -1).permute(0, 2, 1, 3).reshape(count, self.ensemble, -1)
        )


def _column(numbers: object) -> Value:
    return active_graph().constant(np.array(numbers, np.float64)[:, None])


def _bent(scaled: Value) -> Value:
    """The first limit keeps the square finite."""
    scaled = maths.clamp(scaled, -1e6, 1e6)
    return scaled / maths.sqrt(1 + (scaled / _CLIP) ** 2)


def _bins(numbers: Value, amounts: Sequence[Amount]) -> Value:
    """How much of each bin lies between the median and the number, with its sign."""
    starts, slopes = np.zeros((2, len(amounts), 1, max(1, max(len(one.knots) for one in amounts) - 1)))
    for place, one in enumerate(amounts):
        knots = np.unique(np.array(one.knots, np.float32)).astype(np.float64)
        starts[place, 0, : len(knots[1:])], slopes[place, 0, : len(knots[1:])] = (
            knots[:-1],
            1 / np.maximum(np.diff(knots), 1e-30),
        )
    passed = np.clip((np.array([one.median for one in amounts])[:, None, None] - starts) * slopes, 0, 1)
    start, slope, middle = map(active_graph().constant, (starts, slopes, passed))
    return maths.clamp((numbers[:, :, None] - start) * slope, 0, 1) - middle


class MemberDense(Layer, type="member_dense"):
    """A dense layer for each member of (members, C)."""

    units: Count | None = None
    """How many outputs each has. On the last layer the data supplies it."""
    shared: bool = False
    """The members share the matrix, and each has its own scales before and after it, and its own bias."""
    scatter: bool = False
    """The scales before a shared matrix start at random, which sets the members apart."""

    def build(self, scope: Scope, source: Value) -> Value:
        source = as_sequence(source)
        count, members, width = source.shape
        units, fans = self.units or scope.output_count(), (width, self.units or 1)
        bias = scope.parameter("bias", (members * units,), FanIn(), fans=fans)
        scope.trace.features, scope.trace.decoders = source.reshape(count, -1), {}
        if not self.shared:
            filters = scope.parameter("weight", (members * units, width), FanIn(), filter_groups=members)
            return convolution(scope.graph, source.reshape(count, -1), filters, bias, Window()).reshape(
                count, members, -1
            )
        before = scope.parameter("before", (members * width,), Gaussian() if self.scatter else Constant(value=1))
        after = scope.parameter("after", (members * units,), Constant(value=1))
        scaled = cast(scope.graph, source * before.reshape(members, -1), source.dtype)
        product = project(scope.parameter("weight", (units, width), FanIn(), filter_groups=1), None, scaled)
        return product * after.reshape(members, -1) + bias.reshape(members, -1)


class MemberMean(Layer, type="member_mean"):
    """The mean of the members' outputs. As the last layer, it makes training take the mean of their losses."""

    def build(self, scope: Scope, source: Value) -> Value:
        source = as_sequence(source)
        result = cast(scope.graph, source.mean(1), scope.trace.dtype)
        scope.trace.members = {result: source} if source.shape[1] > 1 else {}
        return result
