"""The list of a data set's files, in little more memory than their names take."""

import os
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from singa.datasets.examples import CellColumns, TargetColumn

PHOTO, LABEL = "photo", "label"
"""What an input and a target are called where no column names them."""


class PathIndex:
    """Paths from one root, end to end in one buffer. A list of `Path` objects would take ten times the room."""

    def __init__(self, root: Path, names: Iterable[str] = ()) -> None:
        self.root = root
        self._prefix = "" if root == Path() else str(root)
        self._bytes = bytearray()
        self._ends = array("q", [0])
        self.extend(names)

    def extend(self, names: Iterable[str]) -> None:
        for name in names:
            self._bytes += name.encode(errors="surrogatepass")
            self._ends.append(len(self._bytes))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> str:
        return os.path.join(self._prefix, self._name(index))  # noqa: PTH118

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def take(self, rows: Iterable[int]) -> "PathIndex":
        return PathIndex(self.root, map(self._name, rows))

    def _name(self, index: int) -> str:
        return self._bytes[self._ends[index] : self._ends[index + 1]].decode(errors="surrogatepass")


@dataclass(frozen=True)
class Listing:
    """One split's files, before any of them is opened."""

    photos: Mapping[str, PathIndex]
    """By input."""
    targets: Sequence[TargetColumn] = ()
    columns: CellColumns | None = None
    """A list's further columns."""

    @property
    def paths(self) -> PathIndex:
        return next(iter(self.photos.values()))

    def take(self, rows: Sequence[int]) -> "Listing":
        photos, places = {name: paths.take(rows) for name, paths in self.photos.items()}, np.array(rows, np.intp)
        return Listing(photos, [one.take(places) for one in self.targets], self.columns and self.columns.take(places))
