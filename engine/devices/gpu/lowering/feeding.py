"""Taking a batch from the store, and rows from and to the tables."""

from collections.abc import Sequence

from singa.engine.devices.gpu.layout import columns, divide_up, pitch, stored_size, vectors
from singa.engine.devices.gpu.lowering.registry import lowers
from singa.engine.devices.gpu.recipe import Argument, Jobs, Recipe, groups_for, named
from singa.engine.devices.gpu.source import THREADS
from singa.engine.graph.core import Node, Value
from singa.engine.graph.ops.feeding import Blend, Border, Fetch, Gather, Mixture, Placement, Store

_MIRRORS: dict[Border, int] = {"zeros": 0, "edge": 0, "reflect": 1, "symmetric": 2}
RECORDED_BY_ONE_GROUP = 8 * THREADS


def _move_rows(recipe: Recipe, cursor: Value, tables: Sequence[Value], rows: Sequence[Value], record: bool) -> None:
    entries: list[list[Value | int]] = [
        [table, row, table.shape[0], stored_size(row), row.channels, pitch(row)]
        for table, row in zip(tables, rows, strict=True)
    ]
    jobs = Jobs(entries or [[cursor]], [1] * max(1, len(entries)))

    def call(groups: int, count: int, advance: bool) -> None:
        arguments = named("cursor job_count to_tables advance", [cursor, count, record, advance])
        recipe.call("feeding.move_rows", groups, arguments, jobs=jobs)

    largest = max(map(stored_size, rows), default=1)
    groups = min(divide_up(largest, RECORDED_BY_ONE_GROUP if record else THREADS), recipe.hardware.resident_groups)
    call(groups, len(entries), record and groups == 1)
    if record and groups > 1:
        call(1, 0, True)


@lowers(Fetch)
def _fetch(op: Fetch, node: Node, recipe: Recipe) -> None:
    _move_rows(recipe, node.input(0), node.reads[1:], node.writes, record=False)


@lowers(Store)
def _record(op: Store, node: Node, recipe: Recipe) -> None:
    _move_rows(recipe, node.input(0), node.writes[1:], node.reads[1:], record=True)


def _batch_sizes(batch: Value) -> dict[str, Argument]:
    return named("vectors columns height width channels", [vectors(batch), columns(batch), *batch.nhwc[1:]])


@lowers(Gather)
def _gather(op: Gather, node: Node, recipe: Recipe) -> None:
    store, result = node.input(0), node.output()
    arguments = (
        named("store placements scale shift y", node.values)
        | _batch_sizes(result)
        | named("stored_count stored_height stored_width stored_pitch", [*store.nhwc[:3], pitch(store)])
        | named("placements_pitch mirror zeros", [pitch(node.input(1)), _MIRRORS[op.border], op.border == "zeros"])
    )
    recipe.call("feeding.gather", groups_for(vectors(result)), arguments, {key.name: key.value for key in Placement})


@lowers(Blend)
def _blend(op: Blend, node: Node, recipe: Recipe) -> None:
    result = node.output()
    arguments = named("x partners mixtures y mixtures_pitch", [*node.values, pitch(node.input(2))]) | _batch_sizes(
        result
    )
    recipe.call("feeding.blend", groups_for(vectors(result)), arguments, {key.name: key.value for key in Mixture})
