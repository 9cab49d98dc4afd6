"""Measures what each operator costs in a real runtime, and prints the rows of its cost table.

Each form of each operator is timed on one thread at several shapes, and a price is fitted for each
kind of work that converter/targets/cost_model.h names. The rows go into cost_tables.cc there.
"""

import itertools
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import new_parser, print_setup

ARGUMENTS = new_parser(__doc__)
ARGUMENTS.add_argument("runtime", choices=["xnnpack", "builtin", "micro"])
ARGUMENTS.add_argument("types", nargs="*", help="operator types; all by default")
SECONDS = 0.01
PLAIN = ["--effort", "fast", "--no-rescue"]
LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"

# The side of the image, input and output channels, the side of the window, and the stride.
CONVOLUTIONS = [
    (96, 3, 16, 3, 2),
    (96, 3, 32, 3, 2),
    (48, 16, 8, 1, 1),
    (48, 8, 48, 1, 1),
    (32, 16, 16, 3, 1),
    (32, 32, 1, 3, 1),
    (32, 8, 8, 5, 1),
    (24, 64, 4, 3, 1),
    (16, 128, 128, 3, 1),
    (28, 24, 144, 1, 1),
    (28, 144, 24, 1, 1),
    (14, 64, 64, 3, 1),
    (14, 96, 384, 1, 1),
    (7, 512, 256, 1, 1),
    (112, 3, 64, 7, 2),
    (56, 64, 64, 3, 1),
    (14, 256, 256, 3, 1),
    (7, 512, 512, 3, 1),
    (2, 512, 512, 1, 1),
]
# The same without output channels.
DEPTHWISE = [
    (64, 8, 3, 1),
    (64, 16, 3, 1),
    (48, 24, 3, 1),
    (48, 96, 3, 2),
    (14, 384, 3, 1),
    (32, 32, 5, 1),
    (14, 240, 5, 1),
    (64, 16, 1, 1),
    (14, 240, 1, 1),
]
# Rows, depth and columns.
PRODUCTS = [
    (1, 640, 128),
    (1, 1024, 1024),
    (8, 512, 1024),
    (98, 64, 64),
    (98, 64, 256),
    (56, 768, 384),
]
ATTENTIONS = [
    (98, 64, 98),
    (98, 98, 64),
    (196, 64, 196),
    (128, 128, 32),
    (1, 64, 256),
    (64, 512, 256),
    (16, 32, 16),
]
# The side and the channels of images.
TRANSPOSED = [(64, 8), (48, 16), (32, 32), (24, 64), (16, 128), (8, 256), (2, 256)]
IMAGES = [(64, 16), (32, 64), (16, 256)]


@dataclass(frozen=True)
class Work:
    """As in cost_model.cc."""

    units: float
    runs: float = 0
    weights: float = 0
    inputs: float = 0
    # Only in layers, whose units are then taps of positions.
    channels: int = 0
    depth: int = 1

    def amounts(self, tile: int, lanes: int) -> list[float]:
        width = math.ceil(self.channels / tile) * tile or 1
        depth = math.ceil(self.depth / lanes) * lanes
        return [self.units * width * depth, self.runs * width, self.weights, self.inputs]


def work_of(kind: str, variant: str, graph: Any) -> Work:
    op = graph.operators[-1]
    shapes = [graph.tensors[t].shape for t in [*op.inputs, *op.outputs] if t >= 0]
    sizes = [math.prod(shape) for shape in shapes]
    channels = shapes[-1][-1]
    positions = sizes[-1] / channels
    if kind == LSTM:
        return Work(8 * sizes[1] * positions, sizes[-1])
    if kind == "DEPTHWISE_CONV_2D":
        taps = next(
            most for most in (3, 9, 25, sizes[1] // channels) if most * channels >= sizes[1]
        )
        return Work(positions * taps, positions, channels=channels)
    if kind == "BATCH_MATMUL":
        return Work(positions, positions, sizes[1], sizes[0], channels, shapes[0][-1])
    if kind in ("CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"):
        taps, read = math.prod(shapes[1][1:-1]), sizes[2 if kind == "TRANSPOSE_CONV" else 0]
        taps /= 4 if kind == "TRANSPOSE_CONV" else 1
        return Work(positions * taps, positions, sizes[1], read, channels, shapes[1][-1])
    units = sizes[-1] if kind in ("SLICE", "STRIDED_SLICE") else max(sizes)
    by_rows = variant == "kBroadcast" or kind.endswith(
        ("POOL_2D", "SOFTMAX", "NORMALIZATION", "MEAN", "SUM", "_MAX", "_MIN", "BILINEAR")
    )
    if by_rows or kind == "CONCATENATION":
        return Work(units, units / shapes[0][-1])
    if kind in ("PAD", "SLICE", "STRIDED_SLICE", "DEPTH_TO_SPACE"):
        return Work(units, units / channels)
    return Work(units)


def fitted_price(works: list[Work], times: list[float]) -> str:
    """The non-negative prices and the padding with the least relative error."""
    fits = []
    tiles = [1, 8, 16, 32, 64] if works[0].channels else [1]
    for tile, lanes in itertools.product(tiles, [1, 4, 8] if works[0].depth > 1 else [1]):
        shares = np.array([w.amounts(tile, lanes) for w in works]) / np.array(times)[:, None]
        for used in itertools.product([1], *[[0, 1]] * 3):
            prices = np.linalg.lstsq(shares * used, np.ones(len(times)), rcond=None)[0] * used
            if prices[0] > 0 and prices.min() >= 0:
                # A further term has to earn its place.
                error = np.mean((shares @ prices - 1) ** 2) + 0.002 * (sum(used) + (tile > 1))
                fits.append((error, [*(abs(float(f"{p:.2g}")) for p in prices), tile, lanes]))
    terms = min(fits)[1]
    while terms[-1] == (1 if len(terms) > 4 else 0):
        terms.pop()
    text = ", ".join(f"{term:g}" for term in terms)
    return f"{{{text}}}" if len(terms) > 1 else text


def invoker(model: bytes, runtime: str) -> Callable[[], Any]:
    if runtime == "micro":
        from tflite_micro.python.tflite_micro import runtime as micro

        return micro.Interpreter.from_bytes(model, arena_size=1 << 24).invoke  # type: ignore[no-any-return]
    from ai_edge_litert.interpreter import Interpreter

    from oracle import RESOLVERS

    resolver = RESOLVERS["xnnpack" if runtime == "xnnpack" else "optimized"]
    interpreter = Interpreter(
        model_content=model, num_threads=1, experimental_op_resolver_type=resolver
    )
    interpreter.allocate_tensors()
    delegated = any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details())
    if runtime == "xnnpack" and not delegated:
        raise ValueError("XNNPACK does not take it")
    for end in interpreter.get_input_details():
        interpreter.set_tensor(end["index"], np.full(end["shape"], 10, end["dtype"]))
    return interpreter.invoke  # type: ignore[no-any-return]


def nanoseconds(models: list[bytes], runtime: str) -> list[float]:
    least = []
    for model in models:
        invoke, times = invoker(model, runtime), list[int]()
        while len(times) < 3 or sum(times) < SECONDS * 1e9:
            start = time.perf_counter_ns()
            invoke()
            times.append(time.perf_counter_ns() - start)
        least.append(float(min(times)))
    return least


def cases() -> Iterator[tuple[str, str, list[Callable[[Any], Any]]]]:
    """Each row's type and variant, and what builds it at each shape."""
    from builder import Spec
    from operator_catalog import LAYERS, OTHERS, image, lstm

    def conv(side: int, depth: int, width: int | None, window: int, stride: int, n: Any) -> Any:
        return n.conv(image(n, side, depth), width, window, stride=stride)

    def dense(rows: int, depth: int, width: int, n: Any) -> Any:
        return n.dense(n.feed("x", (rows, depth)), width)

    def product(constant: bool, rows: int, depth: int, width: int, n: Any) -> Any:
        other = n.weights(depth, width) if constant else n.feed("w", (4, depth, width))
        return n.matmul(n.feed("x", (1 if constant else 4, rows, depth)), other)

    def on_image(step: Any, side: int, depth: int, n: Any) -> Any:
        return step(n, image(n, side, depth))

    def by_channel(kind: str, n: Any, x: int) -> Any:
        return n.zip(kind, x, n.floats(np.ones(n.shape(x)[-1])))

    def first_half(n: Any, x: int) -> Any:
        end = [*n.shape(x)[:3], n.shape(x)[3] // 2]
        return n.op("STRIDED_SLICE", [x, [0] * 4, end, [1] * 4], Spec(end))

    def to_space(n: Any, x: int) -> Any:
        _, side, _, depth = n.shape(x)
        return n.op("DEPTH_TO_SPACE", [x], Spec((1, 2 * side, 2 * side, depth // 4)), block_size=2)

    def from_float(n: Any, x: int) -> Any:
        return n.op("QUANTIZE", [x], Spec(n.shape(x)))

    def on_images(step: Any, images: Any = IMAGES) -> list[Callable[[Any], Any]]:
        return [partial(on_image, step, *shape) for shape in images]

    for variant in ("", "kFourBits"):
        yield "CONV_2D", variant, [partial(conv, *shape) for shape in CONVOLUTIONS]
    for variant, shapes in [("", DEPTHWISE), ("kLargeWindow", [(28, 32, 7, 1), (14, 192, 7, 1)])]:
        yield "DEPTHWISE_CONV_2D", variant, [partial(conv, a, b, None, *c) for a, b, *c in shapes]
    for variant in ("", "kFourBits", "kTwoBits", "kBlocks"):
        yield "FULLY_CONNECTED", variant, [partial(dense, *shape) for shape in PRODUCTS]
    yield "TRANSPOSE_CONV", "", on_images(LAYERS["TRANSPOSE_CONV"], TRANSPOSED)
    yield "BATCH_MATMUL", "", [partial(product, False, *shape) for shape in ATTENTIONS]
    yield "BATCH_MATMUL", "kConstant", [partial(product, True, *shape) for shape in PRODUCTS]
    yield LSTM, "", [partial(lstm, width=width) for width in (20, 64, 256)]
    steps = OTHERS | {
        "PRELU": partial(by_channel, "PRELU"),
        "CONCATENATION": lambda n, x: n.concat([x, x]),
        "PAD": lambda n, x: n.pad(x, [[0, 0]] * 3 + [[0, 8]]),
        "SLICE": lambda n, x: n.slice(x, 3, 0, n.shape(x)[3] // 2),
        "STRIDED_SLICE": first_half,
        # Exporters use it for small whole powers, which have a loop of their own.
        "POW": lambda n, x: n.zip("POW", x, 3.0),
        "DEQUANTIZE": lambda n, x: n.map("DEQUANTIZE", x),
        "QUANTIZE": from_float,
    }
    del steps["BATCH_MATMUL"]
    for kind, step in steps.items():
        if " " not in kind:
            yield kind, "kBroadcast" if kind == "PRELU" else "", on_images(step)
    for kind in ("ADD", "SUB", "MUL", "DIV"):
        yield kind, "kBroadcast", on_images(partial(by_channel, kind))
    yield "DEPTH_TO_SPACE", "", on_images(to_space, [(64, 4), *IMAGES])
    yield "QUANTIZE", "kRequantize", on_images(from_float)
    yield "MEAN", "kLastAxis", on_images(OTHERS["MEAN last"])


def model_in(form: str, kind: str, variant: str, net: Any, runtime: str) -> bytes | None:
    """None where the row has no such form."""
    from forms import LAYER_OPERANDS, STEP, in_form, retype
    from net import convert

    has_weights = kind == LSTM or (
        kind in LAYER_OPERANDS and (kind, variant) != ("BATCH_MATMUL", "")
    )
    lacking = {
        "float32": variant in ("kFourBits", "kTwoBits", "kBlocks") or "QUANTIZE" in kind,
        "int8": variant == "kBlocks",
        "int16": variant in ("kBlocks", "kTwoBits") or kind == LSTM,
        "dynamic": not has_weights,
    }
    if lacking[form]:
        return None
    if variant == "kBlocks" or (kind == LSTM and form != "float32"):
        flags = "--mode int8 --io-type int8" if form == "int8" else "--mode dynamic"
        flags += " --weight-bits 4 --block-size 32" if variant else ""
        flags += " --target micro" if runtime == "micro" else " --integer-only" * (form == "int8")
        return convert(net, *flags.split(), *PLAIN, calib=2, status=None).model or None
    if (kind, variant) == ("QUANTIZE", ""):
        retype(net, net.graph.outputs[0], form, STEP)
    elif form != "float32":
        bits = {"kFourBits": "int4", "kTwoBits": "int2"}
        values = "float32" if form == "dynamic" else form
        in_form(net, values, bits.get(variant, "int8"))
    if variant == "kRequantize":
        retype(net, net.graph.outputs[0], form, 1.5 * STEP)
    return bytes(net.build())


def main() -> None:
    arguments = ARGUMENTS.parse_args()
    os.environ["TFLQ_TOOL"] = str(arguments.tool)
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/oracle"))
    from operator_catalog import alone
    from oracle import RuntimeFailure, isolated

    def price(form: str, kind: str, variant: str, steps: list[Any]) -> str:
        """0 where the runtime lacks the form."""
        works, models = [], []
        for net in map(alone, steps):
            works.append(work_of(kind, variant, net.graph))
            if not (model := model_in(form, kind, variant, net, arguments.runtime)):
                return "0"
            models.append(model)
        try:
            times = isolated(nanoseconds, models, arguments.runtime)
        except RuntimeFailure:
            return "0"
        return fitted_price(works, [max(t - call, t / 4) for t in times])

    print_setup(arguments.tool)
    nothing = alone(lambda n: n.map("RELU", n.feed("x", (1,)))).build()
    (call,) = isolated(nanoseconds, [nothing], arguments.runtime)
    for kind, variant, steps in cases():
        if kind not in (arguments.types or [kind]):
            continue
        prices = [price(f, kind, variant, steps) for f in ("float32", "int8", "int16", "dynamic")]
        while prices and prices[-1] == "0":
            prices.pop()
        if prices:
            row = [f'"{kind}"', f"{{{', '.join(prices)}}}", *[variant] * bool(variant)]
            print(f"    {{{', '.join(row)}}},", flush=True)


if __name__ == "__main__":
    main()
