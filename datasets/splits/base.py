"""The family of split rules, and what they share: telling copies from samples that are equal by nature."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import ConfigDict, Field

from singa.datasets.examples import CellColumns, Examples, InputColumn
from singa.datasets.keys import combined, scrambled
from singa.engine.arrays import Array
from singa.engine.parts import Part, Whole

TRAIN, VALIDATION, TEST, UNUSED = range(4)
REMEMBERED_SAMPLES = 32
_COMMON_REPEATS, _COMMON_DISAGREEMENT, _MANY_ALIKE = 0.25, 0.1, 10
_NO_CHANCE = 50
"""With so many possible samples for each that there is, equal ones are copies, whatever their targets."""


class Shares(NamedTuple):
    """How much of the training data to hold out."""

    validation: float
    test: float


class Division(NamedTuple):
    splits: Array
    """`TRAIN`, `VALIDATION`, `TEST` or `UNUSED` for each sample."""
    clusters: Array | None = None
    """Equal for samples that are not independent of each other."""


class SplitRule(Part, kind="split_rule"):
    """It is settled before the first step, and travels in the snapshot."""

    # A later release may add keys without a new snapshot format.
    model_config = ConfigDict(extra="ignore")
    is_named_in_jobs = False
    is_format_1: ClassVar[bool] = False
    """Those runs had no test share, read no table's split column, and kept samples that two splits share."""

    columns: dict[str, str] = {}
    """The table columns that make a sample's content, with their roles."""
    copies: Whole | None = None
    """`None` if equal inputs are copies. Otherwise they are equal by nature, and a copy has an equal target too: any
    that has, with 0; or else each run of so many."""
    learned: list[Annotated[int, Field(ge=0, lt=2**53)]] = []
    """Marks of a few samples that the weights have learned from, by which the same data is known again."""

    def divide(self, examples: Examples, shares: Shares) -> Division:
        raise NotImplementedError

    @property
    def column_names(self) -> list[str]:
        """All that it reads of a table."""
        return list(self.columns)

    def _inputs(self, examples: Examples) -> list[InputColumn]:
        """A column that the rule does not know plays no part."""
        inputs = [replace(one, roles=self.columns) if isinstance(one, CellColumns) else one for one in examples.inputs]
        return [one for one in inputs if self.columns or not isinstance(one, CellColumns)] or inputs

    def first_keys(self, examples: Examples) -> Array:
        """Of the first input, since a photo is given away whatever stands beside it."""
        return self._inputs(examples)[0].keys()

    def content_keys(self, examples: Examples) -> Array:
        """Equal for the samples that must stay together."""
        if self.copies is None:
            return self.first_keys(examples)
        whole = self._whole_keys(examples)
        return combined(whole, _occurrences(whole) // self.copies) if self.copies else whole

    def _whole_keys(self, examples: Examples) -> Array:
        return combined(*(one.keys() for one in self._inputs(examples)), *(one.keys() for one in examples.targets))

    def marks(self, examples: Examples) -> Array:
        return np.asarray(scrambled(self.first_keys(examples), 3) >> np.uint64(16))

    def knows(self, examples: Examples) -> bool:
        """Whether the weights have learned from some of these. A small overlap may go unseen."""
        return bool(self.learned) and bool(np.isin(np.array(self.learned, np.uint64), self.marks(examples)).any())

    @staticmethod
    def content_fields(examples: Examples) -> dict[str, Any]:
        """`columns` and `copies` for new data."""
        last = examples.inputs[-1]
        rule = SplitRule.model_construct(columns=last.usable if isinstance(last, CellColumns) else {})
        return {"columns": rule.columns, "copies": rule._copies(examples)}

    def _copies(self, examples: Examples) -> int | None:
        """Equal inputs are no copies if their targets often differ, or if there are few to choose from."""
        first = self.first_keys(examples)
        _, groups, sizes = np.unique(first, return_inverse=True, return_counts=True)
        if sizes[sizes > 1].sum() < _COMMON_REPEATS * len(first):
            return None
        if (variety := self._inputs(examples)[0].variety()) > _NO_CHANCE * len(sizes) and sizes.max() < len(first) / 20:
            return None
        targets = combined(*(one.keys() for one in examples.targets))
        answers = np.bincount(groups[np.unique(combined(first, targets), return_index=True)[1]])
        are_few = len(first) >= _MANY_ALIKE * len(sizes) and variety <= len(first)
        if not are_few and (answers[sizes > 1] > 1).mean() < _COMMON_DISAGREEMENT:
            return None
        repeats = np.unique(self._whole_keys(examples), return_counts=True)[1]
        if len(first) < _MANY_ALIKE * len(np.unique(targets)):
            return 0  # Equal amounts do not come by chance.
        return 1 if are_few and len(repeats) < _MANY_ALIKE**2 else int(np.gcd.reduce(repeats))


def _occurrences(keys: Array) -> Array:
    """How many equal keys come before each."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts
