"""Building HTML. Any text that is not marked as `Html` is escaped, so users' text needs no further care."""

import base64
import html
import io
import re
from collections.abc import Iterable, Sequence

from PIL import Image

# Control codes but tab and line feed, marks that reorder text, and lone surrogates, which UTF-8 cannot hold.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_METRIC_NAMES = {"f1": "F1", "rmse": "RMSE", "mae": "MAE", "auc": "AUC", "iou": "IoU", "dice": "Dice", "r2": "R²"}


class Html(str):
    """Markup that is ready for the page."""


def escaped(content: object) -> str:
    if isinstance(content, Html):
        return content
    return html.escape(_UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], str(content)))


def tag(element: str, *children: object, **attributes: object) -> Html:
    """An attribute that is `None` is left out. `class_` is written as `class`, and `aria_label` as `aria-label`."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escaped(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    rest = "" if element == "img" else f"{''.join(map(escaped, children))}</{element}>"
    return Html(f"<{element}{written}>{rest}")


def section(title: str, note: str, *content: Html) -> Html:
    return tag("section", tag("h2", title), tag("p", note), *content)


def card(title: str, *content: Html) -> Html:
    return tag("div", tag("h3", title), *content, class_="card")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    """A cell that is `Html` brings its own `td`."""
    head = tag("tr", *(tag("th", heading) for heading in headings))
    body = (tag("tr", *(cell if isinstance(cell, Html) else tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body), class_="scroll")


def image(picture: Image.Image, alt: str, lossy: bool = False) -> Html:
    """A lossless picture is enlarged without smoothing, as its single pixels matter."""
    content, kind = io.BytesIO(), "jpeg" if lossy else "png"
    picture.save(content, kind, quality=85, compress_level=3)
    source = Html(f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}")
    return tag("img", src=source, alt=alt, class_=None if lossy else "pixels")


def metric_name(label: str) -> str:
    target, mark, name = label.rpartition("/")
    return target + " " * bool(mark) + _METRIC_NAMES.get(name, name.replace("_", " "))
