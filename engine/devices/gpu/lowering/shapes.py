"""Ops that only move elements."""

import math

from singa.engine.devices.gpu.layout import columns, pitch, stored_shape, stored_size, vectors
from singa.engine.devices.gpu.lowering.elementwise import Numbers
from singa.engine.devices.gpu.lowering.registry import lowers
from singa.engine.devices.gpu.ops import Unfold
from singa.engine.devices.gpu.recipe import Recipe, groups_for, named
from singa.engine.graph.core import ITEM_BYTES, Node, Value
from singa.engine.graph.ops.elementwise import Repack
from singa.engine.graph.ops.picture_reshape import PictureReshape
from singa.engine.graph.ops.shape import Concatenate, Permute, Reshape, Slice
from singa.engine.graph.strides import runs_of, strides_of

_UNITS = {16: "uint4", 4: "uint", 2: "ushort", 1: "uchar"}


def _rearrange(recipe: Recipe, name: str, source: Value, result: Value) -> None:
    arguments = (
        named("x y count size", [source, result, stored_size(result), result.size])
        | named("pixels channels pitch", [math.prod(result.shape[1:-1]), result.channels, pitch(result)])
        | named("source_pixels source_channels", [math.prod(source.shape[1:-1]), source.channels])
        | {"source_pitch": pitch(source)}
    )
    recipe.call(
        f"shapes.{name}", groups_for(stored_size(result)), arguments, {"UNIT": _UNITS[ITEM_BYTES[result.dtype]]}
    )


@lowers(Repack, Reshape)
def _repack(op: Repack | Reshape, node: Node, recipe: Recipe) -> None:
    _rearrange(recipe, "repack", node.input(0), node.output())


@lowers(Permute)
def _permute(op: Permute, node: Node, recipe: Recipe) -> None:
    (source, result), numbers = node.values, Numbers()
    stored = strides_of(stored_shape(source), source.shape)
    *strides, step = (stored[axis] for axis in op.order)
    start = numbers.offset("i", runs_of(result.shape[:-1], strides), unit=columns(result))
    sizes = named(
        "x y vectors columns channels step", [source, result, vectors(result), columns(result), result.channels, step]
    )
    macros = {"ROW_START": start, "KEEPS_CHANNELS": int(step == 1)}
    operands = numbers.signature("IN(x)", "OUT(y)")
    recipe.call("shapes.permute", groups_for(vectors(result)), sizes | numbers.arguments, macros, operands)


@lowers(PictureReshape)
def _picture_reshape(op: PictureReshape, node: Node, recipe: Recipe) -> None:
    _rearrange(recipe, "reshape", node.input(0), node.output())


def _copy(recipe: Recipe, source: Value, result: Value, axis: int, source_start: int, start: int, length: int) -> None:
    """Copies a range along `axis`, in the widest units that fit. One that ends the result clears its padding."""
    shape = stored_shape(result)
    written = shape[axis] - start if start + length == result.shape[axis] else length
    counts = [length, written, start, shape[axis], source_start, stored_shape(source)[axis]]
    slab = math.prod(shape[axis + 1 :]) * ITEM_BYTES[result.dtype]
    unit = next(size for size in _UNITS if math.gcd(*counts) * slab % size == 0)
    sizes = named("length written start pitch source_start source_pitch", [count * slab // unit for count in counts])
    count = math.prod(shape[:axis]) * written * slab // unit
    arguments = sizes | named("x y count", [source, result, count])
    recipe.call("shapes.copy_ranges", groups_for(count), arguments, {"UNIT": _UNITS[unit]})


@lowers(Slice)
def _slice(op: Slice, node: Node, recipe: Recipe) -> None:
    _copy(recipe, node.input(0), node.output(), op.axis, op.start, 0, node.output().shape[op.axis])


@lowers(Concatenate)
def _concatenate(op: Concatenate, node: Node, recipe: Recipe) -> None:
    start = 0
    for source in node.reads:
        _copy(recipe, source, node.output(), op.axis, 0, start, source.shape[op.axis])
        start += source.shape[op.axis]


@lowers(Unfold)
def _unfold(op: Unfold, node: Node, recipe: Recipe) -> None:
    (source, result), window = node.values, op.window
    arguments = (
        named("x y vectors columns channels", [source, result, vectors(result), columns(result), source.channels])
        | named("height width out_height out_width", source.nhwc[1:3] + result.nhwc[1:3])
        | named("kernel_y kernel_x stride_y stride_x", window.kernel + window.stride)
        | named("before_y before_x dilation_y dilation_x", window.before + window.dilation)
    )
    recipe.call("shapes.unfold", groups_for(vectors(result)), arguments)
