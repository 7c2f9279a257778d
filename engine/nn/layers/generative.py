"""Layers of nets that learn what their samples are like: auto-encoders, GANs and RBMs."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from singa.engine.errors import UserError
from singa.engine.graph import maths
from singa.engine.graph.core import Value
from singa.engine.graph.functions import widened
from singa.engine.graph.ops.elementwise import cast
from singa.engine.graph.ops.picture_reshape import reshape_samples
from singa.engine.nn.initializers import Constant, Gaussian
from singa.engine.nn.layers.base import Layer, visible_shape
from singa.engine.nn.layers.scope import CLASS, Scope
from singa.engine.parts import Count, NonNegative, Positive
from singa.engine.randomness import generator


class Noise(Layer, type="noise"):
    """While training, adds normal noise. At the start of an auto-encoder, it makes that a denoising one."""

    std: NonNegative = 0.3
    """Its deviation. Inputs are standardised, so 1 is as much as they vary."""

    def build(self, scope: Scope, source: Value) -> Value:
        return source + self.std * scope.normal(source.shape) if scope.training and self.std else source


class Variational(Layer, type="variational"):
    """Takes its channels as a code's means and then its log variances. Training draws a code, and pays for its distance
    from the normal distribution. Otherwise the code is the mean."""

    beta: Positive = 1
    """The weight of that Kullback-Leibler divergence, beside the sum of a sample's squared errors."""

    def build(self, scope: Scope, source: Value) -> Value:
        count, size = source.shape[0], source.channels // 2
        if source.channels % 2:
            raise UserError(f"it needs a mean and a log variance for each number, not {visible_shape(source)}.")
        mean, log_variance = widened(source[..., :size]), maths.clamp(widened(source[..., size:]), -20, 20)
        if noise := scope.given_noise(mean.size // count):
            return noise.reshape(*mean.shape)
        if scope.training is None:
            return mean
        divergence = (
            (mean * mean + maths.exp(log_variance) - 1 - log_variance).reshape(count, -1).sum(-1, keepdims=True)
        )
        scope.trace.penalties.append(divergence * (self.beta / 2 / math.prod(scope.trace.made_shape or [1])))
        return mean + maths.exp(log_variance / 2) * scope.normal(mean.shape)


class Gan(Layer, type="gan"):
    """A generator and its critic. It gives the critic's scores for the sample, and for one that was made.

    With `data.conditional`, the class joins the generator's noise and the critic's picture as flags.
    """

    task = "generation"

    generator: Annotated[list[Layer], Field(min_length=1)]
    """From noise to a sample between 0 and 1. Its last layer with weights takes its size from the data."""
    critic: Annotated[list[Layer], Field(min_length=1)]
    """From a sample to one score. It gets the real and the made ones as one batch."""
    noise: Count = 64
    """How many normal draws the generator starts from."""

    def build(self, scope: Scope, source: Value) -> Value:
        trace, count, flags = scope.trace, source.shape[0], scope.trace.inputs.get(CLASS)
        noise = given = scope.given_noise(self.noise)
        if noise is None:
            shape = (count, self.noise)
            noise = (
                scope.normal(shape)
                if scope.training
                else scope.graph.constant(generator(0, "noise").standard_normal(shape))
            )
        noise, outside = cast(scope.graph, noise, trace.dtype), (trace.made_shape, trace.output_count)
        trace.made_shape = source.shape[1:]
        start = maths.concatenate([noise, flags]) if flags else noise
        made = scope.nested(self.generator, start, (*scope.key, "generator"), "generator.")
        if made.size != source.size:
            raise UserError(f"its generator makes {visible_shape(made)}, but a sample is {visible_shape(source)}.")
        made = made if made.shape == source.shape else reshape_samples(scope.graph, made, source.shape[1:])
        if given is None:
            trace.made_shape, trace.output_count, trace.sized_by_data = None, 1, None
            both = maths.concatenate([_with_flags(scope, one, flags) for one in (source, made)], 0)
            scores = scope.nested(self.critic, both, (*scope.key, "critic"), "critic.")
            if scores.size != 2 * count:
                raise UserError(f"its critic gives {visible_shape(scores)}, not one score.")
            made = scores.reshape(2, count).mT
        trace.made_shape, trace.output_count = outside
        return made


def _with_flags(scope: Scope, samples: Value, flags: Value | None) -> Value:
    if flags is None:
        return samples
    plane = samples.shape[1:-1]
    spread = flags.reshape(samples.shape[0], *[1] * len(plane), -1) * scope.graph.constant(np.ones((*plane, 1)))
    return maths.concatenate([samples, cast(scope.graph, spread, samples.dtype)])


class Rbm(Layer, type="rbm"):
    """A restricted Boltzmann machine, which learns by contrastive divergence and not from the loss.

    It gives the sample as its hidden units rebuild it. Those are its embedding.
    """

    task = "reconstruction"

    units: Count = 500
    """How many hidden units."""
    steps: Annotated[int, Field(ge=1, le=100)] = 1
    """Of Gibbs sampling, in each step of training."""
    drawing_steps: Annotated[int, Field(ge=1, le=2000)] = 200
    """The same for a new sample, which starts from noise."""

    def build(self, scope: Scope, source: Value) -> Value:
        count, size = source.shape[0], math.prod(source.shape[1:])
        visible = widened(reshape_samples(scope.graph, source, (size,)))
        weight = widened(scope.parameter("weight", (self.units, size), Gaussian(std=0.01)))
        hidden_bias = scope.parameter("hidden_bias", (self.units,), Constant())
        visible_bias = scope.parameter("visible_bias", (size,), Constant())

        def up(rows: Value) -> Value:
            return rows @ weight.mT + hidden_bias

        def down(hidden: Value) -> Value:
            return maths.sigmoid(hidden @ weight + visible_bias)

        def free_energy(rows: Value, inputs: Value) -> Value:
            return -(rows * visible_bias).sum(-1, keepdims=True) - maths.softplus(inputs).sum(-1, keepdims=True)

        if noise := scope.given_noise(self.units):
            # Each step's draws are the first ones, turned on a circle, so that the noise alone decides the sample.
            start, rows = (1 + maths.erf(noise / 2**0.5)) / 2, down(noise > 0.5)
            for shifts in generator(0, "gibbs").random((self.drawing_steps, self.units)):
                draws = start + scope.graph.constant(shifts)
                rows = down(draws - maths.floor(draws) < maths.sigmoid(up(rows)))
            return rows
        inputs = chain_inputs = up(visible)
        for step in range(self.steps if scope.training else 0):
            hidden = scope.uniform(inputs.shape, f"/hidden{step}") < maths.sigmoid(chain_inputs)
            chain = scope.uniform((count, size), f"/visible{step}") < down(hidden)
            chain_inputs = up(chain)
        if scope.training:
            scope.trace.penalties.append(free_energy(visible, inputs) - free_energy(chain, chain_inputs))
        scope.trace.code, scope.trace.needs_loss = maths.sigmoid(inputs), False
        return down(scope.trace.code)
