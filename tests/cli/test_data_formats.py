"""Sound, archives, safetensors, and the formats that are only named."""

import json
import os
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import soundfile

from example import EVAL, FASHION, MODEL, tool

pytestmark = pytest.mark.usefixtures("here")


def tone(rate, hertz=440):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(rate // 4) / rate)


@pytest.mark.parametrize(
    ("name", "subtype"),
    [("a.flac", "PCM_24"), ("a.wav", "FLOAT"), ("a.wav", "ULAW"), ("a.ogg", None)],
)
def test_clips_equal_soundfile(fed, name, subtype):
    soundfile.write(name, tone(16000), 16000, subtype)
    np.testing.assert_allclose(fed(name, (1, -1)).ravel(), soundfile.read(name)[0], atol=1e-6)


@pytest.mark.parametrize(
    ("riff", "data"),
    [(0xFFFFFFFF, 0xFFFFFFFF), (0x7FFFF024, 0x7FFFF000), (36, 0), (0, 0), (9044, 9000)],
)
def test_a_streamed_wav_has_its_true_length(fed, riff, data):
    soundfile.write("a.wav", tone(16000), 16000)
    want, content = soundfile.read("a.wav")[0], bytearray(Path("a.wav").read_bytes())
    content[4:8], content[40:44] = struct.pack("<I", riff), struct.pack("<I", data)
    Path("a.wav").write_bytes(content)
    np.testing.assert_array_equal(fed("a.wav", (1, -1)).ravel(), want)


@pytest.mark.parametrize("rate", [8000, 44100, 48000])
@pytest.mark.parametrize("length", [-1, 3000])
def test_resampling_keeps_a_tone_and_drops_what_would_alias(fed, rate, length):
    too_high = tone(rate, 11000) / 2 * (rate > 22000)
    soundfile.write("a.wav", tone(rate) + too_high, rate, "FLOAT")
    got = fed("a.wav", (1, length), "--sample-rate", 16000).ravel()
    assert len(got) == (4000 if length < 0 else 2 * length)
    np.testing.assert_allclose(got[100:3000], tone(16000)[100:3000], atol=1e-3)
    np.testing.assert_allclose(got[-3000:-100], tone(16000)[-3000:-100], atol=1e-3)


def test_rates_that_disagree_get_a_warning_until_one_is_stated(run):
    for rate in 16000, 44100:
        soundfile.write(f"{rate}.wav", tone(rate), rate)
    both = ["16000.wav", (1, -1), "--data", "44100.wav"]
    assert "16000 Hz in 16000.wav; 44100 Hz in 44100.wav" in run(*both).stdout
    said = run(*both, "--sample-rate", 16000).stdout
    assert "warning" not in said
    assert "resampled from 44100 Hz" in said


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
@pytest.mark.parametrize("root", ["", "./", "photos/"])
def test_a_zip_gives_what_its_folder_gives(pixels, method, root):
    paths = sorted((FASHION / "calib").iterdir())[:6]
    names = ["a/1.png", "a/10.png", "a/2.png", "a b/0.png", "b/c/0.png", "b/d.png"]
    with zipfile.ZipFile("a.zip", "w", method) as archive:
        for path, name in reversed(list(zip(paths, names, strict=True))):
            archive.write(path, root + name)
            archive.writestr(f"__MACOSX/{root}._{Path(name).name}{len(name)}{name[0]}", "junk")
            (Path("d") / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, Path("d") / name)
    np.testing.assert_array_equal(pixels("a.zip", (1, 28, 28, 1)), pixels("d", (1, 28, 28, 1)))
    said = tool("verify", MODEL, MODEL, "--data", "a.zip", "--labels", "a.zip", "--verbose").stdout
    assert "'a = 0', 'a b = 1', 'b = 2'" in said


def test_safetensors_hold_samples_and_labels(run, fed):
    images, labels = np.load(EVAL)["image"][:50], np.loadtxt(FASHION / "labels.txt", int)[:50]
    safetensors.numpy.save_file({"pixels": images, "y": labels}, "a.safetensors", {"by": "us"})
    np.testing.assert_array_equal(fed("a.safetensors", (1, 28, 28, 1)).ravel(), images.ravel())
    done = tool(
        "verify",
        MODEL,
        MODEL,
        "--data",
        "a.safetensors",
        "--labels",
        "a.safetensors",
        "--json",
        "-",
    )
    assert json.loads(done.stdout)["comparison"]["top1"]["reference_percent"] > 80
    header = json.dumps({"x": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()
    content = struct.pack("<Q", len(header)) + header + bytes([0xC0, 0x3F, 0x00, 0xC0])
    Path("b.safetensors").write_bytes(content)
    assert fed("b.safetensors", (1, 2)).ravel().tolist() == [1.5, -2]
    Path("b.safetensors").write_bytes(content[:-1])
    assert "cut off" in run("b.safetensors", (1, 2), status=3).stderr


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.tar.gz", "unpack it"),
        ("a.h5", "HDF5"),
        ("a.parquet", "Parquet"),
        ("train.tfrecord-00000-of-00004", "TFRecord"),
        ("a.PT", "PyTorch"),
        ("a.mp4", "ffmpeg -i VIDEO -vf fps=1 frames/%06d.png"),
        ("a.heic", "convert it to JPEG"),
    ],
)
def test_known_formats_are_named_with_the_way_out(run, name, words):
    Path("d").mkdir()
    (Path("d") / name).write_bytes(b"\0content")
    for data in "d", f"d/{name}":
        assert words in run(data, (1, 2), status=3).stderr


def test_known_formats_are_also_told_by_their_content(run):
    Path("a.data").write_bytes(b"\x89HDF\r\n\x1a\n")
    assert "HDF5" in run("a.data", (1, 2), status=3).stderr
    with zipfile.ZipFile("a.bin", "w") as archive:
        archive.writestr("archive/data.pkl", "")
    assert "PyTorch" in run("a.bin", (1, 2), status=3).stderr
    os.mkdir("d")
    os.rename(shutil.make_archive("a", "tar", "d"), "b.bin")
    assert "tar archive" in run("b.bin", (1, 2), status=3).stderr
