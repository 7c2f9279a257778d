"""Numbers as people write them: 1,234.5 and 1.234,5, (12), $5, 12 kg."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np

from singa.engine.arrays import Array

DecimalMark = Literal["point", "comma"]

_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
_MISSING = {"", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", "?", *_ERRORS}
# These can be a category, but not a number or a date.
NO_VALUE = {*_MISSING, "none", "nil", "missing", "unknown", "-", "--", "–", "—", "."}

_PLAIN_LINES = re.compile(r"(?:(?:-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|NA|NaN|nan|)\n)*+", re.ASCII)
_DECIMAL_POINT = re.compile(r"\.(?!\d{3}\D)|^-?0\.", re.MULTILINE)
_DRESSED = re.compile(
    r"(?P<sign>[-+]?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?[.,]?)(?P<exponent>[eE][-+]?\d+)?(?P<minus>-?)"
    r"(?: ?(?P<unit>(?:[^\W\d_]|[%°])[^\s\d.,]{0,9}[23]?))?"
)
_CURRENCY = re.compile(r" ?[$€£¥₹₩₽] ?")
_NOTATIONS: dict[DecimalMark, re.Pattern[str]] = {
    # Groups of two before the last are India's way.
    "point": re.compile(r"(?P<whole>\d*|[1-9]\d{0,2}(?:[,' ]\d{2,3})*[,' ]\d{3})(?:\.(?P<part>\d*))?"),
    "comma": re.compile(r"(?P<whole>\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(?P<part>\d*))?"),
}
MULTIPLES = {"k": 1e3, "K": 1e3, "m": 1e6, "M": 1e6, "B": 1e9, "bn": 1e9}
LARGEST = float(np.finfo(np.float32).max)


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def is_blank(text: str) -> bool:
    """Empty, or a spreadsheet's error."""
    return not text or text.lower() in _ERRORS


def has_no_value(text: str) -> bool:
    """Whether the cell is missing, in a column of numbers or dates."""
    return text.lower() in NO_VALUE


def read_numbers(texts: Sequence[str], expands: bool = False) -> tuple[dict[DecimalMark, Array], str]:
    """The texts read with each decimal mark, and their unit. NaN stands for a text that is no number with that mark.

    With `expands`, 50K is 50,000. Otherwise K is a unit, such as kelvin.
    """
    pairs, unit = (_read_plain(texts), "") if _are_plain(texts) else _read_dressed(texts, expands)
    pairs[np.abs(pairs) > LARGEST] = math.nan
    return {"point": pairs[:, 0], "comma": pairs[:, 1]}, unit


def _are_plain(texts: Sequence[str]) -> bool:
    """Large tables are written by programs. Two searches over a whole column show it, and save parsing each cell."""
    lines = "\n".join([*texts, ""])
    return bool(_DECIMAL_POINT.search(lines) and _PLAIN_LINES.fullmatch(lines)) and lines.count("\n") == len(texts)


def _read_plain(texts: Sequence[str]) -> Array:
    values = [float(text) if text and text != "NA" else math.nan for text in texts]
    return np.column_stack([values, np.full(len(values), math.nan)])


def are_abbreviated(texts: Sequence[str]) -> bool:
    """Whether amounts such as 50K stand beside 900 or 1.2M."""
    endings = {text[-1] for text in texts if text}
    if endings.isdisjoint(name[-1] for name in MULTIPLES):
        return False
    units = {unit for _, _, unit in map(_parse, texts) if unit is not None}
    # 5m beside a bare 7 may be metres.
    return len(units) > 1 and units <= {"", *MULTIPLES} and units != {"", "m"}


def _read_dressed(texts: Sequence[str], expands: bool) -> tuple[Array, str]:
    parsed = [_parse(text) for text in texts]
    for place, (point, comma, unit) in enumerate(parsed if expands else ()):
        if factor := MULTIPLES.get(unit or ""):
            parsed[place] = float(f"{point * factor:.15g}"), float(f"{comma * factor:.15g}"), ""
    units = Counter(unit for _, _, unit in parsed if unit is not None)
    usual = units.most_common(1)[0][0] if units else ""
    # 2 lb among kilograms is no number that can be used, but a bare 2 is.
    pairs = [(point, comma) if unit in (usual, "") else (math.nan, math.nan) for point, comma, unit in parsed]
    return np.array(pairs).reshape(-1, 2), usual


def _parse(text: str) -> tuple[float, float, str | None]:
    """The value with a decimal point, the value with a decimal comma, and the unit."""
    if text.isdecimal():
        return float(text), float(text), ""
    text = _CURRENCY.sub("", unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'"))
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    match = _DRESSED.fullmatch(text) if len(text) < 100 else None
    if not match:
        return math.nan, math.nan, None
    return _value(match, "point"), _value(match, "comma"), match["unit"] or ""


def _value(match: re.Match[str], mark: DecimalMark) -> float:
    digits = _NOTATIONS[mark].fullmatch(match["digits"])
    if not digits:
        return math.nan
    whole = re.sub(r"\D", "", digits["whole"])
    size = float(f"{whole}.{digits['part'] or 0}{match['exponent'] or ''}")
    return -size if "-" in (match["sign"], match["minus"]) else size


def without_zero_part(text: str) -> str:
    """pandas writes 3 as 3.0 once its column has a gap."""
    whole, mark, part = text.replace(",", ".").partition(".")
    return whole if mark and whole.removeprefix("-").isdecimal() and part in ("0", "00") else text
