"""Results go to stdout and progress to stderr, with escape codes only on a terminal. rich loads only for one."""

import functools
import math
import os
import re
import sys
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

# Control codes, line and paragraph separators, marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLUMN_GAP = "  "
_NARROWEST_WRAP = 24
_MOST_HELD_CHARACTERS = 2**23


def is_watched() -> bool:
    """Whether stderr is a terminal."""
    # A live display swaps sys.stderr for a proxy.
    return getattr(sys.stderr, "rich_proxied_file", sys.stderr).isatty()


def results() -> "Console":
    """The console for a terminal on stdout. Like `progress`, it reads no markup: style with `rich.text.Text`."""
    return _console(stderr=False)


def progress() -> "Console":
    """The console for a terminal on stderr. Give it to any live display, so that notices appear above the display."""
    return _console(stderr=True)


@functools.cache
def _console(stderr: bool) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, force_terminal=True, markup=False, emoji=False, highlight=False)


def safe(text: object) -> str:
    """Users' text as one line that a terminal shows and never obeys: an escape becomes `\\x1b`.

    Brackets are left alone, as the consoles read no markup. rich's `TextColumn` does, unless given `markup=False`.
    """
    visible = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return visible.encode(encoding, "backslashreplace").decode(encoding)


def _safe_lines(text: str) -> str:
    return "\n".join(map(safe, text.split("\n")))


def print_text(text: str = "") -> None:
    """Lines of a result, made safe and never wrapped."""
    sys.stdout.write(_safe_lines(text) + "\n")


def print_piece(text: str) -> None:
    """Part of a result that is still being made, shown at once. Tabs stay, as no column follows."""
    sys.stdout.write("\t".join(map(_safe_lines, text.split("\t"))))
    sys.stdout.flush()


def notice(message: str, label: str = "", style: str = "") -> None:
    """Lines on stderr, made safe and never wrapped. `style` is the label's."""
    head, lines = f"{label}: " if label else "", _safe_lines(message)
    if is_watched():
        from rich.text import Text

        progress().print(Text.assemble((head, style), lines), soft_wrap=True)
    else:
        print(head + lines, file=sys.stderr, flush=True)


def print_json(document: object) -> None:
    """One strict JSON document on stdout. Paths become text, arrays lists, and non-finite numbers null."""
    sys.stdout.write(_json(document) + "\n")


@contextmanager
def json_list() -> Iterator[Callable[[object], None]]:
    """Takes a long list's items one by one, and prints it only once it is whole."""
    import shutil
    import tempfile

    with tempfile.SpooledTemporaryFile(_MOST_HELD_CHARACTERS, "w+") as spool:
        openings = chain(["\n"], repeat(",\n"))

        def add(item: object) -> None:
            spool.write(next(openings) + textwrap.indent(_json(item), "  "))

        spool.write("[")
        yield add
        spool.write("\n]\n")
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout)


def _json(document: object) -> str:
    import json

    return json.dumps(_plain(document), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return _plain(value.tolist()) if hasattr(value, "tolist") else value


def print_table(headings: Sequence[str] | None, rows: Iterable[Sequence[object]], right: Collection[int] = ()) -> None:
    """Aligned columns on stdout. Cells are made safe and never cut. `right` numbers the columns to align right.

    On a terminal a long last column wraps under itself. Elsewhere each row is one line, for grep.
    """
    from rich.cells import cell_len

    table = [[safe(cell) for cell in row] for row in ([headings, *rows] if headings else rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    indent = sum(width + len(_COLUMN_GAP) for width in widths[:-1])
    room = results().width - indent if sys.stdout.isatty() else None
    for number, row in enumerate(table):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [gaps[place] + cell if place in right else cell + gaps[place] for place, cell in enumerate(row)]
        if room is not None and _NARROWEST_WRAP <= room < len(cells[-1].rstrip()):
            pieces = textwrap.wrap(cells[-1], room, break_long_words=False, break_on_hyphens=False)
            cells[-1] = ("\n" + " " * indent).join(pieces)
        line = _COLUMN_GAP.join(cells).rstrip()
        if headings and number == 0 and room is not None:
            results().print(line, style="bold", soft_wrap=True)
        else:
            sys.stdout.write(line + "\n")
