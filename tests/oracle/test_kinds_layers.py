"""Kinds of layers, sharing and interfaces on which quantizers fail, as the real runtime judges."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from builder import Spec, parse
from net import RELU, RELU6, TYPE_NAMES, Net, affine, assert_all_int8, convert, integers, normal
from oracle import ends, run_real

FAST = ("--effort", "fast")
efforts = pytest.mark.parametrize("flags", [FAST, ()], ids=["fast", "normal"])


def stem(n, channels=8):
    return n.conv(n.feed("image", (1, 8, 8, 3)), channels)


@efforts
def test_shared_weights_are_stored_once_with_a_bias_for_each_use(flags):
    n = Net()
    w, bias = n.weights(12, 32), n.weights(12)
    small, large = n.feed("small", (1, 32), normal(0.2)), n.feed("large", (1, 32), normal(10))
    n.out(a=n.dense(small, 12, w=w, bias=bias), b=n.dense(large, 12, w=w, bias=bias))
    result = assert_all_int8(n, 26, *flags)
    assert len(result.constants("int8", 12 * 32)) == 1
    assert len(result.constants("int32", 12)) == 2


@pytest.mark.parametrize("lookup", ["GATHER", "EMBEDDING_LOOKUP"])
def test_a_table_that_is_also_the_last_layer(lookup):
    n = Net()
    table, ids = n.weights(64, 32), n.feed("ids", (4,), integers(0, 64), "int32")
    rows = n.op(lookup, [table, ids] if lookup == "GATHER" else [ids, table], Spec((4, 32)))
    n.out(y=n.dense(n.dense(rows, 32), 64, w=table))
    assert_all_int8(n, 30)
    for mode in ("int16x8", "dynamic", "weight-only", "float16"):
        result = convert(n, "--mode", mode)
        assert not result.constants("float32", 64 * 32)
        assert result.sqnr() > 30


def test_a_constant_in_several_roles():
    n = Net()
    c = n.weights(16)
    h = n.zip("ADD", n.dense(n.feed("x", (1, 16)), 16, bias=c), c)
    assert_all_int8(n.out(y=n.concat([n.zip("MUL", h, c), n.zip("MAXIMUM", h, c)])), 28, calib=512)


@efforts
@pytest.mark.parametrize("depthwise", [False, True])
def test_dead_channels_keep_their_bias(depthwise, flags):
    n = Net()
    gains = np.array([0, 1e-7, 1e-30, 1, 1, 1, 1, 1])
    w = n.random.normal(0, 0.2, (1, 3, 3, 8) if depthwise else (8, 3, 3, 8))
    w *= gains if depthwise else gains.reshape(8, 1, 1, 1)
    y = n.conv(stem(n), None if depthwise else 8, w=n.floats(w), bias=n.floats([2] * 8))
    assert assert_all_int8(n.out(y=y), 33, *flags).sqnr(part=np.s_[..., :3]) > 38


@efforts
def test_an_activation_that_is_always_zero(flags):
    n = Net()
    h = stem(n)
    zero = n.conv(h, 8, 1, RELU, bias=n.floats([-100] * 8))
    n.out(bias=n.conv(zero, 8), sum=n.zip("ADD", zero, h), zero=zero)
    result = assert_all_int8(n, 30, *flags)
    assert all(1e-20 < affine(t)[0] < 10 for op in result.operands("CONV_2D") for t in op)


@pytest.mark.parametrize("size", [1e-12, 1e-4, 1e15])
def test_tiny_and_huge_ranges(size):
    n = Net()
    x = n.feed("x", (1, 32), normal(size))
    h = n.zip("ADD", n.dense(x, 32, RELU, bias=None), x)
    assert_all_int8(n.out(y=n.dense(h, 32, gain=1 / size, bias=n.weights(32)), h=h), 30)


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_ranges_beyond_any_scale_load_and_warn(size):
    n = Net()
    n.out(y=n.dense(n.feed("x", (1, 32), normal(size)), 8, gain=1 / size, bias=None))
    result = convert(n, "--integer-only", *FAST, status=1)
    assert np.isfinite(result.sqnr()) and "unusable" in result.text
    assert convert(n).sqnr() > 30


@pytest.mark.parametrize("gain", [1e6, 1e-7])
def test_weights_outside_float16_stay_wide(gain):
    n = Net()
    n.out(y=n.dense(n.dense(n.feed("x", (1, 64)), 48, gain=gain), 16, bias=None))
    result = convert(n, "--mode", "float16")
    assert "for float16" in result.text and result.constants("float16", 48 * 16)
    assert result.sqnr() > 60


def test_one_spiked_sample_is_named_and_left_out():
    n = Net()
    n.out(y=n.dense(n.dense(n.feed("x", (1, 32)), 32, RELU), 8))
    data = n.data(64, 1)
    data["x"][17, 0, 3] = 600
    result = convert(n, calib={None: data})
    assert "17" in result.text.partition("warning")[2]
    assert result.wide_ops == [] and result.sqnr() > 28


def layer_norm(n, x, form):
    mean = n.reduce("MEAN", x, [-1])
    if "moments" in form:
        squares = n.reduce("MEAN", n.map("SQUARE", x), [-1])
        variance = n.zip("SUB", squares, n.map("SQUARE", mean))
    else:
        variance = n.reduce("MEAN", n.zip("SQUARED_DIFFERENCE", x, mean), [-1])
    divides = "divide" in form
    root = n.map("SQRT" if divides else "RSQRT", n.zip("ADD", variance, 1e-5))
    return n.zip("DIV" if divides else "MUL", n.zip("SUB", x, mean), root)


@pytest.mark.parametrize("form", ["plain", "divide", "moments"])
def test_transformer_block(form):
    n = Net()
    x = n.gather(n.weights(50, 32, deviation=1), n.feed("ids", (1, 12), integers(0, 50), "int32"))
    q, k, v = (n.dense(x, 32) for _ in range(3))
    mixed = n.matmul(n.softmax(n.zip("DIV", n.matmul(q, k, adj_y=True), 5.6)), v)
    x = layer_norm(n, n.zip("ADD", x, mixed), form)
    n.out(y=n.zip("ADD", x, n.dense(n.map("GELU", n.dense(x, 64)), 32)))
    result = assert_all_int8(n, 24)
    assert TYPE_NAMES[ends(result.model, None)[0]["ids"].type] == "int32"


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize("form", ["plain", "moments", "moments divide"])
def test_rows_without_variance_never_stop_a_root(form, mode):
    n = Net()
    n.out(y=n.dense(layer_norm(n, n.feed("x", (1, 4, 32), normal(1, 1)), form), 8))
    result = convert(n, "--mode", mode)
    flat = {"x": np.linspace(-2, 3, 200, dtype="f4").reshape(50, 1, 4, 1).repeat(32, 3)}
    for backend in ("reference", "xnnpack"):
        assert np.isfinite(result.run(flat, backend)["y"]).all()
    assert result.sqnr() > 24


def test_a_root_of_a_slice_that_shares_its_scale_with_negative_values():
    n = Net()
    x = n.feed("x", (1, 8), lambda random, shape: random.random(shape) - ([0] * 4 + [1] * 4))
    n.out(y=n.map("SQRT", n.slice(x, 1, 0, 4)), z=n.dense(x, 4))
    result = convert(n)
    assert (result.run({"x": np.full((1, 1, 8), -0.02, "f4")})["y"] == 0).all()


@pytest.mark.parametrize("form", ["left", "right", "adjoint", "batched", "computed"])
def test_matrix_products(form):
    n = Net()
    x = n.feed("x", (1, 4, 32))
    h = n.dense(x, 32)
    if form == "computed":
        n.out(y=n.dense(h, 4, w=n.reshape(n.dense(x, 32), 4, 32)))
    elif form == "left":
        n.out(y=n.matmul(n.weights(300, 4), h))
    else:
        shape = {"right": (32, 40), "adjoint": (40, 32), "batched": (3, 32, 40)}[form]
        n.out(y=n.matmul(h, n.weights(*shape), adj_y=form == "adjoint"))
    assert_all_int8(n, 29)
    assert convert(n, "--mode", "int16x8").sqnr() > 35
    assert convert(n, "--mode", "dynamic").sqnr() > 32


def test_a_dynamic_batch_stays_resizable():
    n = Net()
    h = n.conv(n.feed("x", (-1, 4, 4, 3)), 8)
    batch = n.slice(n.op("SHAPE", [h], Spec((4,), "int32"), out_type=2), 0, 0, 1)
    rows = n.op("RESHAPE", [h, n.concat([batch, n.operand([128])], 0)], Spec((-1, 128)))
    result = assert_all_int8(n.out(y=n.dense(rows, 8)), 30)
    assert list(ends(result.model, None)[0]["x"].shapeSignature) == [-1, 4, 4, 3]
    assert result.sqnr(data={"x": n.random.normal(size=(4, 3, 4, 4, 3))}) > 30


@pytest.mark.parametrize("shape", [(1, 8), (-1, 8), (600, 8)])
def test_zeros_like_needs_no_float(shape):
    n = Net()
    h = n.dense(n.feed("x", shape), 8)
    assert_all_int8(n.out(y=n.concat([h, n.map("ZEROS_LIKE", h)])), 30, "--integer-only")


def test_data_is_matched_by_name_and_the_ends_keep_their_order():
    n = Net()
    parts = [n.feed(name, (1, 8), normal(s)) for name, s in {"c": 30, "a": 0.1, "b": 2}.items()]
    c, a, b = (n.dense(x, 8, gain=gain) for x, gain in zip(parts, (0.03, 10, 0.5), strict=True))
    n.out(second=n.zip("ADD", a, b), first=n.map("TANH", c)).signature()
    n.graph.inputs.reverse()
    result = convert(n, calib={None: dict(sorted(n.data(64, 1).items()))})
    assert [list(side) for side in ends(result.model, None)] == [list("bac"), ["second", "first"]]
    assert result.sqnr() > 27


@pytest.mark.parametrize("io_type", ["float", "int8", "uint8", "int16"])
def test_outputs_that_are_reused_inputs_constants_or_repeated(io_type):
    n = Net()
    x = n.feed("echo", (1, 8, 8, 3))
    n.feed("unused", (3,))
    h = n.conv(x, 8)
    n.out(map=h, features=n.conv(h, 4), constant=n.weights(3)).output(x, h)
    result = assert_all_int8(n, 30, "--io-type", io_type)
    graph = parse(result.model).subgraphs[0]
    outputs = [graph.tensors[i] for i in graph.outputs]
    assert [t.name for t in outputs] == [b"map", b"features", b"constant", b"echo", b"map"]
    assert {TYPE_NAMES[t.type].removesuffix("32") for t in outputs} == {io_type}


@pytest.mark.parametrize(("io_type", "zero"), [("int8", -5), ("uint8", 120)])
def test_pinned_ends_hold_beside_a_fixed_scale(io_type, zero):
    n = Net()
    n.out(y=n.map("TANH", stem(n)))
    pins = ["--pin", f"image=0.03,{zero}", "--pin", f"y=0.01,{zero}"]
    inputs, outputs = ends(assert_all_int8(n, 28, "--io-type", io_type, *pins).model, None)
    assert affine(inputs["image"]) == (np.float32(0.03), zero)
    assert affine(outputs["y"]) == (np.float32(0.01), zero)


def test_integer_inputs_keep_their_types():
    n = Net()
    pixels = n.cast(n.feed("image", (1, 8, 8, 3), integers(0, 256), "uint8"))
    h = n.conv(n.zip("MUL", n.zip("SUB", pixels, 127.5), 1 / 127.5), 8)
    row = n.gather(n.weights(10, 8), n.feed("id", (1,), integers(0, 10), "int32"))
    n.out(y=n.dense(n.concat([n.reduce("MEAN", h, [1, 2], False), row]), 4))
    result = convert(n, "--io-type", "int8")
    assert [TYPE_NAMES[t.type] for t in ends(result.model, None)[0].values()] == ["uint8", "int32"]
    assert result.wide_ops == [] and result.sqnr() > 30


def test_index_outputs_keep_their_types_and_mostly_agree():
    n = Net()
    logits = n.dense(n.feed("x", (8, 16)), 10)
    best = n.op("ARG_MAX", [logits, [1]], Spec((8,), "int64"), output_type=4)
    top = n.op("TOPK_V2", [n.softmax(logits), np.int32(2)], [Spec((8, 2)), Spec((8, 2), "int32")])
    result = assert_all_int8(n.out(best=best, values=top[0], indices=top[1]), 30)
    data = n.data(16, 2)
    want, got = run_real(result.original, data), result.run(data)
    for name in ("best", "indices"):
        assert got[name].dtype == want[name].dtype and np.mean(got[name] == want[name]) > 0.9


def test_equality_with_a_constant_survives():
    n = Net()
    x = n.feed("x", (1, 64), lambda random, shape: random.integers(0, 200, shape) / 3)
    n.out(y=n.dense(n.cast(n.zip("EQUAL", x, 5.0)), 8, bias=None))
    assert_all_int8(n, 30, "--integer-only")


def test_a_comparison_that_int8_gets_wrong_stays_in_float():
    n = Net()
    h = n.dense(n.feed("x", (1, 32), normal(1000)), 32)
    result = convert(n.out(y=n.select(n.zip("GREATER", h, 100.0), h, 0.0)))
    assert result.wide_ops == ["GREATER"] and "computes wrongly at the scale" in result.text


@pytest.mark.parametrize(
    ("flags", "least_db"),
    [((), 28), (("--per-tensor",), 27), (("--weight-bits", 4), 12), (("--mode", "int16x8"), 36)],
)
def test_convolution_variants(flags, least_db):
    n = Net()
    h = n.conv(n.conv(stem(n), 8, act=RELU6, groups=2), 8, dilation=2)
    n.out(y=n.conv(n.conv(h, None, dilation=2), None, multiplier=3))
    result = convert(n, *flags)
    assert result.computing_in("float32") == []
    assert result.sqnr(backends=["xnnpack", "optimized"]) > least_db
    for name, axis in (("CONV_2D", 0), ("DEPTHWISE_CONV_2D", 3)):
        for _, w, *_ in result.operands(name):
            assert len(w.quantization.scale) == (1 if "--per-tensor" in flags else w.shape[axis])


def test_dynamic_convolutions_that_need_a_scale_for_each_channel():
    n = Net()
    n.out(y=n.conv(n.conv(stem(n, 128), None), 16, groups=2))
    assert convert(n, "--mode", "dynamic", "--per-tensor").sqnr() > 30


def test_upsampling_decoder():
    n = Net()
    skip = stem(n)
    h = n.conv(skip, 8, stride=2)
    inputs = [[1, 8, 8, 4], n.weights(4, 2, 2, 8), h]
    parts = [
        n.op("TRANSPOSE_CONV", inputs + bias, Spec((1, 8, 8, 4)), 3, stride_h=2, stride_w=2)
        for bias in ([], [n.weights(4)])
    ]
    for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
        parts.append(n.op(name, [h, [8, 8]], Spec((1, 8, 8, 8))))
    joined = n.concat([*parts, skip])
    result = convert(n.out(y=n.op("DEPTH_TO_SPACE", [joined], Spec((1, 16, 16, 8)), block_size=2)))
    assert result.wide_ops == [] and result.sqnr(backends=["xnnpack", "optimized"]) > 28
    assert len({affine(tensor) for tensor in result.operands("CONCATENATION")[0]}) == 1


def test_activations():
    n = Net()
    h = n.map("LEAKY_RELU", n.conv(n.zip("PRELU", stem(n), n.weights(1, 1, 8)), 8), alpha=0.2)
    h = n.zip("MUL", h, n.map("LOGISTIC", n.conv(n.reduce("MEAN", h, [1, 2]), 8, 1)))
    n.out(y=n.map("TANH", n.map("HARD_SWISH", n.conv(h, 8))))
    result = assert_all_int8(n, 24)
    assert affine(result.operands("LOGISTIC")[0][1]) == (1 / 256, -128)
    assert affine(result.operands("TANH")[0][1]) == (1 / 128, 0)
    wide = convert(n, "--mode", "int16x8")
    assert [TYPE_NAMES[t.type] for t in wide.operands("PRELU")[0]] == ["int16", "int8", "int16"]
    assert wide.sqnr() > 34


@efforts
def test_the_small_part_of_a_split_is_not_coarsened(flags):
    n = Net()
    fine, coarse = n.op("SPLIT", [np.int32(3), stem(n)], [Spec((1, 8, 8, 4))] * 2, num_splits=2)
    coarse = n.zip("MAXIMUM", n.zip("MUL", coarse, 100.0), fine)
    n.out(fine=n.zip("MINIMUM", n.zip("MAXIMUM", fine, -500.0), 500.0), coarse=coarse)
    assert_all_int8(n, 30, *flags)


def test_a_conv_3d_that_is_left_whole_stays_in_float_and_is_named():
    n = Net()
    inputs = [n.feed("x", (1, 3, 4, 4, 2)), n.weights(2, 2, 2, 2, 4), None]
    h = n.op("CONV_3D", inputs, Spec((1, 3, 4, 4, 4)), stride_d=1, stride_h=1, stride_w=1)
    result = convert(
        n.out(y=n.dense(n.flat(n.map("RELU", n.named(h, "volume"))), 8)), "--no-graph-rewrites"
    )
    assert result.wide_ops == ["CONV_3D"] and "CONV_3D 'volume'" in result.text
    assert result.sqnr() > 30
    assert "CONV_3D 'volume'" in convert(n, "--integer-only", "--no-graph-rewrites", status=3).text


def test_operators_without_kernels_form_one_island():
    n = Net()
    h = n.zip("POW", n.map("SIN", n.dense(n.feed("x", (1, 16)), 16)), 2.0)
    result = convert(n.out(y=n.dense(n.op("CUMSUM", [h, np.int32(1)], n.like(h)), 8)))
    assert result.ops[2:7] == ["DEQUANTIZE", "SIN", "POW", "CUMSUM", "QUANTIZE"]
    assert all(name in result.text for name in result.wide_ops) and result.sqnr() > 25


def test_detection_post_processing_is_kept():
    n = Net()
    h = stem(n)
    boxes = n.reshape(n.conv(h, 4), 1, 64, 4)
    scores = n.map("LOGISTIC", n.reshape(n.conv(h, 3), 1, 64, 3))
    options = {"max_detections": 5, "max_classes_per_detection": 1, "num_classes": 2}
    options |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.6}
    stored = bytes(flexbuffers.Dumps(options | {f"{axis}_scale": 10.0 for axis in "xyhw"}))
    outputs = n.op(
        "TFLite_Detection_PostProcess",
        [boxes, scores, n.floats(n.random.random((64, 4)))],
        [Spec((1, 5, 4)), Spec((1, 5)), Spec((1, 5)), Spec((1,))],
        custom_options=stored,
    )
    n.out(**dict(zip(["boxes", "classes", "scores", "count"], outputs, strict=True)))
    result = convert(n, "--no-rescue")
    assert result.wide_ops == ["TFLite_Detection_PostProcess"] and stored in result.model
    assert result.sqnr("scores", backends=["xnnpack", "optimized"]) > 30


def test_an_unknown_custom_operator_is_refused_by_name():
    n = Net()
    assert "ExampleWarp" in convert(n.out(y=n.map("ExampleWarp", stem(n))), status=3).text


@pytest.mark.parametrize("mode", ["dynamic", "weight-only", "float16"])
def test_plain_operators_are_no_problem_where_activations_are_float(mode):
    n = Net()
    n.out(y=n.softmax(n.dense(n.map("TANH", n.dense(n.feed("x", (1, 64)), 64)), 32)))
    text = convert(n, "--mode", mode).text
    assert "TANH" not in text and "warning" not in text
