"""Which folder a job's run belongs in."""

import itertools
import logging
import re
from pathlib import Path

from singa.engine.errors import UserError
from singa_cli.job.spec import Job
from singa_cli.runs.folder import RunFolder
from singa_cli.runs.identity import differences

logger = logging.getLogger(__name__)

RUNS = Path("runs")


def choose_folder(job: Job, name: str, out: Path | None, restart: bool) -> RunFolder:
    """`out` if it is given; else the first of runs/NAME, runs/NAME-2... that holds this job, else the first free."""
    if out is not None:
        folder = RunFolder(out)
        if not restart:
            _refuse_another_job(folder, job)
        return folder
    numbered = (re.fullmatch(rf"{re.escape(name)}-([0-9]+)", path.name) for path in RUNS.glob("*"))
    taken = [
        RUNS / name,
        *(RUNS / match[0] for match in sorted(filter(None, numbered), key=lambda match: int(match[1]))),
    ]
    for folder in map(RunFolder, taken):
        stored = folder.stored_job()
        if stored is not None and not differences(stored, job):
            return folder
    paths = itertools.chain([RUNS / name], (RUNS / f"{name}-{number}" for number in itertools.count(2)))
    free = next(RunFolder(path) for path in paths if not path.is_file() and not RunFolder(path).contents())
    if free.path != RUNS / name:
        logger.info("%s holds another job, so this run takes %s.", RUNS / name, free.path)
    return free


def _refuse_another_job(folder: RunFolder, job: Job) -> None:
    if not folder.contents():
        return
    stored, advice = folder.stored_job(), "Choose another folder with --out, or move that run aside with --restart."
    if stored is None:
        names = ", ".join(path.name for path in folder.contents())
        raise UserError(f"{folder.path} already holds {names}, of no run that can be continued. {advice}")
    if keys := differences(stored, job):
        raise UserError(f"{folder.path} holds another job. It differs in: {', '.join(keys)}. {advice}")
