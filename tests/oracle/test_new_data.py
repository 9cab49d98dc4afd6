"""Results and their figures hold on data that calibration did not see."""

import json

import numpy as np
import pytest

from builder import Spec
from net import Net, convert, normal


def uniform(low, high):
    return lambda random, shape: random.uniform(low, high, shape)


def test_the_summary_does_not_flatter_a_fit_to_few_samples(tmp_path):
    n = Net()
    n.out(y=n.dense(n.dense(n.feed("x", (1, 256)), 256, act=1), 16))
    result = convert(n, "--weight-bits", 4, "--no-rescue", "--json", tmp_path / "r.json", calib=24)
    comparison = json.loads((tmp_path / "r.json").read_text())["comparison"]
    assert (comparison["samples"], comparison["held_out"]) == (6, True)
    assert (
        result.sqnr(data=n.data(24, 1), backends=["xnnpack"])
        > (new := result.sqnr(data=n.data(200, 2))) + 2
    )
    assert comparison["outputs"][0]["sqnr_db"] == pytest.approx(new, abs=1.5)


def offset_output():
    n = Net()
    return n.out(y=n.zip("ADD", n.dense(n.feed("x", (1, 8)), 2, gain=0.2), 500.0))


def test_an_output_that_became_constant_is_named_or_rescued():
    assert (
        "varies from sample to sample by hardly more"
        in convert(offset_output(), "--no-rescue").text
    )
    result, data = convert(offset_output()), offset_output().data(50, 2)
    assert "ADD" in result.wide_ops and np.std(result.run(data)["y"], axis=0).min() > 0.1


def test_a_score_that_never_fired_still_can():
    n = Net()
    x = n.feed("x", (1, 16), normal(1, -1))
    n.out(y=n.map("LOGISTIC", n.dense(x, 1, w=n.floats(np.full((1, 16), 0.4)))))
    result = convert(n, "--no-rescue")
    assert "never passed 0.5" in result.text
    assert result.run({"x": np.ones((1, 1, 16), "f")})["y"].min() > 0.9


def test_softmax_rows_below_all_that_were_seen_keep_their_order():
    n = Net()
    n.out(y=n.softmax(n.feed("x", (1, 10), normal(10))))
    data = n.data(24, 1)
    data["x"][..., 0] = np.linspace(30, 45, 24)[:, None]
    low = np.linspace(-20, 10, 10, dtype="f").reshape(1, 1, 10)
    assert convert(n, "--no-rescue", calib={None: data}).run({"x": low})["y"].max() > 0.9


def test_a_statistic_that_was_seen_few_times_has_room_for_more():
    n = Net()
    n.out(y=n.map("TANH", n.zip("MUL", n.dense(n.feed("x", (1, 64)), 1), 0.1)))
    assert convert(n, calib=12).sqnr(data=n.data(1000, 2)) > 24


def test_channels_that_calibration_rarely_excited_are_not_clipped():
    def sparse(random, shape):
        return random.uniform(0, 0.3, shape) + 5 * (random.random(shape) < 0.01)

    n = Net()
    h = n.conv(
        n.feed("x", (1, 1, 1, 256), sparse),
        None,
        1,
        act=3,
        w=n.floats(np.ones((1, 1, 1, 256))),
        bias=n.floats(np.zeros(256)),
    )
    n.out(y=n.conv(h, None, 1))
    fresh = n.data(200, 2)
    assert (
        convert(n, "--ranges", "mse", "--no-rescue").sqnr(data=fresh)
        > convert(n, "--no-equalization", "--no-rescue").sqnr(data=fresh) - 1
    )


def front_end():
    """A power spectrum and its logarithm, before two healthy layers."""
    n = Net()
    x = n.feed("x", (4, 64), lambda r, s: r.normal(0, 1, s) * 10 ** r.uniform(-2, 1, (*s[:-1], 1)))
    spectrum = n.map("SQUARE", n.dense(x, 64, bias=None))
    features = n.map(
        "LOG",
        n.zip(
            "ADD",
            n.dense(spectrum, 16, w=n.floats(n.random.uniform(0, 1, (16, 64))), bias=None),
            1e-6,
        ),
    )
    return n.out(y=n.dense(n.dense(features, 128, act=1), 64))


def test_a_filter_bank_before_a_logarithm_is_not_fitted():
    text = convert(front_end(), "--ranges", "mse", "--no-rescue", status=1).text
    assert "weight rounding (3 layers)" in text


def test_a_rescue_widens_a_front_end_and_keeps_its_weights_in_8_bits():
    result = convert(front_end())
    assert (
        result.sqnr() > 25
        and not result.constants("float32", 64 * 64)
        and result.constants("int8", 64 * 64)
    )
    assert result.computing_in("int16") == [] and result.wide_ops.count("FULLY_CONNECTED") == 2


def test_a_rescue_stays_within_the_limit_on_float_operators():
    result = convert(front_end(), "--max-float-ops", 1, status=1)
    assert len(result.wide_ops) <= 1 and "would pass --max-float-ops" in result.text


def test_a_widened_sigmoid_sees_its_whole_input():
    n = Net()
    n.out(y=n.map("LOG", n.map("LOGISTIC", n.dense(n.feed("x", (8, 16)), 16, gain=8))))
    assert convert(n, "--keep-float", "LOGISTIC", "--keep-float", "LOG").sqnr() > 30


def test_class_numbers_beside_boxes_stay_whole():
    n = Net()
    scores = n.dense(n.feed("x", (6, 16)), 80)
    classes = n.cast(n.op("ARG_MAX", [scores, np.int32(1)], Spec((6,), "int32"), output_type=2))
    n.out(y=n.concat([n.dense(scores, 4, gain=100), n.reshape(classes, 6, 1)]))
    got = convert(n, "--no-rescue").run(n.data(8, 2))["y"][..., -1]
    assert got.max() > 40 and np.array_equal(got, np.rint(got))


def test_arithmetic_that_ends_in_an_index_is_exact():
    n = Net()
    row, column = (
        n.map("FLOOR", n.feed(name, (16,), uniform(0, 32))) for name in ("row", "column")
    )
    index = n.cast(n.zip("ADD", n.zip("MUL", row, 32.0), column), "int32")
    n.out(y=n.gather(n.weights(1024, 8), index))
    assert convert(n, "--no-rescue").sqnr() > 35


def test_a_clamp_that_keeps_an_index_in_bounds_is_not_rounded():
    n = Net()
    place = n.zip("MINIMUM", n.map("RELU", n.dense(n.feed("x", (1, 16), normal(30)), 64)), 19.999)
    index = n.op("CAST", [n.map("FLOOR", place)], Spec((1, 64), "int32"))
    n.out(y=n.op("GATHER", [n.floats(np.linspace(1, 2, 20)), index], Spec((1, 64))))
    result = convert(n, "--no-rescue")
    assert "MINIMUM" in result.wide_ops and result.sqnr() > 25


def test_a_held_out_sample_from_the_tail_widens_ranges_and_no_operator():
    n = Net()
    n.out(y=n.dense(n.dense(n.feed("x", (1, 32)), 16), 8))
    texts = []
    # One of these four is held out.
    for place in range(4):
        data = n.data(32, 1)
        data["x"][place] *= 2.2
        result = convert(n, calib={None: data})
        assert result.wide_ops == [] and result.sqnr(data=data) > 24
        texts.append(result.text)
    assert sum("went far beyond the ranges of the others" in text for text in texts) == 1


def partly_trained():
    """Two float layers, and then eight whose ranges were trained on values of deviation 1."""
    n = Net()
    x = n.feed("x", (8, 32))
    for layer in range(10):
        x = n.dense(x, 32, w=n.floats(np.linalg.qr(n.random.normal(size=(32, 32)))[0]), bias=None)
        x = n.pair(x, 4.5 / 127) if layer > 1 else x
    return n.out(y=x)


def test_trained_ranges_show_that_calibration_data_is_too_quiet():
    net = partly_trained()
    quiet = {None: {"x": net.data(24, 1)["x"] / 5}}
    result = convert(net, "--no-rescue", calib=quiet)
    assert "times as far as the calibration data" in result.text and result.sqnr() > 25
    assert convert(net, "--no-rescue", "--ranges", "minmax", calib=quiet).sqnr() < 12
    assert "times as far" not in convert(net, calib=24).text
