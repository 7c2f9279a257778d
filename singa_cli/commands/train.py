"""`singa train`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from singa.engine.text import counted, format_duration
from singa_cli.commands import _startup
from singa_cli.commands._options import device_option, json_option, path_type, plugin_option
from singa_cli.commands._workers import WorkersCommand, workers_option
from singa_cli.ui import terminal

if TYPE_CHECKING:
    from singa_cli.actions.folds import FoldsResult
    from singa_cli.actions.train import TrainingResult


@click.command(cls=WorkersCommand)
@click.argument("job")
@click.argument("overrides", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--out", metavar="DIR", type=path_type, help="The run folder. Default: runs/NAME.")
@device_option
@workers_option
@click.option("--restart", is_flag=True, help="Move the earlier run aside, and start anew.")
@click.option("--folds", metavar="K", type=int, help="Cross-validate: train K nets, each tested on another part.")
@plugin_option
@json_option
def command(
    job: str,
    overrides: tuple[str, ...],
    out: Path | None,
    device: str | None,
    workers: int | None,
    restart: bool,
    folds: int | None,
    as_json: bool,
) -> int:
    """Train a job, or continue its run.

    JOB is a YAML file, a shipped job's name or a run folder. KEY=VALUE changes one key, as in train.epochs=5.
    """
    with _startup.importing():
        from dataclasses import asdict

        from singa_cli.actions.workers import train_folds_on_workers, train_on_workers
        from singa_cli.job.loader import load_job
        from singa_cli.ui.download_display import download_progress
        from singa_cli.ui.training_display import TrainingDisplay

    loaded = load_job(job, overrides, device)
    with download_progress() as progress, TrainingDisplay() as display:
        if folds is not None:
            return _tell_of_folds(
                train_folds_on_workers(workers, loaded, folds, out, restart, display, progress), as_json
            )
        result = train_on_workers(workers, loaded, out, restart, display, progress)
    try:
        terminal.print_json(asdict(result)) if as_json else _print(result)
        _advise(result, "train.epochs" if loaded.job.train.steps is None else "train.steps")
    except OSError:
        if result.signal is None:  # After a hang-up there is no terminal left to tell.
            raise
    return 0 if result.signal is None else 128 + result.signal


def _print(result: "TrainingResult") -> None:
    from singa_cli.commands._results import print_figures

    print_figures(result)
    speed = f" at {result.samples_per_second:,.0f} samples/s" if result.step else ""
    steps, seconds = counted(result.step, "step"), format_duration(result.seconds)
    terminal.print_text(f"{steps} in {seconds}{speed} on {result.device}")
    if result.snapshot is not None:
        terminal.print_text(f"snapshot {result.snapshot} (step {result.snapshot_step:,})")


def _tell_of_folds(result: "FoldsResult", as_json: bool) -> int:
    from singa_cli.ui.figures import figure_text

    if result.signal is not None:
        terminal.notice("Stopped and saved. The same command continues with this fold.")
        return 128 + result.signal
    if as_json:
        terminal.print_json(vars(result))
        return 0
    named = {f"fold {number}": fold for number, fold in enumerate(result.folds, 1)}
    named |= {"mean": result.mean, "deviation": result.deviation, "baseline": result.baseline}
    labels = sorted(result.mean, key=lambda label: label.endswith("loss"))
    rows = [
        [name, *(figure_text(one, row[one]) if one in row else "" for one in labels)] for name, row in named.items()
    ]
    terminal.print_table(["test", *labels], rows, right=range(1, len(labels) + 1))
    if result.predictions:
        terminal.print_text(f"{counted(result.samples, 'out-of-fold prediction')} in {result.predictions}")
    terminal.print_text(f"{result.run} stands for all the nets, as in: singa predict {result.run} INPUT")
    return 0


def _advise(result: "TrainingResult", length_key: str) -> None:
    if result.status == "already_finished":
        terminal.notice(
            f"This run is already finished. Raise {length_key} to extend it, or add --restart to start anew."
        )
    elif result.status == "interrupted":
        terminal.notice(f"Stopped and saved after step {result.step:,}. The same command continues the run.")
