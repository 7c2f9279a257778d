"""What all pages share: the frame, and the tiles of figures at the top."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from singa.engine.files import replacing
from singa_cli.report.markup import Html, metric_name, tag
from singa_cli.report.style import STYLE
from singa_cli.training.figures import Figures
from singa_cli.ui.figures import baseline_text, figure_text, interval_text

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_page(path: Path, title: str, parts: Iterable[Html], like: Path | None = None) -> None:
    head = [
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'),
        tag("title", f"{title} · singa"),
        tag("style", Html(STYLE)),
    ]
    document = tag("html", tag("head", *head), tag("body", tag("main", *parts)), lang="en")
    with replacing(path, like=like) as file:
        file.write(f"<!doctype html>\n{document}\n".encode())


def figure_tiles(metrics: Mapping[str, float], split: str, test: Figures | None) -> list[tuple[str, ...]]:
    """The test split's if there is one, else the `metrics` of that split."""
    metrics, tiles = test.metrics if test else metrics, list[tuple[str, ...]]()
    for label in sorted(metrics, key=lambda label: label == "loss"):
        notes = [f"95%: {interval_text(label, test.intervals[label])}"] if test and label in test.intervals else []
        notes += [baseline_text(label, test.baseline)] if test and label in test.baseline else []
        tiles.append((figure_text(label, metrics[label]), f"{'test' if test else split} {metric_name(label)}", *notes))
    return tiles


def tiles_of(tiles: Iterable[tuple[str, ...]]) -> Html:
    """Each is a figure, its caption and any notes."""
    cards = (
        tag("div", tag("strong", figure), caption, *(tag("small", note) for note in notes), class_="card")
        for figure, caption, *notes in tiles
    )
    return tag("div", *cards, class_="tiles")
