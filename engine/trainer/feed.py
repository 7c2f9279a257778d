"""What the trainer asks of its data: many steps' batches at a time, as tables for `Gather` and `Blend`."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol

from singa.engine.arrays import Array
from singa.engine.graph.ops.feeding import Border
from singa.engine.nn.ends import Batch


@dataclass(frozen=True)
class Mixes:
    """For each of this worker's samples, the partner that it is mixed with."""

    places: Array
    """The partners' places in the whole batch."""
    shares: Array
    """How much of the partner's target each takes."""
    placements: Batch
    mixtures: Batch
    """By input: the partners' placements, and float32 `Mixture` columns."""


@dataclass(frozen=True)
class Chunk:
    """Consecutive steps of one epoch. Arrays are (steps, this worker's samples, ...), unless they say otherwise."""

    steps: range
    placements: Batch
    """By input: int32, with `Placement` columns. INDEX counts in `samples`, or else in the resident array."""
    targets: Batch
    """By target: as the split holds them, for the whole batch, other workers' samples included."""
    places: Array
    """(this worker's samples,): where those are in the whole batch."""
    mixes: Mixes | None = None
    samples: Batch | None = None
    """By input: the decoded samples that these steps use, one after another, when the data is streamed."""
    lengths: list[int] | None = None
    """For each step, the most tokens of any sample in the whole batch."""


class Feed(Protocol):
    """Training batches. Every step's content is a function of the seed and the step alone."""

    @property
    def steps_per_epoch(self) -> int: ...

    @property
    def border(self) -> Border: ...

    @property
    def mixes(self) -> bool: ...

    @property
    def targets(self) -> Batch:
        """Any samples' targets, which show the form that a chunk's have."""

    @property
    def resident(self) -> Batch | None:
        """Every sample, to be copied to the device once. `None` means that chunks bring their samples."""

    @property
    def samples_per_step(self) -> int:
        """The most rows of `Chunk.samples` that one streamed step can need."""

    def chunks(self, first_step: int, stop_step: int, most_steps: int) -> Generator[Chunk, None, None]:
        """Seeks at once to `first_step`. Closing the generator stops any threads that work ahead."""
