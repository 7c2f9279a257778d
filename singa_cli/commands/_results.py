"""A finished run's figures, as several commands print them."""

from singa_cli.actions.train import TrainingResult
from singa_cli.ui import terminal
from singa_cli.ui.figures import figure_rows, format_metrics, samples_text


def print_figures(result: TrainingResult) -> None:
    if result.test_metrics:
        rows = figure_rows("test", result.test_metrics, result.test_intervals or {}, result.baseline or {})
        terminal.print_table(None, rows, right=[1])
        terminal.print_text(
            f"on {samples_text('test', result.test_samples or 0, result.test_independent_samples or 0)}"
        )
    if result.metrics and (result.split != "test" or not result.test_metrics):
        roles = {"validation": "chose the snapshot", "train": "trained the net"}
        caveat = f"  (these samples {roles[result.split]}, so they flatter it)" if result.split in roles else ""
        terminal.print_text(f"{result.split}  {format_metrics(result.metrics)}{caveat}")
