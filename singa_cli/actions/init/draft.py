"""A job in the making: what was found in the data, what was chosen, and the commented YAML."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from textwrap import indent

import numpy as np

from singa.datasets.sources.base import Survey
from singa.datasets.spec import DataSpec
from singa.datasets.targets import Target
from singa.engine.errors import UserError
from singa.engine.text import counted, quoted
from singa_cli.job.writer import dump

_UNEQUAL = 3


@dataclass
class Draft:
    samples: int
    targets: Sequence[Target]
    notes: list[str] = field(default_factory=list)
    """Sentences for the user, which also head the file."""
    data: list[str] = field(default_factory=list)
    """The lines of the `data` block, after the source."""
    blocks: list[str] = field(default_factory=list)

    has_columns: bool = False
    class_sizes: Sequence[int] | None = None
    has_unequal_classes: bool = False

    @classmethod
    def of(cls, survey: Survey) -> "Draft":
        draft, sizes, targets = (
            cls(survey.samples, survey.targets, has_columns=bool(survey.columns)),
            survey.class_sizes,
            survey.targets,
        )
        # Whole numbers name classes that no sample may have.
        if sizes is not None and np.count_nonzero(sizes) < 2:
            name = quoted(targets[0].outputs[sizes.argmax()])
            raise UserError(f"Every {survey.noun} has the class {name}, so there is nothing to tell apart.")
        aims = (f"{quoted(target.name)} " * (len(targets) > 1) + target.summary() for target in targets)
        draft.notes.append(f"{counted(survey.samples, survey.noun)}, {'; '.join(aims)}.")
        if sizes is not None and len(targets) == 1:
            draft._mind_unequal_classes(sizes.tolist())
        return draft

    def _mind_unequal_classes(self, sizes: list[int]) -> None:
        least, most = min(filter(None, sizes)), max(sizes)
        self.class_sizes, self.has_unequal_classes = sizes, most >= _UNEQUAL * least
        if self.has_unequal_classes:
            self.notes.append(f"The classes have from {least:,} to {most:,} samples, so F1 is reported too.")
            self.data.append("# balance: true  # would draw every class equally often")
            self.blocks.append("metrics: [accuracy, f1]")

    def set(self, key: str, value: object, comment: str = "") -> None:
        """Adds a key to `data`. The value may be users' text."""
        self.data.append(_line(key, value) + (f"  # {comment}" if comment else ""))

    def keep_settings(self, spec: DataSpec) -> None:
        """Adds what the user has said about the source."""
        for key, value in spec.model_dump(exclude_defaults=True, exclude={"source"}).items():
            self.set(key, value)

    def set_net(self, model: str, rest: str) -> None:
        """`rest` goes on from inside the `net` block."""
        self.blocks.insert(0, f"net:\n  {_line('model', model)}\n{rest}")

    def set_batch_size(self, usual: int) -> int:
        """Little data gets a smaller batch, so that an epoch still has several steps."""
        size = min(usual, max(self.samples // 5, min(2, self.samples)))
        self.set("batch_size", size)
        return size

    def text(self, source: str) -> str:
        head = "".join(f"# {note}\n" for note in self.notes)
        data = indent("\n".join([_line("source", source), *self.data]), "  ")
        return f"{head}\ndata:\n{data}\n\n" + "\n\n".join(block.strip() for block in self.blocks) + "\n"


def _line(key: str, value: object) -> str:
    return dump({key: value}).rstrip("\n")


def clamp(value: float, least: int, most: int) -> int:
    return min(max(round(value), least), most)
