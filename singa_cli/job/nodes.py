"""A job as it was written: lists, mappings and unconverted text, each with the place that it came from."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from singa.engine.errors import KeyPath

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})


@dataclass(frozen=True)
class Origin:
    """A file, a KEY=VALUE argument or a Python mapping."""

    label: str
    folder: Path
    """Where its relative paths start."""
    is_argument: bool = False
    is_run_job: bool = False


class Place(NamedTuple):
    origin: Origin
    line: int | None = None

    def __str__(self) -> str:
        return self.origin.label if self.line is None else f"{self.origin.label}:{self.line}"


@dataclass(slots=True)
class Scalar:
    place: Place
    text: str
    quoted: bool = False


@dataclass(slots=True)
class Items:
    place: Place
    items: list["Node"]


class Entry(NamedTuple):
    place: Place
    """The key's."""
    value: "Node"


@dataclass(slots=True)
class Entries:
    place: Place
    entries: dict[str, Entry]
    dotted: bool = False
    """A step of an argument's dotted key, which may stand for a place in a list."""


Node = Scalar | Items | Entries


def is_null(node: Node) -> bool:
    return isinstance(node, Scalar) and not node.quoted and node.text in _NULLS


def text_at(node: Node, name: str) -> str | None:
    """The text that a mapping holds under `name`."""
    entry = node.entries.get(name) if isinstance(node, Entries) else None
    return entry.value.text if entry and isinstance(entry.value, Scalar) else None


def find(root: Node, key: KeyPath) -> Place:
    """Where `key` was written. For a key that was left to its default, where the nearest block around it was."""
    node, place = root, Place(root.place.origin)
    for step in key:
        if isinstance(node, Entries) and str(step) in node.entries:
            place, node = node.entries[str(step)]
        elif isinstance(node, Items) and isinstance(step, int) and -len(node.items) <= step < len(node.items):
            node = node.items[step]
            place = node.place
        elif step != 0:  # A single item stands for a list of one.
            break
    return place
