"""Small graphs that between them use every op, at awkward sizes."""

from dataclasses import dataclass

import numpy as np

from singa.engine.graph import maths
from singa.engine.graph.composite import Composite
from singa.engine.graph.core import Value
from singa.engine.graph.ops.attention import Heads, Rotate, attend
from singa.engine.graph.ops.batch_norm import Normalize, moments
from singa.engine.graph.ops.convolution import convolution, transposed_convolution
from singa.engine.graph.ops.dropout import Dropout, Random
from singa.engine.graph.ops.elementwise import Formulas, cast, elementwise, repack
from singa.engine.graph.ops.feeding import Blend, Gather
from singa.engine.graph.ops.picture_reshape import reshape_samples
from singa.engine.graph.ops.pooling import AveragePool, max_pool
from singa.engine.graph.ops.recurrence import GATES, Recurrence, recur
from singa.engine.graph.ops.reduction import sum_of_squares
from singa.engine.graph.ops.row_norm import row_norm
from singa.engine.graph.ops.sample_norm import channel_window_sum, log_softmax, standardize
from singa.engine.graph.ops.shape import concatenate, take_slice
from singa.engine.graph.ops.token_loss import token_figures
from singa.engine.graph.ops.window import Window


def relu(x):
    return maths.maximum(x, 0)


def gelu(x):
    return 0.5 * x * (1 + maths.erf(x * 0.5**0.5))


def square_window(kernel, stride=1, padding=0, dilation=1):
    return Window(*((size, size) for size in (kernel, stride, padding, padding, dilation)))


def convolution_case(shape, filters, window, groups=1, bias=True, activation=None):
    def case(bench):
        source = bench.activation(*shape)
        weight = bench.filter(filters, *window.kernel, shape[-1] // groups, groups=groups)
        result = convolution(bench.graph, source, weight, bench.vector(filters) if bias else None, window)
        return elementwise(bench.graph, activation, result) if activation else result

    return case


def pool_case(shape, window, kind, ceil_mode=False, flat=False, before=None):
    def case(bench):
        source = bench.activation(*shape)
        if before:
            source = elementwise(bench.graph, before, source)
        result = Value(shape[::3], source.dtype) if flat else window.output(source, shape[-1], ceil_mode)
        if kind == "max":
            return max_pool(bench.graph, source, window, result)
        return bench.graph.add(AveragePool(window, kind == "padded"), [source], [result]).output()

    return case


def add_norm(bench, source):
    inputs = [source, *moments(bench.graph, source), bench.vector(source.channels, 1)]
    inputs += [bench.vector(source.channels), None]
    return bench.graph.add(Normalize(1e-5, source.rows), inputs, [source.like(), None]).output()


def norm_case(shape, activation=None, skip=False, two_readers=False, mean=0.0):
    def case(bench):
        result = add_norm(bench, bench.activation(*shape, mean=mean))
        if skip:
            result = elementwise(bench.graph, lambda x, y: x + y, result, bench.activation(*shape))
        if activation:
            result = elementwise(bench.graph, activation, result)
        if two_readers:
            branches = [channel_window_sum(bench.graph, result, before, 0) for before in (0, 1)]
            result = concatenate(bench.graph, branches, len(shape) - 1)
        return result

    return case


def pooled_norm_case(shape, kernel, activation):
    def case(bench):
        pooled = pool_case(shape, Window(kernel, kernel), "max")(bench)
        return elementwise(bench.graph, activation, add_norm(bench, pooled))

    return case


def residual_blocks(bench):
    result = bench.activation(3, 6, 5, 8)
    for _ in range(2):
        branch = convolution(bench.graph, result, bench.filter(8, 3, 3, 8), None, square_window(3, 1, 1))
        total = elementwise(bench.graph, lambda x, y: x + y, add_norm(bench, branch), result)
        result = elementwise(bench.graph, maths.tanh, total)
    return result


def unary_case(add, *shape):
    return lambda bench: add(bench.graph, bench.activation(*shape))


def formula_case(function):
    return unary_case(lambda graph, source: elementwise(graph, function, source), 3, 7, 5, 11)


def broadcasting(bench):
    inputs = [bench.activation(5, 3, 3, 13), bench.vector(13), bench.vector(1)]
    return elementwise(bench.graph, lambda x, scale, shift: maths.tanh(x * scale + shift), *inputs)


def joined(axis):
    def case(bench):
        shapes = [tuple(length if at == axis else 3 for at in range(4)) for length in (2, 9, 1)]
        return take_slice(
            bench.graph, concatenate(bench.graph, [bench.activation(*s) for s in shapes], axis), axis, 1, 12
        )

    return case


def dropout(bench):
    inputs = [bench.activation(5, 3, 7, 13), bench.given(np.array([70_001, 3], np.int32))]
    return bench.graph.add(Dropout(0.3, 0xFEDCBA9876543210), inputs, [inputs[0].like()]).output()


def fixed(bench, *shape, groups=0):
    return bench.given(bench.random.normal(size=shape).astype(np.float32), groups=groups)


def squares(bench):
    values = [fixed(bench, 21, 3, 3, 5, groups=1), fixed(bench, 7), fixed(bench, 300, 130)]
    return sum_of_squares(bench.graph, [cast(bench.graph, value, bench.dtype) for value in values])


def repacked(groups, to_filter):
    def case(bench):
        filters = cast(bench.graph, fixed(bench, 18, 3, 2, 5 if groups < 18 else 1, groups=groups), bench.dtype)
        matrix = repack(bench.graph, filters, Value((18, filters.size // 18), bench.dtype))
        if not to_filter:
            return matrix
        return repack(bench.graph, matrix, Value((18, 1, 1, matrix.channels), bench.dtype, filter_groups=1))

    return case


def update_in_place(bench):
    """Several outputs over a filter, with entries of a vector."""
    weight, velocity = fixed(bench, 21, 3, 3, 5, groups=1), fixed(bench, 21, 3, 3, 5, groups=1)
    formulas, coefficients = Formulas(), fixed(bench, 5)
    faster = formulas.read(coefficients, 3) * formulas.read(velocity) + formulas.read(weight)
    formulas.write(velocity, faster)
    formulas.write(weight, formulas.read(weight) - formulas.read(coefficients, 1) * faster)
    formulas.add_to(bench.graph)
    return elementwise(bench.graph, lambda first, second: first * second, weight, velocity)


def gathered(border, shape=(7, 6, 3), plane=(5, 8), dtype=np.uint8, blend=False):
    def case(bench):
        draw = bench.random.integers
        store = bench.given(draw(0, 256, (9, *shape)).astype(dtype))
        scale, shift = fixed(bench, shape[-1]), fixed(bench, shape[-1])

        def batch():
            columns = [
                draw(0, 9, 6),
                *draw(-9, 12, (2, 6)),
                *(2 * draw(0, 2, (2, 6)) - 1),
                *draw(0, 5, (4, 6)),
            ]
            inputs = [store, bench.given(np.stack(columns, 1).astype(np.int32)), scale, shift]
            return bench.graph.add(Gather(border), inputs, [Value((6, *plane, shape[-1]), bench.dtype)]).output()

        if not blend:
            return batch()
        mixtures = np.stack([bench.random.random(6), *draw(0, [[2], [6], [3], [9]], (4, 6))], 1)
        inputs = [batch(), batch(), bench.given(mixtures.astype(np.float32))]
        return bench.graph.add(Blend(), inputs, [inputs[0].like()]).output()

    return case


def of(function, *shapes):
    return lambda bench: function(*(bench.activation(*shape) for shape in shapes))


def attention(query, key, value):
    heads = [one.reshape(2, 5, 3, 6).permute(0, 2, 1, 3) for one in (query, key, value)]
    allowed = maths.iota(5)[:, None] >= maths.iota(5)
    scores = maths.where(allowed, heads[0] @ heads[1].mT / 6**0.5, -1e4)
    return (maths.softmax(scores) @ heads[2]).permute(0, 2, 1, 3).reshape(2, 5, 18)


def lengths_of(bench, *counts):
    return elementwise(bench.graph, lambda x: x, bench.given(np.array(counts, np.float32)[:, None]), dtype="float32")


def attended(heads, steps, causal, counts=None, rotary=False, mask=None):
    def case(bench):
        packed = bench.activation(len(counts or "ab"), steps, heads.channels)
        if rotary:
            angles = bench.graph.constant(np.arange(steps)[:, None] * 0.7 ** np.arange(heads.width // 2))
            inputs = [packed, maths.cos(angles), maths.sin(angles)]
            packed = bench.graph.add(Rotate(heads), inputs, [packed.like()]).output()
        added = mask and bench.graph.constant(
            np.where(bench.random.random(mask) < 0.3, -1e30, bench.random.random(mask))
        )
        return attend(packed, counts and lengths_of(bench, *counts), heads, causal, added)

    return case


def recurrent(cell, reverse, units, counts=None):
    def case(bench):
        gates = GATES[cell] * units
        terms, filters = bench.activation(len(counts or "abcdefg"), 4, gates), bench.filter(gates, 1, 1, units)
        lengths = counts and lengths_of(bench, *counts)
        return recur(Recurrence(cell, reverse), terms, filters, bench.vector(gates), lengths)[0]

    return case


def row_normed(centres, shape):
    def case(bench):
        source, width = bench.activation(*shape, mean=0.5), shape[-1]
        return source + row_norm(
            source, bench.vector(width, 1), bench.vector(width) if centres else None, 1e-5, centres
        )

    return case


def token_loss(rows, vocabulary):
    def case(bench):
        table = bench.variable(bench.random.normal(0, 0.3, (vocabulary, 9)))
        classes = lengths_of(bench, *bench.random.integers(-1, vocabulary, rows - 1), -1)
        return token_figures(bench.activation(rows, 9), lambda x: x @ table.mT, classes, vocabulary)[1] / rows

    return case


def looked_up(scatter, rows, width, count):
    def case(bench):
        indices = bench.given(bench.random.integers(-1, rows + 1, count).astype(np.int32))
        if scatter:
            return maths.scatter_add(bench.activation(*count, *width), indices, rows)
        return bench.activation(rows, *width)[indices]

    return case


def uniform(bench):
    position = bench.given(np.array([70_001, 3], np.int32))
    return bench.graph.add(Random(0xFEDCBA9876543210), [position], [Value((3, 5, 13))]).output()


def transposed(bench):
    source, filters = bench.activation(2, 4, 3, 10), bench.filter(10, 3, 3, 6)
    return transposed_convolution(
        bench.graph, source, filters, square_window(3, 2, 1), Value((2, 8, 5, 6), bench.dtype)
    )


def tied_filter(bench):
    source, filters = bench.activation(5, 11), bench.filter(7, 1, 1, 11)
    return convolution(bench.graph, source, filters, None, Window()) @ filters.reshape(7, 11)


@dataclass(frozen=True)
class RootMeanSquare(Composite):
    """No device has a kernel for it, nor has it a gradient of its own."""

    def decompose(self, source, weight):
        return source * ((source**2).mean(-1, keepdims=True) + 1e-5) ** -0.5 * weight


UNEVEN = Window((2, 4), (1, 2), (0, 1), (1, 2))

CASES = {
    "dense": convolution_case((7, 53), 21, Window()),
    "dense-relu": convolution_case((1, 300), 10, Window(), activation=relu),
    "conv-one-channel": convolution_case((3, 12, 11, 1), 20, square_window(5), activation=relu),
    "conv-3x3": convolution_case((2, 9, 7, 19), 35, square_window(3, 1, 1), bias=False),
    "conv-3x3-wide": convolution_case((3, 8, 8, 144), 160, square_window(3, 1, 1), activation=relu),
    "conv-3x3-unpadded": convolution_case((5, 11, 6, 32), 32, square_window(3)),
    "conv-strided": convolution_case((2, 9, 10, 16), 24, square_window(3, 2, 1)),
    "conv-stem": convolution_case((2, 17, 15, 3), 16, square_window(7, 2, 3), bias=False),
    "conv-1x1": convolution_case((2, 5, 3, 20), 50, Window()),
    "conv-stride-past-kernel": convolution_case((1, 8, 9, 5), 7, square_window(1, 3)),
    "conv-padding-past-kernel": convolution_case((2, 2, 3, 4), 1, square_window(2, 1, 3)),
    "conv-uneven": convolution_case((2, 6, 9, 6), 10, UNEVEN),
    "conv-grouped-dilated": convolution_case((7, 13, 13, 6), 10, square_window(3, 2, 2, 2), groups=2),
    "conv-depthwise": convolution_case((2, 7, 9, 27), 27, square_window(3, 1, 1), groups=27),
    "conv-depthwise-doubled": convolution_case((2, 7, 6, 5), 10, square_window(3, 2, 1), groups=5),
    "max-pool": pool_case((3, 7, 6, 20), square_window(2, 2), "max"),
    "max-pool-after-relu": pool_case((3, 6, 6, 9), square_window(2, 2), "max", before=relu),
    "max-pool-overlapping": pool_case((2, 8, 9, 11), square_window(3, 2, 1), "max", ceil_mode=True),
    "max-pool-global": pool_case((2, 19, 17, 3), Window((19, 17)), "max", flat=True),
    "average-pool": pool_case((2, 8, 9, 11), square_window(3, 2, 1), "inside", ceil_mode=True),
    "average-pool-padded": pool_case((2, 8, 6, 1), square_window(3, 2, 1), "padded", ceil_mode=True),
    "average-pool-sparse": pool_case((1, 7, 9, 4), square_window(2, 3), "padded"),
    "average-pool-global": pool_case((3, 4, 5, 37), Window((4, 5)), "inside", flat=True),
    "norm": norm_case((3, 5, 7, 13)),
    "norm-vectors": norm_case((9, 1)),
    "norm-relu": norm_case((5, 13, 11, 20), relu),
    "norm-relu-two-readers": norm_case((3, 4, 5, 9), relu, two_readers=True),
    "norm-gelu": norm_case((3, 5, 7, 24), gelu, two_readers=True),
    "norm-skip": norm_case((3, 5, 2, 13), skip=True, two_readers=True),
    "norm-skip-relu": norm_case((3, 5, 7, 67), relu, skip=True, two_readers=True),
    "norm-skip-gelu": norm_case((3, 5, 7, 8), gelu, skip=True),
    "pool-norm-gelu": pooled_norm_case((3, 7, 7, 24), (2, 2), gelu),
    "pool-norm-relu-many-rows": pooled_norm_case((9, 35, 47, 11), (2, 3), relu),
    "residual-blocks": residual_blocks,
    "standardize": unary_case(lambda graph, x: standardize(graph, x, 3, 1e-5), 3, 4, 5, 15),
    "standardize-vectors": unary_case(lambda graph, x: standardize(graph, x, 1, 1e-5), 2, 301),
    "channel-window-sum": unary_case(lambda graph, x: channel_window_sum(graph, x, 2, 1), 2, 3, 3, 11),
    "log-softmax": unary_case(lambda graph, x: log_softmax(graph, cast(graph, x, "float32")), 5, 1003),
    "log-softmax-pixels": unary_case(lambda graph, x: log_softmax(graph, cast(graph, x, "float32")), 2, 3, 2, 5),
    "flatten": unary_case(lambda graph, x: reshape_samples(graph, x, (100,)), 3, 4, 5, 5),
    "flatten-grey": unary_case(lambda graph, x: reshape_samples(graph, x, (35,)), 3, 7, 5, 1),
    "reshape": unary_case(lambda graph, x: reshape_samples(graph, x, (2, 10, 3)), 2, 3, 4, 5),
    **{f"slice-and-concatenate-{axis}": joined(axis) for axis in (1, 2, 3)},
    "formula-arithmetic": formula_case(lambda x: (x - 2) / (1 + abs(x)) * maths.minimum(x, 0.5)),
    "formula-exponentials": formula_case(lambda x: maths.exp(x) + maths.expm1(-x) + maths.softplus(9 * x)),
    "formula-roots": formula_case(lambda x: maths.log(1 + x * x) * maths.sqrt(2 + maths.tanh(x))),
    "formula-steps": formula_case(lambda x: maths.where(x > 0.1, maths.sigmoid(3 * x), gelu(x))),
    "formula-waves": formula_case(lambda x: maths.sin(9 * x) * maths.cos(x) + (1 + x * x) ** x + (x >= 0.5) * x**3),
    "broadcasting": broadcasting,
    "broadcast-gate": of(lambda x, gate, row: x * maths.sigmoid(gate) + row, (3, 4, 5, 11), (3, 1, 1, 11), (4, 1, 1)),
    "sum-rows": of(lambda x, y: (x * y).sum((0, 1)), (70, 37, 3), (37, 1)),
    "sum-long-rows": of(lambda x: x.mean(-1), (2, 18_001)),
    "sum-apart": of(lambda x: x.sum((0, 2), keepdims=True) - x.sum(), (3, 4, 5, 9)),
    "maximum": of(lambda x: x.max(1)[:, None] * x.max(-1, keepdims=True), (3, 7, 19)),
    "argmax": lambda bench: maths.argmax(cast(bench.graph, fixed(bench, 5, 1003), bench.dtype)),
    "matmul": of(lambda a, b, c: maths.tanh(a @ b / 17 + c), (3, 21, 301), (301, 270), (270,)),
    "matmul-added": of(lambda a, b, c: c + a @ b + a @ (b * b), (51, 300), (300, 37), (51, 37)),
    "matmul-transposed": of(lambda a, b: (a.mT @ b.mT).mT, (2, 1, 19, 53), (3, 7, 19)),
    "matmul-strided": of(lambda a, b: a.permute(2, 0, 1) @ b.permute(2, 1, 0), (4, 5, 3), (6, 5, 3)),
    "matmul-deep": of(lambda a, b: a.mT @ b / 50, (2500, 9), (2500, 16)),
    "attention": of(attention, *[(2, 5, 18)] * 3),
    "permute": of(lambda x: x.permute(3, 0, 4, 2, 1), (2, 19, 3, 5, 21)),
    "index": of(lambda x: maths.concatenate([x[1:, None, -1], x[:1, :1]], 0), (3, 4, 5)),
    "take": looked_up(False, 9, (3, 5), (4, 6)),
    "take-numbers": looked_up(False, 9, (), (11,)),
    "scatter-add": looked_up(True, 7, (13,), (3, 99)),
    "uniform": uniform,
    "attend": attended(Heads(2, 2, 8), 5, False),
    "attend-masked": attended(Heads(2, 2, 8), 19, False, mask=(2, 19, 19)),
    "attend-masked-keys": attended(Heads(2, 1, 5), 21, False, mask=(1, 1, 21)),
    "attend-padded": attended(Heads(3, 3, 5), 19, False, (19, 0, 7)),
    "attend-causal-grouped": attended(Heads(4, 2, 18), 53, True, rotary=True),
    "rnn": recurrent("tanh", False, 5),
    "rnn-relu-backwards": recurrent("relu", True, 9, (4, 1)),
    "lstm": recurrent("lstm", False, 70),
    "lstm-padded-backwards": recurrent("lstm", True, 11, (2, 4, 0)),
    "gru": recurrent("gru", False, 19),
    "gru-padded-backwards": recurrent("gru", True, 8, (3, 4, 1)),
    "layer-norm-of-rows": row_normed(True, (3, 50, 21)),
    "rms-norm": row_normed(False, (2, 3, 32)),
    "token-loss": token_loss(13, 37),
    "conv-transposed": transposed,
    "tied-filter": tied_filter,
    "composite": lambda bench: RootMeanSquare()(bench.activation(3, 4, 21), bench.vector(21, 1)),
    "dropout": dropout,
    "sum-of-squares": squares,
    "update-in-place": update_in_place,
    **{f"repack-{groups}-groups": repacked(groups, groups == 1) for groups in (1, 2, 18)},
    **{f"gather-{border}": gathered(border) for border in ("zeros", "reflect", "symmetric", "edge")},
    "gather-vectors": gathered("edge", (13,), (), np.float32),
    "blend": gathered("zeros", (6, 6, 1), blend=True),
}
