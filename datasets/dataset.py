"""Opening data for training, evaluation and prediction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from singa.datasets.augment.base import augmented_shape
from singa.datasets.builtin import SETS, Progress, is_builtin
from singa.datasets.examples import Answers, Examples, Request, Samples, SplitName
from singa.datasets.holdout import hold_out
from singa.datasets.learning import digest, learn, settled_outputs
from singa.datasets.matching import fitted_samples, listing, matched_targets
from singa.datasets.normalization import given_moments
from singa.datasets.sources import Kind, kind_of, may_be_photo, read_source, refuse_idle_keys, unreadable
from singa.datasets.spec import DataSpec, Normalization
from singa.datasets.split import Split, join
from singa.engine.arrays import Array, Shape
from singa.engine.errors import UserError
from singa.engine.preprocessing import Preprocessing, Task

VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Dataset:
    preprocessing: Preprocessing
    train: Split
    validation: Split | None
    test: Split | None
    fingerprint: str
    """Changes when any sample or answer does, and not when the files are moved or copied."""


class Facts(NamedTuple):
    sample_shape: Shape
    """(H, W, C), as the net sees it."""
    task: Task
    outputs: tuple[str, ...]


def peek(spec: DataSpec) -> Facts | None:
    """Checks a job's data keys against its built-in set, without downloading it. `None` for other sources."""
    if not is_builtin(spec.source):
        return None
    chosen = SETS[spec.source]
    refuse_idle_keys(spec, Kind.BUILTIN)
    outputs = settled_outputs(spec, "classification", chosen.class_names(spec.classes))
    if missing := [name for name in chosen.class_names(spec.classes) if name not in outputs]:
        raise UserError(f"`classes` lacks {listing(missing)} of {chosen.name}. List them all.", ("data", "classes"))
    if isinstance(spec.normalize, Normalization):
        given_moments(spec.normalize, chosen.shape[-1])
    return Facts(augmented_shape(spec.augment, chosen.shape, "uint8"), "classification", outputs)


def open_dataset(
    spec: DataSpec, seed: int, known: Preprocessing | None = None, progress: Progress | None = None
) -> Dataset:
    """The job's data. With `known`, nothing is learned from it, and classes are matched to that net's by name."""
    peek(spec)
    request = Request(spec, known)
    with _blaming("source"):
        kind = kind_of(spec.source, request)
        refuse_idle_keys(spec, kind)
        found = read_source(spec.source, kind, request, progress)
        if "train" not in found:
            raise UserError(f"{spec.source} holds no training samples, only {' and '.join(found)} samples.")
        examples = found["train"]
        kept, held = _divide(spec, _answers(examples), seed, "validation" in found)
        preprocessing, samples = (known, fitted_samples(examples, known)) if known else learn(spec, examples, kept)
        with _blaming("classes" if spec.classes else "source"):
            train = _split("train", examples, preprocessing, samples, kept)
        test = _split("test", found["test"], preprocessing) if "test" in found else None
    with _blaming("validation"):
        apart = _validation_examples(spec, found, preprocessing, progress)
        validation = None if apart is None else _split("validation", apart, preprocessing)
    if len(held):
        validation = _split("validation", examples, preprocessing, samples, held)
    used = [part.fingerprint() for part in (examples, apart, found.get("test")) if part is not None]
    return Dataset(preprocessing, train, validation, test, digest(used))


def open_for_evaluation(source: str, spec: DataSpec, known: Preprocessing, progress: Progress | None = None) -> Split:
    """The source's test split, else its validation split, else all of it."""
    request = Request(spec, known)
    found = read_source(source, kind_of(source, request), request, progress)
    name = _first_of(found, "test", "validation", "train")
    _answers(found[name])
    return _split("all" if name == "train" else name, found[name], known)


def open_inputs(paths: Sequence[str], spec: DataSpec, known: Preprocessing, progress: Progress | None = None) -> Split:
    """Every sample of the inputs, in their order and without labels. A built-in set gives its test split."""
    request = Request(spec, known, needs_answers=False)
    kinds = {path: kind_of(path, request) for path in paths}
    parts: list[Examples] = []
    for are_photos, group in groupby(paths, lambda path: kinds[path] in (Kind.PHOTO_FOLDER, Kind.OTHER_FILE)):
        if are_photos:
            parts.append(_photo_inputs([Path(path) for path in group], request))
            continue
        for path in group:
            found = read_source(path, kinds[path], request, progress)
            parts.extend([found["test"]] if kinds[path] is Kind.BUILTIN else found.values())
    if not any(map(len, parts)):
        raise UserError("The inputs hold no samples.")
    return join([_inputs(part, known) for part in parts if len(part)])


def _photo_inputs(paths: list[Path], request: Request) -> Examples:
    from singa.datasets.photos import read_photo_inputs

    for path in paths:
        if path.is_file() and not may_be_photo(path):
            raise unreadable(path)
    if request.known and len(request.known.stored_shape) != 3:
        raise UserError(f"The net takes rows of numbers, and {paths[0]} is neither a .csv or .tsv nor an .npz.")
    return read_photo_inputs(paths, request)


def _inputs(examples: Examples, known: Preprocessing) -> Split:
    count = len(examples)
    return Split("inputs", fitted_samples(examples, known), count, np.arange(count), None, examples.name)


@contextmanager
def _blaming(key: Literal["source", "classes", "validation"]) -> Iterator[None]:
    """Points mistakes that name no key at this one."""
    try:
        yield
    except UserError as error:
        for each in error.errors:
            each.key = each.key or ("data", key)
        raise


def _answers(examples: Examples) -> Answers:
    if examples.answers is None:
        raise UserError(f"{examples.name(0)} has no label. Only `singa predict` takes samples without labels.")
    return examples.answers


def _first_of(found: dict[SplitName, Examples], *names: SplitName) -> SplitName:
    return next(name for name in names if name in found)


def _divide(spec: DataSpec, answers: Answers, seed: int, has_own_validation: bool) -> tuple[Array, Array]:
    """The rows to train on, and those held out."""
    total, count = len(answers.values), 0
    if spec.validation == "auto" and not has_own_validation and not is_builtin(spec.source):
        count = round(total * VALIDATION_SHARE)
    elif not isinstance(spec.validation, str) and spec.validation > 0:
        count = max(1, round(total * spec.validation))
    if not count:
        return np.arange(total), np.arange(0)
    kept, held = hold_out(answers, count, seed)
    if not len(held) and spec.validation != "auto":
        raise UserError(
            f"The {total} sample(s) cannot spare any for validation and still train on every class. "
            "Set `validation: none`.",
            ("data", "validation"),
        )
    return kept, held


def _validation_examples(
    spec: DataSpec, found: dict[SplitName, Examples], known: Preprocessing, progress: Progress | None
) -> Examples | None:
    """Validation samples that lie apart from the training samples."""
    if spec.validation == "auto":
        return found.get("validation")
    if not isinstance(spec.validation, str) or spec.validation == "none":
        return None
    request = Request(spec, known)
    other = read_source(spec.validation, kind_of(spec.validation, request), request, progress)
    examples = other[_first_of(other, "validation", "test", "train")]
    _answers(examples)
    return examples


def _split(
    name: str, examples: Examples, known: Preprocessing, samples: Samples | None = None, rows: Array | None = None
) -> Split:
    rows = np.arange(len(examples)) if rows is None else rows
    targets = matched_targets(examples, known.task, known.outputs)
    samples = fitted_samples(examples, known) if samples is None else samples
    return Split(name, samples, len(examples), rows, None if targets is None else targets[rows], examples.name)
