"""Checking what a program passes, so that a mistake is told as a command's is."""

import functools
import inspect
import reprlib
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from singa.engine.errors import UserError, suggest

_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")

_WANTED = {
    "int": "a whole number",
    "float": "a number",
    "bool": "True or False",
    "string": "a string",
    "dict": "a mapping",
}


def checked(function: Callable[_Given, _Result]) -> Callable[_Given, _Result]:
    signature, name = inspect.signature(function), function.__name__

    @functools.cache
    def adapter(key: str) -> TypeAdapter[Any] | None:
        annotation = signature.parameters[key].annotation
        is_free = annotation in (Any, object, inspect.Parameter.empty)
        return None if is_free else TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))

    @functools.wraps(function)
    def call(*given: _Given.args, **named: _Given.kwargs) -> _Result:
        try:
            bound = signature.bind(*given, **named)
        except TypeError as error:
            advice = "".join(suggest(key, signature.parameters) for key in named if key not in signature.parameters)
            raise UserError(f"{name}(): {error}.{advice}") from None
        for key, value in bound.arguments.items():
            value = list(value) if isinstance(value, Iterator) else value
            try:
                bound.arguments[key] = own.validate_python(value) if (own := adapter(key)) else value
            except ValidationError as error:
                kinds = (detail["type"].partition("_")[0] for detail in error.errors())
                wanted = " or ".join(dict.fromkeys(_WANTED[kind] for kind in kinds if kind in _WANTED)) or "a path"
                is_plain = isinstance(value, str | int | float | list | tuple | dict | None)
                found = reprlib.repr(value) if is_plain else f"a {type(value).__name__}"
                advice = " For data in memory, use load()." * (key == "inputs")
                raise UserError(f"{name}(): `{key}` takes {wanted}, not {found}.{advice}") from None
        return function(*bound.args, **bound.kwargs)

    return call
