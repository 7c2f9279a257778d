"""Comparing and quoting what people type."""

import re
import unicodedata
from collections.abc import Iterable

_UNSEEN = re.compile("[\0\u200b\ufeff]")


def tidy(cell: str) -> str:
    """The cell without what a reader cannot see: outer and repeated spaces, NULs, the way accents are stored."""
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFC", _UNSEEN.sub("", cell))
    return " ".join(cell.split())


def are_tidy(cells: Iterable[str]) -> bool:
    """A quick test that passes columns of numbers or single words."""
    text = "".join(cells)
    return text.isascii() and text.isprintable() and " " not in text


def folded(text: str) -> str:
    """Equal for texts that differ only in letter case or width."""
    return unicodedata.normalize("NFKC", text).casefold()


def loose(name: str) -> str:
    """Equal for `body_mass_g` and `Body Mass (g)`."""
    return re.sub(r"[\W_]+", "", folded(name)) or name


def words(name: str) -> list[str]:
    """`customerID` gives customer, id."""
    return re.findall(r"[^\W_]+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
