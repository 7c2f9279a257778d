"""New pictures from noise, by a GAN, a variational auto-encoder or an RBM."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from singa.datasets.inputs import Numbers
from singa.datasets.preprocessing import Preprocessing
from singa.engine.arrays import Array, Weights
from singa.engine.devices.base import Device
from singa.engine.files import replacing
from singa.engine.graph.core import Graph, Value
from singa.engine.nn.layers.scope import CLASS, NOISE
from singa.engine.randomness import generator
from singa.engine.trainer.predictor import Inference, InferencePlan, Predictor
from singa.engine.trainer.spec import EvaluationSpec
from singa.engine.trainer.step import TrainingSetup

SHEET_SAMPLES, _BATCH = 10, 64


def drawing_setup(setup: TrainingSetup) -> TrainingSetup | None:
    """The part of the net that starts from noise, if it has one."""
    inputs = {one.name: Value((1, *one.sample_shape)) for one in setup.inputs}
    if setup.tokens or not (size := setup.add_net(Graph(), inputs, "float32").noise_size):
        return None
    return replace(setup, inputs=[Numbers.plain(NOISE, size), *setup.inputs[1:]], drawn=setup.inputs[0])


class Drawer:
    def __init__(self, setup: TrainingSetup, data: Preprocessing, device: Device, count: int) -> None:
        """`setup` is a drawing one."""
        self._inputs, self._picture = {one.name: one.sample_shape[0] for one in setup.inputs}, data.inputs[0]
        inference = Inference(setup, EvaluationSpec(), min(count, _BATCH), device.activation_type)
        self.predictor = Predictor(InferencePlan(inference, device))

    @classmethod
    def of(cls, setup: TrainingSetup, data: Preprocessing, device: Device, count: int) -> "Drawer | None":
        may_draw = (
            data.inputs[0].has_pixels and not data.targets[0].needs_labels and data.inputs[0].sample_shape[-1] in (1, 3)
        )
        return cls(drawing, data, device, count) if may_draw and (drawing := drawing_setup(setup)) else None

    def pictures(
        self, random: np.random.Generator, count: int, chosen: int | None = None
    ) -> Iterator[tuple[Array, int | None]]:
        """In bytes, each with its class. Unless one is `chosen`, the classes take turns."""
        size, (scale, shift), classes = (
            self.predictor.batch_size,
            self._picture.scale_and_shift(),
            self._inputs.get(CLASS),
        )
        for start in range(0, count, size):
            places = np.arange(start, min(start + size, count))
            given = {NOISE: random.standard_normal((len(places), self._inputs[NOISE]), np.float32)}
            places = (places if chosen is None else 0 * places + chosen) % (classes or 1)
            given |= {CLASS: (places[:, None] == np.arange(classes)).astype(np.float32)} if classes else {}
            shown = self._picture.shown((self.predictor.outputs(given)[0] - shift) / scale).pictures
            assert shown is not None
            yield from zip(shown, places.tolist() if classes else [None] * len(places), strict=True)

    def write_sheet(self, folder: Path, step: int, weights: Weights) -> None:
        """A row of samples, always from the same noise."""
        self.predictor.load(weights)
        folder.mkdir(exist_ok=True)
        write_png(
            folder / f"{step}.png", np.hstack([one for one, _ in self.pictures(generator(0, "sheet"), SHEET_SAMPLES)])
        )


def write_png(path: Path, pixels: Array) -> None:
    from PIL import Image

    with replacing(path) as file:
        Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(file, "PNG")
