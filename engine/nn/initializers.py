"""How weights start."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.parts import Count, NonNegative, Part, Positive


@dataclass(frozen=True)
class Blank:
    """A tensor that awaits its values."""

    shape: Shape
    """In PyTorch's layout: (outputs, inputs), (filters, channels, height, width), or a vector."""
    fan_in: int
    fan_out: int
    """The fans are the layer's, for its bias too."""
    random: np.random.Generator
    inputs: Callable[[int], Array]
    """Gives up to that many normalised training samples, as (N, H, W, C) or (N, C)."""
    groups: int = 1
    """A grouped convolution's filters come in this many equal runs, each with channels of its own."""

    def uniform(self, low: float, high: float) -> Array:
        return self.random.random(self.shape, np.float32) * np.float32(high - low) + np.float32(low)

    def normal(self, std: float) -> Array:
        return self.random.standard_normal(self.shape, np.float32) * np.float32(std)


class Initializer(Part, kind="initializer"):
    """A rule for a tensor's first values."""

    def check(self, shape: Shape, reads_data: bool) -> None:
        """Raises `UserError` if the rule does not suit the tensor.

        `reads_data` is true for a filter that multiplies unbroken patches of the data, with all their channels.
        """

    def fill(self, blank: Blank) -> Array:
        raise NotImplementedError


class FanIn(Initializer, type="fan_in"):
    """Uniform within ±1 / sqrt(fan-in): PyTorch's default for weights and biases."""

    def fill(self, blank: Blank) -> Array:
        return blank.uniform(-(blank.fan_in**-0.5), blank.fan_in**-0.5)


class Constant(Initializer, type="constant"):
    """One value everywhere."""

    value: float = 0
    """The value."""

    def fill(self, blank: Blank) -> Array:
        return np.full(blank.shape, self.value, np.float32)


class Uniform(Initializer, type="uniform"):
    """Uniform between two bounds."""

    low: float = 0
    """The lower bound."""
    high: float = 1
    """The upper bound."""

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"`low` ({self.low:g}) is above `high` ({self.high:g}).")
        return self

    def fill(self, blank: Blank) -> Array:
        return blank.uniform(self.low, self.high)


class Gaussian(Initializer, type="gaussian"):
    """A normal distribution."""

    mean: float = 0
    """Its mean."""
    std: NonNegative = 1
    """Its standard deviation."""

    def fill(self, blank: Blank) -> Array:
        return blank.normal(self.std) + np.float32(self.mean)


class _ScaledByFans(Initializer):
    distribution: Literal["uniform", "normal"] = "normal"
    """Both have the same variance. The normal form is not truncated."""
    gain: Positive = 1
    """Multiplies the values."""

    def variance(self, blank: Blank) -> float:
        raise NotImplementedError

    def fill(self, blank: Blank) -> Array:
        std = self.gain * math.sqrt(self.variance(blank))
        return blank.normal(std) if self.distribution == "normal" else blank.uniform(-(3**0.5) * std, 3**0.5 * std)


class Xavier(_ScaledByFans, type="xavier"):
    """Glorot and Bengio's: variance 2 / (fan-in + fan-out)."""

    distribution: Literal["uniform", "normal"] = "uniform"
    """Both have the same variance. The normal form is not truncated."""

    def variance(self, blank: Blank) -> float:
        return 2 / (blank.fan_in + blank.fan_out)


class Msra(_ScaledByFans, type="msra"):
    """He's (Kaiming's): variance 2 / fan."""

    mode: Literal["fan_in", "fan_out"] = "fan_in"
    """Which fan to divide by."""

    def variance(self, blank: Blank) -> float:
        return 2 / (blank.fan_in if self.mode == "fan_in" else blank.fan_out)


class LeCun(_ScaledByFans, type="lecun"):
    """LeCun's: variance 1 / fan-in."""

    def variance(self, blank: Blank) -> float:
        return 1 / blank.fan_in


class _ForMatrices(Initializer):
    def check(self, shape: Shape, reads_data: bool) -> None:
        if len(shape) < 2:
            raise UserError(f"the {self.type_name} initializer needs a matrix or a filter, not a vector.")


class Orthogonal(_ForMatrices, type="orthogonal"):
    """Orthonormal rows, or columns if there are fewer of those. A filter has a row for each output channel."""

    gain: Positive = 1
    """Multiplies the values."""

    def fill(self, blank: Blank) -> Array:
        matrix = blank.normal(1).reshape(blank.shape[0], -1)
        is_wide = matrix.shape[0] < matrix.shape[1]
        basis, triangle = np.linalg.qr(matrix.T if is_wide else matrix)
        # Without this, the factorisation's choice of signs would bias the distribution.
        basis *= np.where(np.diag(triangle) < 0, -self.gain, self.gain)
        return (basis.T if is_wide else basis).reshape(blank.shape)


class Identity(_ForMatrices, type="identity"):
    """Output i of each group copies its input i: an identity matrix, or filters that are 1 at their centre."""

    rest: Initializer = Constant()
    """For the outputs that are left when the inputs run out."""

    def check(self, shape: Shape, reads_data: bool) -> None:
        super().check(shape, reads_data)
        self.rest.check(shape, reads_data)

    def fill(self, blank: Blank) -> Array:
        values, group_size = self.rest.fill(blank), blank.shape[0] // blank.groups
        copied = np.flatnonzero(np.arange(blank.shape[0]) % group_size < blank.shape[1])
        values[copied] = 0
        centres = values if values.ndim == 2 else values[:, :, blank.shape[2] // 2, blank.shape[3] // 2]
        centres[copied, copied % group_size] = 1
        return values


class Sparse(_ForMatrices, type="sparse"):
    """Martens's: each output has a fixed number of normal weights, in distinct places, and zeros elsewhere."""

    non_zeros: Count = 15
    """How many in each row."""
    std: Positive = 0.01
    """Their standard deviation."""

    def check(self, shape: Shape, reads_data: bool) -> None:
        super().check(shape, reads_data)
        if self.non_zeros > math.prod(shape[1:]):
            raise UserError(f"a row has {math.prod(shape[1:])} weights, too few for {self.non_zeros} non-zeros.")

    def fill(self, blank: Blank) -> Array:
        kept = np.tile(np.arange(blank.fan_in) < self.non_zeros, (blank.shape[0], 1))
        return np.where(blank.random.permuted(kept, axis=1).reshape(blank.shape), blank.normal(self.std), 0)


class Whitening(Initializer, type="whitening"):
    """Filters that decorrelate the data's patches, for a net's first convolution.

    With P = channels × kernel area, it needs P filters, or 2P, of which the second half are the first's negatives.
    """

    samples: Count = 5000
    """How many training pictures the patches come from."""
    epsilon: Positive = 5e-4
    """Added to each eigenvalue."""

    def check(self, shape: Shape, reads_data: bool) -> None:
        size = math.prod(shape[1:])
        if len(shape) != 4 or not reads_data:
            raise UserError(
                "the whitening initializer suits only a convolution that reads the data itself, "
                "with no groups or dilation, and a kernel no larger than the pictures."
            )
        if shape[0] not in (size, 2 * size):
            raise UserError(f"whitening these patches takes {size} or {2 * size} filters, not {shape[0]}.")

    def fill(self, blank: Blank) -> Array:
        pictures, size = blank.inputs(self.samples), math.prod(blank.shape[1:])
        windows = np.lib.stride_tricks.sliding_window_view(pictures, blank.shape[2:], axis=(1, 2))
        # With a column for each patch, NumPy copies whole rows of a picture, not the few values of a window's row.
        by_tap, products = windows.transpose(3, 4, 5, 0, 1, 2), np.zeros((size, size))
        for start in range(0, len(pictures), 64):  # A few pictures at a time stay in cache.
            patches = by_tap[:, :, :, start : start + 64].reshape(size, -1)
            products += patches @ patches.T
        eigenvalues, eigenvectors = np.linalg.eigh(products / math.prod(windows.shape[:3]))
        filters = (eigenvectors / np.sqrt(np.maximum(eigenvalues, 0) + self.epsilon)).T
        return np.concatenate([filters, -filters])[: blank.shape[0]].reshape(blank.shape)
