"""Starts TensorFlow and AI Edge Quantizer, each in a Python environment of its own."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import models
from corpus import Case
from harness import Failure, output_of

WORKER = Path(__file__).with_name("peer_worker.py")


@dataclass(frozen=True)
class Timing:
    import_seconds: float
    work_seconds: float


@dataclass(frozen=True)
class Peer:
    title: str
    python: str
    recipe: str

    def version(self) -> str:
        try:
            return output_of([self.python, WORKER, self.recipe, "--version"]).strip()
        except Failure as failure:
            raise SystemExit(f"{self.python} cannot run {self.title}: {failure}") from None

    def quantize(self, cases: Sequence[Case], folder: Path) -> Iterator[Timing | Failure]:
        """Writes FOLDER/NAME.tflite for each case. One process serves until it crashes."""
        with tempfile.TemporaryDirectory() as scratch:
            jobs = [
                [case.folder, self._prepare(case, Path(scratch)), folder / f"{case.name}.tflite"]
                for case in cases
            ]
            while jobs:
                command = [self.python, str(WORKER), self.recipe]
                command += [str(word) for job in jobs for word in ("--job", *job)]
                with subprocess.Popen(
                    command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
                ) as worker:
                    for line in worker.stdout or []:
                        jobs.pop(0)
                        answer = json.loads(line)
                        yield Failure(answer["error"]) if "error" in answer else Timing(**answer)
                if jobs:
                    jobs.pop(0)
                    yield Failure(f"the quantizer dies with status {worker.returncode}")

    def _prepare(self, case: Case, scratch: Path) -> Path:
        """Neither peer takes float16 weights, and AI Edge Quantizer needs a signature."""
        model = models.read(case.model)
        models.widen_float16_weights(model)
        if self.recipe != "tensorflow":
            models.add_signature(model)
        file = scratch / f"{case.name}.tflite"
        file.write_bytes(models.pack(model))
        return file


def add_flags(parser: argparse.ArgumentParser) -> None:
    for name in ("tensorflow", "ai-edge"):
        parser.add_argument(
            f"--{name}-python",
            default=sys.executable,
            metavar="PYTHON",
            help=f"one that has requirements-{name}.txt (default: this one)",
        )


def from_flags(args: argparse.Namespace) -> dict[str, Peer]:
    """By the names that peer_worker.py knows."""
    peers = [
        Peer("TensorFlow", args.tensorflow_python, "tensorflow"),
        Peer("AI Edge Quantizer", args.ai_edge_python, "ai-edge"),
        Peer("AI Edge Quantizer w4", args.ai_edge_python, "ai-edge-w4"),
    ]
    for form in ("int16", "dynamic", "weight-only"):
        peers.append(Peer(f"AI Edge Quantizer {form}", args.ai_edge_python, f"ai-edge-{form}"))
    return {peer.recipe: peer for peer in peers}
