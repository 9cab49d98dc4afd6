"""The Python package, from an installed copy."""

import importlib
import os
import re
import signal
import sys
import threading
import time

import numpy as np
import pytest

from builder import Builder, Spec, parse
from example import EVAL, LABELS, MODEL, tool
from judging import relay
from oracle import run_real

IMAGES = np.load(EVAL)["image"][:50].astype(np.float32)


@pytest.fixture(scope="module")
def tflq(installed):
    sys.path.insert(0, str(installed / "site"))
    yield importlib.import_module("tflq")
    sys.path.remove(str(installed / "site"))


def reused_buffer():
    buffer = np.empty((1, 28, 28, 1), np.float32)
    for image in IMAGES:
        buffer[0] = image
        yield [buffer]


@pytest.mark.parametrize(
    "dataset",
    [
        reused_buffer,
        lambda: ({"image": image[None]} for image in IMAGES),
        lambda: (("serving_default", {"image": image[None]}) for image in IMAGES),
        lambda: ((np.asfortranarray(image, ">f8"),) for image in IMAGES),
        IMAGES,
    ],
)
def test_every_form_of_sample_gives_what_the_command_gives(tflq, dataset, tmp_path):
    np.save(tmp_path / "x.npy", IMAGES)
    tool("--calib", tmp_path / "x.npy", "--effort", "fast", "-o", tmp_path / "out", MODEL)
    report = tflq.quantize(MODEL.read_bytes(), dataset, effort="fast")
    assert report.output == (tmp_path / "out").read_bytes()


def test_images_can_be_generated_as_by_the_command(tflq, tmp_path):
    tool("--synthesize", "--seed", 3, "-o", tmp_path / "out", MODEL)
    report = tflq.quantize(MODEL, synthesize=True, seed=3)
    assert report.output == (tmp_path / "out").read_bytes()
    assert report.details["comparison"]["on_generated_inputs"]


def test_the_result_classifies_in_the_real_runtime(tflq):
    labels = np.loadtxt(LABELS, int)
    report = tflq.quantize(MODEL, IMAGES, eval=EVAL, labels=labels, max_drop=2, documents=["junit"])
    assert "max-drop" in report.documents["junit"]
    scores = run_real(report.output, [np.load(EVAL)["image"][:, None]], "xnnpack")["scores"]
    assert np.mean(scores.argmax(-1).ravel() == labels) > 0.85


def test_options_are_the_flags(tflq):
    helps = "".join(tool(*words, "--help").stdout for words in [[], ["calibrate"], ["inspect"]])
    flags = {name.replace("-", "_") for name in re.findall(r"--([a-z][a-z0-9-]+)", helps)}
    outputs = {"json", "report", "junit", "layer_csv", "model_explorer", "save_recipe", "output"}
    others = {"help", "version", "quiet", "calib", "c_array", "golden"}
    others |= {"licenses", "manual", "completion"}
    extras = {"documents", "output_name", "custom_ops", "custom_metric", "progress"}
    assert set(tflq.Options.__annotations__) == flags - outputs - others | extras


def test_structured_options(tflq):
    stats = tflq.calibrate(MODEL, IMAGES).output
    pinned = {"io_type": "int8", "pin": {"image": (0.0078125, -100)}, "per_tensor": True}
    report = tflq.quantize(MODEL, stats=[stats], effort="fast", limit={"rank": 4}, **pinned)
    assert "-100" in tflq.inspect(report.output).summary


def test_fed_back_state(tflq):
    b = Builder()
    total = b.op(
        "ADD", [b.input(Spec((1, 4)), "x"), b.input(Spec((1, 4)), "sum")], Spec((1, 4), name="y")
    )
    frames = np.random.default_rng(0).random((40, 1, 4), np.float32)
    report = tflq.quantize(
        b.output(total).build(), frames, state={"y": "sum"}, io_type="int8", integer_only=True
    )
    scales = [t.quantization.scale[0] for t in parse(report.output).subgraphs[0].tensors]
    # The range holds the whole sum, with headroom.
    assert 1 <= max(scales) * 255 / frames.sum(0).max() < 1.5


def test_failures_are_exceptions(tflq):
    with pytest.raises(tflq.UsageError, match="efort"):
        tflq.quantize(MODEL, IMAGES, efort="fast")
    with pytest.raises(tflq.UsageError, match="weight-only"):
        tflq.quantize(MODEL, mode="int7")
    with pytest.raises(tflq.InputError, match="sample 0"):
        tflq.quantize(MODEL, IMAGES[:, :5])
    with pytest.raises(tflq.InputError, match="no samples"):
        tflq.quantize(MODEL, iter([]))
    with pytest.raises(tflq.InputError):
        tflq.inspect(b"")
    with pytest.raises(tflq.GateError, match="--min-sqnr") as failure:
        tflq.quantize(MODEL, IMAGES, effort="fast", min_sqnr=80)
    assert tflq.verify(MODEL, failure.value.report.output, IMAGES, min_sqnr=15).details


def test_an_exception_in_progress_cancels_and_comes_out(tflq):
    with pytest.raises(ZeroDivisionError):
        tflq.quantize(MODEL, IMAGES, progress=lambda stage, done, total: 1 / 0)


@pytest.mark.parametrize("presses", [1, 3])
@pytest.mark.parametrize("while_starting", [False, True])
def test_ctrl_c_comes_out_once_the_work_has_stopped(tflq, monkeypatch, while_starting, presses):
    handled, out, seen = threading.Semaphore(0), threading.Event(), []

    def interrupt(*_):
        handled.release()
        raise KeyboardInterrupt

    def progress(stage, done, total):
        if not seen:
            for _ in range(presses):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                handled.acquire(timeout=10)
                # Time in which a call that did not wait for the work would come out.
                seen.append(out.wait(0.2))

    def start_until_interrupted(thread, start=threading.Thread.start):
        start(thread)
        while True:
            time.sleep(0.01)

    if while_starting:
        monkeypatch.setattr(threading.Thread, "start", start_until_interrupted)
    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            tflq.quantize(MODEL, EVAL, progress=progress)
    finally:
        out.set()
        signal.signal(signal.SIGINT, previous)
    assert seen == [False] * presses


def test_the_gil_is_free_while_the_library_works(tflq, tmp_path):
    # The library waits on a pipe that only another Python thread can fill.
    pipe = tmp_path / "model.tflite"
    os.mkfifo(pipe)
    writer = threading.Thread(target=pipe.write_bytes, args=[MODEL.read_bytes()])
    writer.start()
    assert "CONV_2D" in tflq.inspect(pipe).summary
    writer.join()


def test_a_custom_kernel_may_be_python(tflq):
    builder = Builder()
    doubled = builder.op("Scale", [Spec((1, 784))], Spec((1, 784)), custom_options=b"\x02")
    weights = np.random.default_rng(0).normal(size=(4, 784)).astype(np.float32)
    dense = builder.op("FULLY_CONNECTED", [doubled, weights, None], Spec((1, 4)))
    model, data = builder.output(dense).build(), IMAGES.reshape(-1, 784)
    kernels = {"Scale": lambda inputs, options: [inputs[0] * options[0]]}
    quantized = tflq.quantize(model, data, effort="fast", custom_ops=kernels, min_sqnr=25).output

    # The kernel gave values up to 2, so those are what the next operator's scale must hold.
    tensors = parse(quantized).subgraphs[0].tensors
    scales = [t.quantization.scale[0] for t in tensors if t.type == 9 and list(t.shape) == [1, 784]]
    assert scales == [pytest.approx(2 / 255)]
    with pytest.raises(KeyError):
        tflq.quantize(model, data, custom_ops={"Scale": lambda inputs, options: {}["oops"]})


def test_the_callers_own_metric(tflq):
    def sizes(model):
        return len(model) * np.arange(3)

    report = tflq.quantize(MODEL, IMAGES, effort="fast", custom_metric=sizes)
    metric = report.details["comparison"]["metric"]
    assert (metric["reference"], metric["candidate"]) == (MODEL.stat().st_size, len(report.output))
    assert metric["drop_low"] < metric["drop_high"]
    with pytest.raises(tflq.GateError, match="--max-drop"):
        tflq.verify(MODEL, report.output, custom_metric=len, max_drop=1000)
    with pytest.raises(ZeroDivisionError):
        tflq.verify(MODEL, MODEL, custom_metric=lambda model: 1 / 0)


def test_masks_as_an_array(tflq):
    model, scores = relay((1, 4, 6, 3)), np.random.default_rng(0).normal(size=(5, 4, 6, 3))
    report = tflq.verify(model, model, scores, metric="miou", labels=scores.argmax(-1))
    assert report.details["comparison"]["metric"]["reference"] == 100
    assert "the labels from the caller" in report.summary


def test_it_finds_the_installed_litert(tflq, monkeypatch):
    report = tflq.verify(MODEL, MODEL, IMAGES[:2], litert=True)
    assert report.details["litert"]["library"] == str(tflq.litert_library())
    assert report.details["litert"]["seconds"] > 0
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    with pytest.raises(tflq.UsageError, match="pip install"):
        tflq.litert_library()


@pytest.mark.parametrize(
    ("modules", "words"),
    [
        (["torch.nn.modules.module", "keras.src.models.model"], "keras.Input.*batch_size=1"),
        (["torch.nn.modules.module"], "litert_torch.convert"),
        (["litert_torch.model"], r"model\.export"),
        (["tensorflow.lite.python.lite"], r"converter\.convert\(\)"),
        (["tensorflow.python.trackable.base"], "from_saved_model"),
        ([], "as a path or as bytes, but this is of the type Mine"),
    ],
)
def test_a_frameworks_model_gets_the_lines_that_export_it(tflq, modules, words):
    bases = tuple(type("Base", (), {"__module__": module}) for module in modules)
    with pytest.raises(tflq.UsageError, match=words) as raised:
        tflq.quantize(type("Mine", bases, {})(), lambda: pytest.fail("the data was read"))
    assert isinstance(raised.value, TypeError)
