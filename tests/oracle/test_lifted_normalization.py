"""--lift-normalization, on sensor channels whose units differ a thousandfold."""

import json
import subprocess

import numpy as np
import pytest

from builder import Spec, const
from net import RELU, Net, convert, decibels
from oracle import run_real, tool

MEAN = np.array([0, 1, -3, 9e4], "f4")
STD = np.array([0.2, 0.05, 150, 400], "f4")
INT8 = ["--target", "micro", "--io-type", "int8"]
LIFT = [*INT8, "--lift-normalization"]


def keras(n, x):
    return n.zip("MUL", n.zip("SUB", x, MEAN[None, None]), 1 / STD[None, None])


def batch_norm(n, x):
    return n.zip("ADD", n.zip("MUL", 1 / STD, x), -MEAN / STD)


def half_precision(n, x):
    stored = n.op("DEQUANTIZE", [const(STD, "float16")], Spec((4,)), 3)
    return n.zip("DIV", n.zip("SUB", x, MEAN), stored)


def channels_first(n, x):
    return n.zip("DIV", n.zip("SUB", x, MEAN[:, None]), STD[:, None])


# The input's shape, the steps, and the shape of the constants.
FORMS = {
    "keras": ((1, 10, 4), keras, [1, 1, 4]),
    "open batch": ((-1, 10, 4), keras, [1, 1, 4]),
    "batch norm": ((1, 10, 4), batch_norm, [1, 1, 4]),
    "float16": ((1, 10, 4), half_precision, [1, 1, 4]),
    "channels first": ((1, 4, 10), channels_first, [1, 4, 1]),
    "transposed": ((1, 4, 10), lambda n, x: keras(n, n.transpose(x, 0, 2, 1)), [1, 4, 1]),
    "flat": ((1, 40), lambda n, x: keras(n, n.reshape(x, 1, 10, 4)), [1, 40]),
}


def sensor(form="keras"):
    shape, normalize, constants = FORMS[form]
    mean, std = (np.resize(values, constants) for values in (MEAN, STD))
    n = Net()
    x = n.feed("x", shape, lambda random, size: random.normal(mean, std, size))
    return n.out(y=n.dense(n.dense(n.reshape(normalize(n, x), 1, 40), 16, RELU), 4))


@pytest.mark.parametrize("form", FORMS)
def test_the_caller_normalizes_by_the_report(form, tmp_path):
    net = sensor(form)
    result = convert(net, *LIFT, "--json", tmp_path / "r.json", calib=512)
    assert not {"SUB", "MUL", "ADD", "DIV"} & set(result.ops)
    report = json.loads((tmp_path / "r.json").read_text())
    end, other = report["integer_ends"]
    assert end["normalization_shape"] == FORMS[form][2] and "mean" not in other
    mean, std = (np.reshape(end[key], FORMS[form][2]) for key in ("mean", "std"))
    np.testing.assert_allclose(mean, np.resize(MEAN, mean.shape), 1e-6)
    np.testing.assert_allclose(std, np.resize(STD, std.shape), 1e-3)
    assert f"takes (x - mean) / std, with mean [0, {mean.flat[1]:.9g}, " in result.text
    x = net.data(32, 2)["x"]
    got = result.run({"x": (x - mean) / std}, "micro")["y"]
    assert decibels(run_real(result.original, [x])["y"], got) > 28
    assert report["comparison"]["outputs"][0]["sqnr_db"] > 28


FILL = """
#include <stdio.h>
#include <string.h>
#include "model.c"
#include "golden.c"
int main(void) {
  float raw[40];
  TYPE input[40];
  for (unsigned i = 0; fread(raw, sizeof raw, 1, stdin) == 1; ++i) {
    net_fill_input_0(raw, input);
    if (i < net_samples && memcmp(input, net_input_0[i], sizeof input) != 0) return 1;
    fwrite(input, sizeof input, 1, stdout);
  }
  return 0;
}
"""


@pytest.mark.parametrize(
    ("form", "dtype", "language"),
    [("keras", "int8", "c"), ("channels first", "uint8", "c++"), ("flat", "int16", "c")],
)
def test_the_c_function_fills_the_input(form, dtype, language, tmp_path):
    net = sensor(form)
    files = [
        "--c-array",
        tmp_path / "model.c",
        "--golden",
        tmp_path / "golden.c",
        "--c-name",
        "net",
    ]
    result = convert(net, *LIFT[:3], dtype, LIFT[-1], *files)
    (tmp_path / "main.c").write_text(FILL.replace("TYPE", f"{dtype}_t"))
    command = ["cc", "-x", language, "-Wall", "-Wextra", "-Werror", "main.c", "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    x = net.data(64, 1)["x"]
    raw = np.concatenate([x, np.full_like(x[:1], 1e30), np.full_like(x[:1], -np.inf)])
    done = subprocess.run(tmp_path / "a.out", input=raw.tobytes(), capture_output=True, check=True)
    filled = np.frombuffer(done.stdout, dtype).reshape(raw.shape)
    assert (filled[-2] == np.iinfo(dtype).max).all() and (filled[-1] == np.iinfo(dtype).min).all()
    got = result.run({"x": filled[:-2]}, "micro")["y"]
    assert decibels(run_real(result.original, [x])["y"], got) > 28


def test_verify_and_calibrate_take_raw_data(tmp_path):
    net = sensor()
    model, data, stats, out = (tmp_path / name for name in ("m.tflite", "x.npz", "s", "o.tflite"))
    model.write_bytes(net.build())
    np.savez(data, **net.data(64, 1))
    tool("calibrate", model, "--calib", data, "-o", stats, "--lift-normalization")
    tool(model, "--stats", stats, *LIFT, "-o", out)
    assert "mean [0, 1" in tool("verify", model, out, "--data", data, "--min-sqnr", 28).stdout
    tool(model, "--stats", stats, *INT8, "-o", out, status=3)
    tool("calibrate", model, "--calib", data, "-o", stats)
    done = tool(model, "--stats", stats, *INT8, "-o", out, status=1)
    assert "FAILED --lift-normalization" in done.stdout + done.stderr


@pytest.mark.parametrize("form", ["keras", "transposed"])
@pytest.mark.parametrize("flags", [INT8, ["--io-type", "uint8"], ["--target", "ethos-u"]])
def test_without_the_flag_the_verdict_names_it(form, flags):
    result = convert(sensor(form), *flags, status=1)
    assert "FAILED --lift-normalization: the input 'x'" in result.text
    assert result.sqnr(backends=["reference"]) < 10


def test_the_users_own_gate_makes_it_a_warning():
    assert "Give --lift-normalization" in convert(sensor(), *INT8, "--min-sqnr", -30).text


@pytest.mark.parametrize(
    "flags", [INT8, [*INT8, "--weight-bits", "4", "--per-tensor", "--effort", "fast"]]
)
def test_like_units_are_not_blamed(flags):
    n = Net()
    x = n.feed("x", (1, 10, 3), lambda random, shape: random.uniform(0, 255, shape))
    h = n.zip("DIV", n.zip("SUB", x, np.float32([124, 116, 104])), np.float32([58, 57, 57]))
    n.out(y=n.dense(n.dense(n.flat(h), 16, RELU), 4))
    assert "--lift-normalization" not in convert(n, *flags, status=None).text


def test_only_inputs_that_nothing_else_reads_are_lifted(tmp_path):
    n = Net()
    x, z = (n.feed(name, (1, 10, 4)) for name in "xz")
    n.out(y=n.zip("ADD", n.zip("ADD", n.zip("MUL", x, 2.0), x), n.zip("SUB", 3.0, z)))
    convert(n, *LIFT, "--json", tmp_path / "r.json")
    ends = json.loads((tmp_path / "r.json").read_text())["integer_ends"]
    assert [(end.get("mean"), end.get("std")) for end in ends[:2]] == [(None, None), ([3], [-1])]


def test_a_flag_without_effect_is_wrong_usage():
    assert "--io-type" in convert(sensor(), "--lift-normalization", status=2).text
    n = Net()
    n.out(y=n.dense(n.feed("x", (1, 8)), 4))
    assert "found no float input" in convert(n, *LIFT, status=2).text
