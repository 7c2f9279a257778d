"""Gathering Arrow's batches into columns, without a Python object for each cell."""

import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from singa.datasets.tables.batches import Batch
from singa.datasets.tables.columns import Column, NumberColumn
from singa.datasets.tables.numbers import LARGEST, NO_VALUE
from singa.datasets.tables.text import tidy, words
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.home import available_host_bytes

Batches = Callable[[], Iterable[Batch]]

_PROBED, _MANY = 2000, 200
_LEAST_FREE_BYTES = 2**28
_DECIMAL_POINT = re.compile(r"\.(?!\d{3}$)|^-?0\.")
_UNTIDY = r"^ | $|  |[^ -~]"


class PackedColumn(Column):
    """Its different texts stay in Arrow's memory until they are all wanted."""

    def __init__(self, name: str, packed: Any, codes: Array) -> None:
        self.name, self._packed, self.codes = name, packed, codes

    @cached_property
    def texts(self) -> list[str]:  # type: ignore[override]
        return list(self._packed.to_pylist())

    @property
    def distinct(self) -> int:
        return len(self._packed)

    def texts_at(self, places: Sequence[int]) -> list[str]:
        return list(self._packed.take(np.asarray(places, np.int64)).to_pylist())

    def holds(self, text: str) -> bool:
        return bool(pc.index(self._packed, text).as_py() >= 0)

    def _of_texts(self, places: Array, codes: Array) -> Column:
        return PackedColumn(self.name, self._packed.take(places), codes)

    def tidied(self) -> Column:
        return self.map(tidy) if pc.any(pc.match_substring_regex(self._packed, _UNTIDY)).as_py() else self


def _chunks(array: Any) -> list[Any]:
    return list(array.chunks) if isinstance(array, pa.ChunkedArray) else [array]


def _as_text(cells: Any) -> Any:
    return cells if cells.type == pa.string() else cells.cast(pa.string()).fill_null("")


def _encoded(cells: Any) -> list[Any]:
    return _chunks(_as_text(cells).dictionary_encode())


def _joined(name: str, chunks: list[Any]) -> PackedColumn:
    kind = pa.dictionary(pa.int32(), pa.large_string())
    whole = (
        chunks[0] if len(chunks) == 1 else pa.chunked_array([one.cast(kind) for one in chunks], kind).combine_chunks()
    )
    return PackedColumn(name, whole.dictionary, whole.indices.to_numpy())


def exact_column(names: Sequence[str], batches: Batches, place: int) -> PackedColumn:
    return _joined(names[place], [chunk for batch in batches() for chunk in _encoded(batch.arrays[place])])


class _Gathering:
    """A column that starts with many different plain numbers is kept as numbers, for as long as it has only those."""

    def __init__(self, name: str) -> None:
        self.name, self.parts = name, list[Any]()
        self.is_numeric: bool | None = None
        self.has_failed = self.shows_point = self._has_gaps = self._is_varied = False

    def add(self, cells: Any) -> None:
        if self.is_numeric is None:
            start = cells[:_PROBED]
            distinct, may_be_dates = len(start.unique()), "date" in words(self.name)
            self.is_numeric = distinct > _MANY and not may_be_dates and self._numbers(start) is not None
            self._is_varied = not self.is_numeric and 2 * distinct > len(start)
        if not self.is_numeric:
            self.parts += _chunks(_as_text(cells)) if self._is_varied else _encoded(cells)
        elif not self.has_failed and (numbers := self._numbers(cells)) is not None:
            self.parts.append(numbers)
        else:
            self.parts, self.has_failed = [], True

    def _numbers(self, cells: Any) -> Array | None:
        is_text = cells.type == pa.string()
        numbers = self._cast(cells) if is_text and not self._has_gaps else None if is_text else cells
        if numbers is None:
            self._has_gaps, cells = True, pc.ascii_trim_whitespace(cells)
            is_gap = pc.is_in(pc.ascii_lower(cells), pa.array(sorted(NO_VALUE)))
            numbers = self._cast(pc.if_else(is_gap, pa.scalar(None, pa.string()), cells))
        values = None if numbers is None else np.asarray(numbers, np.float64)
        return None if values is None or (np.abs(values) > LARGEST).any() else values

    def _cast(self, cells: Any) -> Any:
        """`None` for what may mean something else: a code such as 007, a number too long to hold, or 1.234."""
        with suppress(pa.ArrowInvalid):
            if not self.shows_point and not pc.any(pc.match_substring(cells, ".")).as_py():
                numbers = cells.cast(pa.int64()).cast(pa.float64())
                return numbers if pc.starts_with(cells, "0").equals(pc.equal(cells, "0")) else None
            numbers = cells.cast(pa.float64())
            if not self.shows_point:
                self.shows_point = any(map(_DECIMAL_POINT.search, cells.drop_null().to_pylist()))
            return numbers if self.shows_point else None
        return None

    def column(self, exact: Callable[[], PackedColumn]) -> Column:
        parts, self.parts = self.parts, []
        if self.is_numeric and not self.has_failed:
            return NumberColumn(self.name, np.concatenate(parts), self.shows_point, lambda: exact().tidied())
        if self._is_varied:  # Hashing each batch first would save nothing.
            parts = _chunks(pa.chunked_array(parts).cast(pa.large_string()).combine_chunks().dictionary_encode())
        return (exact() if self.has_failed else _joined(self.name, parts)).tidied()


def gathered(names: Sequence[str], batches: Batches) -> tuple[list[Column], Array]:
    """The tidied columns, and each row's line. A column whose type changes on the way is read once more."""
    columns, lines = list(map(_Gathering, names)), [np.zeros(0, np.int32)]
    with ThreadPoolExecutor(min(8, pa.cpu_count())) as pool:
        pending: Iterable[None] = ()
        for batch in batches():
            list(pending)
            pending = pool.map(_Gathering.add, columns, batch.arrays) if len(batch.lines) else ()
            lines.append(batch.lines)
            if len(lines) % 16 == 0 and available_host_bytes() < _LEAST_FREE_BYTES:
                raise UserError(
                    f"The table does not fit in memory beyond line {batch.lines[0]:,}. Use fewer rows or columns."
                )
        list(pending)
    exact = partial(exact_column, names, batches)
    finished = [column.column(partial(exact, place)) for place, column in enumerate(columns)]
    pa.default_memory_pool().release_unused()
    return finished, np.concatenate(lines)
