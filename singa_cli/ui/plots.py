"""Curves in the terminal, in plain characters."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from singa_cli.ui import terminal

MARKS = "abcdefghijklmnopqrstuvwxyz"
_WIDTH, _HEIGHT = 64, 14


def print_plot(
    curves: Mapping[str, Sequence[tuple[float, float]]], across: Callable[[float], str], up: Callable[[float], str]
) -> None:
    """Each curve is drawn with the one character that is its name. Later ones cover earlier ones."""
    drawn = {mark: np.array(sorted(curve)) for mark, curve in curves.items() if curve}
    if not drawn:
        return
    points = np.concatenate(list(drawn.values()))
    low, high = points.min(axis=0), points.max(axis=0)
    grid, scale = (
        np.full((_HEIGHT, _WIDTH), " "),
        np.array([_WIDTH - 1, _HEIGHT - 1]) / np.where(high > low, high - low, 1),
    )
    for mark, curve in drawn.items():
        xs, ys = ((curve - low) * scale).T
        columns = np.arange(round(xs[0]), round(xs[-1]) + 1)
        grid[np.interp(columns, xs, ys).round().astype(int), columns] = mark
    labels = {row: up(low[1] + (high[1] - low[1]) * row / (_HEIGHT - 1)) for row in (0, _HEIGHT // 2, _HEIGHT - 1)}
    room = max(map(len, labels.values()))
    for row in reversed(range(_HEIGHT)):
        terminal.print_text(f"{labels.get(row, ''):>{room}} |{''.join(grid[row])}".rstrip())
    left, middle, right = (across(low[0] + (high[0] - low[0]) * share) for share in (0, 0.5, 1))
    terminal.print_text(f"{'':>{room}} +{'-' * _WIDTH}\n{'':>{room}}  {left:<16}{middle:^{_WIDTH - 32}}{right:>16}")
