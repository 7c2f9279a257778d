"""Compiles formulas to the instructions of kernels/formula.c."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from singa.engine.devices.cpu.calls import Field
from singa.engine.graph.expression import GELU, ZERO, Expression, derivative, in_order, operand

# In the order of the C enum, each with its rough cost in cycles a vector.
FUNCTIONS = {
    "constant": 1, "copy": 1, "add": 1, "subtract": 1, "multiply": 1, "divide": 4, "maximum": 1, "minimum": 1,
    "greater": 1, "where": 2, "absolute": 1, "sqrt": 6, "exp": 10, "expm1": 10, "log": 14, "log1p": 20, "tanh": 14,
    "sigmoid": 14, "erf": 10, "equal": 1, "power": 200, "sin": 16, "cos": 16, "atan": 100, "floor": 4,
    "multiply_add": 2, "multiply_subtract": 2, "where_greater": 2, "gelu": 11, "gelu_gradient": 16,
}  # fmt: skip
_CODES = {function: code for code, function in enumerate(FUNCTIONS)}
_WHOLE_FORMULAS = {"gelu": GELU, "gelu_gradient": derivative(GELU, operand(0), operand(1))}


class _Step(NamedTuple):
    term: Expression
    function: str
    arguments: tuple[Expression, ...]


def compile_formulas(
    formulas: Sequence[Expression],
    inputs: Sequence[Expression],
    uniform: Collection[Expression],
    may_share: Callable[[Expression, int], bool],
) -> list[Field]:
    """The fields of a Formula, whose first slots are the operands `inputs` and then the results.

    `uniform` operands are one number. `may_share` says whether an operand and a result can be the same memory.
    """
    fixed = set(uniform)
    for term in in_order(formulas):
        if term.function != "operand" and fixed.issuperset(term.arguments):
            fixed.add(term)
    steps = sorted(_steps(formulas, fixed), key=lambda step: step.term not in fixed)
    last_read = {argument: at for at, step in enumerate(steps) for argument in step.arguments}
    last_read |= {formula: len(steps) for formula in formulas}

    def result_slot(term: Expression, at: int) -> int | None:
        """A term goes straight to its output, unless that could overwrite an input that is still needed."""
        if term not in formulas or term in fixed:
            return None
        output = formulas.index(term)
        clashes = any(last_read.get(source, -1) > at and may_share(source, output) for source in inputs)
        return None if clashes else len(inputs) + output

    slots = {term: slot for slot, term in enumerate(inputs)}
    slot_count = first_temporary = len(inputs) + len(formulas)
    free: list[int] = []
    instructions: list[tuple[str, int, list[int], float]] = []
    for at, (term, function, arguments) in enumerate(steps):
        spent = (old for old in dict.fromkeys(arguments) if last_read[old] == at and old not in fixed)
        free += [slots[old] for old in spent if slots[old] >= first_temporary]
        slot = result_slot(term, at)
        if slot is None and free:
            slot = free.pop()
        elif slot is None:
            slot, slot_count = slot_count, slot_count + 1
        instructions.append((function, slot, [slots[argument] for argument in arguments], term.number))
        slots[term] = slot
    for slot, formula in enumerate(formulas, len(inputs)):
        if slots[formula] != slot:
            instructions.append(("copy", slot, [slots[formula]], 0.0))

    setup_count = sum(step.term in fixed for step in steps)
    words = [field for instruction in instructions for field in _encode(*instruction)]
    cycles = sum(FUNCTIONS[instruction[0]] for instruction in instructions[setup_count:])
    return [slot_count, setup_count, len(instructions), words, cycles]


def compile_activation(formula: Expression) -> list[Field]:
    """A formula of operand 0, for `apply_in_place`."""
    return compile_formulas([formula], [operand(0)], (), lambda source, output: True)


def _encode(function: str, result: int, arguments: list[int], constant: float) -> list[Field]:
    # Unused arguments name a slot that is sure to be readable.
    return [_CODES[function], result, *(arguments + [result] * 3)[:3], float(constant)]


def _steps(formulas: Sequence[Expression], fixed: Collection[Expression]) -> list[_Step]:
    """One step a term, except where one instruction does the work of several."""
    terms = in_order(formulas)
    readers = Counter([*formulas, *(argument for term in terms for argument in term.arguments)])
    steps: dict[Expression, _Step] = {}

    def absorb(term: Expression, function: str) -> bool:
        fits = term.function == function and readers[term] == 1 and term not in fixed
        return fits and steps[term].function == function

    for term in terms:
        match term.function, term.arguments:
            case "operand", _:
                continue
            case _ if whole := _as_one_step(term):
                step = whole
            case "add", (product, other) if absorb(product, "multiply"):
                step = _Step(term, "multiply_add", (*product.arguments, other))
            case "add", (other, product) if absorb(product, "multiply"):
                step = _Step(term, "multiply_add", (*product.arguments, other))
            case "subtract", (other, product) if absorb(product, "multiply"):
                step = _Step(term, "multiply_subtract", (*product.arguments, other))
            case "where", (condition, chosen, otherwise) if otherwise == ZERO and absorb(condition, "greater"):
                step = _Step(term, "where_greater", (*condition.arguments, chosen))
            case _:
                step = _Step(term, term.function, term.arguments)
        steps[term] = step
    needed = set(formulas)
    for step in reversed(steps.values()):
        needed.update(step.arguments if step.term in needed else ())
    # A result that is just an input is saved first, since another result may overwrite that input.
    passed_on = [term for term in dict.fromkeys(formulas) if term.function == "operand" and len(formulas) > 1]
    kept = (step for step in steps.values() if step.term in needed)
    return [*kept, *(_Step(term, "copy", (term,)) for term in passed_on)]


def _as_one_step(term: Expression) -> _Step | None:
    for function, pattern in _WHOLE_FORMULAS.items():
        operands: dict[int, Expression] = {}
        if _matches(term, pattern, operands):
            return _Step(term, function, tuple(operands[index] for index in sorted(operands)))
    return None


def _matches(term: Expression, pattern: Expression, operands: dict[int, Expression]) -> bool:
    """Fills in what each of the pattern's operands stands for."""
    if pattern.function == "operand":
        return operands.setdefault(pattern.index, term) == term
    return (term.function, term.number) == (pattern.function, pattern.number) and all(
        _matches(*pair, operands) for pair in zip(term.arguments, pattern.arguments, strict=True)
    )
