"""ConvNeXt (Liu et al., 2022), with timm's sizes and names."""

from typing import Any, Literal

from singa.engine.nn.initializers import Constant, Gaussian
from singa.engine.nn.layers.activations import ChannelScale, Gelu
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.blocks import Residual
from singa.engine.nn.layers.convolution import Conv, Dense
from singa.engine.nn.layers.normalization import LayerNorm
from singa.engine.nn.layers.pooling import GlobalAvgPool
from singa.engine.nn.net import Model

Size = Literal["atto", "femto", "pico", "nano", "tiny", "small", "base", "large"]
_SIZES: dict[Size, tuple[int, int, int]] = {
    "atto": (40, 2, 6), "femto": (48, 2, 6), "pico": (64, 2, 6), "nano": (80, 2, 8),
    "tiny": (96, 3, 9), "small": (96, 3, 27), "base": (128, 3, 27), "large": (192, 3, 27),
}  # fmt: skip
"""The first stage's channels, the blocks of most stages, and those of the third."""


def _conv(name: str, filters: int, kernel: int = 1, **keys: Any) -> Layer:
    return Conv(name=name, filters=filters, kernel=kernel, weight_init=Gaussian(std=0.02), bias_init=Constant(), **keys)


def _norm(name: str) -> Layer:
    return LayerNorm(name=name, epsilon=1e-6, per_pixel=True)


class ConvNext(Model, type="convnext"):
    """ConvNeXt: a 7 x 7 depthwise convolution and a hidden layer in each block."""

    size: Size = "atto"
    """From 3.7 million weights to 198 million."""

    def layers(self) -> list[Layer]:
        first, usual, third = _SIZES[self.size]
        layers = [_conv("stem.0", first, 4, stride=4), _norm("stem.1")]
        for stage, depth in enumerate((usual, usual, third, usual)):
            width, name = first << stage, f"stages.{stage}"
            if stage:
                layers += [_norm(f"{name}.downsample.0"), _conv(f"{name}.downsample.1", width, 2, stride=2)]
            inner = [
                *(_conv("conv_dw", width, 7, padding=3, groups=width), _norm("norm")),
                *(_conv("mlp.fc1", 4 * width), Gelu(), _conv("mlp.fc2", width), ChannelScale(name="gamma", start=1e-6)),
            ]
            layers += [Residual(name=f"{name}.blocks.{place}", layers=inner) for place in range(depth)]
        return [*layers, GlobalAvgPool(), _norm("head.norm"), Dense(name="head.fc")]
