"""A table's numbers, dates and categories, side by side as one vector."""

import logging
from typing import Any, Self

import numpy as np

from singa.datasets.examples import CellColumns, InputColumn, Where
from singa.datasets.inputs.base import MOST_SHOWN_COLUMNS, Input, Shown
from singa.datasets.inputs.features import FEATURES, Feature
from singa.datasets.samples import ArraySamples, Samples
from singa.datasets.spec import DataSpec
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.roles import CONSTANT
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.home import available_host_bytes
from singa.engine.parts import describe
from singa.engine.text import every, format_bytes, quoted, some

logger = logging.getLogger(__name__)


class Columns(Input, type="columns"):
    """The features of several columns."""

    reads = CellColumns

    features: list[Feature]

    @classmethod
    def suits(cls, column: InputColumn) -> bool:
        return isinstance(column, CellColumns)

    @classmethod
    def learn(cls, column: CellColumns, rows: Array, spec: DataSpec, is_first: bool) -> tuple[Self, Samples] | None:
        features = learned_features(column, rows, is_first)
        if not features:
            return None
        return cls.measured(column, _encoded(features, column.cells), rows, spec, is_first, features=features)

    def carried(
        self, column: CellColumns, rows: Array, spec: DataSpec, where: Where, is_first: bool
    ) -> tuple[Self, Samples]:
        sheet = column.cells.sheet
        if lacking := [
            name for name in self.column_names if (found := sheet.find(name)) is None or found.name not in column.roles
        ]:
            raise UserError(
                f"The weights read the columns {every(lacking)}, which this job does not offer.", ("net", "weights")
            )
        known = list(map(sheet.find, self.column_names))
        if new := [name for name in column.usable if sheet.column(name) not in known]:
            logger.info("%s: left out %s, for which the weights have no place.", sheet.path, every(new))
        return super().carried(column, rows, spec, where, is_first)

    def samples(self, column: CellColumns, where: Where) -> Samples:
        samples = _encoded(self.features, column.cells)
        self.require_shape(samples.shape, where)
        return samples

    @property
    def column_names(self) -> list[str]:
        return [feature.column for feature in self.features]

    def lack(self, place: str) -> UserError:
        names = every(self.column_names)
        return UserError(f"The net reads a table's columns by name ({names}), and {place} has none. Give a CSV or TSV.")

    def shown(self, samples: Array) -> Shown:
        rows, features = [iter(sample.tolist()) for sample in samples], self.features[:MOST_SHOWN_COLUMNS]
        return Shown(cells={feature.column: list(map(feature.cell, rows)) for feature in features})

    def export_facts(self) -> dict[str, Any]:
        text = "The numbers of the features in `columns`, side by side."
        return {"input": text, "columns": {"features": describe(self.features)}}


def learned_features(columns: CellColumns, rows: Array, is_first: bool) -> list[Feature]:
    """It says which columns are left out, and which are used beside another input."""
    sheet, features, left_out = columns.cells.sheet, [], []
    for name, role in columns.roles.items():
        if feature := role in FEATURES and FEATURES[role].learn(columns.cells, sheet.column(name), rows):
            features.append(feature)
        elif columns.are_chosen:
            message = f"{sheet.path}: column {quoted(name)} has no {role} that varies and comes back in training."
            raise UserError(f"{message} Leave it out.", ("data", "inputs", name))
        else:
            left_out.append(f"{quoted(name)} ({CONSTANT if role in FEATURES else role})")
    if left_out:
        logger.info("%s: left out %s.", sheet.path, some(left_out, 500))
    if is_first and not features:
        raise UserError(
            f"{sheet.path} has no column to learn from. "
            "It needs numbers, dates, or categories that come back in several rows."
        )
    if features and not is_first and not columns.are_chosen:
        message = "%s: the net also learns from %s, so prediction needs them too. data.ignore leaves columns out."
        logger.info(message, sheet.path, every([feature.column for feature in features]))
    return features


def _encoded(features: list[Feature], cells: Cells) -> Samples:
    rows = len(cells.sheet)
    needed = 5 * rows * sum(len(getattr(feature, "values", ".")) for feature in features)
    if needed > (available := available_host_bytes()):
        raise UserError(
            f"{cells.sheet.path} needs {format_bytes(needed)} with a flag for each category of each row, and "
            f"{format_bytes(available)} are free. Leave out columns of many categories with data.ignore."
        )
    blocks = [feature.encode(cells, cells.sheet.column(feature.column)) for feature in features]
    return ArraySamples(np.concatenate(blocks, axis=1, dtype=np.float32))
