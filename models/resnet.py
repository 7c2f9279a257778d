"""ResNets (He et al., 2016). Tensor names are torchvision's and timm's, so their weights load as they are."""

from collections.abc import Sequence
from typing import ClassVar

from singa.engine.nn.layers.activations import Relu
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.blocks import Residual
from singa.engine.nn.layers.convolution import Dense
from singa.engine.nn.layers.pooling import GlobalAvgPool, MaxPool
from singa.engine.nn.net import Model
from singa.models.pieces import conv_norm


def wide_stem(filters: int = 64) -> list[Layer]:
    return [*conv_norm(("conv1", "bn1"), filters, 7, stride=2), Relu(), MaxPool(kernel=3, stride=2, padding=1)]


def residual_stages(channels: int, widths: Sequence[int], depths: Sequence[int], bottleneck: bool) -> list[Layer]:
    """`channels` are the stem's, and `widths` those of each stage's output."""
    layers: list[Layer] = []
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
        for place in range(depth):
            stride = 2 if stage and not place else 1
            narrowed = [(width // 4, 1, 1), (width // 4, 3, stride), (width, 1, 1)]
            inner: list[Layer] = []
            for number, sizes in enumerate(narrowed if bottleneck else [(width, 3, stride), (width, 3, 1)], 1):
                inner += [*conv_norm((f"conv{number}", f"bn{number}"), *sizes), Relu()]
            projects, channels = stride > 1 or channels != width, width
            shortcut = conv_norm(("downsample.0", "downsample.1"), width, 1, stride) if projects else []
            layers += [Residual(name=f"layer{stage + 1}.{place}", layers=inner[:-1], shortcut=shortcut), Relu()]
    return layers


class ResNet(Model):
    depths: ClassVar[tuple[int, int, int, int]]
    bottleneck: ClassVar[bool] = False

    def stem(self) -> list[Layer]:
        return wide_stem()

    def layers(self) -> list[Layer]:
        widths = [(256 if self.bottleneck else 64) << stage for stage in range(4)]
        stages = residual_stages(64, widths, self.depths, self.bottleneck)
        return [*self.stem(), *stages, GlobalAvgPool(), Dense(name="fc")]


class ResNet18(ResNet, type="resnet18"):
    """ResNet-18."""

    depths = (2, 2, 2, 2)


class ResNet18Cifar(ResNet18, type="resnet18-cifar"):
    """ResNet-18 for 32 x 32 pictures: a 3 x 3 stem, and no first pooling."""

    usual_input, usual_classes, usual_batch = (3, 32, 32), 10, 64

    def stem(self) -> list[Layer]:
        return [*conv_norm(("conv1", "bn1"), 64, 3), Relu()]


class ResNet34(ResNet, type="resnet34"):
    """ResNet-34."""

    depths = (3, 4, 6, 3)


class ResNet50(ResNet, type="resnet50"):
    """ResNet-50, with the stride in each block's 3 x 3 convolution."""

    depths, bottleneck = (3, 4, 6, 3), True


class ResNet101(ResNet, type="resnet101"):
    """ResNet-101."""

    depths, bottleneck = (3, 4, 23, 3), True


class ResNet152(ResNet, type="resnet152"):
    """ResNet-152."""

    depths, bottleneck = (3, 8, 36, 3), True
