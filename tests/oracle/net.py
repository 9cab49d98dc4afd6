"""Whole float models in few lines, and their conversion as the real runtime judges it.

n = Net()
n.out(y=n.dense(n.feed("x", (1, 16)), 4))
assert convert(n, "--effort", "fast").sqnr() > 30
"""

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from builder import Builder, Spec, const, op_names, parse
from oracle import RESOLVERS, Arrays, ends, run_real, tool

RELU, RELU6 = 1, 3
TYPE_NAMES = {
    code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()
}
_COMPARISONS = {"LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL"}

Draw = Callable[[np.random.Generator, tuple[int, ...]], Any]


def normal(deviation: float = 1, mean: float = 0) -> Draw:
    return lambda random, shape: random.normal(mean, deviation, shape)


def integers(low: int, high: int) -> Draw:
    return lambda random, shape: random.integers(low, high, shape)


class Net(Builder):
    """Works out shapes, draws weights, and knows what data each input takes."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self.random = np.random.default_rng(seed)
        self.draws: dict[str, Draw] = {}

    def shape(self, tensor: int) -> tuple[int, ...]:
        found = self.graph.tensors[tensor]
        return tuple(found.shapeSignature or found.shape)

    def like(self, tensor: int, shape: Any = None) -> Spec:
        dtype = TYPE_NAMES[self.graph.tensors[tensor].type]
        return Spec(self.shape(tensor) if shape is None else tuple(shape), dtype)

    def feed(self, name: str, shape: Any, draw: Draw | None = None, dtype: str = "float32") -> int:
        self.draws[name] = draw or normal()
        return self.input(Spec(shape, dtype), name)

    def out(self, **tensors: int) -> "Net":
        for name, tensor in tensors.items():
            self.output(self.named(tensor, name))
        return self

    def named(self, tensor: int, name: str) -> int:
        self.graph.tensors[tensor].name = name
        return tensor

    def floats(self, values: Any) -> int:
        return self.tensor(const(values, "float32"))

    def weights(self, *shape: int, deviation: float = 0.3) -> int:
        return self.floats(self.random.normal(0, deviation, shape))

    def map(self, name: str, x: int, **options: Any) -> Any:
        return self.op(name, [x], self.like(x), **options)

    def zip(self, name: str, a: Any, b: Any, **options: Any) -> Any:
        """A broadcasting operator. Python floats and arrays become constants."""
        a, b = (v if isinstance(v, int) else self.operand(v) for v in (a, b))
        shapes = [self.shape(a), self.shape(b)]
        shape = list(np.broadcast_shapes(*(tuple(map(abs, s)) for s in shapes)))
        if any(len(s) == len(shape) > 0 and s[0] == -1 for s in shapes):
            shape[0] = -1
        spec = Spec(shape, "bool") if name in _COMPARISONS else self.like(a, shape)
        return self.op(name, [a, b], spec, **options)

    def dense(
        self, x: int, units: int, act: int = 0, gain: float = 1, w: Any = None, bias: Any = ...
    ) -> Any:
        *rows, depth = self.shape(x)
        w = self.weights(units, depth, deviation=gain / depth**0.5) if w is None else w
        bias = self.weights(units, deviation=0.1 * gain) if bias is ... else bias
        options = {"fused_activation_function": act, "keep_num_dims": len(rows) != 1}
        return self.op("FULLY_CONNECTED", [x, w, bias], Spec((*rows, units)), 5, **options)

    def conv(
        self,
        x: int,
        channels: int | None,
        size: int = 3,
        act: int = 0,
        *,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
        multiplier: int = 1,
        w: Any = None,
        bias: Any = None,
    ) -> Any:
        """Depthwise where `channels` is None."""
        batch, height, width, depth = self.shape(x)
        name, extra, fan = "CONV_2D", {}, size * size * depth // groups
        filters = (channels, size, size, depth // groups)
        if channels is None:
            name, extra, fan = "DEPTHWISE_CONV_2D", {"depth_multiplier": multiplier}, size * size
            channels = depth * multiplier
            filters = (1, size, size, channels)
        w = self.weights(*filters, deviation=fan**-0.5) if w is None else w  # type: ignore[arg-type]
        return self.op(
            name,
            [x, w, self.weights(channels, deviation=0.1) if bias is None else bias],
            Spec((batch, -(-height // stride), -(-width // stride), channels)),
            6 if groups > 1 else 2,
            stride_h=stride,
            stride_w=stride,
            dilation_h_factor=dilation,
            dilation_w_factor=dilation,
            fused_activation_function=act,
            **extra,
        )

    def pool(self, name: str, x: int, size: int = 2, stride: int = 2) -> Any:
        batch, height, width, depth = self.shape(x)
        shape = (batch, (height - size) // stride + 1, (width - size) // stride + 1, depth)
        window = {"filter_height": size, "filter_width": size}
        return self.op(
            name, [x], Spec(shape), padding=1, stride_h=stride, stride_w=stride, **window
        )

    def matmul(self, a: int, b: int, adj_x: bool = False, adj_y: bool = False) -> Any:
        left, right = self.shape(a), self.shape(b)
        batch = left[:-2] if left[:-2] == right[:-2] else np.broadcast_shapes(left[:-2], right[:-2])
        shape = (*batch, left[-1 if adj_x else -2], right[-2 if adj_y else -1])
        return self.op("BATCH_MATMUL", [a, b], Spec(shape), adj_x=adj_x, adj_y=adj_y)

    def softmax(self, x: int) -> Any:
        return self.map("SOFTMAX", x, beta=1.0)

    def reduce(self, name: str, x: int, axes: Any, keep: bool = True) -> Any:
        shape = list(self.shape(x))
        dropped = [axis % len(shape) for axis in axes]
        kept = [1 if i in dropped else n for i, n in enumerate(shape) if keep or i not in dropped]
        return self.op(name, [x, list(axes)], self.like(x, kept), keep_dims=keep)

    def reshape(self, x: int, *shape: int) -> Any:
        return self.op("RESHAPE", [x, list(shape)], self.like(x, shape))

    def flat(self, x: int) -> Any:
        return self.reshape(x, self.shape(x)[0], int(np.prod(self.shape(x)[1:])))

    def transpose(self, x: int, *order: int) -> Any:
        shape = [self.shape(x)[axis] for axis in order]
        return self.op("TRANSPOSE", [x, list(order)], self.like(x, shape))

    def concat(self, parts: list[int], axis: int = -1) -> Any:
        shape = list(self.shape(parts[0]))
        shape[axis] = sum(self.shape(part)[axis] for part in parts)
        return self.op("CONCATENATION", parts, self.like(parts[0], shape), axis=axis)

    def slice(self, x: int, axis: int, start: int, stop: int) -> Any:
        begin, size = [0] * len(self.shape(x)), list(self.shape(x))
        begin[axis], size[axis] = start, stop - start
        return self.op("SLICE", [x, begin, size], self.like(x, size))

    def pad(self, x: int, amounts: Any) -> Any:
        shape = np.add(self.shape(x), np.sum(amounts, 1)).tolist()
        return self.op("PAD", [x, amounts], self.like(x, shape))

    def gather(self, table: int, ids: int) -> Any:
        return self.op("GATHER", [table, ids], Spec(self.shape(ids) + self.shape(table)[1:]))

    def cast(self, x: int, dtype: str = "float32") -> Any:
        return self.op("CAST", [x], Spec(self.shape(x), dtype))

    def select(self, condition: int, a: Any, b: Any) -> Any:
        operands = [condition, self.operand(a), self.operand(b)]
        shape = np.broadcast_shapes(*map(self.shape, operands))
        return self.op("SELECT_V2", operands, Spec(shape))

    def pair(self, x: int, scale: Any, zero: Any = 0, dtype: str = "int8", axis: int = 0) -> Any:
        """QUANTIZE and DEQUANTIZE, as quantization-aware training leaves them."""
        stored = self.op("QUANTIZE", [x], Spec(self.shape(x), dtype, scale, zero, axis))
        return self.op("DEQUANTIZE", [stored], Spec(self.shape(x)), 2)

    def variable(self, name: str) -> Any:
        return self.op("VAR_HANDLE", [], Spec((), "resource"), shared_name=name, container="")

    def region(self, arguments: list[int], body: Callable[..., Any]) -> tuple[int, list[Spec]]:
        """A subgraph with inputs like `arguments`: its index, and its outputs."""
        caller, specs = self.index, [self.like(argument) for argument in arguments]
        index = self.subgraph()
        results = body(*(self.input(spec, f"g{index}_in{i}") for i, spec in enumerate(specs)))
        self.output(*results)
        outputs = [self.like(result) for result in results]
        self.subgraph(caller)
        return index, outputs

    def composite(self, name: str, arguments: list[int], body: Callable[..., Any]) -> Any:
        """`body` gives the one output."""
        index, (output,) = self.region(arguments, lambda *inner: [body(*inner)])
        options = {"name": name, "composite_attributes": [0, 0, 1, 0, 0, 36, 1]}
        return self.op(
            "STABLEHLO_COMPOSITE", arguments, output, decomposition_subgraph_index=index, **options
        )

    def share_buffers(self) -> "Net":
        """As exporters do for equal constants."""
        first: dict[bytes, int] = {}
        for tensor in (t for graph in self.model.subgraphs for t in graph.tensors if t.buffer):
            tensor.buffer = first.setdefault(
                self.model.buffers[tensor.buffer].data.tobytes(), tensor.buffer
            )
        return self

    def branch(self, condition: int, arguments: list[int], *bodies: Callable[..., Any]) -> Any:
        (first, outputs), (second, _) = (self.region(arguments, body) for body in bodies)
        indices = {"then_subgraph_index": first, "else_subgraph_index": second}
        return self.op("IF", [condition, *arguments], outputs, **indices)

    def loop(self, turns: int, state: list[int], body: Callable[..., Any]) -> Any:
        """`body` takes the counter and the state, and gives the next state."""
        state = [self.operand(np.int32(0)), *state]
        test, _ = self.region(state, lambda i, *_: [self.zip("LESS", i, np.int32(turns))])
        step, outputs = self.region(
            state, lambda i, *rest: [self.zip("ADD", i, np.int32(1)), *body(i, *rest)]
        )
        return self.op("WHILE", state, outputs, cond_subgraph_index=test, body_subgraph_index=step)[
            1:
        ]

    def initialize(self, **values: Any) -> None:
        def assign() -> list[int]:
            for name, value in values.items():
                self.op("ASSIGN_VARIABLE", [self.variable(name), self.floats(value)], [])
            return []

        self.op("CALL_ONCE", [], [], init_subgraph_index=self.region([], assign)[0])

    def data(self, count: int, seed: int, signature: str | None = None) -> Arrays:
        random = np.random.default_rng(seed)
        return {
            name: np.asarray(
                self.draws[name](random, (count, *tensor.shape)), TYPE_NAMES[tensor.type]
            )
            for name, tensor in ends(self.build(), signature)[0].items()
        }


def decibels(want: Any, got: Any) -> float:
    want, got = np.asarray(want, np.float64), np.asarray(got, np.float64)
    return float(10 * np.log10((np.sum(want**2) + 1e-200) / (np.sum((want - got) ** 2) + 1e-210)))


def affine(tensor: Any) -> tuple[float, int] | None:
    quant = tensor.quantization
    if quant is None or quant.scale is None or not len(quant.scale):
        return None
    return float(quant.scale[0]), int(quant.zeroPoint[0])


def stored_inputs(model: bytes, data: Arrays, signature: str | None = None) -> Arrays:
    """Quantizes real values for the inputs that take integers."""
    stored = dict(data)
    for name, tensor in ends(model, signature)[0].items():
        if (params := affine(tensor)) and data[name].dtype.kind == "f":
            info = np.iinfo(TYPE_NAMES[tensor.type])
            steps = np.round(data[name].astype(np.float64) / params[0]) + params[1]
            stored[name] = np.clip(steps, info.min, info.max).astype(info.dtype)
    return stored


@dataclass(repr=False)
class Converted:
    net: Net
    original: bytes
    model: bytes
    text: str

    def run(self, data: Arrays, backend: str = "xnnpack", signature: str | None = None) -> Arrays:
        """Real values in and out, whatever the types of the ends."""
        got = run_real(self.model, stored_inputs(self.model, data, signature), backend, signature)
        for name, tensor in ends(self.model, signature)[1].items():
            if params := affine(tensor):
                got[name] = (got[name].astype(np.float64) - params[1]) * params[0]
        return got

    def sqnr(
        self,
        output: str | None = None,
        part: Any = ...,
        *,
        data: Arrays | None = None,
        backends: Any = tuple(RESOLVERS),
        signature: str | None = None,
    ) -> float:
        """The least over the back ends and the real-valued outputs, on fresh samples."""
        data = data or self.net.data(16, 2, signature)
        want = run_real(self.original, data, "optimized", signature)
        names = [output] if output else [n for n, v in want.items() if v.dtype.kind == "f"]
        runs = [self.run(data, backend, signature) for backend in backends]
        assert all(list(got) == list(want) for got in runs)
        return float(np.min([decibels(want[n][part], got[n][part]) for got in runs for n in names]))

    @property
    def admits_ruin(self) -> bool:
        return bool(re.search(r"(has an SQNR of only|has NaN|joins several)", self.text))

    @property
    def ops(self) -> list[str]:
        return op_names(self.model)

    def operands(self, *names: str) -> list[list[Any]]:
        """For each operator of these types, or of all: its input tensors and then its outputs."""
        graphs = parse(self.model).subgraphs
        found = [
            [
                g.tensors[i]
                for side in (op.inputs, op.outputs)
                if side is not None
                for i in side
                if i >= 0
            ]
            for g in graphs
            for op in g.operators or []
        ]
        return [t for name, t in zip(self.ops, found, strict=True) if name in names or not names]

    def constants(self, dtype: str, size: int) -> set[int]:
        """The buffers that hold constants of this type and number of elements."""
        return {
            tensor.buffer
            for tensors in self.operands()
            for tensor in tensors
            if TYPE_NAMES[tensor.type] == dtype and np.prod(tensor.shape) == size and tensor.buffer
        }

    def computing_in(self, *types: str) -> list[str]:
        return [
            name
            for name, tensors in zip(self.ops, self.operands(), strict=True)
            if name not in ("QUANTIZE", "DEQUANTIZE", "SHAPE")
            and any(TYPE_NAMES[tensor.type] in types for tensor in tensors)
        ]

    @property
    def wide_ops(self) -> list[str]:
        return self.computing_in("float32", "int16")


def convert(
    net: Net, *flags: Any, calib: Any = 64, status: int | None = 0, threads: int = 1
) -> Converted:
    """`calib` is a number of samples for every signature, or data by signature (None for none)."""
    original = net.build()
    if isinstance(calib, int):
        keys = [s.signatureKey for s in net.model.signatureDefs] or [None]
        calib = {key: net.data(calib, 1, key) for key in keys if calib}
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "m.tflite"), Path(folder, "q.tflite")
        source.write_bytes(original)
        for key, data in calib.items():
            np.savez(path := Path(folder, f"{key}.npz"), **data)
            flags += ("--calib", f"{key}={path}" if key else path)
        done = tool(source, "-o", result, "--threads", threads, *flags, status=status)
        assert result.exists() == (done.returncode in (0, 1)) and done.returncode >= 0, done
        model = result.read_bytes() if result.exists() else b""
    return Converted(net, original, model, done.stdout + done.stderr)


def assert_all_int8(net: Net, least_db: float, *flags: Any, **more: Any) -> Converted:
    """What a healthy model must give: no wide operator, no warning, and accurate outputs."""
    result = convert(net, *flags, **more)
    assert result.wide_ops == [], result.text
    # The scales of a tiny model can outweigh its weights.
    grew = len(result.model) > len(result.original)
    assert result.text.count("warning: ") == grew, result.text
    measured = result.sqnr()
    assert measured > least_db, measured
    return result
