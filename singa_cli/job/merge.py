"""Laying a job over the one that it extends, and an argument over a job. Mappings merge and lists replace."""

import logging
import re

from singa.engine.errors import KeyPath, suggest
from singa.engine.parts import Part, Spec, describe
from singa.engine.text import shortened
from singa_cli.job.forms import Block, Family, ListOf, MapOf, Nothing, Options, keys_of, listed, pick
from singa_cli.job.mistakes import Mistakes, dotted
from singa_cli.job.nodes import Entries, Entry, Items, Node, Place, Scalar, is_null, text_at
from singa_cli.job.reader import Budget, read_python
from singa_cli.job.scalars import means_nothing

logger = logging.getLogger(__name__)

_RIVALS = (("layers", "model"), ("epochs", "steps"), ("gamma", "factors"))
"""Endings of keys that say one thing in two ways, so that either replaces the other."""
_INDEX = re.compile("-?[0-9]{1,9}")


def merge(base: Entries, new: Entries, spec: type[Spec], mistakes: Mistakes) -> Entries:
    """Neither tree is changed: aliases share their nodes."""
    return Entries(new.place if not new.dotted else base.place, _Merger(mistakes).block(base.entries, new, spec, ()))


class _Merger:
    def __init__(self, mistakes: Mistakes) -> None:
        self._mistakes = mistakes

    def block(self, base: dict[str, Entry], new: Entries, spec: type[Spec] | None, key: KeyPath) -> dict[str, Entry]:
        known = keys_of(spec) if spec else {}
        replaced = {_rival(name, spec) for name, (_, node) in new.entries.items() if not _is_unset(node)}
        merged = {name: entry for name, entry in base.items() if name not in replaced}
        for name, (place, node) in new.entries.items():
            under = merged[name].value if name in merged else _default_list(spec, name, node)
            value = self._value(under, node, known.get(name, ()), (*key, name))
            # An argument that only passes through a block leaves it where the file put it.
            merged[name] = Entry(merged[name].place if _is_step(node) and name in merged else place, value)
        return merged

    def _value(self, base: Node | None, new: Node, options: Options, key: KeyPath) -> Node:
        block, family, mapping = pick(options, Block), pick(options, Family), pick(options, MapOf)
        if isinstance(new, Scalar) and is_null(new) and not new.text and (block or family):
            # A block whose keys are all commented out changes nothing.
            return new if base is None or pick(options, Nothing) else base
        if family and isinstance(new, Scalar) and family.part.is_location(new.text):
            return new
        if family and not isinstance(new, Items):
            return self._part(base, new, family.part, key)
        if not isinstance(new, Entries):
            return new
        if block or mapping:
            under = base.entries if isinstance(base, Entries) else {}
            return Entries(new.place, self.block(under, new, block.spec if block else None, key))
        sequence = pick(options, ListOf)
        return self._item(base, new, sequence, key) if sequence and new.dotted else new

    def _part(self, base: Node | None, new: Scalar | Entries, family: type[Part], key: KeyPath) -> Node:
        if isinstance(new, Scalar) and (not isinstance(base, Entries) or _is_unset(new)):
            return new
        under, over = _as_mapping(base, new.place), _as_mapping(new, new.place)
        before = _member(under, family)
        after = _member(over, family) if "type" in over.entries else before
        kept = under.entries
        if before and after and before is not after:
            kept = _keys_that_carry_over(kept, before, after, key)
        return Entries(under.place if _is_step(new) else new.place, self.block(kept, over, after, key))

    def _item(self, base: Node | None, new: Entries, form: ListOf, key: KeyPath) -> Node:
        """An argument such as net.layers.0.filters=64 or net.layers.conv1.filters=64."""
        items = _as_list(base)
        ((step, (place, node)),) = new.entries.items()
        names = [text_at(item, "name") for item in items]
        index = int(step) if _INDEX.fullmatch(step) else names.index(step) if step in names else None
        if index is None or not -len(items) <= index <= len(items):
            self._mistakes.add(place, key, _about_missing_item(step, names))
        elif index == len(items):
            items.append(self._value(None, node, form.item(index), (*key, index)))
        else:
            index %= len(items)
            items[index] = self._value(items[index], node, form.item(index), (*key, index))
        return Items(new.place, items)


def _rival(name: str, spec: type[Spec] | None) -> str | None:
    """Only keys that are both unset by default are rivals: snapshot.every_steps adds to snapshot.every_epochs."""
    unset = {key for key, field in spec.model_fields.items() if field.default is None} if spec else set()
    for ending, other in (order for pair in _RIVALS for order in (pair, pair[::-1])):
        rival = name.removesuffix(ending) + other
        if name.endswith(ending) and {name, rival} <= unset:
            return rival
    return None


def _is_step(node: Node) -> bool:
    return isinstance(node, Entries) and node.dotted


def _is_unset(node: Node) -> bool:
    return isinstance(node, Scalar) and means_nothing(node, ())


def _default_list(spec: type[Spec] | None, name: str, new: Node) -> Node | None:
    """What an argument like updater.betas.0=0.8 changes when the job leaves the list to its default."""
    if spec is None or name not in spec.model_fields or not _is_step(new):
        return None
    default = spec.model_fields[name].default
    return read_python(describe(default), new.place, Budget()) if isinstance(default, list | tuple) else None


def _as_list(node: Node | None) -> list[Node]:
    if node is None or is_null(node):
        return []
    return list(node.items) if isinstance(node, Items) else [node]


def _as_mapping(node: Node | None, place: Place) -> Entries:
    """A bare name is short for a mapping with only `type`."""
    if isinstance(node, Entries):
        return node
    if isinstance(node, Scalar) and not _is_unset(node):
        return Entries(node.place, {"type": Entry(node.place, node)})
    return Entries(place, {})


def _member(node: Entries, family: type[Part]) -> type[Part] | None:
    try:
        return family.member(shortened(text_at(node, "type") or family.default_type or ""))
    except ValueError:  # Conversion reports it, if it is still there then.
        return None


def _keys_that_carry_over(
    entries: dict[str, Entry], before: type[Part], after: type[Part], key: KeyPath
) -> dict[str, Entry]:
    """Drops the keys that only the old type has, unless they were typed on this command line."""
    stale = keys_of(before).keys() - keys_of(after).keys()
    kept = {name: entry for name, entry in entries.items() if name not in stale or entry.place.origin.is_argument}
    if dropped := [name for name in entries if name not in kept]:
        carried = [name for name in kept if name != "type"]
        keeps = f", and keeps {listed(carried)}" if carried else ""
        change = f"{after.type_name} in place of {before.type_name}"
        logger.info("%s is %s, so it drops %s%s.", dotted(key), change, listed(dropped), keeps)
    return kept


def _about_missing_item(step: str, names: list[str | None]) -> str:
    if not names:
        return f"This list is empty, so it has no item '{shortened(step)}'. Give the whole list in brackets."
    places = f" Its places are 0 to {len(names) - 1}, and {len(names)} adds an item."
    return f"This list has no item '{shortened(step)}'.{suggest(step, filter(None, names)) or places}"
