"""Timing whole training steps."""

import math
import statistics
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace

from singa.datasets.pipeline.synthetic import RandomBatches
from singa.engine.cluster.workers import ALONE, Workers
from singa.engine.devices.base import Device
from singa.engine.trainer.step import Stage
from singa.engine.trainer.trainer import Trainer
from singa_cli.actions.benchmark.figures import (
    USUAL_SECONDS,
    WARM_UP_STEPS,
    Benchmark,
    Scaling,
    peak_memory_bytes,
    process_seconds,
    time_ops,
)
from singa_cli.actions.benchmark.subjects import Subject
from singa_cli.training.compiled_job import (
    USUAL_BATCH,
    CompiledJob,
    compile_feed,
    device_for,
    own_places,
    require_memory,
)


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
        result = replace(
            result, ops=time_ops(device, trainer.executable.launches[Stage(0, True)], repeats, trainer.rewind)
        )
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
        peak_memory_bytes=peak_memory_bytes(device, compiled.plan.total_bytes),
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
