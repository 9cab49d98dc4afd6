"""The harness itself, against values worked out by hand."""

import numpy as np
import pytest

from builder import Builder, Spec, const, one_op, op_names
from oracle import RuntimeFailure, run_real


@pytest.mark.parametrize("backend", ["reference", "optimized", "xnnpack", "micro"])
def test_quantization_constants_and_options_reach_the_runtime(backend):
    x = Spec((3,), "int8", 0.5, 1)
    model = one_op("ADD", [x, const([2, 2, 2], "int8", 1.0)], x, fused_activation_function=1)
    (y,) = run_real(model, [[[-9, 1, 5]]], backend).values()
    assert y.tolist() == [[1, 5, 9]]


def test_signatures_and_dynamic_shapes():
    b = Builder()
    b.output(b.op("NEG", [Spec((-1,))], Spec((-1,), name="y"))).signature("negate")
    b.subgraph()
    b.output(b.op("MUL", [Spec((1,)), [3.0]], Spec((1,), name="y"))).signature("triple")
    assert op_names(b.build()) == ["NEG", "MUL"]
    assert run_real(b.build(), [[[1, 2]]], signature="negate")["y"].tolist() == [[-1, -2]]
    assert run_real(b.build(), [[[2]]], signature="triple")["y"].tolist() == [[6]]


def test_an_abort_is_reported():
    x = Spec((1, 1000), "int8", 1e-12)
    model = one_op("SOFTMAX", [x], Spec(x.shape, "int8", 1 / 256, -128), beta=1.0)
    with pytest.raises(RuntimeFailure):
        run_real(model, [np.zeros((1, 1, 1000))])
