"""Pooling layers."""

from singa.engine.errors import UserError
from singa.engine.graph.core import Value
from singa.engine.graph.ops.pooling import AveragePool, max_pool
from singa.engine.graph.ops.window import Window
from singa.engine.nn.layers.base import Layer, Margins, Sides, pair, require_pictures
from singa.engine.nn.layers.scope import Scope


class _Pool(Layer):
    kernel: Sides = 2
    """The side, or [height, width]."""
    stride: Sides | None = None
    """The step between windows. The default is the kernel."""
    padding: Margins = 0
    """Added on each side. It must be less than the kernel."""
    ceil_mode: bool = False
    """The output is (input + 2·padding − kernel) / stride + 1. This rounds it up instead of down, less a last
    window that would start past the input."""

    def geometry(self, source: Value) -> tuple[Window, Value]:
        require_pictures(source)
        kernel, padding = pair(self.kernel), pair(self.padding)
        if padding[0] >= kernel[0] or padding[1] >= kernel[1]:
            raise UserError(f"a padding of {padding} would leave a {kernel} window with nothing to pool.")
        window = Window(kernel, pair(self.stride or self.kernel), padding, padding)
        return window, window.output(source, source.channels, self.ceil_mode)


class MaxPool(_Pool, type="max_pool"):
    """The largest value in each window."""

    def build(self, scope: Scope, source: Value) -> Value:
        return max_pool(scope.graph, source, *self.geometry(source))


class AvgPool(_Pool, type="avg_pool"):
    """The mean of each window."""

    count_padding: bool = True
    """Count the padding in the divisor, as PyTorch does. SINGA 3 does not."""

    def build(self, scope: Scope, source: Value) -> Value:
        window, result = self.geometry(source)
        return scope.graph.add(AveragePool(window, self.count_padding), [source], [result]).output()


def _whole_picture(source: Value) -> tuple[Window, Value]:
    require_pictures(source)
    batch, height, width, channels = source.nhwc
    return Window((height, width)), Value((batch, channels), source.dtype)


class GlobalMaxPool(Layer, type="global_max_pool"):
    """Each channel's largest value, as a vector."""

    def build(self, scope: Scope, source: Value) -> Value:
        return max_pool(scope.graph, source, *_whole_picture(source))


class GlobalAvgPool(Layer, type="global_avg_pool"):
    """Each channel's mean, as a vector."""

    def build(self, scope: Scope, source: Value) -> Value:
        window, result = _whole_picture(source)
        return scope.graph.add(AveragePool(window, False), [source], [result]).output()
