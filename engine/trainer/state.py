"""Moving everything that a step changes between the device and a snapshot's named tensors."""

from collections.abc import Iterator

import numpy as np

from singa.engine.arrays import Array, Weights
from singa.engine.devices.executable import Executable
from singa.engine.graph.core import Value
from singa.engine.parameters import Parameter
from singa.engine.trainer.step import Stage, TrainingStep
from singa.engine.updater.loss_scale import FIRST_SCALE

LIVE_PREFIX = "live/"
"""With a moving average, the plain names hold that, and the weights that train go under this prefix."""


def stateful_values(step: TrainingStep) -> tuple[Value, ...]:
    return tuple(value for _, value, _ in _slots(step))


def _slots(step: TrainingStep) -> Iterator[tuple[str, Value, Parameter | None]]:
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


class TrainingState:
    def __init__(self, step: TrainingStep, executable: Executable[Stage], tensors: Weights) -> None:
        """Loads the device. `tensors` has every weight; state that it lacks starts afresh."""
        self._step, self._executable = step, executable
        parameters = step.net.parameters
        self._frozen = {parameter.name: tensors[parameter.name] for parameter in parameters if parameter.frozen}
        executable.load_fixed(self._frozen)
        if step.updater.loss_scale is not None:
            executable.write(step.updater.loss_scale.scale, np.array([FIRST_SCALE]))
        for name, value, parameter in _slots(step):
            array = tensors.get(name, tensors.get(name.removeprefix(LIVE_PREFIX)))
            if array is None:
                continue
            executable.write(value, parameter.to_engine(array) if parameter else array)
            if parameter and value is parameter.value and parameter.working is not value:
                executable.write(parameter.working, parameter.to_engine(array))

    def tensors(self, weights_only: bool = False) -> dict[str, Array]:
        """Copies of the weights that are evaluated and, unless `weights_only`, of all that resuming needs."""
        tensors = dict(self._frozen)
        for name, value, parameter in _slots(self._step):
            if not (weights_only and "/" in name):
                array = self._executable.read(value)
                tensors[name] = parameter.from_engine(array) if parameter else array
        return tensors
