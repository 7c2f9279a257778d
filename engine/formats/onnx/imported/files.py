"""Loading an ONNX file and its external data, which may be anything."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx

from singa.engine.errors import UserError
from singa.engine.formats.onnx.imported.folding import require_room
from singa.engine.formats.onnx.imported.program import branches, nested
from singa.engine.text import quoted


def load_model(path: Path) -> Any:
    """Without its external data."""
    if not path.is_file():
        raise UserError("It is a folder or a device." if path.exists() else "There is no such file.")
    require_room(2 * path.stat().st_size, "Reading it")
    try:
        model = onnx.load_model(path, "protobuf", load_external_data=False)
    except OSError:
        raise
    except Exception as error:  # protobuf's errors differ between its implementations.
        raise UserError("It is cut short or damaged, or is no ONNX file.") from error
    if not (model.graph.output and model.opset_import):
        raise UserError("It is cut short, or is no ONNX file: it has no graph with outputs, or no opset.")
    return model


def load_external_data(model: Any, path: Path) -> None:
    """Every tensor is checked before any is read."""
    tensors = list(_tensors(model))
    if largest := max(tensors, key=_count, default=None):
        require_room(8 * sum(map(_count, tensors)), f"Its tensors, of which {quoted(largest.name)} is the largest,")
    external = [(one, *_place(one, path)) for one in tensors if one.data_location == onnx.TensorProto.EXTERNAL]
    for tensor, file, offset, length in external:
        with file.open("rb") as stream:
            stream.seek(offset)
            tensor.raw_data = stream.read(length)
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]


def _count(tensor: Any) -> float:
    return math.prod(abs(float(size)) for size in tensor.dims)


def _tensors(model: Any) -> Iterator[Any]:
    if model.graph.sparse_initializer:
        raise UserError("It has sparse weights, which singa lacks.")
    yield from model.graph.initializer
    for node in nested([*model.graph.node, *(node for function in model.functions for node in function.node)]):
        for attribute in node.attribute:
            if attribute.HasField("sparse_tensor"):
                raise UserError("It has sparse constants, which singa lacks.")
            yield from [attribute.t] * attribute.HasField("t")
            yield from attribute.tensors
        yield from (tensor for branch in branches(node) for tensor in branch.initializer)


def _place(tensor: Any, model: Path) -> tuple[Path, int, int]:
    """The file, the offset and the length. In the hub's cache, a model and its data are both links into one folder."""
    facts = {entry.key: entry.value for entry in tensor.external_data}
    location, offset, length = facts.get("location", ""), facts.get("offset", "0"), facts.get("length", "0")
    file, start = (model.parent / location.replace("\0", "")).resolve(), f"The data of {quoted(tensor.name)}"
    if not any(map(file.is_relative_to, (model.parent.resolve(), model.resolve().parent))):
        raise UserError(f"{start} lies outside the model's folder, in {quoted(location)}. It is not read.")
    if not file.is_file():
        raise UserError(f"{start} is in {quoted(location)}, which is missing. Keep that file beside the model.")
    needed = int(_count(tensor)) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    if not (offset + length).isdecimal() or int(offset) + min(int(length) or needed, needed) > file.stat().st_size:
        raise UserError(f"{start} runs past the end of {quoted(location)}, which is cut short.")
    return file, int(offset), min(int(length) or needed, needed)
