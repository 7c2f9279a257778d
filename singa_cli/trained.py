"""A trained net, opened from its snapshot alone."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from singa.datasets.builtin import Progress
from singa.datasets.dataset import Dataset, open_dataset, open_for_evaluation
from singa.datasets.split import Split
from singa.engine.arrays import Array, Weights
from singa.engine.errors import UserError
from singa.engine.formats.snapshot import Snapshot
from singa.engine.parameters import Parameter
from singa.engine.trainer.evaluation import Evaluation
from singa.engine.trainer.predictor import Inference, Predictor
from singa.engine.trainer.step import Lesson
from singa_cli import plugins
from singa_cli.job.spec import Job
from singa_cli.preparation import device_for, lesson_of
from singa_cli.runs.folder import RunFolder, open_snapshot
from singa_cli.runs.record import Record

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    path: Path
    job: Job
    record: Record
    weights: Weights
    """Those that are evaluated, without the state that only training needs."""

    @classmethod
    def open(cls, snapshot_or_run: Path) -> "Trained":
        path, snapshot = open_snapshot(snapshot_or_run)
        record = Record.read(snapshot.facts, path)
        return cls(path, record.parse_job(path), record, weights_of(snapshot))

    @property
    def lesson(self) -> Lesson:
        return lesson_of(self.job, self.record.preprocessing, self.record.batch_size)

    def own_files(self, inputs: Sequence[str] = ()) -> dict[str, list[object]]:
        """What a command that uses this net must not overwrite, by role."""
        job, run = self.job, RunFolder(self.path.parent)
        return {
            "an input": [*inputs, self.path, *plugins.loaded_files()],
            "what the net was trained from": [job.data.source, job.data.validation, job.net.weights],
            "one of the run's own files": [run.job, run.metrics, run.report, run.last, run.previous, run.best],
        }

    def predictor(self, device_name: str | None = None, most_samples: int | None = None) -> Predictor:
        """On the device that trained it, with its precision and batch size, a run's figures repeat exactly."""
        device = device_for(self.job.model_copy(update={"device": device_name or "auto", "precision": "auto"}))
        has_trained = device.name.partition(":")[0] == self.record.environment.get("device", "").partition(":")[0]
        if has_trained and self.job.precision not in ("auto", device.precision):
            device = device_for(self.job.model_copy(update={"device": device.name}), any_precision=True)
        workers = self.record.environment.get("workers", "1")
        share = math.ceil(self.record.batch_size / (max(1, int(workers)) if workers.isdecimal() else 1))
        batch_size = min(share, most_samples or share)
        inference = Inference(self.job.net, self.record.preprocessing, self.job.evaluation, batch_size, device)
        require_weights(self.path, self.weights, inference.net.parameters)
        predictor = Predictor(inference)
        predictor.load(self.weights)
        return predictor

    def split(self, source: str | None, name: str | None, progress: Progress | None) -> Split:
        """Other data; or the named split of the run's own, by default the one that training reported on."""
        data, known = self.job.data, self.record.preprocessing
        if source is not None:
            return open_for_evaluation(source, data, known, progress)
        try:
            dataset = open_dataset(data, self.job.seed, known, progress)
        except UserError as error:
            raise UserError(
                f"{error}\nThat is the data that the run trained on. Name other data with --data."
            ) from error
        if dataset.fingerprint != self.record.data.fingerprint:
            logger.warning(
                "%s has changed since this snapshot was saved. Its split may now hold training samples.", data.source
            )
        splits = named_splits(dataset)
        if name is not None and name not in splits:
            raise UserError(f"This run has no {name} split. It has: {', '.join(splits)}.")
        return splits[name] if name else reported_split(dataset)

    def evaluate(self, split: Split, device_name: str | None = None) -> Evaluation:
        assert split.targets is not None
        return Evaluation(self.lesson, split_outputs(self.predictor(device_name), split), split.targets)


def weights_of(snapshot: Snapshot) -> Weights:
    """A slash in a name marks what is no weight, such as the optimizer's state."""
    return {name: array for name, array in snapshot.tensors.items() if "/" not in name}


def require_weights(path: Path, weights: Weights, parameters: Sequence[Parameter]) -> None:
    for parameter in parameters:
        if parameter.name not in weights or weights[parameter.name].shape != parameter.shape:
            raise UserError(f"{path} has no '{parameter.name}' of the shape {parameter.shape}, which its net needs.")


def named_splits(dataset: Dataset) -> dict[str, Split]:
    return {split.name: split for split in (dataset.train, dataset.validation, dataset.test) if split is not None}


def reported_split(dataset: Dataset) -> Split:
    return next(split for split in (dataset.validation, dataset.test, dataset.train) if split is not None)


def split_outputs(predictor: Predictor, split: Split, interrupted: Callable[[], bool] = lambda: False) -> Array:
    """The net's outputs for every sample, or for the first ones if it is interrupted."""
    outputs = []
    for samples in split.batches(predictor.batch_size):
        outputs.append(predictor.outputs(samples))
        if interrupted():
            break
    return np.concatenate(outputs)
