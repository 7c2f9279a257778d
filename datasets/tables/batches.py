"""A large table as Arrow's arrays, some thousand rows at a time."""

import csv
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from singa.datasets.tables.rows import LONGEST_CELL, Row, Rows
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.text import quoted

BLOCK_BYTES, _CELLS_A_BATCH = 2**22, 2**19


class Batch(NamedTuple):
    arrays: list[Any]
    """Each column's cells: text without nulls, or float64."""
    lines: Array


def row_batches(rows: Iterator[Row], width: int) -> Iterator[Batch]:
    while some := list(islice(rows, _CELLS_A_BATCH // width + 1)):
        columns = islice(zip(*(row.cells for row in some), strict=False), width)
        yield Batch([pa.array(cells, pa.string()) for cells in columns], np.array([row.line for row in some], np.int32))


def text_batches(
    rows: Rows, width: int, line: int, evened: Callable[[Iterable[Row]], Iterator[Row]]
) -> Iterator[Batch]:
    """From `line` on. Arrow cuts the blocks that have one whole row on each line, and `rows` any other."""
    with rows.stream() as file:
        for _ in range(line - 1):
            file.readline()
        while block := file.read(BLOCK_BYTES):
            block += _rest_of_line(file, rows.path, line)
            count = block.count(b"\n") + (not block.endswith(b"\n"))
            if arrays := _regular(block, rows.separator, width, count):
                yield _without_blanks(Batch(arrays, np.arange(line, line + count, dtype=np.int32)))
            else:
                lines = _whole_rows(block, file, rows.separator)
                count = len(lines)
                yield from row_batches(evened(rows.split(lines, rows.separator, line)), width)
            line += count


def _rest_of_line(file: IO[bytes], path: Path, line: int) -> bytes:
    if len(rest := file.readline(4 * LONGEST_CELL)) == 4 * LONGEST_CELL:
        raise UserError(
            f"{path} has a line of over {4 * LONGEST_CELL:,} bytes after line {line:,}, which is the limit."
        )
    return rest


def _regular(block: bytes, separator: str, width: int, count: int) -> list[Any] | None:
    # Arrow keeps a quote that follows a space, and does not mind one that stays open at the end.
    if b'"' in block and (
        b' "' in block.replace(b' ""', b"") or block[block.rfind(b"\n", 0, -1) + 1 :].count(b'"') % 2
    ):
        return None
    names = list(map(str, range(width)))
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(block) // 2 + 2**16),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in block),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
        if len(table) == count:
            return list(table.columns)
    return None


def _whole_rows(block: bytes, file: IO[bytes], separator: str) -> list[str]:
    """The block's lines, and any further ones that its last cell runs on to."""
    waiting, lines = deque(block.splitlines(keepends=True)), list[str]()

    def fed() -> Iterator[str]:
        while True:
            waiting.extend(() if waiting else file.readline(4 * LONGEST_CELL).splitlines(keepends=True))
            if not waiting:
                return
            lines.append(waiting.popleft().decode(errors="replace"))
            yield lines[-1]

    with suppress(csv.Error):  # It comes again when the lines are cut.
        for _ in csv.reader(fed(), delimiter=separator, skipinitialspace=True):
            if not waiting:
                break
    return lines


def _without_blanks(batch: Batch) -> Batch:
    is_blank = np.ones(len(batch.lines), bool)
    for cells in batch.arrays:
        is_blank &= np.asarray(
            pc.equal(pc.utf8_trim_whitespace(cells), "") if cells.type == pa.string() else cells.is_null()
        )
        if not is_blank.any():
            return batch
    return Batch([cells.filter(pa.array(~is_blank)) for cells in batch.arrays], batch.lines[~is_blank])


def typed_batches(path: Path, form: str) -> tuple[list[str], Callable[[], Iterator[Batch]]]:
    """Of a Parquet or Arrow file: its columns' names, and its rows, which count from 1."""
    import pyarrow.parquet

    def stored() -> Iterator[Any]:
        with _naming(path), path.open("rb") as file:
            reader = pyarrow.parquet.ParquetFile(file) if form == "parquet" else pa.ipc.open_file(file)
            schema = reader.schema_arrow if form == "parquet" else reader.schema
            yield _flat(schema.empty_table())
            if form == "parquet":
                batches = reader.iter_batches(_CELLS_A_BATCH // max(1, len(schema)) + 1)
            else:
                batches = map(reader.get_batch, range(reader.num_record_batches))
            yield from (_flat(pa.table(batch)) for batch in batches)

    def batches() -> Iterator[Batch]:
        line = 1
        for table in islice(stored(), 1, None):
            arrays = [_as_cells(cells, path, name) for name, cells in zip(names, table.columns, strict=True)]
            yield _without_blanks(Batch(arrays, np.arange(line, line + len(table), dtype=np.int32)))
            line += len(table)

    names: list[str] = next(stored()).column_names
    return names, batches


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is cut short or damaged ({str(error).strip()}). Copy or download it again.") from error


def _flat(table: Any) -> Any:
    """Without the row numbers that pandas adds."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])


def _as_cells(cells: Any, path: Path, name: str) -> Any:
    kind = cells.type
    try:
        if kind == pa.float64():
            return cells
        if pa.types.is_boolean(kind):
            cells = pc.if_else(cells, "True", "False")
        elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
            cells = pc.binary_join(cells.cast(pa.list_(pa.string())), ";")
        elif pa.types.is_timestamp(kind):
            return pc.replace_substring_regex(
                cells.cast(pa.timestamp(kind.unit)).cast(pa.string()), r"( 00:00:00)?(\.0+)?$", ""
            ).fill_null("")
        return cells.cast(pa.string()).fill_null("")
    except pa.ArrowException as error:
        raise UserError(
            f"{path}: column {quoted(name)} holds {kind}, which no cell can. Flatten or remove it."
        ) from error
