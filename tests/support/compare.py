"""The one comparison that holds every device to the reference, on values and on gradients.

A case is a function of a `Bench`. It declares inputs, adds ops, and returns the output.
"""

import numpy as np

from singa.engine.devices.executable import Executable, Plan
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.devices.storage import decode, encode
from singa.engine.graph.autodiff import differentiate
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.fusion import fuse_backward, fuse_forward
from singa.engine.graph.ops.elementwise import assign, elementwise

TOLERANCES = {"float32": 2e-5, "tf32": 3e-3, "float16": 4e-3, "bfloat16": 3e-2}


class Bench:
    def __init__(self, dtype="float32", rounding=None):
        """Activations are `dtype`. Inputs are rounded to `rounding`, so two benches can hold equal numbers."""
        self.graph = Graph()
        self.dtype, self.rounding = dtype, rounding or dtype
        self.random = np.random.default_rng(0)
        self.arrays, self.variables = {}, []

    def given(self, array, dtype=None, groups=0):
        """An input that gets no gradient."""
        value = Value(array.shape, dtype or str(array.dtype), persistent=True, filter_groups=groups)
        self.arrays[value] = array
        return value

    def variable(self, array, dtype=None, groups=0):
        array = decode(encode(array, dtype or self.rounding), dtype or self.rounding).reshape(np.shape(array))
        self.variables.append(self.given(array, dtype or self.dtype, groups))
        return self.variables[-1]

    def activation(self, *shape, mean=0.0):
        """Passed through a copy, so that it is a temporary that ops may overwrite."""
        return elementwise(self.graph, lambda x: x, self.variable(self.random.normal(mean, 1, shape)))

    def vector(self, length, mean=0.0):
        """float32, but exact in the activations' type, to which cuDNN may narrow a bias."""
        return self.variable(
            decode(encode(self.random.normal(mean, 0.5, length), self.rounding), self.rounding), "float32"
        )

    def filter(self, *shape, groups=1):
        return self.variable(self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape), groups=groups)


class Compiled:
    """A case's output, and the gradients of sum(output · seed), on one device."""

    def __init__(self, case, device, rounding=None, fuse=True):
        self.bench = bench = Bench(device.activation_type, rounding)
        with bench.graph.active():
            output = case(bench)
        graph = fuse_forward(bench.graph, [output]) if fuse else bench.graph
        self.seed = decode(encode(bench.random.normal(size=output.shape), bench.rounding), bench.rounding)
        self.seed = self.seed.reshape(output.shape)
        seed = bench.given(self.seed, output.dtype, output.filter_groups)
        gradients = differentiate(graph, output, elementwise(graph, lambda x: x, seed), bench.variables)
        results = [output, *(gradients[variable] for variable in bench.variables)]
        self.results = [assign(graph, value.stored("", "float32"), lambda x: x, value) for value in results]
        self.graph = fuse_backward(graph) if fuse else graph
        self.executable = Executable(Plan(device, {"case": self.graph}))

    def run(self, changes=None):
        self.executable.load_fixed({})
        for value, array in (self.bench.arrays | (changes or {})).items():
            self.executable.write(value, array)
        self.executable.replay("case")
        return [self.executable.read(value) for value in self.results]


def assert_close(actual, expected, tolerance, what=""):
    """The worst error, relative to the largest expected value, so that sums that cancel are judged fairly."""
    assert actual.shape == expected.shape
    error = np.abs(actual - expected).max() / max(np.abs(expected).max(), 0.1)
    assert error <= tolerance, f"{what}: error {error:.2e} is over {tolerance:.0e}"


def assert_matches_reference(case, device, tolerance=None):
    """Against the unfused graph in float64; for 16-bit types, against the reference rounding at each op."""
    dtype = device.activation_type
    # tf32 keeps float16's mantissa. Inputs that it holds exactly cannot fall on the other side of a ReLU.
    rounding = "float16" if device.precision == "tf32" else None
    if dtype == "float32":
        oracle = Compiled(case, ReferenceDevice(double=True), rounding, fuse=False)
    else:
        reference = ReferenceDevice()
        reference.precision = dtype
        oracle = Compiled(case, reference)
    compiled = Compiled(case, device, rounding)
    compiled.executable.poison()
    first, second = compiled.run(), compiled.run()
    for index, expected in enumerate(oracle.run()):
        what = f"gradient {index - 1}" if index else "output"
        for actual in (first, second):
            assert_close(actual[index], expected, tolerance or TOLERANCES[device.precision], what)


def assert_matches_finite_differences(case):
    """Each gradient, along a random direction."""
    compiled = Compiled(case, ReferenceDevice(double=True))
    _, *gradients = compiled.run()
    for variable, gradient in zip(compiled.bench.variables, gradients, strict=True):
        start = compiled.bench.arrays[variable].astype(np.float64)
        direction, distance = compiled.bench.random.normal(size=start.shape), 1e-7
        above, below = (
            np.vdot(compiled.run({variable: start + move * direction})[0], compiled.seed.astype(np.float64))
            for move in (distance, -distance)
        )
        slope = (above - below) / (2 * distance)
        np.testing.assert_allclose(np.vdot(gradient, direction), slope, rtol=1e-5, atol=1e-5)
