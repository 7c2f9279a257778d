"""Our own convolution: all of OpenCL's, and CUDA's where cuDNN offers no plan. See kernels/convolution.cl."""

from dataclasses import dataclass

from singa.engine.devices.gpu.layout import LANES, columns, divide_up, pitch, stored_size
from singa.engine.devices.gpu.lowering.registry import lowers
from singa.engine.devices.gpu.lowering.sums import column_sums
from singa.engine.devices.gpu.recipe import Argument, Recipe, groups_for, named
from singa.engine.devices.gpu.source import THREADS
from singa.engine.graph.core import Node, Value
from singa.engine.graph.ops.convolution import Convolution, ConvolutionGradient
from singa.engine.graph.ops.window import Window

PIXELS_PER_PART = 1024
"""Of a filter gradient's sums. A part's pixels stay in cache, and its rounding errors stay small."""
MOST_PART_VECTORS = 2**20


@dataclass(frozen=True)
class _Product:
    """The way from one activation's channels to another's, through a filter."""

    window: Window
    filters: Value
    source: Value
    target: Value

    @property
    def group_sizes(self) -> tuple[int, int]:
        groups = self.filters.filter_groups
        return self.source.channels // groups, self.target.channels // groups

    @property
    def span(self) -> int:
        """The most source columns that one target column's groups reach."""
        source_group, target_group = self.group_sizes

        def reach(first: int) -> int:
            last_group = min(first + LANES - 1, self.target.channels - 1) // target_group
            return divide_up((last_group + 1) * source_group, LANES) - first // target_group * source_group // LANES

        return max(map(reach, range(0, self.target.channels, LANES)))

    @property
    def packed_vectors(self) -> int:
        return self.window.area * self.span * LANES * columns(self.target)

    @property
    def macros(self) -> dict[str, object]:
        """Grey and colour pictures get kernels that skip their padding."""
        return {"LIVE": self.source.channels if self.source.channels in (1, 3) else LANES}

    @property
    def arguments(self) -> dict[str, Argument]:
        window, source, target = self.window, self.source, self.target
        return (
            named("source_height source_width height width", source.nhwc[1:3] + target.nhwc[1:3])
            | named("kernel_y kernel_x stride_y stride_x", window.kernel + window.stride)
            | named("before_y before_x dilation_y dilation_x", window.before + window.dilation)
            | named("taps pitch groups", [window.area, pitch(self.filters), self.filters.filter_groups])
            | named("source_group target_group", self.group_sizes)
            | named("source_columns columns span", [columns(source), columns(target), self.span])
        )


def _convolve(recipe: Recipe, product: _Product, backward: bool, bias: Value | None = None, relu: bool = False) -> None:
    count, target = product.packed_vectors, product.target
    packed = recipe.reserve(Value((count, LANES)))
    shared = product.arguments | named("packed backward", [packed, backward])
    recipe.call(
        "convolution.pack_filter", groups_for(count), shared | named("weights vectors", [product.filters, count])
    )
    samples, height, width, _ = target.nhwc
    tiles = divide_up(samples, LANES) * height * width * columns(target)
    arguments = named("source bias target tiles samples relu", [product.source, bias, target, tiles, samples, relu])
    recipe.call("convolution.convolve", groups_for(tiles), shared | arguments, product.macros)


def data_gradient(recipe: Recipe, window: Window, gradient: Value, filters: Value, result: Value) -> None:
    _convolve(recipe, _Product(window, filters, gradient, result), backward=True)


def filter_gradient(recipe: Recipe, window: Window, gradient: Value, source: Value, result: Value) -> None:
    product = _Product(window, result, source, gradient)
    part_tiles, lines = product.packed_vectors // LANES, gradient.rows // gradient.nhwc[2]
    wanted = max(recipe.hardware.resident_groups * THREADS // part_tiles, gradient.rows // PIXELS_PER_PART)
    part_lines = divide_up(lines, max(1, min(wanted, MOST_PART_VECTORS // product.packed_vectors, gradient.rows // 64)))
    part_count = divide_up(lines, part_lines)
    shared = product.arguments | {"parts": recipe.reserve(Value((part_count * product.packed_vectors, LANES)))}
    tiles, count = part_count * part_tiles, stored_size(result) // LANES
    arguments = named("x dy tiles lines part_lines", [source, gradient, tiles, lines, part_lines])
    recipe.call("convolution.filter_sums", groups_for(tiles), shared | arguments, product.macros)
    arguments = named("weights count part_count", [result, count, part_count])
    recipe.call("convolution.unpack_filter", groups_for(count), shared | arguments)


@lowers(Convolution)
def lower_convolution(op: Convolution, node: Node, recipe: Recipe) -> None:
    _convolve(recipe, _Product(op.window, node.input(1), node.input(0), node.output()), False, node.inputs[2], op.relu)


@lowers(ConvolutionGradient)
def _convolution_gradient(op: ConvolutionGradient, node: Node, recipe: Recipe) -> None:
    gradient = node.input(0)
    if node.outputs[0] is not None:
        data_gradient(recipe, op.window, gradient, node.input(2), node.output(0))
    if node.outputs[1] is not None:
        filter_gradient(recipe, op.window, gradient, node.input(1), node.output(1))
    if node.outputs[2] is not None:
        column_sums(recipe, gradient, node.output(2))
