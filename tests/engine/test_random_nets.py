"""Seeded random DAGs of layers, which meet fusion and the memory plan in ways that nobody would think to list."""

import random

import numpy as np
import pytest

from singa.datasets.pipeline.synthetic import RandomBatches
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.trainer import predictor, step
from singa.engine.trainer.trainer import Trainer
from singa_cli.job.spec import Job
from singa_cli.training.compiled_job import compile_feed
from support.compare import assert_close, assert_matches_finite_differences, assert_matches_reference
from support.data import plain_data
from support.devices import device_or_skip
from support.nets import layers_case

BATCH, CLASSES, STEPS = 6, 3, 3
TOLERANCE = 1e-3
"""Wider than one op's: a bias before a norm has the gradient 0, which float32 reaches only by cancelling."""
ACTIVATIONS = ["tanh", "sigmoid", "silu", "gelu", "elu", "leaky_relu", "softplus", "softsign", "prelu", "softmax"]
IDENTITIES = [{"type": "scale"}, {"type": "dropout", "rate": 0}, {"type": "slice"}]
FROZEN_PARTS = ["", "", ".weight", ".bias"]


class RandomNet:
    """Every layer keeps the sample's shape, so any may read any. What fusion looks for is drawn most often."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.channels = self.random.choice([3, 4, 9, 17])
        self.plane = self.random.choice([(), (4, 4), (5, 3)])
        self.sample_shape = (*self.plane, self.channels)
        self.layers, self.names, self.unread = [], ["input"], []
        kinds = [self.block, self.block, self.norm, self.relu, self.join, self.weighted] * 2
        kinds += [self.activation, self.other, self.pool]
        for _ in range(self.random.randint(2, 6)):
            self.random.choice(kinds)()
        if len(self.unread) > 1:
            self.add({"type": "add"}, list(self.unread))

    def source(self):
        return self.names[-1] if self.random.random() < 0.6 else self.random.choice(self.names)

    def add(self, layer, inputs=None):
        inputs, name = inputs or [self.source()], f"layer{len(self.layers)}"
        self.layers.append({**layer, "name": name, "inputs": inputs})
        self.names.append(name)
        self.unread = [other for other in self.unread if other not in inputs] + [name]

    def norm(self):
        self.add({"type": "batch_norm", "epsilon": 0.1, "momentum": self.random.choice([0, 0.1, 0.5, 1])})

    def block(self):
        """A norm and any of what can join it. The skip is often the last block's result, which then has two readers."""
        skip = self.source()
        self.norm()
        if self.random.random() < 0.7:
            self.add({"type": "add"}, self.random.sample([self.names[-1], skip], 2))
        if self.random.random() < 0.8:
            self.add({"type": self.random.choice(["relu", "relu", "tanh"])}, self.names[-1:])

    def relu(self):
        self.add({"type": "relu"})

    def activation(self):
        self.add({"type": self.random.choice(ACTIVATIONS)})

    def weighted(self):
        if not self.plane:
            return self.add({"type": "dense", "units": self.channels})
        keys = {"kernel": self.random.choice([1, 3]), "groups": self.random.choice([1, 1, self.channels])}
        return self.add({"type": "conv", "filters": self.channels, "padding": "same", **keys})

    def pool(self):
        kind = self.random.choice(["max_pool", "max_pool", "avg_pool"])
        self.add({"type": kind, "kernel": 3, "stride": 1, "padding": 1} if self.plane else {"type": "flatten"})

    def other(self):
        norms = [{"type": "layer_norm", "epsilon": 0.1}, {"type": "lrn", "size": 3, "alpha": 0.5}]
        self.add(self.random.choice([*IDENTITIES, *norms, {"type": "dropout", "rate": 0.3}]))

    def join(self):
        kind = self.random.choice(["add"] * 4 + ["multiply", "concat"])
        others = self.random.choices(self.names, k=self.random.choice([1, 1, 2]))
        self.add({"type": kind}, self.random.sample([self.source(), *others], len(others) + 1))
        if kind == "concat":
            self.add({"type": "slice", "start": 1, "stop": self.channels + 1}, [self.names.pop()])

    def job(self):
        """With some of its weights frozen, and some of the updater's features."""
        chance = self.random.random
        owners = [layer["name"] for layer in self.layers if layer["type"] in ("batch_norm", "conv", "dense")]
        freeze = [name + self.random.choice(FROZEN_PARTS) for name in owners if chance() < 0.4]
        updater = {"learning_rate": 0.05, "momentum": 0.5, "accumulate": self.random.choice([1, 2])}
        if chance() < 0.3:
            updater["ema"] = 0.5
        if chance() < 0.3:
            updater["constraint"] = {"type": "clip_global_norm", "threshold": 0.5}
        if chance() < 0.3:
            updater["groups"] = [{"match": ["head"], "freeze_after_steps": 1}]
        net = {"layers": [*self.layers, {"type": "dense", "name": "head"}], "freeze": freeze}
        return Job.model_validate({"data": {"source": "random"}, "net": net, "updater": updater})


def trained(job, sample_shape, device):
    """Every tensor after a few steps, and what the net then says of some samples."""
    data = plain_data(sample_shape, "classification", tuple(map(str, range(CLASSES))))
    feed = RandomBatches(data, BATCH * job.updater.accumulate)
    compiled = compile_feed(job, data, BATCH, feed, device)
    weights = {parameter.name: parameter.initial(0, None) for parameter in compiled.step.net.parameters}
    # Off their usual starts, so that a scale or a statistic that is passed over shows.
    noise = np.random.default_rng(0)
    weights |= {name: array + noise.uniform(0, 0.5, array.shape) for name, array in weights.items() if array.ndim == 1}
    trainer = Trainer(compiled.step, compiled.plan, feed, weights)
    list(trainer.run(0, STEPS))
    inference = predictor.Predictor(compiled.inference, lender=trainer.executable)
    inference.load(trainer.state.tensors(weights_only=True))
    return trainer.state.tensors() | {"outputs": inference.outputs({"x": feed.resident["x"][:BATCH]})[0]}


def assert_trains_as_unfused(seed, device):
    net = RandomNet(seed)
    job = net.job()
    with pytest.MonkeyPatch.context() as patch:
        for module, name in ((step, "fuse_forward"), (step, "fuse_backward"), (predictor, "fuse_forward")):
            patch.setattr(module, name, lambda graph, keep=(): graph)
        expected = trained(job, net.sample_shape, ReferenceDevice(double=True))
    actual = trained(job, net.sample_shape, device)
    for name in expected:
        assert_close(actual[name], expected[name], TOLERANCE, name)


def case_of(seed):
    net = RandomNet(seed)
    return layers_case(net.layers, (BATCH, *net.sample_shape))


@pytest.mark.parametrize("seed", range(40))
def test_gradients_match_finite_differences(seed):
    assert_matches_finite_differences(case_of(seed))


@pytest.mark.parametrize("seed", range(40, 120))
def test_cpu_matches_the_unfused_reference(seed):
    assert_matches_reference(case_of(seed), device_or_skip("cpu"), TOLERANCE)


@pytest.mark.parametrize("seed", range(120, 145))
def test_training_and_inference_match_the_unfused_reference(seed):
    assert_trains_as_unfused(seed, device_or_skip("cpu"))
