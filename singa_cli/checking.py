"""`singa check`: everything that `singa train` does before its first step, short of downloading and allocating."""

from dataclasses import dataclass

from singa.datasets.synthetic import RandomBatches
from singa.engine.arrays import Shape, channels_first
from singa.engine.cluster.spec import ClusterSpec
from singa.engine.devices.base import Device
from singa_cli.job.loader import LoadedJob
from singa_cli.job.spec import Job
from singa_cli.preparation import (
    USUAL_BATCH,
    check_before_download,
    device_for,
    open_job_data,
    prepare,
    prepare_feed,
    require_memory,
)
from singa_cli.starting_weights import given_weights


@dataclass(frozen=True)
class LayerSummary:
    name: str
    type: str
    shape: Shape
    parameters: int
    flops: int


@dataclass(frozen=True)
class Summary:
    input_shape: Shape
    layers: list[LayerSummary]
    parameters: int
    frozen_parameters: int
    flops: int
    memory_bytes: int
    device: str
    precision: str
    batch_size: int
    idle_keys: list[str]


def check(loaded: LoadedJob) -> Summary:
    job = loaded.job
    with loaded.locating():
        data, device = check_before_download(job), device_for(job)
        if data is None:
            prepared = prepare(job, open_job_data(job, None, None), device)
        else:
            batch_size = job.data.batch_size or USUAL_BATCH
            feed = RandomBatches(data, batch_size * (job.updater.accumulate or 1))
            prepared = prepare_feed(job, data, batch_size, feed, device)
        require_memory(prepared)
        net = prepared.step.net
        given_weights(prepared.lesson, net.parameters)
    learned = [parameter for parameter in net.parameters if parameter.learned]
    return Summary(
        input_shape=channels_first(prepared.lesson.data.sample_shape),
        layers=[LayerSummary(row.name, row.type, row.shape, row.parameters, row.flops) for row in net.rows],
        parameters=sum(parameter.value.size for parameter in learned if not parameter.frozen),
        frozen_parameters=sum(parameter.value.size for parameter in learned if parameter.frozen),
        flops=sum(row.flops for row in net.rows),
        memory_bytes=prepared.memory_bytes,
        device=device.name,
        precision=device.precision,
        batch_size=prepared.lesson.batch_size,
        idle_keys=_idle_keys(job, device),
    )


def _idle_keys(job: Job, device: Device) -> list[str]:
    """The keys that the job sets, and that have no effect on this device with one worker."""
    usual = ClusterSpec()
    idle = [f"cluster.{key}" for key, value in job.cluster if value != getattr(usual, key)]
    if job.train.deterministic and not device.name.startswith("cuda"):
        idle.append("train.deterministic")
    if not job.train.winograd and device.name != "cpu":
        idle.append("train.winograd")
    idle += [
        f"gpu.{key}" for key, is_on in job.gpu if key != "plain" and is_on is not None and key not in device.ladder
    ]
    if job.gpu.plain and "queueing" not in device.ladder:
        idle.append("gpu.plain")
    return idle
