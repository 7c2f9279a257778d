"""Which columns matter to the net."""

from collections.abc import Mapping

from singa.engine.text import number_text
from singa_cli.report.markup import Html, card, section, table, tag

MOST_COLUMNS = 30


def section_of(importances: Mapping[str, float]) -> Html:
    if not importances:
        return Html()
    largest = max(*importances.values(), 1e-30)
    rows = (
        [name, tag("td", number_text(rise, 3), class_="bar", style=f"--share:{max(rise, 0) / largest:.0%}")]
        for name, rise in list(importances.items())[:MOST_COLUMNS]
    )
    note = "How much the loss rises when a column is shuffled. Columns that say the same thing share their importance."
    return section("Columns", note, card("Importance", table(["column", "rise of the loss"], rows)))
