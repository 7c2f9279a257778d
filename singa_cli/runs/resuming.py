"""A new run's record, and bringing an old one up to date with what is asked now."""

import logging

from singa.datasets.dataset import Dataset
from singa.engine.errors import UserError
from singa.engine.parts import describe
from singa_cli import __version__
from singa_cli.job.spec import Job
from singa_cli.preparation import Prepared
from singa_cli.runs.folder import RunFolder
from singa_cli.runs.judging import has_stopped_early
from singa_cli.runs.record import DataRecord, Record, Standing

logger = logging.getLogger(__name__)


def new_record(prepared: Prepared, dataset: Dataset) -> Record:
    splits = {
        split.name: len(split) for split in (dataset.train, dataset.validation, dataset.test) if split is not None
    }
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
    changes = [
        f"{key} {before} is now {environment[key]}"
        for key, before in record.environment.items()
        if environment.get(key, before) != before
    ]
    if changes:
        logger.warning("The result will not equal an unbroken run's to the bit: %s.", "; ".join(changes))
    elif prepared.device.name.startswith("cuda") and not job.train.deterministic:
        logger.info("Without train.deterministic, the result may differ from an unbroken run's in its last bits.")
    if (earlier := record.environment.get("workers", "1")) != environment["workers"]:
        logger.info(
            "The run had %s worker%s, and goes on with %s.%s",
            earlier,
            "s" * (earlier != "1"),
            environment["workers"],
            _replica_news(job) * (earlier != "1"),
        )
    if total != standing.total_steps and total > record.step:
        logger.info(
            "The run was to take %d steps, and now takes %d. %s",
            standing.total_steps,
            total,
            _schedule_news(prepared, record.step),
        )
    if total > standing.total_steps and has_stopped_early(job, standing):
        standing.stale_evaluations = 0
    standing.total_steps = total
    data = record.data.model_copy(update={"source": job.data.source})
    return record.model_copy(update={"job": describe(job), "data": data, "environment": environment})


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
