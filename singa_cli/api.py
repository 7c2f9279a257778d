"""singa from Python. These names are stable; everything else in the package is internal.

    from singa_cli import api

    result = api.train("quickstart", ["train.epochs=2"])
    print(api.evaluate(result.run).metrics)

Mistakes raise `UserError`, and failures `RunError`. Notices go to the `singa` and `singa_cli` loggers.
"""

import os
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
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
from singa_cli.actions.arguments import checked
from singa_cli.actions.evaluate import EvaluationResult
from singa_cli.actions.generate import Generation
from singa_cli.actions.model import Item, LoadedModel
from singa_cli.actions.predict import Prediction
from singa_cli.actions.train import TrainingResult
from singa_cli.actions.workers import train_on_workers
from singa_cli.job import plugins
from singa_cli.job.loader import load_job, load_part
from singa_cli.job.writer import one_line
from singa_cli.store.claim import RUNS
from singa_cli.store.given_data import store_data
from singa_cli.training.events import Observer, unobserved
from singa_cli.training.trained_net import TrainedNet
from singa_cli.ui.notebook import NotebookDisplay, is_in_notebook
from singa_cli.ui.notices import showing_logs
from singa_cli.ui.training_display import TrainingDisplay

__all__ = [
    "Activation", "Blank", "Clock", "Composite", "Constraint", "EvaluationResult", "Expression", "Generation",
    "Graph", "Initializer", "Item", "Layer", "LoadedModel", "Loss", "Metric", "Model", "Objective", "Optimizer",
    "Outcomes", "Prediction", "Regularizer", "RunError", "Schedule", "Scope", "SingaError", "TrainingResult",
    "Update", "UserError", "Value", "elementwise", "evaluate", "generate", "initializer", "layer", "load",
    "load_plugin", "maths", "predict", "train",
]  # fmt: skip

PathName = str | os.PathLike[str]


@checked
def train(
    job: PathName | Mapping[str, Any],
    overrides: str | Sequence[str] = (),
    *,
    data: object = None,
    out: PathName | None = None,
    device: str | None = None,
    workers: int | None = None,
    restart: bool = False,
    progress: bool | None = None,
) -> TrainingResult:
    """Trains a job, or continues its run, as `singa train` does. A job may also be a mapping of its keys.

    `data` takes the place of `data.source`: a table, or arrays. A copy is saved in `out`, or else in runs/given-data.
    `progress` is shown by default in a notebook.
    On Ctrl-C, SIGTERM, SIGHUP or SIGUSR1 the run is saved, and the signal then takes its usual course.
    """
    folder = None if out is None else Path(out)
    with _source_of(data, folder or RUNS / "given-data") as source, _shown(progress) as observer:
        loaded = load_job(job if isinstance(job, str | Mapping) else Path(job), [*_several(overrides), *source], device)
        result = train_on_workers(workers, loaded, folder, restart, observer)
    if result.signal is not None:
        signal.raise_signal(result.signal)
    return result


@checked
def load(snapshot: PathName, *, device: str | None = None) -> LoadedModel:
    """A model that stays compiled, with `predict`, `embed` and `generate`."""
    return LoadedModel(Path(snapshot), device)


@checked
def evaluate(
    snapshot: PathName,
    data: object = None,
    *,
    split: str | None = None,
    device: str | None = None,
    single_view: bool = False,
) -> EvaluationResult:
    """Measures a snapshot or a run folder on labelled data, as `singa eval` does. `data` is as for `train`."""
    with tempfile.TemporaryDirectory(prefix="singa-") as folder:
        if not (data is None or isinstance(data, str | os.PathLike)):
            data = store_data(data, Path(folder))[0]
        source = None if data is None else os.fspath(data)
        return evaluating.evaluate(Path(snapshot), source, split, device, None, single_view)


@checked
def predict(
    snapshot: PathName,
    inputs: PathName | Sequence[PathName] = (),
    *,
    texts: str | Sequence[str] = (),
    top: int | None = None,
    embed: bool = False,
    device: str | None = None,
) -> list[Prediction]:
    """One prediction for each picture, row, array sample or text of the inputs, as `singa predict` gives.

    For data in memory, or for many calls, use `load`.
    """
    blocks = predicting.predict(Path(snapshot), _several(inputs), top, device, None, None, _several(texts), embed)
    return [prediction for block in blocks for prediction in block]


@checked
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


@checked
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


@contextmanager
def _source_of(data: object, folder: Path) -> Iterator[list[str]]:
    """As an override. A copy that a mistake has left unused is removed."""
    if data is None or isinstance(data, str | os.PathLike):
        yield [] if data is None else [f"data.source={one_line(os.fspath(data))}"]
        return
    path, is_new, targets = store_data(data, folder)
    try:
        named = [f"data.target={one_line(targets if len(targets) > 1 else targets[0])}"] if targets else []
        yield [f"data.source={one_line(os.path.relpath(path))}", *named]
    except UserError:
        if is_new:
            path.unlink(missing_ok=True)
        raise


@contextmanager
def _shown(progress: bool | None) -> Iterator[Observer]:
    if progress is not False and is_in_notebook():
        with showing_logs():
            yield (display := NotebookDisplay())
        display.draw()
    elif progress:
        with showing_logs(), TrainingDisplay() as lines:
            yield lines
    else:
        yield unobserved
