"""A net's named tensors: weights, and statistics such as batch norm's running mean."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from singa.engine.arrays import Array, Shape
from singa.engine.errors import KeyPath, UserError, suggest
from singa.engine.graph.core import Value
from singa.engine.nn.initializers import Blank, Initializer
from singa.engine.randomness import generator


@dataclass(frozen=True, eq=False)
class Parameter:
    name: str
    shape: Shape
    """In PyTorch's layout, as in a snapshot."""
    initializer: Initializer
    fans: tuple[int, int]
    value: Value
    """The float32 tensor that is updated."""
    working: Value
    """What the layer reads: `value`, or its 16-bit copy."""
    learned: bool
    """False for a statistic."""
    frozen: bool

    @property
    def trainable(self) -> bool:
        return self.learned and not self.frozen

    def initial(self, seed: int, inputs: Callable[[int], Array]) -> Array:
        blank = Blank(
            self.shape, *self.fans, generator(seed, "initial", self.name), inputs, self.value.filter_groups or 1
        )
        return np.asarray(self.initializer.fill(blank), np.float32)

    def to_engine(self, array: Array) -> Array:
        return (np.moveaxis(array, 1, -1) if self._is_rearranged else array).reshape(self.value.shape)

    def from_engine(self, array: Array) -> Array:
        """A view, so that the copying falls to the thread that writes the snapshot."""
        return (np.moveaxis(array, -1, 1) if self._is_rearranged else array).reshape(self.shape)

    @property
    def _is_rearranged(self) -> bool:
        return bool(self.value.filter_groups) and len(self.shape) > 2


def filter_shape(shape: Shape) -> Shape:
    """A convolution's weight (K, C, R, S) or (K, C, S), or a dense layer's (K, C), as (K, R, S, C)."""
    return (shape[0], *[1] * (4 - len(shape)), *shape[2:], shape[1])


def depths_from_end(parameters: Sequence[Parameter]) -> dict[Parameter, int]:
    """How many blocks come after each one's. Norms and biases outside a numbered block go with the block before."""
    places, block, count = {}, "", 0
    for parameter in parameters:
        numbered = re.match(r".*?(\.[0-9]+)+(?=\.)", parameter.name)
        own = numbered[0] if numbered else parameter.name.partition(".")[0] if len(parameter.shape) > 1 else block
        block, count = own, count + (own != block)
        places[parameter] = count
    return {parameter: count - place for parameter, place in places.items()}


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Shell-style patterns. One that names a layer or a block covers everything inside it."""
    return any(fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*") for pattern in patterns)


def unmatched(patterns: Sequence[str], names: Sequence[str], key: KeyPath) -> list[UserError]:
    """An error for each pattern that would have no effect."""
    layers = [name.rpartition(".")[0] for name in names]
    return [
        UserError(
            f"'{pattern}' matches no weight that it could apply to."
            + (suggest(pattern, [*layers, *names]) or " `singa check` lists the layers."),
            (*key, place),
        )
        for place, pattern in enumerate(patterns)
        if not any(matches(name, [pattern]) for name in names)
    ]
