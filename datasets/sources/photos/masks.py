"""Reading masks, checking them against their pictures, and settling what their values are."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from singa.datasets.examples import Examples, MaskColumn, SampleColumn, TargetColumn, digest
from singa.datasets.legend import MOST_CLASSES, Legend, colour_values, value_text
from singa.datasets.prefetch import map_in_threads
from singa.datasets.resize_rule import ResizeRule
from singa.datasets.samples import Region, Samples
from singa.datasets.sources.base import Request, Splits
from singa.datasets.sources.photos.decoder import BadPhoto, framed, upright, upright_size
from singa.datasets.sources.photos.index import PHOTO, Listing, PathIndex
from singa.datasets.sources.photos.pairs import Pairs
from singa.datasets.sources.photos.reader import checked
from singa.datasets.sources.photos.samples import cache_budget
from singa.datasets.targets import Masks
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.text import counted, some

_FEWEST_TO_DOUBT, _MOST_IN_ONE = 20, 64
_VALUES_KEY = ("data", "mask_values")


class _Scan(NamedTuple):
    path: str
    size: tuple[int, int]
    counts: dict[int, int]
    """By value, or by index where it has a palette."""
    palette: list[int] | None
    checksum: str

    def colour(self, index: int) -> int:
        return int(colour_values(np.array([*(self.palette or ()), *[0] * 768][3 * index : 3 * index + 3])))

    def values(self, by_index: bool) -> Counter[int]:
        found = Counter[int]()
        for value, count in self.counts.items():
            found[value if by_index or self.palette is None else self.colour(value)] += count
        return found


def _values(picture: Image.Image, by_index: bool) -> Array:
    """What is transparent is 0."""
    if picture.mode == "L" or picture.mode.startswith(("I", "F")) or (picture.mode == "P" and by_index):
        return np.asarray(picture).astype(np.int32)
    pixels = np.asarray(picture.convert("RGB" if picture.mode == "P" else "RGBA"))
    return colour_values(pixels[..., :3] * (pixels[..., 3:] > 0).all(axis=-1, keepdims=True))


def _scan(photo: str, path: str) -> _Scan | str:
    """Or what is wrong."""
    try:
        mask, is_lossy = upright(path)
        size = upright_size(photo)
    except BadPhoto as error:
        return f"{path}: {error}"
    if mask.size != size:
        return "{}: it is {} x {}, but {} is {} x {}".format(path, *mask.size, photo, *size)
    values, counts = np.unique(_values(mask, by_index=True), return_counts=True)
    if len(values) > (_MOST_IN_ONE if mask.mode != "P" else 256) or (is_lossy and len(values) > 2):
        cause = "JPEG has smeared its values" if is_lossy else "its edges may be smoothed, or each object numbered"
        return f"{path}: it has {len(values):,} different values, as {cause}. Save it as PNG, with one value a class"
    palette, checksum = (
        mask.getpalette() if mask.mode == "P" else None,
        hashlib.sha256(Path(path).read_bytes()).hexdigest(),
    )
    return _Scan(path, size, dict(zip(values.tolist(), counts.tolist(), strict=True)), palette, checksum)


def _scanned(pairs: Mapping[str, str], photos: Sequence[str]) -> list[_Scan]:
    scans = list(map_in_threads(lambda at: _scan(photos[at], pairs[photos[at]]), range(len(photos))))
    if faults := [one for one in scans if isinstance(one, str)]:
        raise UserError(
            f"{counted(len(faults), 'mask')} cannot be used:" + "".join(f"\n  {one}." for one in faults[:20])
        )
    return [one for one in scans if isinstance(one, _Scan)]


def _legend(scans: Sequence[_Scan], request: Request) -> Legend:
    spec = request.spec
    if request.known and isinstance(known := request.known.targets[0], Masks):
        return known.legend
    # Programs that shrink a PNG give each file a palette of its own, whose indices mean nothing.
    colours = {(index, one.colour(index)) for one in scans if one.palette for index in one.counts}
    by_index = all(one.palette for one in scans) and len(colours) == len(dict(colours))
    palette = max((one.palette or [] for one in scans), key=len) if by_index else None
    sets = [set(one.values(by_index)) for one in scans]
    uses, ignored = Counter(value for own in sets for value in own), spec.ignore_value
    if set(uses) == {0, 1, 255} and not any(own >= {1, 255} for own in sets) and ignored == "auto":
        del uses[min((1, 255), key=uses.__getitem__)]
    if ignored == "auto":
        others = set(uses) - {255}
        is_void = (
            255 in uses
            and len(others) > 1
            and max(others) < 2 * len(others) + 20
            and 255 not in (spec.mask_values or ())
        )
        ignored = 255 if is_void else "none"
    values = spec.mask_values or sorted(set(uses) - {ignored})
    for value in values if spec.mask_values is None and len(scans) >= _FEWEST_TO_DOUBT and len(values) > 2 else ():
        if uses[value] == 1:
            path = next(one.path for one, own in zip(scans, sets, strict=True) if value in own)
            advice = "Mend it, or list every class's value in data.mask_values."
            raise UserError(f"{path} has the value {value_text(value)}, which no other mask has. {advice}", _VALUES_KEY)
    if not 2 <= len(set(values)) == len(values) <= MOST_CLASSES:
        raise UserError(
            f"Masks need 2 to {MOST_CLASSES} different values, not {some(map(value_text, values))}.", _VALUES_KEY
        )
    return Legend(values=values, ignored=None if isinstance(ignored, str) else ignored, palette=palette)


class MaskSamples(Samples):
    """By the pictures' rule, with the nearest pixel."""

    dtype = "uint8"

    def __init__(self, paths: Sequence[str], rule: ResizeRule, legend: Legend) -> None:
        self._paths, self._rule, self._legend, self.shape = paths, rule, legend, (rule.height, rule.width, 1)
        self._cache: dict[int, Array] = {}
        self._room = cache_budget() // 3 // (rule.height * rule.width)

    def _indices(self, index: int, region: Region | None) -> Image.Image:
        values, places = _values(upright(self._paths[index])[0], bool(self._legend.palette)), self._legend.places
        known = np.array(sorted(places))
        stored = np.array([places[value] for value in known], np.uint8)[
            np.searchsorted(known, values).clip(0, len(known) - 1)
        ]
        whole = Image.fromarray(stored)
        box, size = (region(*whole.size), self._rule.size) if region else self._rule.place(*whole.size)
        inside = (max(box[0], 0), max(box[1], 0), min(box[2], whole.width), min(box[3], whole.height))
        return framed(whole.resize(size, Image.Resampling.NEAREST, inside), self._rule.size, 0)

    def load(self, index: int) -> Array:
        if (sample := self._cache.get(index)) is None:
            sample = np.asarray(self._indices(index, None)).reshape(self.shape)
        return self._cache.setdefault(index, sample) if index < self._room else sample

    def array(self) -> Array | None:
        return (
            np.stack(list(map_in_threads(self.load, range(len(self._paths)))))
            if len(self._paths) <= self._room
            else None
        )

    def picture(self, index: int, region: Region | None = None) -> Image.Image:
        grey = super().picture(index) if region is None else self._indices(index, region)
        return Image.frombytes("P", grey.size, grey.tobytes())


def with_masks(pairs: Pairs, request: Request) -> Splits:
    """The whole picture is shown unless the job says otherwise, and no margin is cut off."""
    request = replace(request, spec=request.spec.model_copy(update={"fit": request.spec.fit or "stretch"}))
    splits = checked({split: Listing({PHOTO: PathIndex(Path(), own)}) for split, own in pairs.items()}, request)
    scans = {split: _scanned(pairs[split], list(map(one.where, range(len(one))))) for split, one in splits.items()}
    legend = _legend(next(iter(scans.values())), request)
    names = request.wanted().outputs or (
        ("background", "foreground") if len(legend.values) == 2 else tuple(map(value_text, legend.values))
    )
    if len(set(names)) != len(legend.values):
        values = some(map(value_text, legend.values), 30)
        raise UserError(f"The masks have the values {values}. Give each one name, in that order.", ("data", "classes"))
    return {split: _examples(splits[split], own, legend, names) for split, own in scans.items()}


def _examples(photos: Examples, scans: Sequence[_Scan], legend: Legend, names: tuple[str, ...]) -> Examples:
    places, areas, (column,) = legend.places, np.zeros((len(scans), len(names) + 1)), photos.inputs
    for row, one in zip(areas, scans, strict=True):
        for value, count in one.values(bool(legend.palette)).items():
            if value not in places:
                known = some(map(value_text, legend.values), 30)
                raise UserError(
                    f"{one.path} has the value {value_text(value)}, which is none of the classes': {known}."
                )
            row[places[value]] += count
    assert isinstance(column, SampleColumn) and column.resize is not None
    samples, shares = (
        MaskSamples([one.path for one in scans], column.resize, legend),
        areas[:, 1:] / areas[:, 1:].sum(1, keepdims=True).clip(1),
    )
    masks = MaskColumn(samples, legend, shares, np.array([one.size for one in scans]))
    target = TargetColumn.without_values("mask", Masks.task, names, len(scans), masks)
    return replace(photos, targets=[target], checksum=digest([photos.digest, [one.checksum for one in scans]]))
