"""The family of targets: how one is read, learned, judged, decoded and exported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import ConfigDict, Field

from singa.datasets.examples import TargetColumn, Wanted, Where
from singa.datasets.inputs import Input
from singa.datasets.samples import Samples, narrowed
from singa.datasets.spec import DataSpec
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.columns import Column
from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.graph.core import Value
from singa.engine.nn.ends import Batch, Comparison, Findings, Outcomes, Task
from singa.engine.nn.losses import Loss
from singa.engine.nn.metrics import Metric
from singa.engine.parts import Part
from singa.engine.text import listing
from singa.engine.trainer.objectives import Objective, Supervised

MOST_NAMES_SHOWN = 3
LEAST_CHANCE = 1e-30
Given = str | list[str] | float | dict[str, float] | None
AnswerColumns = dict[str, Sequence[str] | Array]


@dataclass(frozen=True, slots=True)
class Answer:
    """What the net says of one target of one sample."""

    label: str | list[str] | None = None
    """The likeliest class. With several labels a sample, all those above one half, the likeliest first."""
    scores: dict[str, float] | None = None
    """Probabilities by class name: all in the net's order, or the top ones, the likeliest first."""
    value: float | dict[str, float] | None = None
    """In the target's units. Several values are given by name."""

    @property
    def said(self) -> Given:
        return self.value if self.label is None else self.label


class Target(Part, kind="target"):
    """What the net says of each sample. `stored` targets are a column's values, in the order of `outputs`."""

    # A later release may add keys without a new snapshot format.
    model_config = ConfigDict(extra="ignore")
    is_named_in_jobs = False
    task: ClassVar[Task]
    usual_loss: ClassVar[type[Loss]]
    usual_metrics: ClassVar[Sequence[type[Metric]]]
    has_classes: ClassVar[bool] = True
    has_one_class: ClassVar[bool] = False
    has_positions: ClassVar[bool] = False
    """Whether there is an answer at each step of a sequence."""
    has_values: ClassVar[bool] = True
    """Whether each sample has its class or its numbers, rather than a picture or nothing."""
    needs_labels: ClassVar[bool] = True
    has_answers: ClassVar[bool] = True
    caveat: ClassVar[str] = ""
    """What a reader of its figures must know."""
    usual_objectives: ClassVar[Sequence[Objective]] = (Supervised(),)

    name: str
    outputs: Annotated[tuple[str, ...], Field(min_length=1)]
    """The class names, or the names of the values to predict."""
    usual: tuple[float, ...] | None = None
    """The trivial answer's `scores`: what the training samples have on average."""

    @staticmethod
    def for_task(task: Task) -> "type[Target]":
        return next(member for member in Target.members.values() if getattr(member, "task", None) == task)  # type: ignore[no-any-return]

    @classmethod
    def lacking(cls, cells: Cells, column: Column, wanted: Wanted) -> Array:
        """A mask of the rows that have no target."""
        raise NotImplementedError

    @classmethod
    def from_cells(cls, cells: Cells, column: Column, wanted: Wanted) -> TargetColumn:
        """Every row has its target."""
        raise NotImplementedError

    @classmethod
    def from_array(cls, name: str, array: Array, where: Where, wanted: Wanted) -> TargetColumn:
        """`array` is (n,) or (n, k), of finite numbers."""
        raise NotImplementedError

    @classmethod
    def strata(cls, values: Array) -> Array:
        """The groups that every split should hold in proportion, counted from 0."""
        return np.zeros(len(values), np.int32)

    @classmethod
    def named_strata(cls, column: TargetColumn) -> tuple[Array, Sequence[str]]:
        return cls.strata(column.values), [""]

    @classmethod
    def require_job_task(cls, spec: DataSpec) -> None:
        if spec.target_task not in (None, cls.task):
            raise UserError(f"The targets of {spec.source} are for {cls.task}, not {spec.task}.", ("data", "task"))

    @classmethod
    def named(cls, name: str, outputs: tuple[str, ...], spec: DataSpec) -> Self:
        """Checks the job's keys about targets, which needs no values."""
        cls.require_job_task(spec)
        key = ("data", "balance")
        if spec.balance and not cls.has_one_class:
            raise UserError(f"`balance` needs one class a sample, but the task is {cls.task}. Remove it.", key)
        if spec.balance and not spec.shuffle:
            raise UserError("`balance` draws samples at random, so it needs `shuffle: true`.", key)
        return cls(name=name, outputs=cls.settled_outputs(outputs, spec))

    @classmethod
    def settled_outputs(cls, found: tuple[str, ...], spec: DataSpec) -> tuple[str, ...]:
        raise NotImplementedError

    @classmethod
    def learn(cls, column: TargetColumn, rows: Array, spec: DataSpec) -> Self:
        """From the training `rows` alone."""
        return cls.named(column.name, column.outputs, spec)

    def carried(self, fresh: "Target") -> "Target":
        """What a new run's target becomes when it starts from weights that were trained for this one."""
        is_same = type(fresh) is type(self) and sorted(fresh.outputs) == sorted(self.outputs)
        return self.model_copy(update={"name": fresh.name}) if is_same else fresh

    def in_units(self, keeps_scale: bool) -> Self:
        """For a net whose outputs mean something as they are. `keeps_scale` if only their zero does."""
        return self

    @property
    def truth(self) -> Input | None:
        return None

    def truth_samples(self, column: TargetColumn) -> dict[str, Samples]:
        return {}

    def made_shape(self, sample: Shape) -> Shape | None:
        return None

    def summarised(self, made: Value, sample: Value) -> Value:
        return made

    def naive_answers(self, first: Input, samples: Samples, rows: Array) -> dict[str, Array]:
        """What can be said of those samples without a net, by the prefix of its figures."""
        return first.naive_answers(samples, rows)

    @property
    def has_threshold(self) -> bool:
        return False

    def with_threshold(self, threshold: float) -> Self:
        return self

    def with_usual(self, stored: Array) -> Self:
        given = stored[self.present(stored)]
        totals = np.bincount(given, minlength=len(self.outputs)) if given.ndim == 1 else given.sum(0, np.float64)
        return self.model_copy(update={"usual": tuple(self.averages(totals, len(given)).tolist())})

    def averages(self, totals: Array, count: int) -> Array:
        return totals / max(count, 1)

    def baseline(self, stored: Array) -> dict[str, float] | None:
        """The trivial answer's figures, where they are not those of `trivial_outputs`."""
        return None

    def trivial_outputs(self) -> Array:
        return np.asarray(self.outputs_for(np.array([self.usual]))[0])

    def outputs_for(self, scores: Array) -> Array:
        """The inverse of `scores`."""
        raise NotImplementedError

    def given(self, stored: Array) -> list[Given]:
        """Each sample's target in the form of an answer."""
        return [answer.said for answer in self.answers(self.outputs_for(stored), 1)]

    def doubts(self, outputs: Array, stored: Array) -> Array:
        """From 0 to 1, how strongly the outputs speak against each sample's target."""
        return np.asarray(np.abs(self.scores(outputs) - stored).max(axis=1))

    def matched(self, column: TargetColumn, where: Where) -> Array:
        """A source's values as stored targets. The net may have been trained on another source."""
        raise NotImplementedError

    def require_task(self, column: TargetColumn, where: Where, *others: Task) -> None:
        if column.task not in (self.task, *others):
            raise UserError(f"{where(0)} has a target for {column.task}, but the net is for {self.task}.")

    def example(self, random: np.random.Generator, count: int) -> Array:
        """Made-up stored targets."""
        return random.integers(0, 2, (count, len(self.outputs))).astype(np.float32)

    def present(self, stored: Array) -> Array:
        return np.asarray(stored >= 0 if stored.ndim == 1 else ~np.isnan(stored[:, 0]))

    def encode(self, stored: Array) -> Batch:
        return {"expected": np.where(np.isnan(stored), 0, stored).astype(np.float32)}

    def mix(self, own: Batch, partners: Batch, shares: Array) -> Batch:
        return {"expected": ((1 - shares) * own["expected"] + shares * partners["expected"]).astype(np.float32)}

    def compare(self, outputs: Value, rows: Mapping[str, Value], weights: Value) -> Comparison:
        raise NotImplementedError

    def outcomes(self, outputs: Array, expected: Array) -> Outcomes:
        raise NotImplementedError

    def scores(self, outputs: Array) -> Array:
        raise NotImplementedError

    def exported_scores(self, outputs: Value) -> Value:
        raise NotImplementedError

    def export_facts(self) -> dict[str, Any]:
        return {"output": "scores", "task": self.task, "classes": self.outputs}

    @property
    def units(self) -> Array:
        return np.ones(len(self.outputs))

    def answers(self, outputs: Array, top: int | None) -> list[Answer]:
        raise NotImplementedError

    def answer_columns(self, outputs: Array, top: int | None) -> AnswerColumns:
        """The same by heading, for a table."""
        answers = self.answers(outputs, top)
        ranks = zip(*((answer.scores or {}).items() for answer in answers), strict=True)
        columns: AnswerColumns = {"label": [label_text(answer.label or "") for answer in answers]}
        for rank, pairs in enumerate(ranks, 1):
            columns |= {
                f"class_{rank}": [name for name, _ in pairs],
                f"score_{rank}": np.array([one for _, one in pairs]),
            }
        return columns

    def findings(self, decoded: Array, stored: Array) -> Findings:
        raise NotImplementedError

    def said_text(self, decoded: Array) -> str:
        """One sample's answer, for people."""
        raise NotImplementedError

    def true_text(self, rows: Batch) -> str:
        """One sample's target, from its encoded rows."""
        raise NotImplementedError

    def summary(self) -> str:
        """What follows the number of samples, in a sentence about the data."""
        raise NotImplementedError


def softmax(logits: Array) -> Array:
    """Over the last axis, in float64."""
    wide = logits.astype(np.float64)
    return np.asarray(np.exp(wide - np.logaddexp.reduce(wide, -1, keepdims=True)))


def label_text(label: str | Sequence[str]) -> str:
    return label if isinstance(label, str) else ";".join(label)


def few(texts: Sequence[str]) -> str:
    return ", ".join(texts[:MOST_NAMES_SHOWN]) + ", …" * (len(texts) > MOST_NAMES_SHOWN) or "no label"


def require(holds: Array, where: Where, complaint: str) -> None:
    if not holds.all():
        raise UserError(f"{where(int(np.argwhere(~holds)[0, 0]))} {complaint}.")


def rows_named(array: Array, names: Sequence[str], where: Where) -> Array:
    """An array's rows, with a column for each name."""
    rows = array.reshape(len(array), -1)
    if len(names) != rows.shape[1]:
        raise UserError(f"{where(0)} has {rows.shape[1]} target(s), but {len(names)} are expected: {listing(names)}.")
    values = narrowed(rows)
    require(np.isfinite(values), where, "has a target too large for float32. Scale the targets down")
    return values
