"""A net's inputs and targets, as they were learned from its training data. They travel in the snapshot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field

from singa.datasets.examples import Examples, InputColumn, digest
from singa.datasets.inputs import Input, Picture, Tokens
from singa.datasets.samples import Samples
from singa.datasets.spec import DataSpec
from singa.datasets.splits import SplitRule
from singa.datasets.splits.choice import EarlierSplit
from singa.datasets.tables.cells import Notation
from singa.datasets.targets import Classes, Masks, NextTokens, Target
from singa.datasets.targets.unlabelled import Unlabelled
from singa.datasets.vocabularies import Numbered
from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.nn.ends import Batch, Task
from singa.engine.parts import Spec
from singa.engine.text import counted, listing


@dataclass(frozen=True)
class Inheritance:
    """What comes with the weights that a run starts from."""

    inputs: Sequence[Input] = ()
    targets: Sequence[Target] = ()
    split: EarlierSplit | None = None


class Published(Spec):
    """What a pretrained net is built from."""

    model_config = ConfigDict(extra="ignore")

    config: dict[str, Any] = {}
    """Its config.json."""
    graph: str | None = None
    """Of an ONNX model: its nodes and constants, packed."""
    has_new_head: bool = False
    """Whether a dense layer follows that graph."""
    pooling: Literal["mean", "max", "first", "last"] | None = None
    """Set for a model without a head, whose output is an embedding."""
    has_unit_length: bool = False
    """Whether that embedding is divided by its length."""


class Preprocessing(Spec):
    # A later release may add keys without a new snapshot format.
    model_config = ConfigDict(extra="ignore")

    inputs: Annotated[list[Input], Field(min_length=1)]
    targets: Annotated[list[Target], Field(min_length=1)]
    notation: Notation = Notation()
    """How the training table wrote numbers and dates."""
    split: SplitRule | None = None
    """`None` for a public set that is split as it was published."""
    inherited_split: SplitRule | None = None
    """That of the run whose weights this one started from, if it had other samples."""
    published: Published | None = None
    skips_last_layer: bool = False
    """The net ends in a softmax or sigmoid that its loss and its scores apply themselves."""

    @classmethod
    def plain(cls, shape: Shape, classes: int) -> Self:
        """For timing a net on pictures in bytes."""
        return cls(inputs=[Picture.plain(shape)], targets=[Classes(name="y", outputs=tuple(map(str, range(classes))))])

    @classmethod
    def plain_for(cls, task: Task | None, shape: Shape, classes: int) -> Self:
        plain, target = cls.plain(shape, max(classes, 2)), Target.for_task(task or Classes.task)
        if issubclass(target, Unlabelled):
            plain.targets[0] = target(name=target.own_name, outputs=target.own_outputs)
        elif target is Masks:
            sides, names = (shape[0], shape[1]), plain.targets[0].outputs
            plain.targets[0] = Masks(name="mask", outputs=names, stored=sides, seen=sides)
        return plain

    @classmethod
    def plain_tokens(cls, length: int, vocabulary: int, classes: int) -> Self:
        """The same on tokens. Without classes, each next one is the target."""
        tokens = Tokens.of(Numbered(count=vocabulary), length)
        target = Classes(name="y", outputs=tuple(map(str, range(classes)))) if classes else next_tokens(tokens)
        return cls(inputs=[tokens], targets=[target])

    @property
    def fed(self) -> list[Input]:
        """The inputs, and the targets that are fed as those are."""
        return [*self.inputs, *(target.truth for target in self.targets if target.truth)]

    @property
    def tokens(self) -> Tokens | None:
        return next((one for one in self.inputs if isinstance(one, Tokens)), None)

    @classmethod
    def learn(
        cls, examples: Examples, rows: Array, spec: DataSpec, earlier: Inheritance | None = None
    ) -> tuple[Self, dict[str, Samples]]:
        """From the training `rows` alone. It also gives all the examples' samples, by input."""
        for names in ([column.name for column in columns] for columns in (examples.inputs, examples.targets)):
            if len(set(names)) < len(names):
                raise UserError(f"Two of {listing(names)} are one column, or have one name. Rename or remove one.")
        targets = [Target.for_task(column.task).learn(column, rows, spec) for column in examples.targets]
        earlier = earlier or Inheritance()
        for place, (old, fresh) in enumerate(zip(earlier.targets, targets, strict=False)):
            # What the job says of classes or scaling goes first.
            if spec.classes is None and (fresh.has_classes or spec.normalize == "auto"):
                targets[place] = old.carried(fresh)
        learned, offered = [], list(earlier.inputs)
        for place, column in enumerate(examples.inputs):
            if before := next((one for one in offered if one.suits(column)), None):
                offered.remove(before)
                learned.append(before.carried(column, rows, spec, examples.where, is_first=not place))
            elif found := Input.for_column(column).learn(column, rows, spec, is_first=not place):
                learned.append(found)
        notation = examples.cells.notation() if examples.cells else Notation()
        zero, units = targets[0].scores(np.zeros((1, len(targets[0].outputs))))[0], targets[0].units
        preprocessing = cls(
            inputs=[one.for_target(zero, units) for one, _ in learned], targets=targets, notation=notation
        )
        return preprocessing, {one.name: samples for one, samples in learned}

    def inputs_from(self, kind: type) -> list[Input]:
        return [one for one in self.inputs if one.reads is kind]

    def _paired(self, examples: Examples) -> list[tuple[Input, InputColumn]]:
        """Each input takes the next column that it can read."""
        offered, pairs = list(examples.inputs), []
        for one in self.inputs:
            column = next((column for column in offered if isinstance(column, one.reads)), None)
            if column is None:
                raise one.lack(examples.where(0))
            offered.remove(column)
            pairs.append((one, column))
        return pairs

    def samples(self, examples: Examples) -> dict[str, Samples]:
        return {one.name: one.samples(column, examples.where) for one, column in self._paired(examples)}

    def stored_targets(self, examples: Examples) -> Batch:
        if len(examples.targets) != len(self.targets):
            given, names = counted(len(examples.targets), "target"), listing([one.name for one in self.targets])
            raise UserError(f"{examples.where(0)} has {given}, but the net has {names}.")
        pairs = zip(self.targets, examples.targets, strict=True)
        return {target.name: target.matched(column, examples.where) for target, column in pairs}

    def truth_samples(self, examples: Examples) -> dict[str, Samples]:
        return self.targets[0].truth_samples(examples.targets[0])

    def fingerprint(self, examples: Examples) -> str:
        """Changes when what the net gets of them does, and not when the files are moved or copied."""
        further = [column.digest() for _, column in self._paired(examples)[1:]]
        return digest([examples.digest, *further]) if further else examples.digest


def next_tokens(tokens: Tokens) -> NextTokens:
    return NextTokens(outputs=tuple(tokens.vocabulary.names()), length=tokens.length)
