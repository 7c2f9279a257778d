"""Element-wise formulas as ONNX nodes."""

from collections.abc import Callable

from onnx import TensorProto

from singa.engine.formats.onnx.builder import Builder
from singa.engine.graph.expression import ONE, ZERO, Expression, Function

_OPERATORS: dict[Function, str] = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "maximum": "Max", "minimum": "Min",
    "absolute": "Abs", "sqrt": "Sqrt", "exp": "Exp", "log": "Log", "tanh": "Tanh", "sigmoid": "Sigmoid", "erf": "Erf",
    "power": "Pow", "sin": "Sin", "cos": "Cos", "atan": "Atan", "floor": "Floor",
}  # fmt: skip


class FormulaWriter:
    """Writes each distinct term of one node's formulas once."""

    def __init__(self, builder: Builder, operand: Callable[[Expression], str]) -> None:
        self._builder, self._operand = builder, operand
        self._written: dict[Expression, str] = {}

    def write(self, term: Expression) -> str:
        if term not in self._written:
            self._written[term] = self._translate(term)
        return self._written[term]

    def _translate(self, term: Expression) -> str:
        add, write = self._builder.add, self.write
        match term.function, term.arguments:
            case "operand", _:
                return self._operand(term)
            case "constant", _:
                return self._builder.floats(term.number)
            case "maximum", (first, second) if second == ZERO:  # Runtimes fuse Relu, and not Max.
                return add("Relu", write(first))
            case "greater" | "equal", _:
                return add("Cast", self._truth(term), to=TensorProto.FLOAT)
            case "where", (condition, chosen, otherwise):
                return add("Where", self._truth(condition), write(chosen), write(otherwise))
            case "expm1", (argument,):
                return add("Sub", add("Exp", write(argument)), write(ONE))
            case "log1p", (argument,):
                return add("Log", add("Add", write(argument), write(ONE)))
        return add(_OPERATORS[term.function], *map(write, term.arguments))

    def _truth(self, condition: Expression) -> str:
        if condition.function in ("greater", "equal"):
            return self._builder.add(condition.function.capitalize(), *map(self.write, condition.arguments))
        return self._builder.add("Not", self._builder.add("Equal", self.write(condition), self.write(ZERO)))
