"""A picture's mask at its own size. One that is larger than the net's input is seen tile by tile."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from PIL import Image

from singa.datasets.sources.photos.decoder import BadPhoto, Photo, pixels, upright_size
from singa.datasets.targets import Masks
from singa.engine.arrays import Array
from singa.engine.errors import RunError, UserError
from singa.engine.home import available_host_bytes
from singa_cli.training.ensemble import averaged
from singa_cli.training.trained_net import TrainedNet

_TILES_A_BATCH = 4


class Segmenter:
    def __init__(self, nets: Sequence[TrainedNet], device: str | None) -> None:
        data = nets[0].metadata.preprocessing
        assert isinstance(data.targets[0], Masks)
        self.target, self._picture, self._nets = data.targets[0], data.inputs[0], nets
        self._predictors = [_uncropped(net).predictor(device, _TILES_A_BATCH) for net in nets]

    def classes(self, photo: Photo, path: str) -> Array:
        """`path` names it."""
        try:
            size, rule = upright_size(photo), self._picture.photo_rule(path)
            # The scale is training's: of its pictures of this size, or of the nearest that it had.
            scales = np.array(rule.size) / np.clip(size, self.target.least, self.target.most)
            scales = {"stretch": scales, "crop": scales.max(), "pad": scales.min()}[rule.fit]
            width, height = np.maximum(1, np.round(scales * size)).astype(int).tolist()
            if 4 * width * height * (len(self.target.outputs) + 2) > available_host_bytes():
                raise BadPhoto("its scores do not fit in memory; cut it into parts")
            whole = rule.model_copy(update={"width": width, "height": height, "fit": "stretch", "publisher": None})
            scores = self._scores(pixels(photo, whole))
        except BadPhoto as error:
            raise UserError(f"{path}: {error}.") from error
        if not np.isfinite(scores).all():
            raise RunError(f"The net's output for {path} is not finite.")
        best, classes = np.full(size[::-1], -1, np.float32), np.zeros(size[::-1], np.uint8)
        for place, plane in enumerate(scores):
            plane = np.asarray(Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR))
            classes[plane > best], best = place, np.maximum(best, plane)
        return classes

    def _scores(self, picture: Array) -> Array:
        """(classes, H, W). Tiles overlap by a quarter, and each counts most at its centre."""
        (height, width, _), (tall, wide) = picture.shape, self.target.seen
        picture = np.pad(picture, [(0, max(0, tall - height)), (0, max(0, wide - width)), (0, 0)], "symmetric")
        starts = [
            sorted({*range(0, side - tile, max(1, tile * 3 // 4)), side - tile})
            for side, tile in zip(picture.shape, (tall, wide), strict=False)
        ]
        windows = [np.s_[top : top + tall, left : left + wide] for top, left in product(*starts)]
        weight = np.outer(*(np.minimum(np.arange(side), np.arange(side)[::-1]) + 1.0 for side in (tall, wide)))
        sums = np.zeros((len(self.target.outputs), *picture.shape[:2]), np.float32)
        size = min(predictor.batch_size for predictor in self._predictors)
        for start in range(0, len(windows), size):
            tiles = {self._picture.name: np.stack([picture[window] for window in windows[start : start + size]])}
            (outputs,) = averaged(self._nets[0], self._nets, [one.outputs(tiles) for one in self._predictors])
            for window, scores in zip(windows[start:], self.target.scores(outputs), strict=False):
                sums[:, *window] += scores * weight
        return np.asarray((sums / sums.sum(axis=0))[:, :height, :width])


def _uncropped(net: TrainedNet) -> TrainedNet:
    data = net.metadata.preprocessing
    tile = data.inputs[0].model_copy(update={"stored_shape": data.inputs[0].sample_shape})
    return replace(
        net, metadata=net.metadata.model_copy(update={"preprocessing": data.model_copy(update={"inputs": [tile]})})
    )
