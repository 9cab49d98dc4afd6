"""Flags, exit statuses and files, on the shipped example."""

import json
import os
import pty
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from example import CALIB, EVAL, FASHION, FAST, LABELS, MODEL, ROOT, TOOL, run, tool
from net import Net

COMMANDS = [[], ["verify"], ["run"], ["inspect"], ["calibrate"]]


@pytest.fixture(autouse=True)
def in_a_folder_with_the_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(MODEL, "model.tflite")


def files():
    return sorted(os.listdir())


def test_the_output_goes_beside_the_input_and_calib_leaves_the_model_alone():
    done = tool("--mean", 0, "--std", 255, "--calib", FASHION / "calib", "model.tflite")
    assert files() == ["model.tflite", "model_int8.tflite"]
    assert Path("model_int8.tflite").stat().st_size < MODEL.stat().st_size / 2
    assert "model_int8.tflite" in done.stdout
    assert done.stderr == ""


@pytest.mark.parametrize("mode", ["dynamic", "weight-only", "float16"])
def test_modes_without_data_say_that_nothing_was_verified(mode):
    done = tool("--mode", mode, "model.tflite")
    assert f"model_{mode.replace('-', '_')}.tflite" in files()
    assert done.stdout.startswith("NOT VERIFIED")


def test_a_failed_gate_exits_with_1_and_keeps_the_model_and_the_reports():
    reports = ["--junit", "r.xml", "--json", "r.json", "--report", "r.html"]
    done = tool(*FAST, "--min-sqnr", 80, *reports, "model.tflite", status=1)
    assert "--min-sqnr" in done.stderr
    assert "model_int8.tflite was written" in done.stderr
    assert files() == ["model.tflite", "model_int8.tflite", "r.html", "r.json", "r.xml"]


def test_a_goal_that_cannot_hold_exits_with_1():
    tool(*FAST, "--auto-precision", "--min-sqnr", 80, "--max-size", 100, "model.tflite", status=1)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "--calib"),
        (["--frobnicate"], "--frobnicate"),
        ([*CALIB, "--mode", "int7"], "int16x8"),
        ([*CALIB, "--threads", "many"], "--threads"),
        ([*CALIB, "--threads", "-1"], "--threads"),
        ([*CALIB, "--min-sqnr", "nan"], "finite"),
        ([*CALIB, "--effort", "fast", "--effort", "best"], "--effort"),
        ([*CALIB, "--max-drop", "1"], "labels"),
        ([*CALIB, "--label-offset", "1"], "--labels"),
        ([*CALIB, "--auto-precision"], "--min-sqnr"),
        ([*CALIB, "--integer-only", "--keep-float", "SOFTMAX"], "--integer-only"),
        ([*CALIB, "--mode", "int8", "--recipe", LABELS], "--recipe"),
        ([*CALIB, "--pin", "image=0.5"], "NAME=SCALE,ZERO_POINT"),
        ([*CALIB, "--limit", "ranks=3"], "subgraph-depth"),
        ([*CALIB, "--seed", "3"], "--max-samples"),
        ([*CALIB, "--shard", "1/2"], "--shard"),
        ([*CALIB, "--json", "a", "--junit", "./a"], "both"),
        ([*CALIB, "--labels", ""], "--labels"),
        (["--calib", EVAL, "--mean", "3"], "--mean"),
        (["--calib", f"other={EVAL}"], "serving_default"),
        (["--mode", "dynamic", "--mean", "3"], "--mean"),
        (["--mode", "dynamic", "--min-sqnr", "3"], "--min-sqnr"),
        (["--mode", "dynamic", "--io-type", "int8"], "--io-type"),
        (["--mode", "dynamic", "--layer-csv", "a"], "--layer-csv"),
        (["--mode", "float16", "--per-tensor"], "--per-tensor"),
    ],
)
def test_wrong_usage_exits_with_2(flags, words):
    done = tool(*flags, "model.tflite", status=2)
    assert words in done.stderr
    assert (done.stdout, files()) == ("", ["model.tflite"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([*FAST, "absent.tflite"], "absent.tflite"),
        ([*FAST, "cut.tflite"], "cut.tflite"),
        (["--calib", "empty", "model.tflite"], "empty"),
        (["--calib", "wide.npy", "model.tflite"], "wide.npy"),
        (["--calib", "nan.npy", "model.tflite"], "NaN"),
        ([*FAST, "--limit", "tensor-bytes=1K", "model.tflite"], "limit"),
        ([*FAST, "-o", "model.tflite", "model.tflite"], "overwrite"),
        ([*FAST, "--json", "link", "model.tflite"], "overwrite"),
        (["run", "model.tflite", "--data", "nan.npy", "-o", "nan.npy"], "overwrite"),
        # The data is bad too, so these show that the output is checked first.
        (["--calib", "nan.npy", "-o", "absent/out", "model.tflite"], "absent/out"),
        (["--calib", "nan.npy", "--report", "empty", "model.tflite"], "directory"),
    ],
)
def test_bad_input_exits_with_3_and_changes_nothing(arguments, words):
    Path("cut.tflite").write_bytes(MODEL.read_bytes()[:5000])
    os.mkdir("empty")
    os.symlink("model.tflite", "link")
    np.save("wide.npy", np.zeros((2, 28, 29), np.float32))
    np.save("nan.npy", np.full((2, 28, 28, 1), np.nan, np.float32))
    before = files()
    done = tool(*arguments, status=3)
    assert words in done.stderr
    assert done.stderr.count("\n") == 1
    assert files() == before
    assert Path("model.tflite").read_bytes() == MODEL.read_bytes()


def test_a_full_disk_leaves_the_earlier_output_whole():
    Path("out").write_text("earlier")

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    tool(*FAST, "-o", "out", "model.tflite", status=3, preexec_fn=small_disk)
    assert (files(), Path("out").read_text()) == (["model.tflite", "out"], "earlier")


def heed_signals():
    for number in signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
@pytest.mark.parametrize(("command", "flag"), [([], "--calib"), (["run"], "--data")])
def test_a_terminal_shows_progress_and_a_signal_leaves_nothing(number, command, flag):
    Path("out").write_text("earlier")
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [TOOL, *command, *[flag, EVAL] * 300, "-o", "out", "model.tflite"],
        stderr=theirs,
        preexec_fn=heed_signals,  # noqa: PLW1509
    ) as process:
        os.close(theirs)
        assert os.read(ours, 2) == b"\r["
        process.send_signal(number)
    os.close(ours)
    assert process.returncode == -number
    assert (files(), Path("out").read_text()) == (["model.tflite", "out"], "earlier")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_removes_the_copy_that_a_metric_was_given(number):
    os.mkdir("tmp")
    metric = ["--metric-program", "sh", "--metric-arg=-c"]
    metric += ["--metric-arg", f"kill -{int(number)} $PPID; exec sleep 60"]
    env = os.environ | {"TMPDIR": "tmp"}
    tool(*FAST, *metric, "model.tflite", status=-number, env=env, preexec_fn=heed_signals)
    assert (files(), os.listdir("tmp")) == (["model.tflite", "tmp"], [])


def test_a_closed_pipe_leaves_no_hidden_file():
    reader, writer = os.pipe()
    os.close(reader)
    command = [TOOL, *FAST, "-o", "out", "--json", "-", "model.tflite"]
    done = subprocess.run(command, stdout=writer, check=False)
    os.close(writer)
    assert (done.returncode, files()) == (-signal.SIGPIPE, ["model.tflite"])


def test_a_terminal_shows_the_stage_and_the_time_left():
    ours, theirs = pty.openpty()
    command = [TOOL, "model.tflite", "--threads", "1", *["--calib", EVAL] * 300, "-o", "out"]
    with subprocess.Popen(command, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        while not re.search(rb"left\x1b", shown):
            shown += os.read(ours, 4096)
        process.kill()
    os.close(ours)
    assert re.search(rb"\] calibrating \d+/\d+, \d+ (s|min) left", shown)


@pytest.mark.parametrize("prefix", ["", "serving_default="])
@pytest.mark.parametrize("name", ["split=a.npy", "serving_default=a.npy"])
def test_paths_may_hold_an_equals_sign(prefix, name):
    np.save(name, np.load(EVAL)["image"][:5])
    tool("run", "model.tflite", "--data", prefix + name, "-o", "out.npz")
    assert np.load("out.npz")["scores"].shape == (5, 1, 10)


def test_run_keeps_stored_types_and_dumped_inputs_give_the_same_outputs():
    tool(*FAST, "--io-type", "int8", "--dump-inputs", "fed.npz", "model.tflite")
    tool("run", "model_int8.tflite", "--data", "fed.npz", "-o", "a.npz")
    tool("run", "model_int8.tflite", "--data", *CALIB[1:], "--kernels", "reference", "-o", "b.npz")
    assert np.load("a.npz")["scores"].dtype == np.int8
    assert Path("a.npz").read_bytes() == Path("b.npz").read_bytes()


def test_shards_merge_to_the_bytes_of_one_run():
    for shard in 1, 2:
        tool("calibrate", *CALIB, "--shard", f"{shard}/2", "-o", shard, "model.tflite")
    tool("--stats", 2, "--stats", 1, "--effort", "fast", "-o", "merged", "model.tflite")
    tool(*FAST, "-o", "whole", "model.tflite")
    assert Path("merged").read_bytes() == Path("whole").read_bytes()


def test_per_tensor_takes_a_value_only_after_an_equals_sign():
    sizes = []
    for flag in ["--per-tensor", "--per-tensor=DEPTHWISE_CONV_2D", "--quiet"]:
        tool(*FAST, flag, "model.tflite")
        sizes.append(Path("model_int8.tflite").stat().st_size)
    assert sizes[0] < sizes[1] < sizes[2]


def test_a_micro_target_gets_its_resolver_and_c_sources():
    sources = ["--c-array", "model.c", "--golden", "golden.c", "-o", "net-1.tflite"]
    done = tool(*FAST, "--target", "micro", *sources, "--json", "r.json", "model.tflite")
    assert "AddDepthwiseConv2D" in done.stdout
    target = json.loads(Path("r.json").read_text())["target"]
    assert "AddSoftmax" in target["resolver_calls"]
    assert target["arena_bytes"] > 14 * 14 * 16
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "model.c"\n#include "golden.c"\n'
        "int main(void) { return !fwrite(net_1, net_1_len, 1, stdout); }"
    )
    run("sh", "-c", "cc main.c -o main && ./main > copy")
    assert Path("copy").read_bytes() == Path("net-1.tflite").read_bytes()


def test_json_on_standard_output_is_all_that_is_there():
    tool(*FAST, "model.tflite")
    pair = ["model.tflite", "model_int8.tflite"]
    assert json.loads(
        tool("verify", *pair, "--data", EVAL, "--labels", LABELS, "--json", "-").stdout
    )
    assert json.loads(tool("inspect", "model.tflite", "--json", "-").stdout)


def test_the_manual_has_every_flag_and_no_other():
    helps = "".join(tool(*command, "--help").stdout for command in COMMANDS)
    pattern = r"--[a-z][a-z0-9-]+"
    manual = (ROOT / "docs/cli.md").read_text()
    assert set(re.findall(pattern, manual)) == set(re.findall(pattern, helps))
    assert re.fullmatch(r"quantize_model \d+\.\d+\.\d+\n", tool("--version").stdout)


def test_the_ci_recipe_passes_and_catches_wrong_preprocessing():
    recipe = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL))
    os.symlink(ROOT / "examples", "examples")
    path = os.environ | {"PATH": f"{TOOL.parent}:{os.environ['PATH']}"}
    run("bash", "-euc", recipe, env=path)
    assert "<testcase" in Path("out/gates.xml").read_text()
    wrong = recipe.replace("--calib", "--preset raw --calib")
    run("bash", "-euc", wrong, env=path, status=1)


def test_a_model_without_outputs_gives_an_empty_archive(tmp_path):
    n = Net()
    n.map("RELU", n.feed("x", (1, 4)))
    (tmp_path / "m.tflite").write_bytes(n.build())
    np.savez(tmp_path / "in.npz", **n.data(2, 1))
    tool("run", tmp_path / "m.tflite", "--data", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz").files == []
