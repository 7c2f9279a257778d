"""Random data of a given shape, for timing a net and for checking a job whose data is not at hand."""

from collections.abc import Generator
from functools import cached_property

import numpy as np

from singa.engine.arrays import Array, Shape
from singa.engine.graph.ops.feeding import Border, Placement
from singa.engine.preprocessing import Preprocessing, Task
from singa.engine.randomness import generator
from singa.engine.trainer.feed import Chunk

MOST_SAMPLES = 512
"""A larger batch repeats them, so that one too large for memory is refused before it is made."""


def plain_preprocessing(sample_shape: Shape, task: Task, outputs: tuple[str, ...]) -> Preprocessing:
    """For pictures in bytes."""
    channels = sample_shape[-1]
    return Preprocessing(
        reader="arrays",
        stored_shape=sample_shape,
        stored_type="uint8",
        sample_shape=sample_shape,
        divisor=255,
        mean=(0.5,) * channels,
        std=(0.29,) * channels,
        task=task,
        outputs=outputs,
    )


class RandomBatches:
    """A `Feed` that shows one batch of random samples again and again, each time with new random targets."""

    steps_per_epoch = 2**31
    border: Border = "zeros"
    mixes = False

    def __init__(self, data: Preprocessing, batch_size: int) -> None:
        self._data, self.samples_per_step = data, batch_size

    @cached_property
    def resident(self) -> Array:
        random, shape = generator(0, "samples"), (min(self.samples_per_step, MOST_SAMPLES), *self._data.stored_shape)
        if self._data.stored_type == "uint8":
            return random.integers(0, 256, shape, np.uint8)
        return (random.standard_normal(shape) * self._data.std + self._data.mean).astype(np.float32)

    def chunks(self, first_step: int, stop_step: int, most_steps: int) -> Generator[Chunk, None, None]:
        count, classes = self.samples_per_step, len(self._data.outputs)
        placements = np.zeros((count, len(Placement)), np.int32)
        placements[:, Placement.INDEX] = np.arange(count) % MOST_SAMPLES
        placements[:, [Placement.ROW_STEP, Placement.COLUMN_STEP]] = 1
        for step in range(first_step, stop_step, most_steps):
            steps = min(most_steps, stop_step - step)
            labels = generator(0, "labels", step).integers(0, classes, (steps, count, 1))
            targets = (labels == np.arange(classes)).astype(np.float32)
            yield Chunk(step, np.tile(placements, (steps, 1, 1)), targets, targets.sum(axis=1))
