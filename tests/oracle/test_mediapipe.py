"""What MediaPipe Tasks needs: inputs that take raw pixels, and .task bundles."""

import io
import json
import struct
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from builder import metadata
from net import RELU, Net, affine, convert, decibels
from oracle import ends, run_real, tool

PIXELS = (1, 8, 8, 3)


def classifier(mean=(127.5,), std=(127.5,), seed=0):
    """Its data is dark, so the data alone would give another scale."""
    n = Net(seed)
    x = n.feed("image", PIXELS, lambda r, s: (r.integers(0, 160, s) - np.array(mean)) / std)
    n.model.metadata = [schema.MetadataT("TFLITE_METADATA", len(n.model.buffers))]
    n.model.buffers.append(schema.BufferT(data=np.frombuffer(metadata(mean, std), np.uint8)))
    return n.out(scores=n.dense(n.flat(n.conv(x, 8, act=RELU)), 10))


@pytest.mark.parametrize(
    ("mean", "std", "zero"), [(127.5, 127.5, 128), (0, 255, 0), (114, 58, 114)]
)
def test_a_uint8_input_takes_raw_pixels(mean, std, zero, tmp_path):
    result = convert(classifier([mean] * 3, [std]), "--io-type", "uint8", "--json", tmp_path / "j")
    inputs, outputs = ends(result.model, None)
    assert affine(inputs["image"]) == (np.float32(1) / np.float32(std), zero)
    assert "takes raw pixels" in result.text and "warning" not in result.text

    pixels = np.random.default_rng(5).integers(0, 160, (16, *PIXELS)).astype("u1")
    want = run_real(result.original, [(pixels.astype("f4") - mean) / std])["scores"]
    assert decibels(want, result.run({"image": pixels})["scores"]) > 28

    listed = json.loads((tmp_path / "j").read_text())["integer_ends"]
    for end, tensor in zip(listed, [inputs["image"], outputs["scores"]], strict=True):
        scale, zero_point = affine(tensor)
        assert (np.float32(end["scale"]), end["zero_point"]) == (scale, zero_point)
        words = f"{end['side']} '{end['name']}': uint8, scale {scale:.9g}, zero point {zero_point}"
        assert words in result.text


def test_a_pin_goes_before_the_metadata():
    result = convert(classifier(), "--io-type", "uint8", "--pin", "image=0.0625,100")
    assert affine(ends(result.model, None)[0]["image"]) == (0.0625, 100)


def test_ends_that_mediapipe_cannot_feed_get_a_warning():
    assert "refuses an image input of int8" in convert(classifier(), "--io-type", "int8").text
    by_channel = classifier((124, 116, 104), (58,))
    assert "no single scale" in convert(by_channel, "--io-type", "uint8").text
    for flags in ((), ("--io-type", "int8", "--target", "micro")):
        assert "MediaPipe" not in convert(classifier(), *flags).text


def bundle(members, prefix=b"", method=zipfile.ZIP_STORED):
    file = io.BytesIO(prefix)
    with zipfile.ZipFile(file, "a", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def unpacked(content):
    """Also checks that MediaPipe could use each member where it lies."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            lengths = struct.unpack_from("<HH", content, member.header_offset + 26)
            assert (member.header_offset + 30 + sum(lengths)) % 16 == 0
            assert member.compress_type == zipfile.ZIP_STORED
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def data(tmp_path):
    np.savez(tmp_path / "x.npz", **classifier().data(32, 1))
    return tmp_path / "x.npz"


@pytest.mark.parametrize(
    "pack",
    [
        bundle,
        lambda members: bundle(members, b"\0\0"),
        lambda members: b"\0\0" + bundle(members),
        lambda members: bundle(members, method=zipfile.ZIP_DEFLATED),
    ],
)
def test_a_model_in_an_inner_bundle_is_replaced_and_the_rest_kept(pack, data, tmp_path):
    detector, other = classifier().build(), classifier(seed=1).build()
    inner = {"détecteur.txt": b"odd", "detector.tflite": detector, "landmarks.tflite": other}
    outer = {"empty": b"", "hands.task": pack(inner), "geometry.binarypb": bytes(range(77))}
    (source := tmp_path / "m.task").write_bytes(pack(outer))
    (plain := tmp_path / "plain.tflite").write_bytes(detector)
    member = "--member", "detector.tflite"
    text = tool(source, *member, "--calib", data).stdout
    assert "m_int8.task/hands.task/detector.tflite" in text
    tool(plain, "--calib", data)

    got = unpacked((result := tmp_path / "m_int8.task").read_bytes())
    assert list(got) == list(outer) and got == outer | {"hands.task": got["hands.task"]}
    quantized = (tmp_path / "plain_int8.tflite").read_bytes()
    assert list(unpacked(got["hands.task"]).items()) == list(
        (inner | {"detector.tflite": quantized}).items()
    )
    tool("verify", plain, result, *member, "--data", data, "--min-sqnr", 25)


def test_every_command_takes_a_bundle_of_one_model(data, tmp_path):
    (source := tmp_path / "m.task").write_bytes(bundle({"model": classifier().build(), "a": b"1"}))
    assert "CONV_2D" in tool("inspect", source).stdout
    tool("run", source, "--data", data, "-o", tmp_path / "y.npz")
    tool("calibrate", source, "--calib", data, "-o", tmp_path / "s")
    tool(source, "--stats", tmp_path / "s", "-o", tmp_path / "q.task")
    tool("verify", source, tmp_path / "q.task", "--data", data, "--min-sqnr", 25)


def test_a_member_that_cannot_be_told(tmp_path):
    model, path = classifier().build(), tmp_path / "m.task"

    def refusal(content, status, *flags):
        path.write_bytes(content)
        return tool("inspect", path, *flags, status=status).stderr

    twins = bundle({name: bundle({"net.tflite": model}) for name in ("a.task", "b.task")})
    listing = "give --member one of 'a.task/net.tflite', 'b.task/net.tflite'"
    for flags in ((), ("--member", "net.tflite"), ("--member", "t.tflite")):
        assert listing in refusal(twins, 2, *flags)
    tool("inspect", path, "--member", "b.task/net.tflite")
    assert "is no bundle" in refusal(model, 2, "--member", "net.tflite")
    assert "without a TensorFlow Lite model" in refusal(bundle({"a.txt": b"a"}), 3)
    assert "cut off" in refusal(twins[:-30], 3)
    for _ in range(3):
        twins = bundle({"again.task": twins})
    assert "nest over 4 deep" in refusal(twins, 3)
