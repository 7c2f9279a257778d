"""The whole training step as graphs: batch, net, loss, gradients, update."""

import bisect
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from singa.engine.arrays import Array
from singa.engine.cluster.exchange import choose_exchange
from singa.engine.cluster.spec import ClusterSpec
from singa.engine.cluster.workers import ALONE, Workers
from singa.engine.graph.autodiff import differentiate
from singa.engine.graph.core import ITEM_BYTES, DataType, Graph, Value
from singa.engine.graph.fusion import fuse_backward, fuse_forward
from singa.engine.graph.ops.elementwise import assign, elementwise
from singa.engine.graph.ops.feeding import Blend, Mixture, Placement
from singa.engine.layers.scope import Training
from singa.engine.losses import Loss
from singa.engine.metrics import Metric
from singa.engine.net import NetSpec, add_net
from singa.engine.parameters import Parameter
from singa.engine.preprocessing import Preprocessing
from singa.engine.trainer.feed import Feed
from singa.engine.trainer.intake import Intake
from singa.engine.trainer.tables import Tables
from singa.engine.updater.base import Optimizer
from singa.engine.updater.schedules import Clock
from singa.engine.updater.updater import Updater

# How far ahead the host feeds: enough to hide its own work, in little memory.
MOST_STEPS_AHEAD = 1024
TABLE_BYTES = 2 << 20
STREAMED_BYTES = 16 << 20


@dataclass(frozen=True)
class Lesson:
    """What is trained, and how: a job with its open choices settled."""

    net: NetSpec
    loss: Loss
    metrics: list[Metric]
    optimizer: Optimizer
    data: Preprocessing
    seed: int
    batch_size: int
    """Of one forward and backward pass, over all workers."""
    cluster: ClusterSpec = field(default_factory=ClusterSpec)

    @property
    def passes(self) -> int:
        """How many batches one step accumulates."""
        return self.optimizer.accumulate or 1

    @property
    def samples_per_step(self) -> int:
        return self.batch_size * self.passes


class Stage(NamedTuple):
    """Names one of a run's graphs."""

    first_step: int
    """From this step on, the same tensors train."""
    updates: bool
    """False for the passes that only accumulate."""
    bucket: int | None = None
    """Set for a graph that does nothing but average that bucket of weights between workers."""


class TrainingStep:
    """Building it checks the net and the updater, and allocates nothing."""

    def __init__(self, lesson: Lesson, feed: Feed, clock: Clock, dtype: DataType, workers: Workers = ALONE) -> None:
        self.lesson, self.workers = lesson, workers
        self.exchange = choose_exchange(lesson.cluster, workers, lesson.batch_size, dtype)
        batch, outputs = len(self.exchange.places), len(lesson.data.outputs)
        self.steps_ahead = _steps_ahead(lesson, feed, batch)
        self.placements = Value((batch, len(Placement)), "int32")
        self.partners, self.mixtures = self.placements.like(), Value((batch, len(Mixture)))
        self.targets, self.position = Value((batch, outputs)), Value((2,), "int32")

        graph = Graph()
        capacity = self.steps_ahead * feed.samples_per_step if feed.resident is None else len(feed.resident)
        self.intake = Intake(graph, lesson.data, capacity, feed.border, dtype)
        samples = self.intake.batch(self.placements)
        if feed.mixes:
            blended = [samples, self.intake.batch(self.partners), self.mixtures]
            samples = graph.add(Blend(), blended, [samples.like()]).output()
        shared = self.exchange.sum_statistics
        training = Training(lesson.seed, self.position, lesson.net.freeze, shared and lesson.batch_size, shared)
        self.net = add_net(graph, lesson.net, samples, outputs, training)
        graph.label = "loss"
        self.losses = lesson.loss.terms(graph, self.net.output, self.targets)
        forward = fuse_forward(graph, keep=[self.net.output, self.losses])

        self.updater = Updater(lesson.optimizer, self.net.parameters, clock, scales_loss=dtype == "float16")
        fed = [self.placements, self.partners, self.mixtures, self.targets, self.position, self.updater.row]
        self.tables = Tables(self.steps_ahead * lesson.passes, fed, [self.net.output, self.losses])
        self._totals = {parameter: parameter.value.stored("accumulated") for parameter in self.net.parameters}
        self._phases, self._averagings = self.updater.phases(), self.exchange.averagings(self.net.parameters)
        stages = [Stage(step, updates) for step in self._phases for updates in {lesson.passes == 1, True}]
        self.graphs = {stage: self._complete(forward.with_nodes(forward.nodes), stage) for stage in stages}
        self.graphs |= {Stage(0, False, bucket): graph for bucket, graph in enumerate(self._averagings)}

    def stages(self, step: int) -> list[Stage]:
        """The graphs that make up that step, in order."""
        phase = self._phases[bisect.bisect_right(self._phases, step) - 1]
        stages = [Stage(phase, False)] * (self.lesson.passes - 1) + [Stage(phase, True)]
        return [*stages, Stage(0, False, step % len(self._averagings))] if self._averagings else stages

    def _complete(self, graph: Graph, stage: Stage) -> Graph:
        gradients = self._add_gradients(graph, self.updater.training_at(stage.first_step))
        if self.lesson.passes > 1:
            gradients = self._accumulate(graph, gradients, stage.updates)
        graph.nodes += self.net.afterwards
        if stage.updates:
            self.updater.add_updates(graph, self.exchange.sum_gradients(graph, gradients))
            self.updater.add_averages(graph)
        return fuse_backward(self.tables.around(graph))

    def _add_gradients(self, graph: Graph, parameters: list[Parameter]) -> dict[Parameter, Value]:
        graph.label, scaling = "loss", self.updater.loss_scale
        share = 1 / (self.exchange.learns_from * self.lesson.passes)
        if scaling is None:
            seed = assign(graph, self.losses.like(), lambda: share)
        else:
            seed = assign(graph, self.losses.like(), lambda scale: scale * share, scaling.scale)
        owners = {parameter.working: parameter for parameter in parameters}
        return {owners[value]: gradient for value, gradient in differentiate(graph, self.losses, seed, owners).items()}

    def _accumulate(self, graph: Graph, gradients: Mapping[Parameter, Value], last: bool) -> dict[Parameter, Value]:
        """The last pass takes the totals and leaves zeros, so that no snapshot needs them."""
        sums = {}
        for parameter, gradient in gradients.items():
            graph.label, total = parameter.name, self._totals[parameter]
            sums[parameter] = elementwise(graph, lambda before, new: before + new, total, gradient)
        for parameter, value in sums.items():
            graph.label, total = parameter.name, self._totals[parameter]
            assign(graph, total, (lambda _: 0) if last else (lambda new: new), value)
        return sums

    def positions(self, steps: range) -> Array:
        """The rows of `position` for those steps."""
        first_places = np.arange(self.lesson.passes) * self.lesson.batch_size + self.exchange.places.start
        return np.stack(np.broadcast_arrays(np.array(steps)[:, None], first_places), axis=-1)


def _steps_ahead(lesson: Lesson, feed: Feed, batch: int) -> int:
    data = lesson.data
    row_bytes = 4 * batch * lesson.passes * (3 * len(data.outputs) + 2 * len(Placement))
    limits = [MOST_STEPS_AHEAD, feed.steps_per_epoch, TABLE_BYTES // row_bytes]
    if feed.resident is None:
        sample_bytes = math.prod(data.stored_shape) * ITEM_BYTES[data.stored_type]
        limits.append(STREAMED_BYTES // (feed.samples_per_step * sample_bytes))
    return max(1, min(limits))
