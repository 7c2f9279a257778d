import numpy as np
import pytest

from singa.engine.devices.executable import Executable, Plan
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.devices.reference.elementwise import philox
from singa.engine.devices.reference.registry import KERNELS
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.ops.feeding import Fetch, Store
from support.compare import (
    Bench,
    Compiled,
    assert_matches_finite_differences,
    assert_matches_reference,
)
from support.op_cases import CASES, norm_case


def has_variables(name):
    bench = Bench()
    with bench.graph.active():
        CASES[name](bench)
    return bool(bench.variables)


@pytest.mark.parametrize("name", list(filter(has_variables, CASES)))
def test_gradient_matches_finite_differences(name):
    assert_matches_finite_differences(CASES[name])


@pytest.mark.parametrize("name", CASES)
def test_device_matches_reference(name, any_precision_device):
    assert_matches_reference(CASES[name], any_precision_device)


def test_cases_cover_every_op():
    plans = [Compiled(case, ReferenceDevice()).executable.plan for case in CASES.values()]
    covered = {type(node.op) for plan in plans for node in plan.graphs["case"].nodes}
    assert set(KERNELS) - covered == {Fetch, Store}


def test_variance_stays_right_when_the_mean_is_large(device):
    assert_matches_reference(norm_case((8, 9, 9, 5), mean=3000), device, tolerance=2e-3)


def test_tables_are_read_and_written_at_the_cursor(any_precision_device):
    cursor = Value((1,), "int32", persistent=True)
    tables = [Value((4, 3, 5), persistent=True), Value((4, 3), persistent=True)]
    logs = [table.stored("log") for table in tables]
    graph = Graph()
    rows = graph.add(Fetch(), [cursor, *tables], [Value(table.shape[1:]) for table in tables]).outputs
    graph.add(Store(), [cursor, *rows], [cursor, *logs])
    executable = Executable(Plan(any_precision_device, {"step": graph}))
    contents = [np.arange(1, 1 + table.size, dtype=np.float32).reshape(table.shape) for table in tables]
    for table, content in zip(tables, contents, strict=True):
        executable.write(table, content[:3])
    executable.write(cursor, np.array([1], np.int32))
    executable.replay("step")
    executable.replay("step")

    assert executable.read(cursor).tolist() == [3]
    for log, content in zip(logs, contents, strict=True):
        np.testing.assert_array_equal(executable.start_read(log, range(1, 3)).result(), content[1:3])
        assert not executable.read(log)[[0, 3]].any()


def test_philox_gives_the_published_answer():
    counter = [np.array(word) for word in (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344)]
    words = philox(counter, 0x299F31D0_A4093822)
    assert [int(word) for word in words] == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]
