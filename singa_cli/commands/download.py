"""`singa download`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from singa.engine.errors import UserError, suggest
from singa_cli.commands._options import json_option, path_type
from singa_cli.ui import terminal

if TYPE_CHECKING:
    from singa.datasets.sources.builtin import BuiltinSet


def _complete_name(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    from singa.datasets.sources.builtin import SETS

    return [name for name in SETS if name.startswith(start)]


@click.command()
@click.argument("name", shell_complete=_complete_name)
@click.option("--mirror", metavar="URL", help="Download from this folder on a web server instead.")
@click.option(
    "--from",
    "copy",
    metavar="FILE_OR_FOLDER",
    type=path_type,
    help="Take a local copy instead: the archives, or the files that they unpack to.",
)
@json_option
def command(name: str, mirror: str | None, copy: Path | None, as_json: bool) -> None:
    """Fetch a built-in data set and verify it.

    NAME is mnist, fashion-mnist, cifar10 or cifar100. The set is kept under SINGA_HOME. `singa train` downloads
    what it lacks, so this is needed only to work ahead, or on a machine without internet.
    """
    chosen = _named_set(name)
    if mirror is not None and copy is not None:
        raise UserError("Give either --mirror or --from, not both.")
    if copy is not None and not copy.exists():
        raise UserError(f"There is no file or folder {copy}. For a web address, use --mirror.")

    from singa.datasets.sources.builtin.cache import install, path_of
    from singa_cli.ui.download_display import download_progress

    with download_progress() as progress:
        is_new = install(chosen, mirror, copy, progress)
    path, counts = path_of(chosen), {"train": chosen.train_count, "test": chosen.test_count}
    if as_json:
        terminal.print_json(
            {"name": chosen.name, "path": path, "downloaded": is_new, "samples": counts, "classes": chosen.classes}
        )
        return
    terminal.print_text(
        f"{chosen.name} is {'now' if is_new else 'already'} in {path}: {counts['train']:,} training and "
        f"{counts['test']:,} test pictures in {len(chosen.classes)} classes, verified.\n{chosen.summary}."
    )


def _named_set(name: str) -> "BuiltinSet":
    from singa.datasets.sources.builtin import SETS
    from singa.engine.parts import spelt

    if known := spelt(name, SETS):
        return SETS[known]
    raise UserError(f"There is no built-in set {name!r}.{suggest(name, SETS)} The sets are {', '.join(SETS)}.")
