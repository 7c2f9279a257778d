import numpy as np
import pytest

from singa.engine.devices.executable import Executable, Plan
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.errors import UserError
from singa.engine.graph import maths
from singa.engine.graph.composite import Composite
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.ops.elementwise import assign
from singa.engine.graph.ops.picture_reshape import PictureReshape
from singa.engine.graph.ops.sample_norm import ChannelWindowSum, LogSoftmax, Standardize
from support.compare import Compiled, assert_close, assert_matches_finite_differences, assert_matches_reference
from support.op_cases import CASES, of
from support.random_graphs import random_graph

COMPILES_KERNELS = ("opencl", "cuda")


@pytest.mark.parametrize("seed", range(120))
def test_random_graphs_match_the_reference(device, seed):
    if seed >= 18 and device.name.startswith(COMPILES_KERNELS):
        pytest.skip("Each graph takes seconds to compile")
    assert_matches_reference(random_graph(seed), device, tolerance=1e-4)


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_match_finite_differences(seed):
    assert_matches_finite_differences(random_graph(seed))


def computed(device, function, *arrays):
    graph, given = Graph(), {Value(array.shape, persistent=True): array for array in arrays}
    with graph.active():
        result = function(*given)
    kept = assign(graph, result.stored(""), lambda x: x, result)
    executable = Executable(Plan(device, {"": graph}))
    executable.load_fixed({})
    for value, array in given.items():
        executable.write(value, array)
    executable.replay("")
    return executable.read(kept)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a @ b,
        lambda a, b: b[:, 0] @ b - a[0, 0] @ b,
        lambda a, b: a[..., None, 1:3] * b[-1, :2] - np.float32(2) ** a[1, :, :1, None],
        lambda a, b: (a > 0) + 2 * (a <= b[:, 1]) + abs(a) ** 1.7 + a**-2,
        lambda a, b: a.reshape(4, -1).sum(0) / a.max() + a.mean((0, 2), keepdims=True).reshape(3, 1),
    ],
)
def test_operators_mean_what_they_do_in_numpy(function):
    arrays = [np.random.default_rng(0).normal(size=shape) for shape in ((2, 3, 4), (4, 5))]
    np.testing.assert_allclose(
        computed(ReferenceDevice(double=True), function, *arrays), function(*arrays), strict=True
    )


def test_sine_and_cosine_hold_for_any_size(device):
    x = np.concatenate([np.linspace(-8000, 8000, 999), [1e5, -3e9, 0, 1e-20]]).astype(np.float32)
    found = computed(device, lambda x: maths.concatenate([maths.sin(x), maths.cos(x)]), x)
    np.testing.assert_allclose(found, np.concatenate([np.sin(x, dtype=float), np.cos(x, dtype=float)]), atol=5e-7)


def test_a_maximum_passes_on_a_nan_and_its_place_is_the_first(device):
    x = np.array([[1, 3, 3], [-np.inf] * 3, [0, np.nan, 2]], np.float32)
    np.testing.assert_array_equal(computed(device, lambda x: x.max(1), x), x.max(1))
    np.testing.assert_array_equal(computed(device, lambda x: x.max(0), x), x.max(0))
    assert computed(device, maths.argmax, x).ravel().tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x + x.mT, r"\(2, 3\) and \(3, 2\) do not broadcast"),
        (lambda x: x @ x, "no matrix product"),
        (lambda x: x.reshape(4, -1), "does not fill"),
        (lambda x: x.permute(0, 0), "each axis"),
        (lambda x: x.sum(2), "no axis 2"),
        (lambda x: x[5], "takes nothing"),
        (lambda x: x[:, ::2], "has a step"),
        (lambda x: x[0, 0, 0], "no index"),
        (lambda x: maths.concatenate([x, x.mT]), "cannot be joined"),
    ],
)
def test_a_wrong_shape_is_named(function, words):
    with Graph().active(), pytest.raises(UserError, match=words):
        function(Value((2, 3)))


@pytest.mark.parametrize(
    ("op", "case"),
    [
        (Standardize, "standardize"),
        (LogSoftmax, "log-softmax"),
        (ChannelWindowSum, "channel-window-sum"),
        (PictureReshape, "reshape"),
    ],
)
def test_a_fused_gradient_is_the_decompositions(monkeypatch, op, case):
    fused = Compiled(CASES[case], ReferenceDevice(double=True)).run()
    monkeypatch.setattr(op, "gradient", Composite.gradient)
    for pair in zip(fused, Compiled(CASES[case], ReferenceDevice(double=True)).run(), strict=True):
        assert_close(*pair, 1e-12)


def launched(case):
    executable = Compiled(case, ReferenceDevice()).executable
    return [type(node.op).__name__ for node, _ in executable.launches["case"]]


def test_permutations_cancel_or_become_strides():
    def products(a, b):
        return (a.permute(1, 2, 0).permute(1, 0, 2) @ b.mT).mT

    assert "Permute" not in launched(of(lambda x: maths.tanh(x.mT.mT), (3, 4)))
    assert launched(of(products, (3, 4, 5), (5, 6, 3))).count("Permute") == 1  # For the first factor's gradient.


def test_a_formula_and_its_sum_are_one_pass_and_a_reshape_is_none():
    def case(bench):
        x, y = (bench.given(np.ones(shape, np.float32)) for shape in ((6, 4), (4,)))
        return (maths.exp(x * y) + x * x).sum(1).reshape(2, 3)

    assert launched(case) == ["Reduce", "Elementwise"]  # The second stores the result.
