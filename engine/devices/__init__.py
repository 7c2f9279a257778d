"""Choosing a device by name.

Each kind is a subpackage with `open_device(number, options)` and `report()`, imported only when asked for.
"""

import importlib
import logging
import re
from pathlib import Path
from types import ModuleType

from singa.engine.devices.base import Device, DeviceOptions, DeviceReport
from singa.engine.errors import UserError, suggest

logger = logging.getLogger(__name__)

_MODULES = {"cpu": "cpu", "cuda": "gpu.cuda", "opencl": "gpu.opencl", "reference": "reference"}
_NAME = re.compile(r"(auto|cpu|reference)|(cuda|opencl)(?::([0-9]{1,4}))?")
_NVIDIA_DRIVER_SIGNS = ("/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1", "C:/Windows/System32/nvcuda.dll")


def parse_device(name: str) -> tuple[str, int | None]:
    """The kind and the number, if one is given."""
    match = _NAME.fullmatch(name.strip().lower())
    if match is None:
        advice = " Did you mean 'cuda'?" if name.lower() == "gpu" else suggest(name, ["auto", *_MODULES])
        raise UserError(f"There is no device '{name}'.{advice} Use auto, cpu, cuda[:N], opencl[:N] or reference.")
    return match[1] or match[2], None if match[3] is None else int(match[3])


def open_device(name: str, options: DeviceOptions, local_rank: int = 0) -> Device:
    """Without a number in the name, workers on one machine take its GPUs in turn."""
    kind, number = parse_device(name)
    if kind == "auto":
        return _best_device(options, local_rank)
    module = _module(kind)
    if number is None:
        number = local_rank % max(1, len(module.report())) if local_rank else 0
    device: Device = module.open_device(number, options)
    return device


def report_devices(name: str | None = None) -> list[DeviceReport]:
    """All of them, or those that a name stands for."""
    if name is None:
        return [line for kind in _MODULES for line in _module(kind).report()]
    kind, number = parse_device(name)
    if kind == "auto" or number is not None:
        name = open_device(name, DeviceOptions()).name
    return [
        line for line in _module(parse_device(name)[0]).report() if name in (line.name, line.name.partition(":")[0])
    ]


def _module(kind: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{_MODULES[kind]}")


def _best_device(options: DeviceOptions, local_rank: int) -> Device:
    if any(Path(sign).exists() for sign in _NVIDIA_DRIVER_SIGNS):
        first = _module("cuda").report()[0]
        if first.usable:
            return open_device("cuda", options, local_rank)
        logger.warning("This machine has an NVIDIA driver, but the CPU is used. %s", first.detail)
    return open_host_device(options)


def open_host_device(options: DeviceOptions) -> Device:
    (processor,) = _module("cpu").report()
    if processor.usable:
        return open_device("cpu", options)
    logger.warning("Using the slow NumPy device. %s", processor.detail)
    return open_device("reference", options)
