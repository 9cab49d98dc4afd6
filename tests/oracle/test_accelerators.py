"""The targets gpu, qualcomm and npu, and their tables, against the real toolchains.

scripts/test provides the GPU, and scripts/test-accelerators the vendors' compilers too.
"""

import json
import os
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import accelerator_probes
from builder import Spec, parse
from net import RELU6, Net, convert, decibels, integers, normal
from operator_catalog import LAYERS, OTHERS, side_by_side
from oracle import RuntimeFailure, run_real
from random_graphs import RandomGraph
from random_sequences import RandomSequenceGraph
from small_transformers import Layout, Transformer, lone_attention
from test_delegation import assert_table_and_reader_agree
from toolchains import on_ethos_u, on_gpu, on_hexagon, on_rockchip


def needs(variable):
    return pytest.mark.skipif(variable not in os.environ, reason=f"needs {variable}")


GPU, QUALCOMM, ROCKCHIP = map(needs, ["TFLQ_TEST_GPU", "QUALCOMM_PYTHON", "ROCKCHIP_PYTHON"])
FAST = ["--effort", "fast", "--no-rescue"]


def convert_for(target, net, tmp_path, *flags, **more):
    """The result, and the types of the operators that it is said to leave on the CPU."""
    result = convert(net, "--target", target, "--json", tmp_path / "r.json", *flags, **more)
    fallbacks = json.loads((tmp_path / "r.json").read_text())["target"]["cpu_fallbacks"]
    return result, sorted(op["type"] for op in fallbacks)


def one(step):
    n = Net()
    return n.out(y=step(n))


def gpu_against_cpu(result):
    """The GPU's placement, and the least SQNR of its outputs against the same file's on the CPU."""
    data = result.net.data(2, 2)
    placed, want = on_gpu(result.model, data), run_real(result.model, data, "optimized")
    return placed, min(np.nan_to_num(decibels(want[k], placed.outputs[k]), nan=-99) for k in want)


@pytest.mark.parametrize(
    "toolchain",
    [
        pytest.param("gpu", marks=GPU),
        pytest.param("qualcomm", marks=QUALCOMM),
        pytest.param("rockchip", marks=ROCKCHIP),
    ],
)
def test_each_table_and_its_reader_agree_with_the_toolchain(toolchain, tmp_path):
    table = partial(accelerator_probes.table, toolchain)
    is_taken = partial(accelerator_probes.is_taken, toolchain)
    assert_table_and_reader_agree(toolchain, table, is_taken, tmp_path)


def flattening(n, shape, count):
    weights = n.weights(32, int(np.prod(shape)) // count, deviation=0.1)
    return n.op("FULLY_CONNECTED", [n.feed("x", shape), weights, None], Spec((count, 32)))


def rows(n, name, *shape):
    return n.reshape(n.dense(n.feed(name, (1, 16)), int(np.prod(shape))), *shape)


def looked_up(n):
    ids = n.feed("ids", (16,), integers(0, 300), "int32")
    return n.op("EMBEDDING_LOOKUP", [ids, n.weights(300, 32)], Spec((16, 32)))


def squared(n, x):
    return n.zip("MUL", x, x)


def large_sums(n):
    wide = n.dense(n.feed("x", (1, 64), normal(100)), 64, gain=1000)
    return n.dense(n.zip("ADD", n.map("RELU", wide), n.dense(wide, 64)), 8, gain=1e-4)


GPU_FAULTS = {
    "ignored stride": lambda n: n.conv(n.feed("x", (1, 15, 16, 16)), 32, 1, stride=2),
    "unflattened rows": lambda n: flattening(n, (1, 8, 64), 8),
    "unflattened image": lambda n: flattening(n, (1, 4, 4, 16), 1),
    "operands of two ranks": lambda n: n.zip("ADD", n.feed("x", (8, 64)), n.feed("z", (1, 8, 64))),
    "constant with a batch": lambda n: n.zip("MUL", n.feed("x", (3, 6, 8)), n.weights(3, 6, 1)),
    "product with itself": lambda n: n.matmul(x := n.feed("x", (1, 8, 16, 32)), x, adj_y=True),
    "shared matrix": lambda n: n.matmul(rows(n, "x", 3, 6, 8), rows(n, "z", 8, 4)),
    "empty lookup": looked_up,
    "large squares": lambda n: n.dense(
        squared(n, n.feed("x", (1, 64), normal(150))), 32, gain=1e-4
    ),
    "large sums": large_sums,
}


@GPU
@pytest.mark.parametrize("fault", GPU_FAULTS)
def test_the_gpu_has_each_fault_and_neither_target_meets_it(fault):
    net = one(GPU_FAULTS[fault])
    plain = convert(net, *FAST, "--no-graph-rewrites", calib=16)
    try:
        assert gpu_against_cpu(plain)[1] < 15
    except RuntimeFailure:
        assert fault == "product with itself"
    for flags in [[], ["--target", "gpu"], ["--target", "gpu", "--no-graph-rewrites"]]:
        placed, agreement = gpu_against_cpu(convert(net, *FAST, *flags, calib=16))
        assert agreement > 28 and not (flags and placed.on_cpu)


@pytest.mark.parametrize("fault", GPU_FAULTS)
def test_the_repairs_for_the_gpu_change_nothing_on_a_cpu(fault):
    net = one(GPU_FAULTS[fault])
    plain, repaired = (
        convert(net, *FAST, "--no-graph-rewrites", "--target", target, calib=16)
        for target in ["litert", "gpu"]
    )
    data = net.data(4, 2)
    assert plain.ops != repaired.ops or plain.model != repaired.model
    np.testing.assert_array_equal(
        plain.run(data, "reference")["y"], repaired.run(data, "reference")["y"]
    )


@GPU
@pytest.mark.parametrize("fault", ["ignored stride", "unflattened rows"])
def test_dynamic_layers_are_repaired_too(fault):
    recipe = ["--recipe", "dynamic_wi8_afp32"]
    result = convert(one(GPU_FAULTS[fault]), *recipe, calib=0)
    assert result.constants("int8", 32 * 16) or result.constants("int8", 32 * 64)
    assert gpu_against_cpu(result)[1] > 35


@GPU
def test_a_weight_only_layer_among_integers_becomes_a_convolution(tmp_path):
    n = Net()
    n.out(y=n.dense(n.named(n.dense(n.feed("x", (6, 64)), 64, act=1), "wide"), 32))
    weights = {"weight_tensor_config": {"num_bits": 8, "granularity": "CHANNELWISE"}}
    static = {"activation_tensor_config": {"num_bits": 8, "symmetric": False}}
    configs = {
        ".*": weights | static | {"compute_precision": "INTEGER"},
        "wide": weights | {"compute_precision": "FLOAT", "explicit_dequantize": True},
    }
    rule = {"operation": "FULLY_CONNECTED", "algorithm_key": "min_max_uniform_quantize"}
    rules = [rule | {"regex": regex, "op_config": config} for regex, config in configs.items()]
    (recipe := tmp_path / "recipe.json").write_text(json.dumps(rules))
    plain = convert(n, *FAST, "--recipe", recipe, "--no-graph-rewrites")
    result = convert(n, *FAST, "--recipe", recipe)
    assert "CONV_2D" in result.ops and result.sqnr() > plain.sqnr() - 0.1
    assert gpu_against_cpu(result)[1] > 30


def test_an_overflow_that_cannot_be_undone_is_named():
    net = one(lambda n: squared(n, n.feed("x", (1, 64), normal(150))))
    assert "warning: 'y_int8' passes 65504" in convert(net, *FAST, "--target", "gpu").text


def test_the_default_says_whom_it_is_for():
    net = one(lambda n: n.dense(n.feed("x", (1, 256)), 128))
    assert "spelled for CPUs" in convert(net, *FAST).text
    text = convert(net, "--mode", "weight-only", "--verbose", calib=0).text
    assert "GPU computes weight-only dense layers wrongly" in text


@pytest.mark.parametrize(
    ("target", "flags", "words"),
    [
        ("gpu", "--mode weight-only", "use --mode dynamic"),
        ("gpu", "--mode int16x8", "no int16 layers"),
        ("qualcomm", "--mode dynamic", "use --mode int8 or float16"),
        ("npu", "--mode float16", "use --mode int8"),
        ("npu", "--auto-precision --min-sqnr 30", "which --target npu rules out"),
    ],
)
def test_what_a_target_lacks_is_refused_with_the_way_out(target, flags, words):
    net = one(lambda n: n.dense(n.feed("x", (1, 16)), 8))
    assert words in convert(net, "--target", target, *flags.split(), status=2).text


CATALOG = {name: step for name, step in (LAYERS | OTHERS).items() if "LSTM" not in name}


@pytest.mark.parametrize(
    ("target", "flags"),
    [
        *(
            pytest.param("gpu", flags, marks=GPU)
            for flags in ["", "--mode dynamic", "--mode float16", "--weight-bits 4"]
        ),
        *(
            pytest.param("qualcomm", flags, marks=QUALCOMM)
            for flags in [
                "",
                "--integer-only",
                "--mode int16x8",
                "--mode float16",
                "--weight-bits 4",
            ]
        ),
    ],
)
def test_the_operators_on_the_cpu_are_the_named_ones(target, flags, tmp_path):
    floats = ("SIN", "FLOOR", "POW") if "integer" in flags else ()
    names = [name for name in CATALOG if name not in floats and name != "TILE"]
    for first in range(0, len(names), 8):
        net = side_by_side({name: CATALOG[name] for name in names[first : first + 8]})
        result, named = convert_for(
            target, net, tmp_path, *FAST, *flags.split(), calib=4, status=None
        )
        if target == "gpu":
            # It also names the conversions of what it leaves out.
            left = set(on_gpu(result.model).on_cpu)
            assert left - ({"QUANTIZE", "DEQUANTIZE"} if named else set()) == set(named), names[
                first
            ]
        else:
            assert on_hexagon(result.model).on_cpu == named, names[first]


def with_axes_and_parts(n):
    x = n.op("EXPAND_DIMS", [n.feed("x", (1, 8, 32)), [1]], Spec((1, 1, 8, 32)))
    parts = [Spec((1, 1, 8, 8)), Spec((1, 1, 8, 24))]
    a, b = n.op("SPLIT_V", [x, [8, 24], np.int32(3)], parts, num_splits=2)
    joined = n.map("RELU_0_TO_1", n.concat([n.dense(b, 8), a]))
    limits = [[0, 0, -1, 0], [1, 1, 0, 16], [1, 1, 1, 1]]
    last = n.op("STRIDED_SLICE", [joined, *limits], Spec((1, 1, 16)), shrink_axis_mask=4)
    return n.op("SQUEEZE", [last], Spec((1, 16)), squeeze_dims=[1])


def mobile_block(n):
    """A hard swish whose channels differ a hundredfold, squeeze-and-excite, and a wide window."""
    sizes = np.geomspace(0.02, 4, 16)
    w = n.floats(n.random.normal(0, 0.2, (16, 3, 3, 3)) * sizes[:, None, None, None])
    x = n.conv(n.feed("x", (1, 16, 16, 3)), 16, w=w, bias=n.floats(np.zeros(16)))
    w = n.floats(n.random.normal(0, 0.2, (1, 7, 7, 16)) / sizes)
    x = n.conv(n.map("HARD_SWISH", x), None, 7, stride=2, w=w)
    gate = n.conv(n.pool("AVERAGE_POOL_2D", x, 8, 8), 16, 1, RELU6)
    return n.conv(n.zip("MUL", x, n.zip("MUL", gate, 1 / 6)), 8, 1)


def packed_and_enlarged(n):
    a, b = (n.dense(n.feed(name, (1, 4, 8)), 8) for name in "ab")
    packed = n.op("PACK", [a, b], Spec((1, 4, 8, 2)), values_count=2, axis=-1)
    operands = [[1, 8, 16, 4], n.weights(4, 2, 2, 2), packed]
    options = {"stride_h": 2, "stride_w": 2, "fused_activation_function": RELU6}
    large = n.op("TRANSPOSE_CONV", operands, Spec((1, 8, 16, 4)), 4, **options)
    return n.op("GATHER", [large, np.int32(3)], Spec((1, 16, 4)), axis=1)


WHOLE = {
    "packed and enlarged": lambda: one(packed_and_enlarged),
    "axes and parts": lambda: one(with_axes_and_parts),
    "mobile block": lambda: one(mobile_block),
    "encoder": lambda: Transformer(Layout()),
    "post-norm": lambda: Transformer(Layout(pre_norm=False, norm="keras", head="first")),
    "L2 norm": lambda: one(lambda n: n.map("L2_NORMALIZATION", n.dense(n.feed("x", (1, 8)), 64))),
    "long attention": lambda: lone_attention(600),
}


@pytest.mark.parametrize("name", WHOLE)
@pytest.mark.parametrize(
    "target", [pytest.param("gpu", marks=GPU), pytest.param("qualcomm", marks=QUALCOMM)]
)
def test_whole_models_stay_on_the_accelerator(target, name, tmp_path):
    result, named = convert_for(target, WHOLE[name](), tmp_path, calib=16)
    data = result.net.data(2, 2)
    placed = on_gpu(result.model, data) if target == "gpu" else on_hexagon(result.model)
    assert (named, placed.on_cpu, placed.partitions) == ([], [], 1)
    (want,) = run_real(result.original, data, "optimized").values()
    (got,) = (placed.outputs or result.run(data)).values()
    assert decibels(want, got) > 18


@GPU
@pytest.mark.parametrize("flags", ["", "--mode dynamic", "--target gpu --mode dynamic"])
def test_a_transformer_is_right_on_the_gpu(flags):
    result = convert(Transformer(Layout(pre_norm=False, massive=0)), *flags.split(), calib=16)
    assert gpu_against_cpu(result)[1] > 18


@pytest.mark.parametrize("name", ["axes and parts", "mobile block"])
@pytest.mark.parametrize(
    "compiler",
    [
        on_ethos_u,
        pytest.param(on_hexagon, marks=QUALCOMM),
        pytest.param(on_rockchip, marks=ROCKCHIP),
    ],
)
def test_every_npu_takes_a_file_for_all(compiler, name, tmp_path):
    ends = ["--io-type", "int8"] if compiler is on_ethos_u else []
    result, named = convert_for("npu", WHOLE[name](), tmp_path, *ends, calib=16)
    assert named == [] and result.wide_ops == [] and result.sqnr() > 18
    assert set(compiler(result.model).on_cpu) <= {"Reshape", "Transpose"}


def test_only_a_sensitive_hard_swish_is_lowered():
    result = convert(one(mobile_block), "--target", "npu", calib=16)
    plain = convert(one(mobile_block), "--target", "npu", "--no-graph-rewrites", status=None)
    assert "HARD_SWISH" not in result.ops and result.ops.count("MUL") == 2
    assert result.sqnr() > plain.sqnr() + 6
    even = one(lambda n: n.conv(n.map("HARD_SWISH", n.conv(n.feed("x", (1, 8, 8, 8)), 8)), None))
    assert "HARD_SWISH" in convert(even, "--target", "npu").ops


def test_a_norm_for_an_npu_has_no_product_for_each_token():
    net = Transformer(replace(Layout(), head="first"))
    for_cpu, for_npu = convert(net, "--integer-only"), convert(net, "--target", "qualcomm")
    assert for_npu.ops.count("BATCH_MATMUL") == 4 < for_cpu.ops.count("BATCH_MATMUL")
    assert for_npu.sqnr(backends=["xnnpack"]) > for_cpu.sqnr(backends=["xnnpack"]) - 2


@pytest.mark.parametrize("target", ["qualcomm", "npu"])
def test_a_long_attention_needs_no_exp(target):
    def with_own_mean(random, shape):
        return random.normal(0, 1, shape) + random.normal(0, 1, (shape[0], 1, 1, shape[-1]))

    n = Net()
    x, values = n.feed("x", (1, 600, 16)), n.dense(n.feed("v", (1, 600, 16), with_own_mean), 16)
    scores = n.zip("MUL", n.matmul(n.dense(x, 16), n.dense(x, 16), adj_y=True), 0.3)
    n.out(y=n.dense(n.matmul(n.softmax(scores), values), 16))
    flags = [n, *FAST, "--target", target]
    result, plain = convert(*flags, calib=8), convert(*flags, "--no-graph-rewrites", calib=8)
    judged = {"data": result.net.data(2, 2), "backends": ["xnnpack"]}
    assert "EXP" not in result.ops and bool(result.wide_ops) == (target == "qualcomm")
    assert result.sqnr(**judged) > plain.sqnr(**judged) + 10


@GPU
@pytest.mark.parametrize("seed", range(int(os.environ.get("TFLQ_RANDOM_GRAPHS", "24"))))
def test_random_graphs_lose_little_on_the_gpu(seed):
    net = (RandomSequenceGraph if seed % 2 else RandomGraph)(seed)
    result = convert(net, *FAST, "--target", ["gpu", "litert"][seed // 2 % 2], calib=8, status=None)
    data = net.data(2, 2)
    want, on_cpu = run_real(result.original, data, "optimized"), result.run(data, "optimized")
    floats, placed = on_gpu(result.original, data).outputs, on_gpu(result.model, data).outputs
    for name in want:
        # Float16 cannot hold every range that these graphs draw, in the float model either.
        bound = min(decibels(want[name], floats[name]), decibels(want[name], on_cpu[name]), 30)
        assert not decibels(want[name], placed[name]) < bound - 8


def test_the_reshapes_of_the_gpu_s_cures_merge_with_their_neighbours():
    n = Net()
    rows = n.map("TANH", n.reshape(n.dense(n.feed("x", (1, 32)), 96), 1, 6, 16))

    def flattening():
        return n.op("FULLY_CONNECTED", [rows, n.weights(8, 16), n.weights(8)], Spec((6, 8)))

    n.out(y=n.zip("ADD", flattening(), flattening()))
    plain, result = (convert(n, *FAST, *more) for more in (["--no-graph-rewrites"], []))
    assert result.ops == plain.ops
    graph = parse(result.model).subgraphs[0]
    assert list(graph.tensors[graph.operators[result.ops.index("TANH")].outputs[0]].shape) == [
        6,
        16,
    ]
    data = n.data(4, 2)
    np.testing.assert_array_equal(result.run(data)["y"], plain.run(data)["y"])


@pytest.mark.parametrize("target", ["gpu", "micro"])
def test_a_model_that_cannot_run_at_its_stated_extents_is_told_the_way_out(target):
    n = Net()
    inputs = [n.feed("x", (1, -1, 1, 1)), n.weights(4, 8, 1, 1), n.weights(4)]
    n.out(y=n.op("CONV_2D", inputs, Spec((1, -1, 1, 4)), padding=1, stride_h=1, stride_w=1))
    data = {None: {"x": np.ones((8, 1, 32, 1, 1), "f")}}
    assert "with the real ones" in convert(n, "--target", target, calib=data, status=3).text
