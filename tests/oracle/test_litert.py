"""--litert: verifying and timing in the real library, in a child process."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import ai_edge_litert
import numpy as np
import pytest

from builder import Builder, Spec
from decoders import sequences, with_cache
from net import Net, convert, decibels, normal
from operator_catalog import alone, lstm
from oracle import TOOL, run_real, tool
from test_fed_back_state import STATE, streaming

LIBRARY = Path(ai_edge_litert.__file__).with_name("libLiteRt.so")


def verify(folder, reference, candidate, data, *flags, status=0):
    files = [folder / "reference.tflite", folder / "candidate.tflite"]
    for file, content in zip(files, (reference, candidate), strict=True):
        file.write_bytes(content)
    np.savez(folder / "data.npz", **data)
    more = "--data", folder / "data.npz", "--json", folder / "r.json"
    done = tool("verify", *files, *more, *flags, status=status)
    return done.stdout + done.stderr, json.loads((folder / "r.json").read_text())


def sqnr_of(report):
    return report["comparison"]["outputs"][0]["sqnr_db"]


def small():
    n = Net()
    return n.out(y=n.dense(n.flat(n.conv(n.feed("x", (1, 8, 8, 4)), 8, act=1)), 6))


def library_with(folder, action):
    """The real library, except that it does something first when it gets a quantized `small`."""
    (folder / "fake.c").write_text(f"""
        #include <dlfcn.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        int LiteRtCreateModelFromBuffer(void* environment, void* file, size_t size, void* model) {{
          if (size < {len(small().build())}) {{ {action}; }}
          int (*real)(void*, void*, size_t, void*) = dlsym(dlopen("{LIBRARY}", RTLD_NOW), __func__);
          return real(environment, file, size, model);
        }}""")
    link = ["-Wl,--no-as-needed", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-ldl"]
    command = ["cc", "-shared", "-fPIC", folder / "fake.c", "-o", folder / "fake.so", *link]
    subprocess.run(command, check=True)
    return folder / "fake.so"


def test_verify_catches_a_fault_that_our_kernels_do_not_have(tmp_path):
    """A clamped sum whose scales are so unlike that LiteRT's kernel wraps around."""
    reference, candidate = Builder(), Builder()
    x = reference.input(Spec((1, 32)), "x")
    y = reference.op("ADD", [x, x], Spec((1, 32), name="y"), fused_activation_function=2)
    reference.output(y)
    x = candidate.op("QUANTIZE", [Spec((1, 32), name="x")], Spec((1, 32), "int8", 4.0))
    y = candidate.op("ADD", [x, x], Spec((1, 32), "int8", 1 / 127), 2, fused_activation_function=2)
    candidate.output(candidate.op("DEQUANTIZE", [y], Spec((1, 32), name="y"), 2))
    models = reference.build(), candidate.build()
    data = {"x": 4 * np.random.default_rng(0).integers(-127, 128, (8, 1, 32)).astype("f4")}

    _, own = verify(tmp_path, *models, data, "--min-sqnr", 30)
    text, real = verify(tmp_path, *models, data, "--min-sqnr", 30, "--litert", LIBRARY, status=1)
    want, got = (run_real(model, data, "xnnpack")["y"] for model in models)
    assert sqnr_of(own) > 60 and own["litert"] is None
    assert sqnr_of(real) == pytest.approx(decibels(want, got), abs=0.01) and sqnr_of(real) < 6
    assert "gate failed: --min-sqnr" in text


@pytest.mark.parametrize("flags", ["", "--io-type uint8", "--mode dynamic", "--mode float16"])
def test_the_main_command_reports_litert_s_figures_and_writes_the_same_file(flags, tmp_path):
    n = small()
    np.savez(tmp_path / "eval.npz", **(data := n.data(16, 2)))
    more = [*flags.split(), "--eval", tmp_path / "eval.npz", "--json", tmp_path / "r.json"]
    plain, result = convert(n, *more), convert(n, *more, "--litert", LIBRARY)
    report = json.loads((tmp_path / "r.json").read_text())
    assert result.model == plain.model
    assert sqnr_of(report) == pytest.approx(result.sqnr(data=data, backends=["xnnpack"]), abs=0.05)
    assert report["litert"]["seconds"] > 0 < report["litert"]["reference_seconds"]
    assert "ms on LiteRT's CPU" in result.text and "LiteRT's CPU" not in plain.text


@pytest.mark.parametrize("calib", [0, 40])
def test_it_needs_no_evaluation_data(calib):
    flags = [] if calib else ["--mode", "dynamic"]
    assert "ms on LiteRT's CPU" in convert(small(), *flags, "--litert", LIBRARY, calib=calib).text


def running_sum():
    n = Net()
    n.initialize(total=np.zeros((1, 8)))
    handle, x = n.variable("total"), n.feed("x", (1, 8), normal(1, 1))
    total = n.zip("ADD", n.op("READ_VARIABLE", [handle], Spec((1, 8))), x)
    n.op("ASSIGN_VARIABLE", [handle, total], [])
    return n.out(y=n.dense(total, 4))


def two_inputs():
    n = Net()
    n.out(z=n.zip("SUB", n.feed("b", (1, 8)), n.feed("a", (1, 8))))
    return n.out(y=n.dense(n.graph.inputs[1], 3)).signature()


def open_length():
    n = Net()
    return n.out(y=n.dense(n.feed("x", (1, -1, 8)), 4)).signature()


@pytest.mark.parametrize(
    ("make", "data", "flags"),
    [
        (running_sum, None, []),
        (running_sum, None, ["--reset-state"]),
        (streaming, {"x": np.ones((6, 1, 8), "f4")}, STATE),
        (two_inputs, None, []),
        (open_length, {"x": np.ones((3, 1, 5, 8), "f4")}, []),
        (with_cache, {"tokens": sequences(2)}, []),
    ],
)
def test_a_float_model_equals_itself_however_it_is_called(make, data, flags, tmp_path):
    n = make()
    model = n.build()
    _, report = verify(tmp_path, model, model, data or n.data(6, 1), *flags, "--litert", LIBRARY)
    assert min(output["sqnr_db"] for output in report["comparison"]["outputs"]) > 90


def test_an_abort_on_the_result_fails_a_gate_and_keeps_the_file(tmp_path):
    library = library_with(tmp_path, 'fputs("check failed: kernel.cc:7\\n", stderr); abort()')
    result = convert(small(), "--litert", library, "--json", tmp_path / "r.json", status=1)
    assert result.model == convert(small()).model
    assert "gate failed: --litert" in result.text and "own kernels" in result.text
    failure = json.loads((tmp_path / "r.json").read_text())["litert"]["failure"]
    assert f"signal {signal.SIGABRT:d}" in failure and "kernel.cc:7" in failure


def test_a_hung_library_can_be_interrupted_and_leaves_nothing(tmp_path):
    mark, scratch, model = tmp_path / "child", tmp_path / "scratch", tmp_path / "m.tflite"
    note = f'FILE* f = fopen("{mark}", "w"); fprintf(f, "%d", getpid()); fclose(f)'
    library = library_with(tmp_path, f"{note}; pause()")
    model.write_bytes(small().build())
    scratch.mkdir()
    command = [TOOL, model, "--mode", "dynamic", "--litert", library]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}) as process:
        while not (mark.exists() and mark.read_text()):
            assert process.poll() is None
            time.sleep(0.02)
        process.terminate()
    assert process.returncode == -signal.SIGTERM and not any(scratch.iterdir())
    with pytest.raises(ProcessLookupError):
        os.kill(int(mark.read_text()), 0)


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--litert", "missing.so"], 3, "--litert missing.so: there is no such file"),
        (["--litert", __file__], 3, "it cannot be loaded"),
        (["--litert", LIBRARY.with_name("libLiteRtWebGpuAccelerator.so")], 3, "2.2 or later"),
        (["--litert-gpu"], 2, "needs --litert"),
        (["--litert", LIBRARY, "--target", "micro"], 2, "--target litert"),
    ],
)
def test_what_cannot_work_is_refused_before_converting(flags, status, words):
    assert words in convert(small(), *flags, status=status).text


def test_a_model_that_the_library_refuses_is_named_with_the_cause():
    assert "variable tensors" in convert(alone(lstm), "--litert", LIBRARY, status=3).text


def test_the_cpu_does_not_stand_in_for_a_missing_gpu(tmp_path):
    (alone_there := tmp_path / LIBRARY.name).write_bytes(LIBRARY.read_bytes())
    assert "no GPU" in convert(small(), "--litert", alone_there, "--litert-gpu", status=3).text


@pytest.mark.skipif("TFLQ_TEST_GPU" not in os.environ, reason="needs a Vulkan driver")
def test_the_gpu_computes_in_half_precision(tmp_path):
    n = small()
    models = n.build(), n.build()
    text, report = verify(tmp_path, *models, n.data(2, 1), "--litert", LIBRARY, "--litert-gpu")
    assert 30 < sqnr_of(report) < 80 and "ms on LiteRT's GPU" in text


def test_auto_chooses_by_the_times_that_it_measured(tmp_path):
    flags = "--mode", "auto", "--min-sqnr", 15, "--json", tmp_path / "r.json"
    result = convert(small(), *flags, "--litert", LIBRARY, calib=48)
    candidates = json.loads((tmp_path / "r.json").read_text())["conversion"]["candidates"]
    assert len(candidates) > 1 and all(each["time_is_measured"] for each in candidates)
    (chosen,) = (each for each in candidates if each["chosen"])
    assert chosen == min((c for c in candidates if c["meets_goal"]), key=lambda c: c["time_ratio"])
    assert result.sqnr() > 15
