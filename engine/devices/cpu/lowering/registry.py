"""The table of lowerings. One gets the op, the node and the target, and returns its calls."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from singa.engine.devices.cpu.calls import Call
from singa.engine.graph.core import Node, Op


@dataclass(frozen=True)
class Target:
    """What the choice of kernels depends on."""

    panel_width: int
    winograd: bool


Lowering = Callable[[Any, Node, Target], list[Call]]
LOWERINGS: dict[type[Op], Lowering] = {}

_Function = TypeVar("_Function", bound=Lowering)


def lowers(*ops: type[Op]) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        LOWERINGS.update(dict.fromkeys(ops, function))
        return function

    return register
