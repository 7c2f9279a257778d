"""Matrix products."""

import math
import operator as python
import string
from collections import Counter

import numpy as np

from singa.engine.errors import UserError
from singa.engine.formats.onnx.imported.call import Call, operator
from singa.engine.formats.onnx.imported.program import LINEAR
from singa.engine.formats.onnx.imported.tensor import Operand, Tensor, apply, lifted, product, taken
from singa.engine.graph.ops.elementwise import cast
from singa.engine.nn.layers.convolution import project


@operator("MatMul")
def _matmul(call: Call) -> Tensor:
    return product(call.tensor(0), call.tensor(1))


@operator(LINEAR, folds=False)
def _linear(call: Call) -> Tensor:
    source, (outputs, inputs), scope = call.tensor(), call.shape(1), call.scope
    if source.shape[-1:] != (inputs,):
        raise UserError(f"its weight takes {inputs} channels, and its input has the shape {source.shape}.")
    filters, bias = call.filters(1), call.vector(2, outputs)
    return source.along([source.ndim - 1], lambda rows: project(filters, bias, cast(scope.graph, rows, filters.dtype)))


@operator("Gemm")
def _gemm(call: Call) -> Operand:
    (left, right), alpha, beta = (_factor(call, at) for at in (0, 1)), call.get("alpha", 1), call.get("beta", 1)
    shape = (*left.shape[:-1], right.shape[-1])
    if 0 in shape:
        return np.zeros(shape, left.dtype)
    total = product(lifted(left), lifted(right)) if left.size else lifted(np.zeros(shape, left.dtype))
    return apply(lambda x, added: alpha * x + beta * added, total, call.operand(2, 0))


def _factor(call: Call, position: int) -> Operand:
    given = call.operand(position)
    if not call.get("transB" if position else "transA"):
        return given
    return given.transposed((*range(given.ndim - 2), -1, -2)) if isinstance(given, Tensor) else given.swapaxes(-1, -2)


@operator("Einsum")
def _einsum(call: Call) -> Tensor:
    """The operands are multiplied from the left, each pair as one matrix product."""
    given, arrow, wanted = call.get("equation").replace(" ", "").partition("->")
    tensors, spare = list(map(call.tensor, range(len(call.inputs)))), string.digits
    counts = [one.ndim - len(term.replace("...", "")) for one, term in zip(tensors, given.split(","), strict=True)]
    terms = [
        term.replace("...", spare[max(counts) - count : max(counts)])
        for term, count in zip(given.split(","), counts, strict=True)
    ]
    once = sorted(letter for letter, count in Counter("".join(terms)).items() if count == 1 and letter not in spare)
    wanted = (wanted if arrow else "..." + "".join(once)).replace("...", spare[: max(counts)])
    (result, letters), *others = map(_diagonal, tensors, terms)
    for place, (tensor, own) in enumerate(others):
        result, letters = _contracted(result, letters, tensor, own, wanted + "".join(terms[place + 2 :]))
    summed = [letter for letter in letters if letter not in wanted]
    total = result.reduced("sum", list(map(letters.index, summed))).transposed(
        list(map(letters.index, [*wanted, *summed]))
    )
    return total.reshaped(*total.shape[: len(wanted)])


def _diagonal(tensor: Tensor, letters: str) -> tuple[Tensor, str]:
    """With each letter once."""
    for letter in (letter for letter, count in Counter(letters).items() if count > 1):
        same, rest = ([at for at, one in enumerate(letters) if (one == letter) == is_same] for is_same in (True, False))
        length, moved = tensor.shape[same[0]], tensor.transposed([*same, *rest])
        step = sum(length**power for power in range(len(same)))
        tensor = taken(moved.reshaped(length ** len(same), *moved.shape[len(same) :]), 0, step * np.arange(length))
        letters = letter + letters.replace(letter, "")
    return tensor, letters


def _contracted(left: Tensor, ours: str, right: Tensor, theirs: str, needed: str) -> tuple[Tensor, str]:
    shared = [letter for letter in ours if letter in theirs]
    batch, summed = ([letter for letter in shared if (letter in needed) == is_kept] for is_kept in (True, False))
    rows, columns = ([letter for letter in own if letter not in shared] for own in (ours, theirs))
    sizes = {
        letter: max(one.shape[own.index(letter)] for one, own in ((left, ours), (right, theirs)) if letter in own)
        for letter in ours + theirs
    }

    def matrices(tensor: Tensor, own: str, *groups: list[str]) -> Tensor:
        whole = tensor.expanded(tuple(sizes[letter] for letter in own))
        moved = whole.transposed([own.index(letter) for group in groups for letter in group])
        return moved.reshaped(*(math.prod(sizes[letter] for letter in group) for group in groups))

    pair, letters = (
        (matrices(left, ours, batch, rows, summed), matrices(right, theirs, batch, summed, columns)),
        [*batch, *rows, *columns],
    )
    result = product(*pair) if summed else apply(python.mul, *pair)
    return result.reshaped(*(sizes[letter] for letter in letters)), "".join(letters)
