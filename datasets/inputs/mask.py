"""Masks, which are cropped and mirrored with their pictures, and which only the loss reads."""

from typing import Self

import numpy as np

from singa.datasets.examples import InputColumn
from singa.datasets.inputs.picture import Picture
from singa.engine.arrays import Array
from singa.engine.graph.core import DataType, Graph, Value
from singa.engine.graph.ops.feeding import Border

MASK = "(mask)"


class Mask(Picture, type="mask"):
    """One byte a pixel: its class from 1, or 0 where it does not count. So padding and cutouts do not."""

    classes: int = 2

    @classmethod
    def suits(cls, column: InputColumn) -> bool:
        return False

    @classmethod
    def beside(cls, stored: tuple[int, int], seen: tuple[int, int], classes: int) -> Self:
        shapes = {"stored_shape": (*stored, 1), "sample_shape": (*seen, 1)}
        return cls.model_validate(
            dict(name=MASK, stored_type="uint8", divisor=1, mean=[0], std=[1], classes=classes, **shapes)
        )

    def enter(self, graph: Graph, store: Value, placements: Value, border: Border, dtype: DataType) -> Value:
        return super().enter(graph, store, placements, border, "float32")

    def example(self, count: int) -> Array:
        return np.asarray(super().example(count) % self.classes + 1)
