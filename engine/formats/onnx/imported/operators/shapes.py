"""Operators that move elements by fixed rules."""

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from onnx import helper

from singa.engine.formats.onnx.imported.call import Call, Results, operator
from singa.engine.formats.onnx.imported.folding import require_room
from singa.engine.formats.onnx.imported.tensor import Operand, Tensor, apply, joined, lifted, taken
from singa.engine.graph.expression import where


@operator("Shape", folds=False)
def _shape(call: Call) -> Operand:
    return np.array(call.shape(0)[call.get("start") : call.get("end")], np.int64)


@operator("Size", folds=False)
def _size(call: Call) -> Operand:
    return np.array(math.prod(call.shape(0)), np.int64)


@operator("EyeLike")
def _eye(call: Call) -> Operand:
    dtype = helper.tensor_dtype_to_np_dtype(call.get("dtype")) if call.get("dtype") else call.operand(0).dtype
    rows, columns = call.shape(0)
    return np.eye(rows, columns, call.get("k", 0), dtype)


@operator("Reshape", static=(1,))
def _reshape(call: Call) -> Tensor:
    source, copies_zeros = call.tensor(), not call.get("allowzero", 0)
    sizes = enumerate(call.known(1, "shape"))
    return source.reshaped(*(source.shape[axis] if size == 0 and copies_zeros else size for axis, size in sizes))


@operator("Flatten")
def _flatten(call: Call) -> Tensor:
    return call.tensor().reshaped(math.prod(call.shape(0)[: call.get("axis", 1)]), -1)


@operator("Squeeze", static=(1,))
def _squeeze(call: Call) -> Tensor:
    source, named = call.tensor(), call.known(1, "axes")
    axes = (
        [axis for axis, size in enumerate(source.shape) if size == 1]
        if named is None
        else list(map(source.axis, named))
    )
    return source.reshaped(*(size for axis, size in enumerate(source.shape) if axis not in axes))


@operator("Unsqueeze", static=(1,))
def _unsqueeze(call: Call) -> Tensor:
    source, axes = call.tensor(), np.ravel(call.known(1, "axes")).tolist()
    return source.reshaped(*np.expand_dims(np.broadcast_to(0, source.shape), axes).shape)


@operator("Transpose")
def _transpose(call: Call) -> Tensor:
    return call.tensor().transposed(call.get("perm", range(len(call.shape(0)))[::-1]))


@operator("Concat")
def _concat(call: Call) -> Tensor:
    return joined(call.operands, call.get("axis"))


@operator("Expand", static=(1,))
def _expand(call: Call) -> Operand:
    source, sizes = call.tensor(), tuple(call.known(1, "shape"))
    return source.expanded(sizes) if all(sizes) else np.zeros(np.broadcast_shapes(source.shape, sizes), source.dtype)


@operator("Tile", static=(1,))
def _tile(call: Call) -> Tensor:
    source = call.tensor()
    pairs = list(zip(call.known(1, "repeats"), source.shape, strict=True))
    spread = source.reshaped(*(each for _, size in pairs for each in (1, size)))
    return spread.expanded(tuple(each for pair in pairs for each in pair)).reshaped(*map(math.prod, pairs))


def _picked(source: Operand, axis: int, places: range) -> Operand:
    if not places or not source.size:
        return np.zeros((*source.shape[:axis], len(places), *source.shape[axis + 1 :]), source.dtype)
    if places.step == 1:
        return lifted(source).sliced(axis, places.start, places.stop)
    return taken(lifted(source), axis, np.array(places))


@operator("Slice", static=(1, 2, 3, 4))
def _slice(call: Call) -> Operand:
    source, starts, ends = call.tensor(), call.known(1, "starts"), call.known(2, "ends")
    axes, steps = call.known(3, "axes", range(len(starts))), call.known(4, "steps", [1] * len(starts))
    result: Operand = source
    for axis, start, end, step in zip(map(source.axis, axes), starts, ends, steps, strict=True):
        length = source.shape[axis]
        result = _picked(result, axis, range(length)[max(start, -length) : end : step])
    return result


@operator("Split", static=(1,))
def _split(call: Call) -> Results:
    source, count = call.tensor(), call.get("num_outputs", len(call.node.output))
    axis = source.axis(call.get("axis", 0))
    length = source.shape[axis]
    ends = [0, *accumulate(call.known(1, "split") or [-(-length // count)] * count)]
    return [_picked(source, axis, range(length)[start:stop]) for start, stop in pairwise(ends)]


@operator("Pad", static=(1, 3))
def _pad(call: Call) -> Operand:
    """Negative margins cut: before the edges are repeated or mirrored, but after a constant is added."""
    source, pads, filler = call.tensor(), call.known(1, "pads"), call.operand(2, call.get("value", 0))
    mode: Any = call.get("mode", "constant")
    axes = [source.axis(axis) for axis in call.known(3, "axes", range(source.ndim))]
    sides, shape = list(zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True)), list(source.shape)
    for axis, before, after in sides:
        shape[axis] += before + after
    require_room(8 * sum(shape), "its result")
    if min(shape) <= 0:
        return np.zeros(shape, source.dtype)
    for axis, before, after in sides:
        start, margins = max(-before, 0), (max(before, 0), max(after, 0))
        if mode == "constant":
            source = padded(source, axis, margins, filler).sliced(axis, start, start + shape[axis])
        else:
            source = taken(source, axis, np.pad(np.arange(start, source.shape[axis] + min(after, 0)), margins, mode))
    return source


def padded(source: Tensor, axis: int, margins: tuple[int, int], filler: Operand) -> Tensor:
    def margin(length: int) -> list[Tensor]:
        return [lifted(filler).expanded(source.resized(source.value, axis, length).shape)] if length else []

    result = joined([*margin(margins[0]), source, *margin(margins[1])], axis)
    return Tensor(result.value, result.shape, result.order, source.dtype)


@operator("DepthToSpace")
def _depth_to_space(call: Call) -> Tensor:
    (batch, _, height, width), side = call.shape(0), call.get("blocksize")
    if call.get("mode", "DCR") == "DCR":
        blocks = call.tensor().reshaped(batch, side, side, -1, height, width).transposed((0, 3, 4, 1, 5, 2))
    else:
        blocks = call.tensor().reshaped(batch, -1, side, side, height, width).transposed((0, 1, 4, 2, 5, 3))
    return blocks.reshaped(batch, -1, height * side, width * side)


@operator("SpaceToDepth")
def _space_to_depth(call: Call) -> Tensor:
    (batch, channels, height, width), side = call.shape(0), call.get("blocksize")
    blocks = call.tensor().reshaped(batch, channels, height // side, side, width // side, side)
    order = (0, 3, 5, 1, 2, 4) if call.get("mode", "DCR") == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transposed(order).reshaped(batch, -1, height // side, width // side)


@operator("Trilu", static=(1,))
def _triangle(call: Call) -> Tensor:
    (rows, columns), offset = call.shape(0)[-2:], int(np.ravel(call.known(1, "k", 0))[0])
    kept = ~np.tri(rows, columns, offset - 1, bool) if call.get("upper", 1) else np.tri(rows, columns, offset, bool)
    return apply(lambda x, is_kept: where(is_kept, x, 0), call.tensor(), kept)
