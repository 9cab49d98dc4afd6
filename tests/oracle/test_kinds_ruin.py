"""Kinds of graphs that one scale ruins: the result is good, or the user is told."""

import numpy as np
import pytest

from builder import Spec, const
from net import RELU, Net, affine, assert_all_int8, convert, integers, normal

TOKENS = 12
FAST = ("--effort", "fast")


def leading(random, shape):
    """True for the tokens before the padding."""
    return np.arange(shape[-1]) < random.integers(3, shape[-1] + 1, (*shape[:-1], 1))


def keep(n, dtype="float32"):
    return n.feed("mask", (1, 1, TOKENS), leading, dtype)


def padding(n, big, kept=None):
    return n.zip("MUL", n.zip("SUB", 1.0, keep(n) if kept is None else kept), big)


def causal(n, big):
    return n.floats(np.where(np.tri(TOKENS), 0, big))


def given(n, big):
    return n.feed("mask", (1, 1, TOKENS), lambda *args: np.where(leading(*args), 0, big))


MASKS = {
    "padding": lambda n, s, big: n.zip("ADD", s, padding(n, big)),
    "causal": lambda n, s, big: n.zip("ADD", s, causal(n, big)),
    "both": lambda n, s, big: n.zip("ADD", n.zip("ADD", s, causal(n, big)), padding(n, big)),
    "input": lambda n, s, big: n.zip("ADD", s, given(n, big)),
    "subtracted": lambda n, s, big: n.zip("SUB", s, padding(n, -big)),
    "select": lambda n, s, big: n.select(keep(n, "bool"), s, big),
    "cast": lambda n, s, big: n.zip("ADD", s, padding(n, big, n.cast(keep(n, "bool")))),
    "log": lambda n, s, _: n.zip("ADD", s, n.map("LOG", keep(n))),
    "minimum": lambda n, s, big: n.zip("MINIMUM", s, n.zip("MUL", n.zip("SUB", 0.5, keep(n)), big)),
    "scaled": lambda n, s, big: n.zip("DIV", n.zip("ADD", s, causal(n, big)), 2.0),
}


def attention(weigh):
    n = Net()
    x = n.feed("x", (1, TOKENS, 16))
    q, k, v = (n.dense(x, 16, gain=gain) for gain in (0.25, 1, 1))
    return n.out(y=n.dense(n.matmul(weigh(n, n.matmul(q, k, adj_y=True)), v), 8))


@pytest.mark.parametrize(
    ("form", "big"),
    [(form, -1e9) for form in MASKS]
    + [(form, -np.inf) for form in ("causal", "input", "select", "scaled")]
    + [("padding", -1e4), ("padding", -100.0), ("both", -3.4e38)],
)
def test_a_mask_sets_no_range(form, big):
    net = attention(lambda n, s: n.softmax(MASKS[form](n, s, big)))
    result = assert_all_int8(net, 20)
    # Calibration leaves the padding out, so its rows may be less exact than the real tokens'.
    data = net.data(16, 2)
    mask = data.get("mask", np.ones((16, 1, 1, TOKENS)))[:, :, 0]
    assert result.sqnr(part=mask == (0 if form == "input" else 1), data=data) > 26


@pytest.mark.parametrize("flags", [FAST, ("--integer-only", "--io-type", "uint8")])
def test_wholly_masked_rows(flags):
    def weigh(n, scores):
        columns = keep(n)
        rows = n.transpose(columns, 0, 2, 1)
        masked = n.zip("ADD", scores, padding(n, -1e9, n.zip("MUL", rows, columns)))
        return n.zip("MUL", n.softmax(masked), rows)

    assert_all_int8(attention(weigh), 25, *flags)


@pytest.mark.parametrize(("axis", "shifted", "keeps"), [(2, 1, 1), (2, 0, 1), (2, 1, 0), (1, 1, 1)])
def test_a_softmax_that_is_written_out(axis, shifted, keeps):
    def weigh(n, scores):
        def reduced(name, x):
            shape = [1 if i == axis else extent for i, extent in enumerate(n.shape(x))]
            result = n.reduce(name, x, [axis], bool(keeps))
            return result if keeps else n.reshape(result, *shape)

        x = MASKS["causal"](n, scores, -1e9)
        e = n.map("EXP", n.zip("SUB", x, reduced("REDUCE_MAX", x)) if shifted else x)
        return n.zip("DIV", e, reduced("SUM", e))

    assert "SOFTMAX" in assert_all_int8(attention(weigh), 26).ops


@pytest.mark.parametrize("fill", [-1e9, -np.inf])
def test_a_fill_value_sets_no_range(fill):
    n = Net()
    edges = [[0, 0], [1, 1], [1, 1], [0, 0]]
    h = n.conv(n.op("MIRROR_PAD", [n.feed("x", (1, 6, 6, 3)), edges], Spec((1, 8, 8, 3))), 8)
    h = n.pool("MAX_POOL_2D", n.op("PADV2", [h, edges, n.floats(fill)], Spec((1, 10, 10, 8))), 3)
    assert_all_int8(n.out(y=n.conv(n.op("PAD", [h, edges], Spec((1, 6, 6, 8))), 4)), 28, *FAST)


READERS = {
    "tanh": lambda n, x: n.map("TANH", x),
    "logistic": lambda n, x: n.map("LOGISTIC", x),
    "clamp": lambda n, x: n.map("RELU6", x),
    "copy": lambda n, x: n.map("TANH", n.reshape(x, 1, TOKENS)),
}


@pytest.mark.parametrize("big", [np.inf, -np.inf, 1e9, -1e9])
@pytest.mark.parametrize("reader", READERS)
def test_huge_values_that_arrive_in_float_keep_their_sign(reader, big):
    n = Net()
    # Mostly positive, for a negative zero point.
    x = n.feed("x", (1, 1, TOKENS), normal(3, 9))
    n.out(y=READERS[reader](n, n.select(keep(n, "bool"), x, big)))
    result = convert(n, "--keep-float", "SELECT_V2", "--no-rescue", *FAST)
    assert result.sqnr("y") > 25, result.text


@pytest.mark.parametrize("reader", READERS)
def test_infinities_that_one_reader_keeps_give_another_no_infinite_scale(reader):
    n = Net()
    filled = n.select(keep(n, "bool"), n.dense(n.feed("x", (1, 1, 16)), TOKENS), np.inf)
    result = convert(n.out(filled=filled, y=READERS[reader](n, filled)), "--no-rescue", *FAST)
    assert "FULLY_CONNECTED" not in result.wide_ops and "flips their sign" in result.text
    assert result.sqnr("y") > 30


def test_a_mask_for_a_softmax_keeps_its_sign():
    n = Net()
    x = n.feed("x", (1, 1, TOKENS), normal(2, 12))
    n.out(y=n.softmax(MASKS["input"](n, x, -1e9)))
    result = convert(n, "--keep-float", "ADD", "--no-rescue")
    assert result.sqnr() > 25 and "flips their sign" in result.text, result.text


@pytest.mark.parametrize("form", ["padding", "select"])
def test_masked_logits_that_are_an_output(form):
    n = Net()
    masked = MASKS[form](n, n.dense(n.feed("x", (1, 1, 16)), TOKENS), -1e9)
    n.out(logits=n.reshape(masked, TOKENS))
    result = convert(n)
    assert "FULLY_CONNECTED" not in result.wide_ops and "holds a mask" in result.text
    assert result.sqnr(part=np.s_[..., :3]) > 30
    assert "leave out --integer-only" in convert(n, "--integer-only").text
    assert "output 'logits' holds a mask" in convert(n, "--io-type", "int8").text


def head(form):
    n = Net()
    h = n.dense(n.feed("x", (-1 if form == "dynamic" else 1, 10, 16)), 16, RELU)
    if form == "factors":
        return n.out(y=n.zip("MUL", n.map("LOGISTIC", n.dense(h, 8)), [640.0] * 4 + [1.0] * 4))
    parts = [n.zip("MUL", n.map("LOGISTIC", n.dense(h, 4)), 640.0)]
    parts.append(n.named(n.map("LOGISTIC", n.dense(h, 4)), "scores"))
    if form == "pack":
        packed = n.op("PACK", parts, Spec((1, 10, 2, 4)), values_count=2, axis=2)
        return n.out(y=n.reshape(packed, 1, 10, 8))
    if form == "padded":
        sides = [np.array([[0, 0], [0, 0], side], np.int32) for side in ([0, 4], [4, 0])]
        padded = [
            n.op("PAD", [part, const(side)], Spec((1, 10, 8)))
            for part, side in zip(parts, sides, strict=True)
        ]
        return n.out(y=n.zip("ADD", *padded))
    if form == "nested":
        levels = [n.concat([n.slice(part, 1, at, at + 5) for part in parts]) for at in (0, 5)]
        return n.out(y=n.concat(levels, 1))
    if form == "gated":
        return n.out(y=n.zip("MUL", n.concat(parts), n.map("LOGISTIC", n.dense(h, 1))))
    return n.out(y=n.zip("MUL", n.concat(parts), 0.5) if form == "halved" else n.concat(parts))


@pytest.mark.parametrize(
    "form", ["plain", "dynamic", "pack", "padded", "nested", "halved", "gated", "factors"]
)
def test_scores_survive_beside_boxes(form):
    result = convert(head(form))
    assert result.sqnr(part=np.s_[..., 4:]) > 25
    assert len(result.wide_ops) <= 3 and "FULLY_CONNECTED" not in result.wide_ops


@pytest.mark.parametrize("flags", [("--integer-only",), ("--io-type", "int8")])
def test_scores_that_cannot_be_saved_are_named(flags):
    warning = convert(head("plain"), *flags, status=1).text.partition("warning: ")[2]
    assert "'scores'" in warning and "--io-type float" in warning


def test_long_flat_softmax_rows():
    n = Net()
    shares = n.named(n.softmax(n.dense(n.feed("x", (1, 8)), 600, gain=0.02)), "shares")
    n.out(y=n.dense(shares, 8, bias=n.floats([1] * 8)))
    result = convert(n)
    assert result.wide_ops == ["SOFTMAX"] and result.sqnr() > 30
    warning = convert(n, "--integer-only").text.partition("warning")[2]
    assert "'shares'" in warning and "flat" in warning


def test_long_peaked_softmax_rows_are_healthy():
    n = Net()
    n.out(y=n.softmax(n.dense(n.feed("x", (1, 8)), 1000, gain=3)))
    assert_all_int8(n, 19, "--integer-only")
    result = convert(n)
    assert "2 int8\n" in result.text and result.sqnr() > 20


def test_a_divisor_is_never_rounded_to_zero():
    n = Net()
    x = n.feed("x", (1, 4, 16), lambda r, shape: r.random(shape) * (r.random(shape)[..., :1] > 0.1))
    n.out(y=n.zip("DIV", x, n.zip("ADD", n.reduce("REDUCE_MAX", x, [2]), 1e-6)))
    result = convert(n, "--no-rescue")
    assert "is a divisor" in result.text and result.sqnr() > 35


def test_indices_that_are_computed_in_float():
    n = Net()
    ids = n.cast(n.zip("ADD", n.feed("x", (1, 6), integers(0, 1000)), 1.0), "int32")
    result = convert(n.out(y=n.dense(n.gather(n.weights(1001, 16), ids), 8)))
    assert result.wide_ops == ["ADD", "CAST"] and result.sqnr() > 30


@pytest.mark.parametrize(("mean", "mirrored"), [(0.5, False), (2.2, True)])
def test_a_final_sigmoid_keeps_room_only_for_a_rare_class(mean, mirrored):
    n = Net()
    x = n.feed("x", (1, 64), lambda random, shape: mean + random.triangular(-1.5, -0.5, 1.8, shape))
    (operands,) = convert(n.out(y=n.map("LOGISTIC", x)), calib=32).operands("LOGISTIC")
    scale, zero_point = affine(operands[0])
    lowest = scale * (-128 - zero_point)
    assert lowest < -3.5 if mirrored else -1.5 < lowest < -0.9


def test_a_norm_that_was_not_rewritten_is_widened_whole():
    n = Net()
    # The offset takes most of the input's steps, which no rewrite gives back.
    x = n.feed("x", (1, 64), normal(1, 130))
    centred = n.zip("SUB", x, n.reduce("MEAN", x, [1]))
    variance = n.reduce("MEAN", n.zip("MUL", centred, centred), [1])
    normed = n.zip("MUL", centred, n.map("RSQRT", n.zip("ADD", variance, 1e-5)))
    result = convert(n.out(y=n.dense(normed, 16)), calib=24)
    assert "gained nothing on a few samples" in result.text
    assert result.wide_ops[:7] == ["MEAN", "SUB", "MUL", "MEAN", "ADD", "RSQRT", "MUL"]
    assert result.sqnr() > 30
