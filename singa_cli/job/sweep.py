"""The `sweep` block: which keys `singa sweep` varies, and over what."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from singa.engine.errors import suggest
from singa.engine.parts import Positive, Spec
from singa_cli.job.nodes import Entries, Entry

MOST_TRIALS = 10_000
_Values = Annotated[list[Any], Field(min_length=1, max_length=1000)]


class Dimension(Spec):
    """One key's values. A plain list is a `choice`."""

    log: tuple[Positive, Positive] | None = None
    """From one number to another, evenly over their logarithms."""
    range: tuple[float, float] | None = None
    """From one number to another. A key that takes whole numbers gets those."""
    choice: _Values | None = None
    """Any of these."""
    grid: _Values | None = None
    """Each of these in turn, with each of every other grid's."""

    @property
    def ends(self) -> tuple[float, float] | None:
        return self.log or self.range

    @property
    def values(self) -> list[Any]:
        """All of them, or the ends."""
        return self.choice or self.grid or list(self.ends or ())

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(way is not None for _, way in self) != 1:
            raise ValueError("Give one of `log`, `range`, `choice` and `grid`.")
        if self.ends and self.ends[0] >= self.ends[1]:
            raise ValueError("Give the lower end first, and a higher one second.")
        return self


def _listed(value: Any) -> Any:
    if isinstance(value, Mapping | Dimension):
        return value
    return {"choice": value if isinstance(value, list) else [value]}


class SweepSpec(Spec):
    trials: Annotated[int, Field(ge=1, le=MOST_TRIALS)] | None = None
    """The default is each point of a space that has only grids; else 20, or as many as `minutes` allow."""
    minutes: Positive | None = None
    """No trial starts later than this after the command did."""
    prune: bool | None = None
    """Stop a trial that is behind most others. The default is to do so unless the space has only grids."""
    space: dict[str, Annotated[Dimension, BeforeValidator(_listed)]] = {}
    """By dotted key. The default varies the rate, the weight decay, the batch size and a model's dropout."""


def with_dotted_space(job: Entries) -> Entries:
    """The space may also nest its keys, as the job itself does."""
    sweep = job.entries["sweep"].value if "sweep" in job.entries else None
    if not isinstance(sweep, Entries) or "space" not in sweep.entries:
        return job
    place, space = sweep.entries["space"]
    if not isinstance(space, Entries):
        return job
    sweep = replace(sweep, entries=sweep.entries | {"space": Entry(place, Entries(space.place, dict(_dotted(space))))})
    return replace(job, entries=job.entries | {"sweep": Entry(job.entries["sweep"].place, sweep)})


def _dotted(block: Entries, prefix: str = "") -> Iterator[tuple[str, Entry]]:
    for name, entry in block.entries.items():
        inner, ways = entry.value, Dimension.model_fields
        if (
            isinstance(inner, Entries)
            and inner.entries
            and not any(key in ways or suggest(key, ways) for key in inner.entries)
        ):
            yield from _dotted(inner, f"{prefix}{name}.")
        else:
            yield prefix + name, entry
