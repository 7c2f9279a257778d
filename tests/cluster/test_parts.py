"""What needs no second process."""

import importlib.metadata
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from cluster.scenarios import MODES, WITH_NORM, job

from singa.datasets.pipeline.synthetic import RandomBatches
from singa.engine.cluster.exchange import into_buckets
from singa.engine.cluster.sparse import take_entries
from singa.engine.cluster.transfers import Receive, Send, Sparsity
from singa.engine.cluster.workers import Workers
from singa.engine.errors import UserError
from singa.engine.graph.ops.convolution import ConvolutionGradient
from singa.engine.trainer.step import Stage
from singa_cli.cluster import launchers
from singa_cli.job.loader import load_job
from singa_cli.training.compiled_job import compile_feed, device_for
from support.data import plain_data
from support.training import singa, write_job, write_pictures


def pretend(rank, size):
    workers = Workers()
    workers.rank, workers.size, workers.link = rank, size, object()
    return workers


@pytest.mark.parametrize(("count", "size"), [(11, 2), (11, 3), (12, 4), (2, 5)])
def test_shares_cover_each_place_once(count, size):
    shares = [pretend(rank, size).share(count) for rank in range(size)]
    assert [place for share in shares for place in share] == list(range(count))
    assert len(shares[0]) - len(shares[-1]) <= 1


def test_buckets_close_as_singas_do():
    tensors = [SimpleNamespace(value=SimpleNamespace(size=size)) for size in (4, 11, 6, 1, 10, 3, 2)]
    sizes = [[tensor.value.size for tensor in bucket] for bucket in into_buckets(tensors, 10)]
    assert sizes == [[11], [4, 6, 1], [10, 3], [2]]


@pytest.mark.parametrize("mode", ["plain", "half", "sparse_topk"])
def test_buckets_travel_during_the_backward_pass(tmp_path, mode):
    settings = load_job(job(tmp_path, WITH_NORM, cluster=MODES[mode] | {"bucket_size": 50})).job
    data = plain_data((8, 8, 3), "classification", ("a", "b"))
    compiled = compile_feed(settings, data, 11, RandomBatches(data, 6), device_for(settings), pretend(0, 2))
    ops = [node.op for node in compiled.plan.graphs[Stage(0, True)].nodes]
    last = max(place for place, op in enumerate(ops) if isinstance(op, ConvolutionGradient))
    early = [op for op in ops[:last] if isinstance(op, Send | Receive) and op.transfer.overlaps]
    assert len(early) >= 2 and all(isinstance(op, Send) for op in early)


@pytest.mark.parametrize(
    ("content", "sparsity", "chosen"),
    [
        ([0.1, -0.4, 0.3, 0.2], Sparsity(fraction=0.5), [1, 2]),
        ([1, 2, 1, 1], Sparsity(fraction=0.3), [0, 1]),
        ([0, 3, 0, 0], Sparsity(fraction=1), [1]),
        ([1] * 100, Sparsity(fraction=0.07), list(range(7))),
        ([1, np.nan, 3, 2], Sparsity(fraction=0.5), [1, 2]),
        ([0.5, -0.25, np.nan, 0.1], Sparsity(threshold=0.25), [0, 1, 2]),
    ],
)
def test_sparse_entries(content, sparsity, chosen):
    before, rest = np.array(content, np.float32), np.array(content, np.float32)
    entries = take_entries(rest, sparsity)
    assert sorted(entries["index"]) == chosen and not rest[chosen].any()
    rest[entries["index"]] = entries["value"]
    np.testing.assert_array_equal(rest, before)


@pytest.mark.parametrize("key", ["fraction=0.1", "threshold=0.1", "error_feedback=false"])
def test_key_of_another_mode_is_a_mistake(key):
    with pytest.raises(UserError, match="has no effect in mode half"):
        load_job("quickstart", ["cluster.mode=half", f"cluster.{key}"])


@pytest.mark.parametrize("variable", ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "PMIX_RANK"])
def test_launcher_without_mpi4py_is_an_error(tmp_path, monkeypatch, capsys, variable):
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", None)
    monkeypatch.setenv(variable, "2")
    monkeypatch.setenv("SLURM_LOCALID", "0")
    status, _, errors = singa(capsys, "train", "quickstart", "--out", tmp_path / "run")
    assert status == 2 and 'pip install ".[mpi]"' in errors and not (tmp_path / "run").exists()


def test_batch_script_is_one_process(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "8")
    assert launchers.launched_size() == 1


def test_one_worker_imports_no_mpi(tmp_path):
    write_pictures(tmp_path / "data.npz")
    write_job(tmp_path / "job.yaml", train={"steps": 1}, cluster={"mode": "half"})
    program = "import sys; from singa_cli.main import main; sys.exit(main(sys.argv[1:]) or 'mpi4py' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, "train", "job.yaml", "--workers", "1"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("shell", "others", "size"),
    [("set -m;", {}, "1"), ("", {}, "4"), ("set -m;", {"MPI_LOCALNRANKS": "2", "PMI_SIZE": "2"}, "2")],
    ids=["typed", "script", "mpiexec"],
)
def test_a_command_typed_in_sruns_shell_is_one_process(shell, others, size):
    program = "from singa_cli.cluster.launchers import launched_size; print(launched_size())"
    slurm = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "1"}
    command = ["bash", "-c", f'{shell} SLURM_TASK_PID=$$ "$0" -c "$1"; true', sys.executable, program]
    done = subprocess.run(
        command, env=os.environ | slurm | others, capture_output=True, text=True, start_new_session=True
    )
    assert done.stdout.strip() == size


def test_an_mpich_without_pmix_is_refused_under_pmix_with_advice_that_works(tmp_path):
    if not list(importlib.metadata.distributions(name="mpich")):
        pytest.skip("The mpi extra is not installed")
    pmix = {"PMIX_RANK": "0", "PMIX_NAMESPACE": "slurm.pmix.1.0", "SLURM_STEP_NUM_TASKS": "2"}
    command = [sys.executable, "-m", "singa_cli", "train", "quickstart"]
    done = subprocess.run(command, env=os.environ | pmix, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and "speaks PMIx" in done.stderr and "--mpi=pmi2" in done.stderr
