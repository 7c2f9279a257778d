"""`singa pack`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from singa.engine.errors import UserError
from singa.engine.text import format_bytes
from singa_cli.commands._options import json_option, path_type, source_argument
from singa_cli.ui import terminal

if TYPE_CHECKING:
    from singa.datasets.examples import SplitName
    from singa.datasets.spec import DataSpec

_FORMATS = {".csv": "csv", ".bin": "binfile", ".binfile": "binfile", ".dat": "binfile", "": "binfile", ".lmdb": "lmdb"}
_NOT_PACKED = (
    "source",
    "validation",
    "test",
    "split_by",
    "split_seed",
    "batch_size",
    "shuffle",
    "balance",
    "normalize",
    "augment",
)


@click.command()
@source_argument
@click.argument("output", type=path_type)
@click.argument("settings", metavar="[data.KEY=VALUE]...", nargs=-1)
@click.option("--split", type=click.Choice(["train", "validation", "test"]), help="Which of the source's own splits.")
@click.option("--target", metavar="COLUMN", help="A table's column to predict.")
@json_option
def command(
    source: str, output: Path, settings: tuple[str, ...], split: "SplitName | None", target: str | None, as_json: bool
) -> None:
    """Write a data set as one of Apache SINGA's files.

    OUTPUT.bin is a BinFile, which keeps the samples' shape and class names. OUTPUT.csv has a label and the values on
    each line. OUTPUT.lmdb has Caffe's records. Settings such as data.image_size=64 say how to read SOURCE.
    """
    from singa.datasets.pipeline.pack import contents_of, write_binfile, write_csv, write_lmdb
    from singa.engine.arrays import channels_first
    from singa_cli.job.writer import one_line
    from singa_cli.store.outputs import prepare_output
    from singa_cli.ui.download_display import download_progress

    form = "lmdb" if output.name.lower().endswith("_lmdb") else _FORMATS.get(output.suffix.lower())
    if form is None:
        raise UserError(f"{output} does not say which format to write. End it in .bin (a BinFile), .csv or .lmdb.")
    spec = _data_spec(source, target, settings)
    if form == "lmdb" and output.exists():
        raise UserError(f"{output} exists already, and an LMDB is a new folder. Choose another name.")
    prepare_output(output, {"the input": [spec.source]})
    with download_progress() as progress:
        contents = contents_of(spec, split, progress)
    keys = {}
    if form == "csv":
        keys = write_csv(output, contents)
    else:
        (write_lmdb if form == "lmdb" else write_binfile)(output, contents)
    file = output / "data.mdb" if form == "lmdb" else output
    count, shape, size = len(contents.stored), channels_first(contents.samples.shape), file.stat().st_size
    if as_json:
        facts = {"split": contents.name, "samples": count, "shape": shape, "task": contents.target.task}
        terminal.print_json(
            {"output": output, "format": form, **facts, "outputs": contents.target.outputs, "bytes": size, "data": keys}
        )
        return
    terminal.print_text(f"Wrote {output}: {count:,} samples of {shape}, {format_bytes(size)}.")
    if keys:
        lines = [f"  {key}: {one_line(value)}" for key, value in keys.items()]
        terminal.print_text("\n".join(["A CSV has no place for these, so put them under a job's `data`:", *lines]))


def _data_spec(source: str, target: str | None, settings: tuple[str, ...]) -> "DataSpec":
    from singa_cli.job.loader import load_job

    for setting in settings:
        block, _, key = setting.partition("=")[0].partition(".")
        if block != "data" or not key or key.partition(".")[0] in _NOT_PACKED:
            raise UserError(f"'{setting}' has no effect on packing. Only keys that say how to read the source do.")
    data = {"source": source} | ({"target": target} if target else {})
    # The loader checks whole jobs, so it is given a net, which plays no part.
    spec = load_job({"data": data, "net": {"model": "mlp"}}, settings).job.data
    return spec.model_copy(update={"source": source})
