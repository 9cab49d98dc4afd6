"""--mode auto beside TensorFlow's int8 and AI Edge Quantizer's best recipe, for a goal in dB.

Each CASE is FOLDER=GOAL. The folder is one of the corpus, or one that suite.py describes.
"""

import functools
from dataclasses import dataclass
from pathlib import Path

import models
import peers
import suite
from accuracy import sqnr_db
from corpus import Case, Floats
from harness import Failure, new_parser, output_of, print_setup, print_table, progress

AI_EDGE_COLUMNS = ("ai-edge", "ai-edge-dynamic", "ai-edge-weight-only", "ai-edge-int16")
EXPORTED_SAMPLES = 48


@dataclass(frozen=True)
class Figures:
    column: str
    db: float
    time_ratio: float

    def __str__(self) -> str:
        return f"{self.time_ratio:.2f} at {self.db:.1f} dB"


def is_exported(case: Case) -> bool:
    return (case.folder / "calib.npz").exists()


@functools.cache
def outputs_of(file: Path, folder: Path) -> dict[str, Floats]:
    return models.evaluate(file, Case.read(folder))


def measure(column: str, file: Path, case: Case) -> Figures:
    """The SQNR is that of the worst output."""
    if is_exported(case):
        want, float_seconds = suite.measure(case.model, case.folder, EXPORTED_SAMPLES)
        got, seconds = models.in_child(suite.measure, file, case.folder, EXPORTED_SAMPLES)
        return Figures(
            column, sqnr_db(want.astype("f4"), got.astype("f4")), seconds / float_seconds
        )
    reference, outputs = outputs_of(case.model, case.folder), outputs_of(file, case.folder)
    names = reference if reference.keys() == outputs.keys() else outputs
    db = min(map(sqnr_db, reference.values(), (outputs[name] for name in names)))
    float_seconds, seconds = models.latencies([case.model, file], next(case.evaluation()))
    return Figures(column, db, seconds / float_seconds)


def of_auto(tool: Path, case: Case, goal: float, work: Path) -> str:
    exported = ["--calib", str(case.folder / "calib.npz")]
    data = exported if is_exported(case) else case.calibration_flags() + models.state_flags(case)
    file = work / f"{case.name}.tflite"
    output_of([tool, case.model, *data, "--mode", "auto", "--min-sqnr", str(goal), "-o", file])
    return str(measure("auto", file, case))


def of_peer(peer: peers.Peer, case: Case, work: Path) -> Figures | None:
    file = work / peer.recipe / f"{case.name}.tflite"
    file.parent.mkdir(exist_ok=True)
    try:
        for outcome in [] if file.exists() else peer.quantize([case], file.parent):
            if isinstance(outcome, Failure):
                raise outcome
        return measure(peer.recipe, file, case)
    except Failure as failure:
        progress(f"{peer.recipe}: {case.name}: {failure}")
        return None


def best_of_ai_edge(known: dict[str, peers.Peer], case: Case, goal: float, work: Path) -> str:
    """The fastest recipe that meets the goal, or else the most accurate."""
    tried: list[Figures] = []
    for column in AI_EDGE_COLUMNS:
        # Int16 is many times slower than float, so it can win only alone.
        if column == "ai-edge-int16" and any(figures.db >= goal for figures in tried):
            break
        tried += filter(None, [of_peer(known[column], case, work)])
    if not tried:
        return "fails"
    best = max(tried, key=lambda figures: (min(figures.db, goal), -figures.time_ratio))
    return f"{best}, {best.column.removeprefix('ai-edge').lstrip('-') or 'int8'}"


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("cases", nargs="+", metavar="CASE")
    parser.add_argument("--work", type=Path, required=True, help="keeps the other tools' files")
    peers.add_flags(parser)
    args = parser.parse_intermixed_args()
    args.work.mkdir(parents=True, exist_ok=True)
    known, rows = peers.from_flags(args), []
    for word in args.cases:
        folder, _, number = word.rpartition("=")
        case, goal = Case(Path(folder), {}), float(number)
        if not is_exported(case):
            case = Case.read(case.folder)
        ours = of_auto(args.tool, case, goal, args.work)
        tensorflow = str(of_peer(known["tensorflow"], case, args.work) or "fails")
        ai_edge = best_of_ai_edge(known, case, goal, args.work)
        rows.append([f"`{case.name}`", number, ours, tensorflow, ai_edge])
        progress(" | ".join(rows[-1]))
    versions = [known[name].version() for name in ("tensorflow", "ai-edge")]
    print_setup(args.tool, [models.RUNTIME_VERSION, *versions])
    header = ["Model", "Goal, dB", "auto", "TensorFlow", "AI Edge Quantizer"]
    print_table("Share of the float model's time, and SQNR", header, rows)


if __name__ == "__main__":
    main()
