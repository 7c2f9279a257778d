"""Layers at a sequence's two ends: from tokens to vectors with positions, and from a sequence to one vector."""

import operator
from typing import Literal

import numpy as np

from singa.engine.errors import UserError
from singa.engine.graph import maths
from singa.engine.graph.core import Value
from singa.engine.graph.functions import widened
from singa.engine.graph.ops.attention import HIDDEN
from singa.engine.graph.ops.elementwise import assign
from singa.engine.graph.resampling import cubic, resized
from singa.engine.nn.initializers import Gaussian, Initializer
from singa.engine.nn.layers.base import Layer, as_sequence, require_pictures
from singa.engine.nn.layers.scope import Scope
from singa.engine.nn.sequences import Sequences
from singa.engine.parts import Count, Positive, Whole

Pooling = Literal["mean", "max", "first", "last", "first_and_mean"]


class Embedding(Layer, type="embedding"):
    """A learned vector for each token. A last `dense` ties its weights to these by naming the layer in `shares`."""

    reads_tokens = True

    units: Count
    """The length of each vector."""
    vocabulary: Count | None = None
    """How many tokens there are. The data supplies it."""
    weight_init: Initializer = Gaussian()
    """How the vectors start."""

    def build(self, scope: Scope, source: Value) -> Value:
        sequences = scope.sequences
        if source is not sequences.tokens:
            raise UserError("it reads tokens. Name a column as `text`, or an array as `tokens`, in data.inputs.")
        if (self.vocabulary or sequences.vocabulary) < sequences.vocabulary:
            raise UserError(f"its vocabulary of {self.vocabulary:,} is less than the data's {sequences.vocabulary:,}.")
        table = scope.parameter("weight", (self.vocabulary or sequences.vocabulary, self.units), self.weight_init)
        result = table[source]
        sequences.lengths[result] = (source > -1).sum(-1, keepdims=True)
        return result


class Positions(Layer, type="positions"):
    """Tells attention where each step stands. A picture's pixels become steps."""

    mode: Literal["learned", "sinusoidal", "rotary"] = "learned"
    """The first two add a vector to each step. `rotary` turns the queries and keys of all attention after it."""
    length: Count | None = None
    """The most steps: those that `learned` has a vector for, and that generation looks back on. The default is the
    data's."""
    start: Whole = 0
    """Rows of the learned table that come before the first step's, as in RoBERTa."""
    segments: Whole = 0
    """Rows of a further table, `segment_weight`, of which the first is added to every step, as in BERT."""
    base: Positive = 10_000
    """The longest wavelength over 2π, for the other modes."""
    weight_init: Initializer = Gaussian(std=0.02)
    """How the learned vectors start."""

    def build(self, scope: Scope, source: Value) -> Value:
        steps, sequences = as_sequence(source), scope.sequences
        (_, count, width), places = steps.shape, sequences.places(steps.shape[1])
        sequences.context = self.length or sequences.context
        if self.mode == "rotary":
            sequences.rotary_base = self.base
            return steps
        if self.mode == "sinusoidal":
            rates = scope.graph.constant(self.base ** -(np.arange(width) // 2 * 2 / width))
            angles, is_odd = places[:, None] * rates, scope.graph.constant(np.arange(width) % 2)
            return steps + maths.where(is_odd, maths.cos(angles), maths.sin(angles))
        length = self.length or sequences.length or count
        if count > length:
            raise UserError(f"it has {length:,} positions, but the sequence has {count:,}. Lower data.length.")
        sequences.context = length
        added = scope.parameter("weight", (self.start + length, width), self.weight_init)[places + self.start]
        if self.segments:
            added += scope.parameter("segment_weight", (self.segments, width), self.weight_init)[:1]
        return steps + added


class PatchPositions(Layer, type="patch_positions"):
    """Makes a picture's pixels steps after a learned class token, and adds a learned vector to each, as ViT does."""

    grid: Count | None = None
    """The side of the square that it has vectors for. For a picture of another size they are resized bicubically.
    The default is the picture's own size."""
    weight_init: Initializer = Gaussian(std=0.02)
    """How the token and the vectors start."""

    def build(self, scope: Scope, source: Value) -> Value:
        require_pictures(source)
        batch, height, width, channels = source.shape
        grid = (self.grid, self.grid) if self.grid else (height, width)
        token = scope.parameter("token", (1, 1, channels), self.weight_init)
        table = scope.parameter("weight", (1, 1 + grid[0] * grid[1], channels), self.weight_init)
        steps = source + resized(table[:, 1:].reshape(1, *grid, channels), height, width, cubic)
        first = assign(scope.graph, Value((batch, 1, channels), steps.dtype), operator.add, token, table[:, :1])
        return maths.concatenate([first, steps.reshape(batch, -1, channels)], 1)


class SequencePool(Layer, type="sequence_pool"):
    """One vector for a whole sequence. Padding plays no part, and an empty sequence gives zeros."""

    mode: Pooling = "mean"
    """The mean or the largest of each channel; one step's vector; or the first beside the mean of the others."""

    def build(self, scope: Scope, source: Value) -> Value:
        return pooled(scope.sequences, as_sequence(source), self.mode)


def pooled(sequences: Sequences, steps: Value, mode: Pooling) -> Value:
    lengths = sequences.lengths.get(steps)
    if mode == "mean":
        return sequences.blanked(steps).sum(1) / (maths.maximum(lengths, 1) if lengths else steps.shape[1])
    if mode == "first_and_mean":
        first, others = steps[:, 0], (lengths or steps.shape[1]) - 1
        means = (sequences.blanked(steps).sum(1) - first) / (maths.maximum(others, 1) if lengths else others or 1)
        joined = maths.concatenate([first, means])
        return maths.where(lengths, joined, 0) if lengths else joined
    if mode == "last" and lengths:
        return maths.where(maths.equal(maths.iota(steps.shape[1]) + 1, lengths)[..., None], steps, 0).sum(1)
    if mode == "max":
        present = sequences.present(steps)
        chosen = (maths.where(present, widened(steps), HIDDEN) if present else steps).max(1)
    else:
        chosen = steps[:, 0 if mode == "first" else -1]
    return maths.where(lengths, chosen, 0) if lengths else chosen
