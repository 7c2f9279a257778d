"""Whole training steps of a small net that has everything that the GPU passes join."""

import numpy as np

from singa.datasets.synthetic import RandomBatches, plain_preprocessing
from singa.engine.trainer.step import Stage
from singa.engine.trainer.trainer import Trainer
from singa_cli.job.loader import load_job
from singa_cli.preparation import prepare_feed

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


def prepared_on(device, net=None, shape=(14, 14, 3), batch=BATCH, **updater):
    updater = {"learning_rate": 0.02, "momentum": 0.9, "weight_decay": 1e-3} | updater
    job = load_job({"data": {"source": "random"}, "net": net or {"layers": LAYERS}, "updater": updater}, []).job
    data = plain_preprocessing(shape, "classification", tuple("abcde"))
    return prepare_feed(job, data, batch, RandomBatches(data, batch), device)


def step_nodes(prepared):
    return prepared.plan.graphs[Stage(0, True)].nodes


def first_weights(prepared):
    return {parameter.name: parameter.initial(0, None) for parameter in prepared.step.net.parameters}


def trainer_of(prepared):
    return Trainer(prepared.step, prepared.plan, prepared.feed, first_weights(prepared))


def train(prepared, steps):
    """The samples' losses, and how far each weight and statistic moved."""
    start, trainer = first_weights(prepared), trainer_of(prepared)
    losses = np.concatenate([burst.losses for burst in trainer.run(0, steps)])
    return losses, {name: array - start[name] for name, array in trainer.state.tensors(weights_only=True).items()}
