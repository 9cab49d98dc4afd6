"""--max-arena: reordered, planned and banded models against the plain ones, in Micro's interpreter.

TFLQ_RANDOM_GRAPHS sets how many random graphs are tried.
"""

import json
import os
import re

import numpy as np
import pytest

from builder import Spec, op_names, parse
from net import RELU, RELU6, Net, convert, normal, stored_inputs
from oracle import RuntimeFailure, assert_exact, run_real, tool
from random_graphs import RandomGraph
from test_kinds_loops import layer

MICRO = ["--target", "micro", "--effort", "fast", "--no-rescue"]
INT8 = [*MICRO, "--io-type", "int8"]
FORMS = [
    INT8,
    MICRO,
    [*INT8, "--no-graph-rewrites"],
    [*MICRO, "--mode", "int16x8", "--io-type", "int16"],
    [*MICRO, "--io-type", "uint8"],
    [*INT8, "--keep-float", "^y$|[02468]$"],
]
GRAPHS = int(os.environ.get("TFLQ_RANDOM_GRAPHS", "40"))


class RandomCnn(Net):
    """Windows of all sizes, strides and paddings, with branches, on an image or a signal."""

    pick = RandomGraph.pick

    def __init__(self, seed):
        super().__init__(seed)
        extents = self.pick((48, 40), (61, 23), (37, 50), (1, 1500), (900, 1))
        x = self.window(self.feed("x", (1, *extents, self.pick(1, 3, 4))), self.pick(16, 21))
        self.made = [x]
        kinds = [getattr(self, name) for name in vars(RandomCnn) if name.startswith("step_")]
        for _ in range(self.pick(2, 4, 6)):
            self.made.append(self.pick(*kinds)(self.made[-1]))
        self.out(y=self.window(self.made[-1], 3, strides=(2, 3)))

    def window(self, x, channels, strides=(1, 1, 1, 2), name="CONV_2D", same=False):
        """Each axis draws its own size, stride and dilation."""
        _, *extents, depth = self.shape(x)
        valid, shape, sizes, options = not same and self.pick(0, 0, 1), [], [], {}
        for axis, extent in zip("hw", extents, strict=True):
            roomy = extent > 12
            size, stride = (self.pick(1, 2, 3, 3, 5), self.pick(*strides)) if roomy else (1, 1)
            gap = self.pick(1, 1, 2) if stride == 1 and "CONV" in name else 1
            shape.append(-(-(extent - valid * (size - 1) * gap) // stride))
            sizes.append(size)
            options[f"stride_{axis}"] = stride
            if "CONV" in name:
                options[f"dilation_{axis}_factor"] = gap
        if "POOL" in name:
            operands = [x]
            options |= {"filter_height": sizes[0], "filter_width": sizes[1]}
        else:
            fan = np.prod(sizes) * (depth if name == "CONV_2D" else 1)
            filters = (channels, *sizes, depth) if name == "CONV_2D" else (1, *sizes, depth)
            operands = [x, self.weights(*filters, deviation=fan**-0.5), self.weights(channels)]
            options |= {"fused_activation_function": self.pick(0, RELU6)}
            options |= {} if name == "CONV_2D" else {"depth_multiplier": 1}
        return self.op(
            name, operands, Spec((1, *shape, channels)), 2, padding=int(valid), **options
        )

    def step_conv(self, x):
        return self.window(x, self.pick(8, 13, 24))

    def step_by_channel(self, x):
        name = self.pick("DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D")
        return self.window(x, self.shape(x)[3], name=name)

    def step_residual(self, x):
        wide = self.window(x, 24, (1,), same=True)
        back = self.window(wide, self.shape(x)[3], (1,), same=True)
        return self.zip(self.pick("ADD", "SUB", "MUL"), *self.pick(list, reversed)([x, back]))

    def step_branches(self, x):
        """The wide halves come first, which is the order that takes the most memory."""
        wide = [self.window(x, 16, (1,), same=True) for _ in range(3)]
        return self.concat([self.window(half, 4, (1,), same=True) for half in wide])

    def step_pad(self, x):
        amounts = np.array([[0, 0], *self.random.integers(0, 3, (2, 2)), [0, self.pick(0, 2)]])
        return self.op("PAD", [x, amounts.tolist()], Spec(self.shape(x) + amounts.sum(1)))

    def step_elementwise(self, x):
        shape = [self.pick(1, extent) for extent in self.shape(x)]
        x = self.zip(
            self.pick("ADD", "MUL", "MAXIMUM"), x, self.weights(*shape[self.pick(0, 1, 3) :])
        )
        return self.map(self.pick("RELU", "TANH", "LOGISTIC"), x)

    def step_excite(self, x):
        return self.zip("MUL", x, self.map("LOGISTIC", self.reduce("MEAN", x, [1, 2])))

    def step_dense(self, x):
        _, height, width, depth = self.shape(x)
        rows = self.dense(self.reshape(x, 1, height, width, depth), 12, RELU)
        return self.reshape(
            self.softmax(self.reshape(rows, height, width, 12)), 1, height, width, 12
        )

    def step_skip(self, x):
        alike = [t for t in self.made if self.shape(t)[:3] == self.shape(x)[:3]]
        return self.concat([x, self.pick(*alike)], self.pick(3, 3, 1) if alike == [x] else 3)


def limited(net, tmp_path, limit, flags, status):
    report = tmp_path / "report.json"
    result = convert(net, *flags, "--max-arena", limit, "--json", report, calib=4, status=status)
    return result, json.loads(report.read_text())


def assert_same(plain, result, report):
    """In an arena of the reported size, and over several calls, since each reuses the memory."""
    data = stored_inputs(plain.model, plain.net.data(3, 2))
    want = run_real(plain.model, data, "micro")
    got = run_real(
        result.model, data, "micro", arena_bytes=report["target"]["reference_arena_bytes"]
    )
    for name, values in want.items():
        np.testing.assert_array_equal(got[name], values)


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_cnn(seed, tmp_path):
    net, flags = RandomCnn(seed), FORMS[seed % len(FORMS)]
    plain = convert(net, *flags, calib=4)
    least, report = limited(net, tmp_path, 0, flags, status=1)
    assert_same(plain, least, report)
    arena = report["conversion"]["arena"]
    assert f"The least arena is {arena['bytes']} bytes" in least.text
    assert arena["bytes"] == report["target"]["arena_bytes"] <= arena["plain_bytes"]
    for limit in (arena["bytes"], (arena["bytes"] + arena["plain_bytes"]) // 2):
        result, report = limited(net, tmp_path, limit, flags, status=0)
        assert_same(plain, result, report)
        assert report["target"]["arena_bytes"] <= limit


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graph_of_any_operators(seed, tmp_path):
    """The first of a few graphs that Micro has all operators for."""
    for net in (RandomGraph(100 * seed + attempt) for attempt in range(20)):
        if (plain := convert(net, *MICRO, calib=4, status=None)).model:
            break
    assert_same(plain, *limited(net, tmp_path, 0, MICRO, status=1))


def mobile_net():
    n = Net()
    h = n.conv(n.feed("x", (1, 96, 96, 3)), 8, 3, RELU6, stride=2)
    for channels in (8, 16):
        h = n.conv(n.conv(n.conv(h, 48, 1, RELU6), None, 3, RELU6, stride=2), channels, 1)
    return n.out(y=n.dense(n.flat(n.reduce("MEAN", h, [1, 2])), 10))


def multiply_adds(model):
    graph = parse(model).subgraphs[0]
    return sum(
        int(
            np.prod(graph.tensors[op.outputs[0]].shape[:-1])
            * np.prod(graph.tensors[op.inputs[1]].shape)
        )
        for name, op in zip(op_names(model), graph.operators, strict=True)
        if name in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
    )


def test_bands_go_as_far_as_the_limit_asks_and_their_cost_is_told(tmp_path):
    net = mobile_net()
    plain = convert(net, *INT8, calib=4)
    assert limited(net, tmp_path, "200K", INT8, status=0)[0].model == plain.model
    with pytest.raises(RuntimeFailure):
        run_real(plain.model, backend="micro", arena_bytes=128 << 10)
    counts = []
    for kib in (128, 96, 72):
        result, report = limited(net, tmp_path, f"{kib}K", INT8, status=0)
        assert_same(plain, result, report)
        assert_exact(result.model, backend="micro")
        run_real(result.model, backend="micro", arena_bytes=kib << 10)
        added = multiply_adds(result.model) - multiply_adds(plain.model)
        assert report["conversion"]["arena"]["added_multiply_adds"] == added
        assert added < 0.05 * multiply_adds(plain.model)
        assert (f"{added} more multiply-adds" if added > 0 else "no multiply-adds") in " ".join(
            result.text.split()
        )
        counts.append(len(result.ops))
    assert len(plain.ops) < counts[0] < counts[2]


def test_another_order_alone(tmp_path):
    n = Net()
    x = n.feed("x", (1, 16, 16, 4))
    wide = [n.conv(x, 64, 1) for _ in range(4)]
    n.out(y=n.concat([n.conv(half, 2, 1) for half in wide]))
    plain = convert(n, *INT8, calib=4)
    result, report = limited(n, tmp_path, "32K", INT8, status=0)
    assert_same(plain, result, report)
    assert result.ops == plain.ops and not parse(result.model).metadata
    with pytest.raises(RuntimeFailure):
        run_real(plain.model, backend="micro", arena_bytes=64 << 10)


def test_a_memory_plan_alone(tmp_path):
    n = Net()
    h = n.map("TANH", n.zip("ADD", n.feed("x", (1, 40000)), n.weights(40000)))
    n.out(y=n.reshape(h, 200, 200))
    plain = convert(n, *INT8, calib=4)
    result, report = limited(n, tmp_path, "44K", INT8, status=0)
    assert_same(plain, result, report)
    assert result.ops == plain.ops
    assert [entry.name for entry in parse(result.model).metadata] == [b"OfflineMemoryAllocation"]


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_a_plan_covers_loops(cell, tmp_path):
    net = layer(cell, steps=1000)
    result, report = limited(net, tmp_path, 0, INT8, status=1)
    assert_same(convert(net, *INT8, calib=4), result, report)
    arena = report["conversion"]["arena"]
    assert "WHILE" in result.ops and arena["bytes"] < 0.8 * arena["plain_bytes"]


def test_layers_are_measured_whole(tmp_path):
    flags = [*INT8, "--layers"]
    whole, banded = (limited(mobile_net(), tmp_path, size, flags, 0)[1] for size in ("1M", "72K"))
    assert len(whole["layers"]) > 8 and banded["layers"] == whole["layers"]


def test_the_limit_binds_widening(tmp_path):
    """Only a wide front saves the small channels, and it does not fit."""
    n = Net()
    gains = np.array([1000, 1, 1, 1], "f4")
    x = n.feed("x", (1, 8000, 4), lambda random, shape: normal()(random, shape) * gains)
    n.out(
        y=n.dense(
            n.flat(n.map("TANH", n.zip("MUL", n.transpose(x, 0, 2, 1), 1 / gains[:, None]))), 4
        )
    )
    flags = ["--target", "micro", "--io-type", "int16"]
    free = convert(n, *flags, calib=16)
    assert free.wide_ops
    bound, report = limited(n, tmp_path, "100K", flags, status=None)
    assert "--max-arena" in bound.text and report["target"]["arena_bytes"] <= 100 << 10
    assert "TRANSPOSE" in free.wide_ops and "TRANSPOSE" not in bound.wide_ops
    run_real(bound.model, backend="micro", arena_bytes=100 << 10)


def test_an_integer_model_is_rearranged_as_it_is(tmp_path):
    plain = convert(mobile_net(), *INT8, calib=4)
    source, out = tmp_path / "int8.tflite", tmp_path / "out.tflite"
    source.write_bytes(plain.model)
    tool(source, "--target", "micro", "--max-arena", "72K", "-o", out)
    got = run_real(out.read_bytes(), backend="micro", arena_bytes=72 << 10)
    np.testing.assert_array_equal(got["y"], run_real(plain.model, backend="micro")["y"])


def test_verify_holds_a_file_to_the_limit_and_other_targets_refuse_it(tmp_path):
    net = mobile_net()
    files = [tmp_path / name for name in ("float.tflite", "plain.tflite", "banded.tflite")]
    results = [convert(net, *INT8, *more, calib=4) for more in ([], ["--max-arena", "72K"])]
    for file, content in zip(files, [net.build(), *(r.model for r in results)], strict=True):
        file.write_bytes(content)
    np.savez(tmp_path / "x.npz", **net.data(2, 0))
    flags = ["--data", tmp_path / "x.npz", "--target", "micro", "--max-arena", "72K"]
    tool("verify", files[0], files[2], *flags)
    done = tool("verify", files[0], files[1], *flags, status=1)
    assert re.search(r"FAILED --max-arena: the arena needs \d+ bytes", done.stdout + done.stderr)
    for target in ("litert", "ethos-u"):
        assert (
            "--target micro" in convert(net, "--target", target, "--max-arena", "1M", status=2).text
        )
