"""A table's rows as samples."""

import logging
from pathlib import Path

import numpy as np

from singa.datasets.examples import CellColumns, Examples, TargetColumn
from singa.datasets.sources.base import TABLE_ENDINGS, Request, Source, Splits
from singa.datasets.sources.cell_columns import TARGET_KEY, offered_columns, split_column, target_columns
from singa.datasets.sources.split_names import names_splits, rows_by_split
from singa.datasets.spec import DataSpec
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.numbers import has_no_value
from singa.datasets.tables.roles import CATEGORY, FEW_VALUES, NUMBER, role_of
from singa.datasets.tables.sheet import Column, Sheet, read_sheet
from singa.datasets.tables.text import loose
from singa.engine.errors import UserError
from singa.engine.text import counted, every, quoted

logger = logging.getLogger(__name__)

# The likeliest first.
_TARGET_NAMES = ("target", "label", "labels", "class", "outcome", "diagnosis", "species", "survived", "churn", "price")


class Table(Source, type="table"):
    """A CSV or TSV with a header."""

    noun = "a table"
    keys = ("target", "inputs", "ignore", "decimal_mark", "date_order", "encoding", "split_by")

    @classmethod
    def recognises(cls, path: Path, start: bytes | None, request: Request) -> bool:
        return path.suffix.lower() in TABLE_ENDINGS

    def read(self, request: Request) -> Splits:
        cells, known = request.cells(read_sheet(self.path, request.encoding(self.path))), request.known
        if known and not known.inputs_from(CellColumns):
            raise UserError("This net was not trained on a table, so it cannot read one.")
        targets: list[TargetColumn] = []
        if request.needs_targets:
            cells, targets = _with_targets(cells, request)
        elif known:
            _warn_of_empty_rows(cells.sheet, [name for one in known.inputs for name in one.column_names])
        sheet = cells.sheet
        splits = (
            split_column(sheet, request)
            if targets and not (known and known.split and known.split.is_format_1)
            else None
        )
        inputs = offered_columns(
            cells, request, [*(sheet.column(one.name) for one in targets), *filter(None, [splits])]
        )
        if splits is None:
            return {"train": _examples(inputs, targets)}
        if not known:
            logger.info(
                "%s: column %s decides the split. To learn from it, name it in data.inputs.",
                sheet.path,
                quoted(splits.name),
            )
        parts = rows_by_split(sheet, splits).items()
        return {split: _examples(inputs.take(rows), [one.take(rows) for one in targets]) for split, rows in parts}

    def guess_target(self, spec: DataSpec) -> tuple[str, str]:
        """A column with a telling name, else the last that can be predicted."""
        path, cells = self.path, Request(spec).cells(read_sheet(self.path, Request(spec).encoding(self.path)))
        ignored = [cells.sheet.find(name) for name in spec.ignore]
        offered = [column for column in cells.sheet.columns if column not in ignored and not names_splits(column)]
        candidates = [column.name for column in offered if role_of(cells, column) in (NUMBER, CATEGORY)]
        if not candidates:
            names = every([column.name for column in cells.sheet.columns])
            raise UserError(f"No column of {path} looks like one to predict. Choose one with --target: {names}.")
        named = [name for wanted in _TARGET_NAMES for name in candidates if loose(name) == wanted]
        target, reason = (named[0], "by its name") if named else (candidates[-1], "as the last that can be predicted")
        others = every([name for name in candidates if name != target])
        advice = f" --target chooses another: {others}." if len(candidates) > 1 else ""
        return target, f"Column {quoted(target)} is the target, {reason}.{advice}"


def _examples(inputs: CellColumns, targets: list[TargetColumn]) -> Examples:
    cells, sheet = inputs.cells, inputs.cells.sheet

    def where(index: int) -> str:
        return f"{sheet.path}:{sheet.lines[index]}"

    return Examples(len(sheet), where, [inputs], targets, inputs.digest(), cells)


def _with_targets(cells: Cells, request: Request) -> tuple[Cells, list[TargetColumn]]:
    """The rows that have a target, and those targets."""
    sheet = cells.sheet
    names = [target.name for target in request.known.targets] if request.known else request.spec.target_names
    if not names:
        offered = every([column.name for column in sheet.columns])
        raise UserError(f"Set data.target to the column of {sheet.path} to predict: one of {offered}.", TARGET_KEY)

    def most_classes(column: Column) -> int:
        names_classes = loose(column.name) in ("class", "label", "category")
        return len(sheet) // 2 if names_classes else min(FEW_VALUES, len(sheet) // 2)

    targets, lacking = target_columns(cells, [sheet.column(name, TARGET_KEY) for name in names], request, most_classes)
    if not lacking.any():
        return cells, targets
    rows, wanted = counted(int(lacking.sum()), "row"), " or ".join(quoted(target.name) for target in targets)
    logger.info("%s: left out %s with no %s (%s).", sheet.path, rows, wanted, sheet.line_list(lacking))
    kept = np.flatnonzero(~lacking)
    return cells.take(kept), [target.take(kept) for target in targets]


def _warn_of_empty_rows(sheet: Sheet, names: list[str]) -> None:
    empty = np.logical_and.reduce([sheet.column(name).rows_with(has_no_value) for name in names])
    if empty.any():
        rows = counted(int(empty.sum()), "row")
        logger.warning("%s: %s without any input (%s) can get only a guess.", sheet.path, rows, sheet.line_list(empty))
