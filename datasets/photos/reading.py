"""From a source of photos to checked examples."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from singa.datasets.examples import Examples, Request, SplitName
from singa.datasets.photos.checking import check
from singa.datasets.photos.decoding import photo_size
from singa.datasets.photos.examples import PhotoExamples
from singa.datasets.photos.folders import list_folders
from singa.datasets.photos.index import Listing, PathIndex
from singa.datasets.photos.lists import list_rows
from singa.datasets.photos.rule import ResizeRule
from singa.datasets.photos.samples import PhotoSamples, cache_budget
from singa.datasets.photos.walking import Walker
from singa.engine.errors import UserError, counted
from singa.engine.preprocessing import Preprocessing

logger = logging.getLogger(__name__)

USUAL_SIDE = 224
_LARGEST_SIDE = 8192
_NAMED_FAULTS = 20


def read_photos(path: Path, request: Request) -> dict[SplitName, Examples]:
    if path.is_dir() and not request.needs_answers:
        return {"train": read_photo_inputs([path], request)}
    return _checked(list_photos(path, request), request)


def read_photo_inputs(paths: Sequence[Path], request: Request) -> Examples:
    """Unlabelled photos: the files as given, and everything in and below the folders."""
    index = PathIndex(Path(), (name for path in paths for name in _photos_at(path)))
    return _checked({"train": Listing(index, None)}, request)["train"]


def list_photos(path: Path, request: Request) -> dict[SplitName, Listing]:
    """The files and their labels, without decoding any."""
    if not path.is_dir():
        return list_rows(path, request)
    if request.spec.task not in ("auto", "classification") and not request.known:
        advice = f"For {request.spec.task}, list the photos in a CSV."
        raise UserError(f"Class folders give each photo one class. {advice}", ("data", "task"))
    return list_folders(path, request.known.outputs if request.known else ())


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


def _checked(listings: dict[SplitName, Listing], request: Request) -> dict[SplitName, Examples]:
    known = request.known
    rule = _rule_of_net(known) if known else _rule_of_job(request, next(iter(listings.values())).paths)
    budget = cache_budget()
    splits: dict[SplitName, Examples] = {}
    faults: list[str] = []
    for split, listing in listings.items():
        samples = PhotoSamples(listing.paths, rule, budget)
        budget -= samples.cache_bytes
        verdict = check(samples)
        if verdict.faults:
            faults += [f"{listing.paths[index]}: {reason}" for index, reason in verdict.faults.items()]
            sound = [index for index in range(len(listing.paths)) if index not in verdict.faults]
            listing = listing.take(sound)
            samples.keep(sound)
        splits[split] = PhotoExamples(samples, listing.answers, verdict.digest)
    if faults:
        _report(faults, may_skip=request.spec.skip_bad_files and all(map(len, splits.values())), request=request)
    return splits


def _report(faults: list[str], may_skip: bool, request: Request) -> None:
    lines = faults[:_NAMED_FAULTS] + [f"and {len(faults) - _NAMED_FAULTS:,} more"] * (len(faults) > _NAMED_FAULTS)
    files, named = counted(len(faults), "file"), "".join(f"\n  {line}" for line in lines)
    if may_skip:
        logger.warning("Skipped %s that cannot be decoded:%s", files, named)
        return
    can_ask = not request.known and not request.spec.skip_bad_files
    advice = ", or set data.skip_bad_files=true to go on without them" if can_ask else ""
    raise UserError(f"{files} cannot be decoded:{named}\nMend or remove such files{advice}.")


def _rule_of_job(request: Request, paths: PathIndex) -> ResizeRule:
    size = request.spec.image_size or _natural_size(paths)
    height, width = (size, size) if isinstance(size, int) else size
    if max(height, width) > _LARGEST_SIDE:
        raise UserError(f"A side can have at most {_LARGEST_SIDE} pixels.", ("data", "image_size"))
    return ResizeRule(height=height, width=width, fit=request.spec.fit or "crop")


def _natural_size(paths: PathIndex) -> int | tuple[int, int]:
    """Small pictures of one size, such as digits, gain nothing from being enlarged."""
    sizes = set(probed_sizes(paths))
    if len(sizes) != 1:
        return USUAL_SIDE
    width, height = sizes.pop()
    return (height, width) if max(height, width) <= USUAL_SIDE else USUAL_SIDE


def _rule_of_net(known: Preprocessing) -> ResizeRule:
    if known.reader == PhotoExamples.reader:
        return ResizeRule.model_validate(known.recipe)
    if len(known.stored_shape) != 3:
        raise UserError(f"This net takes rows of {known.stored_shape[0]} numbers, not photos.")
    height, width, channels = known.stored_shape
    if channels not in (1, 3):
        raise UserError(f"This net takes pictures of {channels} channels, and photos have 1 or 3. Give it an .npz.")
    return ResizeRule(height=height, width=width, channels=1 if channels == 1 else 3)
