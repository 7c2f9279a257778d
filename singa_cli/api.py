"""singa from Python. These names are stable; everything else in the package is internal.

    from singa_cli import api

    result = api.train("quickstart", ["train.epochs=2"])
    print(api.evaluate(result.run).metrics)

Mistakes raise `UserError`, and failures `RunError`. Notices go to the `singa` and `singa_cli` loggers.
"""

import os
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from singa.engine.errors import RunError, SingaError, UserError
from singa.engine.graph import maths
from singa.engine.graph.composite import Composite
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.expression import Expression
from singa.engine.graph.ops.elementwise import elementwise
from singa.engine.nn.ends import Outcomes
from singa.engine.nn.initializers import Blank, Initializer
from singa.engine.nn.layers.activations import Activation
from singa.engine.nn.layers.base import Layer
from singa.engine.nn.layers.scope import Scope
from singa.engine.nn.losses import Loss
from singa.engine.nn.metrics import Metric
from singa.engine.nn.net import Model
from singa.engine.trainer.generator import Sampler
from singa.engine.trainer.objectives import Objective
from singa.engine.updater.base import Optimizer
from singa.engine.updater.penalties import Constraint, Regularizer
from singa.engine.updater.schedules import Clock, Schedule
from singa.engine.updater.update import Update
from singa_cli.actions import evaluate as evaluating
from singa_cli.actions import generate as generating
from singa_cli.actions import predict as predicting
from singa_cli.actions.evaluate import EvaluationResult
from singa_cli.actions.generate import Generation
from singa_cli.actions.predict import Prediction
from singa_cli.actions.train import TrainingResult
from singa_cli.actions.workers import train_on_workers
from singa_cli.job import plugins
from singa_cli.job.loader import load_job, load_part
from singa_cli.training.trained_net import TrainedNet

__all__ = [
    "Activation", "Blank", "Clock", "Composite", "Constraint", "EvaluationResult", "Expression", "Generation",
    "Graph", "Initializer", "Layer", "Loss", "Metric", "Model", "Objective", "Optimizer", "Outcomes", "Prediction",
    "Regularizer", "RunError", "Schedule", "Scope", "SingaError", "TrainingResult", "Update", "UserError", "Value",
    "elementwise", "evaluate", "generate", "initializer", "layer", "load_plugin", "maths", "predict", "train",
]  # fmt: skip

PathName = str | os.PathLike[str]


def train(
    job: PathName | Mapping[str, Any],
    overrides: Sequence[str] = (),
    *,
    out: PathName | None = None,
    device: str | None = None,
    workers: int | None = None,
    restart: bool = False,
) -> TrainingResult:
    """Trains a job, or continues its run, as `singa train` does. A job may also be a mapping of its keys.

    On Ctrl-C, SIGTERM, SIGHUP or SIGUSR1 the run is saved, and the signal then takes its usual course.
    """
    loaded = load_job(job if isinstance(job, str | Mapping) else Path(job), _several(overrides), device)
    result = train_on_workers(workers, loaded, None if out is None else Path(out), restart)
    if result.signal is not None:
        signal.raise_signal(result.signal)
    return result


def evaluate(
    snapshot: PathName,
    data: PathName | None = None,
    *,
    split: str | None = None,
    device: str | None = None,
    single_view: bool = False,
) -> EvaluationResult:
    """Measures a snapshot or a run folder on labelled data, as `singa eval` does."""
    source = None if data is None else os.fspath(data)
    return evaluating.evaluate(Path(snapshot), source, split, device, None, single_view)


def predict(
    snapshot: PathName,
    inputs: PathName | Sequence[PathName] = (),
    *,
    texts: str | Sequence[str] = (),
    top: int | None = None,
    embed: bool = False,
    device: str | None = None,
) -> list[Prediction]:
    """One prediction for each picture, row, array sample or text of the inputs, as `singa predict` gives."""
    blocks = predicting.predict(Path(snapshot), _several(inputs), top, device, None, None, _several(texts), embed)
    return [prediction for block in blocks for prediction in block]


def generate(
    snapshot: PathName,
    prompt: str = "",
    *,
    length: int = 200,
    temperature: float = 0.8,
    top_k: int | None = None,
    top_p: float | None = None,
    count: int = 1,
    seed: int | None = None,
    chat: bool | None = None,
    device: str | None = None,
) -> list[Generation]:
    """Texts that continue the prompt, as `singa generate` writes."""
    sampler = Sampler(temperature, top_k, top_p)
    return list(
        generating.generate(TrainedNet.open(Path(snapshot)), prompt, length, sampler, count, seed, chat, device)
    )


def load_plugin(file: PathName) -> None:
    """Runs a Python file that declares parts, as `--plugin` does."""
    plugins.load_file(Path(file))


def layer(type: str, **keys: Any) -> Layer:
    """A layer as a job would name it, for a model of your own: `layer("conv", filters=8)`."""
    return load_part(Layer, type, keys)


def initializer(type: str, **keys: Any) -> Initializer:
    """An initializer as a job would name it, for a layer of your own: `initializer("constant", value=1)`."""
    return load_part(Initializer, type, keys)


def _several(given: PathName | Sequence[PathName]) -> list[str]:
    return [os.fspath(given)] if isinstance(given, str | os.PathLike) else [os.fspath(each) for each in given]
