"""Whether the printed test figure is what a user gets on new data.

It draws small tables from a large one, trains the job of `singa init` on each, and compares the test figure and its
interval with the same net's figure on all the rows that were not drawn.

    python benchmarks/honest_figures.py TABLE.csv TARGET [--draws 200] [--rows 300]
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np

from singa.datasets.spec import DataSpec
from singa_cli import api
from singa_cli.actions.init import draft_for

QUIET = ["log.report=false", "log.tensorboard=false", "snapshot.every_epochs=1000"]


def one_draw(
    folder: Path, header: str, drawn: np.ndarray, rest: np.ndarray, target: str
) -> dict[str, tuple[float, ...]]:
    """For each metric: the printed figure, its interval, and the true figure."""
    for name, rows in (("drawn.csv", drawn), ("rest.csv", rest)):
        (folder / name).write_text("\n".join([header, *rows]))
    draft = draft_for(DataSpec(source=str(folder / "drawn.csv"), target=target))
    (folder / "job.yaml").write_text(draft.text("drawn.csv"))
    result = api.train(folder / "job.yaml", QUIET, out=folder / "run")
    true = api.evaluate(result.run, folder / "rest.csv").metrics
    return {
        label: (figure, *result.test_intervals[label], true[label]) for label, figure in result.test_metrics.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path)
    parser.add_argument("target")
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--rows", type=int, default=300)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    header, *lines = arguments.table.read_text().splitlines()
    draws = []
    for seed in range(arguments.draws):
        rows = np.random.default_rng(seed).permutation(np.array(lines, object))
        with tempfile.TemporaryDirectory() as folder:
            draws.append(
                one_draw(Path(folder), header, rows[: arguments.rows], rows[arguments.rows :], arguments.target)
            )
    for label in (label for label in draws[0] if all(label in draw for draw in draws)):
        printed, low, high, true = np.array([draw[label] for draw in draws]).T
        error = (printed - true).std(ddof=1) / len(draws) ** 0.5
        print(
            f"{label}: printed {printed.mean():.4g}, true {true.mean():.4g}, difference {(printed - true).mean():+.3g} "
            f"± {error:.2g}; covered {((low <= true) & (true <= high)).mean():.1%}"
        )


if __name__ == "__main__":
    main()
