"""Random data of a given shape, for timing a net and for checking a job whose data is not at hand."""

from collections.abc import Generator
from functools import cached_property

import numpy as np

from singa.datasets.preprocessing import Preprocessing
from singa.engine.arrays import Array
from singa.engine.graph.ops.feeding import Border, Placement
from singa.engine.nn.ends import Batch
from singa.engine.randomness import generator
from singa.engine.trainer.feed import Chunk

MOST_SAMPLES = 512
"""A larger batch repeats them, so that one too large for memory is refused before it is made."""


class RandomBatches:
    """A `Feed` that shows one batch of random samples again and again, each time with new random targets."""

    steps_per_epoch = 2**31
    border: Border = "zeros"
    mixes = False

    def __init__(self, data: Preprocessing, batch_size: int) -> None:
        self._data, self.samples_per_step = data, batch_size

    @cached_property
    def resident(self) -> Batch:
        return {one.name: one.example(min(self.samples_per_step, MOST_SAMPLES)) for one in self._data.fed}

    @property
    def targets(self) -> Batch:
        return {one.name: one.example(generator(0, "labels"), 1) for one in self._data.targets}

    def chunks(self, first_step: int, stop_step: int, most_steps: int) -> Generator[Chunk, None, None]:
        count = self.samples_per_step
        centred = {one.name: one.centred(count) for one in self._data.fed}
        for placements in centred.values():
            placements[:, Placement.INDEX] %= MOST_SAMPLES
        for step in range(first_step, stop_step, most_steps):
            steps, random = min(most_steps, stop_step - step), generator(0, "labels", step)
            targets = {one.name: _by_step(one.example(random, steps * count), steps) for one in self._data.targets}
            tiled = {name: np.tile(placements, (steps, 1, 1)) for name, placements in centred.items()}
            yield Chunk(range(step, step + steps), tiled, targets, np.arange(count))


def _by_step(rows: Array, steps: int) -> Array:
    return rows.reshape(steps, -1, *rows.shape[1:])
