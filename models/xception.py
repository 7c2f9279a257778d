"""Xception (Chollet, 2017)."""

from typing import Literal

from singa.engine.nn.layers.activations import Relu
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.blocks import Residual
from singa.engine.nn.layers.convolution import Dense, SeparableConv
from singa.engine.nn.layers.normalization import BatchNorm
from singa.engine.nn.layers.pooling import GlobalAvgPool, GlobalMaxPool, MaxPool
from singa.engine.nn.net import Model
from singa.models.pieces import conv_norm


class Xception(Model, type="xception"):
    """Residual blocks of separable convolutions, for 299 x 299 pictures."""

    usual_input, usual_batch = (3, 299, 299), 8

    variant: Literal["singa", "published"] = "singa"
    """SINGA's pads the second convolution and ends in max pooling. The published one does not, and averages."""

    def layers(self) -> list[Layer]:
        is_singa = self.variant == "singa"
        widths = [(128, 128), (256, 256), (728, 728), *[(728, 728, 728)] * 8, (728, 1024)]
        return [
            *(*conv_norm(("conv1", "bn1"), 32, 3, stride=2, padded=False), Relu()),
            *(*conv_norm(("conv2", "bn2"), 64, 3, padded=is_singa), Relu()),
            *(_block(number, block) for number, block in enumerate(widths, 1)),
            *(*_separable(3, 1536), Relu(), *_separable(4, 2048), Relu()),
            GlobalMaxPool() if is_singa else GlobalAvgPool(),
            Dense(name="fc"),
        ]


def _separable(number: int, filters: int) -> list[Layer]:
    return [SeparableConv(name=f"conv{number}", filters=filters, padding=1, bias=False), BatchNorm(name=f"bn{number}")]


def _block(number: int, widths: tuple[int, ...]) -> Layer:
    """A block of two convolutions halves the picture. One of three keeps it."""
    layers = [layer for place, width in enumerate(widths, 1) for layer in (Relu(), *_separable(place, width))]
    if len(widths) == 3:
        return Residual(name=f"block{number}", layers=layers)
    return Residual(
        name=f"block{number}",
        layers=[*layers[1 if number == 1 else 0 :], MaxPool(kernel=3, stride=2, padding=1)],
        shortcut=conv_norm(("skip", "skipbn"), widths[-1], 1, stride=2),
    )
