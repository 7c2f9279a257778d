"""`singa eval`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from singa_cli.commands import _startup
from singa_cli.commands._options import device_option, json_option, path_type, plugin_option
from singa_cli.ui import terminal

if TYPE_CHECKING:
    from singa_cli.actions.evaluate import EvaluationResult, TargetResult

MOST_CLASSES_IN_MATRIX = 12


@click.command()
@click.argument("snapshot", type=path_type)
@click.option("--data", metavar="SOURCE", help="Other data than the run's own.")
@click.option("--split", type=click.Choice(["train", "validation", "test"]), help="Which part of the run's own data.")
@click.option("--single-view", is_flag=True, help="Leave out the job's test-time augmentation.")
@click.option("--importance", is_flag=True, help="Also shuffle each table column, to see how much it matters.")
@device_option
@plugin_option
@json_option
def command(
    snapshot: Path,
    data: str | None,
    split: str | None,
    single_view: bool,
    importance: bool,
    device: str | None,
    as_json: bool,
) -> None:
    """Measure a trained net on labelled data.

    SNAPSHOT is a file or a run folder. The default data is the split that training reported on.
    """
    with _startup.importing():
        from singa_cli.actions.evaluate import evaluate
        from singa_cli.ui.download_display import download_progress

    with download_progress() as progress:
        source = data and os.path.expanduser(data)  # noqa: PTH111
        result = evaluate(snapshot, source, split, device, progress, single_view, importance)
    if as_json:
        terminal.print_json(_document(result))
    else:
        _print(result)


def _document(result: "TargetResult") -> dict[str, object]:
    document = {key: value for key, value in vars(result).items() if value is not None}
    if "per_target" in document:
        document["per_target"] = {name: _document(one) for name, one in document["per_target"].items()}
    return document


def _print(result: "EvaluationResult") -> None:
    from singa_cli.ui.figures import figure_rows, format_metrics, samples_text

    terminal.print_table(None, figure_rows(result.split, result.metrics, result.intervals, result.baseline), right=[1])
    terminal.print_text(f"on {samples_text(result.split, result.samples, result.independent_samples)}")
    terminal.print_text(f"snapshot {result.snapshot} (step {result.step:,})")
    for name, one in (result.per_target or {"": result}).items():
        if one.per_value:
            terminal.print_text()
            terminal.print_table(None, [(value, format_metrics(errors)) for value, errors in one.per_value.items()])
        _print_classes(one, f"\n{name}" if name else "")
    if result.importance:
        terminal.print_text()
        rows = [(name, f"{rise:.4f}") for name, rise in result.importance.items()]
        terminal.print_table(["column", "rise of the loss when shuffled"], rows, right=[1])


def _print_classes(result: "TargetResult", heading: str) -> None:
    if result.per_class is None:
        return
    terminal.print_text(heading)
    are_masks = "iou" in next(iter(result.per_class.values()))
    shown = {"precision": "precision", "recall": "recall"} | (
        {"dice": "Dice", "iou": "IoU"} if are_masks else {"f1": "F1"}
    )
    rows = [
        [place, name, *(f"{scores[key]:.1%}" for key in shown), f"{scores['support']:,}"]
        for place, (name, scores) in enumerate(result.per_class.items())
    ]
    terminal.print_table(
        ["#", "class", *shown.values(), "pixels" if are_masks else "samples"], rows, right=(0, *range(2, 7))
    )
    for name, threshold in (result.threshold or {}).items():
        terminal.print_text(f"The answer is {name} from a probability of {threshold:.1%} on.")
    if result.confusion is None:
        return
    count = len(result.confusion)
    if count > MOST_CLASSES_IN_MATRIX:
        terminal.print_text("\nThe confusion matrix is too wide to print. --json has it.")
        return
    terminal.print_text("\nConfusion: a row for each true class, a column for each predicted one.")
    matrix = [[place, *row] for place, row in enumerate(result.confusion)]
    terminal.print_table(["#", *map(str, range(count))], matrix, right=range(count + 1))
