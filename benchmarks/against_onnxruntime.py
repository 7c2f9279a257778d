"""Times prediction beside onnxruntime on singa's own export, in turns, with the same number of threads.

    python benchmarks/against_onnxruntime.py [MODEL ...] [--pairs 3] [--batches 1 32]

Both go from samples on the host to outputs on the host, as `singa benchmark --predict` does. Weights are untrained.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from running import KEYS, SINGA, spread

from singa.engine.home import thread_count
from singa_cli import api
from singa_cli.training.trained_net import TrainedNet

MODELS = ["resnet18", "resnet50", "mobilenetv3", "vit-small", "minilm"]
SECONDS, SETTLING_SECONDS, TOKENS = 0.7, 0.2, 32


def exported(model, folder, batch):
    random, is_text = np.random.default_rng(0), model == "minilm"
    x = (
        random.integers(30_000, size=(batch, TOKENS))
        if is_text
        else random.integers(256, size=(batch, 224, 224, 3), dtype=np.uint8)
    )
    data = {
        "validation": "none",
        "test": "none",
        "batch_size": 2,
        "classes": list(map(str, range(2 if is_text else 1000))),
    }
    job = {
        "data": data | ({"inputs": {"x": "tokens"}} if is_text else {}),
        "net": {"model": model},
        "train": {"steps": 0},
    }
    run = api.train(job, [*KEYS.get(model, ()), "log.report=false"], data=(x[:2], np.arange(2)), out=folder / model).run
    subprocess.run([*SINGA, "export", run, folder / f"{model}.onnx"], check=True, capture_output=True)
    return TrainedNet.open(run), folder / f"{model}.onnx", x


def seconds_a_call(call):
    time.sleep(SETTLING_SECONDS)  # The other side's threads spin for a while.
    started, count = time.perf_counter(), 0
    while time.perf_counter() - started < SECONDS:
        call()
        count += 1
    return (time.perf_counter() - started) / count


def compare(net, file, x, pairs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    session, predictor = onnxruntime.InferenceSession(file, options), net.predictor("cpu", len(x), least_samples=len(x))
    first = net.metadata.preprocessing.inputs[0]
    ours, theirs = (
        {first.name: x.astype(first.stored_type)},
        {"input": x if x.ndim == 2 else x.transpose(0, 3, 1, 2).astype(np.float32, order="C")},
    )
    calls = (lambda: predictor.outputs(ours)), (lambda: session.run(None, theirs))
    for call in calls:
        call()
    times = [list(map(seconds_a_call, calls)) for _ in range(pairs)]
    ratios = [other / own for own, other in times]
    own, other = (1000 * statistics.median(side) for side in zip(*times, strict=True))
    return f"{own:,.1f} | {other:,.1f} | {spread(ratios)}"


def print_table(pairs, models=MODELS, batches=(1, 32)):
    print(f"| Model | Batch | singa, ms | onnxruntime {onnxruntime.__version__}, ms | Ratio (range) |\n{'|---' * 5}|")
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            net, file, x = exported(model, Path(folder), max(2, *batches))
            for batch in batches:
                print(f"| {model} | {batch} | {compare(net, file, x[:batch], pairs)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=MODELS, metavar="MODEL")
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    options = parser.parse_args()
    print_table(options.pairs, options.models, options.batches)


if __name__ == "__main__":
    main()
