"""`singa sweep`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from singa.engine.text import counted
from singa_cli.commands import _startup
from singa_cli.commands._options import device_option, json_option, path_type, plugin_option
from singa_cli.ui import terminal

if TYPE_CHECKING:
    from singa_cli.actions.sweep import SweepResult

_STOPPED = "Stopped and saved. The same command continues the sweep."


@click.command()
@click.argument("job")
@click.argument("overrides", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--trials", metavar="N", type=int, help="How many in all. Default: 20, or a grid's points.")
@click.option("--minutes", metavar="M", type=float, help="Start no trial after this long.")
@click.option("--out", metavar="DIR", type=path_type, help="The sweep's folder. Default: runs/NAME-sweep.")
@click.option(
    "--workers", metavar="N", type=click.IntRange(1, 1024), help="Trials at a time. Default: one a core or GPU."
)
@device_option
@plugin_option
@json_option
def command(
    job: str,
    overrides: tuple[str, ...],
    trials: int | None,
    minutes: float | None,
    out: Path | None,
    workers: int | None,
    device: str | None,
    as_json: bool,
) -> int:
    """Search for a job's best settings, or continue that search.

    The job's `sweep` block says what to vary. Without one, it is the rate, the weight decay and the batch size.
    """
    with _startup.importing():
        from singa_cli.actions.sweep import sweep
        from singa_cli.job.loader import load_job
        from singa_cli.ui.download_display import download_progress

    budget = [f"sweep.{key}={value}" for key, value in (("trials", trials), ("minutes", minutes)) if value is not None]
    with download_progress() as progress:
        try:
            result = sweep(load_job(job, [*overrides, *budget], device), out, workers, terminal.notice, progress)
        except (KeyboardInterrupt, SystemExit) as stop:
            terminal.notice(_STOPPED)
            return stop.code if isinstance(stop, SystemExit) and isinstance(stop.code, int) else 130
    if result.best is None or result.winner is None:
        terminal.notice(_STOPPED)
        return 128 + (result.signal or 0)
    if as_json:
        tested = {key: value for key, value in vars(result.winner).items() if key.startswith(("test_", "baseline"))}
        best = vars(result.best) | tested | {"job": result.run / "best.yaml"}
        terminal.print_json(
            {"run": result.run, "metric": result.metric, "trials": list(map(vars, result.trials)), "best": best}
        )
    else:
        _print(result)
    return 0


def _print(result: "SweepResult") -> None:
    from collections import Counter

    from singa_cli.commands._results import print_figures
    from singa_cli.job.writer import one_line

    assert result.best is not None and result.winner is not None
    states = ", ".join(f"{count:,} {state}" for state, count in Counter(one.state for one in result.trials).items())
    terminal.print_text(f"{counted(len(result.trials), 'trial')}: {states}. The best is trial {result.best.number}:")
    terminal.print_table(None, [[f"  {key}", one_line(value)] for key, value in result.best.settings.items()])
    print_figures(result.winner)
    terminal.print_text(f"job {result.run / 'best.yaml'}\npage {result.run / 'report.html'}")
    terminal.print_text(f"{result.run} stands for the winner, as in: singa predict {result.run} INPUT")
