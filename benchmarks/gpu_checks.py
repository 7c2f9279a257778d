"""Runs `singa devices --check`, then an NVIDIA GPU's longer checks and benchmarks, and says which targets are met.

    python benchmarks/gpu_checks.py [ladder] [tests] [sanitizer] [start] [pytorch] [resnet18] [fast] [ops]

Without names it runs them all. It needs the cuda and test extras, PyTorch for CUDA, and compute-sanitizer from the
CUDA toolkit. The speed targets are for one Hopper GPU in bfloat16.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from running import PYTHON, SINGA, Subject, median, output_of

ROOT = Path(__file__).resolve().parent.parent
PYTEST = [*PYTHON, "-m", "pytest", "-q"]
PAIRS = 3
SEEDS = 10

CNN, RESNET18, RESNET50, LARGE_RESNET50 = (
    Subject(model, batch, "cuda", "bfloat16")
    for model, batch in (("cnn", 64), ("resnet18-cifar", 128), ("resnet50", 32), ("resnet50", 256))
)
SPEED_TARGETS = {CNN: 1.3, RESNET18: 1.3, RESNET50: 1.25, LARGE_RESNET50: 1.15}
"""Our samples/s over those of PyTorch, compiled and in a CUDA graph."""

Findings = Iterator[tuple[bool, str]]
"""Whether a target was met, and what was found."""


def succeeds(command: list[str], **environment: str) -> bool:
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment).returncode == 0


def at_least(least: float, found: float, what: str) -> tuple[bool, str]:
    return found >= least, f"{what}: {found:.4g} (at least {least})"


def at_most(most: float, found: float, what: str) -> tuple[bool, str]:
    return found <= most, f"{what}: {found:.4g} (at most {most})"


def ladder() -> Findings:
    yield succeeds([*SINGA, "devices", "--check", "--device", "cuda"]), "every rung, printed above"


def tests() -> Findings:
    # Without a CUDA build of PyTorch the comparison of gradients would skip, and so seem to pass.
    yield succeeds([*PYTHON, "-c", "import torch; assert torch.cuda.is_available()"]), "PyTorch finds the GPU"
    passed = succeeds([*PYTEST, "-rsP", "tests/ops", "tests/gpu"], SINGA_TEST_DEVICES="cuda", SINGA_TEST_EXHAUSTIVE="1")
    yield passed, "ops, whole steps, ResNet gradients and deterministic reruns"


def sanitizer() -> Findings:
    folders = os.pathsep.join([os.environ.get("PATH", ""), f"{os.environ.get('CUDA_PATH', '/usr/local/cuda')}/bin"])
    program = shutil.which("compute-sanitizer", path=folders)
    if program is None:
        yield False, "compute-sanitizer was not found. Install the CUDA toolkit, or set CUDA_PATH"
        return
    suite = [*PYTEST, "tests/ops", "tests/gpu/test_kernels.py", "tests/gpu/test_steps.py", "-k", "cuda"]
    for tool in ("memcheck", "racecheck", "synccheck", "initcheck"):
        yield succeeds([program, "--tool", tool, "--error-exitcode", "1", *suite], SINGA_TEST_DEVICES="cuda"), tool


def start() -> Findings:
    CNN.singa("--steps", "1")  # Reads NVIDIA's libraries from disk once.
    for subject in SPEED_TARGETS:
        with tempfile.TemporaryDirectory() as empty:
            seconds = subject.singa("--steps", "1", SINGA_HOME=empty)["first_step_seconds"]
        yield at_most(8, seconds, f"{subject}, seconds to the first step with empty caches")


def pytorch() -> Findings:
    for subject, target in SPEED_TARGETS.items():
        _, pairs = subject.pairs(["compile-graph"], PAIRS)
        for key, judge, bound in (("samples_per_second", at_least, target), ("peak_memory_bytes", at_most, 1)):
            ratios = [ours[key] / theirs[key] for ours, theirs in pairs]
            ours, theirs = (median(runs, key) for runs in zip(*pairs, strict=True))
            what = f"{subject}, {key} {ours:,.0f} over PyTorch's {theirs:,.0f} ({min(ratios):.3f} to {max(ratios):.3f})"
            yield judge(bound, statistics.median(ratios), what)


def train(job: str, folder: Path, *settings: str, **environment: str) -> dict[str, Any]:
    """The result, with the seconds of the whole command."""
    started = time.perf_counter()
    run = output_of(*SINGA, "train", job, *settings, "--device", "cuda", "--out", str(folder), "--json", **environment)
    return run | {"whole_seconds": time.perf_counter() - started}


def working_seconds(job: str, folder: Path) -> float:
    """From just before the first step to the last evaluation's result."""
    from singa_cli.actions import train as training
    from singa_cli.job.loader import load_job
    from singa_cli.training.events import Evaluated, Started

    times = {}
    loaded = load_job(job, ["device=cuda"])
    training.train(loaded, folder, observer=lambda event: times.update({type(event): time.perf_counter()}))
    return times[Evaluated] - times[Started]


def resnet18() -> Findings:
    with tempfile.TemporaryDirectory() as folder:
        run = train("cifar10-resnet18", Path(folder, "run"))
    yield at_least(0.945, run["metrics"]["accuracy"], f"accuracy after {run['whole_seconds']:.0f} s")
    rate = run["samples_per_second"]
    yield at_least(0.9, rate / RESNET18.singa()["samples_per_second"], f"{rate:,.0f} samples/s over the benchmark's")


def fast() -> Findings:
    from singa.engine.home import singa_home

    output_of(*SINGA, "download", "cifar10", "--json")
    with tempfile.TemporaryDirectory() as home:
        Path(home, "datasets").symlink_to(singa_home() / "datasets")
        first = train("cifar10-fast", Path(home, "first"), SINGA_HOME=home)
        runs = [train("cifar10-fast", Path(home, str(seed)), f"seed={seed}", SINGA_HOME=home) for seed in range(SEEDS)]
        plain = output_of(*SINGA, "eval", runs[0]["run"], "--single-view", "--json", SINGA_HOME=home)
        working = [working_seconds("cifar10-fast", Path(home, f"timed-{number}")) for number in range(3)]
    accuracies = [run["metrics"]["accuracy"] for run in runs]
    what = f"mean accuracy of {accuracies}, of which the first has {plain['metrics']['accuracy']} in a single view"
    yield at_least(0.94, statistics.mean(accuracies), what)
    yield at_most(1.5, statistics.median(working), "seconds of training and evaluation")
    yield at_most(6, median(runs, "whole_seconds"), "seconds of the whole command")
    yield at_most(15, first["whole_seconds"], "seconds of the whole command with empty caches")


def ops() -> Findings:
    command = [*SINGA, "benchmark", "resnet50", "--ops", "--device", "cuda"]
    yield succeeds(command), "each op's time, printed above"


CHECKS: dict[str, Callable[[], Findings]] = {
    check.__name__: check for check in (ladder, tests, sanitizer, start, pytorch, resnet18, fast, ops)
}


def findings_of(name: str) -> Findings:
    """A command that fails ends its own check, but not the others."""
    try:
        yield from CHECKS[name]()
    except subprocess.CalledProcessError as error:
        yield False, f"exit status {error.returncode} from {' '.join(error.cmd)}"


def main() -> int:
    from singa.engine.devices.gpu.cuda import report

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    names = parser.parse_args().names or list(CHECKS)
    if unknown := [name for name in names if name not in CHECKS]:
        parser.error(f"there is no check '{unknown[0]}'")
    gpu = report()[0]
    if not gpu.usable:
        parser.exit(2, f"{gpu.detail}\n")
    findings = [(met, f"{name}: {finding}") for name in names for met, finding in findings_of(name)]
    print(f"\n{gpu.detail}")
    for met, finding in findings:
        print(f"{'met   ' if met else 'MISSED'} {finding}")
    return 0 if all(met for met, _ in findings) else 1


if __name__ == "__main__":
    sys.exit(main())
