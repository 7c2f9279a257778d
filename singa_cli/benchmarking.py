"""Timing whole training steps, and single ops, on random data."""

import os
import statistics
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from singa.datasets.builtin import Progress
from singa.datasets.synthetic import RandomBatches, plain_preprocessing
from singa.engine.arrays import channels_last
from singa.engine.errors import UserError, suggest
from singa.engine.graph.core import ITEM_BYTES
from singa.engine.net import Model
from singa.engine.preprocessing import Preprocessing
from singa.engine.trainer.step import Stage
from singa.engine.trainer.trainer import Trainer
from singa_cli import plugins
from singa_cli.job.loader import LoadedJob, load_job, shipped_jobs
from singa_cli.preparation import (
    USUAL_BATCH,
    Prepared,
    check_before_download,
    device_for,
    open_job_data,
    prepare_feed,
    require_memory,
)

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
class Benchmark:
    model: str
    device: str
    hardware: str
    precision: str
    batch_size: int
    steps: int
    samples_per_second: float
    step_ms: float
    first_step_seconds: float
    peak_memory_bytes: int
    """On a GPU the planned memory; elsewhere the process's peak resident memory."""
    gflops: float
    ops: list[OpTiming] | None


@dataclass(frozen=True)
class Subject:
    """What is timed."""

    name: str
    loaded: LoadedJob
    data: Preprocessing


def choose_subject(name: str | None, overrides: Sequence[str], progress: Progress | None) -> Subject:
    """A model gets its usual input, and momentum SGD with decay. A job keeps its own shapes and updater."""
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
    classes = tuple(map(str, range(model.usual_classes)))
    data = plain_preprocessing(channels_last(model.usual_input), "classification", classes)
    return Subject(model.type_name, _model_job(model, overrides), data)


def _model_job(model: type[Model], overrides: Sequence[str]) -> LoadedJob:
    job = {
        "data": {"source": "random", "batch_size": model.usual_batch},
        "net": {"model": model.type_name},
        "updater": {"learning_rate": 0.005, "momentum": 0.9, "weight_decay": 1e-5},
    }
    return load_job(job, overrides)


def run_benchmark(subject: Subject, steps: int | None, by_op: bool) -> Benchmark:
    """Goes through the trainer's own loop, so feeding the batches and reading the losses are part of the time."""
    job = subject.loaded.job
    batch_size = job.data.batch_size or USUAL_BATCH
    feed = RandomBatches(subject.data, batch_size * (job.updater.accumulate or 1))
    with subject.loaded.locating():
        prepared = prepare_feed(job, subject.data, batch_size, feed, device_for(job))
        require_memory(prepared)
    step, device = prepared.step, prepared.device
    inputs = feed.resident[:256] * subject.data.scale_and_shift()[0] + subject.data.scale_and_shift()[1]
    weights = {parameter.name: parameter.initial(job.seed, lambda _: inputs) for parameter in step.net.parameters}
    trainer = Trainer(step, prepared.plan, feed, weights)
    del weights

    _time_steps(trainer, range(1))
    first_step_seconds = _process_seconds()
    _time_steps(trainer, range(1, 1 + WARM_UP_STEPS))
    start = 1 + WARM_UP_STEPS
    count, seconds = _time_steps(trainer, range(start, start + (steps or 2**30)), None if steps else USUAL_SECONDS)
    flops = sum(node.op.flops(node) for node in prepared.plan.graphs[Stage(0, True)].nodes) * step.lesson.passes
    on_host = device.name in ("cpu", "reference")
    return Benchmark(
        model=subject.name,
        device=device.name,
        hardware=device.description,
        precision=device.precision,
        batch_size=batch_size,
        steps=count,
        samples_per_second=count * step.lesson.samples_per_step / seconds,
        step_ms=1000 * seconds / count,
        first_step_seconds=first_step_seconds,
        peak_memory_bytes=(on_host and _peak_resident_bytes()) or prepared.plan.total_bytes,
        gflops=count * flops / seconds / 1e9,
        ops=_time_ops(prepared, trainer, repeats=min(50, max(3, int(count / seconds)))) if by_op else None,
    )


def _time_steps(trainer: Trainer, steps: range, enough_seconds: float | None = None) -> tuple[int, float]:
    """How many steps ran, and in what time."""
    started, count = time.perf_counter(), 0
    with closing(trainer.run(steps.start, steps.stop)) as bursts:
        for burst in bursts:
            count += len(burst.steps)
            if enough_seconds and count >= 3 and time.perf_counter() - started >= enough_seconds:
                break
    return count, time.perf_counter() - started


def _time_ops(prepared: Prepared, trainer: Trainer, repeats: int) -> list[OpTiming]:
    """Each launch alone, in the step's order so that it meets real data, as the median of several steps."""
    device, launches = prepared.device, trainer.executable.launches[Stage(0, True)]
    times: list[list[float]] = [[] for _ in launches]
    for _ in range(repeats):
        trainer.rewind()
        for samples, (_node, launch) in zip(times, launches, strict=True):
            device.synchronize()
            started = time.perf_counter()
            launch()
            device.synchronize()
            samples.append(time.perf_counter() - started)
    medians, timings = [statistics.median(samples) for samples in times], []
    for (node, _launch), seconds in zip(launches, medians, strict=True):
        # The ops that pick from the sample store or the tables touch only a part of them.
        touched = [value for value in node.values if node.label not in ("data", "metrics") or not value.persistent]
        moved = sum(value.size * ITEM_BYTES[value.dtype] for value in touched)
        rates = node.op.flops(node) / seconds / 1e9, moved / seconds / 1e9
        timings.append(OpTiming(type(node.op).__name__, node.label, 1000 * seconds, seconds / sum(medians), *rates))
    return timings


def _process_seconds() -> float:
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
