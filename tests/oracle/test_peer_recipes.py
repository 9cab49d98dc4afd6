"""AI Edge Quantizer's own recipes give the same tensor types with us as with it."""

import json
from pathlib import Path

import ai_edge_quantizer
import pytest
from ai_edge_quantizer import quantizer

from net import RELU, TYPE_NAMES, Converted, Net, convert, integers, stored_inputs
from oracle import assert_exact, ends

RECIPES = Path(ai_edge_quantizer.__file__).parent / "recipes"
# It ships no file for float16.
FLOAT16 = {
    "regex": ".*",
    "operation": "*",
    "algorithm_key": "float_casting",
    "op_config": {
        "weight_tensor_config": {"num_bits": 16, "dtype": "FLOAT"},
        "compute_precision": "FLOAT",
        "explicit_dequantize": True,
    },
}


def convolutional():
    n = Net()
    h = n.conv(n.feed("x", (1, 8, 8, 3)), 16, act=RELU)
    h = n.pool("AVERAGE_POOL_2D", n.zip("ADD", h, n.conv(n.conv(h, None), 16, 1)))
    return n.out(y=n.softmax(n.dense(n.flat(h), 10)))


def gated():
    n = Net()
    h = n.dense(n.feed("x", (2, 64)), 64)
    h = n.concat([n.zip("MUL", n.map("TANH", h), n.map("LOGISTIC", n.dense(h, 64))), h])
    return n.out(y=n.dense(n.zip("SUB", h, 0.5), 8))


def attentive():
    n = Net()
    x = n.gather(n.weights(50, 32, deviation=1), n.feed("ids", (1, 6), integers(0, 50), "int32"))
    scores = n.matmul(n.dense(x, 32, gain=0.2), n.transpose(n.dense(x, 32), 0, 2, 1))
    h = n.matmul(n.matmul(n.softmax(scores), x), n.weights(32, 40))
    return n.out(y=n.reduce("MEAN", n.map("GELU", h), [1]))


def tensor_types(result):
    """Of the ends and the operands. A widened constant counts as the type it is stored in."""
    stored = {
        wide.name: source.type for source, wide in result.operands("DEQUANTIZE") if source.buffer
    }
    ops = [
        (name, [TYPE_NAMES[stored.get(t.name, t.type)] for t in tensors])
        for name, tensors in zip(result.ops, result.operands(), strict=True)
        if name not in ("QUANTIZE", "DEQUANTIZE")
    ]
    return ops, [[t.type for t in side.values()] for side in ends(result.model, None)]


@pytest.mark.parametrize("make", [convolutional, gated, attentive])
@pytest.mark.parametrize(
    "name",
    ["default_a8w8", "default_a16w8", "dynamic_wi8_afp32", "default_af32w8float", "float16"],
)
def test_same_tensor_types(name, make, tmp_path):
    path = RECIPES / f"{name}_recipe.json"
    if name == "float16":
        (path := tmp_path / "recipe.json").write_text(json.dumps([FLOAT16]))
    n = make().signature()
    peer, statistics = quantizer.Quantizer(bytearray(n.build()), str(path)), None
    if peer.need_calibration:
        samples = [{key: value[0] for key, value in n.data(1, seed).items()} for seed in range(4)]
        statistics = peer.calibrate({"serving_default": samples}, num_threads=1)
    theirs = Converted(n, n.build(), bytes(peer.quantize(statistics).quantized_model), "")
    ours = convert(n, "--recipe", path, "--no-graph-rewrites")
    assert tensor_types(ours) == tensor_types(theirs)
    assert ours.sqnr() > 24
    assert "recipe" not in ours.text


@pytest.mark.parametrize("make", [convolutional, gated, attentive])
def test_whole_int16_models_equal_the_reference_kernels(make):
    n = make()
    result = convert(n, "--mode", "int16x8", "--io-type", "int16", "--integer-only")
    assert result.computing_in("int16") == result.computing_in("int16", "int8")
    assert_exact(result.model, stored_inputs(result.model, n.data(32, 2)), both_kernels=True)
