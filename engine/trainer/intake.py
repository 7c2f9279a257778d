"""The first nodes of a graph, which turn stored samples into the net's input."""

from singa.engine.arrays import Array
from singa.engine.graph.core import DataType, Graph, Value
from singa.engine.graph.ops.feeding import Border, Gather
from singa.engine.preprocessing import Preprocessing


class Intake:
    def __init__(self, graph: Graph, data: Preprocessing, capacity: int, border: Border, dtype: DataType) -> None:
        self.store = Value((capacity, *data.stored_shape), data.stored_type, "samples", persistent=True)
        self._graph, self._op, self._shape, self._dtype = graph, Gather(border), data.sample_shape, dtype
        self._normalization = [self._constant(vector) for vector in data.scale_and_shift()]

    def _constant(self, vector: Array) -> Value:
        return self._graph.fixed(Value(vector.shape), lambda weights: vector)

    def batch(self, placements: Value) -> Value:
        self._graph.label = "data"
        result = Value((placements.shape[0], *self._shape), self._dtype)
        return self._graph.add(self._op, [self.store, placements, *self._normalization], [result]).output()
