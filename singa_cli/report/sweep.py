"""A sweep's page: its progress, each setting's effect, and its trials."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from singa.engine.text import counted, format_duration, number_text, shortened
from singa_cli.job.sweep import Dimension
from singa_cli.job.writer import one_line
from singa_cli.report.charts import Axis, Chart
from singa_cli.report.markup import Html, card, metric_name, section, table, tag
from singa_cli.report.page import figure_tiles, tiles_of, write_page
from singa_cli.store.folder import RunFolder
from singa_cli.store.sweeps import SweepFolder, Trial
from singa_cli.training.figures import stored_figures
from singa_cli.ui.figures import figure_text

_HEIGHT, _CHARACTERS_ACROSS = 200, 48
_KINDS = {"pruned": "held", "complete": "train"}


def write_sweep_report(
    folder: SweepFolder, space: Mapping[str, Dimension], trials: Sequence[Trial], best: Trial, label: str, sign: int
) -> None:
    name, measured = folder.path.resolve().name, [one for one in trials if label in one.metrics]
    figures = np.array([one.metrics[label] for one in measured])
    # One trial that went astray would flatten all the others, so it is drawn at the edge.
    top, middle = sign * best.metrics[label], float(np.median(sign * figures))
    figures = sign * np.maximum(sign * figures, middle - 6 * abs(top - middle) if top != middle else -np.inf)
    up, numbers = Axis.of_figures(label, figures), np.array([one.number for one in measured])

    def chart(title: str, caption: str, across: Axis, places: Sequence[float], line: Sequence[float] = ()) -> Html:
        drawn = Chart(across, up, _HEIGHT)
        marks = [drawn.line(places, line, "guide")] if line else []
        for state, kind in _KINDS.items():
            has_it = np.array([one.state == state for one in measured])
            marks.append(drawn.dots(np.array(places)[has_it], figures[has_it], f"dots {kind}"))
        return card(title, drawn.svg(title, caption, *marks))

    so_far = sign * np.maximum.accumulate(sign * figures)
    progress = chart(
        metric_name(label), "trial", Axis.around(np.array([0, max(5, len(trials))])), [*numbers], [*so_far]
    )
    effects = (chart(key, "", *_placed(one, [trial.settings[key] for trial in measured])) for key, one in space.items())
    legend = tag("div", *(tag("span", state, class_=kind) for state, kind in _KINDS.items()), class_="legend")
    tiles = figure_tiles(best.metrics, "validation", stored_figures(RunFolder(best.run)))
    tiles.append((counted(len(trials), "trial"), f"{format_duration(sum(one.seconds for one in trials))} of training"))
    role = f"Trial {best.number} has the best validation {metric_name(label)}, and alone met the test split."
    page = [
        tag("header", tag("p", "singa sweep", class_="brand"), tag("h1", name), tag("p", role)),
        tiles_of(tiles),
        section(
            "Progress and effects",
            f"Each dot is a trial's validation {metric_name(label)}, and the dashed line is the best so far. "
            "A dot at the edge may lie far beyond it.",
            legend,
            tag("div", progress, *effects, class_="charts"),
        ),
        section("Trials", "The best first.", tag("div", _table(space, trials, best, label, sign), class_="card")),
    ]
    write_page(folder.report, name, page, like=folder.summary)


def _placed(dimension: Dimension, values: Sequence[object]) -> tuple[Axis, list[float]]:
    if dimension.log:
        low, high = map(math.log10, dimension.log)
        step = math.ceil((high - low) / 5) if high - low >= 2 else math.log10(2)
        return Axis(low, high, step, lambda power: number_text(10**power, 3)), np.log10(
            np.array(values, float)
        ).tolist()
    if dimension.range:
        return Axis.around(np.array(dimension.range)), np.array(values, float).tolist()
    names, room = list(map(one_line, dimension.values)), max(3, _CHARACTERS_ACROSS // len(dimension.values))
    axis = Axis(-0.5, len(names) - 0.5, math.ceil(len(names) / 12), lambda place: names[round(place)][:room])
    return axis, [names.index(one_line(value)) for value in values]


def _table(space: Mapping[str, Dimension], trials: Sequence[Trial], best: Trial, label: str, sign: int) -> Html:
    def rank(one: Trial) -> tuple[bool, bool, float]:
        return one != best, one.state != "complete", -sign * one.metrics.get(label, -sign * math.inf)

    rows = (
        [
            one.number,
            figure_text(label, one.metrics[label]) if label in one.metrics else "",
            *(shortened(one_line(one.settings.get(key))) for key in space),
            format_duration(one.seconds),
            tag("td", one.state + f": {one.reason}" * bool(one.reason), title=one.reason),
        ]
        for one in sorted(trials, key=rank)
    )
    return table(["trial", metric_name(label), *space, "training", "state"], rows)
