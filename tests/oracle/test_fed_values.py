"""Real values for inputs that take integers."""

import json

import numpy as np
import pytest

from builder import Spec, const, one_op
from oracle import tool


def copying(spec):
    return one_op("RESHAPE", [spec, const(spec.shape, "int32")], spec)


@pytest.mark.parametrize("dtype, zero_point", [("int8", -1), ("uint8", 127), ("int16", 0)])
def test_run_and_verify_both_round_ties_to_even(dtype, zero_point, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "float.tflite").write_bytes(copying(Spec((6,))))
    (tmp_path / "integer.tflite").write_bytes(copying(Spec((6,), dtype, 0.5, zero_point)))
    reals = np.array([[-1.25, -0.75, -0.25, 0.25, 0.75, 1.25]], "float32")
    steps = np.array([[-2, -2, 0, 0, 2, 2]])
    np.save("ties.npy", np.concatenate([reals, [[-1e30, 1e30, 0, 0, 0, 0]]]))

    tool("run", "integer.tflite", "--data", "ties.npy", "-o", "out.npz")
    (stored,) = np.load("out.npz").values()
    assert stored[:1].tolist() == (steps + zero_point).tolist()
    assert stored[1, :2].tolist() == [np.iinfo(dtype).min, np.iinfo(dtype).max]

    np.save("ties.npy", reals)
    result = tool("verify", "float.tflite", "integer.tflite", "--data", "ties.npy", "--json", "-")
    (output,) = json.loads(result.stdout)["comparison"]["outputs"]
    cosine = np.vdot(reals, steps) / np.linalg.norm(reals) / np.linalg.norm(steps)
    assert output["cosine"] == pytest.approx(cosine, abs=1e-5)
