"""Walking a tensor in another order than it is stored in, which is what broadcasts, permutations and products do."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from singa.engine.arrays import Shape


class Run(NamedTuple):
    """Neighbouring axes that every tensor of a walk crosses as one."""

    size: int
    strides: tuple[int, ...]
    """One for each tensor."""


def strides_of(stored: Shape, shape: Shape | None = None, rank: int = 0) -> Shape:
    """Of a row-major array of `stored`, padded to `rank` axes. Where `shape` has size 1 they are 0, and so repeat."""
    sizes = stored if shape is None else shape
    strides = (math.prod(stored[axis + 1 :]) * (size > 1) for axis, size in enumerate(sizes))
    return (*[0] * (rank - len(sizes)), *strides)


def runs_of(shape: Shape, *strides: Sequence[int]) -> list[Run]:
    """The fewest that walk `shape`, outermost first."""
    runs: list[Run] = []
    for size, *steps in zip(shape, *strides, strict=True):
        if size == 1:
            continue
        if runs and runs[-1].strides == tuple(size * step for step in steps):
            size *= runs.pop().size
        runs.append(Run(size, tuple(steps)))
    return runs
