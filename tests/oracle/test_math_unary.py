import numpy as np
import pytest

from builder import Builder, Spec, const, one_op
from math_cases import Draw, forms, repeated
from oracle import assert_close, assert_exact, assert_refused, random_values

BYTES = "int8 uint8"
BOTH = "int8 int16 micro:int8 micro:int16"
FIXED_OUTPUTS = {
    "LOGISTIC": {"int8": (2**-8, -128), "uint8": (2**-8, 0), "int16": (2**-15, 0)},
    "TANH": {"int8": (2**-7, 0), "uint8": (2**-7, 128), "int16": (2**-15, 0)},
}
ROOTS = ("SQRT", "RSQRT")
# The reference resolver lacks these.
OPTIMIZED_ONLY = ("ELU", "CEIL", "ROUND", "SIGN")


def every_value(dtype, positive=False):
    """One sample with the whole type; of int16, a spread."""
    info = np.iinfo(dtype)
    step = 7 if dtype == "int16" else 1
    return np.arange(0 if positive and step > 1 else info.min, info.max + 1, step)[None]


@pytest.mark.parametrize(
    ("op", "dtype", "backend"),
    forms(
        {
            "RELU": BOTH + " uint8",
            "RELU6": BOTH + " uint8",
            "RELU_N1_TO_1": BYTES,
            "RELU_0_TO_1": BYTES,
            "LEAKY_RELU": BOTH + " uint8",
            "ABS": BOTH,
            "HARD_SWISH": BYTES + " micro:int8",
            "LOGISTIC": BOTH + " uint8",
            "TANH": BOTH + " uint8",
            "ELU": "int8 micro:int8",
            "GELU": BYTES + " int16",
            "EXP": "int8 int16",
            "LOG": "int8 int16",
            "SQRT": "int8 int16",
            "RSQRT": BOTH,
        }
    ),
)
def test_quantized(op, dtype, backend):
    values = every_value(dtype, op in ROOTS)

    def add(builder, draw, index):
        width = 0.5 * 1.2**index
        x = draw.spec(values.shape[1:], width, -128 if op in ROOTS else None)
        out = draw.spec(x.shape, width if "RELU" in op or op in ("ABS", "HARD_SWISH") else 8)
        if op in FIXED_OUTPUTS:
            out = Spec(x.shape, dtype, *FIXED_OUTPUTS[op][dtype])
            if dtype == "int16" and index < 4:
                x = Spec(x.shape, dtype, [2**-13, 2**-12, 2**-11, 10][index])
        options = {
            "LEAKY_RELU": {"alpha": [0.01, 0.3, -0.5, 1.7][index % 4]},
            "GELU": {"approximate": index % 2 == 1},
        }
        return builder.op(op, [x], out, **options.get(op, {}))

    if op in OPTIMIZED_ONLY and backend == "reference":
        backend = "optimized"
    assert_exact(repeated(dtype, range(24), add), [values] * 24, backend)


def test_float():
    names = """RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH LOGISTIC TANH ELU GELU EXP LOG ABS NEG
        SIGN SQRT RSQRT SQUARE SIN COS FLOOR CEIL ROUND"""
    special = [0, 0.5, 1.5, 2.5, -0.5, -2.5, 1e-6, -1e-6, 30, -30, 80, -80]
    values = np.append(np.linspace(-9, 9, 301), special)[None]
    builder, spec = Builder(), Spec(values.shape[1:])
    x = builder.input(spec)
    cases = [(name, {}) for name in names.split()]
    for name, options in [*cases, ("GELU", {"approximate": True}), ("LEAKY_RELU", {"alpha": 1.3})]:
        builder.output(builder.op(name, [x], spec, **options))
    assert_close(builder.build(), [values], "optimized", rtol=3e-6, atol=2e-6, both_kernels=True)


@pytest.mark.parametrize(
    ("op", "dtype", "backend"),
    forms({"ABS": "int32 int16", "NEG": "int32 int64", "SIGN": "int32", "LOGICAL_NOT": "bool"}),
)
def test_plain_integers(op, dtype, backend):
    spec = Spec((300,), dtype)
    assert_exact(one_op(op, [spec], spec), backend="optimized")


def test_cast():
    types = "float32 float16 float64 int8 uint8 int16 uint16 int32 uint32 int64 bool complex64"
    builder, data = Builder(), []
    for source in types.split():
        x = builder.input(Spec((40,), source))
        values = random_values((1, 40), source)
        data.append(values * 90 if values.dtype.kind == "f" else values)
        for target in types.split():
            builder.output(builder.op("CAST", [x], Spec((40,), target)))
    assert_exact(builder.build(), data)


@pytest.mark.parametrize(
    ("op", "dtype", "backend"), forms({"QUANTIZE": "int8 uint8 int16 micro:int8 micro:int16"})
)
def test_to_and_from_float(op, dtype, backend):
    def add(builder, draw, index):
        stored = draw.spec((601,), 4) if index else Spec((601,), dtype, 0.25)
        quantized = builder.op(op, [Spec((601,))], stored)
        builder.output(quantized)
        return builder.op("DEQUANTIZE", [quantized], Spec((601,)))

    ties = np.arange(-300, 301)[None] / 8
    assert_exact(repeated(dtype, range(6), add), [ties], backend, both_kernels=True)


@pytest.mark.parametrize(
    ("backend", "pairs"),
    [
        ("reference", "int8:int8 int8:uint8 uint8:int8 uint8:uint8 int8:int16 uint8:int16"),
        ("reference", "int16:int8 int16:int16 int16:int32"),
        ("micro", "int8:int8 int8:uint8 uint8:int8 int8:int16 int16:int8 int16:int16 int16:int32"),
    ],
)
def test_requantize(backend, pairs):
    builder = Builder()
    for pair in pairs.split():
        source, target = pair.split(":")
        draw, other = Draw(source), Draw(target)
        for width in (2, 8, 30):
            out = Spec((900,), target, 1e-5) if target == "int32" else other.spec((900,), width)
            builder.output(builder.op("QUANTIZE", [draw.spec((900,))], out))
    assert_exact(builder.build(), backend=backend, both_kernels=True)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_per_axis(axis):
    shape = (3, 4, 21)
    steps = np.arange(shape[axis])
    builder = Builder()
    stored = Spec(shape, "int8", 0.01 * (1 + steps), steps - 2, axis)
    quantized = builder.op("QUANTIZE", [Spec(shape)], stored)
    builder.output(quantized, builder.op("DEQUANTIZE", [quantized], Spec(shape)))
    assert_exact(builder.build())


@pytest.mark.parametrize(
    "stored",
    [
        const(np.linspace(-3, 3, 15).reshape(3, 5), "float16"),
        const(np.arange(-7, 8).reshape(3, 5), "int4", 0.3),
        const(np.arange(-7, 8).reshape(3, 5), "int4", [0.3, 0.1, 2]),
        const(np.arange(-7, 8).reshape(3, 5), "int8", [0.3, 0.1, 2]),
        Spec((3, 5), "float16"),
    ],
)
def test_stored_weights(stored):
    builder, spec = Builder(), Spec((3, 5))
    builder.output(builder.op("ADD", [spec, builder.op("DEQUANTIZE", [stored], spec)], spec))
    assert_exact(builder.build())


def test_through_int4():
    builder, spec = Builder(), Spec((3, 5))
    packed = builder.op("QUANTIZE", [spec], Spec((3, 5), "int4", 0.15))
    assert_exact(builder.output(builder.op("DEQUANTIZE", [packed], spec)).build())


def test_fake_quant():
    def add(builder, draw, case):
        low, high, bits = case
        spec = draw.spec((400,))
        return builder.op("FAKE_QUANT", [spec], spec, min=low, max=high, num_bits=bits)

    cases = [(-1.1, 2.3, 8), (0.2, 1.5, 8), (-2.0, -0.1, 4), (-3.0, 3.0, 16)]
    assert_exact(repeated("float32", cases, add))


@pytest.mark.parametrize(
    ("op", "source", "target", "words"),
    [
        ("RSQRT", ("int8", 0.1, 100), ("int8", 0.1), "negative value"),
        ("SIN", ("int8", 0.1), ("int8", 0.1), "no kernel"),
        ("RELU", ("int16", 0.1, 3), ("int16", 0.1), "zero point 0"),
        ("HARD_SWISH", ("int8", 1.0), ("int8", 0.001), "128 times"),
        ("TANH", ("int16", 0.1), ("int16", 0.1), "must have the scale"),
    ],
)
def test_refusals(op, source, target, words):
    assert_refused(one_op(op, [Spec((9,), *source)], Spec((9,), *target)), words)


@pytest.mark.parametrize("backend", ["reference", "micro"])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("alpha", [-0.5, -0.25, -0.375, -1.5, -0.3])
def test_ties_of_a_negative_slope(alpha, dtype, backend):
    spec = Spec((4000,), dtype, 2**-6)
    assert_exact(one_op("LEAKY_RELU", [spec], spec, alpha=alpha), backend=backend)
