"""Class folders: by themselves, below train, val and test, or in Apache SINGA's `classes.txt` and `Data/`."""

import logging
from collections.abc import Collection
from pathlib import Path

import numpy as np

from singa.datasets.examples import SplitName, TargetColumn
from singa.datasets.sources.folders import contents, readable
from singa.datasets.sources.photos.index import LABEL, PHOTO, Listing, PathIndex
from singa.datasets.sources.photos.lists import annotated
from singa.datasets.sources.photos.walker import Walker, named_like_photo
from singa.datasets.sources.split_names import SPLIT_NAMES, split_named
from singa.datasets.tables.rows import read_text
from singa.datasets.tables.text import loose, tidy
from singa.datasets.targets.named import in_order
from singa.engine.errors import UserError, suggest
from singa.engine.text import counted, quoted, some

logger = logging.getLogger(__name__)

_UNLABELLED = ("images", "image", "img", "imgs", "photos", "unknown", "unlabeled", "unlabelled", "test")


def list_folders(root: Path, known_classes: Collection[str] = ()) -> dict[SplitName, Listing]:
    walker = Walker(root)
    folder = _unwrapped(root, known_classes)
    splits = _singa_layout(walker, folder)
    for split, place in ({} if splits else _split_folders(folder) or {"train": folder}).items():
        classes = splits["train"].targets[0].outputs if "train" in splits else known_classes
        folders = contents(place := _unwrapped(place, known_classes))[0]
        if split == "train" or not classes or len(folders) > 1 or _class_name(folders[0]) in classes:
            splits[split] = _class_folders(walker, place)
        elif listing := annotated(place, classes):
            splits[split] = listing
        elif loose(folders[0]) in _UNLABELLED:
            logger.info("%s: ignored, as its photos have no labels.", place)
        else:
            splits[split] = _class_folders(walker, place)
    walker.report()
    return splits


def list_unlabelled(root: Path) -> dict[SplitName, Listing]:
    """All photos in and below the folder, or below each split's."""
    walker, named = Walker(root), {split_named(name): root / name for name in contents(root)[0]}
    folders: dict[SplitName, Path] = {split: named[split] for split in SPLIT_NAMES if split in named}
    places = folders if len(folders) > 1 else {"train": root}
    listings = {split: Listing({PHOTO: PathIndex(root, walker.photos(place))}) for split, place in places.items()}
    walker.report()
    if not all(len(one.paths) for one in listings.values()):
        raise UserError(f"There are no photos in {root}, or in one of its splits.")
    return listings  # type: ignore[return-value]


def _holds_classes(folder: Path) -> bool:
    folders, files = contents(folder)
    return len(folders) > sum(map(named_like_photo, files))


def _unwrapped(folder: Path, known_classes: Collection[str]) -> Path:
    """Unpacking an archive often puts one more folder around the data."""
    folders, files = contents(folder)
    if len(folders) != 1 or readable(folders[0]) in known_classes or "classes.txt" in map(str.lower, files):
        return folder
    inner = folder / folders[0]
    leads_back = folder.resolve().is_relative_to(inner.resolve())
    return _unwrapped(inner, known_classes) if _holds_classes(inner) and not leads_back else folder


def _split_folders(folder: Path) -> dict[SplitName, Path]:
    """Nothing unless class folders lie below a split's name: `train` beside `bus` and `car` is a class."""
    names = contents(folder)[0]
    splits: dict[SplitName, Path] = {}
    for name in names:
        if (split := split_named(name)) and _holds_classes(folder / name):
            if split in splits:
                raise UserError(f"{splits[split]} and {folder / name} are both the {split} split. Keep one of them.")
            splits[split] = folder / name
    others = [name for name in names if folder / name not in splits.values()]
    if not splits and len(set(map(split_named, names)) - {None}) > 1:
        raise _no_classes(folder / min(names, key=lambda name: split_named(name) != "train"))
    if len(splits) == 1 and any(not split_named(name) and _has_own_photos(folder / name) for name in others):
        return {}
    if splits and others:
        logger.info("%s: ignored %s, as no split of class folders.", folder, some(map(quoted, others)))
    return {split: splits[split] for split in SPLIT_NAMES if split in splits}


def _has_own_photos(folder: Path) -> bool:
    return any(map(named_like_photo, contents(folder)[1]))


def _singa_layout(walker: Walker, folder: Path) -> dict[SplitName, Listing]:
    folders, files = contents(folder)
    data = next((folder / name for name in folders if name.lower() == "data"), None)
    listed = next((folder / name for name in files if name.lower() == "classes.txt"), None)
    if not data or not listed:
        return {}
    classes = tuple(filter(None, map(tidy, read_text(listed).splitlines())))
    for name in classes:
        if classes.count(name) > 1:
            raise UserError(f"{listed} names {quoted(name)} twice. Remove one of the lines.")
    for name in map(_class_name, contents(data)[0]):
        if name not in classes:
            advice = suggest(name, classes) or " Add it there, or move the folder away."
            raise UserError(f"{data} has a folder {quoted(name)}, which {listed} does not name.{advice}")
    return {"train": _class_folders(walker, data, classes)}


def _class_name(folder_name: str) -> str:
    return tidy(readable(folder_name))


def _class_folders(walker: Walker, folder: Path, classes: tuple[str, ...] | None = None) -> Listing:
    folders, files = contents(folder)
    for link in (folder / name for name in files if not named_like_photo(name)):
        if link.is_symlink() and not link.exists():
            raise UserError(f"{link} is a link to {link.readlink()}, which is not there. Mount it, or remove the link.")
    paths, found = PathIndex(walker.root), []
    for name in folders:
        start = len(paths)
        paths.extend(walker.photos(folder / name, (folder.resolve(),)))
        if len(paths) > start:
            found.append((_class_name(name), len(paths) - start))
        else:
            logger.warning("%s holds no photos.", folder / name)
    if not found:
        raise _no_classes(folder)
    if strays := [name for name in files if named_like_photo(name)]:
        count = counted(len(strays), "photo")
        logger.warning("%s: left out %s outside the class folders (%s).", folder, count, some(map(quoted, strays)))
    names = classes or in_order({name for name, _ in found})
    places = {name: place for place, name in enumerate(names)}
    labels = np.repeat(np.array([places[name] for name, _ in found], np.int32), [count for _, count in found])
    return Listing({PHOTO: paths}, [TargetColumn(LABEL, "classification", names, labels)])


def _no_classes(folder: Path) -> UserError:
    lists = [name for name in contents(folder)[1] if name.lower().endswith((".csv", ".tsv"))]
    return UserError(
        f"{folder} has no class folders with photos in them. Make a folder for each class, such as cats/ and dogs/, "
        f"or give a CSV of paths and labels as the source{f', such as {folder / lists[0]}' if lists else ''}."
    )
