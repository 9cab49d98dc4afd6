"""What the tests of arithmetic operators share: many operators with drawn scales in one model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from builder import Builder, Spec

BACKENDS = ["reference", "micro"]


class Draw:
    """Seeded quantization parameters for one type."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.random = np.random.default_rng(7)

    def spec(self, shape: Any, width: float = 8, zero_point: int | None = None) -> Spec:
        """A tensor whose real range is within a factor of 3 of `width`."""
        if self.dtype.startswith("float") or np.dtype(self.dtype).itemsize > 2:
            return Spec(shape, self.dtype)
        info = np.iinfo(self.dtype)
        scale = width * 3 ** self.random.uniform(-1, 1) / (info.max - info.min)
        if self.dtype == "int16":
            zero_point = 0
        elif zero_point is None:
            zero_point = int(self.random.integers(info.min, info.max))
        return Spec(shape, self.dtype, scale, zero_point)


def repeated(dtype: str, cases: Any, add: Callable[[Builder, Draw, Any], int]) -> bytes:
    """A model with an output for each case, since starting the programs is what takes time."""
    builder, draw = Builder(), Draw(dtype)
    for case in cases:
        builder.output(add(builder, draw, case))
    return builder.build()


def forms(table: dict[str, str]) -> list[tuple[str, str, str]]:
    """(operator, type, backend) from words such as "int8" for LiteRT and "micro:int8"."""
    return [
        (op, word.removeprefix("micro:"), BACKENDS[word.startswith("micro:")])
        for op, words in table.items()
        for word in words.split()
    ]
