"""The accelerators' real toolchains. All run on x86-64 with no device.

    python tests/oracle/toolchains.py gpu|qualcomm|rockchip|vela MODEL...

The GPU needs a Vulkan driver. QUALCOMM_PYTHON and ROCKCHIP_PYTHON name the environments of the two
vendors' compilers. scripts/test-accelerators installs all three.
"""

import csv
import faulthandler
import functools
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import compiled_model as litert

from builder import op_names
from oracle import Arrays, RuntimeFailure, ends


@dataclass
class Placement:
    """Where a toolchain puts a model. One that refuses it raises a RuntimeFailure."""

    # The types of the operators that stay on the CPU. The GPU names each type once.
    on_cpu: list[str]
    partitions: int = 1
    # Qualcomm's scheduled steps, or the cycles that Rockchip and Vela estimate.
    work: int = 0
    outputs: Arrays = field(default_factory=dict, repr=False)


@functools.cache
def _gpu_environment() -> Any:
    return litert.Environment.create()


@functools.cache
def _gpu_process() -> ProcessPoolExecutor:
    """Opening the device takes far longer than a probe, so one process serves until it dies."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"), faulthandler.disable)


def _run_on_gpu(model: bytes, data: Arrays, log: str) -> Arrays:
    with open(log, "a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    both = litert.HardwareAccelerator.GPU | litert.HardwareAccelerator.CPU
    options = litert.Options(both, litert.CpuOptions(num_threads=1), litert.GpuOptions())
    compiled = litert.CompiledModel.from_buffer(model, None, _gpu_environment(), options)
    buffers = compiled.create_input_buffers(0), compiled.create_output_buffers(0)
    key = next(iter(compiled.get_signature_list()))
    names = compiled.get_signature_list()[key]
    rows: dict[str, list[Any]] = {name: [] for name in names["outputs"]}
    for i in range(len(next(iter(data.values()), []))):
        for name, buffer in zip(names["inputs"], buffers[0], strict=True):
            buffer.write(np.ascontiguousarray(data[name][i]))
        compiled.run_by_index(0, *buffers)
        for name, buffer in zip(rows, buffers[1], strict=True):
            kind = buffer.get_tensor_details()
            values = buffer.read(int(np.prod(kind["shape"])), np.dtype(kind["dtype"]).type)
            rows[name].append(np.array(values).reshape(kind["shape"]))
    return {name: np.array(rows[name]) for name in ends(model, None)[1]}


def on_gpu(model: bytes, data: Arrays | None = None) -> Placement:
    """In LiteRT's GPU accelerator, at its default of half precision."""
    with tempfile.NamedTemporaryFile("r", errors="replace") as file:
        try:
            outputs = _gpu_process().submit(_run_on_gpu, model, data or {}, file.name).result()
        except RuntimeError as failure:
            _gpu_process().shutdown()
            _gpu_process.cache_clear()
            raise RuntimeFailure(f"{failure}\n{file.read()[-2000:]}") from None
        log = file.read()
    types = set(op_names(model))
    partitions = log.count("Initializing WebGPU-based API")
    named = types & set(re.findall(r"^(\w+): ", log, re.MULTILINE))
    whole = partitions > 0 and "will run on the CPU" not in log
    return Placement([] if whole else sorted(named or types), partitions, outputs=outputs)


def _compiled(file: Path, accelerated: str, work: int) -> Placement:
    types = op_names(file.read_bytes())
    return Placement(sorted(t for t in types if t != accelerated), types.count(accelerated), work)


def _run(*words: Any, **more: Any) -> str:
    done = subprocess.run(
        words, check=False, capture_output=True, text=True, errors="replace", **more
    )
    if done.returncode != 0:
        raise RuntimeFailure((done.stdout + done.stderr)[-2000:])
    return str(done.stdout + done.stderr)


def on_hexagon(model: bytes) -> Placement:
    """By LiteRT's plugin and Qualcomm's compiler, for a Snapdragon 8 Gen 3."""
    (packages,) = Path(os.environ["QUALCOMM_PYTHON"]).parents[1].glob("lib/*/site-packages")
    wheel = packages / "ai_edge_litert"
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "in.tflite"), Path(folder, "out.tflite")
        source.write_bytes(model)
        log = _run(
            wheel / "tools/apply_plugin_main",
            *("--cmd=apply", f"--model={source}", f"--o={result}"),
            *("--soc_manufacturer=Qualcomm", "--soc_model=SM8650"),
            f"--libs={wheel}/vendors/qualcomm/compiler",
            env=os.environ | {"LD_LIBRARY_PATH": f"{packages}/onnxruntime_qnn:{wheel}"},
        )
        return _compiled(result, "DISPATCH_OP", sum(map(int, re.findall(r"in_runlist=(\d+)", log))))


def on_ethos_u(model: bytes) -> Placement:
    """By Vela, for an Ethos-U55 with 128 MACs."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "m.tflite").write_bytes(model)
        flags = ["--accelerator-config", "ethos-u55-128", "--output-dir", "."]
        _run(sys.executable, "-m", "ethosu.vela", "m.tflite", *flags, cwd=folder)
        (summary,) = csv.DictReader(next(Path(folder).glob("*.csv")).read_text().splitlines())
        cycles = int(float(summary["cycles_total"]))
        return _compiled(Path(folder, "m_vela.tflite"), "ethos-u", cycles)


# The toolkit takes seconds to import, and aborts or hangs on some models. So one process imports it,
# and forks for each folder that it is given.
_ROCKCHIP_SERVER = """
import os, signal, sys, tensorflow
from rknn.api import RKNN
for folder in sys.stdin:
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os.chdir(folder.strip())
        log = os.open("log", os.O_WRONLY | os.O_CREAT)
        os.dup2(log, 1), os.dup2(log, 2)
        toolkit = RKNN(verbose=True)
        toolkit.config(target_platform="rk3588")
        failed = toolkit.load_tflite("m.tflite") or toolkit.build(do_quantization=False)
        sys.stdout.flush()
        os._exit(bool(failed))
    print(os.waitpid(child, 0)[1], flush=True)
"""


@functools.cache
def _rockchip_server() -> Any:
    return subprocess.Popen(
        [os.environ["ROCKCHIP_PYTHON"], "-c", _ROCKCHIP_SERVER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"},
    )


def on_rockchip(model: bytes) -> Placement:
    """By RKNN-Toolkit2, for an RK3588. Operators have the toolkit's own names."""
    server = _rockchip_server()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "m.tflite").write_bytes(model)
        print(folder, file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        log = Path(folder, "log").read_text(errors="replace")
    if status != 0:
        raise RuntimeFailure(log[-2000:])
    rows = re.findall(r"\] \d+ +(\w+) +\w+ +(CPU|NPU|GPU) (.*)", log)
    layers = [row for row in rows if row[0] not in ("InputOperator", "OutputOperator")]
    places = "".join("n" if place == "NPU" else " " for _, place, _ in layers)
    cycles = re.findall(r" \d+/\d+/(\d+) ", " ".join(rest for _, _, rest in layers))
    left = sorted(name for name, place, _ in layers if place != "NPU")
    return Placement(left, len(places.split()), sum(map(int, cycles)))


TOOLCHAINS: dict[str, Callable[[bytes], Placement]] = {
    "gpu": on_gpu,
    "qualcomm": on_hexagon,
    "rockchip": on_rockchip,
    "vela": on_ethos_u,
}

if __name__ == "__main__":
    for path in sys.argv[2:]:
        print(path, TOOLCHAINS[sys.argv[1]](Path(path).read_bytes()))
