"""An ONNX graph in the making, and the tensor that stands for each of our values in it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.graph.core import Value

CHANNELS_FIRST = (0, 3, 1, 2)
CHANNELS_LAST = (0, 2, 3, 1)


class Builder:
    """Its graph takes any number of samples. Ours is traced twice, for two numbers, which shows the sizes that follow.

    A value of four axes may have a tensor in our order, one with its channels first as ONNX's windows want, or both.
    """

    def __init__(self, twins: Mapping[Value, Value], traced_batch: int) -> None:
        self._twins, self._traced_batch = twins, traced_batch
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []
        self.label = ""
        """Names the nodes that are added next."""
        self.batch = ""
        """A tensor whose first axis is the batch."""
        self.known: dict[Value, Array] = {}
        """The values that do not depend on the input, in the engine's layout."""
        self._tensors: dict[tuple[Value, bool], str] = {}
        self._weights: dict[tuple[Value, tuple[int, ...]], str] = {}
        self._counts: Counter[str] = Counter()

    def _name(self, kind: str) -> str:
        stem = f"{self.label}/{kind}"
        self._counts[stem] += 1
        return stem if self._counts[stem] == 1 else f"{stem}_{self._counts[stem]}"

    def add(self, operator: str, *inputs: str, output: str | None = None, **attributes: object) -> str:
        name = self._name(operator)
        self.nodes.append(helper.make_node(operator, inputs, [output or name], name, **attributes))
        return output or name

    def floats(self, array: Array | Sequence[float] | float, kind: str = "constant") -> str:
        return self._initializer(np.asarray(array, np.float32), kind)

    def double(self, number: float) -> str:
        return self._initializer(np.asarray(number, np.float64), "constant")

    def once(self, value: Value, array: Array, kind: str) -> str:
        """A weight in some shape, stored once however many steps or layers read it."""
        if (value, array.shape) not in self._weights:
            self._weights[value, array.shape] = self.floats(array, kind)
        return self._weights[value, array.shape]

    def integers(self, array: Array | Sequence[int]) -> str:
        return self._initializer(np.asarray(array, np.int64), "integers")

    def _initializer(self, array: Array, kind: str) -> str:
        name = self._name(kind)
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def slice(self, tensor: str, axis: int, start: int, stop: int) -> str:
        return self.add("Slice", tensor, *(self.integers([number]) for number in (start, stop, axis)))

    def follows_batch(self, value: Value, axis: int) -> bool:
        return value.shape[axis] != self._twins[value].shape[axis]

    def shape(self, value: Value, first: bool = False) -> str:
        """The value's sizes, as a tensor."""

        def size(axis: int) -> str:
            if not self.follows_batch(value, axis):
                return self.integers([value.shape[axis]])
            count = self.slice(self.add("Shape", self.batch), 0, 0, 1)
            return self.add("Mul", count, self.integers([value.shape[axis] // self._traced_batch]))

        return self.add("Concat", *map(size, _axes(value, first)), axis=0) if value.shape else self.integers([])

    def reshape(self, tensor: str, like: Value, first: bool = False) -> str:
        sizes = [-1 if self.follows_batch(like, axis) else like.shape[axis] for axis in _axes(like, first)]
        return self.add("Reshape", tensor, self.integers(sizes) if sizes.count(-1) < 2 else self.shape(like, first))

    def bind(self, value: Value, tensor: str, first: bool = False) -> None:
        self._tensors[value, first and len(value.shape) == 4] = tensor

    def has_first(self, *values: Value) -> bool:
        """Whether channels first spares one of them a transposition."""
        return any((value, True) in self._tensors for value in values)

    def tensor(self, value: Value, first: bool = False) -> str:
        first = first and len(value.shape) == 4
        if (value, first) not in self._tensors:
            if (value, not first) in self._tensors:
                order = CHANNELS_FIRST if first else CHANNELS_LAST
                self._tensors[value, first] = self.add("Transpose", self._tensors[value, not first], perm=order)
            else:
                self._tensors[value, first] = self._repeated(value, first)
        return self._tensors[value, first]

    def _repeated(self, value: Value, first: bool) -> str:
        """A constant, which may have a copy for each sample."""
        parts = [slice(1 if self.follows_batch(value, axis) else None) for axis in range(len(value.shape))]
        one = self.constant(value)[tuple(parts)]
        tensor = self.floats(np.transpose(one, _axes(value, first)))
        return tensor if one.shape == value.shape else self.add("Expand", tensor, self.shape(value, first))

    def constant(self, value: Value) -> Array:
        if value not in self.known:
            raise UserError(f"Layer '{self.label}' cannot be exported: it uses a value in a way that ONNX has not.")
        return self.known[value]

    def planes(self, value: Value) -> str:
        """With four axes and the channels first, as ONNX's sliding ops want even a vector."""
        tensor = self.tensor(value, first=True)
        return tensor if len(value.shape) == 4 else self.add("Unsqueeze", tensor, self.integers([2, 3]))

    def bind_planes(self, value: Value, tensor: str) -> None:
        self.bind(value, tensor if len(value.shape) == 4 else self.add("Flatten", tensor), first=True)


def _axes(value: Value, first: bool) -> Sequence[int]:
    return CHANNELS_FIRST if first and len(value.shape) == 4 else range(len(value.shape))
