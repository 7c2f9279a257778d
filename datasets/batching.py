"""Training batches. A step's content is a function of the seed and the step, so any worker can make any step."""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from singa.datasets.augment.mixing import Mix, Mixing
from singa.datasets.augment.placing import Cutout, Draws, Placing, RandomCrop, Views
from singa.datasets.augment.retouching import Retouching, retouched
from singa.datasets.dataset import Dataset
from singa.datasets.holdout import class_of_each
from singa.datasets.prefetch import Task, filling, when_ready
from singa.datasets.spec import DataSpec
from singa.datasets.split import order_samples
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.graph.ops.feeding import Border, Placement
from singa.engine.randomness import generator
from singa.engine.trainer.feed import Chunk


class TrainingBatches:
    """The trainer's `Feed`. Each step is planned for the whole batch, of which this worker takes `places`."""

    def __init__(
        self, dataset: Dataset, spec: DataSpec, seed: int, batch_size: int, places: Array, resident_limit: int
    ) -> None:
        self._split, self._preprocessing, self._spec, self._seed = dataset.train, dataset.preprocessing, spec, seed
        self._batch_size, self._places, self._resident_limit = batch_size, np.asarray(places), resident_limit
        if batch_size > len(self._split):
            raise UserError(
                f"The batch of {batch_size} is larger than the {len(self._split)} training samples. Lower it.",
                ("data", "batch_size"),
            )
        assert self._split.targets is not None
        self._targets = self._split.targets
        placings = [(f"augment {place}", each) for place, each in enumerate(spec.augment) if isinstance(each, Placing)]
        # A cutout's box is in the pixels that the net sees, so it follows every crop.
        self._placings = sorted(placings, key=lambda named: isinstance(named[1], Cutout))
        self._mixings = [each for each in spec.augment if isinstance(each, Mixing)]
        self._retouchings = [each for each in spec.augment if isinstance(each, Retouching)]
        self._latest_order: tuple[int, Array] | None = None

    @property
    def steps_per_epoch(self) -> int:
        return len(self._split) // self._batch_size

    @property
    def border(self) -> Border:
        return next((each.border for each in self._spec.augment if isinstance(each, RandomCrop)), "zeros")

    @property
    def mixes(self) -> bool:
        return bool(self._mixings)

    @cached_property
    def resident(self) -> Array | None:
        samples = self._split.samples
        size = self._split.stored_count * math.prod(samples.shape) * np.dtype(samples.dtype).itemsize
        return None if self._retouchings or size > self._resident_limit else samples.array()

    @property
    def samples_per_step(self) -> int:
        return min(self._batch_size, len(self._places) * (2 if self.mixes else 1))

    def chunks(self, first_step: int, stop_step: int, most_steps: int) -> Generator[Chunk, None, None]:
        plans = (self._plan(*span) for span in self._spans(first_step, stop_step, most_steps))
        if self.resident is not None:
            yield from (chunk for chunk, _, _ in plans)
        else:
            yield from when_ready(self._streamed(*plan) for plan in plans)

    def _spans(self, step: int, stop_step: int, most_steps: int) -> Iterator[tuple[int, int]]:
        while step < stop_step:
            steps = min(most_steps, stop_step - step, self.steps_per_epoch - step % self.steps_per_epoch)
            yield step, steps
            step += steps

    def _order(self, epoch: int) -> Array:
        if self._latest_order is None or self._latest_order[0] != epoch:
            random = generator(self._seed, "order", epoch)
            order = _balanced(self._targets, random) if self._spec.balance else np.arange(len(self._split))
            self._latest_order = epoch, random.permutation(order) if self._spec.shuffle else order
        return self._latest_order[1]

    def _plan(self, first_step: int, steps: int) -> tuple[Chunk, Array, Array]:
        """The chunk for resident samples, the whole batches' samples, and the places of this worker's partners."""
        epoch, within = divmod(first_step, self.steps_per_epoch)
        samples = self._order(epoch)[within * self._batch_size : (within + steps) * self._batch_size]
        views = self._views(samples, first_step, epoch)
        placements = views.columns.T.reshape(steps, self._batch_size, len(Placement))
        samples = samples.reshape(steps, self._batch_size)
        own = placements.take(self._places, axis=1)
        chunk = Chunk(first_step, own, self._dense_targets(samples[:, self._places]), self._target_totals(samples))
        if not self.mixes:
            return chunk, samples, np.empty((steps, 0), np.intp)

        offsets, mixes = zip(*(self._mix(first_step + step, views) for step in range(steps)), strict=True)
        step_rows, partners = np.arange(steps)[:, None], (self._places + np.array(offsets)[:, None]) % self._batch_size
        weights = np.array([mix.partner_weight(views.height, views.width) for mix in mixes], np.float32)[:, None, None]
        targets = (1 - weights) * chunk.targets + weights * self._dense_targets(samples[step_rows, partners])
        mixtures = np.array(mixes, np.float32)[:, None].repeat(len(self._places), axis=1)
        partner_placements = np.ascontiguousarray(placements[step_rows, partners])
        return replace(chunk, targets=targets, partners=partner_placements, mixtures=mixtures), samples, partners

    def _views(self, samples: Array, first_step: int, epoch: int) -> Views:
        views = Views.whole(len(samples), self._preprocessing.stored_shape)
        views.columns[Placement.INDEX] = self._split.rows[samples]
        position = first_step * self._batch_size
        for purpose, placing in self._placings:
            placing.place(views, Draws(self._seed, purpose, position, epoch, samples, len(self._split)))
        return views

    def _mix(self, step: int, views: Views) -> tuple[int, Mix]:
        """How many places along the batch each sample's partner is, and what is taken of it."""
        random = generator(self._seed, "mix", step)
        distance, pick, chance = random.random(3)
        mixing = self._mixings[int(pick * len(self._mixings))]
        if chance >= mixing.probability:
            return 0, Mix()
        return 1 + int(distance * (self._batch_size - 1)), mixing.mix(random, views.height, views.width)

    def _dense_targets(self, samples: Array) -> Array:
        return np.ascontiguousarray(self._preprocessing.dense_targets(self._targets[samples]))

    def _target_totals(self, samples: Array) -> Array:
        """Mixing leaves these as they are: every sample of a step gives away as much as it takes."""
        if self._targets.ndim > 1:
            return np.asarray(self._dense_targets(samples).sum(axis=1, dtype=np.float64), np.float32)
        steps, classes = len(samples), len(self._preprocessing.outputs)
        cells = self._targets[samples] + classes * np.arange(steps)[:, None]
        return np.bincount(cells.ravel(), minlength=steps * classes).reshape(steps, classes).astype(np.float32)

    def _streamed(self, chunk: Chunk, samples: Array, partners: Array) -> tuple[Chunk, list[Task]]:
        """The chunk with room for the samples that it uses, each once, and the tasks that decode them."""
        starts = np.arange(chunk.steps)[:, None] * self._batch_size
        needed = np.unique(np.concatenate([starts + self._places, starts + partners], axis=1))
        chunk.placements[..., Placement.INDEX] = np.searchsorted(needed, starts + self._places)
        if chunk.partners is not None:
            chunk.partners[..., Placement.INDEX] = np.searchsorted(needed, starts + partners)
        stored, rows = self._split.samples, self._split.rows[samples.ravel()[needed]]
        decoded, tasks = order_samples(stored, rows)

        def retouch(index: int) -> Array:
            step, place = divmod(int(needed[index]), self._batch_size)
            random = generator(self._seed, "retouch", chunk.first_step + step, place)
            return retouched(stored, int(rows[index]), self._retouchings, random)

        return replace(chunk, samples=decoded), filling(decoded, retouch) if self._retouchings else tasks


def _balanced(targets: Array, random: np.random.Generator) -> Array:
    """As many samples as there are, equally many of each class. None repeats before all its class has been drawn."""
    classes = class_of_each(targets)
    shuffled = random.permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    sizes = np.bincount(classes)
    starts = np.cumsum(sizes) - sizes
    present = random.permutation(np.flatnonzero(sizes))
    rounds, turns = np.divmod(np.arange(len(classes)), len(present))
    drawn = present[turns]
    return np.asarray(by_class[starts[drawn] + rounds % sizes[drawn]])
