"""Time and memory of quantizing a model of Llama 3.2 1B's shape to 4 bits, on its own text.

The weights are random, with outlying channels so that the layers get rotated as trained ones do.
The cache holds 4,096 tokens. It needs Linux, and 12 GB in the temporary folder.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema
from harness import Failure, new_parser, print_setup, print_table

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/oracle"))
import containers
import exported
from builder import Spec

# The graph lies before the weights, and takes less than this.
GRAPH_BYTES = 4 << 20


def write_model(file: Path, layers: int) -> int:
    """Returns the number of weights. Only one matrix is in memory at a time."""
    form = exported.Form(128256, 2048, 8192, layers, 32, 8, capacities=(4096,), prefills=(128,))
    places: dict[tuple[str, int, int], int] = {}

    def weigh(net: Any, *matrix: Any) -> Any:
        size = sum(4 * rows * depth for _, rows, depth in places)
        offset = places.setdefault(matrix, GRAPH_BYTES + size)
        tensor = net.tensor(Spec(matrix[1:]))
        net.graph.tensors[tensor].buffer = len(net.model.buffers)
        net.model.buffers.append(schema.BufferT(offset=offset, size=4 * matrix[1] * matrix[2]))
        return tensor

    settings, (kind, role, graph) = exported.export(form, weigh)
    weights = sum(rows * depth for _, rows, depth in places)
    sizes = [(*settings[:2], len(settings[2])), (kind, role, GRAPH_BYTES + 4 * weights)]
    header, begins = containers.header(sizes)
    with file.open("wb") as stream:
        stream.write((header.ljust(begins[0], b"\0") + settings[2]).ljust(begins[1], b"\0"))
        stream.write(graph.ljust(GRAPH_BYTES, b"\0"))
        for matrix in places:
            stream.write(exported.draw(*matrix).data)
    return weights


def watch(command: list[str]) -> list[str]:
    """The system keeps no peak of anonymous memory, so this looks at it fifty times a second."""
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(command, stdout=sys.stderr)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max(peak, int(found[1]) if found else 0)
        time.sleep(0.02)
    _, status, usage = ended
    # Random weights may fail the verdict, which says nothing about the cost.
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        raise Failure(f"{command[0]} failed")
    seconds = [time.perf_counter() - start, usage.ru_utime + usage.ru_stime]
    return [*(f"{value:.0f} s" for value in seconds), f"{peak / 2**20:.2f} GiB"]


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--layers", type=int, default=16)
    parser.add_argument("--flags", default="--weight-bits 4 --block-size 32 --threads 2")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model, result = Path(folder, "float.litertlm"), Path(folder, "quantized.litertlm")
        weights = write_model(model, args.layers)
        cost = watch([str(args.tool), str(model), *shlex.split(args.flags), "-o", str(result)])
        row = [f"{weights / 1e9:.2f} billion", f"{result.stat().st_size / 2**20:.0f} MiB", *cost]
    print_setup(args.tool)
    print_table(args.flags, ["Weights", "Result", "Time", "Processor", "Anonymous memory"], [row])


if __name__ == "__main__":
    main()
