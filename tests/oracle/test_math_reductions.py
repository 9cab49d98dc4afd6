import numpy as np
import pytest

from builder import Spec, const, one_op
from math_cases import forms, repeated
from oracle import assert_close, assert_exact, assert_refused, run_ours

REDUCTIONS = [
    ((2, 7, 7, 40), [1, 2], True),
    ((1, 14, 14, 24), [2, 1], False),
    ((1, 30, 30, 3), [1, 2], True),
    ((3, 11, 67), [-1], True),
    ((3, 4, 5, 6), [0, 2], False),
    ((3, 4, 5, 6), [1, 3, 1], True),
    ((2, 3, 4), [0, 1, 2], False),
    ((6, 1, 5), [1], False),
]
SHORT_REDUCTIONS = [((40, 3), [1], False), ((2, 30, 2), [0, 2], True), ((2, 50), [0], False)]
PROBABILITIES = {"int8": (2**-8, -128), "uint8": (2**-8, 0), "int16": (2**-15, 0)}
ROWS = [(700, 3), (9, 2), (5, 10), (4, 3, 16), (6, 99), (2, 400)]


def check(model, dtype, backend, **more):
    compare = assert_close if dtype == "float32" else assert_exact
    compare(model, backend=backend, both_kernels=dtype in ("float32", "int8"), **more)


def reduction(op, dtype, cases):
    def add(builder, draw, case):
        shape, axes, keep = case
        reduced = np.zeros(shape).sum(tuple(set(axes)), keepdims=keep).shape
        x = Spec(shape, dtype) if dtype == "bool" else draw.spec(shape, zero_point=3)
        free = {"MEAN": 3, "SUM": 100, "REDUCE_PROD": 30}
        out = draw.spec(reduced, free[op]) if op in free else x.like(reduced)
        return builder.op(op, [x, axes], out, keep_dims=keep)

    return repeated(dtype, cases, add)


@pytest.mark.parametrize(
    ("op", "dtype", "backend"),
    forms(
        {
            "MEAN": "float32 int8 uint8 int16 int32 int64 micro:int8 micro:int16",
            "SUM": "float32 int32 int64 micro:int8 micro:int16",
            "REDUCE_MAX": "float32 int8 uint8 int16 int32 int64 micro:int8",
            "REDUCE_MIN": "float32 int8 int16 int64 micro:int8",
        }
    ),
)
def test_reductions(op, dtype, backend):
    check(reduction(op, dtype, REDUCTIONS), dtype, backend)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_quantized_sum_follows_the_optimized_kernel(dtype):
    # The reference kernel reads every quantized input as uint8.
    check(reduction("SUM", dtype, REDUCTIONS), dtype, "optimized")


@pytest.mark.parametrize(
    ("op", "dtype", "backend"),
    forms({"REDUCE_PROD": "float32 int8 int16 int32", "REDUCE_ANY": "bool", "REDUCE_ALL": "bool"}),
)
def test_short_reductions(op, dtype, backend):
    check(reduction(op, dtype, SHORT_REDUCTIONS), dtype, backend)


def test_axes_may_be_computed():
    model = one_op("SUM", [Spec((3, 3)), Spec((1,), "int32")], Spec((3,)))
    assert_close(model, [None, [[0], [1], [-2]]])


@pytest.mark.parametrize(
    ("op", "dtype", "backend"),
    forms({"ARG_MAX": "float32 int8 uint8 int32 micro:int8", "ARG_MIN": "float32 int8 micro:int8"}),
)
def test_arg_extrema(op, dtype, backend):
    def add(builder, draw, axis):
        shape = (5, 200, 3)
        wide = axis == 0 and backend != "micro"
        out = Spec(np.delete(shape, axis), "int64" if wide else "int32")
        return builder.op(op, [draw.spec(shape), [axis]], out, output_type=4 if wide else 2)

    assert_exact(repeated(dtype, [0, 1, -1], add), backend=backend)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_cumsum(dtype):
    def add(builder, draw, index):
        spec = draw.spec((3, 8, 5))
        options = {"exclusive": bool(index & 1), "reverse": bool(index & 2)}
        return builder.op("CUMSUM", [spec, const(index % 3 - 1)], spec, **options)

    assert_close(repeated(dtype, range(12), add))


@pytest.mark.parametrize(
    ("op", "dtype", "backend"),
    forms(
        {
            "SOFTMAX": "float32 int8 uint8 int16 micro:int8 micro:int16",
            "LOG_SOFTMAX": "float32 int8 uint8 micro:int8",
            "L2_NORMALIZATION": "float32 int8 uint8 micro:int8",
        }
    ),
)
def test_rows(op, dtype, backend):
    def add(builder, draw, case):
        shape, width = case
        params, options = (), {"beta": 0.7} if op == "SOFTMAX" else {}
        if dtype != "float32":
            offset = 128 * (dtype == "uint8")
            others = {"LOG_SOFTMAX": (1 / 16, 127 + offset), "L2_NORMALIZATION": (1 / 128, offset)}
            params = others.get(op, PROBABILITIES[dtype])
        return builder.op(op, [draw.spec(shape, width)], Spec(shape, dtype, *params), **options)

    cases = [(shape, width) for shape in ROWS for width in (1, 10, 100)]
    check(repeated(dtype, cases, add), dtype, backend)


@pytest.mark.parametrize("backend", ["reference", "micro"])
def test_softmax_from_int8_to_int16(backend):
    out = Spec((20, 30), "int16", 2**-16, -32768)
    assert_exact(one_op("SOFTMAX", [Spec((20, 30), "int8", 0.05)], out, beta=1.0), backend=backend)


@pytest.mark.parametrize("depth", [600, 4095, 5000, 70000])
def test_long_flat_softmax_rows_come_out_right(depth):
    # The runtimes' 32-bit arithmetic gives out here, so the real function is the oracle.
    row = np.zeros((1, depth), np.int8)
    row[0, 0] = 70
    out = Spec((depth,), "int8", *PROBABILITIES["int8"])
    model = one_op("SOFTMAX", [Spec((depth,), "int8", 0.01)], out, beta=1.0)
    (got,) = run_ours(model, [row]).values()
    weights = np.exp(row * 0.01)
    np.testing.assert_allclose(got + 128.0, 256 * weights / weights.sum(), atol=0.51)


@pytest.mark.parametrize(
    ("op", "dtype", "backend"), forms({"RESIZE_BILINEAR": "float32 int8 int16 uint8 micro:int8"})
)
def test_resize(op, dtype, backend):
    def add(builder, draw, case):
        (shape, size), mode = case
        x = draw.spec(shape)
        options = {"align_corners": mode == 1, "half_pixel_centers": mode == 2}
        return builder.op(op, [x, size], x.like((shape[0], *size, shape[3])), **options)

    sizes = [
        ((2, 5, 7, 19), [10, 14]),
        ((1, 9, 13, 3), [4, 30]),
        ((1, 1, 1, 32), [3, 2]),
        ((1, 6, 33, 1), [1, 7]),
    ]
    check(repeated(dtype, [(s, mode) for s in sizes for mode in range(3)], add), dtype, backend)


@pytest.mark.parametrize(
    ("op", "second", "words"),
    [
        ("MEAN", [4], "axis 4"),
        ("ARG_MAX", [0, 1], "no kernel"),
        ("CUMSUM", [0, 1], "one axis"),
        ("RESIZE_BILINEAR", [0, 3], "positive height"),
    ],
)
def test_refusals(op, second, words):
    spec = Spec((1, 2, 2, 1))
    assert_refused(one_op(op, [spec, second], spec), words)
