"""The table of NumPy kernels. One gets the op, the node and the input arrays, and returns fresh outputs."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from singa.engine.graph.core import Op

Kernel = Callable[..., Sequence[Any]]
KERNELS: dict[type[Op], Kernel] = {}

_Function = TypeVar("_Function", bound=Kernel)


def kernel(op: type[Op]) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        KERNELS[op] = function
        return function

    return register
