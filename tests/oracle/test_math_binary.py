import numpy as np
import pytest

from builder import Spec, const, one_op
from math_cases import forms, repeated
from oracle import assert_close, assert_exact, assert_refused, quantize, random_values, run_real

# Equal, scalar, per channel, per row, crossed, and longer than one run.
SHAPES = [
    ((3, 67), (3, 67)),
    ((2, 5, 19), ()),
    ((1,), (7, 33)),
    ((1, 9, 11, 24), (24,)),
    ((2, 6, 5, 3), (2, 1, 1, 3)),
    ((1, 40, 70), (1, 40, 1)),
    ((3, 1, 5, 1), (1, 4, 1, 6)),
    ((2, 1, 3, 2, 5), (3, 1, 1, 5)),
    ((2, 4500), (2, 1)),
]
EVERYWHERE = "int8 int16 uint8 micro:int8 micro:int16"
FUSED = {"ADD", "SUB", "MUL", "DIV"}
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]


def binary(op, dtype, shapes=SHAPES, result=None):
    def add(builder, draw, case):
        index, (left, right) = case
        a, b = draw.spec(left), draw.spec(right)
        out = draw.spec(np.broadcast_shapes(left, right), 16)
        if op in ("MAXIMUM", "MINIMUM"):
            b, out = a.like(right), a.like(out.shape)
        options = {"fused_activation_function": index % 4} if op in FUSED else {}
        return builder.op(op, [a, b], Spec(out.shape, result) if result else out, **options)

    return repeated(dtype, enumerate(shapes), add)


@pytest.mark.parametrize(
    ("op", "dtype", "backend"),
    forms(
        {
            "ADD": EVERYWHERE + " int32 int64",
            "SUB": EVERYWHERE + " int32 int64",
            "MUL": EVERYWHERE + " int32 int64",
            "SQUARED_DIFFERENCE": "int8 int32 micro:int8 micro:int16",
            "MAXIMUM": EVERYWHERE + " int32 int64",
            "MINIMUM": EVERYWHERE + " int32 int64",
        }
    ),
)
def test_integer_arithmetic(op, dtype, backend):
    assert_exact(binary(op, dtype), backend=backend, both_kernels=dtype == "int8")


@pytest.mark.parametrize(
    "op",
    ["ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM", "PRELU", "FLOOR_MOD"],
)
def test_float_arithmetic(op):
    shapes = [pair for pair in SHAPES if op != "PRELU" or pair[0] == np.broadcast_shapes(*pair)]
    assert_exact(binary(op, "float32", shapes), both_kernels=True)


@pytest.mark.parametrize("op", ["ADD", "MULTIPLY", "MAXIMUM", "MINIMUM", "AND", "SHIFT_LEFT"])
def test_stablehlo(op):
    spec = Spec((5, 7), "int32" if op in ("AND", "SHIFT_LEFT") else "float32")
    second = np.arange(35).reshape(1, 5, 7) % 20
    assert_exact(one_op("STABLEHLO_" + op, [spec, spec], spec), [None, second], "optimized")


@pytest.mark.parametrize("backend", ["reference", "micro"])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_prelu_has_an_int8_slope(dtype, backend):
    def add(builder, draw, shape):
        slope = const(random_values(shape, "int8"), "int8", draw.random.uniform(0.001, 0.01), 9)
        x = draw.spec((2, 9, 11, 24))
        return builder.op("PRELU", [x, slope], draw.spec(x.shape))

    model = repeated(dtype, [(24,), (1, 1, 24), (1,), (9, 11, 24)] * 2, add)
    assert_exact(model, backend=backend, both_kernels=True)


@pytest.mark.parametrize("op", ["ADD", "SUB"])
@pytest.mark.parametrize("scales", [(2**-9, 2**-12), (2**-13, 2**-9)])
def test_int16_sum_by_shifts(op, scales):
    inputs = [Spec((500,), "int16", scale) for scale in scales]
    assert_exact(one_op(op, inputs, Spec((500,), "int16", 2**-9), pot_scale_int16=True))


@pytest.mark.parametrize(("op", "dtype", "backend"), forms({"DIV": "int8 int16 uint8 micro:int8"}))
@pytest.mark.parametrize("scale", [0.003, 0.1])
def test_quantized_division(op, dtype, backend, scale):
    spec = Spec((2000,), dtype, 0.05)
    divisors = random_values((1, 2000), dtype, 5)
    model = one_op(op, [spec, spec], Spec((2000,), dtype, scale))
    assert_exact(model, [None, np.where(divisors == 0, 1, divisors)], backend)


@pytest.mark.parametrize(
    ("op", "dtype", "backend"),
    forms(
        {
            "MUL": "uint32",
            "DIV": "int32",
            "FLOOR_DIV": "float32 int32 int16 int8",
            "FLOOR_MOD": "int32 int64 int16 int8",
            "BITWISE_XOR": "int8 uint16 int32 uint32",
            "RIGHT_SHIFT": "int8 uint8 int16 int32 uint32",
        }
    ),
)
def test_plain_numbers(op, dtype, backend):
    second = np.array([[[-7], [-2], [1], [3], [9], [40]]]).astype(dtype)
    model = one_op(op, [Spec((6, 50), dtype), Spec((6, 1), dtype)], Spec((6, 50), dtype))
    assert_exact(model, [None, second], "optimized")


@pytest.mark.parametrize("exponent", [2.0, 3.0, 0.5, -1.0, [1.5, 2.0, 4.0]])
def test_float_power(exponent):
    assert_close(one_op("POW", [Spec((20, 3)), const(exponent)], Spec((20, 3))))


def test_integer_power():
    spec = Spec((10, 4), "int32")
    assert_exact(one_op("POW", [spec, [0, 1, 2, 3]], spec))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_atan2(dtype):
    spec = Spec((50,), dtype)
    assert_close(one_op("ATAN2", [spec, spec], spec), backend="optimized")


def test_complex_product():
    spec = Spec((4, 5), "complex64")
    assert_close(one_op("MUL", [spec, spec.like((5,))], spec))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_add_n(dtype):
    spec = Spec((4, 9), dtype)
    assert_close(one_op("ADD_N", [spec] * 3, spec))


@pytest.mark.parametrize("op", ["LOGICAL_AND", "LOGICAL_OR"])
def test_logic(op):
    spec = Spec((4, 9), "bool")
    assert_exact(one_op(op, [spec, spec.like((4, 1))], spec))


@pytest.mark.parametrize(
    ("op", "dtype", "backend"), forms({"all": "float32 int32 int64 int8 uint8 int16 micro:int8"})
)
def test_comparisons(op, dtype, backend):
    def add(builder, draw, case):
        name, width = case
        a = draw.spec((60, 1), width)
        b = a.like((60,)) if dtype == "int16" else draw.spec((60,), width)
        return builder.op(name, [a, b], Spec((60, 60), "bool"))

    cases = [(name, width) for name in COMPARISONS for width in (0.1, 20)]
    assert_exact(repeated(dtype, cases, add), backend=backend)


@pytest.mark.parametrize(
    ("op", "second", "words"),
    [
        ("DIV", [1, 0, 1], "divided by zero"),
        ("FLOOR_MOD", [0], "divided by zero"),
        ("POW", [-1], "negative power"),
        ("ADD", [1, 2], "do not broadcast"),
        ("ADD", [1.0], "one type"),
    ],
)
def test_refusals(op, second, words):
    spec = Spec((3,), "int32")
    assert_refused(one_op(op, [spec, second], spec), words)


def test_comparison_with_a_large_scale_is_refused():
    spec = Spec((3,), "int8", 3.0)
    assert_refused(one_op("LESS", [spec, spec], Spec((3,), "bool")), "keep it in float")


@pytest.mark.parametrize("spread", [0.001, 1.0, 500.0])
@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_converted_comparisons_hold_at_any_magnitude(spread, mode):
    model = one_op("LESS", [Spec((400,)), Spec((400,))], Spec((400,), "bool"))
    a, b = (random_values((4, 400), "float32", seed) * spread for seed in (1, 2))
    (got,) = run_real(quantize(model, [a, b], ["--mode", mode]), [a, b]).values()
    assert np.mean(got == (a < b)) > 0.98
