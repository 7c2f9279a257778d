"""Sums over rows, and of the squares of everything. All are taken in a fixed order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from singa.engine.devices.gpu.layout import LANES, columns, divide_up, vectors
from singa.engine.devices.gpu.lowering.registry import lowers
from singa.engine.devices.gpu.recipe import Argument, Hardware, Jobs, Recipe, named
from singa.engine.devices.gpu.source import THREADS
from singa.engine.graph.core import Node, Value
from singa.engine.graph.ops.reduction import SumOfSquares

NARROWEST_TILE, WIDEST_TILE = 2, THREADS // LANES
"""In columns. Two 16-bit vectors fill a sector of the cache."""
ROWS_PER_THREAD = 4
"""The least that pays for a thread's set-up."""
MOST_ROWS_IN_ONE_BAND = 2048
"""Up to here a second launch would cost more than the extra groups gain."""
STRETCH = 16 * THREADS


@dataclass(frozen=True)
class Walk:
    """How groups share out a tensor's rows and columns. See kernels/columns.cl."""

    tensor: Value
    lanes: int
    bands: int

    @staticmethod
    def over(tensor: Value, hardware: Hardware, sums: bool = False) -> "Walk":
        width = columns(tensor)
        if sums and tensor.rows <= MOST_ROWS_IN_ONE_BAND:
            lanes = max(NARROWEST_TILE, THREADS * ROWS_PER_THREAD // tensor.rows)
            return Walk(tensor, min(lanes, width, WIDEST_TILE), 1)
        tiles = divide_up(width, WIDEST_TILE)
        lanes = divide_up(width, tiles)
        bands = divide_up(tensor.rows, THREADS // lanes * ROWS_PER_THREAD)
        return Walk(tensor, lanes, max(1, min(bands, hardware.resident_groups // tiles)))

    def call(self, recipe: Recipe, name: str, arguments: Mapping[str, Argument], macros: Mapping[str, object]) -> None:
        tensor = self.tensor
        sizes = named("rows columns channels lanes", [tensor.rows, columns(tensor), tensor.channels, self.lanes])
        recipe.call(
            f"columns.{name}", self.bands * divide_up(columns(tensor), self.lanes), {**sizes, **arguments}, macros
        )


def sum_rows(
    recipe: Recipe,
    name: str,
    tensor: Value,
    totals: Sequence[Value | None],
    arguments: Mapping[str, Argument],
    macros: Mapping[str, object],
    centres: Value | None = None,
) -> None:
    """Runs a kernel that leaves one or two sums for each band, and adds up the bands."""
    walk = Walk.over(tensor, recipe.hardware, sums=True)
    is_direct = walk.bands == 1
    parts = (
        totals if is_direct else [total and recipe.reserve(Value((walk.bands, tensor.channels))) for total in totals]
    )
    sums = named("first second centres", [*parts, centres])
    walk.call(recipe, name, {**arguments, **sums}, macros)
    if not is_direct:
        sums |= named("first_total second_total bands rows", [*totals, walk.bands, tensor.rows])
        recipe.call("columns.add_bands", columns(tensor), sums, {"DEPTH": recipe.hardware.depth(8)})


def column_sums(recipe: Recipe, terms: Value, total: Value) -> None:
    sum_rows(recipe, "column_sums", terms, [total, None], {"x": terms}, {"DEPTH": recipe.hardware.depth(4)})


@lowers(SumOfSquares)
def _sum_of_squares(op: SumOfSquares, node: Node, recipe: Recipe) -> None:
    _total(recipe, node.reads, node.output(), squares=True)


def _total(recipe: Recipe, tensors: Sequence[Value], result: Value, squares: bool) -> None:
    """One launch for each type leaves partial sums, which are then added up in the same way."""
    stretches = {tensor: divide_up(vectors(tensor), STRETCH) for tensor in tensors}
    count = sum(stretches[tensor] for tensor in tensors)
    sums = result if count == 1 else recipe.reserve(Value((count, LANES)))
    first = 0
    for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
        alike = [tensor for tensor in tensors if tensor.dtype == dtype]
        jobs = Jobs([[tensor, vectors(tensor)] for tensor in alike], [stretches[tensor] for tensor in alike])
        macros = {"x_type": dtype, "SQUARES": int(squares), "DEPTH": recipe.hardware.depth(4)}
        arguments = named("sums first_sum stretch", [sums, first, STRETCH])
        recipe.call("teams.total", sum(jobs.copies), arguments, macros, jobs=jobs)
        first += sum(jobs.copies)
    if count > 1:
        _total(recipe, [sums], result, squares=False)
