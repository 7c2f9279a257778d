"""Nets that make pictures: masks, reconstructions and new ones."""

from typing import Annotated, ClassVar

from pydantic import Field

from singa.engine.nn.layers.activations import LeakyRelu, Relu, Sigmoid
from singa.engine.nn.layers.base import DATA_NAME, Layer
from singa.engine.nn.layers.convolution import Conv, Dense
from singa.engine.nn.layers.dropout import Dropout
from singa.engine.nn.layers.generative import Gan, Noise, Rbm, Variational
from singa.engine.nn.layers.normalization import BatchNorm
from singa.engine.nn.layers.pooling import MaxPool
from singa.engine.nn.layers.upsampling import UnetDecoder, Upsample, convolved
from singa.engine.nn.net import Model
from singa.engine.parts import BelowOne, Count, NonNegative


def mask_head(decoder: UnetDecoder) -> list[Layer]:
    return [decoder, Conv(name="decoder.head", kernel=1)]


class Unet(Model, type="unet"):
    """A U-Net (Ronneberger et al., 2015) with batch norm, for pictures of any size."""

    task = "segmentation"
    usual_input, usual_classes, usual_batch = (3, 96, 96), 2, 16
    usual_updater: ClassVar = {"type": "adamw", "learning_rate": 3e-3}

    width: Count = 16
    """The channels at the picture's size. They double at each smaller one."""
    depth: Annotated[int, Field(ge=1, le=8)] = 3
    """How often the picture is halved."""
    convolutions: Count = 2
    """At each size, on the way down and on the way up."""

    def layers(self) -> list[Layer]:
        layers: list[Layer] = []
        for level in range(self.depth + 1):
            layers += [MaxPool(ceil_mode=True)] * bool(level)
            for turn in range(self.convolutions):
                layers += convolved(f"encoder.down{level}.{turn}", self.width << level)
        return layers + mask_head(UnetDecoder(name="decoder", width=self.width, convolutions=self.convolutions))


class _OnDigits(Model):
    usual_input, usual_classes, usual_batch = (1, 28, 28), 0, 64
    usual_updater: ClassVar = {"type": "adam", "learning_rate": 1e-3}


class Autoencoder(_OnDigits, type="autoencoder"):
    """Squeezes a picture or a row into a code, and rebuilds it."""

    task = "reconstruction"

    hidden: list[Count] = [256]
    """The widths on the way to the code. The way back has them in reverse."""
    code: Count = 16
    """The code's length."""
    convolutional: bool = False
    """For pictures: each hidden layer is a convolution that halves the size, and `code` counts channels."""
    noise: NonNegative = 0
    """The deviation of noise that training adds, and that the net learns to take off."""
    variational: bool = False
    """Keep the codes close to normal noise, so that `singa generate` can draw new samples."""

    def layers(self) -> list[Layer]:
        def layer(name: str, size: int | None, stride: int = 1) -> Layer:
            return (
                Conv(name=name, filters=size, stride=stride, padding=1)
                if self.convolutional
                else Dense(name=name, units=size)
            )

        layers: list[Layer] = [Noise(std=self.noise)] * bool(self.noise)
        for number, size in enumerate(self.hidden):
            layers += [layer(f"encoder.{number}", size, 2), Relu()]
        layers += [
            layer("encoder.code", self.code * (1 + self.variational)),
            *[Variational(name="code")] * self.variational,
        ]
        for number, size in reversed(list(enumerate(self.hidden))):
            layers += [layer(f"decoder.{number}", size), Relu(name=(latest := f"decoder.{number}.relu"))]
            layers += [Upsample(inputs=[latest, f"encoder.{number - 1}" if number else DATA_NAME])] * self.convolutional
        return [*layers, layer("decoder.output", None)]


class GanModel(_OnDigits, type="gan"):
    """A generator and a critic of dense layers (Goodfellow et al., 2014)."""

    generator: list[Count] = [256, 512]
    """The widths of its hidden layers."""
    critic: list[Count] = [512, 256]
    """The same."""
    noise: Count = 64
    """How many normal draws the generator starts from."""
    dropout: BelowOne = 0.3
    """In the critic."""
    batch_norm: bool = True
    """In the generator. It keeps the samples from all becoming one, to which the least-squares loss is prone."""

    def layers(self) -> list[Layer]:
        generator = [
            one
            for units in self.generator
            for one in (Dense(units=units), *[BatchNorm()] * self.batch_norm, LeakyRelu(slope=0.2))
        ]
        critic = [
            one
            for units in self.critic
            for one in (Dense(units=units), LeakyRelu(slope=0.2), Dropout(rate=self.dropout))
        ]
        return [Gan(generator=[*generator, Dense(), Sigmoid()], critic=[*critic, Dense()], noise=self.noise)]


class RbmModel(_OnDigits, type="rbm"):
    """A restricted Boltzmann machine (Hinton, 2002)."""

    units: Count = 1000
    """How many hidden units."""
    steps: Annotated[int, Field(ge=1, le=100)] = 1
    """Of Gibbs sampling, in each step of training."""

    def layers(self) -> list[Layer]:
        return [Rbm(name="rbm", units=self.units, steps=self.steps)]
