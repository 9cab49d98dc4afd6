"""Finds what LiteRT's XNNPACK delegate takes, by handing it models of one operator.

    python tests/oracle/xnnpack_probes.py > converter/targets/xnnpack_table.inc

Each operator is tried in each form. Then one quantity at a time goes through a ladder of values, and
the table gets the interval that is taken. probed_tables.cc measures the same quantities on a node.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from builder import Spec, const
from forms import LAYER_OPERANDS, STEP, in_form, retype
from net import Net
from operator_catalog import LAYERS, OTHERS, alone, image
from oracle import RuntimeFailure, delegate_leaves

# The type of computed values in each form. In kStored, a constant is widened for a float layer.
FORMS = {
    "kFloat": "float32",
    "kInt8": "int8",
    "kUint8": "uint8",
    "kInt16": "int16",
    "kDynamic": "float32",
    "kStored": "float32",
}
EIGHT_BITS = ("kInt8", "kUint8")


def _halved(name: str, n: Net, x: int) -> Any:
    shape = (1, 4, 4, 128) if name == "SPACE_TO_DEPTH" else (1, 16, 16, 8)
    return n.op(name, [x], Spec(shape), block_size=2)


def split(n: Net, parts: int) -> Any:
    x = image(n, 2, 840)
    return n.op(
        "SPLIT", [np.int32(3), x], [Spec((1, 2, 2, 840 // parts))] * parts, num_splits=parts
    )


def _unary(name: str, n: Net, x: int) -> Any:
    return n.map(name, x)


STEPS: dict[str, Any] = {
    **{name: step for name, step in (LAYERS | OTHERS).items() if " " not in name},
    **{name: partial(_unary, name) for name in ["CEIL", "COS", "NEG", "ROUND", "SQUARE"]},
    **{name: partial(_unary, name) for name in ["QUANTIZE", "DEQUANTIZE"]},
    **{name: partial(_halved, name) for name in ["SPACE_TO_DEPTH", "DEPTH_TO_SPACE"]},
    "SPLIT": lambda n, x: split(n, 2),
}


def plain(kind: str, form: str, step: Any = None, weights: str | None = None) -> Net:
    if form == "kStored":
        return in_form(
            alone(lambda n: n.dense(n.feed("x", (2, 8)), 8)), "float32", weights or "int8", True
        )
    if (kind, form) == ("BATCH_MATMUL", "kDynamic"):
        step = step or LAYERS["BATCH_MATMUL constant"]
    n = alone(lambda n: (step or STEPS[kind])(n, image(n, 8)))
    if (kind, form) == ("QUANTIZE", "kFloat"):
        retype(n, n.graph.outputs[0], "int8", STEP)
    elif form != "kFloat":
        in_form(n, FORMS[form], weights or ("uint8" if form == "kUint8" else "int8"))
    return n


def forms_of(kind: str) -> list[str]:
    special = {"kDynamic": kind in LAYER_OPERANDS, "kStored": kind == "DEQUANTIZE"}
    return [form for form in FORMS if special.get(form, (kind, form) != ("DEQUANTIZE", "kFloat"))]


# What builds a model of a type and a form in which a quantity has a value.
Build = Callable[[str, str, Any], Net]


def stepped(step: Callable[[str, Any, Net, int], Any]) -> Build:
    return lambda kind, form, value: plain(kind, form, partial(step, kind, value))


def edited(edit: Callable[[Net, Any, Any], Any], start: Callable[[str, str], Net] = plain) -> Build:
    def build(kind: str, form: str, value: Any) -> Net:
        n = start(kind, form)
        edit(n, n.graph.operators[-1], value)
        return n

    return build


def option(name: str) -> Build:
    return edited(lambda n, op, value: setattr(op.builtinOptions, name, value))


def _input_step(n: Net, op: Any, ratio: float) -> None:
    n.graph.tensors[op.inputs[0]].quantization.scale = [ratio * STEP]
    if hasattr(op.builtinOptions, "alpha"):
        op.builtinOptions.alpha = 1 / ratio


def _product_step(n: Net, op: Any, ratio: float) -> None:
    n.graph.tensors[op.inputs[0]].quantization.scale = [ratio]


def _right_zero_point(n: Net, op: Any, zero: int) -> None:
    n.graph.tensors[op.inputs[1]].quantization.zeroPoint = [zero]


def wide_indices(n: Net, op: Any, bits: int) -> None:
    for tensor in (n.graph.tensors[t] for t in op.inputs if bits == 64):
        if tensor.type == schema.TensorType.INT32:
            tensor.type, buffer = schema.TensorType.INT64, n.model.buffers[tensor.buffer]
            buffer.data = buffer.data.view(np.int32).astype(np.int64).view(np.uint8)


def computed(n: Net, op: Any, count: int) -> None:
    if count == 2:
        n.graph.tensors[op.inputs[1]].buffer = 0
        n.graph.inputs.append(op.inputs[1])


def _other_sign(n: Net, op: Any, changes: int) -> None:
    if changes:
        signed = n.graph.tensors[op.outputs[0]].type == schema.TensorType.INT8
        retype(n, op.outputs[0], "uint8" if signed else "int8", STEP)


def _stated_rank(n: Net, op: Any, rank: int) -> None:
    """Old files leave the shapes of results for the runtime to find."""
    n.graph.tensors[op.outputs[0]].shape = n.graph.tensors[op.outputs[0]].shape[:rank]


def ranked(kind: str, rank: int, n: Net, x: int) -> Any:
    x = n.feed("ranked", [2] * rank)
    if kind == "TRANSPOSE":
        return n.transpose(x, *range(1, rank), 0)
    if kind == "RESHAPE":
        return n.reshape(x, 2, 2 ** (rank - 1))
    return n.zip(kind, x, n.feed("other", [2] * rank))


def sliced(kind: str, size: int, n: Net, x: int) -> Any:
    return n.op(kind, [x, [0, 0, 0, 31], [1, 8, 8, size]], Spec((1, 8, 8, 1)))


def strided(stride: int, shrinks: int, n: Net, x: int) -> Any:
    ends = [0, 8] if stride > 0 else [8, 0]
    more = [[0, 0, 0, ends[0]], [1, 8, 8, ends[1]], [1, 1, 1, stride]]
    shape = (1, 8, 8, 8 // abs(stride))[shrinks:]
    return n.op("STRIDED_SLICE", [x, *more], Spec(shape), shrink_axis_mask=shrinks)


def _spare_bits(kind: str, form: str, bits: int) -> Net:
    def step(n: Net, x: int) -> Any:
        return n.dense(n.feed("rows", (4, 8 + bits // 2)), 8)

    return plain(kind, form, step, "int2")


def weight_bits(kind: str, form: str, bits: int) -> Net:
    n = plain(kind, form, weights=f"int{bits}")
    if bits == 16:
        weights = n.graph.tensors[n.graph.operators[0].inputs[0]]
        weights.type, weights.quantization = schema.TensorType.FLOAT16, None
    return n


def _weight_scales(kind: str, form: str, scales: int) -> Net:
    n = plain(kind, form, LAYERS["BATCH_MATMUL constant"])
    retype(n, n.graph.operators[0].inputs[1], "int8", STEP, axis=None if scales == 1 else -1)
    return n


def blocks(kind: str, form: str, remainder: int) -> Net:
    size = 32 + remainder
    n = plain(kind, form, lambda n, x: n.dense(n.feed("rows", (4, 2 * size)), 8), "int4")
    scales = n.tensor(const(np.full((8, 2), STEP), "float16"))
    n.graph.tensors[n.graph.operators[0].inputs[1]].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales, -1, size),
    )
    return n


def ladder(*exponents: int) -> list[float]:
    """Powers of two, each between its neighbours in float32."""
    powers = [np.float32(2.0**exponent) for exponent in exponents]
    return [float(v) for p in powers for v in (np.nextafter(p, 0), p, np.nextafter(p, 2 * p))]


@dataclass
class Probe:
    quantity: str
    kinds: str
    values: Any
    build: Build
    forms: Any = tuple(FORMS)


_RATIOS = ladder(-17, -16, -12, -10, -8, -4, 0, 4, 7, 8, 9)
_POOLS = "AVERAGE_POOL_2D MAX_POOL_2D"
_WEIGHTED = "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV"
_INDEXED = "PAD SLICE STRIDED_SLICE MEAN SUM REDUCE_MAX REDUCE_MIN RESHAPE"
_NARROW = ("kInt8", "kDynamic")
PROBES = [
    Probe("kInputs", "CONCATENATION", range(1, 9), stepped(lambda _, v, n, x: n.concat([x] * v))),
    Probe("kOutputs", "SPLIT", range(1, 9), stepped(lambda _, v, n, x: split(n, v))),
    Probe("kRank", "ADD SUB MUL TRANSPOSE RESHAPE", range(2, 9), stepped(ranked)),
    Probe("kRank", "CONV_2D DEPTHWISE_CONV_2D", [0, 4], edited(_stated_rank)),
    Probe(
        "kComputedInputs",
        f"{_WEIGHTED} {_INDEXED} PRELU RESIZE_BILINEAR TRANSPOSE",
        [1, 2],
        edited(computed),
    ),
    Probe("kIndexBits", _INDEXED, [32, 64], edited(wide_indices)),
    Probe(
        "kActivation",
        f"ADD SUB MUL DIV CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED {_POOLS}",
        range(5),
        option("fusedActivationFunction"),
    ),
    Probe("kInputStep", "ADD SUB QUANTIZE LEAKY_RELU", _RATIOS, edited(_input_step), EIGHT_BITS),
    Probe("kProductStep", "MUL", _RATIOS, edited(_product_step), EIGHT_BITS),
    Probe("kSlope", "LEAKY_RELU", [0, 2.0**-126, *_RATIOS], option("alpha")),
    Probe("kBeta", "SOFTMAX", [0.5, 1, 2], option("beta")),
    Probe("kChangesType", "QUANTIZE", [0, 1], edited(_other_sign), EIGHT_BITS),
    Probe("kRightZeroPoint", "BATCH_MATMUL", [-1, 0, 1], edited(_right_zero_point), ["kInt8"]),
    Probe("kWeightScales", "BATCH_MATMUL", [1, 64], _weight_scales, _NARROW),
    Probe("kWeightBits", f"{_WEIGHTED}", [2, 4, 8], weight_bits, _NARROW),
    Probe("kWeightBits", "DEQUANTIZE", [2, 4, 8, 16], weight_bits, ["kStored"]),
    Probe("kSpareBits", "FULLY_CONNECTED", [0, 2, 4, 6], _spare_bits, _NARROW),
    Probe("kBlockRemainder", "FULLY_CONNECTED", [0, 16], blocks, ["kDynamic"]),
    Probe("kGap", _POOLS, [-1, 0, 1], stepped(lambda kind, v, n, x: n.pool(kind, x, 2, 2 + v))),
    Probe("kSliceSize", "SLICE", [-1, 1], stepped(sliced)),
    Probe("kStride", "STRIDED_SLICE", [-1, 1, 2], stepped(lambda _, v, n, x: strided(v, 0, n, x))),
    Probe("kAxisMasks", "STRIDED_SLICE", [0, 1], stepped(lambda _, v, n, x: strided(1, v, n, x))),
    Probe(
        "kFlattens",
        "RESHAPE",
        [0, 1],
        stepped(lambda _, v, n, x: n.op("RESHAPE", [x, [-1 if v else 2048]], Spec((2048,)))),
    ),
]


def is_taken(n: Net) -> bool:
    try:
        return not delegate_leaves(n.build())
    except RuntimeFailure:
        return False


def code_of(kind: str) -> str:
    return "OpCode::k" + "".join(word.title() for word in kind.split("_")).replace("Padv2", "PadV2")


def table(taken: Callable[[Net], bool] = is_taken) -> Iterator[str]:
    yield "// The output of tests/oracle/xnnpack_probes.py."
    forms = {kind: [f for f in forms_of(kind) if taken(plain(kind, f))] for kind in sorted(STEPS)}
    yield from rows(forms, PROBES, taken)


def rows(
    forms: dict[str, list[str]], probes: list[Probe], taken: Callable[[Net], bool]
) -> Iterator[str]:
    """`forms` has those in which each type of operator is taken."""
    yield "constexpr Taken kTaken[] = {"
    yield from (
        f"    {{{code_of(k)}, {' | '.join(found)}}}," for k, found in forms.items() if found
    )
    yield "};"
    yield "constexpr Limit kLimits[] = {"
    for probe in probes:
        for kind in probe.kinds.split():
            limits: dict[str, list[str]] = {}
            for form in (form for form in forms[kind] if form in probe.forms):
                values = list(probe.values)
                good = [v for v in values if taken(probe.build(kind, form, v))]
                assert good, (kind, form, probe)
                assert good == [v for v in values if good[0] <= v <= good[-1]], (kind, form, probe)
                if good != values:
                    least = "-kAny" if good[0] == values[0] else f"{good[0]:.9g}"
                    most = "kAny" if good[-1] == values[-1] else f"{good[-1]:.9g}"
                    limits.setdefault(f"{least}, {most}", []).append(form)
            for bounds, found in limits.items():
                yield f"    {{{code_of(kind)}, {' | '.join(found)}, {probe.quantity}, {bounds}}},"
    yield "};"


if __name__ == "__main__":
    print(*table(), sep="\n")
