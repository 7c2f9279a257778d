"""A job as YAML that people can read and that loads back to an equal job."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from singa.datasets.sources.builtin import is_builtin
from singa.engine.parts import Part, Spec, describe
from singa_cli.job.scalars import is_number

_LONGEST_LINE = 100


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """Indents a list under its key."""
        super().increase_indent(flow, False)


def job_to_yaml(job: Spec) -> str:
    """Every key of every block, defaults included. A part in a list shows only the keys that differ from its own."""
    return dump(_plain(job, brief=False))


def dump(data: Any, flow: bool = False) -> str:
    """Plain data as YAML that the loader reads back unchanged."""
    return yaml.dump(
        data, Dumper=_Dumper, default_flow_style=flow, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )


def one_line(data: Any) -> str:
    """As an argument's value would be typed."""
    if isinstance(data, float):
        return f"{data:.12g}"
    return dump(data, flow=True).removesuffix("...\n").strip()


def brief(value: object) -> Any:
    """As plain data, without the keys that hold their defaults. A part with no other keys is its bare name."""
    return _plain(value, brief=True)


def _plain(value: object, brief: bool) -> Any:
    if isinstance(value, Spec):
        fields = type(value).model_fields
        keys = {key: _plain(item, brief) for key, item in value if _is_shown(item, fields[key].default, brief)}
        if isinstance(value, Part):
            return {"type": value.type_name} | keys if keys else value.type_name
        return keys
    if isinstance(value, list | tuple):
        return [_plain(item, brief=True) for item in value]
    return describe(value)


def _is_shown(value: object, default: object, brief: bool) -> bool:
    return value != default if brief or value is None else True


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    try:
        text.encode()
    except UnicodeEncodeError:  # A file name that is not valid Unicode. YAML has no escape for it.
        return dumper.represent_binary(text.encode("utf-8", "surrogatepass"))
    # The dumper quotes what YAML 1.1 would misread, and that leaves out numbers like 1e3.
    style = '"' if not text.isprintable() else "'" if is_number(text) else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _represent_list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    fits = dumper.default_flow_style or (not _holds_mappings(items) and len(str(items)) <= _LONGEST_LINE)
    node = dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=fits)
    for item, child in zip(items, node.value, strict=True):
        if isinstance(child, yaml.MappingNode):
            child.flow_style = not any(isinstance(value, list) and _holds_mappings(value) for value in item.values())
    return node


def _holds_mappings(items: list[Any]) -> bool:
    return any(isinstance(item, Mapping) for item in items)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(list, _represent_list)


def location_from(folder: Path, source: str) -> str:
    """How a job in `folder` names a source: relatively if they have a folder in common, so both can be moved."""
    if is_builtin(source):
        return source
    given, folder = Path(source), folder.resolve()
    path = given.resolve() if given.name == ".." else given.parent.resolve() / given.name
    relative = Path(os.path.relpath(path, folder)).as_posix() if path.parts[:2] == folder.parts[:2] else None
    if relative is None or relative.startswith(("hf:", "~")):  # A job would take these for a model or a home folder.
        return path.as_posix()
    return f"./{relative}" if is_builtin(relative) else relative
