"""Runs that several tests read, and none changes. Each lies beside its data."""

import numpy as np
import pytest

from support.results import DENSE, trained_run, write_photos, write_table


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def photo_run(tmp_path_factory):
    """It evaluates on the centre of each picture, with test-time augmentation that reaches past the edge."""
    folder = tmp_path_factory.mktemp("photos")
    write_photos(folder / "photos")
    augment = [{"type": "random_crop", "size": [10, 8]}, "flip"]
    data = {"source": "photos", "image_size": [13, 12], "validation": 0.25, "augment": augment}
    return trained_run(folder, data=data, evaluation={"flip": True, "shift": 3})


@pytest.fixture(scope="session")
def table_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    write_table(folder / "table.csv")
    return trained_run(folder, data={"source": "table.csv", "target": "price"}, net=DENSE, train={"epochs": 20})


def _rows_run(folder, task, targets_of, **data):
    samples = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)
    np.savez(folder / "data.npz", x=samples, y=targets_of(samples))
    return trained_run(
        folder, data={"task": task, **data}, net=DENSE, updater={"learning_rate": 0.3}, train={"epochs": 15}
    )


@pytest.fixture(scope="session")
def labels_run(tmp_path_factory):
    return _rows_run(tmp_path_factory.mktemp("labels"), "multi_label", lambda x: x > 0, classes=["a", "b", "c"])


@pytest.fixture(scope="session")
def values_run(tmp_path_factory):
    return _rows_run(tmp_path_factory.mktemp("values"), "regression", lambda x: x[:, :2] * [2, 30] + [5, -100])
