"""The `cuda` device: the shared kernels through NVRTC, cuDNN for convolutions, and one CUDA graph a step.

The modules that import `cupy` or `cudnn` are loaded only after `load_libraries`.
"""

from singa.engine.devices.base import Device, DeviceOptions, DeviceReport
from singa.engine.devices.gpu.cuda.cards import find_cards
from singa.engine.devices.gpu.cuda.libraries import load_libraries
from singa.engine.errors import UserError


def open_device(number: int, options: DeviceOptions) -> Device:
    versions, cards = load_libraries(), find_cards()
    if number >= len(cards):
        names = ", ".join(card.name for card in cards)
        raise UserError(f"There is no cuda:{number}. This machine has {names}.", ("device",))
    if shortcoming := cards[number].shortcoming:
        raise UserError(shortcoming, ("device",))
    from singa.engine.devices.gpu.cuda.device import CudaDevice

    return CudaDevice(versions, cards[number], options)


def report() -> list[DeviceReport]:
    try:
        load_libraries()
        cards = find_cards()
    except UserError as error:
        return [DeviceReport("cuda", False, str(error))]
    return [DeviceReport(card.name, not card.shortcoming, card.shortcoming or card.summary) for card in cards]
