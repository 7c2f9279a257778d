"""A new run's metadata, and bringing an old one up to date with what is asked now."""

import logging
from collections.abc import Mapping

from singa.datasets.pipeline.dataset import Dataset
from singa.engine.errors import UserError
from singa.engine.text import number_text
from singa_cli import __version__
from singa_cli.job.spec import Job
from singa_cli.store.folder import RunFolder
from singa_cli.store.identity import weights_digest
from singa_cli.store.metadata import DataMetadata, RunMetadata, RunState
from singa_cli.training.best import has_stopped_early
from singa_cli.training.compiled_job import CompiledJob

logger = logging.getLogger(__name__)


def new_metadata(compiled: CompiledJob, dataset: Dataset) -> RunMetadata:
    """Without its job, which `set_job` adds."""
    splits = {name: len(split) for name, split in dataset.splits.items()}
    return RunMetadata(
        job={},
        preprocessing=dataset.preprocessing,
        data=DataMetadata(source=compiled.job.data.source, fingerprint=dataset.fingerprint, splits=splits),
        batch_size=compiled.setup.batch_size,
        step=0,
        standing=RunState(total_steps=compiled.clock.total_steps),
        environment=_environment(compiled),
        weights_digest=weights_digest(compiled.job),
    )


def _environment(compiled: CompiledJob) -> dict[str, str]:
    device = compiled.device
    return {
        "version": __version__,
        "device": device.name,
        "hardware": device.description,
        "precision": device.precision,
        "winograd": str(compiled.job.train.winograd).lower(),
        "workers": str(compiled.workers.size),
    }


def require_same_data(metadata: RunMetadata, dataset: Dataset, folder: RunFolder) -> None:
    if dataset.fingerprint != metadata.data.fingerprint:
        raise UserError(
            f"The data has changed since the run in {folder.path} was saved, so that run cannot go on. "
            f"Start anew with --restart, or from its weights with --out NEW net.weights={folder.path}.",
            ("data", "source"),
        )


def is_finished(job: Job, metadata: RunMetadata, total_steps: int) -> bool:
    state = metadata.state
    evaluated = state.latest is not None and state.latest.step == metadata.step
    stopped = has_stopped_early(job, state) and total_steps <= state.total_steps
    return evaluated and (metadata.step >= total_steps or stopped)


def continued_metadata(metadata: RunMetadata, compiled: CompiledJob) -> RunMetadata:
    """Says what is different from when the snapshot was saved."""
    job, state, total = compiled.job, metadata.state, compiled.clock.total_steps
    logger.info("Resuming after step %s of %s.", f"{metadata.step:,}", f"{total:,}")
    environment = _environment(compiled)
    _tell_of_changes(metadata.environment, environment, job)
    if total != state.total_steps and total > metadata.step:
        news = _schedule_news(compiled, metadata.step)
        logger.info("The run was to take %d steps, and now takes %d. %s", state.total_steps, total, news)
    if total > state.total_steps and has_stopped_early(job, state):
        state.stale_evaluations = 0
    state.total_steps = total
    return metadata.model_copy(update={"environment": environment})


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


def _schedule_news(compiled: CompiledJob, step: int) -> str:
    updater = compiled.job.updater
    schedules = [updater.schedule, *(group.schedule for group in updater.groups or [])]
    rate = number_text(compiled.step.updater.rate(step), 3)
    if any(schedule and schedule.follows_run_length for schedule in schedules):
        return f"The schedule is laid out anew over that length, so the rate goes on from {rate}."
    if updater.learning_rate and not compiled.step.updater.rate(step):
        return "The schedule has ended at a rate of 0, so more steps will change little. Lengthen it in a new run."
    return f"The schedule does not depend on the length, and the rate goes on from {rate}."
