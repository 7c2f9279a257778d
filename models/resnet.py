"""ResNets (He et al., 2016). Tensor names are torchvision's and timm's, so their weights load as they are."""

from typing import ClassVar

from singa.engine.nn.layers.activations import Relu
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.blocks import Residual
from singa.engine.nn.layers.convolution import Dense
from singa.engine.nn.layers.pooling import GlobalAvgPool, MaxPool
from singa.engine.nn.net import Model
from singa.models.pieces import conv_norm


class ResNet(Model):
    depths: ClassVar[tuple[int, int, int, int]]
    bottleneck: ClassVar[bool] = False

    def stem(self) -> list[Layer]:
        return [*conv_norm(("conv1", "bn1"), 64, 7, stride=2), Relu(), MaxPool(kernel=3, stride=2, padding=1)]

    def layers(self) -> list[Layer]:
        layers = self.stem()
        for stage, depth in enumerate(self.depths):
            for place in range(depth):
                stride = 2 if stage and not place else 1
                projects = not place and (stage > 0 or self.bottleneck)
                layers += [self._block(f"layer{stage + 1}.{place}", 64 << stage, stride, projects), Relu()]
        return [*layers, GlobalAvgPool(), Dense(name="fc")]

    def _block(self, name: str, width: int, stride: int, projects: bool) -> Layer:
        basic, narrowed = [(width, 3, stride), (width, 3, 1)], [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
        convolutions = narrowed if self.bottleneck else basic
        layers: list[Layer] = []
        for number, (filters, kernel, step) in enumerate(convolutions, 1):
            layers += [*conv_norm((f"conv{number}", f"bn{number}"), filters, kernel, step), Relu()]
        shortcut = conv_norm(("downsample.0", "downsample.1"), convolutions[-1][0], 1, stride) if projects else []
        return Residual(name=name, layers=layers[:-1], shortcut=shortcut)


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
