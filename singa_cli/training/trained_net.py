"""A trained net, opened from its snapshot alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from singa.datasets.pipeline.dataset import open_dataset, open_for_evaluation
from singa.datasets.pipeline.split import Split
from singa.datasets.sources.builtin import Progress
from singa.engine.arrays import Weights
from singa.engine.errors import UserError
from singa.engine.nn.ends import Batch
from singa.engine.nn.parameters import Parameter
from singa.engine.trainer.evaluation import Evaluation, evaluate, evaluate_answer
from singa.engine.trainer.predictor import Inference, InferencePlan, Predictor
from singa.engine.trainer.step import TrainingSetup
from singa_cli.job import plugins
from singa_cli.job.spec import Job
from singa_cli.store.folder import RunFolder, open_snapshot
from singa_cli.store.metadata import RunMetadata
from singa_cli.store.weights import weights_of
from singa_cli.training.compiled_job import device_for, setup_of


@dataclass(frozen=True)
class TrainedNet:
    path: Path
    job: Job
    metadata: RunMetadata
    weights: Weights
    """Those that are evaluated, without the state that only training needs."""

    @classmethod
    def open(cls, snapshot_or_run: Path) -> "TrainedNet":
        path, snapshot = open_snapshot(snapshot_or_run)
        metadata = RunMetadata.read(snapshot.facts, path)
        return cls(path, metadata.parse_job(path), metadata, weights_of(snapshot))

    @property
    def setup(self) -> TrainingSetup:
        return setup_of(self.job, self.metadata.preprocessing, self.metadata.batch_size)

    def own_files(self, inputs: Sequence[str] = ()) -> dict[str, list[object]]:
        """What a command that uses this net must not overwrite, by role."""
        job, run = self.job, RunFolder(self.path.parent)
        return {
            "an input": [*inputs, self.path, *plugins.loaded_files()],
            "what the net was trained from": [job.data.source, job.data.validation, job.data.test, job.net.weights],
            "one of the run's own files": [
                run.job,
                run.metrics,
                run.report,
                run.test,
                run.last,
                run.previous,
                run.best,
            ],
        }

    def predictor(
        self, device_name: str | None = None, most_samples: int | None = None, targets: Batch | None = None
    ) -> Predictor:
        """On the device that trained it, with its precision and batch size, a run's figures repeat exactly."""
        device = device_for(self.job.model_copy(update={"device": device_name or "auto", "precision": "auto"}))
        has_trained = device.name.partition(":")[0] == self.metadata.environment.get("device", "").partition(":")[0]
        if has_trained and self.job.precision not in ("auto", device.precision):
            device = device_for(self.job.model_copy(update={"device": device.name}), any_precision=True)
        workers = self.metadata.environment.get("workers", "1")
        share = math.ceil(self.metadata.batch_size / (max(1, int(workers)) if workers.isdecimal() else 1))
        batch_size = min(share, most_samples or share)
        inference = Inference(self.setup, self.job.evaluation, batch_size, device.activation_type)
        require_weights(self.path, self.weights, inference.net.parameters)
        predictor = Predictor(InferencePlan(inference, device, targets))
        predictor.load(self.weights)
        return predictor

    def split(self, source: str | None, name: str | None, progress: Progress | None) -> Split:
        """Other data; or the named split of the run's own, by default the one that training reported on."""
        data, known = self.job.data, self.metadata.preprocessing
        if source is not None:
            return open_for_evaluation(source, data, known, progress)
        try:
            dataset = open_dataset(data, known, progress)
        except UserError as error:
            raise UserError(
                f"{error}\nThat is the data that the run trained on. Name other data with --data."
            ) from error
        if dataset.fingerprint != self.metadata.data.fingerprint:
            raise UserError(
                f"{data.source} has changed since this snapshot was saved, so the samples that were held out cannot be "
                "told any more. Restore it, or give --data a file of samples that the net has not seen."
            )
        splits = dataset.splits
        if name is not None and name not in splits:
            raise UserError(f"This run has no {name} split. It has: {', '.join(splits)}.")
        return splits[name] if name else dataset.reported

    def evaluate(
        self, split: Split, device_name: str | None = None, done: Evaluation | None = None
    ) -> tuple[Evaluation, Evaluation]:
        """The net's evaluation, unless that is `done`, and that of the trivial answer."""
        predictor, rows = self.predictor(device_name, targets=split.targets), range(len(split))
        done = done or evaluate(predictor, split.batches(predictor.batch_size), split.targets, rows)
        # Snapshot format 1 did not keep the training samples' average.
        targets = [
            one if one.usual else one.with_usual(split.targets[one.name]) for one in self.metadata.preprocessing.targets
        ]
        return done, evaluate_answer(predictor, [target.trivial_outputs() for target in targets], split.targets)


def require_weights(path: Path, weights: Weights, parameters: Sequence[Parameter]) -> None:
    for parameter in parameters:
        if parameter.name not in weights or weights[parameter.name].shape != parameter.shape:
            raise UserError(f"{path} has no '{parameter.name}' of the shape {parameter.shape}, which its net needs.")
