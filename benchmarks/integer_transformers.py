"""Exported models in integers beside AI Edge Quantizer's int8 and the dynamic mode, run in LiteRT.

suite.py describes SUITE.
"""

from pathlib import Path

import numpy as np
from harness import Failure, new_parser, output_of, print_setup, print_table, progress
from models import RUNTIME_VERSION
from suite import measure, quantize_with_peer

FLAGS = {
    "integer": ["--integer-only"],
    "default": [],
    "int16": ["--mode", "int16x8", "--integer-only"],
    "dynamic": ["--mode", "dynamic"],
}
PEER = "ai-edge"


def quantize(tool: Path, column: str, case: Path, result: Path) -> None:
    if column == PEER:
        quantize_with_peer(case, result)
    else:
        data = ["--calib", str(case / "calib.npz")]
        output_of([tool, case / "model.tflite", *data, *FLAGS[column], "-o", result])


def describe(model: Path, case: Path, most: int) -> str:
    want, float_seconds = measure(case / "model.tflite", case, most)
    got, seconds = measure(model, case, most)
    sqnr = 10 * np.log10(np.sum(want**2) / np.sum((want - got) ** 2))
    return f"{sqnr:.1f} / {model.stat().st_size / 2**20:.1f} / {seconds / float_seconds:.2f}"


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--work", type=Path, required=True, help="keeps the quantized models")
    parser.add_argument("--columns", default=f"{PEER},integer,default,dynamic")
    parser.add_argument("--samples", type=int, default=50, help="default: %(default)s")
    args = parser.parse_intermixed_args()
    columns, rows = args.columns.split(","), []
    for name in args.cases:
        case = args.suite / name
        _, seconds = measure(case / "model.tflite", case, args.samples)
        size = (case / "model.tflite").stat().st_size / 2**20
        rows.append([f"`{name}`", f"{size:.0f} MiB, {1000 * seconds:.0f} ms"])
        for column in columns:
            progress(f"{name} {column}")
            result = args.work / column / f"{name}.tflite"
            result.parent.mkdir(parents=True, exist_ok=True)
            try:
                if not result.exists():
                    quantize(args.tool, column, case, result)
                rows[-1].append(describe(result, case, args.samples))
            except (Failure, RuntimeError, ValueError) as failure:
                progress(str(failure))
                rows[-1].append("fails")
    print_setup(args.tool, [RUNTIME_VERSION])
    title = "SQNR in dB / size in MiB / inference time over the float model's"
    print_table(title, ["Model", "Float", *columns], rows)


if __name__ == "__main__":
    main()
