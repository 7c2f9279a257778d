"""Samples that are rows of numbers, as cells that people can read."""

from collections.abc import Iterator

import numpy as np

from singa.datasets.tables.examples import TableRecipe
from singa.datasets.tables.features import Category, Date, Feature
from singa.engine.arrays import Array
from singa.engine.preprocessing import Preprocessing
from singa_cli.report.markup import number_text

MOST_COLUMNS = 20
_MISSING = "–"
_SECONDS_A_DAY = 86_400


def columns_of(samples: Array, data: Preprocessing) -> dict[str, list[str]]:
    """A table's features are turned back into its columns. Other rows keep their numbers."""
    if data.reader != "table":
        return {f"x[{place}]": list(map(number_text, column)) for place, column in enumerate(samples.T[:MOST_COLUMNS])}
    features = TableRecipe.model_validate(data.recipe).features[:MOST_COLUMNS]
    numbers = [iter(sample.tolist()) for sample in samples]
    return {feature.column: [_take_cell(feature, row) for row in numbers] for feature in features}


def _take_cell(feature: Feature, numbers: Iterator[float]) -> str:
    """Uses up the feature's numbers."""
    if isinstance(feature, Category):
        chosen = [value for value in feature.values if next(numbers) > 0.5]
        return (chosen[0] or _MISSING) if chosen else "(other)"
    count = 1 + 2 * len(feature.periods) if isinstance(feature, Date) else 1
    first, *_ = (next(numbers) for _ in range(count))
    if feature.flag_missing and next(numbers) > 0.5:
        return _MISSING
    if isinstance(feature, Date):
        minutes = round((first + feature.fill) * _SECONDS_A_DAY / 60)
        return str(np.datetime64(minutes, "m")).removesuffix("T00:00").replace("T", " ")
    return number_text(first, 6)
