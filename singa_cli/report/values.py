"""Predicted against true values, for regression."""

from collections.abc import Sequence

import numpy as np

from singa.engine.arrays import Array
from singa.engine.text import number_text
from singa_cli.report.charts import Axis, Chart
from singa_cli.report.markup import Html, card, section, tag

MOST_DOTS = 1500
MOST_VALUES = 9
_HEIGHT = 260


def section_of(names: Sequence[str], values: tuple[Array, Array], of: str) -> Html:
    """`of` follows the title."""
    true, said = values
    cards = [_card(name, true[:, place], said[:, place]) for place, name in enumerate(names[:MOST_VALUES])]
    if len(cards) == 1:
        cards.append(_errors_card(true[:, 0], said[:, 0]))
    note = "A perfect net would put every dot on the dashed line."
    if len(true) > MOST_DOTS:
        note += f" The dots are {MOST_DOTS:,} of the {len(true):,} samples."
    if len(names) > MOST_VALUES:
        note += f" These are the first {MOST_VALUES} of {len(names):,} values."
    return section(f"Predicted against true{of}", note, tag("div", *cards, class_="charts"))


def _shown(count: int) -> Array:
    return np.linspace(0, count - 1, min(count, MOST_DOTS)).astype(int)


def _errors_card(true: Array, said: Array) -> Html:
    shown = _shown(len(true))
    errors = (said - true)[shown]
    across = Axis.around(true[shown])
    chart = Chart(across, Axis.around(np.append(errors, 0)), _HEIGHT)
    marks = chart.line([across.low, across.high], [0, 0], "guide"), chart.dots(true[shown], errors, "dots cloud held")
    figures = tag("div", f"mean {number_text(float((said - true).mean()))}", class_="legend")
    return card("predicted less true", figures, chart.svg("Error against true value", "true value", *marks))


def _card(name: str, true: Array, said: Array) -> Html:
    shown = _shown(len(true))
    axis = Axis.around(np.concatenate([true[shown], said[shown]]))
    chart, ends = Chart(axis, axis, _HEIGHT), [axis.low, axis.high]
    marks = chart.line(ends, ends, "guide"), chart.dots(true[shown], said[shown], "dots cloud train")
    squared_error = float(np.square(said - true).mean())
    explained = f" · R² {1 - squared_error / true.var():.3f}" if true.var() else ""
    figures = tag("div", f"RMSE {number_text(squared_error**0.5)}{explained}", class_="legend")
    return card(name, figures, chart.svg(f"Predicted against true {name}", "true value", *marks))
