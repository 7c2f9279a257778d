"""With this folder on PYTHONPATH, every process gets the faulty kernel that PLANTED names."""

import os
import signal
import time

from singa.engine.devices.gpu.source import Kernel

MISTAKES = {
    "plain": ("STORE(y, i, sum * (1.0f", "STORE(y, i, sum * (1.1f"),
    "merged_formulas": ("limit = job[4];", "limit = job[4] - 1;"),
    "unfolding": ("ix >= 0 && ix < width;\n    LANE", "ix > 0 && ix < width;\n    LANE"),
}
RIGHT_SOURCE = Kernel.source


def planted_source(kernel, dialect):
    source, fault = RIGHT_SOURCE(kernel, dialect), os.environ["PLANTED"]
    if fault == "crash" and kernel.name == "gather":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "hang" and kernel.name == "gather":
        time.sleep(1000)
    return source.replace(*MISTAKES[fault]) if fault in MISTAKES else source


if __name__ == "sitecustomize":
    Kernel.source = planted_source
