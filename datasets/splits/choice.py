"""Settling a new run's split rule, from its job, its data, and the run whose weights it starts from."""

import logging
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from singa.datasets.examples import CellColumns, Examples, digest
from singa.datasets.spec import DataSpec
from singa.datasets.splits import ByContent, ByTime, Shares, SplitRule
from singa.datasets.splits.base import REMEMBERED_SAMPLES, TRAIN
from singa.datasets.splits.by_content import SPLIT_BY
from singa.datasets.splits.by_time import series_column
from singa.engine.errors import UserError
from singa.engine.text import quoted

logger = logging.getLogger(__name__)

_FLATTERY = "the figures will flatter the net."


@dataclass(frozen=True)
class EarlierSplit:
    rule: SplitRule
    fingerprint: str = ""
    has_same_source: bool = False


def settled_rule(spec: DataSpec, examples: Examples, shares: Shares, earlier: EarlierSplit | None) -> SplitRule:
    if spec.fold and earlier and (earlier.has_same_source or _knows(earlier.rule, examples)):
        raise UserError("The weights have learned from this data, so no fold is new to them.", ("data", "fold"))
    inherited = _inherited(earlier, spec, examples, shares) if earlier and not spec.fold else None
    rule = inherited or _fresh(spec, examples, shares)
    if isinstance(rule, ByTime) and rule.column and any(shares) and spec.split_by == "auto":
        message = "The rows are a series along %s, so the latest are held out. data.split_by=none would draw them."
        logger.info(message, quoted(rule.column))
    marks = np.unique(rule.marks(examples)[rule.divide(examples, shares).splits == TRAIN])[:REMEMBERED_SAMPLES]
    before = earlier.rule.learned[: 7 * REMEMBERED_SAMPLES] if earlier else []
    return rule.model_copy(update={"learned": list(dict.fromkeys([*marks.tolist(), *before]))})


def _fresh(spec: DataSpec, examples: Examples, shares: Shares) -> SplitRule:
    content, cells, name = SplitRule.content_fields(examples), examples.cells, spec.split_column
    rule: ByTime | ByContent
    if examples.times is not None:
        rule = ByTime(column=name or "", **content)
    elif name is None or cells is None:
        series = series_column(examples) if spec.split_by == "auto" and any(shares) else None
        rule = ByTime(column=series, **content) if series else ByContent(seed=spec.split_seed, **content)
    elif cells.kind(column := cells.sheet.column(name, SPLIT_BY)) == "date":
        rule = ByTime(column=column.name, **content)
    else:
        rule = ByContent(seed=spec.split_seed, group=column.name, **content)
    return rule.folded(examples, shares, spec.fold) if spec.fold else rule.fitted(examples, shares)


def _knows(rule: SplitRule, examples: Examples) -> bool:
    with suppress(UserError):  # This source lacks a column of theirs.
        return rule.knows(examples)
    return False


def _inherited(earlier: EarlierSplit, spec: DataSpec, examples: Examples, shares: Shares) -> SplitRule | None:
    """`None` where the earlier run had other data, and no cuts that would serve."""
    rule, cells = earlier.rule, examples.cells
    sheets = [one.cells.sheet for one in examples.inputs if isinstance(one, CellColumns)] + (
        [cells.sheet] if cells else []
    )
    if not all(any(sheet.find(name) for sheet in sheets) for name in rule.column_names):
        return None
    is_known = rule.knows(examples) or (rule.is_format_1 and digest([examples.digest]) == earlier.fingerprint)
    # Format 1 kept no marks, but its weights fit no table other than one with their own columns.
    is_related = (
        is_known or earlier.has_same_source or (rule.is_format_1 and isinstance(examples.inputs[0], CellColumns))
    )
    own_column = rule.column if isinstance(rule, ByTime) else getattr(rule, "group", None)
    if (
        is_related
        and cells
        and spec.split_column
        and cells.sheet.column(spec.split_column, SPLIT_BY).name != own_column
    ):
        raise UserError(
            "The weights have learned from this data under another split, so every group may be known to them. "
            "Remove `split_by`, or train without net.weights.",
            SPLIT_BY,
        )
    if rule.is_format_1 and is_known:
        return _told(rule, shares, lacks=bool(shares.test))
    if isinstance(rule, ByTime) and is_related:
        return _told(rule.continued(examples, shares), shares, lacks=False)
    if isinstance(rule, ByContent):
        held = [any(below for below, _ in rule.cuts.values()), any(start < 1 for _, start in rule.cuts.values())]
        lacks = any(share and not holds for share, holds in zip(shares[::-1], held, strict=True))
        if is_related or not (lacks or spec.split_column not in (None, rule.group)):
            return _told(rule.continued(examples, shares if rule.cuts else Shares(0, 0)), shares, lacks, is_known)
    if not is_related and not rule.learned and any(shares):
        logger.warning("The weights do not say which samples they learned from. If any are here, %s", _FLATTERY)
    return _told(_fresh(spec, examples, Shares(0, 0)), shares, lacks=True) if is_related else None


def _told(rule: SplitRule, shares: Shares, lacks: bool, is_known: bool = True) -> SplitRule:
    if lacks and any(shares):
        logger.warning(
            "The weights may have learned from samples that this job would hold out, so those stay training data. "
            "For figures on new samples, give data.test a source of its own."
        )
    elif any(shares) and not is_known:
        message = "No sample that the weights learned from was found here. If some are, rounded or saved anew, %s"
        logger.info(message, _FLATTERY)
    elif any(shares):
        logger.info("The split is that of the run whose weights these are, so nothing that they learned is scored.")
    return rule
