"""Tables in memory, of pandas, Arrow or Polars or of plain Python, without importing any of those."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from singa.datasets.tables.columns import Column, NumberColumn
from singa.datasets.tables.numbers import LARGEST
from singa.datasets.tables.records import cell_text
from singa.datasets.tables.sheet import Sheet
from singa.datasets.tables.text import loose, tidy
from singa.engine.errors import UserError
from singa.engine.text import quoted

Cells = dict[str, list[Any]]

NAME = "table"
"""What messages call it. Its rows count from 0."""
_ABSENT = ("nan", "<NA>", "NaT")


def is_frame(given: object) -> bool:
    return has_fields(given) or any(hasattr(type(given), name) for name in ("itertuples", "to_pydict", "iter_rows"))


def has_fields(given: object) -> bool:
    return isinstance(given, np.ndarray) and bool(given.dtype.names)


def has_named_columns(given: Any) -> bool:
    """pandas numbers the columns of a plain array."""
    return is_frame(given) and not (hasattr(given, "iloc") and all(isinstance(name, int) for name in given.columns))


def is_rows(given: Any, columns: Collection[str] = ()) -> bool:
    """A list of mappings; or a pandas row, which is known by naming one of `columns`."""
    if isinstance(given, list | tuple):
        return bool(given) and all(isinstance(row, Mapping) or hasattr(row, "iloc") for row in given)
    return hasattr(given, "iloc") and any(name in given.index for name in columns)


def cells_of(given: Any) -> Cells:
    """By column, from a frame, a mapping of columns, one row as a mapping, or a list of such rows."""
    named: list[tuple[Any, list[Any]]]
    if hasattr(type(given), "itertuples") and len(given := with_named_index(given)) == 1:
        # One row is far quicker to take as such, but would make floats of whole numbers.
        row = given.iloc[0].to_numpy()
        row = row if row.dtype == object else given.to_numpy(object)[0]
        named = [(name, [cell]) for name, cell in zip(given.columns.tolist(), row.tolist(), strict=True)]
    elif hasattr(given, "column_names"):
        named = list(zip(given.column_names, map(_values, given.columns), strict=True))
    elif hasattr(type(given), "iter_rows") or has_fields(given):
        named = [(name, _values(given[name])) for name in getattr(given, "columns", None) or given.dtype.names]
    elif not hasattr(given, "items"):
        rows = [dict(row.items()) for row in given]
        named = [(name, [row.get(name) for row in rows]) for name in {name: None for row in rows for name in row}]
    elif all(_is_column(one) for _, one in given.items()):
        named = [(name, _values(one)) for name, one in given.items()]
    else:
        named = [(name, [one]) for name, one in given.items()]
    cells = {str(name): values for name, values in named}
    if len(cells) < len(named):
        names = [str(name) for name, _ in named]
        raise UserError(f"Two columns of the table are called {quoted(max(names, key=names.count))}. Rename one.")
    if len(sizes := {len(values): name for name, values in cells.items()}) > 1:
        found = " and ".join(f"{quoted(name)} has {size:,}" for size, name in list(sizes.items())[:2])
        raise UserError(f"The columns must have as many rows, but {found}.")
    return cells


def as_frame(given: Any) -> Any:
    """A pandas column as a table, with its index."""
    return given.to_frame() if hasattr(given, "to_frame") and hasattr(given, "iloc") else given


def with_named_index(frame: Any) -> Any:
    """A pandas index that has a name, or holds times, is a column."""
    index = frame.index
    if index.name is None and index.nlevels == 1:
        return frame.reset_index(names="time") if index.dtype.kind == "M" and "time" not in frame.columns else frame
    return frame.reset_index([name for name in index.names if name is not None and name not in frame.columns])


def _is_column(value: object) -> bool:
    return (isinstance(value, Collection) and not isinstance(value, str | bytes)) or hasattr(value, "to_list")


def _values(column: Any) -> list[Any]:
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        column = column.astype("datetime64[us]")
    names = ("to_pylist", "to_list", "tolist", *["values"] * isinstance(column, Mapping))
    values = list(next((getattr(column, name)() for name in names if hasattr(column, name)), column))
    # Widened, 16.9 would be 16.899999618530273, and its row would fall into another split.
    is_single = str(getattr(column, "dtype", getattr(column, "type", ""))).lower() in ("float32", "float")
    return [float(str(np.float32(one))) if isinstance(one, float) else one for one in values] if is_single else values


def text_of(value: Any) -> str:
    """As a CSV would have it."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple | np.ndarray):
        return ";".join(map(text_of, value))
    text = value.decode(errors="replace") if isinstance(value, bytes) else cell_text(value)
    return "" if text in _ABSENT else text


def sheet_of(cells: Cells, wanted: Collection[str]) -> Sheet:
    """Of the wanted columns; or of all where some are lacking, for the message."""
    loosely = set(map(loose, wanted))
    used = [name for name in cells if loose(name) in loosely]
    columns = [_column(tidy(name), cells[name]) for name in (used if 0 < len(loosely) <= len(used) else cells)]
    return Sheet(Path(NAME), "", columns, np.arange(len(next(iter(cells.values()), ()))))


def _column(name: str, values: Sequence[Any]) -> Column:
    if all(type(value) is float for value in values):
        numbers = np.array(values, float)
        if not (np.abs(numbers) > LARGEST).any():
            return NumberColumn(name, numbers, False, partial(_of_texts, name, values))
    return _of_texts(name, values)


def _of_texts(name: str, values: Sequence[Any]) -> Column:
    places: dict[str, int] = {}
    codes = np.array([places.setdefault(text_of(value), len(places)) for value in values], np.int32)
    return Column(name, list(places), codes).map(tidy)
