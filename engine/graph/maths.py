"""The functions of a formula, for plug-ins and layers. The element-wise ones take expressions and values alike."""

from typing import Any, Protocol, overload

from singa.engine.graph import expression, functions
from singa.engine.graph.core import Value, active_graph
from singa.engine.graph.expression import Expression, Term
from singa.engine.graph.functions import concatenate, iota, scatter_add, take
from singa.engine.graph.ops import sample_norm
from singa.engine.graph.ops.elementwise import elementwise

__all__ = [
    "argmax", "atan", "clamp", "concatenate", "cos", "equal", "erf", "exp", "expm1", "floor", "iota", "log", "log1p",
    "log_softmax", "maximum", "minimum", "scatter_add", "sigmoid", "sign", "sin", "softmax", "softplus", "sqrt", "take",
    "tanh", "where",
]  # fmt: skip


class _Function(Protocol):
    @overload
    def __call__(self, *arguments: Term) -> Expression: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *arguments: Value | float) -> Value: ...


def _for_both(function: Any) -> _Function:
    def either(*arguments: Any, **named: Any) -> Any:
        if not any(isinstance(one, Value) for one in arguments):
            return function(*arguments, **named)
        return functions.apply(lambda *terms: function(*terms, **named), *arguments)

    return either


maximum, minimum, clamp = map(_for_both, (expression.maximum, expression.minimum, expression.clamp))
where, equal, sign = map(_for_both, (expression.where, expression.equal, expression.sign))
sqrt, exp, expm1 = map(_for_both, (expression.sqrt, expression.exp, expression.expm1))
log, log1p, softplus = map(_for_both, (expression.log, expression.log1p, expression.softplus))
tanh, sigmoid, erf = map(_for_both, (expression.tanh, expression.sigmoid, expression.erf))
sin, cos, atan, floor = map(_for_both, (expression.sin, expression.cos, expression.atan, expression.floor))


def log_softmax(value: Value) -> Value:
    """Over the last axis, in float32."""
    return sample_norm.log_softmax(active_graph(), functions.widened(value.reshape(*value.shape)))


def softmax(value: Value) -> Value:
    """Over the last axis."""
    return elementwise(active_graph(), expression.exp, log_softmax(value), dtype=value.dtype)


def argmax(value: Value) -> Value:
    """The first place of the largest along the last axis, which is kept with size 1. A row with a NaN gives 0."""
    count = value.channels
    # In float32, as 16 bits do not hold large places.
    countdown = elementwise(
        active_graph(),
        lambda x, top, place: expression.where(top > x, 0, count - place),
        *(value, value.max(-1, keepdims=True), iota(count)),
        dtype="float32",
    )
    return count - countdown.max(-1, keepdims=True)
