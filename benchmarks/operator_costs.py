"""Measures what each operator costs in a real runtime, and prints the rows of its cost table.

A cost is nanoseconds on one thread for one unit of work: a multiply-add in a layer, and otherwise an
element of the operator's largest tensor. The rows go into converter/targets/cost_tables.cc.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import new_parser, print_setup

ARGUMENTS = new_parser(__doc__)
ARGUMENTS.add_argument("runtime", choices=["litert", "micro"])
ARGUMENTS.add_argument("types", nargs="*", help="operator types; all by default")
FORMS = {
    "float": None,
    "int8": "--io-type int8",
    "int16": "--mode int16x8 --io-type int16",
    "dynamic": "--mode dynamic",
}
VARIANTS = {"large": "kLargeWindow", "vector": "kVector", "constant": "kConstant"}
SIZE = 32
SECONDS = 0.04


def invoker(model: bytes, runtime: str) -> Callable[[], Any]:
    if runtime == "micro":
        from tflite_micro.python.tflite_micro import runtime as micro

        return micro.Interpreter.from_bytes(model, arena_size=1 << 24).invoke  # type: ignore[no-any-return]
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=model, num_threads=1)
    interpreter.allocate_tensors()
    for end in interpreter.get_input_details():
        interpreter.set_tensor(end["index"], np.full(end["shape"], 100, end["dtype"]))
    return interpreter.invoke  # type: ignore[no-any-return]


def nanoseconds(model: bytes, runtime: str) -> float:
    invoke, times = invoker(model, runtime), list[int]()
    while len(times) < 3 or sum(times) < SECONDS * 1e9:
        start = time.thread_time_ns()
        invoke()
        times.append(time.thread_time_ns() - start)
    return min(times)


def work_of(name: str, graph: Any) -> float:
    op = graph.operators[0]
    shapes = [graph.tensors[t].shape for t in [*op.inputs, *op.outputs] if t >= 0]
    first, second, result = shapes[0], shapes[1], float(np.prod(shapes[-1]))
    if name.startswith(("CONV", "FULLY", "DEPTHWISE")):
        return result * float(np.prod(second) / shapes[-1][-1])
    if name.endswith("LSTM"):
        return result * 8 * float(second[-1])
    if name.startswith("TRANSPOSE_CONV"):
        return float(np.prod(shapes[2]) * np.prod(second) / second[-1])
    if name.startswith("BATCH_MATMUL"):
        return result * float(first[-1])
    return float(max(np.prod(shape) for shape in shapes))


def main() -> None:
    arguments = ARGUMENTS.parse_args()
    os.environ["TFLQ_TOOL"] = str(arguments.tool)
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/oracle"))
    from net import convert
    from operator_catalog import LAYERS, OTHERS, model_of
    from oracle import RuntimeFailure, isolated

    def cost(name: str, net: Any, flags: str | None) -> float:
        """0 where the runtime lacks the form."""
        model = net.build()
        if flags is not None:
            plain = ["--target", arguments.runtime, "--effort", "fast", "--no-graph-rewrites"]
            result = convert(net, *plain, "--no-rescue", *flags.split(), calib=2, status=None)
            if not result.model or ("io-type" in flags and result.computing_in("float32")):
                return 0
            model = result.model
        try:
            return float(isolated(nanoseconds, model, arguments.runtime)) / work_of(name, net.graph)
        except RuntimeFailure:
            return 0

    print_setup(arguments.tool)
    for name, step in (LAYERS | OTHERS).items():
        kind, _, variant = name.partition(" ")
        if (variant and variant not in VARIANTS) or kind not in (arguments.types or [kind]):
            continue
        net = model_of(step, SIZE)
        costs = [
            cost(name, net, flags) if form != "dynamic" or name in LAYERS else 0
            for form, flags in FORMS.items()
        ]
        if costs[0] > 0:
            figures = ", ".join(f"{value:.2g}" for value in costs)
            print(
                f'{{"{kind}", {{{figures}}}{", " + VARIANTS[variant] if variant else ""}}},',
                flush=True,
            )


if __name__ == "__main__":
    main()
