"""YAML text or Python data to nodes, within the limits. No tag is ever constructed, so a file cannot run code."""

import base64
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import yaml

from singa.engine.errors import KeyPath
from singa.engine.parts import Spec, describe
from singa.engine.text import shortened
from singa_cli.job import limits, syntax
from singa_cli.job.mistakes import Mistake, Mistakes
from singa_cli.job.nodes import Entries, Entry, Items, Node, Origin, Place, Scalar

_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TAG_PREFIX = "tag:yaml.org,2002:"
_TAGS = frozenset({"", "!", "str", "binary", "int", "float", "bool", "null", "seq", "map"})


class Budget:
    """Counts what one job holds, over all its files and arguments."""

    def __init__(self) -> None:
        self.values = 0
        self.characters = 0

    def spend(self, place: Place, depth: int, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if depth > limits.NESTING:
            raise Mistake(place, (), syntax.TOO_DEEP)
        if self.values > limits.VALUES or self.characters > limits.BYTES:
            size = f"{limits.VALUES:,} values" if self.values > limits.VALUES else f"{limits.BYTES:,} characters"
            raise Mistake(place, (), f"The job holds more than {size}, with aliases expanded, which is the limit.")


def read_yaml(text: str, origin: Origin, budget: Budget, mistakes: Mistakes) -> Node | None:
    """The one document in `text`, or None if there is none."""
    text = syntax.tidy(text, origin)
    try:
        return _Composer(yaml.parse(text, _PARSER), origin, budget, mistakes).document()
    except yaml.MarkedYAMLError as error:
        raise syntax.explain(error, text, origin) from error


class _Anchored(NamedTuple):
    node: Node
    height: int
    values: int
    characters: int


class _Composer:
    """Works from the parser's events, because PyYAML's own composer has no limits."""

    def __init__(self, events: Iterator[Any], origin: Origin, budget: Budget, mistakes: Mistakes) -> None:
        self._events = events
        self._origin = origin
        self._budget = budget
        self._mistakes = mistakes
        self._anchors: dict[str, _Anchored] = {}
        self._deepest = 0

    def document(self) -> Node | None:
        root = None
        for event in self._events:
            is_empty = isinstance(event, yaml.ScalarEvent) and not event.value and not event.style
            if isinstance(event, yaml.NodeEvent) and not is_empty:
                if root is not None:
                    raise Mistake(self._place(event), (), "A second document starts here. Remove the `---` above.")
                root = self._node(event, ())
        return root

    def _place(self, event: Any) -> Place:
        return syntax.place_of(self._origin, event.start_mark.line)

    def _node(self, event: Any, key: KeyPath) -> Node:
        place, budget = self._place(event), self._budget
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), place, key)
        if event.anchor is None:
            return self._content(event, place, key)
        values, characters, deepest = budget.values, budget.characters, self._deepest
        self._deepest = 0
        node = self._content(event, place, key)
        height, self._deepest = self._deepest - len(key), max(deepest, self._deepest)
        self._anchors[event.anchor] = _Anchored(node, height, budget.values - values, budget.characters - characters)
        return node

    def _spend(self, place: Place, depth: int, values: int, characters: int) -> None:
        self._deepest = max(self._deepest, depth)
        self._budget.spend(place, depth, values, characters)

    def _alias(self, name: str, place: Place, key: KeyPath) -> Node:
        if name not in self._anchors:
            name = shortened(name)
            raise Mistake(place, key, f"No finished anchor &{name} comes before *{name}. {syntax.QUOTE_PATTERNS}")
        node, height, values, characters = self._anchors[name]
        self._spend(place, len(key) + height, values, characters)
        return node

    def _content(self, event: Any, place: Place, key: KeyPath) -> Node:
        tag = (event.tag or "").removeprefix(_TAG_PREFIX)
        if tag not in _TAGS:
            raise Mistake(place, key, f"A job takes no tags like '{shortened(tag)}'. Quote text that starts with `!`.")
        if isinstance(event, yaml.ScalarEvent):
            self._spend(place, len(key), 1, len(event.value))
            text = _decode_binary(event.value, place, key) if tag == "binary" else event.value
            return Scalar(place, text, quoted=bool(event.style) or tag in ("str", "binary"))
        self._spend(place, len(key), 1, 0)
        if isinstance(event, yaml.SequenceStartEvent):
            return Items(place, [self._node(item, (*key, index)) for index, item in enumerate(self._children())])
        return Entries(place, self._entries(key))

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _entries(self, key: KeyPath) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        inherited: dict[str, Entry] = {}
        for event in self._children():
            place, name = self._place(event), self._node(event, (*key, "?"))
            if not isinstance(name, Scalar):
                raise Mistake(place, key, "A key must be a word, not a list or a mapping.")
            value = self._node(next(self._events), (*key, name.text))
            if name.text == "<<" and not name.quoted:
                inherited = _inherit(value, place, key) | inherited
            elif name.text in entries:
                line = entries[name.text].place.line
                where = f", on line {line} and on line {place.line}" if line != place.line else ""
                self._mistakes.add(place, (*key, name.text), f"This key is given twice{where}. Keep one.")
            else:
                entries[name.text] = Entry(place, value)
        return inherited | entries


def _inherit(value: Node, place: Place, key: KeyPath) -> dict[str, Entry]:
    """YAML's merge key. Of several mappings, the first wins."""
    entries: dict[str, Entry] = {}
    for source in reversed(value.items if isinstance(value, Items) else [value]):
        if not isinstance(source, Entries):
            raise Mistake(place, key, "`<<` takes a mapping, such as `<<: *defaults`, or a list of them.")
        entries |= source.entries
    return entries


def _decode_binary(text: str, place: Place, key: KeyPath) -> str:
    """How `job_to_yaml` keeps a file name that is not valid Unicode."""
    try:
        return base64.b64decode(text).decode("utf-8", "surrogatepass")
    except ValueError as error:
        raise Mistake(place, key, "This !!binary value does not hold text.") from error


def read_python(value: Any, place: Place, budget: Budget, key: KeyPath = ()) -> Node:
    """Python data as the nodes that its YAML form would give."""
    budget.spend(place, len(key), 1, len(value) if isinstance(value, str) else 0)
    if isinstance(value, Spec):
        value = describe(value)
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        items = {str(name): read_python(item, place, budget, (*key, str(name))) for name, item in value.items()}
        return Entries(place, {name: Entry(place, item) for name, item in items.items()})
    if isinstance(value, list | tuple):
        return Items(place, [read_python(item, place, budget, (*key, index)) for index, item in enumerate(value)])
    if isinstance(value, str | os.PathLike):
        return Scalar(place, os.fsdecode(value), quoted=True)
    if value is None:
        return Scalar(place, "")
    if isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 1024):
        return Scalar(place, str(value))
    raise Mistake(place, key, f"A job holds text, numbers, lists and mappings, and not this {type(value).__name__}.")
