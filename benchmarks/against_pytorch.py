"""Runs `singa benchmark` and PyTorch in turns, and prints the median ratio of their speeds.

    python benchmarks/against_pytorch.py [MODEL:BATCH ...] [--pairs 5] [--device cuda]

PyTorch runs in each of `--modes`, and its fastest counts. On the CPU the script also measures the multiply-add
peak and, unless models are named, peak memory and a step beside a busy loop.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from running import Subject, median, output_of

from singa.engine.devices.cpu.library import load_library
from singa.engine.devices.cpu.variants import variants
from singa.engine.home import thread_count

HERE = Path(__file__).parent
SUBJECTS = {
    "cpu": ["mlp:64", "cnn:64", "resnet18-cifar:64", "resnet50:8", "alexnet:32", "xception:8"],
    "cuda": ["cnn:64", "resnet18-cifar:128", "resnet50:32", "resnet50:256"],
}
MODES = {"cpu": ["eager", "eager-nchw"], "cuda": ["compile-graph"]}


def fma_peak():
    """In GFLOP/s, with the instructions and the threads that singa uses."""
    variant = next(variant for variant in variants() if variant.name == load_library().variant)
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "fma_peak")
        subprocess.run([os.environ.get("CC", "cc"), *variant.flags, HERE / "fma_peak.c", "-o", program], check=True)
        return output_of(program, str(thread_count()))


def compare_speed(subject, options, peak):
    mode, pairs = subject.pairs(options.modes, options.pairs)
    ratios = [ours["samples_per_second"] / theirs["samples_per_second"] for ours, theirs in pairs]
    ours, theirs = zip(*pairs, strict=True)
    print(f"{subject}: {statistics.median(ratios):.2f} times PyTorch ({min(ratios):.2f} to {max(ratios):.2f})")
    for name, runs in ((f"singa, {ours[0]['hardware']}", ours), (f"PyTorch {theirs[0]['version']}, {mode}", theirs)):
        rate, megabytes = median(runs, "samples_per_second"), median(runs, "peak_memory_bytes") / 1e6
        start = median(runs, "first_step_seconds")
        print(f"  {rate:11,.1f} samples/s, {megabytes:6,.0f} MB, first step after {start:5.1f} s: {name}")
    if peak:
        gflops = median(ours, "gflops")
        print(f"  {gflops:11,.0f} GFLOP/s by the textbook count, {gflops / peak:.0%} of the peak")


def compare_memory(subject):
    ours, theirs = (run["peak_memory_bytes"] for run in (subject.singa(), subject.pytorch("eager")))
    print(
        f"{subject}: peak resident memory {ours / 1e6:,.0f} MB, {ours / theirs:.2f} of PyTorch's {theirs / 1e6:,.0f} MB"
    )


def compare_beside_busy_loop(subject):
    alone = subject.singa()["step_ms"]
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as loop:
        try:
            if hasattr(os, "sched_setaffinity"):
                os.sched_setaffinity(loop.pid, {min(os.sched_getaffinity(0))})
            beside = subject.singa()["step_ms"]
        finally:
            loop.kill()
    print(f"{subject}: a step takes {beside / alone:.2f} times as long beside a busy loop on one core")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("subjects", nargs="*", metavar="MODEL:BATCH")
    parser.add_argument("--device", choices=list(SUBJECTS), default="cpu")
    parser.add_argument("--precision", choices=["float32", "tf32", "bfloat16", "float16"])
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--modes", nargs="+", help="See torch_peer.py.")
    options = parser.parse_args()
    options.precision = options.precision or ("bfloat16" if options.device == "cuda" else "float32")
    options.modes = options.modes or MODES[options.device]
    sys.stdout.reconfigure(line_buffering=True)

    peak = fma_peak() if options.device == "cpu" else None
    if peak:
        print(f"Multiply-add peak: {peak:,.0f} GFLOP/s")
    names = options.subjects or SUBJECTS[options.device]
    subjects = [Subject(*name.split(":"), options.device, options.precision) for name in names]
    for subject in subjects:
        compare_speed(subject, options, peak)
    if options.device == "cpu" and not options.subjects:
        compare_memory(Subject("resnet50", 32, "cpu", options.precision))
        for subject in subjects[:3]:
            compare_beside_busy_loop(subject)


if __name__ == "__main__":
    main()
