"""The table of operators, and what one of them is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from onnx import TensorProto, helper

from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.formats.onnx.imported.program import OnnxNode, to_array
from singa.engine.formats.onnx.imported.tensor import Operand, Tensor, apply, lifted
from singa.engine.graph.core import Value
from singa.engine.graph.expression import where
from singa.engine.graph.ops.elementwise import cast, repack, row_major
from singa.engine.nn.initializers import Constant, FanIn
from singa.engine.nn.layers.scope import Scope
from singa.engine.nn.parameters import filter_shape


@dataclass(eq=False)
class Weight:
    """It becomes a parameter at its first use, which decides how it is stored."""

    name: str
    shape: Shape
    scope: Scope
    value: Value | None = None
    _tensor: Tensor | None = None

    def declared(self, groups: int = 0, learned: bool = True) -> Value:
        if self.value is None:
            start = FanIn() if learned else Constant(value=1)
            self.value = self.scope.parameter(self.name, self.shape, start, filter_groups=groups, learned=learned)
        return self.value

    def tensor(self) -> Tensor:
        if self._tensor is None:
            value, rank = self.declared(), len(self.shape)
            order = (0, *range(2, rank), 1) if value.filter_groups else tuple(range(rank))
            self._tensor = Tensor(row_major(self.scope.graph, value), self.shape, order, np.dtype(np.float32))
        return self._tensor


@dataclass
class Call:
    """One node, with its inputs."""

    node: OnnxNode
    inputs: list[Operand | Weight | None]
    opset: int
    scope: Scope
    is_exact: bool
    """The graph is run as it stands. Otherwise it is part of a net that trains and is evaluated."""
    strays: list[Value] = field(default_factory=list)
    """Each counts the indices that lie outside their axis."""
    read: set[str] = field(default_factory=set)
    """An attribute that no operator reads must not pass unnoticed."""

    def get(self, attribute: str, default: Any = None) -> Any:
        self.read.add(attribute)
        found = next((helper.get_attribute_value(one) for one in self.node.attribute if one.name == attribute), default)
        return (
            to_array(found) if isinstance(found, TensorProto) else found.decode() if isinstance(found, bytes) else found
        )

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def wants(self, position: int) -> bool:
        """Whether the node has that output."""
        return position < len(self.node.output) and bool(self.node.output[position])

    def operand(self, position: int, default: Any = None) -> Operand:
        given = self.inputs[position] if self.has(position) else None if default is None else np.asarray(default)
        if given is None:
            raise UserError(f"it lacks its input {position + 1}.")
        return given.tensor() if isinstance(given, Weight) else given

    @property
    def operands(self) -> list[Operand]:
        return list(map(self.operand, range(len(self.inputs))))

    def tensor(self, position: int = 0) -> Tensor:
        return lifted(self.operand(position))

    def shape(self, position: int) -> Shape:
        given = self.inputs[position] if self.has(position) else None
        return (self.operand(position) if given is None else given).shape

    def known(self, position: int, attribute: str, default: Any = None) -> Any:
        """As a number or a list: what newer opsets give as that input, and older ones as that attribute."""
        if not self.has(position):
            return self.get(attribute, default)
        given = self.inputs[position]
        if not isinstance(given, np.ndarray):
            raise UserError(f"its {attribute} depends on the data, and singa needs every shape before it runs.")
        return given.tolist()

    def floats(self, position: int, order: Sequence[int], sizes: Sequence[int]) -> Value:
        """In the net's precision, as products need it."""
        return cast(self.scope.graph, self.tensor(position).laid(order, sizes), self.scope.trace.dtype)

    def filters(self, position: int, groups: int = 1) -> Value:
        """From (K, C / groups, ...)."""
        given = self.inputs[position]
        if isinstance(given, Weight) and given.declared(groups).filter_groups == groups:
            return given.declared()
        return self.as_filters(self.tensor(position), groups)

    def as_filters(self, tensor: Tensor, groups: int = 1) -> Value:
        graph, shape = self.scope.graph, filter_shape(tensor.shape)
        plain = cast(graph, _shared(tensor).laid((0, *range(2, tensor.ndim), 1), shape), self.scope.trace.dtype)
        return repack(graph, plain, Value(shape, plain.dtype, filter_groups=groups))

    def vector(self, position: int, length: int) -> Value | None:
        """float32."""
        if not self.has(position):
            return None
        return cast(self.scope.graph, _shared(self.tensor(position)).laid(sizes=(length,)), "float32")

    def indices(self, given: Operand, length: Array | int) -> Operand:
        """Counted from 0, where negative ones count from the end."""
        if not isinstance(given, Tensor):
            if ((given < -length) | (given >= length)).any():
                raise UserError(f"it has an index outside an axis of length {length}.")
            return np.where(given < 0, given + length, given)
        self.strays.append(apply(lambda at, size: (at < -size) + (at + 1 > size), given, length).value.sum())
        return apply(lambda at, size: where(at < 0, at + size, at), given, length)


def _shared(tensor: Tensor) -> Tensor:
    if tensor.copies > 1:
        raise UserError("its weights are made from each sample, which singa cannot do for a batch.")
    return tensor


Results = Operand | Sequence[Operand | None]
_Function = TypeVar("_Function", bound=Callable[[Call], Results])


class Operator(NamedTuple):
    lower: Callable[[Call], Results]
    static: tuple[int, ...] = ()
    """The inputs that must be known before the graph runs."""
    folds: bool = True
    """False where the library would be slow to compute it of constants."""


OPERATORS: dict[str, Operator] = {}


def operator(*names: str, static: tuple[int, ...] = (), folds: bool = True) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        OPERATORS.update(dict.fromkeys(names, Operator(function, static, folds)))
        return function

    return register
