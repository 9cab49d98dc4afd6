"""MediaPipe's pooling with argmax and its unpooling become builtin operators."""

import numpy as np
import pytest

from builder import Spec
from net import Net, convert, decibels
from oracle import run_real
from test_special import SAME, VALID, pool_options

CUSTOM = {"MaxPoolingWithArgmax2D", "MaxUnpooling2D"}


def tying(random, shape):
    """Few values, which int8 tells apart, so that the places are exact and ties are common."""
    return random.integers(-3, 4, shape)


def hourglass(window=(2, 2), batch=1, padding=VALID, size=(12, 6), places_out=False):
    n = Net()
    x = n.feed("x", (batch, *size, 5), tying)
    narrow = Spec((batch, -(-size[0] // window[0]), -(-size[1] // window[1]), 5))
    options = pool_options(padding, window, window)
    maxima, places = n.op("MaxPoolingWithArgmax2D", [x], [narrow, narrow], custom_options=options)
    wide = Spec((batch, narrow.shape[1] * window[0], narrow.shape[2] * window[1], 5))
    y = n.op("MaxUnpooling2D", [n.conv(maxima, 5, 1), places], wide, custom_options=options)
    return n.out(y=y, places=places) if places_out else n.out(y=y)


@pytest.mark.parametrize("window", [(2, 2), (3, 2), (4, 3)])
@pytest.mark.parametrize(
    ("flags", "backends"),
    [
        (["--integer-only"], ["xnnpack", "optimized", "reference"]),
        (["--mode", "int16x8"], ["xnnpack", "reference"]),
        (["--mode", "dynamic"], ["xnnpack", "optimized"]),
        (["--target", "micro", "--integer-only"], ["micro", "reference"]),
    ],
)
def test_the_pair_runs_in_every_runtime_and_settles_ties_as_before(window, flags, backends):
    result = convert(net := hourglass(window), *flags)
    assert not CUSTOM & set(result.ops)
    data = net.data(4, 2)
    want = run_real(result.original, data, "xnnpack")["y"]
    for backend in backends:
        assert decibels(want, result.run(data, backend)["y"]) > 30


def test_the_batch_stays_free():
    result = convert(hourglass(batch=-1))
    data = {"x": tying(np.random.default_rng(0), (1, 3, 12, 6, 5)).astype("f")}
    one_by_one = run_real(result.original, {"x": data["x"][0, :, None]}, "xnnpack")["y"]
    assert decibels(one_by_one[:, 0], result.run(data, "optimized")["y"][0]) > 30


def test_the_pair_stays_where_it_cannot_be_spelled_or_rewrites_are_off():
    for net, flags in [
        (hourglass(places_out=True), []),
        (hourglass(padding=SAME, size=(11, 5)), []),
        (hourglass(), ["--no-graph-rewrites"]),
    ]:
        assert set(convert(net, *flags).ops) >= CUSTOM
