"""What several workers compute."""

import logging
from functools import partial

import numpy as np
import pytest
from cluster.scenarios import LINEAR, MODES, WITH_NORM, download, job, run_each

from singa.engine.cluster.workers import ALONE
from singa_cli.actions.evaluate import evaluate
from singa_cli.actions.workers import run_on_workers
from singa_cli.store.log import read_log
from support.training import assert_same_bits, last_tensors, write_pictures

EVERYTHING = {
    "accumulate": 2,
    "ema": 0.9,
    "constraint": {"type": "clip_global_norm", "threshold": 0.5},
    "groups": [{"match": ["conv1"], "freeze_after_steps": 7}],
}
SYNCED = {"sync_batch_norm": True, "bucket_size": 50}
FLOAT16 = {"device": "reference", "precision": "float16"}
LIKE_ONE_WORKER = {
    "usual": {},
    "synced": {"layers": WITH_NORM, "cluster": SYNCED},
    "everything": {"layers": WITH_NORM, "cluster": SYNCED, "updater": EVERYTHING},
    "streamed": {"data": {"augment": ["rotation", "cutmix"]}, "device": "reference"},
}
BY_HAND = {
    **MODES,
    "partial_update": {"mode": "partial_update", "bucket_size": 1},
    "forgetful": {**MODES["sparse_topk"], "error_feedback": False},
}
RATE, MOMENTUM = 0.05, 0.9


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    write_pictures(folder / "data.npz", dtype=np.uint8)
    return folder


def like_one_worker(folder, count):
    return {name: (job(folder, **changes), folder / f"{name}-{count}") for name, changes in LIKE_ONE_WORKER.items()}


def demanding(folder, mode, steps, **changes):
    return job(folder, WITH_NORM, steps, updater=EVERYTHING, cluster=MODES[mode] | {"bucket_size": 50}, **changes)


def by_hand(folder, steps, cluster):
    data = {"augment": [], "shuffle": False, "validation": "none", "test": "none", "normalize": "none"}
    return job(folder, LINEAR, steps, data, cluster=cluster)


@pytest.fixture(scope="module")
def one(folder):
    tasks = like_one_worker(folder, 1) | {"start": (by_hand(folder, 0, {}), folder / "start")}
    return run_each(tasks | {"float16": (job(folder, **FLOAT16), folder / "float16-1")}, workers=ALONE)


@pytest.fixture(scope="module")
def two(folder):
    tasks = like_one_worker(folder, 2)
    for mode in MODES:
        tasks["unbroken", mode] = demanding(folder, mode, 10), folder / f"unbroken-{mode}"
        tasks["stopped", mode] = demanding(folder, mode, 4), folder / f"resumed-{mode}"
        tasks["resumed", mode] = demanding(folder, mode, 10), folder / f"resumed-{mode}"
        tasks["float16", mode] = job(folder, cluster=MODES[mode], **FLOAT16), folder / f"float16-{mode}"
    for name, cluster in BY_HAND.items():
        tasks["by hand", name] = by_hand(folder, 6, cluster), folder / f"hand-{name}"
    for name, settings in {"plain": [], "half": [], "sparse_topk": ["cluster.fraction=0.01"]}.items():
        tasks["bytes", name] = "mlp", [f"cluster.mode={name}", *settings]
    for mode in ("plain", "half"):
        huge = by_hand(folder, 1, {"mode": mode})
        huge["data"]["normalize"], huge["updater"] = {"mean": [0], "std": [1e-8]}, {"learning_rate": 1e-8}
        tasks["huge", mode] = huge, folder / f"huge-{mode}"
    for name in ("moved", "moved-alone"):
        tasks[name] = job(folder, steps=4), folder / name
    tasks["tiny batch"] = job(folder, data={"batch_size": 1}), folder / "tiny"
    return run_on_workers(2, partial(run_each, tasks))


@pytest.fixture(scope="module")
def three(folder, two):
    tasks = like_one_worker(folder, 3) | {"moved": (job(folder), folder / "moved")}
    tasks["download"] = download, folder / "cache"
    tasks["diverging"] = job(folder, updater={"learning_rate": 1e30}), folder / "diverging"
    tasks["few"] = job(folder, data={"validation": 2 / 96}), folder / "few"
    tasks["half"] = by_hand(folder, 6, MODES["half"]), folder / "hand-half-3"
    return run_on_workers(3, partial(run_each, tasks))


def assert_close(run, expected, tolerance=1e-5):
    tensors = last_tensors(run)
    for name, array in expected.items():
        np.testing.assert_allclose(tensors[name], array, rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("several", ["two", "three"])
@pytest.mark.parametrize("name", LIKE_ONE_WORKER)
def test_plain_workers_equal_one(request, one, several, name):
    result, expected = request.getfixturevalue(several)[name], one[name]
    assert last_tensors(result.run).keys() == last_tensors(expected.run).keys()
    assert_close(result.run, last_tensors(expected.run))
    assert result.metrics["accuracy"] == expected.metrics["accuracy"]
    lines = read_log(result.run / "metrics.jsonl"), read_log(expected.run / "metrics.jsonl")
    for line, expected_line in zip(*lines, strict=True):
        assert line == pytest.approx(expected_line, abs=1e-5)


def test_shared_evaluation_is_that_of_the_snapshot(two, three):
    for result in (three["usual"], three["few"], *(two["unbroken", mode] for mode in MODES)):
        assert evaluate(result.run, None, None, None, None).metrics == pytest.approx(result.metrics, abs=1e-6)


@pytest.mark.parametrize("mode", MODES)
def test_resuming_gives_the_same_bits(two, mode):
    assert (two["stopped", mode].step, two["resumed", mode].step) == (4, 10)
    assert_same_bits(last_tensors(two["resumed", mode].run), last_tensors(two["unbroken", mode].run))


def test_snapshot_holds_what_differs_between_workers(two):
    plain, replicas, sparse = (
        last_tensors(two["unbroken", mode].run) for mode in ("plain", "partial_update", "sparse_topk")
    )
    assert all(".running_" in name for name in plain if name.startswith("rank/"))
    assert sparse["rank/1/residual/head.weight"].any() and "residual/head.weight" not in sparse
    for tensors, name in ((plain, "bn1.running_mean"), (replicas, "hidden.weight"), (replicas, "live/head.weight")):
        first, second = tensors[f"rank/0/{name}"], tensors[f"rank/1/{name}"]
        assert not np.array_equal(first, second)
        np.testing.assert_allclose(tensors[name], (6 * first + 5 * second) / 11, atol=1e-6)


def test_plain_run_resumes_on_other_numbers_of_workers(folder, one, three, caplog):
    assert_close(three["moved"].run, last_tensors(one["usual"].run))
    with caplog.at_level(logging.INFO):
        result = run_each({"moved": (job(folder), folder / "moved-alone")}, workers=ALONE)["moved"]
    assert "had 2 workers, and goes on with 1" in caplog.text
    assert_close(result.run, last_tensors(one["usual"].run))


NAMES = ["head.bias", "head.weight", "hidden.bias", "hidden.weight"]


def gradients_of(weights, inputs, labels):
    hidden = inputs @ weights["hidden.weight"].T + weights["hidden.bias"]
    scores = np.exp(hidden @ weights["head.weight"].T + weights["head.bias"])
    outer = (scores / scores.sum(axis=1, keepdims=True) - np.eye(3)[labels]) / len(labels)
    inner = outer @ weights["head.weight"]
    return dict(zip(NAMES, [outer.sum(axis=0), outer.T @ hidden, inner.sum(axis=0), inner.T @ inputs], strict=True))


def sparsified(gradients, residuals, cluster):
    totals = {name: gradients[name] + residuals[name] for name in NAMES}
    magnitudes = np.sort(np.abs(np.concatenate([total.ravel() for total in totals.values()])))
    least = cluster.get("threshold") or magnitudes[-int(np.ceil(cluster["fraction"] * len(magnitudes)))]
    sent = {name: total * (np.abs(total) >= least) for name, total in totals.items()}
    if cluster.get("error_feedback", True):
        residuals.update({name: totals[name] - sent[name] for name in NAMES})
    return sent


def trained_by_hand(folder, start, cluster):
    """Six steps on two workers with 6 and 5 samples, in float64."""
    data, mode = np.load(folder / "data.npz"), cluster.get("mode", "plain")
    inputs, labels = data["x"].reshape(96, -1) / 255, data["y"]
    replicas = [{name: start[name].astype(np.float64) for name in NAMES} for _ in range(2)]
    velocities, residuals = ([dict.fromkeys(NAMES, 0) for _ in range(2)] for _ in range(2))

    def mean(pair):
        return {name: (6 * pair[0][name] + 5 * pair[1][name]) / 11 for name in NAMES}

    for step in range(6):
        shares = slice(11 * step, 11 * step + 6), slice(11 * step + 6, 11 * step + 11)
        own = [gradients_of(weights, inputs[at], labels[at]) for weights, at in zip(replicas, shares, strict=True)]
        if mode.startswith("sparse"):
            own = [sparsified(*pair, cluster) for pair in zip(own, residuals, strict=True)]
        used = own if mode == "partial_update" else [mean(own)] * 2
        for weights, velocity, gradients in zip(replicas, velocities, used, strict=True):
            for name in NAMES:
                velocity[name] = MOMENTUM * velocity[name] + gradients[name]
                weights[name] = weights[name] - RATE * velocity[name]
        name = NAMES[step % 4]
        replicas[0][name] = replicas[1][name] = mean(replicas)[name]
    return mean(replicas)


@pytest.mark.parametrize("name", BY_HAND)
def test_mode_follows_its_rule(folder, one, two, name):
    expected = trained_by_hand(folder, last_tensors(one["start"].run), BY_HAND[name])
    assert_close(two["by hand", name].run, expected, 2e-4 if name == "half" else 2e-6)
    if name not in ("plain", "half"):
        assert (
            np.abs(expected["hidden.weight"] - last_tensors(two["by hand", "plain"].run)["hidden.weight"]).max() > 1e-4
        )


def test_half_on_three_workers(two, three):
    assert_close(three["half"].run, {name: last_tensors(two["by hand", "plain"].run)[name] for name in NAMES}, 2e-4)


def test_half_carries_gradients_far_beyond_float16(one, two):
    start, plain = last_tensors(one["start"].run), last_tensors(two["huge", "plain"].run)
    assert np.abs(plain["hidden.weight"] - start["hidden.weight"]).max() / 1e-8 > 100 * 65504
    assert_close(two["huge", "half"].run, plain, 5e-4)


def test_float16_training_works_or_is_refused(one, two):
    expected = {name: last_tensors(one["float16"].run)[name] for name in NAMES}
    for mode in ("plain", "half"):
        assert_close(two["float16", mode].run, expected, 5e-3)
    assert "rank/1/updater/loss_scale" in last_tensors(two["float16", "partial_update"].run)
    for mode in ("sparse_topk", "sparse_threshold"):
        assert f"{mode} cannot be used with float16" in two["float16", mode]


def test_bytes_sent(two):
    sent = {name: two["bytes", name].scaling.bytes_sent_per_step for name in ("plain", "half", "sparse_topk")}
    assert 0.5 <= sent["half"] / sent["plain"] <= 0.51
    assert 0.02 <= sent["sparse_topk"] / sent["plain"] < 0.05


def test_one_worker_a_machine_downloads(three):
    assert three["download"] == [True, False, False]


def test_all_workers_stop_when_the_loss_diverges(folder, three):
    assert "The loss is not finite at step" in three["diverging"]
    assert not (folder / "diverging" / "last.safetensors").exists()


def test_batch_smaller_than_the_workers_is_refused(two):
    assert "A batch of 1 cannot be shared by 2 workers" in two["tiny batch"]
