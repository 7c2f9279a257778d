"""The `cuda` device: the shared kernels through NVRTC, cuDNN for convolutions, and one CUDA graph a step."""

from singa.engine.devices.base import Device, DeviceOptions, DeviceReport
from singa.engine.devices.gpu.cuda.device import CudaDevice, StreamLaunch
from singa.engine.devices.gpu.cuda.discovery import find_gpus, load_libraries
from singa.engine.errors import UserError

__all__ = ["CudaDevice", "StreamLaunch", "open_device", "report"]


def open_device(number: int, options: DeviceOptions) -> Device:
    libraries = load_libraries()
    gpus = find_gpus(libraries)
    if number >= len(gpus):
        names = ", ".join(gpu.name for gpu in gpus)
        raise UserError(f"There is no cuda:{number}. This machine has {names}.", ("device",))
    if shortcoming := gpus[number].shortcoming:
        raise UserError(shortcoming, ("device",))
    return CudaDevice(libraries, gpus[number], options)


def report() -> list[DeviceReport]:
    try:
        gpus = find_gpus(load_libraries())
    except UserError as error:
        return [DeviceReport("cuda", False, str(error))]
    return [DeviceReport(gpu.name, not gpu.shortcoming, gpu.shortcoming or gpu.summary) for gpu in gpus]
