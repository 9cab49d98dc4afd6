"""Gives a float model of one operator other types, without the converter.

Probes of a runtime need forms that the converter avoids. The values are arbitrary.
"""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from builder import Spec
from net import Net

STEP = 1 / 32
# The axis of the weights that counts output channels, and the operand that is the bias.
LAYER_OPERANDS = {
    "CONV_2D": (0, 2),
    "DEPTHWISE_CONV_2D": (3, 2),
    "FULLY_CONNECTED": (0, 2),
    "TRANSPOSE_CONV": (0, 3),
    "BATCH_MATMUL": (-1, 2),
}
_FIXED_INT8_RESULTS = {
    "LOGISTIC": (1 / 256, -128),
    "SOFTMAX": (1 / 256, -128),
    "TANH": (1 / 128, 0),
    "L2_NORMALIZATION": (1 / 128, 0),
    "LOG_SOFTMAX": (1 / 16, 127),
}


def retype(
    n: Net, index: int, dtype: str, scale: float, zero: int = 0, axis: int | None = None
) -> None:
    tensor = n.graph.tensors[index]
    scales = 1 if axis is None else tensor.shape[axis]
    tensor.type = getattr(schema.TensorType, dtype.upper())
    tensor.quantization = schema.QuantizationParametersT(
        scale=[scale] * scales,
        zeroPoint=[zero] * scales,
        quantizedDimension=(axis or 0) % max(len(tensor.shape), 1),
    )
    if tensor.buffer:
        bits = int(dtype.lstrip("uint")) * int(np.prod(tensor.shape))
        n.model.buffers[tensor.buffer].data = np.ones(-(-bits // 8), np.uint8)
        if dtype in ("int32", "int64"):
            n.model.buffers[tensor.buffer].data[:] = 0


def type_of(n: Net) -> str:
    names = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    return str(names[n.model.operatorCodes[n.graph.operators[-1].opcodeIndex].builtinCode])


def in_form(n: Net, values: str, weights: str = "int8", stored: bool = False) -> Net:
    """`values` is the type of what is computed. `stored` weights get a DEQUANTIZE."""
    op, kind = n.graph.operators[-1], type_of(n)
    axis, bias = LAYER_OPERANDS.get(kind, (None, None))
    for place, index in [*enumerate(op.inputs), *((None, t) for t in op.outputs)]:
        tensor: Any = n.graph.tensors[index]
        if index < 0 or tensor.type != schema.TensorType.FLOAT32:
            continue
        if axis is not None and place == 1 and tensor.buffer:
            if weights != "float32":
                retype(n, index, weights, STEP, axis=axis)
            if stored:
                op.inputs[1] = n.op("DEQUANTIZE", [index], Spec(tensor.shape), 2)
                n.graph.operators.reverse()
        elif values == "float32":
            continue
        elif axis is not None and place == bias:
            retype(n, index, "int64" if values == "int16" else "int32", STEP * STEP, axis=0)
        elif place is None and kind in _FIXED_INT8_RESULTS:
            fixed = _FIXED_INT8_RESULTS[kind] if values == "int8" else (1 / 32768, 0)
            retype(n, index, values, *fixed)
        elif kind != "DEQUANTIZE" or place is not None:
            retype(n, index, values, STEP)
    return n
