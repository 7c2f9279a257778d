"""A kernel's name and arguments, and their form in memory."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from singa.engine.arrays import Array
from singa.engine.graph.core import ITEM_BYTES, Value
from singa.engine.graph.strides import Run

TYPE_CODES = {dtype: code for code, dtype in enumerate(ITEM_BYTES)}


@dataclass(frozen=True)
class Inside:
    """The address of a byte within a value."""

    value: Value
    offset: int


Field: TypeAlias = "int | float | Value | Inside | Sequence[Field] | None"
"""One 8-byte member of a C struct: an Index, a double, or a pointer to a tensor, to more fields, or to nothing."""


def walk(runs: Sequence[Run], tensor: int) -> list[Field]:
    """The struct of walk.h, for one of the runs' tensors."""
    return [len(runs), [number for run in reversed(runs) for number in (run.size, run.strides[tensor])] or None]


@dataclass(frozen=True)
class Call:
    kernel: str
    fields: Sequence[Field]

    def words(self, address_of: Callable[[Value], int], base: int | None = None) -> Array:
        """The struct, followed by what it points to. `base` is where it will lie, if not in the array itself."""
        words: list[int] = []
        links: list[int] = []

        def append(fields: Sequence[Field]) -> None:
            start = len(words)
            words.extend(0 for _ in fields)
            for at, field in enumerate(fields, start):
                if isinstance(field, Sequence):
                    links.append(at)
                    words[at] = 8 * len(words)
                    append(field)
                else:
                    words[at] = _word(field, address_of)

        append(self.fields)
        array = np.array(words, np.int64)
        array[links] += array.ctypes.data if base is None else base
        return array


def _word(field: float | Value | Inside | None, address_of: Callable[[Value], int]) -> int:
    if isinstance(field, Value):
        return address_of(field)
    if isinstance(field, Inside):
        return address_of(field.value) + field.offset
    if isinstance(field, float):
        return int(struct.unpack("q", struct.pack("d", field))[0])
    return int(field or 0)
