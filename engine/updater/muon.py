"""Muon: momentum whose direction is orthogonalised (Jordan et al., 2024)."""

import math
from typing import Annotated

from pydantic import Field

from singa.engine.graph.core import Value
from singa.engine.graph.expression import sqrt
from singa.engine.graph.ops.elementwise import elementwise, repack
from singa.engine.graph.ops.reduction import sum_of_squares
from singa.engine.parts import BelowOne, NonNegative
from singa.engine.updater.base import Optimizer
from singa.engine.updater.update import Update


class Muon(Optimizer, type="muon"):
    """Nesterov momentum, made nearly orthogonal by Newton-Schulz steps, with a row for each output channel.

    It suits only the weights of dense and convolution layers, so name it in a group.
    """

    decouples_decay = True
    needs_matrices = True

    learning_rate: NonNegative = 1e-3
    """The step size, before the schedule."""
    weight_decay: NonNegative = 0.1
    """Each step shrinks the weights by rate · weight_decay."""
    momentum: BelowOne = 0.95
    """How much of the velocity is kept."""
    iterations: Annotated[int, Field(ge=1, le=100)] = 5
    """How many Newton-Schulz steps: X ← a·X + (b·A + c·A²)·X with A = X·Xᵀ."""
    polynomial: tuple[float, float, float] = (3.4445, -4.775, 2.0315)
    """[a, b, c]."""
    normalize_weights: bool = False
    """Before each step, rescale the weight to a norm of sqrt(rows)."""

    def apply(self, update: Update) -> None:
        graph, weight = update.graph, update.parameter.value
        rows, columns = weight.shape[0], weight.size // weight.shape[0]
        velocity = update.store("velocity", self.momentum * update.state("velocity") + update.gradient)
        direction = update.materialize(update.gradient + self.momentum * velocity)
        shrink = elementwise(graph, lambda total: 1 / (sqrt(total) + 1e-7), sum_of_squares(graph, [direction]))
        dtype = update.parameter.working.dtype
        unit = elementwise(graph, lambda x, factor: x * factor, direction, shrink, dtype=dtype)
        matrix = repack(graph, unit, Value((rows, columns), dtype))
        for _ in range(self.iterations):
            matrix = self._newton_schulz(matrix)
        if self.normalize_weights:
            squares = sum_of_squares(graph, [weight])
            update.weight *= update.read(elementwise(graph, lambda total: sqrt(rows / (total + 1e-30)), squares))
        # A tall matrix has only `columns` singular values, so its rows would move less than a wide one's.
        size = update.rate * math.sqrt(max(1, rows / columns))
        update.weight -= size * update.read(repack(graph, matrix, weight.like(dtype)))

    def _newton_schulz(self, matrix: Value) -> Value:
        """A tall matrix gives the same from the smaller XᵀX."""
        linear, cubic, quintic = self.polynomial
        is_tall = matrix.shape[0] > matrix.shape[1]
        gram = matrix.mT @ matrix if is_tall else matrix @ matrix.mT
        mixer = cubic * gram + quintic * (gram @ gram)
        return linear * matrix + (matrix @ mixer if is_tall else mixer @ matrix)
