"""`singa list`."""

import shutil
import textwrap
from typing import Any

import click

from singa_cli.commands._options import json_option, plugin_option
from singa_cli.ui import terminal


@click.command()
@click.argument("kind", required=False)
@click.argument("name", required=False)
@plugin_option
@json_option
def command(kind: str | None, name: str | None, as_json: bool) -> None:
    """Show the jobs, data sets and parts that there are.

    \b
    singa list                every name
    singa list layers         one kind, with what each is for
    singa list layer conv     one part's keys
    singa list key data       the keys of one block of a job
    singa list job mnist-cnn  a shipped job's text
    """
    from singa_cli.job import catalogue, plugins

    plugins.load_installed()
    shelves = catalogue.shelves()
    if kind is not None:
        kind, name = catalogue.choose(kind, name, shelves)
    if as_json:
        terminal.print_json(_document(shelves, kind, name))
    elif kind is None:
        _print_names(shelves)
    elif name is None:
        terminal.print_table(None, [(name, make()["summary"]) for name, make in shelves[kind].items()])
    else:
        _print_item(shelves[kind][name]())


def _document(shelves: dict[str, dict[str, Any]], kind: str | None, name: str | None) -> object:
    if kind is None:
        return {each: _document(shelves, each, None) for each in shelves}
    return [make() for make in shelves[kind].values()] if name is None else shelves[kind][name]()


def _print_names(shelves: dict[str, dict[str, Any]]) -> None:
    from singa_cli.job.documentation import plural

    terminal.print_table(None, [(plural(kind), ", ".join(shelf)) for kind, shelf in shelves.items()])
    terminal.notice("\n`singa list KIND` says what each is for, and `singa list KIND NAME` shows its keys.")


def _print_item(item: dict[str, Any]) -> None:
    from singa_cli.job.writer import one_line

    if "text" in item:
        terminal.print_text(item["text"].rstrip("\n"))
        return
    _print_wrapped(f"{item['name']}: {item.get('description', item['summary'])}")
    if "classes" in item:
        _print_wrapped(f"Classes: {', '.join(item['classes'])}")
    for key in item.get("keys", []):
        default = "" if key["default"] is None else f" (default {one_line(key['default'])})"
        terminal.print_text()
        _print_wrapped(f"{key['name']}: {key['takes']}{' (required)' if key['required'] else default}", "  ")
        _print_wrapped(key["description"], "      ")


def _print_wrapped(text: str, indent: str = "") -> None:
    width = min(shutil.get_terminal_size().columns, 110)
    for line in textwrap.wrap(text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False):
        terminal.print_text(line)
