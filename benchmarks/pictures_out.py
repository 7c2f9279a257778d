"""Trains the shipped GANs, RBM and auto-encoder on MNIST, and measures what they make.

    python benchmarks/pictures_out.py FOLDER [gan|lsgan|rbm|autoencoder ...]

It needs scikit-learn. FOLDER takes the runs.
"""

import os
import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from singa.datasets.sources.builtin.cache import load
from singa.datasets.sources.builtin.catalogue import SETS
from singa_cli import api


def gan(name: str) -> str:
    """How a trained mnist-cnn sees 1,000 samples."""
    judge, result = api.train("mnist-cnn").run, api.train(f"mnist-{name}")
    np.savez("made.npz", x=np.array([one.picture for one in api.generate(result.run, count=1000, seed=0)])[..., 0])
    scores = np.array([list((one.scores or {}).values()) for one in api.predict(judge, "made.npz")])
    rarest = np.bincount(scores.argmax(axis=1), minlength=10).min() / len(scores)
    return f"{result.seconds:.0f} s, rarest digit {rarest:.1%}, mean top score {scores.max(axis=1).mean():.3f}"


def main(folder: str, *names: str) -> None:
    Path(folder).mkdir(exist_ok=True)
    os.chdir(folder)
    sets = load(SETS["mnist"], None)
    (train, labels, _), (test, test_labels, _) = sets["train"], sets["test"]
    np.savez("train.npz", x=train[..., 0])
    np.savez("no-zeros.npz", x=train[labels != 0, ..., 0])
    for name in names or ("gan", "lsgan", "rbm", "autoencoder"):
        if name.endswith("gan"):
            print(name, gan(name), flush=True)
        elif name == "rbm":
            result = api.train("mnist-rbm")
            seen, new = (
                np.array([one.embedding for one in api.predict(result.run, rows, embed=True)], np.float32)
                for rows in ("train.npz", "mnist")
            )
            accuracy = LogisticRegression(max_iter=100).fit(seen, labels).score(new, test_labels)
            print(f"rbm {result.seconds:.0f} s, a linear classifier on its hidden units {accuracy:.1%}", flush=True)
        else:
            result = api.train("mnist-autoencoder", ["data.source=no-zeros.npz"], out="no-zeros")
            auc = roc_auc_score(test_labels == 0, [one.value for one in api.predict(result.run, "mnist")])
            print(f"autoencoder {result.seconds:.0f} s, AUC for the unseen zeros among {len(test):,} digits {auc:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
