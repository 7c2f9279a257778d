"""What training minimises. A batch's loss is the mean of its samples' losses."""

from typing import ClassVar, Literal

import numpy as np

from singa.engine.arrays import Array
from singa.engine.errors import UserError, suggest
from singa.engine.graph.core import Graph, Value, active_graph
from singa.engine.graph.maths import exp, log_softmax, maximum, softplus
from singa.engine.nn.ends import NetTarget, Task
from singa.engine.parts import BelowOne, NonNegative, Part, Positive


class Loss(Part, kind="loss"):
    """How wrong the net's outputs are."""

    default_type = "softmax_cross_entropy"
    tasks: ClassVar[tuple[Task, ...]] = ("classification", "multi_label", "regression")
    takes_logits: ClassVar[bool] = False

    def check(self, target: NetTarget) -> None:
        """Raises `UserError` where its keys do not fit a target of one of its `tasks`."""

    def sample_weights(self, target: NetTarget, stored: Array) -> Array | float:
        """A batch's loss is the sum of its samples' losses over the sum of these."""
        return 1

    def aims(self, target: NetTarget, expected: Value) -> Value:
        """What `terms` gets as its targets."""
        return expected

    def terms(self, graph: Graph, outputs: Value, targets: Value) -> Value:
        """Adds float32 (N, outputs) terms, whose sum along a row is that sample's loss.

        For masks they are (N, H, W, classes), and the loss is the mean over the pixels that count.
        """
        raise NotImplementedError


class SoftmaxCrossEntropy(Loss, type="softmax_cross_entropy"):
    """For one class a sample, or a row of probabilities. It takes logits, as PyTorch's `cross_entropy` does."""

    tasks: ClassVar[tuple[Task, ...]] = ("classification", "segmentation")
    takes_logits = True

    label_smoothing: BelowOne = 0
    """The share of each target that is spread evenly over all classes."""
    class_weights: list[NonNegative] | dict[str, NonNegative] | None = None
    """One weight for each class, in order; or by name, with 1 for the rest. The loss is then a weighted mean."""

    def check(self, target: NetTarget) -> None:
        key, classes = ("loss", "class_weights"), target.outputs
        if isinstance(self.class_weights, list) and len(self.class_weights) != len(classes):
            raise UserError(f"There are {len(self.class_weights)} weights for {len(classes)} classes.", key)
        for name in self.class_weights if isinstance(self.class_weights, dict) else ():
            if name not in classes:
                raise UserError(f"There is no class '{name}'.{suggest(name, classes)}", (*key, name))
        if self.class_weights is not None and not self._weights(target).any():
            raise UserError("Every class has the weight 0, so there is nothing to learn.", key)

    def _weights(self, target: NetTarget) -> Array:
        given = self.class_weights or {}
        return np.array(given if isinstance(given, list) else [given.get(name, 1) for name in target.outputs], float)

    def sample_weights(self, target: NetTarget, stored: Array) -> Array | float:
        if self.class_weights is None or target.truth:
            return 1
        return np.asarray(self._weights(target)[stored] if stored.ndim == 1 else stored @ self._weights(target))

    def aims(self, target: NetTarget, expected: Value) -> Value:
        if self.label_smoothing:
            expected = expected * (1 - self.label_smoothing) + self.label_smoothing / expected.channels
        return expected if self.class_weights is None else expected * active_graph().constant(self._weights(target))

    def terms(self, graph: Graph, outputs: Value, targets: Value) -> Value:
        return -targets * log_softmax(outputs)


class Focal(SoftmaxCrossEntropy, type="focal"):
    """Cross-entropy times (1 − p) ^ gamma, which spares the samples or pixels that are right already."""

    gamma: NonNegative = 2
    """0 gives cross-entropy."""

    def terms(self, graph: Graph, outputs: Value, targets: Value) -> Value:
        logs = log_softmax(outputs)
        return -targets * logs * (1 + 1e-6 - exp(logs)) ** self.gamma


class DiceLoss(Loss, type="dice"):
    """For masks: 1 less each picture's soft Dice coefficient, averaged over the classes."""

    tasks = ("segmentation",)
    takes_logits = True

    cross_entropy: NonNegative = 0
    """Add so much of that, which steadies the start."""
    smoothing: Positive = 1
    """Added to both sides of the ratio, so that a class that a picture lacks scores 1 where it is not predicted."""

    def terms(self, graph: Graph, outputs: Value, targets: Value) -> Value:
        logs, counts = log_softmax(outputs), targets.sum(-1, keepdims=True)
        overlap, both = (
            each.sum((1, 2), keepdims=True) for each in (exp(logs) * targets, exp(logs) * counts + targets)
        )
        missed = (1 - (2 * overlap + self.smoothing) / (both + self.smoothing)) / outputs.channels
        return missed - self.cross_entropy * targets * logs if self.cross_entropy else missed * counts


class Adversarial(Loss, type="adversarial"):
    """For a GAN. This is the critic's loss, and objectives find the generator's under the name `generator`."""

    tasks = ("generation",)

    form: Literal["plain", "least_squares", "hinge"] = "plain"
    """Cross-entropy; the squared distance from 1 for real and −1 for made samples; or the hinge at those."""

    def terms(self, graph: Graph, outputs: Value, targets: Value) -> Value:
        """`targets` are 1 for the real sample and −1 for the made one."""
        margins = outputs * targets
        if self.form == "plain":
            return softplus(-margins) / 2
        return (1 - margins) ** 2 / 8 if self.form == "least_squares" else maximum(1 - margins, 0) / 2

    def of_generator(self, scores: Value) -> Value:
        return softplus(-scores) if self.form == "plain" else -scores if self.form == "hinge" else (1 - scores) ** 2 / 4


class SigmoidCrossEntropy(Loss, type="sigmoid_cross_entropy"):
    """For any number of labels a sample. It takes logits, and averages over the labels."""

    tasks = ("classification", "multi_label")
    takes_logits = True

    def terms(self, graph: Graph, outputs: Value, targets: Value) -> Value:
        return (softplus(outputs) - targets * outputs) / outputs.channels


class MeanSquaredError(Loss, type="mse"):
    """The squared error, averaged over the outputs. With `normalize: auto` it is in standardised units."""

    tasks = (*Loss.tasks, "reconstruction")

    def terms(self, graph: Graph, outputs: Value, targets: Value) -> Value:
        return (outputs - targets) ** 2 / outputs.channels


class TokenCrossEntropy(Loss, type="token_cross_entropy"):
    """For a language model: the cross-entropy of each next token, in nats a token."""

    tasks = ("language_model",)
    takes_logits = True

    def sample_weights(self, target: NetTarget, stored: Array) -> Array:
        return np.asarray(np.count_nonzero(stored >= 0, axis=1))
