"""Layers that make pictures larger."""

import math
from typing import Literal

import numpy as np

from singa.engine.arrays import Shape
from singa.engine.errors import UserError
from singa.engine.graph import maths
from singa.engine.graph.core import Value, active_graph
from singa.engine.graph.ops.convolution import transposed_convolution
from singa.engine.graph.ops.elementwise import cast
from singa.engine.graph.ops.window import Window
from singa.engine.graph.resampling import linear, resampled, resized
from singa.engine.nn.initializers import FanIn, Initializer, Msra
from singa.engine.nn.layers.activations import Relu
from singa.engine.nn.layers.base import Layer, Margins, Sides, pair, require_pictures
from singa.engine.nn.layers.convolution import Conv
from singa.engine.nn.layers.normalization import BatchNorm
from singa.engine.nn.layers.scope import Scope
from singa.engine.parts import Count


class ConvTranspose(Layer, type="conv_transpose"):
    """The transpose of a convolution: a side becomes (side − 1) · stride − 2 · padding + kernel + output_padding."""

    filters: Count | None = None
    """How many output channels. On the last layer, the data supplies it."""
    kernel: Sides = 2
    """The side, or [height, width]."""
    stride: Sides | None = None
    """By how much it enlarges. The default is the kernel."""
    padding: Margins = 0
    """What is cut off on each side."""
    output_padding: Margins = 0
    """What is added below and to the right. It must be less than the stride."""
    bias: bool = True
    """Add a learned value to each output."""
    weight_init: Initializer = FanIn()
    """How the weights start."""

    def build(self, scope: Scope, source: Value) -> Value:
        require_pictures(source)
        kernel, stride, padding, extra = map(
            pair, (self.kernel, self.stride or self.kernel, self.padding, self.output_padding)
        )
        sides = [(source.shape[1 + at] - 1) * stride[at] - 2 * padding[at] + kernel[at] + extra[at] for at in (0, 1)]
        if min(sides) < 1 or any(more >= step for more, step in zip(extra, stride, strict=True)):
            raise UserError("`padding` must leave some pixels, and `output_padding` be less than the stride.")
        count = self.filters or scope.output_count(per_pixel=True)
        filters = scope.parameter("weight", (source.channels, count, *kernel), self.weight_init, filter_groups=1)
        result = Value((source.shape[0], *sides, count), source.dtype)
        transposed_convolution(scope.graph, source, filters, Window(kernel, stride, padding, padding), result)
        fans = (count * math.prod(kernel), source.channels * math.prod(kernel))
        return result + scope.parameter("bias", (count,), FanIn(), fans=fans) if self.bias else result


class Upsample(Layer, type="upsample"):
    """Enlarges pictures by a factor; or, with two `inputs`, the first to the size of the second."""

    scale: Sides = 2
    """The factor, or [height, width]."""
    mode: Literal["nearest", "bilinear"] = "nearest"
    """Bilinear does not align the corners."""

    def build_from(self, scope: Scope, sources: list[Value]) -> Value:
        if len(sources) > 2:
            raise UserError("it reads one input, and takes its size from a second at most.")
        for source in sources:
            require_pictures(source)
        (source, *like), scale = sources, pair(self.scale)
        scope.trace.also_read.update(like)
        height, width = like[0].shape[1:3] if like else (source.shape[1] * scale[0], source.shape[2] * scale[1])
        return _nearest(source, height, width) if self.mode == "nearest" else resized(source, height, width, linear)


def _nearest(source: Value, height: int, width: int) -> Value:
    count, rows, columns, channels = source.shape
    if height % rows == 0 == width % columns:
        copies = active_graph().constant(np.ones((height // rows, 1, width // columns, 1)))
        repeated = source.reshape(count * rows, 1, columns, 1, channels) * copies
        return cast(active_graph(), repeated, source.dtype).reshape(count, height, width, channels)
    for axis, size in ((2, width), (1, height)):
        source = resampled(source, axis, np.eye(source.shape[axis])[np.arange(size) * source.shape[axis] // size])
    return source


def convolved(name: str, filters: int) -> list[Layer]:
    conv = Conv(name=f"{name}.conv", filters=filters, padding=1, bias=False, weight_init=Msra())
    return [conv, BatchNorm(name=f"{name}.norm"), Relu(name=f"{name}.relu")]


class UnetDecoder(Layer, type="unet_decoder"):
    """The rising half of a U-Net, for whatever layers stand before it.

    At each larger size that those passed through, it takes in their last result, and at the end the picture itself.
    A transformer's patches are laid out as a picture again, and doubled up to the picture's size.
    """

    width: Count = 16
    """The channels at the picture's size. They double at each smaller one."""
    most_width: Count = 256
    """Up to so many."""
    convolutions: Count = 1
    """At each size."""

    def build(self, scope: Scope, source: Value) -> Value:
        picture = scope.trace.data
        require_pictures(picture)
        source = source if len(source.shape) == 4 else _as_grid(scope, source)
        earlier: dict[Shape, Value] = {
            row.result.shape[1:3]: row.result for row in scope.trace.rows if len(row.result.shape) == 4
        }
        size, sizes = picture.shape[1:3], list[Shape]()
        while size[0] > source.shape[1] * 1.4:
            sizes.append(min((one for one in earlier if abs(one[0] - size[0]) <= len(sizes)), default=size))
            size = (-(-size[0] // 2), -(-size[1] // 2))
        for level in reversed(range(len(sizes))):
            width, name = min(self.width << level, self.most_width), f"up{level}"
            # Narrowing first leaves less to enlarge.
            narrow = scope.nested(
                [Conv(name=f"{name}.narrow", filters=width, kernel=1)], source, scope.key, f"{scope.name}."
            )
            scope.graph.label = f"{scope.name}.{name}"
            skip = earlier.get(sizes[level]) or (None if level else picture)
            larger = cast(scope.graph, _nearest(narrow, *sizes[level]), source.dtype)
            layers = [layer for turn in range(self.convolutions) for layer in convolved(f"{name}.{turn}", width)]
            source = scope.nested(
                layers, maths.concatenate([larger, skip]) if skip else larger, scope.key, f"{scope.name}."
            )
        return source


def _as_grid(scope: Scope, tokens: Value) -> Value:
    grids = [row.result.shape[1:3] for row in scope.trace.rows if len(row.result.shape) == 4]
    if len(tokens.shape) != 3 or not grids or math.prod(grids[-1]) > tokens.shape[1]:
        raise UserError("it needs pictures, or the patches of one. Put it before any pooling over the whole picture.")
    return tokens[:, -math.prod(grids[-1]) :].reshape(tokens.shape[0], *grids[-1], -1)
