"""An ONNX graph in the making, and the tensor that stands for each of our values in it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from singa.engine.arrays import Array, channels_first
from singa.engine.errors import UserError
from singa.engine.graph.core import Value


class Builder:
    """Our graph is traced for one sample. Its activations become (N, C, H, W) or (N, C), for any N."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []
        self.label = ""
        """Names the nodes that are added next."""
        self.batch = ""
        """A tensor whose first axis is the batch."""
        self.known: dict[Value, Array] = {}
        """The values that do not depend on the input, in the engine's layout."""
        self._tensors: dict[Value, str] = {}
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

    def integers(self, array: Array | Sequence[int]) -> str:
        return self._initializer(np.asarray(array, np.int64), "integers")

    def _initializer(self, array: Array, kind: str) -> str:
        name = self._name(kind)
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def reshape(self, tensor: str, sample_shape: Sequence[int]) -> str:
        return self.add("Reshape", tensor, self.integers([0, *sample_shape]))

    def slice(self, tensor: str, axis: int, start: int, stop: int) -> str:
        return self.add("Slice", tensor, *(self.integers([number]) for number in (start, stop, axis)))

    def broadcast(self, tensor: str, like: Value) -> str:
        """Repeats a tensor until it has that value's shape, for every sample."""
        count = self.slice(self.add("Shape", self.batch), 0, 0, 1)
        shape = self.add("Concat", count, self.integers(channels_first(like.shape[1:])), axis=0)
        return self.add("Expand", tensor, shape)

    def bind(self, value: Value, tensor: str) -> None:
        self._tensors[value] = tensor

    def tensor(self, value: Value) -> str:
        """An activation."""
        if value not in self._tensors:
            self._tensors[value] = self.broadcast(self.floats(np.moveaxis(self.constant(value), -1, 1)), value)
        return self._tensors[value]

    def constant(self, value: Value) -> Array:
        if value not in self.known:
            raise UserError(f"Layer '{self.label}' cannot be exported: it uses a value in a way that ONNX has not.")
        return self.known[value]

    def planes(self, value: Value) -> str:
        """An activation with four axes, as ONNX's sliding ops want even of a vector."""
        return self.tensor(value) if len(value.shape) == 4 else self.reshape(self.tensor(value), (value.channels, 1, 1))

    def bind_planes(self, value: Value, tensor: str) -> None:
        self.bind(value, tensor if len(value.shape) == 4 else self.add("Flatten", tensor))
