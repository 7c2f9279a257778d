"""`singa devices --check` for one device: the whole ladder, timed, and then its other precisions."""

from collections.abc import Iterator
from dataclasses import replace

from singa.engine.devices.base import Device, DeviceOptions
from singa_cli.selfcheck import verdicts
from singa_cli.selfcheck.ladder import Rung, climb
from singa_cli.selfcheck.trials import Outcome, Trial, TrialRunner


def check_device(device: Device) -> Iterator[Rung]:
    """Every rung runs anew, and its verdict replaces the one that a check at first use has kept."""
    size: int | None = None

    def attempt(options: DeviceOptions) -> Outcome:
        nonlocal size
        outcome = runner.run(Trial(device.name, options, size or 0, may_grow=size is None))
        size = outcome.timed_size if size is None else size
        if device.serial is not None:
            verdicts.remember(device, options, outcome)
        return outcome

    with TrialRunner() as runner:
        passed = []
        for rung in climb(device, DeviceOptions(device.precision), attempt):
            yield rung
            passed += [] if rung.outcome.fault else [rung.options]
        for precision in device.precisions[1:] if passed else ():
            options = replace(passed[-1], precision=precision)
            yield Rung(precision, options, attempt(options))
