"""Trains mnist-cnn on two workers in each exchange mode, and measures the bytes that a worker sends in a step.

python benchmarks/cluster_modes.py [KEY=VALUE ...]
"""

import json
import subprocess
import sys
import tempfile
from typing import Any

MODES = {
    "plain": [],
    "half": [],
    # This makes four buckets of the net's 431,080 weights, where the default makes one.
    "partial_update": ["cluster.bucket_size=5000"],
    "sparse_topk": ["cluster.fraction=0.01"],
    "sparse_threshold": [],
}


def singa(command: str, *arguments: str) -> Any:
    line = [sys.executable, "-m", "singa_cli", command, "mnist-cnn", *arguments, "--workers", "2", "--json"]
    return json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    print("| Mode | Test accuracy | Bytes a step | Of plain |\n|---|---|---|---|")
    sent = {}
    for mode, keys in MODES.items():
        settings = [f"cluster.mode={mode}", *keys, *sys.argv[1:]]
        with tempfile.TemporaryDirectory() as folder:
            accuracy = singa("train", *settings, "log.report=false", "--out", folder)["metrics"]["accuracy"]
        sent[mode] = singa("benchmark", *settings, "--steps", "60")["bytes_sent_per_step"]
        print(f"| `{mode}` | {accuracy:.2%} | {sent[mode]:,} | {sent[mode] / sent['plain']:.4f} |", flush=True)


if __name__ == "__main__":
    main()
