"""The builds of the one C source. setup.py reads this file, so it imports nothing of singa's."""

import platform
from typing import NamedTuple

FLAGS = (
    "-std=gnu11",
    "-O3",
    "-g0",
    "-pthread",
    "-fvisibility=hidden",
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fno-wrapv",
)


class Variant(NamedTuple):
    name: str
    lanes: int
    """Floats in a vector."""
    tile_vectors: int
    """The width of a matrix product's register tile: 2 vectors where there are 16 registers, and 4 with 32."""
    instructions: tuple[str, ...] = ()

    @property
    def flags(self) -> list[str]:
        return [*FLAGS, f"-DLANES={self.lanes}", f"-DTILE_VECTORS={self.tile_vectors}", *self.instructions]


BASELINE = Variant("baseline", 4, 2)
AVX2 = Variant("avx2", 8, 2, ("-mavx2", "-mfma"))
AVX512 = Variant("avx512", 16, 4, ("-mfma", "-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw"))
NEON = Variant("neon", 4, 4)


def variants() -> list[Variant]:
    """For this kind of machine, from the one that runs on all of them to the fastest."""
    machine = platform.machine().lower()
    if machine in ("x86_64", "amd64"):
        return [BASELINE, AVX2, AVX512]
    return [NEON] if machine in ("aarch64", "arm64") else [BASELINE]
