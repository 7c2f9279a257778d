"""The table of lowerings. One gets the op, the node, and the recipe to which it adds its calls."""

from collections.abc import Callable
from typing import TypeVar

from singa.engine.graph.core import Op

Lowering = Callable[..., None]
LOWERINGS: dict[type[Op], Lowering] = {}

_Function = TypeVar("_Function", bound=Lowering)


def lowers(op: type[Op]) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        LOWERINGS[op] = function
        return function

    return register
