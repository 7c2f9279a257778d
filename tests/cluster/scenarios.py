"""Work for the workers. Starting them costs more than a tiny run, so one start does many."""

import time

import pytest
from cluster import mock_nccl
from gpu import mock_cuda

from singa.engine.errors import SingaError
from singa_cli.actions.benchmark.subjects import choose_subject
from singa_cli.actions.benchmark.training import run_benchmark
from singa_cli.actions.train import train
from singa_cli.job.loader import load_job

CONVOLUTION = {"type": "conv", "name": "conv1", "filters": 6, "padding": 1, "bias": False}
HEAD = ["relu", "max_pool", "flatten", {"type": "dense", "name": "hidden", "units": 21}, "relu"]
HEAD += [{"type": "dropout", "rate": 0.3}, {"type": "dense", "name": "head"}]
WITH_NORM = [CONVOLUTION, {"type": "batch_norm", "name": "bn1"}, *HEAD]
WITHOUT_NORM = [CONVOLUTION, *HEAD]
LINEAR = ["flatten", {"type": "dense", "name": "hidden", "units": 5}, {"type": "dense", "name": "head"}]
AUGMENT = [{"type": "random_crop", "padding": 1}, "flip", "mixup"]

MODES = {
    "plain": {},
    "half": {"mode": "half"},
    "partial_update": {"mode": "partial_update"},
    "sparse_topk": {"mode": "sparse_topk", "fraction": 0.1},
    "sparse_threshold": {"mode": "sparse_threshold", "threshold": 0.02},
}


def job(folder, layers=WITHOUT_NORM, steps=10, data=(), updater=(), **changes):
    """Batches of 11 and 17 validation samples, which neither 2 nor 3 workers divide."""
    source = {"source": str(folder / "data.npz"), "batch_size": 11, "augment": AUGMENT, "validation": 17 / 96}
    return {
        "data": source | dict(data),
        "net": {"layers": layers},
        "updater": {"learning_rate": 0.05, "momentum": 0.9, **dict(updater)},
        "train": {"steps": steps},
        "log": {"report": False, "tensorboard": False},
        **changes,
    }


def download(cache, workers):
    """Which workers found the cache empty."""
    with workers.first_on_each_machine():
        was_empty = not cache.exists()
        time.sleep(0.05)
        cache.touch()
    return workers.all_gather(was_empty)


def run_each(tasks, *, workers, **_):
    """A task is (job, run folder) to train, (model, overrides) to benchmark, or (function, argument).

    An error is its result.
    """
    results = {}
    for name, (subject, detail) in tasks.items():
        try:
            if callable(subject):
                results[name] = subject(detail, workers)
            elif isinstance(subject, str):
                results[name] = run_benchmark(choose_subject(subject, detail, None), 2, False, workers)
            else:
                results[name] = train(load_job(subject), detail, workers=workers)
        except SingaError as error:
            results[name] = str(error)
    return results


def run_on_mock_gpus(tasks, *, workers, **_):
    """Returns the results, and how often this worker called NCCL inside and outside a capture."""
    with pytest.MonkeyPatch.context() as patch:
        nccl = mock_nccl.install(patch, mock_cuda.install(patch, capabilities=(90, 90)).cuda)
        return run_each(tasks, workers=workers), nccl.calls
