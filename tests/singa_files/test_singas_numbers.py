"""Numbers that Apache SINGA's own code computed."""

import json
from pathlib import Path

import numpy as np
import pytest
from singa_files.writing import save

from singa.engine.devices.executable import Executable, Plan
from singa.engine.formats.singa.weights import read_singa_weights
from singa.engine.graph.core import Graph, Value
from singa.engine.nn.initializers import Constant
from singa.engine.nn.parameters import Parameter
from singa.engine.updater.base import Optimizer
from singa.engine.updater.schedules import Clock
from singa.engine.updater.updater import Rule, Updater
from singa_cli.training.trained_net import TrainedNet
from support.shared import shared_path

pytestmark = pytest.mark.real_data

DROP = {"schedule": {"type": "multi_step", "at_steps": [3], "gamma": 0.1}}
HALVING = {"gamma": 0.5, "every_steps": 2}
INSIDE = {"epsilon": 1e-8, "epsilon_inside_root": True}
# SINGA 1 accumulates rate · gradient. SINGA 3 accumulates the gradient, as PyTorch does.
VERSION_1 = {"momentum": 0.9, "rate_in_velocity": True, **DROP}
L2 = {"regularizer": {"type": "l2", "coefficient": 0.01}}

RUNS = [
    ("cpp", "sgd_momentum0.9_l2_0.01", {"type": "sgd", **VERSION_1, **L2}),
    ("cpp", "nesterov_momentum0.9", {"type": "nesterov", **VERSION_1}),
    ("cpp", "adagrad_delta1e-8", {"type": "adagrad", **INSIDE, **DROP}),
    ("cpp", "rmsprop_rho0.9_delta1e-8", {"type": "rmsprop", "rho": 0.9, **INSIDE, **DROP}),
    ("v3_sgd", "SGD(lr=0.1)", {}),
    ("v3_sgd", "SGD(lr=0.1,momentum=0.9,weight_decay=0.01)", {"momentum": 0.9, "weight_decay": 0.01}),
    # SINGA dampens the first step too.
    (
        "v3_sgd",
        "SGD(lr=0.1,momentum=0.9,dampening=0.5)",
        {"momentum": 0.9, "dampening": 0.5, "dampen_first_step": True},
    ),
    ("v3_sgd", "SGD(lr=0.1,momentum=0.9,nesterov=True)", {"momentum": 0.9, "nesterov": True}),
    (
        "v3_sgd",
        "SGD(lr=ExponentialDecay(0.1,2,0.5),momentum=0.9)",
        {"momentum": 0.9, "schedule": {"type": "exponential", **HALVING}},
    ),
    (
        "v3_sgd",
        "SGD(lr=ExponentialDecay(0.1,2,0.5,True),momentum=0.9)",
        {"momentum": 0.9, "schedule": {"type": "step", **HALVING}},
    ),
    ("v3_adaptive", "RMSProp(lr=0.1)", {"type": "rmsprop", "rho": 0.9, **INSIDE}),
    (
        "v3_adaptive",
        "RMSProp(lr=0.1,weight_decay=0.01)",
        {"type": "rmsprop", "rho": 0.9, "weight_decay": 0.01, **INSIDE},
    ),
    ("v3_adaptive", "Adam(lr=0.1)", {"type": "adam"}),
    ("v3_adaptive", "Adam(lr=0.1,weight_decay=0.01)", {"type": "adam", "weight_decay": 0.01}),
]
IGNORED_L2 = "nesterov_momentum0.9_l2_0.01_ignored"


def runs_of(origin):
    return json.loads(shared_path(f"singa/artefacts/optimizers_{origin}.json").read_text())["runs"]


def gradient_at(weights, step):
    return np.float32(0.5) * weights + np.float32(0.1 * (step + 1)) * np.float32([1, -1, 1, -1])


def trajectory(device, keys):
    value, gradient = Value((4,), "float32", "w", True), Value((4,), "float32", "g", True)
    parameter = Parameter("w", (4,), Constant(), (4, 4), value, value, learned=True, frozen=False)
    optimizer = Optimizer.model_validate({"learning_rate": 0.1, **keys})
    updater = Updater(optimizer, [Rule(optimizer, [parameter], ("updater",))], [parameter], Clock(6, 6), False)
    updater.row = updater.row.stored("row")
    graph = Graph()
    updater.add_updates(graph, {parameter: gradient})
    executable = Executable(Plan(device, {"step": graph}))
    for state in updater.state:
        executable.write(state, np.zeros(4, np.float32))
    weights = [np.float32([1, -2, 0.5, 3])]
    executable.write(value, weights[0])
    for step, row in enumerate(updater.coefficient_table(range(6))):
        executable.write(updater.row, row)
        executable.write(gradient, gradient_at(weights[-1], step))
        executable.replay("step")
        weights.append(executable.read(value).copy())
    return weights[1:]


@pytest.mark.parametrize(("origin", "run", "keys"), RUNS, ids=[run for _, run, _ in RUNS])
def test_trajectories(device, origin, run, keys):
    np.testing.assert_allclose(trajectory(device, keys), runs_of(origin)[run], rtol=0, atol=1e-6)


def test_every_trajectory_is_covered():
    recorded = {run for origin in ("cpp", "v3_sgd", "v3_adaptive") for run in runs_of(origin)}
    assert recorded == {IGNORED_L2, *(run for _, run, _ in RUNS)}


def test_nesterov_applies_the_regularizer_that_singa_ignored(device):
    """SINGA's run is held to our rule without L2. With L2 we are held to the formula that SINGA meant."""
    keys, recorded = {"type": "nesterov", **VERSION_1}, runs_of("cpp")[IGNORED_L2]
    np.testing.assert_allclose(trajectory(device, keys), recorded, rtol=0, atol=1e-6)
    meant, history = [np.float64([1, -2, 0.5, 3])], 0
    for step, rate in enumerate([0.1] * 3 + [0.01] * 3):
        before, history = history, 0.9 * history + rate * (gradient_at(meant[-1], step) + 0.01 * meant[-1])
        meant.append(meant[-1] - (1.9 * history - 0.9 * before))
    np.testing.assert_allclose(trajectory(device, keys | L2), meant[1:], rtol=0, atol=1e-6)
    assert np.abs(np.subtract(meant[1:], recorded)).max() > 1e-3


def test_five_steps_of_the_cnn_example(singa, device):
    artefacts = shared_path("singa/artefacts")
    with np.load(artefacts / "cnn_io.npz") as file:
        recorded = dict(file)
    np.savez("batch.npz", x=recorded["x"], y=recorded["y"])
    job = {
        "precision": "float32",
        "data": {
            "source": "batch.npz",
            "validation": "none",
            "test": "none",
            "normalize": "none",
            "classes": list("0123456789"),
        },
        "net": {"model": "cnn", "weights": str(artefacts / "cnn_step0.zip")},
        "updater": {"learning_rate": 0.005, "momentum": 0.9, "weight_decay": 1e-5},
        "train": {"steps": 5},
        "log": {"every_steps": 1, "report": False},
    }
    run = Path(singa("train", save("job.yaml", json.dumps(job)), "--device", device.name)["run"])
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    losses = [line["loss"] for line in lines if line["split"] == "train"]
    np.testing.assert_allclose(losses, recorded["losses"], rtol=0, atol=1e-4)
    trained = TrainedNet.open(run)
    logits = trained.predictor(device.name).outputs({"x": recorded["x"].transpose(0, 2, 3, 1)})[0]
    np.testing.assert_allclose(logits, recorded["logits_step5"], rtol=0, atol=1e-4)
    shapes = {name: array.shape for name, array in trained.weights.items()}
    theirs = read_singa_weights(artefacts / "cnn_step5.zip").for_net(shapes, "cnn_step5.zip")
    for name, array in trained.weights.items():
        np.testing.assert_allclose(array, theirs[name], rtol=0, atol=1e-5)
