"""Formulas, reductions, products and random numbers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.reference.registry import kernel
from singa.engine.graph.core import Node
from singa.engine.graph.expression import Expression, Function, in_order
from singa.engine.graph.ops.dropout import RANDOM_BITS, Random
from singa.engine.graph.ops.elementwise import Elementwise
from singa.engine.graph.ops.product import MatMul
from singa.engine.graph.ops.reduction import Reduce

_FUNCTIONS: dict[Function, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "maximum": lambda first, second: np.where(second > first, second, first),
    "minimum": lambda first, second: np.where(second < first, second, first),
    "greater": lambda first, second: np.greater(first, second).astype(first.dtype),
    "equal": lambda first, second: np.equal(first, second).astype(first.dtype),
    "power": np.power,
    "sin": np.sin,
    "cos": np.cos,
    "atan": np.arctan,
    "floor": np.floor,
    "where": lambda condition, chosen, otherwise: np.where(condition != 0, chosen, otherwise),
    "absolute": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": lambda x: np.vectorize(math.erf, otypes=[x.dtype])(x),
}


def evaluate(formulas: Sequence[Expression], inputs: Sequence[Array]) -> list[Array]:
    dtype = np.result_type(np.float32, *(one for one in inputs if one.dtype.kind == "f"))
    known: dict[Expression, Array] = {}
    for term in in_order(formulas):
        if term.function == "constant":
            known[term] = np.full(1, term.number, dtype if inputs else np.float64)
        elif term.function == "operand":
            source = np.atleast_1d(inputs[term.index]).astype(dtype, copy=False)
            known[term] = source if term.entry is None else source[term.entry : term.entry + 1]
        else:
            known[term] = _FUNCTIONS[term.function](*(known[argument] for argument in term.arguments))
    return [known[formula] for formula in formulas]


@kernel(Elementwise)
def _elementwise(op: Elementwise, node: Node, *inputs: Array) -> list[Array]:
    return [np.broadcast_to(result, node.output().shape or (1,)).copy() for result in evaluate(op.formulas, inputs)]


@kernel(Reduce)
def _reduce(op: Reduce, node: Node, *inputs: Array) -> list[Array]:
    terms, axes = np.broadcast_to(evaluate([op.formula], inputs)[0], op.shape), tuple(range(op.first, op.stop))
    return [np.asarray(terms.sum(axes, np.float64) if op.kind == "sum" else terms.max(axes))]


@kernel(MatMul)
def _matmul(op: MatMul, node: Node, left: Array, right: Array) -> list[Array]:
    return [left.transpose(op.left) @ right.transpose(op.right)]


def philox(counter: Sequence[Array], key: int) -> list[Array]:
    """Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) over four broadcastable arrays of counter words."""
    low_half, shift = np.uint64(0xFFFFFFFF), np.uint64(32)
    words = [word.astype(np.uint64) for word in np.broadcast_arrays(*counter)]
    for turn in range(10):
        first_key = np.uint64((key + turn * 0x9E3779B9) & 0xFFFFFFFF)
        second_key = np.uint64(((key >> 32) + turn * 0xBB67AE85) & 0xFFFFFFFF)
        first, second = words[0] * np.uint64(0xD2511F53), words[2] * np.uint64(0xCD9E8D57)
        words = [
            (second >> shift) ^ words[1] ^ first_key,
            second & low_half,
            (first >> shift) ^ words[3] ^ second_key,
            first & low_half,
        ]
    return words


@kernel(Random)
def _random(op: Random, node: Node, position: Array) -> list[Array]:
    (step, first_sample), count = position, node.output().shape[0]
    length = node.output().size // count
    blocks, samples = np.arange(-(-length // 4)), first_sample + np.arange(count)[:, None]
    words = np.stack(philox([blocks, samples, step, np.zeros(1)], op.key), axis=-1).reshape(count, -1)
    return [(words[:, :length] >> np.uint64(32 - RANDOM_BITS)) * 2.0**-RANDOM_BITS]
