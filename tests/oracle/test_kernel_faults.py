"""Each row of converter/targets/kernel_faults.cc: the real runtime has the fault, and our file not."""

import numpy as np
import pytest

from builder import Spec, one_op
from net import Net, affine, convert, decibels, normal
from oracle import RuntimeFailure, assert_exact, delegate_leaves, run_real
from releases import RELEASES, run_in


def int8(shape, scale, zero_point=0):
    return Spec(shape, "int8", scale, zero_point)


def kernels_disagree(model, data, first, second):
    (a,), (b,) = (run_real(model, data, backend).values() for backend in (first, second))
    return np.abs(a.astype(int) - b).max() > 100


def attention(n, x, mask=None, sharpness=1.0):
    scores = n.zip("MUL", n.matmul(n.dense(x, 16), n.dense(x, 16), adj_y=True), sharpness / 4)
    shares = n.softmax(scores if mask is None else n.zip("ADD", scores, mask))
    return n.matmul(shares, n.dense(x, 16, act=1))


@pytest.mark.parametrize("release", RELEASES)
def test_product_with_a_zero_point(release):
    operands = [int8((1, 8, 16), 0.02), int8((1, 16, 8), 0.02, -60)]
    product = one_op("BATCH_MATMUL", operands, int8((1, 8, 8), 0.2), version=2)
    assert delegate_leaves(product) == ["BATCH_MATMUL"]

    n = Net()
    n.out(y=attention(n, n.feed("x", (1, 12, 16))))
    result, data = convert(n, "--integer-only"), n.data(8, 2)
    assert [affine(operands[1])[1] for operands in result.operands("BATCH_MATMUL")] == [0, 0]
    assert "BATCH_MATMUL" not in delegate_leaves(result.model)
    want = run_real(result.original, data)["y"]
    assert decibels(want, run_in(release, result.model, data, "xnnpack")["y"]) > 25


@pytest.mark.parametrize("name", ["ADD", "MUL"])
def test_results_wrap_from_16_bits_on(name):
    def wraps(steps):
        scale = 255 * (255 if name == "MUL" else 2) / steps
        model = one_op(name, [int8((32,), 1.0, -128)] * 2, int8((32,), scale, 127), version=3)
        return kernels_disagree(model, [np.full((1, 32), 127)] * 2, "reference", "optimized")

    assert wraps(33_000) and not wraps(32_639)


@pytest.mark.parametrize("flags", [[], ["--no-graph-rewrites"]])
def test_sum_that_wraps(flags):
    n = Net()
    x = n.dense(n.feed("x", (1, 16, 4)), 16)
    hidden = n.feed("mask", (1, 1, 16), lambda random, shape: random.random(shape) < 0.4)
    mask = n.zip("MUL", hidden, -1e4)
    sharp = n.zip("MUL", attention(n, x, mask, sharpness=300), 0.02)
    n.out(y=attention(n, n.zip("ADD", x, sharp), mask))
    assert convert(n, "--no-rescue", *flags).sqnr() > 20


def test_product_that_wraps():
    n = Net()
    x = n.feed("x", (1, 64), normal(30))
    # The factors are never large together, until they are rounded or the data changes.
    n.out(y=n.zip("MUL", n.map("RELU", x), n.zip("ADD", n.map("RELU", n.map("NEG", x)), 0.01)))
    result = convert(n, "--no-rescue", "--integer-only", status=None)
    for a, b, product in (operands for operands in result.operands("MUL")):
        assert 255 * 255 * affine(a)[0] * affine(b)[0] / affine(product)[0] < 32_640


@pytest.mark.parametrize("flags", ["--no-graph-rewrites", "--integer-only", "--mode int16x8"])
@pytest.mark.parametrize("length", [10, -1])
def test_sum_read_as_uint8(flags, length):
    alone = one_op("SUM", [int8((1, 8), 0.1), [1]], int8((1,), 0.4), version=2)
    assert kernels_disagree(alone, [np.full((1, 1, 8), -60)], "reference", "optimized")

    n = Net()
    n.out(y=n.reduce("SUM", n.dense(n.feed("x", (1, length, 16)), 16), [1], keep=False))
    data = {"x": np.random.default_rng(1).normal(size=(64, 1, 10, 16)).astype("f")}
    assert convert(n, *flags.split(), calib={None: data}).sqnr(data=data) > 30


@pytest.mark.parametrize("flags", ["", "--integer-only", "--target micro --integer-only"])
def test_flat_softmax(flags):
    def softmax(length):
        ends = int8((1, length), 0.1), int8((1, length), 1 / 256, -128)
        return one_op("SOFTMAX", [ends[0]], ends[1], version=2, beta=1.0)

    backend = "micro" if "micro" in flags else "reference"
    run_real(softmax(511), [np.zeros((1, 1, 511))], backend)
    with pytest.raises(RuntimeFailure, match="died"):
        run_real(softmax(512), [np.zeros((1, 1, 512))], backend)

    n = Net()
    n.out(y=n.softmax(n.dense(n.feed("x", (1, 32)), 600, gain=4, bias=None)))
    result = convert(n, *flags.split())
    assert result.computing_in("float32") == []
    blank = assert_exact(result.model, [np.zeros((1, 1, 32))], backend)["y"]
    assert np.abs(blank - 1 / 600).max() < 1 / 256
    assert result.sqnr(backends=[backend, "xnnpack"]) > 18


@pytest.mark.parametrize("flags", ["", "--mode int16x8", "--mode float16"])
def test_overwritten_alias(flags):
    n = Net()
    shared = n.zip("MUL", n.conv(n.feed("x", (1, 8, 8, 8)), 8), n.weights(8, 8, 8, deviation=1))
    gate = n.reshape(n.softmax(n.reshape(shared, 1, 64, 8)), 1, 8, 8, 8)
    n.out(y=n.conv(n.zip("MUL", gate, shared), 4))
    result, data = convert(n, *flags.split()), n.data(8, 2)
    want = run_real(result.original, data, "xnnpack")["y"]
    assert decibels(want, run_real(result.original, data, "optimized")["y"]) < 15
    for backend in ("reference", "optimized", "xnnpack"):
        assert decibels(want, result.run(data, backend)["y"]) > 22
