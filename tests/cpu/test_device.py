import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

from singa.engine.devices import cpu as module
from singa.engine.devices import open_device
from singa.engine.devices.base import DeviceOptions
from singa.engine.devices.cpu import library
from singa.engine.devices.executable import Executable, Plan
from singa.engine.errors import RunError, UserError
from singa.engine.graph.core import Graph, Op, Value
from singa.engine.graph.ops.elementwise import assign
from singa.engine.graph.ops.feeding import Fetch, Placement
from support.compare import Compiled
from support.op_cases import CASES


def test_environment_chooses_variant_and_threads(cpu, monkeypatch):
    slowest = library.runnable_variants()[0]
    monkeypatch.setenv("SINGA_CPU_VARIANT", slowest)
    monkeypatch.setenv("SINGA_THREADS", "3")
    assert open_device("cpu", DeviceOptions()).description.endswith(f", {slowest}, 3 threads")


def test_unknown_variant_is_refused(cpu, monkeypatch):
    monkeypatch.setenv("SINGA_CPU_VARIANT", "mmx")
    with pytest.raises(UserError, match=f"'mmx', but this machine runs only {library.runnable_variants()[0]}"):
        open_device("cpu", DeviceOptions())


@pytest.mark.parametrize("content", [None, b"not a library"])
def test_missing_or_broken_kernels_come_with_a_cure(monkeypatch, tmp_path, content):
    path = tmp_path / "kernels.so"
    path.write_bytes(content or b"")
    monkeypatch.setattr(library, "_built", lambda variant: content and path)
    monkeypatch.setattr(library, "_load", library._load.__wrapped__)
    (report,) = module.report()
    assert not report.usable and "Install a C compiler" in report.detail
    with pytest.raises(UserError, match="Install a C compiler"):
        open_device("cpu", DeviceOptions())


def test_other_precisions_are_refused():
    with pytest.raises(UserError, match="bfloat16, not float16") as raised:
        open_device("cpu", DeviceOptions("float16"))
    assert raised.value.key == ("precision",)


def test_unknown_op_is_refused(cpu):
    @dataclass(frozen=True)
    class Sort(Op):
        pass

    graph = Graph(label="sorter")
    graph.add(Sort(), [], [Value((1,), persistent=True)])
    with pytest.raises(UserError, match="sorter: the cpu device has no Sort"):
        Plan(cpu, {"only": graph})


def test_cursor_past_its_table_is_an_error(cpu):
    graph, cursor = Graph(), Value((1,), "int32", persistent=True)
    graph.add(Fetch(), [cursor, Value((4, 3), persistent=True)], [Value((3,), persistent=True)])
    executable = Executable(Plan(cpu, {"only": graph}))
    executable.write(cursor, np.array([4]))
    with pytest.raises(RunError, match="outside its table"):
        executable.replay("only")


def test_sample_past_the_store_is_an_error(cpu):
    compiled = Compiled(CASES["gather-edge"], cpu)
    (placements,) = (array for array in compiled.bench.arrays.values() if array.dtype == np.int32)
    placements[0, Placement.INDEX] = 9
    with pytest.raises(RunError, match="outside its store"):
        compiled.run()


def test_foreign_launches_keep_their_turn(cpu):
    graph, counter = Graph(), Value((1,), persistent=True)
    assign(graph, counter, lambda count: count + 1, counter)
    executable, seen = Executable(Plan(cpu, {"only": graph})), []
    ((_, count),) = executable.launches["only"]

    def look():
        seen.append(executable.read(counter).item())

    cpu.record([look, count, count, look, look, count, look])()
    assert seen == [0, 2, 2, 3]


@pytest.fixture
def threaded(cpu):
    return lambda: Compiled(CASES["conv-3x3-unpadded"], module.CpuDevice(cpu.library, threads=3))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_keeps_working(threaded):
    compiled = threaded()
    expected = compiled.run()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_equal(compiled.run(), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_callers_on_several_threads_get_the_same_bits(threaded):
    def last_of_many_runs(compiled):
        return [compiled.run() for _ in range(30)][-1]

    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(last_of_many_runs, [threaded() for _ in range(3)]):
            np.testing.assert_equal(result, threaded().run())
