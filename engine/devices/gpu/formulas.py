"""Expressions as C statements over vectors."""

from collections.abc import Callable, Sequence

import numpy as np

from singa.engine.graph.expression import Expression, Function, in_order

_TEMPLATES: dict[Function, str] = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "maximum": "maximum({0}, {1})",
    "minimum": "minimum({0}, {1})",
    "greater": "if_greater({0}, {1}, splat(1), splat(0))",
    "equal": "if_equal({0}, {1}, splat(1), splat(0))",
    "power": "pow({0}, {1})",
    "sin": "sine({0})",
    "cos": "cosine({0})",
    "atan": "arctangent({0})",
    "floor": "rounded_down({0})",
    "where": "if_equal({0}, splat(0), {2}, {1})",
    "absolute": "fabs({0})",
    "sqrt": "sqrt({0})",
    "exp": "exp({0})",
    "expm1": "expm1({0})",
    "log": "log({0})",
    "log1p": "log1p({0})",
    "tanh": "tanh({0})",
    "sigmoid": "1.0f / (1.0f + exp(0.0f - {0}))",
    "erf": "erf({0})",
}


def float_bits(number: float) -> int:
    with np.errstate(over="ignore"):
        return int(np.float32(number).view(np.uint32))


def literal(term: Expression) -> str:
    """By its bits, which serves for infinities too."""
    return f"splat(as_float({float_bits(term.number):#x}u))"


def render(
    formulas: Sequence[Expression],
    targets: Sequence[str],
    operand: Callable[[Expression], str],
    constant: Callable[[Expression], str] = literal,
) -> str:
    """One line that assigns each formula to its target."""
    names: dict[Expression, str] = {}
    statements = []
    for term in in_order(formulas):
        if term.arguments:
            text = _TEMPLATES[term.function].format(*(names[argument] for argument in term.arguments))
        else:
            text = operand(term) if term.function == "operand" else constant(term)
        names[term] = f"term{len(names)}"
        statements.append(f"Vector {names[term]} = {text};")
    statements += [f"{target} = {names[formula]};" for target, formula in zip(targets, formulas, strict=True)]
    return "{ " + " ".join(statements) + " }"


def in_place(formula: Expression | None) -> str:
    """Replaces the vector `z` with a formula of it."""
    return "" if formula is None else render([formula], ["z"], lambda _: "z")
