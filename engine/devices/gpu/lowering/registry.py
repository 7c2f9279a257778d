"""The table of lowerings. One gets the op, the node, and the recipe to which it adds its calls."""

from collections.abc import Callable
from typing import TypeVar

from singa.engine.graph.core import Op

Lowering = Callable[..., None]
LOWERINGS: dict[type[Op], Lowering] = {}

_Function = TypeVar("_Function", bound=Lowering)


def lowers(*ops: type[Op]) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        LOWERINGS.update(dict.fromkeys(ops, function))
        return function

    return register
