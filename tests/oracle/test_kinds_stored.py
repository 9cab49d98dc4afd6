"""Stored forms and trained ranges, as the real runtime judges them."""

import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from builder import Spec, const, parse, serialize
from net import RELU, Net, affine, assert_all_int8, convert
from oracle import quantize, tool


def classifier(weights=Net.floats, activation=lambda n, x, *_: x):
    """The two functions give each weight tensor and each activation its form."""
    n = Net()

    def draw(*shape):
        return weights(n, n.random.normal(0, np.prod(shape[1:]) ** -0.5, shape))

    h = activation(n, n.feed("x", (1, 6, 6, 4)), 0.031, 2)
    h = activation(n, n.conv(h, 8, act=RELU, w=draw(8, 3, 3, 4)), 0.017, -128)
    h = n.flat(n.pool("MAX_POOL_2D", h))
    return n.out(y=activation(n, n.dense(h, 16, w=draw(16, 72)), 0.04, 5))


def halves(n, w):
    return n.op("DEQUANTIZE", [const(w, "float16")], Spec(w.shape), 3)


def sparse(n, w):
    w = w * (n.random.random(w.shape) < 0.3)
    rows = w.reshape(-1, w.shape[-1]) != 0
    index = n.tensor(Spec(w.shape, data=w[w != 0].astype("f4")))
    last = schema.DimensionMetadataT(
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=schema.SparseIndexVector.Int32Vector,
        arraySegments=schema.Int32VectorT([0, *np.cumsum(rows.sum(1))]),
        arrayIndicesType=schema.SparseIndexVector.Int32Vector,
        arrayIndices=schema.Int32VectorT(list(np.nonzero(rows)[1])),
    )
    dense = [schema.DimensionMetadataT(denseSize=extent) for extent in w.shape[:-1]]
    n.graph.tensors[index].sparsity = schema.SparsityParametersT(
        traversalOrder=list(range(w.ndim)), dimMetadata=[*dense, last]
    )
    # FULLY_CONNECTED reads this form itself.
    return index if w.ndim == 2 else n.map("DENSIFY", index)


@pytest.mark.parametrize("form", [halves, sparse])
def test_narrow_and_sparse_weights_are_widened_first(form):
    result = assert_all_int8(classifier(form), 29)
    assert result.ops.count("DEQUANTIZE") == 1 and "DENSIFY" not in result.ops


def test_dynamic_range_weights_keep_their_values():
    stored = []

    def hybrid(n, w):
        scale = np.abs(w).max() / 127
        stored.append(np.round(w / scale).astype("i1"))
        return n.tensor(const(stored[-1], "int8", scale))

    result = assert_all_int8(classifier(hybrid), 28)
    assert all(values.tobytes() in result.model for values in stored)


def test_metadata_and_the_appended_archive_are_kept():
    n = classifier()
    n.model.metadata = [schema.MetadataT("TFLITE_METADATA", len(n.model.buffers))]
    n.model.buffers.append(schema.BufferT(data=np.arange(200, dtype="u1")))
    file = io.BytesIO(n.build())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    converted = quantize(file.getvalue())
    assert zipfile.ZipFile(io.BytesIO(converted)).read("labels.txt") == b"cat\ndog\n"
    model = parse(converted)
    (entry,) = (entry for entry in model.metadata if entry.name == b"TFLITE_METADATA")
    assert bytes(model.buffers[entry.buffer].data) == bytes(range(200))


def test_buffers_after_the_flatbuffer_give_the_same_model():
    n = classifier()
    inside, tail = n.build(), b""
    for buffer in n.model.buffers[1:]:
        data = bytes(buffer.data)
        buffer.data, buffer.offset, buffer.size = None, 8192 + len(tail), len(data)
        tail += data + bytes(-len(data) % 16)
    assert quantize(serialize(n.model).ljust(8192, b"\0") + tail) == quantize(inside)


def test_an_integer_model_is_never_quantized_twice(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(quantize(classifier().build()))
    assert "already quantized" in tool(path, "--mode", "dynamic", status=3).stderr
    assert list(tmp_path.iterdir()) == [path]


def activation_params(result):
    ops = result.operands("CONV_2D", "FULLY_CONNECTED")
    return [affine(op[i]) for op in ops for i in (0, -1)]


TRAINED = [(np.float32(s), z) for s, z in [(0.031, 2), (0.017, -128), (0.017, -128), (0.04, 5)]]


@pytest.mark.parametrize("calib", [0, 32])
@pytest.mark.parametrize("form", ["channels", "tensor", "uint8"])
def test_trained_scales_are_never_altered_and_need_no_data(form, calib):
    dtype, shift = ("uint8", 128) if form == "uint8" else ("int8", 0)
    scales = []

    def weights(n, w):
        largest = np.abs(w).reshape(len(w) if form == "channels" else 1, -1).max(1)
        scales.append(list(np.float32(largest / 100)))
        return n.pair(n.floats(w), scales[-1], shift, dtype)

    n = classifier(weights, lambda n, x, scale, zero: n.pair(x, scale, zero + shift, dtype))
    result = assert_all_int8(n, 38, calib=calib)
    assert activation_params(result) == TRAINED and result.ops.count("QUANTIZE") == 1
    ops = result.operands("CONV_2D", "FULLY_CONNECTED")
    assert [list(op[1].quantization.scale) for op in ops] == scales


def test_weights_trained_with_a_zero_point_get_new_scales_and_a_note():
    n = classifier(lambda n, w: n.pair(n.floats(w), np.ptp(w) / 255, 137, "uint8"), Net.pair)
    result = assert_all_int8(n, 30, calib=0)
    assert activation_params(result) == TRAINED and "got new scales" in result.text


def test_activations_trained_with_16_bits_get_int16_operators():
    n = classifier(activation=lambda n, x, scale, _: n.pair(x, scale / 256, 0, "int16"))
    result = convert(n, calib=0)
    assert activation_params(result) == [(scale / 256, 0) for scale, _ in TRAINED]
    assert result.ops.count("QUANTIZE") == 1 and result.sqnr() > 38


def test_partial_training_is_kept_and_the_rest_calibrated():
    n = classifier(activation=lambda n, x, scale, zero: n.pair(x, scale, zero) if zero != 5 else x)
    assert activation_params(assert_all_int8(n, 32))[:3] == TRAINED[:3]
    assert "--calib" in convert(n, calib=0, status=2).text


@pytest.mark.parametrize("factors", [(1, 1), (1, 0.25), (0.25, 1)])
def test_pairs_back_to_back_merge_and_keep_their_clip(factors):
    def twice(n, x, scale, zero):
        return n.pair(n.pair(x, scale * factors[0], zero), scale * factors[1], zero)

    result = assert_all_int8(classifier(activation=twice), 26, calib=0)
    assert activation_params(result) == [(scale * min(factors), zero) for scale, zero in TRAINED]
    assert result.ops.count("QUANTIZE") == 1


def test_fake_quant_gives_its_range_and_leaves():
    def fake(n, x, scale, zero):
        bounds = {"min": scale * (-128 - zero), "max": scale * (127 - zero)}
        return n.map("FAKE_QUANT", x, num_bits=8, **bounds)

    n = classifier(lambda n, w: fake(n, n.floats(w), np.abs(w).max() / 127, 0), fake)
    result = assert_all_int8(n, 36, calib=0)
    np.testing.assert_allclose(activation_params(result), TRAINED, rtol=1e-6)
