"""Graphs are reshaped for their target, and the real runtimes compute what the float model does."""

import json

import numpy as np
import pytest

from builder import Spec, parse
from net import RELU6, Net, assert_all_int8, convert, normal
from oracle import delegate_leaves

VALID = 1
WINDOW = {"stride_h": 1, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 1}


def inner(result):
    return [name for name in result.ops if name not in ("QUANTIZE", "DEQUANTIZE")]


def valid_conv(n, x, window, stride=1, depthwise=False):
    batch, height, width, depth = n.shape(x)
    rows, columns = window
    shape = (batch, (height - rows) // stride + 1, (width - columns) // stride + 1, depth)
    weights = n.weights(1 if depthwise else depth, rows, columns, depth, deviation=0.2)
    options = WINDOW | {"padding": VALID, "stride_h": stride, "stride_w": stride}
    if depthwise:
        return n.op(
            "DEPTHWISE_CONV_2D",
            [x, weights, n.weights(depth)],
            Spec(shape),
            depth_multiplier=1,
            **options,
        )
    return n.op("CONV_2D", [x, weights, n.weights(depth)], Spec(shape), **options)


def pad(n, x, rim):
    return n.op("PAD", [x, rim], Spec(np.add(n.shape(x), np.sum(rim, 1))))


def batch_norm(n, x):
    y = n.zip("ADD", n.zip("MUL", n.conv(x, 8), n.weights(8, deviation=1)), n.weights(1, 1, 8))
    return n.conv(n.zip("MUL", n.map("RELU", y), 0.5), 8)


def clip(n, x):
    return n.zip("MINIMUM", n.zip("MAXIMUM", 0.0, n.zip("ADD", n.conv(x, 8), x)), 6.0)


def channels_first(n, x):
    def conv(t):
        return n.transpose(n.conv(n.transpose(t, 0, 2, 3, 1), 8), 0, 3, 1, 2)

    h = n.map(
        "RELU", n.zip("MUL", conv(n.transpose(x, 0, 3, 1, 2)), n.weights(8, 1, 1, deviation=1))
    )
    joined = n.concat([n.zip("ADD", conv(h), h), n.zip("ADD", h, n.weights(8, 6, 1))], 2)
    return n.transpose(pad(n, joined, [[0, 0], [0, 0], [1, 0], [0, 2]]), 0, 2, 3, 1)


def dilated(n, x):
    spread = n.op("SPACE_TO_BATCH_ND", [x, [2, 2], [[2, 2], [2, 3]]], Spec((4, 5, 5, 8)))
    crops = [[0, 0], [0, 1]]
    return n.op(
        "BATCH_TO_SPACE_ND", [valid_conv(n, spread, (3, 3)), [2, 2], crops], Spec((1, 6, 5, 8))
    )


def causal(n, x):
    spread = n.op("SPACE_TO_BATCH_ND", [n.reshape(x, 1, 30, 8), [3], [[6, 0]]], Spec((3, 12, 8)))
    y = n.reshape(valid_conv(n, n.reshape(spread, 3, 1, 12, 8), (1, 3)), 3, 10, 8)
    y = n.op("BATCH_TO_SPACE_ND", [y, [3], [[0, 0]]], Spec((1, 30, 8)))
    return n.map("RELU", n.zip("ADD", y, n.weights(8)))


COMMON = {
    "batch norm": (batch_norm, "CONV_2D CONV_2D"),
    "clip": (clip, "CONV_2D ADD"),
    "same padding": (
        lambda n, x: valid_conv(n, pad(n, x, [[0, 0], [0, 1], [1, 1], [0, 0]]), (3, 3), 2),
        "CONV_2D",
    ),
    "other padding": (
        lambda n, x: valid_conv(n, pad(n, x, [[0, 0], [1, 1], [1, 1], [0, 0]]), (3, 3), 2),
        "PAD CONV_2D",
    ),
    "channels first": (channels_first, "CONV_2D CONV_2D ADD ADD CONCATENATION PAD RESHAPE"),
    "dilated": (dilated, "CONV_2D"),
    "causal": (causal, "RESHAPE PAD CONV_2D RESHAPE"),
}
# Where an app can resize the image, these hold at any size, or have a guard.
RESIZABLE = {
    "same padding": "PAD CONV_2D",
    "channels first": "CONV_2D CONV_2D ADD ADD CONCATENATION PAD TRANSPOSE",
    "causal": "ADD RESHAPE PAD CONV_2D RESHAPE",
}
SPELLED = {
    "hard swish after a layer": lambda n, x: n.conv(
        n.map("HARD_SWISH", n.conv(x, 8, w=n.weights(8, 3, 3, 8))), 8
    ),
    "hard swish": lambda n, x: n.map("HARD_SWISH", x),
    "prelu": lambda n, x: n.zip("PRELU", x, n.floats(np.linspace(-0.2, 0.9, 8))),
    "steep prelu": lambda n, x: n.zip("PRELU", x, n.floats(np.linspace(0.1, 1.7, 8))),
    "one slope": lambda n, x: n.zip("PRELU", x, n.floats([0.2] * 8)),
    "lone relu": lambda n, x: n.map("RELU6", n.concat([x, n.conv(x, 8)])),
    "abs": lambda n, x: n.map("ABS", x),
    "pool": lambda n, x: n.pool("AVERAGE_POOL_2D", x, 3, 2),
    "global pool": lambda n, x: n.pool("AVERAGE_POOL_2D", n.slice(x, 1, 0, 5), 5, 5),
    "sum": lambda n, x: n.reduce("SUM", x, [1, 2]),
    "squeeze": lambda n, x: n.op(
        "SQUEEZE", [n.reduce("MEAN", n.conv(x, 8), [1, 2])], Spec((1, 8)), squeeze_dims=[1, 2]
    ),
}


def image_model(step, shape=(1, 6, 5, 8)):
    n = Net()
    return n.out(y=step(n, n.feed("x", shape, normal(2))))


@pytest.mark.parametrize("target", ["litert", "micro"])
@pytest.mark.parametrize("name", COMMON)
def test_operators_fold_into_their_neighbours(name, target):
    step, expected = COMMON[name]
    expected = RESIZABLE.get(name, expected) if target == "litert" else expected
    assert inner(assert_all_int8(image_model(step), 27, "--target", target)) == expected.split()


@pytest.mark.parametrize("name", SPELLED)
def test_xnnpack_takes_all_of_what_is_spelled_for_it(name):
    assert delegate_leaves(assert_all_int8(image_model(SPELLED[name]), 27).model) == []


@pytest.mark.parametrize("flags", [["--target", "micro"], ["--no-graph-rewrites"]], ids=str)
def test_native_activations_stay_where_they_are_wanted(flags):
    n = image_model(lambda n, x: SPELLED["prelu"](n, SPELLED["hard swish after a layer"](n, x)))
    assert inner(convert(n, *flags)) == ["CONV_2D", "HARD_SWISH", "CONV_2D", "PRELU"]


@pytest.mark.parametrize(
    ("window", "stride", "padded"), [(7, 1, True), (7, 2, True), (7, 2, False)]
)
def test_a_large_depthwise_window_is_split_into_fast_ones(window, stride, padded):
    def step(n, x):
        if padded:
            return n.conv(x, None, window, RELU6, stride=stride)
        return valid_conv(n, x, (window, window), stride, depthwise=True)

    result = assert_all_int8(image_model(step, (1, 22, 21, 32)), 27)
    windows = [tensors[1].shape for tensors in result.operands("DEPTHWISE_CONV_2D")]
    assert sum(shape[1] * shape[2] for shape in windows) == window**2
    assert max(shape[1] * shape[2] for shape in windows) <= 25


def test_an_open_batch_stays_open():
    n = image_model(
        lambda n, x: n.pool("AVERAGE_POOL_2D", n.map("HARD_SWISH", n.conv(x, 8))), (-1, 6, 5, 8)
    )
    assert (
        convert(n).sqnr(
            data={"x": np.random.default_rng(0).normal(0, 2, (4, 3, 6, 5, 8)).astype("f")}
        )
        > 25
    )


def test_flags_name_the_operators_of_the_file():
    n = image_model(
        lambda n, x: n.map("HARD_SWISH", n.map("RELU", n.conv(n.map("HARD_SWISH", x), 8)))
    )
    assert convert(n, "--keep-float", "HARD_SWISH").wide_ops == ["HARD_SWISH"] * 2
    assert convert(n, "--keep-float", "RELU").wide_ops == ["RELU"]


def test_a_recipe_that_widens_a_fused_operator_gives_the_same_file(tmp_path):
    n, recipe = (
        image_model(lambda n, x: SPELLED["hard swish after a layer"](n, batch_norm(n, x))),
        tmp_path / "r.json",
    )
    chosen = convert(n, "--auto-precision", "--min-sqnr", 38, "--save-recipe", recipe)
    assert chosen.wide_ops and json.loads(recipe.read_text())["exceptions"]
    assert convert(n, "--recipe", recipe).model == chosen.model


def test_a_long_int16_sum_does_not_wrap():
    n = Net()
    x = n.feed("x", (1, 4096), normal(0.1, 1))
    n.out(y=n.dense(x, 2, w=n.floats(n.random.uniform(0.5, 1, (2, 4096))), bias=None))
    assert convert(n, "--mode", "int16x8").sqnr() > 55


@pytest.mark.parametrize("blocks", [[], ["--block-size", "32"]], ids=str)
def test_dynamic_int4_is_right_without_xnnpack(blocks):
    n = Net()
    n.out(y=n.dense(n.dense(n.feed("x", (1, 128)), 128, act=1), 64))
    result = convert(n, "--mode", "dynamic", "--weight-bits", 4, *blocks)
    assert result.sqnr(backends=["optimized"]) > result.sqnr(backends=["xnnpack"]) - 1 > 12


def test_micro_avoids_what_vendor_kernels_get_wrong():
    n = Net()
    turned = n.transpose(n.map("TANH", n.feed("x", (2, 3, 2, 3, 8))), 1, 0, 3, 2, 4)
    n.out(y=n.dense(n.reshape(turned, 36, 8), 4))
    assert convert(n, "--target", "micro").wide_ops == ["TRANSPOSE"]
    assert "warning: TRANSPOSE" in convert(n, "--target", "micro", "--integer-only").text
    (dense,) = convert(n, "--target", "micro", "--mode", "int16x8").operands("FULLY_CONNECTED")
    assert len(dense[1].quantization.scale) == 1


def test_each_operator_has_its_own_version():
    n = Net()
    n.out(y=n.conv(n.named(n.conv(n.feed("x", (1, 4, 4, 2)), 2), "first"), 2))
    model = parse(convert(n, "--int16", "^first$").model)
    assert sorted(code.version for code in model.operatorCodes if code.builtinCode == 3) == [3, 4]
