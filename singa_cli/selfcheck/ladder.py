"""The ladder: plain mode first, then one more optimisation a rung."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from singa.engine.devices.base import Device, DeviceOptions
from singa_cli.selfcheck.trials import Outcome

PLAIN = "plain"


@dataclass(frozen=True)
class Rung:
    name: str
    """`plain`, an optimisation or a precision."""
    options: DeviceOptions
    outcome: Outcome


def climb(device: Device, wanted: DeviceOptions, attempt: Callable[[DeviceOptions], Outcome]) -> Iterator[Rung]:
    """Up to the `wanted` options, whose precision is not `auto`.

    Later rungs go without an optimisation that has failed, so the last one that passes has all that works.
    """
    optimizations = frozenset(name for name in device.ladder if name != "precision")
    reached = replace(wanted, precision="float32", disabled=wanted.disabled | optimizations)
    yield (plain := Rung(PLAIN, reached, attempt(reached)))
    for name in () if plain.outcome.fault else device.ladder:
        if name == "precision":
            label, options = str(wanted.precision), replace(reached, precision=wanted.precision)
        else:
            label, options = name, replace(reached, disabled=reached.disabled - ({name} - wanted.disabled))
        if options != reached:
            yield (rung := Rung(label, options, attempt(options)))
            reached = reached if rung.outcome.fault else options
