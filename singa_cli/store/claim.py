"""Which folder a job's run belongs in."""

import logging
import re
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from singa.engine.errors import UserError
from singa_cli.job.loader import LoadedJob
from singa_cli.job.spec import Job
from singa_cli.store.folder import BusyError, RunFolder
from singa_cli.store.identity import differences, digest, weights_digest

logger = logging.getLogger(__name__)

RUNS = Path("runs")


def claim_folder(loaded: LoadedJob, job: Job, out: Path | None, restart: bool, held: ExitStack) -> RunFolder:
    """Locks `out` if it is given; else the first of runs/NAME, runs/NAME-2... that holds this job, or is free."""
    name, out = loaded.name, out or loaded.run_folder
    # Whoever names a run's folder means that run, whatever has become of the file that it started from.
    weights = None if out and out == loaded.run_folder else weights_digest(job)
    folder = _find_run(job, weights, name, restart) if out is None else RunFolder(out)
    if folder is None:
        return _claim_free(job, name, held)
    held.enter_context(folder.locked())
    if foreign := folder.foreign_files():
        names = ", ".join(path.name for path in foreign)
        raise UserError(f"{folder.path} already holds {names}, which no run wrote. Choose another folder with --out.")
    if not restart:
        _refuse_another_job(folder, job, weights)
    return folder


def _find_run(job: Job, weights: str | None, name: str, restart: bool) -> RunFolder | None:
    numbered = (re.fullmatch(rf"{re.escape(name)}-([0-9]+)", path.name) for path in RUNS.glob("*"))
    later = sorted(filter(None, numbered), key=lambda match: int(match[1]))
    for folder in (RunFolder(RUNS / each) for each in (name, *(match[0] for match in later))):
        stored = folder.stored_job()
        if stored is not None and not (
            differences(stored, job) if restart else _differences(folder, stored, job, weights)
        ):
            return folder
    return None


def _differences(folder: RunFolder, stored: Job, job: Job, weights: str | None) -> list[str]:
    """A run that has gone past the job's end holds another job's result."""
    keys = differences(stored, job)
    for metadata in [] if keys else list(folder.metadata().values())[:1]:
        steps_per_epoch = metadata.data.splits["train"] // (metadata.batch_size * (job.updater.accumulate or 1))
        if job.train.total_steps(steps_per_epoch) < metadata.step:
            keys.append(f"train.{'epochs' if job.train.steps is None else 'steps'} (that run is longer)")
        if weights and metadata.weights_digest not in (None, weights):
            keys.append(f"net.weights (the file has changed; `singa train {folder.path}` continues that run)")
    return keys


def _claim_free(job: Job, name: str, held: ExitStack) -> RunFolder:
    """The jobs of a sweep start together, so a folder that is empty may already be another's."""
    claim = digest(job)
    number = 0
    while True:
        number += 1
        folder = RunFolder(RUNS / (f"{name}-{number}" if number > 1 else name))
        if folder.path.is_file() or folder.contents():
            continue
        try:
            held.enter_context(folder.locked())
        except BusyError:
            if _claim_of(folder) == claim:
                raise
            continue
        folder.lock.write_text(claim)
        if number > 1:
            logger.info("%s holds another job, so this run takes %s.", RUNS / name, folder.path)
        return folder


def _claim_of(folder: RunFolder) -> str:
    """Its holder writes it just after taking the lock."""
    for _ in range(100):
        with suppress(OSError):
            if claim := folder.lock.read_text():
                return claim
        time.sleep(0.01)
    return ""


def _refuse_another_job(folder: RunFolder, job: Job, weights: str | None) -> None:
    if not folder.contents():
        return
    stored, advice = folder.stored_job(), "Choose another folder with --out, or move that run aside with --restart."
    if stored is None:
        names = ", ".join(path.name for path in folder.contents())
        raise UserError(f"{folder.path} already holds {names}, of no run that can be continued. {advice}")
    if keys := _differences(folder, stored, job, weights):
        raise UserError(f"{folder.path} holds another job. It differs in: {', '.join(keys)}. {advice}")
