import numpy as np
import pytest

from singa.engine.devices.cpu.formulas import compile_activation
from singa.engine.devices.executable import Executable, Plan
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.graph import expression as maths
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.ops.elementwise import Formulas, assign
from support.op_cases import gelu

MAGNITUDES = np.concatenate([np.geomspace(1e-30, 1e30, 2001), np.linspace(0, 86, 3001), [88.7, np.inf, np.nan]])
NUMBERS = np.concatenate([MAGNITUDES, -MAGNITUDES]).astype(np.float32)


def results_of(device, graph, inputs, outputs):
    executable = Executable(Plan(device, {"only": graph}))
    for value, array in inputs.items():
        executable.write(value, array)
    executable.replay("only")
    return [executable.read(value) for value in outputs]


def applied(device, function, numbers, source_type="float32", result_type="float32"):
    graph, source = Graph(), Value(numbers.shape, source_type, persistent=True)
    result = assign(graph, source.stored("", result_type), function, source)
    return results_of(device, graph, {source: numbers}, [result])[0]


@pytest.mark.parametrize("name", ["sqrt", "exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "atan", "floor"])
def test_functions_are_accurate_everywhere(open_variant, name):
    function = getattr(maths, name)
    with np.errstate(over="ignore"):
        expected = applied(ReferenceDevice(double=True), function, NUMBERS).astype(np.float32)
    np.testing.assert_allclose(applied(open_variant(), function, NUMBERS), expected, rtol=5e-7, atol=1e-37)


@pytest.mark.parametrize("formula", [maths.GELU, maths.derivative(maths.GELU, maths.operand(0), maths.operand(0) + 1)])
def test_gelu_and_its_gradient_are_accurate_as_one_instruction(open_variant, formula):
    def function(x):
        return maths.substitute(formula, {maths.operand(0): x})

    assert compile_activation(formula)[2] == (1 if formula == maths.GELU else 3)
    numbers = np.append(NUMBERS[np.isfinite(NUMBERS)], np.float32("nan"))
    scale = 1 + np.abs(numbers)
    actual, expected = (applied(one, function, numbers) for one in (open_variant(), ReferenceDevice(double=True)))
    np.testing.assert_allclose(actual / scale, expected / scale, atol=4e-7, rtol=0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_floats_round_as_on_the_reference(cpu, dtype):
    ties = np.arange(1, 4200, dtype=np.float32)
    numbers = np.concatenate([NUMBERS, ties, ties * 2.0**-25, [65504, 65519, 65520]]).astype(np.float32)
    for types in ((dtype, "float32"), ("float32", dtype)):
        actual, expected = (applied(device, lambda x: x, numbers, *types) for device in (cpu, ReferenceDevice()))
        np.testing.assert_array_equal(actual, expected)


def test_denormals_count_as_zero_only_in_kernels(cpu):
    tiny = np.full(9, 1e-40, np.float32)
    assert not applied(cpu, lambda x: x * 2, tiny).any()
    assert (tiny * 2).all()


@pytest.mark.parametrize("seed", range(40))
def test_random_formulas_that_overwrite_their_inputs(cpu, seed):
    random = np.random.default_rng(seed)
    shape = (int(random.integers(1, 40)), int(random.choice([1, 3, 100, 300])))
    states = [Value(shape, persistent=True) for _ in range(3)]
    vector, coefficients = Value(shape[1:], persistent=True), Value((4,), persistent=True)
    formulas, graph = Formulas(), Graph()
    terms = [*map(formulas.read, [*states, vector]), formulas.read(coefficients, 2), maths.as_expression(0.5)]
    for _ in range(random.integers(12)):
        a, b, c = (terms[at] for at in random.integers(len(terms), size=3))
        choices = [a * b + c, c - a * b, maths.tanh(a), maths.maximum(a, b), maths.where(terms[0] > terms[1], c, 0)]
        choices += [gelu(a) + b, gelu(a * b) * (0.5 * (a * b))]
        terms.append(choices[random.integers(len(choices))])
    for state in states:
        formulas.write(state, terms[random.integers(len(terms))])
    formulas.add_to(graph)
    inputs = {value: random.uniform(-1, 1, value.shape) for value in (*states, vector, coefficients)}
    actual, expected = (results_of(device, graph, inputs, states) for device in (cpu, ReferenceDevice()))
    np.testing.assert_allclose(actual, expected, atol=1e-5)
