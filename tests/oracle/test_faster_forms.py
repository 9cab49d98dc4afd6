"""The last rewrites for LiteRT, and the forms that modes avoid, in the real runtime."""

import json

import numpy as np
import pytest

from builder import Spec
from net import RELU, Net, convert, decibels
from operator_catalog import alone, lstm
from oracle import assert_exact, delegate_leaves, run_real

FAST = ["--effort", "fast", "--no-rescue"]


def around(step, side=32, depth=16, out=8):
    """A step between two convolutions."""
    n = Net()
    return n.out(y=n.conv(step(n, n.conv(n.feed("x", (1, side, side, 4)), depth)), out))


def to_the_end(n, x):
    return n.op("SLICE", [x, [0, 1, 0, 8], [-1, 30, -1, -1]], Spec((1, 30, 32, 8)))


def wide_amounts(n, x):
    return n.pad(x, np.array([[0, 0], [2, 0], [0, 3], [0, 0]], np.int64))


def computed_weights(n, x):
    weights = n.reshape(n.conv(n.feed("w", (1, 4, 4, 4)), 16), 16, 16)
    product = n.op("FULLY_CONNECTED", [x, weights, None], Spec((1024, 16)))
    return n.reshape(product, 1, 32, 32, 16)


def padded_pool(n, x, act=RELU):
    inputs = [n.conv(x, 16, act=act), [[0, 0], [1, 1], [1, 1], [0, 0]], n.floats(-np.inf)]
    return n.pool("MAX_POOL_2D", n.op("PADV2", inputs, Spec((1, 34, 34, 16))), 3)


def faint_term(n, x):
    return n.zip(
        "ADD",
        x,
        n.conv(x, 16, 1, w=n.weights(16, 1, 1, 16, deviation=1e-5), bias=n.floats(np.zeros(16))),
    )


@pytest.mark.parametrize(
    ("step", "left", "flags"),
    [
        (to_the_end, "SLICE", ""),
        (to_the_end, "SLICE", "--mode dynamic"),
        (wide_amounts, "PAD", ""),
        (padded_pool, "PADV2", ""),
        (padded_pool, "PADV2", "--mode dynamic"),
        (lambda n, x: n.map("LEAKY_RELU", x, alpha=0.001), "LEAKY_RELU", ""),
        (lambda n, x: n.map("LEAKY_RELU", x, alpha=-0.001), "LEAKY_RELU", ""),
        (faint_term, "ADD", ""),
        (computed_weights, "FULLY_CONNECTED", ""),
        (computed_weights, "FULLY_CONNECTED", "--mode weight-only"),
    ],
)
def test_a_cheap_condition_of_the_delegate_is_met_at_no_loss(step, left, flags):
    n = around(step)
    plain = convert(n, *FAST, *flags.split(), "--no-graph-rewrites", calib=8)
    result = convert(n, *FAST, *flags.split(), calib=8)
    assert left in delegate_leaves(plain.model) and delegate_leaves(result.model) == []
    assert result.sqnr() > plain.sqnr() - 0.3 > 25


@pytest.mark.parametrize("mode", ["int8", "dynamic"])
def test_negative_values_keep_the_lowest_padding_before_a_pool(mode):
    result = convert(around(lambda n, x: padded_pool(n, x, act=0)), *FAST, "--mode", mode, calib=8)
    assert "PADV2" in result.ops and result.sqnr() > 25


def test_an_old_release_keeps_its_dense_layer():
    result = convert(around(computed_weights), *FAST, "--runtime", "tflite-2.14", calib=8)
    assert "BATCH_MATMUL" not in result.ops


def prelu(n, x):
    return n.zip("PRELU", x, n.floats(np.linspace(-0.5, 1.8, n.shape(x)[3])))


def upsample(side, n, x):
    shape = [1, 32 * side, 32 * side, 3]
    inputs = [shape, n.weights(3, side, side, 16), x, n.weights(3)]
    options = {"stride_h": side, "stride_w": side, "fused_activation_function": RELU}
    return n.op("TRANSPOSE_CONV", inputs, Spec(shape), 4, **options)


def lone_relu(n, x):
    return n.zip("ADD", n.map("RELU", x), x)


@pytest.mark.parametrize(
    ("step", "depth", "flags", "gone", "products"),
    [
        (prelu, 16, "", "PRELU", 0),
        (prelu, 256, "", "PRELU", 1),
        (prelu, 16, "--no-dot-products", "PRELU", 1),
        (lone_relu, 16, "", "RELU", 0),
        (lambda n, x: n.map("HARD_SWISH", x), 16, "", "DEPTHWISE_CONV_2D", 1),
        (lambda n, x: n.pad(x, [[0, 0]] * 3 + [[3, 5]]), 16, "", "PAD", 0),
        (lambda n, x: upsample(2, n, x), 16, "", "TRANSPOSE_CONV", 0),
        (lambda n, x: upsample(3, n, x), 16, "--per-tensor", "TRANSPOSE_CONV", 0),
        (lambda n, x: upsample(2, n, x), 16, "--mode dynamic", "TRANSPOSE_CONV", 0),
    ],
)
def test_a_cheaper_form_computes_the_same(step, depth, flags, gone, products):
    # Idle weights make the file large enough for a few hundred bytes not to count.
    n = around(step, depth=depth)
    n.out(z=n.dense(n.feed("other", (1, 256)), 256))
    plain = convert(n, *FAST, *flags.split(), "--no-graph-rewrites", calib=8)
    result = convert(n, *FAST, *flags.split(), calib=8)
    assert gone not in result.ops and result.ops.count("MUL") == products
    assert delegate_leaves(result.model) == []
    assert result.sqnr("y") > max(plain.sqnr("y") - 4, 26)
    if "dynamic" not in flags:
        assert_exact(result.model, n.data(2, 3))


def test_a_form_that_costs_more_bytes_than_it_saves_time_is_not_taken():
    n = Net()
    x = n.feed("x", (1, 64, 64, 16))
    for _ in range(12):
        x = n.pool("MAX_POOL_2D", x, 2, 1)
    assert "MUL" in convert(n.out(y=n.zip("MUL", x, n.weights(16))), *FAST, calib=4).ops


@pytest.mark.parametrize("flags", ["--mode dynamic", "--recipe dynamic_wi8_afp32"])
def test_dynamic_depthwise_layers_stay_on_the_delegate_with_8_bit_weights(flags):
    result = convert(around(lambda n, x: n.conv(x, None), 8, 128), *flags.split(), calib=0)
    assert delegate_leaves(result.model) == [] and result.constants("int8", 9 * 128)
    assert result.sqnr() > 35


def test_an_lstm_is_integer_only_on_request(tmp_path):
    def reads_floats(*flags):
        return "QUANTIZE" not in convert(alone(lstm), *FAST, *flags, calib=4).ops

    recipe = tmp_path / "recipe.json"
    assert reads_floats("--save-recipe", recipe) and reads_floats("--recipe", recipe)
    assert not reads_floats("--max-float-ops", 0)
    assert not reads_floats("--integer-only", "--save-recipe", recipe)
    assert not reads_floats("--recipe", recipe)
    assert convert(alone(lstm), *FAST, calib=4).constants("int8", 64 * 64)


@pytest.mark.parametrize(("flags", "floats"), [("", ["SOFTMAX"]), ("--max-float-ops 0", [])])
def test_a_large_softmax_that_int8_cannot_take_runs_in_float(flags, floats):
    n = Net()
    n.out(y=n.dense(n.softmax(n.dense(n.feed("x", (1, 64, 16)), 600, gain=4)), 4))
    result = convert(n, *FAST, *flags.split(), calib=4)
    assert result.computing_in("float32") == floats
    assert (delegate_leaves(result.model) == []) == bool(floats)
    blank = {"x": np.zeros((1, 1, 64, 16), "f4")}
    want, got = (run_real(model, blank)["y"] for model in (result.original, result.model))
    assert decibels(want, got) > 10


@pytest.mark.parametrize(
    ("flags", "status"), [("", 1), ("--integer-only", 0), ("--keep-float SQUARED_DIFFERENCE", 0)]
)
def test_a_default_result_that_is_much_slower_than_float_fails(flags, status, tmp_path):
    n = Net()
    n.out(y=n.zip("SQUARED_DIFFERENCE", n.feed("a", (1, 256, 256)), n.feed("b", (1, 256, 256))))
    result = convert(
        n, *FAST, *flags.split(), "--json", tmp_path / "r.json", calib=2, status=status
    )
    gates = json.loads((tmp_path / "r.json").read_text())["gates"]
    assert [g["name"] for g in gates if not g["passed"]] == ["verdict"] * status
    assert (
        "--keep-float SQUARED_DIFFERENCE" in result.text and "times as long" in result.text
    ) == ("keep" not in flags)


def test_the_microseconds_of_a_tiny_model_do_not_count():
    n = Net()
    n.out(y=n.zip("SQUARED_DIFFERENCE", n.feed("a", (1, 64, 64)), n.feed("b", (1, 64, 64))))
    assert "times as long" not in convert(n, *FAST, calib=2).text


def test_a_float_row_times_itself_becomes_a_sum_of_squares():
    n = Net()
    rows = n.reshape(n.dense(n.feed("x", (64, 64)), 32), 64, 1, 32)
    result = convert(n.out(y=n.matmul(rows, rows, adj_y=True)), "--mode", "dynamic", calib=0)
    assert result.ops[-2:] == ["MUL", "SUM"] and delegate_leaves(result.model) == []
    assert result.sqnr() > 40


def test_a_padv2_without_a_value_converts():
    amounts, padded = [[0, 0], [1, 1], [1, 1], [0, 0]], Spec((1, 34, 34, 16))
    assert (
        convert(around(lambda n, x: n.op("PADV2", [x, amounts, None], padded)), calib=8).sqnr() > 25
    )
