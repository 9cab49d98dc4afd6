"""Fixtures that show what the program feeds to a model."""

import numpy as np
import pytest

from builder import Builder, Spec
from oracle import tool


@pytest.fixture
def run(tmp_path):
    """Runs a model whose output is its input."""

    def call(data, spec, *flags, status=0):
        b = Builder()
        x = b.input(spec if isinstance(spec, Spec) else Spec(spec), "x")
        (tmp_path / "m.tflite").write_bytes(b.output(x).build())
        files = [tmp_path / "m.tflite", "--data", data, "-o", tmp_path / "out.npz"]
        return tool("run", *files, *flags, status=status)

    return call


@pytest.fixture
def fed(run, tmp_path):
    def call(data, spec, *flags):
        run(data, spec, *flags)
        return np.load(tmp_path / "out.npz")["x"]

    return call


@pytest.fixture
def pixels(fed):
    """What is fed from images without any normalization."""
    return lambda data, spec, *flags: fed(data, spec, "--preset", "raw", *flags)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Makes the test's own folder the working one."""
    monkeypatch.chdir(tmp_path)
