"""Launches spread over several streams. Two keep their order only if they touch the same bytes, and one writes them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from singa.engine.devices.gpu.cuda.streams import mark


@dataclass(frozen=True, eq=False)
class Task:
    start: Callable[[Any], None]
    """Puts one kernel or one cuDNN plan on the stream that it is given."""
    reads: Sequence[range]
    writes: Sequence[range]
    """Device addresses."""


def dependencies(tasks: Sequence[Task]) -> list[list[int]]:
    """The earlier tasks that each has to wait for, without those that these wait for already.

    Sets are the bits of an integer: of the pieces between the ranges' ends, and of the tasks.
    """
    ends = sorted({end for task in tasks for span in (*task.reads, *task.writes) for end in (span.start, span.stop)})
    bits = {end: 1 << place for place, end in enumerate(ends)}

    def pieces(spans: Iterable[range]) -> int:
        total = 0
        for span in spans:
            total |= bits[span.stop] - bits[span.start]
        return total

    written = [pieces(task.writes) for task in tasks]
    touched = [pieces(task.reads) | writes for task, writes in zip(tasks, written, strict=True)]
    lineages: list[int] = []
    found: list[list[int]] = []
    for index in range(len(tasks)):
        waits, lineage, undecided = [], 1 << index, (1 << index) - 1
        while undecided:
            other = undecided.bit_length() - 1
            undecided ^= 1 << other
            if written[index] & touched[other] or touched[index] & written[other]:
                waits.append(other)
                lineage |= lineages[other]
                undecided &= ~lineage
        lineages.append(lineage)
        found.append(waits)
    return found


def _heirs(waits: Sequence[Sequence[int]]) -> tuple[dict[int, int], int]:
    """Of the tasks that wait for each task, the one that starts the longest chain; and that one of all tasks."""
    lengths = [0] * len(waits)
    heirs: dict[int, int] = {}
    for index in reversed(range(len(waits))):
        for earlier in waits[index]:
            if lengths[index] + 1 >= lengths[earlier]:
                lengths[earlier], heirs[earlier] = lengths[index] + 1, index
    return heirs, max(range(len(waits)), key=lengths.__getitem__, default=0)


def assign_streams(waits: Sequence[Sequence[int]], count: int) -> list[int]:
    """A chain keeps its stream, and the longest has stream 0. A new chain takes the one that has rested longest."""
    (heirs, longest), latest = _heirs(waits), [-1] * count
    chosen: list[int] = []
    for index, earlier in enumerate(waits):
        inherited = [chosen[one] for one in earlier if heirs[one] == index and latest[chosen[one]] == one]
        rested = 0 if index == longest else min(range(1, count), key=latest.__getitem__, default=0)
        chosen.append(min(inherited, default=rested))
        latest[chosen[-1]] = index
    return chosen


def run_side_by_side(cuda: Any, tasks: Sequence[Task], streams: Sequence[Any]) -> None:
    """To other work on the first stream, it is as if all of the tasks ran there."""
    waits = dependencies(tasks)
    chosen = assign_streams(waits, len(streams))
    begun = mark(cuda, streams[0])
    finished: list[Any] = []
    others = [streams[number] for number in sorted(set(chosen) - {0})]
    for stream in others:
        stream.wait_event(begun)
    for task, earlier, number in zip(tasks, waits, chosen, strict=True):
        for one in earlier:
            if chosen[one] != number:
                streams[number].wait_event(finished[one])
        task.start(streams[number])
        finished.append(mark(cuda, streams[number]))
    for stream in others:
        streams[0].wait_event(mark(cuda, stream))
