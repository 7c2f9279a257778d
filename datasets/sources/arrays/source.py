"""Samples and targets from the arrays of an `.npz`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from singa.datasets.examples import CellColumns, Examples, InputColumn, SplitName, Wanted, Where
from singa.datasets.sources.arrays.archive import Archive, open_archive
from singa.datasets.sources.arrays.columns import (
    ArrayColumn,
    as_samples,
    as_series,
    as_sheet,
    as_tokens,
    refuse_non_finite,
)
from singa.datasets.sources.base import Request, Source, Splits
from singa.datasets.tables.files import holds_workbook
from singa.datasets.tables.roles import CATEGORY, DATE
from singa.datasets.targets.tasks import read_array
from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.text import listing

SPLIT_WORDS: dict[SplitName, tuple[str, ...]] = {
    "train": ("", "train"),
    "validation": ("val", "valid", "validation"),
    "test": ("test",),
}
_OTHER_NAMES = {"x": ("images", "features", "inputs", "data"), "y": ("labels", "label", "targets", "target")}


class Held:
    """Arrays in memory, in the place of an archive."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.names, self.read = list(arrays), arrays.__getitem__

    def checksum(self, name: str) -> str:
        return ""


class Arrays(Source, type="arrays"):
    """NumPy's archive, with the arrays `x` and `y`, or those that the job names."""

    noun = "an .npz"
    keys = ("target", "inputs", "layout", "split_by", "length")

    @classmethod
    def recognises(cls, path: Path, start: bytes | None, request: Request) -> bool:
        return (path.suffix.lower() == ".npz" or start == b"PK\x03\x04") and (
            path.suffix.lower() == ".npz" or not holds_workbook(path)
        )

    def read(self, request: Request) -> Splits:
        with open_archive(self.path) as archive:
            return self.splits_of(archive, request)

    def splits_of(self, archive: Archive | Held, request: Request) -> Splits:
        reader = _Reader(self.path, archive, request)
        found = {split: reader.examples(split, names) for split, names in reader.splits().items()}
        return {split: examples for split, examples in found.items() if examples}


class _Reader:
    """The other splits are read in the way that the first one was."""

    def __init__(self, path: Path, archive: Archive | Held, request: Request) -> None:
        self._path, self._archive, self._request, spec = path, archive, request, request.spec
        self._roles: dict[str, str | None] = {**spec.inputs} if spec.inputs else {"x": None}
        self._targets = (spec.target_names or ["y"]) if request.needs_targets else []
        self._held = {name.lower(): name for name in archive.names}
        # Data for a net that exists may use the plain names instead of those that it was trained with.
        if request.known and len(self._roles) == 1 and not self._holds(*self._roles):
            self._roles = {"x": None}
        if request.known and len(self._targets) == 1 and not self._holds(*self._targets):
            self._targets = ["y"]
        if request.wants_text and list(self._roles.values()) == [None]:
            self._roles = dict.fromkeys(self._roles, "tokens")
        self._group = [spec.split_column] if spec.split_column and request.needs_targets else []
        self._wanted = [request.wanted(place) for place in range(len(self._targets))]
        self._shapes: dict[str, Shape] = {}

    def _holds(self, name: str) -> bool:
        return any(self._array_name(name, split) for split in SPLIT_WORDS)

    def _array_name(self, name: str, split: SplitName) -> str | None:
        """Such as x_val, or val_images."""
        for stem in (name.lower(), *_OTHER_NAMES.get(name, ())):
            forms = (form.strip("_") for word in SPLIT_WORDS[split] for form in (f"{stem}_{word}", f"{word}_{stem}"))
            present = [self._held[form] for form in dict.fromkeys(forms) if form in self._held]
            if len(present) > 1:
                raise UserError(f"{self._path} holds both {present[0]!r} and {present[1]!r}. Keep one of them.")
            if present:
                return present[0]
        return None

    def splits(self) -> dict[SplitName, dict[str, str]]:
        """For each split, the array of each input and target."""
        path, names, first = self._path, self._archive.names, next(iter(self._roles))
        splits: dict[SplitName, dict[str, str]] = {}
        for split in (split for split in SPLIT_WORDS if self._array_name(first, split)):
            splits[split] = {}
            for name in (*self._roles, *self._targets, *self._group):
                if stored := self._array_name(name, split):
                    splits[split][name] = stored
                elif name not in self._group or (split == "train" and not self._request.known):
                    wanted = name + f"_{SPLIT_WORDS[split][0]}" * (split != "train")
                    role = "with the targets" if name in self._targets else "for the job to read"
                    raise UserError(f"{path} holds no {wanted!r} {role}, only {listing(names)}.")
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
        groups = {name: self._archive.read(stored[name]) for name in self._group if name in stored}
        cells = self._request.cells(as_sheet(self._path, groups)) if groups else None
        if cells and len(cells.sheet) != count:
            raise UserError(f"{self._path}: {self._group[0]!r} needs one value for each of the {count:,} samples.")
        checksums += [self._archive.checksum(stored[name]) for name in groups]
        return Examples(count, where, inputs, targets, "+".join(checksums), cells)

    def _inputs(self, arrays: dict[str, Array], stored: dict[str, str], where: Where) -> Sequence[InputColumn]:
        roles, request = self._roles, self._request
        in_cells = {name: role for name, role in roles.items() if role in (CATEGORY, DATE)}
        names = sorted((name for name in roles if name not in in_cells), key=lambda name: roles[name] != "picture")
        token_names = [name for name in names if roles[name] in ("tokens", "text")]
        if len(token_names) > 1:
            raise UserError(f"A net reads one input of tokens, not {listing(token_names)}.", ("data", "inputs"))
        columns: list[InputColumn] = [
            as_tokens(name, arrays.pop(name), f"{self._path}: {stored[name]!r}", self._archive.checksum(stored[name]))
            for name in token_names
        ]
        for place, name in enumerate(name for name in names if name not in token_names):
            label, known = f"{self._path}: {stored[name]!r}", request.sample_input(place)
            layout = "auto" if roles[name] == "number" else request.spec.layout
            expected, array = self._shapes.get(name) or (known.stored_shape if known else None), arrays.pop(name)
            role = (
                "sequence" if len(expected or ()) == 2 or (roles[name] == "number" and array.ndim == 3) else roles[name]
            )
            array = as_series(array, label) if role == "sequence" else as_samples(array, label, layout, expected)
            if role not in (None, "sequence", "picture" if array.ndim == 4 else "number"):
                forms = "(N, H, W), (N, C, H, W) or (N, H, W, C)" if array.ndim == 2 else "(N,) or (N, features)"
                raise UserError(f"{label} is no {role}, which has the shape {forms}.", ("data", "inputs", name))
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
