"""Apps resize inputs whatever the file declares. The result is then right, or fails to allocate."""

import numpy as np
import pytest

from builder import Spec
from net import Net, convert, decibels
from oracle import RESOLVERS, RuntimeFailure, ends, run_real


def valid_depthwise(n, x, size, stride=1):
    batch, *sides, depth = n.shape(x)
    shape = Spec((batch, *((side - size) // stride + 1 for side in sides), depth))
    inputs = [x, n.weights(1, size, size, depth, deviation=1 / size), n.weights(depth)]
    strides = {"stride_h": stride, "stride_w": stride}
    return n.op("DEPTHWISE_CONV_2D", inputs, shape, padding=1, depth_multiplier=1, **strides)


def padded(n, x, before, after):
    rim = [[0, 0], [before, after], [before, after], [0, 0]]
    return n.op("PAD", [x, rim], Spec(np.add(n.shape(x), np.sum(rim, 1))))


def squeezed_rows(n, x):
    return n.op("SQUEEZE", [n.reduce("MEAN", x, [1])], Spec((1, 24, 16)), squeeze_dims=[1])


def reshaped_by_its_shape(n, x):
    extents = n.op("SHAPE", [x], Spec((4,), "int32"), out_type=2)
    return n.op("RESHAPE", [n.op("RESHAPE", [x, [-1, 16]], Spec((576, 16))), extents], n.like(x))


AT_ANY_SIZE = {
    "large window": lambda n, x: valid_depthwise(n, x, 7),
    "pad": lambda n, x: valid_depthwise(n, padded(n, x, 1, 1), 3),
    "pad and stride": lambda n, x: valid_depthwise(n, padded(n, x, 0, 1), 3, 2),
    "small pool": lambda n, x: n.pool("AVERAGE_POOL_2D", x),
    "squeeze": squeezed_rows,
}
AT_ONE_SIZE = {
    "whole pool": lambda n, x: n.pool("AVERAGE_POOL_2D", x, 24, 4),
    "sum": lambda n, x: n.reduce("SUM", x, [1, 2]),
}


def converted(step):
    n = Net()
    n.out(y=n.dense(step(n, n.conv(n.feed("x", (1, 24, 24, 3)), 16)), 4))
    result = convert(n)
    assert result.wide_ops == []
    assert [t.shapeSignature for side in ends(result.model, None) for t in side.values()] == [
        None
    ] * 2
    return result


def db_at(result, shape, backend):
    data = {"x": np.random.default_rng(2).normal(size=(2, *shape, 3)).astype("f")}
    want, got = run_real(result.original, data)["y"], result.run(data, backend)["y"]
    return decibels(want, got) if want.shape == got.shape else -99


@pytest.mark.parametrize("name", AT_ANY_SIZE)
def test_a_rewrite_holds_at_any_size(name):
    result = converted(AT_ANY_SIZE[name])
    for shape in [(4, 24, 24), (1, 25, 31), (2, 48, 12)]:
        assert min(db_at(result, shape, backend) for backend in RESOLVERS) > 22, shape


@pytest.mark.parametrize("name", AT_ONE_SIZE)
@pytest.mark.parametrize("backend", RESOLVERS)
def test_a_rewrite_for_one_size_takes_any_batch_and_refuses_other_sizes(name, backend):
    result = converted(AT_ONE_SIZE[name])
    assert db_at(result, (4, 24, 24), backend) > 22
    for shape in [(1, 25, 24), (1, 24, 32), (1, 48, 48)]:
        with pytest.raises(RuntimeFailure):
            db_at(result, shape, backend)


@pytest.mark.parametrize("backend", RESOLVERS)
def test_a_folded_shape_refuses_every_other(backend):
    result = converted(reshaped_by_its_shape)
    assert db_at(result, (1, 24, 24), backend) > 22
    for shape in [(1, 12, 48), (2, 24, 12), (2, 24, 24)]:
        with pytest.raises(RuntimeFailure):
            db_at(result, shape, backend)


def test_a_rewrite_that_fails_the_probe_is_left_out(monkeypatch):
    """The samples are centred, which suggests a norm that takes no mean off."""
    monkeypatch.delenv("TFLQ_CHECK_REWRITES")

    def centred(random, shape):
        values = random.normal(size=shape)
        return values - values.mean(-1, keepdims=True)

    n = Net()
    x = n.feed("x", (1, 6, 32), centred)
    rows = n.zip("SUB", x, n.reduce("MEAN", x, [2]))
    squares = n.zip("ADD", n.reduce("MEAN", n.zip("MUL", rows, rows), [2]), 1e-5)
    n.out(y=n.dense(n.zip("MUL", rows, n.map("RSQRT", squares)), 8))
    result = convert(n)
    assert "was left out, since it changed the float model" in result.text
    assert "SUB" in result.ops
