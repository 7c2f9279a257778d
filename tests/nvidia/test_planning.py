"""cuDNN's own planner, told of a card instead of given one, plans every convolution of the shipped nets."""

import functools
import json
from types import SimpleNamespace

import pytest
from gpu.mock_cuda.cudnn import usual_offer
from gpu.steps import compiled_on

from singa.engine.devices.base import DeviceOptions
from singa.engine.devices.gpu.cuda.cards import Card
from singa.engine.nn.net import Model
from singa.engine.parts import describe
from singa.engine.trainer.trainer import plan_step
from singa_cli.job.loader import load_job
from singa_cli.selfcheck.small_step import SmallStep
from support.nets import PICTURE_MODELS

CARDS = {"T4": (75, 40, 65536, 4 << 20), "A100": (80, 108, 166912, 40 << 20), "H100": (90, 132, 232448, 50 << 20)}
"""The compute capability, the processors, and the bytes of a block's shared memory and of the L2 cache."""
SETTINGS = [("T4", "float32"), ("T4", "float16"), ("A100", "bfloat16"), ("A100", "tf32"), ("H100", "bfloat16")]
COMMON = {
    "warpSize": 32, "maxSharedMemoryPerBlock": 49152, "oversizedSharedMemoryPerBlock": 0,
    "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024,
    "maxThreadsPerSM": 2048, "regsPerBlock": 65536, "maxGridSize": [2**31 - 1, 65535, 65535],
    "maxBlockSize": [1024, 1024, 64], "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
    "smClockRateKHz": 1980000, "memClockRateKHz": 2619000, "memoryBusWidth": 5120, "totalGlobalMem": 85 * 10**9,
    "cudaDeviceId": 0, "driverVer": 13000,
}  # fmt: skip


def nets():
    """Each with the shape of its pictures and a batch size."""
    for name in PICTURE_MODELS:
        model = Model.member(name)
        yield {"model": name}, (*model.usual_input[1:], model.usual_input[0]), model.usual_batch
    for name in ("quickstart", "cifar10-cnn", "cifar10-fast"):
        job = load_job(name, []).job
        yield describe(job.net), (28, 28, 1) if name == "quickstart" else (32, 32, 3), job.data.batch_size


@pytest.fixture(params=SETTINGS, ids="-".join)
def device(request, versions, monkeypatch):
    import cudnn
    import cupy

    from singa.engine.devices.gpu.cuda import plans
    from singa.engine.devices.gpu.cuda.device import CudaDevice

    model, precision = request.param
    capability, processors, shared, cache = CARDS[model]
    sizes = {"multiProcessorCount": processors, "maxSharedMemoryPerBlockOptin": shared, "l2CacheSize": cache}
    properties = cudnn.create_device_properties(
        json.dumps(COMMON | sizes | {"deviceVer": 10 * capability, "deviceName": model})
    )
    graph = functools.partial(cudnn.pygraph, device_property=properties, sm_version=capability)
    monkeypatch.setattr(cudnn, "pygraph", lambda handle, **types: graph(**types))
    monkeypatch.setattr(plans, "_create_handle", lambda stream: "handle")
    monkeypatch.setattr(cupy.cuda.runtime, "setDevice", lambda number: None)
    monkeypatch.setattr(CudaDevice, "stream", None)
    return CudaDevice(versions, Card(0, model, capability, processors, 2**36, ""), DeviceOptions(precision))


def test_every_pass_has_a_plan_and_the_mock_offers_no_more(device):
    import cudnn

    from singa.engine.devices.gpu.cuda.plans import FILTER, X

    plan_step(SmallStep(device.activation_type).step, device)
    for net, shape, batch in nets():
        compiled_on(device, net, shape, batch)
    known = device._planner._known
    assert len(known) > 300
    for problem, found in known.items():
        assert found or problem.bias, problem
        graph = SimpleNamespace(
            kind={X: "x", FILTER: "w"}.get(problem.result, "y"),
            dtype=problem.dtype,
            biases=problem.bias and SimpleNamespace(data_type=problem.dtype),
            tensors={"w": SimpleNamespace(dim=(problem.filters[0], problem.filters[-1]))},
        )
        mock_has_ready_plan = any("RUNTIME_COMPILATION" not in plan.notes for plan in usual_offer(graph))
        assert found or not mock_has_ready_plan, problem
        notes = found.graph.get_behavior_notes_for_plan_at_index(found.index)
        assert problem.is_depthwise_filter_gradient or cudnn.behavior_note.RUNTIME_COMPILATION not in notes, problem
        assert found.workspace_bytes <= problem.most_workspace


@pytest.mark.parametrize("device", [("H100", "bfloat16")], indirect=True)
def test_xceptions_depthwise_filter_gradients_take_cudnns_first_choice_with_little_workspace(device):
    from singa.engine.devices.gpu.cuda.plans import FILTER

    compiled_on(device, {"model": "xception"}, (299, 299, 3), 32)
    known = device._planner._known.items()
    chosen = [found for problem, found in known if problem.groups > 1 and problem.result == FILTER]
    assert {found.index for found in chosen} == {0}
    assert max(found.workspace_bytes for found in chosen) < 32 << 20
