"""State that the caller hands back, against a closed loop around the real runtime."""

import json

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from net import Net, affine, convert, decibels, normal
from oracle import ends, isolated, tool

STATE = ("--state", "next=memory")


def streaming(signature=False):
    """The state settles near ten times what one step adds, far outside an open loop's range."""
    n = Net()
    memory, x = n.feed("memory", (1, 16)), n.feed("x", (1, 8), normal(1, 1))
    following = n.zip("ADD", n.zip("MUL", memory, 0.9), n.dense(x, 16))
    n.out(y=n.dense(following, 4), next=following)
    return n.signature() if signature else n


def signal(count, seed=1):
    return np.random.default_rng(seed).normal(1, 1, (count, 1, 8)).astype("f4")


def closed_loop(model, frames):
    """The stored outputs of a caller that copies the state's bytes, starting from real zeros."""

    def run():
        kernels = OpResolverType.BUILTIN_REF
        interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels)
        interpreter.allocate_tensors()
        memory, x = interpreter.get_input_details()
        state = np.full((1, 16), memory["quantization"][1], memory["dtype"])
        rows = []
        for frame in frames:
            if x["dtype"] != np.float32:
                scale, zero = x["quantization"]
                limits = np.iinfo(x["dtype"])
                steps = np.rint(frame / np.float32(scale)) + zero
                frame = np.clip(steps, limits.min, limits.max).astype(x["dtype"])
            interpreter.set_tensor(memory["index"], state)
            interpreter.set_tensor(x["index"], frame)
            interpreter.invoke()
            y, state = (
                interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()
            )
            rows.append(y)
        return np.stack(rows)

    return isolated(run)


def real(model, stored):
    scale, zero = affine(ends(model, None)[1]["y"]) or (1, 0)
    return (stored.astype("f8") - zero) * scale


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("--io-type", "int8", "--effort", "best"),
        ("--io-type", "uint8"),
        ("--io-type", "int16", "--mode", "int16x8"),
    ],
)
def test_state_shares_a_scale_and_is_verified_in_a_closed_loop(flags, tmp_path):
    np.save(tmp_path / "eval.npy", frames := signal(60, 2))
    more = "--eval", tmp_path / "eval.npy", "--json", tmp_path / "r.json"
    result = convert(streaming(), *STATE, *flags, *more, calib={None: {"x": signal(200)}})
    assert "varie" not in result.text and "has the shape of an output" not in result.text
    assert "'memory': 0 to 0" not in result.text
    inputs, outputs = ends(result.model, None)
    assert affine(inputs["memory"]) == affine(outputs["next"])
    fed = result.operands("MUL")[0][0]
    assert affine(fed) == affine(result.operands("ADD")[0][-1])

    got = real(result.model, closed_loop(result.model, frames))
    measured = decibels(closed_loop(result.original, frames), got)
    reported = json.loads((tmp_path / "r.json").read_text())["comparison"]["outputs"][0]["sqnr_db"]
    assert measured > 22 and reported == pytest.approx(measured, abs=0.01)


def test_parts_of_a_state_that_differ_widely_get_their_own_scales():
    n = Net()
    memory, x = n.feed("memory", (1, 16)), n.feed("x", (1, 8))
    cell = n.zip("ADD", n.zip("MUL", n.slice(memory, 1, 0, 8), 0.5), n.dense(x, 8, gain=50))
    h = n.map("TANH", n.zip("ADD", n.dense(n.slice(memory, 1, 8, 16), 8), n.dense(x, 8, gain=0.3)))
    n.out(y=n.dense(h, 4), next=n.concat([cell, h]))
    frames = signal(60, 2)
    want, calib = closed_loop(n.build(), frames), {None: {"x": signal(200)}}

    widened = convert(n, *STATE, calib=calib)
    assert sorted(widened.wide_ops) == ["CONCATENATION", "SLICE", "SLICE"]
    assert decibels(want, closed_loop(widened.model, frames)) > 28
    plain = convert(n, *STATE, "--no-rescue", calib=calib, status=1)
    assert plain.wide_ops == [] and "The parts of the state 'next' differ" in plain.text
    assert decibels(want, closed_loop(plain.model, frames)) < 20


def test_the_datas_own_state_is_ignored():
    x = signal(64)
    alone = convert(streaming(), *STATE, calib={None: {"x": x}})
    both = convert(
        streaming(), *STATE, calib={None: {"x": x, "memory": np.ones((64, 1, 16), "f4")}}
    )
    assert both.model == alone.model and "in place of the data's" in both.text


def test_run_calibrate_and_verify_close_the_loop(tmp_path):
    model, data, stats, out = (tmp_path / name for name in ("m.tflite", "x.npy", "s", "o.tflite"))
    model.write_bytes(streaming(signature=True).build())
    np.save(data, frames := signal(64))
    tool("calibrate", model, *STATE, "--calib", data, "-o", stats)
    tool(model, *STATE, "--stats", stats, "--io-type", "int8", "-o", out)
    tool("verify", model, out, *STATE, "--data", data, "--min-sqnr", 22)
    for path, tolerance in ((model, 1e-4), (out, 0)):
        tool("run", path, *STATE, "--data", data, "--threads", 2, "-o", tmp_path / "y.npz")
        want = closed_loop(path.read_bytes(), frames)
        np.testing.assert_allclose(np.load(tmp_path / "y.npz")["y"], want, 0, tolerance)


def test_a_pin_on_one_side_holds_for_both():
    result = convert(streaming(), *STATE, "--io-type", "int8", "--pin", "next=0.25,7")
    assert affine(ends(result.model, None)[0]["memory"]) == (0.25, 7)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--state", "next"), "is not OUTPUT=INPUT"),
        (("--state", "memory=next"), "no output 'memory'; it has 'y' [1, 4], 'next' [1, 16]"),
        (("--state", "y=memory"), "the output 'y' is float32 [1, 4], but the input"),
        ((*STATE, *STATE), "'memory' twice"),
        ((*STATE, "--reset-state"), "conflicts"),
        ((*STATE, "--io-type", "int8", "--pin", "next=1,0", "--pin", "memory=2,0"), "same --pin"),
    ],
)
def test_misuse(flags, words):
    assert words in convert(streaming(), *flags, status=2).text


def test_an_undeclared_pair_gets_a_note():
    n = Net()
    x, memory = n.feed("x", (1, 8)), n.feed("memory", (1, 16))
    h = n.zip("ADD", memory, n.dense(x, 16))
    assert "--state next=memory" in convert(n.out(y=n.dense(h, 8), next=h)).text

    n = Net()
    h = n.zip("ADD", n.feed("left", (1, 8)), n.feed("right", (1, 8)))
    assert "--state" not in convert(n.out(y=h)).text
