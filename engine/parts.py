"""Declarations: typed settings, and the families of parts that a job can name.

A family is a subclass of `Part` with `kind=`. A member is a subclass of the family with `type=`:

    class Schedule(Part, kind="schedule"): ...
    class Cosine(Schedule, type="cosine"): ...

A field annotated with the family accepts a member's bare name, or a mapping with `type`. The class docstring
and the strings under its fields are the part's documentation.
"""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidatorFunctionWrapHandler, model_validator

from singa.engine.errors import UserError, suggest

Count = Annotated[int, Field(ge=1, lt=2**31)]
Whole = Annotated[int, Field(ge=0, lt=2**31)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
BelowOne = Annotated[float, Field(ge=0, lt=1)]


class PathLike:
    """Marks text that names a file, unless it is a built-in name or starts with `hf:`.

    The job loader makes such a path absolute, from the folder of the file that gave it.
    """


Location = Annotated[str, PathLike, Field(min_length=1)]

FAMILIES: dict[str, type["Part"]] = {}
"""Every family that has been imported, by kind."""


class Spec(BaseModel):
    """A block of a job. Unknown keys are errors."""

    # Validators are built on first use, which keeps start-up short.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Part(Spec):
    """Something that a job picks by name."""

    kind: ClassVar[str]
    members: ClassVar[dict[str, Any]]
    type_name: ClassVar[str] = ""
    default_type: ClassVar[str | None] = None
    """The member that a mapping without `type` stands for."""

    def __init_subclass__(cls, kind: str | None = None, type: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if kind is not None:
            cls.kind, cls.members = kind, {}
            FAMILIES[kind] = cls
        if type is not None:
            if _loose(type) in map(_loose, cls.members):
                raise UserError(f"There is already a {cls.kind} called '{type}'. Give yours another name.")
            cls.type_name = type
            cls.members[type] = cls

    @classmethod
    def member(cls, name: str) -> type[Self]:
        """The member called `name`, whatever its letter case, hyphens and underscores."""
        for known, member in cls.members.items():
            if _loose(known) == _loose(name):
                return member  # type: ignore[no-any-return]
        advice = suggest(name, cls.members) or f" `singa list {cls.kind}` shows them all."
        raise ValueError(f"There is no {cls.kind} called '{name}'.{advice}")

    @model_validator(mode="wrap")
    @classmethod
    def _choose_member(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        if cls.type_name or isinstance(value, Part):
            return handler(value)
        settings = dict(value) if isinstance(value, Mapping) else {"type": value}
        name = settings.pop("type", cls.default_type)
        if not isinstance(name, str):
            raise ValueError(f"Give the {cls.kind} as a name, or as a mapping with `type`.")
        return cls.member(name).model_validate(settings)


def _loose(name: str) -> str:
    return name.strip().lower().replace("_", "").replace("-", "")


def describe(value: object) -> Any:
    """A spec as plain data that validates back to an equal spec. Keys that hold `None` are left out."""
    if isinstance(value, Spec):
        head = {"type": value.type_name} if isinstance(value, Part) else {}
        return head | {key: describe(item) for key, item in value if item is not None}
    if isinstance(value, Mapping):
        return {key: describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    return value
