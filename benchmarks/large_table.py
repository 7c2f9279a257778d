"""`init`, `train` up to its first step and `predict` on a large CSV, beside `pandas.read_csv` on the same file.

    python benchmarks/large_table.py FOLDER [ROWS]

The table has an identifier, twelve measurements, two counts, a date, four categories and a class.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

ROWS_AT_ONCE = 100_000
PANDAS = "import pandas, sys, time; t = time.time(); pandas.read_csv('rows.csv'); print(time.time() - t)"


def write(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, rows - start)
            columns = {"customer_id": np.char.add("C", np.arange(start, start + count).astype(str))}
            columns |= {f"x{place}": (random.normal(size=count) * 10 ** (place % 4)).round(4) for place in range(12)}
            columns |= {"visits": random.poisson(4, count), "cents": random.integers(0, 10**6, count)}
            columns["joined"] = np.datetime64("2015-01-01") + random.integers(0, 3000, count)
            columns |= {
                f"kind{size}": np.char.add("k", random.integers(0, size, count).astype(str))
                for size in (3, 8, 50, 2000)
            }
            columns["stays"] = np.where(columns["x0"] + columns["x4"] > random.normal(size=count), "yes", "no")
            pyarrow.csv.write_csv(
                pa.table(columns), file, pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            )


def measured(folder: Path, *arguments: str) -> tuple[float, float, bytes]:
    """Seconds, peak MiB, and what it printed."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        printed, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed.")
    return time.perf_counter() - started, usage.ru_maxrss / 1024, printed


def main(location: str, rows: str = "1000000") -> None:
    folder = Path(location)
    folder.mkdir(exist_ok=True)
    write(folder / "rows.csv", int(rows))
    (folder / "rows.yaml").unlink(missing_ok=True)
    _, peak, printed = measured(folder, "-c", PANDAS)
    yardstick = float(printed)
    print(f"pandas.read_csv, without its start: {yardstick:.1f} s, {peak:.0f} MiB")
    # This run also evaluates and saves, so it is an upper bound on the time to the first step.
    one_step = ("train.steps=1", "data.validation=0.001", "data.test=none", "log.report=false", "--restart")
    for arguments in (
        ("init", "rows.csv"),
        ("train", "rows.yaml", *one_step),
        ("predict", "runs/rows", "rows.csv", "--output", "said.csv"),
    ):
        seconds, peak, _ = measured(folder, "-m", "singa_cli", *arguments)
        print(f"{arguments[0]}: {seconds:.1f} s, {seconds / yardstick:.2f} times pandas, {peak:.0f} MiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
