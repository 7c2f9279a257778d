"""A CSV with a photo's path and its labels in each row."""

import logging
import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from singa.datasets.examples import CellColumns, SplitName, TargetColumn
from singa.datasets.sources.base import TABLE_ENDINGS, Request
from singa.datasets.sources.cell_columns import TARGET_KEY, offered_columns, split_column, target_columns
from singa.datasets.sources.folders import contents
from singa.datasets.sources.photos.finder import Finder
from singa.datasets.sources.photos.index import LABEL, PHOTO, Listing, PathIndex
from singa.datasets.sources.photos.walker import named_like_photo
from singa.datasets.sources.split_names import rows_by_split, split_named
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.columns import Column
from singa.datasets.tables.reader import TableFile
from singa.datasets.tables.roles import category
from singa.datasets.tables.rows import PREVIEW_ROWS, Rows
from singa.datasets.tables.sheet import ROW_NUMBER_NAMES, Sheet
from singa.datasets.tables.text import loose
from singa.engine.errors import UserError
from singa.engine.text import counted, every, quoted

logger = logging.getLogger(__name__)

_LABEL_NAMES = {"label", "labels", "class", "classes", "classname", "category", "tag", "tags", "target"}
_FLAGS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1, "": 0}
_MOST_NUMBERED_CLASSES = 100_000


def lists_photos(path: Path) -> bool:
    """Whether the rows name photos. A wide table whose photos are nowhere to be found is just a table."""
    rows = [_cut(row.cells) for row in islice(Rows(path, peek=True), PREVIEW_ROWS)]
    names = [name.strip() for cells in rows for name in islice(filter(names_photo, cells), 1)]
    if names and 2 * len(names) >= len(rows):
        return max(map(len, rows)) <= 3 or Finder().root(path, names) is not None
    # Names without their ending. Beside more than a label and a split, they are a table's identifiers.
    if len(rows) < 2 or len([cell for cell in rows[-1] if not split_named(cell)]) > 2:
        return False
    finder, names = Finder(), [cells[0].strip() for cells in rows[1:]]
    root = finder.root(path, names)
    return root is not None and all(named_like_photo(finder.stored(root, name) or "") for name in names)


def _cut(cells: list[str]) -> list[str]:
    """Caffe's lists have a space between a path and its label."""
    match = re.fullmatch(r"(.*?\.\w{3,4}) +(\S.*)", cells[0].strip()) if len(cells) == 1 else None
    return list(match.groups()) if match and names_photo(match[1]) and not names_photo(cells[0]) else cells


def annotated(folder: Path, classes: Collection[str]) -> Listing | None:
    """A split's photos, if a list in its folder gives each one of the classes."""
    for path in (folder / name for name in contents(folder)[1] if name.lower().endswith(TABLE_ENDINGS)):
        if lists_photos(path):
            sheet = TableFile(path, is_path=names_photo, cut=_cut).read()
            labels = max(sheet.columns, key=lambda column: column.rows_with(classes.__contains__).sum())
            if labels.texts[0] in classes:
                target = TargetColumn(LABEL, "classification", tuple(labels.texts), labels.codes.astype(np.int32))
                return Listing({PHOTO: listed_paths(sheet, _likeliest_paths(sheet.columns))}, [target])
    return None


def list_rows(path: Path, request: Request) -> dict[SplitName, Listing]:
    sheet = replace(request.table(path), is_path=names_photo, cut=_cut).read()
    # Another list than the one that the net was trained on need not have the ignored columns.
    find = sheet.find if request.known else partial(sheet.column, key=("data", "ignore"))
    ignored = list(map(find, request.spec.ignore))
    columns = [column for column in sheet.columns if column not in ignored]
    if not columns:
        raise UserError(f"This leaves out every column of {path}. Keep the paths and the labels.", ("data", "ignore"))
    files = _photo_columns(sheet, columns, request)
    photos = {column.name: listed_paths(sheet, column) for column in files}
    cells, targets, splits = request.cells(sheet), list[TargetColumn](), None
    if request.needs_targets:
        if len(columns) == len(files) + 1:  # Further columns may tell a photo's rows apart.
            _warn_of_repeats(sheet, files[0])
        splits = split_column(sheet, request)
        named = [
            *files,
            splits,
            *map(sheet.find, [*(request.spec.inputs or ()), *filter(None, [request.spec.split_column])]),
        ]
        targets, labels = _targets(cells, [column for column in columns if column not in named], request)
        further = _further_columns(cells, request, [*files, *filter(None, [splits])], labels)
    else:
        further = CellColumns(cells, {})
    listing = Listing(photos, targets, further)
    if splits is None:
        return {"train": listing}
    return {split: listing.take(rows.tolist()) for split, rows in rows_by_split(sheet, splits).items()}


def _photo_columns(sheet: Sheet, columns: list[Column], request: Request) -> list[Column]:
    names = request.spec.picture_names
    if len(names) > 1 or (names and (not request.known or sheet.find(names[0]))):
        return [sheet.column(name, ("data", "inputs", name)) for name in names]
    return [_likeliest_paths(columns)]


def _likeliest_paths(columns: list[Column]) -> Column:
    return max(columns, key=lambda column: sum(map(names_photo, column.texts[:PREVIEW_ROWS])))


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


def names_photo(cell: str) -> bool:
    return named_like_photo(cell) and "://" not in cell


def listed_paths(sheet: Sheet, files: Column) -> PathIndex:
    if "" in files.texts:
        raise UserError(
            f"{sheet.path}: no photo is named on {sheet.line_list(files.rows_with(lambda text: not text))}."
        )
    finder = Finder()
    root = finder.root(sheet.path, files.texts)
    if root is None:
        raise UserError(
            f"{sheet.where(files, files[0])} is not there. Paths start from the list's folder, or a folder inside it."
        )
    stored = [finder.stored(root, name) or name.replace("\\", "/") for name in files.texts]
    return PathIndex(root, map(stored.__getitem__, files.codes.tolist()))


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
        names = every(list(flags))
        raise UserError(f"Set data.target to the column of {sheet.path} with the labels: one of {names}.", TARGET_KEY)
    order = tuple(sorted(flags))
    values = [np.array([_FLAGS[text] for text in flags[name].texts], np.float32)[flags[name].codes] for name in order]
    return TargetColumn(LABEL, "multi_label", order, np.column_stack(values))
