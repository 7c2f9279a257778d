"""The weights that a new run starts from: the initializers', and those of `net.weights`."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from singa.datasets.pipeline.split import Split
from singa.datasets.preprocessing import Preprocessing
from singa.engine.arrays import Array, Weights
from singa.engine.errors import UserError, UserErrors
from singa.engine.home import thread_count
from singa.engine.nn.adapters import Lora
from singa.engine.nn.net import Net
from singa.engine.nn.parameters import Parameter
from singa.engine.text import listing
from singa_cli.job.spec import Job
from singa_cli.store.metadata import outputs_of
from singa_cli.store.pretrained import pretrained_model
from singa_cli.store.weights import GivenWeights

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
    """Those of `net.weights`, or else of a pretrained model, that the net takes."""
    location, key = job.net.weights or job.net.pretrained, _KEY if job.net.weights else ("net", "model")
    if location is None:
        return {}
    try:
        if job.net.weights:
            tensors, outputs = GivenWeights(location).read({one.name: one.shape for one in net.parameters})
        else:
            tensors, outputs = pretrained_model(location).read(data)
        return _match(location, tensors, net, outputs in (None, outputs_of(data)), is_published=not job.net.weights)
    except UserError as error:
        for each in error.errors:
            each.key = key
        raise


def unwrapped(tensors: Weights, names: Collection[str]) -> Weights:
    """Without a prefix such as `module.` or `_orig_mod.`, where that gives more of `names`."""

    def plain(name: str) -> str:
        parts = name.split(".")
        tails = (".".join(parts[start:]) for start in range(len(parts) - 1))
        return next((tail for tail in tails if tail in names), name)

    renamed = {name: plain(name) for name in tensors}
    # One prefix at most: `layer5.0.conv1.weight` of a deeper net is not this one's `conv1.weight`.
    prefixes = Counter(name.removesuffix(own) for name, own in renamed.items() if own != name and own not in tensors)
    prefix = max(prefixes, key=prefixes.__getitem__, default="")
    if prefixes[prefix] <= sum(name in names for name in tensors):
        return tensors
    return {name.removeprefix(prefix): array for name, array in tensors.items()}


def _match(location: str, tensors: Weights, net: Net, same_outputs: bool, is_published: bool) -> Weights:
    """Pairs tensors with parameters by name, and reports every one that is left over on either side."""
    parameters = net.parameters
    # PyTorch counts batches for a form of batch norm that has no counterpart here.
    tensors = unwrapped(tensors, {parameter.name for parameter in parameters})
    offered = {name: array for name, array in tensors.items() if "num_batches_tracked" not in name}
    matrices = [parameter for parameter in parameters if len(parameter.shape) > 1] or parameters
    if not any(parameter.name in offered for parameter in matrices):
        raise UserError(
            f"No tensor in {location} has the name of one of this net's weights. "
            f"It has {listing(list(offered)) or 'none'}, and the net {listing([one.name for one in parameters])}.",
            _KEY,
        )
    heads = [one for layer in net.last_layers if _is_for_other_classes(layer, offered, same_outputs) for one in layer]
    if heads:
        logger.info(
            "The classes differ from those of %s, so %s start afresh.", location, listing([p.name for p in heads])
        )
        offered = {name: array for name, array in offered.items() if name not in {one.name for one in heads}}
    new = (
        ("pooler.", "joined.", "decoder.", *(one.name for layer in net.last_layers for one in layer))
        if is_published
        else ()
    )
    expected = [one for one in parameters if not (one in heads or Lora.owns(one.name) or one.name.startswith(new))]

    mistakes = [problem for parameter in parameters if (problem := _problem(parameter, offered.get(parameter.name)))]
    if mistakes:
        more = [f"{len(mistakes) - 5} more tensors do not fit."] if len(mistakes) > 5 else []
        raise UserErrors([UserError(problem, _KEY) for problem in mistakes[:5] + more])
    if missing := [parameter.name for parameter in expected if parameter.name not in offered]:
        if is_published:
            raise UserError(f"{location} lacks the tensors for {listing(missing)}, which its config.json implies.")
        logger.warning("%s lacks %s, which start from their initializers.", location, listing(missing))
    if not is_published and (unused := sorted(offered.keys() - {parameter.name for parameter in parameters})):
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
        wants_colour = array.ndim == 4 and (array.shape[1], parameter.shape[1:2]) == (3, (1,))
        advice = " The weights are for RGB: repeat the grey channel three times in the arrays." * wants_colour
        return f"'{parameter.name}' is {array.shape} in the file, but the net needs {parameter.shape}.{advice}"
    return None if np.isfinite(array).all() else f"'{parameter.name}' holds values that are not finite."
