"""What a step minimises, and which weights move to that end."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from singa.engine.errors import UserError, suggest
from singa.engine.graph.core import Value
from singa.engine.parts import Part, Positive
from singa.engine.updater.base import Optimizer


class Objective(Part, kind="objective"):
    """A loss, the tensors that it moves, and their updater. All of a job's objectives take their step at once."""

    default_type = "supervised"

    moves: Annotated[list[str], Field(min_length=1)] = ["*"]
    """Patterns for layers or tensors. Each tensor belongs to the first objective that matches it."""
    updater: Optimizer | None = None
    """Replaces the job's for those tensors."""

    @model_validator(mode="after")
    def _keys_in_their_place(self) -> Self:
        for key in ("accumulate", "ema"):
            if getattr(self.updater, key, None) is not None:
                raise ValueError(f"An objective's updater takes no `{key}`. Put it under the job's `updater`.")
        return self

    def loss(self, losses: Mapping[str, Value]) -> Value:
        """One number, from each target's loss by its name."""
        raise NotImplementedError


class Supervised(Objective, type="supervised"):
    """The weighted sum of the targets' losses."""

    weights: Annotated[dict[str, Positive], Field(min_length=1)] | None = None
    """By the targets' names. One that is left out does not count. The default is 1 for each."""

    def loss(self, losses: Mapping[str, Value]) -> Value:
        weights = self.weights or dict.fromkeys(losses, 1)
        for name in weights.keys() - losses.keys():
            advice = suggest(name, losses) or f" The targets are {', '.join(losses)}."
            raise UserError(f"There is no target '{name}'.{advice}", ("weights", name))
        first, *others = (losses[name] if weight == 1 else losses[name] * weight for name, weight in weights.items())
        return sum(others, first)
