"""What each definition claims, checked by converting its operator and running the result."""

import numpy as np
import pytest

from builder import Builder, Spec, op_names
from oracle import quantize, random_values, run_real

X = Spec((1, 4, 4, 6))
UNARY = """RELU RELU6 LEAKY_RELU ABS HARD_SWISH LOGISTIC TANH ELU EXP LOG SQRT RSQRT SOFTMAX
    LOG_SOFTMAX L2_NORMALIZATION NEG SQUARE RELU_N1_TO_1 RELU_0_TO_1 GELU"""
BINARY = "ADD SUB MUL DIV SQUARED_DIFFERENCE MAXIMUM MINIMUM"
OPTIONS = {"SOFTMAX": {"beta": 1.0}, "LEAKY_RELU": {"alpha": 0.2}}


def all_operators():
    builder = Builder()
    x, positive = builder.input(X), builder.input(X)
    for op in UNARY.split():
        source = positive if op in ("LOG", "SQRT", "RSQRT") else x
        builder.output(builder.op(op, [source], X, **OPTIONS.get(op, {})))
    for op in BINARY.split():
        builder.output(builder.op(op, [x, positive], X))
    builder.output(builder.op("PRELU", [x, [0.1, -0.2, 0.3, 0.0, 0.5, 1.2]], X))
    for op in ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"]:
        builder.output(builder.op(op, [positive, [1]], Spec((1, 4, 6))))
    builder.output(builder.op("RESIZE_BILINEAR", [x, [8, 8]], Spec((1, 8, 8, 6))))
    return builder.build()


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_converted_operators_load_and_stay_close(mode):
    model = all_operators()
    data = [random_values((16, *X.shape), "float32", seed) for seed in (1, 2)]
    data[1] = 0.5 + np.abs(data[1]) / 2
    converted = quantize(model, data, ["--effort", "fast", "--mode", mode])
    assert "QUANTIZE" in op_names(converted)
    want = run_real(model, data, "optimized").values()
    for backend in ("optimized", "xnnpack"):
        got = run_real(converted, data, backend).values()
        for op, ours, theirs in zip(op_names(model), got, want, strict=True):
            assert np.linalg.norm(ours - theirs) < 0.05 * np.linalg.norm(theirs), (op, backend)
