"""Seeded graphs of supported operators, with odd shapes, broadcasts and extreme ranges."""

from collections.abc import Callable
from typing import Any

import numpy as np

from builder import Spec
from net import Net, normal

_UNARY = [
    "RELU",
    "RELU6",
    "RELU_N1_TO_1",
    "LOGISTIC",
    "TANH",
    "HARD_SWISH",
    "ABS",
    "GELU",
    "NEG",
    "SQUARE",
    "SIN",
]
_BINARY = ["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"]


class RandomSteps(Net):
    """Draws each step from the methods that start with step_. Earlier results are read again."""

    made: list[int]
    # A trained range has left a RESHAPE to a fixed shape.
    has_fixed_copy = False

    def pick(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def kinds(self, prefix: str) -> list[Callable[[int], int]]:
        return [getattr(self, name) for name in dir(self) if name.startswith(prefix)]

    def take_steps(self, count: int) -> None:
        for _ in range(count):
            x = self.pick(self.made[-1], self.made[-1], self.pick(*self.made))
            self.made.append(self.pick(*self.kinds("step_"))(x))

    def step_gate_through_reshapes(self, x: int) -> Any:
        shape = self.shape(x)
        batch = self.pick(-1, shape[0])
        flat = (shape[0], int(np.prod(shape[1:-1])), shape[-1])
        rows = self.op("RESHAPE", [x, [batch, *flat[1:]]], Spec(flat))
        rows = self.pick(
            self.softmax, lambda t: self.zip("MUL", t, t), lambda t: self.zip("ADD", t, 1.0)
        )(rows)
        return self.zip("MUL", self.op("RESHAPE", [rows, [batch, *shape[1:]]], Spec(shape)), x)


class RandomGraph(RandomSteps):
    """Every step takes a tensor of rank 4 and gives another."""

    def __init__(self, seed: int, steps: int = 8) -> None:
        super().__init__(seed)
        shape = (
            self.pick(1, 1, 2),
            self.pick(1, 4, 7, 16),
            self.pick(3, 5, 6, 16),
            self.pick(1, 3, 8, 32),
        )
        self.made = [self.feed("x", shape, normal(self.gain(), self.pick(0, 0, 1)))]
        self.take_steps(self.pick(3, steps))
        extra = self.pick(*self.made[1:-1])
        self.out(y=self.made[-1], **self.pick({}, {"z": extra}))

    def gain(self) -> float:
        return float(self.pick(1, 1, 1, 1, 1, 1, 1e-4, 0.03, 40, 1e4))

    def partner(self, x: int) -> int:
        """Something that broadcasts against `x`."""
        alike = [t for t in self.made if self.shape(t) == self.shape(x)]
        shape = [self.pick(1, extent) for extent in self.shape(x)][self.pick(0, 0, 3, 4) :]
        constant = self.weights(*shape, deviation=self.gain())
        return int(self.pick(constant, self.pick(*alike)))

    def step_conv(self, x: int) -> Any:
        depth = self.shape(x)[3]
        spacing = self.pick({}, {"stride": 2}, {"dilation": 2})
        groups = self.pick(1, 2) if depth % 2 == 0 else 1
        size, act = self.pick(1, 2, 3), self.pick(0, 1, 2, 3)
        w = self.weights(6, size, size, depth // groups, deviation=self.gain() / size / depth**0.5)
        return self.conv(x, 6, size, act, groups=groups, w=w, **spacing)

    def step_depthwise(self, x: int) -> Any:
        return self.conv(x, None, 3, self.pick(0, 3), multiplier=self.pick(1, 1, 2))

    def step_padded_conv(self, x: int) -> Any:
        batch, height, width, depth = self.shape(x)
        size, stride = self.pick(3, 3, 7), self.pick(1, 2)
        before, after = size // 2 - self.pick(0, stride - 1), size // 2
        rim = [[0, 0], [before, after], [before, after], [0, 0]]
        sides = [height + before + after, width + before + after]
        if min(sides) < size:
            return self.step_conv(x)
        padded = self.op("PAD", [x, rim], Spec((batch, *sides, depth)))
        shape = Spec((batch, *((side - size) // stride + 1 for side in sides), depth))
        inputs = [
            padded,
            self.weights(1, size, size, depth, deviation=1 / size),
            self.weights(depth),
        ]
        strides = {"stride_h": stride, "stride_w": stride}
        return self.op("DEPTHWISE_CONV_2D", inputs, shape, padding=1, depth_multiplier=1, **strides)

    def step_whole_pool(self, x: int) -> Any:
        return self.pool("AVERAGE_POOL_2D", x, min(self.shape(x)[1:3]), self.pick(1, 2))

    def step_transpose_conv(self, x: int) -> Any:
        batch, height, width, depth = self.shape(x)
        shape = [batch, 2 * height, 2 * width, 3]
        inputs = [shape, self.weights(3, 3, 3, depth), x, *self.pick([], [self.weights(3)])]
        return self.op("TRANSPOSE_CONV", inputs, Spec(shape), 3, stride_h=2, stride_w=2)

    def step_dense(self, x: int) -> Any:
        units = self.pick(1, 5, 32)
        return self.dense(x, units, self.pick(0, 1), self.gain(), bias=self.pick(..., None))

    def step_matmul(self, x: int) -> Any:
        return self.matmul(x, self.pick(x, self.weights(5, self.shape(x)[3])), adj_y=True)

    def step_unary(self, x: int) -> Any:
        return self.map(self.pick(*_UNARY), x)

    def step_slopes(self, x: int) -> Any:
        if self.pick(True, False):
            return self.zip("PRELU", x, self.weights(self.shape(x)[3]))
        return self.map("LEAKY_RELU", x, alpha=self.pick(0.01, 0.3, -0.5, 2.0))

    def step_root(self, x: int) -> Any:
        positive = self.zip("ADD", self.map(self.pick("ABS", "SQUARE"), x), self.pick(1e-6, 0.1))
        return self.map(self.pick("SQRT", "RSQRT", "LOG"), positive)

    def step_rows(self, x: int) -> Any:
        name = self.pick("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION")
        return self.softmax(x) if name == "SOFTMAX" else self.map(name, x)

    def step_binary(self, x: int) -> Any:
        return self.zip(self.pick(*_BINARY), *self.pick(list, reversed)([x, self.partner(x)]))

    def step_sum(self, x: int) -> Any:
        return self.zip("ADD", x, self.partner(x), fused_activation_function=self.pick(0, 1, 3))

    def step_select(self, x: int) -> Any:
        return self.select(self.zip("GREATER", x, self.partner(x)), x, self.partner(x))

    def step_pool(self, x: int) -> Any:
        size = min(2, *self.shape(x)[1:3])
        return self.pool(self.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), x, size, self.pick(1, 2))

    def step_reduce(self, x: int) -> Any:
        name = self.pick("MEAN", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
        return self.reduce(name, x, self.pick([1, 2], [3], [1]))

    def step_concat(self, x: int) -> Any:
        alike = [t for t in self.made if self.shape(t)[:3] == self.shape(x)[:3]]
        return self.concat([x, self.pick(*alike, self.weights(*self.shape(x)))])

    def step_move(self, x: int) -> Any:
        moved = self.transpose(x, 0, *self.pick((2, 1, 3), (3, 1, 2)))
        return self.slice(moved, 3, self.shape(moved)[3] // 2, self.shape(moved)[3])

    def step_pad(self, x: int) -> Any:
        padded = Spec(np.add(self.shape(x), (0, 1, 2, 0)))
        fill = self.pick([], [self.floats(-self.gain())])
        inputs = [x, [[0, 0], [1, 0], [1, 1], [0, 0]], *fill]
        return self.op("PADV2" if fill else "PAD", inputs, padded)

    def step_resize(self, x: int) -> Any:
        batch, height, _, depth = self.shape(x)
        name = self.pick("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
        return self.op(name, [x, [height + 2, 4]], Spec((batch, height + 2, 4, depth)))

    def step_trained(self, x: int) -> Any:
        self.has_fixed_copy = True
        return self.pair(self.map("TANH", x), self.pick(1 / 128, 0.005, 0.02), self.pick(0, -7))

    def step_branch(self, x: int) -> Any:
        condition = self.zip("GREATER", self.feed(f"c{len(self.made)}", (1,)), 0.0)
        return self.branch(condition, [x], lambda t: [self.step_unary(t)], lambda t: [t])[0]
