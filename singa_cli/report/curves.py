"""The curves of `metrics.jsonl`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from singa.engine.arrays import Array
from singa_cli.report.charts import Axis, Chart
from singa_cli.report.markup import Html, card, metric_name, section, tag

MOST_POINTS = 300
MOST_DOTS = 30
_HEIGHT = 200
_PLACE_KEYS = ("step", "epoch", "split")


def section_of(log: Sequence[dict[str, Any]], snapshot_step: int) -> Html:
    points: defaultdict[str, defaultdict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    placed = [entry for entry in log if _is_number(entry.get("epoch"))]
    for entry in placed:
        for label, figure in entry.items():
            if label not in _PLACE_KEYS and _is_number(figure):
                points[label][str(entry.get("split"))].append((entry["epoch"], figure))
    if not points:
        return Html()
    last = max(entry["epoch"] for entry in placed)
    across = Axis.around(np.array([0, last]))
    across = replace(across, high=last or across.high)
    chosen = next((entry["epoch"] for entry in placed if entry.get("step") == snapshot_step), last)
    cards = [
        _card(label, {split: thinned(np.array(pairs)) for split, pairs in splits.items()}, across, chosen)
        for label, splits in sorted(points.items(), key=lambda item: item[0] == "learning_rate")
    ]
    note = "Training figures are means over the batches since the point before, with augmentation and dropout on."
    note += " The dashed line marks the snapshot that is reported." * (chosen < last)
    return section("Curves", note, tag("div", *cards, class_="charts"))


def _is_number(figure: object) -> bool:
    return isinstance(figure, int | float) and math.isfinite(figure)


def thinned(pairs: Array) -> Array:
    """Means of neighbouring points, which keep the file small however long the run."""
    if len(pairs) <= MOST_POINTS:
        return pairs
    return np.array([part.mean(axis=0) for part in np.array_split(pairs, MOST_POINTS)])


def _card(label: str, series: dict[str, Array], across: Axis, chosen_epoch: float) -> Html:
    figures = np.concatenate([pairs[:, 1] for pairs in series.values()])
    up = Axis.of_figures(label, figures)
    chart = Chart(across, up, _HEIGHT)
    marks = [chart.line([chosen_epoch] * 2, [up.low, up.high], "guide")] if 0 < chosen_epoch < across.high else []
    keys = []
    for split, pairs in series.items():
        kind = "train" if split == "train" else "held"
        marks.append(chart.line(pairs[:, 0], pairs[:, 1], kind))
        if len(pairs) <= MOST_DOTS:
            marks.append(chart.dots(pairs[:, 0], pairs[:, 1], f"dots {kind}"))
        keys.append(tag("span", split.replace("_", " "), class_=kind))
    legend = tag("div", *(keys if len(keys) > 1 else []), class_="legend")
    return card(metric_name(label), legend, chart.svg(metric_name(label), "epoch", *marks))
