"""Recurrent layers for TFLite Micro: loops that stay, and LSTMs that become the builtin operator."""

import json

import numpy as np
import pytest
from tflite_micro.python.tflite_micro import runtime as micro

from builder import Spec, op_names
from net import Net, convert, decibels, stored_inputs
from oracle import RuntimeFailure, assert_exact, run_real, tool
from test_kinds_loops import (
    DEPTH,
    FIXED_FORMS,
    STEPS,
    UNITS,
    advance,
    in_numpy,
    layer,
    recurrent,
    samples,
    weights_of,
)

INTEGER = ["--target", "micro", "--integer-only", "--io-type", "int8"]
LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
X = samples(8, 1, seed=1)


def truth(cell, got):
    return np.stack([in_numpy(cell, batch) for batch in X])[:, :, -got.shape[2] :]


def assert_arena_is_known(result, report):
    arena = json.loads(report.read_text())["target"]["reference_arena_bytes"]
    run_real(result.model, backend="micro", arena_bytes=arena)
    with pytest.raises(RuntimeFailure):
        run_real(result.model, backend="micro", arena_bytes=int(arena / 1.25))


@pytest.mark.parametrize(("cell", "form"), FIXED_FORMS)
def test_a_loop_stays(cell, form, tmp_path):
    result = convert(layer(cell, **form), *INTEGER, "--json", tmp_path / "r.json")
    assert result.ops.count("WHILE") == 1 and result.ops.count("FULLY_CONNECTED") == 2
    got = result.run({"x": X}, "micro")["y"]
    assert decibels(truth(cell, got), got) > 22
    assert_exact(result.model, stored_inputs(result.model, {"x": X}), "micro")
    assert_arena_is_known(result, tmp_path / "r.json")


def test_a_loop_keeps_16_bits():
    result = convert(layer("gru"), "--target", "micro", "--mode", "int16x8")
    assert "WHILE" in result.ops and "GATHER" not in result.ops
    got = result.run({"x": X}, "micro")["y"]
    assert decibels(truth("gru", got), got) > 38


def test_stacked_and_nested_loops_with_an_open_batch_stay(tmp_path):
    n = Net()
    first = recurrent(n, n.feed("x", (-1, STEPS, DEPTH)), "gru")
    second = n.reshape(recurrent(n, n.dense(first, DEPTH), "lstm", sequences=False), 1, UNITS)

    def outer(_, h):
        return n.loop(9, [n.dense(h, UNITS)], lambda _, h: [n.map("TANH", h)])

    n.out(y=n.loop(5, [second], outer)[0])
    exact = convert(n, "--keep-float", "*").run({"x": X})["y"]
    result = convert(n, *INTEGER, "--json", tmp_path / "r.json")
    assert result.ops.count("WHILE") == 4 and not {"SHAPE", "FILL"} & set(result.ops)
    unrolled = convert(n, "--target", "ethos-u")
    kept_db, unrolled_db = (
        decibels(exact, r.run({"x": X}, "micro")["y"]) for r in (result, unrolled)
    )
    # A loop has one scale for all its turns, which may cost a bit.
    assert kept_db > max(unrolled_db - 6, 12)
    assert_arena_is_known(result, tmp_path / "r.json")


@pytest.mark.parametrize("cause", ["a growing slice", "a real counter"])
def test_only_the_loop_that_needs_it_is_unrolled(cause):
    n = Net()

    def body(turn, h, frames):
        if cause == "a real counter":
            term = n.map("SIN", n.cast(turn))
        else:
            count = n.op("RESHAPE", [n.zip("ADD", turn, np.int32(1)), [1]], Spec((1,), "int32"))
            size = n.op("CONCATENATION", [count, [DEPTH]], Spec((2,), "int32"))
            term = n.reduce("MEAN", n.op("SLICE", [frames, [0, 0], size], Spec((-1, DEPTH))), [0])
        return [n.map("TANH", n.zip("ADD", n.dense(h, DEPTH), term)), frames]

    frames = n.feed("x", (STEPS, DEPTH))
    h, _ = n.loop(STEPS, [n.reduce("MEAN", frames, [0]), frames], body)
    n.out(y=n.loop(STEPS, [h], lambda _, h: [n.zip("MUL", n.map("TANH", h), 1.1)])[0])
    result = convert(n, *INTEGER)
    assert result.ops.count("WHILE") == 1 and result.ops.count("FULLY_CONNECTED") >= STEPS - 1
    assert result.sqnr(backends=["micro"]) > 20


def reset_between_calls(result):
    interpreter, rows = micro.Interpreter.from_bytes(result.model, arena_size=1 << 16), []
    for x in X:
        interpreter.set_input(x, 0)
        interpreter.invoke()
        rows.append(interpreter.get_output(0).copy())
        interpreter.reset()
    return np.stack(rows)


@pytest.mark.parametrize("form", [{}, {"sequences": False}, {"batch": 1, "lists": None}])
@pytest.mark.parametrize(("flags", "least_db"), [([], 28), (["--mode", "int16x8"], 38)])
def test_an_lstm_is_fused_on_request(form, flags, least_db):
    result = convert(layer("lstm", **form), "--target", "micro", "--fuse-lstm", *flags)
    assert LSTM in result.ops and "WHILE" not in result.ops and "Reset()" in result.text
    got = reset_between_calls(result)
    assert decibels(truth("lstm", got), got) > least_db


@pytest.mark.parametrize("target", ["litert", "ethos-u"])
def test_other_targets_fuse_on_request(target):
    result = convert(layer("lstm", 1, lists=None), "--target", target, "--fuse-lstm")
    assert result.ops.count(LSTM) == 1 and "falls back" not in result.text
    got = np.concatenate([result.run({"x": x[None]}, "optimized")["y"] for x in X])
    assert decibels(truth("lstm", got), got) > 28


def test_statistics_serve_the_fused_lstm(tmp_path):
    model, data, stats, out = (tmp_path / name for name in ("m.tflite", "x.npy", "s", "o.tflite"))
    model.write_bytes(layer("lstm").build())
    np.save(data, samples(32, 1))
    tool("calibrate", model, "--calib", data, "-o", stats)
    tool(
        model,
        "--stats",
        stats,
        "--eval",
        data,
        *INTEGER,
        "--fuse-lstm",
        "--min-sqnr",
        28,
        "-o",
        out,
    )
    assert LSTM in op_names(out.read_bytes())


def stateful_lstm(first=0.0, gives_cell=False):
    """As Keras exports stateful=True: the loop starts from two variables, and writes them back."""
    n, state = Net(), Spec((1, UNITS))
    n.initialize(h=np.zeros((1, UNITS)), c=np.full((1, UNITS), first))
    handles = [n.variable("h"), n.variable("c")]
    w, u, bias = weights_of("lstm")

    def body(turn, h, c, frames):
        fed, kept = (
            n.dense(n.gather(frames, turn), len(w), w=w, bias=bias),
            n.dense(h, len(u), w=u, bias=None),
        )
        halves = [
            n.op("SPLIT", [np.int32(1), half], [state] * 4, num_splits=4) for half in (fed, kept)
        ]
        binary = (lambda a, b, op=op: n.zip(op, a, b) for op in ("ADD", "MUL"))
        unary = (lambda a, op=op: n.map(op, a) for op in ("LOGISTIC", "TANH"))
        return [*advance("lstm", *halves, h, c, *binary, *unary), frames]

    start = [n.op("READ_VARIABLE", [handle], state) for handle in handles]
    *ends, _ = n.loop(3, [*start, n.feed("x", (3, 1, DEPTH))], body)
    for handle, end in zip(handles, ends, strict=True):
        n.op("ASSIGN_VARIABLE", [handle, end], [])
    return n.out(y=n.dense(ends[gives_cell], 4))


@pytest.mark.parametrize(
    ("form", "fused"), [({}, True), ({"first": 0.5}, False), ({"gives_cell": True}, False)]
)
def test_a_stateful_lstm_is_fused_where_that_changes_nothing(form, fused):
    result = convert(stateful_lstm(**form), *INTEGER)
    assert (LSTM in result.ops, "VAR_HANDLE" in result.ops) == (fused, not fused)
    assert result.sqnr(backends=["micro"]) > 24


@pytest.mark.parametrize(
    ("net", "flags"),
    [
        (lambda: layer("gru"), INTEGER),
        (lambda: layer("lstm", 2), INTEGER),
        (lambda: layer("lstm"), [*INTEGER, "--weight-bits", "4"]),
        (lambda: layer("lstm"), ["--target", "micro", "--keep-float", "TANH"]),
        (lambda: layer("lstm", 1, masked=True), []),
        (lambda: layer("lstm"), []),
    ],
    ids=["gru", "batch", "int4", "mixed", "masked", "open batch"],
)
def test_what_cannot_be_fused_stays_and_says_so(net, flags):
    result = convert(net(), *flags, "--fuse-lstm", status=None)
    assert "WHILE" in result.ops and LSTM not in result.ops and "fused nothing" in result.text
