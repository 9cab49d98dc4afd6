"""Exported models with their samples, and what LiteRT and AI Edge Quantizer do with them.

A suite has a folder for each model, with model.tflite, calib.npz and eval.npz. The archives have an
array for each input of the signature, with the samples along a first axis.
"""

import functools
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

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
    """The outputs, and the least processor time that one of the samples took."""
    run, outputs, times = runner_of(model), [], []
    for sample in read_samples(case / "eval.npz", most):
        start = time.thread_time()
        outputs.append(run(sample))
        times.append(time.thread_time() - start)
    return np.array(outputs), min(times)
