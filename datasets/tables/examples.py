"""A table's rows as samples."""

import logging
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from singa.datasets.examples import Answers, ArraySamples, Examples, Recipe, Request, Samples, SplitName
from singa.datasets.spec import DataSpec
from singa.datasets.tables.cells import Cells, Notation
from singa.datasets.tables.features import Feature
from singa.datasets.tables.numbers import has_no_value
from singa.datasets.tables.roles import CONSTANT, FEW_VALUES, Role, role_of
from singa.datasets.tables.sheet import Column, digest, read_sheet
from singa.datasets.tables.targets import answers_of, task_of, unanswered
from singa.datasets.tables.text import loose, quoted, some
from singa.engine.arrays import Array
from singa.engine.errors import UserError, counted
from singa.engine.parts import Spec, describe

logger = logging.getLogger(__name__)

_TARGET = ("data", "target")


class TableRecipe(Spec):
    target: str
    features: list[Feature]
    """The net's input is their numbers side by side, in this order."""
    notation: Notation


class TableExamples(Examples):
    reader = "table"

    def __init__(self, cells: Cells, spec: DataSpec, target: str, answers: Answers | None) -> None:
        self.answers = answers
        self._cells, self._sheet, self._spec, self._target = cells, cells.sheet, spec, target

    def __len__(self) -> int:
        return len(self._sheet)

    def name(self, index: int) -> str:
        return f"{self._sheet.path}:{self._sheet.lines[index]}"

    def fingerprint(self) -> str:
        return digest(self._sheet.columns)

    def roles(self) -> dict[Column, Role]:
        """The columns that the job offers as inputs. They are sorted, so that their order in the file is no matter."""
        unused = [self._sheet.column(name, ("data", "ignore")) for name in self._spec.ignore]
        unused.append(self._sheet.column(self._target, _TARGET))
        columns = sorted(self._sheet.columns, key=lambda column: (loose(column.name), column.name))
        return {column: role_of(self._cells, column) for column in columns if column not in unused}

    def learn(self, rows: Array) -> Recipe:
        features, left_out = [], []
        for column, role in self.roles().items():
            feature = None if isinstance(role, str) else role.learn(self._cells, column, rows)
            if feature:
                features.append(feature)
            else:
                left_out.append(f"{quoted(column.name)} ({role if isinstance(role, str) else CONSTANT})")
        if left_out:
            logger.info("%s: left out %s.", self._sheet.path, some(left_out, 20))
        if not features:
            raise UserError(
                f"{self._sheet.path} has no column to learn {quoted(self._target)} from. "
                "It needs numbers, dates, or categories that come back in several rows."
            )
        recipe: Recipe = describe(TableRecipe(target=self._target, features=features, notation=self._cells.notation()))
        return recipe

    def samples(self, recipe: Recipe) -> Samples:
        learned = _parse(recipe)
        sheet = self._sheet
        columns = [sheet.column(feature.column) for feature in learned.features]
        empty = np.logical_and.reduce([column.rows_with(has_no_value) for column in columns])
        if self.answers is None and empty.any():
            rows = counted(int(empty.sum()), "row")
            logger.warning(
                "%s: %s without any input (%s) can get only a guess.", sheet.path, rows, sheet.line_list(empty)
            )
        blocks = [
            feature.encode(self._cells, column) for feature, column in zip(learned.features, columns, strict=True)
        ]
        return ArraySamples(np.concatenate(blocks, axis=1, dtype=np.float32))


def read_table(path: Path, request: Request) -> dict[SplitName, Examples]:
    return {"train": table_examples(path, request)}


def table_examples(path: Path, request: Request) -> TableExamples:
    spec, sheet = request.spec, read_sheet(path)
    learned = _parse(request.known.recipe) if request.known else None
    notation = learned.notation if learned else None
    name = learned.target if learned else spec.target
    cells = Cells(sheet, spec, notation)
    if not request.needs_answers:
        return TableExamples(cells, spec, name or "", None)
    if name is None:
        names = some((quoted(column.name) for column in sheet.columns), 30)
        raise UserError(f"Set data.target to the column of {path} to predict: one of {names}.", _TARGET)

    target = sheet.column(name, _TARGET)
    names_classes = loose(target.name) in ("class", "label", "category")
    most_classes = len(sheet) // 2 if names_classes else min(FEW_VALUES, len(sheet) // 2)
    task = task_of(cells, target, request, most_classes)
    lacking = unanswered(cells, target, task, request)
    if lacking.all():
        raise UserError(f"{path}: no row has a value in column {quoted(target.name)}.", _TARGET)
    if lacking.any():
        rows = counted(int(lacking.sum()), "row")
        logger.info("%s: left out %s with no %s (%s).", path, rows, quoted(target.name), sheet.line_list(lacking))
        cells = Cells(sheet.take(np.flatnonzero(~lacking)), spec, notation)
    return TableExamples(cells, spec, target.name, answers_of(cells, cells.sheet.column(name), task, request))


def _parse(recipe: Recipe) -> TableRecipe:
    try:
        return TableRecipe.model_validate(recipe)
    except ValidationError as error:
        raise UserError("This net was not trained on a table, so it cannot read one.") from error
