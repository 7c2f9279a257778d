"""Which folder a job's run belongs in."""

import logging
import re
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from singa.engine.errors import UserError
from singa_cli.job.spec import Job
from singa_cli.store.folder import BusyError, RunFolder
from singa_cli.store.identity import differences, digest

logger = logging.getLogger(__name__)

RUNS = Path("runs")


def claim_folder(job: Job, name: str, out: Path | None, restart: bool, held: ExitStack) -> RunFolder:
    """Locks `out` if it is given; else the first of runs/NAME, runs/NAME-2... that holds this job, or is free."""
    folder = _find_run(job, name) if out is None else RunFolder(out)
    if folder is None:
        return _claim_free(job, name, held)
    held.enter_context(folder.locked())
    if not restart:
        _refuse_another_job(folder, job)
    return folder


def _find_run(job: Job, name: str) -> RunFolder | None:
    numbered = (re.fullmatch(rf"{re.escape(name)}-([0-9]+)", path.name) for path in RUNS.glob("*"))
    later = sorted(filter(None, numbered), key=lambda match: int(match[1]))
    for folder in (RunFolder(RUNS / each) for each in (name, *(match[0] for match in later))):
        stored = folder.stored_job()
        if stored is not None and not differences(stored, job):
            return folder
    return None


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


def _refuse_another_job(folder: RunFolder, job: Job) -> None:
    if not folder.contents():
        return
    stored, advice = folder.stored_job(), "Choose another folder with --out, or move that run aside with --restart."
    if stored is None:
        names = ", ".join(path.name for path in folder.contents())
        raise UserError(f"{folder.path} already holds {names}, of no run that can be continued. {advice}")
    if keys := differences(stored, job):
        raise UserError(f"{folder.path} holds another job. It differs in: {', '.join(keys)}. {advice}")
