"""From a job to planned graphs. Every mistake is found here, before anything is allocated."""

import logging
import math
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from singa.datasets.inputs import Picture
from singa.datasets.pipeline.batches import TrainingBatches
from singa.datasets.pipeline.dataset import Dataset, peek
from singa.datasets.pipeline.split import Split
from singa.datasets.pipeline.synthetic import RandomBatches
from singa.datasets.preprocessing import Preprocessing
from singa.datasets.spec import UNLABELLED_TASKS, DataSpec
from singa.engine.cluster.workers import ALONE, Workers
from singa.engine.devices.base import Device, DeviceOptions, Optimization
from singa.engine.devices.executable import Plan
from singa.engine.errors import Checks, UserError
from singa.engine.graph.core import DataType
from singa.engine.text import format_bytes
from singa.engine.trainer.feed import Feed
from singa.engine.trainer.predictor import Inference, InferencePlan
from singa.engine.trainer.step import FrozenStart, Stage, TrainingSetup, TrainingStep
from singa.engine.trainer.trainer import plan_step
from singa.engine.updater.schedules import Clock
from singa_cli.job.spec import Job, SnapshotSpec
from singa_cli.selfcheck.first_use import open_checked_device
from singa_cli.training.features import Features, frozen_start
from singa_cli.training.heads import heads_of

logger = logging.getLogger(__name__)

USUAL_BATCH = 64
RESIDENT_SHARE = 0.25
"""Data that needs no more than this share of the device's memory stays there."""

_WINOGRAD: frozenset[Optimization] = frozenset(["winograd"])


@dataclass(frozen=True)
class CompiledJob:
    job: Job
    data: Preprocessing
    device: Device
    feed: Feed
    clock: Clock
    step: TrainingStep
    plan: Plan[Stage]
    inference: InferencePlan
    reported: Split | None = None
    """As `inference` takes it."""
    features: Features | None = None
    """Set where the graphs start from those. They must be computed before the first step."""

    @property
    def setup(self) -> TrainingSetup:
        return self.step.setup

    @property
    def workers(self) -> Workers:
        return self.step.workers

    @property
    def memory_bytes(self) -> int:
        """Evaluation borrows the step's temporary block if that is large enough."""
        inference: Plan[Hashable] = self.inference.plan
        borrows = inference.temporary_bytes <= self.plan.temporary_bytes
        return self.plan.total_bytes + (inference.persistent_bytes if borrows else inference.total_bytes)


def device_for(job: Job, workers: Workers = ALONE, any_precision: bool = False) -> Device:
    """This worker's device, linked to the others'.

    With `any_precision`, a device that lacks the job's precision uses its own: a snapshot must be of use anywhere.
    """
    precision = "float32" if job.gpu.plain and job.precision == "auto" else job.precision
    disabled = job.gpu.disabled if job.train.winograd else job.gpu.disabled | _WINOGRAD
    options = DeviceOptions(precision, job.train.deterministic, disabled)
    try:
        with workers.loading():
            device = open_checked_device(job.device, options, workers.local_rank)
    except UserError as error:
        if any_precision and error.key == ("precision",):
            return device_for(job.model_copy(update={"precision": "auto"}), workers)
        error.key = error.key or ("device",)
        raise
    with workers.loading():
        workers.connect(device)
    return device


def setup_of(job: Job, data: Preprocessing, batch_size: int) -> TrainingSetup:
    heads, objectives = heads_of(job, data.targets), job.objectives or data.targets[0].usual_objectives
    net = (
        job.net.model_copy(update={"layers": job.net.layers[:-1]})
        if data.skips_last_layer and job.net.layers
        else job.net
    )
    if net.pretrained:
        from singa_cli.store.pretrained import model_of

        net = net.model_copy(update={"model": model_of(net.pretrained, data)})
    return TrainingSetup(net, data.inputs, heads, job.updater, job.seed, batch_size, job.cluster, objectives)


def data_spec(job: Job) -> DataSpec:
    """The job's, with what its net settles."""
    spec, task = job.data, job.net.task
    if task and spec.task in ("auto", *UNLABELLED_TASKS * (task in UNLABELLED_TASKS)):
        spec = spec.model_copy(update={"task": task})
    if job.net.layer_task and spec.normalize == "auto":
        spec = spec.model_copy(update={"normalize": "none"})
    if spec.task == "generation" and job.net.layer_task != "generation" and not job.net.pretrained:
        raise UserError("Generation needs a `gan`, or an `rbm`. Set net.model to one of them.", ("data", "task"))
    return spec


def check_before_download(job: Job) -> Preprocessing | None:
    """Checks all that can be checked without the data. For a built-in set, that is everything."""
    facts = peek(data_spec(job))
    if facts is None:
        return None
    require_validation(job, has_validation=job.data.validation not in ("auto", "none", 0))
    data, samples = facts
    if job.net.pretrained:
        from singa_cli.store.pretrained import pretrained_model

        model = pretrained_model(job.net.pretrained)
        channels = next((one.stored_shape[-1] for one in model.inheritance(job.data).inputs if one.has_pixels), None)
        picture = Picture.plain((*data.inputs[0].stored_shape[:2], channels), job.data.augment) if channels else None
        data = model.settled(data.model_copy(update={"inputs": [picture or data.inputs[0]]}), job)
    batch_size = _batch_size(job, samples)
    _build_step(job, data, batch_size, RandomBatches(data, batch_size * (job.updater.accumulate or 1)), "float32")
    return data


def _batch_size(job: Job, samples: int) -> int:
    passes = job.updater.accumulate or 1
    batch_size = job.data.batch_size or max(1, min(USUAL_BATCH, samples // passes))
    if batch_size > samples:
        message = f"The batch of {batch_size} is larger than the {samples} training samples. Lower it."
        raise UserError(message, ("data", "batch_size"))
    if batch_size * passes > samples:
        message = f"{passes} batches of {batch_size} are more than the {samples} training samples."
        raise UserError(message, ("updater", "accumulate"))
    return batch_size


def require_validation(job: Job, has_validation: bool) -> None:
    if job.train.early_stopping is not None and job.evaluation.every_epochs == 0:
        message = "Early stopping needs evaluations on the way. Set evaluation.every_epochs to 1 or more."
        raise UserError(message, ("train", "early_stopping"))
    keys = {
        ("train", "early_stopping"): job.train.early_stopping,
        ("snapshot", "best_metric"): job.snapshot.best_metric,
        ("evaluation", "threshold"): job.evaluation.threshold == "auto" or None,
    }
    for key, setting in keys.items():
        if setting is not None and not has_validation:
            raise UserError(
                "This needs validation data, as nothing is chosen by a test split. Set data.validation.", key
            )


def compile_job(job: Job, dataset: Dataset, device: Device, workers: Workers = ALONE) -> CompiledJob:
    data = dataset.preprocessing
    plain = setup_of(_without_choices(job), data, _batch_size(job, len(dataset.train)))
    features = Features(plain, start, device) if (start := frozen_start(job, plain)) else None
    compiled = compile_splits(job, features.dataset(dataset) if features else dataset, device, workers, start)
    for flaw in job.updater.schedule_flaws(compiled.clock):
        logger.warning("%s", flaw)
    return replace(compiled, features=features)


def compile_splits(
    job: Job, dataset: Dataset, device: Device, workers: Workers, start: FrozenStart | None
) -> CompiledJob:
    """With a `start`, the splits hold its features."""
    data, passes, batch_size = dataset.preprocessing, job.updater.accumulate or 1, _batch_size(job, len(dataset.train))
    if start:
        dataset = replace(dataset, preprocessing=data.model_copy(update={"inputs": [start.features, *data.inputs[1:]]}))
    whole, room = batch_size * passes, int(RESIDENT_SHARE * device.available_bytes() / workers.on_device)
    places = np.add.outer(np.arange(passes) * batch_size, own_places(batch_size, workers))
    feed = TrainingBatches(dataset, job.data, job.seed, whole, places.ravel(), room)
    return replace(compile_feed(job, data, batch_size, feed, device, workers, start), reported=dataset.reported)


def own_places(batch_size: int, workers: Workers) -> range:
    if batch_size < workers.size:
        raise UserError(
            f"A batch of {batch_size} cannot be shared by {workers.size} workers. "
            "It is the whole batch, so raise it, or use fewer workers.",
            ("data", "batch_size"),
        )
    return workers.share(batch_size)


def compile_feed(
    job: Job,
    data: Preprocessing,
    batch_size: int,
    feed: Feed,
    device: Device,
    workers: Workers = ALONE,
    start: FrozenStart | None = None,
) -> CompiledJob:
    step = _build_step(job, data, batch_size, feed, device.activation_type, workers, start)
    with workers.loading():
        share = math.ceil(batch_size / workers.size)
        inference = InferencePlan(
            Inference(step.setup, job.evaluation, share, device.activation_type), device, feed.targets
        )
        return CompiledJob(job, data, device, feed, step.updater.clock, step, plan_step(step, device), inference)


def _without_choices(job: Job) -> Job:
    return job.model_copy(update={"loss": None, "metrics": None, "snapshot": SnapshotSpec()})


def _build_step(
    job: Job,
    data: Preprocessing,
    batch_size: int,
    feed: Feed,
    dtype: DataType,
    workers: Workers = ALONE,
    start: FrozenStart | None = None,
) -> TrainingStep:
    clock = Clock(feed.steps_per_epoch, job.train.total_steps(feed.steps_per_epoch))
    # The net and the updater are checked even when the loss or the metrics are wrong.
    checks, setup = Checks(), setup_of(_without_choices(job), data, batch_size)
    with checks.one():
        setup = setup_of(job, data, batch_size)
    with checks.one():
        step = TrainingStep(setup.after(start), feed, clock, dtype, workers)
    checks.raise_any()
    return step


def require_memory(compiled: CompiledJob) -> None:
    """Refuses a job that will not fit, and finds a batch size that does."""
    job, device, workers = compiled.job, compiled.device, compiled.workers
    available = device.available_bytes() // workers.on_device
    if compiled.memory_bytes <= available:
        return
    advice, batch_size = "Even the smallest batch does not fit. Use a smaller net.", compiled.setup.batch_size
    while (batch_size := batch_size // 2) >= 2 * workers.size:
        smaller = compile_feed(job, compiled.data, batch_size, compiled.feed, device, workers, compiled.setup.start)
        if smaller.memory_bytes <= available:
            advice = f"A batch size of {batch_size} fits; updater.accumulate can make up for it."
            break
    raise UserError(
        f"This job needs {format_bytes(compiled.memory_bytes)} on {device.name}, "
        f"which has {format_bytes(available)} free{' for each worker' * (workers.on_device > 1)}. {advice}",
        ("data", "batch_size"),
    )
