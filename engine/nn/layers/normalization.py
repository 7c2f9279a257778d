"""Normalisation layers."""

from collections.abc import Callable

import numpy as np

from singa.engine.arrays import Array, Weights
from singa.engine.errors import UserError
from singa.engine.graph import expression as maths
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.ops.batch_norm import Normalize, moments
from singa.engine.graph.ops.elementwise import Formulas, elementwise
from singa.engine.graph.ops.row_norm import row_norm
from singa.engine.graph.ops.sample_norm import channel_window_sum, standardize
from singa.engine.nn.initializers import Constant, Initializer
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.scope import Scope
from singa.engine.parts import Count, NonNegative, Positive, Share

ZEROS, ONES = Constant(value=0), Constant(value=1)


def _scale_and_shift(graph: Graph, source: Value, scale: Value, shift: Value) -> Value:
    return elementwise(graph, lambda x, factor, offset: x * factor + offset, source, scale, shift)


class BatchNorm(Layer, type="batch_norm"):
    """Gives each channel mean 0 and variance 1 over the batch, then a learned scale and bias.

    Evaluation uses running statistics. So does a layer that `net.freeze` names as a whole.
    """

    epsilon: Positive = 1e-5
    """Added to the variance."""
    momentum: Share = 0.1
    """The weight of each new batch in the running statistics."""
    scale: bool = True
    """False fixes the scale at 1, and the layer has no `weight`."""
    weight_init: Initializer | None = None
    """How the scale starts. The default is 1."""

    def build(self, scope: Scope, source: Value) -> Value:
        if self.weight_init is not None and not self.scale:
            raise UserError("`weight_init` has no effect with `scale: false`.")
        if source in scope.sequences.lengths:
            raise UserError("its statistics would mix positions and count padding. Use layer_norm on tokens.")
        graph, shape = scope.graph, (source.channels,)
        if self.scale:
            weight = scope.parameter("weight", shape, self.weight_init or ONES)
        else:
            weight = graph.fixed(Value(shape), lambda weights: np.ones(shape))
        bias = scope.parameter("bias", shape, ZEROS)
        running = (
            scope.parameter("running_mean", shape, ZEROS, learned=False),
            scope.parameter("running_var", shape, ONES, learned=False),
        )
        return self.normalize(scope, source, weight, bias, *running)

    def normalize(self, scope: Scope, source: Value, *tensors: Value) -> Value:
        """`tensors` are the weight, the bias, and the running mean and variance."""
        graph, (weight, bias, *running) = scope.graph, tensors
        if all(value in graph.sources for value in running):
            return self._by_running_statistics(graph, source, weight, bias, *running)
        if any(value in graph.sources for value in running):
            raise UserError("`net.freeze` must name both of its running statistics, or neither.")
        return self._by_batch_statistics(scope, source, weight, bias, *running)

    def _by_running_statistics(
        self, graph: Graph, source: Value, weight: Value, bias: Value, mean: Value, variance: Value
    ) -> Value:
        def of(value: Value) -> Callable[[Weights], Array]:
            return graph.sources[value]

        def inverse_deviation(weights: Weights) -> Array:
            result: Array = 1 / np.sqrt(of(variance)(weights) + self.epsilon)
            return result

        if weight not in graph.sources or bias not in graph.sources:
            inverse = graph.fixed(variance, inverse_deviation)
            standard = elementwise(graph, lambda x, centre, factor: (x - centre) * factor, source, mean, inverse)
            return _scale_and_shift(graph, standard, weight, bias)
        scale = graph.fixed(weight, lambda weights: of(weight)(weights) * inverse_deviation(weights))
        shift = graph.fixed(bias, lambda weights: of(bias)(weights) - of(mean)(weights) * of(scale)(weights))
        return _scale_and_shift(graph, source, scale, shift)

    def _by_batch_statistics(
        self, scope: Scope, source: Value, weight: Value, bias: Value, running_mean: Value, running_variance: Value
    ) -> Value:
        graph, training = scope.graph, scope.training
        assert training is not None
        count = source.rows // source.shape[0] * (training.whole_batch or source.shape[0])
        if count < 2:
            raise UserError("a batch of one gives it a single value for each channel. Use a larger batch.")
        mean, variance = moments(graph, source)
        if training.sum_over_workers is not None:
            share = source.rows / count
            (common,) = training.sum_over_workers(graph, [elementwise(graph, lambda own: share * own, mean)])
            # Summing squares about the common mean avoids the cancellation of E[x²] − E[x]².
            spread = elementwise(
                graph, lambda inner, own, all_: share * (inner + (own - all_) * (own - all_)), variance, mean, common
            )
            mean, (variance,) = common, training.sum_over_workers(graph, [spread])

        formulas = Formulas()
        for running, batch, correction in ((running_mean, mean, 1), (running_variance, variance, count / (count - 1))):
            kept = (1 - self.momentum) * formulas.read(running)
            formulas.write(running, kept + self.momentum * correction * formulas.read(batch))
        scope.afterwards(formulas.add_to)
        op = Normalize(self.epsilon, count, sum_over_workers=training.sum_over_workers)
        return graph.add(op, [source, mean, variance, weight, bias, None], [source.like(), None]).output()


class _SampleNorm(Layer):
    epsilon: Positive = 1e-5
    """Added to the variance."""
    affine: bool = True
    """Learn a scale and a bias for each channel."""

    def normalize(self, scope: Scope, source: Value, groups: int) -> Value:
        samples = source if len(source.shape) == 4 else source.reshape(source.rows, source.channels)
        standard = standardize(scope.graph, samples, groups, self.epsilon).reshape(*source.shape)
        if not self.affine:
            return standard
        weight = scope.parameter("weight", (source.channels,), ONES)
        return _scale_and_shift(scope.graph, standard, weight, scope.parameter("bias", (source.channels,), ZEROS))


class LayerNorm(_SampleNorm, type="layer_norm"):
    """Gives all of a sample's values together mean 0 and variance 1. On a sequence it acts on each position."""

    per_pixel: bool = False
    """Treat a picture's pixels as positions, as ConvNeXt does."""

    def build(self, scope: Scope, source: Value) -> Value:
        if (len(source.shape) == 3 or self.per_pixel) and self.affine:
            return normalized(scope, source, "", self.epsilon)
        if self.per_pixel:
            return self.normalize(scope, source.reshape(-1, source.channels), 1).reshape(*source.shape)
        return self.normalize(scope, source, 1)


class RmsNorm(Layer, type="rms_norm"):
    """Divides the channels by their root mean square, then multiplies each by a learned scale."""

    epsilon: Positive = 1e-5
    """Added to the mean square."""

    def build(self, scope: Scope, source: Value) -> Value:
        return normalized(scope, source, "", self.epsilon, centres=False)


def normalized(scope: Scope, source: Value, prefix: str, epsilon: float, centres: bool = True) -> Value:
    """Layer norm or RMS norm of each position, with its tensors under `prefix`."""
    weight = scope.parameter(f"{prefix}weight", (source.channels,), ONES)
    bias = scope.parameter(f"{prefix}bias", (source.channels,), ZEROS) if centres else None
    return row_norm(source, weight, bias, epsilon, centres)


class GroupNorm(_SampleNorm, type="group_norm"):
    """Gives each group of a sample's channels mean 0 and variance 1."""

    groups: Count
    """It must divide the channels."""

    def build(self, scope: Scope, source: Value) -> Value:
        if source.channels % self.groups:
            raise UserError(f"{self.groups} groups do not divide its {source.channels} channels.")
        return self.normalize(scope, source, self.groups)


class LocalResponseNorm(Layer, type="lrn"):
    """x · (k + alpha / size · Σx²)^−beta, summed over neighbouring channels."""

    size: Count = 5
    """How many channels."""
    alpha: NonNegative = 1e-4
    """The weight of the squares."""
    beta: NonNegative = 0.75
    """The exponent."""
    k: Positive = 1
    """The constant term."""

    def build(self, scope: Scope, source: Value) -> Value:
        graph, widest = scope.graph, source.channels - 1
        # Squares of 16-bit activations would overflow float16.
        squares = elementwise(graph, lambda x: x * x, source, dtype="float32")
        sums = channel_window_sum(graph, squares, min(self.size // 2, widest), min((self.size - 1) // 2, widest))
        weight = self.alpha / self.size
        return elementwise(
            graph, lambda x, total: x * maths.exp(-self.beta * maths.log(self.k + weight * total)), source, sums
        )
