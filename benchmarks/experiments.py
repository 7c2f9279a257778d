"""Measures sweeps, the suggested rate, and a loaded model's answers.

    python benchmarks/experiments.py FOLDER sweep JOB [KEY=VALUE ...]
    python benchmarks/experiments.py FOLDER rate JOB [KEY=VALUE ...]
    python benchmarks/experiments.py FOLDER answer RUN TABLE_OR_PHOTO

FOLDER takes the runs. `answer` on a table needs pandas.
"""

import statistics
import sys
import time
from pathlib import Path

from PIL import Image

from singa_cli import api
from singa_cli.actions import sweep as sweeping
from singa_cli.actions.find_rate import find_rate
from singa_cli.job.loader import load_job
from singa_cli.training.trained_net import TrainedNet


def sweep(folder, job, *keys):
    """The job against a sweep of the same with a hundredth of its rate, one trial at a time."""
    keys = ["data.validation=0.1", *keys]
    own = api.train(job, keys, out=folder / "own")
    slow = load_job(job, [*keys, f"updater.learning_rate={load_job(job, keys).job.updater.learning_rate / 100}"])
    started = time.perf_counter()
    result = sweeping.sweep(slow, folder / "sweep", processes=1)
    seconds, label = time.perf_counter() - started, result.metric
    outside = (seconds - sum(one.seconds for one in result.trials)) / len(result.trials)
    print(f"test {label}: well set {own.test_metrics[label]:.4f} {own.test_intervals[label]}")
    print(f"winner {result.winner.test_metrics[label]:.4f} with {result.best.settings}")
    print(f"{len(result.trials)} trials in {seconds:.1f} s, {outside:.2f} s a trial outside the training steps")


def rate(folder, job, *keys):
    loaded = load_job(job, keys)
    suggested, own = find_rate(loaded).learning_rate, loaded.job.updater.learning_rate
    for one in [suggested, *(own * factor for factor in (0.1, 0.3, 1, 3))]:
        try:
            figures = api.train(job, [*keys, f"updater.learning_rate={one}"], out=folder / f"{one:g}").test_metrics
        except api.RunError:
            figures = "diverged"
        print(f"{one:g}{' (suggested)' * (one is suggested)}: {figures}", flush=True)


def median_milliseconds(calls, rounds):
    """Interleaved, after one round to compile."""
    times = {name: [] for name in calls}
    for _ in range(rounds + 1):
        for name, call in calls.items():
            started = time.perf_counter()
            call()
            times[name].append(1000 * (time.perf_counter() - started))
    return {name: statistics.median(own[1:]) for name, own in times.items()}


def answer(_, run, path):
    model, net = api.load(run), TrainedNet.open(Path(run))
    first, predictor = net.metadata.preprocessing.inputs[0], net.predictor(most_samples=1)
    sample = {first.name: first.example(1)}
    if first.has_pixels:
        given = {"a path": path, "a PIL picture": Image.open(path).copy()}
    else:
        import pandas

        row = pandas.read_csv(path).iloc[[0]]
        given = {"a mapping": row.to_dict("records")[0], "a DataFrame": row}
    calls = {name: lambda one=one: model.predict(one) for name, one in given.items()}
    found = median_milliseconds({"the net alone": lambda: predictor.outputs(sample), **calls}, 200)
    for name, milliseconds in found.items():
        print(f"{name}: {milliseconds:.3f} ms, {milliseconds / found['the net alone']:.2f} times the net's")


if __name__ == "__main__":
    {"sweep": sweep, "rate": rate, "answer": answer}[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
