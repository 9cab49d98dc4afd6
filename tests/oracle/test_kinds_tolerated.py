"""Models that LiteRT runs although they are unusual: float16 activations, and stale signatures."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from builder import Spec, const, parse, serialize
from net import Net, convert, decibels
from oracle import RESOLVERS, ends, quantize, run_ours, run_real, tool


def half_model(half_ends=False):
    """A convolution, a dense layer and a softmax, all in float16."""
    n = Net()

    def half(*shape):
        return const(n.random.normal(0, shape[-1] ** -0.5, shape), "float16")

    x = n.feed("x", (1, 4, 4, 16), dtype="float16" if half_ends else "float32")
    h = x if half_ends else n.cast(x, "float16")
    window = {"stride_w": 1, "stride_h": 1}
    h = n.op("CONV_2D", [h, half(16, 1, 1, 16), half(16)], n.like(h), **window)
    h = n.flat(n.map("TANH", n.zip("ADD", h, half(16))))
    h = n.softmax(n.op("FULLY_CONNECTED", [h, half(8, 256), half(8)], Spec((1, 8), "float16")))
    return n.out(y=h if half_ends else n.cast(h))


def end_types(model):
    return [[tensor.type for tensor in side.values()] for side in ends(model, None)]


@pytest.mark.parametrize("half_ends", [False, True])
def test_float16_arithmetic_runs_as_in_litert(half_ends):
    n = half_model(half_ends)
    data = n.data(8, 0)
    assert decibels(run_real(n.build(), data, "xnnpack")["y"], run_ours(n.build(), data)["y"]) > 45


@pytest.mark.parametrize("half_ends", [False, True])
@pytest.mark.parametrize("mode", ["int8", "int16x8", "dynamic", "weight-only"])
def test_float16_activations_are_quantized_and_the_ends_keep_their_type(mode, half_ends):
    n = half_model(half_ends)
    result, data = convert(n, "--mode", mode), n.data(16, 5)
    assert result.constants("int8", 8 * 256)
    assert result.ops.count("CAST") == 2 * half_ends
    assert end_types(result.model) == end_types(result.original)
    want = run_real(result.original, data, "xnnpack")["y"]
    assert decibels(want, run_real(result.model, data, "xnnpack")["y"]) > 25


def test_float16_ends_take_the_type_that_is_asked_for():
    n = half_model(half_ends=True)
    result, data = convert(n, "--io-type", "int8", "--integer-only"), n.data(16, 5)
    assert end_types(result.model) == [[schema.TensorType.INT8]] * 2
    want = run_real(result.original, data, "xnnpack")["y"]
    assert decibels(want, result.run({"x": np.float32(data["x"])})["y"]) > 25


def interface(model):
    parsed = parse(model)
    (signature,), (graph,) = parsed.signatureDefs, parsed.subgraphs
    names = [[end.name for end in side or []] for side in (signature.inputs, signature.outputs)]
    return names, len(graph.inputs), len(graph.outputs)


def by_position(model, data):
    """The subgraph's output, as an application that ignores signatures gets it."""
    parsed = parse(model)
    parsed.signatureDefs = []
    (values,) = run_real(serialize(parsed), list(data.values()), "xnnpack").values()
    return values


# The signature's inputs and outputs, by the names of the tensors that they point to.
STALE = {
    "inner output": ({"x": "x"}, {"features": "hidden"}),
    "further output": ({"x": "x"}, {"y": "y", "features": "hidden"}),
    "renumbered": ({"x": "hidden"}, {"y": "hidden"}),
    "constant": ({"x": "x"}, {"y": "y", "table": "weights"}),
    "unused": ({"x": "x", "training": "unused"}, {"y": "y", "loss": "unused"}),
    "out of range": ({"image": None}, {"scores": None}),
    "two names": ({"x": "x", "image": "x"}, {"y": "y"}),
    "unnamed input": ({}, {"y": "y"}),
}


def stale_model(kind):
    n = Net()
    weights = n.named(n.weights(32, 16), "weights")
    hidden = n.named(n.dense(n.feed("x", (1, 16)), 32, w=weights), "hidden")
    n.out(y=n.dense(hidden, 4)).tensor(Spec((1,)), "unused")
    places = {tensor.name: i for i, tensor in enumerate(n.graph.tensors)} | {None: 999}
    (signature,) = n.signature().model.signatureDefs
    signature.inputs, signature.outputs = (
        [schema.TensorMapT(name, places[tensor]) for name, tensor in side.items()]
        for side in STALE[kind]
    )
    return n


@pytest.mark.parametrize("kind", STALE)
def test_a_stale_signature_is_named_and_the_interface_kept(kind, tmp_path):
    n = stale_model(kind)
    data = {"x": np.float32(n.random.normal(size=(64, 1, 16)))}
    model, out = tmp_path / "m.tflite", tmp_path / "out.tflite"
    model.write_bytes(n.build())
    np.save(tmp_path / "x.npy", data["x"])
    said = tool(
        model, "--calib", tmp_path / "x.npy", "-o", out, "--min-sqnr", 30, "--verbose"
    ).stdout
    assert "warning: Signature 'serving_default'" in said
    assert interface(out.read_bytes()) == interface(n.build())
    assert decibels(by_position(n.build(), data), by_position(out.read_bytes(), data)) > 30


def test_a_name_for_an_inner_tensor_keeps_its_meaning():
    n = stale_model("further output")
    data = n.data(32, 0)
    runner = Interpreter(
        model_content=quantize(n.build(), data),
        experimental_op_resolver_type=RESOLVERS["optimized"],
    ).get_signature_runner()
    got = runner(x=data["x"][0])["features"]
    assert decibels(run_ours(n.build(), data)["features"][0], got) > 30
