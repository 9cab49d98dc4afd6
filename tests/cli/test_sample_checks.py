"""Calibration data that cannot be right gets a warning that names the cause."""

import numpy as np
import pytest

from builder import Builder, Spec
from example import EVAL, FASHION, MODEL, tool

pytestmark = pytest.mark.usefixtures("here")

IMAGES = np.float32(np.load(EVAL)["image"][:80])


def warnings(calibration, *flags, model=MODEL):
    np.savez("calib.npz", **(calibration if isinstance(calibration, dict) else {"x": calibration}))
    return tool(model, "--calib", "calib.npz", "--effort", "fast", "-q", "-o", "out", *flags).stderr


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        (IMAGES * 0, "holds only zeros"),
        (IMAGES * 0 + 0.5, "only the constant 0.5"),
        (IMAGES[[7] * 40], "holds the same values"),
        (IMAGES[[1, 2, 3] * 20], "of 60, only 3 differ"),
        (IMAGES[:1], "only 1 calibration sample,"),
        (IMAGES[:5], "only 5 calibration samples"),
        (IMAGES / 255, "0 to 0.00392, but by the model's metadata it takes 0 to 1"),
        (IMAGES * 255, "0 to 255, but by the model's metadata"),
        (IMAGES * 2 - 1, "-1 to 1, but by the model's metadata"),
    ],
    ids=[
        "zero",
        "constant",
        "one image",
        "repeated",
        "one",
        "few",
        "divided twice",
        "not divided",
        "symmetric",
    ],
)
def test_slips_are_named(samples, words):
    assert words in warnings(samples)
    assert words in tool("calibrate", MODEL, "--calib", "calib.npz", "-o", "out").stdout


def test_good_data_raises_no_alarm():
    np.save("eval.npy", IMAGES[24:])
    assert warnings(IMAGES[:24], "--eval", "eval.npy") == ""
    assert warnings(IMAGES[:1], "--mode", "float16") == ""
    # Fractions are right for arrays that were already divided by 255.
    assert "fractions" not in warnings(IMAGES, "--normalize-arrays", "--mean", 0.01, "--std", 0.99)


@pytest.mark.parametrize("flags", [["--mean", 0.5, "--std", 0.5], ["--mean", 0.45]])
def test_mean_and_std_as_fractions(flags):
    said = tool(MODEL, "--calib", FASHION / "calib", *flags, "--effort", "fast", "-o", "out").stderr
    assert "multiply both by 255" in said


@pytest.mark.parametrize(("scale", "shift"), [(255, 0), (1 / 255, 0), (1, 10)])
def test_evaluation_data_far_from_the_calibration_data(scale, shift):
    np.save("eval.npy", IMAGES[40:] * scale + shift)
    assert "but evaluated on values from" in warnings(
        IMAGES[:40], "--eval", "eval.npy", "--min-sqnr", -99
    )


def test_an_input_that_never_varies(tmp_path):
    b = Builder()
    x, state = b.input(Spec((1, 8)), "x"), b.input(Spec((1, 8)), "state")
    rate = b.input(Spec((1,), "int32"), "rate")
    (tmp_path / "m.tflite").write_bytes(
        b.output(b.op("ADD", [x, state], Spec((1, 8))), rate).build()
    )
    values = np.random.default_rng(0).normal(size=(200, 1, 8)).astype(np.float32)
    data = {"x": values, "state": values * 0, "rate": np.full((200, 1), 16000)}
    said = warnings(data, model="m.tflite")
    assert "'state' never varies: it holds only zeros" in said
    assert "'rate'" not in said
    # One sample in which it does vary is found, though the first glance would miss it.
    data["state"][101] = 1
    assert "never varies" not in warnings(data, model="m.tflite")
