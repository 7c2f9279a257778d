"""The weights that a new run starts from: the initializers', and those of `net.weights`."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from singa.datasets.matching import listing
from singa.datasets.split import Split
from singa.engine.arrays import Array, Shape, Weights
from singa.engine.errors import UserError, UserErrors
from singa.engine.formats.snapshot import is_snapshot
from singa.engine.formats.tensors import read_tensors
from singa.engine.home import thread_count
from singa.engine.parameters import Parameter
from singa.engine.preprocessing import Preprocessing
from singa.engine.trainer.step import Lesson
from singa_cli import pretrained
from singa_cli.runs.folder import open_snapshot
from singa_cli.trained import weights_of

logger = logging.getLogger(__name__)

MOST_THREADS = 4
_KEY = ("net", "weights")


def starting_weights(lesson: Lesson, parameters: Sequence[Parameter], train: Split) -> Weights:
    """Threads run the initializers, so the caller can set up its device before it looks at a weight."""
    given = given_weights(lesson, parameters)

    def inputs(count: int) -> Array:
        return _as_the_net_sees(train, min(count, len(train)), lesson.data)

    def start(parameter: Parameter) -> Array:
        return given[parameter.name] if parameter.name in given else parameter.initial(lesson.seed, inputs)

    threads = ThreadPoolExecutor(min(MOST_THREADS, thread_count()), "initializer")
    weights = _Awaited({parameter.name: threads.submit(start, parameter) for parameter in parameters})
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


def given_weights(lesson: Lesson, parameters: Sequence[Parameter]) -> Weights:
    """Those of `net.weights` that the net takes."""
    if lesson.net.weights is None:
        return {}
    try:
        tensors, outputs = _read(lesson.net.weights, {one.name: one.shape for one in parameters})
    except UserError as error:
        raise UserError(str(error), _KEY) from error
    return _match(lesson.net.weights, tensors, parameters, same_outputs=outputs in (None, lesson.data.outputs))


def _as_the_net_sees(train: Split, count: int, data: Preprocessing) -> Array:
    (samples,) = train.batches(count, range(count))
    if len(data.sample_shape) == 3:
        (top, left), (height, width, _) = data.centre(), data.sample_shape
        samples = samples[:, top : top + height, left : left + width]
    # NumPy is several times quicker over whole rows than over each pixel's few channels.
    scale, shift = (np.full(data.sample_shape[-2:], each, np.float32) for each in data.scale_and_shift())
    scaled: Array = samples * scale
    scaled += shift
    return scaled


def _read(location: str, shapes: Mapping[str, Shape]) -> tuple[Weights, tuple[str, ...] | None]:
    """The tensors under our names, and the classes that they were trained for if the file says."""
    from singa.engine.formats.singa.weights import data_file, imported_weights, kind_of_weights, read_singa_weights

    if location.startswith(pretrained.PREFIX):
        shards = pretrained.fetch_pretrained(location).shards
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


def _match(location: str, tensors: Weights, parameters: Sequence[Parameter], same_outputs: bool) -> Weights:
    """Pairs tensors with parameters by name, and reports every one that is left over on either side."""
    # PyTorch counts batches for a form of batch norm that has no counterpart here.
    offered = {name: array for name, array in tensors.items() if "num_batches_tracked" not in name}
    if not any(parameter.name in offered for parameter in parameters):
        raise UserError(
            f"No tensor in {location} has a name of this net's. "
            f"It has {listing(list(offered)) or 'none'}, and the net {listing([one.name for one in parameters])}.",
            _KEY,
        )
    head = _head(parameters)
    old = offered.get(head[0].name) if head else None
    if old is not None and old.shape[1:] == head[0].shape[1:] and not (same_outputs and old.shape == head[0].shape):
        logger.info(
            "The classes differ from those of %s, so %s start afresh.", location, listing([p.name for p in head])
        )
        offered = {name: array for name, array in offered.items() if name not in {one.name for one in head}}
        expected = [parameter for parameter in parameters if parameter not in head]
    else:
        expected = list(parameters)

    mistakes = [problem for parameter in parameters if (problem := _problem(parameter, offered.get(parameter.name)))]
    if mistakes:
        more = [f"{len(mistakes) - 5} more tensors do not fit."] if len(mistakes) > 5 else []
        raise UserErrors([UserError(problem, _KEY) for problem in mistakes[:5] + more])
    if missing := [parameter.name for parameter in expected if parameter.name not in offered]:
        logger.warning("%s lacks %s, which start from their initializers.", location, listing(missing))
    if unused := sorted(offered.keys() - {parameter.name for parameter in parameters}):
        logger.warning("The net has no place for %s of %s.", listing(unused), location)
    return {name: np.asarray(array, np.float32, order="C") for name, array in offered.items()}


def _head(parameters: Sequence[Parameter]) -> list[Parameter]:
    """The last filter and the tensors after it, whose shapes depend on the classes."""
    filters = [place for place, parameter in enumerate(parameters) if len(parameter.shape) > 1]
    return list(parameters[filters[-1] :]) if filters else []


def _problem(parameter: Parameter, array: Array | None) -> str | None:
    if array is None:
        return f"'{parameter.name}' is frozen, but the file has no fitting tensor for it." if parameter.frozen else None
    if array.shape != parameter.shape:
        return f"'{parameter.name}' is {array.shape} in the file, but the net needs {parameter.shape}."
    return None if np.isfinite(array).all() else f"'{parameter.name}' holds values that are not finite."
