"""A table's numbers, dates and categories, side by side as one vector."""

import logging
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from singa.datasets.augment.base import augmented_shape
from singa.datasets.examples import CellColumns, InputColumn, Where
from singa.datasets.inputs.base import MOST_SHOWN_COLUMNS, Input, Shown
from singa.datasets.inputs.features import FEATURES, Category, Feature
from singa.datasets.inputs.moments import given_moments, measured_moments
from singa.datasets.samples import ArraySamples, Samples
from singa.datasets.spec import DataSpec, Normalization
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.roles import CONSTANT
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.graph.core import DataType, Graph, Value
from singa.engine.graph.expression import equal, where
from singa.engine.graph.ops.elementwise import assign
from singa.engine.graph.ops.feeding import Border, Gather
from singa.engine.nn.columns import Anchor, Choice, Encoded, RawColumn, columns_at
from singa.engine.nn.ends import Batch
from singa.engine.randomness import generator
from singa.engine.text import every, quoted, some

logger = logging.getLogger(__name__)

_AT_ONCE = 6


class Columns(Input, type="columns"):
    """The features of several columns. A category is stored as an index, and the net sees its flags."""

    reads: ClassVar[type[InputColumn]] = CellColumns
    derived: ClassVar[int] = 0
    """How many stored numbers follow those of the features."""

    features: Annotated[list[Feature], Field(min_length=1)]

    def _consistent(self) -> Self:
        # It follows from the features, and format 1 stored flags.
        vars(self)["stored_shape"] = (*self.sample_shape[:-1], sum(one.width for one in self.features) + self.derived)
        if not len(self.mean) == len(self.std) == self.sample_shape[-1] == len(self._sources(self.features)[0]):
            raise ValueError("There must be a mean and a deviation for each feature.")
        return self

    @classmethod
    def _sources(cls, features: Sequence[Feature]) -> tuple[Array, Array]:
        """For each number that the net sees: the stored one that it is made of, and the index that it flags or −1."""
        pairs = [
            pair
            for feature, start in placed(features)
            for pair in (
                ((start, code) for code in range(feature.flags))
                if isinstance(feature, Category)
                else ((start + place, -1) for place in range(feature.width))
            )
        ]
        pairs += [(pairs[-1][0] + 1 + place, -1) for place in range(cls.derived)]
        places, codes = np.array(pairs).T
        return places, codes

    @classmethod
    def measured(
        cls, column: InputColumn, samples: Samples, rows: Array, spec: DataSpec, is_first: bool, **own: Any
    ) -> tuple[Self, Samples]:
        (places, codes), moments = cls._sources(own["features"]), None
        augmented_shape(spec.augment if is_first else [], samples.shape, samples.dtype)
        if isinstance(spec.normalize, Normalization) and is_first:
            moments = given_moments(spec.normalize, len(places))
        mean, std = map(np.array, moments or ([0.0] * len(places), [1.0] * len(places)))
        if moments is None and spec.normalize != "none":
            found = np.array(measured_moments(samples, rows, 1, None))[:, places]
            mean, std = np.where(codes < 0, found, [mean, std])
        shapes: dict[str, Any] = {"stored_shape": samples.shape, "sample_shape": (*samples.shape[:-1], len(places))}
        scaling: dict[str, Any] = {"divisor": 1, "mean": mean.tolist(), "std": std.tolist()}
        return cls(name=column.name, stored_type="float32", **shapes, **scaling, **own), samples

    def cropped(self, stored: Array) -> Array:
        """With flags in the place of indices."""
        places, codes = self._sources(self.features)
        return np.where(codes < 0, stored[..., places], stored[..., places] == codes)

    def enter(self, graph: Graph, store: Value, placements: Value, border: Border, dtype: DataType) -> Value:
        shape, width = (placements.shape[0], *self.stored_shape), self.stored_shape[-1]
        operands = [store, placements, graph.constant(np.ones(width)), graph.constant(np.zeros(width))]
        cells = graph.add(Gather(border), operands, [Value(shape)]).output()
        (places, codes), features = self._sources(self.features), list(placed(self.features))
        with graph.active():
            picked = cells.reshape(-1, width)
            if (places != np.arange(len(places))).any() or len(places) != picked.channels:
                picked = columns_at(picked, places).mT
            result = Encoded(
                (shape[0], *self.sample_shape),
                dtype,
                cells=cells,
                amounts=[one.amount(start) for one, start in features if not isinstance(one, Category)],
                choices=[Choice(start, len(one.values)) for one, start in features if isinstance(one, Category)],
                anchor=self._anchor(cells),
            )
            numbers = map(graph.constant, (codes, *self.scale_and_shift()))
            return assign(
                graph,
                result,
                lambda x, code, scale, shift: where(code < 0, x, equal(x, code)) * scale + shift,
                picked.reshape(*result.shape),
                *numbers,
            )

    def _anchor(self, cells: Value) -> Anchor | None:
        return None

    def raw_columns(self) -> list[RawColumn]:
        return [feature.raw() for feature in self.features]

    def raw_example(self, count: int) -> Batch:
        random, shape = generator(0, "samples"), (count, *self.stored_shape[:-1])
        return {feature.column: feature.example(random, shape) for feature in self.features}

    def example(self, count: int) -> Array:
        cells = self.raw_example(count)
        return np.concatenate(
            [
                one.stored(cells[one.column].astype(object if isinstance(one, Category) else float))
                for one in self.features
            ],
            -1,
        )

    def places_by_column(self) -> dict[str, list[int]]:
        return {one.column: list(range(start, start + one.width)) for one, start in placed(self.features)}

    @classmethod
    def suits(cls, column: InputColumn) -> bool:
        return isinstance(column, CellColumns)

    @classmethod
    def learn(cls, column: CellColumns, rows: Array, spec: DataSpec, is_first: bool) -> tuple[Self, Samples] | None:
        features = learned_features(column, rows, is_first)
        if not features:
            return None
        return cls.measured(
            column, ArraySamples(encoded(features, column.cells)), rows, spec, is_first, features=features
        )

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
        return ArraySamples(encoded(self.features, column.cells))

    @property
    def column_names(self) -> list[str]:
        return [feature.column for feature in self.features]

    def lack(self, place: str) -> UserError:
        names = every(self.column_names)
        return UserError(f"The net reads a table's columns by name ({names}), and {place} has none. Give a table.")

    def shown(self, samples: Array) -> Shown:
        rows, features = [iter(sample.tolist()) for sample in samples], self.features[:MOST_SHOWN_COLUMNS]
        return Shown(cells={feature.column: list(map(feature.cell, rows)) for feature in features})

    def export_facts(self) -> dict[str, Any]:
        roles = {one.column: one.type for one in self.features}
        return {
            "input": "An input for each of `columns`. Missing is NaN or empty, and dates are days since 1970.",
            "columns": roles,
        }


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


def placed(features: Sequence[Feature]) -> Iterator[tuple[Feature, int]]:
    """Each with the place of its first stored number."""
    return zip(features, accumulate((feature.width for feature in features), initial=0), strict=False)


def encoded(features: Sequence[Feature], cells: Cells) -> Array:
    stored = np.empty((len(cells.sheet), sum(feature.width for feature in features)), np.float32)
    start = 0
    # Each column that is written alone costs a pass over all the rows' memory.
    for first in range(0, len(features), _AT_ONCE):
        group = features[first : first + _AT_ONCE]
        block = np.concatenate([one.encode(cells, cells.sheet.column(one.column)).T for one in group])
        stored[:, start : start + len(block)] = block.T
        start += len(block)
    return stored
