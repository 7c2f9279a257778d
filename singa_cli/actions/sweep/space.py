"""A sweep's space: the default one, its checks, and a trial's draw from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from singa.datasets.preprocessing import Preprocessing
from singa.engine.errors import Checks, UserError
from singa_cli.job.loader import LoadedJob
from singa_cli.job.mistakes import Mistake
from singa_cli.job.nodes import find
from singa_cli.job.spec import Job
from singa_cli.job.sweep import Dimension
from singa_cli.job.writer import one_line

Settings = dict[str, Any]

NOT_ALIKE = "Trials that differ in this are not measured alike. Train each value, and use `singa compare --data`."
_FIXED = (
    *("sweep", "metrics", "snapshot.best_metric", "data.source", "data.target", "data.task", "data.classes"),
    *(
        "data.validation",
        "data.test",
        "data.split_by",
        "data.split_seed",
        "data.fold",
        "data.tokenizer",
        "data.horizon",
    ),
)
"""They change what is measured, or on which samples."""


def default_space(job: Job, batch_size: int, samples: int) -> tuple[dict[str, Dimension], Settings]:
    """With the job's own values, which lie in it. A rate is often far too low, as that shows less than the reverse."""
    updater, passes = job.updater, job.updater.accumulate or 1
    usual = type(updater).model_fields["learning_rate"].default
    rate = updater.learning_rate or usual
    ends = min(rate / 10, usual / 10), min(max(300 * rate, 30 * usual), max(1, 10 * rate))
    decays = (1e-3, 1e-2, 1e-1) if updater.decouples_decay else (1e-5, 1e-4, 1e-3)
    sizes = [size for size in (batch_size // 2, 2 * batch_size) if 2 <= size <= samples // passes]
    own = {"updater.weight_decay": updater.weight_decay, "data.batch_size": batch_size}
    others: dict[str, Any] = {"updater.weight_decay": decays, "data.batch_size": sizes}
    if isinstance(dropout := getattr(job.net.model, "dropout", None), float):
        own["net.model.dropout"], others["net.model.dropout"] = dropout, (0, 0.1, 0.3)
    space = {key: Dimension(choice=sorted({value, *others[key]})) for key, value in own.items()}
    return {"updater.learning_rate": Dimension(log=ends), **space}, {"updater.learning_rate": rate, **own}


@dataclass(frozen=True)
class Space:
    dimensions: dict[str, Dimension]
    whole: frozenset[str]
    """The keys whose ranges are of whole numbers."""
    first: Settings
    """What the first trial has, where that is settled."""

    @property
    def grid_size(self) -> int:
        return math.prod(len(one.grid) for one in self.dimensions.values() if one.grid)

    @property
    def is_grid(self) -> bool:
        return all(one.grid for one in self.dimensions.values())

    def first_params(self) -> dict[str, Any]:
        return {
            key: value if self.dimensions[key].ends else self.dimensions[key].values.index(value)
            for key, value in self.first.items()
        }

    def draw(self, trial: Any) -> Settings:
        """Optuna sees a choice as its place, since a value may be a list or a mapping."""
        settings, point = Settings(), trial.number
        for key, one in reversed(self.dimensions.items()):
            if one.grid:
                point, place = divmod(point, len(one.grid))
                settings[key] = one.grid[place]
            elif one.choice:
                settings[key] = one.choice[trial.suggest_categorical(key, range(len(one.choice)))]
            elif key in self.whole:
                settings[key] = trial.suggest_int(key, *map(int, one.values), log=bool(one.log))
            else:
                low, high = one.values
                digits = 3 + max(0, int(math.log10(max(abs(low), abs(high)) / (high - low)) + 0.7))
                drawn = trial.suggest_float(key, low, high, log=bool(one.log))
                settings[key] = (
                    drawn if drawn == self.first.get(key) else min(high, max(low, float(f"{drawn:.{digits}g}")))
                )
        return dict(reversed(settings.items()))


def require_ranking(data: Preprocessing) -> None:
    if not data.targets[0].has_answers:
        raise UserError("No figure says how good a GAN's samples are, so its trials cannot be ranked.", ("sweep",))


def checked_space(
    loaded: LoadedJob, dimensions: dict[str, Dimension], label: str, check: Callable[[LoadedJob], object]
) -> Space:
    """Each listed value and each end is tried alone, or else beside the others' first. `label` ranks the trials."""
    checks, firsts = Checks(), {key: one.values[0] for key, one in dimensions.items()}
    fixed = (*_FIXED, *("loss", "objectives", "data.normalize") * label.endswith("loss"))

    def problem(settings: Settings, tried: Callable[[LoadedJob], object] = check) -> str | None:
        try:
            tried(loaded.with_settings(settings))
        except UserError as error:
            first = error.errors[0]
            return first.message if isinstance(first, Mistake) else str(first)
        return None

    def refuse(key: str, message: str) -> None:
        checks.keep(Mistake(find(loaded.written, ("sweep", "space", key)), ("sweep", "space", key), message))

    for key, one in dimensions.items():
        if any(f"{key}.".startswith(f"{name}.") or name.startswith(f"{key}.") for name in fixed):
            refuse(key, NOT_ALIKE)
            continue
        for value in one.values:
            if (message := problem({key: value})) and problem(firsts | {key: value}):
                refuse(key, message if message == NOT_ALIKE else f"The job refuses {one_line(value)}. {message}")
                break
    checks.raise_any()
    whole = [
        key
        for key, one in dimensions.items()
        if one.ends and all(problem(given | {key: one.ends[0] + 0.01}, id) for given in ({}, firsts))
    ]
    return Space(dimensions, frozenset(key for key in whole if dimensions[key].values[0] % 1 == 0), {})
