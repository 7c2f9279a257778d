"""Finding a job's file: a path, a shipped job's name or a run folder."""

import os
from contextlib import suppress
from importlib import resources
from pathlib import Path

from singa.engine.errors import UserError, suggest
from singa.engine.text import shortened
from singa_cli.job import limits
from singa_cli.job.nodes import Origin

BEST_JOB = "best.yaml"
RUN_JOB = "job.yaml"
RUN_JOB_HEADING = "# The job of this run, as singa resolved it."
JOB_ENDINGS = (".yaml", ".yml")
_NOT_JOBS = {
    **dict.fromkeys((".csv", ".tsv", ".npz"), "`singa init {}` writes a job for this data."),
    ".conf": "`singa import {} job.yaml` converts an Apache SINGA job.",
    ".safetensors": "To continue a run, give its folder. To start from these weights, set net.weights.",
}


def shipped_jobs() -> dict[str, Path]:
    """Each ready job's file, by name, in order of name."""
    files = [Path(str(file)) for file in resources.files("singa.configs").iterdir()]
    return dict(sorted((file.stem, file) for file in files if file.suffix == ".yaml"))


def shipped_job(name: str) -> Path | None:
    return shipped_jobs().get(name.lower().replace("_", "-"))


def job_file(path: Path, written: str) -> Path:
    """The file at `path`, or the one in the run folder there."""
    # os.path answers False for any name that the system refuses, where pathlib may raise.
    if os.path.isdir(path):  # noqa: PTH112
        if (path / RUN_JOB).is_file():
            return path / RUN_JOB
        if (path / BEST_JOB).is_file():
            raise UserError(f"{written} holds a sweep. The job of its winner is {Path(written, BEST_JOB)}.")
        raise UserError(
            f"{written} is a folder with no {RUN_JOB} in it, so it is not a run. "
            f"If it holds data, `singa init {written}` writes a job for it."
        )
    if os.path.exists(path):  # noqa: PTH110
        return path
    advice = suggest(written, [*_jobs_beside(path, written), *shipped_jobs()])
    raise UserError(
        f"There is no job file, run folder or shipped job called '{shortened(written)}'."
        + (advice or " `singa list jobs` shows the shipped ones.")
    )


def is_run_job(file: Path) -> bool:
    """Whether a run wrote this file, as opposed to a user who gave a job the same name."""
    return (
        file.name == RUN_JOB
        and file.is_file()
        and (has_run_heading(file) or file.with_name("last.safetensors").exists())
    )


def has_run_heading(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as stream:
        return RUN_JOB_HEADING.encode() in stream.readline(200)
    return False


def _jobs_beside(path: Path, written: str) -> list[str]:
    try:
        return [str(Path(written).with_name(file.name)) for file in path.parent.iterdir() if file.suffix in JOB_ENDINGS]
    except (OSError, ValueError):
        return []


def origin_of(file: Path) -> Origin:
    """A pipe has no folder of its own, so its paths start at the working folder."""
    here = Path.cwd()
    label = file.relative_to(here) if file.is_relative_to(here) else file
    return Origin(str(label), file.parent.resolve() if file.is_file() else here, is_run_job=is_run_job(file))


def read_bytes(file: Path, origin: Origin) -> bytes:
    if file.suffix.lower() in _NOT_JOBS:
        raise UserError(f"{origin.label} is not a job file. {_NOT_JOBS[file.suffix.lower()].format(origin.label)}")
    try:
        with file.open("rb") as stream:
            content = stream.read(limits.BYTES + 1)
    except OSError as error:
        raise UserError(f"Could not read {origin.label}: {error.strerror}.") from error
    if len(content) > limits.BYTES:
        raise UserError(f"{origin.label} is larger than {limits.BYTES // 2**20} MiB, which is the limit for a job.")
    return content
