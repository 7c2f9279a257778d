"""Training batches. A step's content is a function of the seed and the step, so any worker can make any step."""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from singa.datasets.augment.geometry import Cutout, Draws, Placing, RandomCrop, Views
from singa.datasets.augment.mixes import Mix, Mixing
from singa.datasets.augment.pixels import Retouching, retouched
from singa.datasets.inputs import Input
from singa.datasets.pipeline.dataset import Dataset
from singa.datasets.pipeline.split import Split
from singa.datasets.prefetch import Work, filling, when_ready
from singa.datasets.samples import Samples, empty_batch
from singa.datasets.spec import DataSpec
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.graph.ops.feeding import Border, Placement
from singa.engine.nn.ends import Batch
from singa.engine.randomness import generator
from singa.engine.trainer.feed import Chunk, Mixes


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
        self.targets, self._inputs = self._split.targets, dataset.preprocessing.fed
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
    def resident(self) -> Batch | None:
        columns = self._split.samples
        size = sum(math.prod(samples.shape) * np.dtype(samples.dtype).itemsize for samples in columns.values())
        if self._retouchings or self._split.stored_count * size > self._resident_limit:
            return None
        arrays = {name: array for name, samples in columns.items() if (array := samples.array()) is not None}
        return arrays if len(arrays) == len(columns) else None

    @property
    def samples_per_step(self) -> int:
        return min(self._batch_size, len(self._places) * (2 if self.mixes else 1))

    def chunks(self, first_step: int, stop_step: int, most_steps: int) -> Generator[Chunk, None, None]:
        plans = (self._plan(*span) for span in self._spans(first_step, stop_step, most_steps))
        if self.resident is not None:
            yield from (chunk for chunk, _ in plans)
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
            order, first = np.arange(len(self._split)), self._preprocessing.targets[0]
            if self._spec.balance:
                order = _balanced(first.strata(self.targets[first.name]), random)
            self._latest_order = (
                epoch,
                self._by_length(random.permutation(order), random) if self._spec.shuffle else order,
            )
        return self._latest_order[1]

    @cached_property
    def _lengths(self) -> Array | None:
        """Of each sample, where shorter batches take less time."""
        tokens = self._preprocessing.tokens
        stored = self._split.samples[tokens.name].array() if tokens and tokens.buckets else None
        return None if stored is None else np.count_nonzero(stored >= 0, axis=1)[self._split.rows]

    def _by_length(self, order: Array, random: np.random.Generator) -> Array:
        """Puts samples of one bucket into the same batches, and those in a random order."""
        if self._lengths is None or self._preprocessing.tokens is None:
            return order
        used = order[: self.steps_per_epoch * self._batch_size]
        buckets = np.searchsorted(self._preprocessing.tokens.buckets, self._lengths[used])
        return random.permutation(used[np.argsort(buckets, kind="stable")].reshape(-1, self._batch_size)).ravel()

    def _split_at(self, step: int) -> Split:
        epoch = step // self.steps_per_epoch
        return self._split.for_epoch(generator(self._seed, "windows", epoch)) if epoch else self._split

    def _plan(self, first_step: int, steps: int) -> tuple[Chunk, Array]:
        """The chunk for resident samples, and the whole batches' samples."""
        epoch, within = divmod(first_step, self.steps_per_epoch)
        samples = self._order(epoch)[within * self._batch_size : (within + steps) * self._batch_size]
        views = {one.name: self._views(one, samples, first_step, epoch) for one in self._inputs}
        whole = {name: each.columns.T.reshape(steps, self._batch_size, len(Placement)) for name, each in views.items()}
        samples = samples.reshape(steps, self._batch_size)
        own = {name: placements.take(self._places, axis=1) for name, placements in whole.items()}
        targets = {name: stored[samples] for name, stored in self._split_at(first_step).targets.items()}
        span = range(first_step, first_step + steps)
        mixes = self._mixes(span, views, whole) if self.mixes else None
        lengths = None if self._lengths is None else self._lengths[samples].max(axis=1).tolist()
        return Chunk(span, own, targets, self._places, mixes, lengths=lengths), samples

    def _views(self, one: Input, samples: Array, first_step: int, epoch: int) -> Views:
        """All pictures of a sample get the same draws."""
        views = Views.whole(len(samples), one.stored_shape)
        views.columns[Placement.INDEX] = self._split.rows[samples]
        position = first_step * self._batch_size
        for purpose, placing in self._placings if one.has_pixels else ():
            placing.place(views, Draws(self._seed, purpose, position, epoch, samples, len(self._split)))
        return views

    def _mixes(self, steps: range, views: dict[str, Views], whole: Batch) -> Mixes:
        """The first input decides. Any of another size is blended evenly, by the share that the targets take."""
        lead, count = views[self._inputs[0].name], len(self._places)
        offsets, mixes = zip(*(self._mix(step, lead) for step in steps), strict=True)
        partners = (self._places + np.array(offsets)[:, None]) % self._batch_size
        shares = np.array([mix.partner_weight(lead.height, lead.width) for mix in mixes], np.float32)
        mixtures = {}
        for name, own in views.items():
            is_alike = (own.height, own.width) == (lead.height, lead.width)
            rows = mixes if is_alike else [Mix(share, 0, own.height, 0, own.width) for share in shares]
            mixtures[name] = np.array(rows, np.float32)[:, None].repeat(count, axis=1)
        step_rows = np.arange(len(steps))[:, None]
        placements = {name: np.ascontiguousarray(each[step_rows, partners]) for name, each in whole.items()}
        return Mixes(partners, shares[:, None].repeat(count, axis=1), placements, mixtures)

    def _mix(self, step: int, views: Views) -> tuple[int, Mix]:
        """How many places along the batch each sample's partner is, and what is taken of it."""
        random = generator(self._seed, "mix", step)
        distance, pick, chance = random.random(3)
        mixing = self._mixings[int(pick * len(self._mixings))]
        if chance >= mixing.probability:
            return 0, Mix()
        return 1 + int(distance * (self._batch_size - 1)), mixing.mix(random, views.height, views.width)

    def _streamed(self, chunk: Chunk, samples: Array) -> tuple[Chunk, list[Work]]:
        """The chunk with room for the samples that it uses, each once, and the work that decodes them."""
        starts = np.arange(len(chunk.steps))[:, None] * self._batch_size
        uses = [(chunk.placements, starts + self._places)]
        uses += [(chunk.mixes.placements, starts + chunk.mixes.places)] if chunk.mixes else []
        needed = np.unique([places for _, places in uses])
        for by_input, places in uses:
            for placements in by_input.values():
                placements[..., Placement.INDEX] = np.searchsorted(needed, places)
        rows, decoded = self._split.rows[samples.ravel()[needed]], empty_batch(self._split.samples, len(needed))

        def retouch(stored: Samples, index: int) -> Array:
            step, place = divmod(int(needed[index]), self._batch_size)
            random = generator(self._seed, "retouch", chunk.steps.start + step, place)
            return retouched(stored, int(rows[index]), self._retouchings, random)

        work = []
        for one in self._inputs:
            stored, room = self._split_at(chunk.steps.start).samples[one.name], decoded[one.name]
            changes = self._retouchings and one.has_pixels
            work += filling(room, partial(retouch, stored)) if changes else stored.filling(room, rows)
        return replace(chunk, samples=decoded), work


def _balanced(classes: Array, random: np.random.Generator) -> Array:
    """As many samples as there are, equally many of each class. None repeats before all its class has been drawn."""
    shuffled = random.permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    sizes = np.bincount(classes)
    starts = np.cumsum(sizes) - sizes
    present = random.permutation(np.flatnonzero(sizes))
    rounds, turns = np.divmod(np.arange(len(classes)), len(present))
    drawn = present[turns]
    return np.asarray(by_class[starts[drawn] + rounds % sizes[drawn]])
