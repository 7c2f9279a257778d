"""Nets for tables."""

from typing import Annotated, ClassVar

from pydantic import Field

from singa.engine.nn.layers.activations import Relu
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.dropout import Dropout
from singa.engine.nn.layers.tables import ColumnEmbedding, MemberDense, MemberMean
from singa.engine.nn.net import Model
from singa.engine.parts import BelowOne, Count, Whole

Members = Annotated[int, Field(ge=1, le=256)]


class _ForTables(Model):
    usual_input, usual_classes, usual_batch = (32,), 2, 256
    usual_updater: ClassVar = {"type": "adamw", "learning_rate": 0.01}

    number_units: Whole = 4
    """The length of each number's embedding. 0 spares the time where there are hundreds."""


class RealMlp(_ForTables, type="realmlp"):
    """After RealMLP (Holzmüller et al., 2024): robust scaling, embeddings and a learned scale, before a plain net.

    A number's embedding has bins beside the published cosines, and the activation is ReLU.
    """

    ensemble: Members = 3
    """How many such nets train side by side. Their outputs are averaged."""
    hidden: list[Count] = [256, 256, 256]
    """The width of each hidden layer."""
    dropout: BelowOne = 0.1
    """After each hidden layer."""

    def layers(self) -> list[Layer]:
        layers: list[Layer] = [
            ColumnEmbedding(name="embedding", ensemble=self.ensemble, waves=16, number_units=self.number_units)
        ]
        for number, units in enumerate(self.hidden, 1):
            layers += [MemberDense(name=f"linear{number}", units=units), Relu(), Dropout(rate=self.dropout)]
        return [*layers, MemberDense(name="head"), MemberMean()]


class TabM(_ForTables, type="tabm"):
    """TabM (Gorishniy et al., 2025): members that share each hidden matrix, on the same embeddings as `realmlp`."""

    ensemble: Members = 8
    """Each has its own scales, biases and head. Their outputs are averaged."""
    hidden: list[Count] = [256, 256]
    """The width of each hidden layer."""
    dropout: BelowOne = 0.1
    """After each hidden layer."""

    def layers(self) -> list[Layer]:
        layers: list[Layer] = [
            ColumnEmbedding(name="embedding", ensemble=self.ensemble, waves=16, number_units=self.number_units)
        ]
        for number, units in enumerate(self.hidden, 1):
            dense = MemberDense(name=f"linear{number}", units=units, shared=True, scatter=number == 1)
            layers += [dense, Relu(), Dropout(rate=self.dropout)]
        return [*layers, MemberDense(name="head"), MemberMean()]
