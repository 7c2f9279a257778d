"""The tables through which the host feeds many steps at once, and later collects their results."""

from singa.engine.graph.core import Graph, Node, Value
from singa.engine.graph.ops.feeding import Fetch, Store


class Tables:
    def __init__(self, length: int, fed: list[Value], recorded: list[Value]) -> None:
        self.cursor = Value((1,), "int32", "cursor", persistent=True)
        self._fed, self._recorded = fed, recorded
        self.of = {row: Value((length, *row.shape), row.dtype, persistent=True) for row in fed + recorded}
        """The table behind each value that a step fetches or records."""

    def around(self, graph: Graph, results: list[Value] | None = None) -> Graph:
        """The graph, after the fetching of its rows and before the recording of its results.

        `results` stand for the recorded values in a graph that has others of the same shapes.
        """
        readers = graph.readers()
        fed = [row for row in self._fed if readers[row]]
        fetch = Node(Fetch(), (self.cursor, *(self.of[row] for row in fed)), tuple(fed), "data")
        tables = (self.of[row] for row in self._recorded)
        record = Node(Store(), (self.cursor, *(results or self._recorded)), (self.cursor, *tables), "metrics")
        return graph.with_nodes([fetch, *graph.nodes, record])
