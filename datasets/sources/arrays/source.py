"""Samples and targets from the arrays of an `.npz`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from singa.datasets.examples import CellColumns, Examples, InputColumn, SplitName, Wanted, Where
from singa.datasets.sources.arrays.archive import Archive, open_archive
from singa.datasets.sources.arrays.columns import ArrayColumn, as_samples, as_sheet, refuse_non_finite
from singa.datasets.sources.base import Request, Source, Splits
from singa.datasets.tables.roles import CATEGORY, DATE
from singa.datasets.targets.tasks import read_array
from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.text import listing

SUFFIXES: dict[SplitName, tuple[str, ...]] = {
    "train": ("", "_train"),
    "validation": ("_val", "_valid", "_validation"),
    "test": ("_test",),
}


class Arrays(Source, type="arrays"):
    """NumPy's archive, with the arrays `x` and `y`, or those that the job names."""

    noun = "an .npz"
    keys = ("target", "inputs", "layout")

    @classmethod
    def recognises(cls, path: Path, start: bytes | None, request: Request) -> bool:
        return path.suffix.lower() == ".npz" or start == b"PK\x03\x04"

    def read(self, request: Request) -> Splits:
        with open_archive(self.path) as archive:
            reader = _Reader(self.path, archive, request)
            found = {split: reader.examples(split, names) for split, names in reader.splits().items()}
        return {split: examples for split, examples in found.items() if examples}


class _Reader:
    """The other splits are read in the way that the first one was."""

    def __init__(self, path: Path, archive: Archive, request: Request) -> None:
        self._path, self._archive, self._request, spec = path, archive, request, request.spec
        self._roles: dict[str, str | None] = {**spec.inputs} if spec.inputs else {"x": None}
        self._targets = (spec.target_names or ["y"]) if request.needs_targets else []
        # Data for a net that exists may use the plain names instead of those that it was trained with.
        held = {name.lower() for name in archive.names}
        if request.known and len(self._roles) == 1 and held.isdisjoint(_spellings(*self._roles)):
            self._roles = {"x": None}
        if request.known and len(self._targets) == 1 and held.isdisjoint(_spellings(*self._targets)):
            self._targets = ["y"]
        self._wanted = [request.wanted(place) for place in range(len(self._targets))]
        self._shapes: dict[str, Shape] = {}

    def splits(self) -> dict[SplitName, dict[str, str]]:
        """For each split, the array of each input and target."""
        path, names, first = self._path, self._archive.names, next(iter(self._roles))
        by_lower_case = {name.lower(): name for name in names}
        splits: dict[SplitName, dict[str, str]] = {}
        for split, suffixes in SUFFIXES.items():
            present = [suffix for suffix in suffixes if first.lower() + suffix in by_lower_case]
            if len(present) > 1:
                raise UserError(f"{path} holds both '{first}{present[0]}' and '{first}{present[1]}'. Keep one of them.")
            for suffix in present:
                for name in (*self._roles, *self._targets):
                    if name.lower() + suffix not in by_lower_case:
                        role = "with the targets" if name in self._targets else "for that input"
                        raise UserError(f"{path} holds no '{name}{suffix}' {role}, only {listing(names)}.")
                splits[split] = {name: by_lower_case[name.lower() + suffix] for name in (*self._roles, *self._targets)}
        if not splits and len(names) == len(self._roles) == 1 and not self._targets:
            return {"train": {first: names[0]}}
        if not splits:
            raise UserError(
                f"{path} holds no array '{first}', only {listing(names) or 'other files'}. "
                f"Write it with numpy.savez(FILE, {first}=samples, y=targets), or name its arrays in data.inputs."
            )
        return splits

    def examples(self, split: SplitName, stored: dict[str, str]) -> Examples | None:
        first = stored[next(iter(self._roles))]
        place = str(self._path) if split == "train" else f"{self._path}:{first}"

        def where(index: int) -> str:
            return f"{place}:{index}"

        arrays = {name: self._archive.read(stored[name]) for name in self._roles}
        count = len(np.atleast_1d(next(iter(arrays.values()))))
        for name, array in arrays.items():
            if array.ndim and len(array) != count:
                raise UserError(f"{self._path}: {stored[name]!r} has {len(array)} samples, and {first!r} has {count}.")
        if not count:
            return None
        inputs, targets = self._inputs(arrays, stored, where), []
        for index, (name, wanted) in enumerate(zip(self._targets, self._wanted, strict=True)):
            array = self._target_array(stored[name], count)
            targets.append(read_array(name, array, where, wanted, may_lack=len(self._targets) > 1))
            self._wanted[index] = Wanted(targets[-1].task, wanted.outputs or targets[-1].outputs)
        checksums = [inputs[0].digest(), *(self._archive.checksum(stored[name]) for name in self._targets)]
        return Examples(count, where, inputs, targets, "+".join(checksums))

    def _inputs(self, arrays: dict[str, Array], stored: dict[str, str], where: Where) -> Sequence[InputColumn]:
        roles, request = self._roles, self._request
        in_cells = {name: role for name, role in roles.items() if role in (CATEGORY, DATE)}
        names = sorted((name for name in roles if name not in in_cells), key=lambda name: roles[name] != "picture")
        columns: list[InputColumn] = []
        for place, name in enumerate(names):
            label, known = f"{self._path}: {stored[name]!r}", request.sample_input(place)
            layout = "auto" if roles[name] == "number" else request.spec.layout
            array = as_samples(
                arrays.pop(name), label, layout, self._shapes.get(name) or (known.stored_shape if known else None)
            )
            if roles[name] not in (None, "picture" if array.ndim == 4 else "number"):
                forms = "(N, H, W), (N, C, H, W) or (N, H, W, C)" if array.ndim == 2 else "(N,) or (N, features)"
                raise UserError(f"{label} is no {roles[name]}, which has the shape {forms}.", ("data", "inputs", name))
            refuse_non_finite(array, where)
            self._shapes[name] = array.shape[1:]
            columns.append(ArrayColumn(name, array, self._archive.checksum(stored[name])))
        if in_cells:
            columns.append(CellColumns(request.cells(as_sheet(self._path, arrays)), in_cells, are_chosen=True))
        return columns

    def _target_array(self, name: str, count: int) -> Array:
        path, targets = self._path, self._archive.read(name)
        if targets.dtype.kind not in "biufUS":
            raise UserError(f"{path}: {name!r} holds {targets.dtype.name}, but targets must be real numbers or text.")
        if targets.ndim not in (1, 2) or len(targets) != count or not targets.size:
            raise UserError(
                f"{path}: {name!r} has the shape {targets.shape}, but {count} samples need ({count},) or ({count}, K)."
            )
        return targets.astype(np.uint8) if targets.dtype == bool else targets


def _spellings(name: str) -> list[str]:
    return [name.lower() + suffix for suffixes in SUFFIXES.values() for suffix in suffixes]
