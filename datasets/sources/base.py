"""The family of sources: how a kind of file is recognised, and read into named columns."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from singa.datasets.examples import (
    CellColumns,
    Examples,
    SampleColumn,
    SplitName,
    TargetColumn,
    Texts,
    Wanted,
    WindowColumn,
)
from singa.datasets.inputs import Input
from singa.datasets.inputs.columns import learned_features
from singa.datasets.preprocessing import Inheritance, Preprocessing
from singa.datasets.sources.builtin import Progress
from singa.datasets.sources.give_aways import give_aways
from singa.datasets.spec import DataSpec
from singa.datasets.tables.cells import Cells, Notation
from singa.datasets.tables.reader import TableFile
from singa.datasets.tables.rows import Encoding
from singa.datasets.tables.sheet import Sheet
from singa.datasets.targets import Classes, Target
from singa.datasets.targets.unlabelled import Unlabelled
from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.parts import Part
from singa.engine.randomness import generator

Splits = dict[SplitName, Examples]
"""The split is "train" unless the source itself sets some samples aside."""

_SURVEYED_ROWS = 20_000
END_OF_TEXT = "\x1e"
TABLE_ENDINGS = (".csv", ".tsv", ".tab", ".txt")


@dataclass(frozen=True)
class Request:
    spec: DataSpec
    known: Preprocessing | None = None
    """Set when the data is for a net that exists."""
    needs_targets: bool = True
    """False for prediction, where the source may lack labels."""
    progress: Progress | None = None
    earlier: Inheritance | None = None
    """What comes with the weights that a new net starts from."""
    net_reads_tokens: bool = False
    """Of a new net. It settles what the job leaves to the data."""
    kept: Sequence[str] = ()
    """Columns to copy to the predictions."""

    @property
    def is_for_format_1(self) -> bool:
        rule = self.known.split if self.known else self.earlier and self.earlier.split and self.earlier.split.rule
        return bool(rule and rule.is_format_1)

    @property
    def unlabelled(self) -> type[Unlabelled] | None:
        """The kind of target, if it needs no labels."""
        task = self.known.targets[0].task if self.known else self.spec.target_task
        kind = Target.for_task(task) if task else Target
        return kind if issubclass(kind, Unlabelled) else None

    @property
    def is_forecast(self) -> bool:
        return bool(self.known.inputs_from(WindowColumn)) if self.known else self.spec.task == "forecast"

    @property
    def wants_text(self) -> bool:
        if self.known:
            return self.known.tokens is not None
        spec = self.spec
        return bool(self.net_reads_tokens or spec.text_names or spec.tokenizer or spec.task == "language_model")

    def wanted(self, place: int = 0) -> Wanted:
        if self.unlabelled:
            classes = getattr(self.known.targets[0], "classes", ()) if self.known else self.spec.classes
            return Wanted(Classes.task, tuple(classes or ()) or None)
        if self.known:
            target = self.known.targets[min(place, len(self.known.targets) - 1)]
            return Wanted(target.task, target.outputs)
        task, classes = self.spec.target_task, self.spec.classes
        has_classes = task is None or Target.for_task(task).has_classes
        return Wanted(task, tuple(classes) if classes is not None and has_classes else None)

    def sample_input(self, place: int = 0) -> Input | None:
        """The net's input for that column of pictures or rows."""
        return next(iter(self.known.inputs_from(SampleColumn)[place:]), None) if self.known else None

    @property
    def names_only_cells(self) -> bool:
        """Whether the net, or else the job, reads nothing but a table's cells."""
        if self.known:
            return not self.known.inputs_from(SampleColumn)
        return bool(self.spec.inputs) and not self.spec.picture_names

    def table(self, path: Path) -> TableFile:
        return TableFile(path, self.encoding(path), self.spec.sheet, tuple(self.kept), is_for_training=not self.known)

    def encoding(self, path: Path) -> Encoding:
        """The job's is certain for its own source. Another file may well be in UTF-8."""
        is_own = os.path.abspath(path) == os.path.abspath(self.spec.source)  # noqa: PTH100
        return Encoding(self.spec.encoding if is_own else None, self.spec.encoding, is_checked=not self.known)

    def cells(self, sheet: Sheet) -> Cells:
        chosen = Notation(decimal_mark=self.spec.decimal_mark, date_order=self.spec.date_order)
        return Cells(sheet, chosen, self.known.notation if self.known else Notation())


@dataclass(frozen=True)
class Survey:
    """What choosing a net needs to know of a source's training samples."""

    noun: str
    samples: int
    targets: Sequence[Target]
    class_sizes: Array | None = None
    """Of the first target, where it is one class a sample."""
    shape: Shape | None = None
    """Of samples that are arrays already."""
    photo_sizes: Array | None = None
    """The widths and heights of some."""
    columns: Sequence[str] = ()
    """Those of a table that can be learned from."""
    validation_samples: int = 0
    give_aways: Sequence[str] = ()
    """Columns that tell the target by themselves. They are not among `columns`."""
    texts: Texts | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    """Of `columns`."""
    settings: Mapping[str, object] = field(default_factory=dict)
    """Keys of `data` that were found, and that a job should state."""

    @classmethod
    def of(cls, noun: str, targets: Sequence[TargetColumn], columns: CellColumns | None, is_first: bool) -> "Survey":
        values = targets[0].values
        sizes = np.bincount(values + 1, minlength=1)[1:] if values.ndim == 1 else None
        rows = np.arange(len(values))
        if columns and len(rows) > _SURVEYED_ROWS:
            rows = np.sort(generator(0, "survey").choice(len(rows), _SURVEYED_ROWS, replace=False))
            columns, targets = columns.take(rows), [one.take(rows) for one in targets]
        telling = give_aways(columns, targets, is_first) if columns and values.any() else []
        if columns:
            columns = replace(
                columns, roles={name: role for name, role in columns.roles.items() if name not in telling}
            )
        features = learned_features(columns, np.arange(len(rows)), is_first) if columns else []
        if not all(one.outputs for one in targets):
            raise UserError(f"No {noun} has a label, so there is nothing to learn.")
        found = [Target.for_task(one.task)(name=one.name, outputs=one.outputs) for one in targets]
        roles = {feature.column: columns.roles[feature.column] for feature in features} if columns else {}
        return cls(noun, len(values), found, sizes, columns=list(roles), give_aways=telling, roles=roles)


class Source(Part, kind="source"):
    """A kind of file or folder that holds samples. `choice.py` says in which order they are tried."""

    is_named_in_jobs = False
    noun: ClassVar[str]
    keys: ClassVar[tuple[str, ...]] = ()
    """The keys of `data` that it follows, among those that only some sources can."""
    is_users: ClassVar[bool] = True
    """False for a public set, whose splits are its publisher's."""

    location: str

    @property
    def path(self) -> Path:
        return Path(self.location)

    @classmethod
    def recognises(cls, path: Path, start: bytes | None, request: Request) -> bool:
        """`start` is a file's first bytes, or `None` for a folder."""
        return False

    def read(self, request: Request) -> Splits:
        raise NotImplementedError

    def inputs_to_predict(self, request: Request) -> Iterable[Examples]:
        """In pieces, which may be read only as they are wanted."""
        return list(self.read(request).values())

    def is_corpus(self, request: Request) -> bool:
        """Whether a job that names no task wants a language model of it."""
        return False

    def documents(self, request: Request) -> Callable[[], Iterator[str]]:
        """Reads its text from the start, in pieces of bounded length, with `END_OF_TEXT` between documents."""
        raise UserError(f"A language model needs text files or a table's column, but {self.location} is {self.noun}.")

    def peek(self, spec: DataSpec) -> tuple[Preprocessing, int] | None:
        """Stand-ins for its inputs and targets, and its number of training samples, if those need no reading."""
        return None

    def guess_target(self, spec: DataSpec) -> tuple[str, str] | None:
        """Where a job must name its target: the likeliest, and a sentence that says why."""
        return None

    def survey(self, spec: DataSpec) -> Survey:
        return self.survey_of(self.read(Request(spec)))

    def survey_without_labels(self, spec: DataSpec) -> Survey:
        request = Request(spec, needs_targets=False)
        assert request.unlabelled is not None
        splits = self.read(request)
        return self.survey_of(
            {name: replace(one, targets=[request.unlabelled.column(len(one))]) for name, one in splits.items()}
        )

    def survey_of(self, splits: Splits) -> Survey:
        examples = splits.get("train")
        if not examples or not examples.targets:
            raise UserError(f"{self.location} holds no labelled training samples.")
        first, last = examples.inputs[0], examples.inputs[-1]
        shape = first.shape if isinstance(first, SampleColumn) else None
        noun = "row" if shape is None else "picture" if len(shape) == 3 else "sample"
        survey = Survey.of(noun, examples.targets, last if isinstance(last, CellColumns) else None, last is first)
        texts = first if isinstance(first, Texts) else None
        return replace(survey, shape=shape, texts=texts, noun="text" if texts else noun)
