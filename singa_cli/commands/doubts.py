"""`singa doubts`."""

from pathlib import Path

import click

from singa.engine.text import counted
from singa_cli.commands import _startup
from singa_cli.commands._options import device_option, json_option, path_type, plugin_option
from singa_cli.ui import terminal

USUAL_ROWS = 30


@click.command()
@click.argument("snapshot", type=path_type)
@click.option("--top", metavar="N", type=click.IntRange(min=1), help="How many to list. Default: 30, or all in JSON.")
@click.option("--folds", metavar="K", type=click.IntRange(2, 1000), help="How many nets judge. Default: 5.")
@device_option
@plugin_option
@json_option
def command(snapshot: Path, top: int | None, folds: int | None, device: str | None, as_json: bool) -> None:
    """List the samples whose labels are most likely wrong.

    SNAPSHOT is a run, whose job is trained again on folds so that no net judges a sample that it saw; or the folder of
    `singa train --folds`, which has such nets already.
    """
    with _startup.importing():
        from singa_cli.actions.doubts import doubts
        from singa_cli.ui.download_display import download_progress
        from singa_cli.ui.figures import given_text

    with download_progress() as progress:
        found = doubts(snapshot, folds, device, progress)
    if as_json:
        with terminal.json_list() as add:
            for one in found[:top]:
                named = {"target": one.target} if one.target else {}
                add({"input": one.input, **named, "label": one.label, "suggested": one.suggested, "score": one.score})
        return
    rows = [
        [
            one.input,
            f"{one.target}: " * bool(one.target) + given_text(one.label),
            given_text(one.suggested),
            f"{one.score:.1%}",
        ]
        for one in found[: top or USUAL_ROWS]
    ]
    terminal.print_table(["input", "label", "suggested", "doubt"], rows, right=[3])
    terminal.print_text(f"The first {len(rows):,} of {counted(len(found), 'label')}.")
