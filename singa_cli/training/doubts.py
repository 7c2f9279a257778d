"""Finding wrong labels: each sample is judged by a net that was trained without it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from singa.datasets.pipeline.dataset import Dataset
from singa.datasets.pipeline.split import Split, join
from singa.datasets.targets import Target
from singa.datasets.targets.base import Given
from singa.engine.arrays import Array, Weights
from singa.engine.cluster.workers import ALONE
from singa.engine.errors import UserError
from singa.engine.progress import tracked
from singa.engine.randomness import generator
from singa.engine.trainer.predictor import Predictor
from singa.engine.trainer.trainer import Trainer
from singa_cli.training.compiled_job import compile_splits, require_memory
from singa_cli.training.first_weights import starting_weights
from singa_cli.training.trained_net import TrainedNet

USUAL_FOLDS = 5


@dataclass(frozen=True, slots=True)
class Doubt:
    input: str
    label: Given
    suggested: Given
    score: float
    """From 0 to 1. For a class, the chance that the judging net gives to all the others."""
    target: str | None
    """Its name, where there are several."""
    split: Split = field(repr=False, compare=False)
    index: int = field(repr=False, compare=False)


def judged(split: Split, targets: Sequence[Target], batches: Iterable[Sequence[Array]]) -> Iterator[Doubt]:
    """`batches` are the outputs for the split's samples, in order."""
    start = 0
    for outputs in batches:
        places = np.arange(start, start := start + len(outputs[0]))
        for target, own in zip(targets, outputs, strict=True):
            has_it = target.present(split.targets[target.name][places])
            stored, name = split.targets[target.name][places[has_it]], target.name if len(targets) > 1 else None
            columns = target.given(stored), target.answers(own[has_it], 1), target.doubts(own[has_it], stored).tolist()
            for index, given, answer, score in zip(places[has_it].tolist(), *columns, strict=True):
                yield Doubt(split.sample_name(index), given, answer.said, score, name, split, index)


def ranked(doubts: Iterable[Doubt]) -> list[Doubt]:
    return sorted(doubts, key=lambda doubt: -doubt.score)


def cross_validated(trained: TrainedNet, dataset: Dataset, device_name: str | None, count: int) -> Iterator[Doubt]:
    """Trains the run's job anew for each fold of all its splits, as far as its snapshot was. Nothing is saved."""
    data, device, shown = dataset.preprocessing, trained.device(device_name), join(list(dataset.splits.values()))
    if data.targets[0].has_positions or not data.targets[0].has_values:
        raise UserError("Only classes, labels and values can be doubted, and this net has none.")
    (start, whole), numbers = (
        trained.past_frozen_layers(shown, device_name),
        _fold_numbers(shown, data.targets[0], count),
    )
    share, weights = trained.metadata.step / max(trained.metadata.state.total_steps, 1), None
    for number in tracked(range(count), "Training the folds", count):
        own, others = np.flatnonzero(numbers == number), np.flatnonzero(numbers != number)
        batch_size = max(1, min(trained.metadata.batch_size, len(others) // trained.setup.passes))
        job = trained.job.model_copy(update={"data": trained.job.data.model_copy(update={"batch_size": batch_size})})
        fold = replace(dataset, train=whole.part("train", others), validation=None, test=whole.part("test", own))
        compiled = compile_splits(job, fold, device, ALONE, start)
        require_memory(compiled)
        first: Weights = weights or starting_weights(job, data, compiled.step.net, dataset.train)
        trainer, weights = Trainer(compiled.step, compiled.plan, compiled.feed, first), first
        bursts = trainer.run(0, steps := round(share * compiled.clock.total_steps))
        deque(tracked(bursts, f"Steps of fold {number + 1}", steps, lambda burst: len(burst.steps)), maxlen=0)
        predictor = Predictor(compiled.inference, lender=trainer.executable)
        predictor.load(trainer.state.tensors(weights_only=True))
        outputs = map(predictor.outputs, fold.reported.batches(predictor.batch_size))
        yield from judged(shown.part("test", own), data.targets, outputs)


def _fold_numbers(split: Split, target: Target, count: int) -> Array:
    """Copies and groups stay together, and each class is dealt out evenly."""
    clusters = np.arange(len(split)) if split.clusters is None else split.clusters
    _, firsts, units = np.unique(clusters, return_index=True, return_inverse=True)
    if len(firsts) < count:
        raise UserError(f"{count} folds need as many independent samples, and there are {len(firsts)}.")
    strata = target.strata(split.targets[target.name])[firsts]
    order = np.lexsort((generator(0, "doubts").random(len(firsts)), strata))
    return np.asarray(np.argsort(order)[units] % count)
