"""What training minimises. A batch's loss is the mean of its samples' losses."""

from typing import ClassVar

import numpy as np

from singa.engine.arrays import Array
from singa.engine.errors import UserError, suggest
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.expression import softplus
from singa.engine.graph.ops.elementwise import elementwise
from singa.engine.graph.ops.sample_norm import log_softmax
from singa.engine.parts import BelowOne, NonNegative, Part
from singa.engine.preprocessing import Preprocessing, Task


class Loss(Part, kind="loss"):
    """How wrong the net's outputs are."""

    default_type = "softmax_cross_entropy"
    tasks: ClassVar[tuple[Task, ...]] = ("classification", "multi_label", "regression")
    takes_logits: ClassVar[bool] = False

    def check(self, data: Preprocessing) -> None:
        if data.task not in self.tasks:
            usual = usual_loss(data.task).type_name
            raise UserError(f"{self.type_name} does not suit {data.task} targets. Use {usual}.", ("loss",))

    def prepare(self, targets: Array, mean_target: Array, data: Preprocessing) -> Array:
        """Changes target rows on the host. `mean_target` is the mean row of the whole batch that each is in."""
        return targets

    def terms(self, graph: Graph, outputs: Value, targets: Value) -> Value:
        """Adds float32 (N, outputs) terms, whose sum along a row is that sample's loss."""
        raise NotImplementedError


class SoftmaxCrossEntropy(Loss, type="softmax_cross_entropy"):
    """For one class a sample, or a row of probabilities. It takes logits, as PyTorch's `cross_entropy` does."""

    tasks = ("classification",)
    takes_logits = True

    label_smoothing: BelowOne = 0
    """The share of each target that is spread evenly over all classes."""
    class_weights: list[NonNegative] | dict[str, NonNegative] | None = None
    """One weight for each class, in order; or by name, with 1 for the rest. The loss is then a weighted mean."""

    def check(self, data: Preprocessing) -> None:
        super().check(data)
        key = ("loss", "class_weights")
        if isinstance(self.class_weights, list) and len(self.class_weights) != len(data.outputs):
            raise UserError(f"There are {len(self.class_weights)} weights for {len(data.outputs)} classes.", key)
        for name in self.class_weights if isinstance(self.class_weights, dict) else ():
            if name not in data.outputs:
                raise UserError(f"There is no class '{name}'.{suggest(name, data.outputs)}", (*key, name))
        if not self._weights(data).any():
            raise UserError("Every class has the weight 0, so there is nothing to learn.", key)

    def _weights(self, data: Preprocessing) -> Array:
        given = self.class_weights or {}
        return np.array(given if isinstance(given, list) else [given.get(name, 1) for name in data.outputs])

    def prepare(self, targets: Array, mean_target: Array, data: Preprocessing) -> Array:
        if self.label_smoothing:
            targets = targets * (1 - self.label_smoothing) + self.label_smoothing / targets.shape[-1]
        if self.class_weights is None:
            return targets
        weights = self._weights(data)
        mean_weight = (mean_target * weights).sum(axis=-1, keepdims=True)
        weighted: Array = targets * weights / np.where(mean_weight > 0, mean_weight, 1)
        return weighted

    def terms(self, graph: Graph, outputs: Value, targets: Value) -> Value:
        return elementwise(graph, lambda logarithm, target: -target * logarithm, log_softmax(graph, outputs), targets)


class SigmoidCrossEntropy(Loss, type="sigmoid_cross_entropy"):
    """For any number of labels a sample. It takes logits, and averages over the labels."""

    tasks = ("classification", "multi_label")
    takes_logits = True

    def terms(self, graph: Graph, outputs: Value, targets: Value) -> Value:
        return elementwise(graph, lambda x, target: (softplus(x) - target * x) / outputs.channels, outputs, targets)


class MeanSquaredError(Loss, type="mse"):
    """The squared error, averaged over the outputs. With `normalize: auto` it is in standardised units."""

    def terms(self, graph: Graph, outputs: Value, targets: Value) -> Value:
        return elementwise(graph, lambda x, target: (x - target) * (x - target) / outputs.channels, outputs, targets)


def usual_loss(task: Task) -> Loss:
    by_task: dict[Task, type[Loss]] = {"classification": SoftmaxCrossEntropy, "multi_label": SigmoidCrossEntropy}
    return by_task.get(task, MeanSquaredError)()
