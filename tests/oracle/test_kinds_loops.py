"""Recurrent layers as Keras exports them: loops over tensor lists, and their unrolling.

The graphs have the shapes that TensorFlow 2.22 writes. The truth is NumPy's.
"""

import numpy as np
import pytest

from builder import Spec, parse
from net import Net, convert, decibels
from oracle import RESOLVERS, run_real, tool

STEPS, DEPTH, UNITS = 12, 5, 8
GATES = {"rnn": 1, "gru": 3, "lstm": 4}
LIST = Spec((), "variant")
ZERO = np.int32(0)


def weights_of(cell):
    random, width = np.random.default_rng(3), GATES[cell] * UNITS
    shapes = (width, DEPTH), (width, UNITS), (width,)
    return [random.normal(0, 0.3, shape).astype("f4") for shape in shapes]


def advance(cell, fed, kept, h, c, add, mul, sigmoid, tanh):
    """One step from the gates' two halves, in NumPy or in a graph."""
    if cell == "rnn":
        return tanh(add(fed[0], kept[0])), c
    first, second = (sigmoid(add(fed[i], kept[i])) for i in (0, 1))
    if cell == "gru":
        fresh = tanh(add(fed[2], mul(second, kept[2])))
        return add(fresh, mul(first, add(h, mul(fresh, -1.0)))), c
    c = add(mul(second, c), mul(first, tanh(add(fed[2], kept[2]))))
    return mul(sigmoid(add(fed[3], kept[3])), tanh(c)), c


def in_numpy(cell, x, masked=False):
    """All outputs, as [batch, step, unit]."""
    w, u, bias = weights_of(cell)
    h = c = np.zeros((len(x), UNITS))
    rows = []
    for frame in x.swapaxes(0, 1):
        halves = (np.split(v, GATES[cell], 1) for v in (frame @ w.T + bias, h @ u.T))
        functions = np.add, np.multiply, lambda v: 1 / (1 + np.exp(-v)), np.tanh
        fresh = advance(cell, *halves, h, c, *functions)
        present = frame.any(1, keepdims=True) | (not masked)
        h, c = (np.where(present, new, old) for new, old in zip(fresh, (h, c), strict=True))
        rows.append(h)
    return np.stack(rows, 1)


def extent(n, tensor, axis):
    shape = n.op("SHAPE", [tensor], Spec((len(n.shape(tensor)),), "int32"), out_type=2)
    return n.op("GATHER", [shape, np.int32(axis)], Spec((), "int32"))


def store_by_slices(n, rows, turn, row):
    """What TensorFlow makes of TensorListSetItem where all shapes are fixed."""

    def vector(first, rest):
        head = n.op("RESHAPE", [first, [1]], Spec((1,), "int32"))
        return n.op("CONCATENATION", [head, rest], Spec((3,), "int32"))

    before = n.op("SLICE", [rows, [0, 0, 0], vector(turn, [-1, -1])], Spec((-1, -1, -1)))
    start = vector(n.zip("ADD", turn, np.int32(1)), [0, 0])
    after = n.op("SLICE", [rows, start, [-1, -1, -1]], Spec((-1, 1, UNITS)))
    return n.op("CONCATENATION", [before, n.reshape(row, 1, 1, UNITS), after], n.like(rows))


def recurrent(
    n, x, cell, *, sequences=True, masked=False, lists="Flex", read_list=False, by_step=False
):
    """`lists` is the prefix of the list operators, or None for slices."""
    batch, steps, _ = n.shape(x)
    frames, state, element = n.transpose(x, 1, 0, 2), Spec((batch, UNITS)), [batch, UNITS]
    count = extent(n, x, 1) if steps < 0 else n.operand(np.int32(steps))
    size = n.op("PACK", [extent(n, x, 0), np.int32(UNITS)], Spec((2,), "int32"), values_count=2)
    zeros = n.op("FILL", [size, np.float32(0)], state)
    if lists is None:
        rows = n.floats(np.zeros((steps, 1, UNITS)))
    else:
        rows = n.op(
            lists + "TensorListReserve", [element, count if sequences else np.int32(1)], LIST
        )
    if read_list:
        frames = n.op(lists + "TensorListFromTensor", [frames, [batch, DEPTH]], LIST)
        count = n.op(lists + "TensorListLength", [frames], Spec((), "int32"))

    def body(turn, count, rows, h, c, frames):
        w, u, bias = weights_of(cell)
        if read_list:
            operands = [frames, turn, [batch, DEPTH]]
            frame = n.op(lists + "TensorListGetItem", operands, Spec((batch, DEPTH)))
        else:
            frame = n.op("GATHER", [frames, turn], Spec((batch, DEPTH)))
        gates = GATES[cell]
        halves = [
            n.op("SPLIT", [np.int32(1), half], [state] * gates, num_splits=gates)
            for half in (n.dense(frame, len(w), w=w, bias=bias), n.dense(h, len(u), w=u, bias=None))
        ]
        binary = (lambda a, b, op=op: n.zip(op, a, b) for op in ("ADD", "MUL"))
        unary = (lambda a, op=op: n.map(op, a) for op in ("LOGISTIC", "TANH"))
        fresh = advance(cell, *halves, h, c, *binary, *unary)
        if masked:
            nonzero = n.zip("NOT_EQUAL", frame, 0.0)
            present = n.reduce("REDUCE_ANY", nonzero, [1])
            pairs = zip(fresh, (h, c), strict=True)
            fresh = [n.op("SELECT_V2", [present, new, old], state) for new, old in pairs]
        if lists is None:
            rows = store_by_slices(n, rows, turn, fresh[0])
        else:
            place = turn if sequences else ZERO
            rows = n.op(lists + "TensorListSetItem", [rows, place, fresh[0]], LIST)
        return [n.zip("ADD", turn, np.int32(1)), count, rows, *fresh, frames]

    carried = [n.operand(ZERO), count, rows, zeros, zeros, frames]
    test, _ = n.region(carried, lambda turn, count, *_: [n.zip("LESS", turn, count)])
    step, outputs = n.region(carried, body)
    rows = n.op("WHILE", carried, outputs, cond_subgraph_index=test, body_subgraph_index=step)[2]
    if lists is not None:
        stacked = Spec((steps if sequences else 1, batch, UNITS))
        rows = n.op(lists + "TensorListStack", [rows, element], stacked)
    return rows if by_step else n.transpose(rows, 1, 0, 2)


def layer(cell, batch=-1, steps=STEPS, **form):
    n = Net()
    return n.out(y=recurrent(n, n.feed("x", (batch, steps, DEPTH)), cell, **form))


def samples(count, batch, steps=STEPS, seed=0):
    """Each row ends in some frames of zeros, which a mask skips."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, batch, steps, DEPTH)).astype("f4")
    return x * (
        np.arange(steps)[:, None] < random.integers(steps - 3, steps + 1, (count, batch, 1, 1))
    )


def assert_follows(net, truth, shapes=((1, STEPS), (3, STEPS))):
    """Kept in float, the stock runtime gives NumPy's values. In int8 it comes near them."""
    for flags, least_db in ((("--keep-float", "*"), 100), ((), 22)):
        result = convert(net, *flags, calib={None: {"x": samples(48, 1)}})
        assert not any("TensorList" in name for name in result.ops)
        assert flags or result.wide_ops == [], result.text
        for shape in shapes:
            x = samples(4, *shape, seed=1)
            want = np.stack([truth(batch) for batch in x])
            for backend in RESOLVERS:
                got = result.run({"x": x}, backend)["y"]
                assert got.shape == want.shape and decibels(want, got) > least_db, (shape, backend)


@pytest.mark.parametrize("cell", GATES)
@pytest.mark.parametrize("sequences", [False, True])
def test_a_layer_with_an_open_batch(cell, sequences):
    kept = slice(None) if sequences else slice(-1, None)
    assert_follows(layer(cell, sequences=sequences), lambda x: in_numpy(cell, x)[:, kept])


@pytest.mark.parametrize("read_list", [False, True])
def test_any_number_of_steps(read_list):
    net = layer("gru", steps=-1, read_list=read_list)
    assert_follows(net, lambda x: in_numpy("gru", x), [(1, STEPS), (2, 5), (1, 20)])


def test_a_masked_bidirectional_layer():
    n = Net()
    x = n.feed("x", (-1, STEPS, DEPTH))

    def reverse(tensor):
        return n.op("REVERSE_V2", [tensor, [1]], n.like(tensor))

    forth, back = (recurrent(n, source, "lstm", masked=True) for source in (x, reverse(x)))

    def truth(x):
        backward = in_numpy("lstm", x[:, ::-1], masked=True)[:, ::-1]
        return np.concatenate([in_numpy("lstm", x, masked=True), backward], -1)

    assert_follows(n.out(y=n.concat([forth, reverse(back)])), truth)


def test_the_runtimes_own_list_operators_with_a_fixed_batch():
    assert_follows(layer("rnn", 1, lists=""), lambda x: in_numpy("rnn", x), [(1, STEPS)])


def test_the_other_commands_take_tensor_lists(tmp_path):
    model, data, stats, out = (tmp_path / name for name in ("m.tflite", "x.npy", "s", "o.tflite"))
    model.write_bytes(layer("lstm").build())
    np.save(data, x := samples(16, 1))
    assert "no kernel" not in tool("inspect", model).stdout
    tool("run", model, "--data", data, "-o", tmp_path / "y.npz")
    assert (
        decibels([in_numpy("lstm", batch) for batch in x], np.load(tmp_path / "y.npz")["y"]) > 100
    )
    tool("calibrate", model, "--calib", data, "-o", stats)
    for target in ("litert", "micro"):
        assert "left out" not in tool(model, "--stats", stats, "--target", target, "-o", out).stdout
        tool("verify", model, out, "--data", data, "--min-sqnr", 22)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("PushBack", None, "no kernel for FlexTensorListPushBack"),
        ("SetItem", b"\n\x1dresize_if_index_out_of_bounds\x12\x02\x28\x01", "its list grows"),
    ],
)
def test_a_list_that_grows_is_refused(name, options, words):
    n = Net()
    x = n.feed("x", (1, 4))
    rows = n.op("FlexTensorListReserve", [[1, 4], ZERO], LIST)
    operands = [rows, ZERO, x] if options else [rows, x]
    rows = n.op("FlexTensorList" + name, operands, LIST, custom_options=options)
    n.out(y=n.op("FlexTensorListStack", [rows, [1, 4]], Spec((1, 1, 4))))
    assert words in convert(n, status=3).text


FIXED_FORMS = [
    ("lstm", {}),
    ("gru", {"sequences": False}),
    ("rnn", {"read_list": True}),
    ("lstm", {"batch": 1, "lists": None}),
]


@pytest.mark.parametrize(("cell", "form"), FIXED_FORMS)
@pytest.mark.parametrize("target", ["ethos-u", "micro --unroll --integer-only --io-type int8"])
def test_fixed_loops_are_unrolled(cell, form, target):
    result = convert(layer(cell, **form), "--target", *target.split())
    assert len(parse(result.model).subgraphs) == 1
    assert not {"SLICE", "DYNAMIC_UPDATE_SLICE", "CONCATENATION", "GATHER"} & set(result.ops)
    assert result.ops.count("STRIDED_SLICE") == STEPS
    assert len(result.constants("int8", GATES[cell] * UNITS * DEPTH)) == 1
    x = samples(8, 1, seed=1)
    got = result.run({"x": x}, "micro")["y"]
    want = np.stack([in_numpy(cell, batch) for batch in x])[:, :, -got.shape[2] :]
    assert decibels(want, got) > 22


def test_stacked_layers_pass_their_rows_on_directly():
    n = Net()
    frames = recurrent(n, n.feed("x", (-1, STEPS, DEPTH)), "gru", by_step=True)
    (total, _) = n.loop(
        STEPS,
        [n.floats(np.zeros((1, UNITS))), frames],
        lambda turn, total, frames: [n.zip("ADD", total, n.gather(frames, turn)), frames],
    )
    result = convert(n.out(y=total), "--target", "ethos-u")
    assert not {"WHILE", "GATHER", "PACK"} & set(result.ops) and "falls back" not in result.text
    x = samples(8, 1, seed=1)
    want = np.stack([in_numpy("gru", batch).sum(1) for batch in x])
    assert decibels(want, result.run({"x": x}, "micro")["y"]) > 22


def test_short_loops_are_unrolled_and_flags_reach_every_turn():
    n = Net()
    h = n.feed("x", (1, 16))

    def outer(_, h):
        return n.loop(2, [n.dense(h, 16)], lambda _, h: [n.map("TANH", h)])

    n.out(y=n.loop(2, [h], outer)[0])
    result = convert(n, "--target", "micro", "--keep-float", "TANH")
    assert result.computing_in("float32") == ["TANH"] * 4 and "WHILE" not in result.ops
    assert result.sqnr(backends=["micro"]) > 25


def test_a_loop_whose_length_is_an_input_or_huge_stays():
    for turns in (None, 20000):
        n = Net()
        x = n.feed("x", (1, 4))
        count = n.feed("n", (), lambda r, s: r.integers(1, 4, s), "int32")
        carried = [n.operand(ZERO), count if turns is None else n.operand(np.int32(turns)), x]
        test, _ = n.region(carried, lambda turn, count, _, n=n: [n.zip("LESS", turn, count)])
        step, outputs = n.region(
            carried,
            lambda i, count, h, n=n: [n.zip("ADD", i, np.int32(1)), count, n.map("TANH", h)],
        )
        h = n.op("WHILE", carried, outputs, cond_subgraph_index=test, body_subgraph_index=step)[2]
        flags = ["--target", "micro", "--effort", "fast", "--no-rescue"]
        result = convert(n.out(y=h), *flags, calib=2, status=None if turns else 0)
        assert "WHILE" in result.ops
        assert run_real(result.model, n.data(1, 0), "reference")["y"].shape == (1, 1, 4)
