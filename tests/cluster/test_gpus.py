"""NCCL: between two mock GPUs, and with one rank on a real one."""

from functools import partial

import numpy as np
import pytest
from cluster.scenarios import MODES, job, run_on_mock_gpus
from gpu import mock_cuda

from singa.engine.cluster.transfers import Transfer, receive, send
from singa.engine.cluster.workers import ALONE
from singa.engine.devices.executable import Executable, Plan
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.ops.elementwise import assign, elementwise
from singa_cli.actions.workers import run_on_workers
from support.devices import device_or_skip
from support.training import last_tensors, write_pictures

LAYERS = ["flatten", {"type": "dense", "name": "hidden", "units": 5, "bias": False}, "batch_norm", "dense"]


def test_mock_gpus_compute_what_processors_do(tmp_path, monkeypatch, caplog):
    mock_cuda.install(monkeypatch)  # It skips where the workers could not use it.
    write_pictures(tmp_path / "data.npz")

    def task(mode, device):
        cluster = MODES[mode] | {"bucket_size": 10, "sync_batch_norm": True}
        settings = job(tmp_path, LAYERS, 3, {"augment": []}, cluster=cluster, device=device, precision="float32")
        return settings, tmp_path / f"{mode}-{device}"

    modes = ["plain", "half", "partial_update", "sparse_topk"]
    cases = [*((mode, device) for mode in modes for device in ("cuda", "reference")), ("plain", "cuda:0")]
    with caplog.at_level("INFO"):
        results, calls = run_on_workers(2, partial(run_on_mock_gpus, {case: task(*case) for case in cases}))
    for mode, device in cases:
        tensors, expected = last_tensors(results[mode, device].run), last_tensors(results[mode, "reference"].run)
        assert tensors.keys() == expected.keys()
        for name, array in expected.items():
            np.testing.assert_allclose(tensors[name], array, atol=2e-3 if mode == "half" else 2e-5, err_msg=name)
    assert calls["captured", "float32"] and calls["captured", "float16"]
    assert calls["direct", "float32"] == 2 * len(modes), "only the warm-up runs outside the replayed step"
    assert caplog.text.count("over NCCL") == len(modes) and caplog.text.count("share a GPU") == 1


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_nccl_with_one_rank_is_replayed_on_a_real_gpu(dtype):
    device = device_or_skip("cuda")
    from singa.engine.cluster.nccl_link import NcclLink, has_nccl

    assert has_nccl()
    transfer = Transfer(NcclLink(ALONE, device, host=None), overlaps=True)
    graph, totals = Graph(), [Value((size,), persistent=True) for size in (5, 100_000)]
    sent = send(graph, transfer, [elementwise(graph, lambda x: x + 1, total, dtype=dtype) for total in totals])
    for total, summed in zip(totals, receive(graph, sent), strict=True):
        assign(graph, total, lambda x: 2 * x, summed)
    executable = Executable(Plan(device, {"step": graph}))
    for _ in range(3):
        executable.replay("step")
    assert all((executable.read(total) == 14).all() for total in totals)
