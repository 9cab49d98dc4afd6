"""Where outputs may go, and what is left when one cannot be written."""

import os
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from example import EVAL, FAST, MODEL, TOOL, run, tool

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize(
    ("data", "flags", "words"),
    [
        ("d", ["-o", "d/a.npz"], "overwrite a sample"),
        ("list.txt", ["-o", "d/a.npz"], "overwrite a sample"),
        ("d", ["-o", "out.npz", "--dump-inputs", "link/a.npz"], "overwrite a sample"),
        ("link", ["-o", "d/new.npz"], "among the samples"),
        (".", ["-o", "new.npz"], "among the samples"),
    ],
)
def test_no_output_replaces_or_joins_the_samples(data, flags, words):
    os.mkdir("d")
    os.symlink("d", "link")
    np.savez("d/a.npz", image=np.load(EVAL)["image"][:2])
    Path("list.txt").write_text("d/a.npz\n")
    assert words in tool("run", MODEL, "--data", data, *flags, status=3).stderr
    assert (os.listdir("d"), list(np.load("d/a.npz"))) == (["a.npz"], ["image"])


def test_the_dump_of_one_data_set_does_not_replace_a_sample_of_the_other():
    os.mkdir("d")
    np.savez("d/a.npz", image=np.load(EVAL)["image"][:2])
    before = Path("d/a.npz").read_bytes()
    done = tool(*FAST, "--eval", "d", "--dump-inputs", "d/a.npz", "-o", "out", MODEL, status=3)
    assert "overwrite a sample" in done.stderr and Path("d/a.npz").read_bytes() == before


@pytest.mark.parametrize(("name", "words"), [("d/0.txt", "overwrite"), ("d/r.txt", "among the")])
def test_tables_in_text_files_are_spared_too(name, words):
    os.mkdir("d")
    np.savetxt("d/0.txt", np.zeros((1, 784)))
    assert words in tool("verify", MODEL, MODEL, "--data", "d", "--json", name, status=3).stderr
    assert np.loadtxt("d/0.txt").size == 784


@pytest.mark.parametrize("argument", ["score.sh", "--script=score.sh"])
def test_what_a_metric_is_given_is_spared(argument):
    Path("score.sh").write_text("echo 1")
    flags = ["--metric-program", "sh", f"--metric-arg={argument}", "--json", "./score.sh"]
    assert "overwrite an input" in tool("verify", MODEL, MODEL, *flags, status=3).stderr
    assert Path("score.sh").read_text() == "echo 1"


@pytest.mark.parametrize(
    "command",
    [
        [*FAST, "--output"],
        *[
            [*FAST, "-o", "out", flag]
            for flag in ["--json", "--report", "--c-array", "--dump-inputs"]
        ],
        ["run", "--data", EVAL, "--output"],
        ["calibrate", "--calib", EVAL, "--output"],
    ],
)
def test_a_dash_is_standard_output_and_holds_nothing_else(command):
    tool(*command, "file", MODEL)
    piped = subprocess.run([TOOL, *command, "-", MODEL], capture_output=True, check=True).stdout
    assert piped == Path("file").read_bytes()
    assert not Path("-").exists()


def test_only_one_output_may_be_a_dash():
    assert "both" in tool(*FAST, "-o", "-", "--json", "-", MODEL, status=2).stderr


@pytest.mark.parametrize("name", ["default", "int", "class", "log", "tanhf", "uint8_t", "main"])
def test_c_names_avoid_what_is_reserved(name):
    tool(*FAST, "-o", f"{name}.tflite", "--c-array", "a.c", "--golden", "b.c", MODEL)
    assert f"model_{name}_len" in Path("a.c").read_text()
    run("cc", "-fsyntax-only", "a.c", "b.c")
    assert (
        "reserves"
        in tool(*FAST, "-o", "out", "--c-array", "a.c", "--c-name", name, MODEL, status=2).stderr
    )


def test_no_report_is_left_for_a_model_that_could_not_be_written():
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (16384, 16384))

    tool(
        *FAST,
        "-o",
        "out",
        "--json",
        "r.json",
        "--junit",
        "r.xml",
        MODEL,
        status=3,
        preexec_fn=small_disk,
    )
    assert os.listdir() == []


@pytest.mark.parametrize("command", [[*FAST, "-o", "out"], ["run", "--data", EVAL, "-o", "out"]])
def test_a_model_that_changes_during_the_run_is_an_error(command):
    shutil.copy(MODEL, "m.tflite")
    os.mkfifo("pipe")
    arguments = [TOOL, *command, "--dump-inputs", "pipe", "m.tflite"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        # The pipe opens once the model has been read, and holds the program up until it is drained.
        with open("pipe", "rb") as pipe:
            os.truncate("m.tflite", 0)
            pipe.read()
        assert "m.tflite: the file changed during the run" in process.communicate()[1]
    assert (process.returncode, sorted(os.listdir())) == (3, ["m.tflite", "pipe"])


@pytest.mark.parametrize("limit", ["rank=2", "tensor-bytes=100", "image-pixels=100"])
def test_a_limit_is_named_as_its_flag_takes_it(limit):
    said = tool(*FAST, "--limit", limit, "-o", "out", MODEL, status=3).stderr
    assert f"--limit {limit.split('=')[0]}" in said


@pytest.mark.parametrize("content", ["{", "[{}]", '{"format": "tflq-recipe", "version": 99}'])
def test_a_recipe_is_named_in_its_errors(content):
    Path("mine.json").write_text(content)
    assert "mine.json" in tool(*FAST, "--recipe", "mine.json", "-o", "out", MODEL, status=2).stderr
