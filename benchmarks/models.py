"""Reads, edits and runs .tflite files with the real runtime's package."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from corpus import Case, Floats
from harness import Failure

T = TypeVar("T")

RUNTIME_VERSION = f"ai-edge-litert {metadata.version('ai-edge-litert')}"
_TIMED_TURNS = 10
_RUNS_IN_A_TURN = 5
_KERNELS = {"xnnpack": OpResolverType.AUTO, "reference": OpResolverType.BUILTIN_REF}


def read(file: Path) -> Any:
    model = schema.ModelT.InitFromPackedBuf(file.read_bytes(), 0)
    # Old files fill in only the deprecated field, and AI Edge Quantizer then sees nothing but ADD.
    for entry in model.operatorCodes:
        entry.builtinCode = max(entry.builtinCode, entry.deprecatedBuiltinCode)
    return model


def pack(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _opcode(model: Any, op: Any) -> int:
    return int(model.operatorCodes[op.opcodeIndex].builtinCode)


def state_flags(case: Case) -> list[str]:
    """Samples are independent, so a model with variables starts afresh on each."""
    tensors = read(case.model).subgraphs[0].tensors
    return ["--reset-state"] if any(tensor.isVariable for tensor in tensors) else []


def count_wide_operators(file: Path) -> int:
    """How many operators give float32 or int16, conversions aside."""
    model = read(file)
    conversions = (schema.BuiltinOperator.QUANTIZE, schema.BuiltinOperator.DEQUANTIZE)
    wide = (schema.TensorType.FLOAT32, schema.TensorType.INT16)
    return sum(
        _opcode(model, op) not in conversions
        and any(graph.tensors[t].type in wide for t in op.outputs)
        for graph in model.subgraphs
        for op in graph.operators
    )


def widen_float16_weights(model: Any) -> None:
    """Turns each DEQUANTIZE of a float16 constant into a float32 constant."""
    graph = model.subgraphs[0]
    remaining = []
    for op in graph.operators:
        source = graph.tensors[op.inputs[0]]
        stored = model.buffers[source.buffer].data
        is_half = source.type == schema.TensorType.FLOAT16 and stored is not None
        if not is_half or _opcode(model, op) != schema.BuiltinOperator.DEQUANTIZE:
            remaining.append(op)
            continue
        graph.tensors[op.outputs[0]].buffer = len(model.buffers)
        widened = stored.view(np.float16).astype(np.float32)
        model.buffers.append(schema.BufferT(data=widened.view(np.uint8)))
    graph.operators = remaining
    # TensorFlow's calibrator refuses the operator's code even where nothing uses it.
    operators = [op for subgraph in model.subgraphs for op in subgraph.operators]
    places: dict[int, int] = {}
    for op in operators:
        op.opcodeIndex = places.setdefault(op.opcodeIndex, len(places))
    model.operatorCodes = [model.operatorCodes[old] for old in places]


def add_signature(model: Any) -> None:
    """Gives a model without signatures one, named after its tensors."""
    if model.signatureDefs:
        return
    graph = model.subgraphs[0]
    inputs, outputs = (
        [schema.TensorMapT(name=graph.tensors[t].name, tensorIndex=int(t)) for t in side]
        for side in (graph.inputs, graph.outputs)
    )
    model.signatureDefs = [
        schema.SignatureDefT(inputs=inputs, outputs=outputs, signatureKey="serving_default")
    ]


def input_name(file: Path) -> str:
    """The key that quantize_model looks for in an .npz file."""
    model = read(file)
    add_signature(model)
    return str(model.signatureDefs[0].inputs[0].name.decode())


def _to_stored(values: Floats, end: dict[str, Any]) -> Any:
    if end["dtype"] == np.float32:
        return values
    scale, zero_point = end["quantization"]
    limits = np.iinfo(end["dtype"])
    return np.clip(np.rint(values / scale) + zero_point, limits.min, limits.max).astype(
        end["dtype"]
    )


def _to_real(stored: Any, end: dict[str, Any]) -> Any:
    scale, zero_point = end["quantization"]
    values = stored.astype(np.float32, copy=False)
    return (values - zero_point) * np.float32(scale) if scale else values


def _infer(file: Path, samples: Iterable[Floats], kernels: str) -> dict[str, Floats]:
    interpreter = Interpreter(
        model_path=str(file), num_threads=1, experimental_op_resolver_type=_KERNELS[kernels]
    )
    interpreter.allocate_tensors()
    (source,) = interpreter.get_input_details()
    ends = interpreter.get_output_details()
    rows: list[list[Any]] = [[] for _ in ends]
    for sample in samples:
        interpreter.reset_all_variables()
        interpreter.set_tensor(source["index"], _to_stored(sample, source))
        interpreter.invoke()
        for row, end in zip(rows, ends, strict=True):
            row.append(interpreter.get_tensor(end["index"]))
    return {end["name"]: _to_real(np.stack(row), end) for row, end in zip(rows, ends, strict=True)}


def _evaluate(file: Path, case: Case) -> dict[str, Floats]:
    return _infer(file, case.evaluation(), "xnnpack")


def _time(file: Path, samples: Floats, kernels: str) -> float:
    start = time.perf_counter()
    _infer(file, samples, kernels)
    return time.perf_counter() - start


def _loaded(file: Path, sample: Floats) -> Any:
    interpreter = Interpreter(model_path=str(file), num_threads=1)
    interpreter.allocate_tensors()
    (source,) = interpreter.get_input_details()
    interpreter.set_tensor(source["index"], _to_stored(sample, source))
    return interpreter


def _least_times(files: Sequence[Path], sample: Floats) -> list[float]:
    interpreters = [_loaded(file, sample) for file in files]
    least = [float("inf")] * len(files)
    # The files take turns, so that a busy moment slows all of them.
    for _ in range(_TIMED_TURNS):
        for index, interpreter in enumerate(interpreters):
            for _ in range(_RUNS_IN_A_TURN):
                start = time.perf_counter()
                interpreter.invoke()
                least[index] = min(least[index], time.perf_counter() - start)
    return least


def _silence() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def in_child(function: Callable[..., T], *arguments: Any) -> T:
    """The runtime aborts on some of the files that it is given."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _silence) as child:
        try:
            return child.submit(function, *arguments).result()
        except BrokenProcessPool:
            raise Failure("the runtime crashes on the result") from None
        except (RuntimeError, ValueError) as error:
            raise Failure(f"the runtime refuses the result: {error}") from None


def evaluate(file: Path, case: Case) -> dict[str, Floats]:
    """Real-valued outputs by tensor name, under XNNPACK. Integer ends are converted here."""
    return in_child(_evaluate, file, case)


def _run_once(file: Path, sample: Floats) -> None:
    _loaded(file, sample).invoke()


def runs(file: Path, sample: Floats) -> bool:
    """Whether one inference under XNNPACK succeeds."""
    try:
        in_child(_run_once, file, sample)
    except Failure:
        return False
    return True


def latencies(files: Sequence[Path], sample: Floats) -> list[float]:
    """For each file, the least time of one inference under XNNPACK, on one thread."""
    return in_child(_least_times, files, sample)


def inference_seconds(file: Path, samples: Floats, kernels: str) -> float:
    """The time to load a model and run it on one thread."""
    return in_child(_time, file, samples, kernels)
