"""What the layers of a net over sequences share: the tokens, each sequence's padding, and state while generating."""

from dataclasses import dataclass, field

from singa.engine.arrays import Shape
from singa.engine.graph import maths
from singa.engine.graph.core import DataType, Value, active_graph
from singa.engine.graph.ops.elementwise import assign


@dataclass
class Memory:
    """What layers keep from one token to the next. A graph that reads a prompt and one that adds a token share it."""

    capacity: int
    """The most tokens that it must hold."""
    position: Value = field(default_factory=lambda: Value((1,), name="position", persistent=True))
    """How many tokens came before those of the graph."""
    continues: bool = False
    """Whether the graph that is being built adds one token. Otherwise it starts afresh."""
    cursors: list[Value] = field(default_factory=list)
    """Each counts the rows of a layer's keys and values. The host sets them after a prompt."""
    _kept: dict[str, Value] = field(default_factory=dict)

    def slot(self, name: str, shape: Shape, dtype: DataType = "float32") -> Value:
        return self._kept.setdefault(name, Value(shape, dtype, name, persistent=True))

    def recall(self, name: str, shape: Shape) -> Value | None:
        """A copy of what was kept, so that the slot may be written while this is still read."""
        slot = self.slot(name, shape)
        return assign(active_graph(), slot.like(), lambda x: x, slot) if self.continues else None

    def keep(self, name: str, value: Value) -> None:
        assign(active_graph(), self.slot(name, value.shape), lambda x: x, value)


@dataclass
class Sequences:
    tokens: Value | None = None
    """The input that holds them: float32 (N, T), with any padding as −1 at the end."""
    vocabulary: int = 0
    length: int = 0
    """The most tokens of a sample. A graph may be for fewer."""
    is_causal: bool = False
    """The net predicts each next token, so no position may see a later one."""
    memory: Memory | None = None
    lengths: dict[Value, Value] = field(default_factory=dict)
    """float32 (N, 1), for each sequence that may end in padding."""
    rotary_base: float | None = None
    """Set by `positions`, for the attention after it."""
    angles: dict[tuple[int, int], tuple[Value, Value]] = field(default_factory=dict)
    """Rotation's cosines and sines, by length and width."""
    context: int | None = None
    """The most tokens that the net can look back on, if its layers set a limit."""

    def places(self, count: int) -> Value:
        """(`count`,): the position of each of a graph's tokens."""
        return self.memory.position if self.memory and self.memory.continues else maths.iota(count)

    def present(self, source: Value) -> Value | None:
        """(N, T, 1): 1 where the sequence is no padding."""
        lengths = self.lengths.get(source)
        return lengths and (maths.iota(source.shape[1]) < lengths)[..., None]

    def blanked(self, source: Value, filler: float = 0) -> Value:
        """With `filler` in place of padding."""
        present = self.present(source)
        return source if present is None else maths.where(present, source, filler)
