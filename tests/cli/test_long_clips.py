"""All of a recording is fed, at the rate that the model states."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from builder import Builder, Spec, described, metadata
from example import tool

pytestmark = pytest.mark.usefixtures("here")

NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 25000)


def record(name, sound, rate=16000):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, sound, rate)
    return name


def windows(sound, length):
    starts = [min(start, len(sound) - length) for start in range(0, len(sound), length)]
    return np.array([sound[start : start + length] for start in starts])


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3"])
@pytest.mark.parametrize("length", [5000, 7000, 24999])
def test_windows_cover_the_clip_without_silence(fed, name, length):
    want = windows(soundfile.read(record(name, NOISE))[0], length)
    np.testing.assert_allclose(fed(name, (1, length))[:, 0], want, atol=1e-6)


def test_a_streamed_flac_file_is_read_to_its_end(fed):
    want = windows(soundfile.read(record("a.flac", NOISE))[0], 7000)
    content = bytearray(Path("a.flac").read_bytes())
    content[22:26] = bytes(4)  # The low bits of the number of frames; 0 means unknown.
    Path("a.flac").write_bytes(content)
    np.testing.assert_allclose(fed("a.flac", (1, 7000))[:, 0], want, atol=1e-6)


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
def test_windows_equal_those_of_the_whole_clip_resampled(fed, rate):
    flags = ["--sample-rate", 16000]
    whole = fed(record("a.wav", NOISE, rate), (1, -1), *flags).ravel()
    np.testing.assert_allclose(fed("a.wav", (1, 999), *flags)[:, 0], windows(whole, 999), atol=1e-4)


def test_the_rate_comes_from_the_metadata_unless_a_flag_gives_one():
    b = Builder()
    model = b.output(b.input(Spec((1, -1)), "x")).build()
    Path("m.tflite").write_bytes(described(model, metadata(sample_rate=8000)))
    command = ["run", "m.tflite", "--data", record("a.wav", NOISE), "-o", "out.npz"]
    assert "warning" not in tool(*command).stdout
    assert np.load("out.npz")["x"].size == 12500
    assert "metadata states 8000 Hz" in tool(*command, "--sample-rate", 16000).stdout
    assert np.load("out.npz")["x"].size == 25000


@pytest.mark.parametrize("labels", ["0\n1\n", "quiet/a.wav,1\nloud/b.wav,0\n", None])
def test_a_clips_label_counts_for_each_of_its_windows(labels):
    """The model's class is the place of the larger of two values."""
    record("d/loud/b.wav", np.tile([0.5, 0], 3))
    record("d/quiet/a.wav", [0, 0.5, 0.5, 0])
    b = Builder()
    Path("m.tflite").write_bytes(b.output(b.input(Spec((1, 2)))).build())
    Path("labels.csv").write_text(labels or "")
    flags = ["--data", "d", "--labels", "labels.csv" if labels else "d", "--json", "-"]
    report = json.loads(tool("verify", "m.tflite", "m.tflite", *flags).stdout)
    assert report["comparison"]["top1"]["reference_percent"] == 80


def test_another_inputs_sample_goes_with_each_window_of_its_clip():
    for i, frames in enumerate([300, 100]):
        record(f"d/sound/{i}.wav", NOISE[:frames])
    np.save("d/speaker.npy", np.float32([[7], [8]]))
    b = Builder()
    b.output(b.input(Spec((1, 1)), "speaker"), b.input(Spec((1, 100)), "sound"))
    Path("m.tflite").write_bytes(b.build())
    tool("run", "m.tflite", "--data", "d", "-o", "out.npz")
    assert np.load("out.npz")["speaker"].ravel().tolist() == [7, 7, 7, 8]
