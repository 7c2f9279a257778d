"""Shows that memory does not grow with the number of photos, beyond their index.

For each count, a fresh process lists and checks that many small JPEGs, and streams one epoch of batches. The cache is
made small enough that every count fills it. Linux and macOS only.

    python benchmarks/streaming_memory.py [--counts 10000 100000] [--cache-mb 16]
"""

import argparse
import io
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

SIDE = 32
CLASSES = 10
BATCH = 64


def write_photos(root: Path, count: int) -> None:
    from PIL import Image

    for label in range(CLASSES):
        photo, folder = io.BytesIO(), root / f"class-{label}"
        Image.new("RGB", (SIDE, SIDE), (25 * label, 100, 200)).save(photo, "JPEG")
        folder.mkdir(parents=True)
        for number in range(label, count, CLASSES):
            (folder / f"IMG_{number:07}.jpg").write_bytes(photo.getvalue())


def stream_one_epoch(root: str) -> int:
    """Returns this process's peak resident bytes."""
    import numpy as np

    from singa.datasets.pipeline.batches import TrainingBatches
    from singa.datasets.pipeline.dataset import open_dataset
    from singa.datasets.spec import DataSpec

    spec = DataSpec(source=root, image_size=SIDE)
    batches = TrainingBatches(open_dataset(spec), spec, 0, BATCH, np.arange(BATCH), resident_limit=2**30)
    if batches.resident is not None:
        sys.exit("These photos fit the cache, so nothing is streamed. Lower --cache-mb.")
    for _ in batches.chunks(0, batches.steps_per_epoch, most_steps=4):
        pass
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def peak_bytes(count: int, cache_megabytes: int) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "photos")
        write_photos(root, count)
        environment = os.environ | {"SINGA_HOME": scratch, "SINGA_PHOTO_CACHE_MB": str(cache_megabytes)}
        return int(subprocess.check_output([sys.executable, __file__, "--stream", root], env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--counts", type=int, nargs=2, default=[10_000, 100_000])
    parser.add_argument("--cache-mb", type=int, default=16)
    parser.add_argument("--stream", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.stream:
        print(stream_one_epoch(options.stream))
        return
    peaks = [peak_bytes(count, options.cache_mb) for count in options.counts]
    print(f"{'photos':>9}  {'decoded MiB':>11}  {'peak MiB':>8}")
    for count, peak in zip(options.counts, peaks, strict=True):
        print(f"{count:>9,}  {count * SIDE * SIDE * 3 / 2**20:>11.0f}  {peak / 2**20:>8.1f}")
    print(f"{(peaks[1] - peaks[0]) / (options.counts[1] - options.counts[0]):.0f} bytes for each further photo")


if __name__ == "__main__":
    main()
