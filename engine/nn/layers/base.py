"""What a layer is, and the keys that several layers share."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import AfterValidator

from singa.engine.arrays import Shape, channels_first
from singa.engine.errors import UserError
from singa.engine.graph.core import Value
from singa.engine.graph.ops.window import Pair
from singa.engine.nn.ends import Task
from singa.engine.parts import Count, Part, Whole

if TYPE_CHECKING:
    from singa.engine.nn.layers.scope import Scope

DATA_NAME = "input"
"""How `inputs` refers to the data."""

OutputRange = Literal["any", "signed", "fixed", "chances"]
Sides = Count | tuple[Count, Count]
Margins = Whole | tuple[Whole, Whole]


def _check_name(name: str) -> str:
    # Snapshots keep names with a slash for everything that is not a weight.
    if not name or "/" in name or not name.isprintable() or name == DATA_NAME:
        raise ValueError(f"A layer's name is printable text without '/', and not '{DATA_NAME}'.")
    return name


class Layer(Part, kind="layer"):
    """A stage of the net. It reads the layer before it unless it names `inputs`."""

    output_range: ClassVar[OutputRange] = "any"
    """As a net's last layer: whether its outputs keep their meaning under any scaling and shift, under scaling alone,
    or only as they are. Chances are fixed, and are what a loss on logits computes itself."""

    reads_tokens: ClassVar[bool] = False
    """Whether it takes a text's tokens, which are whole numbers and no amounts."""
    task: ClassVar[Task | None] = None
    """Set for a layer that learns without labels, from values between 0 and 1."""
    is_positionwise: ClassVar[bool] = False
    """A layer of your own sets this if it treats each position of a sequence alone. Only then can its net generate."""

    name: Annotated[str, AfterValidator(_check_name)] | None = None
    """Names its weights in snapshots. The default is the type and a number, such as `conv2`."""
    inputs: list[str] | None = None
    """Earlier layers, or the data's inputs, to read. `input` is the first input."""

    def generates(self) -> bool:
        """Whether it can be given one token at a time. The built-in layers keep what they need of the earlier ones."""
        return self.is_positionwise or type(self).__module__.startswith(__package__)

    def given_names(self) -> Iterator[str]:
        """The names that it takes among the layers beside it, which their default names must avoid."""
        if self.name:
            yield self.name

    def build(self, scope: "Scope", source: Value, /) -> Value:
        """Adds the layer's nodes to `scope.graph`. A `UserError` raised here gets the layer's name in front."""
        raise NotImplementedError

    def build_from(self, scope: "Scope", sources: list[Value], /) -> Value:
        """A layer that takes several inputs overrides this instead of `build`."""
        if len(sources) != 1:
            raise UserError(f"it reads one input, not {len(sources)}. Join them first with add, multiply or concat.")
        return self.build(scope, sources[0])


def pair(sides: int | tuple[int, int]) -> Pair:
    return (sides, sides) if isinstance(sides, int) else sides


def visible_shape(value: Value) -> Shape:
    """One sample's shape as users see it."""
    return channels_first(value.shape[1:])


def require_pictures(source: Value) -> None:
    if len(source.shape) != 4:
        kind = "a vector" if len(source.shape) == 2 else "of the shape"
        raise UserError(
            f"it needs pictures (C, H, W), but its input is {kind} {visible_shape(source)}. "
            "Put it before `flatten`, or `reshape` the vector."
        )


def as_sequence(source: Value) -> Value:
    """A grey picture's steps are its rows, and any other's are its pixels."""
    if len(source.shape) == 2:
        raise UserError(f"it needs a sequence (T, C), but its input is a vector {visible_shape(source)}.")
    if len(source.shape) == 4 and source.channels == 1:
        return source.reshape(*source.shape[:3])
    return source.reshape(source.shape[0], -1, source.channels)
