"""A CSV with a photo's path and its labels in each row."""

import logging
import os
import unicodedata
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from singa.datasets.examples import Answers, Request, SplitName
from singa.datasets.photos.folders import split_named
from singa.datasets.photos.index import Listing, PathIndex
from singa.datasets.photos.walking import contents, named_like_photo
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.features import category
from singa.datasets.tables.records import PREVIEW_ROWS, Records
from singa.datasets.tables.sheet import ROW_NUMBER_NAMES, Column, Sheet, read_sheet
from singa.datasets.tables.targets import answers_of, task_of, unanswered
from singa.datasets.tables.text import loose, quoted, some
from singa.engine.errors import UserError, counted

logger = logging.getLogger(__name__)

_LABEL_NAMES = {"label", "labels", "class", "classes", "classname", "category", "tag", "tags", "target"}
_FLAGS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1, "": 0}
_MOST_NUMBERED_CLASSES = 100_000
_TARGET = ("data", "target")


def lists_photos(path: Path) -> bool:
    """Whether the rows name photos. A wide table whose photos are nowhere to be found is just a table."""
    rows = [record.cells for record in islice(Records(path, peek=True), PREVIEW_ROWS)]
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
    files = max(columns, key=lambda column: sum(map(_names_photo, column.texts[:PREVIEW_ROWS])))
    paths = _paths(sheet, files)
    if not request.needs_answers:
        return {"train": Listing(paths, None)}
    _warn_of_repeats(sheet, files)
    splits = next((column for column in columns if _names_splits(column, request)), None)
    answers = _answers(sheet, [column for column in columns if column not in (files, splits)], request)
    if splits is None:
        return {"train": Listing(paths, answers)}
    rows: dict[SplitName, list[int]] = {}
    for row in range(len(sheet)):
        split = split_named(splits[row])
        if split is None:
            raise UserError(f"{sheet.where(splits, splits[row])} is not train, validation or test.")
        rows.setdefault(split, []).append(row)
    return {split: Listing(paths, answers).take(chosen) for split, chosen in rows.items()}


def _names_photo(cell: str) -> bool:
    return named_like_photo(cell) and "://" not in cell


def _names_splits(column: Column, request: Request) -> bool:
    named = loose(column.name) in ("split", "set", "subset", "dataset", "partition")
    return named and column.name != request.spec.target and any(map(split_named, column.texts))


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


def _answers(sheet: Sheet, columns: list[Column], request: Request) -> Answers:
    columns = [column for column in columns if column.name not in ROW_NUMBER_NAMES] or columns
    labels = _label_column(sheet, columns, request)
    if labels is None:
        return _flag_columns(sheet, columns)
    cells = Cells(sheet, request.spec)
    task = task_of(cells, labels, request, _MOST_NUMBERED_CLASSES)
    lacking = unanswered(cells, labels, task, request)
    if lacking.any():
        raise UserError(
            f"{sheet.path}: column {quoted(labels.name)} has no label on {sheet.line_list(lacking)}. "
            "Give each photo its label, or remove the row."
        )
    return answers_of(cells, labels, task, request)


def _label_column(sheet: Sheet, columns: list[Column], request: Request) -> Column | None:
    if request.spec.target:
        return sheet.column(request.spec.target, _TARGET)
    named = columns if len(columns) == 1 else [column for column in columns if loose(column.name) in _LABEL_NAMES]
    return named[0] if len(named) == 1 else None


def _flag_columns(sheet: Sheet, columns: list[Column]) -> Answers:
    """One column of 0 and 1 for each label."""
    if not columns:
        raise UserError(f"{sheet.path} lists photos, but no labels. Add a column of them.")
    flags = {column.name: column.map(category) for column in columns}
    if not all(set(column.texts) <= set(_FLAGS) for column in flags.values()):
        names = some(map(quoted, flags), 30)
        raise UserError(f"Set data.target to the column of {sheet.path} with the labels: one of {names}.", _TARGET)
    order = tuple(sorted(flags))
    values = [np.array([_FLAGS[text] for text in flags[name].texts], np.float32)[flags[name].codes] for name in order]
    return Answers("multi_label", order, np.column_stack(values))
