"""Timing the forward pass alone, from samples on the host to outputs on the host."""

import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from singa.engine.devices.executable import Executable
from singa.engine.errors import UserError
from singa.engine.nn.net import is_onnx
from singa.engine.randomness import generator
from singa.engine.text import format_bytes
from singa.engine.trainer.predictor import Inference, InferencePlan, Predictor, logits, next_token
from singa_cli.actions.benchmark.figures import (
    USUAL_SECONDS,
    WARM_UP_STEPS,
    Benchmark,
    peak_memory_bytes,
    process_seconds,
    time_ops,
)
from singa_cli.actions.benchmark.subjects import choose_subject
from singa_cli.actions.onnx_file import plain_job, planned
from singa_cli.store.pretrained import onnx_file
from singa_cli.training.compiled_job import USUAL_BATCH, device_for, setup_of


def benchmark_prediction(name: str | None, overrides: Sequence[str], steps: int | None, by_op: bool) -> Benchmark:
    if name and is_onnx(name):
        run, program, weights = planned(onnx_file(name), plain_job(overrides))
        run.load(weights)
        random, arrays = generator(0, "samples"), {}
        for port in program.inputs:
            shape = (run.copies, *run.shapes[port.name])
            arrays[port.name] = random.standard_normal(shape, np.float32) if port.dtype.kind == "f" else np.ones(shape)
        assert run.executable is not None
        count = sum(row.parameters for row in run.rows)
        return _timed(name, lambda: run(arrays), run.executable, "run", count, run.samples, steps, by_op)
    subject = choose_subject(name, overrides, None)
    job, data, batch_size = subject.loaded.job, subject.data, subject.loaded.job.data.batch_size or USUAL_BATCH
    with subject.loaded.locating():
        device, wanted = device_for(job), next_token if data.targets[0].has_positions else logits
        inference = Inference(
            setup_of(job, data, batch_size), job.evaluation, batch_size, device.activation_type, wanted
        )
    plan, parameters = InferencePlan(inference, device), inference.net.parameters
    if plan.plan.total_bytes > device.available_bytes():
        raise UserError(f"A batch of {batch_size:,} needs {format_bytes(plan.plan.total_bytes)}, which is not free.")
    predictor, samples = Predictor(plan), {one.name: one.example(batch_size) for one in data.inputs}
    first = data.inputs[0].normalised(samples[data.inputs[0].name])
    predictor.load({parameter.name: parameter.initial(job.seed, lambda _: first) for parameter in parameters})
    count = sum(one.value.size for one in parameters if one.learned)
    return _timed(
        subject.name,
        lambda: predictor.outputs(samples),
        predictor.executable,
        "inference",
        count,
        batch_size,
        steps,
        by_op,
    )


def _timed(
    name: str,
    predict: Callable[[], object],
    executable: Executable[Any],
    key: Hashable,
    parameters: int,
    batch_size: int,
    steps: int | None,
    by_op: bool,
) -> Benchmark:
    predict()
    first_seconds, device = process_seconds(), executable.device
    for _ in range(WARM_UP_STEPS):
        predict()
    started, count, seconds = time.perf_counter(), 0, 0.0
    while count < steps if steps else count < 3 or seconds < USUAL_SECONDS:
        predict()
        count, seconds = count + 1, time.perf_counter() - started
    launches = executable.launches[key]
    return Benchmark(
        model=name,
        device=device.name,
        hardware=device.description,
        precision=device.precision,
        parameters=parameters,
        batch_size=batch_size,
        steps=count,
        samples_per_second=count * batch_size / seconds,
        step_ms=1000 * seconds / count,
        first_step_seconds=first_seconds,
        peak_memory_bytes=peak_memory_bytes(device, executable.plan.total_bytes),
        gflops=count * sum(node.op.flops(node) for node, _ in launches) / seconds / 1e9,
        ops=time_ops(device, launches, min(50, max(3, int(count / seconds)))) if by_op else None,
        scaling=None,
    )
