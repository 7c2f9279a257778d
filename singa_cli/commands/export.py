"""`singa export`."""

from pathlib import Path

import click

from singa.engine.text import format_bytes
from singa_cli.commands import _startup
from singa_cli.commands._options import json_option, path_type, plugin_option
from singa_cli.ui import terminal


@click.command()
@click.argument("snapshot", type=path_type)
@click.argument("output", type=path_type)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["onnx", "safetensors", "singa", "hub"], case_sensitive=False),
    help="The default follows OUTPUT's ending: .onnx, .safetensors or .bin, or none for hub.",
)
@plugin_option
@json_option
def command(snapshot: Path, output: Path, format_name: str | None, as_json: bool) -> None:
    """Write a trained net for other programs.

    SNAPSHOT is a file or a run folder. onnx is the whole net, with its normalisation. safetensors is the weights
    alone, as PyTorch lays them out, and singa is the same for Apache SINGA. hub is a folder that
    transformers loads, for a net that was tuned from a pretrained model.
    """
    with _startup.importing():
        from singa_cli.actions.export import export

    result = export(snapshot, output, format_name)
    if as_json:
        terminal.print_json(vars(result))
        return
    files = output if result.format == "hub" else " and ".join(map(str, result.files))
    terminal.print_text(f"Wrote {files} ({format_bytes(result.bytes)}) from {result.snapshot}")
    if result.difference is not None:
        terminal.print_text(f"onnxruntime agrees with singa: the largest difference is {result.difference:.1g}")
