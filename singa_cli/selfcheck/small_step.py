"""The training step that a check runs. It calls every GPU kernel, and offers something to every optimisation."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

import singa.engine.nn.layers  # noqa: F401
from singa.datasets.preprocessing import Preprocessing
from singa.engine.arrays import Array
from singa.engine.devices.base import Device
from singa.engine.graph import maths
from singa.engine.graph.core import DataType, Value
from singa.engine.graph.ops.dropout import Random
from singa.engine.graph.ops.feeding import Border, Mixture, Placement
from singa.engine.nn.initializers import FanIn
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.scope import Scope
from singa.engine.nn.losses import SoftmaxCrossEntropy
from singa.engine.nn.net import NetSpec
from singa.engine.randomness import generator
from singa.engine.trainer.feed import Chunk, Mixes
from singa.engine.trainer.heads import Head
from singa.engine.trainer.step import Stage, TrainingSetup, TrainingStep
from singa.engine.trainer.trainer import Trainer, plan_step
from singa.engine.updater.optimizers import Sgd
from singa.engine.updater.schedules import Clock

STAGE = Stage(0, True)
CLASSES = 5
STORED_SAMPLES = 400
"""Enough bytes for an upload to be staged."""


@dataclass(frozen=True)
class Size:
    batch: int
    side: int
    width: int
    """The first layers' channels."""

    def __str__(self) -> str:
        return f"a batch of {self.batch} pictures of {self.side} x {self.side}, and {self.width} channels at first"


SIZES = (Size(9, 16, 10), Size(32, 16, 32), Size(64, 32, 32), Size(256, 32, 64))
"""The first is compared: its channels are no whole vectors, and its first batch norm sums in several bands."""


class _Primitives(Layer):
    """Products, lookups and draws, which the layers around it do not need."""

    type_name = "primitives"

    def build(self, scope: Scope, source: Value) -> Value:
        assert scope.training is not None
        rows = source.reshape(source.shape[0], 4, -1)
        draws = scope.graph.add(Random(1), [scope.training.position], [Value(rows.shape[:2])]).output()
        table = scope.parameter("weight", (3, rows.channels), FanIn())
        rows = rows + table[(draws > 0.3) + (draws > 0.6)]
        return source + maths.tanh(maths.softmax(rows @ rows.mT) @ rows).mT.reshape(*source.shape)


def _layers(width: int) -> list[Any]:
    def conv(name: str, filters: int, kernel: int = 3, **keys: object) -> dict[str, object]:
        plain = {"type": "conv", "name": name, "filters": filters, "kernel": kernel, "padding": kernel // 2}
        return plain | {"bias": False} | keys

    wide = 4 * width
    branch = [conv("depthwise", width, groups=width), "batch_norm", "relu", conv("widening", wide), "batch_norm"]
    return [
        *(conv("stem", width), "batch_norm", "relu"),
        *(conv("strided", width, stride=2, bias=True), "relu"),
        *({"type": "residual", "layers": branch, "shortcut": [conv("shortcut", wide, 1), "batch_norm"]}, "relu"),
        *(conv("wide", wide), "max_pool", "batch_norm", "gelu"),
        *(conv("grouped", width, groups=2, bias=True), "relu", {"type": "max_pool", "kernel": 3, "stride": 1}),
        *({"type": "group_norm", "groups": 2}, "lrn", {"type": "avg_pool", "stride": 1, "padding": 1}),
        *({"type": "slice", "start": 1}, "flatten"),
        *({"type": "dense", "name": "hidden", "units": wide}, "relu", {"type": "dropout", "rate": 0.2}),
        *(_Primitives(), "dense"),
    ]


class _Batches:
    """Random pictures: cropped, flipped, cut out and mixed."""

    steps_per_epoch = 2
    border: Border = "reflect"
    mixes = True

    targets = {"y": np.zeros(1, np.int32)}

    def __init__(self, size: Size) -> None:
        self.samples_per_step, self._side = size.batch, size.side
        self.resident = {
            "x": generator(0, "samples").integers(0, 256, (STORED_SAMPLES, size.side, size.side, 3), np.uint8)
        }

    def _placements(self, random: np.random.Generator, shape: tuple[int, int]) -> Array:
        rows, flips = np.zeros((*shape, len(Placement)), np.int32), random.integers(2, size=shape)
        rows[..., Placement.INDEX] = random.integers(STORED_SAMPLES, size=shape)
        rows[..., Placement.TOP], rows[..., Placement.ROW_STEP] = random.integers(-2, 3, shape), 1
        rows[..., Placement.LEFT], rows[..., Placement.COLUMN_STEP] = flips * self._side, 1 - 2 * flips
        rows[..., Placement.CUT_TOP :] = 2, 4, 5, 7
        return rows

    def chunks(self, first_step: int, stop_step: int, most_steps: int) -> Generator[Chunk, None, None]:
        for step in range(first_step, stop_step, most_steps):
            random, shape = generator(0, "batches", step), (min(most_steps, stop_step - step), self.samples_per_step)
            targets, places = {"y": random.integers(CLASSES, size=shape)}, np.arange(shape[1])
            mixtures = np.broadcast_to(np.array([0.3, 1, 9, 3, 12], np.float32), (*shape, len(Mixture)))
            placements, partners = self._placements(random, shape), self._placements(random, shape)
            mixes = Mixes(np.broadcast_to(places[::-1], shape), np.full(shape, 0.1), {"x": partners}, {"x": mixtures})
            yield Chunk(range(step, step + shape[0]), {"x": placements}, targets, places, mixes)


class SmallStep:
    def __init__(self, dtype: DataType, size: Size = SIZES[0], seed: int = 0) -> None:
        data, self._seed = Preprocessing.plain((size.side, size.side, 3), CLASSES), seed
        picture = data.inputs[0].model_copy(update={"mean": (0.4, 0.5, 0.6), "std": (0.2, 0.3, 0.4)})
        muon = {"match": ["hidden.weight"], "optimizer": {"type": "muon", "learning_rate": 0.05, "iterations": 1}}
        clipping = {"type": "clip_global_norm", "threshold": 1}
        updater = Sgd.model_validate({"learning_rate": 0.2, "momentum": 0.9, "constraint": clipping, "groups": [muon]})
        net = NetSpec(layers=_layers(size.width))
        self._feed = _Batches(size)
        setup = TrainingSetup(
            net, [picture], [Head(data.targets[0], SoftmaxCrossEntropy(), [])], updater, seed, size.batch
        )
        self.step = TrainingStep(setup, self._feed, Clock(self._feed.steps_per_epoch, 2**20), dtype)
        self.store = self.step.batch.stores["x"]

    def trainer(self, device: Device) -> Trainer:
        weights = {
            one.name: one.initial(self._seed, lambda _: self._feed.resident["x"]) for one in self.step.net.parameters
        }
        return Trainer(self.step, plan_step(self.step, device), self._feed, weights)
