"""Whole training steps of a small net that has everything that the GPU passes join."""

import numpy as np

from singa.datasets.pipeline.synthetic import RandomBatches
from singa.engine.trainer.step import Stage
from singa.engine.trainer.trainer import Trainer
from singa_cli.job.loader import load_job
from singa_cli.training.compiled_job import compile_feed
from support.data import plain_data

BATCH = 12


def conv(filters, kernel, stride=1, bias=False):
    return {
        "type": "conv",
        "filters": filters,
        "kernel": kernel,
        "stride": stride,
        "padding": kernel // 2,
        "bias": bias,
    }


POOL = {"type": "max_pool", "kernel": 2}
LAYERS = [
    *(conv(10, 3, bias=True), "relu", POOL),
    {"type": "residual", "layers": [conv(20, 3, 2), "batch_norm"], "shortcut": [conv(20, 1, 2), "batch_norm"]},
    *("relu", "flatten", {"type": "dense", "units": 13}, "relu", "dense"),
]


def compiled_on(device, net=None, shape=(14, 14, 3), batch=BATCH, **updater):
    updater = {"learning_rate": 0.02, "momentum": 0.9, "weight_decay": 1e-3} | updater
    job = load_job({"data": {"source": "random"}, "net": net or {"layers": LAYERS}, "updater": updater}, []).job
    data = plain_data(shape, "classification", tuple("abcde"))
    return compile_feed(job, data, batch, RandomBatches(data, batch), device)


def step_nodes(compiled):
    return compiled.plan.graphs[Stage(0, True)].nodes


def first_weights(compiled):
    return {parameter.name: parameter.initial(0, None) for parameter in compiled.step.net.parameters}


def trainer_of(compiled):
    return Trainer(compiled.step, compiled.plan, compiled.feed, first_weights(compiled))


def losses_of(burst):
    """Each step's sum. It is the first thing that a step records."""
    return next(iter(burst.results.values()))


def train(compiled, steps):
    """The steps' losses, and how far each weight and statistic moved."""
    start, trainer = first_weights(compiled), trainer_of(compiled)
    losses = np.concatenate([losses_of(burst) for burst in trainer.run(0, steps)]) / compiled.setup.batch_size
    return losses, {name: array - start[name] for name, array in trainer.state.tensors(weights_only=True).items()}
