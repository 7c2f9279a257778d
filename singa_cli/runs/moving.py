"""Following a run's files after the folder that holds the run and its data has been moved."""

import os
from pathlib import Path

from singa_cli.job.spec import Job

LOCATIONS = (("data", "source"), ("data", "validation"), ("net", "weights"))
"""The job keys that can hold a path."""


def is_lost(location: object) -> bool:
    return isinstance(location, str) and Path(location).is_absolute() and not os.path.lexists(location)


def relocated(job: Job, was_in: str | None, is_in: Path) -> Job:
    """A path that leads nowhere is tried as far from the run folder as it was when the run was saved."""
    for block, key in LOCATIONS if was_in else ():
        location = getattr(getattr(job, block), key)
        if is_lost(location):
            found = os.path.normpath(is_in.resolve() / os.path.relpath(location, was_in))
            if not is_lost(found):
                job = job.model_copy(update={block: getattr(job, block).model_copy(update={key: found})})
    return job
