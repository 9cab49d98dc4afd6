"""Quantizes with another tool, inside its environment. Prints one line of JSON for each job."""

import argparse
import json
import os
import time
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from corpus import Case

# From a folder with a case's data, and its model.
Quantize = Callable[[Path, Path], bytes]

# Its own name for each recipe, and the width of the weights.
AI_EDGE_RECIPES = {
    "ai-edge": ("static_wi8_ai8", 8),
    "ai-edge-w4": ("static_wi8_ai8", 4),
    "ai-edge-int16": ("static_wi8_ai16", 8),
    "ai-edge-dynamic": ("dynamic_wi8_afp32", 8),
    "ai-edge-weight-only": ("weight_only_wi8_afp32", 8),
}
WEIGHTED_OPERATORS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


def calibration(folder: Path) -> Iterator[Any]:
    """A corpus case gives its one input, and an exported model its inputs by name."""
    if not (folder / "calib.npz").exists():
        yield from Case.read(folder).calibration()
        return
    arrays = dict(np.load(folder / "calib.npz"))
    for inputs in zip(*arrays.values(), strict=True):
        yield dict(zip(arrays, inputs, strict=True))


def import_tensorflow() -> Quantize:
    from tensorflow.lite.python import convert
    from tensorflow.lite.python.optimize import calibrator

    # TFLiteConverter accepts no .tflite file, so this enters where it has made its float one.
    def quantize(case: Path, model: Path) -> bytes:
        observed = calibrator.Calibrator(calibrator.add_intermediate_tensors(model.read_bytes()))
        samples = (s if isinstance(s, dict) else [s] for s in calibration(case))
        with_ranges = observed.calibrate(lambda: samples)
        return bytes(convert.deduplicate_readonly_buffers(convert.mlir_quantize(with_ranges)))

    return quantize


def import_ai_edge(recipe_name: str, weight_bits: int) -> Quantize:
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_quantizer import quantizer, recipe

    rules = getattr(recipe, recipe_name)()
    if weight_bits != 8:
        # Its policy passes over some 4-bit operators that the runtime has. Skipping the policy
        # gives the tensor types that --weight-bits gives.
        config = rules[0]["op_config"]
        weights = config["weight_tensor_config"] | {"num_bits": weight_bits}
        narrow = config | {"weight_tensor_config": weights, "skip_checks": True}
        rules += [rules[0] | {"operation": op, "op_config": narrow} for op in WEIGHTED_OPERATORS]

    def quantize(case: Path, model: Path) -> bytes:
        tool = quantizer.Quantizer(str(model), rules)
        if not tool.need_calibration:
            return bytes(tool.quantize(enable_progress_report=False).quantized_model)
        signature = schema.Model.GetRootAs(model.read_bytes()).SignatureDefs(0)
        name = signature.Inputs(0).Name().decode()
        samples = [s if isinstance(s, dict) else {name: s} for s in calibration(case)]
        ranges = tool.calibrate(
            {signature.SignatureKey().decode(): samples},
            num_threads=len(os.sched_getaffinity(0)),
        )
        return bytes(tool.quantize(ranges, enable_progress_report=False).quantized_model)

    return quantize


def version(recipe: str) -> str:
    wanted = ("tensorflow", "tensorflow-cpu") if recipe == "tensorflow" else ("ai-edge-quantizer",)
    for name in wanted:
        for package in metadata.distributions(name=name):
            return f"{name} {package.version}"
    raise SystemExit(f"{wanted[0]} is not installed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=["tensorflow", *AI_EDGE_RECIPES])
    parser.add_argument("--version", action="store_true")
    parser.add_argument(
        "--job", nargs=3, type=Path, action="append", default=[], metavar=("CASE", "IN", "OUT")
    )
    args = parser.parse_args()
    if args.version:
        print(version(args.recipe))
        return

    # Whatever the tools print goes to standard error.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    start = time.perf_counter()
    if args.recipe == "tensorflow":
        quantize = import_tensorflow()
    else:
        quantize = import_ai_edge(*AI_EDGE_RECIPES[args.recipe])
    imports = time.perf_counter() - start

    for folder, model, output in args.job:
        answer: dict[str, float | str]
        start = time.perf_counter()
        try:
            output.write_bytes(quantize(folder, model))
            answer = {"import_seconds": imports, "work_seconds": time.perf_counter() - start}
        except Exception as error:  # noqa: BLE001
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
