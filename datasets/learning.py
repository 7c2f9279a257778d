"""What a new net learns of its data before the first step: its outputs, the samples' shape and their moments."""

import hashlib
import json
import logging
from collections import Counter

import numpy as np

from singa.datasets.augment.base import augmented_shape
from singa.datasets.examples import Answers, Examples, Recipe, Samples
from singa.datasets.matching import listing
from singa.datasets.normalization import Moments, column_moments, given_moments, measured_moments
from singa.datasets.spec import DataSpec, Normalization
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.preprocessing import Preprocessing, Task

log = logging.getLogger(__name__)


def learn(spec: DataSpec, examples: Examples, rows: Array) -> tuple[Preprocessing, Samples]:
    """The examples must have answers. Only those at `rows` are measured."""
    answers = examples.answers
    assert answers is not None
    outputs = settled_outputs(spec, answers.task, answers.names)
    _warn_of_empty_classes(answers, outputs)
    recipe = examples.learn(rows)
    samples = examples.samples(recipe)
    sample_shape = augmented_shape(spec.augment, samples.shape, samples.dtype)
    divisor = 255 if samples.dtype == "uint8" and len(samples.shape) == 3 else 1
    mean, std = _input_moments(spec, examples, recipe, samples, rows, divisor)
    scales_targets = answers.task == "regression" and spec.normalize == "auto"
    target_mean, target_std = column_moments(answers.values[rows]) if scales_targets else ((0.0,), (1.0,))
    preprocessing = Preprocessing(
        reader=examples.reader,
        recipe=recipe,
        stored_shape=samples.shape,
        stored_type=samples.dtype,
        sample_shape=sample_shape,
        divisor=divisor,
        mean=mean,
        std=std,
        task=answers.task,
        outputs=outputs,
        target_mean=target_mean,
        target_std=target_std,
    )
    return preprocessing, samples


def _warn_of_empty_classes(answers: Answers, outputs: tuple[str, ...]) -> None:
    if answers.task == "classification" and answers.values.ndim == 1:
        present = {answers.names[place] for place in np.flatnonzero(np.bincount(answers.values))}
        if empty := [name for name in outputs if name not in present]:
            log.warning("No training sample has the class %s.", listing(empty))


def _input_moments(
    spec: DataSpec, examples: Examples, recipe: Recipe, samples: Samples, rows: Array, divisor: int
) -> Moments:
    channels = samples.shape[-1]
    if isinstance(spec.normalize, Normalization):
        return given_moments(spec.normalize, channels)
    if spec.normalize == "none":
        return (0.0,) * channels, (1.0,) * channels
    identity = [examples.fingerprint(), recipe, samples.shape, hashlib.sha256(rows.tobytes()).hexdigest()]
    return measured_moments(samples, rows, divisor, digest(identity))


def require_task(spec: DataSpec, task: Task) -> None:
    if spec.task not in ("auto", task):
        raise UserError(f"The targets of {spec.source} are for {task}, not {spec.task}.", ("data", "task"))


def settled_outputs(spec: DataSpec, task: Task, names: tuple[str, ...]) -> tuple[str, ...]:
    """The net's outputs, once the keys about targets are known to suit them."""
    require_task(spec, task)
    if spec.balance and task != "classification":
        raise UserError(f"`balance` needs one class a sample, but the task is {task}. Remove it.", ("data", "balance"))
    if spec.balance and not spec.shuffle:
        raise UserError("`balance` draws samples at random, so it needs `shuffle: true`.", ("data", "balance"))
    if spec.classes is not None and task == "regression":
        raise UserError(
            "The targets are numbers to predict, so `classes` has no effect. Remove it, or set `task: classification`.",
            ("data", "classes"),
        )
    outputs = names if spec.classes is None else tuple(spec.classes)
    key = ("data", "source" if spec.classes is None else "classes")
    if twice := [name for name, count in Counter(outputs).items() if count > 1]:
        raise UserError(f"The classes name {listing(twice)} twice.", key)
    if len(outputs) < (2 if task == "classification" else 1):
        raise UserError(f"There is nothing to tell apart: the classes are {listing(outputs) or 'none'}.", key)
    return outputs


def digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]
