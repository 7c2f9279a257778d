"""`singa benchmark`."""

from typing import TYPE_CHECKING

import click

from singa_cli import terminal
from singa_cli.options import device_option, json_option, plugin_option

if TYPE_CHECKING:
    from singa_cli.benchmarking import Benchmark


@click.command()
@click.argument("subject", metavar="[MODEL | JOB]", required=False)
@click.argument("overrides", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--batch-size", metavar="N", type=click.IntRange(1), help="Default: the model's or the job's.")
@click.option("--precision", type=click.Choice(["auto", "float32", "tf32", "bfloat16", "float16"]))
@device_option
@click.option("--steps", metavar="N", type=click.IntRange(1, 2**30), help="Default: as many as take 2 seconds.")
@click.option("--ops", "by_op", is_flag=True, help="Time each op too; with a --precision, beside float32.")
@plugin_option
@json_option
def command(
    subject: str | None,
    overrides: tuple[str, ...],
    batch_size: int | None,
    precision: str | None,
    device: str | None,
    steps: int | None,
    by_op: bool,
    as_json: bool,
) -> None:
    """Time training steps on random data.

    Without a model or a job, it picks a model that suits the device.
    """
    from dataclasses import asdict

    from singa_cli.benchmarking import choose_subject, run_benchmark

    options = {"data.batch_size": batch_size, "precision": precision, "device": device}
    settings = [*overrides, *(f"{key}={value}" for key, value in options.items() if value is not None)]
    result = run_benchmark(choose_subject(subject, settings, None), steps, by_op)
    baseline = None
    if by_op and precision is not None and result.precision != "float32":
        baseline = run_benchmark(choose_subject(subject, [*settings, "precision=float32"], None), steps, by_op)
    if as_json:
        document = {key: value for key, value in asdict(result).items() if value is not None}
        terminal.print_json(document | ({"float32": asdict(baseline)} if baseline else {}))
        return
    if result.ops:
        _print_ops(result, baseline)
    terminal.print_text(
        f"{result.model}, batch {result.batch_size}, {result.precision} on {result.device} ({result.hardware})\n"
        f"{result.samples_per_second:,.1f} samples/s, {result.step_ms:,.3f} ms a step over {result.steps:,} steps, "
        f"{result.gflops:,.0f} GFLOP/s\n"
        f"first step {terminal.format_duration(result.first_step_seconds)} after the start, "
        f"peak memory {terminal.format_bytes(result.peak_memory_bytes)}"
    )
    if baseline:
        terminal.print_text(f"{baseline.step_ms / result.step_ms:.2f} times as fast as float32")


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
