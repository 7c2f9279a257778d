"""`singa check`."""

from typing import TYPE_CHECKING

import click

from singa.engine.text import format_bytes, format_count
from singa_cli.commands import _startup
from singa_cli.commands._options import device_option, json_option, plugin_option
from singa_cli.ui import terminal

if TYPE_CHECKING:
    from singa_cli.actions.check import Summary


@click.command()
@click.argument("job")
@click.argument("overrides", metavar="[KEY=VALUE]...", nargs=-1)
@device_option
@plugin_option
@json_option
def command(job: str, overrides: tuple[str, ...], device: str | None, as_json: bool) -> None:
    """Find a job's mistakes, and show its layers and memory.

    Nothing is trained, and no built-in set is downloaded. An .onnx file in place of JOB shows its nodes.
    """
    with _startup.importing():
        from dataclasses import asdict

        from singa.engine.nn.net import is_onnx
        from singa_cli.actions.check import check, check_onnx
        from singa_cli.job.loader import load_job

    summary = check_onnx(job, overrides, device) if is_onnx(job) else check(load_job(job, overrides, device))
    if as_json:
        terminal.print_json(asdict(summary))
    else:
        _print(summary)


def _print(summary: "Summary") -> None:
    rows = [
        [
            layer.name,
            layer.type,
            " x ".join(map(str, layer.shape)),
            f"{layer.parameters:,}" if layer.parameters else "",
            format_count(layer.flops) if layer.flops else "",
        ]
        for layer in summary.layers
    ]
    names = summary.inputs if len(summary.inputs) > 1 else {"input": summary.input_shape}
    inputs = [[name, "", " x ".join(map(str, shape)), "", ""] for name, shape in names.items()]
    terminal.print_table(["layer", "type", "output", "parameters", "FLOPs"], [*inputs, *rows], right=(3, 4))
    frozen = f", and {summary.frozen_parameters:,} frozen" if summary.frozen_parameters else ""
    terminal.print_text(f"\n{summary.parameters:,} trainable parameters{frozen}")
    terminal.print_text(f"{format_count(summary.flops)} FLOPs a sample in the forward pass")
    terminal.print_text(
        f"{format_bytes(summary.memory_bytes)} on {summary.device} "
        f"in {summary.precision}, with batches of {summary.batch_size}"
    )
    if summary.idle_keys:
        terminal.print_text(f"Idle here: {', '.join(summary.idle_keys)}")
