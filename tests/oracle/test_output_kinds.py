"""Each kind of output gets the range, the loss and the figure that its task needs."""

import json

import numpy as np
import pytest

from builder import Spec
from net import Net, convert, normal
from oracle import run_real, tool


def reported(net, tmp_path, *flags, **more):
    result = convert(net, "--json", tmp_path / "r.json", *flags, **more)
    return result, json.loads((tmp_path / "r.json").read_text())["comparison"]["outputs"]


def linear(n, x, weights, bias):
    operands = [x, n.floats(np.asarray(weights)), n.floats(np.asarray(bias))]
    return n.op("FULLY_CONNECTED", operands, Spec((n.shape(x)[0], len(weights))))


def verified(tmp_path, reference, candidate, data, *flags, status=0):
    for name, net in (("a", reference), ("b", candidate)):
        (tmp_path / f"{name}.tflite").write_bytes(net.build())
    np.savez(tmp_path / "d.npz", **data)
    files = [tmp_path / "a.tflite", tmp_path / "b.tflite", "--data", tmp_path / "d.npz"]
    tool("verify", *files, "--json", tmp_path / "r.json", *flags, status=status)
    return json.loads((tmp_path / "r.json").read_text())["comparison"]["outputs"]


def long_tailed_logits():
    """Most anchors are far below zero, and a few lie within 2 of it."""
    n = Net()
    x = n.feed("x", (256, 2), lambda random, shape: random.uniform(0, 1, shape))
    tail = n.map("RELU", n.zip("SUB", x, np.float32([0.1, 0])))
    return n.out(y=linear(n, tail, [[-508, 4]], [-2]))


@pytest.mark.parametrize("flags", [[], ["--integer-only"]])
def test_logits_keep_their_threshold(tmp_path, flags):
    net = long_tailed_logits()
    result, (output,) = reported(net, tmp_path, *flags)
    data = net.data(32, 2)
    want, got = run_real(result.original, data)["y"], result.run(data)["y"]
    assert output["kind"] == "logits"
    assert np.mean(got[want > 0] > 0) > 0.9
    assert np.mean(want[got > 0] > 0) > 0.9
    assert result.wide_ops == []


def test_a_stated_kind_keeps_the_tail(tmp_path):
    net = long_tailed_logits()
    result, (output,) = reported(net, tmp_path, "--output-kind", "y=values")
    assert output["kind"] == "values"
    assert result.sqnr() > 35


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y", "NAME=KIND"),
        ("y=odds", "there are values"),
        ("z=logits", "it has 'y'"),
        ("y=ranked-list", "float32"),
    ],
)
def test_a_wrong_kind_is_named(text, words):
    assert words in convert(long_tailed_logits(), "--output-kind", text, status=2).text


def test_each_column_of_a_regression_counts(tmp_path):
    n = Net()
    hidden = n.dense(n.feed("x", (1, 16)), 32, act=1)
    weights = np.random.default_rng(0).normal(size=(3, 32)) * [[200], [0.1], [0.1]]
    result, (output,) = reported(n.out(y=linear(n, hidden, weights, [0, 0, 0])), tmp_path)
    assert output["kind"] == "regression"
    assert result.sqnr(part=np.s_[..., 1:]) > 20
    assert "column" in convert(n, "--integer-only", status=1).text


def test_a_soft_argmax_is_held_to_its_cells(tmp_path):
    n = Net()
    shares = n.softmax(n.dense(n.feed("x", (1, 16)), 2048))
    grid = np.tile(np.arange(64, dtype="f"), 32)
    n.out(y=n.reduce("SUM", n.zip("MUL", shares, grid), [1]))
    result, (output,) = reported(n, tmp_path)
    data = n.data(32, 2)
    assert output["kind"] == "coordinates"
    assert np.abs(result.run(data)["y"] - run_real(result.original, data)["y"]).mean() < 0.3


def test_a_ranked_list_is_compared_by_its_overlap(tmp_path):
    n = Net()
    scores = n.dense(n.feed("x", (1, 32)), 2000)
    top = n.op("TOPK_V2", [scores, np.int32(100)], [Spec((1, 100)), Spec((1, 100), "int32")])
    result, outputs = reported(n.out(scores=top[0], ids=top[1]), tmp_path)
    (ids,) = (output for output in outputs if output["name"] == "ids")
    assert ids["kind"] == "ranked-list"
    assert 90 < ids["agreement_percent"] < 100
    assert "agreement of only" not in result.text


def test_a_sparse_mask_is_compared_by_its_iou(tmp_path):
    def threshold(level):
        n = Net()
        above = n.op(
            "GREATER", [n.feed("x", (1, 32, 32)), np.float32(level)], Spec((1, 32, 32), "bool")
        )
        return n.out(y=n.cast(above, "int32"))

    data = threshold(0).data(20, 1)
    (output,) = verified(tmp_path, threshold(2), threshold(2.1), data)
    assert output["agreement_percent"] == pytest.approx(
        100 * np.sum(data["x"] > 2.1) / np.sum(data["x"] > 2)
    )
    verified(tmp_path, threshold(2), threshold(99), data, status=1)


def test_a_waveform_is_also_compared_by_its_spectrum(tmp_path):
    def amplified(gain):
        n = Net()
        return n.out(y=n.zip("MUL", n.feed("x", (1, 4096)), gain))

    noise = np.random.default_rng(0).normal(size=(4, 1, 4097))
    data = {
        "x": (noise[..., 1:] + 0.7 * noise[..., :-1] + np.sin(np.arange(4096) / 9) * 2).astype("f")
    }
    (output,) = verified(tmp_path, amplified(1.0), amplified(1.1), data)
    assert output["kind"] == "waveform"
    assert output["spectral_distance_db"] == pytest.approx(20 * np.log10(1.1), abs=0.05)


def test_detections_that_swap_places_are_the_same(tmp_path):
    def detector(scores):
        n = Net()
        boxes = n.feed("x", (4, 4))
        operands = [boxes, np.float32(scores), np.int32(4), np.float32(0.5), np.float32(0)]
        kept, _ = n.op("NON_MAX_SUPPRESSION_V4", operands, [Spec((4,), "int32"), Spec((), "int32")])
        return n.out(y=n.gather(boxes, kept))

    data = {"x": np.float32([[[k, k, k + 0.5, k + 0.5] for k in range(4)]])}
    (output,) = verified(
        tmp_path, detector([0.9, 0.8, 0.7, 0.6]), detector([0.8, 0.9, 0.6, 0.7]), data
    )
    assert (output["kind"], output["sqnr_db"]) == ("detections", 99)


def test_a_spelled_hard_swish_is_not_fitted_to_its_flat_end():
    n = Net()
    deep = n.zip("ADD", n.conv(n.feed("x", (1, 8, 8, 8), normal(6)), 32, 1), -6.0)
    n.out(y=n.reduce("MEAN", n.map("HARD_SWISH", deep), [1, 2]))
    result = convert(n, "--integer-only")
    assert len(result.operands("CONV_2D", "DEPTHWISE_CONV_2D")) == 2
    assert "bias correction (1 layer)" in result.text
    assert result.sqnr() > 33


@pytest.mark.parametrize(("gain", "has_columns"), [(1, False), (0.02, True)])
def test_a_logit_that_lies_near_zero_is_no_column_in_another_unit(gain, has_columns):
    n = Net()
    weights = n.random.normal(0, 0.01, (8, 16)) * np.c_[[gain, *[1] * 7]]
    bias = n.floats([0, *n.random.uniform(0.5, 0.7, 7)])
    n.out(y=n.dense(n.feed("x", (1, 16)), 8, w=n.floats(weights), bias=bias))
    assert ("'column 0'" in convert(n, "--verbose", status=None).text) == has_columns
