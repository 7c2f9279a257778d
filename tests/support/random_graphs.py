"""Random graphs of primitives, of ranks 0 to 5, with broadcasts and odd sizes, as cases for the shared comparison."""

import math
import random

import numpy as np

from singa.engine.graph import maths

SIZES = [1, 1, 2, 3, 5, 8, 9, 17, 67]
MOST_ELEMENTS = 20_000


class Grower:
    """Each method makes a new value of `x`."""

    def __init__(self, bench, seed):
        self.bench, self.dice = bench, random.Random(seed)

    def shape(self, rank, most=MOST_ELEMENTS // 10):
        while math.prod(shape := [self.dice.choice(SIZES) for _ in range(rank)]) > max(1, most):
            pass
        return shape

    def fresh(self, shape):
        """A weight, which is stored otherwise than an activation on a GPU, or an activation."""
        if self.dice.random() < 0.5:
            return self.bench.variable(self.bench.random.normal(size=shape))
        return self.bench.activation(*shape)

    def partner(self, shape, rank, room):
        """A shape that broadcasts with this one."""
        grown = [*[1] * (rank - len(shape)), *shape][len(shape) - rank if rank < len(shape) else 0 :]
        wider = self.shape(rank, room)
        return [other if size == 1 else self.dice.choice([1, size]) for size, other in zip(grown, wider, strict=True)]

    def unary(self, x):
        return self.dice.choice([maths.tanh, maths.sin, maths.cos, maths.erf, lambda x: 1 / (1 + x**2), lambda x: -x])(
            x
        )

    def binary(self, x):
        y = self.fresh(self.partner(x.shape, self.dice.randint(0, 5), MOST_ELEMENTS // x.size))
        return self.dice.choice([lambda: x + y, lambda: y - x, lambda: x * y, lambda: x / (1 + y * y)])()

    def reduce(self, x):
        axes = [axis for axis in range(len(x.shape)) if self.dice.random() < 0.5]
        return x.mean(axes, keepdims=self.dice.random() < 0.5)

    def maximum(self, x):
        """Of fresh numbers, as rounding could settle a near tie otherwise on another device."""
        axes = [axis for axis in range(len(x.shape)) if self.dice.random() < 0.5]
        return x * self.fresh(x.shape).max(axes, keepdims=True)

    def centre(self, x):
        return x + x.mean([axis for axis in range(len(x.shape)) if self.dice.random() < 0.5], keepdims=True)

    def permute(self, x):
        return x.permute(*self.dice.sample(range(len(x.shape)), len(x.shape)))

    def reshape(self, x):
        sizes = [1] * self.dice.randint(x.size > 1, 5)
        for size in x.shape if sizes else ():
            sizes[self.dice.randrange(len(sizes))] *= size
        return x.reshape(*sizes)

    def matmul(self, x):
        if not x.shape:
            return x
        batch = self.partner(x.shape[:-2], self.dice.randint(0, 3), 3)
        shape = [*batch, x.channels, self.shape(1, MOST_ELEMENTS * x.channels // x.size)[0]]
        order = self.dice.sample(range(len(shape)), len(shape))
        y = self.fresh([shape[order.index(axis)] for axis in range(len(shape))]).permute(*order)
        return x @ y / x.channels**0.5

    def gram(self, x):
        return x @ x.mT / x.channels if len(x.shape) > 1 and x.size * x.shape[-2] < MOST_ELEMENTS else x

    def index(self, x):
        starts = [self.dice.randrange(size) for size in x.shape]
        return x[tuple(self.dice.choice([start, slice(start, None), slice(None)]) for start in starts)]

    def concatenate(self, x):
        if not x.shape:
            return x
        axis = self.dice.randrange(len(x.shape))
        return maths.concatenate([self.fresh((*x.shape[:axis], 3, *x.shape[axis + 1 :])), x], axis)

    def _indices(self, length, shape):
        return self.bench.given(np.asarray(self.bench.random.integers(-1, length + 1, shape), np.int32))

    def take(self, x):
        return (
            x[self._indices(x.shape[0], self.shape(self.dice.randint(0, min(2, 6 - len(x.shape))), 9))]
            if x.shape
            else x
        )

    def scatter_add(self, x):
        return maths.scatter_add(x, self._indices(3, x.shape[: self.dice.randint(1, 2)]), 3) if x.shape else x


STEPS = [step for name, step in vars(Grower).items() if name not in ("shape", "fresh", "partner") and name[0] != "_"]


def random_graph(seed):
    def case(bench):
        grower = Grower(bench, seed)
        value = grower.fresh(grower.shape(seed % 6))
        for step in grower.dice.choices(STEPS, k=5):
            value = step(grower, value) if value.size <= MOST_ELEMENTS else value
        return maths.tanh(value)

    return case
