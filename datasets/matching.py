"""Fitting a source's samples and answers to a net, which may have been trained on another source."""

import logging
import re
from collections.abc import Iterable, Sequence

import numpy as np

from singa.datasets.examples import ArraySamples, Examples, Samples
from singa.engine.arrays import Array, Shape, channels_first
from singa.engine.errors import UserError, suggest
from singa.engine.preprocessing import Preprocessing, Task

log = logging.getLogger(__name__)


def listing(names: Sequence[str], most: int = 10) -> str:
    """Users' names for a message."""
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def are_whole_numbers(names: Iterable[str]) -> bool:
    return all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in names)


def matched_targets(examples: Examples, task: Task, outputs: tuple[str, ...]) -> Array | None:
    """The answers in the order of `outputs`, matched by name."""
    answers = examples.answers
    if answers is None:
        return None
    if answers.task != task and (answers.task, task) != ("classification", "multi_label"):
        raise UserError(f"{examples.name(0)} has a target for {answers.task}, but the net is for {task}.")
    if task == "regression" and set(answers.names) != set(outputs):
        raise UserError(f"{examples.name(0)} gives {listing(answers.names)}, but the net predicts {listing(outputs)}.")
    place_of = {name: place for place, name in enumerate(outputs)}
    places = np.array([place_of.get(name, -1) for name in answers.names], np.int32)
    _refuse_unknown_classes(examples, answers.names, answers.values, places < 0, outputs)
    if answers.values.ndim == 1 and task == "classification":
        return np.asarray(places[answers.values])
    rows = np.zeros((len(examples), len(outputs)), np.float32)
    if answers.values.ndim == 1:
        rows[np.arange(len(rows)), places[answers.values]] = 1
    else:
        rows[:, places[places >= 0]] = answers.values[:, places >= 0]
    return rows


def _refuse_unknown_classes(
    examples: Examples, names: tuple[str, ...], values: Array, is_unknown: Array, outputs: tuple[str, ...]
) -> None:
    if not is_unknown.any():
        return
    strays = np.argwhere(is_unknown[values] if values.ndim == 1 else (values != 0) & is_unknown)
    if len(strays):
        row = int(strays[0, 0])
        name = names[values[row] if values.ndim == 1 else strays[0, 1]]
        raise UserError(
            f"{examples.name(row)} has the class {name!r}, which is not one of the net's: {listing(outputs)}."
            f"{suggest(name, outputs) or ' Leave out its samples, or train with that class.'}"
        )


def fitted_samples(examples: Examples, known: Preprocessing) -> Samples:
    """The samples in the shape and number type that the net was trained on."""
    if known.reader == "table" and examples.reader != "table":
        raise UserError(f"The net reads a table's columns by name, and {examples.name(0)} has none. Give a CSV or TSV.")
    samples = examples.samples(known.recipe)
    if tuple(samples.shape) != known.stored_shape:
        raise UserError(
            f"{examples.name(0)} has the shape {_shown(samples.shape)}, but the net was trained on "
            f"{_shown(known.stored_shape)}. Give samples of that shape."
        )
    if samples.dtype == known.stored_type:
        return samples
    if known.stored_type == "float32":
        return _BytesAsFloats(samples, _byte_scale(examples, known))
    return ArraySamples(_as_bytes(examples, samples))


def _shown(shape: Shape) -> str:
    return " x ".join(map(str, channels_first(shape))) + (" (channels first)" if len(shape) == 3 else "")


def _byte_scale(examples: Examples, known: Preprocessing) -> float:
    """What takes bytes to the range of the numbers that the net was trained on."""
    low, high = known.recipe.get("range", (0, 255))
    if low >= 0 and high <= 1:
        log.info("The net was trained on pixels from 0 to 1, so these pictures' bytes are divided by 255.")
        return 1 / 255
    if low >= 0 and 32 <= high <= 255:
        return 1
    raise UserError(
        f"{examples.name(0)} is a picture in bytes, but the net was trained on numbers from {low:.3g} to "
        f"{high:.3g}, and how those were made is unknown. Give an .npz that is prepared in the same way."
    )


def _as_bytes(examples: Examples, samples: Samples) -> Array:
    array = samples.array()
    if array is None:
        array = np.stack([samples.load(index) for index in range(len(examples))])
    rounded = np.clip(array, 0, 255).astype(np.uint8)
    if not np.array_equal(rounded, array):
        row = int(np.argmax((rounded != array).reshape(len(array), -1).any(axis=1)))
        raise UserError(
            f"{examples.name(row)} holds numbers from {array[row].min():.3g} to {array[row].max():.3g}, but the net "
            "was trained on bytes. Give whole numbers from 0 to 255, without normalising them."
        )
    return np.asarray(rounded)


class _BytesAsFloats(Samples):
    def __init__(self, samples: Samples, scale: float) -> None:
        self._samples, self._scale = samples, np.float32(scale)
        self.shape, self.dtype = samples.shape, "float32"

    def load(self, index: int) -> Array:
        return self._samples.load(index).astype(np.float32) * self._scale
