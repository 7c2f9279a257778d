"""Writes docs/reference.md from the declarations. From the repository's root: python -m singa_cli.job.reference"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from singa.engine.parts import Part
from singa_cli.job import documentation
from singa_cli.job.documentation import Key, keys_with_help
from singa_cli.job.writer import one_line

_INTRODUCTION = """\
# Job reference

Every key of a job, and every part that a job can name. [Job files](jobs.md) says how they are written and merged.
`singa list` shows the same in a terminal. An empty default means that the key is unset.

This page is generated from the declarations by `python -m singa_cli.job.reference`."""


def reference() -> str:
    families = documentation.families()
    titles = ["Job", *(documentation.plural(kind).capitalize() for kind in families)]
    contents = " · ".join(f"[{title}](#{title.lower()})" for title in titles)
    blocks = [_INTRODUCTION, contents, *_job()]
    for title, family in zip(titles[1:], families.values(), strict=True):
        blocks += [f"## {title}", *_family(family)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _job() -> Iterator[str]:
    keys = list(keys_with_help())
    yield "## Job"
    yield _table(key for key in keys if "." not in key.name)
    for block in dict.fromkeys(key.name.partition(".")[0] for key in keys if "." in key.name):
        yield f"### {block}"
        yield _table(key for key in keys if key.name.startswith(f"{block}."))


def _family(family: type[Part]) -> Iterator[str]:
    shared = list(keys_with_help(family))
    default = f" Without `type` it is `{family.default_type}`." if family.default_type else ""
    yield _prose(documentation.description_of(family)) + default + (" Each takes these keys:" if shared else "")
    yield _table(shared)
    for name, member in documentation.members(family).items():
        if member.__module__.startswith("singa."):  # Not a plug-in.
            yield f"### {name}"
            yield _prose(documentation.description_of(member))
            yield _table(key for key in keys_with_help(member) if key not in shared)


def _table(keys: Iterable[Key]) -> str:
    rows = [[f"`{key.name}`", key.takes, _default(key), _prose(key.description)] for key in keys]
    lines = [["Key", "Takes", "Default", "Meaning"], ["---"] * 4, *rows] if rows else []
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _default(key: Key) -> str:
    if key.required:
        return "required"
    return "" if key.default is None or key.default == {} else f"`{one_line(key.default)}`"


def _prose(text: str) -> str:
    """Outside code, the signs of a formula are not Markdown."""
    return re.sub(r"(`[^`]*`)|([*<])", lambda match: match[1] or f"\\{match[2]}", text)


if __name__ == "__main__":
    Path("docs/reference.md").write_text(reference(), encoding="utf-8")
