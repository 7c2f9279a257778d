"""NVIDIA's compiler accepts every kernel.

An exhaustive run tries every variant in each precision on each architecture. Others try every bfloat16 variant, and
one variant of each kernel in the other precisions.
"""

import functools
import re

import pytest
from gpu.effort import IS_EXHAUSTIVE
from gpu.nvrtc import compile_source
from gpu.steps import compiled_on

from singa.engine.devices.base import DeviceOptions
from singa.engine.devices.gpu.lowering import LOWERINGS
from singa.engine.devices.gpu.passes import optimize
from singa.engine.devices.gpu.recipe import Hardware, Recipe
from singa.engine.devices.gpu.source import THREADS
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.graph.core import Graph
from singa.engine.graph.schedule import prune
from singa.engine.trainer.step import Stage
from singa_cli.selfcheck.small_step import SmallStep
from support.compare import Compiled
from support.op_cases import CASES

H100 = Hardware.gpu(132)
TARGETS = [("float16", "sm_75"), ("float32", "sm_80"), ("bfloat16", "sm_90")]
if IS_EXHAUSTIVE:
    TARGETS = [(precision, architecture) for precision, _ in TARGETS for _, architecture in TARGETS]


def kernels_of(nodes):
    recipe = Recipe(H100)
    for node in optimize(Graph(list(nodes)), "cuda", lambda _: True).nodes:
        LOWERINGS[type(node.op)](node.op, node, recipe)
    return {call.kernel(H100) for call in recipe.calls}


def whole_step(compiled):
    return compiled.step.graphs[Stage(0, True)].nodes


@functools.cache
def kernels_in(precision):
    device = ReferenceDevice(DeviceOptions(precision))
    graphs = [prune(Compiled(case, device).graph).nodes for case in CASES.values()]
    return set().union(
        *map(
            kernels_of,
            [*graphs, SmallStep(precision).step.graphs[Stage(0, True)].nodes, whole_step(compiled_on(device))],
        )
    )


@pytest.mark.parametrize(("precision", "architecture"), TARGETS)
def test_every_kernel_compiles_without_a_warning(precision, architecture):
    kernels = sorted(kernels_in(precision), key=lambda kernel: kernel.text)
    if not IS_EXHAUSTIVE and precision != "bfloat16":
        kernels = {kernel.name: kernel for kernel in kernels}.values()
    for kernel in kernels:
        compiled, log = compile_source(kernel.source("cuda"), f"-arch={architecture}")
        assert compiled and "warning" not in log, f"{kernel.name}: {log}"


def test_three_groups_of_each_batch_norm_kernel_fit_a_processor():
    compiled = compiled_on(ReferenceDevice(DeviceOptions("bfloat16")), {"model": "resnet18"}, (64, 64, 3))
    walks = [kernel for kernel in kernels_of(whole_step(compiled)) if kernel.name.startswith(("moment", "normalize"))]
    assert len(walks) >= 8
    for kernel in walks:
        _, log = compile_source(kernel.source("cuda"), "-arch=sm_90", "--ptxas-options=-v")
        assert " 0 bytes spill stores" in log
        assert int(re.search(r"Used (\d+) registers", log)[1]) <= 65536 // (3 * THREADS) // 8 * 8, kernel.name
