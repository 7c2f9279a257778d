"""Self-attention and the transformer, with the tensors of PyTorch's `MultiheadAttention` and `TransformerEncoder`."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from singa.engine.errors import UserError
from singa.engine.graph import maths
from singa.engine.graph.core import Value
from singa.engine.graph.expression import Expression
from singa.engine.graph.functions import widened
from singa.engine.graph.ops.attention import HIDDEN, Heads, Rotate, attend
from singa.engine.graph.ops.elementwise import cast, elementwise, zeros
from singa.engine.graph.ops.feeding import Store
from singa.engine.graph.ops.window import Window
from singa.engine.nn.initializers import FanIn, Initializer
from singa.engine.nn.layers.activations import Gelu, Relu, Silu
from singa.engine.nn.layers.base import Layer, as_sequence
from singa.engine.nn.layers.convolution import adapted
from singa.engine.nn.layers.dropout import dropped
from singa.engine.nn.layers.normalization import ONES, ZEROS, normalized
from singa.engine.nn.layers.scope import Scope
from singa.engine.nn.sequences import Memory
from singa.engine.parts import BelowOne, Count, Depth, Positive

ActivationName = Literal["gelu", "gelu_tanh", "relu", "relu_squared", "silu"]
_ACTIVATIONS: dict[ActivationName, Callable[[Expression], Expression]] = {
    "gelu": lambda x: Gelu().formula(x),
    "gelu_tanh": lambda x: Gelu(approximate="tanh").formula(x),
    "relu": lambda x: Relu().formula(x),
    "relu_squared": lambda x: Relu().formula(x) ** 2,
    "silu": lambda x: Silu().formula(x),
}


class _Attending(Layer):
    heads: Count = 4
    """How many."""
    kv_heads: Count | None = None
    """How many keys and values, each shared by neighbouring heads. The default is one for each head."""
    head_units: Count | None = None
    """The width of a head. The default is the channels over the heads."""
    causal: bool | None = None
    """Let a step see only itself and earlier ones. The default is to do so in a language model."""
    bias: bool = True
    """Add learned values after each product."""
    weight_init: Initializer = FanIn()
    """How the matrices start."""

    def linear(self, scope: Scope, prefix: str, source: Value, units: int) -> Value:
        name, shape = f"{prefix}weight", (units, source.channels)
        scope.graph.label = f"{scope.name}.{prefix[:-1]}"
        filters = scope.parameter(name, shape, self.weight_init, filter_groups=1)
        bias = scope.parameter(f"{prefix}bias", (units,), ZEROS) if self.bias else None
        rows = adapted(scope, name, shape, source.reshape(source.rows, source.channels), filters, bias, Window())
        return rows.reshape(*source.shape[:-1], units)

    def attention(self, scope: Scope, prefix: str, steps: Value, lengths: Value | None) -> Value:
        sequences, heads = scope.sequences, self._heads(steps.channels)
        if self.causal is False and sequences.is_causal:
            raise UserError("a language model's attention must be causal, or it would see the answer.")
        packed = self.linear(scope, f"{prefix}in_proj_", steps, heads.channels)
        scope.graph.label = f"{scope.name}.{prefix}".removesuffix(".")
        if sequences.rotary_base:
            packed = scope.graph.add(Rotate(heads), [packed, *_angles(scope, packed, heads)], [packed.like()]).output()
        sequences.context = sequences.context or sequences.length
        if sequences.memory and (mixed := _remember(scope, sequences.memory, packed, heads)):
            return self.linear(scope, f"{prefix}out_proj.", cast(scope.graph, mixed, packed.dtype), steps.channels)
        causal = bool(self.causal or sequences.is_causal)
        mixed = attend(packed, None if causal else lengths, heads, causal)
        return self.linear(scope, f"{prefix}out_proj.", mixed, steps.channels)

    def _heads(self, channels: int) -> Heads:
        if self.head_units is None and channels % self.heads:
            raise UserError(f"{self.heads} heads do not divide its {channels} channels.")
        if self.heads % (self.kv_heads or self.heads):
            raise UserError(f"`kv_heads` must divide its {self.heads} heads.")
        return Heads(self.heads, self.kv_heads or self.heads, self.head_units or channels // self.heads)


def _angles(scope: Scope, packed: Value, heads: Heads) -> tuple[Value, Value]:
    sequences, key = scope.sequences, (packed.shape[1], heads.width)
    if heads.width % 2:
        raise UserError(f"rotary positions need heads of an even width, not {heads.width}.")
    if key not in sequences.angles:
        rates = scope.graph.constant((sequences.rotary_base or 1) ** -(np.arange(0, heads.width, 2) / heads.width))
        angles = sequences.places(packed.shape[1])[:, None] * rates
        sequences.angles[key] = maths.cos(angles), maths.sin(angles)
    return sequences.angles[key]


def _remember(scope: Scope, memory: Memory, packed: Value, heads: Heads) -> Value | None:
    """Keeps the keys and values of a single sample. For a token that continues, it gives the attention over them."""
    graph, count, shape = scope.graph, packed.shape[1], (heads.groups, heads.width)
    queries, *rows = heads.split(widened(packed))
    names = [f"{graph.label}.{part}" for part in ("keys", "values")]
    keys, values = (memory.slot(name, (memory.capacity, *shape)) for name in names)
    if not memory.continues:
        spare = [zeros(graph, Value((memory.capacity - count, *shape)))] if count < memory.capacity else []
        for name, row in zip(names, rows, strict=True):
            memory.keep(name, maths.concatenate([row.reshape(count, *shape), *spare], 0))
        return None
    cursor = memory.slot(f"{graph.label}.cursor", (1,), "int32")
    memory.cursors.append(cursor)
    graph.add(Store(), [cursor, *(row.reshape(*shape) for row in rows)], [cursor, keys, values])
    # With the keys on the left, they are read as they lie.
    scores = (keys.permute(1, 0, 2) @ queries.reshape(heads.groups, -1, heads.width).mT) * heads.width**-0.5
    weights = maths.softmax(maths.where(maths.iota(memory.capacity) > memory.position, HIDDEN, scores.mT))
    return (weights @ values.permute(1, 0, 2)).reshape(1, 1, -1)


class Attention(_Attending, type="attention"):
    """Multi-head self-attention. No step sees padding."""

    def build(self, scope: Scope, source: Value) -> Value:
        return self.attention(scope, "", as_sequence(source), scope.sequences.lengths.get(source))


class Transformer(_Attending, type="transformer"):
    """Blocks of attention and a hidden layer, each added to its input. With `norm_first`, end with a norm layer."""

    layers: Depth = 1
    """How many blocks."""
    hidden: Count | None = None
    """The width of the hidden layer. The default is four times the channels."""
    activation: ActivationName = "gelu"
    """Of the hidden layer."""
    gated: bool = False
    """Multiply the activation of a further product, `gate`, into the hidden layer, as Llama does."""
    norm: Literal["layer", "rms"] = "layer"
    """Which normalisation."""
    norm_first: bool = True
    """Normalise what enters each half of a block. False normalises each sum, as BERT does."""
    epsilon: Positive = 1e-5
    """Of the norms."""
    layer_scale: bool = False
    """Multiply each half's result by a learned factor for each channel, `scale1` or `scale2`, as DINOv2 does."""
    dropout: BelowOne = 0
    """The share of each half's result that is zeroed before it is added."""

    def build(self, scope: Scope, source: Value) -> Value:
        steps, lengths = as_sequence(source), scope.sequences.lengths.get(source)

        def norm(prefix: str, value: Value) -> Value:
            scope.graph.label = f"{scope.name}.{prefix}"
            return normalized(scope, value, f"{prefix}.", self.epsilon, centres=self.norm == "layer")

        for block in (f"layers.{place}." for place in range(self.layers)):
            for half in (f"{block}norm1", f"{block}norm2"):
                inner = norm(half, steps) if self.norm_first else steps
                if half.endswith("1"):
                    inner = self.attention(scope, f"{block}self_attn.", inner, lengths)
                else:
                    inner = self._feed_forward(scope, block, inner)
                if self.layer_scale:
                    inner *= scope.parameter(f"{block}scale{half[-1]}.weight", (inner.channels,), ONES)
                steps += dropped(scope, inner, self.dropout, f".{half}")
                steps = steps if self.norm_first else norm(half, steps)
        return steps

    def _feed_forward(self, scope: Scope, prefix: str, steps: Value) -> Value:
        # As rows, so that no reshaping parts a product from its activation.
        rows, units = steps.reshape(steps.rows, steps.channels), self.hidden or 4 * steps.channels
        hidden, activate = self.linear(scope, f"{prefix}linear1.", rows, units), _ACTIVATIONS[self.activation]
        if self.gated:
            gate = self.linear(scope, f"{prefix}gate.", rows, units)
            hidden = elementwise(scope.graph, lambda x, opening: x * activate(opening), hidden, gate)
        else:
            hidden = elementwise(scope.graph, activate, hidden)
        return self.linear(scope, f"{prefix}linear2.", hidden, steps.channels).reshape(*steps.shape)
