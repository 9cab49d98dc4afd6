"""What the benchmark scripts share: running and timing programs, and printing tables."""

import argparse
import os
import platform
import re
import resource
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

DEFAULT_TOOL = Path(__file__).resolve().parents[1] / "build/bin/quantize_model"

Command = Sequence[str | Path | int]


class Failure(Exception):
    """A quantizer or the runtime gave up. The message fits in a footnote."""

    def __init__(self, message: str) -> None:
        line = " ".join(message.split())
        super().__init__(line if len(line) <= 160 else line[:157] + "...")


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tool", type=Path, default=DEFAULT_TOOL, help="quantize_model")
    return parser


def output_of(command: Command) -> str:
    try:
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    except OSError as error:
        raise SystemExit(f"cannot start {command[0]}: {error.strerror}") from None
    if done.returncode != 0:
        last = done.stderr.strip().splitlines()[-1:]
        raise Failure(" ".join([f"exit status {done.returncode}.", *last]))
    return done.stdout


def wall_seconds(command: Command, repeats: int = 1) -> float:
    """The least time that the whole process took."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        output_of(command)
        times.append(time.perf_counter() - start)
    return min(times)


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    peak_bytes: int


def cost_of(command: Command, scratch: Path, repeats: int) -> Cost:
    """The least of each figure. A child of Python would report Python's peak memory as its own,
    which is why GNU time stands between them."""
    runs = []
    for _ in range(repeats):
        start, before = time.perf_counter(), children_cpu_seconds()
        output_of(["time", "--format=%M", f"--output={scratch / 'peak'}", *command])
        wall, cpu = time.perf_counter() - start, children_cpu_seconds() - before
        runs.append((wall, cpu, 1024 * int((scratch / "peak").read_text())))
    cost = Cost(*map(min, zip(*runs, strict=True)))
    progress(f"{' '.join(map(str, command[1:]))[-200:]}: {cost}")
    return cost


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"### {title}\n")
    for cells in (header, ["---"] + ["---:"] * (len(header) - 1), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def print_setup(tool: Path, versions: Iterable[str] = ()) -> None:
    info = Path("/proc/cpuinfo").read_text()
    name = re.search(r"^model name\s*: (.*)", info, re.MULTILINE)
    features = [f for f in ("avx2", "avx512f", "avx512_vnni", "asimddp") if f in info.split()]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    software = [output_of([tool, "--version"]).strip(), *versions]
    print(
        f"Hardware: {name[1] if name else platform.machine()} ({', '.join(features)}), "
        f"{len(os.sched_getaffinity(0))} logical processors, {memory:.0f} GiB. "
        f"Software: {', '.join(software)}.\n",
        flush=True,
    )
