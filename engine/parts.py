"""Declarations: typed settings, and the families of parts that a job can name.

A family is a subclass of `Part` with `kind=`. A member is a subclass of the family with `type=`:

    class Schedule(Part, kind="schedule"): ...
    class Cosine(Schedule, type="cosine"): ...

A field annotated with the family accepts a member's bare name, or a mapping with `type`. The class docstring
and the strings under its fields are the part's documentation.
"""

import functools
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, ForwardRef, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidatorFunctionWrapHandler, model_validator

from singa.engine.errors import UserError, suggest

Count = Annotated[int, Field(ge=1, lt=2**31)]
Depth = Annotated[int, Field(ge=1, le=1000)]
Whole = Annotated[int, Field(ge=0, lt=2**31)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
BelowOne = Annotated[float, Field(ge=0, lt=1)]


class PathLike:
    """Marks text that names a file, unless it is a built-in name or starts with `hf:`.

    The job loader makes such a path absolute, from the folder of the file that gave it.
    """


def _not_empty(text: str) -> str:
    """pydantic's `min_length` would refuse a file name that is not valid Unicode."""
    if not text:
        raise ValueError("Give a path, not empty text.")
    return text


Location = Annotated[str, PathLike, AfterValidator(_not_empty)]

FAMILIES: dict[str, type["Part"]] = {}
"""Every family that has been imported, by kind."""


class Spec(BaseModel):
    """A block of a job. Unknown keys are errors."""

    # Validators are built on first use, which keeps start-up short. Defaults pass through them too, so that
    # a default of 0 and a 0.0 that was written out are described alike.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, validate_default=True)


class Part(Spec):
    """Something that a job or a snapshot picks by name."""

    kind: ClassVar[str]
    members: ClassVar[dict[str, Any]]
    type_name: ClassVar[str] = ""
    default_type: ClassVar[str | None] = None
    """The member that a mapping without `type` stands for."""
    is_named_in_jobs: ClassVar[bool] = True
    """False for a family whose member is chosen by the data."""

    def __init_subclass__(cls, kind: str | None = None, type: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        for base in cls.__bases__:
            # A quoted annotation can be resolved only in the module that wrote it, so do that before inheriting it.
            if any(isinstance(field.annotation, ForwardRef) for field in getattr(base, "model_fields", {}).values()):
                base.model_rebuild(raise_errors=False)  # type: ignore[attr-defined]
        if kind is not None:
            cls.kind, cls.members = kind, {}
            FAMILIES[kind] = cls
        if type is not None:
            if spelt(type, cls.members):
                raise UserError(f"There is already a {cls.kind} called '{type}'. Give yours another name.")
            cls.type_name = type
            cls.members[type] = cls

    @classmethod
    def member(cls, name: str) -> type[Self]:
        """The member called `name`, whatever its letter case, hyphens and underscores."""
        if known := spelt(name, cls.members):
            return cls.members[known]  # type: ignore[no-any-return]
        advice = f"`singa list {cls.kind}` shows them all, and one of your own needs --plugin."
        raise ValueError(f"There is no {cls.kind} called '{name}'.{suggest(name, cls.members)} {advice}")

    @classmethod
    def is_location(cls, text: str) -> bool:
        """For a key that takes a part or a path: whether the text is meant as a path."""
        return False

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


@functools.lru_cache(maxsize=1024)
def loose(name: str) -> str:
    """A name without the letter case, hyphens and underscores that people vary."""
    return name.strip().lower().replace("_", "").replace("-", "")


def spelt(word: str, names: Iterable[str]) -> str | None:
    """The name that `word` is, loosely."""
    wanted = loose(word)
    return next((name for name in names if loose(name) == wanted), None)


def describe(value: object) -> Any:
    """A spec as plain data that validates back to an equal spec. Keys left at a default of `None` are left out."""
    if isinstance(value, Spec):
        head = {"type": value.type_name} if isinstance(value, Part) else {}
        fields = type(value).model_fields
        return head | {
            key: describe(item) for key, item in value if item is not None or fields[key].default is not None
        }
    if isinstance(value, Mapping):
        return {key: describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    return value
