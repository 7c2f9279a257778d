"""A frozen start's features are computed once for each picture, and change no result."""

import shutil
from pathlib import Path

import pytest
import yaml
from PIL import Image

from singa_cli.store.feature_cache import FeatureCache
from singa_cli.training import features
from support.compare import assert_close
from support.photos import write_photos
from support.training import assert_same_bits, last_tensors

LAYERS = [
    {"type": "conv", "name": "conv", "filters": 32, "kernel": 5},
    {"type": "batch_norm", "name": "norm"},
    *("relu", "global_avg_pool", {"type": "dense", "name": "head"}),
]


@pytest.fixture(autouse=True)
def computed(singa, monkeypatch, tmp_path):
    """The number of pictures in each batch whose features were computed."""
    monkeypatch.setenv("SINGA_HOME", str(tmp_path / "home"))
    write_photos(count=20)
    data = {"source": "photos", "image_size": 24, "batch_size": 8}
    job = {"data": data, "net": {"layers": LAYERS}, "train": {"steps": 0}, "log": {"report": False}}
    Path("job.yaml").write_text(yaml.safe_dump(job))
    singa("train", "job.yaml", "--out", "start")
    singa("export", "start", "start.safetensors")
    job["net"] |= {"weights": "start.safetensors", "freeze": ["conv", "norm"]}
    Path("job.yaml").write_text(yaml.safe_dump(job | {"train": {"epochs": 3}, "updater": {"learning_rate": 0.5}}))
    counts, write = [], FeatureCache.write
    monkeypatch.setattr(FeatureCache, "write", lambda *given: (counts.append(len(given[1])), write(*given)))
    return counts


def test_the_result_is_that_of_the_whole_net(singa, computed, monkeypatch):
    cached = singa("train", "job.yaml", "--out", "cached")
    assert sum(computed) == 40
    monkeypatch.setattr(features, "LEAST_FLOPS", 10**18)
    plain = singa("train", "job.yaml", "--out", "plain")
    assert cached["test_metrics"] == pytest.approx(plain["test_metrics"], rel=1e-4) and sum(computed) == 40
    for name, array in last_tensors(Path("plain")).items():
        assert_close(last_tensors(Path("cached"))[name], array, 1e-5, name)


def test_only_new_content_or_other_weights_are_computed_again(singa, computed):
    singa("train", "job.yaml", "--out", "first")
    computed.clear()
    shutil.copytree("photos", "moved")
    Image.new("RGB", (30, 30), "teal").save("moved/red/000.png")
    singa("train", "job.yaml", "data.source=moved", "seed=4", "updater.learning_rate=0.1", "--out", "second")
    singa("eval", "second", "--split", "train")
    assert computed == [1]
    singa("train", "job.yaml", "data.normalize=none", "--out", "third")
    assert sum(computed) == 41


@pytest.mark.parametrize(
    "change", ["data.augment=[flip]", "net.freeze=[conv, norm.weight, norm.bias]", "evaluation.flip=true"]
)
def test_features_that_vary_are_not_cached(singa, computed, change):
    singa("train", "job.yaml", change)
    assert not computed


def test_resuming_is_exact_even_if_the_cache_was_damaged(singa):
    singa("train", "job.yaml", "--out", "whole")
    singa("train", "job.yaml", "train.epochs=1", "--out", "parts")
    (cache,) = Path("home/features").iterdir()
    cache.write_bytes(b"?" * 9000)
    singa("train", "job.yaml", "--out", "parts")
    assert_same_bits(last_tensors(Path("parts")), last_tensors(Path("whole")))


def test_the_report_shows_doubtful_labels_unasked(singa):
    Path("photos/red/007.png").rename("photos/blue/stray.png")
    singa("train", "job.yaml", "log.report=true", "train.epochs=30", "--out", "run")
    assert "stray.png" in Path("run/report.html").read_text().partition("Doubtful labels")[2].partition("</figure>")[0]
