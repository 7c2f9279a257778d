import numpy as np
import pytest
from cpu.random_shapes import (
    KINDS,
    SMOOTH,
    narrow_winograd,
    pooled_convolution,
    pooled_norm,
    random_case,
    wide_winograd,
)

from singa.engine.graph.expression import HARD_SWISH, SILU, operand
from singa.engine.graph.ops.batch_norm import Normalize
from singa.engine.graph.ops.convolution import convolution
from support.compare import Compiled, assert_matches_reference
from support.op_cases import CASES, convolution_case, norm_case, relu, square_window


def kernels_of(case, device):
    nodes = Compiled(case, device).executable.plan.graphs["case"].nodes
    return {call.kernel for node in nodes for call in device._calls(node)}


def test_op_suite_on_each_variant(open_variant):
    for case in CASES.values():
        assert_matches_reference(case, open_variant(threads=3))


@pytest.mark.parametrize("seed", range(6 * len(KINDS)))
def test_random_shapes(open_variant, seed):
    assert_matches_reference(random_case(seed), open_variant(threads=(1, 2, 3, 7, 16)[seed % 5]))


@pytest.mark.parametrize("kind", [narrow_winograd, wide_winograd])
def test_winograd_can_be_turned_off(open_variant, kind):
    case = kind(np.random.default_rng(1))
    assert {"winograd", "winograd_gradient"} <= kernels_of(case, open_variant())
    assert not {"winograd", "winograd_gradient"} & kernels_of(case, open_variant(winograd=False))
    assert_matches_reference(case, open_variant(winograd=False), tolerance=2e-6)


@pytest.mark.parametrize("channels", [40, 136])
@pytest.mark.parametrize("frozen", ["input", "filter"])
def test_winograd_with_one_gradient(open_variant, frozen, channels):
    def case(bench):
        result = convolution_case((4, 12, 12, channels), channels, square_window(3, 1, 1))(bench)
        del bench.variables[frozen == "filter"]
        return result

    assert "winograd_gradient" in kernels_of(case, open_variant())
    assert_matches_reference(case, open_variant())


@pytest.mark.parametrize("far", [40, 2**31 - 1])
@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("spread", ["stride", "dilation"])
def test_padding_that_windows_skip_takes_no_memory(open_variant, spread, groups, far):
    case = convolution_case((2, 5, 4, 6), 4, square_window(3, padding=far, **{spread: far}), groups)
    assert Compiled(case, open_variant()).executable.plan.temporary_bytes < 100_000
    assert_matches_reference(case, open_variant())


@pytest.mark.parametrize("seed", range(len(KINDS)))
def test_reruns_give_the_same_bits(open_variant, seed):
    """With more threads than cores, tasks fall to different threads from run to run."""
    compiled = Compiled(random_case(seed), open_variant(threads=5))
    first = compiled.run()
    for _ in range(3):
        compiled.executable.poison()
        for again, expected in zip(compiled.run(), first, strict=True):
            np.testing.assert_array_equal(again, expected)


def test_pooling_joins_the_norm_after_it(cpu):
    assert {"pooled_moments", "pooled_normalize_gradient"} <= kernels_of(pooled_norm(np.random.default_rng(0)), cpu)


def test_norm_before_a_convolution_is_computed_again(cpu):
    def case(bench):
        source = norm_case((3, 5, 7, 13), relu)(bench)
        return convolution(bench.graph, source, bench.filter(9, 3, 3, 13), None, square_window(3))

    nodes = Compiled(case, cpu).executable.plan.graphs["case"].nodes
    assert sum(isinstance(node.op, Normalize) for node in nodes) == 2
    assert_matches_reference(case, cpu)


@pytest.mark.parametrize("frozen", [None, 0, 1])
def test_a_convolution_passes_back_only_what_won_the_pooling(open_variant, frozen):
    def case(bench):
        result = pooled_convolution(np.random.default_rng(0))(bench)
        if frozen is not None:
            del bench.variables[frozen]
        return result

    assert "pooled_gradient" in kernels_of(case, open_variant())
    assert_matches_reference(case, open_variant())


@pytest.mark.parametrize("activation", SMOOTH)
def test_norms_have_the_mobile_nets_activations_built_in(open_variant, activation):
    assert activation(operand(0)) in (SILU, HARD_SWISH)
    assert_matches_reference(norm_case((3, 5, 7, 21), activation), open_variant())
