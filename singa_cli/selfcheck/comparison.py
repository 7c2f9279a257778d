"""Holds a device's small step against the reference's, and finds the first node that differs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.base import Device, DeviceOptions, Precision
from singa.engine.devices.executable import Executable
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.graph.core import Node, Value
from singa.engine.trainer.step import Stage
from singa.engine.trainer.trainer import plan_step
from singa_cli.selfcheck.small_step import STAGE, SmallStep
from singa_cli.selfcheck.trials import Fault

NODE_TOLERANCES: dict[Precision, float] = {"float32": 2e-4, "tf32": 5e-3, "float16": 5e-3, "bfloat16": 3e-2}
"""For a node that was given the reference's inputs: its worst error, over the largest right value."""
STEP_TOLERANCE = 0.2
"""For a whole float32 step against the reference's: the error's norm, over that of the right change.

Rounding may flip a ReLU on the way. With fewer bits it flips so many that the two steps are not comparable.
"""
REPLAY_TOLERANCE = 0.05
"""The same measure for a replayed step against the device's own, launch by launch. Some plans' sums vary in order."""
MOST_OTHER_BITS = 0.02
"""The share of a ReLU mask's bytes, or of pooling's winners, that rounding may change."""


@dataclass(frozen=True)
class _Example:
    """One step, as it should go."""

    before: dict[Value, Array]
    """Every persistent value."""
    results: dict[Value, Array]
    """Every value that a node writes."""
    tolerance: float
    """For a whole step that is compared with it."""


def _stepwise(executable: Executable[Stage], tolerance: float) -> _Example:
    before = {value: executable.read(value) for value in executable.plan.persistent}
    results: dict[Value, Array] = {}
    launches = dict(executable.launches[STAGE])
    for node in executable.plan.graphs[STAGE].nodes:
        if node in launches:  # A view has none.
            launches[node]()
        results |= {value: executable.device.read(executable.places[STAGE][value]) for value in node.writes}
    return _Example(before, results, tolerance)


def _examples(small: SmallStep, device: Device) -> Iterator[_Example]:
    """Each has other samples and weights than the last, and optimizer state that is not 0."""
    trainer = small.trainer(
        ReferenceDevice(DeviceOptions("float32" if device.precision == "tf32" else device.precision))
    )
    executable, store = trainer.executable, small.store
    list(trainer.run(0, 1))
    for _ in range(2):
        trainer.rewind()
        executable.write(store, executable.read(store)[::-1])
        yield _stepwise(executable, STEP_TOLERANCE)


def _node_error(found: Array, expected: Array) -> float:
    return float(np.abs(found - expected).max() / max(np.abs(expected).max(), 1e-30))


def _step_error(found: Array, expected: Array, before: Array | float) -> float:
    change = np.linalg.norm(expected.astype(np.float64) - before)
    # A 16-bit copy of a weight may move by less than its last place.
    floor = 0.02 * np.linalg.norm(expected.astype(np.float64)) + 1e-30
    return float(np.linalg.norm(found.astype(np.float64) - expected) / max(change, floor))


class Comparison:
    """`announce` is told of each piece of work before it starts, so that a crash or a hang can be placed."""

    def __init__(self, device: Device, announce: Callable[[str], None], seed: int = 0) -> None:
        self._device, self._announce = device, announce
        small = SmallStep(device.activation_type, seed=seed)
        self._examples = list(_examples(small, device))
        announce("compiling and planning")
        self._executable: Executable[Stage] = Executable(plan_step(small.step, device))
        self._nodes, self._launches = zip(*self._executable.launches[STAGE], strict=True)
        self._places = self._executable.places[STAGE]
        self.node_count = len(self._nodes)
        self.worst_error = 0.0
        """Of any node so far."""

    def first_fault(self) -> Fault | None:
        with np.errstate(all="ignore"):
            fault = self._node_by_node() or self._as_a_whole(list(self._own_steps()))
            return fault or (self._as_a_whole(self._examples) if self._device.precision == "float32" else None)

    def _load(self, example: _Example) -> None:
        for value, array in example.before.items():
            self._executable.write(value, array)

    def _node_by_node(self) -> Fault | None:
        """Each node's results are replaced by the reference's, so that no rounding error is handed on."""
        example, device = self._examples[0], self._device
        self._load(example)
        self._executable.poison()
        for place, (node, launch) in enumerate(zip(self._nodes, self._launches, strict=True)):
            self._announce(self._name(place))
            launch()
            for value in (value for value in node.writes if value in example.results):
                found, expected = device.read(self._places[value]), example.results[value]
                if expected.dtype.kind == "f":
                    error, allowed = _node_error(found, expected), self._node_tolerance(node)
                    self.worst_error = max(self.worst_error, error)
                else:
                    error, allowed = float(np.mean(found != expected)), MOST_OTHER_BITS * (value.dtype != "int32")
                if not error <= allowed:
                    return self._fault(place, value, error, allowed, example)
                device.write(self._places[value], expected)
        return None

    def _node_tolerance(self, node: Node) -> float:
        is_single = all(value.dtype not in ("bfloat16", "float16") for value in node.values)
        rounds = not is_single or (self._device.precision == "tf32" and any(one.filter_groups for one in node.reads))
        return NODE_TOLERANCES[self._device.precision if rounds else "float32"]

    def _own_steps(self) -> Iterator[_Example]:
        self._announce("running whole steps, launch by launch")
        for example in self._examples:
            self._load(example)
            self._executable.poison()
            yield _stepwise(self._executable, REPLAY_TOLERANCE)

    def _as_a_whole(self, examples: Sequence[_Example]) -> Fault | None:
        """As training does it: uploads, steps and reads are all started before any result is awaited."""
        self._announce("replaying whole steps")
        self._executable.poison()
        written, pending = [value for node in self._nodes for value in node.writes if value.persistent], []
        for example in examples:
            self._load(example)
            self._executable.replay(STAGE)
            pending.append({value: self._device.start_read(self._places[value]) for value in written})
        outcomes = [{value: reading.result() for value, reading in readings.items()} for readings in pending]
        for example, found in zip(examples, outcomes, strict=True):
            for place, node in enumerate(self._nodes):
                if fault := self._strayed(place, {one: found[one] for one in node.writes if one in found}, example):
                    return self._earliest(example, examples) or fault
        return None

    def _earliest(self, example: _Example, examples: Sequence[_Example]) -> Fault | None:
        """Replays ever longer starts of the step, each after an upload that replaces another example."""
        (other,) = (one for one in examples if one is not example)
        for place, node in enumerate(self._nodes):
            self._announce(self._name(place))
            replay = self._device.record(self._launches[: place + 1])
            self._executable.poison()
            for loaded in (other, example):
                self._load(loaded)
                replay()
            found = {value: self._device.read(self._places[value]) for value in node.writes}
            if fault := self._strayed(place, found, example):
                return fault
        return None

    def _strayed(self, place: int, found: Mapping[Value, Array], example: _Example) -> Fault | None:
        for value, array in found.items():
            if value in example.results and value.dtype not in ("uint8", "uint16"):
                error = _step_error(array, example.results[value], example.before.get(value, 0))
                if not error <= example.tolerance:
                    return self._fault(place, value, error, example.tolerance, example, "In a whole step, its")
        return None

    def _name(self, place: int) -> str:
        node = self._nodes[place]
        kernels = ", ".join(dict.fromkeys(self._device.kernel_names(node)))
        return f"node {place + 1} of {self.node_count}, {type(node.op).__name__} of {node.label} ({kernels})"

    def _fault(
        self, place: int, value: Value, error: float, allowed: float, example: _Example, its: str = "Its"
    ) -> Fault:
        size = "is not finite" if np.isnan(error) else f"is off by {error:.2g}, where {allowed:g} is allowed"
        problem = f"{its} {value.dtype} result {value.name or value.shape} {size}."
        suspects = "; ".join(map(self._name, self._unchecked_sources(place, example)))
        return Fault(self._name(place), problem + f" It also relies on {suspects}." * bool(suspects), is_lasting=True)

    def _unchecked_sources(self, place: int, example: _Example) -> Sequence[int]:
        """The nodes before it whose results only this device makes."""
        unknown = {value for value in self._nodes[place].reads if value not in example.results}
        return [at for at, node in enumerate(self._nodes[:place]) if not unknown.isdisjoint(node.writes)]
