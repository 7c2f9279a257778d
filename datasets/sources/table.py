"""A table's rows as samples."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from singa.datasets.examples import CellColumns, Examples, TargetColumn, Texts
from singa.datasets.sources.base import END_OF_TEXT, TABLE_ENDINGS, Request, Source, Splits, Survey
from singa.datasets.sources.cell_columns import (
    TARGET_KEY,
    mean_words,
    offered_columns,
    offered_text,
    split_column,
    target_columns,
)
from singa.datasets.sources.split_names import names_splits, rows_by_split
from singa.datasets.sources.text import first_rows, is_tabular
from singa.datasets.spec import DataSpec
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.columns import Column
from singa.datasets.tables.files import form_of, start_of
from singa.datasets.tables.reader import TableFile
from singa.datasets.tables.roles import CATEGORY, FEW_VALUES, FREE_TEXT, NUMBER, USABLE, role_of
from singa.datasets.tables.sheet import Lines, Sheet
from singa.datasets.tables.text import loose
from singa.engine.errors import UserError
from singa.engine.text import counted, every, quoted

logger = logging.getLogger(__name__)

_PROSE_WORDS, _FEW_COLUMNS = 6, 8
# The likeliest first.
_TARGET_NAMES = ("target", "label", "labels", "class", "outcome", "diagnosis", "species", "survived", "churn", "price")


class Table(Source, type="table"):
    """Text with a header, which may be compressed; JSON lines; a workbook; or a Parquet or Arrow file."""

    noun = "a table"
    keys = (
        *("target", "inputs", "ignore", "decimal_mark", "date_order", "encoding", "split_by", "tokenizer", "length"),
        *("sheet", "horizon", "time", "series", "season"),
    )

    @classmethod
    def recognises(cls, path: Path, start: bytes | None, request: Request) -> bool:
        if path.suffix.lower() in TABLE_ENDINGS or form_of(path) != "text":
            return True
        start_of(path, 2**18)  # A damaged archive is told as such.
        rows = first_rows(path)
        return is_tabular(rows) and len(rows) > 1 and max(map(len, rows)) > 1 and "\0" not in "".join(rows[0] + rows[1])

    def read(self, request: Request) -> Splits:
        return self.splits_of(self._cells(request), request)

    def inputs_to_predict(self, request: Request) -> Iterator[Examples]:
        """What one piece shows of the way that numbers and dates are written holds for the next."""
        if request.is_forecast:
            yield from self.read(request).values()
            return
        shown: dict[str, Any] = {}
        for sheet in request.table(self.path).pieces():
            cells = replace(request, spec=request.spec.model_copy(update=shown)).cells(sheet)
            yield from self.splits_of(cells, request).values()
            shown |= cells.notation().model_dump(exclude={"abbreviated"}, exclude_none=True)

    def splits_of(self, cells: Cells, request: Request) -> Splits:
        if request.is_forecast:
            from singa.datasets.sources.series import windows_of

            return {"train": windows_of(cells, request)}
        known = request.known
        if known and not (known.inputs_from(CellColumns) or known.tokens):
            raise UserError("This net was not trained on a table, so it cannot read one.")
        targets: list[TargetColumn] = []
        if request.needs_targets:
            cells, targets = _with_targets(cells, request)
        elif known and not known.tokens:
            _warn_of_empty_rows(cells.sheet, [name for one in known.inputs for name in one.column_names])
        sheet = cells.sheet
        splits = (
            split_column(sheet, request)
            if targets and not (known and known.split and known.split.is_format_1)
            else None
        )
        taken = [*(sheet.column(one.name) for one in targets), *filter(None, [splits])]
        texts = offered_text(cells, request, taken) if request.wants_text else None
        inputs = offered_columns(cells, request, [*taken, *map(sheet.column, texts.columns if texts else ())])
        if splits is None:
            return {"train": _examples(texts, inputs, targets)}
        if not known:
            message = "%s: column %s decides the split. To learn from it, name it in data.inputs."
            logger.info(message, sheet.path, quoted(splits.name))
        return {
            split: _examples(texts and texts.take(rows), inputs.take(rows), [one.take(rows) for one in targets])
            for split, rows in rows_by_split(sheet, splits).items()
        }

    def is_corpus(self, request: Request) -> bool:
        return request.wants_text and request.spec.target is None and request.spec.task == "auto"

    def documents(self, request: Request) -> Callable[[], Iterator[str]]:
        texts = offered_text(self._cells(request), request, []).texts
        return lambda: (END_OF_TEXT * bool(place) + text for place, text in enumerate(filter(None, texts)))

    def _cells(self, request: Request) -> Cells:
        return request.cells(self._read(request.table(self.path)))

    def survey(self, spec: DataSpec) -> Survey:
        """Free text is learned from where there is little else."""
        request = Request(spec)
        cells = self._cells(request)
        if request.is_forecast:
            from singa.datasets.sources.series import survey_of_series

            return survey_of_series(cells, request)
        roles = offered_columns(
            cells, request, [cells.sheet.column(name, TARGET_KEY) for name in spec.target_names]
        ).roles
        texts = [name for name, role in roles.items() if role == FREE_TEXT]
        usable = {name: role for name, role in roles.items() if role in USABLE}
        is_prose = any(mean_words(cells.sheet.column(name)) >= _PROSE_WORDS for name in texts)
        if texts and not spec.inputs and (not usable or (is_prose and len(usable) <= _FEW_COLUMNS)):
            request = Request(spec, net_reads_tokens=True)
        return self.survey_of(self.splits_of(cells, request))

    @cached_property
    def _read(self) -> Callable[[TableFile], Sheet]:
        """`init` looks at a table several times."""
        return lru_cache(maxsize=1)(TableFile.read)

    def guess_target(self, spec: DataSpec) -> tuple[str, str]:
        """A column with a telling name, else the last that can be predicted."""
        path, cells = self.path, self._cells(Request(spec))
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


def _examples(texts: Texts | None, inputs: CellColumns, targets: list[TargetColumn]) -> Examples:
    cells, sheet, digest = inputs.cells, inputs.cells.sheet, inputs.digest
    return Examples(len(sheet), Lines(sheet), [texts, inputs] if texts else [inputs], targets, digest, cells)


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
    empty = np.logical_and.reduce([sheet.column(name).without_value() for name in names])
    if empty.any():
        rows = counted(int(empty.sum()), "row")
        logger.warning("%s: %s without any input (%s) can get only a guess.", sheet.path, rows, sheet.line_list(empty))
