"""Element-wise maths, written once. Each device evaluates or renders it; derivatives are derived from it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from math import pi
from typing import Literal

Function = Literal[
    "operand", "constant",
    "add", "subtract", "multiply", "divide", "maximum", "minimum", "greater", "equal", "where", "power",
    "absolute", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "sin", "cos", "atan", "floor",
]  # fmt: skip


@dataclass(frozen=True)
class Expression:
    """A formula over operands. Equal formulas compare and hash equal, so shared terms are computed once."""

    function: Function
    arguments: tuple[Expression, ...] = ()
    number: float = 0.0
    """A constant's value."""
    index: int = 0
    """Which input of the node an operand reads."""
    entry: int | None = None
    """Set when an operand reads one fixed element of a vector, such as the rate among the coefficients."""
    _hash: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        # Formulas are graphs with shared terms, which hashing afresh would walk once for each path.
        identity = (self.function, self.arguments, self.number, self.index, self.entry)
        object.__setattr__(self, "_hash", hash(identity))

    def __hash__(self) -> int:
        return self._hash

    def __add__(self, other: Term) -> Expression:
        other = as_expression(other)
        return other if self == ZERO else self if other == ZERO else _apply("add", self, other)

    def __sub__(self, other: Term) -> Expression:
        return self if as_expression(other) == ZERO else _apply("subtract", self, other)

    def __mul__(self, other: Term) -> Expression:
        other = as_expression(other)
        if ZERO in (self, other):
            return ZERO
        return other if self == ONE else self if other == ONE else _apply("multiply", self, other)

    def __truediv__(self, other: Term) -> Expression:
        return self if self == ZERO or as_expression(other) == ONE else _apply("divide", self, other)

    def __neg__(self) -> Expression:
        return self * -1.0

    def __abs__(self) -> Expression:
        return _apply("absolute", self)

    def __gt__(self, other: Term) -> Expression:
        """1 where this is greater, else 0 (also for NaN)."""
        return _apply("greater", self, other)

    def __lt__(self, other: Term) -> Expression:
        return _apply("greater", other, self)

    def __ge__(self, other: Term) -> Expression:
        return (self > other) + equal(self, other)

    def __le__(self, other: Term) -> Expression:
        return (self < other) + equal(self, other)

    def __pow__(self, other: Term) -> Expression:
        """Small whole exponents and one half are written out, as the general power is many times slower."""
        exponent = as_expression(other)
        number = exponent.number if exponent.function == "constant" else None
        if number in (0.5, -0.5):
            return sqrt(self) if number == 0.5 else 1 / sqrt(self)
        if number is None or number not in range(-8, 9):
            return _apply("power", self, exponent)
        if number <= 0:
            return 1 / self**-number if number else ONE
        root = self ** (number // 2)
        return root * root * (self if number % 2 else ONE)

    def __rpow__(self, other: float) -> Expression:
        return as_expression(other) ** self

    def __radd__(self, other: float) -> Expression:
        return as_expression(other) + self

    def __rsub__(self, other: float) -> Expression:
        return as_expression(other) - self

    def __rmul__(self, other: float) -> Expression:
        return as_expression(other) * self

    def __rtruediv__(self, other: float) -> Expression:
        return as_expression(other) / self

    def __bool__(self) -> bool:
        raise TypeError("An expression has no truth value yet. Use where(condition, a, b).")


Term = Expression | float


def as_expression(term: Term) -> Expression:
    return term if isinstance(term, Expression) else Expression("constant", number=float(term))


def operand(index: int, entry: int | None = None) -> Expression:
    return Expression("operand", index=index, entry=entry)


def _apply(function: Function, *arguments: Term) -> Expression:
    return Expression(function, tuple(map(as_expression, arguments)))


ZERO, ONE = as_expression(0), as_expression(1)


def maximum(first: Term, second: Term) -> Expression:
    """`second` where it is greater, else `first`, so a NaN in `first` is passed on."""
    return _apply("maximum", first, second)


def minimum(first: Term, second: Term) -> Expression:
    """`second` where it is less, else `first`, so a NaN in `first` is passed on."""
    return _apply("minimum", first, second)


def equal(first: Term, second: Term) -> Expression:
    """1 where they are equal, else 0. Python's `==` compares the formulas themselves."""
    return _apply("equal", first, second)


def where(condition: Expression, chosen: Term, otherwise: Term) -> Expression:
    """`chosen` where the condition is not 0. The other branch's infinities and NaNs have no effect."""
    if as_expression(chosen) == as_expression(otherwise):
        return as_expression(chosen)
    return _apply("where", condition, chosen, otherwise)


def _unary(function: Function) -> Callable[[Term], Expression]:
    return lambda argument: _apply(function, argument)


sqrt, exp, expm1 = _unary("sqrt"), _unary("exp"), _unary("expm1")
log, log1p = _unary("log"), _unary("log1p")
tanh, sigmoid, erf = _unary("tanh"), _unary("sigmoid"), _unary("erf")
sin, cos, atan = _unary("sin"), _unary("cos"), _unary("atan")
floor = _unary("floor")


def sign(argument: Expression) -> Expression:
    return (argument > 0) - (argument < 0)


def clamp(argument: Expression, low: Term, high: Term) -> Expression:
    return minimum(maximum(argument, low), high)


def softplus(argument: Expression) -> Expression:
    """log(1 + exp(x)), finite for any finite x."""
    return where(argument < 30, log1p(exp(minimum(argument, 30))), argument)


RELU = maximum(operand(0), 0)
SILU = operand(0) * sigmoid(operand(0))
GELU = 0.5 * operand(0) * (1 + erf(operand(0) * 0.5**0.5))
HARD_SWISH = operand(0) * clamp(1 / 6 * operand(0) + 0.5, 0, 1)

# A rule gets the result, then the arguments, then the arguments' derivatives. Rules prefer the result to
# the arguments, which lets the backward pass keep a layer's output and free its input.
_DERIVATIVES: dict[Function, Callable[..., Expression]] = {
    "add": lambda y, a, b, da, db: da + db,
    "subtract": lambda y, a, b, da, db: da - db,
    "multiply": lambda y, a, b, da, db: da * b + a * db,
    "divide": lambda y, a, b, da, db: (da - y * db) / b,
    "maximum": lambda y, a, b, da, db: where(y > b, da, db),
    "minimum": lambda y, a, b, da, db: where(y < b, da, db),
    "greater": lambda y, a, b, da, db: ZERO,
    "equal": lambda y, a, b, da, db: ZERO,
    "power": lambda y, a, b, da, db: da * b * a ** (b - 1) + db * where(equal(y, 0), 0, y * log(a)),
    "sin": lambda y, x, dx: dx * cos(x),
    "cos": lambda y, x, dx: -(dx * sin(x)),
    "atan": lambda y, x, dx: dx / (1 + x * x),
    "floor": lambda y, x, dx: ZERO,
    "where": lambda y, condition, a, b, _, da, db: where(condition, da, db),
    "absolute": lambda y, x, dx: dx * sign(x),
    "sqrt": lambda y, x, dx: dx / (2 * y),
    "exp": lambda y, x, dx: dx * y,
    "expm1": lambda y, x, dx: dx * (y + 1),
    "log": lambda y, x, dx: dx / x,
    "log1p": lambda y, x, dx: dx / (x + 1),
    "tanh": lambda y, x, dx: dx * (1 - y * y),
    "sigmoid": lambda y, x, dx: dx * (y * (1 - y)),
    "erf": lambda y, x, dx: dx * (2 / pi**0.5 * exp(-(x * x))),
}


def in_order(expressions: Iterable[Expression]) -> list[Expression]:
    """Every distinct term, each after its arguments."""
    seen: dict[Expression, None] = {}

    def visit(term: Expression) -> None:
        if term not in seen:
            for argument in term.arguments:
                visit(argument)
            seen[term] = None

    for expression in expressions:
        visit(expression)
    return list(seen)


def operands_of(expressions: Iterable[Expression]) -> list[Expression]:
    return [term for term in in_order(expressions) if term.function == "operand"]


def derivative(expression: Expression, variable: Expression, seed: Term = 1.0) -> Expression:
    """`seed` times the derivative of `expression` by the operand `variable`."""
    slopes: dict[Expression, Expression] = {}
    for term in in_order([expression]):
        inner = [slopes[argument] for argument in term.arguments]
        if term.arguments:
            slopes[term] = _DERIVATIVES[term.function](term, *term.arguments, *inner)
        else:
            slopes[term] = as_expression(seed) if term == variable else ZERO
    return slopes[expression]


def with_zero(expression: Expression, variable: Expression) -> Expression:
    """Where that operand is 0, less the terms that then fall away."""
    operators = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv}
    done: dict[Expression, Expression] = {}
    for term in in_order([expression]):
        arguments = [done[argument] for argument in term.arguments]
        if arguments:
            done[term] = operators.get(term.function, partial(_apply, term.function))(*arguments)
        else:
            done[term] = ZERO if term == variable else term
    return done[expression]


def substitute(expression: Expression, replacements: Mapping[Expression, Expression]) -> Expression:
    """Replaces terms, all at once."""
    done: dict[Expression, Expression] = {}
    for term in in_order([expression]):
        if term in replacements:
            done[term] = replacements[term]
        elif term.arguments:
            done[term] = Expression(term.function, tuple(done[argument] for argument in term.arguments))
        else:
            done[term] = term
    return done[expression]
