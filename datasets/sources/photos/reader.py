"""From a source of photos to checked examples."""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from singa.datasets.examples import Examples, SampleColumn, SplitName
from singa.datasets.prefetch import ITEMS_AHEAD, map_in_threads
from singa.datasets.resize_rule import USUAL_SIDE, ResizeRule
from singa.datasets.sources.base import Request, Splits
from singa.datasets.sources.photos.decoder import deep_levels, photo_size
from singa.datasets.sources.photos.index import PHOTO, Listing, PathIndex
from singa.datasets.sources.photos.samples import PhotoSamples, cache_budget
from singa.datasets.sources.photos.verdicts import check
from singa.datasets.sources.photos.walker import Walker
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.home import available_host_bytes
from singa.engine.text import counted, format_bytes

logger = logging.getLogger(__name__)

_LARGEST_SIDE = 8192
_NAMED_FAULTS = 20
_PROBED_FOR_LEVELS = 256


@dataclass(eq=False)
class _PhotoColumn(SampleColumn):
    name: str
    photos: PhotoSamples
    checksum: str
    file_keys: Array

    def __post_init__(self) -> None:
        self.shape, self.resize = self.photos.shape, self.photos.rule

    def digest(self) -> str:
        return self.checksum

    def keys(self) -> Array:
        return self.file_keys

    def samples(self) -> PhotoSamples:
        return self.photos


def loose_photos(paths: Sequence[Path], request: Request) -> Examples:
    """Unlabelled photos: the files as given, and everything in and below the folders."""
    _rule_of_net(request, 0, str(paths[0]))
    index = PathIndex(Path(), (name for path in paths for name in _photos_at(path)))
    return checked({"train": Listing({PHOTO: index})}, request)["train"]


def probed_sizes(paths: PathIndex) -> list[tuple[int, int]]:
    """The widths and heights of some photos from all through the list."""
    return list(filter(None, (photo_size(paths[index]) for index in range(0, len(paths), len(paths) // 64 + 1))))


def _photos_at(path: Path) -> Iterator[str]:
    if not path.is_dir():
        yield str(path)
        return
    walker, found = Walker(path), False
    for name in walker.photos(path):
        found = True
        yield str(path / name)
    walker.report()
    if not found:
        raise UserError(f"There are no photos in {path}.")


def checked(listings: dict[SplitName, Listing], request: Request) -> Splits:
    """Decodes every photo. A row goes if any of its photos is bad."""
    budget, faults = cache_budget(), list[str]()
    rules = [
        _rule_of_net(request, place, paths[0]) or _rule_of_job(request, place, paths)
        for place, paths in enumerate(next(iter(listings.values())).photos.values())
    ]
    splits: Splits = {}
    for split, listing in listings.items():
        columns, bad = [], set[int]()
        for (name, paths), rule in zip(listing.photos.items(), rules, strict=True):
            samples = PhotoSamples(paths, rule, budget)
            budget -= samples.cache_bytes
            verdict = check(samples)
            faults += [f"{paths[index]}: {reason}" for index, reason in verdict.faults.items()]
            bad |= verdict.faults.keys()
            columns.append(
                _PhotoColumn(name, samples, verdict.digest, np.frombuffer(bytes.fromhex(verdict.keys), "<u8"))
            )
        if bad:
            sound = [index for index in range(len(listing.paths)) if index not in bad]
            listing = listing.take(sound)
            for column in columns:
                column.photos.keep(sound)
                column.file_keys = column.file_keys[sound]
        splits[split] = _examples(listing, columns)
    if faults:
        _report(faults, may_skip=request.spec.skip_bad_files and all(map(len, splits.values())), request=request)
    return splits


def _examples(listing: Listing, photos: Sequence[_PhotoColumn]) -> Examples:
    state, further = hashlib.sha256(photos[0].checksum.encode()), listing.columns
    for target in listing.targets:
        state.update(json.dumps(target.outputs).encode())
        state.update(target.values.tobytes())
    inputs, cells = ([*photos, further], further.cells) if further else (photos, None)
    return Examples(len(listing.paths), listing.paths.__getitem__, inputs, listing.targets, state.hexdigest(), cells)


def _report(faults: list[str], may_skip: bool, request: Request) -> None:
    lines = faults[:_NAMED_FAULTS] + [f"and {len(faults) - _NAMED_FAULTS:,} more"] * (len(faults) > _NAMED_FAULTS)
    files, named = counted(len(faults), "file"), "".join(f"\n  {line}" for line in lines)
    if may_skip:
        logger.warning("Skipped %s that cannot be decoded:%s", files, named)
        return
    can_ask = not request.known and not request.spec.skip_bad_files
    advice = ", or set data.skip_bad_files=true to go on without them" if can_ask else ""
    raise UserError(f"{files} cannot be decoded:{named}\nMend or remove such files{advice}.")


def _rule_of_job(request: Request, place: int, paths: PathIndex) -> ResizeRule:
    """What the job leaves open follows the weights that it starts from, and else the photos."""
    spec, pictures = (
        request.spec,
        [one for one in (request.earlier.inputs if request.earlier else ()) if one.has_pixels],
    )
    earlier = pictures[place].photo_rule(paths[0]) if place < len(pictures) else None
    size = spec.image_size or (earlier.shape[:2] if earlier and earlier.height > 1 else _natural_size(paths))
    height, width = (size, size) if isinstance(size, int) else size
    if max(height, width) > _LARGEST_SIDE:
        raise UserError(f"A side can have at most {_LARGEST_SIDE} pixels.", ("data", "image_size"))
    batch = min(spec.batch_size or 1, len(paths))
    if (needed := batch * height * width * 3 * (1 + ITEMS_AHEAD)) > (available := available_host_bytes()):
        raise UserError(
            f"Batches of {batch:,} photos of {height:,} x {width:,} need {format_bytes(needed)}, and "
            f"{format_bytes(available)} are free. Lower data.image_size or data.batch_size.",
            ("data", "image_size"),
        )
    rule = earlier or ResizeRule(height=height, width=width)
    framing = {"fit": spec.fit, "kept": 1} if spec.fit else {}
    return rule.model_copy(
        update={"height": height, "width": width, "levels": rule.levels or _used_levels(paths)} | framing
    )


def _used_levels(paths: PathIndex) -> tuple[float, float] | None:
    """Scanners and microscopes often use a small part of 16 bits, which would all become one byte."""
    probed = range(0, len(paths), len(paths) // _PROBED_FOR_LEVELS + 1)
    if not any(deep_levels(paths[index]) for index in probed[:: len(probed) // 8 + 1]):
        return None
    lows, highs, whites = zip(
        *filter(None, map_in_threads(lambda index: deep_levels(paths[index]), probed)), strict=True
    )
    low, high, white = min(lows), max(highs), max(whites)
    if low == high or (low >= 0 and high <= white and high - low > white / 2):
        return None
    margin = (high - low) / 16  # For the photos that were not looked at.
    return max(low - margin, min(low, 0)), high + margin


def _natural_size(paths: PathIndex) -> int | tuple[int, int]:
    """Small pictures of one size, such as digits, gain nothing from being enlarged."""
    sizes = set(probed_sizes(paths))
    if len(sizes) != 1:
        return USUAL_SIDE
    width, height = sizes.pop()
    return (height, width) if max(height, width) <= USUAL_SIDE else USUAL_SIDE


def _rule_of_net(request: Request, place: int, path: str) -> ResizeRule | None:
    return (request.sample_input(place) or request.known.inputs[0]).photo_rule(path) if request.known else None
