"""Transformers in integers beside AI Edge Quantizer's int8 and the dynamic mode, all run in LiteRT.

SUITE has a folder for each model, with model.tflite, calib.npz and eval.npz. The archives have an
array for each input of the signature, with the samples along a first axis.
"""

import functools
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from harness import Failure, new_parser, output_of, print_setup, print_table, progress
from models import RUNTIME_VERSION

FLAGS = {
    "integer": ["--integer-only"],
    "default": [],
    "int16": ["--mode", "int16x8", "--integer-only"],
    "dynamic": ["--mode", "dynamic"],
}
PEER = "ai-edge"

Sample = dict[str, NDArray[np.generic]]


def read_samples(file: Path, most: int | None = None) -> list[Sample]:
    arrays = dict(np.load(file))
    count = len(next(iter(arrays.values())))
    return [{name: values[i] for name, values in arrays.items()} for i in range(count)][:most]


def quantize_with_peer(case: Path, result: Path) -> None:
    from ai_edge_quantizer import quantizer, recipe

    model = str(case / "model.tflite")
    tool = quantizer.Quantizer(model, recipe.static_wi8_ai8())
    (key,) = Interpreter(model_path=model).get_signature_list()
    ranges = tool.calibrate({key: read_samples(case / "calib.npz")}, num_threads=1)
    result.write_bytes(tool.quantize(ranges, enable_progress_report=False).quantized_model)


def quantize(tool: Path, column: str, case: Path, result: Path) -> None:
    if column == PEER:
        quantize_with_peer(case, result)
    else:
        data = ["--calib", str(case / "calib.npz")]
        output_of([tool, case / "model.tflite", *data, *FLAGS[column], "-o", result])


def runner_of(model: Path) -> Callable[[Sample], NDArray[np.float64]]:
    """Takes and gives real values, whatever the types of the model's ends."""
    runner = Interpreter(model_path=str(model), num_threads=1).get_signature_runner()
    inputs = runner.get_input_details()
    ((name, output),) = runner.get_output_details().items()

    def stored(key: str, values: NDArray[np.generic]) -> NDArray[np.generic]:
        scale, zero_point = inputs[key]["quantization"]
        if scale == 0:
            return values
        bounds = np.iinfo(inputs[key]["dtype"])
        steps = np.round(values.astype(np.float64) / scale) + zero_point
        return np.asarray(np.clip(steps, bounds.min, bounds.max), inputs[key]["dtype"])

    def run(sample: Sample) -> NDArray[np.float64]:
        scale, zero_point = output["quantization"]
        got = np.asarray(runner(**{key: stored(key, v) for key, v in sample.items()})[name], float)
        return np.asarray((got - zero_point) * scale if scale else got)

    return run


@functools.cache
def measure(model: Path, case: Path, most: int) -> tuple[NDArray[np.float64], float]:
    """The outputs, and the least seconds that one of the samples took."""
    run, outputs, times = runner_of(model), [], []
    for sample in read_samples(case / "eval.npz", most):
        start = time.perf_counter()
        outputs.append(run(sample))
        times.append(time.perf_counter() - start)
    return np.array(outputs), min(times)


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
