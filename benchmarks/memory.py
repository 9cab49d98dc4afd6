"""Measures the peak memory of quantizing and verifying, beside what --memory-budget allows: the
budget, twice the float model's size, and 100 MB.

MODELS has a folder for each model, with model.tflite and calib.npz. Exits with 1 if a peak is over
its bound. Needs GNU time.
"""

import argparse
import shlex
import tempfile
from pathlib import Path

from harness import Command, cost_of, new_parser, print_setup, print_table

MB = 10**6
FIXED_BYTES = 100 * MB


def peaks_of(args: argparse.Namespace, case: Path, scratch: Path) -> list[int]:
    model, data, output = case / "model.tflite", case / "calib.npz", scratch / "q.tflite"
    shared: Command = ["--memory-budget", args.budget * 2**20, "--threads", args.threads]
    samples: Command = ["--max-samples", args.samples] if args.samples else []
    commands: list[Command] = [
        [args.tool, model, "--calib", data, "-o", output, *samples, *shlex.split(args.flags)],
        [args.tool, "verify", model, output, "--data", data, "--max-samples", args.verified],
    ]
    return [cost_of([*command, *shared], scratch, 1).peak_bytes for command in commands]


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("models", type=Path, metavar="MODELS")
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--budget", type=int, default=1024, help="in MiB; default: %(default)s")
    parser.add_argument("--threads", type=int, default=0, help="default: one for each processor")
    parser.add_argument("--samples", type=int, help="to calibrate on; default: all")
    parser.add_argument("--verified", type=int, default=8, help="samples; default: %(default)s")
    parser.add_argument("--flags", default="", help="more flags for quantizing")
    args = parser.parse_intermixed_args()
    cases = [args.models / name for name in args.names] or sorted(
        model.parent for model in args.models.glob("*/model.tflite")
    )
    if not cases:
        parser.error(f"{args.models} has no folder with a model.tflite")

    print_setup(args.tool)
    rows, over = [], []
    for case in cases:
        size = (case / "model.tflite").stat().st_size
        bound = args.budget * 2**20 + 2 * size + FIXED_BYTES
        with tempfile.TemporaryDirectory() as folder:
            peaks = peaks_of(args, case, Path(folder))
        rows.append([f"`{case.name}`", *(f"{n / MB:,.0f} MB" for n in (size, bound, *peaks))])
        if max(peaks) > bound:
            over.append(case.name)
    print_table(
        f"Peak memory with a budget of {args.budget:,} MiB",
        ["Model", "Size", "Bound", "Quantizing", "`verify`"],
        rows,
    )
    if over:
        raise SystemExit(f"over the bound: {', '.join(over)}")


if __name__ == "__main__":
    main()
