"""Two bits, rotations, and recipes by name, in the real runtime."""

import inspect
import json

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_quantizer import recipe as peer_recipes
from ai_edge_quantizer.utils import recipe_utils

from builder import Spec, const, parse
from decoders import without_cache
from net import Net, convert, decibels, integers
from oracle import assert_close, assert_refused, delegate_leaves, run_ours
from test_peer_recipes import RECIPES

USUAL = ["xnnpack", "optimized"]
NAMES = sorted(
    {name for name, _ in inspect.getmembers(peer_recipes, inspect.isfunction) if name[0] != "_"}
    | {path.name.removesuffix("_recipe.json") for path in RECIPES.glob("*.json")}
    - {"sample_advanced_usage"}
)


def lookup(n, rows, width):
    ids = n.feed("ids", (6,), integers(0, rows), "int32")
    return n.op("EMBEDDING_LOOKUP", [ids, n.weights(rows, width)], Spec((6, width)))


def make(kind):
    n = Net()
    if kind == "dense":
        return n.out(y=n.dense(n.feed("x", (3, 64)), 48))
    if kind == "convolution":
        return n.out(y=n.conv(n.feed("x", (1, 5, 5, 16)), 16))
    return n.out(y=lookup(n, 40, 64 if kind == "table" else 66))


def outlying(shape=(2, 5, 256)):
    """Two layers on one input. A few of their columns are far larger than the rest."""
    n = Net()
    x = n.feed("x", shape)
    columns = np.where(np.arange(256) % 50 == 0, 12, 1)
    a, b = (n.floats(n.random.normal(0, 0.05, (200, 256)) * columns) for _ in range(2))
    return n.out(y=n.zip("ADD", n.dense(x, 200, w=a), n.dense(x, 200, w=b)))


@pytest.mark.parametrize(
    ("kind", "flags", "type_name", "blocks"),
    [
        ("dense", "--mode dynamic", "int2", False),
        ("dense", "--mode dynamic --block-size 32", "int2", False),
        ("dense", "--mode weight-only", "int2", False),
        ("dense", "--mode int8", "int2", False),
        ("dense", "--mode int16x8", "int4", False),
        ("dense", "--mode dynamic --runtime litert-2.0", "int4", False),
        ("convolution", "--mode dynamic", "int4", False),
        ("convolution", "--mode weight-only", "int2", False),
        ("table", "--mode dynamic", "int2", False),
        ("table", "--mode dynamic --block-size 32", "int2", True),
        ("odd table", "--mode dynamic", "int4", False),
    ],
)
def test_two_bits_are_written_where_the_runtime_computes_them(kind, flags, type_name, blocks):
    n = make(kind)
    result = convert(n, "--weight-bits", 2, "--no-rescue", "--min-sqnr", 0, *flags.split())
    (weights,) = [
        t
        for ts in result.operands()
        for t in ts
        if t.type == getattr(schema.TensorType, type_name.upper())
    ]
    assert (weights.quantization.details is not None) == blocks
    assert result.sqnr(backends=USUAL) > {"int2": 6.5, "int4": 17}[type_name]
    data = n.data(4, 5)
    assert decibels(result.run(data, "optimized")["y"], run_ours(result.model, data)["y"]) > 35


@pytest.mark.parametrize("shape", [(2, 5, 256), (-1, 256)])
@pytest.mark.parametrize("mode", ["dynamic", "weight-only"])
def test_a_rotation_gains_without_data_and_is_shared(mode, shape):
    flags = ("--mode", mode, "--weight-bits", 4)
    rotated = convert(outlying(shape), *flags, calib=0)
    plain = convert(outlying(shape), *flags, "--no-graph-rewrites", calib=0)
    assert "rotation (2 layers)" in rotated.text and "rotation" not in plain.text
    assert rotated.ops.count("FULLY_CONNECTED") == 3
    assert rotated.sqnr(backends=USUAL) > plain.sqnr(backends=USUAL) + 3
    if -1 in shape:
        assert (
            rotated.sqnr(data={"x": np.float32(np.random.default_rng(0).normal(size=(2, 7, 256)))})
            > 17
        )
    elif mode == "dynamic":
        assert delegate_leaves(rotated.model) == []


def test_weights_that_are_normal_already_are_not_rotated():
    assert convert(make("dense"), "--mode", "dynamic", "--weight-bits", 4).ops == [
        "FULLY_CONNECTED"
    ]


@pytest.mark.parametrize("name", NAMES)
def test_a_recipes_name_gives_what_its_rules_give(name, tmp_path):
    n = Net()
    n.out(y=n.dense(n.map("TANH", n.dense(lookup(n, 40, 64), 64)), 32))
    rules = recipe_utils.resolve_recipe(name)
    (path := tmp_path / "recipe.json").write_text(json.dumps(rules))
    if name.startswith("gemma"):
        assert all(
            ".litertlm" in convert(n, "--recipe", r, calib=0, status=2).text for r in (name, path)
        )
        return
    result = convert(n, "--recipe", name, "--no-rescue", calib=16)
    assert result.model == convert(n, "--recipe", path, "--no-rescue", calib=16).model
    assert ("rotation (3 layers)" in result.text) == ("_hr_" in name or "hadamard" in name)
    bits = 2 if "wi2" in name else 4 if "wi4" in name or "w4" in name else 8
    assert len(result.constants(f"int{bits}", 64 * 64)) == 1
    assert result.sqnr(backends=USUAL) > {2: 2, 4: 14, 8: 28}[bits]


def rules_with(algorithm, folder, **weights):
    rules = json.loads(json.dumps(peer_recipes.dynamic_wi4c_afp32()))
    rules[0]["algorithm_key"] = algorithm
    rules[0]["op_config"]["weight_tensor_config"] |= weights
    (path := folder / "recipe.json").write_text(json.dumps(rules))
    return path


@pytest.mark.parametrize("algorithm", ["OCTAV", "MSE", "GPTQ", "OSCAR"])
def test_other_algorithms_become_our_search_and_fitting(algorithm, tmp_path):
    n, path = make("dense"), rules_with(algorithm, tmp_path)
    without_data = convert(n, "--recipe", path, calib=0).text
    assert "scale search (1 layer)" in without_data
    assert (f"asks for {algorithm}" in without_data) == (algorithm in ("GPTQ", "OSCAR"))
    assert "asks for" not in convert(n, "--recipe", path).text


def test_a_recipe_bounds_the_size_of_a_rotation(tmp_path):
    path = rules_with("HADAMARD_ROTATION", tmp_path, algorithm_params={"max_hadamard_size": 20})
    assert len(convert(make("dense"), "--recipe", path, calib=0).constants("float32", 16 * 16)) == 1


@pytest.mark.parametrize("calib", [0, 16])
@pytest.mark.parametrize(
    "flags",
    [
        "--mode dynamic",
        "--mode dynamic --weight-bits 4",
        "--mode dynamic --weight-bits 4 --block-size 32 --keep-8-bit ^logits",
        "--mode weight-only --weight-bits 2 --keep-float ^up",
        "--mode float16",
        "--recipe dynamic_wi8c_hr_afp32",
    ],
)
def test_a_saved_recipe_gives_the_same_bytes(flags, calib, tmp_path):
    n, recipe = without_cache(composites=True, gathers=True), tmp_path / "recipe.json"
    first = convert(n, *flags.split(), "--save-recipe", recipe, calib=calib, status=None)
    assert first.model
    assert convert(n, "--recipe", recipe, calib=calib, status=None).model == first.model


def blockwise(block_shape):
    n = Net()
    weights = n.tensor(const(n.random.integers(-8, 8, (4, 64)), "int4"))
    scales = n.tensor(const(n.random.uniform(0.1, 0.2, (4, 2)), "float16"))
    n.graph.tensors[weights].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales, -1, 32, block_shape),
    )
    ids = n.feed("ids", (3,), dtype="int32")
    return n.out(y=n.op("EMBEDDING_LOOKUP", [ids, weights], Spec((3, 64)), 4)).build()


def test_a_block_shape_is_read():
    ids = [np.int32([[3, 0, 1]])]
    assert_close(blockwise([1, 32]), ids)
    assert_refused(blockwise([2, 16]), "blocks of shape [2, 16]", ids)


def test_a_layer_with_a_quant_spec_keeps_it_and_stays_float():
    n = make("dense")
    n.graph.operators[0].builtinOptions.quantSpec = [1, 2, 250]
    result = convert(n, "--mode", "dynamic", "--no-rescue", calib=0)
    (layer,) = [op for op in parse(result.model).subgraphs[0].operators if op.builtinOptions]
    assert list(layer.builtinOptions.quantSpec) == [1, 2, 250]
    assert "quant_spec" in result.text
    assert result.operands("FULLY_CONNECTED")[0][1].type == schema.TensorType.FLOAT32
