"""Loops, branches, variables and signatures, as the real runtime judges them."""

import numpy as np
import pytest

from builder import Spec, parse
from net import RELU, TYPE_NAMES, Net, affine, assert_all_int8, convert, normal
from oracle import quantize
from test_recurrent import lstm


def start():
    n = Net()
    return n, n.dense(n.feed("x", (1, 16)), 16)


def coin(n):
    return n.zip("GREATER", n.feed("coin", (1,)), 0.0)


def read(n, handle, *shape):
    return n.op("READ_VARIABLE", [handle], Spec(shape))


def variable_scales(result):
    return {affine(op[1]) for op in result.operands("READ_VARIABLE", "ASSIGN_VARIABLE")}


@pytest.mark.parametrize("flags", [(), ("--effort", "fast", "--integer-only", "--io-type", "int8")])
def test_a_gru_in_a_loop(flags):
    n = Net()

    def step(turn, h, frames):
        both = n.concat([n.gather(frames, turn), h])
        gate = n.map("LOGISTIC", n.dense(both, 16))
        fresh = n.zip("MUL", n.zip("SUB", 1.0, gate), n.map("TANH", n.dense(both, 16)))
        return [n.zip("ADD", n.zip("MUL", gate, h), fresh), frames]

    h, _ = n.loop(6, [n.floats(np.zeros((1, 16))), n.feed("frames", (6, 1, 8))], step)
    (operands,) = assert_all_int8(n.out(y=n.dense(h, 8)), 27, *flags).operands("WHILE")
    assert affine(operands[1]) == affine(operands[4])


@pytest.mark.parametrize(("mode", "least_db"), [("int8", 21), ("int16x8", 33), ("float16", 50)])
def test_nested_loops_and_branches(mode, least_db):
    n, h = start()

    def inner(turn, s):
        first = n.zip("LESS", turn, np.int32(1))
        return n.branch(first, [s], lambda t: [n.dense(t, 16, RELU)], lambda t: [n.map("TANH", t)])

    (h,) = n.loop(2, [h], lambda _, s: n.loop(2, [n.dense(s, 16)], inner))
    result = convert(n.out(y=h), "--mode", mode)
    assert result.sqnr() > least_db
    assert mode == "float16" or result.computing_in("float32") == []


def test_weights_that_a_loop_carries():
    n, h = start()
    state = [h, h, n.weights(16, 16, deviation=0.25)]
    ends = n.loop(3, state, lambda _, a, b, w: [n.dense(n.zip("MAXIMUM", a, b), 16, w=w)] * 2 + [w])
    assert_all_int8(n.out(y=n.zip("ADD", *ends[:2])), 23)


def test_a_float_counter_still_ends_its_loop():
    n, h = start()
    state = [n.floats(0.0), h]
    test, _ = n.region(state, lambda time, _: [n.zip("LESS", time, 1.0)])
    body, outputs = n.region(
        state, lambda time, s: [n.zip("ADD", time, 2**-10), n.map("TANH", n.dense(s, 16, gain=0.5))]
    )
    time, h = n.op("WHILE", state, outputs, cond_subgraph_index=test, body_subgraph_index=body)
    result = convert(n.out(time=time, y=h), "--no-rescue", calib=4)
    assert "passes its values in float" in result.text and "when a loop ends" in result.text
    assert "FULLY_CONNECTED" not in result.wide_ops
    assert result.sqnr("time", data=n.data(1, 2)) > 100


def test_a_loop_that_sums_small_terms():
    n, h = start()
    zeros = n.floats(np.zeros((1, 16)))
    total, _ = n.loop(50, [zeros, h], lambda _, s, t: [n.zip("ADD", s, n.zip("MUL", t, 0.02)), t])
    assert convert(n.out(y=n.dense(total, 8))).sqnr() > 28


def test_branches_of_unlike_range():
    n, h = start()
    sides = (lambda t: [n.dense(t, 16, gain=3)]), (lambda t: [n.map("TANH", n.dense(t, 16))])
    assert_all_int8(n.out(y=n.branch(coin(n), [h], *sides)[0]), 26)


def test_branches_that_compute_nothing():
    n, h = start()
    (h,) = n.branch(coin(n), [h], lambda _: [n.floats(np.ones((1, 16)))], lambda t: [t])
    assert_all_int8(n.out(y=n.dense(h, 8)), 26)


@pytest.mark.parametrize("flags", [(), ("--keep-float", "^y$")])
def test_two_calls_share_their_branches(flags):
    n, h = start()
    first, outputs = n.region([h], lambda t: [n.dense(t, 16)])
    second, _ = n.region([h], lambda t: [n.dense(t, 16, RELU)])
    taken = coin(n)
    for _ in range(2):
        (h,) = n.op(
            "IF", [taken, h], outputs, then_subgraph_index=first, else_subgraph_index=second
        )
    result = convert(n.out(y=h), *flags)
    assert result.wide_ops == (["IF", "IF"] if flags else []) and result.sqnr() > 26


def test_a_branch_that_the_data_never_enters_stays_in_float():
    n, h = start()
    sides = (lambda t: [n.dense(t, 16, gain=30)]), (lambda t: [n.dense(t, 16)])
    n.out(y=n.branch(coin(n), [h], *sides)[0])
    data = n.data(64, 1)
    result = convert(n, calib={None: data | {"coin": -abs(data["coin"])}})
    assert "never entered subgraph 1" in result.text.partition("warning")[2]
    assert result.wide_ops.count("FULLY_CONNECTED") == 1 and result.sqnr() > 28


def test_the_body_of_a_reduction_is_left_alone():
    n, h = start()
    body, _ = n.region([n.floats(0.0)] * 2, lambda a, b: [n.zip("MAXIMUM", a, b)])
    options = {"window_dimensions": [1, 2], "window_strides": [1, 2], "padding": [0] * 4}
    options |= {"base_dilations": [1, 1], "window_dilations": [1, 1], "body_subgraph_index": body}
    n.out(y=n.op("STABLEHLO_REDUCE_WINDOW", [h, n.floats(-9.0)], Spec((1, 8)), **options))
    result = convert(n)
    assert result.wide_ops == ["STABLEHLO_REDUCE_WINDOW", "MAXIMUM"]
    assert "never entered" not in result.text and result.sqnr(backends=["optimized"]) > 30


def test_a_ring_buffer_has_one_scale():
    n = Net()
    n.initialize(ring=np.zeros((1, 3, 8)))
    ring = n.variable("ring")
    window = n.concat([read(n, ring, 1, 3, 8), n.dense(n.feed("frame", (1, 1, 8)), 8)], 1)
    n.op("ASSIGN_VARIABLE", [ring, n.slice(window, 1, 1, 4)], [])
    assert len(variable_scales(assert_all_int8(n.out(y=n.dense(n.flat(window), 4)), 28))) == 1


@pytest.mark.parametrize("passes_handle", [False, True])
def test_a_variable_in_a_loop(passes_handle):
    n, h = start()
    n.initialize(state=np.zeros((1, 16)))

    def step(_, s, *passed):
        handle = passed[0] if passed else n.variable("state")
        s = n.map("TANH", n.dense(n.concat([s, read(n, handle, 1, 16)]), 16))
        n.op("ASSIGN_VARIABLE", [handle, s], [])
        return [s, *passed]

    n.out(y=n.loop(3, [h, n.variable("state")] if passes_handle else [h], step)[0])
    assert len(variable_scales(assert_all_int8(n, 22))) == 1


def test_a_running_sum_outlives_the_calibration_data():
    n, h = start()
    n.initialize(frames=np.zeros(1))
    handle = n.variable("frames")
    count = n.named(n.zip("ADD", read(n, handle, 1), 1.0), "count")
    n.op("ASSIGN_VARIABLE", [handle, count], [])
    result = convert(n.out(y=h, count=count), calib=16)
    assert "'count' is a running sum" in result.text
    assert result.sqnr("count", data=n.data(64, 2)) > 100


def two_signatures(stateful):
    n = Net()
    w, buffer = n.random.normal(0, 0.2, (12, 32)), None
    for key, size in (("small", 0.2), ("large", 1 if stateful else 10)):
        if key == "large":
            n.subgraph()
        weights = n.floats(w)
        buffer = n.graph.tensors[weights].buffer = buffer or n.graph.tensors[weights].buffer
        y = n.dense(n.feed(f"{key}_x", (1, 32), normal(size)), 12, w=weights)
        if stateful:
            n.initialize(last=np.zeros((1, 12)))
            earlier = read(n, handle := n.variable("last"), 1, 12)
            n.op("ASSIGN_VARIABLE", [handle, y], [])
            y = n.zip("SUB", y, earlier)
        n.out(y=y).signature(key)
    return n


@pytest.mark.parametrize("stateful", [False, True])
def test_signatures_take_their_own_data_and_share_weights(stateful):
    result = convert(two_signatures(stateful))
    assert result.wide_ops == [] and len(result.constants("int8", 12 * 32)) == 1
    assert len(variable_scales(result)) == stateful
    assert min(result.sqnr(signature=key) for key in ("small", "large")) > 22


@pytest.mark.parametrize("stateful", [False, True])
def test_a_signature_without_data_stays_in_float(stateful):
    n = two_signatures(stateful)
    result = convert(n, calib={"small": n.data(64, 1, "small")})
    assert "--calib large=PATH" in result.text
    assert result.sqnr(signature="large") > 100 and result.sqnr(signature="small") > 28


def test_a_fused_lstm_becomes_the_integer_one():
    graph = parse(quantize(lstm("float"), flags=["--integer-only"])).subgraphs[0]
    node = max(graph.operators, key=lambda op: len(op.inputs))
    types = [TYPE_NAMES[graph.tensors[node.inputs[i]].type] for i in (0, 2, 18, 19)]
    assert types == ["int8", "int8", "int8", "int16"] and len(node.intermediates) == 5
