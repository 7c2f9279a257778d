"""Numbers to predict."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import model_validator

from singa.datasets.examples import TargetColumn, Wanted, Where
from singa.datasets.inputs.moments import column_moments
from singa.datasets.samples import narrowed
from singa.datasets.spec import DataSpec
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.columns import Column
from singa.datasets.targets.base import Answer, AnswerColumns, Target, few, rows_named
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.graph.core import Value, active_graph
from singa.engine.nn.ends import Batch, Comparison, Findings, Outcomes, Task
from singa.engine.nn.losses import MeanSquaredError
from singa.engine.nn.metrics import MeanAbsoluteError, Metric, RootMeanSquaredError
from singa.engine.parts import Positive
from singa.engine.text import counted, listing, number_text, quoted, some


class Values(Target, type="values"):
    """Stored in the user's units. The net learns (value − mean) / std."""

    task: ClassVar[Task] = "regression"
    usual_loss = MeanSquaredError
    usual_metrics: ClassVar[Sequence[type[Metric]]] = (RootMeanSquaredError, MeanAbsoluteError)
    has_classes = False

    mean: tuple[float, ...] = (0.0,)
    std: tuple[Positive, ...] = (1.0,)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not {len(self.mean), len(self.std)} <= {1, len(self.outputs)}:
            raise ValueError("The outputs and their scales do not agree.")
        return self

    @classmethod
    def lacking(cls, cells: Cells, column: Column, wanted: Wanted) -> Array:
        return column.without_value()

    @classmethod
    def from_cells(cls, cells: Cells, column: Column, wanted: Wanted) -> TargetColumn:
        values = narrowed(cells.numbers(column)[:, None])
        return TargetColumn(column.name, cls.task, wanted.outputs or (column.name,), values)

    @classmethod
    def from_array(cls, name: str, array: Array, where: Where, wanted: Wanted) -> TargetColumn:
        own = (name,) if array.ndim == 1 else tuple(f"{name}{place}" for place in range(array.shape[1]))
        return TargetColumn(name, cls.task, wanted.outputs or own, rows_named(array, wanted.outputs or own, where))

    @classmethod
    def settled_outputs(cls, found: tuple[str, ...], spec: DataSpec) -> tuple[str, ...]:
        if spec.classes is not None:
            raise UserError(
                "The targets are numbers to predict, so `classes` has no effect. "
                "Remove it, or set `task: classification`.",
                ("data", "classes"),
            )
        return found

    @classmethod
    def learn(cls, column: TargetColumn, rows: Array, spec: DataSpec) -> Self:
        target, values = super().learn(column, rows, spec), column.values[rows]
        if spec.normalize != "auto" or not target.present(values).any():
            return target
        mean, std = column_moments(values[target.present(values)])
        return target.model_copy(update={"mean": mean, "std": std})

    def matched(self, column: TargetColumn, where: Where) -> Array:
        self.require_task(column, where)
        if sorted(column.outputs) != sorted(self.outputs) or column.values.shape[1] != len(self.outputs):
            given = listing(column.outputs[: column.values.shape[1]])
            raise UserError(f"{where(0)} gives {given}, but the net predicts {listing(self.outputs)}.")
        places = {name: place for place, name in enumerate(column.outputs)}
        return column.values[:, [places[name] for name in self.outputs]]

    def in_units(self, keeps_scale: bool) -> Self:
        size = np.hypot(self.mean, self.std) if keeps_scale else np.ones(1)
        return self.model_copy(update={"mean": (0.0,), "std": tuple(size.tolist())})

    def outputs_for(self, scores: Array) -> Array:
        return np.asarray((scores - np.array(self.mean)) / self.units)

    def doubts(self, outputs: Array, stored: Array) -> Array:
        """One half for an error of one `std`."""
        squares = np.square(outputs - self.outputs_for(stored)).max(axis=1)
        return np.asarray(squares / (1 + squares))

    def example(self, random: np.random.Generator, count: int) -> Array:
        return self.scores(random.standard_normal((count, len(self.outputs)))).astype(np.float32)

    def encode(self, stored: Array) -> Batch:
        return super().encode(self.outputs_for(stored))

    def compare(self, outputs: Value, rows: Mapping[str, Value], weights: Value) -> Comparison:
        comparison = _Comparison(outputs, rows, weights)
        comparison.units = self.units
        return comparison

    def outcomes(self, outputs: Array, expected: Array) -> Outcomes:
        nothing = np.zeros(outputs.shape, bool)
        return Outcomes(self.scores(outputs), self.scores(expected), nothing, nothing)

    def scores(self, outputs: Array) -> Array:
        return np.asarray(outputs * self.units + np.array(self.mean))

    def exported_scores(self, outputs: Value) -> Value:
        return outputs * active_graph().constant(self.units) + active_graph().constant(np.array(self.mean))

    def export_facts(self) -> dict[str, Any]:
        return {"output": "value", "task": self.task, "values": self.outputs}

    @property
    def units(self) -> Array:
        return np.full(len(self.outputs), self.std)

    def answers(self, outputs: Array, top: int | None) -> list[Answer]:
        rows, names = self.scores(outputs).tolist(), self.outputs
        return [Answer(value=row[0] if len(row) == 1 else dict(zip(names, row, strict=True))) for row in rows]

    def answer_columns(self, outputs: Array, top: int | None) -> AnswerColumns:
        headings = [f"value_{name}" for name in self.outputs] if len(self.outputs) > 1 else ["value"]
        return dict(zip(headings, self.scores(outputs).T, strict=True))

    def findings(self, decoded: Array, stored: Array) -> Findings:
        return Findings(values=(stored.astype(np.float64), self.scores(decoded)))

    def said_text(self, decoded: Array) -> str:
        return few([number_text(value, 6) for value in self.scores(decoded)])

    def true_text(self, rows: Batch) -> str:
        values = self.scores(rows["expected"])
        # Scaling there and back leaves a rounding error, which would show where a value is 0.
        rounding = 2.0**-22 * np.abs(rows["expected"] * self.units)
        return few([number_text(value, 6) for value in np.where(np.abs(values) > rounding, values, 0)])

    def summary(self) -> str:
        return f"with {counted(len(self.outputs), 'number')} to predict: {some(map(quoted, self.outputs), 8)}"


class _Comparison(Comparison):
    def errors(self) -> Value:
        return self.outputs - self.expected()
