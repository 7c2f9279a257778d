"""What a benchmark gives, and the measuring that both kinds share."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from singa.engine.devices.base import Device, Launch
from singa.engine.graph.core import ITEM_BYTES, Node

WARM_UP_STEPS = 2
USUAL_SECONDS = 2
_IMPORTED = time.perf_counter()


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


def time_ops(
    device: Device, launches: Sequence[tuple[Node, Launch]], repeats: int, rewind: Callable[[], None] = lambda: None
) -> list[OpTiming]:
    """Each launch alone, in the step's order so that it meets real data, as the median of several steps."""
    rounds = []
    for _ in range(repeats):
        rewind()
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


def peak_memory_bytes(device: Device, planned: int) -> int:
    return (device.name in ("cpu", "reference") and _peak_resident_bytes()) or planned


def _peak_resident_bytes() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    # Linux's getrusage carries the parent's peak over from before exec.
    with suppress(OSError, StopIteration):
        lines = Path("/proc/self/status").read_text().splitlines()
        return next(int(line.split()[1]) << 10 for line in lines if line.startswith("VmHWM:"))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
