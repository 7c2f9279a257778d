"""What the engine needs to know of a net's inputs and targets. `datasets` has the parts that provide it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, Protocol

import numpy as np

from singa.engine.arrays import Array, Shape
from singa.engine.graph.core import DataType, Graph, Value
from singa.engine.graph.maths import where
from singa.engine.graph.ops.feeding import Border
from singa.engine.graph.ops.token_loss import Decoder
from singa.engine.nn.columns import RawColumn
from singa.engine.nn.ranking import Ranking

Task = Literal[
    "classification", "multi_label", "regression", "language_model", "segmentation", "reconstruction", "generation"
]
Batch = Mapping[str, Array]
"""Arrays by name, each with a row for every sample."""


class NetInput(Protocol):
    has_pixels: ClassVar[bool]
    """Whether it can be cropped, mirrored and shifted."""

    @property
    def name(self) -> str: ...

    @property
    def vocabulary_size(self) -> int:
        """0 unless it holds tokens."""

    @property
    def shorter_lengths(self) -> Sequence[int]:
        """Rising. A batch of tokens goes through the graph for the least length that holds it."""

    @property
    def stored_shape(self) -> Shape: ...

    @property
    def sample_shape(self) -> Shape:
        """What the net sees of a stored sample."""

    def store(self, capacity: int) -> Value:
        """Room for so many stored samples on the device."""

    def enter(self, graph: Graph, store: Value, placements: Value, border: Border, dtype: DataType) -> Value:
        """Adds the nodes that make the net's input of the stored samples that `placements` pick."""

    def centred(self, count: int) -> Array:
        """The placements that show the first `count` stored samples as evaluation sees them."""

    def example(self, count: int) -> Array:
        """Made-up stored samples."""

    def export_facts(self) -> dict[str, Any]:
        """What a program needs in order to feed an exported net."""

    def raw_columns(self) -> Sequence[RawColumn]:
        """The table columns that an export takes in its place."""

    def raw_example(self, count: int) -> Batch:
        """Their cells in `example`."""


class Comparison:
    """One target's outputs beside its true values, in the active graph. Each kind of target has what suits it.

    Samples whose weight is 0 are absent: they count in no sum.
    """

    calls = 1
    """How many decisions the net makes of a sample."""
    units: Array
    """What one unit of each of `errors` is in the user's."""
    decode: Decoder | None = None
    """Set where `outputs` are features, of which this makes each position's logits."""

    keeps_scores = False
    """Whether `decoded` must tell every class's score."""
    kept: Sequence[Value] = ()
    """What `losses` made that the metrics read too, so that fusion must leave it."""

    def __init__(self, outputs: Value, rows: Mapping[str, Value], weights: Value) -> None:
        self.outputs, self.rows, self.weights = outputs, rows, weights

    def present(self) -> Value:
        """(N, 1). Like `expected`, it is made anew for each reader, so that it is fused and never stored."""
        return self.weights > 0

    def losses(self, terms: Callable[[Value, Value], Value], summed: bool) -> Value:
        """The batch's weighted loss, or each sample's. `terms` gets the outputs and what they should be."""
        return where(self.weights, terms(self.outputs, self.expected()) * self.weights, 0).sum(None if summed else -1)

    def further_losses(self, loss: Any) -> Mapping[str, Value]:
        """The batch's, by name, for objectives that pull against the head's own loss."""
        return {}

    def expected(self) -> Value:
        """What the outputs should be, in their shape: chances, or standardised values."""
        return self.rows["expected"]

    @cached_property
    def decoded(self) -> Value:
        """The few numbers of each sample that say what the net answered."""
        return self.outputs

    def right(self) -> Value:
        """(N, `calls`): 1 for each call that is right."""
        raise NotImplementedError

    @cached_property
    def class_counts(self) -> Value:
        """(3, classes): right predictions, all predictions, and true cases."""
        raise NotImplementedError

    def rank(self) -> Value:
        """(N, 1): how many classes are ahead of the true one."""
        raise NotImplementedError

    def errors(self) -> Value:
        raise NotImplementedError


@dataclass(frozen=True)
class Outcomes:
    """What the net said of some samples, beside what it should have said, for a metric in NumPy."""

    outputs: Array
    """(N, outputs): logits, or values in the target's own units."""
    targets: Array
    """(N, outputs): the chance of each class or label, or values in the target's own units."""
    said: Array
    true: Array
    """Which classes or labels were predicted, and which are right, as booleans."""

    @property
    def said_class(self) -> Array:
        return np.asarray(self.outputs.argmax(axis=1))

    @property
    def true_class(self) -> Array:
        return np.asarray(self.targets.argmax(axis=1))

    @property
    def errors(self) -> Array:
        return np.asarray(self.outputs - self.targets)


@dataclass(frozen=True)
class Findings:
    """What an evaluation shows of one target, among the samples that have it. Each kind fills in what it has."""

    mistakes: Array | None = None
    """The share of each sample's calls that are wrong."""
    class_counts: Callable[[Array], Array] | None = None
    """(3, outputs), given each sample's weight: right predictions, all predictions, and true cases."""
    classes: tuple[Array, Array] | None = None
    values: tuple[Array, Array] | None = None
    """Each sample's true and predicted class, or values."""
    losses: Array | None = None
    """Each sample's, where figures are made of them."""
    overlaps: Array | None = None
    """Of masks: each one's own `class_counts`."""
    rankings: Mapping[str, Ranking] = field(default_factory=dict)
    """By class, where the scores were kept. Of two classes, only the rarer has one."""

    @property
    def errors(self) -> Array:
        assert self.values is not None
        return np.asarray(self.values[1] - self.values[0])


class NetTarget(Protocol):
    """`stored` targets are as a split holds them, with a row or a number for each sample."""

    task: ClassVar[Task]

    @property
    def name(self) -> str: ...

    @property
    def outputs(self) -> Sequence[str]:
        """The names of its head's outputs."""

    @property
    def truth(self) -> NetInput | None:
        """Where it is a picture, which is fed as an input is. `compare` gets that as the row `truth`."""

    def made_shape(self, sample: Shape) -> Shape | None:
        """Of what the net makes of such a sample, unless that is a number for each of `outputs`."""

    def summarised(self, made: Value, sample: Value) -> Value:
        """The head's outputs, from what the net made."""

    def present(self, stored: Array) -> Array:
        """Which samples have this target."""

    def encode(self, stored: Array) -> Batch:
        """The rows that go to the device."""

    def mix(self, own: Batch, partners: Batch, shares: Array) -> Batch:
        """The rows of samples that each take a share, (N, 1), of a partner."""

    def compare(self, outputs: Value, rows: Mapping[str, Value], weights: Value) -> Comparison: ...

    def outcomes(self, outputs: Array, expected: Array) -> Outcomes: ...

    def findings(self, decoded: Array, stored: Array) -> Findings: ...

    @property
    def has_threshold(self) -> bool:
        """Whether its answer may differ from the device's, which is the likeliest class."""

    def scores(self, outputs: Array) -> Array:
        """Outputs as users want them, in float64: probabilities, or values in the target's units."""

    def exported_scores(self, outputs: Value) -> Value:
        """The same in the active graph."""

    def export_facts(self) -> dict[str, Any]:
        """`output` names its tensor, and the rest says how to read that."""

    @property
    def units(self) -> Array:
        """How large a difference of 1 in each output is in `scores`, at most."""
