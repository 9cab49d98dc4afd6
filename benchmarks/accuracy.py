"""Measures quantized models against their float originals in the real runtime.

Each column is one quantizer. Its files and figures stay in the work folder, and are made again only
when the quantizer, its flags, the runtime or the case changes.
"""

import argparse
import hashlib
import json
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

import corpus
import models
import numpy as np
import peers
from corpus import Case, Floats
from harness import Failure, new_parser, output_of, print_setup, print_table, progress

EFFORTS = ("fast", "normal", "best")
MOST_DB = 99.0


@dataclass(frozen=True)
class Result:
    db: float | None = None
    score: float | None = None
    flips: float | None = None
    kib: float | None = None
    wide_operators: int = 0
    failure: str | None = None


@dataclass(frozen=True)
class Ours:
    title: str
    tool: Path
    flags: list[str]
    with_corpus_flags: bool

    def version(self) -> str:
        return hashlib.sha256(self.tool.read_bytes()).hexdigest() + shlex.join(self.flags)

    def quantize(self, cases: Sequence[Case], folder: Path) -> Iterator[Failure | None]:
        for case in cases:
            data = case.calibration_flags()
            if "--synthesize" in self.flags:
                del data[:2]  # --calib and its path
            flags = [*self.flags, *data, *models.state_flags(case)]
            flags += corpus.int8_flags(case) if self.with_corpus_flags else []
            # A gate takes the place of the verdict, so that a poor result is measured too.
            # Generated images get neither.
            if not {"--min-sqnr", "--synthesize"} & set(flags):
                flags.append(f"--min-sqnr={-MOST_DB}")
            try:
                output_of([self.tool, *flags, "-o", folder / f"{case.name}.tflite", case.model])
            except Failure as failure:
                yield failure
            else:
                yield None


Column = Ours | peers.Peer
# By the column's title, one for each case.
Results = dict[str, list[Result]]


def stamp(case: Case, maker: str = "") -> str:
    """Changes with all that a cached figure depends on, but for the content of the data files."""
    facts = json.dumps([maker, models.RUNTIME_VERSION, case.spec, corpus.int8_flags(case)])
    return hashlib.sha256(facts.encode() + case.model.read_bytes()).hexdigest()[:16]


def float_outputs(case: Case, work: Path) -> dict[str, Floats]:
    file = work / f"{case.name}.{stamp(case)}.npz"
    if not file.exists():
        partial = file.with_suffix(".part.npz")
        np.savez(partial, allow_pickle=False, **models.evaluate(case.model, case))
        partial.replace(file)
    return dict(np.load(file))


def sqnr_db(signal: Floats, measured: Floats) -> float:
    # tflq clamps a detector's logits far below any threshold, so those count as probabilities.
    if signal.shape[-1] == 1 and signal.ndim > 2 and signal.min() < min(2 * measured.min(), -32):
        signal, measured = ((1 + np.tanh(logits / 2)) / 2 for logits in (signal, measured))
    power = np.square(signal, dtype=np.float64).sum()
    noise = np.square(measured - signal, dtype=np.float64).sum()
    if not np.isfinite(noise):
        raise Failure("the result gives NaN or infinity")
    return MOST_DB if noise == 0 else min(float(10 * np.log10(power / noise)), MOST_DB)


def measure(case: Case, file: Path, work: Path) -> Result:
    reference, outputs = float_outputs(case, work), models.evaluate(file, case)
    # Quantizers may reorder outputs or rename them, but none does both.
    names = reference if reference.keys() == outputs.keys() else outputs
    pairs = list(zip(reference.values(), (outputs[name] for name in names), strict=True))
    before, after = pairs[0]
    classifies = case.spec["metric"] == "top1"
    return Result(
        db=fmean(sqnr_db(*pair) for pair in pairs if pair[0].any()),
        score=case.score(after),
        flips=float(np.mean(before.argmax(-1) != after.argmax(-1))) if classifies else None,
        kib=file.stat().st_size / 1024,
        wide_operators=models.count_wide_operators(file),
    )


def run_column(name: str, column: Column, cases: Sequence[Case], work: Path) -> list[Result]:
    folder = work / name
    folder.mkdir(exist_ok=True)
    version = column.version()
    records = {case.name: folder / f"{case.name}.{stamp(case, version)}.json" for case in cases}
    missing = [case for case in cases if not records[case.name].exists()]
    for case, outcome in zip(missing, column.quantize(missing, folder), strict=True):
        try:
            if isinstance(outcome, Failure):
                raise outcome
            result = measure(case, folder / f"{case.name}.tflite", work)
        except Failure as failure:
            result = Result(failure=str(failure))
        records[case.name].write_text(json.dumps(asdict(result)))
        progress(f"{name}: {case.name}: {result.failure or f'{result.db:.2f} dB'}")
    return [Result(**json.loads(record.read_text())) for record in records.values()]


def figure_rows(
    cases: Sequence[Case], results: Results, text: Callable[[Result], str | None]
) -> list[list[str]]:
    """Leaves out the cases for which no column has the figure."""
    rows = []
    for case, *row in zip(cases, *results.values(), strict=True):
        if any(not result.failure and text(result) for result in row):
            cells = ["fails" if result.failure else text(result) or "" for result in row]
            rows.append([f"`{case.name}`", *cells])
    return rows


def mean_gain(column: list[Result], baseline: list[Result]) -> str:
    pairs = zip(column, baseline, strict=True)
    gains = [a.db - b.db for a, b in pairs if a.db is not None and b.db is not None]
    return f"{fmean(gains):+.2f} on {len(gains)}" if gains and column is not baseline else ""


def print_sqnr(cases: Sequence[Case], results: Results, baseline: str | None) -> None:
    def text(result: Result) -> str:
        return f"{result.db:.1f}" + (f" ({result.wide_operators})" if result.wide_operators else "")

    rows = figure_rows(cases, results, text)
    if baseline:
        gains = [mean_gain(column, results[baseline]) for column in results.values()]
        rows.append([f"Mean gain over {baseline}", *gains])
    print_table("Output SQNR in dB", ["Model", *results], rows)
    print("In brackets: operators that compute in float or int16.")
    print("A mean gain is over the models on which both columns have a result.\n")
    failures = [
        f"- {title} on `{case.name}`: {result.failure}"
        for title, column in results.items()
        for case, result in zip(cases, column, strict=True)
        if result.failure
    ]
    if failures:
        print(*failures, "", sep="\n")


def percent(share: float | None) -> str | None:
    return None if share is None else f"{100 * share:.1f}"


def print_scores(cases: Sequence[Case], results: Results, work: Path) -> None:
    floats = [Result(score=c.score(next(iter(float_outputs(c, work).values())))) for c in cases]
    results = {"Float": floats} | results
    if rows := figure_rows(cases, results, lambda result: percent(result.score)):
        print_table("Task score in percent (top-1, AUC or IoU)", ["Model", *results], rows)


def print_flips(cases: Sequence[Case], results: Results) -> None:
    rows = figure_rows(cases, results, lambda result: percent(result.flips))
    imagenet = [i for i, case in enumerate(cases) if case.name.startswith("imagenet_")]
    if imagenet:
        means = []
        for column in results.values():
            flips = [share for i in imagenet if (share := column[i].flips) is not None]
            means.append(f"{100 * fmean(flips):.1f}" if len(flips) == len(imagenet) else "")
        rows.append([f"Mean of the {len(imagenet)} ImageNet models", *means])
    if rows:
        print_table("Top-1 answers that differ from float, in percent", ["Model", *results], rows)


def parse_arguments() -> tuple[argparse.Namespace, dict[str, Column]]:
    parser = new_parser(__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("cases", nargs="*", help="default: all")
    parser.add_argument("--work", type=Path, required=True, help="the folder for cached results")
    parser.add_argument(
        "--columns",
        default=",".join(["tensorflow", "ai-edge", *EFFORTS]),
        help="default: %(default)s. There are also ai-edge-w4, -int16, -dynamic and -weight-only",
    )
    parser.add_argument(
        "--extra",
        action="append",
        default=[],
        metavar="NAME=FLAGS",
        help="one more column of ours, as in --extra 'w4=--weight-bits 4'; repeatable",
    )
    parser.add_argument("--baseline", default="tensorflow", help="the column that gains are over")
    peers.add_flags(parser)
    args = parser.parse_intermixed_args()
    if not args.tool.is_file():
        parser.error(f"{args.tool} does not exist; build it, or give --tool")

    known: dict[str, Column] = dict(peers.from_flags(args))
    known |= {e: Ours(f"tflq {e}", args.tool, ["--effort", e], True) for e in EFFORTS}
    names = [name for name in args.columns.split(",") if name]
    for extra in args.extra:
        name, _, flags = extra.partition("=")
        if not flags or name in known or "/" in name:
            parser.error(f"--extra {extra}: give a new name, '=' and flags")
        known[name] = Ours(f"tflq {name}", args.tool, shlex.split(flags), False)
        names.append(name)
    if unknown := {*names, args.baseline} - known.keys():
        parser.error(f"no column is called {', '.join(unknown)}; there are {', '.join(known)}")
    return args, {name: known[name] for name in names}


def main() -> None:
    args, columns = parse_arguments()
    cases = corpus.load(args.corpus, args.cases)
    args.work.mkdir(parents=True, exist_ok=True)
    versions = {c.version() for c in columns.values() if isinstance(c, peers.Peer)}
    results = {c.title: run_column(name, c, cases, args.work) for name, c in columns.items()}

    print_setup(args.tool, [models.RUNTIME_VERSION, *sorted(versions)])
    print_sqnr(cases, results, columns[args.baseline].title if args.baseline in columns else None)
    print_scores(cases, results, args.work)
    print_flips(cases, results)
    sizes = figure_rows(cases, results, lambda result: f"{result.kib:.0f}")
    print_table("File size in KiB", ["Model", *results], sizes)


if __name__ == "__main__":
    main()
