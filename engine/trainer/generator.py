"""Writing text with a language model, a token at a time. Keys, values and state stay on the device between tokens."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from singa.engine.arrays import Array, Weights
from singa.engine.devices.base import Device
from singa.engine.devices.executable import Executable, Plan
from singa.engine.errors import RunError, UserError
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.fusion import fuse_backward, fuse_forward
from singa.engine.graph.ops.elementwise import assign
from singa.engine.graph.schedule import prune
from singa.engine.nn.parameters import Parameter
from singa.engine.nn.sequences import Memory
from singa.engine.trainer.step import TrainingSetup

_NEXT = "next"


@dataclass(frozen=True)
class Sampler:
    temperature: float = 0.8
    top_k: int | None = None
    top_p: float | None = None

    def __post_init__(self) -> None:
        if not (
            0 <= self.temperature < np.inf and (self.top_k or 0) >= 0 and (self.top_p is None or 0 < self.top_p <= 1)
        ):
            raise UserError("The temperature must be at least 0, top-k at least 1, and top-p above 0 and up to 1.")

    def draw(self, logits: Array, random: np.random.Generator) -> int:
        if not self.temperature:
            return int(logits.argmax())
        order = (
            np.argsort(-logits, kind="stable")[: self.top_k or None]
            if self.top_k or self.top_p
            else np.arange(len(logits))
        )
        with np.errstate(over="ignore"):
            totals = np.cumsum(np.exp((logits[order].astype(np.float64) - logits.max()) / self.temperature))
        last = np.searchsorted(totals, (self.top_p or 1) * totals[-1])
        return int(order[min(last, np.searchsorted(totals, random.random() * totals[last], "right"))])


class Generator:
    """For one prompt, and then for others. Once the context is full, it starts again from the later half of it."""

    def __init__(self, setup: TrainingSetup, device: Device, prompt: int, length: int, is_kept: bool = False) -> None:
        """`prompt` counts tokens. One that `is_kept` takes any prompt in pieces, at some cost in speed."""
        assert setup.tokens is not None
        self._setup, self._dtype = setup, device.activation_type
        self._inputs: dict[Hashable, Value] = {}
        self.parameters: list[Parameter] = []
        self._logits, self._memory = Value((1, setup.head_sizes[0]), persistent=True), Memory(1)
        self._context = self._trace(1, 1)[1]
        self._require_room(prompt)
        needed = 1 << (prompt + length).bit_length() if is_kept else prompt + length - 1
        self._memory = Memory(min(needed, self._context or needed))
        self._again = max(1, self._memory.capacity // 2)
        counts = {1 << power for power in range(self._memory.capacity.bit_length())} if is_kept else {prompt}
        self._counts = counts | {self._again} if needed > self._memory.capacity else counts
        graphs: dict[Hashable, Graph] = {count: self._trace(count, count)[0] for count in self._counts}
        self._memory.continues = True
        graphs[_NEXT] = self._trace(_NEXT, 1)[0]
        self._executable = Executable(Plan(device, graphs))

    def _require_room(self, prompt: int) -> None:
        if self._context and prompt > self._context:
            raise UserError(
                f"The prompt has {prompt:,} tokens, but the net sees at most {self._context:,}. Shorten it."
            )

    def suits(self, prompt: int, length: int) -> bool:
        self._require_room(prompt)
        needed, capacity = prompt + length - 1, self._memory.capacity
        return min(self._counts) <= prompt and (
            needed <= capacity or (capacity == self._context and self._again in self._counts)
        )

    def _trace(self, key: Hashable, count: int) -> tuple[Graph, int | None]:
        graph, self._inputs[key] = Graph(label="data"), Value((1, count), persistent=True)
        inputs = {self._setup.inputs[0].name: assign(graph, Value((1, count)), lambda x: x, self._inputs[key])}
        net = self._setup.add_net(graph, inputs, self._dtype, known=self.parameters, memory=self._memory)
        assert net.decode is not None
        self.parameters = net.parameters
        with graph.active():
            assign(graph, self._logits, lambda x: x, net.decode(net.features[:, -1]))
        return fuse_backward(fuse_forward(prune(graph), keep=())), net.sequences.context

    def load(self, weights: Weights) -> None:
        self._executable.load_fixed(weights)

    def _feed(self, key: Hashable, tokens: list[int]) -> None:
        self._executable.write(self._inputs[key], np.array([tokens]))
        self._executable.replay(key)

    def _start(self, tokens: list[int]) -> None:
        count = max(count for count in self._counts if count <= len(tokens))
        for cursor in self._memory.cursors:
            self._executable.write(cursor, np.array([count], np.int32))
        self._feed(count, tokens[:count])
        for held in range(count, len(tokens)):
            self._continue(held, tokens[held])

    def _continue(self, held: int, token: int) -> None:
        self._executable.write(self._memory.position, np.array([held]))
        self._feed(_NEXT, [token])

    def tokens(
        self, prompt: Sequence[int], length: int, sampler: Sampler, random: np.random.Generator, banned: Array
    ) -> Iterator[int]:
        """Those after the prompt. None of the `banned` is drawn."""
        executable, text, held = self._executable, list(prompt), 0
        for _ in range(length):
            if 0 < held < self._memory.capacity:
                self._continue(held, text[-1])
                held += 1
            else:
                self._start(given := text[-self._again :] if held else text)
                held = len(given)
            logits = executable.read(self._logits)[0]
            if not np.isfinite(logits).all():
                raise RunError("The net's output is not finite, so it cannot write.")
            logits[banned] = -np.inf
            text.append(sampler.draw(logits, random))
            yield text[-1]
