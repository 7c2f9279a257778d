"""`singa init`: writes a job for some data."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from singa.engine.errors import UserError
from singa_cli.commands._options import json_option, path_type, source_argument
from singa_cli.ui import terminal


def _sizes(_context: click.Context, _parameter: click.Parameter, text: str | None) -> list[int] | None:
    sizes = None if text is None else [size.strip() for size in text.split(",")]
    if sizes and not all(size.isdecimal() and 0 < int(size) < 2**31 for size in sizes):
        raise click.BadParameter("Give whole numbers with commas between them, such as 3,32,32.")
    return list(map(int, sizes)) if sizes else None


@click.command()
@source_argument
@click.option(
    "--target", metavar="COLUMN", multiple=True, help="A column to predict. May be repeated. The default is a guess."
)
@click.option("--output", metavar="JOB.yaml", type=path_type, help="The default is named after SOURCE.")
@click.option(
    "--task",
    type=click.Choice(
        [
            "classification",
            "multi_label",
            "regression",
            "language_model",
            "forecast",
            "segmentation",
            "reconstruction",
            "generation",
        ]
    ),
    help="What the targets mean, if their values leave a doubt.",
)
@click.option(
    "--model", metavar="hf:OWNER/MODEL", help="A pretrained model, its folder or an .onnx file, instead of our choice."
)
@click.option("--horizon", metavar="N", type=click.IntRange(min=1), help="How many steps a forecast looks ahead.")
@click.option("--time", metavar="COLUMN", help="A forecast's column of times, if in doubt.")
@click.option("--series", metavar="COLUMN", multiple=True, help="A column that tells a forecast's series apart.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook that has several.")
@click.option("--ignore", metavar="COLUMN", multiple=True, help="A column to leave out. May be repeated.")
@click.option("--decimal-mark", type=click.Choice(["point", "comma"]), help="How to read 1.234, if in doubt.")
@click.option("--date-order", type=click.Choice(["day_first", "month_first"]), help="How to read 01/02/2024.")
@click.option("--encoding", metavar="NAME", help="A table's code page, such as cp1251, if it is not UTF-8.")
@click.option("--layout", type=click.Choice(["nchw", "nhwc"]), help="The order of the axes in an .npz, if in doubt.")
@click.option("--shape", metavar="C,H,W", callback=_sizes, help="One sample's shape, for SINGA files that lack it.")
@json_option
def command(source: str, output: Path | None, model: str | None, as_json: bool, **settings: Any) -> None:
    """Write a good job for this data.

    SOURCE is a folder with a folder of photos for each class, a CSV of photos and labels, a table, an .npz,
    a text file, a folder of texts, a SINGA record file or a built-in set.
    """
    from pydantic import ValidationError

    from singa.datasets.spec import DataSpec
    from singa_cli.actions.init import draft_for
    from singa_cli.job.writer import location_from
    from singa_cli.store.outputs import require_new_job, write_job

    output = output or Path(f"{_stem(source)}.yaml")
    require_new_job(output)
    settings["target"] = settings["target"][0] if len(settings["target"]) == 1 else settings["target"]
    with _naming_options(settings):
        try:
            spec = DataSpec(source=source, **{key: value for key, value in settings.items() if value})
        except ValidationError as error:
            first = error.errors()[0]
            raise UserError(first["msg"].removeprefix("Value error, "), first["loc"][:1]) from error
        draft = draft_for(spec, model and (str(Path(model).resolve()) if Path(model).exists() else model))
    write_job(output, draft.text(location_from(output.parent, source)))

    if as_json:
        task, outputs = draft.targets[0].task, [name for target in draft.targets for name in target.outputs]
        facts = {"samples": draft.samples, "task": task, "outputs": outputs, "notes": draft.notes}
        terminal.print_json({"job": output, **facts})
    else:
        terminal.print_text("\n".join([*draft.notes, f"Wrote {output}. Next: singa train {shlex.quote(str(output))}"]))


@contextmanager
def _naming_options(settings: dict[str, Any]) -> Iterator[None]:
    """Readers advise on a job's keys, but there is no job yet."""
    try:
        yield
    except UserError as error:
        key = next((str(step) for step in error.key if step != "data"), "")
        if key not in settings:
            raise
        option = "--" + key.replace("_", "-")
        message = str(error).replace(f"data.{key}", option).replace("Remove the key", "Leave it out")
        raise UserError(message if option in message else f"{option}: {message}") from error


def _stem(source: str) -> str:
    path = Path(os.path.normpath(Path(source).absolute()))
    unpacked = Path(path.stem) if path.suffix.lower() in (".gz", ".bz2", ".xz", ".zip") else path
    return (path.name if path.is_dir() else unpacked.stem) or "job"
