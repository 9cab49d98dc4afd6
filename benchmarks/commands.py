"""Times every command and mode on one image model, by the command line and by the C library.

The library is called through the installed `tflq` package, in this process. Times are processor
times on one thread, in float passes: the time of `run` on the same data.
"""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import tflq
from harness import (
    Command,
    Failure,
    children_cpu_seconds,
    new_parser,
    output_of,
    print_setup,
    print_table,
    progress,
)

Keywords = dict[str, Any]
WITH_DATA: list[Keywords] = [
    {},
    {"effort": "fast"},
    {"effort": "best"},
    {"mode": "int16x8"},
    {"weight_bits": 4},
    {"mode": "auto"},
    {"auto_precision": True, "min_sqnr": 35},
    {"target": "micro"},
    {"layers": True},
]
WITHOUT_DATA: list[Keywords] = [
    {"mode": "dynamic"},
    {"mode": "dynamic", "weight_bits": 4},
    {"mode": "weight-only"},
    {"mode": "float16"},
]


def flags_of(keywords: Keywords) -> list[str]:
    flags = {f"--{name.replace('_', '-')}": value for name, value in keywords.items()}
    return [flag if value is True else f"{flag}={value}" for flag, value in flags.items()]


def command_seconds(command: Command) -> float:
    before = children_cpu_seconds()
    try:
        output_of(command)
    except Failure as failure:
        if not str(failure).startswith("exit status 1."):
            raise
    return children_cpu_seconds() - before


def call_seconds(call: Callable[[], object]) -> float:
    before = time.process_time()
    with suppress(tflq.GateError):
        call()
    return time.process_time() - before


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path, help="an .npz file of normalized samples")
    parser.add_argument("preset", help="their normalization, for --synthesize")
    args = parser.parse_args()
    print_setup(args.tool)
    model, data = args.model, args.data
    with tempfile.TemporaryDirectory() as scratch:
        result, other = Path(scratch, "int8.tflite"), Path(scratch, "other")
        one: Command = ["--threads=1", "-o", other]
        output_of([args.tool, model, "--calib", data, "--min-sqnr=0", "-o", result])
        run: Command = [args.tool, "run", model, "--data", data, *one]
        float_pass = min(command_seconds(run) for _ in range(3))
        jobs: dict[str, tuple[Command, Callable[[], object]]] = {
            "inspect": (["inspect", model], partial(tflq.inspect, model)),
            "calibrate": (
                ["calibrate", model, "--calib", data, *one],
                partial(tflq.calibrate, model, data, threads=1),
            ),
            "verify": (
                ["verify", model, result, "--data", data, "--threads=1"],
                partial(tflq.verify, model, result, data, threads=1),
            ),
        }
        for extra, rows in [
            ({"calib": data}, WITH_DATA),
            ({}, WITHOUT_DATA),
            ({"preset": args.preset}, [{"synthesize": True}]),
        ]:
            for row in rows:
                keywords: Keywords = row | extra
                jobs[" ".join(flags_of(row)) or "default"] = (
                    [model, *flags_of(keywords), *one],
                    partial(tflq.quantize, model, threads=1, **keywords),
                )
        table = []
        for title, (arguments, call) in jobs.items():
            try:
                seconds = [command_seconds([args.tool, *arguments]), call_seconds(call)]
                table.append([f"`{title}`", *(f"{each / float_pass:.1f}" for each in seconds)])
            except Failure as failure:
                table.append([f"`{title}`", str(failure), ""])
            progress(" ".join(table[-1]))
    print_table(f"Float passes of {float_pass:.3f} s", ["Job", "Command", "Library"], table)


if __name__ == "__main__":
    main()
