"""Finding each picture's mask: in a folder beside it, under a suffix, or in a list."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from singa.datasets.examples import SplitName
from singa.datasets.sources.base import TABLE_ENDINGS, Request
from singa.datasets.sources.cell_columns import split_column
from singa.datasets.sources.folders import contents, readable
from singa.datasets.sources.photos.lists import listed_paths, names_photo
from singa.datasets.sources.photos.walker import Walker, named_like_photo
from singa.datasets.sources.split_names import SPLIT_NAMES, rows_by_split, split_named
from singa.datasets.tables.reader import TableFile
from singa.datasets.tables.rows import Rows
from singa.datasets.tables.text import loose
from singa.engine.errors import UserError
from singa.engine.text import counted, some

logger = logging.getLogger(__name__)

Pairs = dict[SplitName, dict[str, str]]
"""Each picture's mask."""

_MASKS = (
    "masks?|labels?|annotations?|ann|annots?|segmentations?|segmentationclass|segs?|gt|gtfine|groundtruths?|trimaps?"
)
_PICTURES = "images?|imgs?|jpegimages|photos?|pictures?|leftimg8bit|raw"
_SPLITS = "|".join(SPLIT_NAMES.values())
_FOLDER = re.compile(rf"(?P<before>{_SPLITS})?(?:(?P<masks>{_MASKS})|{_PICTURES})(?:dir)?(?P<after>{_SPLITS})?")
_MARK = re.compile(
    rf"[-_. ](?:(?P<masks>{_MASKS})|{_PICTURES})$|^(?:(?P<first>masks?)|images?|img)[-_ ]", re.IGNORECASE
)
_PROBED_FOLDERS, _PROBED_FILES = 40, 2000

_Key = tuple[SplitName, str]


def _placed(name: str) -> tuple[bool, _Key]:
    """Whether a path from the root is a mask's, and what it shares with its partner's."""
    *folders, file = Path(readable(name)).parts
    split: SplitName = "train"
    is_mask, rest, stem = False, [], Path(file).stem
    for folder in folders:
        role = _FOLDER.fullmatch(loose(folder))
        own = split_named((role["before"] or role["after"] or "") if role else folder)
        is_mask, split = is_mask or bool(role and role["masks"]), own or split
        rest += [] if role or own else [folder]
    mark = _MARK.search(stem)
    is_mask = is_mask or bool(mark and (mark["masks"] or mark["first"]))
    stem = _MARK.sub("", stem)
    return is_mask, (split, "/".join([*rest, Path(stem).stem if named_like_photo(stem) else stem]).casefold())


def _probed(root: Path) -> Iterator[str]:
    waiting = [Path()]
    for folder in islice(waiting, _PROBED_FOLDERS):
        folders, files = contents(root / folder)
        waiting += [folder / name for name in sorted(folders, key=lambda name: not _FOLDER.fullmatch(loose(name)))[:6]]
        yield from (str(folder / name) for name in filter(named_like_photo, files[:_PROBED_FILES]))


def has_masks(root: Path) -> bool:
    """A class may be called `mask` too, so most such files must have a picture of their name."""
    found: dict[bool, set[_Key]] = {False: set(), True: set()}
    for is_mask, key in map(_placed, _probed(root)):
        found[is_mask].add(key)
    return 2 * len(found[True] & found[False]) > len(found[True])


def _sorted(root: Path) -> tuple[dict[_Key, list[str]], dict[_Key, list[str]]]:
    walker, pictures, masks = Walker(root), defaultdict[_Key, list[str]](list), defaultdict[_Key, list[str]](list)
    for name in walker.photos(root):
        is_mask, key = _placed(name)
        (masks if is_mask else pictures)[key].append(str(root / name))
    walker.report()
    return pictures, masks


def pictures_to_segment(inputs: Sequence[str]) -> list[str]:
    """The files as given, a list's pictures, and those in and below the folders, without any masks."""
    pictures = []
    for path in map(Path, inputs):
        if not path.exists():
            raise UserError(f"There is no file or folder {path}.")
        if path.is_dir():
            own, masks = _sorted(path)
            pictures += [
                name for names in (*own.values(), *(masks[key] for key in masks if key not in own)) for name in names
            ]
        elif path.suffix.lower() in TABLE_ENDINGS:
            sheet = TableFile(path, is_path=names_photo).read()
            place = _mask_place([one[0] for one in sheet.columns], [one.name for one in sheet.columns], None)
            columns = [one for at, one in enumerate(sheet.columns) if at != place and names_photo(one[0])]
            pictures += [name for column in columns[:1] for name in listed_paths(sheet, column)]
        else:
            pictures.append(str(path))
    if not pictures:
        raise UserError("The inputs hold no pictures.")
    return list(dict.fromkeys(pictures))


def paired(root: Path, request: Request) -> Pairs:
    pictures, masks = _sorted(root)
    if not masks:
        raise UserError(f"{root} holds no masks. Put them in masks/ beside images/, or end their names in _mask.")
    if twice := next((paths for paths in (*pictures.values(), *masks.values()) if len(paths) > 1), None):
        raise UserError(f"{twice[0]} and {twice[1]} have one name, so their partner is in doubt. Keep one.")
    for split in {split for split, _ in pictures} - {split for split, _ in masks} - {"train"}:
        logger.info("%s: ignored the %s pictures, which have no masks.", root, split)
        pictures = {key: paths for key, paths in pictures.items() if key[0] != split}
    if alone := [paths[0] for key, paths in pictures.items() if key not in masks]:
        message = f"{counted(len(alone), 'picture')} without a mask: {some(alone, 20)}"
        if not request.spec.skip_bad_files:
            raise UserError(f"{root} has {message}. Add the masks, or set data.skip_bad_files=true.")
        logger.warning("Left out %s.", message)
    if spare := [paths[0] for key, paths in masks.items() if key not in pictures]:
        logger.warning("Left out %s without a picture: %s.", counted(len(spare), "mask"), some(spare))
    pairs = {
        split: {paths[0]: masks[key][0] for key, paths in pictures.items() if key[0] == split and key in masks}
        for split in SPLIT_NAMES
    }
    return {split: own for split, own in pairs.items() if own}


def _mask_place(cells: list[str], header: list[str], target: str | None) -> int | None:
    places = [place for place, cell in enumerate(cells) if names_photo(cell)]

    def is_mask(place: int) -> bool:
        name = loose(header[place]) if place < len(header) else ""
        return (
            name == loose(target)
            if target
            else bool(re.fullmatch(f"({_MASKS})(path|file|name)*", name)) or _placed(cells[place])[0]
        )

    masks = list(filter(is_mask, places))
    return masks[0] if len(places) == 2 and len(masks) == 1 else None


def lists_masks(path: Path, request: Request) -> bool:
    rows = [row.cells for row in islice(Rows(path, peek=True), 2)]
    return (
        bool(rows)
        and len(request.spec.picture_names) < 2
        and _mask_place(rows[-1], rows[0], next(iter(request.spec.target_names), None)) is not None
    )


def listed(path: Path, request: Request) -> Pairs:
    sheet = replace(request.table(path), is_path=names_photo).read()
    cells, names = [column[0] for column in sheet.columns], [column.name for column in sheet.columns]
    place = _mask_place(cells, names, next(iter(request.spec.target_names), None))
    if place is None:
        raise UserError(f"{path} needs a column of pictures, and one of masks. Name that in data.target.")
    other = next(at for at, cell in enumerate(cells) if at != place and names_photo(cell))
    pictures, masks = (listed_paths(sheet, sheet.columns[at]) for at in (other, place))
    splits = split_column(sheet, request)
    rows = rows_by_split(sheet, splits) if splits else {"train": range(len(sheet))}
    return {split: {pictures[row]: masks[row] for row in own} for split, own in rows.items()}  # type: ignore[misc]
