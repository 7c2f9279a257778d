"""Projects ResNet-50's scaling to many GPUs, from its measured traffic and from assumed step times and links.

python benchmarks/cluster_projection.py [STEP_MS ...]
"""

import json
import subprocess
import sys

LINKS_GIGABYTES = {8: (10, 100), 128: (3, 12.5, 50)}
"""For each number of GPUs, the rates at which one GPU is assumed to send."""
HOP_SECONDS = 5e-6
BACKWARD_SHARE = 2 / 3


def measure() -> tuple[int, int]:
    """The gradients' bytes, which is what each of two workers sends, and the number of buckets."""
    command = [sys.executable, "-m", "singa_cli", "benchmark", "resnet50", "--workers", "2", "--batch-size", "2"]
    output = subprocess.run([*command, "--steps", "1", "--ops", "--json"], stdout=subprocess.PIPE, check=True).stdout
    result = json.loads(output)
    return result["bytes_sent_per_step"], sum(op["op"] == "Send" for op in result["ops"])


def efficiencies(size: int, buckets: int, gpus: int, rate: float, step: float) -> tuple[float, float]:
    """Without any overlap, and with all that the backward pass allows."""
    exchange = 2 * (gpus - 1) * (size / (gpus * rate) + buckets * HOP_SECONDS)
    exposed = max(exchange / buckets, exchange - BACKWARD_SHARE * step)
    return step / (step + exchange), step / (step + exposed)


def main() -> None:
    steps = [float(text) for text in sys.argv[1:]] or [35, 70, 140]
    size, buckets = measure()
    print(f"Measured: {size:,} bytes in {buckets} buckets\n")
    print("| GPUs | Link, GB/s |", " | ".join(f"{step:g} ms" for step in steps), "|")
    print("|---" * (2 + len(steps)) + "|")
    for gpus, rates in LINKS_GIGABYTES.items():
        for rate in rates:
            ranges = (efficiencies(size, buckets, gpus, rate * 1e9, step / 1000) for step in steps)
            print(f"| {gpus} | {rate:g} |", " | ".join(f"{low:.0%} to {high:.0%}" for low, high in ranges), "|")


if __name__ == "__main__":
    main()
