"""The orders in which filters and activations are stored."""

from typing import NamedTuple

from singa.engine.devices.cpu.calls import Call
from singa.engine.graph.core import ITEM_BYTES, Value

FILTER_SLACK_BYTES = 64
"""A filter's last row is read in whole vectors. What they find past its end is never used."""


class Layout(NamedTuple):
    """Each of the matrices is cut into bands of rows, and each band is stored transposed.

    Nothing is padded, so an element-wise formula or a sum need not know the order.
    """

    matrices: int
    rows: int
    columns: int
    band: int


def is_depthwise(filters: Value) -> bool:
    return filters.filter_groups == filters.shape[0] > 1 and filters.channels == 1


def filter_layout(value: Value, panel_width: int) -> Layout | None:
    """Against row-major order, which is how anything but a filter is stored."""
    if not value.filter_groups:
        return None
    outputs, patch = value.shape[0], value.size // value.shape[0]
    if is_depthwise(value):
        return Layout(1, outputs, patch, outputs)
    return Layout(value.filter_groups, outputs // value.filter_groups, patch, panel_width)


def activation_layout(value: Value) -> Layout | None:
    """Against (N, C, H, W) order."""
    batch, height, width, channels = value.nhwc
    return Layout(batch, channels, height * width, channels) if min(channels, height * width) > 1 else None


def reorder(source: Value, before: Layout | None, result: Value, after: Layout | None) -> Call:
    item_bytes = ITEM_BYTES[source.dtype]
    if before == after:
        return Call("copy", [source, result, 1, source.size * item_bytes, 0, 0])
    return Call("reorder", [source, result, item_bytes, before, after])
