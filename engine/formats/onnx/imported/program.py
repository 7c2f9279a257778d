"""An ONNX graph without its weights' values, as it travels in a snapshot."""

import base64
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.text import format_bytes, quoted

OnnxNode = Any
"""A `NodeProto`."""
LINEAR = "singa.Linear"
"""(x, weight, bias?): a product along the last axis, with the weight as (outputs, inputs)."""
_MOST_PACKED_BYTES, _MOST_UNPACKED_BYTES = 24 << 20, 1 << 30


class Port(NamedTuple):
    """One of a graph's inputs."""

    name: str
    dtype: np.dtype[Any]
    sizes: tuple[int | str, ...] | None
    """Text stands for a size that is left open. `None` leaves even their number open."""

    @classmethod
    def of(cls, declared: Any) -> Self:
        tensor = declared.type.tensor_type
        if not tensor.elem_type:
            raise UserError(f"Its input {quoted(declared.name)} is no tensor, and singa has only those.")
        sizes = tuple(size.dim_value if size.HasField("dim_value") else size.dim_param for size in tensor.shape.dim)
        sizes = tuple("" if isinstance(size, int) and size < 0 else size for size in sizes)
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        return cls(declared.name, np.dtype(dtype), sizes if tensor.HasField("shape") else None)

    def declared(self) -> Any:
        sizes = None if self.sizes is None else [None if size == "" else size for size in self.sizes]
        return helper.make_tensor_value_info(self.name, helper.np_dtype_to_tensor_dtype(self.dtype), sizes)

    @property
    def rows(self) -> int | None:
        """How many samples it takes at once, if that is fixed."""
        return self.sizes[0] if self.sizes and isinstance(self.sizes[0], int) else None

    def takes(self, shape: Shape) -> bool:
        sizes = shape if self.sizes is None else self.sizes
        return len(sizes) == len(shape) and all(
            isinstance(own, str) or own == size for own, size in zip(sizes, shape, strict=True)
        )

    def __str__(self) -> str:
        sizes = "any shape" if self.sizes is None else f"({', '.join(str(size or '?') for size in self.sizes)})"
        return f"{quoted(self.name)} of {sizes}"


@dataclass(frozen=True)
class Program:
    nodes: list[OnnxNode]
    """Each after those whose results it reads."""
    inputs: list[Port]
    outputs: list[str]
    constants: dict[str, Array]
    weights: dict[str, Shape]
    opset: int

    def producer(self, name: str) -> OnnxNode | None:
        return next((node for node in self.nodes if name in node.output), None)

    def ending_in(self, outputs: Iterable[str]) -> Self:
        """With only what these need."""
        outputs = list(outputs)
        needed = ancestors(self.nodes, outputs)
        return replace(
            self,
            nodes=[node for node in self.nodes if not needed.isdisjoint(node.output)],
            outputs=outputs,
            constants={name: array for name, array in self.constants.items() if name in needed},
            weights={name: shape for name, shape in self.weights.items() if name in needed},
        )

    def packed(self) -> str:
        """As text: a compressed model whose weights are its `value_info`."""
        graph = helper.make_graph(
            self.nodes,
            "imported",
            [port.declared() for port in self.inputs],
            list(map(helper.make_empty_tensor_value_info, self.outputs)),
            [numpy_helper.from_array(array, name) for name, array in self.constants.items()],
            value_info=[
                helper.make_tensor_value_info(name, TensorProto.FLOAT, self.weights[name]) for name in self.weights
            ],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)])
        text = base64.b64encode(zlib.compress(model.SerializeToString())).decode()
        if len(text) > _MOST_PACKED_BYTES:
            sizes = format_bytes(len(text)), format_bytes(_MOST_PACKED_BYTES)
            raise UserError("Its nodes and constants take {}, and a snapshot has room for {}.".format(*sizes))
        return text

    @classmethod
    def unpacked(cls, text: str) -> Self:
        try:
            model = ModelProto.FromString(zlib.decompressobj().decompress(base64.b64decode(text), _MOST_UNPACKED_BYTES))
            graph = model.graph
            return cls(
                list(graph.node),
                list(map(Port.of, graph.input)),
                [output.name for output in graph.output],
                {one.name: to_array(one) for one in graph.initializer},
                {
                    one.name: tuple(size.dim_value for size in one.type.tensor_type.shape.dim)
                    for one in graph.value_info
                },
                model.opset_import[0].version,
            )
        except Exception as error:  # The libraries' errors have no common base.
            raise UserError("The ONNX graph in this snapshot is damaged.") from error


def to_array(tensor: Any) -> Array:
    """The library would follow a tensor's path to any file, so `reader` alone loads those."""
    if tensor.data_location == TensorProto.EXTERNAL:
        raise UserError(f"The data of {quoted(tensor.name)} lies in another file.")
    return np.asarray(numpy_helper.to_array(tensor))


def branches(node: OnnxNode) -> list[Any]:
    return [one.g for one in node.attribute if one.HasField("g")]


def nested(nodes: Iterable[OnnxNode]) -> Iterator[OnnxNode]:
    """With the nodes of their branches."""
    for node in nodes:
        yield node
        for branch in branches(node):
            yield from nested(branch.node)


def reads(node: OnnxNode) -> list[str]:
    """With what its branches take from outside."""
    names = [name for name in node.input if name]
    for branch in branches(node):
        own = {*(name for inner in branch.node for name in inner.output), *(one.name for one in branch.initializer)}
        used = [*(name for inner in branch.node for name in reads(inner)), *(one.name for one in branch.output)]
        names += [name for name in used if name not in own and name not in [one.name for one in branch.input]]
    return names


def ancestors(nodes: list[OnnxNode], names: Iterable[str], stops: Collection[str] = ()) -> set[str]:
    """The tensors that these are made from, themselves included, but not through the operators in `stops`."""
    found = set(filter(None, names))
    for node in reversed(nodes):
        if node.op_type not in stops and not found.isdisjoint(node.output):
            found.update(reads(node))
    return found


def name_of(node: OnnxNode) -> str:
    return str(node.name or next(iter(node.output), ""))
