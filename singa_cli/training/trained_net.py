"""A trained net, opened from its snapshot alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from singa.datasets.pipeline.dataset import open_dataset, open_for_evaluation
from singa.datasets.pipeline.split import Split
from singa.datasets.sources.builtin import Progress
from singa.datasets.spec import DataSpec
from singa.engine.arrays import Weights
from singa.engine.devices.base import Device
from singa.engine.errors import UserError
from singa.engine.graph.core import Value
from singa.engine.nn.ends import Batch
from singa.engine.nn.net import Net, NetSpec
from singa.engine.nn.parameters import Parameter
from singa.engine.trainer.evaluation import Evaluation, evaluate, evaluate_answer
from singa.engine.trainer.predictor import Inference, InferencePlan, Predictor
from singa.engine.trainer.step import TrainingSetup
from singa_cli.job import plugins
from singa_cli.job.spec import Job
from singa_cli.store.folder import RunFolder, open_snapshot
from singa_cli.store.locations import paths_in
from singa_cli.store.metadata import DataMetadata, RunMetadata, RunState
from singa_cli.store.published import PublishedModel, ending_of, is_published
from singa_cli.store.weights import weights_of
from singa_cli.training.compiled_job import device_for, setup_of

_NO_SOURCE = "none"
_TOKENS_A_BATCH = 4096


@dataclass(frozen=True)
class TrainedNet:
    path: Path
    job: Job
    metadata: RunMetadata
    weights: Weights
    """Those that are evaluated, without the state that only training needs."""

    @classmethod
    def open(cls, snapshot_or_run: Path) -> "TrainedNet":
        if is_published(snapshot_or_run) and not RunFolder(snapshot_or_run).snapshots():
            return cls._published(snapshot_or_run)
        path, snapshot = open_snapshot(snapshot_or_run)
        metadata = RunMetadata.read(snapshot.facts, path)
        return cls(path, metadata.parse_job(path), metadata, weights_of(snapshot))

    @classmethod
    def _published(cls, path: Path) -> "TrainedNet":
        """A model that no run of ours has trained."""
        model = PublishedModel(str(path))
        try:
            data = model.untrained()
            weights = model.read(ending_of(data))[0]
        except UserError as error:
            raise UserError(str(error)) from error
        job = Job(data=DataSpec(source=_NO_SOURCE), net=NetSpec.model_construct(model=model.location))
        metadata = RunMetadata(
            job={},
            preprocessing=data,
            data=DataMetadata(source=_NO_SOURCE, fingerprint="", splits={}),
            batch_size=max(1, _TOKENS_A_BATCH // data.inputs[0].sample_shape[0]),
            step=0,
            standing=RunState(),
            environment={},
        )
        return cls(path, job, metadata, weights)

    @property
    def is_untrained(self) -> bool:
        return not self.metadata.job

    @property
    def setup(self) -> TrainingSetup:
        return setup_of(self.job, self.metadata.preprocessing, self.metadata.batch_size)

    def own_files(self, inputs: Sequence[str] = ()) -> dict[str, list[object]]:
        """What a command that uses this net must not overwrite, by role."""
        job, run = self.job, RunFolder(self.path.parent)
        published = Path(job.net.pretrained).glob("*") if job.net.pretrained else ()
        return {
            "an input": [*inputs, self.path, *plugins.loaded_files()],
            "what the net was trained from": [*paths_in(job).values(), job.data.source, job.net.weights, *published],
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

    def device(self, name: str | None) -> Device:
        """On the device that trained it, with its precision and batch size, a run's figures repeat exactly."""
        device = device_for(self.job.model_copy(update={"device": name or "auto", "precision": "auto"}))
        has_trained = device.name.partition(":")[0] == self.metadata.environment.get("device", "").partition(":")[0]
        if has_trained and self.job.precision not in ("auto", device.precision):
            return device_for(self.job.model_copy(update={"device": device.name}), any_precision=True)
        return device

    def predictor(
        self,
        device_name: str | None = None,
        most_samples: int | None = None,
        targets: Batch | None = None,
        wanted: Callable[[Net], list[Value]] = lambda net: net.outputs,
    ) -> Predictor:
        device = self.device(device_name)
        workers = self.metadata.environment.get("workers", "1")
        share = math.ceil(self.metadata.batch_size / (max(1, int(workers)) if workers.isdecimal() else 1))
        batch_size = min(share, most_samples or share)
        inference = Inference(self.setup, self.job.evaluation, batch_size, device.activation_type, wanted)
        require_weights(self.path, self.weights, inference.net.parameters)
        predictor = Predictor(InferencePlan(inference, device, targets))
        predictor.load(self.weights)
        return predictor

    def split(self, source: str | None, name: str | None, progress: Progress | None) -> Split:
        """Other data; or the named split of the run's own, by default the one that training reported on."""
        data, known = self.job.data, self.metadata.preprocessing
        if known.published and known.published.pooling:
            raise UserError(f"{self.path} has no head, so it has no answers to measure. Train it first.")
        if source is not None:
            return open_for_evaluation(source, data, known, progress)
        if self.is_untrained:
            raise UserError(f"{self.path} comes without data. Name some with --data.")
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
    ) -> tuple[Evaluation, dict[str, float]]:
        """The net's evaluation, unless that is `done`, and the trivial answer's figures."""
        predictor, rows = self.predictor(device_name, targets=split.targets), range(len(split))
        done = done or evaluate(predictor, split.batches(predictor.batch_size), split.targets, rows)
        # Snapshot format 1 did not keep the training samples' average.
        targets = [
            one if one.usual else one.with_usual(split.targets[one.name]) for one in self.metadata.preprocessing.targets
        ]
        if own := targets[0].baseline(split.targets[targets[0].name]):
            return done, {label: own[label] for label in done.metrics if label in own}
        return done, evaluate_answer(predictor, [target.trivial_outputs() for target in targets], split.targets).metrics


def require_weights(path: Path, weights: Weights, parameters: Sequence[Parameter]) -> None:
    for parameter in parameters:
        if parameter.name not in weights or weights[parameter.name].shape != parameter.shape:
            raise UserError(f"{path} has no '{parameter.name}' of the shape {parameter.shape}, which its net needs.")
