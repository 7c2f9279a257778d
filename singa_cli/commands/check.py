"""`singa check`."""

import math
from contextlib import nullcontext
from typing import TYPE_CHECKING

import click

from singa.engine.text import format_bytes, format_count, number_text
from singa_cli.commands import _startup
from singa_cli.commands._options import device_option, json_option, plugin_option
from singa_cli.ui import terminal

if TYPE_CHECKING:
    from singa_cli.actions.check import Summary
    from singa_cli.actions.find_rate import RateTrial
    from singa_cli.job.loader import LoadedJob


@click.command()
@click.argument("job")
@click.argument("overrides", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--find-rate", is_flag=True, help="Suggest a learning rate, from a short trial that writes no run.")
@device_option
@plugin_option
@json_option
def command(job: str, overrides: tuple[str, ...], find_rate: bool, device: str | None, as_json: bool) -> None:
    """Find a job's mistakes, and show its layers and memory.

    Only --find-rate trains, or downloads a built-in set. An .onnx file in place of JOB shows its nodes.
    """
    with _startup.importing():
        from dataclasses import asdict

        from singa.engine.nn.net import is_onnx
        from singa_cli.actions.check import check, check_onnx
        from singa_cli.job.loader import load_job
        from singa_cli.ui.notices import quietly

    if find_rate and is_onnx(job):
        raise click.UsageError("--find-rate needs a job. Name the file in its net.model.")
    if is_onnx(job):
        summary = check_onnx(job, overrides, device)
    else:
        loaded = load_job(job, overrides, device)
        with quietly() if find_rate else nullcontext():
            summary = check(loaded)
    trial = _tried(loaded) if find_rate else None
    if as_json:
        terminal.print_json(asdict(summary) | (asdict(trial) if trial else {}))
    elif trial:
        _print_trial(trial, loaded.job.updater.learning_rate)
    else:
        _print(summary)


def _tried(loaded: "LoadedJob") -> "RateTrial":
    from singa_cli.actions.find_rate import find_rate
    from singa_cli.ui.download_display import download_progress

    with download_progress() as progress:
        return find_rate(loaded, progress)


def _print_trial(trial: "RateTrial", own_rate: float) -> None:
    from singa_cli.ui.plots import print_plot

    ceiling = 1.5 * trial.losses[0]
    curve = [(math.log10(rate), min(loss, ceiling)) for rate, loss in zip(trial.rates, trial.losses, strict=True)]
    chosen = min(curve, key=lambda point: abs(point[0] - math.log10(trial.learning_rate)))
    terminal.print_text("loss by learning rate")
    print_plot({".": curve, "#": [chosen]}, lambda power: f"{10**power:.1e}", lambda loss: number_text(loss, 3))
    is_fine = trial.learning_rate <= own_rate <= trial.rates[trial.losses.index(min(trial.losses))]
    own = (
        f"The job's {own_rate:g} lies before the lowest loss too, and may do as well"
        if is_fine
        else f"The job has {own_rate:g}"
    )
    terminal.print_text(f"Try updater.learning_rate={trial.learning_rate:g}, marked #. {own}.")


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
