"""Transformers in integers, as the real runtimes compute them on samples that were not fitted."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from builder import parse
from net import Net, convert, decibels
from oracle import run_real, tool
from small_transformers import VOCABULARY, Layout, Transformer, lone_attention
from test_targets import MICRO, check_in_vela, convert_file

ENCODER = Layout()
POST_NORM = Layout(pre_norm=False)
DECODER = Layout(norm="rms", activation="gated", mask="causal", head="tokens")
LAYOUTS = {
    "pre-norm": ENCODER,
    "post-norm": POST_NORM,
    "keras": Layout(norm="keras", activation="tanh_gelu", mask="arithmetic", head="first"),
    "keras post-norm": replace(POST_NORM, norm="keras", activation="relu", mask="tokens"),
    "onnx": Layout(norm="onnx", products="matmul", mask="arithmetic", width=40),
    "onnx post-norm": replace(POST_NORM, norm="onnx", products="matmul", head="first"),
    "flax": Layout(norm="moments", mask="none", head="first", width=54),
    "open batch": Layout(norm="keras", products="flattened", mask="none", head="tokens", batch=-1),
    "decoder": DECODER,
    "composite": replace(DECODER, norm="composite"),
    "batch": replace(POST_NORM, batch=3, tokens=11),
}
FAST = ("--effort", "fast")


def counted(result, words):
    found = re.search(rf"(\d+) {words}", result.text)
    return int(found[1]) if found else 0


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_and_spelling_holds_in_pure_int8(name):
    result = convert(Transformer(LAYOUTS[name]), "--integer-only")
    assert "5 norms, 2 attentions and 2 feed-forward blocks." in result.text
    assert "left" not in result.text, result.text
    assert counted(result, "sums? with massive tokens shrunk") >= 1
    assert counted(result, "blocks? split by neurons") >= 1
    assert result.wide_ops == []
    assert result.sqnr(backends=["xnnpack", "optimized"]) > 17


@pytest.mark.parametrize("layout", [DECODER, replace(POST_NORM, head="first")])
def test_the_planted_outliers_ruin_plain_int8(layout):
    flags = ("--integer-only", *FAST)
    plain = convert(Transformer(layout), *flags, "--no-graph-rewrites", status=None).sqnr(
        backends=["xnnpack"]
    )
    assert convert(Transformer(layout), *flags).sqnr(backends=["xnnpack"]) > plain + 10


@pytest.mark.parametrize("name", ["pre-norm", "post-norm", "decoder"])
def test_int16_has_a_norm_in_integers(name):
    result = convert(Transformer(LAYOUTS[name]), "--mode", "int16x8", "--integer-only")
    assert result.computing_in("float32") == []
    assert result.sqnr(backends=["optimized"]) > 24


def test_the_summary_gives_the_size_that_skip_paths_add():
    result = convert(Transformer(POST_NORM), "--integer-only", *FAST)
    kib = float(re.search(r"That adds ([\d.]+) KiB", result.text)[1])
    skip_paths = 4 * POST_NORM.width**2 / 1024
    assert 0.9 * skip_paths < kib < 1.5 * skip_paths


def test_keys_with_a_common_offset_lose_nothing_by_it():
    layout = replace(ENCODER, massive=0)
    with_offset, without = (
        convert(Transformer(replace(layout, key_offset=offset)), "--integer-only", *FAST).sqnr(
            backends=["xnnpack"]
        )
        for offset in (40, 0)
    )
    assert with_offset > without - 1.5


def test_a_long_attention_keeps_its_small_shares():
    result = convert(lone_attention(600), "--integer-only", *FAST, calib=8)
    plain = convert(lone_attention(600), "--integer-only", *FAST, "--no-graph-rewrites", calib=8)
    data = result.net.data(2, 2)
    assert "1 long attention split in two" in result.text
    assert result.sqnr(data=data) > plain.sqnr(data=data, backends=["xnnpack"]) + 6


def test_a_tied_head_keeps_one_table():
    result = convert(Transformer(replace(DECODER, head="tied")), "--integer-only")
    assert "1 residual stream rotated" in result.text, result.text
    assert len(result.constants("int8", VOCABULARY * DECODER.width)) == 1
    assert result.sqnr(backends=["xnnpack"]) > 17


@pytest.mark.parametrize("layout", [POST_NORM, LAYOUTS["keras"], LAYOUTS["batch"]])
def test_what_the_padding_holds_changes_nothing(layout):
    net = Transformer(replace(layout, head="first"))
    data = net.data(24, 1)
    # The massive token would stretch every range that took the padding in.
    other = {**data, "tokens": np.where(data["mask"], data["tokens"], 1).astype("i4")}
    first, second = (convert(net, "--integer-only", calib={None: d}) for d in (data, other))
    assert first.model == second.model
    assert re.search(r"SQNR.*", first.text)[0] == re.search(r"SQNR.*", second.text)[0]


def test_padding_that_reaches_the_output_is_calibrated():
    class Unmasked(Transformer):
        def finish(self, x):
            return self.layer(self.reduce("MEAN", x, [1], keep=False), self.reader(16))

    net = Unmasked(POST_NORM)
    data = net.data(24, 1)
    other = {**data, "tokens": np.where(data["mask"], data["tokens"], 1).astype("i4")}
    first, second = (convert(net, *FAST, calib={None: d}) for d in (data, other))
    assert first.model != second.model


def test_pooling_holds_for_lengths_that_calibration_never_saw():
    net = Transformer(replace(POST_NORM, tokens=40, massive=0))
    result = convert(net, "--integer-only", *FAST)
    data = net.data(40, 2)
    data["mask"] = (np.arange(40) <= np.arange(40)[:, None, None]).astype("i4")
    want, got = run_real(result.original, data, "optimized")["y"], result.run(data)["y"]
    assert min(map(decibels, want[3:], got[3:])) > 14


def test_a_stream_that_leaves_the_model_is_restored():
    class Open(Transformer):
        def sublayer(self, x, branch):
            x = super().sublayer(x, branch)
            if not self.graph.outputs:
                self.out(stream=x)
            return x

    result = convert(Open(replace(ENCODER, massive=0, outlying_channels=30)), "--integer-only")
    assert "1 residual stream rotated" in result.text
    assert result.sqnr("stream", backends=["xnnpack"]) > 30
    assert result.sqnr("y", backends=["xnnpack"]) > 17


def test_what_is_not_recognized_is_named_and_left_alone():
    class OverTokens(Transformer):
        def finish(self, x):
            power = self.reduce("MEAN", self.zip("MUL", x, x), [1])
            return self.zip("MUL", x, self.map("RSQRT", self.zip("ADD", power, 1.0)))

    result = convert(OverTokens(replace(ENCODER, mask="none")), *FAST)
    assert "Not recognized, and left alone: 1 other normalization." in result.text


def test_a_rewrite_that_would_change_the_outputs_is_left_out():
    net = Transformer(replace(ENCODER, massive=0))
    net.draws["mask"] = lambda random, shape: random.integers(1, 9, shape)
    result = convert(net, *FAST)
    assert "The rewrite 'integer pooling' was left out" in result.text
    assert result.sqnr(backends=["xnnpack"]) > 17


def test_by_default_what_int8_cannot_hold_is_widened_as_regions():
    net = Transformer(replace(DECODER, sharpness=12, blocks=3))
    plain = convert(net, "--no-rescue").sqnr(backends=["xnnpack"])
    result = convert(net)
    assert "Quantizing everything left" in result.text
    assert result.sqnr(backends=["xnnpack"]) > plain + 2
    assert len(result.model) < 1.2 * len(convert(net, "--no-rescue").model)


def test_a_saved_recipe_gives_the_same_file(tmp_path):
    net = Transformer(replace(DECODER, sharpness=12, blocks=3))
    first = convert(net, "--save-recipe", tmp_path / "r.json")
    assert convert(net, "--recipe", tmp_path / "r.json").model == first.model


def test_statistics_files_get_a_note(tmp_path):
    net = Transformer(DECODER)
    (tmp_path / "m.tflite").write_bytes(net.build())
    np.savez(tmp_path / "d.npz", **net.data(8, 1))
    tool("calibrate", tmp_path / "m.tflite", "--calib", tmp_path / "d.npz", "-o", tmp_path / "s")
    assert "cannot use statistics files" in convert(net, "--stats", tmp_path / "s", calib=0).text


@pytest.mark.parametrize("name", ["post-norm", "keras", "decoder"])
def test_micro_runs_it(name):
    result = convert(Transformer(LAYOUTS[name]), *MICRO)
    assert result.wide_ops == []
    assert result.sqnr(backends=["micro"]) > 16


def test_the_gelu_of_micro_is_within_its_stated_error():
    n = Net()
    n.out(
        y=n.map("GELU", n.feed("x", (1, 512), lambda random, shape: random.uniform(-5, 5, shape)))
    )
    result = convert(n, "--target", "micro", "--mode", "int16x8", "--io-type", "int16")
    data = n.data(2, 2)
    errors = result.run(data, "micro")["y"] - run_real(result.original, data, "optimized")["y"]
    assert np.abs(errors).max() < 0.006


@pytest.mark.parametrize("name", ["post-norm", "flax"])
def test_vela_leaves_only_lookups_to_the_cpu(tmp_path, name):
    net = Transformer(LAYOUTS[name])
    (tmp_path / "in.tflite").write_bytes(net.build())
    np.savez(tmp_path / "in.npz", **net.data(16, 1))
    flags = ("--calib", tmp_path / "in.npz", "--target", "ethos-u")
    on_cpu = check_in_vela(convert_file(tmp_path, tmp_path / "in.tflite", *flags))
    assert on_cpu <= {"GATHER", "CAST", "RESHAPE", "SLICE", "ADD", "MUL"}


@pytest.mark.parametrize(
    ("kind", "inside", "outside"),
    [
        ("NORM", "RSQRT", "SOFTMAX"),
        ("ATTENTION", "SOFTMAX", "GELU"),
        ("FEED_FORWARD", "GELU", "SOFTMAX"),
    ],
)
def test_flags_take_a_kind_of_region(kind, inside, outside):
    net = Transformer(replace(ENCODER, massive=0))
    for flag, wide in (("--keep-float", "float32"), ("--int16", "int16")):
        ops = convert(net, *FAST, "--no-rescue", flag, kind).computing_in(wide)
        assert inside in ops
        assert outside not in ops


def test_long_names_keep_their_layer_and_stay_apart(tmp_path):
    net = Transformer(replace(ENCODER, massive=0))
    path = "__main__.Wrapper/lib.models.Encoder_encoder/lib.models.Layer_{}/torch.nn.Linear_dense;"
    for i, tensor in enumerate(net.graph.tensors):
        if i not in (*net.graph.inputs, *net.graph.outputs):
            tensor.name = path.format(0) * 9 + path.format(i // 40) + str(i)
    (model := tmp_path / "m.tflite").write_bytes(net.build())
    listed = tool("inspect", model, "--operators").stdout
    operators = json.loads(tool("inspect", model, "--json", "-").stdout)["operators"]
    names = [op["short_name"] for op in operators]
    assert len(set(names)) == len(names) == len(parse(net.build()).subgraphs[0].operators)
    assert all(name in listed and len(name) < 40 for name in names)
    assert "2 ATTENTION, 2 FEED_FORWARD, 5 NORM" in listed

    gelu = [op for op in operators if op["type"] == "GELU"][-1]
    number = int(gelu["name"].rpartition(";")[2])
    assert gelu["short_name"].startswith(f"encoder/{number // 40}/dense#")
    assert gelu["region_kind"] == "FEED_FORWARD"
    result = convert(net, *FAST, "--no-rescue", "--keep-float", gelu["short_name"])
    assert result.computing_in("float32") == ["GELU"]


@pytest.mark.parametrize("norm", ["rms", "composite", "keras"])
def test_narrow_weights_take_a_rotation_without_data_where_the_gains_are_even(norm):
    class HeavyColumn(Transformer):
        def reader(self, units, gain=1.0):
            weights = self.matrix(units, self.layout.width, gain / 2)
            weights[:, 7] *= 12
            return weights

    even = replace(DECODER, norm=norm, outlying_channels=0, massive=0, width=64)
    flags = ("--mode", "dynamic", "--weight-bits", 4)
    result = convert(HeavyColumn(even), *flags, calib=0)
    assert "is folded into the weights" in result.text
    assert ("STABLEHLO_COMPOSITE" in result.ops) == (norm == "composite")
    plain = convert(HeavyColumn(even), *flags, "--no-graph-rewrites", calib=0)
    assert result.sqnr(backends=["xnnpack"]) > plain.sqnr(backends=["xnnpack"]) + 1
    uneven = convert(HeavyColumn(replace(even, outlying_channels=12)), *flags, calib=0)
    assert "is folded into the weights" not in uneven.text


def test_a_common_offset_of_the_logits_does_not_hide_their_noise():
    class Offset(Transformer):
        def finish(self, x):
            weights = self.reader(VOCABULARY) + 40 * self.reader(1)
            return self.layer(x, weights)

    net = Offset(replace(DECODER, massive=0))
    data = net.data(16, 2)

    def centred_db(result):
        outputs = (run_real(result.original, data, "optimized")["y"], result.run(data)["y"])
        return decibels(*(y - y.mean(-1, keepdims=True) for y in outputs))

    assert centred_db(convert(net)) > centred_db(convert(net, "--no-rescue")) + 3
