"""The importance of each table column: how much the loss rises when the column is shuffled among the samples."""

import numpy as np

from singa.datasets.pipeline.split import Split
from singa.datasets.samples import stored_batches
from singa.engine.nn.ends import Batch
from singa.engine.progress import tracked
from singa.engine.randomness import generator
from singa.engine.trainer.evaluation import evaluate
from singa_cli.training.trained_net import TrainedNet

MOST_SAMPLES, _QUICK_SAMPLES, _MOST_QUICK_COLUMNS = 10_000, 1000, 200
_MOST_SHUFFLES, _BATCH = 5, 512


def importances(trained: TrainedNet, split: Split, device: str | None, most: int = MOST_SAMPLES) -> dict[str, float]:
    """The most important first. Few samples are shuffled several times."""
    columns = [
        (one.name, *pair) for one in trained.metadata.preprocessing.inputs for pair in one.places_by_column().items()
    ]
    if not columns:
        return {}
    random, count = generator(0, "importance"), len(split)
    chosen = np.tile(np.sort(random.permutation(count)[:most]), min(_MOST_SHUFFLES, max(1, most // count)))
    split, others = split.part(split.name, chosen), random.permutation(len(chosen))
    is_small = len(trained.metadata.preprocessing.inputs) == 1
    predictor = trained.predictor(device, len(split), split.targets, least_samples=_BATCH if is_small else 1)
    size, whole = predictor.batch_size, {name: split.samples[name] for name, _, _ in columns}
    donors = next(stored_batches(whole, split.rows[others], len(split)))

    def loss(name: str, places: list[int]) -> float:
        def shuffled(start: int, batch: Batch) -> Batch:
            batch[name][..., places] = donors[name][start : start + size][..., places]
            return batch

        batches = map(shuffled, range(0, len(split), size), split.batches(size))
        return evaluate(predictor, batches, split.targets, range(len(split))).tally.values(heads)["loss"]

    heads = trained.setup.heads
    plain = loss(columns[0][0], [])
    rises = {column: loss(name, places) - plain for name, column, places in tracked(columns, "Shuffling", len(columns))}
    return dict(sorted(rises.items(), key=lambda item: -item[1]))


def quick_importances(trained: TrainedNet, split: Split) -> dict[str, float]:
    """Unasked only for a table alone, where it takes a moment."""
    first, *others = trained.metadata.preprocessing.inputs
    is_quick = not others and len(first.places_by_column()) <= _MOST_QUICK_COLUMNS
    return importances(trained, split, trained.metadata.environment.get("device"), _QUICK_SAMPLES) if is_quick else {}
