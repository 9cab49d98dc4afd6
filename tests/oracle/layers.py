"""Float layers on both sides of the limits of TFLite Micro and of an Ethos-U."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from builder import Builder, Spec, const

SAME, VALID = 0, 1


@dataclass
class Layer:
    """A tuple stands for a float tensor of that shape."""

    name: str
    inputs: list[Any]
    output: Any
    options: dict[str, Any]


def layer(name: str, inputs: list[Any], output: Any, **options: Any) -> Layer:
    return Layer(name, inputs, output, options)


def weights(*shape: int) -> Spec:
    return const(np.random.default_rng(1).normal(0, 0.3, shape), "float32")


def side_by_side(layers: list[Layer]) -> bytes:
    """One model in which each layer has its own inputs, and an output named after its place."""
    builder = Builder()
    for i, item in enumerate(layers):
        inputs = [Spec(x) if isinstance(x, tuple) else x for x in item.inputs]
        outputs = item.output if isinstance(item.output, list) else [item.output]
        specs = [Spec(y) if isinstance(y, tuple) else y for y in outputs]
        made = [builder.tensor(y, f"{item.name}_{i}_{k}") for k, y in enumerate(specs)]
        builder.output(*builder.op(item.name, inputs, made, **item.options))
    return builder.build()


def _windows(size: int, window: int, stride: int, padding: int) -> int:
    return -(-(size - (window - 1) * padding) // stride)


def conv(
    window: int,
    stride: int = 1,
    padding: int = SAME,
    dilation: int = 1,
    *,
    depthwise: bool = False,
    shape: Any = (1, 12, 12, 4),
    depth: int = 4,
    groups: int = 1,
) -> Layer:
    batch, height, width, channels = shape
    reach = (window - 1) * dilation + 1
    out = (batch, *(_windows(n, reach, stride, padding) for n in (height, width)), depth)
    options = {
        "stride_h": stride,
        "stride_w": stride,
        "padding": padding,
        "dilation_h_factor": dilation,
        "dilation_w_factor": dilation,
    }
    if depthwise:
        inputs = [shape, weights(1, window, window, depth), weights(depth)]
        return layer(
            "DEPTHWISE_CONV_2D", inputs, out, depth_multiplier=depth // channels, **options
        )
    inputs = [shape, weights(depth, window, window, channels // groups), weights(depth)]
    return layer("CONV_2D", inputs, out, **options)


def pool(kind: str, window: int, stride: int, padding: int, size: int = 20) -> Layer:
    out = _windows(size, window, stride, padding)
    return layer(
        f"{kind}_POOL_2D",
        [(1, size, size, 2)],
        (1, out, out, 2),
        padding=padding,
        stride_h=stride,
        stride_w=stride,
        filter_height=window,
        filter_width=window,
    )


def transposed(stride_h: int, stride_w: int, padding: int = SAME, height: int = 4) -> Layer:
    rows = min(height, 3)
    out = (
        1,
        height * stride_h + (rows - stride_h) * padding,
        4 * stride_w + (3 - stride_w) * padding,
        2,
    )
    inputs = [list(out), weights(2, rows, 3, 3), (1, height, 4, 3)]
    return layer(
        "TRANSPOSE_CONV", inputs, out, stride_h=stride_h, stride_w=stride_w, padding=padding
    )


def resize(kind: str, before: Any, after: Any, **options: Any) -> Layer:
    return layer(f"RESIZE_{kind}", [(1, *before, 2), list(after)], (1, *after, 2), **options)


def reduce(name: str, shape: Any, axes: list[int], keep: bool = True) -> Layer:
    out = np.empty(shape).sum(tuple(axes), keepdims=keep).shape
    return layer(name, [shape, axes], out, keep_dims=keep)


def transpose(shape: Any, order: list[int]) -> Layer:
    return layer("TRANSPOSE", [shape, order], tuple(shape[axis] for axis in order))


def stride(shape: Any, steps: list[int]) -> Layer:
    out = np.empty(shape)[tuple(slice(None, None, step) for step in steps)].shape
    zeros = [0] * len(shape)
    return layer("STRIDED_SLICE", [shape, zeros, zeros, steps], out, begin_mask=15, end_mask=15)


X = (1, 4, 6, 8)

WEIGHTED = [
    *(
        conv(3, step, padding, depthwise=depthwise)
        for depthwise in (False, True)
        for step in (1, 3, 4)
        for padding in (SAME, VALID)
    ),
    conv(1, 4),
    conv(4, 4),
    conv(3, 1, SAME, 3),
    conv(2, 4, VALID, 2),
    conv(3, shape=(2, 6, 6, 4)),
    conv(3, groups=2),
    conv(3, depthwise=True, depth=8),
    conv(3, depthwise=True, shape=(1, 8, 8, 1)),
    *(
        pool(kind, *rest)
        for kind in ("AVERAGE", "MAX")
        for rest in [
            (2, 2, VALID),
            (8, 1, SAME),
            (9, 1, SAME),
            (9, 1, VALID),
            (4, 4, VALID),
            (4, 4, SAME),
            (5, 4, SAME),
            (20, 20, VALID),
            (20, 20, SAME),
        ]
    ),
    transposed(1, 1),
    transposed(2, 2),
    transposed(2, 2, VALID),
    transposed(3, 3),
    transposed(1, 2),
    transposed(1, 2, height=1),
    layer("FULLY_CONNECTED", [(3, 16), weights(5, 16), weights(5)], (3, 5)),
    layer("BATCH_MATMUL", [(2, 3, 4), (2, 4, 5)], (2, 3, 5)),
]

ARITHMETIC = [
    *(
        layer(name, [X], X)
        for name in [
            "ABS",
            "ELU",
            "HARD_SWISH",
            "LOGISTIC",
            "TANH",
            "RELU",
            "RELU6",
            "LOG_SOFTMAX",
            "L2_NORMALIZATION",
        ]
    ),
    *(
        layer(name, [X, other], X)
        for name in ["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"]
        for other in [X, (1, 1, 1, 8)]
    ),
    layer("ADD", [(1, 4, 1, 8), (1, 1, 6, 8)], X),
    layer("LEAKY_RELU", [X], X, alpha=0.2),
    layer("PRELU", [X, weights(1, 1, 8)], X),
    layer("SOFTMAX", [X], X, beta=1.0),
    layer("SOFTMAX", [(1, 256, 257, 2)], (1, 256, 257, 2), beta=1.0),
    layer("LESS", [X, X], Spec(X, "bool")),
    layer("ARG_MAX", [X, const(3)], Spec(X[:3], "int32"), output_type=2),
    layer("ARG_MAX", [X, const(1)], Spec((1, 6, 8), "int32"), output_type=2),
    layer("ARG_MAX", [(1, 128), const(1)], Spec((1,), "int32"), output_type=2),
    layer("ARG_MIN", [X, const(3)], Spec(X[:3], "int32"), output_type=2),
    *(reduce(name, X, axes) for name in ["MEAN", "SUM", "REDUCE_MAX"] for axes in [[1, 2], [3]]),
    reduce("MEAN", (1, 6, 8), [2]),
    reduce("MEAN", (2, 6, 8), [2]),
    reduce("MEAN", (3, 8), [1], keep=False),
    reduce("MEAN", (2, 4, 6, 8), [1, 2], keep=False),
    reduce("MEAN", (1, 1, 4097, 2), [2]),
    *(
        resize(kind, *sizes, **options)
        for kind in ("BILINEAR", "NEAREST_NEIGHBOR")
        for *sizes, options in [
            ((3, 4), (6, 8), {}),
            ((3, 4), (24, 32), {}),
            ((3, 4), (9, 12), {}),
            ((3, 4), (6, 16), {}),
            ((4, 4), (2, 2), {}),
            ((1, 1), (5, 7), {}),
            ((1, 4), (1, 16), {}),
            ((3, 4), (6, 8), {"half_pixel_centers": True}),
            ((3, 4), (12, 16), {"half_pixel_centers": True}),
            ((3, 4), (5, 7), {"align_corners": True}),
            ((3, 4), (6, 8), {"align_corners": True}),
        ]
    ),
]

MOVEMENT = [
    layer("RESHAPE", [X, [24, 8]], (24, 8)),
    layer("SQUEEZE", [X], X[1:]),
    layer("EXPAND_DIMS", [X[1:], [0]], X),
    layer("CONCATENATION", [X, X], (1, 4, 6, 16), axis=3),
    layer("PACK", [X[1:], X[1:]], (4, 2, 6, 8), axis=1, values_count=2),
    layer("UNPACK", [(2, 3, 4)], [(3, 4)] * 2, num=2),
    layer("SPLIT", [const(3), X], [(1, 4, 6, 4)] * 2, num_splits=2),
    layer("SPLIT_V", [X, [1, 3], const(1)], [(1, 1, 6, 8), (1, 3, 6, 8)], num_splits=2),
    layer("SLICE", [X, [0, 1, 1, 1], [1, 2, 2, 2]], (1, 2, 2, 2)),
    *(stride(X, steps) for steps in [[1, 2, 3, 1], [1, 1, 1, 2], [1, -1, 1, 1]]),
    stride((4, 6), [2, 1]),
    stride((4, 2, 2, 2), [2, 1, 1, 1]),
    layer("PAD", [X, [[1, 0], [1, 1], [0, 2], [0, 3]]], (2, 6, 8, 11)),
    layer("PADV2", [X, [[0, 0], [1, 1], [0, 2], [0, 0]], [0.5]], (1, 6, 8, 8)),
    layer("MIRROR_PAD", [X, [[0, 0], [1, 1], [2, 2], [0, 0]]], (1, 6, 10, 8)),
    transpose(X, [0, 3, 1, 2]),
    transpose((2, 4, 6, 8), [3, 2, 1, 0]),
    transpose((2, 2, 300, 300), [3, 2, 1, 0]),
    *(layer("REVERSE_V2", [X, axes], X) for axes in [[1], [2], [3], [1, 2]]),
    layer("REVERSE_V2", [(2, 2, 2, 2), [0]], (2, 2, 2, 2)),
    layer("GATHER", [X, [1, 0]], (1, 2, 6, 8), axis=1),
    layer("SPACE_TO_DEPTH", [X], (1, 2, 3, 32), block_size=2),
    layer("DEPTH_TO_SPACE", [X], (1, 8, 12, 2), block_size=2),
    layer("SPACE_TO_BATCH_ND", [X, [2, 2], [[0, 0], [0, 0]]], (4, 2, 3, 8)),
    layer("BROADCAST_TO", [(1, 8), [3, 8]], (3, 8), version=2),
    layer("SELECT_V2", [Spec(X, "bool"), X, X], X),
]
