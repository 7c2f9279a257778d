"""Seeded random cases: odd sizes, batch 1, one channel, strides past the kernel, and sizes past each block."""

import numpy as np

from singa.engine.graph.ops.window import Window
from support.op_cases import convolution_case, gelu, norm_case, pool_case, pooled_norm_case, relu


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
    return norm_case(shape, pick(random, None, relu, gelu), pick(random, True, False), pick(random, True, False))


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
    narrow_winograd,
    wide_winograd,
    pooling,
    norm,
    pooled_norm,
)


def random_case(seed):
    return KINDS[seed % len(KINDS)](np.random.default_rng(seed))
