"""Models converted for TFLite Micro and an Ethos-U, in the real interpreter and the real Vela."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from builder import Builder, Spec, const, op_names, parse
from layers import ARITHMETIC, MOVEMENT, WEIGHTED, X, layer, side_by_side, transpose, weights
from oracle import ROOT, RuntimeFailure, assert_close, assert_exact, feed, run_real, tool

CORPUS = ROOT.parent / "shared/corpus"
TINY = ["ad_autoencoder", "cifar10_resnet8", "kws_dscnn", "vww_mobilenet_v1"]
IMAGENET = ["imagenet_mobilenet_v1_025_224", "imagenet_mobilenet_v2_035_144"]
MICRO = ["--target", "micro", "--integer-only", "--io-type", "int8"]
GROUPS = {"weighted": WEIGHTED, "arithmetic": ARITHMETIC, "movement": MOVEMENT}


@dataclass
class Converted:
    path: Path
    model: bytes
    report: dict


def convert_file(folder, source, *flags):
    path, report = folder / "out.tflite", folder / "out.json"
    tool(source, "-o", path, "--json", report, "--effort", "fast", *flags, status=None)
    return Converted(path, path.read_bytes(), json.loads(report.read_text())["target"])


def write(folder, model, data=None):
    (folder / "in.tflite").write_bytes(model)
    np.savez(folder / "in.npz", **feed(model, data, samples=4))
    return folder / "in.tflite", "--calib", folder / "in.npz"


def convert(folder, model, *flags):
    return convert_file(folder, *write(folder, model), *flags)


def convert_published(folder, name, *flags):
    if not (CORPUS / name).exists():
        pytest.skip("the corpus of published models is absent")
    case = json.loads((CORPUS / name / "case.json").read_text())
    data = ["--calib", CORPUS / name / case["calib"]]
    if case["calib_format"] == "images":
        data += ["--mean", case["preprocess"]["mean"], "--std", case["preprocess"]["std"]]
    return convert_file(folder, CORPUS / name / "model.tflite", *data, *flags)


def check_in_micro(converted, integer=True):
    """Bit for bit, in an arena of the estimated size, which is not much more than it takes."""
    (assert_exact if integer else assert_close)(converted.model, backend="micro")
    arena = converted.report["reference_arena_bytes"]
    assert converted.report["arena_bytes"] >= arena
    run_real(converted.model, backend="micro", arena_bytes=arena)
    with pytest.raises(RuntimeFailure):
        run_real(converted.model, backend="micro", arena_bytes=int(arena * 0.9) - 3072)
    assert len(converted.report["resolver_calls"]) == len(set(op_names(converted.model)))


def check_in_vela(converted):
    """Returns the types of the operators that stay on the CPU, which must be the ones we named."""
    folder = converted.path.parent
    vela = [sys.executable, "-m", "ethosu.vela", "--accelerator-config", "ethos-u55-128"]
    subprocess.run([*vela, converted.path, "--output-dir", folder], check=True, capture_output=True)
    compiled = (folder / "out_vela.tflite").read_bytes()
    graph = parse(compiled).subgraphs[0]
    left = {
        (name, graph.tensors[op.outputs[0]].name.decode())
        for name, op in zip(op_names(compiled), graph.operators, strict=True)
        if name != "ethos-u"
    }
    assert left == {(entry["type"], entry["name"]) for entry in converted.report["cpu_fallbacks"]}
    return {name for name, _ in left}


def small_cnn():
    b = Builder()
    window = {"stride_h": 1, "stride_w": 1}
    x = b.op(
        "CONV_2D",
        [Spec((-1, 8, 8, 3)), weights(8, 3, 3, 3), weights(8)],
        Spec((-1, 8, 8, 8)),
        **window,
    )
    x = b.op("PADV2", [x, [[0, 0], [1, 1], [1, 1], [0, 0]], [0.5]], Spec((-1, 10, 10, 8)))
    x = b.op("SPACE_TO_DEPTH", [x], Spec((-1, 5, 5, 32)), block_size=2)
    x = b.op("FULLY_CONNECTED", [x, weights(6, 800), weights(6)], Spec((-1, 6)))
    return b.output(x).build()


@pytest.mark.parametrize("group", GROUPS)
def test_layers_run_in_micro(tmp_path, group):
    check_in_micro(convert(tmp_path, side_by_side(GROUPS[group]), *MICRO))


@pytest.mark.parametrize("group", GROUPS)
def test_vela_leaves_the_named_layers_on_the_cpu(tmp_path, group):
    # Vela 5.2 fails on a model with bool inputs or outputs.
    layers = [item for item in GROUPS[group] if item.name not in ("LESS", "SELECT_V2")]
    assert check_in_vela(convert(tmp_path, side_by_side(layers), "--target", "ethos-u"))


@pytest.mark.parametrize("name", [*TINY, "mnist_lstm"])
def test_published_models_run_in_micro(tmp_path, name):
    check_in_micro(convert_published(tmp_path, name, *MICRO))


@pytest.mark.parametrize("name", [*TINY, *IMAGENET, "mnist_lstm", "selfie_segmentation_builtin"])
def test_published_models_compile_in_vela(tmp_path, name):
    check_in_vela(convert_published(tmp_path, name, "--target", "ethos-u"))


def test_resolver_calls(tmp_path):
    micro = convert(tmp_path, small_cnn(), *MICRO)
    check_in_micro(micro)
    calls = ["AddConv2D", "AddFullyConnected", "AddPadV2", "AddSpaceToDepth"]
    assert micro.report["resolver_calls"] == calls
    ethos_u = convert(tmp_path, small_cnn(), "--target", "ethos-u")
    assert check_in_vela(ethos_u) == {"SPACE_TO_DEPTH"}
    assert ethos_u.report["resolver_calls"] == ["AddEthosU", "AddSpaceToDepth"]


def test_the_npu_runs_operators_that_its_host_lacks(tmp_path):
    layers = [layer(name, [X], X) for name in ("GELU", "EXP", "RELU_N1_TO_1")]
    layers.append(layer("TILE", [X, [1, 2, 1, 1]], (1, 8, 6, 8)))
    assert not check_in_vela(convert(tmp_path, side_by_side(layers), "--target", "ethos-u"))


def test_a_mask_stays_on_the_cpu(tmp_path):
    b = Builder()
    x, y = b.input(Spec(X)), b.input(Spec(X))
    least = b.op("SELECT_V2", [b.op("LESS", [x, y], Spec(X, "bool")), x, y], Spec(X))
    model = b.output(b.op("TANH", [least], Spec(X))).build()
    assert check_in_vela(convert(tmp_path, model, "--target", "ethos-u")) == {"LESS", "SELECT_V2"}


@pytest.mark.parametrize(
    ("item", "words"),
    [
        (layer("TILE", [X, [1, 2, 1, 1]], (1, 8, 6, 8)), "has no TILE"),
        (layer("CONCATENATION", [(2,)] * 11, (22,)), "at most 10 inputs"),
        (transpose((2,) * 6, [5, 4, 3, 2, 1, 0]), "up to rank 5"),
        (layer("GATHER", [(4,), const([1], "int64")], (1,)), "int32 indices"),
        (layer("STRIDED_SLICE", [(4,), [0], [0], [1]], (1, 4), new_axis_mask=1), "new_axis_mask"),
        (layer("FLOOR_DIV", [Spec((2,), "int32"), [3]], Spec((2,), "int32")), "for int32"),
        (layer("ARG_MAX", [(2, 3), const(1)], Spec((2,), "int64"), output_type=4), "to int64"),
        (layer("SPACE_TO_BATCH_ND", [X, [2, 2], [[1, 1], [0, 2]]], (4, 3, 4, 8)), "padding"),
    ],
)
def test_what_micro_lacks_is_an_error(tmp_path, item, words):
    model = side_by_side([item, layer("TANH", [X], X)])
    done = tool(*write(tmp_path, model), "--target", "micro", "-o", tmp_path / "out", status=3)
    assert words in done.stderr
    assert "--target litert" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_shape_that_depends_on_values_is_an_error(tmp_path):
    model = side_by_side([layer("SLICE", [(8,), [0], Spec((1,), "int32")], (-1,))])
    arguments = write(tmp_path, model, [None, [[3], [5]]])
    assert "fixed shapes" in tool(*arguments, "--target", "micro", status=3).stderr


@pytest.mark.parametrize("mode", ["float16", "dynamic", "weight-only"])
def test_a_mode_that_micro_lacks_is_an_error(tmp_path, mode):
    done = tool(*write(tmp_path, small_cnn()), "--target", "micro", "--mode", mode, status=3)
    assert "--mode int8" in done.stderr


@pytest.mark.parametrize(
    "flags",
    [["--mode", "int16x8"], ["--weight-bits", "4"], ["--mode", "weight-only", "--per-tensor"]],
)
def test_other_modes_run_in_micro(tmp_path, flags):
    check_in_micro(
        convert(tmp_path, small_cnn(), "--target", "micro", *flags), "weight-only" not in flags
    )


PRINT_VECTORS = """
#include <stdio.h>
#include "model.c"
#include "golden.c"
int main(void) {
  fwrite(net, 1, net_len, stdout);
  fwrite(net_input_0, 1, sizeof net_input_0, stdout);
  fwrite(net_output_0, 1, sizeof net_output_0, stdout);
  return __alignof__(net) != 16 || net_samples != 2;
}
"""


@pytest.mark.parametrize(("language", "dtype"), [("c", "int8"), ("c++", "float32")])
def test_c_array_and_golden_vectors(tmp_path, language, dtype):
    files = [
        "--c-array",
        tmp_path / "model.c",
        "--golden",
        tmp_path / "golden.c",
        "--c-name",
        "net",
    ]
    ends = ["--io-type", dtype.removesuffix("32")]
    model = convert(tmp_path, small_cnn(), "--target", "micro", *ends, *files).model
    (tmp_path / "main.c").write_text(PRINT_VECTORS)
    subprocess.run(["cc", "-x", language, "-Wall", "-Werror", "main.c"], cwd=tmp_path, check=True)
    printed = subprocess.run(tmp_path / "a.out", capture_output=True, check=True).stdout
    assert printed.startswith(model)
    inputs, outputs = np.split(np.frombuffer(printed[len(model) :], dtype), [2 * 8 * 8 * 3])
    (real,) = run_real(model, [inputs.reshape(2, 1, 8, 8, 3)], "micro").values()
    np.testing.assert_array_equal(real.ravel(), outputs)
    assert len(set(outputs)) > 4
