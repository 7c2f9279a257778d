"""Ops at the two ends of a step. The host fills tables with a row for each of many steps, and reads the
results later, so no step waits for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from singa.engine.graph.core import Node, Op

Border = Literal["zeros", "reflect", "symmetric", "edge"]
"""What lies outside a picture: raw zeros; its mirror image without or with the edge pixel; the edge pixel.
Mirroring repeats as far as needed, as in `numpy.pad`."""


@dataclass(frozen=True)
class Fetch(Op):
    """(cursor, tables...) -> (rows...): the row of each table that the int32 (1,) cursor points at.

    Tables are float32 or int32.
    """


@dataclass(frozen=True)
class Store(Op):
    """(cursor, rows...) -> (cursor, tables...): stores each float32 row at the cursor, then adds 1 to it."""


class Placement(IntEnum):
    """The int32 columns that say how one sample is taken from the store.

    Pixel (y, x) comes from (TOP + y·ROW_STEP, LEFT + x·COLUMN_STEP) of picture INDEX; steps are 1 or −1.
    Pixels with CUT_TOP ≤ y < CUT_BOTTOM and CUT_LEFT ≤ x < CUT_RIGHT are 0 after normalising.
    """

    INDEX = 0
    TOP = 1
    LEFT = 2
    ROW_STEP = 3
    COLUMN_STEP = 4
    CUT_TOP = 5
    CUT_BOTTOM = 6
    CUT_LEFT = 7
    CUT_RIGHT = 8


@dataclass(frozen=True)
class Gather(Op):
    """(store, placements, scale, shift) -> (batch): picks, crops, flips and normalises samples.

    The store is uint8 or float32, and may hold more than 2³¹ elements. `placements` is (N, len(Placement)).
    A value is raw·scale + shift, with float32 (C,) vectors.
    """

    border: Border

    def flops(self, node: Node) -> int:
        return 2 * node.output().size


class Mixture(IntEnum):
    """The float32 columns that say how much of its partner a sample takes, inside which box of pixels."""

    SHARE = 0
    TOP = 1
    BOTTOM = 2
    LEFT = 3
    RIGHT = 4


@dataclass(frozen=True)
class Blend(Op):
    """(batch, partners, mixtures) -> (batch + SHARE·(partners − batch)) inside the box, and batch outside."""

    def overwrites(self, node: Node) -> Iterable[tuple[int, int]]:
        return [(0, 0)]
