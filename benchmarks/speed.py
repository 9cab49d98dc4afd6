"""Times quantize_model beside TensorFlow and AI Edge Quantizer, and its kernels beside LiteRT's.

Every time is the least of several runs. Run it on an idle machine.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import corpus
import models
import numpy as np
import peers
from corpus import Case
from harness import (
    Command,
    Failure,
    new_parser,
    output_of,
    print_setup,
    print_table,
    progress,
    wall_seconds,
)

CNNS = (
    "cifar10_resnet8",
    "vww_mobilenet_v1",
    "imagenet_mcunet_in1_96",
    "imagenet_mobilenet_v1_025_224",
    "imagenet_mobilenet_v2_035_144",
    "imagenet_proxyless_03_176",
)
PARTS = ("quantize", "float", "int8")

# One for each case; None where the program failed.
Seconds = Sequence[float | None]


def quantize_command(tool: Path, case: Case, effort: str, output: Path) -> Command:
    flags = [*case.calibration_flags(), *models.state_flags(case), *corpus.int8_flags(case)]
    # A gate takes the place of the verdict, so that a poor result is timed too.
    return [tool, *flags, "--effort", effort, "--min-sqnr=0", "-o", output, case.model]


def time_peer(
    peer: peers.Peer, cases: Sequence[Case], repeats: int, scratch: Path
) -> tuple[Seconds, float | None]:
    """The time for each case, and for the imports."""
    work: dict[str, list[float]] = {case.name: [] for case in cases}
    imports = []
    for _ in range(repeats):
        for case, outcome in zip(cases, peer.quantize(cases, scratch), strict=True):
            progress(f"{peer.title}: {case.name}: {outcome}")
            if not isinstance(outcome, Failure):
                work[case.name].append(outcome.work_seconds)
                imports.append(outcome.import_seconds)
    return [min(times, default=None) for times in work.values()], min(imports, default=None)


def time_cells(times: Seconds) -> list[str]:
    return ["fails" if seconds is None else f"{seconds:.3f} s" for seconds in times]


def ratio_cells(theirs: Seconds, ours: Seconds) -> list[str]:
    """One for each case, and then their geometric mean."""
    ratios = [a / b if a and b else None for a, b in zip(theirs, ours, strict=True)]
    known = [ratio for ratio in ratios if ratio]
    ratios.append(geometric_mean(known) if known else None)
    return [f"{ratio:.2f}" if ratio else "" for ratio in ratios]


def compare_quantizers(args: argparse.Namespace, cases: Sequence[Case], scratch: Path) -> None:
    theirs: dict[str, Seconds] = {}
    imports = []
    for peer in args.peers:
        theirs[peer.title], seconds = time_peer(peer, cases, args.peer_repeats, scratch)
        imports += time_cells([seconds])
    ours = {
        f"tflq {effort}": [
            wall_seconds(quantize_command(args.tool, c, effort, scratch / "q.tflite"), args.repeats)
            for c in cases
        ]
        for effort in ("fast", "normal")
    }
    names = [f"`{case.name}`" for case in cases]
    rows = zip(names, *map(time_cells, [*theirs.values(), *ours.values()]), strict=True)
    last = ["Imports, left out above", *imports, *["none"] * len(ours)]
    print_table("Time to quantize", ["Model", *theirs, *ours], [*rows, last])

    ratios = {f"{a} / {b}": ratio_cells(theirs[a], ours[b]) for a in theirs for b in ours}
    rows = zip([*names, "Geometric mean"], *ratios.values(), strict=True)
    print_table("Ratios of those times", ["Model", *ratios], rows)


def compare_kernels(
    args: argparse.Namespace, cases: Sequence[Case], scratch: Path, *, int8: bool
) -> None:
    kernels, count = ("reference", 50) if int8 else ("xnnpack", 400)
    theirs, ours = [], []
    for case in cases:
        model = scratch / "q.tflite" if int8 else case.model
        if int8:
            output_of(quantize_command(args.tool, case, "fast", model))
        samples, data = case.leading_evaluation(count), scratch / "in.npz"
        np.savez(data, allow_pickle=False, **{models.input_name(model): samples})
        run = [args.tool, "run", model, "--data", data, "-o", scratch / "out.npz", "--threads", 1]
        theirs.append(
            min(models.inference_seconds(model, samples, kernels) for _ in range(args.repeats))
        )
        ours.append(wall_seconds([*run, *models.state_flags(case)], args.repeats))
        progress(f"{kernels}: {case.name}: {theirs[-1] / ours[-1]:.2f}")

    names = [*(f"`{case.name}`" for case in cases), "Geometric mean"]
    times = ([*time_cells(side), ""] for side in (theirs, ours))
    print_table(
        f"Running the {'int8' if int8 else 'float'} model on up to {count} samples, one thread",
        ["Model", "LiteRT's reference kernels" if int8 else "XNNPACK", "tflq run", "Ratio"],
        zip(names, *times, ratio_cells(theirs, ours), strict=True),
    )


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("cases", nargs="*", help=f"default: {' '.join(CNNS)}")
    parser.add_argument("--part", choices=PARTS, action="append", help="repeatable; default: all")
    parser.add_argument("--repeats", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--peer-repeats", type=int, default=2, help="default: %(default)s")
    peers.add_flags(parser)
    args = parser.parse_intermixed_args()
    if min(args.repeats, args.peer_repeats) < 1:
        parser.error("at least one run is needed")
    cases, parts = corpus.load(args.corpus, args.cases or CNNS), args.part or PARTS
    known = peers.from_flags(args)
    args.peers = [known["tensorflow"], known["ai-edge"]] if "quantize" in parts else []

    print_setup(args.tool, [models.RUNTIME_VERSION, *(peer.version() for peer in args.peers)])
    with tempfile.TemporaryDirectory() as folder:
        if "quantize" in parts:
            compare_quantizers(args, cases, Path(folder))
        if "float" in parts:
            compare_kernels(args, cases, Path(folder), int8=False)
        if "int8" in parts:
            compare_kernels(args, cases, Path(folder), int8=True)


if __name__ == "__main__":
    main()
