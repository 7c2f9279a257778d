"""The GPUs that CUDA offers."""

from dataclasses import dataclass

from singa.engine.errors import UserError

OLDEST_CAPABILITY = 75
AMPERE = 80


@dataclass(frozen=True)
class Card:
    number: int
    model: str
    capability: int
    """Such as 90 for 9.0."""
    processors: int
    memory_bytes: int
    bus_address: str
    """Tells cards apart where each worker sees only its own, as number 0."""

    @property
    def name(self) -> str:
        return f"cuda:{self.number}"

    @property
    def summary(self) -> str:
        return f"{self.model}, compute capability {self.capability / 10}, {self.memory_bytes / 2**30:.0f} GiB"

    @property
    def shortcoming(self) -> str | None:
        if self.capability < OLDEST_CAPABILITY:
            return f"{self.model} is too old for cuDNN, which needs compute capability 7.5. Use --device opencl."
        return None


def find_cards() -> list[Card]:
    """The libraries must be loaded."""
    import cupy

    runtime = cupy.cuda.runtime
    try:
        found = [runtime.getDeviceProperties(number) for number in range(runtime.getDeviceCount())]
        return [
            Card(
                number,
                model=it["name"].decode(),
                capability=10 * it["major"] + it["minor"],
                processors=it["multiProcessorCount"],
                memory_bytes=it["totalGlobalMem"],
                bus_address=str(runtime.deviceGetPCIBusId(number)),
            )
            for number, it in enumerate(found)
        ]
    except runtime.CUDARuntimeError as error:
        message = f"CUDA can use no GPU ({error}). Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        raise UserError(message, ("device",)) from error
