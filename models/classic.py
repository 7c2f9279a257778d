"""Plain stacks of layers. Layer names are those of Apache SINGA's examples."""

from typing import Literal

from pydantic import field_validator

from singa.engine.nn.initializers import Msra
from singa.engine.nn.layers.activations import Relu
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.convolution import Conv, Dense
from singa.engine.nn.layers.dropout import Dropout
from singa.engine.nn.layers.joining import Flatten
from singa.engine.nn.layers.normalization import BatchNorm
from singa.engine.nn.layers.pooling import AvgPool, MaxPool
from singa.engine.nn.net import Model
from singa.engine.parts import Count


class Mlp(Model, type="mlp"):
    """Dense layers with ReLU between them."""

    usual_input, usual_classes, usual_batch = (1, 28, 28), 10, 64

    hidden: list[Count] = [100]
    """The width of each hidden layer."""

    def layers(self) -> list[Layer]:
        layers: list[Layer] = [Flatten()]
        for number, units in enumerate(self.hidden, 1):
            layers += [Dense(name=f"linear{number}", units=units), Relu()]
        return [*layers, Dense(name=f"linear{len(self.hidden) + 1}")]


class Cnn(Model, type="cnn"):
    """SINGA's small net for 28 x 28 pictures: two convolutions and two dense layers."""

    usual_input, usual_classes, usual_batch = (1, 28, 28), 10, 64

    def layers(self) -> list[Layer]:
        return [
            *(Conv(name="conv1", filters=20, kernel=5), Relu(), MaxPool()),
            *(Conv(name="conv2", filters=50, kernel=5), Relu(), MaxPool()),
            *(Flatten(), Dense(name="linear1", units=500), Relu(), Dense(name="linear2")),
        ]


class AlexNet(Model, type="alexnet"):
    """AlexNet for 224 x 224 pictures."""

    variant: Literal["singa", "published"] = "singa"
    """SINGA's pools 2 x 2 and gives the classifier 1,024 features. The published one (Krizhevsky, 2014, as in
    torchvision) pools 3 x 3 and gives it 9,216."""

    def layers(self) -> list[Layer]:
        def conv(number: int, filters: int, kernel: int, padding: int, stride: int = 1) -> list[Layer]:
            name = f"conv{number}"
            return [
                Conv(name=name, filters=filters, kernel=kernel, stride=stride, padding=padding, weight_init=Msra()),
                Relu(),
            ]

        pool = MaxPool(kernel=2 if self.variant == "singa" else 3, stride=2)
        return [
            *(*conv(1, 64, 11, padding=2, stride=4), pool, *conv(2, 192, 5, padding=2), pool),
            *(*conv(3, 384, 3, padding=1), *conv(4, 256, 3, padding=1), *conv(5, 256, 3, padding=1), pool),
            *([AvgPool(kernel=3, stride=2)] if self.variant == "singa" else []),
            Flatten(),
            *(Dropout(), Dense(name="linear1", units=4096), Relu()),
            *(Dropout(), Dense(name="linear2", units=4096), Relu()),
            Dense(name="linear3"),
        ]


_VGG_STAGES = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


class Vgg(Model, type="vgg"):
    """VGG (Simonyan and Zisserman, 2015), for pictures from 32 x 32 up."""

    usual_batch = 8

    depth: Count = 16
    """11, 13, 16 or 19."""
    batch_norm: bool = False
    """Put batch norm after each convolution."""
    hidden: list[Count] = [4096, 4096]
    """The width of each hidden dense layer."""

    @field_validator("depth")
    @classmethod
    def _published_depth(cls, depth: int) -> int:
        if depth not in _VGG_STAGES:
            raise ValueError("The depth must be 11, 13, 16 or 19.")
        return depth

    def layers(self) -> list[Layer]:
        layers: list[Layer] = []
        for filters, count in zip((64, 128, 256, 512, 512), _VGG_STAGES[self.depth], strict=True):
            conv = Conv(filters=filters, padding=1, weight_init=Msra(mode="fan_out"))
            layers += [*([conv, BatchNorm(), Relu()] if self.batch_norm else [conv, Relu()]) * count, MaxPool()]
        layers.append(Flatten())
        for number, units in enumerate(self.hidden, 1):
            layers += [Dense(name=f"linear{number}", units=units), Relu(), Dropout()]
        return [*layers, Dense(name=f"linear{len(self.hidden) + 1}")]
