"""A recurrent cell over all the steps of a sequence, in PyTorch's order of gates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from singa.engine.graph import maths
from singa.engine.graph.composite import Composite
from singa.engine.graph.core import Graph, Node, Slots, Value, active_graph
from singa.engine.graph.ops.convolution import ConvolutionGradient, convolution, transposed_convolution
from singa.engine.graph.ops.elementwise import zeros
from singa.engine.graph.ops.window import Window

Cell = Literal["tanh", "relu", "gru", "lstm"]
GATES: dict[Cell, int] = {"tanh": 1, "relu": 1, "gru": 3, "lstm": 4}
NOTES: dict[Cell, int] = {"tanh": 1, "relu": 1, "gru": 4, "lstm": 5}
"""How many vectors a step leaves for its gradient: the gates, and a GRU's recurrent term or an LSTM's memory."""


@dataclass(frozen=True)
class _OverSteps(Composite):
    cell: Cell
    reverse: bool

    def order(self, steps: int) -> range:
        return range(steps)[:: -1 if self.reverse else 1]

    def flops(self, node: Node) -> int:
        return 2 * node.input(0).rows * node.input(1).size


def _parts(value: Value, units: int) -> list[Value]:
    return [value[:, start : start + units] for start in range(0, value.channels, units)]


def _stacked(by_step: dict[int, Value]) -> Value:
    rows = maths.concatenate([by_step[step] for step in sorted(by_step)])
    return rows.reshape(rows.shape[0], len(by_step), -1)


def _inside(value: Value, lengths: Value | None, step: int) -> Value:
    return value if lengths is None else maths.where(lengths > step, value, 0)


@dataclass(frozen=True)
class Recurrence(_OverSteps):
    """(terms, filter, bias?, lengths?, state?, memory?) -> (y, notes).

    `terms` (N, T, gates · units) are the input's, and the filter and the bias make the state's. State and memory are 0
    from each sample's length on. They start as given, which is only for inference, or at 0.
    """

    def decompose(
        self,
        terms: Value,
        filters: Value,
        bias: Value | None,
        lengths: Value | None,
        state: Value | None,
        memory: Value | None,
    ) -> tuple[Value, Value]:
        units, states, notes = filters.channels, {}, {}
        start = zeros(active_graph(), Value((terms.shape[0], units)))
        state, memory = state or start, memory or start
        for step in self.order(terms.shape[1]):
            given, own = terms[:, step], convolution(active_graph(), state, filters, bias, Window())
            if self.cell == "lstm":
                parts = _parts(given + own, units)
                entry, keep, new, out = (maths.tanh(one) if one is parts[2] else maths.sigmoid(one) for one in parts)
                memory = _inside(keep * memory + entry * new, lengths, step)
                state, noted = out * maths.tanh(memory), [entry, keep, new, out, memory]
            elif self.cell == "gru":
                reset, keep = map(maths.sigmoid, _parts((given + own)[:, : 2 * units], units))
                new = maths.tanh(given[:, 2 * units :] + reset * own[:, 2 * units :])
                state = _inside(new + keep * (state - new), lengths, step)
                noted = [reset, keep, new, own[:, 2 * units :]]
            else:
                new = maths.tanh(given + own) if self.cell == "tanh" else maths.maximum(given + own, 0)
                state, noted = _inside(new, lengths, step), [new]
            states[step], notes[step] = state, maths.concatenate(noted)
        return _stacked(states), _stacked(notes)

    def gradient(self, graph: Graph, node: Node, gradient: Value, wanted: Sequence[bool]) -> Slots:
        terms, filters, (states, notes) = node.input(0), node.input(1), node.writes
        given, own = terms.like(), terms.like() if self.cell == "gru" else None
        op = RecurrenceGradient(self.cell, self.reverse)
        graph.add(op, [gradient, filters, node.inputs[3], states, notes], [given, own])
        before = zeros(graph, Value((states.shape[0], 1, states.channels), states.dtype))
        if states.shape[1] > 1:
            before = maths.concatenate([states[:, 1:], before] if self.reverse else [before, states[:, :-1]], 1)
        results = [
            value.like() if value and want else None for value, want in zip(node.inputs[1:3], wanted[1:3], strict=True)
        ]
        rows = [value.reshape(-1, value.channels) for value in (own or given, before)]
        graph.add(ConvolutionGradient(Window()), [*rows, filters], [None, *results])
        return [given, *results, None, None, None]


@dataclass(frozen=True)
class RecurrenceGradient(_OverSteps):
    """(dy, filter, lengths?, y, notes) -> (dterms, the gradient of the state's terms?). Only a GRU's two differ."""

    def decompose(
        self, gradient: Value, filters: Value, lengths: Value | None, states: Value, notes: Value
    ) -> tuple[Value, Value]:
        units, order, of_given, of_own = filters.channels, self.order(gradient.shape[1]), {}, {}
        of_state = of_memory = start = zeros(active_graph(), Value((gradient.shape[0], units)))
        for place, step in reversed(list(enumerate(order))):
            dh, noted = _inside(gradient[:, step] + of_state, lengths, step), _parts(notes[:, step], units)
            of_state = start
            if self.cell == "lstm":
                (entry, keep, new, out, memory), shown = noted, maths.tanh(noted[4])
                before = notes[:, order[place - 1], 4 * units :] if place else start
                dc = _inside(of_memory + dh * out * (1 - shown**2), lengths, step)
                given = [dc * new * entry * (1 - entry), dc * before * keep * (1 - keep), dc * entry * (1 - new**2)]
                own = given = [*given, dh * maths.tanh(memory) * out * (1 - out)]
                of_memory = dc * keep
            elif self.cell == "gru":
                (reset, keep, new, term), before = noted, states[:, order[place - 1]] if place else start
                dn = dh * (1 - keep) * (1 - new**2)
                gates = [dn * term * reset * (1 - reset), dh * (before - new) * keep * (1 - keep)]
                given, own, of_state = [*gates, dn], [*gates, dn * reset], dh * keep
            else:
                own = given = [dh * (1 - noted[0] ** 2 if self.cell == "tanh" else noted[0] > 0)]
            of_given[step] = maths.concatenate(given)
            of_own[step] = of_given[step] if own is given else maths.concatenate(own)
            of_state += transposed_convolution(active_graph(), of_own[step], filters, Window(), start.like())
        return _stacked(of_given), _stacked(of_own)


def recur(op: Recurrence, terms: Value, filters: Value, *optional: Value | None) -> tuple[Value, Value]:
    """Each step's state, and its notes."""
    outputs = [Value((*terms.shape[:2], count * filters.channels), terms.dtype) for count in (1, NOTES[op.cell])]
    node = active_graph().add(op, [terms, filters, *(*optional, None, None, None, None)[:4]], outputs)
    return node.output(0), node.output(1)
