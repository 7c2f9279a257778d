"""Taking a batch from the store, and rows from and to the tables."""

from dataclasses import dataclass

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.reference.registry import kernel
from singa.engine.graph.core import Node
from singa.engine.graph.ops.feeding import Blend, Border, Fetch, Gather, Mixture, Placement, Store


@dataclass(frozen=True)
class Row:
    """A result that fills one row of its output and leaves the rest."""

    index: int
    content: Array


@kernel(Fetch)
def _fetch(op: Fetch, node: Node, cursor: Array, *tables: Array) -> list[Array]:
    return [table[cursor[0]] for table in tables]


@kernel(Store)
def _record(op: Store, node: Node, cursor: Array, *rows: Array) -> list[Array | Row]:
    return [cursor + 1, *(Row(int(cursor[0]), row) for row in rows)]


def _inside(coordinates: Array, size: int, border: Border) -> Array:
    """The pixels that stand in for coordinates outside the picture."""
    if border in ("zeros", "edge") or size == 1:
        return np.clip(coordinates, 0, size - 1)
    period = 2 * size - 2 if border == "reflect" else 2 * size
    folded = coordinates % period
    return np.where(folded < size, folded, period - folded - (border == "symmetric"))


def _box(shape: tuple[int, int, int, int], edges: Array) -> Array:
    """Which pixels lie within each sample's (top, bottom, left, right)."""
    top, bottom, left, right = edges.T[:, :, None, None, None]
    rows, columns = np.arange(shape[1])[:, None, None], np.arange(shape[2])[:, None]
    within: Array = (top <= rows) & (rows < bottom) & (left <= columns) & (columns < right)
    return within


def gather(store: Array, placements: Array, shape: tuple[int, int, int, int], border: Border) -> Array:
    """The raw pixels that the placements pick from a store of (N, H, W, C)."""
    column = placements.T[:, :, None, None]
    rows = column[Placement.TOP] + column[Placement.ROW_STEP] * np.arange(shape[1])[:, None]
    columns = column[Placement.LEFT] + column[Placement.COLUMN_STEP] * np.arange(shape[2])
    real_rows, real_columns = _inside(rows, store.shape[1], border), _inside(columns, store.shape[2], border)
    pixels: Array = store[column[Placement.INDEX], real_rows, real_columns]
    if border == "zeros":
        pixels[(rows != real_rows) | (columns != real_columns)] = 0
    return pixels


@kernel(Gather)
def _gather(op: Gather, node: Node, store: Array, placements: Array, scale: Array, shift: Array) -> list[Array]:
    shape = node.output().nhwc
    pixels = gather(store.reshape(node.input(0).nhwc), placements, shape, op.border)
    return [np.where(_box(shape, placements[:, Placement.CUT_TOP :]), 0, pixels * scale + shift)]


@kernel(Blend)
def _blend(op: Blend, node: Node, batch: Array, partners: Array, mixtures: Array) -> list[Array]:
    shape = node.output().nhwc
    batch, partners = batch.reshape(shape), partners.reshape(shape)
    shares = mixtures[:, Mixture.SHARE, None, None, None] * _box(shape, mixtures[:, Mixture.TOP :])
    return [batch + shares * (partners - batch)]
