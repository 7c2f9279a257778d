"""`singa compare`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from singa.engine.text import counted, number_text, shortened
from singa_cli.commands import _startup
from singa_cli.commands._options import device_option, json_option, path_type, plugin_option
from singa_cli.ui import terminal

if TYPE_CHECKING:
    from singa_cli.actions.compare import ComparedRun, Comparison


@click.command()
@click.argument("runs", metavar="RUN...", type=path_type, nargs=-1, required=True)
@click.option("--data", metavar="SOURCE", help="Labelled data for all the runs. Default: each one's own.")
@click.option("--split", type=click.Choice(["train", "validation", "test"]), help="Which part of their own data.")
@click.option("--metric", metavar="NAME", help="The figure that decides. Default: the one that chose the snapshots.")
@device_option
@plugin_option
@json_option
def command(
    runs: tuple[Path, ...], data: str | None, split: str | None, metric: str | None, device: str | None, as_json: bool
) -> None:
    """Show how runs differ, and whether the best is better by more than chance."""
    with _startup.importing():
        from dataclasses import asdict

        from singa_cli.actions.compare import compare
        from singa_cli.ui.download_display import download_progress

    with download_progress() as progress:
        result = compare(runs, data, split, metric, device, progress)
    terminal.print_json(asdict(result)) if as_json else _print(result)


def _print(result: "Comparison") -> None:
    from itertools import cycle

    from singa_cli.job.writer import one_line
    from singa_cli.ui.figures import figure_text
    from singa_cli.ui.plots import MARKS, print_plot

    runs, marked = result.runs, list(zip(cycle(MARKS), result.runs))
    labels = dict.fromkeys([result.metric, *(label for run in runs for label in run.metrics)])
    rows = [
        *([key, *(shortened(one_line(run.settings[key])) for run in runs)] for key in runs[0].settings),
        ["measured on", *(counted(run.samples, f"{run.split} sample".removeprefix("all ")) for run in runs)],
        *([one, *(figure_text(one, run.metrics[one]) if one in run.metrics else "" for run in runs)] for one in labels),
        [f"by {result.metric}", *map(_verdict, runs)],
    ]
    terminal.print_table(["", *(f"{mark}: {run.run}" for mark, run in marked)], rows)
    if any(len(run.curve) > 1 for run in runs):
        terminal.print_text(f"\n{result.metric} by epoch")
        curves = {mark: run.curve for mark, run in sorted(marked, key=lambda pair: pair[1].is_best)}
        print_plot(curves, lambda epoch: number_text(epoch, 3), lambda figure: figure_text(result.metric, figure, 1))


def _verdict(run: "ComparedRun") -> str:
    if run.is_best or run.p_value is None:
        return "best" if run.is_best else "no test" if run.same_samples else "different samples"
    return f"{'worse' if run.significant else 'may be chance'} (p = {number_text(run.p_value, 2)})"
