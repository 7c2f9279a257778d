"""Timing whole training steps, and single ops, on random data."""

import math
import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from singa.datasets.pipeline.synthetic import RandomBatches
from singa.datasets.preprocessing import Preprocessing
from singa.datasets.sources.builtin import Progress
from singa.engine.arrays import channels_last
from singa.engine.cluster.workers import ALONE, Workers
from singa.engine.devices.base import Device
from singa.engine.errors import UserError, suggest
from singa.engine.graph.core import ITEM_BYTES
from singa.engine.nn.net import Model
from singa.engine.trainer.step import Stage
from singa.engine.trainer.trainer import Trainer
from singa_cli.job import plugins
from singa_cli.job.loader import LoadedJob, load_job, shipped_jobs
from singa_cli.training.compiled_job import (
    USUAL_BATCH,
    CompiledJob,
    check_before_download,
    compile_feed,
    device_for,
    own_places,
    require_memory,
)
from singa_cli.training.job_data import open_job_data

WARM_UP_STEPS = 2
USUAL_SECONDS = 2
_IMPORTED = time.perf_counter()
_MODEL_FOR_DEVICE = {"cuda": "resnet50", "cpu": "resnet18-cifar"}


@dataclass(frozen=True)
class OpTiming:
    op: str
    layer: str
    milliseconds: float
    share: float
    gflops: float
    """Operations by the textbook method, so Winograd's can exceed the hardware's peak."""
    gigabytes_per_second: float
    """Each input and output counted once."""


@dataclass(frozen=True)
class Scaling:
    workers: int
    mode: str
    transport: str
    one_worker_samples_per_second: float
    """With the first worker's share of the batch and its threads, while the others rest."""
    scaling_efficiency: float
    bytes_sent_per_step: int
    """By one worker, as the mean over the workers."""
    waiting_ms: float
    """In a step, as the mean over the workers. The host cannot see NCCL's, so there it is the time that a step takes
    beyond one worker's."""


@dataclass(frozen=True)
class Benchmark:
    model: str
    device: str
    hardware: str
    precision: str
    parameters: int
    batch_size: int
    steps: int
    samples_per_second: float
    step_ms: float
    first_step_seconds: float
    peak_memory_bytes: int
    """On a GPU the planned memory; elsewhere the process's peak resident memory."""
    gflops: float
    ops: list[OpTiming] | None
    scaling: Scaling | None


@dataclass(frozen=True)
class Subject:
    """What is timed."""

    name: str
    loaded: LoadedJob
    data: Preprocessing


def choose_subject(name: str | None, overrides: Sequence[str], progress: Progress | None, workers: int = 1) -> Subject:
    """A model gets its usual input, its usual batch for each worker, and its usual updater. A job keeps its own
    shapes and updater."""
    plugins.load_installed()
    if name is None:
        kind = device_for(_model_job(Model.member("cnn"), overrides).job).name.partition(":")[0]
        name = _MODEL_FOR_DEVICE.get(kind, "cnn")
    if name in shipped_jobs() or (name not in Model.members and Path(name).exists()):
        loaded = load_job(name, overrides)
        with loaded.locating():
            data = check_before_download(loaded.job) or open_job_data(loaded.job, None, progress).preprocessing
        return Subject(loaded.name, loaded, data)
    try:
        model = Model.member(name)
    except ValueError:
        advice = suggest(name, [*Model.members, *shipped_jobs()]) or " `singa list` shows the models and jobs."
        raise UserError(f"There is no model, shipped job or file '{name}'.{advice}") from None
    loaded = _model_job(model, overrides, workers)
    if model.usual_vocabulary:
        length = loaded.job.data.length or model.usual_input[0]
        data = Preprocessing.plain_tokens(length, model.usual_vocabulary, model.usual_classes)
    else:
        data = Preprocessing.plain(channels_last(model.usual_input), model.usual_classes)
    return Subject(model.type_name, loaded, data)


def _model_job(model: type[Model], overrides: Sequence[str], workers: int = 1) -> LoadedJob:
    job = {
        "data": {"source": "random", "batch_size": model.usual_batch * workers},
        "net": {"model": model.type_name},
        "updater": dict(model.usual_updater),
    }
    return load_job(job, overrides)


@dataclass(frozen=True)
class _Timing:
    steps: range
    seconds: float
    first_step_seconds: float
    sent_bytes: float
    waited_seconds: float


def run_benchmark(subject: Subject, steps: int | None, by_op: bool, workers: Workers = ALONE) -> Benchmark:
    """Goes through the trainer's own loop, so feeding the batches and reading the losses are part of the time."""
    batch_size = subject.loaded.job.data.batch_size or USUAL_BATCH
    with subject.loaded.locating():
        device = device_for(subject.loaded.job, workers)
        compiled, trainer = _set_up(subject, batch_size, device, workers)
    timing = _time_trainer(compiled, trainer, steps)
    result = _summary(subject, compiled, timing)
    if by_op:
        repeats = workers.lead(lambda: min(50, max(3, int(len(timing.steps) / timing.seconds))))
        result = replace(result, ops=_time_ops(compiled, trainer, repeats))
    del trainer
    return result if workers.link is None else replace(result, scaling=_scaling(subject, compiled, timing, steps))


def _set_up(subject: Subject, batch_size: int, device: Device, workers: Workers) -> tuple[CompiledJob, Trainer]:
    job, first = subject.loaded.job, subject.data.inputs[0]
    feed = RandomBatches(subject.data, len(own_places(batch_size, workers)) * (job.updater.accumulate or 1))
    compiled = compile_feed(job, subject.data, batch_size, feed, device, workers)
    require_memory(compiled)
    inputs, parameters = (
        first.normalised(feed.resident[first.name][:256]),
        compiled.step.net.parameters if workers.leads else [],
    )
    weights = {parameter.name: parameter.initial(job.seed, lambda _: inputs) for parameter in parameters}
    return compiled, Trainer(compiled.step, compiled.plan, feed, weights)


def _time_trainer(compiled: CompiledJob, trainer: Trainer, steps: int | None) -> _Timing:
    link, start = compiled.workers.link, 1 + WARM_UP_STEPS
    _time_steps(trainer, range(1))
    first_step_seconds = process_seconds()
    _time_steps(trainer, range(1, start))
    sent, waited = (link.sent_bytes, link.waited_seconds) if link else (0, 0)
    count, seconds = _time_steps(trainer, range(start, start + (steps or 2**30)), None if steps else USUAL_SECONDS)
    timed = range(start, start + count)
    if link is not None:
        stages = Counter(stage for step in timed for stage in compiled.step.stages(step))
        unseen = sum(times * link.unseen_bytes(compiled.plan.graphs[stage].nodes) for stage, times in stages.items())
        sent, waited = link.sent_bytes - sent + unseen, link.waited_seconds - waited
    return _Timing(timed, seconds, first_step_seconds, sent, waited)


def _scaling(subject: Subject, compiled: CompiledJob, timing: _Timing, steps: int | None) -> Scaling:
    workers, setup = compiled.workers, compiled.setup
    share = math.ceil(setup.batch_size / workers.size)
    assert workers.link is not None
    alone = workers.lead(lambda: _time_trainer(*_set_up(subject, share, compiled.device, ALONE), steps))
    step_seconds, lone_seconds = (each.seconds / len(each.steps) for each in (timing, alone))
    timings, count = workers.all_gather(timing), len(timing.steps)
    waiting = statistics.mean(each.waited_seconds for each in timings) / count
    return Scaling(
        workers=workers.size,
        mode=setup.cluster.mode,
        transport=workers.link.name,
        one_worker_samples_per_second=share * setup.passes / lone_seconds,
        scaling_efficiency=setup.batch_size / step_seconds / (workers.size * share / lone_seconds),
        bytes_sent_per_step=round(statistics.mean(each.sent_bytes for each in timings) / count),
        waiting_ms=1000 * (max(waiting, step_seconds - lone_seconds) if workers.link.name == "NCCL" else waiting),
    )


def _summary(subject: Subject, compiled: CompiledJob, timing: _Timing) -> Benchmark:
    step, device, count, seconds = compiled.step, compiled.device, len(timing.steps), timing.seconds
    flops = sum(node.op.flops(node) for node in compiled.plan.graphs[Stage(0, True)].nodes) * step.setup.passes
    on_host = device.name in ("cpu", "reference")
    return Benchmark(
        model=subject.name,
        device=device.name,
        hardware=device.description,
        precision=device.precision,
        parameters=sum(one.value.size for one in step.net.parameters if one.learned),
        batch_size=step.setup.batch_size,
        steps=count,
        samples_per_second=count * step.setup.samples_per_step / seconds,
        step_ms=1000 * seconds / count,
        first_step_seconds=timing.first_step_seconds,
        peak_memory_bytes=(on_host and _peak_resident_bytes()) or compiled.plan.total_bytes,
        gflops=count * flops / step.exchange.share / seconds / 1e9,
        ops=None,
        scaling=None,
    )


def _time_steps(trainer: Trainer, steps: range, enough_seconds: float | None = None) -> tuple[int, float]:
    """How many steps ran, and in what time."""
    started, count = time.perf_counter(), 0

    def is_enough() -> bool:
        return enough_seconds is not None and count >= 3 and time.perf_counter() - started >= enough_seconds

    with closing(trainer.run(steps.start, steps.stop, interrupted=is_enough)) as bursts:
        for burst in bursts:
            count += len(burst.steps)
            if burst.is_settled and any(trainer.step.workers.all_gather(is_enough())):
                break
    return count, time.perf_counter() - started


def _time_ops(compiled: CompiledJob, trainer: Trainer, repeats: int) -> list[OpTiming]:
    """Each launch alone, in the step's order so that it meets real data, as the median of several steps."""
    device, launches = compiled.device, trainer.executable.launches[Stage(0, True)]
    rounds = []
    for _ in range(repeats):
        trainer.rewind()
        rounds.append(device.time_launches([launch for _node, launch in launches]))
    medians, timings = [statistics.median(samples) for samples in zip(*rounds, strict=True)], []
    for (node, _launch), seconds in zip(launches, medians, strict=True):
        # The ops that pick from the sample store or the tables touch only a part of them.
        touched = [value for value in node.values if node.label not in ("data", "metrics") or not value.persistent]
        moved = sum(value.size * ITEM_BYTES[value.dtype] for value in touched)
        rates = node.op.flops(node) / seconds / 1e9, moved / seconds / 1e9
        timings.append(OpTiming(type(node.op).__name__, node.label, 1000 * seconds, seconds / sum(medians), *rates))
    return timings


def process_seconds() -> float:
    """Since the process started, where the system tells; else since this module was imported."""
    with suppress(OSError, AttributeError):
        start_ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
        return time.clock_gettime(time.CLOCK_BOOTTIME) - start_ticks / os.sysconf("SC_CLK_TCK")
    return time.perf_counter() - _IMPORTED


def _peak_resident_bytes() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    # Linux's getrusage carries the parent's peak over from before exec.
    with suppress(OSError, StopIteration):
        lines = Path("/proc/self/status").read_text().splitlines()
        return next(int(line.split()[1]) << 10 for line in lines if line.startswith("VmHWM:"))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
