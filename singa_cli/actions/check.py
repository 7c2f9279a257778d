"""`singa check`: everything that `singa train` does before its first step, short of downloading and allocating."""

from collections.abc import Sequence
from dataclasses import dataclass

from singa.datasets.pipeline.synthetic import RandomBatches
from singa.engine.arrays import Shape, channels_first
from singa.engine.cluster.spec import ClusterSpec
from singa.engine.devices.base import Device
from singa_cli.actions.onnx_file import plain_job, planned
from singa_cli.actions.sweep.space import checked_space, require_ranking
from singa_cli.job.loader import LoadedJob
from singa_cli.job.spec import Job
from singa_cli.store.pretrained import onnx_file
from singa_cli.training.compiled_job import (
    USUAL_BATCH,
    check_before_download,
    compile_feed,
    compile_job,
    device_for,
    require_memory,
)
from singa_cli.training.first_weights import given_weights
from singa_cli.training.heads import deciding_label
from singa_cli.training.job_data import for_last_layer, open_job_data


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
    """Of the first of `inputs`."""
    inputs: dict[str, Shape]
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
            compiled = compile_job(job, open_job_data(job, None, None, device), device)
        else:
            batch_size = job.data.batch_size or USUAL_BATCH
            feed = RandomBatches(data, batch_size * (job.updater.accumulate or 1))
            compiled = compile_feed(job, for_last_layer(job, data), batch_size, feed, device)
        require_memory(compiled)
        if job.sweep:
            require_ranking(compiled.data)
            label = deciding_label(job, compiled.setup.heads)
            checked_space(loaded, job.sweep.space, label, lambda changed: check_before_download(changed.job))
        net = compiled.step.net
        given_weights(job, compiled.data, net)
    learned = [parameter for parameter in net.parameters if parameter.learned]
    shapes = {one.name: channels_first(one.sample_shape) for one in compiled.data.inputs}
    return Summary(
        input_shape=shapes[compiled.data.inputs[0].name],
        inputs=shapes,
        layers=[LayerSummary(row.name, row.type, row.shape, row.parameters, row.flops) for row in net.rows],
        parameters=sum(parameter.value.size for parameter in learned if not parameter.frozen),
        frozen_parameters=sum(parameter.value.size for parameter in learned if parameter.frozen),
        flops=sum(row.flops for row in net.rows),
        memory_bytes=compiled.memory_bytes,
        device=device.name,
        precision=device.precision,
        batch_size=compiled.setup.batch_size,
        idle_keys=_idle_keys(job, device),
    )


def check_onnx(location: str, overrides: Sequence[str], device_name: str | None) -> Summary:
    """Of the forward pass, as a file alone says nothing of training."""
    run, program, _ = planned(onnx_file(location), plain_job(overrides, device_name))
    shapes, device = {port.name: run.shapes[port.name][1:] for port in program.inputs}, run.plan.device
    return Summary(
        input_shape=next(iter(shapes.values()), ()),
        inputs=shapes,
        layers=[LayerSummary(row.name, row.type, row.shape, row.parameters, row.flops) for row in run.rows],
        parameters=sum(row.parameters for row in run.rows),
        frozen_parameters=0,
        flops=sum(row.flops for row in run.rows),
        memory_bytes=run.plan.total_bytes,
        device=device.name,
        precision=device.precision,
        batch_size=run.samples,
        idle_keys=[],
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
