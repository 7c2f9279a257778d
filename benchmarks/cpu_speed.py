"""Prints the tables of docs/performance.md. It takes about five minutes a pair on two cores.

    python benchmarks/cpu_speed.py [training] [prediction] [workers] [epochs] [--pairs 3]

It needs PyTorch, timm, onnxruntime and mpi4py.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import against_onnxruntime
import numpy as np
from against_pytorch import fma_peak
from PIL import Image
from running import SINGA, Subject, median, output_of, spread

SUBJECTS = {
    "mlp:64 cnn:64 alexnet:32 mobilenetv3:32 unet:16": ["eager", "eager-nchw"],
    # The second layout doubles the time. against_pytorch.py tries it for any net.
    "resnet18-cifar:64 resnet50:8 xception:8 efficientnet:32": ["eager"],
    "char-gpt:12 char-lstm:32 char-gru:32 minilm:32 vit-small:8 gpt2:2": ["eager"],
}
JOBS = {
    "Photos, with crops and flips": "extends: cifar10-resnet18\ntrain: {steps: 8}\n"
    "data: {source: photos, image_size: 32, batch_size: 64, augment: [{type: random_crop, padding: 4}, flip]}",
    "Text": "extends: shakespeare-gpt\ndata: {source: text.txt}\ntrain: {steps: 80}",
    "A table": "data: {source: rows.csv, target: y, batch_size: 128}\n"
    "net: {model: tabm}\nupdater: adamw\ntrain: {epochs: 3}",
}


def training(pairs):
    print(f"The FMA peak is {(peak := fma_peak()):,.0f} GFLOP/s.\n")
    print(
        "| Model | Batch | singa, samples/s | PyTorch, samples/s | Ratio (range) "
        "| Share of the FMA peak | Peak memory, MB (of PyTorch's) |"
    )
    print("|---" * 7 + "|")
    for names, modes in SUBJECTS.items():
        for name in names.split():
            subject = Subject(*name.split(":"), "cpu", "float32")
            ours, theirs = zip(*subject.pairs(modes, pairs)[1], strict=True)
            ratios = [
                one["samples_per_second"] / other["samples_per_second"] for one, other in zip(ours, theirs, strict=True)
            ]
            rates = " | ".join(
                f"{float(format(median(side, 'samples_per_second'), '.3g')):,g}" for side in (ours, theirs)
            )
            own, other = (median(side, "peak_memory_bytes") for side in (ours, theirs))
            share, memory = median(ours, "gflops") / peak, f"{own / 1e6:,.0f} ({own / other:.2f})"
            print(f"| {subject.model} | {subject.batch} | {rates} | {spread(ratios)} | {share:.0%} | {memory} |")
    print(f"\n{ours[0]['hardware']}; PyTorch {theirs[0]['version']}")


def workers(pairs):
    subject = Subject("resnet18-cifar", 64, "cpu", "float32")
    scalings = [subject.singa("--workers", "2", "--steps", "5", SINGA_THREADS="1") for _ in range(pairs)]
    print(f"Two workers of one thread, over one: {spread([2 * one['scaling_efficiency'] for one in scalings])}")


def write_data(folder):
    random = np.random.default_rng(0)
    for number in range(700):
        (path := folder / f"photos/{number % 10}/{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(48, 48, 3), dtype=np.uint8)).save(path)
    (folder / "text.txt").write_text("".join(random.choice(list("abcdefghijklmnopqrstuvwxyz \n"), 200_000)))
    rows = np.column_stack([random.normal(size=(20_000, 15)), random.integers(2, size=20_000)])
    np.savetxt(folder / "rows.csv", rows, "%.5g", ",", header=",".join([*"abcdefghijklmno", "y"]), comments="")


def epochs(pairs):
    print("| Data | `singa train`'s rate over `singa benchmark`'s (range) |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder))
        for name, job in JOBS.items():
            Path(file := f"{folder}/job.yaml").write_text(job)
            trained = partial(
                output_of, *SINGA, "train", file, "log.report=false", "--out", f"{folder}/run", "--restart", "--json"
            )
            ratios = [
                trained()["samples_per_second"] / output_of(*SINGA, "benchmark", file, "--json")["samples_per_second"]
                for _ in range(pairs)
            ]
            print(f"| {name} | {spread(ratios)} |")


def main():
    tables = {"training": training, "prediction": against_onnxruntime.print_table, "workers": workers, "epochs": epochs}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--pairs", type=int, default=3)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for name in options.tables:
        tables[name](options.pairs)
        print()


if __name__ == "__main__":
    main()
