"""The job of `singa init` against untuned boosted trees and a linear model, on every fifth row of some tables.

    python benchmarks/tables.py FOLDER [NAME ...]

It needs pandas, scikit-learn and catboost. The error is RMSE, 1 − AUC for two classes, or else the error rate. Each
gets 0.01 more, and is divided by that of the better of HistGradientBoosting and the linear model.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

TABLES = {
    "adult": ("income", "classification", []),
    "bank": ("y", "classification", ["duration"]),
    "telco-churn": ("Churn", "classification", []),
    "letter": ("letter", "classification", []),
    "titanic": ("survived", "classification", ["boat", "body"]),
    "california": ("median_house_value", "regression", []),
    "wine-white": ("quality", "regression", []),
    "abalone": ("rings", "regression", []),
}
MOST_CATEGORIES = 255


def error(true: Any, said: Any, classes: Any) -> float:
    if classes is None:
        return float(np.sqrt(np.mean((true - said) ** 2)))
    if len(classes) == 2:
        return float(1 - roc_auc_score(true == classes[1], said[:, 1]))
    return float(np.mean(np.array(classes)[said.argmax(axis=1)] != true))


def peers(table: Any, true: Any, is_test: Any, has_classes: bool) -> tuple[float, float]:
    """The better of scikit-learn's two, and CatBoost."""
    texts = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    table = table.drop(columns=[name for name in texts if table[name].nunique() > MOST_CATEGORIES])
    texts = [name for name in texts if name in table]
    table[texts] = table[texts].fillna("").astype("category")
    flags = pd.get_dummies(table).astype(float)
    flags = ((flags - flags[~is_test].mean()) / flags[~is_test].std().replace(0, 1)).fillna(0)
    quiet = {"cat_features": texts, "verbose": False, "allow_writing_files": False}
    models = [
        ((HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor)(random_state=0), table),
        (LogisticRegression(max_iter=1000) if has_classes else Ridge(), flags),
        ((CatBoostClassifier if has_classes else CatBoostRegressor)(**quiet), table),
    ]
    errors = []
    for model, rows in models:
        model.fit(rows[~is_test], true[~is_test])
        said = (model.predict_proba if has_classes else model.predict)(rows[is_test])
        errors.append(error(true[is_test], said, model.classes_ if has_classes else None))
    return min(errors[:2]), errors[2]


def ours(table: Any, target: str, task: str, is_test: Any) -> tuple[float, float]:
    """The error, and the seconds of `init` and `train`."""
    with tempfile.TemporaryDirectory() as folder:

        def singa(*arguments: str) -> Any:
            command = [sys.executable, "-m", "singa_cli", *arguments, "--json"]
            return json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)

        table[~is_test].to_csv(f"{folder}/rows.csv", index=False)
        table[is_test].to_csv(f"{folder}/test.csv", index=False)
        started = time.perf_counter()
        singa("init", "rows.csv", "--target", target, "--task", task)
        singa("train", "rows.yaml", "data.test=none")
        seconds, answers = time.perf_counter() - started, singa("predict", "runs/rows", "test.csv")
    said = np.array([list(one["scores"].values()) if "scores" in one else one["value"] for one in answers])
    return error(table[target].to_numpy()[is_test], said, list(answers[0].get("scores", ())) or None), seconds


def main(folder: str, *names: str) -> None:
    ratios = []
    for name in names or TABLES:
        target, task, ignored = TABLES[name]
        table = pd.read_csv(Path(folder, f"{name}.csv"), sep=None, engine="python", skipinitialspace=True)
        table = table.drop(columns=ignored).dropna(subset=target)
        table[target] = table[target].astype(str if task == "classification" else float)
        is_test = np.arange(len(table)) % 5 == 4
        own, seconds = ours(table, target, task, is_test)
        plain, catboost = peers(table.drop(columns=target), table[target].to_numpy(), is_test, task == "classification")
        ratios.append((np.array([own, catboost]) + 0.01) / (plain + 0.01))
        print(f"{name:12} singa {ratios[-1][0]:.3f} in {seconds:.0f} s, CatBoost {ratios[-1][1]:.3f}", flush=True)
    print("geometric mean: singa {:.3f}, CatBoost {:.3f}".format(*np.exp(np.log(ratios).mean(axis=0))))


if __name__ == "__main__":
    main(*sys.argv[1:])
