"""Opening data for training, evaluation and prediction."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np

from singa.datasets.examples import Examples, SplitName, digest
from singa.datasets.pipeline.holdout import hold_out
from singa.datasets.pipeline.split import Split, join
from singa.datasets.preprocessing import Preprocessing
from singa.datasets.samples import Samples
from singa.datasets.sources.base import Request, Splits
from singa.datasets.sources.builtin import Progress, is_builtin
from singa.datasets.sources.choice import job_source, may_be_photo, read_source, recognised, source_at, unreadable
from singa.datasets.spec import DataSpec
from singa.datasets.targets import Target
from singa.engine.arrays import Array
from singa.engine.errors import UserError

VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Dataset:
    preprocessing: Preprocessing
    train: Split
    validation: Split | None
    test: Split | None
    fingerprint: str
    """Changes when any sample or answer does, and not when the files are moved or copied."""

    @property
    def splits(self) -> dict[str, Split]:
        return {split.name: split for split in (self.train, self.validation, self.test) if split is not None}

    @property
    def reported(self) -> Split:
        """The split that training evaluates."""
        return next(split for split in (self.validation, self.test, self.train) if split is not None)


def peek(spec: DataSpec) -> tuple[Preprocessing, int] | None:
    """Checks a job's data keys against its built-in set, without downloading it. `None` for other sources."""
    return job_source(Request(spec)).peek(spec) if is_builtin(spec.source) else None


def open_dataset(
    spec: DataSpec, seed: int, known: Preprocessing | None = None, progress: Progress | None = None
) -> Dataset:
    """The job's data. With `known`, nothing is learned from it, and classes are matched to that net's by name."""
    request = Request(spec, known, progress=progress)
    with _blaming("source"):
        source = job_source(request)
        source.peek(spec)
        found = read_source(source, request)
        if "train" not in found:
            raise UserError(f"{spec.source} holds no training samples, only {' and '.join(found)} samples.")
        examples = _labelled(found["train"])
        kept, held = _divide(spec, examples, seed, wants_share=source.is_users and "validation" not in found)
        data, samples = (known, known.samples(examples)) if known else Preprocessing.learn(examples, kept, spec)
        with _blaming("classes" if spec.classes else "source"):
            train = _split("train", examples, data, samples, kept)
        test = _split("test", found["test"], data) if "test" in found else None
    with _blaming("validation"):
        apart = _validation_examples(found, Request(spec, data, progress=progress))
        validation = None if apart is None else _split("validation", apart, data)
    if len(held):
        validation = _split("validation", examples, data, samples, held)
    used = [data.fingerprint(part) for part in (examples, apart, found.get("test")) if part is not None]
    return Dataset(data, train, validation, test, digest(used))


def open_for_evaluation(source: str, spec: DataSpec, known: Preprocessing, progress: Progress | None = None) -> Split:
    """The source's test split, else its validation split, else all of it."""
    request = Request(spec, known, progress=progress)
    found = read_source(source_at(source, request), request)
    name = _first_of(found, "test", "validation", "train")
    return _split("all" if name == "train" else name, _labelled(found[name]), known)


def open_inputs(paths: Sequence[str], spec: DataSpec, known: Preprocessing, progress: Progress | None = None) -> Split:
    """Every sample of the inputs, in their order and without labels. A built-in set gives its test split."""
    request = Request(spec, known, needs_targets=False, progress=progress)
    sources = {path: recognised(path, request) for path in paths}
    parts: list[Examples] = []
    for source, group in groupby(paths, sources.__getitem__):
        files = list(map(Path, group))
        parts += source.inputs_to_predict(request) * len(files) if source else [_single_photos(files, request)]
    if not any(map(len, parts)):
        raise UserError("The inputs hold no samples.")
    return join([_inputs(part, known) for part in parts if len(part)])


def _single_photos(paths: list[Path], request: Request) -> Examples:
    from singa.datasets.sources.photos.reader import loose_photos

    for path in paths:
        if not may_be_photo(path):
            raise unreadable(path)
    return loose_photos(paths, request)


def _inputs(examples: Examples, known: Preprocessing) -> Split:
    return Split("inputs", known.samples(examples), len(examples), np.arange(len(examples)), {}, examples.where)


@contextmanager
def _blaming(key: Literal["source", "classes", "validation"]) -> Iterator[None]:
    """Points mistakes that name no key at this one."""
    try:
        yield
    except UserError as error:
        for each in error.errors:
            each.key = each.key or ("data", key)
        raise


def _labelled(examples: Examples) -> Examples:
    if not examples.targets:
        raise UserError(f"{examples.where(0)} has no label. Only `singa predict` takes samples without labels.")
    return examples


def _first_of(found: Splits, *names: SplitName) -> SplitName:
    return next(name for name in names if name in found)


def _divide(spec: DataSpec, examples: Examples, seed: int, wants_share: bool) -> tuple[Array, Array]:
    """The rows to train on, and those held out."""
    total, count = len(examples), 0
    if spec.validation == "auto" and wants_share:
        count = round(total * VALIDATION_SHARE)
    elif not isinstance(spec.validation, str) and spec.validation > 0:
        count = max(1, round(total * spec.validation))
    if not count:
        return np.arange(total), np.arange(0)
    first = examples.targets[0]
    kept, held = hold_out(Target.for_task(first.task).strata(first.values), count, seed)
    if not len(held) and spec.validation != "auto":
        raise UserError(
            f"The {total} sample(s) cannot spare any for validation and still train on every class. "
            "Set `validation: none`.",
            ("data", "validation"),
        )
    return kept, held


def _validation_examples(found: Splits, request: Request) -> Examples | None:
    """Validation samples that lie apart from the training samples."""
    location = request.spec.validation
    if location == "auto":
        return found.get("validation")
    if not isinstance(location, str) or location == "none":
        return None
    other = read_source(source_at(location, request), request)
    return _labelled(other[_first_of(other, "validation", "test", "train")])


def _split(
    name: str,
    examples: Examples,
    known: Preprocessing,
    samples: Mapping[str, Samples] | None = None,
    rows: Array | None = None,
) -> Split:
    rows = np.arange(len(examples)) if rows is None else rows
    targets = {target: stored[rows] for target, stored in known.stored_targets(examples).items()}
    return Split(name, samples or known.samples(examples), len(examples), rows, targets, examples.where)
