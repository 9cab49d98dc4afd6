"""One small float model for each operator and notable variant of it.

The tests of delegation and of old runtimes, and the measurement of operators' costs, share them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from builder import Spec
from net import Net

Step = Callable[[Net, int], Any]

_UNARY = [
    "RELU",
    "RELU6",
    "RELU_N1_TO_1",
    "RELU_0_TO_1",
    "LOGISTIC",
    "TANH",
    "HARD_SWISH",
    "ABS",
    "GELU",
    "ELU",
    "EXP",
    "LOG",
    "SQRT",
    "RSQRT",
    "SIN",
    "FLOOR",
    "L2_NORMALIZATION",
    "LOG_SOFTMAX",
]
_BINARY = [
    "ADD",
    "SUB",
    "MUL",
    "DIV",
    "MAXIMUM",
    "MINIMUM",
    "SQUARED_DIFFERENCE",
    "POW",
    "GREATER",
    "LESS",
    "EQUAL",
]
_RIM = [[0, 0], [1, 1], [1, 1], [0, 0]]


def _shaped(n: Net, name: str, x: int, more: list[Any], change: Any, **options: Any) -> Any:
    """An operator on `x` and `more`. `change` does to an array what it does to the shape."""
    return n.op(name, [x, *more], Spec(change(np.empty(n.shape(x))).shape), **options)


def _unary(name: str, n: Net, x: int) -> Any:
    return n.map(name, x)


def _binary(name: str, n: Net, x: int) -> Any:
    return n.zip(name, x, n.feed("other", n.shape(x), n.draws["x"]))


def _reduce(name: str, axes: list[int], n: Net, x: int) -> Any:
    return n.reduce(name, x, axes)


def _pad(name: str, n: Net, x: int) -> Any:
    more = [_RIM, n.floats(1.0)] if name == "PADV2" else [_RIM]
    return _shaped(n, name, x, more, lambda a: np.pad(a, _RIM))


def _resize(name: str, n: Net, x: int) -> Any:
    size = [2 * extent for extent in n.shape(x)[1:3]]
    return _shaped(n, name, x, [size], lambda a: a.repeat(2, 1).repeat(2, 2))


def _strided(step: int, n: Net, x: int) -> Any:
    more = [[0] * 4, [*n.shape(x)[:3], 8], [1, 1, 1, step]]
    return _shaped(n, "STRIDED_SLICE", x, more, lambda a: a[..., :8:step])


def _transposed(n: Net, x: int) -> Any:
    batch, height, width, depth = n.shape(x)
    shape = [batch, 2 * height, 2 * width, depth]
    inputs = [shape, n.weights(depth, 2, 2, depth), x]
    return n.op("TRANSPOSE_CONV", inputs, Spec(shape), 3, stride_h=2, stride_w=2)


def lstm(n: Net, steps: int = 16, width: int = 64) -> Any:
    gates = [n.weights(width, width, deviation=0.1) for _ in range(8)]
    biases = [n.weights(width) for _ in range(4)]
    state = [Spec((1, width), variable=True)] * 2
    inputs = [n.feed("steps", (1, steps, width)), *gates, *[None] * 3, *biases, None, None, *state]
    name = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    return n.op(name, [*inputs, *[None] * 4], Spec((1, steps, width)), fused_activation_function=4)


# Those with weights. The part of a name before any space is the operator's type.
LAYERS: dict[str, Step] = {
    "CONV_2D": lambda n, x: n.conv(x, 32, act=1),
    "CONV_2D grouped": lambda n, x: n.conv(x, 32, groups=2),
    "DEPTHWISE_CONV_2D": lambda n, x: n.conv(x, None, 3),
    "DEPTHWISE_CONV_2D large": lambda n, x: n.conv(x, None, 7),
    "FULLY_CONNECTED": lambda n, x: n.dense(n.feed("rows", (64, 128)), 128, act=1),
    "FULLY_CONNECTED vector": lambda n, x: n.dense(n.feed("row", (1, 512)), 512),
    "FULLY_CONNECTED rank 3": lambda n, x: n.dense(n.feed("rows", (2, 8, 64)), 64, bias=None),
    "TRANSPOSE_CONV": _transposed,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lambda n, x: lstm(n),
    "BATCH_MATMUL constant": lambda n, x: n.matmul(x, n.weights(n.shape(x)[3], 64)),
}

OTHERS: dict[str, Step] = {
    **{name: partial(_unary, name) for name in _UNARY},
    **{name: partial(_binary, name) for name in _BINARY},
    **{name: partial(_pad, name) for name in ["PAD", "PADV2", "MIRROR_PAD"]},
    **{name: partial(_resize, name) for name in ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"]},
    **{
        name: partial(_reduce, name, [1, 2]) for name in ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"]
    },
    "MEAN last": partial(_reduce, "MEAN", [3]),
    "LEAKY_RELU": lambda n, x: n.map("LEAKY_RELU", n.feed("signed", n.shape(x)), alpha=0.2),
    "LEAKY_RELU negative": lambda n, x: n.map(
        "LEAKY_RELU", n.feed("signed", n.shape(x)), alpha=-1.0
    ),
    "PRELU": lambda n, x: n.zip("PRELU", n.feed("signed", n.shape(x)), n.weights(n.shape(x)[3])),
    "SOFTMAX": lambda n, x: n.softmax(x),
    "AVERAGE_POOL_2D": lambda n, x: n.pool("AVERAGE_POOL_2D", x),
    "MAX_POOL_2D": lambda n, x: n.pool("MAX_POOL_2D", x),
    "BATCH_MATMUL": lambda n, x: n.matmul(x, x, adj_y=True),
    "TRANSPOSE": lambda n, x: n.transpose(x, 0, 3, 1, 2),
    "RESHAPE": lambda n, x: n.flat(x),
    "CONCATENATION": lambda n, x: n.concat([x, x]),
    "CONCATENATION many": lambda n, x: n.concat([x] * 6),
    "SLICE": lambda n, x: n.slice(x, 3, 0, 8),
    "STRIDED_SLICE": partial(_strided, 1),
    "STRIDED_SLICE skipping": partial(_strided, 2),
    "SQUEEZE": lambda n, x: _shaped(n, "SQUEEZE", x, [], lambda a: a[0], squeeze_dims=[0]),
    "EXPAND_DIMS": lambda n, x: _shaped(n, "EXPAND_DIMS", x, [[0]], lambda a: a[None]),
    "PACK": lambda n, x: _shaped(n, "PACK", x, [x], lambda a: np.stack([a, a]), values_count=2),
    "GATHER": lambda n, x: _shaped(n, "GATHER", x, [[0]], lambda a: a),
    "TILE": lambda n, x: _shaped(n, "TILE", x, [[2, 1, 1, 1]], lambda a: a.repeat(2, 0)),
}


def image(n: Net, side: int, depth: int = 32) -> int:
    return n.feed("x", (1, side, side, depth), lambda random, shape: random.uniform(0.2, 3, shape))


def alone(step: Callable[[Net], Any]) -> Net:
    n = Net()
    made = step(n)
    n.output(*(made if isinstance(made, list) else [made]))
    n.graph.inputs = [t for t in n.graph.inputs if t in n.graph.operators[-1].inputs]
    return n


def _apply(n: Net, step: Step, size: int) -> Any:
    """The step on a positive image. If it takes another input in its place, the image is left out."""
    x = image(n, size)
    y = step(n, x)
    if x not in n.graph.operators[-1].inputs:
        n.graph.inputs.remove(x)
    return y


def model_of(step: Step, size: int = 8) -> Net:
    n = Net()
    return n.out(y=_apply(n, step, size))


def side_by_side(steps: dict[str, Step]) -> Net:
    """All steps in one model, each with inputs of its own."""
    n = Net()
    for index, step in enumerate(steps.values()):
        n.out(**{f"y{index}": _apply(n, step, 8)})
        for tensor in (n.graph.tensors[i] for i in n.graph.inputs):
            if not tensor.name[-1].isdigit():
                n.draws[f"{tensor.name}{index}"] = n.draws[tensor.name]
                tensor.name += str(index)
    return n
