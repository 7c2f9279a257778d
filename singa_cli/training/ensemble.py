"""The nets of a cross-validation's folds, as one."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa_cli.store.folder import RunFolder
from singa_cli.store.folds import FoldsFolder
from singa_cli.training.trained_net import TrainedNet


def open_nets(path: Path, source: str | None = None, has_labels: bool = True) -> list[TrainedNet]:
    """Each fold's; or the one net of any other SNAPSHOT."""
    folds = FoldsFolder(path)
    runs = [folds.run(number) for number in range(1, folds.count + 1)]
    if unfinished := [run for run in runs if not RunFolder(run).test.exists()]:
        raise UserError(f"{unfinished[0]} is not finished. The same `singa train --folds` command continues it.")
    return [TrainedNet.open(run) for run in runs] or [TrainedNet.open(path, source, has_labels)]


def averaged(first: TrainedNet, nets: Sequence[TrainedNet], outputs: Sequence[Sequence[Array]]) -> list[Array]:
    """The outputs of `first` whose scores are the mean of these nets'. Each net has scales of its own."""
    if list(map(id, nets)) == [id(first)]:
        return list(outputs[0])
    scores = (
        [target.scores(own) for target, own in zip(net.metadata.preprocessing.targets, by_target, strict=True)]
        for net, by_target in zip(nets, outputs, strict=True)
    )
    means = (np.mean(same, axis=0) for same in zip(*scores, strict=True))
    return [one.outputs_for(mean) for one, mean in zip(first.metadata.preprocessing.targets, means, strict=True)]


def averaged_batches(nets: Sequence[TrainedNet], batches: Sequence[Iterator[list[Array]]]) -> Iterator[list[Array]]:
    """Each net has its own stream of outputs for the same samples, and may have its own batch size."""
    streams = [(row for batch in stream for row in zip(*batch, strict=True)) for stream in batches[1:]]
    for batch in batches[0]:
        others = ([next(stream) for _ in batch[0]] for stream in streams)
        yield averaged(nets[0], nets, [batch, *([np.stack(own) for own in zip(*rows, strict=True)] for rows in others)])
