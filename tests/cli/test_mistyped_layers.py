"""A float layer with unfit weights or bias is refused, whether or not the model is run."""

import numpy as np
import pytest

from builder import Spec, const, one_op
from oracle import assert_refused, tool

WEIGHTS = const(np.ones((2, 4)), "int64")
MODEL = one_op("FULLY_CONNECTED", [Spec((1, 4)), WEIGHTS, [0.5, 0.5]], Spec((1, 2)))


def test_running_it():
    assert_refused(MODEL, "cannot be combined with the int64 weights")


@pytest.mark.parametrize("mode", ["int8", "dynamic"])
def test_converting_it(tmp_path, mode):
    (tmp_path / "m.tflite").write_bytes(MODEL)
    np.save(tmp_path / "a.npy", np.ones((2, 4)))
    data = ["--calib", tmp_path / "a.npy"] if mode == "int8" else []
    assert "is int64" in tool(*data, "--mode", mode, tmp_path / "m.tflite", status=3).stderr


@pytest.mark.parametrize("declared_rows", [0, 1])
def test_the_bias_of_an_empty_layer_is_checked_too(tmp_path, declared_rows):
    operands = [Spec((0, 4)), np.ones((2, 4), np.float32), [0.5, 0.5, 0.5]]
    output = Spec((declared_rows, 2))
    (tmp_path / "m.tflite").write_bytes(one_op("FULLY_CONNECTED", operands, output))
    np.save(tmp_path / "a.npy", np.ones((2, 0, 4)))
    done = tool("--calib", tmp_path / "a.npy", tmp_path / "m.tflite", status=3)
    assert "the bias [3] does not fit the weights [2, 4]" in done.stderr


@pytest.mark.parametrize("data, result", [("float32", "int64"), ("int64", "float32")])
def test_the_ends_of_an_empty_layer_are_checked_too(tmp_path, data, result):
    operands = [Spec((0, 4), data), np.ones((2, 4), np.float32), [0.5, 0.5]]
    (tmp_path / "m.tflite").write_bytes(one_op("FULLY_CONNECTED", operands, Spec((0, 2), result)))
    np.save(tmp_path / "a.npy", np.ones((2, 0, 4)))
    assert "is int64" in tool("--calib", tmp_path / "a.npy", tmp_path / "m.tflite", status=3).stderr
