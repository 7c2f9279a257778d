"""Cutting a table of series into windows, each with the steps that follow it as its target."""

import logging
from dataclasses import replace

import numpy as np

from singa.datasets.examples import CellColumns, Examples, TargetColumn, WindowColumn, digest
from singa.datasets.inputs.windows import Windows
from singa.datasets.samples import narrowed
from singa.datasets.sources.base import Request, Survey
from singa.datasets.sources.cell_columns import TARGET_KEY, offered_columns
from singa.datasets.tables.cells import Cells
from singa.datasets.tables.columns import Column
from singa.datasets.tables.dates import has_zone
from singa.datasets.tables.roles import CATEGORY, DATE, NUMBER
from singa.datasets.tables.sheet import Lines
from singa.datasets.tables.timeline import Timeline
from singa.datasets.targets import Values
from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.text import counted

logger = logging.getLogger(__name__)

_USUAL_LENGTH, _MOST_USUAL_LENGTH, _MOST_FLAGGED_SERIES = 14, 104, 32


def windows_of(cells: Cells, request: Request) -> Examples:
    """Without targets, each series has one window, which ends with its last row."""
    spec, known = request.spec, request.known
    earlier = known.inputs if known else request.earlier.inputs if request.earlier else ()
    windows = next((one for one in earlier if isinstance(one, Windows)), None)
    names = [known.targets[0].name] if known else spec.target_names
    if len(names) != 1:
        raise UserError("Set data.target to the one column to forecast.", TARGET_KEY)
    target = cells.sheet.column(names[0], TARGET_KEY)
    series = [spec.series] if isinstance(spec.series, str) else spec.series
    timeline = windows.timeline if windows else Timeline.found(cells, target, spec.time or spec.split_column, series)
    steps, horizon = (
        timeline.steps(cells, cells.numbers(target)),
        len(known.targets[0].outputs) if known else spec.horizon or 1,
    )
    cells, season = cells.take(steps.rows), windows.season if windows else spec.season or timeline.season
    ages = steps.positions - Timeline.start_of(steps.positions)
    usual = min(max(_USUAL_LENGTH, 2 * (season or 0)), _MOST_USUAL_LENGTH, int(ages.max()) // 4 + 1)
    length = (None if known else spec.length) or (windows.sample_shape[0] if windows else usual)
    targets, times = [], None
    if request.needs_targets:
        ends = np.flatnonzero(steps.positions[horizon:] - steps.positions[:-horizon] == horizon)
        ends = ends[ages[ends] >= length // 4]
        if not len(ends):
            wanted = counted(length // 4 + 1 + horizon, "step")
            raise UserError(
                f"No series of {cells.sheet.path} has {wanted} in a row. Lower data.length or data.horizon."
            )
        values = cells.numbers(cells.sheet.column(target.name))[ends[:, None] + np.arange(1, horizon + 1)]
        outputs = tuple(f"+{step}" for step in range(1, horizon + 1)) if horizon > 1 else (target.name,)
        targets = [
            TargetColumn(target.name, Values.task, known.targets[0].outputs if known else outputs, narrowed(values))
        ]
        times = steps.times[np.stack([ends + 1, ends + horizon], axis=1)]
    else:
        ends = np.flatnonzero(np.r_[ages[1:] == 0, True])
        ends = ends[np.argsort(cells.sheet.lines[ends])]
        if (is_short := ages[ends] + 1 < length).any():
            message = "%s: the net sees %d steps, and the series that end on %s have fewer. The first row fills in."
            logger.warning(message, cells.sheet.path, length, cells.take(ends).sheet.line_list(is_short))
    table = CellColumns(cells, {}) if known else _offered(cells, request, target.name, timeline)
    column = WindowColumn(table, target.name, steps.positions, ends, length, season, timeline, steps.keys)
    told = cells.take(ends + bool(targets))
    if not targets:
        told.sheet = replace(told.sheet, kept=_with_names(told, timeline, steps.times[ends]))
    return Examples(
        len(ends), Lines(told.sheet), [column], targets, lambda: digest([cells.digest(), length]), told, times
    )


def _offered(cells: Cells, request: Request, target: str, timeline: Timeline) -> CellColumns:
    """The target comes first. A series' name is a flag at every step, so many are left out."""
    own = [cells.sheet.column(name) for name in (*filter(None, [timeline.time]), *timeline.series)]
    named = [cells.sheet.find(name) for name in (*(request.spec.inputs or ()), *request.spec.ignore)]
    own = [column for column in own if column not in named]
    others = offered_columns(cells, request, [cells.sheet.column(target), *own]).roles
    roles = {column.name: CATEGORY for column in own if 1 < column.distinct <= _MOST_FLAGGED_SERIES}
    roles.pop(str(timeline.time), None)
    roles |= {column.name: DATE for column in own if column.name == timeline.time and timeline.unit != "numbers"}
    return CellColumns(cells, {target: NUMBER, **roles, **others})


def _with_names(last: Cells, timeline: Timeline, times: Array) -> list[Column]:
    """A forecast says which series it continues, and the time of its first step."""
    columns = [last.sheet.column(name) for name in timeline.series]
    if timeline.time is not None:
        is_utc = timeline.unit == "days" and any(map(has_zone, last.sheet.column(timeline.time).texts))
        after = [timeline.after(time, is_utc) for time in times.tolist()]
        columns.append(Column(timeline.time, after, np.arange(len(times))))
    return list({column.name: column for column in [*last.sheet.kept, *columns]}.values())


def survey_of_series(cells: Cells, request: Request) -> Survey:
    examples = windows_of(cells, request)
    (column,), (target,) = examples.inputs, examples.targets
    assert isinstance(column, WindowColumn)
    timeline, found = column.timeline, [Values(name=target.name, outputs=target.outputs)]
    settings = {
        "time": timeline.time,
        "series": timeline.series,
        "length": column.length,
        "horizon": len(target.outputs),
    }
    return Survey("window", len(examples), found, shape=(column.length, len(column.table.usable)), settings=settings)
