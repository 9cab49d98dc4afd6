"""Converted recurrent operators are accurate in the real runtimes, and equal our kernels."""

import numpy as np
import pytest

from builder import op_names, parse
from oracle import assert_close, assert_exact, feed, quantize, run_real
from test_recurrent import SEQUENCE_LSTM, bidirectional_lstm, bidirectional_rnn, lstm, svdf

INTEGER = ["--integer-only", "--effort", "fast"]
DYNAMIC = ["--mode", "dynamic"]


def convert(model, flags, backend, least_db):
    data = feed(model, samples=16)
    converted = quantize(model, data, flags)
    got = run_real(converted, data, backend).values()
    for want, value in zip(run_real(model, data).values(), got, strict=True):
        noise = np.sum((want - value) ** 2)
        assert 10 * np.log10(np.sum(want**2) / max(noise, 1e-30)) > least_db
    return converted


def weights_are_int8(model):
    graph = parse(model).subgraphs[0]
    return graph.tensors[graph.operators[0].inputs[2]].type == 9


@pytest.mark.parametrize("name", [SEQUENCE_LSTM, "LSTM"])
@pytest.mark.parametrize(
    ("features", "options"),
    [
        ("", {}),
        ("coupled peephole", {"cell_clip": 0.7}),
        ("projection narrow", {"proj_clip": 0.4}),
        ("peephole norm projection", {}),
    ],
)
def test_lstm(name, features, options):
    model = lstm("float", features, name, **options)
    assert_exact(convert(model, INTEGER, "xnnpack", 28))
    dynamic = convert(model, DYNAMIC, "xnnpack", 30)
    assert weights_are_int8(dynamic)


@pytest.mark.parametrize(("mode", "least_db"), [("int8", 28), ("int16x8", 35)])
def test_lstm_for_micro(mode, least_db):
    flags = [*INTEGER, "--target", "micro", "--mode", mode]
    assert_exact(convert(lstm("float"), flags, "micro", least_db), backend="micro")


@pytest.mark.parametrize("features", ["diagonal", "peephole projection narrow"])
def test_lstm_without_an_integer_form_stays_in_float(features):
    converted = convert(lstm("float", features), ["--max-float-ops", 1], "xnnpack", 100)
    assert op_names(converted) == [SEQUENCE_LSTM]


def test_svdf():
    assert_exact(convert(svdf("float"), INTEGER, "xnnpack", 33))
    flags = [*INTEGER, "--target", "micro"]
    assert_exact(convert(svdf("float"), flags, "micro", 33), backend="micro")
    dynamic = convert(svdf("float"), DYNAMIC, "xnnpack", 33)
    assert weights_are_int8(dynamic)
    assert_close(dynamic, atol=1e-3)


@pytest.mark.parametrize("time_major", [False, True])
def test_bidirectional_operators_in_dynamic_mode(time_major):
    options = {"time_major": time_major, "merge_outputs": False}
    model = bidirectional_lstm("float", "weighted", options)
    assert weights_are_int8(convert(model, DYNAMIC, "xnnpack", 30))
    # LiteRT would get the time-major RNN wrong.
    model = bidirectional_rnn("float", "weighted", options)
    assert weights_are_int8(convert(model, DYNAMIC, "xnnpack", 25)) != time_major
