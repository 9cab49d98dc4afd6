"""Finds the least arena in which TFLite Micro runs TensorFlow's int8 file and tflq's files."""

import bisect
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import corpus
import models
import numpy as np
import peers
from ai_edge_litert import schema_py_generated as schema
from corpus import Case
from harness import Failure, new_parser, print_setup, print_table
from tflite_micro.python.tflite_micro import runtime

AMPLE_BYTES = 16 << 20
FLAGS = ["--target", "micro", "--integer-only", "--io-type", "int8", "--effort", "fast", "-q"]


def output_in(content: bytes, arena: int) -> bytes:
    interpreter = runtime.Interpreter.from_bytes(content, arena_size=arena)
    shape = interpreter.get_input_details(0)["shape"]
    interpreter.set_input(np.random.default_rng(0).integers(-128, 128, shape, np.int8), 0)
    interpreter.invoke()
    return bytes(interpreter.get_output(0).tobytes())


def loads(content: bytes, arena: int) -> bool:
    """In a child process, since Micro complains of an arena that is too small, or dies of it."""
    if (child := os.fork()) == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        try:
            runtime.Interpreter.from_bytes(content, arena_size=arena)
        except RuntimeError:
            os._exit(1)
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0


def least_arena(content: bytes) -> int:
    return 16 * bisect.bisect(range(0, AMPLE_BYTES, 16), False, key=lambda n: loads(content, n))


def with_integer_ends(file: Path) -> bytes:
    """Cuts off the first QUANTIZE and the last DEQUANTIZE, as inference_input_type does."""
    model = models.read(file)
    graph = model.subgraphs[0]
    first, *graph.operators, last = graph.operators
    for tensor in (graph.inputs[0], graph.outputs[0]):
        assert graph.tensors[tensor].type == schema.TensorType.FLOAT32
        graph.tensors[tensor].shape = [0]
    graph.inputs, graph.outputs, model.signatureDefs = first.outputs, last.inputs, None
    return models.pack(model)


def row_of(case: Case, tool: Path, theirs: Path | None, scratch: Path) -> list[str]:
    def convert(*flags: str) -> tuple[bytes, float]:
        words = [tool, case.model, *case.calibration_flags(), *FLAGS, *flags]
        words += ["-o", scratch / "ours.tflite", "--json", scratch / "report.json"]
        start = time.perf_counter()
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
        if done.returncode > 1:
            raise SystemExit(done.stderr)
        return (scratch / "ours.tflite").read_bytes(), time.perf_counter() - start

    (plain, plain_seconds), (least, seconds) = convert(), convert("--max-arena", "0")
    cost = json.loads((scratch / "report.json").read_text())["conversion"]["arena"]
    if output_in(least, least_arena(least)) != output_in(plain, AMPLE_BYTES):
        raise SystemExit(f"{case.name}: the rearranged model has other outputs")
    return [
        f"`{case.name}`",
        f"{least_arena(with_integer_ends(theirs)):,}" if theirs else "fails",
        f"{least_arena(plain):,}",
        f"{least_arena(least):,}",
        f"{cost['bytes']:,}",
        f"{cost['added_multiply_adds'] / cost['plain_multiply_adds']:+.1%}",
        f"{len(least) / len(plain) - 1:+.0%}",
        f"{max(seconds - plain_seconds, 0):.1f}",
    ]


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("cases", nargs="+", help="models with one input and one output")
    peers.add_flags(parser)
    args = parser.parse_intermixed_args()
    cases, peer = corpus.load(args.corpus, args.cases), peers.from_flags(args)["tensorflow"]
    print_setup(args.tool, [peer.version()])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = [
            None if isinstance(outcome, Failure) else folder / f"{case.name}.tflite"
            for case, outcome in zip(cases, list(peer.quantize(cases, folder)), strict=True)
        ]
        rows = [row_of(c, args.tool, file, folder) for c, file in zip(cases, files, strict=True)]
    header = ["Model", "TensorFlow", "tflq", "Least", "Its estimate", "Multiply-adds", "File"]
    print_table("The least arena in bytes", [*header, "Added seconds"], rows)


if __name__ == "__main__":
    main()
