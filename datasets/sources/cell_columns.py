"""Which of a table's columns are inputs, and which are targets. Tables and lists of photos share these rules."""

import logging
from collections.abc import Callable, Collection, Sequence

import numpy as np

from singa.datasets.examples import CellColumns, TargetColumn, Texts
from singa.datasets.sources.base import Request
from singa.datasets.sources.split_names import names_splits
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.columns import Column
from singa.datasets.tables.roles import FREE_TEXT, USABLE, role_of, word_count
from singa.datasets.tables.sheet import Sheet
from singa.datasets.tables.text import loose
from singa.datasets.targets.tasks import kind_of_cells, read_cells
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.text import every, quoted

logger = logging.getLogger(__name__)

TARGET_KEY = ("data", "target")


def offered_columns(cells: Cells, request: Request, taken: Collection[Column]) -> CellColumns:
    """Those that the job names, or all but the `taken` and the ignored.

    They are sorted, so that their order in the file is no matter.
    """
    sheet, spec = cells.sheet, request.spec
    if request.known:
        return CellColumns(cells, {}, is_for_format_1=request.is_for_format_1)
    unused = [*taken, *(sheet.column(name, ("data", "ignore")) for name in spec.ignore)]
    if spec.split_column and (group := sheet.column(spec.split_column, ("data", "split_by"))) and spec.inputs is None:
        unused += [group] * (cells.kind(group) != "date")  # No held-out group is one that the net has met.
    roles: dict[str, str] = {}
    for name, role in (spec.inputs or {}).items():
        column = sheet.column(name, ("data", "inputs", name))
        if role in ("tokens", "sequence"):
            raise UserError(f"A table has no `{role}`, which is for an .npz. Use `text`.", ("data", "inputs", name))
        if role in USABLE and (column in unused or column.name in roles):
            raise UserError(f"Column {quoted(column.name)} has another use. Name it once.", ("data", "inputs", name))
        roles |= {column.name: role} if role in USABLE else {}
    if spec.inputs is None:
        roles = {column.name: role_of(cells, column) for column in sheet.columns if column not in unused}
    in_order = sorted(roles, key=lambda name: (loose(name), name))
    roles, are_chosen = {name: roles[name] for name in in_order}, spec.inputs is not None
    return CellColumns(cells, roles, are_chosen, is_for_format_1=request.is_for_format_1)


def offered_text(cells: Cells, request: Request, taken: Collection[Column]) -> Texts:
    """The columns that the net or the job names, else those of free text, with a line for each in a sample's text."""
    sheet, spec, tokens = cells.sheet, request.spec, request.known and request.known.tokens
    if names := tokens.columns if tokens else spec.text_names:
        columns = [sheet.column(name, () if tokens else ("data", "inputs", name)) for name in names]
    elif spec.inputs and not tokens:
        raise UserError("The net reads text. Give one of these columns the role `text`.", ("data", "inputs"))
    else:
        unused = [*taken, *map(sheet.find, [*spec.ignore, *filter(None, [spec.split_column])])]
        offered = [one for one in sheet.columns if one not in unused and cells.kind(one) is None]
        columns = [one for one in offered if role_of(cells, one) == FREE_TEXT] or offered
        if not columns:
            raise UserError(f"{sheet.path} has no column of text. Name one in data.inputs, as `NAME: text`.")
        longest = max(columns, key=mean_words)
        columns = (
            [longest] if columns is offered else sorted(columns, key=lambda one: (mean_words(one), loose(one.name)))
        )
        logger.info("%s: the text is in %s.", sheet.path, every([one.name for one in columns]))
    if used := [one.name for one in columns if one in taken]:
        raise UserError(f"Column {quoted(used[0])} has another use. Name it once.", ("data", "inputs"))
    rows = zip(*(one.cells() for one in columns), strict=True)
    texts = ["\n".join(filter(None, row)) for row in rows]
    return Texts(columns[0].name if len(columns) == 1 else "text", texts, [one.name for one in columns])


def mean_words(column: Column) -> float:
    return float(
        np.mean(list(map(word_count, column.texts_at(range(0, column.distinct, column.distinct // 10_000 + 1)))))
    )


def split_column(sheet: Sheet, request: Request) -> Column | None:
    """The one that says to which split each row belongs, unless the job or the net has another use for it."""
    spec = request.spec
    names = [*spec.target_names, *(spec.inputs or ()), *spec.ignore]
    names += [name for one in (request.known.inputs if request.known else ()) for name in one.column_names]
    used = list(map(sheet.find, names))
    return next((column for column in sheet.columns if column not in used and names_splits(column)), None)


def target_columns(
    cells: Cells, columns: Sequence[Column], request: Request, most_classes: Callable[[Column], int]
) -> tuple[list[TargetColumn], Array]:
    """The targets of all rows, and a mask of the rows that have none."""
    targets, gaps = [], []
    for place, column in enumerate(columns):
        wanted = request.wanted(place)
        kind = kind_of_cells(cells, column, wanted, most_classes(column))
        gaps.append(kind.lacking(cells, column, wanted))
        if gaps[-1].all():
            raise UserError(f"{cells.sheet.path}: no row has a value in column {quoted(column.name)}.", TARGET_KEY)
        targets.append(read_cells(kind, cells, column, wanted, gaps[-1]))
    return targets, np.logical_and.reduce(gaps)
