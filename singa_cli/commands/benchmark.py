"""`singa benchmark`."""

from typing import TYPE_CHECKING

import click

from singa.engine.text import format_bytes, format_duration
from singa_cli.commands._options import device_option, json_option, plugin_option
from singa_cli.commands._workers import WorkersCommand, workers_option
from singa_cli.ui import terminal

if TYPE_CHECKING:
    from singa_cli.actions.benchmark.figures import Benchmark, Scaling


@click.command(cls=WorkersCommand)
@click.argument("subject", metavar="[MODEL | JOB | SNAPSHOT]", required=False)
@click.argument("overrides", metavar="[KEY=VALUE]...", nargs=-1)
@click.option(
    "--batch-size",
    metavar="N",
    type=click.IntRange(1),
    help="Over all workers. Default: the job's, or the model's for each.",
)
@click.option("--precision", type=click.Choice(["auto", "float32", "tf32", "bfloat16", "float16"]))
@device_option
@workers_option
@click.option("--steps", metavar="N", type=click.IntRange(1, 2**30), help="Default: as many as take 2 seconds.")
@click.option("--ops", "by_op", is_flag=True, help="Time each op too; with a --precision, beside float32.")
@click.option("--predict", "predicts", is_flag=True, help="Time the forward pass alone.")
@plugin_option
@json_option
def command(
    subject: str | None,
    overrides: tuple[str, ...],
    batch_size: int | None,
    precision: str | None,
    device: str | None,
    workers: int | None,
    steps: int | None,
    by_op: bool,
    predicts: bool,
    as_json: bool,
) -> None:
    """Time training steps, or predictions, on random data.

    Without a model or a job, it picks a model that suits the device.
    """
    if predicts and workers not in (None, 1):
        raise click.UsageError("--predict runs in one process. Leave out --workers.")

    def timed(settings: list[str]) -> "Benchmark":
        if predicts:
            from singa_cli.actions.benchmark.prediction import benchmark_prediction

            return benchmark_prediction(subject, settings, steps, by_op)
        from singa_cli.actions.workers import benchmark_on_workers

        return benchmark_on_workers(workers, subject, settings, steps, by_op)

    options = {"data.batch_size": batch_size, "precision": precision, "device": device}
    settings = [*overrides, *(f"{key}={value}" for key, value in options.items() if value is not None)]
    result = timed(settings)
    baseline = None
    if by_op and precision is not None and result.precision != "float32":
        baseline = timed([*settings, "precision=float32"])
    if as_json:
        terminal.print_json(_document(result) | ({"float32": _document(baseline)} if baseline else {}))
        return
    if result.ops:
        _print_ops(result, baseline)
    terminal.print_text(
        f"{result.model}, batch {result.batch_size}, {result.precision} on {result.device} ({result.hardware})\n"
        f"{result.samples_per_second:,.1f} samples/s, {result.step_ms:,.3f} ms a step over {result.steps:,} steps, "
        f"{result.gflops:,.0f} GFLOP/s\n"
        f"first step {format_duration(result.first_step_seconds)} after the start, "
        f"peak memory {format_bytes(result.peak_memory_bytes)}"
    )
    if result.scaling:
        _print_scaling(result.scaling)
    if baseline:
        terminal.print_text(f"{baseline.step_ms / result.step_ms:.2f} times as fast as float32")


def _document(result: "Benchmark") -> dict[str, object]:
    from dataclasses import asdict

    fields = asdict(result)
    scaling: dict[str, object] = fields.pop("scaling") or {}
    return {key: value for key, value in fields.items() if value is not None} | scaling


def _print_scaling(scaling: "Scaling") -> None:
    terminal.print_text(
        f"{scaling.workers} workers in mode {scaling.mode} over {scaling.transport}: "
        f"{scaling.scaling_efficiency:.0%} efficiency, "
        f"against {scaling.one_worker_samples_per_second:,.1f} samples/s of one alone\n"
        f"in a step each sends {format_bytes(scaling.bytes_sent_per_step)} "
        f"and waits {scaling.waiting_ms:,.3f} ms"
    )


def _print_ops(result: "Benchmark", baseline: "Benchmark | None") -> None:
    """Each launch in the step's order, then the total for each kind of op."""
    rows = [
        [
            one.op,
            one.layer,
            f"{one.milliseconds:.3f}",
            f"{one.share:.1%}",
            f"{one.gflops:.1f}",
            f"{one.gigabytes_per_second:.1f}",
        ]
        for one in result.ops or []
    ]
    terminal.print_table(["op", "layer", "ms", "share", "GFLOP/s", "GB/s"], rows, right=range(2, 6))
    totals, others = _totals(result), _totals(baseline) if baseline else {}
    headings = ["op", f"{result.precision} ms", "share", *(["float32 ms", "speed-up"] if baseline else [])]
    summary = []
    for op, milliseconds in sorted(totals.items(), key=lambda item: -item[1]):
        summary.append([op, f"{milliseconds:.3f}", f"{milliseconds / sum(totals.values()):.1%}"])
        if baseline:
            summary[-1] += [f"{others[op]:.3f}", f"{others[op] / milliseconds:.2f}"] if op in others else ["", ""]
    terminal.print_text()
    terminal.print_table(headings, summary, right=range(1, 5))
    terminal.print_text()


def _totals(result: "Benchmark") -> dict[str, float]:
    totals: dict[str, float] = {}
    for timing in result.ops or []:
        totals[timing.op] = totals.get(timing.op, 0) + timing.milliseconds
    return totals
