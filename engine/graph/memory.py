"""The memory plan: an offset in one block for every temporary value and every node's scratch space."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from singa.engine.graph.core import Node, Value

ALIGNMENT = 256
"""Enough for cuDNN, OpenCL sub-buffers and any vector load."""


@dataclass(frozen=True)
class MemoryPlan:
    offsets: dict[Value, int]
    scratch: dict[Node, int]
    total_bytes: int


@dataclass
class _Block:
    """Bytes that are in use from one node to another, both included."""

    size: int
    first: int
    last: int
    offset: int = 0


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def plan_memory(
    nodes: Sequence[Node],
    value_bytes: Callable[[Value], int],
    scratch_bytes: Callable[[Node], int],
    is_view: Callable[[Node], bool] = lambda node: False,
) -> MemoryPlan:
    """Values share bytes when their lives do not overlap, when an op may overwrite its dying input, and as views."""
    viewed: dict[Value, Value] = {}
    for node in filter(is_view, nodes):
        viewed[node.output()] = viewed.get(node.input(0), node.input(0))
    last_use = {viewed.get(value, value): index for index, node in enumerate(nodes) for value in node.values}
    blocks: list[_Block] = []
    homes: dict[Value, _Block] = {}
    scratch: dict[Node, _Block] = {}
    for index, node in enumerate(nodes):
        dying = {one for one in node.reads if not one.persistent and last_use[viewed.get(one, one)] == index}
        for position, value in enumerate(node.outputs):
            if value in viewed:
                homes[value] = homes[viewed[value]]
            if value is None or value.persistent or value in viewed:
                continue
            donor = _overwritten(node, position, dying)
            if donor is None:
                blocks.append(_Block(aligned(value_bytes(value)), index, index))
            else:
                dying = {one for one in dying if homes[one] is not homes[donor]}
            homes[value] = blocks[-1] if donor is None else homes[donor]
            homes[value].last = last_use[value]
        scratch[node] = _Block(aligned(scratch_bytes(node)), index, index)
    total = _place([block for block in (*blocks, *scratch.values()) if block.size])
    return MemoryPlan(
        {value: block.offset for value, block in homes.items()},
        {node: block.offset for node, block in scratch.items()},
        total,
    )


def _overwritten(node: Node, position: int, dying: set[Value]) -> Value | None:
    def storage(value: Value) -> tuple[object, ...]:
        return value.shape, value.dtype, value.filter_groups

    candidates = (node.inputs[source] for output, source in node.op.overwrites(node) if output == position)
    wanted = storage(node.output(position))
    return next((value for value in candidates if value in dying and storage(value) == wanted), None)


def _place(blocks: list[_Block]) -> int:
    """Largest first, each at the lowest offset that is free for its whole life. Returns the bytes needed."""
    blocks.sort(key=lambda block: -block.size)
    firsts, lasts = np.array([block.first for block in blocks]), np.array([block.last for block in blocks])
    starts, ends = np.zeros(len(blocks), np.int64), np.zeros(len(blocks), np.int64)
    for index, block in enumerate(blocks):
        rivals = np.flatnonzero((firsts[:index] <= block.last) & (lasts[:index] >= block.first))
        rivals = rivals[np.argsort(starts[rivals], kind="stable")]
        gap_starts = np.concatenate([[0], np.maximum.accumulate(ends[rivals])])
        roomy = np.append(starts[rivals] - gap_starts[:-1] >= block.size, True)
        block.offset = int(gap_starts[roomy.argmax()])
        starts[index], ends[index] = block.offset, block.offset + block.size
    return int(ends.max(initial=0))
