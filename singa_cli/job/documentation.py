"""What the declarations say about themselves: class docstrings, and the strings under their fields."""

import ast
import functools
import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from singa.engine.parts import FAMILIES, Part, Spec
from singa_cli.job.forms import Block, ListOf, Options, in_words, keys_of
from singa_cli.job.spec import Job
from singa_cli.job.writer import brief

_FIRST_KINDS = ("model", "layer", "initializer", "optimizer", "schedule", "regularizer", "constraint", "loss", "metric")


@dataclass(frozen=True)
class Key:
    name: str
    """Dotted, for a key of an inner block. N stands for a place in a list."""
    takes: str
    required: bool
    default: Any
    description: str


def families() -> dict[str, type[Part]]:
    """In an order that does not depend on what was imported first."""
    return {kind: FAMILIES[kind] for kind in (*_FIRST_KINDS, *sorted(FAMILIES)) if FAMILIES[kind].is_named_in_jobs}


def members(family: type[Part]) -> dict[str, type[Part]]:
    """File by file, as they are declared."""
    return dict(sorted(family.members.items(), key=lambda item: item[1].__module__))


def plural(kind: str) -> str:
    return kind + ("es" if kind.endswith("s") else "s")


def description_of(spec: type[Spec]) -> str:
    return " ".join((spec.__doc__ or "").split())


def summary_of(spec: type[Spec]) -> str:
    """The docstring's first paragraph."""
    return " ".join(inspect.cleandoc(spec.__doc__ or "").partition("\n\n")[0].split())


def keys_with_help(spec: type[Spec] = Job, prefix: str = "") -> Iterator[Key]:
    """Required keys come first, and a part's own before its family's. Each inner block is followed by its keys."""
    options = keys_of(spec)
    for name in sorted(_own_keys_first(spec), key=lambda name: not spec.model_fields[name].is_required()):
        field = spec.model_fields[name]
        default = None if field.is_required() else brief(field.get_default(call_default_factory=True))
        yield Key(prefix + name, in_words(options[name]), field.is_required(), default, key_description(spec, name))
        for step, inner in _inner_blocks(options[name]):
            if inner is not spec:
                yield from keys_with_help(inner, f"{prefix}{name}.{step}")


def _own_keys_first(spec: type[Spec]) -> list[str]:
    layers = [inspect.get_annotations(owner) for owner in spec.__mro__]
    return list(dict.fromkeys(name for names in layers for name in names if name in spec.model_fields))


def _inner_blocks(options: Options) -> Iterator[tuple[str, type[Spec]]]:
    for form in options:
        if isinstance(form, Block):
            yield "", form.spec
        elif isinstance(form, ListOf):
            yield from ((f"N.{step}", inner) for step, inner in _inner_blocks(form.item(0)))


def key_description(spec: type[Spec], name: str) -> str:
    """A class that only changes a key's default need not describe it again."""
    written = (_field_strings(owner.__module__).get((owner.__name__, name)) for owner in declarers(spec, name))
    return spec.model_fields[name].description or next(filter(None, written), "")


def declarers(spec: type[Spec], name: str) -> list[type]:
    """The classes that declare a key, from the one that counts back to the first."""
    return [owner for owner in spec.__mro__ if name in inspect.get_annotations(owner)]


@functools.cache
def _field_strings(module: str) -> dict[tuple[str, str], str]:
    """By class and field. Python drops these strings, and pydantic would read them at every start."""
    try:
        tree = ast.parse(inspect.getsource(sys.modules[module]))
    except (KeyError, OSError, TypeError):  # Declared at a prompt, or shipped without its source.
        return {}
    strings = {}
    for owner in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        for pair in pairwise(owner.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    strings[owner.name, name] = " ".join(text.split())
    return strings
