"""Dynamic loss scaling for float16, decided on the device."""

from collections.abc import Sequence

from singa.engine.graph.core import Graph, Value
from singa.engine.graph.expression import maximum, minimum, where
from singa.engine.graph.ops.elementwise import Formulas, elementwise
from singa.engine.graph.ops.reduction import sum_of_squares

FIRST_SCALE = 2.0**12
SMALLEST_SCALE, LARGEST_SCALE = 2.0**-10, 2.0**24
STEPS_BEFORE_DOUBLING = 2000
LARGEST_FLOAT32 = 3.4e38


class LossScale:
    """The loss is multiplied by a scale so that small gradients survive 16 bits.

    A step whose gradients overflow changes no weight and halves the scale; a long calm doubles it.
    """

    def __init__(self) -> None:
        self.scale = Value((1,), name="updater/loss_scale", persistent=True)
        self.calm_steps = Value((1,), name="updater/calm_steps", persistent=True)

    def all_finite(self, graph: Graph, gradients: Sequence[Value]) -> Value:
        return elementwise(graph, lambda total: total < LARGEST_FLOAT32, sum_of_squares(graph, gradients))

    def adjust(self, graph: Graph, finite: Value) -> None:
        formulas = Formulas()
        scale, calm = formulas.read(self.scale), (formulas.read(self.calm_steps) + 1) * formulas.read(finite)
        waits = calm < STEPS_BEFORE_DOUBLING
        grown = where(waits, scale, minimum(scale * 2, LARGEST_SCALE))
        formulas.write(self.scale, where(formulas.read(finite), grown, maximum(scale / 2, SMALLEST_SCALE)))
        formulas.write(self.calm_steps, calm * waits)
        formulas.add_to(graph)
