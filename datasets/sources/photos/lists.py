"""A CSV with a photo's path and its labels in each row."""

import logging
import os
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from singa.datasets.examples import CellColumns, SplitName, TargetColumn
from singa.datasets.sources.base import Request
from singa.datasets.sources.cell_columns import TARGET_KEY, offered_columns, target_columns
from singa.datasets.sources.photos.folders import split_named
from singa.datasets.sources.photos.index import LABEL, Listing, PathIndex
from singa.datasets.sources.photos.walker import contents, named_like_photo
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.roles import category
from singa.datasets.tables.rows import PREVIEW_ROWS, Rows
from singa.datasets.tables.sheet import ROW_NUMBER_NAMES, Column, Sheet, read_sheet
from singa.datasets.tables.text import loose
from singa.engine.errors import UserError
from singa.engine.text import counted, quoted, some

logger = logging.getLogger(__name__)

_LABEL_NAMES = {"label", "labels", "class", "classes", "classname", "category", "tag", "tags", "target"}
_FLAGS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1, "": 0}
_MOST_NUMBERED_CLASSES = 100_000


def lists_photos(path: Path) -> bool:
    """Whether the rows name photos. A wide table whose photos are nowhere to be found is just a table."""
    rows = [record.cells for record in islice(Rows(path, peek=True), PREVIEW_ROWS)]
    names = [name.strip() for cells in rows for name in islice(filter(_names_photo, cells), 1)]
    if not names or 2 * len(names) < len(rows):
        return False
    return max(map(len, rows)) <= 3 or _root(path, names) is not None


def list_rows(path: Path, request: Request) -> dict[SplitName, Listing]:
    sheet = read_sheet(path, is_path=_names_photo)
    # Another list than the one that the net was trained on need not have the ignored columns.
    find = sheet.find if request.known else partial(sheet.column, key=("data", "ignore"))
    ignored = list(map(find, request.spec.ignore))
    columns = [column for column in sheet.columns if column not in ignored]
    if not columns:
        raise UserError(f"This leaves out every column of {path}. Keep the paths and the labels.", ("data", "ignore"))
    files = _photo_columns(sheet, columns, request)
    photos = {column.name: _paths(sheet, column) for column in files}
    cells, targets, splits = request.cells(sheet), list[TargetColumn](), None
    if request.needs_targets:
        _warn_of_repeats(sheet, files[0])
        splits = next((column for column in columns if _names_splits(column, request)), None)
        named = [*files, splits, *map(sheet.find, request.spec.inputs or ())]
        targets, labels = _targets(cells, [column for column in columns if column not in named], request)
        further = _further_columns(cells, request, [*files, *filter(None, [splits])], labels)
    else:
        further = CellColumns(cells, {})
    listing = Listing(photos, targets, further)
    if splits is None:
        return {"train": listing}
    rows: dict[SplitName, list[int]] = {}
    for row in range(len(sheet)):
        split = split_named(splits[row])
        if split is None:
            raise UserError(f"{sheet.where(splits, splits[row])} is not train, validation or test.")
        rows.setdefault(split, []).append(row)
    return {split: listing.take(chosen) for split, chosen in rows.items()}


def _photo_columns(sheet: Sheet, columns: list[Column], request: Request) -> list[Column]:
    names = request.spec.picture_names
    if len(names) > 1 or (names and (not request.known or sheet.find(names[0]))):
        return [sheet.column(name, ("data", "inputs", name)) for name in names]
    return [max(columns, key=lambda column: sum(map(_names_photo, column.texts[:PREVIEW_ROWS])))]


def _further_columns(cells: Cells, request: Request, taken: list[Column], labels: list[Column]) -> CellColumns:
    """Lists often give the label twice, as a name and as a number."""
    offered = offered_columns(cells, request, [*taken, *labels])
    if offered.are_chosen:
        return offered
    twins = [name for name in offered.roles for label in labels if _are_twins(cells.sheet.column(name), label)]
    return replace(offered, roles={**offered.roles, **dict.fromkeys(twins, "the label in other words")})


def _are_twins(first: Column, second: Column) -> bool:
    pairs = np.unique(first.codes.astype(np.int64) * len(second.texts) + second.codes)
    return len(pairs) == len(first.texts) == len(second.texts) <= len(first.codes) / 2


def _names_photo(cell: str) -> bool:
    return named_like_photo(cell) and "://" not in cell


def _names_splits(column: Column, request: Request) -> bool:
    named = loose(column.name) in ("split", "set", "subset", "dataset", "partition")
    return named and column.name not in request.spec.target_names and any(map(split_named, column.texts))


def _root(path: Path, names: Sequence[str]) -> Path | None:
    """The folder that the paths start from: the list's own, else the one beside it that holds the most of them."""
    beside = sorted(contents(path.parent)[0], key=lambda name: name != path.stem)
    probed = [name.replace("\\", "/") for name in names[:20]]

    def found(folder: Path) -> int:
        return sum(os.path.isfile(folder / name) for name in probed)  # noqa: PTH113  Path's raises on long names.

    if found(path.parent):
        return path.parent
    counts = {path.parent / name: found(path.parent / name) for name in beside}
    best = [folder for folder, count in counts.items() if count and count == max(counts.values())]
    if len(best) > 1 and best[0].name != path.stem:
        raise UserError(f"{path} may mean the photos in {best[0]} or in {best[1]}. Start each path with its folder.")
    return best[0] if best else None


def _paths(sheet: Sheet, files: Column) -> PathIndex:
    if "" in files.texts:
        raise UserError(
            f"{sheet.path}: no photo is named on {sheet.line_list(files.rows_with(lambda text: not text))}."
        )
    root = _root(sheet.path, files.texts)
    if root is None:
        raise UserError(
            f"{sheet.where(files, files[0])} is not there. Paths start from the list's folder, or a folder inside it."
        )
    return PathIndex(root, (_as_stored(root, files[row].replace("\\", "/")) for row in range(len(sheet))))


def _as_stored(root: Path, name: str) -> str:
    """Files that came from macOS keep their accents as separate characters."""
    if name.isascii():
        return name
    forms = [os.fsdecode(unicodedata.normalize(form, name).encode()) for form in ("NFC", "NFD")]
    return next((form for form in forms if os.path.lexists(root / form)), forms[0])


def _warn_of_repeats(sheet: Sheet, files: Column) -> None:
    repeated = np.flatnonzero(files.counts() > 1)
    if len(repeated):
        logger.warning(
            "%s is listed again (%s; %s in all). Each row is a sample: give a photo's labels in one row, as a;b.",
            sheet.where(files, files.texts[repeated[0]]),
            sheet.line_list(files.codes == repeated[0]),
            counted(len(repeated), "such photo"),
        )


def _targets(cells: Cells, columns: list[Column], request: Request) -> tuple[list[TargetColumn], list[Column]]:
    """The targets, and the columns that they were made of."""
    sheet = cells.sheet
    columns = [column for column in columns if column.name not in ROW_NUMBER_NAMES] or columns
    labels = _label_columns(sheet, columns, request)
    if not labels:
        return [_flag_columns(sheet, columns)], columns
    targets, lacking = target_columns(cells, labels, request, lambda _: _MOST_NUMBERED_CLASSES)
    if lacking.any():
        raise UserError(
            f"{sheet.path}: column {quoted(labels[0].name)} has no label on {sheet.line_list(lacking)}. "
            "Give each photo its label, or remove the row."
        )
    return targets, labels


def _label_columns(sheet: Sheet, columns: list[Column], request: Request) -> list[Column]:
    if request.spec.target:
        return [sheet.column(name, TARGET_KEY) for name in request.spec.target_names]
    named = columns if len(columns) == 1 else [column for column in columns if loose(column.name) in _LABEL_NAMES]
    return named if len(named) == 1 else []


def _flag_columns(sheet: Sheet, columns: list[Column]) -> TargetColumn:
    """One column of 0 and 1 for each label."""
    if not columns:
        raise UserError(f"{sheet.path} lists photos, but no labels. Add a column of them.")
    flags = {column.name: column.map(category) for column in columns}
    if not all(set(column.texts) <= set(_FLAGS) for column in flags.values()):
        names = some(map(quoted, flags), 30)
        raise UserError(f"Set data.target to the column of {sheet.path} with the labels: one of {names}.", TARGET_KEY)
    order = tuple(sorted(flags))
    values = [np.array([_FLAGS[text] for text in flags[name].texts], np.float32)[flags[name].codes] for name in order]
    return TargetColumn(LABEL, "multi_label", order, np.column_stack(values))
