"""Python's operators on values, with NumPy's meanings. Each adds nodes to the active graph."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeAlias, cast

if TYPE_CHECKING:
    from singa.engine.graph.core import Value

Axes: TypeAlias = int | Sequence[int] | None
_Index: TypeAlias = int | slice | EllipsisType | None


def _functions() -> Any:
    """That module is built on `Value`, so it cannot be imported before this one is whole."""
    from singa.engine.graph import functions

    return functions


def _formula(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Any, Value | float], Value]:
    def method(self: Value, other: Value | float) -> Value:
        return cast("Value", _functions().apply(function, *((other, self) if reflected else (self, other))))

    return method


class Operators:
    __add__, __radd__ = _formula(operator.add), _formula(operator.add, reflected=True)
    __sub__, __rsub__ = _formula(operator.sub), _formula(operator.sub, reflected=True)
    __mul__, __rmul__ = _formula(operator.mul), _formula(operator.mul, reflected=True)
    __truediv__, __rtruediv__ = _formula(operator.truediv), _formula(operator.truediv, reflected=True)
    __pow__, __rpow__ = _formula(operator.pow), _formula(operator.pow, reflected=True)
    __gt__, __lt__, __ge__, __le__ = (_formula(one) for one in (operator.gt, operator.lt, operator.ge, operator.le))
    # NumPy's numbers then leave the operation to us, and `__getitem__` does not make a value iterable.
    __array_ufunc__ = __iter__ = None

    def _call(self, name: str, *arguments: object) -> Value:
        return cast("Value", getattr(_functions(), name)(self, *arguments))

    def __neg__(self) -> Value:
        return cast("Value", _functions().apply(operator.neg, self))

    def __abs__(self) -> Value:
        return cast("Value", _functions().apply(abs, self))

    def __matmul__(self, other: Value) -> Value:
        return self._call("matmul", other)

    def __getitem__(self, index: _Index | tuple[_Index, ...] | Value) -> Value:
        """Numbers, ranges without a step, `None` and `...`; or a value of whole numbers, which looks up rows."""
        return self._call("take" if isinstance(index, Operators) else "indexed", index)

    def reshape(self, *shape: int) -> Value:
        """In row-major order. One size may be -1."""
        return self._call("reshape", shape)

    def permute(self, *order: int) -> Value:
        return self._call("permute", order)

    @property
    def mT(self) -> Value:
        """With the last two axes swapped."""
        return self._call("transpose")

    def sum(self, axes: Axes = None, keepdims: bool = False) -> Value:
        return self._call("reduce", "sum", axes, keepdims)

    def max(self, axes: Axes = None, keepdims: bool = False) -> Value:
        return self._call("reduce", "max", axes, keepdims)

    def mean(self, axes: Axes = None, keepdims: bool = False) -> Value:
        total = self.sum(axes, keepdims)
        return total / (math.prod(cast("Value", self).shape) // total.size)
