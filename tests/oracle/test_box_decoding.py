"""A detector's decoding keeps its precision by default, and nothing else is taken for one."""

import numpy as np
import pytest

from net import RELU, Net, convert
from oracle import run_real

CELLS = 40
GRID = np.float32(np.dstack(np.meshgrid(range(CELLS), range(CELLS)))).reshape(1, -1, 2)


def features(net, channels):
    hidden = net.conv(net.feed("x", (1, CELLS, CELLS, 3)), 8, act=RELU)
    return net.reshape(net.conv(hidden, channels, 1), 1, CELLS * CELLS, channels)


def yolov5():
    n = Net()
    raw = n.map("LOGISTIC", features(n, 8))
    centres = n.zip("MUL", n.zip("ADD", n.slice(raw, 2, 0, 2), n.floats(GRID)), 1 / CELLS)
    return n.out(y=n.concat([centres, n.slice(raw, 2, 2, 8)]))


def yolov8():
    n = Net()
    raw = features(n, 4 * 4 + 3)
    bins = n.softmax(n.reshape(n.slice(raw, 2, 0, 16), 1, CELLS * CELLS, 4, 4))
    ramp = n.floats(np.arange(4).reshape(1, 1, 1, 4))
    reach = n.reshape(n.conv(bins, 1, 1, w=ramp, bias=n.floats([0])), 1, CELLS * CELLS, 4)
    low = n.zip("SUB", n.floats(GRID + 0.5), n.slice(reach, 2, 0, 2))
    high = n.zip("ADD", n.floats(GRID + 0.5), n.slice(reach, 2, 2, 4))
    corners = n.zip("MUL", n.concat([low, high]), 1 / CELLS)
    return n.out(y=n.concat([corners, n.map("LOGISTIC", n.slice(raw, 2, 16, 19))]))


def error_in_cells(result):
    data = result.net.data(4, 2)
    want = run_real(result.original, data)["y"]
    return CELLS * np.sqrt(np.square(result.run(data)["y"] - want)[..., :2].mean())


@pytest.mark.parametrize("head", [yolov5, yolov8])
def test_the_decoding_keeps_its_precision(head):
    plain = convert(head(), "--no-rescue", calib=8)
    assert plain.wide_ops == []
    default = convert(head(), calib=8)
    assert "in float: box decoding 'y'" in default.text
    assert default.ops[:2] == ["QUANTIZE", "CONV_2D"]
    limited = convert(head(), "--max-float-ops", 0, calib=8)
    assert "in int16: box decoding 'y'" in limited.text
    for result in (default, limited):
        assert error_in_cells(result) < error_in_cells(plain) / 3


def test_a_head_writes_floats_where_the_target_has_dynamic_range(tmp_path):
    default = convert(yolov5(), "--save-recipe", tmp_path / "r.json", calib=8)
    limited = convert(yolov5(), "--max-float-ops", 100, calib=8)
    assert "1 int8, 1 dynamic" in default.text and "dynamic" not in limited.text
    assert error_in_cells(default) < 0.8 * error_in_cells(limited)
    assert convert(yolov5(), "--recipe", tmp_path / "r.json", calib=8).model == default.model
    assert "dynamic" not in convert(yolov5(), "--target", "micro", calib=8).text


def test_a_saved_recipe_gives_the_same_file(tmp_path):
    saved = convert(yolov5(), "--save-recipe", tmp_path / "r.json", calib=8)
    assert convert(yolov5(), "--recipe", tmp_path / "r.json", calib=8).model == saved.model


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [(["--io-type", "int8"], "--io-type float"), (["--integer-only"], "--mode int16x8")],
)
def test_integer_outputs_are_told_their_cost(flags, remedy):
    result = convert(yolov5(), *flags, calib=8)
    warning = result.text.partition("warning")[2]
    assert result.wide_ops == [] and "0.2 pixels apart" in warning and remedy in warning


@pytest.mark.parametrize("form", ["learned offsets", "prior", "no scores", "positions first"])
def test_other_heads_are_left_alone(form):
    n = Net()
    raw = features(n, 2)
    if form == "learned offsets":
        y = n.zip("ADD", n.map("LOGISTIC", raw), n.weights(*GRID.shape))
    elif form == "prior":
        y = n.softmax(n.zip("ADD", raw, n.floats(GRID / CELLS)))
    elif form == "no scores":
        y = n.zip("ADD", raw, n.floats(GRID))
    else:
        y = n.dense(n.zip("ADD", n.map("LOGISTIC", raw), n.floats(GRID / CELLS)), 4)
    result = convert(n.out(y=y), calib=8)
    assert result.wide_ops == [] and "decod" not in result.text
