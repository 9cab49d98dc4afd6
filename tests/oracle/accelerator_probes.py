"""Finds what an accelerator's toolchain takes, as xnnpack_probes.py does for XNNPACK.

python tests/oracle/accelerator_probes.py gpu > converter/targets/gpu_table.inc
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

import xnnpack_probes as common
from builder import Spec, parse
from forms import STEP, retype
from net import Net, integers
from oracle import RuntimeFailure
from toolchains import TOOLCHAINS
from xnnpack_probes import Probe, edited, option, stepped

IMAGE = (1, 8, 8, 32)
FLAGS = Spec(IMAGE, "bool")


def _other(n: Net) -> int:
    return n.feed("other", IMAGE)


def _ids(n: Net, *shape: int) -> int:
    return n.feed("ids", shape, integers(0, 16), "int32")


def _flags(n: Net, name: str = "flags") -> int:
    return n.feed(name, IMAGE, integers(0, 2), "bool")


def _with(name: str, more: list[Any], output: Any, **options: Any) -> Any:
    return lambda n, x: n.op(name, [x, *more], output, **options)


def _binary(name: str, n: Net, x: int) -> Any:
    return n.zip(name, x, _other(n))


def _logical(name: str, n: Net, x: int) -> Any:
    return n.op(name, [_flags(n), _flags(n, "more")], FLAGS)


def _select(name: str, n: Net, x: int) -> Any:
    return n.op(name, [_flags(n), x, _other(n)], Spec(IMAGE))


# Each has operands of its own, since some toolchains fail on one that is read twice.
STEPS: dict[str, Any] = {
    **common.STEPS,
    **{
        name: partial(_binary, name)
        for name in ["NOT_EQUAL", "GREATER_EQUAL", "LESS_EQUAL", "FLOOR_DIV", "FLOOR_MOD"]
    },
    **{name: partial(_logical, name) for name in ["LOGICAL_AND", "LOGICAL_OR"]},
    **{name: partial(_select, name) for name in ["SELECT", "SELECT_V2"]},
    **{
        name: _with(name, [np.int32(3)], Spec(IMAGE[:3], "int32"), output_type=2)
        for name in ["ARG_MAX", "ARG_MIN"]
    },
    **{
        name: lambda n, x, name=name: n.reduce(name, _flags(n), [3])
        for name in ["REDUCE_ALL", "REDUCE_ANY"]
    },
    "ADD_N": lambda n, x: n.op("ADD_N", [x, _other(n)], Spec(IMAGE)),
    "BATCH_MATMUL": lambda n, x: n.matmul(x, _other(n), adj_y=True),
    "BROADCAST_TO": lambda n, x: n.op(
        "BROADCAST_TO", [n.feed("row", (1, 1, 8, 32)), list(IMAGE)], Spec(IMAGE), 2
    ),
    "CAST": lambda n, x: n.op("CAST", [x], FLAGS),
    "CONCATENATION": lambda n, x: n.concat([x, _other(n)]),
    "CUMSUM": _with("CUMSUM", [np.int32(3)], Spec(IMAGE)),
    "DYNAMIC_UPDATE_SLICE": lambda n, x: n.op(
        "DYNAMIC_UPDATE_SLICE", [x, n.feed("row", (1, 1, 8, 32)), _ids(n, 4)], Spec(IMAGE)
    ),
    "EMBEDDING_LOOKUP": lambda n, x: n.op(
        "EMBEDDING_LOOKUP", [_ids(n, 8), n.weights(16, 32)], Spec((8, 32))
    ),
    "GATHER": lambda n, x: n.gather(n.weights(16, 32), _ids(n, 8)),
    "GATHER_ND": _with("GATHER_ND", [[[0, 1], [0, 2]]], Spec((2, 8, 32))),
    "LOGICAL_NOT": lambda n, x: n.map("LOGICAL_NOT", _flags(n)),
    "PACK": lambda n, x: n.op(
        "PACK", [n.feed(name, IMAGE[1:]) for name in "ab"], Spec((2, 8, 8, 32)), values_count=2
    ),
    "REVERSE_V2": _with("REVERSE_V2", [[2]], Spec(IMAGE)),
    "SIGN": lambda n, x: n.map("SIGN", x),
    "SPLIT_V": _with(
        "SPLIT_V", [[8, 24], np.int32(3)], [Spec((1, 8, 8, 8)), Spec((1, 8, 8, 24))], num_splits=2
    ),
    "TOPK_V2": _with("TOPK_V2", [np.int32(2)], [Spec((1, 8, 8, 2)), Spec((1, 8, 8, 2), "int32")]),
    "UNPACK": _with("UNPACK", [], [Spec((1, 8, 32))] * 8, num=8, axis=1),
}
_ON_FLAGS = {"LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT", "REDUCE_ALL", "REDUCE_ANY"}
# Those that the masks and positions of transformers pass through as int32.
_INTEGER_KINDS = (
    "ADD SUB MUL FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM SUM CAST RESHAPE SLICE STRIDED_SLICE TRANSPOSE "
    "CONCATENATION PACK PAD TILE BROADCAST_TO GATHER GATHER_ND SELECT SELECT_V2 CUMSUM EQUAL "
    "NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"
)
_ON_INTEGERS = _ON_FLAGS | set(_INTEGER_KINDS.split())


def plain(kind: str, form: str, step: Any = None) -> Net:
    """In kPlain, the data are integers or booleans that stand for themselves."""
    if (kind, form) == ("BATCH_MATMUL", "kDynamic"):
        return common.plain(kind, form, step)
    if form == "kStored":
        return common.weight_bits(kind, form, 16)
    n = common.plain(kind, "kFloat" if form == "kPlain" else form, step or STEPS[kind])
    if (kind, form) == ("EMBEDDING_LOOKUP", "kDynamic"):
        retype(n, n.graph.operators[0].inputs[1], "int8", STEP, axis=0)
    if (kind, form) == ("PRELU", "kInt16"):
        retype(n, n.graph.operators[0].inputs[1], "int8", STEP)
    for tensor in n.graph.tensors if form == "kPlain" else []:
        if tensor.type == schema.TensorType.FLOAT32:
            tensor.type = schema.TensorType.INT32
    return n


def forms_of(kind: str) -> list[str]:
    forms = [] if kind in _ON_FLAGS else common.forms_of(kind)
    return [
        *(form for form in forms if form != "kUint8" or "QUANTIZE" in kind),
        *["kDynamic"] * (kind == "EMBEDDING_LOOKUP"),
        *["kPlain"] * (kind in _ON_INTEGERS),
    ]


def varied(step: Callable[[str, Any, Net, int], Any]) -> common.Build:
    return lambda kind, form, value: plain(kind, form, partial(step, kind, value))


changed = partial(edited, start=plain)


def _wide_result(n: Net, op: Any, bits: int) -> None:
    kind = schema.TensorType.INT64 if bits == 64 else schema.TensorType.INT32
    op.builtinOptions.outputType = n.graph.tensors[op.outputs[0]].type = kind


def _padded(kind: str, rank: int, n: Net, x: int) -> Any:
    return n.pad(n.feed("ranked", [2] * rank), [[0, 0]] * (rank - 1) + [[1, 1]])


def _window(kind: str, n: Net, size: int = 3, **more: int) -> Any:
    return n.conv(n.feed("large", (1, 24, 24, 32)), 32 if kind == "CONV_2D" else None, size, **more)


def _ranked(kind: str, rank: int, n: Net, x: int) -> Any:
    if kind in ("ADD", "SUB", "MUL", "TRANSPOSE", "RESHAPE"):
        return common.ranked(kind, rank, n, x)
    if kind == "PACK":
        parts = [n.feed(name, [2] * (rank - 1)) for name in "ab"]
        return n.op(kind, parts, Spec([2] * rank), values_count=2)
    x = n.feed("ranked", [2] * rank)
    if kind == "BATCH_MATMUL":
        return n.matmul(x, n.feed("other", [2] * rank), adj_y=True)
    if kind == "CONCATENATION":
        return n.concat([x, n.feed("other", [2] * rank)])
    if kind == "SLICE":
        return n.slice(x, -1, 0, 1)
    return n.softmax(x) if kind == "SOFTMAX" else n.reduce(kind, x, [rank - 1])


def _dense(kind: str, keeps_axes: int, n: Net, x: int) -> Any:
    return n.dense(n.feed("rows", (1, 8, 32)[1 - keeps_axes :]), 32)


def _pooled(kind: str, size: int, n: Net, x: int) -> Any:
    return n.pool(kind, n.feed("large", (1, 48, 48, 32)), size, 1)


def _joined(kind: str, count: int, n: Net, x: int) -> Any:
    return n.concat([n.feed(f"part{i}", IMAGE) for i in range(count)])


def _blocks(kind: str, form: str, has_blocks: int) -> Net:
    return common.blocks(kind, form, 0) if has_blocks else plain(kind, form)


def _version(n: Net, op: Any, version: int) -> None:
    n.model.operatorCodes[op.opcodeIndex].version = version


_CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D"
_LAYERS = f"{_CONVOLUTIONS} FULLY_CONNECTED TRANSPOSE_CONV"
_POOLS = "AVERAGE_POOL_2D MAX_POOL_2D"
_REAL = ("kFloat", "kInt8", "kInt16", "kDynamic")
PROBES = [
    Probe(
        "kRank",
        "ADD SUB MUL TRANSPOSE RESHAPE BATCH_MATMUL CONCATENATION SLICE SOFTMAX MEAN PACK",
        [4, 5, 6],
        varied(_ranked),
        _REAL,
    ),
    Probe("kInputs", "CONCATENATION", [2, 5, 12], varied(_joined), _REAL),
    Probe("kComputedInputs", f"{_LAYERS} PAD SLICE MEAN", [1, 2], edited(common.computed), _REAL),
    Probe("kIndexBits", "PAD SLICE MEAN", [32, 64], edited(common.wide_indices), _REAL),
    Probe(
        "kIndexRank",
        "GATHER",
        [0, 1, 2, 3],
        varied(lambda _, v, n, x: n.gather(n.weights(16, 32), _ids(n, *[2] * v))),
        _REAL,
    ),
    Probe(
        "kActivation",
        "MUL CONV_2D TRANSPOSE_CONV",
        [0, 1, 3, 4],
        option("fusedActivationFunction"),
        _REAL,
    ),
    Probe("kBeta", "SOFTMAX", [0.5, 1, 2], option("beta"), _REAL),
    Probe("kWeightBits", _LAYERS, [2, 4, 8], common.weight_bits, ("kInt8", "kInt16", "kDynamic")),
    Probe("kWeightBits", "DEQUANTIZE", [4, 8, 16], common.weight_bits, ["kStored"]),
    Probe("kBlocks", "FULLY_CONNECTED", [0, 1], _blocks, ["kDynamic"]),
    Probe("kVersion", _CONVOLUTIONS, [3, 6, 7], edited(_version), ("kInt8", "kDynamic")),
    Probe("kVersion", "FULLY_CONNECTED", [9, 12, 13, 14], edited(_version), ("kInt8", "kDynamic")),
    Probe("kVersion", "TRANSPOSE_CONV", [3, 4], edited(_version), _REAL),
    Probe("kVersion", "TOPK_V2", [1, 2], changed(_version), _REAL),
    Probe("kResultBits", "ARG_MAX ARG_MIN", [32, 64], changed(_wide_result), _REAL),
    Probe("kRank", "PAD", [2, 3, 4, 5, 6], varied(_padded), _REAL),
    Probe("kKeepsAxes", "FULLY_CONNECTED", [0, 1], varied(_dense), _REAL),
    Probe(
        "kGroups",
        "CONV_2D",
        [1, 2],
        varied(lambda _, v, n, x: n.conv(x, 32, groups=v)),
        _REAL,
    ),
    Probe(
        "kWindowStride",
        _CONVOLUTIONS,
        [1, 2, 3, 4, 8],
        varied(lambda kind, v, n, x: _window(kind, n, stride=v)),
        _REAL,
    ),
    Probe(
        "kDilatedStride",
        _CONVOLUTIONS,
        [1, 2],
        varied(lambda kind, v, n, x: _window(kind, n, stride=v, dilation=3)),
        _REAL,
    ),
    Probe("kPoolWindow", _POOLS, [2, 7, 8, 16, 40], varied(_pooled), _REAL),
    Probe(
        "kStride",
        "STRIDED_SLICE",
        [-1, 1, 2],
        stepped(lambda _, v, n, x: common.strided(v, 0, n, x)),
        _REAL,
    ),
    Probe(
        "kAxisMasks",
        "STRIDED_SLICE",
        [0, 1],
        stepped(lambda _, v, n, x: common.strided(1, v, n, x)),
        _REAL,
    ),
]


def _with_float_ends(model: bytes) -> bytes:
    n = Net()
    n.model = parse(model)
    n.subgraph(0)
    inputs, outputs, inner = list(n.graph.inputs), list(n.graph.outputs), n.graph.operators
    n.graph.inputs, n.graph.outputs, n.graph.operators = [], [], []
    for t in map(int, inputs):
        if n.graph.tensors[t].type == schema.TensorType.INT8:
            n.op("QUANTIZE", [Spec(n.graph.tensors[t].shape)], t)
        else:
            n.graph.inputs.append(t)
    n.graph.operators += inner
    for t in map(int, outputs):
        is_int8 = n.graph.tensors[t].type == schema.TensorType.INT8
        n.output(n.op("DEQUANTIZE", [t], Spec(n.graph.tensors[t].shape), 2) if is_int8 else t)
    return n.build()


def is_taken(toolchain: str, n: Net) -> bool:
    # Rockchip's compiler adds reshapes and transposes at a model's ends by itself, and leaves some
    # operators to the CPU only where they read an int8 input directly.
    def runs(model: bytes) -> bool:
        return not set(TOOLCHAINS[toolchain](model).on_cpu) - {"Reshape", "Transpose"}

    try:
        return runs(n.build()) or (toolchain == "rockchip" and runs(_with_float_ends(n.build())))
    except RuntimeFailure:
        return False


def table(toolchain: str, taken: Callable[[Net], bool]) -> Iterator[str]:
    yield f"// The output of tests/oracle/accelerator_probes.py {toolchain}."
    forms = {kind: [f for f in forms_of(kind) if taken(plain(kind, f))] for kind in sorted(STEPS)}
    yield from common.rows(forms, PROBES, taken)


if __name__ == "__main__":
    print(*table(sys.argv[1], partial(is_taken, sys.argv[1])), sep="\n")
