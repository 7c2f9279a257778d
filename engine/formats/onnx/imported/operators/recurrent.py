"""RNN, GRU and LSTM. What PyTorch exports runs on the recurrence op, and the rest is unrolled."""

import operator as python
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from singa.engine.errors import UserError
from singa.engine.formats.onnx.imported.call import Call, Results, operator
from singa.engine.formats.onnx.imported.operators.elementwise import FORMULAS
from singa.engine.formats.onnx.imported.operators.indexing import reversed_steps
from singa.engine.formats.onnx.imported.tensor import Tensor, apply, joined, lifted, product
from singa.engine.graph.expression import Term, clamp, where
from singa.engine.graph.ops.elementwise import cast
from singa.engine.graph.ops.recurrence import Cell, Recurrence, recur
from singa.engine.nn.layers.convolution import project

_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_GATE_ORDERS = {"RNN": (0,), "GRU": (1, 0, 2), "LSTM": (0, 2, 3, 1)}
"""Where ONNX has each of our gates."""


class _Way(NamedTuple):
    """One direction's tensors, with their gates in our order."""

    given: Tensor
    own: Tensor
    given_bias: Tensor
    own_bias: Tensor
    state: Tensor
    memory: Tensor
    peepholes: Tensor
    activations: Sequence[str]


@operator("RNN", "GRU", "LSTM", folds=False)
def _recurrence(call: Call) -> Results:
    kind, is_batch_first, direction = call.node.op_type, call.get("layout", 0), call.get("direction", "forward")
    steps = call.tensor() if is_batch_first else call.tensor().transposed((1, 0, 2))
    backwards, usual = (
        {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction],
        _ACTIVATIONS[kind],
    )
    names = [name.decode() for name in call.get("activations", [])] or usual * len(backwards)
    if call.get("input_forget", 0) or not {*names} <= FORMULAS.keys():
        raise UserError("singa lacks its form of gates.")
    starts_at_0 = all(not isinstance(one := call.operand(at, 0), Tensor) and not one.any() for at in (5, 6, 7))
    is_fused = starts_at_0 and names == usual * len(backwards) and not (call.has(4) or call.get("clip"))
    is_fused = (call.get("linear_before_reset", 0) or kind != "GRU") and is_fused
    results = []
    for place, is_backwards in enumerate(backwards):
        way = _way(call, place, steps.shape[0], names[place * len(usual) : (place + 1) * len(usual)])
        results.append((_fused if is_fused else _unrolled)(call, steps, way, is_backwards))
    states, *ends = (
        joined([one.reshaped(*one.shape[:-1], 1, -1) for one in ways], -2) for ways in zip(*results, strict=True)
    )
    if is_batch_first:
        return [states, *ends]
    return [states.transposed((1, 2, 0, 3)), *(one.transposed((1, 0, 2)) for one in ends)]


def _way(call: Call, place: int, batch: int, activations: Sequence[str]) -> _Way:
    order, units = _GATE_ORDERS[call.node.op_type], call.get("hidden_size", call.shape(2)[2])

    def own(position: int, *sizes: int) -> Tensor:
        if not call.has(position):
            return lifted(np.zeros(sizes, np.float32))
        axis = int(position in (5, 6) and call.get("layout", 0))
        return call.tensor(position).sliced(axis, place, place + 1).reshaped(*sizes)

    def reordered(gates: Tensor) -> Tensor:
        return joined([gates.sliced(0, gate * units, (gate + 1) * units) for gate in order], 0)

    count = len(order) * units
    biases = own(3, 2 * count)
    parts = (
        own(1, count, call.shape(0)[2]),
        own(2, count, units),
        biases.sliced(0, 0, count),
        biases.sliced(0, count, 2 * count),
    )
    given, recurrent, given_bias, own_bias = map(reordered, parts)
    return _Way(
        given,
        recurrent,
        given_bias,
        own_bias,
        own(5, batch, units),
        own(6, batch, units),
        own(7, 3, units),
        activations,
    )


def _fused(call: Call, steps: Tensor, way: _Way, is_backwards: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Each step's state, and the last state and memory."""
    (batch, length, _), units, graph = steps.shape, way.own.shape[1], call.scope.graph
    cells: dict[str, Cell] = {"RNN": "tanh", "GRU": "gru", "LSTM": "lstm"}
    given_bias, own_bias = (cast(graph, one.laid(sizes=one.shape), "float32") for one in (way.given_bias, way.own_bias))
    rows = cast(graph, steps.laid(sizes=(-1, *steps.shape[1:])), call.scope.trace.dtype)
    terms = project(call.as_filters(way.given), given_bias, rows)
    states, notes = recur(Recurrence(cells[call.node.op_type], is_backwards), terms, call.as_filters(way.own), own_bias)
    last = 0 if is_backwards else length - 1
    ends = (Tensor.of(value[:, last, -units:], (batch, units)) for value in (states, notes))
    if call.scope.training and call.wants(2):  # The notes pass no gradient on.
        return _unrolled(call, steps, way, is_backwards)
    return Tensor.of(states, (batch, length, units)), next(ends), next(ends)


def _unrolled(call: Call, steps: Tensor, way: _Way, is_backwards: bool) -> tuple[Tensor, Tensor, Tensor]:
    (batch, length, _), limit = steps.shape, call.get("clip")
    lengths = lifted(call.operand(4, np.full(batch, length))).reshaped(batch, 1)
    steps = reversed_steps(steps, lengths) if is_backwards else steps
    terms = apply(python.add, product(steps, way.given.transposed((1, 0))), way.given_bias)
    activations = [
        lambda x, name=name: FORMULAS[name](clamp(x, -limit, limit) if limit else x) for name in way.activations
    ]
    state, memory, states = way.state, way.memory, []
    for step in range(length):
        given = terms.sliced(1, step, step + 1).reshaped(batch, -1)
        is_inside, news = apply(python.gt, lengths, step), _step(call, given, state, memory, way, activations)
        state, memory = (
            apply(where, is_inside, new, old, dtype=new.dtype) for new, old in zip(news, (state, memory), strict=True)
        )
        states.append(apply(where, is_inside, state, 0, dtype=state.dtype).reshaped(batch, 1, -1))
    return reversed_steps(joined(states, 1), lengths) if is_backwards else joined(states, 1), state, memory


def _step(
    call: Call, given: Tensor, state: Tensor, memory: Tensor, way: _Way, activations: Sequence[Callable[..., Term]]
) -> tuple[Tensor, Tensor]:
    units, (gate, *others) = state.shape[1], activations

    def recurrent(source: Tensor) -> Tensor:
        return apply(python.add, product(source, way.own.transposed((1, 0))), way.own_bias)

    def parts(gates: Tensor) -> list[Tensor]:
        return [gates.sliced(1, start, start + units) for start in range(0, gates.shape[1], units)]

    own = recurrent(state)
    sums = parts(apply(python.add, given, own))
    if call.node.op_type == "RNN":
        return apply(gate, sums[0]), memory
    if call.node.op_type == "GRU":
        reset, keep = (apply(gate, one) for one in sums[:2])
        if call.get("linear_before_reset", 0):
            term = apply(python.mul, reset, parts(own)[2])
        else:
            term = parts(recurrent(apply(python.mul, reset, state)))[2]
        new = apply(lambda x, y: others[0](x + y), parts(given)[2], term)
        return apply(lambda fresh, old, share: fresh + share * (old - fresh), new, state, keep), memory

    def opened(total: Tensor, peephole: int, seen: Tensor) -> Tensor:
        return apply(
            lambda x, weight, c: gate(x + weight * c), total, way.peepholes.sliced(0, peephole, peephole + 1), seen
        )

    entry, keep = opened(sums[0], 0, memory), opened(sums[1], 2, memory)
    memory = apply(lambda old, share, x, size: old * share + others[0](x) * size, memory, keep, sums[2], entry)
    return apply(lambda c, share: others[1](c) * share, memory, opened(sums[3], 1, memory)), memory
