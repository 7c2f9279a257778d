"""Layers that hold other layers. A block with a name puts it before the names inside: `block1.conv1`."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from singa.engine.errors import UserError
from singa.engine.graph.core import Value
from singa.engine.graph.ops.elementwise import elementwise
from singa.engine.nn.layers.base import Layer, visible_shape
from singa.engine.nn.layers.scope import Scope
from singa.engine.parts import Count


class _Block(Layer):
    reads_tokens = True

    layers: Annotated[list[Layer], Field(min_length=1)]
    """The layers inside, in order."""

    def unprefixed_layers(self) -> list[Layer]:
        """Those that are named as if they stood beside the block, when it has no name."""
        raise NotImplementedError

    def given_names(self) -> Iterator[str]:
        yield from super().given_names()
        for layer in [] if self.name else self.unprefixed_layers():
            yield from layer.given_names()

    def prefix(self, scope: Scope) -> str:
        return f"{scope.name}." if self.name else scope.prefix


class Sequence(_Block, type="sequence"):
    """Layers one after another."""

    repeat: Count = 1
    """How many times, each with weights of its own: `NAME.0.conv1`, `NAME.1.conv1` and so on."""

    def unprefixed_layers(self) -> list[Layer]:
        return self.layers if self.repeat == 1 else []

    def build(self, scope: Scope, source: Value) -> Value:
        for turn in range(self.repeat):
            prefix = self.prefix(scope) if self.repeat == 1 else f"{scope.name}.{turn}."
            source = scope.nested(self.layers, source, (*scope.key, "layers"), prefix)
        return source


class Residual(_Block, type="residual"):
    """Adds its input to what its layers make of it. No activation follows unless you list one."""

    shortcut: list[Layer] = []
    """Layers for the input to pass before it is added, where the shape changes."""

    def unprefixed_layers(self) -> list[Layer]:
        return self.layers + self.shortcut

    def build(self, scope: Scope, source: Value) -> Value:
        scope.reserve(self.shortcut, self.prefix(scope))
        main = scope.nested(self.layers, source, (*scope.key, "layers"), self.prefix(scope))
        skip = scope.nested(self.shortcut, source, (*scope.key, "shortcut"), self.prefix(scope))
        if main.shape != skip.shape:
            raise UserError(
                f"its layers give {visible_shape(main)}, but its shortcut gives {visible_shape(skip)}. "
                "Make them agree, for instance with a 1 x 1 conv under `shortcut`."
            )
        scope.graph.label = scope.name
        return elementwise(scope.graph, lambda first, second: first + second, main, skip)
