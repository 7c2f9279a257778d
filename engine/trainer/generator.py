"""Writing text with a language model, a token at a time. Keys, values and state stay on the device between tokens."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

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
    """For one prompt. Once the context is full, it starts again from the later half of it."""

    def __init__(self, setup: TrainingSetup, device: Device, prompt: Sequence[int], length: int) -> None:
        assert setup.tokens is not None
        self._setup, self._dtype, self._prompt, self._length = setup, device.activation_type, list(prompt), length
        self._inputs: dict[Hashable, Value] = {}
        self.parameters: list[Parameter] = []
        self._logits, self._memory = Value((1, setup.head_sizes[0]), persistent=True), Memory(1)
        context = self._trace(1, 1)[1]
        if context and len(prompt) > context:
            raise UserError(f"The prompt has {len(prompt):,} tokens, but the net sees at most {context:,}. Shorten it.")
        needed = len(prompt) + length - 1
        self._memory = Memory(min(needed, context or needed))
        self._again = max(1, self._memory.capacity // 2)
        counts = {len(prompt), self._again} if needed > self._memory.capacity else {len(prompt)}
        graphs: dict[Hashable, Graph] = {count: self._trace(count, count)[0] for count in counts}
        self._memory.continues = True
        graphs[_NEXT] = self._trace(_NEXT, 1)[0]
        self._executable = Executable(Plan(device, graphs))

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

    def tokens(self, sampler: Sampler, random: np.random.Generator, banned: Array) -> Iterator[int]:
        """Those after the prompt. None of the `banned` is drawn."""
        executable, memory, text = self._executable, self._memory, list(self._prompt)
        held, key = 0, cast(Hashable, _NEXT)
        for _ in range(self._length):
            if 0 < held < memory.capacity:
                executable.write(memory.position, np.array([held]))
                key, given, held = _NEXT, text[-1:], held + 1
            else:
                given = text[-self._again :] if held else text
                key = held = len(given)
                for cursor in memory.cursors:
                    executable.write(cursor, np.array([held], np.int32))
            executable.write(self._inputs[key], np.array([given]))
            executable.replay(key)
            logits = executable.read(self._logits)[0]
            if not np.isfinite(logits).all():
                raise RunError("The net's output is not finite, so it cannot write.")
            logits[banned] = -np.inf
            text.append(sampler.draw(logits, random))
            yield text[-1]
