"""The geometry that convolution and pooling share."""

from dataclasses import dataclass

from singa.engine.errors import UserError
from singa.engine.graph.core import Value

Pair = tuple[int, int]
"""(rows, columns)."""


@dataclass(frozen=True)
class Window:
    """Output (y, x) covers input (y·stride − before + r·dilation, x·stride − before + s·dilation)."""

    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    before: Pair = (0, 0)
    """Padding above and to the left."""
    after: Pair = (0, 0)
    """Padding below and to the right."""
    dilation: Pair = (1, 1)

    @property
    def area(self) -> int:
        return self.kernel[0] * self.kernel[1]

    def span(self, axis: int) -> int:
        return (self.kernel[axis] - 1) * self.dilation[axis] + 1

    def output(self, source: Value, channels: int, ceil_mode: bool = False) -> Value:
        """The result of sliding over `source`. It keeps the source's rank and type."""
        batch, height, width, _ = source.nhwc
        plane = (self._positions(0, height, ceil_mode), self._positions(1, width, ceil_mode))
        if min(plane) < 1:
            raise UserError(
                f"its {self.span(0)} x {self.span(1)} window does not fit an input of "
                f"{(source.channels, height, width)}: the output would be {(channels, *plane)}. "
                "Use a smaller kernel, more padding, or fewer strides before it."
            )
        return Value((batch, *plane, channels) if len(source.shape) == 4 else (batch, channels), source.dtype)

    def _positions(self, axis: int, size: int, ceil_mode: bool) -> int:
        stride = self.stride[axis]
        room = size + self.before[axis] + self.after[axis] - self.span(axis)
        if not ceil_mode:
            return room // stride + 1
        count = -(-room // stride) + 1
        starts_past_input = (count - 1) * stride >= size + self.before[axis]
        return count - starts_past_input
