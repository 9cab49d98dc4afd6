"""The processor time of quantizing on one thread, in float passes of XNNPACK over the calibration
data, beside AI Edge Quantizer's. One pass is the least that any calibration can take.

suite.py describes SUITE. Needs GNU time.
"""

import importlib
import tempfile
import time
from pathlib import Path

from harness import Command, cost_of, new_parser, print_setup, print_table
from models import RUNTIME_VERSION
from suite import measure, quantize_with_peer, read_samples

EFFORTS = ("fast", "normal")
TIMED_SAMPLES = 20


def peer_seconds(case: Path, result: Path) -> float:
    """Without its imports."""
    importlib.import_module("ai_edge_quantizer.quantizer")
    start = time.process_time()
    quantize_with_peer(case, result)
    return time.process_time() - start


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--repeats", type=int, default=2, help="default: %(default)s")
    args = parser.parse_intermixed_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "q.tflite")
        for name in args.cases:
            case = args.suite / name
            model, data = case / "model.tflite", case / "calib.npz"
            one_pass = measure(model, case, TIMED_SAMPLES)[1] * len(read_samples(data))
            command: Command = [args.tool, model, "--calib", data, "-o", result, "--threads", 1]
            seconds = [peer_seconds(case, result)] + [
                cost_of([*command, "--effort", effort], Path(folder), args.repeats).cpu
                for effort in EFFORTS
            ]
            rows.append(
                [f"`{name}`", f"{one_pass:.2f} s", *(f"{s / one_pass:.1f}" for s in seconds)]
            )
    print_setup(args.tool, [RUNTIME_VERSION])
    ours = [f"tflq {effort}" for effort in EFFORTS]
    print_table(
        "Time to quantize, in passes", ["Model", "One pass", "AI Edge Quantizer", *ours], rows
    )


if __name__ == "__main__":
    main()
