"""Shows downloads on stderr, for any command that may have to fetch a built-in set."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from singa.datasets.sources.builtin import Progress
from singa.engine.text import format_bytes
from singa_cli.ui import terminal


@contextmanager
def download_progress() -> Iterator[Progress]:
    """A bar for each file on a terminal, and a line for each quarter elsewhere. Nothing shows until bytes arrive."""
    with ExitStack() as stack:
        display: Progress | None = None

        def report(name: str, done: int, total: int) -> None:
            nonlocal display
            if display is None:
                display = stack.enter_context(_bars()) if terminal.is_watched() else _lines()
            display(name, done, total)

        yield report


@contextmanager
def _bars() -> Iterator[Progress]:
    from rich import progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    tasks: dict[str, progress.TaskID] = {}
    with progress.Progress(*columns, console=terminal.progress(), redirect_stdout=False) as bars:

        def report(name: str, done: int, total: int) -> None:
            if name not in tasks:
                tasks[name] = bars.add_task(name)
            bars.update(tasks[name], completed=done, total=total)

        yield report


def _lines() -> Progress:
    quarters: dict[str, int] = {}

    def report(name: str, done: int, total: int) -> None:
        if quarters.get(name) != (quarter := 4 * done // total):
            quarters[name] = quarter
            terminal.notice(f"Downloading {name}: {format_bytes(done)} of {format_bytes(total)}")

    return report
