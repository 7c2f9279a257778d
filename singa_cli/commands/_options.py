"""Options and arguments that several commands share. Each is a decorator."""

import os
from pathlib import Path
from typing import Any

import click

from singa.engine.errors import UserError

_DEVICES = ("auto", "cpu", "cuda", "opencl", "reference")


class _Path(click.Path):
    """Shells leave the ~ in --out=~/runs."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)  # noqa: PTH111  Path's raises for an unknown user.


path_type = _Path(path_type=Path)


def _check_device(context: click.Context, _: click.Parameter, name: str | None) -> str | None:
    if name is None or context.resilient_parsing:
        return name
    from singa.engine.devices import parse_device

    kind, number = parse_device(name)
    return kind if number is None else f"{kind}:{number}"


def _complete_device(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    return [name for name in _DEVICES if name.startswith(start)]


def _load_plugins(context: click.Context, _: click.Parameter, files: tuple[Path, ...]) -> None:
    if files and not context.resilient_parsing:
        from singa_cli.job import plugins

        for file in files:
            plugins.load_file(file)


def _check_source(context: click.Context, _: click.Parameter, source: str) -> str:
    if not source and not context.resilient_parsing:
        raise UserError("SOURCE is empty. Give a folder, a file or a built-in set.")
    return os.path.expanduser(source)  # noqa: PTH111


source_argument = click.argument("source", callback=_check_source)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON document.")

device_option = click.option(
    "--device",
    metavar="D",
    callback=_check_device,
    shell_complete=_complete_device,
    help="auto, cpu, cuda[:N], opencl[:N] or reference.",
)
"""Gives the command `device`: a checked name, or None when the option is absent."""

plugin_option = click.option(
    "--plugin",
    metavar="FILE",
    type=path_type,
    multiple=True,
    expose_value=False,
    callback=_load_plugins,
    help="Run a Python file that declares parts of your own. May be repeated.",
)
"""Gives the command nothing: the files have run by the time it starts, and `plugins.loaded_files()` names them."""
