"""The files that `predict` and `export` write, which never take the place of one that they were made from."""

from collections.abc import Iterable
from pathlib import Path

from singa.engine.errors import UserError
from singa_cli import plugins
from singa_cli.runs.folder import RunFolder
from singa_cli.trained import Trained


def prepare_output(output: Path, trained: Trained, inputs: Iterable[str] = ()) -> None:
    """Refuses a place where writing would lose something, and makes the folder. Call it before the work."""
    if output.exists() and not output.is_file():
        raise UserError(f"{output} is {'a folder' if output.is_dir() else 'a pipe or a device'}. Name a file to write.")
    job, run = trained.job, RunFolder(trained.path.parent)
    guarded: dict[str, list[object]] = {
        "an input": [*inputs, trained.path, *plugins.loaded_files()],
        "what the net was trained from": [job.data.source, job.data.validation, job.net.weights],
        "one of the run's own files": [run.job, run.metrics, run.report, run.last, run.previous, run.best],
    }
    for role, paths in guarded.items():
        if any(isinstance(path, str | Path) and _is_same(output, Path(path)) for path in paths):
            raise UserError(f"{output} is {role}, and must not be overwritten. Choose another name.")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot make the folder {output.parent}: {error.strerror}. Choose another.") from error


def _is_same(first: Path, second: Path) -> bool:
    """Asking the file system sees through links, and through letter case where that does not count."""
    try:
        return first.samefile(second)
    except OSError:
        return first.resolve() == second.resolve()
