"""Opening data for training, evaluation and prediction."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from singa.datasets.examples import Examples, SplitName, digest
from singa.datasets.pipeline.corpus import open_corpus, whole_corpus
from singa.datasets.pipeline.self_supervised import classes_of, with_own_target
from singa.datasets.pipeline.split import Split
from singa.datasets.preprocessing import Inheritance, Preprocessing
from singa.datasets.samples import Samples
from singa.datasets.sources.base import Request, Source, Splits
from singa.datasets.sources.builtin import Progress, is_builtin
from singa.datasets.sources.choice import job_source, read_source, source_at
from singa.datasets.spec import USUAL_SHARE, DataSpec
from singa.datasets.splits import Division, Shares, SplitRule
from singa.datasets.splits.base import TEST, TRAIN, VALIDATION
from singa.datasets.splits.choice import settled_rule
from singa.datasets.targets import Target
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.text import counted

logger = logging.getLogger(__name__)

_HELD_OUT: tuple[Literal["validation", "test"], ...] = ("validation", "test")
_CODES = {"train": TRAIN, "validation": VALIDATION, "test": TEST}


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
    spec: DataSpec,
    known: Preprocessing | None = None,
    progress: Progress | None = None,
    earlier: Inheritance | None = None,
    net_reads_tokens: bool = False,
) -> Dataset:
    """The job's data. With `known`, nothing is learned from it, and classes are matched to that net's by name."""
    request = Request(spec, known, progress=progress, earlier=earlier, net_reads_tokens=net_reads_tokens)
    with _blaming("source"):
        source = job_source(request)
        if known.targets[0].has_positions if known else spec.task == "language_model" or source.is_corpus(request):
            if spec.fold:
                raise UserError("A language model's text is one stream, which has no folds.", ("data", "fold"))
            data, splits, fingerprint = open_corpus(request)
            return Dataset(data, splits["train"], splits.get("validation"), splits.get("test"), fingerprint)
        source.peek(spec)
        found, classes = _read(source, request)
        if "train" not in found:
            raise UserError(f"{spec.source} holds no training samples, only {' and '.join(found)} samples.")
        examples = _labelled(found["train"])
        shares = _shares(spec, examples, found, source.is_users)
        rule = known.split if known else None
        if not known and (source.is_users or any(shares)):
            rule = settled_rule(spec, examples, shares, earlier.split if earlier else None)
        division = rule.divide(examples, shares) if rule else Division(np.full(len(examples), TRAIN))
        rows = {name: np.flatnonzero(division.splits == code) for name, code in _CODES.items()}
        if not len(rows["train"]):
            raise UserError(f"The split of the weights' run holds out all of {spec.source}. Add samples to train on.")
        if spec.fold and not len(rows["test"]):
            problem = f"The {counted(len(examples), 'sample')} leave fold {spec.fold.number} of {spec.fold.of} empty"
            raise UserError(f"{problem}, as copies and groups stay together. Use fewer folds.", ("data", "fold"))
        data, samples = (
            (known, known.samples(examples)) if known else Preprocessing.learn(examples, rows["train"], spec, earlier)
        )
        with _blaming("classes" if spec.classes else "source"):
            whole = _split("train", examples, data, samples, division.clusters)
    splits = {name: whole.part(name, own) for name, own in rows.items() if len(own)}
    if not known:
        usual = [target.with_usual(splits["train"].targets[target.name]) for target in data.targets]
        usual = [target.model_copy(update={"classes": classes}) for target in usual] if classes else usual
        inherited = _of_other_data(earlier.split.rule, examples) if earlier and earlier.split else None
        data = data.model_copy(update={"split": rule, "targets": usual, "inherited_split": inherited})
    used, seen = [examples], _Seen(rule if source.is_users else None, examples)
    for name in _HELD_OUT:
        with _blaming(name):
            if apart := _given(name, found, Request(spec, data, progress=progress)):
                used.append(apart)
                splits |= seen.without(_split(name, apart, data), apart, data.inherited_split)
            elif name not in splits and getattr(spec, f"{name}_share") and not (known or earlier):
                problem = f"The {counted(len(examples), 'sample')} cannot spare any for {name}"
                raise UserError(
                    f"{problem} and still train on every class, as copies stay together. Set `{name}: none`."
                )
    fingerprint = digest([data.fingerprint(part) for part in used])
    return Dataset(data, splits["train"], splits.get("validation"), splits.get("test"), fingerprint)


def _read(source: Source, request: Request) -> tuple[Splits, tuple[str, ...]]:
    """Its splits with their targets, and the classes that a conditional net is given."""
    if request.unlabelled is None:
        if request.spec.conditional:
            raise UserError("`conditional` is for a GAN. Remove it.", ("data", "conditional"))
        return read_source(source, request), ()
    if request.spec.target and not request.spec.conditional:
        raise UserError(
            "This net learns without a target. To leave the column out, name it in data.ignore.", ("data", "target")
        )
    found = read_source(source, replace(request, needs_targets=request.spec.conditional))
    classes = classes_of(next(iter(found.values())), request)
    return {name: with_own_target(examples, request, classes) for name, examples in found.items()}, classes


class _Seen:
    """The samples that train or choose the weights, and so must not score them."""

    def __init__(self, rule: SplitRule | None, examples: Examples) -> None:
        self._rule = rule if rule and not rule.is_format_1 and rule.copies is None else None
        self._parts = [examples]

    def without(self, split: Split, examples: Examples, inherited: SplitRule | None) -> dict[str, Split]:
        """The split under its name, less those samples and the weights' own. Its own are seen from then on."""
        was_seen = _seen_by_weights(split.name, examples, inherited)
        if self._rule is None:
            kept = split.part(split.name, np.flatnonzero(~was_seen)) if was_seen.any() else split
            return {split.name: kept} if len(kept) else {}
        keys = self._rule.first_keys(examples)
        is_shared = np.isin(keys, np.concatenate([self._rule.first_keys(part) for part in self._parts]))
        self._parts.append(examples)
        if is_shared.any():
            message = "Left out %s of the %s %s samples, such as %s, which are also in the %s data."
            counts = f"{is_shared.sum():,}", f"{len(keys):,}"
            logger.warning(
                message,
                *counts,
                split.name,
                examples.where(int(is_shared.argmax())),
                " or ".join(("training", "validation")[: len(self._parts) - 1]),
            )
        kept = replace(split, clusters=keys).part(split.name, np.flatnonzero(~(is_shared | was_seen)))
        return {split.name: kept} if len(kept) else {}


def _of_other_data(rule: SplitRule, examples: Examples) -> SplitRule | None:
    """The weights' rule, with the marks of those of their samples that this job does not train on. It may have none."""
    others = np.array(rule.learned, np.uint64)
    with suppress(UserError):
        others = np.setdiff1d(others, rule.marks(examples))
    return rule.model_copy(update={"learned": others.tolist()}) if len(others) else None


def _seen_by_weights(name: str, examples: Examples, rule: SplitRule | None) -> Array:
    """A mask of the samples that the weights' run would not have held out, if it had this data."""
    with suppress(UserError):  # The source may lack a column that only that split reads.
        if rule and rule.copies is None and rule.knows(examples):
            splits = rule.divide(examples, Shares(USUAL_SHARE, USUAL_SHARE)).splits
            was_seen = splits != TEST if name == "test" else splits == TRAIN
            message = "The weights have learned from the %s data, so only the %s samples that their run held out count."
            logger.warning(message, name, f"{np.count_nonzero(~was_seen):,}")
            return np.asarray(was_seen)
    return np.zeros(len(examples), bool)


def open_for_evaluation(source: str, spec: DataSpec, known: Preprocessing, progress: Progress | None = None) -> Split:
    """The source's test split, else its validation split, else all of it."""
    request = Request(spec, known, progress=progress)
    if known.targets[0].has_positions:
        if Path(source).resolve() == Path(spec.source).resolve():
            logger.warning("%s is the text that the net was trained on, so its figures flatter the net.", source)
        return whole_corpus(source, request)
    found, _ = _read(source_at(source, request), request)
    name = _first_of(found, "test", "validation", "train")
    with suppress(UserError):  # It may lack a column that only the split reads.
        if known.split and known.split.copies is None and known.split.knows(found[name]):
            logger.warning("%s holds samples that the net was trained on, so its figures flatter the net.", source)
    return _split("all" if name == "train" else name, _labelled(found[name]), known)


@contextmanager
def _blaming(key: Literal["source", "classes", "validation", "test"]) -> Iterator[None]:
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


def _shares(spec: DataSpec, examples: Examples, found: Splits, is_users: bool) -> Shares:
    """A share that the job names takes at least one sample. A critic's figures are no reason to hold any out."""
    total, chooses = len(examples), Target.for_task(examples.targets[0].task).has_answers

    def share(name: Literal["validation", "test"]) -> float:
        setting = getattr(spec, name)
        if isinstance(setting, str):
            return USUAL_SHARE * (setting == "auto" and name not in found and is_users and chooses)
        return float(setting and max(setting, 1 / total))

    return Shares(share("validation"), 1 / spec.fold.of if spec.fold else share("test"))


def _given(name: Literal["validation", "test"], found: Splits, request: Request) -> Examples | None:
    """Samples for that split which lie apart from the training samples."""
    location = "none" if name == "test" and request.spec.fold else getattr(request.spec, name)
    if location == "auto":
        return found.get(name)
    if not isinstance(location, str) or location == "none":
        return None
    other, _ = _read(source_at(location, request), request)
    return _labelled(other[_first_of(other, name, "test", "validation", "train")])


def _split(
    name: str,
    examples: Examples,
    known: Preprocessing,
    samples: Mapping[str, Samples] | None = None,
    clusters: Array | None = None,
) -> Split:
    count, targets = len(examples), known.stored_targets(examples)
    samples = {**(samples or known.samples(examples)), **known.truth_samples(examples)}
    return Split(name, samples, count, np.arange(count), targets, examples.where, clusters)
