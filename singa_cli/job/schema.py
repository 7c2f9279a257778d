"""A JSON schema for job files, which gives editors completion and checking.

pydantic's own schema describes specs. This one describes what people may write: bare names, loose spelling,
a single item for a list, and blocks that `extends` completes.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from singa.engine.parts import Part, Spec
from singa_cli.job import documentation
from singa_cli.job.files import shipped_jobs
from singa_cli.job.forms import (
    Block,
    Choice,
    Family,
    Flag,
    Form,
    ListOf,
    MapOf,
    Nothing,
    Number,
    Options,
    Text,
    keys_of,
    pick,
)
from singa_cli.job.spec import Job
from singa_cli.job.writer import brief

Schema = dict[str, Any]

# An editor's YAML reader decides types by its own rules: 1e-3 and yes may come as text, and a name 007 as a number.
_EXPONENT_AS_TEXT = {"type": "string", "pattern": r"^[-+]?[0-9_.]+[eE][-+]?[0-9]+$"}
_FLAG_AS_TEXT = {"type": "string", "pattern": "^([Yy]es|[Nn]o|[Oo]n|[Oo]ff)$"}
_NONE = {"type": ["null", "string"], "pattern": "^[Nn]one$"}


def job_schema() -> Schema:
    builder = _Builder()
    job = builder.block(Job, whole=False)
    job["properties"] = {
        "extends": {
            "description": "A job file, a run folder or a shipped job. Mappings merge, and lists replace.",
            "anyOf": [{"enum": list(shipped_jobs())}, {"type": "string"}],
        },
        **job["properties"],
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "singa job",
        **job,
        "if": {"not": {"required": ["extends"]}},
        "then": _requirements(Job),
        "definitions": builder.definitions,
    }


def _title(owner: type) -> str:
    return f"{owner.__module__}.{owner.__name__}"


def _required(spec: type[Spec]) -> list[str]:
    return [name for name, field in spec.model_fields.items() if field.is_required()]


def _requirements(spec: type[Spec]) -> Schema:
    blocks = {name: pick(keys_of(spec)[name], Block) for name in _required(spec)}
    inner = {name: _requirements(block.spec) for name, block in blocks.items() if block}
    return {"required": list(blocks), "properties": inner}


class _Builder:
    """`whole` is set inside lists. They never merge, so there a required key must be present."""

    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}

    def block(self, spec: type[Spec], whole: bool) -> Schema:
        properties = {name: self._key(spec, name, whole) for name in keys_of(spec)}
        if issubclass(spec, Part):
            properties["type"] = {}  # Its family checks it.
        required = {"required": _required(spec)} if whole and _required(spec) else {}
        return {"type": "object", "properties": properties, "additionalProperties": False, **required}

    def _key(self, spec: type[Spec], name: str, whole: bool) -> Schema:
        """An inherited key is defined once, for all that share it."""
        owner = documentation.declarers(spec, name)[0]
        if owner is spec:
            return self._own_key(spec, name, whole)
        return self._defined(f"{_title(owner)}.{name}", whole, lambda: self._own_key(spec, name, whole))

    def _own_key(self, spec: type[Spec], name: str, whole: bool) -> Schema:
        field, options = spec.model_fields[name], keys_of(spec)[name]
        forms = self._forms(options, whole)
        if not field.is_required() and len(options) == 1 and isinstance(options[0], Block | Family | ListOf):
            forms.append(_NONE)
        schema: Schema = {"description": documentation.key_description(spec, name), "anyOf": forms}
        if not field.is_required() and field.default is not None:
            schema["default"] = brief(field.get_default(call_default_factory=True))
        return schema

    def _forms(self, options: Options, whole: bool) -> list[Schema]:
        forms = [schema for form in options for schema in self._form(form, whole)]
        if pick(options, Nothing) and pick(options, Block):
            forms.append({"type": "boolean"})
        return forms

    def _form(self, form: Form, whole: bool) -> list[Schema]:
        match form:
            case Nothing():
                return [_NONE]
            case Flag():
                return [{"type": "boolean"}, _FLAG_AS_TEXT]
            case Choice(values):
                switched_off: list[Schema] = [{"const": False}, {"type": "null"}] if "none" in values else []
                return [{"enum": list(values)}, _spellings([str(value) for value in values]), *switched_off]
            case Text(is_path):
                return [{"type": "string" if is_path else ["string", "number", "boolean", "null"]}]
            case Number():
                return [_number(form), _EXPONENT_AS_TEXT]
            case ListOf():
                return self._list(form)
            case MapOf(value):
                return [{"type": "object", "additionalProperties": {"anyOf": self._forms(value, whole)}}]
            case Block(spec):
                return [self._defined(_title(spec), whole, lambda: self.block(spec, whole))]
            case Family(part):
                return [self._defined(part.kind, whole, lambda: self._family(part, whole))]
        return [{}]

    def _list(self, form: ListOf) -> list[Schema]:
        places = [{"anyOf": self._forms(options, whole=True)} for options in form.places]
        limits = {"minItems": form.fewest} | ({} if form.most is None else {"maxItems": form.most})
        array = {"type": "array", "items": places if len(places) > 1 else places[0], **limits}
        return [array, places[0]] if form.fewest <= 1 else [array]

    def _defined(self, name: str, whole: bool, define: Callable[[], Schema]) -> Schema:
        name += "_in_list" if whole else ""
        if name not in self.definitions:
            self.definitions[name] = {}  # Layers hold layers.
            self.definitions[name] = define()
        return {"$ref": f"#/definitions/{name}"}

    def _family(self, family: type[Part], whole: bool) -> Schema:
        members = documentation.members(family)
        described = [{"const": name, "description": documentation.summary_of(part)} for name, part in members.items()]
        name = {"anyOf": [*described, _spellings(list(members))]}
        blocks = {
            key: self._defined(f"{family.kind}.{key}", whole, partial(self.block, member, whole))
            for key, member in members.items()
        }
        cases = [
            {"if": {"required": ["type"], "properties": {"type": _spellings([key])}}, "then": block}
            for key, block in blocks.items()
        ]
        cases.append({"if": {"not": {"required": ["type"]}}, "then": _untyped(family, blocks, whole)})
        return {"anyOf": [name, {"type": "object", "properties": {"type": name}, "allOf": cases}]}


def _untyped(family: type[Part], blocks: dict[str, Schema], whole: bool) -> Schema:
    """A mapping without `type` is the family's default member, unless an extended job chose another."""
    if whole:
        return blocks[family.default_type] if family.default_type else {"required": ["type"]}
    return {"anyOf": list(blocks.values())}


def _number(form: Number) -> Schema:
    bounds = {"minimum": form.ge, "exclusiveMinimum": form.gt, "maximum": form.le, "exclusiveMaximum": form.lt}
    given = {name: bound for name, bound in bounds.items() if bound is not None}
    return {"type": "integer" if form.whole else "number", **given}


def _spellings(names: list[str]) -> Schema:
    """Any letter case, with or without hyphens and underscores. A schema's patterns take no flags."""

    def loosely(letter: str) -> str:
        if letter in "-_":
            return "[-_]?"
        return f"[{letter.upper()}{letter.lower()}]" if letter.isalpha() else re.escape(letter)

    return {"type": "string", "pattern": f"^({'|'.join(''.join(map(loosely, name)) for name in names)})$"}
