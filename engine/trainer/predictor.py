"""The net's outputs for stored samples. Training, `singa eval` and `singa predict` all come through here."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from singa.engine.arrays import Array, Weights
from singa.engine.devices.base import Device
from singa.engine.devices.executable import Executable, Plan
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.errors import UserError
from singa.engine.graph.core import DataType, Graph, Value, active_graph
from singa.engine.graph.expression import where
from singa.engine.graph.functions import widened
from singa.engine.graph.fusion import fuse_backward, fuse_forward
from singa.engine.graph.ops.elementwise import Formulas, assign, cast
from singa.engine.graph.ops.feeding import Placement
from singa.engine.graph.schedule import prune
from singa.engine.nn.ends import Batch, NetInput
from singa.engine.nn.layers.sequences import pooled
from singa.engine.nn.net import Net
from singa.engine.trainer.heads import WEIGHT, HeadGraph, row_values
from singa.engine.trainer.spec import EvaluationSpec
from singa.engine.trainer.step import TrainingSetup


class Inference:
    """The inference graph, with batch norm folded into the filters. Building it allocates nothing."""

    def __init__(
        self,
        setup: TrainingSetup,
        spec: EvaluationSpec,
        batch_size: int,
        dtype: DataType = "float32",
        wanted: Callable[[Net], list[Value]] = lambda net: net.outputs,
    ) -> None:
        """`wanted` may make other outputs of the net than its answers."""
        self.setup, self.batch_size = setup, batch_size
        self.views = _views(setup, spec, batch_size)
        self.stores = {one.name: one.store(batch_size) for one in setup.inputs}
        self.placements = {name: Value((batch_size, len(Placement)), "int32", persistent=True) for name in self.stores}
        batch = Graph(label="data")
        inputs = {
            one.name: one.enter(batch, self.stores[one.name], self.placements[one.name], "reflect", dtype)
            for one in setup.inputs
        }

        def trace(length: int | None = None) -> tuple[Graph, Net]:
            graph = batch.with_nodes(batch.nodes)
            net = setup.add_net(graph, inputs, dtype, known=self.net.parameters if length else (), length=length)
            with graph.active():
                net = replace(net, outputs=wanted(net))
            return fuse_forward(graph, keep=net.outputs), net

        self.net: Net
        self.graph, self.net = trace()
        self.shorter = setup.for_shorter_lengths(trace) if len(self.net.outputs[0].shape) == 2 else {}
        """By length, the same for samples of fewer tokens."""


def embeddings(net: Net) -> list[Value]:
    """What the last dense layer reads. Of a sequence, its mean."""
    features = net.features
    return [widened(pooled(net.sequences, features, "mean") if len(features.shape) == 3 else features)]


def logits(net: Net) -> list[Value]:
    """The outputs, with a language model's features decoded."""
    return [widened(net.decode(net.features))] if net.decode else net.outputs


def next_token(net: Net) -> list[Value]:
    """A language model's logits after each sample's last token."""
    assert net.decode is not None
    return [widened(net.decode(cast(active_graph(), pooled(net.sequences, net.features, "last"), net.features.dtype)))]


def _views(setup: TrainingSetup, spec: EvaluationSpec, batch_size: int) -> list[tuple[float, Batch]]:
    """The weight and the placements of each way in which a batch is shown."""
    if (spec.flip or spec.shift) and setup.heads[0].target.made_shape(setup.inputs[0].sample_shape):
        raise UserError(
            "A net that makes pictures has no test-time augmentation. Remove it.",
            ("evaluation", "flip" if spec.flip else "shift"),
        )
    if (spec.flip or spec.shift) and not any(one.has_pixels for one in setup.inputs):
        key = ("evaluation", "flip" if spec.flip else "shift")
        raise UserError("Test-time augmentation needs pictures, but the samples are vectors.", key)

    def placements(one: NetInput, shift: int, is_mirrored: bool) -> Array:
        rows = one.centred(batch_size)
        if one.has_pixels:
            rows[:, [Placement.TOP, Placement.LEFT]] += shift
            rows[:, Placement.LEFT] += is_mirrored * (one.sample_shape[1] - 1)
            rows[:, Placement.COLUMN_STEP] = -1 if is_mirrored else 1
        return rows

    shifts = {0: 0.5, -spec.shift: 0.25, spec.shift: 0.25} if spec.shift else {0: 1.0}
    mirrors = (False, True) if spec.flip else (False,)
    return [
        (weight / len(mirrors), {one.name: placements(one, shift, is_mirrored) for one in setup.inputs})
        for (shift, weight), is_mirrored in itertools.product(shifts.items(), mirrors)
    ]


class InferencePlan:
    """Inference on a device. The views' outputs are averaged there, and with `targets` they are judged there too."""

    def __init__(self, inference: Inference, device: Device, targets: Batch | None = None) -> None:
        """`targets` are any samples', which show the form that those of an evaluation have."""
        self.inference = inference
        self.view = Value((2,), persistent=True)
        """Whether there were views before this one, and its weight."""
        self.outputs = [value.stored("outputs") for value in inference.net.outputs]
        self.heads: list[HeadGraph] = []
        self.results: dict[Value, Value] = {}
        """Where the host finds each value that judging makes."""
        self.truths: dict[str, Value] = {}
        """The stores of the targets that are pictures."""
        self.figures: dict[Hashable, Graph] = {} if targets is None else {"figures": self._figures(targets)}
        traces: list[tuple[Hashable, tuple[Graph, Net]]] = [("inference", (inference.graph, inference.net))]
        self.plan = Plan(
            device,
            {key: self._averaging(*trace) for key, trace in [*traces, *inference.shorter.items()]} | self.figures,
        )

    def _averaging(self, graph: Graph, net: Net) -> Graph:
        graph = graph.with_nodes(graph.nodes)
        for total, value in zip(self.outputs, net.outputs, strict=True):
            formulas = Formulas()
            earlier = where(formulas.read(self.view, 0), formulas.read(total), 0)
            formulas.write(total, earlier + formulas.read(self.view, 1) * formulas.read(value))
            formulas.add_to(graph)
        return fuse_backward(graph)

    def _figures(self, targets: Batch) -> Graph:
        graph, decode = self.inference.graph.with_nodes([]), self.inference.net.decode
        size, entered = self.inference.batch_size, {}
        for one in self.inference.setup.truths:
            store = self.truths[one.name] = one.store(size)
            placements = graph.fixed(Value((size, len(Placement)), "int32"), partial(_centred, one, size))
            entered[one.name] = one.enter(graph, store, placements, "zeros", "float32")
        for head, outputs in zip(self.inference.setup.heads, self.outputs, strict=True):
            rows = row_values(head.rows(targets[head.target.name][:1], np.ones(1)), size)
            fed = head.with_truth({name: one.stored(name) for name, one in rows.items()}, entered)
            judged = HeadGraph(graph, head, outputs, fed, False, decode)
            with graph.active():
                wanted = [*judged.add_metrics(graph), judged.comparison.decoded]
            for value in wanted:
                self.results[value] = value if value.persistent else assign(graph, value.stored(""), lambda x: x, value)
            self.heads.append(judged)
        return fuse_backward(prune(graph))


def _centred(one: NetInput, count: int, _: Weights) -> Array:
    return one.centred(count)


class Predictor:
    def __init__(self, planned: InferencePlan, lender: Executable[Any] | None = None) -> None:
        """`lender` is a training step whose temporary memory this may use between steps."""
        self.planned, self.batch_size = planned, planned.inference.batch_size
        self.executable = Executable(planned.plan, lender)

    def load(self, weights: Weights) -> None:
        self.executable.load_fixed(weights)

    def _run(self, samples: Batch) -> int:
        """At most `batch_size` stored samples, which it counts. The rest of a short batch is stale rows."""
        inference, executable = self.planned.inference, self.executable
        for name, store in inference.stores.items():
            executable.write(store, samples[name])
        tokens = inference.setup.tokens
        longest = int((samples[tokens.name] >= 0).sum(axis=1).max()) if tokens else 0
        graph = next((length for length in inference.shorter if longest <= length), "inference")
        for place, (weight, placements) in enumerate(inference.views):
            executable.write(self.planned.view, np.array([place, weight]))
            for name, value in inference.placements.items():
                executable.write(value, placements[name])
            executable.replay(graph)
        return len(next(iter(samples.values())))

    def outputs(self, samples: Batch) -> list[Array]:
        """Each target's."""
        count = self._run(samples)
        return [self.executable.start_read(value, range(count)).result() for value in self.planned.outputs]

    def answer(self, outputs: Sequence[Array]) -> None:
        """Puts a row or a batch for each target in the place of the net's outputs, for `judge` without samples."""
        for value, row in zip(self.planned.outputs, outputs, strict=True):
            self.executable.write(value, np.broadcast_to(row.astype(np.float32), value.shape))

    def judge(self, samples: Batch, rows: list[Batch]) -> dict[Value, Array]:
        """What the plan's heads make of the samples, given each one's rows. Rows past the samples' get weight 0.

        Where `samples` lacks the net's inputs, its latest outputs are judged.
        """
        if self.planned.inference.stores.keys() <= samples.keys():
            self._run(samples)
        spare, planned = self.batch_size - len(rows[0][WEIGHT]), self.planned
        given = {
            value: np.pad(arrays[name], [(0, spare), (0, 0)]) if spare else arrays[name]
            for head, arrays in zip(planned.heads, rows, strict=True)
            for name, value in head.rows.items()
        }
        given |= {store: samples[name] for name, store in planned.truths.items()}
        results = self._figures(self.executable, given)
        if planned.inference.net.decode or all(np.isfinite(array).all() for array in results.values()):
            return results
        # The square of a finite output can overflow float32, as for a sample with 1e30 in place of a missing value.
        wide = Executable(Plan(ReferenceDevice(double=True), planned.figures))
        wide.load_fixed({})
        return self._figures(wide, given | {value: self.executable.read(value) for value in planned.outputs})

    def _figures(self, executable: Executable[Hashable], given: dict[Value, Array]) -> dict[Value, Array]:
        for value, array in given.items():
            executable.write(value, array)
        executable.replay("figures")
        return {value: executable.read(place) for value, place in self.planned.results.items()}
