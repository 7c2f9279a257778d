"""`singa predict` from start to end."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from singa.datasets.builtin import Progress
from singa.datasets.dataset import open_inputs
from singa.engine.arrays import Array
from singa.engine.errors import RunError, UserError
from singa.engine.files import replacing
from singa.engine.preprocessing import Preprocessing
from singa.engine.trainer.predictor import scores
from singa_cli.outputs import prepare_output
from singa_cli.trained import Trained, split_outputs

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
# Where a spreadsheet could begin a formula. One that expects semicolons or tabs starts a new cell after those.
_FORMULA_START = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[ "]*[=+\-@＝＋－＠])|^(?=[\t\r])""")
_PLAIN_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?")


@dataclass(frozen=True, slots=True)
class Prediction:
    input: str
    """A file's path, or `FILE:ROW`."""
    label: str | list[str] | None = None
    """The likeliest class. With several labels a sample, all those above one half, the likeliest first."""
    scores: dict[str, float] | None = None
    """Probabilities by class name: all in the net's order, or the top ones, the likeliest first."""
    value: float | dict[str, float] | None = None
    """For regression, in the target's units. Several values are given by name."""


def predict(
    snapshot: Path,
    inputs: Sequence[str],
    top: int | None = None,
    device: str | None = None,
    progress: Progress | None = None,
    output: Path | None = None,
) -> list[Prediction]:
    """One prediction for each file, row or sample, in order. With `output` they are also written as a table."""
    if top is not None and top < 1:
        raise UserError(f"--top counts classes, so it must be at least 1, not {top}.")
    if output is not None and output.suffix.lower() not in _SEPARATORS:
        raise UserError(f"--output writes a table, so {output} must end in .csv or .tsv. For JSON, use --json.")
    trained = Trained.open(snapshot)
    data = trained.record.preprocessing
    if top is not None and data.task == "regression":
        raise UserError("--top picks among classes, but this net predicts values. Leave it out.")
    if output is not None:
        prepare_output(output, trained.own_files(inputs))

    split = open_inputs(inputs, trained.job.data, data, progress)
    outputs = split_outputs(trained.predictor(device, len(split)), split)
    if len(broken := np.flatnonzero(~np.isfinite(outputs).all(axis=1))):
        raise RunError(
            f"The net's output for {split.sample_name(int(broken[0]))} is not finite. "
            "Check that its values are in the units of the training data."
        )
    rows = enumerate(zip(outputs, scores(outputs, data), strict=True))
    predictions = [_prediction(split.sample_name(index), *pair, data, top) for index, pair in rows]
    if output is not None:
        _write_table(output, predictions, ranked=top is not None)
    return predictions


def _prediction(name: str, outputs: Array, figures: Array, data: Preprocessing, top: int | None) -> Prediction:
    names, numbers = data.outputs, figures.tolist()
    if data.task == "regression":
        return Prediction(name, value=numbers[0] if len(names) == 1 else dict(zip(names, numbers, strict=True)))
    # By the outputs, as the metrics decide: probabilities near 0 or 1 round to ties.
    order = np.argsort(-outputs, kind="stable").tolist()
    label = [names[place] for place in order if outputs[place] > 0] if data.task == "multi_label" else names[order[0]]
    shown = range(len(names)) if top is None else order[:top]
    return Prediction(name, label, {names[place]: numbers[place] for place in shown})


def _write_table(path: Path, predictions: Sequence[Prediction], ranked: bool) -> None:
    table = io.StringIO(newline="")
    writer = csv.writer(table, delimiter=_SEPARATORS[path.suffix.lower()])
    writer.writerow(map(_cell, _columns(predictions[0], ranked)))
    writer.writerows(map(_cell, _columns(prediction, ranked).values()) for prediction in predictions)
    text = table.getvalue()
    with replacing(path) as file:
        # Excel reads UTF-8 only after a byte order mark, which would trouble other programs for nothing in ASCII.
        file.write(text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace"))


def _columns(prediction: Prediction, ranked: bool) -> dict[str, str | float]:
    label, value = prediction.label, prediction.value
    columns: dict[str, str | float] = {"input": prediction.input}
    if isinstance(value, dict):
        columns |= {f"value_{name}": number for name, number in value.items()}
    elif value is not None:
        columns["value"] = value
    if label is not None:
        columns["label"] = label if isinstance(label, str) else ";".join(label)
    for rank, (name, score) in enumerate((prediction.scores or {}).items(), 1):
        columns |= {f"class_{rank}": name, f"score_{rank}": score} if ranked else {f"score_{name}": score}
    return columns


def _cell(content: str | float) -> str:
    """A leading apostrophe makes a spreadsheet show text that it would otherwise run."""
    if not isinstance(content, str):
        return f"{content:.9g}"
    return content if _PLAIN_NUMBER.fullmatch(content) else _FORMULA_START.sub("'", content)
