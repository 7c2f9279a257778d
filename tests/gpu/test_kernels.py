"""What the shared op cases are too small, or too tame, to reach."""

import numpy as np
import pytest
from gpu.effort import exhaustive

from singa.engine.devices.executable import Executable, Plan
from singa.engine.devices.storage import decode, encode
from singa.engine.errors import UserError
from singa.engine.graph import expression as maths
from singa.engine.graph.core import Graph, Op, Value
from singa.engine.graph.ops.batch_norm import moments
from singa.engine.graph.ops.convolution import convolution
from singa.engine.graph.ops.elementwise import assign, cast, elementwise
from singa.engine.graph.ops.feeding import Fetch, Gather, Store
from singa.engine.graph.ops.reduction import sum_of_squares
from singa.engine.graph.ops.window import Window
from support.compare import Compiled, assert_matches_reference
from support.devices import NAMES, device_or_skip
from support.op_cases import add_norm, convolution_case, fixed, norm_case, relu, square_window


def projected_shortcut(bench):
    branches = [add_norm(bench, bench.activation(3, 4, 5, 11)) for _ in range(2)]
    return elementwise(bench.graph, relu, elementwise(bench.graph, lambda x, y: x + y, *branches))


def padding_is_not_summed(groups):
    def case(bench):
        filters = elementwise(bench.graph, lambda x: 1 / (x * x + 1), fixed(bench, 6, 3, 3, 3, groups=groups))
        return sum_of_squares(bench.graph, [filters])

    return case


def padding_stays_finite(bench):
    """The formula is infinite at 0, and a convolution would multiply that by its filter's zeros."""
    source = elementwise(bench.graph, lambda x: maths.log(abs(x)), bench.activation(2, 5, mean=9))
    return convolution(bench.graph, source, bench.filter(3, 1, 1, 5), None, Window())


def chained_updates(bench):
    """Alike formulas that must not share a launch, because each reads or replaces what another writes."""
    first, second, third = (fixed(bench, 4100) for _ in range(3))
    for target, source in [(first, second), (second, third), (third, first), (first, third)]:
        assign(bench.graph, target, lambda x: 2 * x + 3, source)
    return elementwise(bench.graph, lambda x, y, z: x + y * z, first, second, third)


def first_layer(channels, window):
    """The pictures need no gradient."""

    def case(bench):
        pictures = elementwise(bench.graph, lambda x: x, fixed(bench, 3, 12, 11, channels))
        return convolution(bench.graph, pictures, bench.filter(5, *window.kernel, channels), None, window)

    return case


CASES = {
    "first-layer-unfolded-whole": first_layer(3, Window((3, 2), (1, 2), (1, 0), (2, 1), (2, 3))),
    "first-layer-unfolded-by-rows": first_layer(4, Window((5, 7), (2, 3), (1, 3), (2, 2), (2, 1))),
    "norm-in-bands": norm_case((3, 29, 31, 20), skip=True),
    "norm-in-tiles": norm_case((3, 2, 2, 300), skip=True),
    "projected-shortcut": projected_shortcut,
    "conv-in-parts": convolution_case((9, 16, 17, 5), 9, square_window(3, 1, 1)),
    "conv-groups-across-vectors": convolution_case((9, 3, 3, 33), 21, square_window(2), groups=3),
    "sum-in-stretches": lambda bench: sum_of_squares(bench.graph, [fixed(bench, 70_001), fixed(bench, 3)]),
    "padding-is-not-summed": padding_is_not_summed(1),
    "grouped-padding-is-not-summed": padding_is_not_summed(2),
    "padding-stays-finite": padding_stays_finite,
    "chained-updates": chained_updates,
}


@pytest.mark.parametrize("name", CASES)
def test_case_matches_reference(open_gpu, name):
    assert_matches_reference(CASES[name], open_gpu())


@pytest.mark.parametrize("rows", [999, 9999])
def test_variance_survives_a_large_mean_and_an_odd_first_row(open_gpu, rows):
    samples = np.random.default_rng(0).normal(1e4, 1, (rows, 8)).astype(np.float32)
    samples[0] += 50
    (variance,) = Compiled(lambda bench: moments(bench.graph, bench.given(samples))[1], open_gpu()).run()
    np.testing.assert_allclose(variance, samples.var(axis=0, dtype=np.float64), rtol=2e-5)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_rounding_is_to_the_nearest_even(open_gpu, dtype):
    ties = 1 + np.array([1, 3, 5]) * 2.0 ** (-8 if dtype == "bfloat16" else -11)
    numbers = np.array([*ties, *-ties, 65520, 3.4e38, np.inf, -np.inf, 6e-8, np.nan, 0], np.float32)
    numbers.view(np.uint32)[-1] = 0x7FFFFFFF  # A NaN that plain rounding would carry over into 0.
    compiled = Compiled(lambda bench: cast(bench.graph, bench.given(numbers), dtype), open_gpu(), fuse=False)
    np.testing.assert_array_equal(compiled.run()[0], decode(encode(numbers, dtype), dtype))


def test_long_rows_are_recorded_and_a_cursor_past_the_end_touches_nothing(open_gpu):
    cursor, table = Value((1,), "int32", persistent=True), Value((2, 9, 1001), persistent=True)
    log, graph = table.stored("log"), Graph()
    row = graph.add(Fetch(), [cursor, table], [Value(table.shape[1:])]).output()
    graph.add(Store(), [cursor, row], [cursor, log])
    executable = Executable(Plan(open_gpu(), {"step": graph}))
    content = np.random.default_rng(0).normal(size=table.shape).astype(np.float32)
    executable.write(table, content)
    for _ in range(4):
        executable.replay("step")
    assert executable.read(cursor).tolist() == [4]
    np.testing.assert_array_equal(executable.read(log), content)


@exhaustive
@pytest.mark.parametrize("name", [name for name in ("opencl", "cuda") if name in NAMES])
def test_a_store_may_hold_more_than_two_billion_elements(name):
    device, count = device_or_skip(name), 2**23 + 3
    store, graph = Value((count, 16, 16, 1), "uint8", persistent=True), Graph()
    if device.available_bytes() < 3 * store.size:
        pytest.skip("Too little memory")
    placements, vector = Value((1, 9), "int32", persistent=True), Value((1,), persistent=True)
    batch = graph.add(Gather("edge"), [store, placements, vector, vector], [Value((1, 16, 16, 1))]).output()
    result = assign(graph, batch.stored(""), lambda x: x, batch)
    executable, picture = Executable(Plan(device, {"step": graph})), np.arange(256).reshape(1, 16, 16, 1)
    device.write(executable.buffers[store].rows(count - 1, count), picture)
    executable.write(placements, np.array([[count - 1, 0, 0, 1, 1, 0, 0, 0, 0]]))
    executable.write(vector, np.ones(1))
    executable.replay("step")
    np.testing.assert_array_equal(executable.read(result), picture + 1)


def test_a_tensor_that_padding_takes_past_the_limit_is_refused(open_gpu):
    graph = Graph(label="stem")
    assign(graph, Value((2**12, 256, 256, 1)), lambda: 1)
    with pytest.raises(UserError, match=r"stem: .* takes 2,147,483,648 elements .* smaller batch"):
        open_gpu().optimize(graph)


def test_what_no_kernel_does_is_refused(open_gpu):
    class Novel(Op):
        pass

    unknown = Graph()
    unknown.add(Novel(), [], [Value((1,))])
    with pytest.raises(UserError, match="has no Novel"):
        open_gpu().optimize(unknown)
