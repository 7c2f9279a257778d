"""The weights that a new run starts from: the initializers', and those of `net.weights`."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from singa.datasets.pipeline.split import Split
from singa.datasets.preprocessing import Preprocessing
from singa.engine.arrays import Array, Shape, Weights
from singa.engine.errors import UserError, UserErrors
from singa.engine.formats.snapshot import is_snapshot
from singa.engine.formats.tensors import read_tensors
from singa.engine.home import thread_count
from singa.engine.nn.net import Net
from singa.engine.nn.parameters import Parameter
from singa.engine.text import listing
from singa_cli.job.spec import Job
from singa_cli.store import hub
from singa_cli.store.folder import open_snapshot
from singa_cli.store.metadata import outputs_of
from singa_cli.training.trained_net import weights_of

logger = logging.getLogger(__name__)

MOST_THREADS = 4
_KEY = ("net", "weights")


def starting_weights(job: Job, data: Preprocessing, net: Net, train: Split) -> Weights:
    """Threads run the initializers, so the caller can set up its device before it looks at a weight."""
    given, first = given_weights(job, data, net), data.inputs[0]

    def inputs(count: int) -> Array:
        return first.normalised(train.load(np.arange(min(count, len(train))))[first.name])

    def start(parameter: Parameter) -> Array:
        return given[parameter.name] if parameter.name in given else parameter.initial(job.seed, inputs)

    threads = ThreadPoolExecutor(min(MOST_THREADS, thread_count()), "initializer")
    weights = _Awaited({parameter.name: threads.submit(start, parameter) for parameter in net.parameters})
    threads.shutdown(wait=False)
    return weights


class _Awaited(Mapping[str, Array]):
    def __init__(self, futures: Mapping[str, Future[Array]]) -> None:
        self._futures = futures

    def __getitem__(self, name: str) -> Array:
        return self._futures[name].result()

    def __iter__(self) -> Iterator[str]:
        return iter(self._futures)

    def __len__(self) -> int:
        return len(self._futures)


def given_weights(job: Job, data: Preprocessing, net: Net) -> Weights:
    """Those of `net.weights` that the net takes."""
    if job.net.weights is None:
        return {}
    try:
        tensors, outputs = _read(job.net.weights, {one.name: one.shape for one in net.parameters})
    except UserError as error:
        raise UserError(str(error), _KEY) from error
    return _match(job.net.weights, tensors, net, same_outputs=outputs in (None, outputs_of(data)))


def _read(location: str, shapes: Mapping[str, Shape]) -> tuple[Weights, tuple[str, ...] | None]:
    """The tensors under our names, and the classes that they were trained for if the file says."""
    from singa.engine.formats.singa.weights import data_file, imported_weights, kind_of_weights, read_singa_weights

    if location.startswith(hub.PREFIX):
        shards = hub.fetch_pretrained(location).shards
        return {name: array for shard in shards for name, array in read_tensors(shard)[0].items()}, None
    path = data_file(Path(location))
    if path.is_file() and kind_of_weights(path):
        return read_singa_weights(path).for_net(shapes, location), None
    if not path.is_file() or is_snapshot(path):
        _, snapshot = open_snapshot(path)
        return weights_of(snapshot), tuple(snapshot.facts["classes"])
    tensors, metadata = read_tensors(path)
    imported = imported_weights(path, tensors, metadata)
    return imported.for_net(shapes, location) if imported else tensors, None


def _match(location: str, tensors: Weights, net: Net, same_outputs: bool) -> Weights:
    """Pairs tensors with parameters by name, and reports every one that is left over on either side."""
    parameters = net.parameters
    # PyTorch counts batches for a form of batch norm that has no counterpart here.
    offered = {name: array for name, array in tensors.items() if "num_batches_tracked" not in name}
    if not any(parameter.name in offered for parameter in parameters):
        raise UserError(
            f"No tensor in {location} has a name of this net's. "
            f"It has {listing(list(offered)) or 'none'}, and the net {listing([one.name for one in parameters])}.",
            _KEY,
        )
    heads = [one for layer in net.last_layers if _is_for_other_classes(layer, offered, same_outputs) for one in layer]
    if heads:
        logger.info(
            "The classes differ from those of %s, so %s start afresh.", location, listing([p.name for p in heads])
        )
        offered = {name: array for name, array in offered.items() if name not in {one.name for one in heads}}
    expected = [parameter for parameter in parameters if parameter not in heads]

    mistakes = [problem for parameter in parameters if (problem := _problem(parameter, offered.get(parameter.name)))]
    if mistakes:
        more = [f"{len(mistakes) - 5} more tensors do not fit."] if len(mistakes) > 5 else []
        raise UserErrors([UserError(problem, _KEY) for problem in mistakes[:5] + more])
    if missing := [parameter.name for parameter in expected if parameter.name not in offered]:
        logger.warning("%s lacks %s, which start from their initializers.", location, listing(missing))
    if unused := sorted(offered.keys() - {parameter.name for parameter in parameters}):
        logger.warning("The net has no place for %s of %s.", listing(unused), location)
    return {name: np.asarray(array, np.float32, order="C") for name, array in offered.items()}


def _is_for_other_classes(layer: Sequence[Parameter], offered: Weights, same_outputs: bool) -> bool:
    old = offered.get(layer[0].name) if layer else None
    return (
        old is not None and old.shape[1:] == layer[0].shape[1:] and not (same_outputs and old.shape == layer[0].shape)
    )


def _problem(parameter: Parameter, array: Array | None) -> str | None:
    if array is None:
        return f"'{parameter.name}' is frozen, but the file has no fitting tensor for it." if parameter.frozen else None
    if array.shape != parameter.shape:
        return f"'{parameter.name}' is {array.shape} in the file, but the net needs {parameter.shape}."
    return None if np.isfinite(array).all() else f"'{parameter.name}' holds values that are not finite."
