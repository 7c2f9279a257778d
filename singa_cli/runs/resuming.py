"""A new run's record, and bringing an old one up to date with what is asked now."""

import logging
from collections.abc import Mapping

from singa.datasets.dataset import Dataset
from singa.engine.errors import UserError
from singa.engine.parts import describe
from singa_cli import __version__
from singa_cli.job.spec import Job
from singa_cli.preparation import Prepared
from singa_cli.runs.folder import RunFolder
from singa_cli.runs.judging import has_stopped_early
from singa_cli.runs.record import DataRecord, Record, Standing
from singa_cli.trained import named_splits

logger = logging.getLogger(__name__)


def new_record(prepared: Prepared, dataset: Dataset) -> Record:
    splits = {name: len(split) for name, split in named_splits(dataset).items()}
    return Record(
        job=describe(prepared.job),
        classes=dataset.preprocessing.outputs,
        preprocessing=dataset.preprocessing,
        data=DataRecord(source=prepared.job.data.source, fingerprint=dataset.fingerprint, splits=splits),
        batch_size=prepared.lesson.batch_size,
        step=0,
        standing=Standing(total_steps=prepared.clock.total_steps),
        environment=_environment(prepared),
    )


def _environment(prepared: Prepared) -> dict[str, str]:
    device = prepared.device
    return {
        "version": __version__,
        "device": device.name,
        "hardware": device.description,
        "precision": device.precision,
        "winograd": str(prepared.job.train.winograd).lower(),
        "workers": str(prepared.workers.size),
    }


def require_same_data(record: Record, dataset: Dataset, folder: RunFolder) -> None:
    if dataset.fingerprint != record.data.fingerprint:
        raise UserError(
            f"The data has changed since the run in {folder.path} was saved, so that run cannot go on. "
            f"Start anew with --restart, or from its weights with --out NEW net.weights={folder.path}.",
            ("data", "source"),
        )


def is_finished(job: Job, record: Record, total_steps: int) -> bool:
    standing = record.standing
    evaluated = standing.latest is not None and standing.latest.step == record.step
    stopped = has_stopped_early(job, standing) and total_steps <= standing.total_steps
    return evaluated and (record.step >= total_steps or stopped)


def continued_record(record: Record, prepared: Prepared) -> Record:
    """Says what is different from when the snapshot was saved."""
    job, standing, total = prepared.job, record.standing, prepared.clock.total_steps
    if record.step > total:
        logger.info("The run is at step %d, past the %d that are asked for, so it ends there.", record.step, total)
    else:
        logger.info("Resuming after step %d of %d.", record.step, total)
    environment = _environment(prepared)
    _tell_of_changes(record.environment, environment, job)
    if total != standing.total_steps and total > record.step:
        news = _schedule_news(prepared, record.step)
        logger.info("The run was to take %d steps, and now takes %d. %s", standing.total_steps, total, news)
    if total > standing.total_steps and has_stopped_early(job, standing):
        standing.stale_evaluations = 0
    standing.total_steps = total
    data = record.data.model_copy(update={"source": job.data.source})
    return record.model_copy(update={"job": describe(job), "data": data, "environment": environment})


def _tell_of_changes(before: Mapping[str, str], now: Mapping[str, str], job: Job) -> None:
    if changes := [f"{key} {was} is now {now[key]}" for key, was in before.items() if now.get(key, was) != was]:
        logger.warning("The result will not equal an unbroken run's to the bit: %s.", "; ".join(changes))
    elif now["device"].startswith("cuda") and not job.train.deterministic:
        logger.info("Without train.deterministic, the result may differ from an unbroken run's in its last bits.")
    if (earlier := before.get("workers", "1")) != now["workers"]:
        had, news = ("1 worker", "") if earlier == "1" else (f"{earlier} workers", _replica_news(job))
        logger.info("The run had %s, and goes on with %s.%s", had, now["workers"], news)


def _replica_news(job: Job) -> str:
    if job.cluster.mode == "partial_update":
        return " Each starts from the mean of the earlier replicas."
    if job.cluster.is_sparse and job.cluster.error_feedback is not False:
        return " What the earlier workers had yet to send is dropped."
    return ""


def _schedule_news(prepared: Prepared, step: int) -> str:
    updater = prepared.job.updater
    schedules = [updater.schedule, *(group.schedule for group in updater.groups or [])]
    rate = f"{prepared.step.updater.rate(step):.3g}"
    if any(schedule and schedule.follows_run_length for schedule in schedules):
        return f"The schedule is laid out anew over that length, so the rate goes on from {rate}."
    if updater.learning_rate and not prepared.step.updater.rate(step):
        return "The schedule has ended at a rate of 0, so more steps will change little. Lengthen it in a new run."
    return f"The schedule does not depend on the length, and the rate goes on from {rate}."
