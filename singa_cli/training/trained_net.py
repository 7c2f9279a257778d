"""A trained net, opened from its snapshot alone."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from singa.datasets.pipeline.dataset import Dataset, open_dataset, open_for_evaluation
from singa.datasets.pipeline.split import Split
from singa.datasets.preprocessing import Preprocessing
from singa.datasets.sources.builtin import Progress
from singa.datasets.spec import DataSpec
from singa.engine.arrays import Array, Weights
from singa.engine.devices.base import Device
from singa.engine.errors import UserError
from singa.engine.graph.core import Value
from singa.engine.nn.ends import Batch
from singa.engine.nn.net import Net, NetSpec
from singa.engine.nn.parameters import Parameter
from singa.engine.progress import tracked
from singa.engine.trainer.evaluation import Evaluation, evaluate, evaluate_answer, evaluate_outputs
from singa.engine.trainer.predictor import Inference, InferencePlan, Predictor
from singa.engine.trainer.step import FrozenStart, TrainingSetup
from singa_cli.job import plugins
from singa_cli.job.spec import Job
from singa_cli.store.folder import RunFolder, open_snapshot
from singa_cli.store.folds import FoldsFolder
from singa_cli.store.locations import paths_in
from singa_cli.store.metadata import DataMetadata, RunMetadata, RunState
from singa_cli.store.pretrained import is_pretrained, pretrained_model
from singa_cli.store.sweeps import SweepFolder
from singa_cli.store.weights import weights_of
from singa_cli.training.compiled_job import device_for, setup_of
from singa_cli.training.features import Features, frozen_start
from singa_cli.training.job_data import open_job_data

_NO_SOURCE = "none"
_TOKENS_A_BATCH, _SAMPLES_A_BATCH = 4096, 16


@dataclass(frozen=True)
class TrainedNet:
    path: Path
    job: Job
    metadata: RunMetadata
    weights: Weights
    """Those that are evaluated, without the state that only training needs."""

    @classmethod
    def open(cls, snapshot_or_run: Path, source: str | None = None, has_labels: bool = True) -> "TrainedNet":
        """`source` is what it will be used on. A model that does not name its classes takes them from there."""
        if is_pretrained(snapshot_or_run) and not RunFolder(snapshot_or_run).snapshots():
            return cls._pretrained(snapshot_or_run, source, has_labels)
        path, snapshot = open_snapshot(snapshot_or_run)
        metadata = RunMetadata.read(snapshot.facts, path)
        return cls(path, metadata.parse_job(path), metadata, weights_of(snapshot))

    @classmethod
    def _pretrained(cls, path: Path, source: str | None, has_labels: bool) -> "TrainedNet":
        """A model that no run of ours has trained."""
        model, spec = pretrained_model(str(path)), DataSpec(source=_NO_SOURCE, validation="none", test="none")
        job = Job(data=spec, net=NetSpec.model_construct(model=model.location))
        try:
            fitted = _on_source(job, source) if source and has_labels and model.is_anonymous else None
            job, data = fitted or model.untrained(job, source)
            weights = model.read(data)[0]
        except UserError as error:
            raise UserError(str(error)) from error
        metadata = RunMetadata(
            job={},
            preprocessing=data,
            data=DataMetadata(source=_NO_SOURCE, fingerprint="", splits={}),
            batch_size=max(1, _TOKENS_A_BATCH // data.tokens.length) if data.tokens else _SAMPLES_A_BATCH,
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
        sweep, folds = SweepFolder(run.path.parent), FoldsFolder(run.path.parent)
        published = Path(job.net.pretrained).glob("*") if job.net.pretrained else ()
        return {
            "an input": [*inputs, self.path, *plugins.loaded_files()],
            "what the net was trained from": [*paths_in(job).values(), job.data.source, job.net.weights, *published],
            "one of a sweep's or of folds' own files": [sweep.summary, sweep.journal, sweep.best_job, sweep.report]
            * bool(sweep.facts)
            + [folds.summary, folds.predictions] * bool(folds.count),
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
        start: FrozenStart | None = None,
        least_samples: int = 1,
    ) -> Predictor:
        device = self.device(device_name)
        workers = self.metadata.environment.get("workers", "1")
        share = math.ceil(self.metadata.batch_size / (max(1, int(workers)) if workers.isdecimal() else 1))
        share = max(share, least_samples)
        batch_size = min(share, most_samples or share)
        inference = Inference(self.setup.after(start), self.job.evaluation, batch_size, device.activation_type, wanted)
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
        dataset = self.dataset(progress)
        splits = dataset.splits
        if name is not None and name not in splits:
            raise UserError(f"This run has no {name} split. It has: {', '.join(splits)}.")
        return splits[name] if name else dataset.reported

    def dataset(self, progress: Progress | None) -> Dataset:
        """The run's own."""
        data, known = self.job.data, self.metadata.preprocessing
        if self.is_untrained:
            raise UserError(f"{self.path} comes without data. Train it on some, or for `eval` name some with --data.")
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
        return dataset

    def past_frozen_layers(self, split: Split, device_name: str | None) -> tuple[FrozenStart | None, Split]:
        """The split with its cached features, for a net that has such."""
        setup = self.setup
        if not (start := frozen_start(self.job, setup)):
            return None, split
        features = Features(setup, start, self.device(device_name))
        split = features.split(split)
        features.compute(self.weights)
        return start, split

    def outputs(self, split: Split, device_name: str | None) -> Iterator[list[Array]]:
        """Of each batch in turn, by target."""
        start, split = self.past_frozen_layers(split, device_name)
        predictor = self.predictor(device_name, len(split), start=start)
        return map(predictor.outputs, split.batches(predictor.batch_size))

    def evaluate(
        self, split: Split, device_name: str | None = None, done: Evaluation | None = None
    ) -> tuple[Evaluation, dict[str, float]]:
        """The net's evaluation, unless that is `done`, and the trivial answer's figures."""
        start, split = (None, split) if done else self.past_frozen_layers(split, device_name)
        predictor, rows = self.predictor(device_name, targets=split.targets, start=start), range(len(split))
        batches = tracked(split.batches(predictor.batch_size), "Evaluating", len(split), lambda _: predictor.batch_size)
        done = done or evaluate(predictor, batches, split.targets, rows)
        # Snapshot format 1 did not keep the training samples' average.
        targets = [
            one if one.usual else one.with_usual(split.targets[one.name]) for one in self.metadata.preprocessing.targets
        ]
        first = self.metadata.preprocessing.inputs[0]
        if naive := targets[0].naive_answers(first, split.samples[first.name], split.rows):
            return done, {
                prefix + label: figure
                for prefix, scores in naive.items()
                for label, figure in evaluate_outputs(
                    predictor, [[targets[0].outputs_for(scores)]], split.targets, split.truths
                ).metrics.items()
            }
        if own := targets[0].baseline(split.targets[targets[0].name]):
            return done, {label: own[label] for label in done.metrics if label in own}
        return done, evaluate_answer(
            predictor, [target.trivial_outputs() for target in targets], split.targets, split.truths
        ).metrics


def _on_source(job: Job, source: str) -> tuple[Job, Preprocessing] | None:
    """`None` if the net's outputs are not as many as the source's classes."""
    job = job.model_copy(update={"data": job.data.model_copy(update={"source": source})})
    data = open_job_data(job, None, None).preprocessing
    return None if data.published and data.published.has_new_head else (job, data.model_copy(update={"split": None}))


def require_weights(path: Path, weights: Weights, parameters: Sequence[Parameter]) -> None:
    for parameter in parameters:
        if parameter.name not in weights or weights[parameter.name].shape != parameter.shape:
            raise UserError(f"{path} has no '{parameter.name}' of the shape {parameter.shape}, which its net needs.")
