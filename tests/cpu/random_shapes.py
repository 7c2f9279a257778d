"""Seeded random cases: odd sizes, batch 1, one channel, strides past the kernel, and sizes past each block."""

import numpy as np

from singa.engine.graph.ops.elementwise import elementwise
from singa.engine.graph.ops.pooling import max_pool
from singa.engine.graph.ops.window import Window
from singa.engine.nn.layers.activations import HardSwish, Silu
from support.op_cases import convolution_case, gelu, norm_case, pool_case, pooled_norm_case, relu

SMOOTH = (Silu().formula, HardSwish().formula)


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def between(random, low, high):
    return int(random.integers(low, high + 1))


def pair(random, low, high):
    return between(random, low, high), between(random, low, high)


def plane_for(random, window, most=9):
    least = (max(1, window.span(axis) - window.before[axis] - window.after[axis]) for axis in (0, 1))
    return tuple(size + between(random, 0, most) for size in least)


def any_convolution(random):
    window = Window(pair(random, 1, 4), pair(random, 1, 3), pair(random, 0, 3), pair(random, 0, 3), pair(random, 1, 2))
    groups = pick(random, 1, 1, 2, 3)
    inputs, outputs = (groups * pick(random, 1, between(random, 2, 24), between(random, 25, 80)) for _ in range(2))
    shape = (between(random, 1, 4), *plane_for(random, window), inputs)
    return convolution_case(shape, outputs, window, groups, bias=pick(random, True, False))


def dense(random):
    rows, inputs, outputs = (pick(random, 1, between(random, 2, 70), 128, between(random, 500, 700)) for _ in range(3))
    return convolution_case((rows, inputs), outputs, Window(), activation=pick(random, None, relu))


def depthwise(random):
    window = Window(pair(random, 1, 4), pair(random, 1, 3), pair(random, 0, 2), pair(random, 0, 2), pair(random, 1, 2))
    channels = between(random, 2, 90)
    shape = (between(random, 1, 3), *plane_for(random, window), channels)
    return convolution_case(shape, channels, window, channels, activation=pick(random, None, relu))


def usual_depthwise(random):
    side, stride = pick(random, (3, 1), (3, 2), (5, 1), (5, 2), (7, 1))
    window = Window((side, side), (stride, stride), pair(random, 0, side // 2 + 1), pair(random, 0, side // 2))
    channels = pick(random, 32, between(random, 2, 50))
    return convolution_case((2, *plane_for(random, window, 20), channels), channels, window, channels)


def pooled_convolution(random):
    window = Window(pair(random, 4, 5), pair(random, 1, 2), pair(random, 0, 2), pair(random, 0, 2))
    shape = (between(random, 8, 11), *pair(random, 12, 17), pick(random, 1, 3, 20, 29))
    convolved = convolution_case(shape, between(random, 3, 70), window, bias=pick(random, True, False))
    pooling = Window(pair(random, 2, 3), (2, 2))

    def case(bench):
        source = convolved(bench)
        pooled = max_pool(bench.graph, source, pooling, pooling.output(source, source.channels))
        return elementwise(bench.graph, relu, pooled)

    return case


def _winograd(random, batch, low, high):
    kernel = pick(random, 3, 3, 5)
    window = Window((kernel, kernel), before=pair(random, 1, 3), after=pair(random, 0, 3))
    shape = (batch, *pair(random, 9, 13), between(random, low, high))
    return convolution_case(shape, between(random, low, high), window, bias=pick(random, True, False))


def narrow_winograd(random):
    return _winograd(random, between(random, 3, 12), 33, 90)


def wide_winograd(random):
    return _winograd(random, pick(random, 2, 3, 12), 129, 150)


def pooling(random):
    kernel = pair(random, 1, 4)
    padding = tuple(between(random, 0, size // 2) for size in kernel)
    window = Window(kernel, pair(random, 1, 4), padding, padding)
    shape = (between(random, 1, 5), *plane_for(random, window, 16), pick(random, 1, between(random, 2, 70)))
    return pool_case(shape, window, pick(random, "max", "max", "inside", "padded"), pick(random, True, False))


def norm(random):
    shape = (between(random, 1, 4), *pair(random, 3, 12), pick(random, 1, between(random, 2, 70), 300))
    return norm_case(
        shape, pick(random, None, relu, gelu, *SMOOTH), pick(random, True, False), pick(random, True, False)
    )


def pooled_norm(random):
    kernel = pair(random, 1, 3)
    plane = (side * between(random, 3, 9) + between(random, 0, side - 1) for side in kernel)
    shape = (between(random, 1, 4), *plane, pick(random, 1, between(random, 2, 70), 600))
    return pooled_norm_case(shape, kernel, pick(random, relu, gelu))


KINDS = (
    any_convolution,
    any_convolution,
    any_convolution,
    dense,
    depthwise,
    usual_depthwise,
    pooled_convolution,
    narrow_winograd,
    wide_winograd,
    pooling,
    norm,
    pooled_norm,
)


def random_case(seed):
    return KINDS[seed % len(KINDS)](np.random.default_rng(seed))
