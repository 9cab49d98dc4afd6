"""--synthesize: calibration on images that are generated from the model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from builder import Spec
from example import EVAL, FASHION, MODEL, tool
from net import RELU, Net, decibels
from oracle import run_real
from test_report import browse

pytestmark = pytest.mark.usefixtures("here")
REAL = np.load(EVAL)["image"][:300, None]


def convert(*flags, model=MODEL, status=0):
    """Gives the JSON report with the summary in it, or the message of a failure."""
    if isinstance(model, Net):
        Path("m.tflite").write_bytes(model.build())
        model = "m.tflite"
    done = tool(model, "-o", "q.tflite", "--json", "r.json", *flags, status=status)
    if status > 1:
        return done.stderr
    return json.loads(Path("r.json").read_text()) | {"summary": done.stdout}


def real_decibels():
    want, got = (
        run_real(Path(file).read_bytes(), [REAL], "xnnpack")["scores"]
        for file in (MODEL, "q.tflite")
    )
    return decibels(want, got)


def generated(*flags, model=MODEL):
    convert("--synthesize", "--effort", "fast", "--dump-inputs", "x.npz", *flags, model=model)
    (images,) = np.load("x.npz").values()
    return images


def real_images(count):
    Path("few").mkdir()
    for path in sorted((FASHION / "calib").rglob("*.png"))[:count]:
        shutil.copy(path, "few")
    return ["--calib", "few"]


def features(net, shape=(1, 16, 16, 3)):
    return net.conv(net.conv(net.feed("x", shape), 8, act=RELU), 8, act=RELU)


def test_generated_images_calibrate_far_better_than_noise():
    np.save("noise.npy", np.random.default_rng(0).random((64, 28, 28, 1), np.float32))
    convert("--calib", "noise.npy", "--integer-only")
    on_noise = real_decibels()
    convert("--synthesize", "--integer-only")
    assert real_decibels() > max(30, on_noise + 6)


def test_the_images_are_confident_pixels_of_every_class():
    images = generated()
    assert (images.min(), images.max()) == (0, 1)
    np.testing.assert_allclose(images * 255, np.round(images * 255), atol=1e-3)
    scores = run_real(MODEL.read_bytes(), [images], "xnnpack")["scores"][:, 0]
    assert np.median(scores.max(-1)) > 0.8
    assert len(set(scores.argmax(-1))) >= 8


def test_only_the_seed_changes_the_images():
    first = generated("--max-samples", 6, "--threads", 1)
    assert len(first) == 6
    assert np.array_equal(first, generated("--max-samples", 6, "--threads", 3))
    assert np.array_equal(first, generated("--max-samples", 6, "--memory-budget", "64K"))
    assert not np.array_equal(first, generated("--max-samples", 6, "--seed", 1))


def test_a_detector_is_made_to_fire():
    net = Net()
    x = net.feed("x", (1, 48, 48, 3))
    # It fires on a red so pure that few drawn images have it.
    redness = net.floats(np.tile([0.8, -0.8, 0], (1, 5, 5, 1)))
    logits = net.conv(x, 1, 5, w=redness, bias=net.floats([-26]))
    net.out(boxes=net.reshape(net.conv(x, 4), 1, 2304, 4), scores=net.reshape(logits, 1, 2304, 1))
    images = generated("--preset", "symmetric", model=net)
    scores = run_real(net.build(), [images], "xnnpack")["scores"]
    assert np.mean(scores.max((1, 2, 3)) > 0) > 0.7
    assert np.mean(scores > 0) < 0.1


def test_a_mask_behind_an_argmax_gets_a_blob_on_the_background():
    net = Net()
    logits = net.conv(features(net), 3, w=net.weights(3, 3, 3, 8, deviation=2))
    net.out(y=net.op("ARG_MAX", [logits, np.int32(3)], Spec((1, 16, 16), "int32"), output_type=2))
    images = generated("--preset", "symmetric", model=net)
    masks = run_real(net.build(), [images], "xnnpack")["y"][:, 0]
    corners, middle = masks[:, ::15, ::15] > 0, masks[:, 6:10, 6:10] > 0
    assert middle.mean() > corners.mean() + 0.25


@pytest.mark.parametrize("shape", [(1, 3, 12, 20), (2, 3, 12, 20)])
def test_planes_and_batches_get_their_channels_normalization(shape):
    net = Net()
    x = net.transpose(net.feed("x", shape), 0, 2, 3, 1)
    net.out(y=net.dense(net.reduce("MEAN", net.conv(x, 8, act=RELU), [1, 2], keep=False), 5))
    images = generated("--mean", "0,100,200", "--std", "1,2,-4", model=net)
    assert images.shape[1:] == shape
    assert images.min((0, 1, 3, 4)).tolist() == pytest.approx([0, -50, -13.75], abs=1e-3)
    assert images.max((0, 1, 3, 4)).tolist() == pytest.approx([255, 77.5, 50], abs=1e-3)
    assert np.array_equal(images[:, 0], images[:, -1])


def test_a_model_that_casts_bytes_gets_bytes():
    net = Net()
    x = net.zip("MUL", net.cast(net.feed("x", (1, 16, 16, 3), dtype="uint8")), net.floats(1 / 255))
    net.out(y=net.dense(net.flat(net.conv(x, 4, act=RELU)), 5))
    assert generated(model=net).dtype == np.uint8
    assert "after 20 gradient steps" in Path("r.json").read_text()


def test_a_folded_normalization_takes_generated_images_too():
    convert("--synthesize", "--fold-normalization")
    want = run_real(MODEL.read_bytes(), [REAL], "xnnpack")["scores"]
    pixels = np.round(REAL * 255).astype(np.uint8)
    assert (
        decibels(want, run_real(Path("q.tflite").read_bytes(), [pixels], "xnnpack")["scores"]) > 30
    )


def test_a_comparison_beside_the_way_is_held_constant():
    net = Net()
    x = features(net)
    x = net.zip("MUL", x, net.cast(net.zip("GREATER", x, net.floats(0.1))))
    net.out(y=net.softmax(net.dense(net.flat(x), 6, gain=15)))
    scores = run_real(net.build(), [generated("--preset", "symmetric", model=net)], "xnnpack")["y"]
    assert np.median(scores.max(-1)) > 0.9
    assert len(np.unique(scores.argmax(-1))) == 6


def test_without_a_gradient_the_images_are_only_drawn():
    net = Net()
    net.out(y=net.conv(net.map("FLOOR", net.feed("x", (1, 16, 16, 3))), 4))
    report = convert("--synthesize", "--preset", "raw", model=net)
    assert any("FLOOR" in text and "could not be moved" in text for text in report["warnings"])


def test_figures_on_generated_inputs_are_called_that():
    report = convert("--synthesize", "--report", "r.html")
    assert report["summary"].startswith("NOT VERIFIED")
    assert "generated inputs, not on real data" in report["summary"]
    assert report["comparison"]["on_generated_inputs"]
    assert report["generated_samples"] == report["conversion"]["calibration_samples"] == 64
    script = "return [all('#generated canvas').length, "
    script += "all('#verdict')[0].className, document.body.innerText]"
    pictures, tone, text = browse(Path("r.html").resolve(), script)
    assert (pictures, tone) == (8, "doubtful")
    assert "generated inputs" in text


def test_no_verdict_rests_on_generated_inputs():
    ruin = ["--synthesize", "--io-type", "int8", "--pin", "image=100,0", "--no-rescue"]
    report = convert(*ruin)
    assert report["gates"] == []
    assert any("probably unusable" in text for text in report["warnings"])
    assert convert(*ruin, "--eval", EVAL, status=1)["gates"][0]["name"] == "verdict"


@pytest.mark.parametrize("gate", ["--min-sqnr", "--min-agreement", "--max-drop"])
def test_a_gate_on_accuracy_needs_real_samples(gate):
    assert "without real data; give --eval" in convert("--synthesize", gate, 1, status=2)


def test_real_samples_judge_the_result():
    report = convert("--synthesize", "--max-samples", 30, "--eval", EVAL, "--min-sqnr", 25)
    assert report["summary"].startswith("PASSED")
    assert (report["comparison"]["samples"], report["generated_samples"]) == (1000, 30)
    assert not report["comparison"]["on_generated_inputs"]


def test_a_few_real_images_are_added_to_and_judge_alone():
    few = real_images(1)
    convert(*few, "--integer-only")
    alone = real_decibels()
    report = convert(*few, "--synthesize", "--integer-only", "--min-sqnr", 10)
    assert real_decibels() > alone + 1
    assert report["conversion"]["calibration_samples"] == 65
    assert report["comparison"]["samples"] == 1
    assert any("flatters" in text for text in report["warnings"])


def test_enough_real_images_are_left_alone():
    many = real_images(32)
    convert(*many)
    alone = Path("q.tflite").read_bytes()
    assert convert(*many, "--synthesize")["generated_samples"] == 0
    assert Path("q.tflite").read_bytes() == alone


@pytest.mark.parametrize(
    ("shape", "dtype", "kind"),
    [
        ((1, 16000), "float32", "a waveform"),
        ((1, 1024, 1), "float32", "a waveform"),
        ((1, 49, 10, 1), "float32", "a spectrogram"),
        ((1, 50, 40), "float32", "a spectrogram"),
        ((1, 8, 16, 16, 3), "float32", "a video"),
        ((1, 128), "int32", "tokens"),
    ],
)
def test_other_kinds_of_input_are_refused_by_name(shape, dtype, kind):
    net = Net()
    x = net.feed("x", shape, dtype=dtype)
    net.out(y=net.map("TANH", net.cast(x) if dtype == "int32" else x))
    message = convert("--synthesize", model=net, status=2)
    assert all(words in message for words in ("input 'x'", kind, "--calib", "--mode dynamic"))


def test_a_stated_layout_makes_a_tall_grey_input_a_picture():
    net = Net()
    net.out(y=net.dense(net.flat(features(net, (1, 32, 12, 1))), 4))
    assert len(generated("--preset", "unit", "--layout", "nhwc", model=net)) == 64


def test_slips_are_wrong_usage():
    net = Net()
    net.out(y=features(net))
    assert "--preset" in convert("--synthesize", model=net, status=2)
    net.out(z=net.map("TANH", net.feed("mask", (1, 4))))
    assert "2 inputs: 'x', 'mask'" in convert("--synthesize", model=net, status=2)
    assert "no effect" in convert("--synthesize", "--mode", "float16", status=2)
    assert "needs data" in convert("--synthesize", "--metric", "top1", status=2)


def test_without_data_the_error_offers_each_way_on():
    message = convert(status=2)
    assert all(way in message for way in ("--calib", "--synthesize", "--mode dynamic"))
