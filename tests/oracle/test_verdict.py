"""Figures that are hard to fool, the exit status that follows from them, and goals that combine."""

import json
import subprocess

import numpy as np
import pytest

from builder import Spec, parse
from net import Net, convert
from oracle import TOOL, tool


def perceptron(inputs=256, outputs=10, seed=0):
    n = Net(seed)
    return n.out(y=n.dense(n.dense(n.feed("x", (1, inputs)), 64, act=1), outputs))


def spiked():
    """One feature is a thousand times as large as the others, and has no weight."""
    n = Net()
    x = n.zip("MUL", n.feed("x", (1, 64)), np.float32([1000] + [1] * 63))
    weights = np.c_[np.zeros(64), np.random.default_rng(0).normal(size=(64, 63)) / 8]
    hidden = n.op("FULLY_CONNECTED", [x, n.floats(weights), n.floats(np.zeros(64))], Spec((1, 64)))
    return n.out(y=n.dense(hidden, 32))


def wide_layers(count=4):
    n = Net()
    x = n.feed("x", (1, 256))
    for _ in range(count):
        x = n.dense(x, 256, act=1)
    return n.out(y=x)


def test_a_ruined_result_fails_unless_the_user_has_a_gate():
    flags = ["--integer-only", "--effort", "fast"]
    ruined = convert(spiked(), *flags, status=1)
    assert ruined.text.startswith("FAILED: output 'y' has only")
    assert ruined.sqnr() < 10
    assert convert(spiked(), *flags, "--min-sqnr", -20).text.startswith("PASSED 1 gate")


def test_a_mode_without_data_is_tried_on_made_up_inputs():
    assert "may be unusable" in convert(spiked(), "--mode", "dynamic", calib=0).text
    assert "may be unusable" not in convert(perceptron(), "--mode", "dynamic", calib=0).text


def test_a_gate_is_judged_on_held_out_samples(tmp_path):
    convert(perceptron(), "--min-sqnr", 20, "--json", tmp_path / "r.json", calib=48)
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["comparison"]["held_out"]
    assert report["gates"][0]["value"] < report["comparison"]["outputs"][0]["sqnr_db"]


def test_a_gate_fails_where_the_reference_guesses(tmp_path):
    for seed in (0, 1):
        (tmp_path / f"{seed}.tflite").write_bytes(perceptron(16, seed=seed).build())
    np.savez(
        data := tmp_path / "d.npz", **perceptron(16).data(2000, 1), labels=np.arange(2000) % 10
    )
    models = tmp_path / "0.tflite", tmp_path / "1.tflite"
    done = tool("verify", *models, "--data", data, "--labels", data, "--max-drop", 3, status=1)
    assert "at chance" in done.stderr


def test_data_that_would_flatter_the_model_is_named(tmp_path):
    net = perceptron()
    data = net.data(96, 1)
    frames = {"x": np.repeat(data["x"][:12], 8, axis=0) + data["x"] / 100}
    np.savez(tmp_path / "same.npz", **data)
    assert "near copies" in convert(net, calib={None: frames}).text
    same = convert(net, "--eval", tmp_path / "same.npz", calib={None: data}).text
    assert "in the calibration data too" in same
    assert "near copies" not in same


def test_noise_in_place_of_pictures_is_named():
    n = Net()
    n.out(y=n.conv(n.feed("x", (1, 64, 64, 3)), 4, 3))
    noise = n.data(16, 1)
    smooth = {"x": np.cumsum(np.cumsum(noise["x"], 2), 3) / 64}
    assert "random noise" in convert(n, calib={None: noise}).text
    assert "random noise" not in convert(n, calib={None: smooth}).text


@pytest.mark.parametrize("kib", [150, 200, 250])
def test_goals_for_accuracy_and_size_combine(kib):
    goals = "--auto-precision", "--min-sqnr", 8, "--max-size", f"{kib}K"
    result = convert(wide_layers(), *goals, calib=96)
    assert (kib - 36) * 1024 < len(result.model) <= kib * 1024
    assert result.sqnr() > 8


def test_the_sensitive_layers_of_a_4_bit_model_keep_8_bits():
    n = Net()
    x = n.dense(n.dense(n.feed("x", (1, 8)), 256, act=1), 256, act=1)
    n.out(y=n.dense(n.dense(x, 256, act=1), 8))
    mixed, narrow = (
        convert(n, "--weight-bits", 4, *more, calib=256) for more in ([], ["--no-rescue"])
    )
    assert len(narrow.model) < len(mixed.model) <= 1.04 * len(narrow.model) + 128
    assert mixed.sqnr() > narrow.sqnr() + 1


@pytest.mark.parametrize("goal", [15, 30, 60])
def test_auto_takes_the_fastest_mode_that_meets_the_goal(tmp_path, goal):
    files = "--json", tmp_path / "r.json", "--save-recipe", tmp_path / "recipe.json"
    result = convert(wide_layers(), "--mode", "auto", "--min-sqnr", goal, *files, calib=96)
    candidates = json.loads((tmp_path / "r.json").read_text())["conversion"]["candidates"]
    (chosen,) = (each for each in candidates if each["chosen"])
    assert len(candidates) > 1
    assert chosen["time_ratio"] == min(
        each["time_ratio"] for each in candidates if each["meets_goal"]
    )
    assert result.sqnr() > goal - 2
    assert (
        convert(wide_layers(), "--recipe", tmp_path / "recipe.json", calib=96).model == result.model
    )


def test_auto_stays_in_integers_where_it_has_to():
    result = convert(wide_layers(), "--mode", "auto", "--integer-only", "--min-sqnr", 38, calib=96)
    assert result.computing_in("int16") == result.ops[1:-1]


def test_the_summary_fits_a_screen(tmp_path):
    n = Net()
    x = n.feed("x" * 200, (1, 16))
    n.out(**{f"{'long/name/' * 30}{i}": n.dense(x, 8) for i in range(30)})
    (model := tmp_path / f"{'m' * 150}.tflite").write_bytes(n.build())
    np.savez(tmp_path / "d.npz", **n.data(32, 1))
    flags = ["--calib", tmp_path / "d.npz", "--io-type", "int8", "--target", "micro", model]
    done = subprocess.run([TOOL, *flags], capture_output=True, text=True, check=True)
    lines = done.stdout.splitlines()
    assert lines[0].startswith("OK")
    assert [line.split()[0] for line in lines[1:5]] == ["model", "size", "speed", "accuracy"]
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100


@pytest.mark.parametrize(("strays", "status"), [(1, 0), (16, 1)])
def test_one_stray_sample_makes_a_warning_and_not_a_verdict(tmp_path, strays, status):
    """The candidate clips at 4, so each stray sample alone leaves just under 10 dB."""
    n, clipping = Net(), Net()
    n.out(y=n.zip("MINIMUM", n.feed("x", (1, 32)), 100.0))
    clipping.out(y=clipping.zip("MINIMUM", clipping.feed("x", (1, 32)), 4.0))
    x = np.ones((16, 1, 32), "f")
    x[:strays] = 6.8
    np.savez(tmp_path / "d.npz", x=x)
    for name, net in ("a", n), ("b", clipping):
        (tmp_path / f"{name}.tflite").write_bytes(net.build())
    models = tmp_path / "a.tflite", tmp_path / "b.tflite"
    done = tool("verify", *models, "--data", tmp_path / "d.npz", status=status)
    assert ("may be chance" in " ".join((done.stdout + done.stderr).split())) == (status == 0)


@pytest.mark.parametrize("factor", [None, 1.702])
def test_a_swish_spends_no_range_where_its_gate_is_shut(factor):
    n = Net()
    x = n.dense(n.feed("x", (1, 32)), 64, gain=20)
    gate = n.map("LOGISTIC", n.zip("MUL", x, factor) if factor else x)
    n.out(y=n.dense(n.zip("MUL", x, gate), 16))
    result = convert(n, calib=256)
    graph = parse(result.model).subgraphs[0]
    stored = graph.tensors[graph.operators[result.ops.index("FULLY_CONNECTED")].outputs[0]]
    lowest = stored.quantization.scale[0] * (-128 - stored.quantization.zeroPoint[0])
    assert -7 < lowest * (factor or 1) < -5.5
    assert result.sqnr() > 30


def test_a_microcontroller_does_not_pay_for_a_few_decibels_with_its_ram(tmp_path):
    n = Net()
    x = n.map("ELU", n.zip("MUL", n.feed("x", (1, 96, 96, 8)), np.float32([20] + [1] * 7)))
    weights = np.random.default_rng(0).normal(size=(4, 1, 1, 8)) * ([0] + [1] * 7)
    n.out(y=n.conv(x, 4, 1, stride=4, w=n.floats(weights), bias=n.floats(np.zeros(4))))
    assert convert(n, calib=16).wide_ops != []
    assert convert(n, "--target", "micro", "--io-type", "int8", calib=16).wide_ops == []


def test_a_goal_is_held_against_the_model_before_equalization(tmp_path):
    """Equalized for quiet data, the channels under a RELU6 clip the louder evaluation data."""
    n = Net()
    sizes = np.geomspace(0.05, 1, 16).reshape(-1, 1, 1, 1)
    weights = n.floats(np.random.default_rng(0).normal(size=(16, 1, 1, 4)) * sizes)
    hidden = n.conv(n.feed("x", (1, 8, 8, 4)), 16, 1, act=3, w=weights, bias=n.floats(np.zeros(16)))
    n.out(y=n.conv(n.conv(hidden, None), 8))
    np.savez(tmp_path / "loud.npz", x=4 * n.data(16, 5)["x"])
    goal = "--auto-precision", "--min-sqnr", 35, "--eval", tmp_path / "loud.npz"
    assert "equalization" in convert(n, calib=128).text
    assert "cannot meet" not in convert(n, *goal, calib=128).text
