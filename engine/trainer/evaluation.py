"""Judging a net's outputs against the right answers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from singa.engine.arrays import Array
from singa.engine.devices.executable import Executable, Plan
from singa.engine.devices.reference import ReferenceDevice
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.ops.elementwise import assign
from singa.engine.losses import Loss
from singa.engine.metrics import Outcomes, Tally, class_scores
from singa.engine.trainer.step import Lesson

ELEMENTS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Evaluation:
    """The net's outputs for every sample of a split."""

    lesson: Lesson
    outputs: Array
    targets: Array
    """As the split holds them: class places, or rows in the user's units."""

    @cached_property
    def _parts(self) -> list[slice]:
        length = max(1, ELEMENTS_AT_ONCE // self.outputs.shape[1])
        return [slice(start, start + length) for start in range(0, len(self.outputs), length)]

    def _outcomes(self, part: slice) -> Outcomes:
        data = self.lesson.data
        return Outcomes(self.outputs[part], data.dense_targets(self.targets[part]), data)

    @cached_property
    def losses(self) -> Array:
        """Each sample's."""
        loss, data = self.lesson.loss, self.lesson.data
        total = np.sum([self._outcomes(part).targets.sum(axis=0) for part in self._parts], axis=0)
        return np.concatenate(
            [
                _sample_losses(loss, some.outputs, loss.prepare(some.targets, total / len(self.outputs), data))
                for some in map(self._outcomes, self._parts)
            ]
        )

    @cached_property
    def metrics(self) -> dict[str, float]:
        metrics = self.lesson.metrics
        tallies = (Tally.of(metrics, self._outcomes(part), self.losses[part]) for part in self._parts)
        return sum(tallies, Tally()).values(metrics)

    def per_class(self) -> dict[str, dict[str, float]]:
        """Precision, recall, F1 and the number of samples, by class name."""
        counts = np.sum([self._outcomes(part).class_counts() for part in self._parts], axis=0)
        columns = class_scores(counts) | {"support": counts[2]}
        return {
            name: {key: column[place].item() for key, column in columns.items()}
            for place, name in enumerate(self.lesson.data.outputs)
        }

    def true_classes(self) -> Array:
        return self.targets if self.targets.ndim == 1 else self.targets.argmax(axis=1)

    def confusion(self) -> Array:
        """Rows are true classes, and columns predicted ones."""
        count = self.outputs.shape[1]
        cells = self.true_classes().astype(np.int64) * count + self.outputs.argmax(axis=1)
        return np.bincount(cells, minlength=count * count).reshape(count, count)


def _sample_losses(loss: Loss, outputs: Array, targets: Array) -> Array:
    """On the host, because test-time augmentation averages the outputs there first."""
    graph = Graph()
    given = {Value(outputs.shape, persistent=True): array for array in (outputs, targets)}
    terms = loss.terms(graph, *given)
    result = assign(graph, terms.stored("losses"), lambda x: x, terms)
    executable = Executable(Plan(ReferenceDevice(double=True), {"loss": graph}))
    for value, array in given.items():
        executable.write(value, array)
    executable.replay("loss")
    losses: Array = executable.read(result).sum(axis=1)
    return losses
