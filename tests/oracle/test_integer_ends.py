"""--split-outputs and --fold-normalization, as an app uses their results in the real runtime."""

import json

import numpy as np
import pytest

from builder import Spec
from net import RELU, Net, affine, convert, decibels
from oracle import ends, run_real, tool

FAST = ("--effort", "fast")
SPLIT = ("--split-outputs", "--io-type", "int8", *FAST)


def levels(n, batch=1):
    fine = n.conv(n.feed("x", (batch, 8, 8, 3)), 8, act=RELU)
    return [fine, n.conv(fine, 8, stride=2, act=RELU)]


def rows(n, x):
    batch, height, width, depth = n.shape(x)
    return n.reshape(x, batch, height * width, depth)


def pixels(n, x):
    return n.zip("MUL", x, 300.0)


def yolox(n, batch=1):
    """Each level joins its boxes and scores, and the levels are joined channels first."""
    joined = []
    for x in levels(n, batch):
        scores = [n.map("LOGISTIC", n.conv(x, count, 1)) for count in (1, 5)]
        level = n.concat([pixels(n, n.conv(x, 4, 1)), *scores])
        joined.append(n.transpose(rows(n, level), 0, 2, 1))
    return n.transpose(n.concat(joined, 2), 0, 2, 1)


def decoded(n):
    """The joined tensor is cut apart again, and decoded."""
    raw = yolox(n)
    centres = n.zip("ADD", n.slice(raw, 2, 0, 2), np.arange(160, dtype="f").reshape(1, 80, 2))
    return n.concat([centres, n.slice(raw, 2, 2, 4), n.slice(raw, 2, 4, 10)])


def scaled(n):
    """One sigmoid, of which only the boxes are scaled to pixels."""
    shares = n.map("LOGISTIC", rows(n, n.conv(levels(n)[0], 10, 1)))
    return n.zip("MUL", shares, np.float32([640] * 4 + [1] * 6))


def channels_first(n):
    x = levels(n)[0]
    parts = [pixels(n, n.conv(x, 4, 1)), n.map("LOGISTIC", n.conv(x, 6, 1))]
    return n.concat([n.transpose(rows(n, part), 0, 2, 1) for part in parts], 1)


def distances(n):
    """As in YOLOv8, the boxes leave the joined tensor through a softmax."""
    x = levels(n)[0]
    joined = rows(n, n.concat([n.conv(x, 8, 1), pixels(n, n.conv(x, 6, 1))]))
    shares = n.softmax(n.reshape(n.slice(joined, 2, 0, 8), 1, 64, 4, 2))
    return n.concat([n.reduce("REDUCE_MAX", shares, [3], keep=False), n.slice(joined, 2, 8, 14)])


# The axis, and the parts' extents along it.
HEADS = {
    yolox: (2, [4, 1, 5]),
    decoded: (2, [4, 1, 5]),
    distances: (2, [4, 6]),
    scaled: (2, [4, 6]),
    channels_first: (1, [4, 6]),
}


def detector(head=yolox):
    n = Net()
    return n.out(y=head(n))


def worst_part(result, axis, extents):
    data = result.net.data(8, 2)
    whole = run_real(result.original, data, "optimized")["y"]
    got = result.run(data)
    assert list(got) == [f"y_{i}" for i in range(len(extents))]
    parts = np.split(whole, np.cumsum(extents)[:-1], axis + 1)
    return min(decibels(want, part) for want, part in zip(parts, got.values(), strict=True))


@pytest.mark.parametrize("head", HEADS)
def test_each_part_gets_its_own_scale(head):
    joined = convert(detector(head), *SPLIT[1:], "--integer-only", status=None)
    assert "--split-outputs" in joined.text
    result = convert(detector(head), *SPLIT, "--integer-only")
    assert result.wide_ops == [] and f"is split along axis {HEADS[head][0]}" in result.text
    assert worst_part(result, *HEADS[head]) > 27


@pytest.mark.parametrize(
    "flags", [("--io-type", "uint8"), ("--target", "ethos-u"), ("--mode", "dynamic")], ids=str
)
def test_outputs_are_split_for_any_type(flags):
    result = convert(detector(), "--split-outputs", *flags, *FAST)
    assert worst_part(result, *HEADS[yolox]) > 27


def test_an_open_batch_stays_open():
    result = convert(detector(lambda n: yolox(n, -1)), *SPLIT)
    assert [t.shapeSignature[0] for t in ends(result.model, None)[1].values()] == [-1] * 3


def files(result, folder):
    (folder / "m.tflite").write_bytes(result.original)
    (folder / "q.tflite").write_bytes(result.model)
    np.savez(folder / "d.npz", **result.net.data(16, 2))
    return folder / "m.tflite", folder / "q.tflite", "--data", folder / "d.npz"


def verified(result, folder):
    return json.loads(tool("verify", *files(result, folder), "--json", "-").stdout)


def test_verify_joins_the_parts_again(tmp_path):
    (output,) = verified(convert(detector(), *SPLIT), tmp_path)["comparison"]["outputs"]
    assert output["name"] == "y" and output["sqnr_db"] > 27


def test_an_output_of_one_piece_is_not_split():
    net = detector(lambda n: levels(n)[0])
    assert "no float output that joins" in convert(net, *SPLIT, status=2).text


NORMALIZATIONS = {
    "imagenet": ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
    "symmetric": ([127.5], [127.5]),
    "unit": ([0], [255]),
    "raw": ([0], [1]),
}


def same(n, x):
    return n.conv(x, 8, stride=2)


def valid(n, x):
    options = {"padding": 1, "stride_h": 4, "stride_w": 4}
    return n.op("CONV_2D", [x, n.weights(8, 4, 4, 3), n.weights(8)], Spec((1, 2, 2, 8)), **options)


def planar(n, x):
    return valid(n, n.pad(n.transpose(x, 0, 2, 3, 1), [[0, 0], [1, 1], [1, 1], [0, 0]]))


def pooled(n, x):
    return same(n, n.pool("MAX_POOL_2D", x))


def classifier(first, preset):
    shape = (1, 3, 8, 8) if first is planar else (1, 8, 8, 3)
    mean, std = (
        np.reshape(values, (-1, 1, 1) if first is planar else -1)
        for values in NORMALIZATIONS[preset]
    )
    n = Net()
    x = n.feed("x", shape, lambda random, size: (random.integers(0, 256, size) - mean) / std)
    return n.out(y=first(n, x)), mean, std


def on_camera_bytes(result, mean, std, dtype="uint8"):
    data = result.net.data(8, 2)
    frames = np.rint(data["x"] * std + mean) + np.iinfo(dtype).min
    got = result.run({"x": frames.astype(dtype)})["y"]
    return decibels(run_real(result.original, data, "optimized")["y"], got)


@pytest.mark.parametrize("preset", NORMALIZATIONS)
@pytest.mark.parametrize("first", [same, valid, planar, pooled])
def test_the_model_takes_camera_bytes(first, preset):
    net, mean, std = classifier(first, preset)
    result = convert(net, "--fold-normalization", "--preset", preset, "--integer-only", *FAST)
    assert result.wide_ops == []
    assert on_camera_bytes(result, mean, std) > 32
    if first is not pooled:
        # Only padding with a mean for each channel costs an operator.
        shifts = preset == "imagenet" and first is not valid
        assert len([op for op in result.ops if op not in ("PAD", "TRANSPOSE")]) == 3 + shifts


@pytest.mark.parametrize(
    ("flags", "dtype"),
    [
        (("--target", "micro", "--io-type", "int8"), "int8"),
        (("--io-type", "uint8"), "uint8"),
        (("--mode", "dynamic"), "uint8"),
        (("--mode", "int16x8"), "uint8"),
    ],
    ids=str,
)
def test_bytes_have_the_type_of_the_ends(flags, dtype, tmp_path):
    net, mean, std = classifier(same, "imagenet")
    stated = ("--mean", ",".join(map(str, mean)), "--std", ",".join(map(str, std)))
    result = convert(net, "--fold-normalization", *stated, *flags)
    assert affine(ends(result.model, None)[0]["x"])
    assert on_camera_bytes(result, mean, std, dtype) > 32
    assert verified(result, tmp_path)["comparison"]["outputs"][0]["sqnr_db"] > 32


def test_folding_needs_a_normalization_that_fits():
    net = classifier(same, "unit")[0]
    assert "--preset" in convert(net, "--fold-normalization", status=2).text
    assert "2 channels" in convert(net, "--fold-normalization", "--mean", "1,2", status=2).text


def test_statistics_are_made_with_the_same_flags(tmp_path):
    n, mean, std = classifier(
        lambda n, x: n.concat([pixels(n, same(n, x)), same(n, x)]), "imagenet"
    )
    flags = ("--fold-normalization", "--preset", "imagenet", "--split-outputs")
    (model := tmp_path / "m.tflite").write_bytes(n.build())
    np.savez(tmp_path / "d.npz", **n.data(32, 1))
    tool("calibrate", model, "--calib", tmp_path / "d.npz", *flags, "-o", tmp_path / "s")
    result = convert(n, *flags, "--stats", tmp_path / "s", "--integer-only", calib={})
    data = n.data(8, 2)
    got = result.run({"x": np.rint(data["x"] * std + mean).astype("u1")})["y_1"]
    assert decibels(run_real(result.original, data, "optimized")["y"][..., 8:], got) > 33
