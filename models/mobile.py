"""MobileNetV3 (Howard et al., 2019) and EfficientNet (Tan and Le, 2019). Tensor names are timm's."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from singa.engine.nn.initializers import Msra
from singa.engine.nn.layers.activations import HardSwish, Relu, Silu
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.blocks import Residual
from singa.engine.nn.layers.blocks import Sequence as Chain
from singa.engine.nn.layers.convolution import Conv, Dense
from singa.engine.nn.layers.gates import SqueezeExcite
from singa.engine.nn.layers.joining import Reshape
from singa.engine.nn.layers.normalization import BatchNorm
from singa.engine.nn.layers.pooling import GlobalAvgPool
from singa.engine.nn.net import Model

Multiplier = Annotated[float, Field(gt=0, le=16)]


class _Block(NamedTuple):
    kernel: int
    stride: int
    expansion: float
    channels: int
    activation: type[Layer]
    is_gated: bool


def _blocks(count: int, *first: int, expansion: float, by: type[Layer], gated: bool = True) -> list[_Block]:
    """`first` are the kernel, the stride and the channels. Only the first block has that stride."""
    kernel, stride, channels = first
    return [_Block(kernel, 1 if place else stride, expansion, channels, by, gated) for place in range(count)]


def _in_eights(channels: float) -> int:
    """The nearest multiple, unless that loses over a tenth."""
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest + 8 * (nearest < 0.9 * channels)


class _InvertedResiduals(Model):
    width: Multiplier = 1
    """Multiplies the channels."""
    ported: bool = False
    """Pad and normalise as TensorFlow does, for the weights whose names start with `tf_`."""

    def conv_norm(
        self, names: tuple[str, str], filters: int, kernel: int = 1, stride: int = 1, groups: int = 1
    ) -> list[Layer]:
        convolution = Conv(
            name=names[0],
            filters=filters,
            kernel=kernel,
            stride=stride,
            padding="same" if self.ported else kernel // 2,
            groups=groups,
            bias=False,
            weight_init=Msra(),
        )
        return [convolution, BatchNorm(name=names[1], epsilon=1e-3 if self.ported else 1e-5)]

    def stages(self, channels: int, stages: Sequence[list[_Block]], gate: Callable[[int, int], Layer]) -> list[Layer]:
        """`gate` gets a block's input channels and its widened ones. The first stage does not widen."""
        layers: list[Layer] = []
        for stage, blocks in enumerate(stages):
            for place, (kernel, stride, expansion, own, activation, is_gated) in enumerate(blocks):
                wide, outputs = _in_eights(channels * expansion), _in_eights(own * self.width)
                inner = [*self.conv_norm(("conv_pw", "bn1"), wide), activation()] if stage else []
                inner += self.conv_norm(("conv_dw", "bn2" if stage else "bn1"), wide, kernel, stride, wide)
                inner += [activation(), *[gate(channels, wide)] * is_gated]
                inner += self.conv_norm(("conv_pwl", "bn3") if stage else ("conv_pw", "bn2"), outputs)
                kind, channels = Residual if (stride, outputs) == (1, channels) else Chain, outputs
                layers.append(kind(name=f"blocks.{stage}.{place}", layers=inner))
        return layers


_SMALL = [
    _blocks(1, 3, 2, 16, expansion=1, by=Relu),
    _blocks(1, 3, 2, 24, expansion=4.5, by=Relu, gated=False)
    + _blocks(1, 3, 1, 24, expansion=3.67, by=Relu, gated=False),
    _blocks(1, 5, 2, 40, expansion=4, by=HardSwish) + _blocks(2, 5, 1, 40, expansion=6, by=HardSwish),
    _blocks(2, 5, 1, 48, expansion=3, by=HardSwish),
    _blocks(3, 5, 2, 96, expansion=6, by=HardSwish),
]
_LARGE = [
    _blocks(1, 3, 1, 16, expansion=1, by=Relu, gated=False),
    _blocks(1, 3, 2, 24, expansion=4, by=Relu, gated=False) + _blocks(1, 3, 1, 24, expansion=3, by=Relu, gated=False),
    _blocks(3, 5, 2, 40, expansion=3, by=Relu),
    _blocks(1, 3, 2, 80, expansion=6, by=HardSwish, gated=False)
    + _blocks(1, 3, 1, 80, expansion=2.5, by=HardSwish, gated=False)
    + _blocks(2, 3, 1, 80, expansion=2.3, by=HardSwish, gated=False),
    _blocks(2, 3, 1, 112, expansion=6, by=HardSwish),
    _blocks(3, 5, 2, 160, expansion=6, by=HardSwish),
]


class MobileNetV3(_InvertedResiduals, type="mobilenetv3"):
    """MobileNetV3: depthwise convolutions between wide 1 x 1 ones, for little arithmetic."""

    size: Literal["small", "large"] = "small"
    """Which of the two."""

    def layers(self) -> list[Layer]:
        def gate(channels: int, wide: int) -> Layer:
            return SqueezeExcite(name="se", units=_in_eights(wide / 4), gate="hard_sigmoid")

        stages, features = (_SMALL, 1024) if self.size == "small" else (_LARGE, 1280)
        stem, last = 16 if self.width < 0.75 else _in_eights(16 * self.width), f"blocks.{len(stages)}.0"
        return [
            *(*self.conv_norm(("conv_stem", "bn1"), stem, 3, 2), HardSwish()),
            *self.stages(stem, stages, gate),
            *self.conv_norm((f"{last}.conv", f"{last}.bn1"), _in_eights(6 * stages[-1][-1].channels * self.width)),
            *(HardSwish(), GlobalAvgPool(), Reshape(shape=[-1, 1, 1])),
            *(Conv(name="conv_head", filters=features, kernel=1), HardSwish(), Dense(name="classifier")),
        ]


class EfficientNet(_InvertedResiduals, type="efficientnet"):
    """EfficientNet-B0, which `width` and `depth` scale up to the others."""

    depth: Multiplier = 1
    """Multiplies the blocks of each stage."""

    def layers(self) -> list[Layer]:
        def gate(channels: int, wide: int) -> Layer:
            return SqueezeExcite(name="se", units=round(channels / 4), activation="silu")

        counts, kernels, strides = (1, 2, 2, 3, 3, 4, 1), (3, 3, 5, 3, 5, 5, 3), (1, 2, 2, 2, 1, 2, 1)
        rows = zip(counts, kernels, strides, (16, 24, 40, 80, 112, 192, 320), strict=True)
        stages = [
            _blocks(math.ceil(count * self.depth), *sizes, expansion=6 if stage else 1, by=Silu)
            for stage, (count, *sizes) in enumerate(rows)
        ]
        stem = _in_eights(32 * self.width)
        return [
            *(*self.conv_norm(("conv_stem", "bn1"), stem, 3, 2), Silu()),
            *self.stages(stem, stages, gate),
            *(*self.conv_norm(("conv_head", "bn2"), _in_eights(1280 * self.width)), Silu()),
            *(GlobalAvgPool(), Dense(name="classifier")),
        ]
