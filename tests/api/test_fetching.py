"""How the build gets a dependency that it does not take from the system."""

import hashlib
import re
import tarfile

import pytest
import tomllib

from example import ROOT, run

FOLDER = ROOT / "cmake/dependencies"


@pytest.fixture
def configure(tmp_path):
    """Configures a project that needs the header library `tiny`, and returns CMake's words."""
    (tmp_path / "sources/tiny").mkdir(parents=True)
    (tmp_path / "sources/tiny/COPYING").write_text("The terms of tiny.")
    archive = tmp_path / "tiny.tar"
    with tarfile.open(archive, "w") as tar:
        tar.add(tmp_path / "sources/tiny", "tiny-1.0")
    (tmp_path / "LICENSE").touch()
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(host NONE)
        set(HASH {hashlib.sha256(archive.read_bytes()).hexdigest()} CACHE STRING "")
        include([[{ROOT}/cmake/Licenses.cmake]])
        include([[{FOLDER}/Fetch.cmake]])
        tflq_pin(tiny 1.0 {archive.as_uri()} SHA256 ${{HASH}} LICENSES COPYING)
        include(patches.cmake OPTIONAL)
        tflq_header_library(tiny Dependency::tiny HEADER tiny.h)
        tflq_write_licenses()
    """)

    def cmake(*flags, status=0):
        done = run("cmake", "-B", "build", *flags, cwd=tmp_path, status=status)
        return " ".join((done.stdout + done.stderr).split())

    return cmake


def test_a_missing_library_is_downloaded_and_its_licence_is_kept(configure, tmp_path):
    assert "Downloading tiny 1.0" in configure()
    assert "The terms of tiny." in (tmp_path / "build/LICENSES.txt").read_text()


def test_a_download_with_another_hash_is_refused(configure):
    assert "does not match" in configure(f"-DHASH={'0' * 64}", status=1)


def test_local_sources_take_the_place_of_a_download(configure, tmp_path):
    (tmp_path / "tiny.tar").unlink()
    assert "Taking tiny" in configure(f"-DTFLQ_SOURCES={tmp_path}/sources")
    assert "has no folder" in configure(f"-DTFLQ_SOURCES={tmp_path}", status=1)


def test_the_system_comes_first_unless_all_is_fetched(configure, tmp_path):
    (tmp_path / "tiny.h").touch()
    assert "Downloading" not in configure(f"-DCMAKE_INCLUDE_PATH={tmp_path}")
    assert "Downloading" in configure("-DTFLQ_FETCH=all")


def test_fetching_can_be_forbidden(configure):
    assert "lacks a usable tiny" in configure("-DTFLQ_FETCH=none", status=1)
    assert "Give missing, all, none" in configure("-DTFLQ_FETCH=some", status=1)


def pin_patches(folder, only="", old="The terms of tiny.", checksum=None):
    """Debian's archive for tiny, whose patches change its licence text."""
    patches = folder / "debian/patches"
    patches.mkdir(parents=True, exist_ok=True)
    (patches / "series").write_text("# Fixes\nCVE-1.patch\nown.patch\n")
    for name, before, after in [("CVE-1", old, "Fixed."), ("own", "Fixed.", "Debian's.")]:
        end = "\n\\ No newline at end of file\n"
        change = f"--- a/COPYING\n+++ b/COPYING\n@@ -1 +1 @@\n-{before}{end}+{after}{end}"
        (patches / f"{name}.patch").write_text(change)
    archive = folder / "sources/tiny_1.0-2.debian.tar.xz"
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(folder / "debian", "debian")
    checksum = checksum or hashlib.sha256(archive.read_bytes()).hexdigest()
    (folder / "patches.cmake").write_text(
        f"tflq_pin_patches(tiny tiny_1.0-2 {only} SHA256 {checksum})"
    )
    return f"-DTFLQ_SOURCES={folder}/sources"


@pytest.mark.parametrize(("only", "text"), [("", "Debian's."), ("ONLY ^CVE", "Fixed.")])
def test_patches_go_into_a_copy_of_the_sources(configure, tmp_path, only, text):
    sources = pin_patches(tmp_path, only)
    for _ in range(2):
        configure(sources)
        assert (tmp_path / "build/LICENSES.txt").read_text().strip().endswith(text)
    assert (tmp_path / "sources/tiny/COPYING").read_text() == "The terms of tiny."


def test_no_build_goes_without_its_patches(configure, tmp_path):
    assert "CVE-1.patch does not fit" in configure(pin_patches(tmp_path, old="Other."), status=1)
    assert "does not match" in configure(pin_patches(tmp_path, checksum="0" * 64), status=1)
    (tmp_path / "sources/tiny_1.0-2.debian.tar.xz").unlink()
    assert "lacks the security fixes of tiny" in configure(status=1)


def test_the_wheels_licence_names_that_of_every_library():
    pins = re.findall(r"^tflq_pin\(([^)]*)\)", (FOLDER / "Pins.cmake").read_text(), re.MULTILINE)
    shipped = [re.search(r"SPDX(.*)LICENSES", pin, re.DOTALL) for pin in pins if "LICENSES" in pin]
    stated = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["license"]
    assert {name for found in shipped for name in found[1].split()} <= set(stated.split(" AND "))


def test_every_pinned_release_has_a_hash():
    pins = re.findall(r"^tflq_pin\w*\(([^)]*)\)", (FOLDER / "Pins.cmake").read_text(), re.MULTILINE)
    assert pins
    assert [pin for pin in pins if not re.search(r"SHA256 [0-9a-f]{64}\b", pin)] == []
