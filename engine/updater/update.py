"""One tensor's update, as an optimizer's rule sees it."""

from collections.abc import Callable

from singa.engine.graph.core import DataType, Graph, Value
from singa.engine.graph.expression import Expression, Term, where
from singa.engine.graph.ops.elementwise import Formulas
from singa.engine.nn.parameters import Parameter


class Update:
    """The rule reads and sets formulas, which become one launch that crosses the tensor's memory once."""

    weight: Expression
    """Assign the new weight to it."""
    gradient: Expression
    """After the constraint, the regularizer and coupled weight decay."""
    rate_share: float = 1

    def __init__(
        self,
        graph: Graph,
        parameter: Parameter,
        state: Callable[[str], Value],
        coefficient: Callable[[str], tuple[Value, int]],
    ) -> None:
        self.graph, self.parameter = graph, parameter
        self._state, self._coefficient = state, coefficient
        self._formulas = Formulas()
        self._new_state: dict[Value, Term] = {}
        self.weight = self.read(parameter.value)

    @property
    def rate(self) -> Expression:
        """The learning rate, after the schedule, the group's multiplier and `layer_decay`."""
        return self.coefficient("rate") * self.rate_share

    def coefficient(self, name: str) -> Expression:
        return self._formulas.read(*self._coefficient(name))

    def state(self, name: str) -> Expression:
        """A tensor like the weight that starts at 0 and is kept in snapshots, as the last step left it."""
        return self.read(self._state(name))

    def store(self, name: str, formula: Expression) -> Expression:
        """Sets state for the next step, and returns the formula."""
        self._new_state[self._state(name)] = formula
        return formula

    def read(self, value: Value) -> Expression:
        return self._formulas.read(value)

    def materialize(self, formula: Expression, dtype: DataType = "float32") -> Value:
        """Computes a formula into a temporary tensor, for a rule that needs more than element-wise maths."""
        result = self._formulas.write(self.parameter.value.like(dtype), formula)
        self._formulas.add_to(self.graph)
        return result

    def finish(self, only_if: Value | None) -> None:
        """Writes the weight and the state; with `only_if`, only where that scalar is not 0."""

        def guarded(value: Value, formula: Term) -> Term:
            return formula if only_if is None else where(self.read(only_if), formula, self.read(value))

        for value, formula in self._new_state.items():
            self._formulas.write(value, guarded(value, formula))
        for copy in (self.parameter.value, self.parameter.working):
            self._formulas.write(copy, guarded(self.parameter.value, self.weight))
        self._formulas.add_to(self.graph)
