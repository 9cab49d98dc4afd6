"""Whatever an exporter writes has an integer form, as the real runtimes compute it."""

import json
import struct

import numpy as np
import pytest

from builder import Spec, const, parse
from net import RELU, RELU6, Net, affine, convert, decibels, integers, normal
from oracle import run_real, tool
from small_transformers import Layout, Transformer, lengths

FAST = ("--effort", "fast")
INTEGER = ("--integer-only", *FAST)
MICRO = ("--target", "micro", "--io-type", "int8")
SLOPES = np.linspace(-0.3, 1.2, 8, dtype="f")


def runtimes(flags):
    return ["micro"] if "micro" in flags else ["xnnpack", "optimized"]


def between_layers(activate, gain=2.0):
    n = Net()
    x = n.conv(n.feed("x", (1, 8, 8, 4), normal(gain)), 8)
    return n.out(y=n.conv(activate(n, x), 8))


def select(n, condition, a, b):
    return n.op("SELECT", [condition, a, b], n.like(a))


def softplus(n, x):
    return n.map("LOG", n.zip("ADD", n.map("EXP", x), 1.0))


def stable_softplus(n, x):
    tail = softplus(n, n.map("NEG", n.map("ABS", x)))
    return n.zip("ADD", n.zip("MAXIMUM", x, 0.0), tail)


def channels_first(n, x):
    x = n.transpose(x, 0, 3, 1, 2)
    scaled = n.zip("MUL", x, SLOPES.reshape(1, 8, 1, 1))
    return n.transpose(n.select(n.zip("LESS", x, 0.0), scaled, x), 0, 2, 3, 1)


PRELUS = {
    "torch": lambda n, x: select(n, n.zip("GREATER", x, 0.0), x, n.zip("MUL", x, SLOPES)),
    "zeros in full": lambda n, x: select(
        n, n.zip("GREATER_EQUAL", x, np.zeros((1, 8, 8, 8), "f")), x, n.zip("MUL", SLOPES, x)
    ),
    "onnx2tf": lambda n, x: n.zip(
        "ADD", n.map("RELU", x), n.zip("MUL", n.zip("SUB", x, n.map("ABS", x)), SLOPES / 2)
    ),
    "extrema": lambda n, x: n.zip(
        "ADD", n.zip("MAXIMUM", x, 0.0), n.zip("MUL", n.zip("MINIMUM", x, 0.0), SLOPES)
    ),
    "keras": lambda n, x: n.zip(
        "SUB",
        n.map("RELU", x),
        n.zip("MUL", n.map("RELU", n.map("NEG", x)), np.tile(SLOPES, (8, 8, 1))),
    ),
    "mask": lambda n, x: n.zip(
        "ADD",
        n.map("RELU", x),
        n.zip("MUL", n.zip("MUL", n.cast(n.zip("LESS", x, 0.0)), x), SLOPES),
    ),
    "channels first": channels_first,
}


@pytest.mark.parametrize("spelling", PRELUS)
def test_each_spelling_of_a_prelu_becomes_one(spelling):
    net = between_layers(PRELUS[spelling])
    on_micro = convert(net, *MICRO, *INTEGER)
    assert [op for op in on_micro.ops if op != "TRANSPOSE"] == ["CONV_2D", "PRELU", "CONV_2D"]
    result = convert(net, *FAST)
    assert result.wide_ops == [] and "XNNPACK leaves" not in result.text
    assert result.sqnr() > 29


def reciprocal_gate(n, x, top):
    return n.zip("DIV", top, n.zip("ADD", n.map("EXP", n.map("NEG", x)), 1.0))


def tanh_gelu(n, x):
    inner = n.zip("ADD", x, n.zip("MUL", n.zip("POW", x, 3.0), 0.044715))
    gate = n.zip("ADD", n.map("TANH", n.zip("MUL", inner, 0.7978846)), 1.0)
    return n.zip("MUL", n.zip("MUL", x, 0.5), gate)


def ramp(n, x):
    return n.zip("DIV", n.zip("ADD", x, 3.0, fused_activation_function=RELU6), 6.0)


BUILTINS = {
    "LEAKY_RELU": lambda n, x: n.zip("MAXIMUM", x, n.zip("MUL", x, 0.1)),
    "GELU": tanh_gelu,
    "LOGISTIC": lambda n, x: reciprocal_gate(n, x, 1.0),
    "TANH": lambda n, x: n.zip("SUB", reciprocal_gate(n, n.zip("ADD", x, x), 2.0), 1.0),
    "ELU": lambda n, x: n.select(n.zip("GREATER", x, 0.0), x, n.zip("SUB", n.map("EXP", x), 1.0)),
    "HARD_SWISH": lambda n, x: n.zip("MUL", x, ramp(n, x)),
}


@pytest.mark.parametrize("name", BUILTINS)
def test_a_spelled_activation_becomes_its_builtin(name):
    result = convert(between_layers(BUILTINS[name]), "--target", "ethos-u", *FAST)
    assert result.ops == ["CONV_2D", name, "CONV_2D"]
    assert result.sqnr(backends=["xnnpack", "optimized"]) > 28


def test_a_function_that_departs_far_out_is_not_taken_for_a_builtin():
    net = between_layers(lambda n, x: n.zip("MINIMUM", BUILTINS["LEAKY_RELU"](n, x), 100.0), 200)
    result = convert(net, *FAST)
    assert "MINIMUM" in result.ops and result.sqnr() > 25


def test_an_operator_that_is_kept_in_float_is_not_merged_away():
    result = convert(between_layers(BUILTINS["ELU"]), *FAST, "--keep-float", "EXP", status=None)
    assert "EXP" in result.computing_in("float32")


def rational_mish(n, x):
    e = n.map("EXP", n.zip("MINIMUM", x, 20.0))
    top = n.zip("MUL", e, n.zip("ADD", e, 2.0))
    return n.zip("MUL", x, n.zip("DIV", top, n.zip("ADD", top, 2.0)))


def torch_mish(n, x):
    gate = n.map("TANH", n.select(n.zip("GREATER", x, 20.0), x, softplus(n, x)))
    return n.zip("MUL", gate, x)


GATES = {
    "keras mish": lambda n, x: n.zip("MUL", x, n.map("TANH", softplus(n, x))),
    "jax mish": lambda n, x: n.zip("MUL", x, n.map("TANH", stable_softplus(n, x))),
    "torch mish": torch_mish,
    "rational mish": rational_mish,
    "swish": lambda n, x: reciprocal_gate(n, x, x),
}


@pytest.mark.parametrize("spelling", GATES)
@pytest.mark.parametrize("flags", [(), MICRO], ids=["litert", "micro"])
def test_a_gate_with_exponentials_becomes_a_sigmoid(spelling, flags):
    result = convert(between_layers(GATES[spelling]), *FAST, *flags)
    assert result.wide_ops == [] and result.ops.count("LOGISTIC") == 1
    assert not {"EXP", "LOG", "TANH", "GATHER"} & set(result.ops)
    assert result.sqnr(backends=runtimes(flags)) > 29


def test_the_fitted_mish_is_within_its_stated_error():
    n = Net()
    x = n.feed("x", (1, 512), lambda random, shape: random.uniform(-6, 6, shape))
    result = convert(n.out(y=GATES["keras mish"](n, x)), "--mode", "int16x8", *INTEGER)
    data = {"x": np.linspace(-6, 6, 512, dtype="f").reshape(1, 1, 512)}
    error = result.run(data, "optimized")["y"] - run_real(result.original, data, "optimized")["y"]
    assert np.abs(error).max() < 0.01


TABLES = {
    "softplus": softplus,
    "softsign": lambda n, x: n.zip("DIV", x, n.zip("ADD", n.map("ABS", x), 1.0)),
    "snake": lambda n, x: n.zip("ADD", x, n.map("SQUARE", n.map("SIN", x))),
    "power": lambda n, x: n.zip("POW", n.map("ABS", x), 1.3),
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("flags", [(), MICRO, ("--mode", "int16x8")], ids=str)
def test_any_other_function_of_one_element_is_looked_up(name, flags):
    result = convert(between_layers(TABLES[name]), *INTEGER, *flags)
    assert result.computing_in("float32") == [] and result.ops.count("GATHER") == 1
    assert result.sqnr(backends=runtimes(flags)) > 29


def test_a_function_that_is_too_fast_for_a_table_is_refused():
    net = between_layers(lambda n, x: n.map("SIN", x), gain=300)
    assert "would stay in float: SIN" in convert(net, *INTEGER, status=3).text


@pytest.mark.parametrize("activation", [lambda n, x: n.map("GELU", x), tanh_gelu])
def test_the_oldest_release_gets_a_gelu_that_it_has(activation):
    result = convert(between_layers(activation), *INTEGER, "--runtime", "tflite-2.7")
    assert result.wide_ops == [] and "GELU" not in result.ops
    assert result.sqnr() > 27


def sum_of_squares(n, x, axis):
    return n.reduce("SUM", n.zip("MUL", x, x), [axis])


def length(n, x, axis):
    return n.map("SQRT", sum_of_squares(n, x, axis))


L2_NORMS = {
    "torch": lambda n, x, axis: n.zip("DIV", x, n.zip("MAXIMUM", length(n, x, axis), 1e-12)),
    "epsilon": lambda n, x, axis: n.zip("DIV", x, n.zip("ADD", length(n, x, axis), 1e-8)),
    "plain": lambda n, x, axis: n.zip("DIV", x, length(n, x, axis)),
    "keras": lambda n, x, axis: n.zip(
        "MUL", x, n.map("RSQRT", n.zip("MAXIMUM", sum_of_squares(n, x, axis), 1e-12))
    ),
    "powers": lambda n, x, axis: n.zip(
        "DIV", x, n.zip("POW", n.reduce("SUM", n.zip("POW", n.map("ABS", x), 2.0), [axis]), 0.5)
    ),
}


@pytest.mark.parametrize("spelling", L2_NORMS)
@pytest.mark.parametrize(
    ("shape", "axis", "flags"),
    [((1, 32), 1, ()), ((1, 32), 1, MICRO), ((1, 24, 32), 1, ())],
    ids=["embedding", "micro", "first axis"],
)
def test_each_spelling_of_an_l2_norm_holds_in_integers(spelling, shape, axis, flags):
    n = Net()
    x = n.dense(n.feed("x", shape), 128)
    result = convert(n.out(y=L2_NORMS[spelling](n, x, axis)), *INTEGER, *flags)
    assert result.wide_ops == []
    assert result.sqnr(backends=runtimes(flags)) > 27


def quotient(divisors, **options):
    n = Net()
    rows = n.dense(n.feed("x", (1, 16, 8)), 8)
    return n.out(y=n.zip("DIV", rows, n.feed("d", (1, 16, 1), divisors), **options))


def positive(random, shape):
    return random.uniform(1, 4, shape)


@pytest.mark.parametrize(
    "divisors",
    [
        positive,
        lambda random, shape: -positive(random, shape),
        lambda random, shape: positive(random, shape) * random.choice([-1, 1], shape),
    ],
    ids=["positive", "negative", "both"],
)
@pytest.mark.parametrize("flags", [(), MICRO, ("--runtime", "tflite-2.7")], ids=str)
def test_a_division_has_an_integer_form(divisors, flags):
    result = convert(quotient(divisors, fused_activation_function=RELU), *INTEGER, *flags)
    assert result.wide_ops == []
    assert result.sqnr(backends=runtimes(flags)) > 28


def test_the_mean_behind_a_sum_has_the_headroom_of_the_sum():
    n = Net()
    total = n.reduce("SUM", n.feed("x", (1, 64), positive), [1])
    result = convert(n.out(y=n.map("RSQRT", total)), "--ranges", "mse", "--no-rescue", calib=24)
    ((mean, _, product),) = result.operands("MUL")
    assert affine(product)[0] == pytest.approx(64 * affine(mean)[0], rel=0.01)


def test_a_divisor_outside_its_range_stops_no_runtime():
    result = convert(quotient(positive), *INTEGER)
    data = result.net.data(1, 2)
    data["d"][0, 0, :2] = [[0], [-3]]
    assert np.isfinite(result.run(data)["y"]).all()


def test_a_division_stays_in_float_where_it_may():
    assert convert(quotient(positive), *FAST).wide_ops == ["DIV"]
    assert convert(quotient(positive), *FAST, "--max-float-ops", 0).wide_ops == []


def test_statistics_files_hold_what_the_integer_forms_need(tmp_path):
    n = between_layers(lambda n, x: n.zip("DIV", softplus(n, x), ramp_above_one(n, x)))
    (model := tmp_path / "m.tflite").write_bytes(n.build())
    np.savez(tmp_path / "d.npz", **n.data(32, 1))
    tool("calibrate", model, "--calib", tmp_path / "d.npz", "-o", tmp_path / "s")
    result = convert(n, *INTEGER, "--stats", tmp_path / "s", calib={})
    assert result.wide_ops == [] and result.sqnr() > 27


def ramp_above_one(n, x):
    return n.zip("ADD", n.map("LOGISTIC", n.conv(x, 8)), 1.0)


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("int32", 0, 2),
        ("int64", 0, 2),
        ("int32", 0, 256),
        ("int64", -40, 9),
        ("int16", -9000, 9000),
    ],
)
def test_a_cast_of_integers_has_an_integer_form(dtype, low, high):
    n = Net()
    x = n.cast(n.feed("x", (1, 32), integers(low, high), dtype))
    result = convert(n.out(y=n.dense(x, 8)), *INTEGER)
    assert result.computing_in("float32") == []
    assert result.sqnr() > 30


def test_integers_beyond_the_data_saturate():
    n = Net()
    x = n.cast(n.feed("x", (1, 32), integers(0, 100), "int32"))
    result = convert(n.out(y=n.zip("MUL", x, 2.0)), *INTEGER)
    assert result.run({"x": np.full((1, 1, 32), 260, "i4")})["y"].min() > 190


class OddlyMasked(Transformer):
    """Masks that reach the scores by other ways than one term for each key."""

    def __init__(self, spelling):
        self.spelling = spelling
        super().__init__(Layout(mask="arithmetic", head="first", massive=0, blocks=1))

    def mask_terms(self):
        tokens = self.layout.tokens
        keys = self.cast(self.reshape(self.bits, 1, 1, 1, tokens))
        if self.spelling == "outer product":
            keys = self.zip("MUL", keys, self.floats(np.ones((1, 1, tokens, 1))))
        if self.spelling == "causal too":
            keys = self.zip("MINIMUM", keys, np.tril(np.ones((1, 1, tokens, tokens), "f")))
        hidden = -100.0 if self.spelling == "mild" else -1e4
        return self.zip("MUL", self.zip("SUB", 1.0, keys), hidden)

    def sublayer(self, x, branch):
        rows = super().sublayer(x, branch)
        if self.spelling != "rows too":
            return rows
        return self.zip("MUL", rows, self.cast(self.reshape(self.bits, 1, self.layout.tokens, 1)))


@pytest.mark.parametrize("spelling", ["outer product", "causal too", "mild", "rows too"])
@pytest.mark.parametrize("flags", [(), MICRO], ids=["litert", "micro"])
def test_a_transformer_with_any_mask_holds_in_integers(spelling, flags):
    result = convert(OddlyMasked(spelling), *INTEGER, *flags)
    assert result.wide_ops == []
    assert result.sqnr(backends=runtimes(flags)) > 17


def test_a_masked_mean_outside_a_transformer_holds_in_integers():
    n = Net()
    rows = n.dense(n.feed("x", (1, 24, 8)), 16, RELU)
    mask = n.cast(n.reshape(n.feed("mask", (1, 24), lengths, "int32"), 1, 24, 1))
    total = n.reduce("SUM", n.zip("MUL", rows, mask), [1], keep=False)
    count = n.zip("MAXIMUM", n.reduce("SUM", mask, [1], keep=False), 1e-9)
    result = convert(n.out(y=n.zip("DIV", total, count)), *INTEGER)
    assert result.wide_ops == [] and result.sqnr() > 30


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("flags", [(), ("--target", "micro")], ids=["litert", "micro"])
def test_cast_pixels_reach_the_first_layer_as_integers(dtype, planar, flags):
    n, low = Net(), np.iinfo(dtype).min
    x = n.feed("x", (1, 3, 8, 8) if planar else (1, 8, 8, 3), integers(low, low + 256), dtype)
    x = n.cast(n.transpose(x, 0, 2, 3, 1) if planar else x)
    x = n.zip("DIV", n.zip("SUB", x, low + np.float32([124, 116, 104])), np.float32([58, 50, 57]))
    result = convert(n.out(y=n.conv(x, 8)), *FAST, *flags)
    graph = parse(result.model).subgraphs[0]
    assert affine(graph.tensors[graph.inputs[0]]) == (1, 0)
    assert result.wide_ops == [] and not {"CAST", "MUL"} & set(result.ops)
    assert result.sqnr(backends=runtimes(flags)) > 35


def conv_3d(n, x, channels, window, strides=(1, 1, 1), dilations=(1, 1, 1), valid=False):
    batch, *extents, depth = n.shape(x)
    for axis, (taps, stride, gap) in enumerate(zip(window, strides, dilations, strict=True)):
        extents[axis] = -(-(extents[axis] - valid * (taps - 1) * gap) // stride)
    options = {f"stride_{a}": s for a, s in zip("dhw", strides, strict=True)}
    options |= {f"dilation_{a}_factor": d for a, d in zip("dhw", dilations, strict=True)}
    weights = n.weights(*window, depth, channels, deviation=(np.prod(window) * depth) ** -0.5)
    return n.op(
        "CONV_3D", [x, weights, None], Spec((batch, *extents, channels)), padding=valid, **options
    )


VOLUMES = {
    "cube": {"window": (3, 3, 3)},
    "strided": {"window": (3, 3, 3), "strides": (2, 2, 1)},
    "even": {"window": (2, 2, 3), "strides": (2, 1, 2)},
    "valid": {"window": (3, 2, 2), "strides": (3, 1, 1), "valid": True},
    "dilated": {"window": (3, 3, 1), "dilations": (2, 2, 1)},
    "spatial": {"window": (1, 3, 3)},
    "temporal": {"window": (5, 1, 1)},
    "skipping": {"window": (1, 1, 1), "strides": (2, 2, 2)},
}


@pytest.mark.parametrize("name", VOLUMES)
@pytest.mark.parametrize("batch", [1, 2, -1])
def test_a_3d_convolution_becomes_a_2d_one(name, batch):
    n = Net()
    x = conv_3d(n, n.feed("x", (batch, 7, 6, 5, 3)), 8, **VOLUMES[name])
    x = n.zip("ADD", x, n.weights(8), fused_activation_function=RELU)
    result = convert(n.out(y=conv_3d(n, x, 4, (3, 1, 3))), *FAST, calib=16)
    assert result.wide_ops == [] and result.ops.count("CONV_2D") == 2, result.text
    assert result.sqnr(backends=["xnnpack", "optimized"]) > 30


def test_the_2d_form_is_not_predicted_to_be_slower(tmp_path):
    n = Net()
    n.out(y=conv_3d(n, n.feed("x", (1, 4, 24, 24, 16)), 32, (3, 3, 3)))
    convert(n, *FAST, "--json", report := tmp_path / "r.json", calib=4)
    assert json.loads(report.read_text())["target"]["predicted_time_ratio"] < 0.5


def test_micro_runs_a_3d_convolution():
    n = Net()
    n.out(y=conv_3d(n, n.feed("x", (1, 7, 6, 5, 3)), 8, **VOLUMES["strided"]))
    assert convert(n, *MICRO, *FAST).sqnr(backends=["micro"]) > 30


def strings(n, words):
    ends = np.cumsum([4 * (len(words) + 2), *map(len, words)])
    content = struct.pack(f"{len(words) + 2}i", len(words), *ends) + "".join(words).encode()
    index = n.tensor(const(np.frombuffer(content, "u1"), "uint8"))
    n.graph.tensors[index].type, n.graph.tensors[index].shape = 5, [len(words)]
    return index


def distinct(random, shape):
    return 981 + np.argsort(random.random((*shape[:-1], 20)))[..., : shape[-1]]


def lookups(names_as_output=False, pooled=False):
    """Numbers to names and names to rows, as a Keras lookup layer needs for LiteRT's tables."""
    n, words = Net(), [f"item{i}" for i in range(20)]
    kinds = [{"key_dtype": 4, "value_dtype": 5}, {"key_dtype": 5, "value_dtype": 4}]

    def table(i):
        return n.op("HASHTABLE", [], Spec((1,), "resource"), table_id=i, **kinds[i])

    def fill():
        keys, rows = np.arange(1000, 980, -1), np.arange(1, 21)
        n.op("HASHTABLE_IMPORT", [table(0), const(keys, "int64"), strings(n, words)], [])
        n.op("HASHTABLE_IMPORT", [table(1), strings(n, words[::-1]), const(rows, "int64")], [])
        return []

    n.op("CALL_ONCE", [], [], init_subgraph_index=n.region([], fill)[0])
    ids = n.feed("ids", (1, 6), distinct if pooled else integers(975, 1005), "int64")
    names = n.op("HASHTABLE_FIND", [table(0), ids, strings(n, ["?"])], Spec((1, 6), "string"))
    if names_as_output:
        return n.out(names=names)
    rows = n.op("HASHTABLE_FIND", [table(1), names, const([0], "int64")], Spec((1, 6), "int64"))
    size = n.op("HASHTABLE_SIZE", [table(1)], Spec((1,), "int64"))
    vectors = n.gather(n.weights(21, 16), rows)
    vectors = n.reduce("MEAN", vectors, [1], keep=False) if pooled else vectors
    return n.out(y=n.dense(vectors, 4), rows=rows, size=size)


def test_hash_tables_run_as_in_litert(tmp_path):
    n = lookups()
    (model := tmp_path / "m.tflite").write_bytes(n.build())
    np.savez(tmp_path / "d.npz", **(data := n.data(8, 1)))
    tool("run", model, "--data", tmp_path / "d.npz", "-o", tmp_path / "o.npz")
    got, want = np.load(tmp_path / "o.npz"), run_real(n.build(), data, "optimized")
    assert 0 in want["rows"] and (got["rows"] == want["rows"]).all() and (got["size"] == 20).all()
    assert decibels(want["y"], got["y"]) > 100
    result = convert(n, "--integer-only")
    assert result.wide_ops == [] and result.sqnr(backends=["xnnpack", "optimized"]) > 35


def test_unknown_keys_do_not_ruin_a_mean_of_their_rows():
    n, how = lookups(pooled=True), {"data": {"ids": np.arange(6).reshape(1, 1, 6)}}
    assert convert(n, "--integer-only").sqnr(backends=["xnnpack"], **how) < 20
    assert convert(n).sqnr(backends=["xnnpack"], **how) > 30


@pytest.mark.parametrize("mode", ["int8", "int16x8", "dynamic", "weight-only", "float16"])
def test_what_follows_a_table_may_have_no_shapes_in_the_file(mode):
    n = lookups(pooled=True)
    for op in n.graph.operators[:-1]:
        for index in op.outputs:
            if n.graph.tensors[index].type in (0, 5) or n.graph.tensors[index].name == "rows":
                n.graph.tensors[index].shape, n.graph.tensors[index].hasRank = [], False
    assert convert(n, "--mode", mode).sqnr(backends=["xnnpack", "optimized"]) > 30


def test_strings_as_outputs_are_refused():
    assert "'names' has the type string" in convert(lookups(True), status=3).text
