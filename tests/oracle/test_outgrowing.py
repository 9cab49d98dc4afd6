"""Inputs that take a model further than its calibration data did."""

import numpy as np
import pytest

from builder import Spec
from net import Net, convert, decibels, normal
from oracle import run_real


def series(count, length, seed=1, shortest=None, longest=None, dtype="int32"):
    random = np.random.default_rng(seed)
    lengths = random.integers(shortest or length, (longest or length) + 1, (count, 1, 1))
    x = random.normal(size=(count, 1, length, 4)).astype("f")
    return {"x": x, "mask": (np.arange(length) < lengths).astype(dtype)}


def rows_and_mask(n, length, dtype="int32"):
    rows = n.dense(n.feed("x", (1, length, 4)), 16, act=1)
    bits = n.feed("mask", (1, length), dtype=dtype)
    return rows, bits if dtype == "float32" else n.cast(bits)


def masked_mean(n, rows, mask):
    weights = n.op("EXPAND_DIMS", [mask, np.int32(2)], Spec((*n.shape(mask), 1)))
    terms = n.op("MUL", [rows, weights], n.like(rows), fused_activation_function=0)
    return n.zip("DIV", *(n.reduce("SUM", t, [1], keep=False) for t in (terms, weights)))


def attend(n, queries, keys, mask):
    hidden = n.zip("MUL", n.zip("SUB", 1.0, n.reshape(mask, 1, 1, n.shape(mask)[1])), -1e4)
    scores = n.matmul(n.dense(queries, 16), n.dense(keys, 16), adj_y=True)
    mixed = n.matmul(n.softmax(n.zip("ADD", scores, hidden)), n.dense(keys, 16, gain=2))
    return n.zip("ADD", queries, mixed)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize(("stated", "calibrated"), [(-1, 12), (64, 64), (12, 12)])
def test_a_masked_mean_takes_longer_texts(stated, calibrated, dtype):
    n = Net()
    n.out(y=n.dense(masked_mean(n, *rows_and_mask(n, stated, dtype)), 8))
    result = convert(n, calib={None: series(48, calibrated, 1, 3, 12, dtype)})
    if (stated, dtype) != (12, "float32"):
        assert result.sqnr(data=series(8, 64, 2, 40, 64, dtype)) > 28
    assert "FULLY_CONNECTED" not in result.wide_ops


def test_a_masked_mean_that_calibration_has_filled_keeps_its_sums_in_int8():
    n = Net()
    rows, mask = rows_and_mask(n, 12)
    n.out(y=masked_mean(n, n.zip("ADD", rows, n.weights(12, 16)), mask))
    assert sorted(convert(n, calib={None: series(48, 12, 1, 3, 12)}).wide_ops) == ["CAST", "DIV"]


def test_counts_stay_the_weights_of_a_mean():
    n = Net()
    rows, mask = rows_and_mask(n, 12)
    rows = n.zip("ADD", rows, n.weights(12, 16))
    squares = n.zip("ADD", n.reduce("MEAN", n.zip("MUL", rows, rows), [2]), 1e-5)
    n.out(y=masked_mean(n, n.zip("MUL", rows, n.map("RSQRT", squares)), mask))
    data = series(48, 12, 1, 3, 12)
    data["mask"][1::2, :, 0] = 5
    assert convert(n, calib={None: data}).sqnr(data=data) > 25


def test_what_follows_a_sum_over_an_open_length_keeps_narrow_weights():
    n = Net()
    total = n.reduce("SUM", n.dense(n.feed("x", (1, -1, 4)), 64, act=1), [1], keep=False)
    n.out(y=n.dense(n.map("TANH", n.dense(total, 64, gain=0.02)), 8))
    result = convert(n, calib={None: {"x": series(48, 10)["x"]}})
    assert result.sqnr(data={"x": series(8, 30, 2)["x"]}) > 20
    assert result.wide_ops == ["SUM", "FULLY_CONNECTED", "TANH", "FULLY_CONNECTED"]
    assert result.constants("int8", 64 * 64)


@pytest.mark.parametrize("spelling", ["SQUARED_DIFFERENCE", "SQUARE", "ABS"])
def test_an_anomaly_score_reaches_beyond_normal_data(spelling):
    n = Net()
    x = n.feed("x", (1, 32))
    rebuilt = n.dense(n.dense(x, 8), 32, gain=0.2)
    whole = spelling == "SQUARED_DIFFERENCE"
    errors = n.zip(spelling, x, rebuilt) if whole else n.map(spelling, n.zip("SUB", x, rebuilt))
    n.out(y=n.reduce("MEAN", errors, [1]))
    result = convert(n)
    n.draws["x"] = normal(4)
    assert result.sqnr() > 20 and "FULLY_CONNECTED" not in result.wide_ops


def test_state_that_is_added_to_keeps_growing():
    n = Net()
    term = n.dense(n.feed("x", (1, 8)), 8, act=1)
    total = n.zip("ADD", n.feed("before", (1, 8), normal(0)), term)
    n.out(y=n.dense(total, 4), after=total)
    result = convert(n, "--state", "after=before", calib=24)
    n.draws["before"] = normal(10, 500)
    assert result.sqnr() > 35


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_calibration_without_padding_serves_short_texts(dtype):
    n = Net()
    rows, mask = rows_and_mask(n, 32, dtype)
    n.out(y=n.dense(n.slice(attend(n, rows, rows, mask), 1, 0, 1), 8))
    result = convert(n, calib={None: series(64, 32, dtype=dtype)})
    assert "No calibration sample has padding in 'mask'" in result.text
    assert result.sqnr(data=series(20, 32, 2, 1, 4, dtype)) > 22


@pytest.mark.parametrize("head", ["all", "slice", "mean"])
@pytest.mark.parametrize("crosses", [False, True])
def test_positions_that_are_hidden_as_keys_but_read_are_no_padding(head, crosses):
    n = Net()
    rows, mask = rows_and_mask(n, 24)
    places = n.random.normal(size=(24, 16)) * np.where(np.arange(24) < 18, 0.3, 4)[:, None]
    queries = n.zip(
        "ADD", n.dense(n.feed("q", (1, 24, 4)), 16) if crosses else rows, places.astype("f")
    )
    y = n.dense(attend(n, queries, rows if crosses else queries, mask), 4)
    n.out(y={"all": y, "slice": n.slice(y, 1, 18, 24), "mean": n.reduce("MEAN", y, [1])}[head])
    data = n.data(48, 1) | series(48, 24, 1, 18, 18)
    result = convert(n, "--no-rescue", calib={None: data})
    want, got = (run["y"][:, :, -6:] for run in (run_real(result.original, data), result.run(data)))
    assert decibels(want, got) > 20
