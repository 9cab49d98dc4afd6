"""Runs a model in the real runtimes and in quantize_model, and compares them.

    assert_exact(model)                    # bit for bit with the reference kernels
    assert_exact(model, backend="micro")   # and with TFLite Micro, under --target micro
    assert_close(model, [x, y])            # float

`data` is a dict by input name, a list in input order, or None for seeded random values; a None
in a list is random too. The first axis of each array is the sample.
"""

import faulthandler
import multiprocessing
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro.python.tflite_micro import runtime as micro

from builder import parse

ROOT = Path(__file__).resolve().parents[2]
TOOL = Path(os.environ.get("TFLQ_TOOL", ROOT / "build/bin/quantize_model")).resolve()
RESOLVERS = {
    "reference": OpResolverType.BUILTIN_REF,
    "optimized": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": OpResolverType.AUTO,
}
_TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}

Arrays = dict[str, np.ndarray]


class RuntimeFailure(Exception):
    """The real runtime refused the model, or died on it."""


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `function` in a child process, since the runtimes abort on some models."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    child = os.fork()
    if child == 0:
        faulthandler.disable()
        try:
            writer.send((True, function(*arguments)))
        except Exception as error:  # noqa: BLE001
            writer.send((False, f"{type(error).__name__}: {error}"))
        finally:
            os._exit(0)
    writer.close()
    with reader:
        try:
            ok, result = reader.recv()
        except EOFError:
            ok, result = False, None
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if not ok:
        raise RuntimeFailure(result or f"the runtime died with status {status}")
    return result


def ends(model: bytes, signature: str | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """An entry's input and output tensors by name, in the subgraph's order."""
    parsed = parse(model)
    found = [s for s in parsed.signatureDefs or [] if signature in (None, s.signatureKey.decode())]
    graph = parsed.subgraphs[found[0].subgraphIndex if found else 0]

    def named(side: str) -> dict[str, Any]:
        names = {m.tensorIndex: m.name for m in getattr(found[0], side) or []} if found else {}
        indices = getattr(graph, side)
        tensors = {i: graph.tensors[i] for i in ([] if indices is None else indices)}
        return {names.get(i, tensor.name).decode(): tensor for i, tensor in tensors.items()}

    return named("inputs"), named("outputs")


def random_values(shape: Any, dtype: Any, seed: Any = 0) -> np.ndarray:
    """Normal floats, 8- and 16-bit integers over their whole range, and wider ones within 100."""
    random, kind = np.random.default_rng(seed), np.dtype(dtype)
    if kind.kind == "c":
        return (random.normal(size=shape) + 1j * random.normal(size=shape)).astype(kind)
    if kind.kind == "f":
        return random.normal(size=shape).astype(kind)
    if kind.kind == "b":
        return random.random(shape) < 0.5
    info = np.iinfo(kind)
    low, high = (info.min, info.max) if kind.itemsize <= 2 else (max(info.min, -100), 100)
    return random.integers(low, high, shape, endpoint=True).astype(kind)


def feed(model: bytes, data: Any = None, signature: str | None = None, samples: int = 3) -> Arrays:
    """Completes `data` to a dict with all inputs."""
    inputs = ends(model, signature)[0]
    given = data if isinstance(data, dict) else dict(zip(inputs, data or [], strict=False))
    samples = next((len(value) for value in given.values() if value is not None), samples)
    arrays = {}
    for seed, (name, tensor) in enumerate(inputs.items()):
        value, dtype = given.get(name), _TYPES[tensor.type]
        if value is None:
            shape = () if tensor.shape is None else tensor.shape
            value = random_values((samples, *shape), dtype, seed)
        arrays[name] = np.asarray(value, dtype)
    return arrays


def _litert_step(model: bytes, backend: str, signature: str | None) -> Callable[[Arrays], Arrays]:
    interpreter = Interpreter(
        model_content=model, num_threads=1, experimental_op_resolver_type=RESOLVERS[backend]
    )
    if interpreter.get_signature_list():
        runner = interpreter.get_signature_runner(signature)
        return lambda sample: runner(**sample)
    inputs = {d["name"]: d["index"] for d in interpreter.get_input_details()}
    outputs = {d["name"]: d["index"] for d in interpreter.get_output_details()}
    shapes: dict[str, Any] = {}

    def step(sample: Arrays) -> Arrays:
        if not shapes:
            for name, value in sample.items():
                shapes[name] = value.shape
                interpreter.resize_tensor_input(inputs[name], np.array(value.shape, np.int32))
            interpreter.allocate_tensors()
        for name, value in sample.items():
            if value.size:
                interpreter.set_tensor(inputs[name], value)
        interpreter.invoke()
        details = {d["name"]: d for d in interpreter.get_output_details()}
        return {
            name: interpreter.get_tensor(index)
            if details[name]["shape"].all()
            else np.zeros(details[name]["shape"], details[name]["dtype"])
            for name, index in outputs.items()
        }

    return step


def _micro_step(model: bytes, arena_bytes: int) -> Callable[[Arrays], Arrays]:
    interpreter = micro.Interpreter.from_bytes(model, arena_size=arena_bytes)
    inputs, outputs = ends(model, None)

    def step(sample: Arrays) -> Arrays:
        for index, name in enumerate(inputs):
            interpreter.set_input(sample[name], index)
        if interpreter.invoke():
            raise RuntimeError("Invoke failed")
        return {name: interpreter.get_output(i).copy() for i, name in enumerate(outputs)}

    return step


def run_real(
    model: bytes,
    data: Any = None,
    backend: str = "reference",
    signature: str | None = None,
    arena_bytes: int = 16 << 20,
) -> Arrays:
    """`backend` is "reference", "optimized", "xnnpack" or "micro". State carries over."""
    arrays = feed(model, data, signature)

    def run() -> Arrays:
        if backend == "micro":
            step = _micro_step(model, arena_bytes)
        else:
            step = _litert_step(model, backend, signature)
        count = len(next(iter(arrays.values())))
        rows = [step({name: a[i, ...] for name, a in arrays.items()}) for i in range(count)]
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    return isolated(run)


def delegate_leaves(model: bytes) -> list[str]:
    """The types of the first subgraph's operators that run outside XNNPACK, sorted."""

    def plan() -> list[str]:
        interpreter = Interpreter(model_content=model)
        interpreter.allocate_tensors()
        # The delegate's partitions are listed last, and so hide the operators that they replace.
        writers = {int(t): op for op in interpreter._get_ops_details() for t in op["outputs"]}
        running, pending = {}, [end["index"] for end in interpreter.get_output_details()]
        while pending:
            if (op := writers.get(int(pending.pop()))) and op["index"] not in running:
                running[op["index"]] = op["op_name"]
                pending.extend(op["inputs"])
        return sorted(name for name in running.values() if name != "DELEGATE")

    return list(isolated(plan))


def tool(*arguments: Any, status: int | None = 0) -> subprocess.CompletedProcess[str]:
    """Runs quantize_model with its whole summary, and asserts its status unless that is None."""
    if arguments[0] not in ("run", "inspect", "calibrate"):
        arguments += ("--verbose",)
    done = subprocess.run([TOOL, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert status in (None, done.returncode), f"exit status {done.returncode}: {done.stderr}"
    return done


def _files(folder: str, model: bytes, arrays: dict[str, Any]) -> tuple[Path, Path]:
    paths = Path(folder, "model.tflite"), Path(folder, "in.npz")
    paths[0].write_bytes(model)
    np.savez(paths[1], **arrays)
    return paths


def run_ours(
    model: bytes, data: Any = None, flags: Sequence[str] = (), signature: str | None = None
) -> Arrays:
    with tempfile.TemporaryDirectory() as folder:
        path, inputs = _files(folder, model, feed(model, data, signature))
        chosen = ["--signature", signature] if signature else []
        tool("run", path, "--data", inputs, "-o", Path(folder, "out.npz"), *flags, *chosen)
        with np.load(Path(folder, "out.npz")) as outputs:
            return dict(outputs)


def quantize(model: bytes, data: Any = None, flags: Sequence[Any] = ()) -> bytes:
    """Converts a float model, calibrating on `data`."""
    with tempfile.TemporaryDirectory() as folder:
        path, inputs = _files(folder, model, feed(model, data, samples=16))
        tool("--calib", inputs, path, "-o", Path(folder, "out.tflite"), *flags)
        return Path(folder, "out.tflite").read_bytes()


def assert_close(
    model: bytes,
    data: Any = None,
    backend: str = "reference",
    *,
    rtol: float = 1e-5,
    atol: float = 1e-5,
    signature: str | None = None,
    both_kernels: bool = False,
) -> Arrays:
    """Names, types and shapes must be equal. `both_kernels` also runs the Eigen kernels."""
    arrays = feed(model, data, signature)
    want = run_real(model, arrays, backend, signature)
    target = ["--target", "micro"] if backend == "micro" else []
    for kernels in [[], ["--kernels", "reference"]][: 1 + both_kernels]:
        got = run_ours(model, arrays, target + kernels, signature)
        assert got.keys() == want.keys()
        for name, value in want.items():
            where = f"output {name} against {backend} {kernels}"
            assert (got[name].dtype, got[name].shape) == (value.dtype, value.shape), where
            if rtol or atol:
                np.testing.assert_allclose(got[name] * 1.0, value * 1.0, rtol, atol, err_msg=where)
            else:
                np.testing.assert_array_equal(got[name], value, err_msg=where)
    return want


def assert_exact(model: bytes, data: Any = None, backend: str = "reference", **more: Any) -> Arrays:
    return assert_close(model, data, backend, rtol=0, atol=0, **more)


def assert_refused(model: bytes, words: str, data: Any = None) -> None:
    """`quantize_model run` must fail cleanly, with these words in its message."""
    with tempfile.TemporaryDirectory() as folder:
        path, inputs = _files(folder, model, feed(model, data))
        done = tool("run", path, "--data", inputs, "-o", Path(folder, "out.npz"), status=3)
        assert words in done.stderr, done.stderr
