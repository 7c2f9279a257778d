"""Drafts for tables, and the choice of a column to predict."""

from pathlib import Path

import numpy as np

from singa.datasets.examples import Request
from singa.datasets.spec import DataSpec
from singa.datasets.tables import read_table
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.features import Category, Number
from singa.datasets.tables.roles import role_of
from singa.datasets.tables.sheet import read_sheet
from singa.datasets.tables.text import loose, quoted, some
from singa.engine.errors import UserError, counted
from singa_cli.starter.draft import Draft
from singa_cli.starter.nets import use_dense_layers

# The likeliest first.
_TARGET_NAMES = ("target", "label", "labels", "class", "outcome", "diagnosis", "species", "survived", "churn", "price")


def draft_for_table(spec: DataSpec) -> Draft:
    path, guess = Path(spec.source), None
    if spec.target is None:
        target, guess = _guess_target(path, spec)
        spec = spec.model_copy(update={"target": target})
    examples = read_table(path, Request(spec))["train"]
    assert examples.answers is not None
    inputs = [feature["column"] for feature in examples.learn(np.arange(len(examples)))["features"]]
    draft = Draft.of(examples.answers, "row")
    draft.notes += [guess] if guess else []
    draft.notes.append(f"It learns from {counted(len(inputs), 'column')}: {some(map(quoted, inputs), 12)}.")
    draft.keep_settings(spec)
    if spec.task == "auto":
        draft.set("task", draft.task)
    if not spec.ignore:
        draft.set("ignore", [], "name any column that will not be known when predicting")
    use_dense_layers(draft)
    return draft


def _guess_target(path: Path, spec: DataSpec) -> tuple[str, str]:
    """A column with a telling name, else the last that can be predicted; and a sentence that says so."""
    cells = Cells(read_sheet(path), spec)
    ignored = [cells.sheet.find(name) for name in spec.ignore]
    offered = [column for column in cells.sheet.columns if column not in ignored]
    candidates = [column.name for column in offered if role_of(cells, column) in (Number, Category)]
    if not candidates:
        names = some((quoted(column.name) for column in cells.sheet.columns), 30)
        raise UserError(f"No column of {path} looks like one to predict. Choose one with --target: {names}.")
    named = [name for wanted in _TARGET_NAMES for name in candidates if loose(name) == wanted]
    target, reason = (named[0], "by its name") if named else (candidates[-1], "as the last that can be predicted")
    others = some((quoted(name) for name in candidates if name != target), 12)
    advice = f" --target chooses another: {others}." if len(candidates) > 1 else ""
    return target, f"Column {quoted(target)} is the target, {reason}.{advice}"
