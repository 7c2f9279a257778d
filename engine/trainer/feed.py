"""What the trainer asks of its data: many steps' batches at a time, as tables for `Gather` and `Blend`."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol

from singa.engine.arrays import Array
from singa.engine.graph.ops.feeding import Border


@dataclass(frozen=True)
class Chunk:
    """Consecutive steps of one epoch. Arrays are (steps, this worker's places in the batch, ...)."""

    first_step: int
    placements: Array
    """int32, with `Placement` columns. INDEX counts in `samples`, or else in the resident array."""
    targets: Array
    """float32 rows as from `Preprocessing.dense_targets`, mixed where the samples are."""
    target_totals: Array
    """(steps, outputs): the targets summed over the whole batch, other workers' places included."""
    samples: Array | None = None
    """The decoded samples that these steps use, when the data is streamed."""
    partners: Array | None = None
    mixtures: Array | None = None
    """Placements of the samples to mix in, and float32 `Mixture` columns, when the job mixes."""

    @property
    def steps(self) -> int:
        return len(self.placements)


class Feed(Protocol):
    """Training batches. Every step's content is a function of the seed and the step alone."""

    @property
    def steps_per_epoch(self) -> int: ...

    @property
    def border(self) -> Border: ...

    @property
    def mixes(self) -> bool: ...

    @property
    def resident(self) -> Array | None:
        """Every sample, to be copied to the device once. `None` means that chunks bring their samples."""

    @property
    def samples_per_step(self) -> int:
        """The most rows of `Chunk.samples` that one streamed step can need."""

    def chunks(self, first_step: int, stop_step: int, most_steps: int) -> Generator[Chunk, None, None]:
        """Seeks at once to `first_step`. Closing the generator stops any threads that work ahead."""
