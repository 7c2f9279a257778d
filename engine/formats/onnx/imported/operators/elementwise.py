"""Operators that are one formula."""

import functools
import math
import operator as python
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from onnx import helper

from singa.engine.errors import UserError
from singa.engine.formats.onnx.imported.call import Call, Results, operator
from singa.engine.formats.onnx.imported.tensor import BOOL, Operand, Tensor, Type, apply, require_type
from singa.engine.graph import expression as maths
from singa.engine.graph.expression import Expression, Term, equal, floor, sqrt, where
from singa.engine.nn.layers.activations import Gelu, HardSwish
from singa.engine.nn.layers.dropout import dropped


def truncated(x: Expression) -> Expression:
    return where(x < 0, -floor(-x), floor(x))


def _rounded(x: Expression) -> Expression:
    """Halves go to the even neighbour."""
    low = floor(x)
    return low + where(equal(x - low, 0.5), low - 2 * floor(low / 2), x - low > 0.5)


def _asinh(x: Expression) -> Expression:
    size = abs(x)
    return maths.sign(x) * maths.log1p(size + size / (1 / size + sqrt(1 + 1 / (size * size))))


def _is_true(x: Expression) -> Expression:
    return 1 - equal(x, 0)


FORMULAS: dict[str, Callable[..., Term]] = {
    "Abs": abs, "Neg": python.neg, "Sign": maths.sign, "Reciprocal": lambda x: 1 / x, "Sqrt": sqrt,
    "Floor": floor, "Ceil": lambda x: -floor(-x), "Round": _rounded,
    "Exp": maths.exp, "Expm1": maths.expm1, "Log": maths.log, "Log1p": maths.log1p, "Erf": maths.erf,
    "Sin": maths.sin, "Cos": maths.cos, "Tan": lambda x: maths.sin(x) / maths.cos(x), "Atan": maths.atan,
    "Asin": lambda x: maths.atan(x / sqrt((1 - x) * (1 + x))),
    "Acos": lambda x: 2 * maths.atan(sqrt((1 - x) / (1 + x))),
    "Sinh": lambda x: (maths.expm1(x) - maths.expm1(-x)) / 2, "Cosh": lambda x: (maths.exp(x) + maths.exp(-x)) / 2,
    "Tanh": maths.tanh, "Asinh": _asinh, "Acosh": lambda x: maths.log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)),
    "Atanh": lambda x: (maths.log1p(x) - maths.log1p(-x)) / 2,
    "Relu": lambda x: maths.maximum(x, 0), "PRelu": lambda x, slope: where(x > 0, x, slope * x),
    "Sigmoid": maths.sigmoid, "Softplus": maths.softplus, "Softsign": lambda x: x / (1 + abs(x)),
    "HardSwish": lambda x: HardSwish().formula(x), "Mish": lambda x: x * maths.tanh(maths.softplus(x)),
}  # fmt: skip
_ARITHMETIC: dict[str, Callable[..., Term]] = {
    "Add": python.add, "Sub": python.sub, "Mul": python.mul, "Div": python.truediv, "Pow": python.pow,
    "Sum": python.add, "Max": maths.maximum, "Min": maths.minimum,
}  # fmt: skip
_TESTS: dict[str, Callable[..., Term]] = {
    "Equal": equal, "Greater": python.gt, "Less": python.lt, "GreaterOrEqual": python.ge, "LessOrEqual": python.le,
    "And": python.mul, "Or": maths.maximum, "Xor": lambda a, b: abs(a - b), "Not": lambda x: 1 - x,
    "IsNaN": lambda x: 1 - equal(x, x),
}  # fmt: skip
_WITH_SETTINGS: dict[str, tuple[Callable[..., Term], dict[str, float]]] = {
    "LeakyRelu": (lambda x, alpha: where(x > 0, x, alpha * x), {"alpha": 0.01}),
    "ThresholdedRelu": (lambda x, alpha: where(x > alpha, x, 0), {"alpha": 1}),
    "Elu": (lambda x, alpha: where(x > 0, x, alpha * maths.expm1(x)), {"alpha": 1}),
    "Celu": (lambda x, alpha: where(x > 0, x, alpha * maths.expm1(x / alpha)), {"alpha": 1}),
    "Selu": (
        lambda x, alpha, gamma: gamma * where(x > 0, x, alpha * maths.expm1(x)),
        {"alpha": 1.67326319217681884765625, "gamma": 1.05070102214813232421875},
    ),
    "HardSigmoid": (lambda x, alpha, beta: maths.clamp(alpha * x + beta, 0, 1), {"alpha": 0.2, "beta": 0.5}),
    "Swish": (lambda x, alpha: x * maths.sigmoid(alpha * x), {"alpha": 1}),
    "Shrink": (lambda x, lambd, bias: where(abs(x) > lambd, x - maths.sign(x) * bias, 0), {"lambd": 0.5, "bias": 0}),
}


@operator(*FORMULAS)
def _formula(call: Call) -> Tensor:
    if call.node.op_type == "Log1p" and call.operand(0).dtype == np.float64:
        raise UserError("it is there for float64's last digits, and singa computes in float32.")
    return apply(FORMULAS[call.node.op_type], *call.operands)


@operator(*_TESTS)
def _test(call: Call) -> Tensor:
    return apply(_TESTS[call.node.op_type], *call.operands, dtype=BOOL)


@operator(*_WITH_SETTINGS)
def _with_settings(call: Call) -> Tensor:
    formula, defaults = _WITH_SETTINGS[call.node.op_type]
    return apply(formula, call.tensor(), *(call.get(name, default) for name, default in defaults.items()))


def _wrapped(x: Expression, dtype: Type) -> Expression:
    """Short whole numbers overflow as they do in C."""
    if dtype.kind not in "iu" or dtype.itemsize > 2:
        return x
    least, count = float(np.iinfo(dtype).min), float(256**dtype.itemsize)
    return x - count * floor((x - least) / count)


@operator(*_ARITHMETIC)
def _arithmetic(call: Call) -> Operand:
    kind = call.node.op_type

    def combined(first: Operand, second: Operand) -> Tensor:
        def formula(a: Expression, b: Expression) -> Term:
            result = maths.as_expression(_ARITHMETIC[kind](a, b))
            if first.dtype.kind in "iu" and kind in ("Div", "Pow"):
                is_exact = kind == "Pow" and second.dtype.kind in "iu"
                result = truncated(result + 0.25 * maths.sign(result) * (b > -1) if is_exact else result)
            return _wrapped(result, first.dtype)

        return apply(formula, first, second)

    return functools.reduce(combined, call.operands)


@operator("Mean")
def _mean(call: Call) -> Tensor:
    total = functools.reduce(lambda first, second: apply(python.add, first, second), call.operands)
    return apply(python.truediv, total, len(call.inputs))


@operator("Mod")
def _mod(call: Call) -> Tensor:
    follows_dividend = call.get("fmod", 0)

    def formula(a: Expression, b: Expression) -> Expression:
        whole = truncated(a / b)
        rest = where(equal(whole, 0), a, a - b * whole)
        return rest if follows_dividend else where(maths.sign(rest) * maths.sign(b) < 0, rest + b, rest)

    return apply(formula, *call.operands)


@operator("Gelu")
def _gelu(call: Call) -> Tensor:
    return apply(Gelu(approximate=call.get("approximate", "none")).formula, call.tensor())


@operator("Clip")
def _clip(call: Call) -> Tensor:
    result = call.tensor()
    for position, name, limit in ((1, "min", maths.maximum), (2, "max", maths.minimum)):
        if call.has(position) or call.get(name) is not None:
            result = apply(limit, result, call.operand(position, call.get(name)))
    return result


@operator("Where")
def _where(call: Call) -> Operand:
    condition, chosen, otherwise = call.operands
    if not isinstance(condition, Tensor) and condition.min(initial=True) == condition.max(initial=False):
        kept = chosen if condition.all() else otherwise
        if kept.shape == np.broadcast_shapes(condition.shape, chosen.shape, otherwise.shape):
            return kept
    return apply(where, condition, chosen, otherwise, dtype=chosen.dtype)


@operator("IsInf")
def _is_infinite(call: Call) -> Tensor:
    high, low = call.get("detect_positive", 1), call.get("detect_negative", 1)
    return apply(lambda x: equal(x, math.inf) * high + equal(x, -math.inf) * low, call.tensor(), dtype=BOOL)


@operator("Cast", "CastLike")
def _cast(call: Call) -> Operand:
    dtype = call.operand(1).dtype if call.has(1) else np.dtype(helper.tensor_dtype_to_np_dtype(call.get("to")))
    if not isinstance(source := call.operand(0), Tensor):
        return source.astype(dtype)
    if require_type(dtype) == source.dtype:
        return source
    if dtype == BOOL:
        return apply(_is_true, source, dtype=BOOL)
    if dtype.kind == "f":
        return replace(source, dtype=dtype)
    return apply(lambda x: _wrapped(truncated(x) if source.dtype.kind == "f" else x, dtype), source, dtype=dtype)


@operator("Identity")
def _identity(call: Call) -> Operand:
    return call.operand(0)


@operator("Dropout", static=(1, 2), folds=False)
def _dropout(call: Call) -> Results:
    source, rate, is_on = call.tensor(), call.known(1, "ratio", 0.5), call.known(2, "training_mode", False)
    if call.is_exact and is_on and rate:
        raise UserError("it draws at random, as it was exported for training. Export the model in evaluation mode.")
    if call.scope.training and rate and (is_on or not call.has(2)):
        rows = dropped(call.scope, source.value.reshape(source.copies, -1), rate, f".{call.node.output[0]}")
        return replace(source, value=rows)
    return [source, np.ones(source.shape, bool) if call.wants(1) else None]


@operator("QuantizeLinear", "DequantizeLinear")
def _quantization(call: Call) -> Tensor:
    source, axis = call.tensor(), call.get("axis", 1)

    def per_axis(position: int) -> Operand:
        given = call.operand(position, np.uint8(0))
        if given.size == 1:
            return given
        return call.tensor(position).reshaped(source.shape[axis], *[1] * (source.ndim - 1 - source.axis(axis)))

    scale, zero = per_axis(1), per_axis(2)
    if call.node.op_type == "DequantizeLinear":
        return apply(lambda x, unit, origin: (x - origin) * unit, source, scale, zero, dtype=scale.dtype)
    limits = np.iinfo(require_type(zero.dtype))

    def quantized(x: Expression, unit: Expression, origin: Expression) -> Expression:
        return maths.clamp(_rounded(x / unit) + origin, limits.min, limits.max)

    return apply(quantized, source, scale, zero, dtype=zero.dtype)
