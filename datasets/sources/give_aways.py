"""Columns that tell the target by themselves, which mostly means that they were filled in after it was known."""

from collections.abc import Sequence

import numpy as np

from singa.datasets.examples import CellColumns, TargetColumn, cell_keys
from singa.datasets.tables.roles import NUMBER
from singa.engine.arrays import Array

_LEAST_ROWS, _ROWS_A_VALUE = 30, 5
_MOST_UNEXPLAINED, _LEAST_CORRELATION = 0.02, 0.9995


def give_aways(columns: CellColumns, targets: Sequence[TargetColumn], is_only_input: bool) -> list[str]:
    """None are named where nothing else would be left to learn from."""
    names = [name for name in columns.usable if any(_tells(columns, name, target) for target in targets)]
    return [] if is_only_input and len(names) == len(columns.usable) else names


def _tells(columns: CellColumns, name: str, target: TargetColumn) -> bool:
    cells, role, values = columns.cells, columns.roles[name], target.values
    present = values >= 0 if values.ndim == 1 else ~np.isnan(values[:, 0])
    if present.sum() < _LEAST_ROWS:
        return False
    column = cells.sheet.column(name)
    if _decides(cell_keys(cells, column, role)[present], target.keys()[present]):
        return True
    if role != NUMBER or values.shape[1:] != (1,):
        return False
    numbers = cells.numbers(column)
    both = present & ~np.isnan(numbers)
    return 2 * both.sum() > present.sum() and _rank_correlation(numbers[both], values[both, 0]) >= _LEAST_CORRELATION


def _decides(cells: Array, answers: Array) -> bool:
    """Whether each of a few values goes with one answer. It is judged against the mistakes of the commonest answer."""
    values, codes = np.unique(cells, return_inverse=True)
    _, answers, sizes = np.unique(answers, return_inverse=True, return_counts=True)
    if len(values) * _ROWS_A_VALUE > len(cells):
        return False
    pairs, counts = np.unique(codes * len(sizes) + answers, return_counts=True)
    best = np.zeros(len(values))
    np.maximum.at(best, pairs // len(sizes), counts)
    return bool(len(cells) - best.sum() < _MOST_UNEXPLAINED * (len(cells) - sizes.max()))


def _rank_correlation(first: Array, second: Array) -> float:
    ranks = [
        np.searchsorted(np.sort(one), one) + np.searchsorted(np.sort(one), one, "right") for one in (first, second)
    ]
    return abs(float(np.corrcoef(ranks)[0, 1])) if all(map(np.ptp, ranks)) else 0
