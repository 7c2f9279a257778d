"""Nodes to specs, from the leaves up, noting every mistake on the way."""

from typing import Any, TypeVar

from pydantic import ValidationError

from singa.engine.errors import KeyPath, UserError, suggest
from singa.engine.parts import Part, Spec
from singa.engine.text import shortened
from singa_cli.job import hints, limits, scalars
from singa_cli.job.forms import (
    Anything,
    Block,
    Family,
    ListOf,
    MapOf,
    Nothing,
    Number,
    Options,
    in_words,
    keys_of,
    pick,
)
from singa_cli.job.mistakes import Mistake, Mistakes
from singa_cli.job.nodes import Entries, Entry, Items, Node, Scalar, find, is_null
from singa_cli.job.scalars import UNFIT

_Root = TypeVar("_Root", bound=Spec)


def convert(root: Entries, spec: type[_Root], mistakes: Mistakes) -> _Root:
    """The result means something only if no mistake was added."""
    converted: _Root = _Converter(root, spec, mistakes).block(root.entries, spec, ())
    return converted


class _Converter:
    """Each method returns a value, or notes why there is none and returns `UNFIT`."""

    def __init__(self, root: Entries, spec: type[Spec], mistakes: Mistakes) -> None:
        self._root = root
        self._spec = spec
        self._mistakes = mistakes
        self._layers = 0
        self._open_families: list[type[Part]] = []

    def _refuse(self, key: KeyPath, message: str) -> Any:
        self._mistakes.add(find(self._root, key), key, message)
        return UNFIT

    def _value(self, node: Node, options: Options, key: KeyPath) -> Any:
        if isinstance(node, Scalar):
            return self._scalar(node, options, key)
        if isinstance(node, Items):
            lists = [form for form in options if isinstance(form, ListOf) and _holds(form, len(node.items))]
            if lists:
                return self._list(node.items, lists[0], key)
        elif block := pick(options, Block):
            return self.block(node.entries, block.spec, key)
        elif family := pick(options, Family):
            return self._part(node, family.part, key)
        elif mapping := pick(options, MapOf):
            values = {name: self._value(item, mapping.value, (*key, name)) for name, (_, item) in node.entries.items()}
            return UNFIT if UNFIT in values.values() else values
        return self._otherwise(node, options, key)

    def _scalar(self, node: Scalar, options: Options, key: KeyPath) -> Any:
        if _is_empty_list(node, options):
            return []
        try:
            value = scalars.convert_scalar(node, options)
        except ValueError as error:
            return self._refuse(key, str(error))
        if value is not UNFIT:
            return value
        if (block := pick(options, Block)) and _is_empty_block(node, options):
            return self.block({}, block.spec, key)
        if not is_null(node) and (family := pick(options, Family)):
            return self._part(node, family.part, key)
        return self._otherwise(node, options, key)

    def _otherwise(self, node: Node, options: Options, key: KeyPath) -> Any:
        if pick(options, Anything):
            return _as_yaml_would(node)
        single = pick(options, ListOf)
        if single and _holds(single, 1) and _may_be_item(node, options):
            return self._list([node], single, key)
        if isinstance(node, Scalar) and not node.text and not node.quoted:
            return self._refuse(key, f"This has no value. Give {in_words(options)}.")
        is_vast = isinstance(node, Scalar) and scalars.is_number(node.text) and float(node.text) >= 2**31 - 1
        advice = hints.about_unfit(node, options)
        return self._refuse(key, f"Give {in_words(options, is_vast)}, not {_found(node)}.{advice}")

    def _list(self, items: list[Node], form: ListOf, key: KeyPath) -> Any:
        values = [self._value(item, form.item(index), (*key, index)) for index, item in enumerate(items)]
        return UNFIT if any(value is UNFIT for value in values) else values

    def _part(self, node: Scalar | Entries, family: type[Part], key: KeyPath) -> Any:
        entries = dict(node.entries) if isinstance(node, Entries) else {}
        named = entries.pop("type").value if "type" in entries else node
        # Inside a part of its own kind, a missing type would be read as "the same again", not as the default.
        default = None if family in self._open_families else family.default_type
        name = default if named is node and isinstance(node, Entries) else getattr(named, "text", None)
        name_key = key if named is node else (*key, "type")
        if not name:
            return self._refuse(name_key, hints.about_missing_type(entries, family))
        try:
            member = family.member(shortened(name))
        except ValueError as error:
            return self._refuse(name_key, hints.about_unknown_member(name, family, error))
        before = self._layers
        self._open_families.append(family)
        part = self.block(entries, member, key)
        self._open_families.pop()
        if family.kind == "layer":
            self._count_layers(before, getattr(part, "repeat", 1), key)
        return part

    def _count_layers(self, before: int, repeat: object, key: KeyPath) -> None:
        nested = self._layers - before
        self._layers = before + max(1, nested) * (repeat if isinstance(repeat, int) else 1)
        if self._layers > limits.LAYERS:
            message = f"The net has more than {limits.LAYERS:,} layers, which is the limit."
            raise Mistake(find(self._root, key), key, message)

    def block(self, entries: dict[str, Entry], spec: type[Spec], key: KeyPath) -> Any:
        known, values = keys_of(spec), {}
        for name, (_, node) in entries.items():
            if name not in known:
                values[name] = self._refuse((*key, name), hints.about_unknown_key(name, spec, self._spec))
            elif spec.model_fields[name].is_required() or not _asks_for_default(node, known[name]):
                values[name] = self._value(node, known[name], (*key, name))
        unknown = [name for name in entries if name not in known]
        for name, field in spec.model_fields.items():
            if field.is_required() and name not in values:
                is_misspelt = any(hints.meant_key(other, [name]) or suggest(other, [name]) for other in unknown)
                values[name] = UNFIT if is_misspelt else self._missing(known[name], (*key, name))
        return self._validate(values, spec, key)

    def _missing(self, options: Options, key: KeyPath) -> Any:
        if block := pick(options, Block):  # It knows best what it lacks.
            return self.block({}, block.spec, key)
        return self._refuse(key, f"This key is missing. Give {in_words(options)}.")

    def _validate(self, values: dict[str, Any], spec: type[Spec], key: KeyPath) -> Any:
        """What is left are the spec's own rules. Those between keys count only once every key has a value."""
        fit = {name: value for name, value in values.items() if value is not UNFIT}
        is_whole = len(fit) == len(values)
        try:
            validated = spec.model_validate(fit)
        except ValidationError as error:
            # A union complains once a branch. A validator's own words say the most.
            details = sorted(error.errors(), key=lambda detail: detail["type"] == "value_error")
            for field, message in {detail["loc"][:1]: detail["msg"] for detail in details}.items():
                if is_whole or (field and field[0] in fit):
                    self._refuse((*key, *field), message.removeprefix("Value error, ").removesuffix(".") + ".")
        except UserError as error:
            for each in error.errors if is_whole else ():
                is_inner = not each.key or each.key[0] in keys_of(spec)
                self._refuse((*key, *each.key) if is_inner else each.key, str(each))
        else:
            return validated if is_whole else UNFIT
        return UNFIT


def _holds(form: ListOf, length: int) -> bool:
    return form.fewest <= length and (form.most is None or length <= form.most)


def _is_empty_list(node: Scalar, options: Options) -> bool:
    form = pick(options, ListOf) if len(options) == 1 else None
    return form is not None and _holds(form, 0) and scalars.means_nothing(node, form.item(0))


def _is_empty_block(node: Scalar, options: Options) -> bool:
    """`train:` with nothing under it, or `early_stopping: true`."""
    if pick(options, Nothing):
        return node.text.isalpha() and scalars.flag_of(node) is True
    return len(options) == 1 and is_null(node)


def _may_be_item(node: Node, options: Options) -> bool:
    """Whether to take a value as a list of one. Text like "3, 32" is a list with its brackets left out."""
    if isinstance(node, Scalar):
        is_numeric = any(isinstance(form, ListOf) and pick(form.item(0), Number) for form in options)
        return not is_null(node) and not pick(options, Number) and (not is_numeric or scalars.is_number(node.text))
    return isinstance(node, Entries)


def _asks_for_default(node: Node, options: Options) -> bool:
    """`schedule: none` undoes a part that the extended job chose."""
    family = options[0]
    if len(options) > 1 or not isinstance(family, Family) or not isinstance(node, Scalar):
        return False
    return is_null(node) or (scalars.means_nothing(node, options) and "none" not in family.part.members)


def _as_yaml_would(node: Node) -> Any:
    if isinstance(node, Items):
        return [_as_yaml_would(item) for item in node.items]
    if isinstance(node, Entries):
        return {name: _as_yaml_would(item) for name, (_, item) in node.entries.items()}
    return scalars.as_yaml_would(node)


def _found(node: Node) -> str:
    if isinstance(node, Items):
        return f"a list of {len(node.items)}" if node.items else "an empty list"
    return f"'{shortened(node.text)}'" if isinstance(node, Scalar) else "a mapping"
