"""One-operator models with random weights, in every quantized form."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from builder import Spec, const, one_op

Shape = tuple[int, ...]
INT32 = 2


@dataclass(frozen=True)
class Layer:
    op: str
    data: Shape
    weights: Shape
    output: Shape
    options: dict[str, Any] = field(default_factory=dict)
    bias: bool = True

    @property
    def axis(self) -> int:
        return 3 if self.op == "DEPTHWISE_CONV_2D" else 0


@dataclass(frozen=True)
class Form:
    data: str
    weights: str
    bias: str
    per_channel: bool = True
    computed_weights: bool = False
    weight_zero_point: int = 0


def window(stride_h: int = 1, stride_w: int = 1, **options: Any) -> dict[str, Any]:
    return {"stride_h": stride_h, "stride_w": stride_w, **options}


def random_weights(layer: Layer, form: Form) -> Spec:
    """Their real values lie within about 1."""
    random = np.random.default_rng(1)
    if form.weights == "float32":
        weights = const(random.uniform(-1, 1, layer.weights), "float32")
    else:
        top = {"int4": 7, "int16": 32767}.get(form.weights, 127)
        middle = 128 if form.weights == "uint8" else 0
        values = random.integers(-top, top, layer.weights, endpoint=True) + middle
        count = layer.weights[layer.axis] if form.per_channel else 1
        scales = (random.uniform(0.5, 1.5, count) / top).astype(np.float32)
        axis = layer.axis if form.per_channel else 0
        weights = const(values, form.weights, scales, middle + form.weight_zero_point, axis)
    return replace(weights, data=None) if form.computed_weights else weights


def activation(shape: Shape, dtype: str, reach: float, zero_point: int) -> Spec:
    if dtype == "float32":
        return Spec(shape)
    if dtype == "int16":
        return Spec(shape, dtype, np.float32(reach / 32767))
    return Spec(shape, dtype, np.float32(reach / 127), zero_point + 128 * (dtype == "uint8"))


def build(layer: Layer, form: Form) -> bytes:
    channels = layer.output[-1]
    data = activation(layer.data, form.data, 1.7, -9)
    weights = random_weights(layer, form)
    depth = layer.data[-1] if layer.op == "BATCH_MATMUL" else np.prod(layer.weights) / channels
    output = activation(layer.output, form.data, 1.9 * np.sqrt(depth), 5)
    inputs: list[Any] = [data, weights]
    if layer.op == "TRANSPOSE_CONV":
        inputs = [list(layer.output), weights, data]
    options = dict(layer.options)
    if layer.bias:
        bias = np.random.default_rng(2).uniform(-1, 1, channels)
        scales = None if form.bias == "float32" else data.scale * weights.scale
        inputs.append(const(bias if scales is None else bias / scales, form.bias, scales))
        if (form.data, form.bias) == ("int16", "int32") and layer.axis == 0:
            options["quantized_bias_type"] = INT32
    return one_op(layer.op, inputs, output, **options)
