"""Perplexity, size, time and peak memory of a quantized language model, beside AI Edge Quantizer.

MODEL takes `tokens` and gives logits, or has prefill and decode signatures and is then decoded token
by token. DATA holds calib.npz and eval.npz, each with an array `tokens` of shape [N, 1, T], and
labels.npy with the token that follows each position of the second.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from harness import Command, Failure, new_parser, print_setup, print_table, progress

PEER = """
import sys
from ai_edge_quantizer import quantizer, recipe
model, output, name, *algorithm = sys.argv[1:]
rules = getattr(recipe, name)(**{"algorithm_key": key for key in algorithm})
open(output, "wb").write(quantizer.Quantizer(model, rules).quantize().quantized_model)
"""


def logits_of(model: Path, sequences: Any) -> Iterator[Any]:
    interpreter = Interpreter(model_path=str(model), num_threads=1)
    if "decode" not in interpreter.get_signature_list():
        whole = interpreter.get_signature_runner()
        yield from (next(iter(whole(tokens=tokens).values()))[0] for tokens in sequences)
        return
    decode = interpreter.get_signature_runner("decode")
    inputs = decode.get_input_details()
    for tokens in sequences:
        state = {name: np.zeros(inputs[name]["shape"], "f4") for name in inputs if "cache" in name}
        for at in range(tokens.shape[1]):
            state = decode(tokens=tokens[:, at : at + 1], input_pos=np.array([at], "i4"), **state)
            yield state.pop("logits")[0]


def log_probabilities(model: Path, sequences: Any) -> tuple[Any, float]:
    """With a row for each position; and the milliseconds that one token took."""
    rows, seconds = [], []
    start = time.process_time()
    for logits in logits_of(model, sequences):
        seconds.append((time.process_time() - start) / len(logits))
        logits -= logits.max(1, keepdims=True)
        rows.append(logits - np.log(np.exp(logits).sum(1, keepdims=True)))
        start = time.process_time()
    return np.concatenate(rows), 1000 * float(np.median(seconds))


def cost_of(command: Command) -> list[str]:
    """The processor time and the peak memory of a process."""
    process = subprocess.Popen(list(map(str, command)), stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise Failure(f"{command[0]} failed")
    return [f"{usage.ru_utime + usage.ru_stime:.0f} s", f"{usage.ru_maxrss / 2**20:.1f} GiB"]


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--flags", action="append", default=[], help="a row for tflq with data")
    parser.add_argument("--no-data", action="append", default=[], help="the same without data")
    parser.add_argument("--peer", action="append", default=[], metavar="'RECIPE [ALGORITHM]'")
    args = parser.parse_args()
    sequences = np.load(args.data / "eval.npz")["tokens"]
    labels = np.load(args.data / "labels.npy").reshape(-1, 1)

    with tempfile.TemporaryDirectory() as folder:
        ours = [args.tool, args.model, "--threads", 1, "--mode", "dynamic"]
        data = ["--calib", args.data / "calib.npz"]
        titles = [*args.flags, *(f"{flags}, no data" for flags in args.no_data), *args.peer]
        files = [Path(folder, f"{row}.tflite") for row in range(len(titles))]
        each = iter(files)
        commands = [
            *([*ours, *data, *shlex.split(flags), "-o", next(each)] for flags in args.flags),
            *([*ours, *shlex.split(flags), "-o", next(each)] for flags in args.no_data),
            *([sys.executable, "-c", PEER, args.model, next(each), *p.split()] for p in args.peer),
        ]
        # A child's peak includes that of this process, so all are made before any is run.
        costs = [["", ""], *map(cost_of, commands)]
        rows, want = [], None
        for title, file, cost in zip(["float", *titles], [args.model, *files], costs, strict=True):
            got, milliseconds = log_probabilities(file, sequences)
            want = got if want is None else want
            perplexity = np.exp(-np.take_along_axis(got, labels, 1).mean())
            divergence = (np.exp(want) * (want - got)).sum(1).mean()
            size = f"{file.stat().st_size / 2**20:.1f} MiB"
            rows.append(
                [
                    title,
                    f"{perplexity:.2f}",
                    f"{divergence:.3f}",
                    size,
                    *cost,
                    f"{milliseconds:.1f} ms",
                ]
            )
            progress(" | ".join(rows[-1]))
    print_setup(args.tool)
    print_table(
        args.model.name, ["Form", "Perplexity", "KL", "Size", "Time", "Memory", "One token"], rows
    )


if __name__ == "__main__":
    main()
