"""The list of a data set's files, in little more memory than their names take."""

import os
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from singa.datasets.examples import Answers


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

    paths: PathIndex
    answers: Answers | None

    def take(self, rows: list[int]) -> "Listing":
        answers = self.answers and Answers(self.answers.task, self.answers.names, self.answers.values[rows])
        return Listing(self.paths.take(rows), answers)
