"""Opening a device for real work. A GPU first has to give the right numbers on a small step."""

import logging
from dataclasses import replace

from singa.engine.devices import open_device, open_host_device, parse_device
from singa.engine.devices.base import Device, DeviceOptions
from singa.engine.errors import RunError

logger = logging.getLogger(__name__)

_ADVICE = "`singa devices --check` prints what a bug report needs."


def open_checked_device(name: str, options: DeviceOptions, local_rank: int = 0) -> Device:
    """It goes without the optimisations that fail. If even plain mode does, `auto` takes the CPU."""
    device = open_device(name, options, local_rank)
    if device.serial is None:
        return device
    try:
        return open_device(device.name, _trusted_options(device, replace(options, precision=device.precision)))
    except RunError as error:
        if parse_device(name)[0] != "auto":
            raise RunError(f"{error}\nUse --device cpu. {_ADVICE}") from error
        logger.warning("%s\nThe CPU is used instead. %s", error, _ADVICE)
        return open_host_device(options)


def _trusted_options(device: Device, wanted: DeviceOptions) -> DeviceOptions:
    from singa_cli.selfcheck import verdicts
    from singa_cli.selfcheck.ladder import climb
    from singa_cli.selfcheck.trials import Outcome, Trial, TrialRunner

    def attempt(options: DeviceOptions) -> Outcome:
        if (outcome := verdicts.recall(device, options)) is None:
            outcome = runner.run(Trial(device.name, options))
            verdicts.remember(device, options, outcome)
        return outcome

    if verdicts.recall(device, wanted) is None:
        logger.info("Checking %s against the CPU, as this is its first use with these settings.", device.name)
    with TrialRunner() as runner:
        if attempt(wanted).fault is None:
            return wanted
        rungs = list(climb(device, wanted, attempt))
    if fault := rungs[0].outcome.fault:
        raise RunError(f"{device.name} fails its check even in plain mode, at {fault}")
    for rung in (rung for rung in rungs if rung.outcome.fault):
        logger.warning(
            "%s fails its check with %s, at %s\nIt runs without %s. %s",
            *(device.name, rung.name, rung.outcome.fault, rung.name, _ADVICE),
        )
    return [rung.options for rung in rungs if rung.outcome.fault is None][-1]
