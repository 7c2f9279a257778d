"""Convolutions of grey and colour pictures. Tensor cores take a filter's taps one at a time, each with dozens of
channels, so nearly all their work would be on padding. Laying neighbouring pixels side by side fills the channels."""

from dataclasses import replace

from singa.engine.devices.gpu.layout import MOST_ELEMENTS, stored_size
from singa.engine.devices.gpu.ops import Unfold
from singa.engine.graph.core import Graph, Node, Value
from singa.engine.graph.ops.convolution import Convolution, ConvolutionGradient
from singa.engine.graph.ops.elementwise import Repack
from singa.engine.graph.ops.window import Window

MOST_THIN_CHANNELS = 4
MOST_UNFOLDED_CHANNELS = 32
"""More would cost more in passes over memory than it saves."""


def _split(window: Window, channels: int) -> tuple[Window, Window] | None:
    """The window to unfold, which is all of it or else one row, and what that leaves to the convolution."""
    if channels > MOST_THIN_CHANNELS or window.kernel[1] == 1 or window.kernel[1] * channels > MOST_UNFOLDED_CHANNELS:
        return None
    if window.area * channels <= MOST_UNFOLDED_CHANNELS:
        return window, Window()
    given, neutral = vars(window), vars(Window())
    across = {name: (neutral[name][0], given[name][1]) for name in given}
    down = {name: (given[name][0], neutral[name][1]) for name in given}
    return Window(**across), Window(**down)


def unfold_thin_inputs(graph: Graph) -> Graph:
    nodes: list[Node] = []
    unfolded: dict[tuple[Value | None, Value | None, Window], Node] = {}
    for node in graph.nodes:
        op = node.op
        if isinstance(op, Convolution) and (replacement := _forward(op, node)):
            unfolded[node.input(0), node.input(1), op.window] = replacement[-1]
            nodes += replacement
        elif isinstance(op, ConvolutionGradient) and node.outputs[0] is None and node.outputs[1] is not None:
            forward = unfolded.get((node.inputs[1], node.inputs[2], op.window))
            nodes += [node] if forward is None else _backward(node, forward)
        else:
            nodes.append(node)
    return graph.with_nodes(nodes)


def _forward(op: Convolution, node: Node) -> list[Node]:
    source, filters = node.input(0), node.input(1)
    windows = _split(op.window, source.channels)
    if windows is None or filters.filter_groups > 1:
        return []
    folded, rest = windows
    patches = folded.output(source, folded.area * source.channels)
    if stored_size(patches) > MOST_ELEMENTS:
        return []
    flattened = Value((filters.shape[0], *rest.kernel, patches.channels), filters.dtype, filter_groups=1)
    return [
        Node(Repack(), (filters,), (flattened,), node.label),
        Node(Unfold(folded), (source,), (patches,), node.label),
        replace(node, op=replace(op, window=rest), inputs=(patches, flattened, node.inputs[2])),
    ]


def _backward(node: Node, forward: Node) -> list[Node]:
    assert isinstance(forward.op, Convolution)
    gradient, inputs = forward.input(1).like(), (node.input(0), *forward.inputs[:2])
    return [
        Node(ConvolutionGradient(forward.op.window), inputs, (None, gradient, node.outputs[2]), node.label),
        Node(Repack(), (gradient,), (node.output(1),), node.label),
    ]
