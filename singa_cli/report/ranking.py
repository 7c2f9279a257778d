"""The ROC, precision-recall and calibration curves of two classes."""

import numpy as np

from singa.engine.arrays import Array
from singa.engine.nn.ranking import Ranking
from singa_cli.report.charts import Axis, Chart
from singa_cli.report.markup import Html, card, section, tag
from singa_cli.training.findings import JudgedTarget

MOST_POINTS, MOST_BINS, _SAMPLES_A_BIN = 300, 10, 20
_HEIGHT = 260
_SHARES = Axis(0, 1, 0.2, "{:.0%}".format)


def section_of(judged: JudgedTarget, of: str) -> Html:
    """`of` follows the title."""
    ((name, ranking),) = judged.findings.rankings.items()
    true, false = ranking.counts()
    if not (true[-1] and false[-1]):
        return Html()
    shown = np.unique(np.linspace(0, len(true) - 1, MOST_POINTS).astype(int))
    recall, precision, share = (
        (true / true[-1])[shown],
        (true / np.maximum(true + false, 1))[shown],
        true[-1] / len(ranking.is_true),
    )
    cards = [
        _card(
            "ROC", f"AUC {ranking.auc():.3f}", "false alarms, of the other class", (false / false[-1])[shown], recall
        ),
        _card(
            "precision",
            f"average {ranking.average_precision():.3f}",
            "recall",
            recall[1:],
            precision[1:],
            (share, share),
        ),
        _card("calibration", "the share that it has", "predicted probability", *_calibration(ranking)),
    ]
    note = f"Of the class {name}. The dashed lines are chance, and for calibration the ideal."
    if threshold := getattr(judged.target, "threshold", None):
        note += f" It is the answer from a probability of {threshold:.1%} on."
    return section(f"Ranking{of}", note, tag("div", *cards, class_="charts"))


def _calibration(ranking: Ranking) -> tuple[Array, Array]:
    chances = ranking.chances
    bins = np.array_split(np.argsort(chances), int(np.clip(len(chances) // _SAMPLES_A_BIN, 2, MOST_BINS)))
    return np.array([chances[own].mean() for own in bins]), np.array([ranking.is_true[own].mean() for own in bins])


def _card(title: str, figure: str, caption: str, xs: Array, ys: Array, guide: tuple[float, float] = (0, 1)) -> Html:
    chart = Chart(_SHARES, _SHARES, _HEIGHT)
    marks = chart.line([0, 1], guide, "guide"), chart.line(xs, ys, "held")
    return card(title, tag("div", figure, class_="legend"), chart.svg(title, caption, *marks))
