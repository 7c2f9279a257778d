"""Moving everything that a step changes between the device and a snapshot's named tensors."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from singa.engine.arrays import Array, Weights
from singa.engine.cluster.workers import Workers
from singa.engine.devices.executable import Executable
from singa.engine.graph.core import Value
from singa.engine.nn.parameters import Parameter
from singa.engine.trainer.step import Stage, TrainingStep
from singa.engine.updater.loss_scale import FIRST_SCALE

LIVE_PREFIX = "live/"
"""With a moving average, the plain names hold that, and the weights that train go under this prefix."""
RANK_PREFIX = "rank/"
"""What differs between workers is stored as `rank/N/NAME`, and plain `NAME` holds the workers' mean."""


class _Slot(NamedTuple):
    name: str
    value: Value
    parameter: Parameter | None
    """The one whose layout it shares."""
    differs: bool
    """Each worker has its own."""
    has_mean: bool = True


def stateful_values(step: TrainingStep) -> tuple[Value, ...]:
    return tuple(slot.value for slot in _slots(step))


def _slots(step: TrainingStep) -> Iterator[_Slot]:
    for name, value, parameter in _trained_values(step):
        yield _Slot(name, value, parameter, step.exchange.differs(parameter))
    for parameter, residual in step.exchange.residuals.items():
        yield _Slot(residual.name, residual, parameter, differs=True, has_mean=False)


def _trained_values(step: TrainingStep) -> Iterator[tuple[str, Value, Parameter | None]]:
    """Each tensor's name, its value, and the parameter whose layout it shares."""
    updater = step.updater
    for parameter in step.net.parameters:
        if parameter in updater.averages:
            yield parameter.name, updater.averages[parameter], parameter
            yield LIVE_PREFIX + parameter.name, parameter.value, parameter
        elif not parameter.frozen:
            yield parameter.name, parameter.value, parameter
    for value, parameter in updater.state.items():
        yield value.name, value, parameter
    if updater.loss_scale is not None:
        for value in (updater.loss_scale.scale, updater.loss_scale.calm_steps):
            yield value.name, value, None


def _hand_out(tensors: Weights, workers: Workers) -> Weights:
    """This worker's version of the leader's tensors. It gets the means, unless as many workers saved them."""
    common, by_rank = {}, defaultdict[str, dict[str, Array]](dict)
    for name, array in tensors.items():
        if name.startswith(RANK_PREFIX):
            rank, _, rest = name.removeprefix(RANK_PREFIX).partition("/")
            by_rank[rank][rest] = array
        else:
            common[name] = array
    fits = len(by_rank) == workers.size
    own = workers.scatter([by_rank[str(rank)] if fits else {} for rank in range(workers.size)])
    return workers.lead(lambda: common) | own


class TrainingState:
    def __init__(self, step: TrainingStep, executable: Executable[Stage], tensors: Weights) -> None:
        """Loads the device. The leader's `tensors` has every weight; state that it lacks starts afresh."""
        self._step, self._executable = step, executable
        tensors = _hand_out(tensors, step.workers)
        parameters = step.net.parameters
        self._frozen = {parameter.name: tensors[parameter.name] for parameter in parameters if parameter.frozen}
        executable.load_fixed(self._frozen)
        if step.updater.loss_scale is not None:
            executable.write(step.updater.loss_scale.scale, np.array([FIRST_SCALE]))
        for name, value, parameter, *_ in _slots(step):
            array = tensors.get(name, tensors.get(name.removeprefix(LIVE_PREFIX)))
            if array is None:
                continue
            executable.write(value, parameter.to_engine(array) if parameter else array)
            if parameter and value is parameter.value and parameter.working is not value:
                executable.write(parameter.working, parameter.to_engine(array))

    def tensors(self, weights_only: bool = False) -> dict[str, Array]:
        """Copies of the weights that are evaluated and, unless `weights_only`, of all that resuming needs.

        All workers must ask. All get the weights, but only the leader gets a whole snapshot's tensors.
        """
        workers = self._step.workers
        slots = [slot for slot in _slots(self._step) if not (weights_only and "/" in slot.name)]
        tensors = dict(self._frozen)
        if weights_only or workers.leads:
            tensors |= {slot.name: self._read(slot) for slot in slots if not slot.differs}
        own = {slot.name: self._read(slot) for slot in slots if slot.differs}
        tensors |= self._means({slot.name: own[slot.name] for slot in slots if slot.differs and slot.has_mean})
        for rank, theirs in enumerate([] if weights_only else workers.gather(own)):
            tensors |= {f"{RANK_PREFIX}{rank}/{name}": array for name, array in theirs.items()}
        return tensors

    def _read(self, slot: _Slot) -> Array:
        array = self._executable.read(slot.value)
        return slot.parameter.from_engine(array) if slot.parameter else array

    def _means(self, own: Weights) -> dict[str, Array]:
        """Weighted by the workers' shares, and summed in float64, so that the mean of equals is exact."""
        workers, share = self._step.workers, self._step.exchange.share
        return {name: workers.total(share * array.astype(np.float64)).astype(np.float32) for name, array in own.items()}
