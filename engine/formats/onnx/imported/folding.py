"""Computing the nodes whose inputs are all known. The `onnx` library's own NumPy operators do it."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.formats.onnx.imported.program import OnnxNode
from singa.engine.home import available_host_bytes
from singa.engine.text import format_bytes

ONLY_FOLDED = {"Constant": (), "ConstantOfShape": (0,), "Range": (0, 1, 2), "NonZero": (0,)}
"""Operators whose result's shape follows from these inputs' values."""
_SMALL = 2**20


def folded(node: OnnxNode, inputs: Sequence[Array | None], opset: int) -> list[Array]:
    given = [array for array in inputs if array is not None]
    if (count := _most_elements(node.op_type, given)) > _SMALL:
        require_room(count * 16, "its result")
    feeds = {name: array for name, array in zip(node.input, inputs, strict=True) if name}
    # Given a bare node, the library would pass over the opset.
    ends = ([helper.make_empty_tensor_value_info(name) for name in names] for names in (feeds, node.output))
    graph = helper.make_graph([node], "folded", *ends)
    with np.errstate(all="ignore"):
        results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
    return list(map(np.asarray, results))


def require_room(needed: float, what: str) -> None:
    if needed > (available := available_host_bytes()):
        raise UserError(f"{what} would take {format_bytes(needed)} of memory, and {format_bytes(available)} are free.")


def _most_elements(operator: str, inputs: Sequence[Array]) -> float:
    if operator == "Range":
        start, limit, step = (float(one.item()) for one in inputs)
        return abs((limit - start) / step)
    if operator == "ConstantOfShape":
        return math.prod(map(float, inputs[0].flat))
    if operator in ("Tile", "OneHot"):
        return inputs[0].size * math.prod(map(float, inputs[1].flat))
    if operator == "Expand":
        return math.prod(map(float, np.broadcast_shapes(inputs[0].shape, tuple(inputs[1].tolist()))))
    if operator == "Pad" and len(inputs) > 1:
        return math.prod(float(size + 2 * inputs[1].max(initial=0)) for size in inputs[0].shape)
    if operator == "Gather":
        return inputs[0].size * inputs[1].size / max(inputs[0].shape, default=1)
    with suppress(ValueError):
        return math.prod(map(float, np.broadcast_shapes(*(one.shape for one in inputs))))
    return sum(one.size for one in inputs)
