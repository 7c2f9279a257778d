"""Figures in words, for the terminal and the report."""

from collections.abc import Mapping

from singa.datasets.targets.base import Given
from singa.engine.nn.metrics import is_share
from singa.engine.text import counted, number_text

FEWEST_TELLING_SAMPLES = 10


def figure_text(label: str, figure: float, decimals: int = 2) -> str:
    """A share as a percentage, and any other figure to four digits."""
    return f"{figure:.{decimals}%}" if is_share(label) else number_text(figure)


def format_metrics(metrics: Mapping[str, float]) -> str:
    return "  ".join(f"{label} {figure_text(label, figure)}" for label, figure in metrics.items())


def interval_text(label: str, interval: tuple[float, float]) -> str:
    return " to ".join(figure_text(label, end, 1) for end in interval)


def samples_text(split: str, samples: int, independent: int) -> str:
    """What the figures rest on."""
    text = counted(samples, "sample" if split == "all" else f"{split} sample")
    text += f", as good as {counted(independent, 'independent one')}" * (
        independent < FEWEST_TELLING_SAMPLES <= samples
    )
    return text + ": too few to say how good the net is" * (independent < FEWEST_TELLING_SAMPLES)


def baseline_text(label: str, baseline: Mapping[str, float]) -> str:
    names = {label: "baseline", f"seasonal_{label}": "last season"}
    return ", ".join(f"{name} {figure_text(label, baseline[key], 1)}" for key, name in names.items() if key in baseline)


def figure_rows(
    split: str,
    metrics: Mapping[str, float],
    intervals: Mapping[str, tuple[float, float]],
    baseline: Mapping[str, float],
) -> list[list[str]]:
    """A line for each figure, with the losses last."""
    return [
        [
            f"{split} {label}",
            figure_text(label, metrics[label]),
            f"95% interval {interval_text(label, intervals[label])}" if label in intervals else "",
            baseline_text(label, baseline),
        ]
        for label in sorted(metrics, key=lambda label: label.rpartition("/")[2] == "loss")
    ]


def given_text(given: Given) -> str:
    if isinstance(given, dict):
        return "  ".join(f"{name} {number_text(number, 7)}" for name, number in given.items())
    if isinstance(given, list):
        return ", ".join(given) or "(no label)"
    return given if isinstance(given, str) else number_text(given or 0, 7)
