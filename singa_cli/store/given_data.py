"""Data that a program passed in memory, as a file. A run needs one to be resumed, evaluated or shared among workers."""

import csv
import hashlib
import io
import os
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import numpy as np

from singa.datasets.pipeline.in_memory import as_array
from singa.datasets.sources.choice import PICTURE_ENDINGS
from singa.datasets.tables import frames
from singa.engine.errors import UserError
from singa.engine.files import replacing
from singa.engine.text import quoted

_MANY_CELLS = 200_000
_ARRAY_NAME = re.compile(
    r"((train|val|valid|validation|test)_)?[xy](_(train|val|valid|validation|test))?", re.IGNORECASE
)


def _with_targets(data: Any) -> tuple[Any, list[str]]:
    """A pair (x, y) as arrays; or if x has named columns, as one table, with the names of y's columns."""
    if isinstance(data, tuple) and len(data) == 2:
        data = {"x": data[0], "y": data[1]}
    if not (isinstance(data, Mapping) and data.keys() == {"x", "y"} and frames.has_named_columns(data["x"])):
        is_array = isinstance(data, np.ndarray) and not frames.has_fields(data)
        return {"x": data} if is_array else frames.as_frame(data), []
    inputs, y = frames.cells_of(data["x"]), data["y"]
    if frames.is_frame(y):
        targets = {
            name: cells
            for name, cells in frames.cells_of(y).items()
            if name in map(str, getattr(y, "column_names", y.columns))
        }
    else:
        columns = y.T if getattr(y, "ndim", 1) == 2 else [y]
        names = (
            [f"y{place}" for place in range(len(columns))] if len(columns) > 1 else [getattr(y, "name", None) or "y"]
        )
        targets = frames.cells_of(dict(zip(names, columns, strict=True)))
    if shared := inputs.keys() & targets.keys():
        raise UserError(f"{quoted(min(shared))} is a column of both x and y. Drop it from x.")
    return frames.cells_of(inputs | targets), list(targets)


def store_data(data: Any, folder: Path) -> tuple[Path, bool, list[str]]:
    """The file, which is named after its content; whether it is new; and the target columns that a pair names."""
    data, targets = _with_targets(data)
    if not (frames.is_frame(data) or frames.is_rows(data) or isinstance(data, Mapping)):
        raise UserError(
            f"`data` takes a table, a mapping of names to arrays, or a pair (x, y), not a {type(data).__name__}."
        )
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{uuid4().hex}"
    try:
        with replacing(draft) as file:
            ending = _write_arrays(data, file) if _holds_arrays(data) and not targets else _write_table(data, file)
        with draft.open("rb") as stored:
            path = folder / f"data-{hashlib.file_digest(stored, 'sha256').hexdigest()[:16]}{ending}"
        is_new = not path.exists()
        return draft.replace(path), is_new, targets
    finally:
        draft.unlink(missing_ok=True)


def _holds_arrays(data: Any) -> bool:
    return (
        isinstance(data, Mapping)
        and bool(data)
        and (
            all(_ARRAY_NAME.fullmatch(str(name)) for name in data)
            or any(getattr(one, "ndim", 1) > 1 for one in data.values())
        )
    )


def _write_arrays(arrays: Mapping[str, Any], file: BinaryIO) -> str:
    """`numpy.savez` stamps each entry with the time, so the same arrays would get another name."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, given in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, as_array(name, given), allow_pickle=False)
    return ".npz"


def _write_table(table: Any, file: BinaryIO) -> str:
    if hasattr(table, "columns") and len(table) * len(table.columns) > _MANY_CELLS and not _lists_photos(table[:1]):
        with suppress(ImportError, TypeError, ValueError):  # Arrow is an extra, and refuses a column of mixed types.
            import pyarrow.parquet

            is_pandas = hasattr(table, "itertuples")
            typed = (
                pyarrow.Table.from_pandas(frames.with_named_index(table), preserve_index=False)
                if is_pandas
                else pyarrow.table(table)
            )
            pyarrow.parquet.write_table(typed, file)
            return ".parquet"
    write_csv(frames.cells_of(table), file)
    return ".csv"


def _is_photo(cell: object) -> bool:
    return isinstance(cell, str | Path) and str(cell).lower().endswith(PICTURE_ENDINGS) and os.path.isfile(cell)  # noqa: PTH113


def _lists_photos(table: Any) -> bool:
    return any(_is_photo(cell) for cells in frames.cells_of(table).values() for cell in cells)


def write_csv(cells: frames.Cells, file: BinaryIO) -> None:
    """A list's photos are sought from its own folder, so their paths are made absolute."""
    if not any(cells.values()):
        raise UserError("The table has no rows.")
    columns = [
        (str(Path(text).absolute()) if text else "" for text in map(frames.text_of, own))
        if any(map(_is_photo, own[:20]))
        else map(frames.text_of, own)
        for own in cells.values()
    ]
    text = io.TextIOWrapper(file, "utf-8", "replace", newline="")
    csv.writer(text).writerows(chain([list(cells)], zip(*columns, strict=True)))
    text.detach()
