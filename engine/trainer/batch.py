"""The first nodes of a training step, and the rows of a chunk that they are fed."""

from collections.abc import Sequence

import numpy as np

from singa.engine.arrays import Array
from singa.engine.graph.core import DataType, Graph, Value
from singa.engine.graph.ops.feeding import Blend, Mixture, Placement
from singa.engine.nn.ends import NetInput
from singa.engine.trainer.feed import Chunk, Feed
from singa.engine.trainer.heads import Head, row_values


class BatchGraph:
    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[NetInput],
        heads: Sequence[Head],
        feed: Feed,
        size: int,
        capacity: int,
        dtype: DataType,
    ) -> None:
        """For batches of `size`, out of stores of `capacity` samples."""
        self._heads = heads
        self.stores = {one.name: one.store(capacity) for one in inputs}
        self._placements = {one.name: Value((size, len(Placement)), "int32") for one in inputs}
        self._partners = {name: value.like() for name, value in self._placements.items() if feed.mixes}
        self._mixtures = {name: Value((size, len(Mixture))) for name in self._partners}
        self.inputs: dict[str, Value] = {}
        graph.label = "data"
        for one in inputs:
            store = self.stores[one.name]
            batch = one.enter(graph, store, self._placements[one.name], feed.border, dtype)
            if feed.mixes:
                partners = one.enter(graph, store, self._partners[one.name], feed.border, dtype)
                batch = graph.add(Blend(), [batch, partners, self._mixtures[one.name]], [batch.like()]).output()
            self.inputs[one.name] = batch
        self.targets = []
        """The rows of each head."""
        for head in heads:
            stored, ones = feed.targets[head.target.name][:1], np.ones(1)
            self.targets.append(row_values(head.rows(stored, ones, stored if feed.mixes else None, ones), size))

    @property
    def fed(self) -> list[Value]:
        groups = (self._placements, self._partners, self._mixtures, *self.targets)
        return [value for group in groups for value in group.values()]

    def contents(self, chunk: Chunk) -> dict[Value, Array]:
        """Of each fed value, for all the chunk's samples in order."""
        steps, mixes = len(chunk.steps), chunk.mixes
        groups = [(self._placements, chunk.placements)]
        groups += [(self._partners, mixes.placements), (self._mixtures, mixes.mixtures)] if mixes else []
        for head, values in zip(self._heads, self.targets, strict=True):
            whole = chunk.targets[head.target.name]
            scales = head.scales(_in_a_row(whole), steps).repeat(len(chunk.places))
            partners = _in_a_row(whole[np.arange(steps)[:, None], mixes.places]) if mixes else None
            own = _in_a_row(whole.take(chunk.places, axis=1))
            groups.append((values, head.rows(own, scales, partners, mixes.shares.ravel() if mixes else None)))
        return {value: arrays[name] for values, arrays in groups for name, value in values.items()}


def _in_a_row(by_step: Array) -> Array:
    return by_step.reshape(-1, *by_step.shape[2:])
