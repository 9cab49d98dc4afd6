"""Models of which only a part is wanted, or only a part is float."""

import json

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from builder import Spec, const, parse
from net import RELU, Net, affine, convert
from oracle import tool


def trainable(gradient="FlexReluGrad"):
    """The signature "train" comes first, and updates the weights that "infer" reads."""
    n = Net()
    first = n.random.normal(0, 0.2, (64, 32))
    n.initialize(w=first)
    (call,) = n.graph.operators
    handle, x = n.variable("w"), n.feed("change", (64, 32))
    step = n.op(gradient, [x, x], n.like(x))
    updated = n.zip("SUB", n.op("READ_VARIABLE", [handle], n.like(x)), step)
    n.op("ASSIGN_VARIABLE", [handle, updated], [])
    n.out(loss=n.reduce("SUM", step, [0, 1])).signature("train")
    for key in ("infer", "embed"):
        n.subgraph()
        n.graph.operators.append(call)
        w = n.transpose(n.op("READ_VARIABLE", [n.variable("w")], Spec((64, 32))), 1, 0)
        h = n.dense(n.feed("x", (1, 64)), 32, w=w)
        n.out(y=n.map("TANH", h) if key == "infer" else h).signature(key)
    return n


def keys(model):
    return [signature.signatureKey.decode() for signature in parse(model).signatureDefs]


def test_an_operator_without_a_kernel_names_the_signatures_that_can_stay():
    text = convert(trainable(), status=3).text
    assert "FlexReluGrad" in text and "--signature: those are 'infer', 'embed'" in text
    assert "'train', 'infer'" in convert(trainable(), "--signature", "inf", status=2).text


@pytest.mark.parametrize("kept", [["infer"], ["embed", "infer"]])
def test_kept_signatures_get_constant_weights(kept):
    n = trainable()
    flags = [word for key in kept for word in ("--signature", key)]
    result = convert(n, *flags, calib={key: n.data(32, 1, key) for key in kept})
    assert sorted(keys(result.model)) == kept
    assert len(parse(result.model).subgraphs) == len(kept)
    assert set(result.ops) == {"QUANTIZE", "FULLY_CONNECTED", "TANH", "DEQUANTIZE"}
    assert len(result.constants("int8", 64 * 32)) == 1 and "warning" not in result.text
    result.original = trainable("MUL").build()
    assert all(result.sqnr(signature=key) > 25 for key in kept)


def test_metadata_of_a_dropped_signature_goes_with_a_warning():
    n = trainable("MUL")
    n.model.metadata = [schema.MetadataT("TFLITE_METADATA", 1)]
    for key, lost in (("infer", True), ("train", False)):
        result = convert(n, "--signature", key, "--mode", "dynamic", calib=0)
        assert ("TFLITE_METADATA was dropped" in result.text) == lost
        assert (b"TFLITE_METADATA" in result.model) != lost


def test_statistics_and_recipes_refer_to_the_whole_file(tmp_path):
    n = trainable("MUL")
    model, data, stats, recipe, out = (tmp_path / name for name in ("m", "x.npz", "s", "r", "o"))
    model.write_bytes(n.build())
    np.savez(data, **n.data(32, 1, "infer"))
    whole, part = ["--calib", f"infer={data}"], ["--signature", "infer", "--calib", data]
    tool(model, *whole, "--keep-float", "TANH", "--save-recipe", recipe, "-o", out)
    tool(model, *part, "--effort", "fast", "--keep-float", "TANH", "-o", out)
    direct = out.read_bytes()
    for source in (whole, part):
        tool("calibrate", model, *source, "-o", stats)
        tool(model, *part[:2], "--effort", "fast", "--stats", stats, "--recipe", recipe, "-o", out)
        assert out.read_bytes() == direct
    tool("verify", model, out, "--signature", "infer", "--data", data, "--min-sqnr", 25)

    recipe.write_text(json.dumps(json.loads(recipe.read_text()) | {"version": 1}))
    assert "version 1" in tool(model, *part, "--recipe", recipe, "-o", out, status=2).stderr


def test_weights_that_train_get_a_warning_and_stay_variables():
    n = trainable("MUL")
    calib = {key: n.data(16, 1, key) for key in ("infer", "train")}
    result = convert(n, "--signature", "train", "--signature", "infer", calib=calib)
    assert "weights on the device, in the variable 'w'" in result.text
    assert result.ops.count("ASSIGN_VARIABLE") == 2


def test_an_attention_cache_is_not_taken_for_trained_weights():
    n = Net()
    n.initialize(keys=np.zeros((4, 8)))
    handle, x = n.variable("keys"), n.feed("x", (1, 8))
    cache = n.op("READ_VARIABLE", [handle], Spec((4, 8)))
    n.op("ASSIGN_VARIABLE", [handle, n.concat([n.slice(cache, 0, 1, 4), x], 0)], [])
    assert "on the device" not in convert(n.out(y=n.matmul(x, cache, adj_y=True))).text


@pytest.mark.parametrize(("width", "grows"), [(2, True), (64, False)])
def test_a_result_that_is_larger_gets_a_warning(width, grows):
    n = Net()
    result = convert(n.out(y=n.dense(n.feed("x", (1, width)), width)))
    assert (len(result.model) > len(result.original)) == grows
    assert ("warning: The result is larger" in result.text) == grows


def integer_dense(n, x, scale, dtype="int8"):
    """Returns the output, and the stored weights."""
    input_scale, zero = n.graph.tensors[x].quantization.scale[0], 128 * (dtype == "uint8")
    steps = n.random.integers(-127, 128, (32, 32))
    scales = 0.002 if zero else np.linspace(0.001, 0.003, 32)
    w = const(steps + zero, dtype, scales, zero)
    bias = const(n.random.integers(-999, 999, 32), "int32", scales * input_scale)
    y = n.op("FULLY_CONNECTED", [x, w, bias], Spec((1, 32), dtype, scale, zero + 3), 4)
    return y, steps.astype("i1")


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_an_integer_part_keeps_its_weights_and_scales(dtype):
    n = Net()
    h = n.dense(n.feed("x", (1, 32)), 32, RELU)
    h = n.op("QUANTIZE", [h], Spec((1, 32), dtype, 0.015, -128 * (dtype == "int8")))
    h, first = integer_dense(n, h, 0.02, dtype)
    h, second = integer_dense(n, h, 0.025, dtype)
    result = convert(n.out(y=n.dense(n.op("DEQUANTIZE", [h], Spec((1, 32)), 2), 32)))
    assert result.ops == ["QUANTIZE", *["FULLY_CONNECTED"] * 4, "DEQUANTIZE"]
    outputs = [affine(operands[-1]) for operands in result.operands("FULLY_CONNECTED")]
    assert outputs[:3] == [(np.float32(0.015), -128), (np.float32(0.02), 3), (np.float32(0.025), 3)]
    assert dtype == "uint8" or all(w.tobytes() in result.model for w in (first, second))
    assert result.sqnr() > 25


def test_integer_parts_at_the_ends_keep_the_interface():
    n = Net()
    n.draws["x"] = lambda random, shape: random.integers(-128, 128, shape)
    h, _ = integer_dense(n, n.input(Spec((1, 32), "int8", 0.02, 5), "x"), 0.04)
    h = n.dense(n.op("DEQUANTIZE", [h], Spec((1, 32)), 2), 32)
    y, _ = integer_dense(n, n.op("QUANTIZE", [h], Spec((1, 32), "int8", 0.04)), 0.04)
    result = convert(n.out(y=y))
    assert result.wide_ops == [] and result.ops.count("FULLY_CONNECTED") == 3
    data = n.data(16, 2)
    got = result.run(data)["y"]
    result.model = result.original
    assert np.abs(got - result.run(data)["y"]).mean() < 0.04


@pytest.mark.parametrize("target", ["litert", "micro", "ethos-u"])
@pytest.mark.parametrize("calib", [0, 32])
def test_an_integer_network_with_a_float_tail_is_finished(target, calib):
    """As PyTorch's quantizer exports it, with a scale after TANH that Micro's kernel lacks."""
    n = Net()
    n.draws["x"] = lambda random, shape: random.integers(-128, 128, shape)
    h, first = integer_dense(n, n.input(Spec((1, 32), "int8", 0.01, 5), "x"), 0.02)
    h, second = integer_dense(n, n.op("TANH", [h], Spec((1, 32), "int8", 0.0076, -2), 2), 0.02)
    n.out(y=n.softmax(n.op("DEQUANTIZE", [h], Spec((1, 32)), 2)))
    result = convert(n, "--target", target, "--integer-only", "--io-type", "int8", calib=calib)
    assert (
        result.wide_ops == [] and "DEQUANTIZE" not in result.ops and "in float" not in result.text
    )
    assert result.ops[0] == "FULLY_CONNECTED" and affine(result.operands()[0][0]) == (
        np.float32(0.01),
        5,
    )
    assert all(w.tobytes() in result.model for w in (first, second))
    assert ("arena" in result.text) == (target == "micro")
    assert result.sqnr(backends=["reference", "micro"]) > 25


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_float_step_between_integer_ends_is_finished(dtype):
    n, zero = Net(), 128 * (dtype == "uint8")
    n.draws["x"] = lambda random, shape: random.integers(-128, 128, shape) + zero
    x = n.input(Spec((1, 32), dtype, 0.02, zero), "x")
    if zero:
        x = n.op("QUANTIZE", [x], Spec((1, 32), "int8", 0.02), 2)
    h = n.map("LOGISTIC", n.op("DEQUANTIZE", [integer_dense(n, x, 0.04)[0]], Spec((1, 32)), 2))
    n.out(y=n.op("QUANTIZE", [h], Spec((1, 32), dtype, 1 / 256, zero - 128)))
    result = convert(n, "--target", "micro", "--integer-only")
    ends = ["QUANTIZE"] * bool(zero)
    assert result.ops == [*ends, "FULLY_CONNECTED", "LOGISTIC", *ends]
    got = result.run(data := n.data(16, 2), "reference")["y"]
    result.model = result.original
    assert np.abs(got - result.run(data, "reference")["y"]).max() <= 1 / 256


def test_a_wholly_integer_network_is_refused():
    n = Net()
    h, _ = integer_dense(
        n, n.op("QUANTIZE", [n.feed("x", (1, 32))], Spec((1, 32), "int8", 0.03)), 0.05
    )
    n.out(y=n.op("DEQUANTIZE", [h], Spec((1, 32)), 2))
    assert "already quantized: FULLY_CONNECTED" in convert(n, status=3).text
