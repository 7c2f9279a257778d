"""Text to the value that a key takes. The key's type decides, so `1e-3` is a number and a class `no` is text."""

import math
import os
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

from singa.datasets.sources.builtin import SETS, is_builtin
from singa.engine.errors import suggest
from singa.engine.parts import Part, loose, spelt
from singa.engine.text import shortened
from singa_cli.job import syntax
from singa_cli.job.forms import Block, Choice, Family, Flag, Nothing, Number, Options, Text, pick
from singa_cli.job.nodes import Scalar, is_null

UNFIT: Any = object()
"""Stands for a value that could not be converted."""

_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_LONGEST_NUMBER = 100
_DIGITS = "[0-9]+(?:_[0-9]+)*"
_WHOLE = re.compile(rf"[-+]?{_DIGITS}")
_NUMBER = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]{{1,4}})?")
_WITH_COMMA = re.compile(r"[-+]?[0-9.]*,[0-9,.]+(?:[eE][-+]?[0-9]+)?")
_PERCENT = re.compile(r"([0-9]+(?:\.[0-9]+)?)\s?%")
_FRACTION = re.compile(r"([0-9]+)\s?/\s?([1-9][0-9]*)")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)", re.ASCII)
_URL = re.compile("[a-zA-Z][a-zA-Z0-9+]{1,15}://")


def convert_scalar(node: Scalar, options: Options) -> Any:
    """The value, or `UNFIT`. Raises `ValueError` for a path that cannot be meant."""
    text, as_text = node.text, pick(options, Text)
    # Where any text will do, quotes settle that it is text.
    if as_text and not as_text.is_path and node.quoted:
        return text
    if pick(options, Nothing) and means_nothing(node, options):
        return None
    for convert in (_choice, _number, _flag):
        if (value := convert(node, options)) is not UNFIT:
            return value
    if as_text is None or (not text and (as_text.is_path or not node.quoted)):
        return UNFIT
    if pick(options, Number) and _looks_numeric(text):
        return UNFIT
    if (family := pick(options, Family)) and not _names_place(node, family.part):
        return UNFIT
    return _locate(text, node.place.origin.folder) if as_text.is_path else text


def _names_place(node: Scalar, family: type[Part]) -> bool:
    """A part's name goes before a folder's."""
    is_folder = os.path.isdir(os.path.join(node.place.origin.folder, node.text))  # noqa: PTH112, PTH118
    return family.is_location(node.text) or (is_folder and not spelt(node.text, family.members))


def means_nothing(node: Scalar, options: Options) -> bool:
    """`null`. Also `none` unless it could be a name, and `false` for a block or a part."""
    is_part = pick(options, Block) or pick(options, Family)
    if is_null(node) or (is_part and flag_of(node) is False):
        return True
    return node.text.lower() == "none" and Text(is_path=False) not in options


def flag_of(node: Scalar) -> bool | None:
    return _FLAGS.get(node.text.strip().lower())


def as_yaml_would(node: Scalar) -> Any:
    """For a key that does not say what it takes."""
    if node.quoted:
        return node.text
    guess = convert_scalar(node, (Nothing(), Number(whole=bool(_WHOLE.fullmatch(node.text))), Text()))
    return {"true": True, "false": False}.get(node.text.lower(), node.text if guess is UNFIT else guess)


def is_number(text: str) -> bool:
    return len(text) <= _LONGEST_NUMBER and _NUMBER.fullmatch(text) is not None


def _looks_numeric(text: str) -> bool:
    patterns = (_NUMBER, _WITH_COMMA, _PERCENT)
    return len(text) <= _LONGEST_NUMBER and any(pattern.fullmatch(text.strip()) for pattern in patterns)


def _choices(options: Options) -> dict[str, Any]:
    return {str(value): value for form in options if isinstance(form, Choice) for value in form.values}


def _choice(node: Scalar, options: Options) -> Any:
    choices, word = _choices(options), node.text.strip().lower()
    for name, value in choices.items():
        if name.lower() == word or (word[:1].isalpha() and loose(name) == loose(word)):
            return value
    if "none" in choices and node.text and (is_null(node) or (word.isalpha() and flag_of(node) is False)):
        return "none"
    return UNFIT


def _number(node: Scalar, options: Options) -> Any:
    text = node.text.strip().replace("\N{MINUS SIGN}", "-")
    if not is_number(text) or not math.isfinite(float(text)):
        return UNFIT
    exact, looks_whole = Decimal(text), _WHOLE.fullmatch(text) is not None
    forms = [form for form in options if isinstance(form, Number)]
    for form in sorted(forms, key=lambda form: form.whole != looks_whole):
        value = int(exact) if form.whole else float(text)
        if form.allows(value) and (value == exact or not form.whole):
            return value
    return UNFIT


def _flag(node: Scalar, options: Options) -> Any:
    flag = flag_of(node)
    return flag if flag is not None and pick(options, Flag) else UNFIT


def _locate(text: str, folder: Path) -> str:
    if text.startswith("hf:") or is_builtin(text):
        return text
    if _URL.match(text):
        raise ValueError(f"'{shortened(text)}' is an address. Download it, and give the path of the copy.")
    path = absolute(text, folder)
    if os.path.lexists(path):
        return path
    if variables := _VARIABLE.findall(text):
        for name in (name for name in variables if name not in os.environ):
            raise ValueError(f"The path has the environment variable ${name}, which is not set.")
        return absolute(os.path.expandvars(text), folder)
    if _CONTROL.search(text):
        raise ValueError(f"The path {text[:80]!r} holds a control character. {syntax.BACKSLASHES}")
    return spelt(shortened(text), SETS) or path  # Such as CIFAR-10.


def absolute(text: str, folder: Path) -> str:
    """Links are not followed, as a link's own name says what kind of file it is. Windows' backslashes are taken."""
    written, portable = (
        os.path.normpath(folder / _expand_home(spelling)) for spelling in (text, text.replace("\\", "/"))
    )
    return portable if portable != written and not os.path.lexists(written) and os.path.lexists(portable) else written


def _expand_home(text: str) -> Path:
    try:
        return Path(text).expanduser() if text.startswith("~") else Path(text)
    except (RuntimeError, ValueError):  # No such user: it is a name that starts with a tilde.
        return Path(text)


def advice(node: Scalar, options: Options) -> str:
    """A sentence to append, about the likely cause of an unfit value."""
    text = node.text.strip()[:_LONGEST_NUMBER]
    if pick(options, Number):
        if _WITH_COMMA.fullmatch(text):
            return " Write decimals with a point, thousands with no comma, and a list in brackets."
        if match := _PERCENT.fullmatch(text):
            return f" Write it as a share: {float(match[1]) / 100:g}."
        if match := _FRACTION.fullmatch(text):
            return f" Write it as a decimal: {int(match[1]) / int(match[2]):g}."
        if is_number(text) and Text(is_path=True) in options:
            return f" For a file or a folder of that name, write ./{text}."
    if re.match(r"\w+\s?[=:]", text):
        return " A key is written `key: value`, with a space after the colon."
    return suggest(text, _choices(options))
