"""Recurrent layers, with PyTorch's tensors: `weight_ih_l0`, `weight_hh_l0`, `bias_ih_l0_reverse` and so on."""

from typing import Literal

from singa.engine.errors import UserError
from singa.engine.graph import maths
from singa.engine.graph.core import Value
from singa.engine.graph.ops.recurrence import GATES, Cell, Recurrence, recur
from singa.engine.nn.initializers import FanIn, Initializer
from singa.engine.nn.layers.base import Layer, as_sequence
from singa.engine.nn.layers.convolution import project
from singa.engine.nn.layers.dropout import dropped
from singa.engine.nn.layers.scope import Scope
from singa.engine.parts import BelowOne, Count, Depth


class _Recurrent(Layer):
    units: Count
    """The length of the state."""
    layers: Depth = 1
    """How many are stacked."""
    bidirectional: bool = False
    """Also read from the end, and put the two states side by side."""
    dropout: BelowOne = 0
    """The share that is zeroed between stacked layers."""
    bias: bool = True
    """Add learned values to the gates."""
    weight_init: Initializer = FanIn()
    """How the weights start. Their fan-in counts as `units`."""

    @property
    def cell(self) -> Cell:
        raise NotImplementedError

    def build(self, scope: Scope, source: Value) -> Value:
        if self.bidirectional and scope.sequences.is_causal:
            raise UserError("a language model cannot be bidirectional, as it would see the answer.")
        if self.dropout and self.layers == 1:
            raise UserError("`dropout` acts between stacked layers, and there is one. Put a dropout layer after it.")
        steps, lengths = as_sequence(source), None if scope.sequences.is_causal else scope.sequences.lengths.get(source)
        for place in range(self.layers):
            steps = dropped(scope, steps, self.dropout if place else 0, f".{place}")
            ways = [
                self._one_way(scope, steps, lengths, place, reverse)
                for reverse in (False, True)[: 1 + self.bidirectional]
            ]
            steps = maths.concatenate(ways) if self.bidirectional else ways[0]
        return steps

    def _one_way(self, scope: Scope, steps: Value, lengths: Value | None, place: int, reverse: bool) -> Value:
        ending, gates = f"_l{place}" + "_reverse" * reverse, GATES[self.cell] * self.units
        fans, sides = (self.units, gates), {"ih": steps.channels, "hh": self.units}
        given, own = (
            scope.parameter(f"weight_{side}{ending}", (gates, width), self.weight_init, fans=fans, filter_groups=1)
            for side, width in sides.items()
        )
        given_bias, own_bias = (
            scope.parameter(f"bias_{side}{ending}", (gates,), FanIn(), fans=fans) if self.bias else None
            for side in sides
        )
        memory, names = scope.sequences.memory, [f"{scope.name}.{part}{ending}" for part in ("state", "memory")]
        starts = [memory.recall(name, (steps.shape[0], self.units)) for name in names] if memory else []
        op = Recurrence(self.cell, reverse)
        states, notes = recur(op, project(given, given_bias, steps), own, own_bias, lengths, *starts)
        if memory:
            memory.keep(names[0], states[:, -1])
            memory.keep(names[1], notes[:, -1, -self.units :])
        return states


class Rnn(_Recurrent, type="rnn"):
    """Elman's: h ← activation(W·x + U·h). It gives the state at each step."""

    activation: Literal["tanh", "relu"] = "tanh"
    """What bends the state."""

    @property
    def cell(self) -> Cell:
        return self.activation


class Lstm(_Recurrent, type="lstm"):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997). It gives the state at each step."""

    @property
    def cell(self) -> Cell:
        return "lstm"


class Gru(_Recurrent, type="gru"):
    """Gated recurrent units (Cho et al., 2014), in PyTorch's form. It gives the state at each step."""

    @property
    def cell(self) -> Cell:
        return "gru"
