"""Dates as people write them, as days since 1970."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Literal, get_args

import numpy as np

from singa.engine.arrays import Array

DateOrder = Literal["day_first", "month_first"]

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:t|,? )(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_FORMS = [
    re.compile(form + _TIME)
    for form in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
        rf"(?P<first>\d\d?)[-/](?P<next>\d\d?)[-/]{_YEAR}",
        rf"(?:[a-z]+, )?(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- /]?(?P<month>[a-z]+)[.,]?[- /]?{_YEAR}",
        rf"(?:[a-z]+, )?(?P<month>[a-z]+)\.?[- ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[- ]{_YEAR}",
        r"(?P<month>[a-z]+)\.?[- ](?P<year>\d{4})",
    )
]
_ISO_LINES = re.compile(r"(?:(?:[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?)?\n)*+", re.ASCII)
_EPOCH = date(1970, 1, 1)
# A spreadsheet shows a date that has lost its format as the days since the end of 1899.
_SERIAL = re.compile(r"[1-7]\d{4}(?:[.,]\d+)?")
_SERIAL_OF_EPOCH = 25569
# Unix time, in milliseconds as pandas writes it to JSON, or in seconds. 2024013114 and the like are not among them.
_UNIX_TIME = re.compile(r"(?P<milliseconds>[3-9]\d{11}|1[0-8]\d{11})|1[0-8]\d{8}")


def read_dates(texts: Sequence[str]) -> dict[DateOrder, Array]:
    """The texts read in each order. NaN stands for a text that is not a date in that order."""
    if _ISO_LINES.fullmatch("\n".join([*texts, ""])):
        with suppress(ValueError):  # A day that the month lacks.
            moments = np.array(texts, "datetime64[s]")
            days, seconds = np.divmod(moments.astype(np.int64), 86400)
            return dict.fromkeys(get_args(DateOrder), np.where(np.isnat(moments), np.nan, days + seconds / 86400))
    pairs = np.array([_parse(text.lower()) for text in texts]).reshape(-1, 2)
    return {"day_first": pairs[:, 0], "month_first": pairs[:, 1]}


def _parse(text: str) -> tuple[float, float]:
    if _SERIAL.fullmatch(text):
        days = float(text.replace(",", ".")) - _SERIAL_OF_EPOCH
        return days, days
    if unix := _UNIX_TIME.fullmatch(text):
        days = int(text) / (86_400_000 if unix["milliseconds"] else 86_400)
        return days, days
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None) if len(text) < 60 else None
    if not match:
        return math.nan, math.nan
    parts = match.groupdict()
    year, time = _year(parts["year"]), _time(parts)
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["next"])
        return _days(year, second, first) + time, _days(year, first, second) + time
    month = int(parts["month"]) if parts["month"].isdecimal() else _MONTHS.get(parts["month"], 0)
    days = _days(year, month, int(parts.get("day", 1))) + time
    return days, days


def _year(text: str) -> int:
    """Two digits mean 1969 to 2068, as in POSIX."""
    return int(text) if len(text) == 4 else 1969 + (int(text) - 69) % 100


def _days(year: int, month: int, day: int) -> float:
    try:
        return (date(year, month, day) - _EPOCH).days
    except ValueError:
        return math.nan


def _time(parts: dict[str, str]) -> float:
    """The time as a share of a day, in UTC where an offset is given."""
    if not parts["hour"]:
        return 0
    hour = int(parts["hour"]) % 12 + 12 * (parts["half"] == "pm") if parts["half"] else int(parts["hour"])
    offset = 60 * int(parts["zone_hour"] or 0) + int(parts["zone_minute"] or 0)
    minutes = 60 * hour + int(parts["minute"]) + (offset if parts["sign"] == "-" else -offset)
    return (60 * minutes + float((parts["second"] or "0").replace(",", "."))) / 86400


def has_zone(text: str) -> bool:
    return bool(re.search(r":\d\d(\.\d+)? ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$", text, re.IGNORECASE))
