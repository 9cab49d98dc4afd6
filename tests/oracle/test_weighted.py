from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from builder import Builder, Spec, const, one_op
from oracle import assert_close, assert_exact, assert_refused
from weighted_layers import Form, Layer, activation, build, window

VALID = {"padding": 1}
RELU = {"fused_activation_function": 1}
RELU6 = {"fused_activation_function": 3}
DILATED = {"dilation_h_factor": 2, "dilation_w_factor": 3}
CONV, DEPTHWISE, TRANSPOSED = "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"
DENSE, MATMUL = "FULLY_CONNECTED", "BATCH_MATMUL"

LAYERS = {
    "conv": Layer(CONV, (2, 20, 17, 3), (24, 3, 3, 3), (2, 10, 9, 24), window(2, 2, **RELU6)),
    "conv_1x1": Layer(CONV, (1, 19, 17, 10), (37, 1, 1, 10), (1, 19, 17, 37), window()),
    "conv_dilated": Layer(
        CONV, (1, 12, 13, 6), (8, 3, 2, 6), (1, 8, 10, 8), window(**VALID, **DILATED)
    ),
    "conv_grouped": Layer(CONV, (1, 9, 8, 12), (6, 2, 3, 4), (1, 9, 4, 6), window(1, 2)),
    "depthwise": Layer(
        DEPTHWISE, (2, 18, 19, 24), (1, 5, 5, 24), (2, 9, 10, 24), window(2, 2, depth_multiplier=1)
    ),
    "depthwise_multiplied": Layer(
        DEPTHWISE,
        (1, 9, 8, 4),
        (1, 3, 2, 12),
        (1, 9, 8, 12),
        window(depth_multiplier=3, **DILATED, **RELU),
    ),
    "transposed": Layer(TRANSPOSED, (2, 9, 8, 6), (10, 3, 4, 6), (2, 18, 15, 10), window(2, 2)),
    "transposed_gaps": Layer(
        TRANSPOSED, (1, 3, 4, 5), (3, 2, 5, 5), (1, 10, 14, 3), window(4, 3, **VALID, **RELU)
    ),
    "transposed_unbiased": Layer(
        TRANSPOSED, (1, 7, 6, 4), (9, 5, 2, 4), (1, 7, 12, 9), window(1, 2), bias=False
    ),
    "dense": Layer(DENSE, (50, 4, 32), (70, 64), (100, 70), RELU),
    "dense_row": Layer(DENSE, (1, 1500), (37, 1500), (1, 37)),
    "dense_kept": Layer(DENSE, (3, 40, 10), (90, 10), (3, 40, 90), {"keep_num_dims": True}, False),
    "matmul": Layer(MATMUL, (2, 30, 20), (20, 50), (2, 30, 50), bias=False),
    "matmul_broadcast": Layer(MATMUL, (2, 1, 9, 12), (3, 12, 20), (2, 3, 9, 20), bias=False),
    "matmul_adjoint": Layer(
        MATMUL, (3, 12, 9), (3, 20, 12), (3, 9, 20), {"adj_x": True, "adj_y": True}, False
    ),
}
FORMS = {
    "float": Form("float32", "float32", "float32"),
    "float_computed": Form("float32", "float32", "float32", computed_weights=True),
    "int8": Form("int8", "int8", "int32"),
    "int8_tensor": Form("int8", "int8", "int32", per_channel=False),
    "int8_computed": Form("int8", "int8", "int32", False, True, weight_zero_point=11),
    "int8_int4": Form("int8", "int4", "int32"),
    "int8_int4_tensor": Form("int8", "int4", "int32", per_channel=False),
    "uint8": Form("uint8", "uint8", "int32", per_channel=False, weight_zero_point=-6),
    "int16": Form("int16", "int8", "int64"),
    "int16_tensor": Form("int16", "int8", "int64", per_channel=False),
    "int16_short_bias": Form("int16", "int8", "int32"),
    "int16_int4": Form("int16", "int4", "int64"),
    "int16_computed": Form("int16", "int16", "int64", False, True),
    "int16_computed_int8": Form("int16", "int8", "int64", False, True, weight_zero_point=11),
    "dynamic": Form("float32", "int8", "float32"),
    "dynamic_tensor": Form("float32", "int8", "float32", per_channel=False),
    "dynamic_int4": Form("float32", "int4", "float32"),
}
IN_EVERY_FORM = {"conv_1x1", "depthwise", "transposed", "dense", "dense_kept", "matmul_broadcast"}
MAIN_FORMS = {"float", "int8", "int8_computed", "int16", "int16_computed", "dynamic"}


def exists(layer, name, backend):
    """Whether the runtime has a working kernel for this form."""
    form, micro = FORMS[name], backend == "micro"
    int4, dynamic = form.weights == "int4", name.startswith("dynamic")
    if name.startswith("float"):
        return True
    if micro and (dynamic or name in ("uint8", "int16_int4")):
        return False
    if layer.op == MATMUL:
        names = ["int8_tensor", "int8_computed", "int16_computed", "dynamic_tensor"]
        return name in names or (name == "int16_tensor" and not micro)
    if layer.op == DENSE:
        return name != "int16_computed" and not (micro and name == "int8_int4")
    if form.computed_weights:
        return False
    if layer.op == DEPTHWISE:
        return name not in ("int16_short_bias", "int16_int4", "dynamic_tensor", "dynamic_int4")
    if layer.op == TRANSPOSED:
        return not int4 and not (micro and name == "int16_short_bias")
    return name != "dynamic_tensor" or layer.data[3] == layer.weights[3]


@pytest.mark.parametrize(
    ("layer", "form", "backend"),
    [
        (layer, form, backend)
        for layer in LAYERS
        for form in FORMS
        for backend in ("reference", "micro")
        if exists(LAYERS[layer], form, backend) and (layer in IN_EVERY_FORM or form in MAIN_FORMS)
    ],
)
def test_layer(layer, form, backend):
    model, both = build(LAYERS[layer], FORMS[form]), backend == "reference"
    if FORMS[form].data == "float32":
        assert_close(model, backend=backend, atol=2e-4, both_kernels=both)
    else:
        (output,) = assert_exact(model, backend=backend, both_kernels=both).values()
        assert len(np.unique(output)) > 20, "a saturated output proves little"


@pytest.mark.parametrize("name", ["dense", "matmul", "matmul_adjoint"])
def test_asymmetric_dynamic_inputs(name):
    layer = LAYERS[name]
    layer = replace(layer, options={**layer.options, "asymmetric_quantize_inputs": True})
    assert_close(build(layer, FORMS["dynamic_tensor"]), atol=2e-4)


@pytest.mark.parametrize("backend", ["reference", "micro"])
@pytest.mark.parametrize("form", ["int16", "int16_tensor", "int16_short_bias", "int8_tensor"])
def test_dense_rounding_over_many_outputs(form, backend):
    layer = Layer(DENSE, (400, 4), (200, 4), (400, 200))
    assert_exact(build(layer, FORMS[form]), backend=backend)


@pytest.mark.parametrize(
    ("layer", "form", "words"),
    [
        ("conv", "int16_computed", "cannot be combined with the int16 weights"),
        ("conv", "int8_computed", "zero points of 0"),
        ("conv_grouped", "dynamic_tensor", "per-channel scales"),
        ("depthwise", "int16_int4", "int8 weights and an int64 bias"),
        ("depthwise", "dynamic_tensor", "a scale for each channel"),
    ],
)
def test_forms_that_the_runtime_gets_wrong_are_refused(layer, form, words):
    assert_refused(build(LAYERS[layer], FORMS[form]), words)


def blockwise_model(op, first_input, output):
    random, builder = np.random.default_rng(3), Builder()
    scales = builder.tensor(const(random.uniform(0.05, 0.2, (12, 3)), "float16"))
    weights = builder.tensor(const(random.integers(-8, 8, (12, 96)), "int4"))
    builder.graph.tensors[weights].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales=scales, zeroPoints=-1, blockSize=32),
    )
    return builder.output(builder.op(op, [first_input, weights], output)).build()


@pytest.mark.parametrize(("backend", "error"), [("optimized", 2e-4), ("xnnpack", 0.08)])
def test_blockwise_dense(backend, error):
    """The reference kernel ignores the blocks, and XNNPACK shortens their scales."""
    assert_close(blockwise_model(DENSE, Spec((5, 96)), Spec((5, 12))), None, backend, atol=error)


def test_blockwise_lookup():
    model = blockwise_model("EMBEDDING_LOOKUP", Spec((3,), "int32"), Spec((3, 96)))
    assert_close(model, [[[11, 0, 4]]])


TABLE = np.random.default_rng(4).integers(-7, 8, (9, 2, 3))
ROW_SCALES = np.linspace(0.1, 0.9, 9)


@pytest.mark.parametrize(
    ("table", "output", "backends"),
    [
        (const(TABLE, "float32"), Spec(), ["reference", "micro"]),
        (const(TABLE, "int8", 0.5, 3), Spec((), "int8", 0.5, 3), ["reference", "micro"]),
        (const(TABLE, "int8", 0.5), Spec(), ["reference", "micro"]),
        (const(TABLE, "int8", ROW_SCALES), Spec(), ["reference"]),
        (const(TABLE, "int4", ROW_SCALES), Spec(), ["reference"]),
    ],
)
def test_lookup(table, output, backends):
    model = one_op(
        "EMBEDDING_LOOKUP", [Spec((4,), "int32"), table], output.like((4, *table.shape[1:]))
    )
    for backend in backends:
        assert_close(model, [[[8, 0, 3, 3]]], backend)
    assert_refused(model, "index 9 is outside a table of 9 rows", [[[0, 9, 1, 1]]])


def test_int4_table_with_odd_rows_is_refused():
    table = const(TABLE[:, 0], "int4", ROW_SCALES)
    model = one_op("EMBEDDING_LOOKUP", [Spec((1,), "int32"), table], Spec((1, 3)))
    assert_refused(model, "rows of even length", [[[1]]])


@pytest.mark.parametrize("backend", ["reference", "micro"])
@pytest.mark.parametrize(
    ("op", "dtype"),
    [("L2_POOL_2D", "float32")]
    + [
        (op, dtype)
        for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D")
        for dtype in ("float32", "int8", "int16", "uint8")
    ],
)
@pytest.mark.parametrize(
    ("size", "output", "options"),
    [((3, 4), (7, 4), window(2, 3, **RELU6)), ((13, 11), (1, 1), window(**VALID))],
)
def test_pool(op, dtype, size, output, options, backend):
    if (dtype, backend) == ("uint8", "micro"):
        backend = "optimized"
    data = activation((2, 13, 11, 21), dtype, 9, -20)
    sizes = {"filter_height": size[0], "filter_width": size[1]}
    model = one_op(op, [data], data.like((2, *output, 21)), **sizes, **options)
    check = assert_close if dtype == "float32" else assert_exact
    check(model, backend=backend, both_kernels=True)
