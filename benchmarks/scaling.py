"""Measures how quantize_model scales with threads, samples, operators, signatures, labelled files
and the model's size.

Exits with 1 if the thread count changes an output's bytes. Needs GNU time.
"""

import argparse
import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path

import corpus
import models
import numpy as np
import synthetic
from corpus import Case
from harness import Command, Cost, cost_of, new_parser, print_setup, print_table, wall_seconds

PARTS = ("threads", "samples", "operators", "signatures", "labels", "size")
EFFORTS = ("fast", "normal")
DEEP_SAMPLES = 32
FILES_IN_A_FOLDER = 4
DEFAULT_CASES = ("cifar10_resnet8", "vww_mobilenet_v1", "imagenet_mobilenet_v2_035_144")


def growth_cells(small: Cost, large: Cost) -> list[str]:
    before, after = small.peak_bytes / 2**20, large.peak_bytes / 2**20
    return [
        f"{small.wall:.2f} → {large.wall:.2f} s (×{large.wall / small.wall:.1f})",
        f"{small.cpu:.2f} → {large.cpu:.2f} s (×{large.cpu / small.cpu:.1f})",
        f"{before:.0f} → {after:.0f} MiB (×{after / before:.2f})",
    ]


def print_growth(
    title: str, commands: Sequence[Command], args: argparse.Namespace, scratch: Path
) -> None:
    rows = []
    for effort in args.effort or (*EFFORTS, "best"):
        flags: Command = ["--effort", effort, "-o", scratch / "q.tflite"]
        costs = [cost_of([*command, *flags], scratch, args.repeats) for command in commands]
        rows.append([effort, *growth_cells(*costs)])
    print_table(title, ["Effort", "Time", "CPU time", "Peak memory"], rows)


def array_command(tool: Path, case: Case, count: int, scratch: Path) -> Command:
    """Calibrates on the case's samples, repeated until there are `count`."""
    data, name = scratch / f"{count}.npz", models.input_name(case.model)
    samples = np.resize(np.stack(list(case.calibration())), (count, *case.shape))
    np.savez(data, allow_pickle=False, **{name: samples})
    return [tool, "--calib", data, *models.state_flags(case), case.model]


def scale_threads(args: argparse.Namespace, cases: Sequence[Case], scratch: Path) -> bool:
    """Returns whether all outputs were equal."""
    rows, all_equal = [], True
    for case, effort in itertools.product(cases, EFFORTS):
        own: Command = [args.tool, *case.calibration_flags(), *models.state_flags(case), case.model]
        many = array_command(args.tool, case, args.samples[0], scratch)
        for samples, command in (("its own", own), (f"{args.samples[0]:,}", many)):
            files = {threads: scratch / f"{threads}.tflite" for threads in (1, 2)}
            flags = [*corpus.int8_flags(case), "--effort", effort]
            # In turns, so that a slow spell of the machine falls on both.
            turns = [
                [wall_seconds([*command, *flags, "--threads", n, "-o", files[n]]) for n in files]
                for _ in range(args.repeats)
            ]
            one, two = np.min(turns, axis=0)
            equal = files[1].read_bytes() == files[2].read_bytes()
            all_equal &= equal
            times = [f"{one:.3f} s", f"{two:.3f} s", f"{one / two:.2f}"]
            rows.append([f"`{case.name}`", effort, samples, *times, "yes" if equal else "NO"])
    header = ["Model", "Effort", "Samples", "One thread", "Two threads", "Speed-up", "Same bytes"]
    print_table("Threads", header, rows)
    return all_equal


def scale_samples(args: argparse.Namespace, case: Case, scratch: Path) -> None:
    commands = [array_command(args.tool, case, count, scratch) for count in args.samples]
    title = f"From {args.samples[0]:,} to {args.samples[1]:,} samples, `{case.name}`"
    print_growth(title, commands, args, scratch)


def write_deep_samples(file: Path) -> None:
    shape = (DEEP_SAMPLES, *synthetic.DEEP_INPUT_SHAPE)
    samples = np.random.default_rng(0).standard_normal(shape, np.float32)
    np.savez(file, allow_pickle=False, **{synthetic.INPUT_NAME: samples})


def scale_operators(args: argparse.Namespace, scratch: Path) -> None:
    write_deep_samples(scratch / "deep.npz")
    commands = []
    for count in args.operators:
        model = scratch / f"deep_{count}.tflite"
        synthetic.write_deep_model(model, count)
        commands.append([args.tool, "--calib", scratch / "deep.npz", model])
    title = f"From {args.operators[0]:,} to {args.operators[1]:,} operators, {DEEP_SAMPLES} samples"
    print_growth(title, commands, args, scratch)


def scale_signatures(args: argparse.Namespace, scratch: Path) -> None:
    write_deep_samples(scratch / "deep.npz")
    commands = []
    for count in args.signatures:
        model, keys = scratch / f"signatures_{count}.tflite", [f"s{i}" for i in range(count)]
        synthetic.write_model_with_signatures(model, keys)
        commands.append([args.tool, *(f"--calib={key}={scratch}/deep.npz" for key in keys), model])
    title = f"From {args.signatures[0]:,} to {args.signatures[1]:,} signatures, each with samples"
    print_growth(title, commands, args, scratch)


def scale_labels(args: argparse.Namespace, scratch: Path) -> None:
    """Every folder has files of the same names, as the frames of videos do."""
    model, costs = scratch / "classifier.tflite", []
    synthetic.write_classifier(model, FILES_IN_A_FOLDER)
    scores = np.eye(FILES_IN_A_FOLDER, dtype=np.float32)
    for count in args.labels:
        data, table, rows = scratch / f"files_{count}", scratch / "labels.csv", []
        for index in range(count):
            folder, label = divmod(index, FILES_IN_A_FOLDER)
            (data / f"take{folder}").mkdir(parents=True, exist_ok=True)
            np.save(data / f"take{folder}/{label}.npy", scores[label])
            rows.append(f"take{folder}/{label}.npy,{label}\n")
        table.write_text("".join(rows))
        command: Command = [args.tool, "verify", model, model, "--data", data, "--labels", table]
        costs.append(cost_of(command, scratch, args.repeats))
    print_table(
        f"From {args.labels[0]:,} to {args.labels[1]:,} labelled files that share their names",
        ["Command", "Time", "CPU time", "Peak memory"],
        [["verify", *growth_cells(*costs)]],
    )


def scale_size(args: argparse.Namespace, scratch: Path) -> None:
    model, output = scratch / "large.tflite", scratch / "q.tflite"
    synthetic.write_large_model(model, args.gigabytes * 1e9)
    cost = cost_of([args.tool, "--mode", "dynamic", "-o", output, model], scratch, 1)
    sizes = [model.stat().st_size, output.stat().st_size, cost.peak_bytes]
    times = [f"{cost.wall:.1f} s", f"{cost.cpu:.1f} s"]
    print_table(
        "A large model through `--mode dynamic`",
        ["Float model", "Result", "Peak memory", "Peak / model", "Time", "CPU time"],
        [[*(f"{size / 1e9:.2f} GB" for size in sizes), f"{sizes[2] / sizes[0]:.2f}", *times]],
    )


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("corpus", type=Path, nargs="?", help="needed for threads and samples")
    parser.add_argument(
        "cases", nargs="*", help=f"samples takes the first; default: {' '.join(DEFAULT_CASES)}"
    )
    parser.add_argument("--part", choices=PARTS, action="append", help="repeatable; default: all")
    parser.add_argument("--repeats", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--samples", type=int, nargs=2, default=[1000, 10000], metavar="N")
    parser.add_argument("--operators", type=int, nargs=2, default=[500, 5000], metavar="N")
    parser.add_argument("--signatures", type=int, nargs=2, default=[20, 200], metavar="N")
    parser.add_argument("--labels", type=int, nargs=2, default=[2000, 20000], metavar="N")
    parser.add_argument(
        "--effort", choices=(*EFFORTS, "best"), action="append", help="repeatable; default: all"
    )
    parser.add_argument("--gigabytes", type=float, default=2.5, help="default: %(default)s")
    args = parser.parse_intermixed_args()
    parts, cases = args.part or PARTS, []
    counts = (args.repeats, *args.samples, *args.signatures, *args.labels)
    if min(counts) < 1 or min(args.operators) < 5 or args.gigabytes <= 0:
        parser.error("counts and sizes must be positive, and a model has at least 5 operators")
    if {"threads", "samples"} & set(parts):
        if args.corpus is None:
            parser.error("the parts threads and samples need a corpus")
        cases = corpus.load(args.corpus, args.cases or DEFAULT_CASES)

    print_setup(args.tool)
    with tempfile.TemporaryDirectory() as folder:
        same_bytes = "threads" not in parts or scale_threads(args, cases, Path(folder))
        if "samples" in parts:
            scale_samples(args, cases[0], Path(folder))
        if "operators" in parts:
            scale_operators(args, Path(folder))
        if "signatures" in parts:
            scale_signatures(args, Path(folder))
        if "labels" in parts:
            scale_labels(args, Path(folder))
        if "size" in parts:
            scale_size(args, Path(folder))
    if not same_bytes:
        raise SystemExit("the output depends on the thread count")


if __name__ == "__main__":
    main()
