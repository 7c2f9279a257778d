"""Running singa and PyTorch for the benchmarks, each in a process of its own."""

import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from singa.engine.home import thread_count

PYTHON = [sys.executable, "-P"]
SINGA = [*PYTHON, "-m", "singa_cli"]
KEYS = {"mobilenetv3": ["net.model.size=large"]}


def output_of(*command, **environment):
    finished = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(finished.stdout)


def median(runs, key):
    return statistics.median(run[key] for run in runs)


def spread(ratios):
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


@dataclass(frozen=True)
class Subject:
    model: str
    batch: int | str
    device: str
    precision: str

    def __str__(self):
        return f"{self.model}:{self.batch}"

    def singa(self, *options, **environment):
        settings = ["--batch-size", str(self.batch), "--device", self.device, "--precision", self.precision]
        return output_of(
            *SINGA, "benchmark", self.model, *KEYS.get(self.model, ()), *settings, *options, "--json", **environment
        )

    def pytorch(self, mode):
        with self._peer(mode) as timing:
            return timing()

    def pairs(self, modes, count):
        """PyTorch's mode with the best median, and its results paired with singa's. All are timed in turns.

        singa starts afresh each time, while PyTorch's processes sleep.
        """
        with ExitStack() as stack:
            timings, theirs, ours = {}, {mode: [] for mode in modes}, []
            for _ in range(count):
                for mode in modes:
                    timings[mode] = timings.get(mode) or stack.enter_context(self._peer(mode))
                    theirs[mode].append(timings[mode]())
                ours.append(self.singa())
        best = max(modes, key=lambda mode: median(theirs[mode], "samples_per_second"))
        return best, list(zip(ours, theirs[best], strict=True))

    @contextmanager
    def _peer(self, mode):
        script = Path(__file__).with_name("torch_peer.py")
        command = [sys.executable, str(script), self.model, str(self.batch), self.device, mode, self.precision]
        environment = os.environ | {"OMP_NUM_THREADS": str(thread_count())}
        with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:

            def timing():
                os.write(peer.stdin.fileno(), b"\n")
                if not (line := peer.stdout.readline()):
                    raise subprocess.CalledProcessError(peer.wait(), command)
                return json.loads(line)

            yield timing
