"""The whole training step as graphs: batch, net, loss, gradients, update."""

import bisect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import NamedTuple, TypeVar

import numpy as np

from singa.engine.arrays import Array
from singa.engine.cluster.exchange import choose_exchange
from singa.engine.cluster.spec import ClusterSpec
from singa.engine.cluster.workers import ALONE, Workers
from singa.engine.errors import Checks, UserError
from singa.engine.graph.autodiff import differentiate
from singa.engine.graph.core import ITEM_BYTES, DataType, Graph, Value
from singa.engine.graph.fusion import fuse_backward, fuse_forward
from singa.engine.graph.ops.elementwise import assign, elementwise
from singa.engine.graph.schedule import prune
from singa.engine.nn.ends import NetInput
from singa.engine.nn.layers.scope import NOISE, Training
from singa.engine.nn.net import Net, NetSpec, add_net
from singa.engine.nn.parameters import Parameter, matches, unmatched
from singa.engine.nn.sequences import Memory, Sequences
from singa.engine.trainer.batch import BatchGraph
from singa.engine.trainer.feed import Feed
from singa.engine.trainer.heads import Head, HeadGraph
from singa.engine.trainer.objectives import Objective, Supervised
from singa.engine.trainer.tables import Tables
from singa.engine.updater.base import Optimizer
from singa.engine.updater.schedules import Clock
from singa.engine.updater.updater import Rule, Updater

# How far ahead the host feeds: enough to hide its own work, in little memory.
MOST_STEPS_AHEAD = 1024
TABLE_BYTES = 1 << 19
STREAMED_BYTES = 16 << 20

_Built = TypeVar("_Built")


class FrozenStart(NamedTuple):
    """The first layers of a net, where their result for a sample never changes."""

    layer: str
    """The last of them."""
    source: NetInput
    features: NetInput
    """Their result, under the source's name."""


@dataclass(frozen=True)
class TrainingSetup:
    """What is trained, and how: a job with its open choices settled."""

    net: NetSpec
    inputs: Sequence[NetInput]
    heads: Sequence[Head]
    optimizer: Optimizer
    seed: int
    batch_size: int
    """Of one forward and backward pass, over all workers."""
    cluster: ClusterSpec = field(default_factory=ClusterSpec)
    objectives: Sequence[Objective] = field(default_factory=lambda: [Supervised()])
    start: FrozenStart | None = None
    """Set where the first input is those layers' result."""
    drawn: NetInput | None = None
    """Set where the inputs are noise, of which the net makes a new sample of this."""

    @property
    def truths(self) -> list[NetInput]:
        return [head.target.truth for head in self.heads if head.target.truth]

    @property
    def fed(self) -> list[NetInput]:
        return [*self.inputs, *self.truths]

    def after(self, start: FrozenStart | None) -> "TrainingSetup":
        return replace(self, inputs=[start.features, *self.inputs[1:]], start=start) if start else self

    @property
    def head_sizes(self) -> list[int]:
        return [len(head.target.outputs) for head in self.heads]

    @property
    def tokens(self) -> NetInput | None:
        return next((one for one in self.inputs if one.vocabulary_size), None)

    def add_net(
        self,
        graph: Graph,
        inputs: Mapping[str, Value],
        dtype: DataType,
        training: Training | None = None,
        known: Sequence[Parameter] = (),
        length: int | None = None,
        memory: Memory | None = None,
    ) -> Net:
        """With `length`, for so many of the tokens."""
        sequences, given, target = Sequences(), {}, self.heads[0].target
        inputs = {one.name: inputs[one.name] for one in self.inputs}
        if self.drawn:
            inputs = {self.drawn.name: Value((inputs[NOISE].shape[0], *self.drawn.sample_shape), dtype), **inputs}
        if start := self.start:
            features = given[start.layer] = inputs[start.source.name]
            inputs = {**inputs, start.source.name: Value((features.shape[0], *start.source.sample_shape), dtype)}
        if tokens := self.tokens:
            with graph.active():
                inputs = {**inputs, tokens.name: inputs[tokens.name][:, :length]}
            is_causal = self.heads[0].target.task == "language_model"
            sequences = Sequences(
                inputs[tokens.name], tokens.vocabulary_size, tokens.sample_shape[0], is_causal, memory
            )
        sample = next(iter(inputs.values()))
        shape = sample.shape[1:] if self.drawn else target.made_shape(sample.shape[1:])
        net = add_net(graph, self.net, inputs, self.head_sizes, training, sequences, dtype, known, given, shape)
        with graph.active():
            return replace(net, outputs=[target.summarised(net.made, sample)]) if net.made and not self.drawn else net

    def for_shorter_lengths(self, build: Callable[[int], _Built]) -> dict[int, _Built]:
        """Leaves out those that the net cannot take, as it flattens the sequence or has a longer window."""
        built = {}
        for length in self.tokens.shorter_lengths if self.tokens else ():
            with suppress(UserError):
                built[length] = build(length)
        return built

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
    length: int | None = None
    """Set for a graph that takes fewer tokens than a sample can have."""


class _Forward(NamedTuple):
    graph: Graph
    net: Net
    heads: list[HeadGraph]
    objectives: list[tuple[Value, list[Parameter]]]
    rules: list[Rule]
    recorded: list[Value]


class TrainingStep:
    """Building it checks the net and the updater, and allocates nothing."""

    def __init__(
        self, setup: TrainingSetup, feed: Feed, clock: Clock, dtype: DataType, workers: Workers = ALONE
    ) -> None:
        self.setup, self.workers = setup, workers
        self.exchange = choose_exchange(setup.cluster, workers, setup.batch_size, dtype)
        graph, self.position = Graph(), Value((2,), "int32")
        most_steps = _most_steps_in_store(setup, feed)
        capacity = (
            most_steps * feed.samples_per_step if feed.resident is None else len(feed.resident[setup.inputs[0].name])
        )
        self.batch = BatchGraph(graph, setup.fed, setup.heads, feed, len(self.exchange.places), capacity, dtype)
        shared = self.exchange.sum_statistics
        training = Training(setup.seed, self.position, setup.net.freeze, shared and setup.batch_size, shared)
        whole = self._forward(graph, dtype, training)
        self.net, self.heads, self.recorded = whole.net, whole.heads, whole.recorded
        shorter = setup.for_shorter_lengths(lambda length: self._forward(graph, dtype, training, whole.net, length))
        self._lengths = list(shorter)

        self.updater = Updater(setup.optimizer, whole.rules, self.net.parameters, clock, scales_loss=dtype == "float16")
        fed = [*self.batch.fed, self.position, self.updater.row]
        row_bytes = 4 * setup.passes * sum(value.size for value in fed + self.recorded)
        self.steps_ahead = max(1, min(most_steps, TABLE_BYTES // row_bytes))
        self.tables = Tables(self.steps_ahead * setup.passes, fed, self.recorded)
        self._totals = {parameter: parameter.value.stored("accumulated") for parameter in self.net.parameters}
        self._phases, self._averagings = self.updater.phases(), self.exchange.averagings(self.net.parameters)
        self.graphs = {
            (stage := Stage(step, updates, None, length)): self._complete(forward, stage)
            for length, forward in [(None, whole), *shorter.items()]
            for step in self._phases
            for updates in {setup.passes == 1, True}
        }
        self.graphs |= {Stage(0, False, bucket): graph for bucket, graph in enumerate(self._averagings)}

    def _forward(
        self, batch: Graph, dtype: DataType, training: Training, whole: Net | None = None, length: int | None = None
    ) -> _Forward:
        graph, setup = batch.with_nodes(batch.nodes), self.setup
        net = setup.add_net(graph, self.batch.inputs, dtype, training, whole.parameters if whole else (), length)
        rows = [
            head.with_truth(own, self.batch.inputs) for head, own in zip(setup.heads, self.batch.targets, strict=True)
        ]
        ends = zip(setup.heads, net.outputs, rows, strict=True)
        heads = [
            HeadGraph(graph, head, outputs, rows, True, net.decode, own)
            for (head, outputs, rows), own in zip_longest(ends, net.members)
        ]
        objectives, rules = self._add_objectives(graph, net, heads)
        kept = [*net.outputs, *(head.loss for head in heads), *(loss for loss, _ in objectives)]
        graph = fuse_forward(graph, keep=[*kept, *(value for head in heads for value in head.comparison.kept)])
        recorded = [value for head in heads for value in head.add_metrics(graph)]
        return _Forward(graph, net, heads, objectives, rules, recorded)

    def _add_objectives(
        self, graph: Graph, net: Net, heads: Sequence[HeadGraph]
    ) -> tuple[list[tuple[Value, list[Parameter]]], list[Rule]]:
        """Each one's loss and the tensors that it moves; and the updaters of all tensors."""
        free = [parameter for parameter in net.parameters if parameter.trainable]
        losses, checks, objectives = {head.head.target.name: head.loss for head in heads}, Checks(), []
        with graph.active():
            losses |= heads[0].comparison.further_losses(heads[0].head.loss)
            terms = [*[heads[0].loss] * net.needs_loss, *(penalty.sum() for penalty in net.penalties)]
            losses[heads[0].head.target.name] = sum(terms[1:], terms[0])
        rules = [Rule(self.setup.optimizer, [], ("updater",))]
        for place, objective in enumerate(self.setup.objectives):
            key, moved = ("objectives", place), [one for one in free if matches(one.name, objective.moves)]
            if place or objective.moves != ["*"]:
                checks.found += unmatched(objective.moves, [one.name for one in free], (*key, "moves"))
            free = [one for one in free if one not in moved] if len(moved) < len(free) else []
            if objective.updater is None:
                rules[0].parameters.extend(moved)
            else:
                rules.append(Rule(objective.updater, moved, (*key, "updater")))
            try:
                with graph.active():
                    objectives.append((objective.loss(losses), moved))
            except UserError as error:
                checks.keep(UserError(str(error), (*key, *error.key)))
        if free:
            message = f"No objective moves '{free[0].name}'. Name it in one's `moves`, or in net.freeze."
            checks.keep(UserError(message, ("objectives",)))
        checks.raise_any()
        return objectives, rules

    def stages(self, step: int, tokens: int | None = None) -> list[Stage]:
        """The graphs that make up that step, in order. `tokens` are those of its longest sample."""
        length = next((one for one in self._lengths if tokens is not None and tokens <= one), None)
        phase = self._phases[bisect.bisect_right(self._phases, step) - 1]
        stages = [Stage(phase, False, None, length)] * (self.setup.passes - 1) + [Stage(phase, True, None, length)]
        return [*stages, Stage(0, False, step % len(self._averagings))] if self._averagings else stages

    def _complete(self, forward: _Forward, stage: Stage) -> Graph:
        graph = forward.graph.with_nodes(forward.graph.nodes)
        gradients = self._add_gradients(graph, forward, self.updater.training_at(stage.first_step))
        if self.setup.passes > 1:
            gradients = self._accumulate(graph, gradients, stage.updates)
        graph.nodes += forward.net.afterwards
        if stage.updates:
            self.updater.add_updates(graph, self.exchange.sum_gradients(graph, gradients))
            self.updater.add_averages(graph)
        return fuse_backward(prune(self.tables.around(graph, forward.recorded)))

    def _add_gradients(self, graph: Graph, forward: _Forward, parameters: list[Parameter]) -> dict[Parameter, Value]:
        scaling, share = self.updater.loss_scale, 1 / (self.exchange.learns_from * self.setup.passes)
        training, gradients = set(parameters), dict[Parameter, Value]()
        for loss, moved in forward.objectives:
            graph.label = "loss"
            if scaling is None:
                seed = assign(graph, loss.like(), lambda: share)
            else:
                seed = assign(graph, loss.like(), lambda scale: scale * share, scaling.scale)
            owners = {parameter.working: parameter for parameter in moved if parameter in training}
            gradients |= {owners[value]: found for value, found in differentiate(graph, loss, seed, owners).items()}
        return gradients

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
        first_places = np.arange(self.setup.passes) * self.setup.batch_size + self.exchange.places.start
        return np.stack(np.broadcast_arrays(np.array(steps)[:, None], first_places), axis=-1)


def _most_steps_in_store(setup: TrainingSetup, feed: Feed) -> int:
    limits = [MOST_STEPS_AHEAD, feed.steps_per_epoch]
    if feed.resident is None:
        stores = (one.store(feed.samples_per_step) for one in setup.fed)
        limits.append(STREAMED_BYTES // sum(store.size * ITEM_BYTES[store.dtype] for store in stores))
    return max(1, min(limits))
