"""Which of a table's columns are inputs, and which are targets. Tables and lists of photos share these rules."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from singa.datasets.examples import CellColumns, TargetColumn
from singa.datasets.sources.base import Request
from singa.datasets.sources.split_names import names_splits
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.roles import USABLE, role_of
from singa.datasets.tables.sheet import Column, Sheet
from singa.datasets.tables.text import loose
from singa.datasets.targets.tasks import kind_of_cells, read_cells
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.text import quoted

TARGET_KEY = ("data", "target")


def offered_columns(cells: Cells, request: Request, taken: Collection[Column]) -> CellColumns:
    """Those that the job names, or all but the `taken` and the ignored.

    They are sorted, so that their order in the file is no matter.
    """
    sheet, spec = cells.sheet, request.spec
    if request.known:
        return CellColumns(cells, {})
    unused = [*taken, *(sheet.column(name, ("data", "ignore")) for name in spec.ignore)]
    if spec.split_column and (group := sheet.column(spec.split_column, ("data", "split_by"))) and spec.inputs is None:
        unused += [group] * (cells.kind(group) != "date")  # No held-out group is one that the net has met.
    roles: dict[str, str] = {}
    for name, role in (spec.inputs or {}).items():
        column = sheet.column(name, ("data", "inputs", name))
        if role in USABLE and (column in unused or column.name in roles):
            raise UserError(f"Column {quoted(column.name)} has another use. Name it once.", ("data", "inputs", name))
        roles |= {column.name: role} if role in USABLE else {}
    if spec.inputs is None:
        roles = {column.name: role_of(cells, column) for column in sheet.columns if column not in unused}
    in_order = sorted(roles, key=lambda name: (loose(name), name))
    return CellColumns(cells, {name: roles[name] for name in in_order}, are_chosen=spec.inputs is not None)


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
