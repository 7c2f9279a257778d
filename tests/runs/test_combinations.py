"""Every pair of device, precision, optimizer and exchange mode either works throughout, or is refused at the start.

Working means that a run resumes to the same bits, and that its predictions and its export agree.
"""

import itertools
import random
from functools import partial

import numpy as np
import pytest
from cluster.scenarios import MODES, WITH_NORM, job, run_each

from singa.engine.devices import report_devices
from singa.engine.updater.base import Optimizer
from singa_cli import api
from singa_cli.actions.export import export
from singa_cli.actions.workers import run_on_workers
from support import devices
from support.training import assert_same_bits, last_tensors, write_pictures

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("mpi4py")

ALONE = "one-worker"


def refusal(combination):
    """A word of the message, for a combination that cannot work."""
    device, precision, _, mode = combination
    if precision not in devices.PRECISIONS["opencl" if device == "reference" else device]:
        return "precision"
    return "float16" if precision == "float16" and mode.startswith("sparse") else None


def pairwise(candidates, seed):
    """Greedily picks among the combinations until each of their pairs of values has met."""

    def pairs(combination):
        return set(itertools.combinations(enumerate(combination), 2))

    random.Random(seed).shuffle(candidates)
    unmet = set().union(*map(pairs, candidates))
    while unmet:
        chosen = max(candidates, key=lambda combination: len(pairs(combination) & unmet))
        unmet -= pairs(chosen)
        yield chosen


def settings(folder, combination, steps):
    device, precision, optimizer, mode = combination
    keys = job(folder, WITH_NORM, steps, device=device, precision=precision, cluster=MODES.get(mode, {}))
    keys["updater"] = {"groups": [{"match": ["conv1", "h*.weight"], "optimizer": optimizer}]}
    keys["train"]["deterministic"] = True
    return keys


def test_pairs(tmp_path, subtests):
    usable = {report.name.partition(":")[0] for report in report_devices() if report.usable}
    factors = [
        [name for name in devices.NAMES if name in usable],
        devices.PRECISIONS["cuda"],
        list(Optimizer.members),
        [ALONE, *MODES],
    ]
    everything = list(itertools.product(*factors))
    combinations = list(pairwise([each for each in everything if not refusal(each)], seed=0))
    combinations += {(*each[:2], refusal(each)): each for each in everything if refusal(each)}.values()
    pixels, _ = write_pictures(tmp_path / "data.npz", dtype=np.uint8)
    tasks = {1: {}, 2: {}}
    for combination in combinations:
        for stage, steps, folder in (("unbroken", 3, "unbroken"), ("stopped", 1, "resumed"), ("resumed", 3, "resumed")):
            task = settings(tmp_path, combination, steps), tmp_path / "-".join(combination) / folder
            tasks[1 if combination[-1] == ALONE else 2][combination, stage] = task
    results = run_on_workers(1, partial(run_each, tasks[1])) | run_on_workers(2, partial(run_each, tasks[2]))

    for combination in combinations:
        with subtests.test("-".join(combination)):
            device, precision, *_ = combination
            result = results[combination, "resumed"]
            if refusal(combination):
                assert refusal(combination) in result
                assert not (tmp_path / "-".join(combination)).exists()
                continue
            assert_same_bits(last_tensors(result.run), last_tensors(results[combination, "unbroken"].run))
            predicted = [
                list(one.scores.values()) for one in api.predict(result.run, tmp_path / "data.npz", device=device)
            ]
            (exported,) = export(result.run, result.run / "net.onnx").files
            (scores,) = onnxruntime.InferenceSession(exported).run(None, {"input": pixels.astype(np.float32)})
            tolerance = 1e-5 if precision == "float32" else 2e-2
            np.testing.assert_allclose(np.sort(predicted), np.sort(scores), atol=tolerance)
