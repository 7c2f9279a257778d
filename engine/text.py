"""Numbers and users' names, as messages and reports show them."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import islice

_LONGEST_QUOTE = 60


def counted(count: int, noun: str) -> str:
    """1 step, 2,000 steps."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shortened(text: str) -> str:
    """Cut to fit in one line of a message."""
    cut = text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "..."
    return cut.replace("\n", "\\n")


def quoted(text: str) -> str:
    """Short, and with no control characters."""
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "...")


def some(items: Iterable[str], most: int = 5) -> str:
    """The first few items, joined by commas."""
    shown = list(islice(items, most + 1))
    return ", ".join(shown[:most]) + (" and more" if len(shown) > most else "")


def listing(names: Sequence[str], most: int = 10) -> str:
    """The first few names, quoted, and how many more there are."""
    shown = ", ".join(map(quoted, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def every(names: Sequence[str]) -> str:
    """For a list from which the user must choose. It is cut only where it would fill several screens."""
    return listing(names, 500)


def number_text(number: float, digits: int = 4) -> str:
    """As people write it: 51,250 and 0.00002. Large numbers keep all their whole digits."""
    rounded = f"{number:.{digits}g}"
    if not 1e-6 <= abs(number) < 1e15:
        return rounded
    return f"{number:,.0f}" if abs(float(rounded)) >= 10**digits else f"{Decimal(rounded):,f}"


def format_count(count: float) -> str:
    """A count in few characters: 950, 12.3 k, 25.6 M, 4.09 G. For every digit, use `f"{count:,}"`."""
    return _scaled(count, 1000, ("", "k", "M", "G", "T", "P"))


def format_bytes(size: float) -> str:
    """512 B, 1.50 KiB, 163 MiB."""
    return _scaled(size, 1024, ("B", "KiB", "MiB", "GiB", "TiB", "PiB"))


def _scaled(value: float, base: int, units: Sequence[str]) -> str:
    place = 0
    while abs(value) >= 999.5 and place < len(units) - 1:
        value, place = value / base, place + 1
    digits = f"{value:.0f}" if place == 0 and value % 1 == 0 else _three_digits(value)
    return f"{digits} {units[place]}".rstrip()


def _three_digits(value: float) -> str:
    return f"{value:.{2 if abs(value) < 9.995 else 1 if abs(value) < 99.95 else 0}f}"


def format_duration(seconds: float) -> str:
    """340 ms, 12.3 s, 4m 05s, 2h 07m, 3d 04h."""
    if not math.isfinite(seconds):
        return "unknown"
    if seconds < 0.9995:
        return f"{_three_digits(seconds * 1000)} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours:02}h"
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {rest:02}s"
