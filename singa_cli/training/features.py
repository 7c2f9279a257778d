"""Running a net's frozen first layers once for each picture, instead of in every epoch of every run."""

import hashlib
import json
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from singa.datasets.inputs import Numbers
from singa.datasets.pipeline.dataset import Dataset
from singa.datasets.pipeline.split import Split
from singa.datasets.samples import ArraySamples, stored_batches
from singa.engine.arrays import Array, Weights
from singa.engine.cluster.workers import ALONE, Workers
from singa.engine.devices.base import Device
from singa.engine.errors import UserError
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.functions import widened
from singa.engine.graph.ops.batch_norm import Moments
from singa.engine.graph.schedule import prune
from singa.engine.nn.layers.scope import Training
from singa.engine.nn.net import Net
from singa.engine.progress import tracked
from singa.engine.trainer.predictor import Inference, InferencePlan, Predictor
from singa.engine.trainer.spec import EvaluationSpec
from singa.engine.trainer.step import FrozenStart, TrainingSetup
from singa_cli import __version__
from singa_cli.job.spec import Job
from singa_cli.store.feature_cache import FeatureCache

BATCH = 16
"""Always the same, so that the features' last bits are."""
LEAST_FLOPS = 10**6


def frozen_start(job: Job, setup: TrainingSetup) -> FrozenStart | None:
    """Where all that trains sees one vector of each picture, and no augmentation changes that."""
    source = setup.inputs[0]
    if not (job.net.freeze and source.has_pixels) or job.data.augment or job.evaluation.flip or job.evaluation.shift:
        return None
    graph, inputs = Graph(), {one.name: Value((2, *one.sample_shape)) for one in setup.inputs}
    try:
        net = setup.add_net(graph, inputs, "float32", Training(0, Value((2,), "int32"), job.net.freeze))
    except UserError:  # It is told with the job's other mistakes.
        return None
    steady, of_picture, seen, flops = set(graph.sources), {inputs[source.name]}, set[Value](), 0
    for node in graph.nodes:
        if isinstance(node.op, Moments) or not all(value in steady or value in of_picture for value in node.reads):
            seen |= of_picture.intersection(node.reads)
        else:
            (steady if of_picture.isdisjoint(node.reads) else of_picture).update(node.writes)
            flops += node.op.flops(node) // 2
    rows = [row for row in net.rows if seen == {row.result} and len(row.result.shape) == 2]
    if not rows or flops < LEAST_FLOPS:
        return None
    return FrozenStart(rows[-1].name, source, Numbers.plain(source.name, rows[-1].result.channels))


class Features:
    """Stand-ins for some splits, with features in the place of their pictures. Those are 0 until they are computed."""

    def __init__(self, setup: TrainingSetup, start: FrozenStart, device: Device) -> None:
        self.start, self._setup, self._device = start, setup, device
        self._arrays: dict[int, Array] = {}
        """For each source's samples, which splits may share."""
        self._splits: list[Split] = []

    def split(self, split: Split) -> Split:
        name, shape = self.start.source.name, (split.stored_count, *self.start.features.sample_shape)
        array = self._arrays.setdefault(id(split.samples[name]), np.zeros(shape, np.float32))
        self._splits.append(split)
        return replace(split, samples={**split.samples, name: ArraySamples(array)})

    def dataset(self, dataset: Dataset) -> Dataset:
        """Of the splits that training reads."""
        splits = {one.name: one for one in (dataset.train, dataset.reported)}
        parts: dict[str, Any] = {name: self.split(split) for name, split in splits.items()}
        return replace(dataset, **parts)

    @cached_property
    def _inference(self) -> Inference:
        def wanted(net: Net) -> list[Value]:
            return [widened(next(row.result for row in net.rows[::-1] if row.name == self.start.layer))]

        return Inference(self._setup, EvaluationSpec(), BATCH, self._device.activation_type, wanted)

    def _digest(self, weights: Weights) -> str:
        """Of the very ops and numbers that make the features, so that jobs which differ only later share them."""
        graph, (result,) = self._inference.graph.with_nodes(self._inference.graph.nodes), self._inference.net.outputs
        graph.add(graph.nodes[0].op, [result], [result.stored("")])
        graph, device, places = prune(graph), self._device, dict[Value | None, int]()
        digest = hashlib.sha256(json.dumps([__version__, device.name.partition(":")[0], device.precision]).encode())
        for node in graph.nodes:
            wiring = [(places.setdefault(one, len(places)), one and one.shape) for one in (*node.inputs, *node.outputs)]
            digest.update(repr((node.op, wiring)).encode())
        for value in sorted(graph.sources, key=places.__getitem__):
            digest.update(np.ascontiguousarray(graph.sources[value](weights), np.float32).data)
        return digest.hexdigest()[:32]

    def compute(self, weights: Weights, workers: Workers = ALONE) -> None:
        """The leader does it, as only it has the weights."""
        for array, computed in zip(self._arrays.values(), workers.lead(lambda: self._computed(weights)), strict=True):
            array[:] = computed

    def _computed(self, weights: Weights) -> list[Array]:
        source, cache, predictor = self.start.source, FeatureCache(self._digest(weights)), None
        others = {one.name: one.example(BATCH) for one in self._setup.inputs[1:]}
        for split in self._splits:
            pictures = split.samples[source.name]
            array, missing = self._arrays[id(pictures)], dict[bytes, list[int]]()
            batches = zip(range(0, len(split), 256), stored_batches({"": pictures}, split.rows, 256), strict=True)
            for start, batch in tracked(batches, "Looking up features", len(split), lambda item: len(item[1][""])):
                keys = [hashlib.sha256(picture.data).digest()[:16] for picture in batch[""]]
                found = cache.read(keys)
                for row, key in zip(split.rows[start : start + len(keys)].tolist(), keys, strict=True):
                    if key in found:
                        array[row] = found[key]
                    else:
                        missing.setdefault(key, []).append(row)
            keys, rows = list(missing), np.array([rows[0] for rows in missing.values()], np.intp)
            batches = zip(range(0, len(keys), BATCH), stored_batches({"": pictures}, rows, BATCH), strict=True)
            for start, batch in tracked(batches, f"Computing the {split.name} features", len(keys), lambda _: BATCH):
                if predictor is None:
                    predictor = Predictor(InferencePlan(self._inference, self._device))
                    predictor.load(weights)
                (vectors,) = predictor.outputs({source.name: batch[""], **others})
                cache.write(keys[start : start + BATCH], vectors)
                for key, vector in zip(keys[start : start + BATCH], vectors, strict=True):
                    array[missing[key]] = vector
        return list(self._arrays.values())
