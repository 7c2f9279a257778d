"""What each mode adds to a training step."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from singa.engine.cluster.spec import USUAL_FRACTION, USUAL_THRESHOLD, ClusterSpec
from singa.engine.cluster.transfers import Link, Sparsity, Transfer, receive, send
from singa.engine.cluster.workers import Workers
from singa.engine.errors import UserError
from singa.engine.graph.core import DataType, Graph, Value
from singa.engine.graph.expression import sqrt
from singa.engine.graph.ops.batch_norm import SumOverWorkers
from singa.engine.graph.ops.elementwise import Formulas, assign, cast, elementwise
from singa.engine.graph.ops.reduction import sum_of_squares
from singa.engine.graph.schedule import run_early
from singa.engine.nn.parameters import Parameter

HALF_RANGE = 2.0**15
"""Half of float16's range, which leaves room for rounding."""
LEAST_NORM = 1e-12
"""Covers gradients so small that their squares vanish."""

Finish = Callable[[], Sequence[Value]]
"""Adds the nodes that wait for a bucket, and returns its sums."""


def into_buckets(parameters: Iterable[Parameter], size: int) -> list[list[Parameter]]:
    """A bucket closes once it holds more than `size` elements. A larger tensor is a bucket by itself."""
    closed: list[list[Parameter]] = []
    filling: list[Parameter] = []
    filled = 0
    for parameter in parameters:
        if parameter.value.size > size:
            closed.append([parameter])
            continue
        filling.append(parameter)
        filled += parameter.value.size
        if filled > size:
            closed.append(filling)
            filling, filled = [], 0
    return [*closed, filling] if filling else closed


class Exchange:
    """This class is a single worker's, which exchanges nothing."""

    sum_statistics: SumOverWorkers | None = None
    """Set when batch norm covers the whole batch."""

    def __init__(self, workers: Workers, batch_size: int) -> None:
        self.workers, self.places = workers, workers.share(batch_size)
        self.share = len(self.places) / batch_size
        self.learns_from = batch_size
        """How many samples of a batch an update's loss is the mean of."""
        self.residuals: dict[Parameter, Value] = {}
        """What this worker has yet to send."""

    def differs(self, parameter: Parameter | None) -> bool:
        """Whether each worker has its own version of that tensor and its state, or else of the loss scale."""
        return False

    def sum_gradients(self, graph: Graph, gradients: Mapping[Parameter, Value]) -> Mapping[Parameter, Value]:
        return gradients

    def averagings(self, parameters: Sequence[Parameter]) -> list[Graph]:
        """Graphs of which one runs after each step, in turn."""
        return []


class _Several(Exchange):
    def __init__(self, workers: Workers, batch_size: int, spec: ClusterSpec, link: Link) -> None:
        super().__init__(workers, batch_size)
        self._spec, self._link = spec, link
        self.sum_statistics = self._sum_now if spec.sync_batch_norm else None

    def differs(self, parameter: Parameter | None) -> bool:
        return parameter is not None and not parameter.learned and not self._spec.sync_batch_norm

    def _sum_now(self, graph: Graph, values: Sequence[Value]) -> Sequence[Value]:
        return receive(graph, send(graph, Transfer(self._link), values))


class _Plain(_Several):
    def sum_gradients(self, graph: Graph, gradients: Mapping[Parameter, Value]) -> Mapping[Parameter, Value]:
        """Each bucket leaves as soon as the backward pass has made it, and is awaited only before the updates."""
        backward, buckets = set(graph.nodes), into_buckets(gradients, self._spec.bucket_size)
        graph.label = "exchange"
        finishes = [
            self._start(graph, {one: cast(graph, gradients[one], "float32") for one in bucket}, len(buckets) > 1)
            for bucket in buckets
        ]
        graph.nodes = run_early(graph, lambda node: node not in backward).nodes
        return {
            parameter: total
            for bucket, finish in zip(buckets, finishes, strict=True)
            for parameter, total in zip(bucket, finish(), strict=True)
        }

    def _start(self, graph: Graph, bucket: Mapping[Parameter, Value], overlaps: bool) -> Finish:
        sent = send(graph, Transfer(self._link, overlaps), list(bucket.values()))
        return lambda: receive(graph, sent)


class _Half(_Plain):
    def _start(self, graph: Graph, bucket: Mapping[Parameter, Value], overlaps: bool) -> Finish:
        """No entry, and no sum of entries, can exceed the sum of the workers' norms. That is scaled to fit."""
        gradients = list(bucket.values())
        norm = elementwise(graph, lambda squares: sqrt(squares) + LEAST_NORM, sum_of_squares(graph, gradients))
        (bound,) = self._sum_now(graph, [norm])
        scaled = [
            elementwise(graph, lambda x, most: x * (HALF_RANGE / most), gradient, bound, dtype="float16")
            for gradient in gradients
        ]
        sent = send(graph, Transfer(self._link, overlaps), scaled)
        return lambda: [
            elementwise(graph, lambda x, most: x * (most / HALF_RANGE), total, bound, dtype="float32")
            for total in receive(graph, sent)
        ]


class _Sparse(_Plain):
    def _start(self, graph: Graph, bucket: Mapping[Parameter, Value], overlaps: bool) -> Finish:
        residuals = []
        if self._spec.error_feedback is not False:
            residuals = [self._add_to_residual(graph, *pair) for pair in bucket.items()]
        sent = send(graph, Transfer(self._link, overlaps, sparsity=self._sparsity), residuals or list(bucket.values()))
        return lambda: receive(graph, sent, unsent=residuals)

    def _add_to_residual(self, graph: Graph, parameter: Parameter, gradient: Value) -> Value:
        residual = self.residuals.setdefault(parameter, parameter.value.stored(f"residual/{parameter.name}"))
        return assign(graph, residual, lambda before, new: before + new, residual, gradient)

    @property
    def _sparsity(self) -> Sparsity:
        if self._spec.mode == "sparse_topk":
            return Sparsity(fraction=self._spec.fraction or USUAL_FRACTION)
        # Gradients here are already divided by the whole batch.
        return Sparsity(threshold=(self._spec.threshold or USUAL_THRESHOLD) * self.share)


class _PartialUpdate(_Several):
    def __init__(self, workers: Workers, batch_size: int, spec: ClusterSpec, link: Link) -> None:
        super().__init__(workers, batch_size, spec, link)
        self.learns_from = len(self.places)

    def differs(self, parameter: Parameter | None) -> bool:
        return parameter is None or parameter.learned or super().differs(parameter)

    def averagings(self, parameters: Sequence[Parameter]) -> list[Graph]:
        trained = [parameter for parameter in reversed(parameters) if parameter.trainable]
        return [self._averaging(bucket) for bucket in into_buckets(trained, self._spec.bucket_size)]

    def _averaging(self, bucket: Sequence[Parameter]) -> Graph:
        graph = Graph(label="exchange")
        parts = [elementwise(graph, lambda weight: self.share * weight, parameter.value) for parameter in bucket]
        for parameter, mean in zip(bucket, self._sum_now(graph, parts), strict=True):
            formulas = Formulas()
            for copy in (parameter.value, parameter.working):
                formulas.write(copy, formulas.read(mean))
            formulas.add_to(graph)
        return graph


_MODES: dict[str, type[_Several]] = {
    "plain": _Plain,
    "half": _Half,
    "partial_update": _PartialUpdate,
    "sparse_topk": _Sparse,
    "sparse_threshold": _Sparse,
}


def choose_exchange(spec: ClusterSpec, workers: Workers, batch_size: int, dtype: DataType) -> Exchange:
    if workers.link is None:
        return Exchange(workers, batch_size)
    if spec.is_sparse and dtype == "float16":
        raise UserError(
            f"{spec.mode} cannot be used with float16, whose gradients are scaled and at times overflow. "
            "Use bfloat16 or float32, or another mode.",
            ("cluster", "mode"),
        )
    return _MODES[spec.mode](workers, batch_size, spec, workers.link)
