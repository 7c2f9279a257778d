"""What a key accepts, read from its annotation. Conversion, messages, the schema and the reference all use it."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BeforeValidator, PlainValidator, WrapValidator
from pydantic.fields import FieldInfo

from singa.engine.parts import Part, PathLike, Spec

_VAST = 2**31
"""A bound from here up only guards against overflow, and is not worth a reader's attention."""


@dataclass(frozen=True)
class Nothing:
    pass


@dataclass(frozen=True)
class Anything:
    """A type that only its own validator understands. It gets the value as YAML would read it."""


@dataclass(frozen=True)
class Flag:
    pass


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]


@dataclass(frozen=True)
class Text:
    is_path: bool = False


@dataclass(frozen=True)
class Number:
    whole: bool
    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    lt: float | None = None

    def allows(self, value: float) -> bool:
        return (
            (self.ge is None or value >= self.ge)
            and (self.gt is None or value > self.gt)
            and (self.le is None or value <= self.le)
            and (self.lt is None or value < self.lt)
        )


@dataclass(frozen=True)
class ListOf:
    places: tuple["Options", ...]
    """What each place takes. The last holds for all that follow it."""
    fewest: int = 0
    most: int | None = None

    def item(self, index: int) -> "Options":
        return self.places[min(index, len(self.places) - 1)]


@dataclass(frozen=True)
class MapOf:
    """A mapping whose keys the user chooses."""

    value: "Options"


@dataclass(frozen=True)
class Block:
    spec: type[Spec]


@dataclass(frozen=True)
class Family:
    part: type[Part]


Form = Nothing | Anything | Flag | Choice | Text | Number | ListOf | MapOf | Block | Family
Options = tuple[Form, ...]
_Wanted = TypeVar("_Wanted", bound=Form)


def pick(options: Options, wanted: type[_Wanted]) -> _Wanted | None:
    return next((form for form in options if isinstance(form, wanted)), None)


@functools.cache
def keys_of(spec: type[Spec]) -> Mapping[str, Options]:
    spec.model_rebuild()  # An annotation may have named a class before it existed.
    validators = spec.__pydantic_decorators__.field_validators.values()
    reshaped = {name for validator in validators if validator.info.mode != "after" for name in validator.info.fields}
    return {
        name: _options(field.annotation, field.metadata) + ((Anything(),) if name in reshaped else ())
        for name, field in spec.model_fields.items()
    }


def _options(annotation: Any, marks: Sequence[Any] = ()) -> Options:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        inner = [
            mark for extra in arguments[1:] for mark in (extra.metadata if isinstance(extra, FieldInfo) else [extra])
        ]
        return _options(arguments[0], [*inner, *marks])
    if origin in (Union, UnionType):
        return tuple(dict.fromkeys(form for argument in arguments for form in _options(argument, marks)))
    is_reshaped = any(isinstance(mark, BeforeValidator | WrapValidator | PlainValidator) for mark in marks)
    return (_form(annotation, marks), Anything()) if is_reshaped else (_form(annotation, marks),)


def _form(annotation: Any, marks: Sequence[Any]) -> Form:
    origin, arguments = get_origin(annotation), get_args(annotation)

    def marked(name: str) -> Any:
        return next((getattr(mark, name) for mark in reversed(marks) if getattr(mark, name, None) is not None), None)

    if annotation is NoneType:
        return Nothing()
    if annotation is bool:
        return Flag()
    if annotation in (int, float):
        return Number(annotation is int, marked("ge"), marked("gt"), marked("le"), marked("lt"))
    if annotation is str:
        return Text(is_path=PathLike in marks)
    if origin is Literal:
        return Choice(arguments)
    if origin is tuple and arguments and arguments[-1] is not Ellipsis:
        return ListOf(tuple(map(_options, arguments)), len(arguments), len(arguments))
    if origin in (list, tuple, Sequence) and arguments:
        return ListOf((_options(arguments[0]),), marked("min_length") or 0, marked("max_length"))
    if origin in (dict, Mapping) and arguments:
        return MapOf(_options(arguments[1]))
    if isinstance(annotation, type) and issubclass(annotation, Part) and not annotation.type_name:
        return Family(annotation)
    if isinstance(annotation, type) and issubclass(annotation, Spec):
        return Block(annotation)
    return Anything()


def in_words(options: Options, every_bound: bool = False) -> str:
    """Such as "auto, none or a number from 0 to 1"."""
    shown = [form for form in options if not isinstance(form, Nothing | Anything)]
    *first, last = [words for form in shown for words in _words(form, every_bound)] or ["a value"]
    return f"{', '.join(first)}, or {last}" if first and " " in first[-1] else listed([*first, last], "or")


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    *first, last = words
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def _words(form: Form, every_bound: bool) -> list[str]:
    match form:
        case Choice(values):
            return [str(value).lower() if isinstance(value, bool) else str(value) for value in values]
        case Flag():
            return ["true", "false"]
        case Text(is_path):
            return ["a path" if is_path else "text"]
        case Number():
            return [f"a {_noun(form)}{_range(form, every_bound)}"]
        case ListOf():
            return [f"a list of {_length(form)}{_plural(form)}"]
        case Family(part):
            return [f"{'an' if part.kind[0] in 'aeiou' else 'a'} {part.kind}"]
        case Block(spec):
            names = list(keys_of(spec))
            return [f"a mapping with {listed(names)}" if 0 < len(names) <= 3 else "a mapping of keys"]
    return ["a mapping"]


def _noun(form: Form) -> str:
    match form:
        case Number(whole):
            return "whole number" if whole else "number"
        case Text(is_path):
            return "path" if is_path else "name"
        case Family(part):
            return part.kind
        case Block() | MapOf():
            return "mapping"
        case ListOf(_, fewest, most):
            return "pair" if fewest == most == 2 else "list"
    return "value"


def _plural(form: ListOf) -> str:
    nouns = {_noun(option) for options in form.places for option in options}
    noun = nouns.pop() if len(nouns) == 1 else "value"
    return noun + ("es" if noun.endswith("s") else "s")


def _length(form: ListOf) -> str:
    if form.most is None:
        return f"{form.fewest} or more " if form.fewest else ""
    return f"{form.most} " if form.fewest == form.most else f"{form.fewest} to {form.most} "


def _range(form: Number, every_bound: bool) -> str:
    ge, gt, le, lt = (
        None
        if bound is None or (bound >= _VAST - 1 and not every_bound)
        else f"{bound:.20g}"
        if bound % 1 == 0
        else bound
        for bound in (form.ge, form.gt, form.le, form.lt)
    )
    if ge is not None and (le is not None or lt is not None):
        return f" from {ge} to {le}" if le is not None else f" from {ge} to below {lt}"
    phrases = ((ge, "of at least {}"), (gt, "above {}"), (le, "up to {}"), (lt, "below {}"))
    bounds = [phrase.format(bound) for bound, phrase in phrases if bound is not None]
    return f" {' and '.join(bounds)}" if bounds else ""
