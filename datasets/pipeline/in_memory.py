"""Samples that a program hands to a net: tables, arrays and PIL pictures."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image
from PIL.ImageFile import ImageFile

from singa.datasets.examples import Examples
from singa.datasets.inputs.columns import Columns
from singa.datasets.pipeline.split import Split
from singa.datasets.preprocessing import Preprocessing
from singa.datasets.samples import ArraySamples
from singa.datasets.sources.arrays.columns import ArrayColumn
from singa.datasets.sources.arrays.source import Arrays, Held
from singa.datasets.sources.base import Request
from singa.datasets.sources.photos.decoder import BadPhoto, Photo, pixels
from singa.datasets.sources.table import Table
from singa.datasets.tables import frames
from singa.engine.arrays import Array, channels_first
from singa.engine.errors import UserError

_FEW_ROWS = 16
_CHANNELS = ((), (1,), (3,), (4,))


def of_table(cells: frames.Cells, request: Request) -> Examples:
    assert request.known is not None
    names = [name for one in request.known.inputs for name in one.column_names]
    sheet = frames.sheet_of(cells, () if request.is_forecast else names)
    return Table(location=frames.NAME).splits_of(request.cells(sheet), request)["train"]


def plain_rows(cells: frames.Cells, known: Preprocessing) -> Split | None:
    """A few rows whose cells need no reading and no warning, without the cost that each column has otherwise."""
    table, count = known.inputs[0], len(next(iter(cells.values()), ()))
    if len(known.inputs) > 1 or type(table) is not Columns or not 0 < count <= _FEW_ROWS:
        return None
    rows = []
    for row in range(count):
        stored = [one.plain(cells[one.column][row]) if one.column in cells else None for one in table.features]
        if None in stored:
            return None
        rows.append([number for numbers in stored for number in numbers or ()])
    samples = {table.name: ArraySamples(np.array(rows, np.float32))}
    return Split("inputs", samples, count, np.arange(count), {}, f"{frames.NAME}:{{}}".format)


def of_arrays(given: Array | Mapping[str, Any], request: Request) -> Examples:
    """A lone array may also be one sample."""
    assert request.known is not None
    first = request.known.inputs[0]
    if isinstance(given, np.ndarray):
        shape = first.stored_shape
        is_one = given.shape in (shape, channels_first(shape)) or (shape[2:] == (1,) and given.shape == shape[:2])
        is_one |= first.has_pixels and given.ndim == 3 and shape[2] > 1 and shape[2] in (given.shape[0], given.shape[2])
        is_one |= bool(first.vocabulary_size) and given.ndim == 1 and given.dtype.kind != "U"
        given = {"x": given[None] if is_one else given}
    found = Arrays(location="arrays").splits_of(
        Held({name: as_array(name, one) for name, one in given.items()}), request
    )
    if not found:
        raise UserError("The inputs hold no samples.")
    return next(iter(found.values()))


def as_array(name: str, given: object) -> Array:
    try:
        array = np.asarray(given)
        if array.dtype == object:
            array = array.astype(str if all(isinstance(one, str) for one in array.flat) else float)
    except (TypeError, ValueError) as error:
        raise UserError(f"{name!r} is no array of numbers or of texts with one shape ({error}).") from error
    return array


def as_photo(given: str | os.PathLike[str] | Image.Image | Array) -> Photo:
    """One that was only opened is read from its file, and so gets the pixels that `singa predict` would."""
    if isinstance(given, np.ndarray):
        given = given if given.shape[2:] in _CHANNELS else given.transpose(1, 2, 0)
        return Image.fromarray(given[..., 0] if given.shape[2:] == (1,) else given)
    if isinstance(given, ImageFile) and given.tile and not given.decoderconfig and not given.tell():
        return given.filename if isinstance(given.filename, str) and os.path.isfile(given.filename) else given  # noqa: PTH113
    return given if isinstance(given, Image.Image) else os.fspath(given)


def is_picture(array: Array) -> bool:
    """(H, W), (H, W, C) or (C, H, W), in bytes."""
    is_planar = array.ndim == 3 and len(array) in (1, 3)
    return (
        array.dtype == np.uint8 and array.size > 0 and array.ndim >= 2 and (is_planar or array.shape[2:] in _CHANNELS)
    )


def of_photos(photos: Sequence[Photo], names: Sequence[str], known: Preprocessing) -> Examples:
    rule, stack = known.inputs[0].photo_rule(names[0]), []
    for photo, name in zip(photos, names, strict=True):
        try:
            stack.append(pixels(photo, rule))
        except BadPhoto as error:
            raise UserError(f"{name} cannot be read: {error}.") from error
    return Examples(len(stack), names.__getitem__, [ArrayColumn("photo", np.stack(stack), "")], [], "")
