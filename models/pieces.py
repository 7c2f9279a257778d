"""Runs of layers that several models share."""

from singa.engine.nn.initializers import Msra
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.convolution import Conv
from singa.engine.nn.layers.normalization import BatchNorm


def conv_norm(names: tuple[str, str], filters: int, kernel: int, stride: int = 1, padded: bool = True) -> list[Layer]:
    """A convolution without bias, then batch norm."""
    padding, start = kernel // 2 if padded else 0, Msra(mode="fan_out")
    return [
        Conv(
            name=names[0], filters=filters, kernel=kernel, stride=stride, padding=padding, bias=False, weight_init=start
        ),
        BatchNorm(name=names[1]),
    ]
