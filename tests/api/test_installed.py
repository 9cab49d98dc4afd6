"""The installed program, libraries and packages, used from outside the checkout."""

import os
import re
import sys

import pytest

from example import FAST, MODEL, ROOT, TOOL, run


def build(installed, language, folder):
    flags = ["-DCMAKE_C_FLAGS=-std=c99 -pedantic -Wall -Werror", "-DCMAKE_CXX_FLAGS=-Wall -Werror"]
    prefix = f"-DCMAKE_PREFIX_PATH={installed / 'prefix'}"
    run("cmake", "-S", installed / "examples" / language, "-B", folder, prefix, *flags)
    return run("cmake", "--build", folder)


@pytest.fixture(scope="module")
def wanted(installed):
    """What the installed program makes of the example."""
    flags = ["--calib", "examples/fashion/calib", "--mean", 0, "--std", 255, "-o", "wanted"]
    run("prefix/bin/quantize_model", *flags, "examples/fashion/model.tflite", cwd=installed)
    return (installed / "wanted").read_bytes()


def test_cpp_example_and_build_step(installed, wanted, tmp_path):
    assert "Quantizing" in build(installed, "cpp", tmp_path).stdout
    run(tmp_path / "quantize", installed / "examples/fashion", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == wanted
    assert (tmp_path / "fashion_int8.tflite").read_bytes() == wanted

    assert "Quantizing" not in run("cmake", "--build", tmp_path).stdout
    later = (tmp_path / "fashion_int8.tflite").stat().st_mtime + 1
    os.utime(installed / "examples/fashion/calib/007.png", (later, later))
    assert "Quantizing" in run("cmake", "--build", tmp_path).stdout


def test_a_failed_gate_fails_every_build(installed, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(gated C)\nfind_package(tflq REQUIRED)\n"
        f'tflq_quantize(m MODEL "{MODEL}" OUTPUT m.tflite OPTIONS --mode dynamic --max-size 9)\n'
    )
    run("cmake", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={installed / 'prefix'}", ".", cwd=tmp_path)
    for _ in range(2):
        assert "--max-size" in run("cmake", "--build", tmp_path, status=1).stdout
    assert not (tmp_path / "m.tflite").exists()


def test_the_program_may_be_a_name_on_the_path(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/my_quantizer").symlink_to(TOOL)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(bare NONE)\n"
        f'include("{ROOT}/cmake/TflqQuantize.cmake")\n'
        f'tflq_quantize(m MODEL "{MODEL}" OUTPUT m.tflite OPTIONS --mode dynamic)\n'
    )
    configure = ["cmake", "-G", "Ninja", "-DTFLQ_EXECUTABLE=my_quantizer", "."]
    assert "not on the PATH" in " ".join(run(*configure, cwd=tmp_path, status=1).stderr.split())
    run(*configure, cwd=tmp_path, env=os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})
    run("cmake", "--build", tmp_path)
    assert (tmp_path / "m.tflite").read_bytes()[4:8] == b"TFL3"


def test_c_example(installed, wanted, tmp_path):
    build(installed, "c", tmp_path)
    data = installed / "examples/fashion"
    run(tmp_path / "quantize", data / "model.tflite", data / "calib", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == wanted


def test_python_example(installed, wanted):
    site = os.environ | {"PYTHONPATH": str(installed / "site")}
    arguments = ["examples/python/quantize.py", "examples/fashion", "from_python"]
    run(sys.executable, *arguments, cwd=installed, env=site)
    assert (installed / "from_python").read_bytes() == wanted


def exports(installed, name):
    (library,) = (installed / "prefix").glob(f"**/{name}")
    lines = run("nm", "--dynamic", "--defined-only", "--demangle", library).stdout.splitlines()
    return {re.split(r"[@(\[]", line.split(" ", 2)[2])[0] for line in lines if " A " not in line}


def test_the_libraries_export_their_headers_and_nothing_else(installed):
    headers = {path.name: path.read_text() for path in (installed / "prefix").glob("**/tflq/*.h")}
    c_functions = re.findall(r"^TFLQ_C_EXPORT .*?(\w+)\(", headers["c_api.h"], re.MULTILINE)
    assert exports(installed, "libtflq_c.so") == set(c_functions)
    functions = re.findall(r"^TFLQ_EXPORT .*?(\w+)\(", "".join(headers.values()), re.MULTILINE)
    assert exports(installed, "libtflq.so") == {f"tflq::api::v1::{name}" for name in functions}


def test_the_command_line_quantizes_only_through_public_headers():
    sources = "".join(path.read_text() for path in (ROOT / "tools").glob("*.[ch]*"))
    inner = set(re.findall(r'#include "((?!tflq/|tools/).*)"', sources))
    assert {name for name in inner if not name.startswith(("absl/", "base/"))} == {
        "api/option_table.h",
        "licenses.inc",
    }


def test_add_subdirectory_configures_without_codecs_or_tests(tmp_path):
    """scripts/test-packaging also builds and runs it."""
    run("cmake", "-G", "Ninja", "-S", ROOT / "tests/api/embedded", "-B", tmp_path)
    commands = run("ninja", "-C", tmp_path, "-t", "commands").stdout
    assert any("no_codecs.cc" in unit.read_text() for unit in tmp_path.rglob("unity_*.cxx"))
    assert not re.search("jpeg|gtest", commands)


def test_the_debian_package_holds_a_program_that_works(tmp_path):
    run("cpack", "--config", TOOL.parents[1] / "CPackConfig.cmake", "-B", tmp_path, cwd=tmp_path)
    (package,) = tmp_path.glob("tflq_*.deb")
    assert "libabsl" in run("dpkg-deb", "--field", package, "Depends").stdout
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    assert (tmp_path / "root/usr/include/tflq/c_api.h").exists()
    assert not (tmp_path / "root/usr/tflq").exists()
    run(tmp_path / "root/usr/bin/quantize_model", *FAST, "-o", tmp_path / "out", MODEL)
