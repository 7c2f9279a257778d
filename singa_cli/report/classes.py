"""How each class fared, and which were taken for which."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from singa.engine.arrays import Array
from singa_cli.report.markup import Html, card, image, section, table, tag
from singa_cli.training.findings import JudgedTarget

MOST_CLASSES_IN_GRID = 16
"""Beyond this the counts would not be legible, and the matrix is a picture."""
MOST_LEVEL_HEADINGS = 5
MOST_PIXELS_ACROSS = 250
MOST_ROWS_OPEN = 20
MOST_ROWS = 1000
MOST_PAIRS = 10
_RIGHT, _WRONG = (37, 99, 235), (234, 88, 12)


def section_of(judged: JudgedTarget, of: str) -> Html:
    """`of` follows the title."""
    names, scores = judged.target.outputs, _scores_card(judged.per_class())
    if judged.findings.classes is None:
        return section(f"Labels{of}", "A label counts as given when its probability is above one half.", scores)
    if len(names) <= MOST_CLASSES_IN_GRID:
        confusion = [_grid(judged.confusion(), names)]
    else:
        true, said = judged.findings.classes
        confusion = [_heat_map(true, said, len(names)), _commonest_mistakes(true, said, names)]
    note = "The matrix has a row for each true class, and a column for each predicted one. Mistakes are orange."
    return section(f"Classes{of}", note, tag("div", card("Confusion", *confusion), scores, class_="pair"))


def _strengths(counts: Array) -> Array:
    """Each cell's share of its row. The root keeps rare mistakes visible."""
    strengths: Array = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    return strengths


def _grid(counts: Array, names: Sequence[str]) -> Html:
    strengths = _strengths(counts)

    def cell(true: int, said: int) -> Html:
        count, strength = counts[true, said], strengths[true, said]
        colour = ",".join(map(str, _RIGHT if true == said else _WRONG))
        style = f"background:rgba({colour},{strength:.2f}){';color:#fff' * bool(strength > 0.7)}" if count else None
        return tag("td", count or "", style=style, title=f"{count:,} of {names[true]} taken for {names[said]}")

    head = tag("tr", tag("th"), *(tag("th", tag("span", name), title=name, scope="col") for name in names))
    rows = (
        tag("tr", tag("th", name, title=name, scope="row"), *(cell(true, said) for said in range(len(names))))
        for true, name in enumerate(names)
    )
    kind = "grid wide" if len(names) > MOST_LEVEL_HEADINGS else "grid"
    return tag("div", tag("table", head, *rows, class_=kind), class_="scroll")


def _heat_map(true: Array, said: Array, classes: int) -> Html:
    """Where there are more classes than pixels, neighbouring classes share one."""
    side = min(classes, MOST_PIXELS_ACROSS)
    cells = true * side // classes * side + said * side // classes
    counts = np.bincount(cells, minlength=side * side).reshape(side, side)
    colours = np.where(np.eye(side, dtype=bool)[..., None], _RIGHT, _WRONG)
    pixels = np.dstack([colours, 255 * _strengths(counts)]).astype(np.uint8)
    sharing = f", about {classes / side:.2g} to a pixel" if side < classes else ""
    caption = tag("figcaption", f"{classes:,} classes in the net's order{sharing}")
    return tag("figure", image(Image.fromarray(pixels), "Confusion matrix"), caption, class_="map")


def _commonest_mistakes(true: Array, said: Array, names: Sequence[str]) -> Html:
    cells, counts = np.unique((true * len(names) + said)[true != said], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MOST_PAIRS]
    rows = [(names[cells[at] // len(names)], names[cells[at] % len(names)], f"{counts[at]:,}") for at in commonest]
    return table(["true class", "taken for", "times"], rows) if rows else Html()


def _scores_card(per_class: dict[str, dict[str, float]]) -> Html:
    named = list(per_class.items())
    if len(named) <= MOST_ROWS_OPEN:
        return card("Scores", _scores_table(named))
    named.sort(key=lambda item: (not item[1]["support"], item[1]["f1"]))
    rest = named[MOST_ROWS_OPEN:MOST_ROWS]
    more = tag("details", tag("summary", f"The next {len(rest):,}"), _scores_table(rest))
    return card(f"Scores, the weakest of {len(named):,} first", _scores_table(named[:MOST_ROWS_OPEN]), more)


def _scores_table(named: Sequence[tuple[str, dict[str, float]]]) -> Html:
    def row(name: str, scores: dict[str, float]) -> list[object]:
        bar = tag("td", f"{scores['f1']:.1%}", class_="bar", style=f"--share:{scores['f1']:.0%}")
        return [name, f"{scores['precision']:.1%}", f"{scores['recall']:.1%}", bar, f"{scores['support']:,}"]

    return table(["class", "precision", "recall", "F1", "samples"], (row(*item) for item in named))
