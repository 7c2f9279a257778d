"""The net's outputs for stored samples. Training, `singa eval` and `singa predict` all come through here."""

import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np

from singa.engine.arrays import Array, Weights
from singa.engine.devices.base import Device
from singa.engine.devices.executable import Executable, Plan
from singa.engine.errors import UserError
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.fusion import fuse_backward, fuse_forward
from singa.engine.graph.ops.elementwise import assign
from singa.engine.graph.ops.feeding import Placement
from singa.engine.net import NetSpec, add_net
from singa.engine.preprocessing import Preprocessing
from singa.engine.trainer.intake import Intake
from singa.engine.trainer.spec import EvaluationSpec


class Inference:
    """The inference graph, with batch norm folded into the filters. Building it allocates nothing."""

    def __init__(
        self, net: NetSpec, data: Preprocessing, spec: EvaluationSpec, batch_size: int, device: Device
    ) -> None:
        graph = Graph()
        self.views = _views(data, spec, batch_size)
        self.placements = Value((batch_size, len(Placement)), "int32", "placements", persistent=True)
        self.intake = Intake(graph, data, batch_size, "reflect", device.activation_type)
        self.net = add_net(graph, net, self.intake.batch(self.placements), len(data.outputs), training=None)
        self.outputs = assign(graph, self.net.output.stored("outputs"), lambda x: x, self.net.output)
        self.graph = fuse_backward(fuse_forward(graph, keep=[]))
        self.plan: Plan[Hashable] = Plan(device, {"inference": self.graph})
        self.traced = lambda size: Inference(net, data, spec, size, device)


def _views(data: Preprocessing, spec: EvaluationSpec, batch_size: int) -> list[tuple[float, Array]]:
    """The weight and the placements of each way in which a batch is shown."""
    if (spec.flip or spec.shift) and len(data.sample_shape) == 1:
        key = ("evaluation", "flip" if spec.flip else "shift")
        raise UserError("Test-time augmentation needs pictures, but the samples are vectors.", key)
    top, left = data.centre()
    shifts = {0: 0.5, -spec.shift: 0.25, spec.shift: 0.25} if spec.shift else {0: 1.0}
    directions = (1, -1) if spec.flip else (1,)
    views = []
    for (shift, weight), direction in itertools.product(shifts.items(), directions):
        placements = np.zeros((batch_size, len(Placement)), np.int32)
        placements[:, Placement.INDEX] = np.arange(batch_size)
        placements[:, Placement.TOP], placements[:, Placement.ROW_STEP] = top + shift, 1
        placements[:, Placement.LEFT] = left + shift + (0 if direction > 0 else data.sample_shape[1] - 1)
        placements[:, Placement.COLUMN_STEP] = direction
        views.append((weight / len(directions), placements))
    return views


class Predictor:
    def __init__(self, inference: Inference, lender: Executable[Any] | None = None) -> None:
        """`lender` is a training step whose temporary memory this may use between steps."""
        self._inference = inference
        self._executable = Executable(inference.plan, lender)
        self.batch_size = inference.placements.shape[0]

    def load(self, weights: Weights) -> None:
        self._executable.load_fixed(weights)

    def outputs(self, samples: Array) -> Array:
        """For at most `batch_size` stored samples. The rest of a short batch is stale rows, which are dropped."""
        inference, executable = self._inference, self._executable
        executable.write(inference.intake.store, samples)
        total = np.zeros((len(samples), inference.outputs.channels), np.float32)
        for weight, placements in inference.views:
            executable.write(inference.placements, placements)
            executable.replay("inference")
            total += weight * executable.read(inference.outputs)[: len(samples)]
        return total


def scores(outputs: Array, data: Preprocessing) -> Array:
    """Outputs as users want them: probabilities, or values in the target's units."""
    outputs = outputs.astype(np.float64)
    if data.task == "regression":
        return data.in_target_units(outputs)
    total = np.logaddexp(outputs, 0) if data.task == "multi_label" else np.logaddexp.reduce(outputs, 1, keepdims=True)
    probabilities: Array = np.exp(outputs - total)
    return probabilities
