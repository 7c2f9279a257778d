"""Shows that memory is flat over 10,000 steps, with evaluations and snapshots. Linux only."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEPS = 10_000


def resident_mebibytes(process: subprocess.Popen[bytes]) -> float | None:
    for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
        if line.startswith("VmRSS:"):
            return int(line.split()[1]) / 1024
    return None


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings = [f"train.steps={STEPS}", "net.model=mlp", "log.every_steps=1", "log.report=false"]
        command = [sys.executable, "-P", "-m", "singa_cli", "train", "quickstart", *settings, "--out", folder]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        log, mark = Path(folder, "metrics.jsonl"), 1000
        while process.poll() is None:
            steps = log.read_bytes().count(b'"train"') if log.exists() else 0
            if steps >= mark and (resident := resident_mebibytes(process)):
                print(f"step {steps:>6,}  {resident:.1f} MiB")
                mark += 1000
            time.sleep(0.05)
        sys.exit(process.returncode)


if __name__ == "__main__":
    main()
