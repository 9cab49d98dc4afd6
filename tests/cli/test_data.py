"""The tensors that are fed from files, against what Pillow, NumPy and `wave` read."""

import io
import struct
import subprocess
import sys
import wave
import zipfile
import zlib

import numpy as np
import pytest
import tifffile
from ai_edge_litert import schema_py_generated as schema
from PIL import Image, ImageOps

from builder import Builder, Spec, metadata
from oracle import TOOL, tool

SIZE = (20, 14)
IMAGE_INPUT = (1, 14, 20, 3)
RAW = ("--preset", "raw")


def picture(width=53, height=37, channels=3, seed=0):
    shape = (height, width, channels)
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, shape, np.uint8))


def save_all(folder, images):
    folder.mkdir()
    for name, (image, options) in images.items():
        image.save(folder / name, **options)
    return sorted(folder.iterdir())


def upright(path, mode):
    return ImageOps.exif_transpose(Image.open(path)).convert(mode)


def oriented(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return {"exif": exif}


@pytest.mark.parametrize(("mode", "channels"), [("RGB", 3), ("L", 1), ("RGBA", 4)])
def test_every_kind_of_image_equals_pillow(pixels, tmp_path, mode, channels):
    rgb, rgba = picture(), picture(channels=4)
    images = {f"{m}.png": (rgba.convert(m), {}) for m in ("1", "L", "LA", "RGB", "RGBA")}
    images |= {f"{m}.BMP": (rgb.convert(m), {}) for m in ("1", "L", "P", "RGB")}
    images |= {f"{m}.JPG": (rgb.convert(m), {}) for m in ("L", "RGB", "CMYK")}
    images |= {f"{m}.tif": (rgba.convert(m), {}) for m in ("1", "L", "RGB", "RGBA", "CMYK")}
    images |= {f"{m}.pnm": (rgb.convert(m), {}) for m in ("L", "RGB")}
    images |= {f"{m}.gif": (rgb.convert(m), {}) for m in ("L", "P")}
    images |= {f"{m}.webp": (rgba.convert(m), {}) for m in ("RGB", "RGBA")}
    turned = ("jpeg", "png", "webp", "tiff")
    images |= {f"turn{i}.{e}": (rgb, oriented(i)) for i in range(1, 9) for e in turned}
    images |= {
        "palette.png": (rgb.convert("P"), {"transparency": 3}),
        "four_bits.png": (rgb.quantize(16), {"bits": 4}),
        "progressive.jpg": (rgb, {"progressive": True, "subsampling": 0}),
        "palette.tiff": (rgb.convert("P"), {"compression": "tiff_lzw"}),
        "jpeg.tiff": (rgb, {"compression": "jpeg"}),
        "lossless.webp": (rgb, {"lossless": True}),
        "moving.webp": (rgb, {"save_all": True, "append_images": [picture(seed=1)]}),
        "moving.gif": (rgb, {"save_all": True, "append_images": [picture(seed=1)]}),
        "really_webp.jpg": (rgb, {"format": "WEBP"}),
        "without_extension": (rgb, {"format": "TIFF"}),
        "really_png.jpg": (rgb, {"format": "PNG"}),
    }
    paths = save_all(tmp_path / "d", images)
    got = pixels(tmp_path / "d", (1, 14, 20, channels))
    for path, values in zip(paths, got, strict=True):
        want = np.atleast_3d(upright(path, mode).resize(SIZE, Image.BILINEAR))
        assert np.abs(values[0] - want).max() <= 1, path.name


@pytest.mark.parametrize("how", ["stretch", "crop", "letterbox"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_resizing_equals_pillow(pixels, tmp_path, how, mode):
    sizes = [(20, 14), (40, 28), (3, 2), (1, 1), (20, 99), (333, 14), (641, 479), (37, 41), (2, 20)]
    paths = save_all(tmp_path / "d", {f"{i}.png": (picture(*s), {}) for i, s in enumerate(sizes)})
    resize = {"stretch": Image.Image.resize, "crop": ImageOps.fit, "letterbox": ImageOps.pad}[how]
    want = [np.atleast_3d(resize(upright(p, mode), SIZE, Image.BILINEAR)) for p in paths]
    got = pixels(tmp_path / "d", (1, 14, 20, len(mode)), "--resize", how)
    np.testing.assert_array_equal(got[:, 0], want)


def png(pixels, color_type):
    """A 16-bit PNG, which Pillow writes only in grey."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">2I5B", *pixels.shape[1::-1], 16, color_type, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


@pytest.mark.parametrize(("channels", "color_type"), [(1, 0), (3, 2)])
def test_16_bit_png_keeps_its_depth(pixels, tmp_path, channels, color_type):
    values = np.random.default_rng(0).integers(0, 65536, (14, 20, channels))
    (tmp_path / "a.png").write_bytes(png(values, color_type))
    np.testing.assert_array_equal(pixels(tmp_path / "a.png", (1, 14, 20, channels))[0, 0], values)


def test_16_bit_scales_and_their_warnings(run, fed, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 65536, (37, 53), np.uint16)
    path, grey = tmp_path / "a.png", (1, 14, 20, 1)
    Image.fromarray(pixels).save(path)
    want = np.asarray(Image.fromarray(np.float32(pixels)).resize(SIZE, Image.BILINEAR))
    for flags in [("--preset", "unit"), ("--std", 65535)]:
        np.testing.assert_allclose(fed(path, grey, *flags)[0, 0, ..., 0], want / 65535, atol=1e-5)
        assert "warning" not in run(path, grey, *flags).stdout
    np.testing.assert_allclose(fed(path, Spec(grey, "uint8"))[0, 0, ..., 0], want / 257, atol=0.51)
    assert "multiply both by 257" in run(path, grey, "--std", 255).stdout
    Image.fromarray(pixels >> 4).save(path)
    assert "almost black" in run(path, grey, "--preset", "unit").stdout


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "f4"])
@pytest.mark.parametrize(
    "layout", [{"rowsperstrip": 5}, {"tile": (16, 16)}, {"compression": "zlib", "bigtiff": True}]
)
def test_tiff_samples_are_read_as_stored(pixels, tmp_path, dtype, layout):
    values = (np.random.default_rng(0).random((3, 14, 20)) * 60000).astype(int).astype(dtype)
    want = values.transpose(1, 2, 0)
    (tmp_path / "d").mkdir()
    tifffile.imwrite(tmp_path / "d/a.tif", want, photometric="rgb", **layout)
    tifffile.imwrite(
        tmp_path / "d/b.tif", values, photometric="rgb", planarconfig="separate", **layout
    )
    np.testing.assert_array_equal(pixels(tmp_path / "d", IMAGE_INPUT)[:, 0], [want, want])


@pytest.mark.parametrize(
    ("content", "want"),
    [
        (b"P5\n# Created by GIMP\n2 2\n255\n\n \t\4", [10, 32, 9, 4]),
        (b"P5 2 2 15\n\0\5\x0a\x0f", [0, 85, 170, 255]),
        (b"P6 2 2 65535\n" + b"".join(bytes([n, 0] * 3) for n in range(4)), [0, 256, 512, 768]),
        (b"P5 2 2 4095\n\0\1\1\0\x0f\xff\0\0", [1, 256, 4095, 0]),
    ],
)
def test_pnm_with_comments_and_other_maxima(pixels, tmp_path, content, want):
    (tmp_path / "a.pgm").write_bytes(content)
    assert pixels(tmp_path / "a.pgm", (1, 2, 2, 1)).ravel().tolist() == pytest.approx(want)


@pytest.mark.parametrize(
    ("suffix", "spoil"),
    [
        ("png", lambda file: file[:-12]),
        ("png", lambda file: file[:-16] + bytes(4) + file[-12:]),
        ("jpg", lambda file: file[:-2]),
        ("jpg", lambda file: file + b"trailing bytes"),
        ("gif", lambda file: file[:-1]),
        ("bmp", lambda file: file[:2] + bytes(4) + file[6:]),
    ],
    ids=["no-end", "wrong-crc", "no-end-marker", "trailer", "no-trailer", "no-size"],
)
def test_small_flaws_leave_the_pixels_whole(pixels, tmp_path, suffix, spoil):
    path = tmp_path / f"a.{suffix}"
    picture(*SIZE).save(path)
    want = np.asarray(upright(path, "RGB"))
    path.write_bytes(spoil(path.read_bytes()))
    np.testing.assert_array_equal(pixels(path, IMAGE_INPUT)[0, 0], want)


def test_a_changed_pixel_in_a_png_is_noticed(run, tmp_path):
    path = tmp_path / "a.png"
    picture(*SIZE).save(path, compress_level=0)
    content = bytearray(path.read_bytes())
    content[100] ^= 1
    path.write_bytes(content)
    assert "cannot be decoded" in run(path, IMAGE_INPUT, *RAW, status=3).stderr


def bmp(height, bits, compression, extra, data):
    offset = 54 + len(extra)
    info = struct.pack("<IiiHHI5I", 40, 4, height, 1, bits, compression, len(data), 0, 0, 0, 0)
    return b"BM" + struct.pack("<3I", offset + len(data), 0, offset) + info + extra + data


NOISE = np.random.default_rng(0).bytes(1024)


@pytest.mark.parametrize(
    "content",
    [
        bmp(-2, 32, 0, b"", NOISE[:32]),
        bmp(2, 16, 0, b"", NOISE[:16]),
        bmp(2, 16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F), NOISE[:16]),
        bmp(2, 4, 0, NOISE[:64], NOISE[:8]),
    ],
    ids=["top-down", "555", "565", "4-bit"],
)
def test_rare_bmp_equals_pillow(pixels, tmp_path, content):
    (tmp_path / "a.bmp").write_bytes(content)
    want = np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))
    # Channels of 5 or 6 bits are widened by repeating their bits, where Pillow rounds down.
    slack = int(content[28] == 16)
    np.testing.assert_allclose(pixels(tmp_path / "a.bmp", (1, 2, 4, 3))[0, 0], want, atol=slack)


@pytest.mark.parametrize(
    "content",
    [
        bmp(2, 8, 1, NOISE, bytes([4, 7, 0, 0, 0, 3, 1, 2, 3, 0, 1, 9, 0, 1])),
        b"P2 2 2 15 0 5\n10 15\n",
        b"P4 8 2\n\x55\xaa",
    ],
    ids=["run-length", "text", "bitmap"],
)
def test_kinds_that_stb_lacks_are_refused_with_the_way_out(run, tmp_path, content):
    (tmp_path / "a.bmp").write_bytes(content)
    assert "convert it to PNG" in run(tmp_path / "a.bmp", IMAGE_INPUT, *RAW, status=3).stderr


def test_layouts_orders_and_normalizations(fed, tmp_path):
    path = tmp_path / "a.png"
    picture(*SIZE).save(path)
    pixels = np.asarray(Image.open(path)).astype(np.float32)

    def check(spec, want, *flags):
        np.testing.assert_allclose(fed(path, spec, *flags)[0], want, atol=1e-6, strict=False)

    check(IMAGE_INPUT, [(pixels - [1, 2, 3]) / 4], "--mean", "1,2,3", "--std", "4")
    imagenet = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    check((1, 3, 14, 20), [imagenet.transpose(2, 0, 1)], "--preset", "imagenet")
    check(IMAGE_INPUT, [imagenet[..., ::-1]], "--preset", "imagenet", "--color-order", "bgr")
    check(
        IMAGE_INPUT, [pixels[..., ::-1] - np.float32([103.939, 116.779, 123.68])], "--preset=caffe"
    )
    check((-1, -1, -1, 3), [pixels], *RAW)
    check((14, 20, 3), pixels, *RAW)
    check((2, 14, 20, 3), [pixels, pixels], *RAW)
    check((1, 1, 14, 20, 3), [[pixels]], *RAW)
    check((1, 840), [pixels.ravel()], *RAW)
    check((1, 14, 20), [np.asarray(Image.open(path).convert("L"))], *RAW)
    check(Spec(IMAGE_INPUT, "uint8"), [pixels])
    check(Spec(IMAGE_INPUT, "uint8", 1 / 128, 128), [pixels])
    check(Spec(IMAGE_INPUT, "int8", 1 / 255, -128), [pixels - 128])


def test_unused_and_unfit_flags_are_not_silent(run, tmp_path):
    picture().save(tmp_path / "a.png")
    np.save(tmp_path / "a.npy", np.zeros(IMAGE_INPUT))

    def said(name, *flags, status=0):
        done = run(tmp_path / name, IMAGE_INPUT, *flags, status=status)
        return done.stdout + done.stderr

    assert "warning" not in said("a.png", "--preset", "raw")
    assert "--normalize-arrays" in said("a.npy", "--std", "255", status=2)
    assert "for 2 channels" in said("a.png", "--mean", "1,2", status=2)
    assert "choose from" in said("a.png", "--preset", "nonsense", status=2)


def test_uint8_arrays_can_be_treated_as_images(fed, tmp_path):
    paths = save_all(tmp_path / "d", {f"{i}.png": (picture(seed=i), {}) for i in range(3)})
    np.savez(tmp_path / "a.npz", x=[np.asarray(Image.open(p)) for p in paths], y=[0, 1, 0])
    want = fed(tmp_path / "d", IMAGE_INPUT, "--preset", "caffe")
    got = fed(tmp_path / "a.npz", IMAGE_INPUT, "--preset", "caffe", "--normalize-arrays")
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "gif", "webp", "tiff", "ppm"])
def test_a_cut_off_image_is_named_or_skipped(run, pixels, tmp_path, suffix):
    _, bad = save_all(tmp_path / "d", {f"{n}.{suffix}": (picture(), {}) for n in "ab"})
    bad.write_bytes(bad.read_bytes()[:-200])
    assert str(bad) in run(tmp_path / "d", IMAGE_INPUT, *RAW, status=3).stderr
    assert len(pixels(tmp_path / "d", IMAGE_INPUT, "--skip-bad-samples")) == 1
    done = run(tmp_path / "d", IMAGE_INPUT, *RAW, "--limit=image-pixels=999", status=3)
    assert "--limit image-pixels" in done.stderr


def test_arrays_of_every_type_and_order(fed, tmp_path):
    values = np.random.default_rng(0).integers(0, 100, (2, 3, 4, 5))
    (tmp_path / "d").mkdir()
    kinds = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
    codes = [o + t for o in "<>" for t in kinds]
    for i, code in enumerate(codes):
        np.save(tmp_path / f"d/{i}c.npy", values.astype(code))
        np.save(tmp_path / f"d/{i}f.npy", values.astype(code, order="F"))
        np.savez_compressed(tmp_path / f"d/{i}z.npz", values.astype(code, order="F"))
    for major in (2, 3):
        with open(tmp_path / f"d/v{major}.npy", "wb") as file:
            np.lib.format.write_array(file, values, (major, 0))
    want = np.tile(values, (3 * len(codes) + 2, 1, 1, 1))
    np.testing.assert_array_equal(fed(tmp_path / "d", (3, 4, 5)), want)


def test_zip64_archives_and_limits(run, fed, tmp_path, monkeypatch):
    values = np.arange(600, dtype=np.float32).reshape(2, 300)
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10)
        np.savez_compressed(tmp_path / "a.npz", y=[1, 2], x=values)
    assert b"PK\6\6" in (tmp_path / "a.npz").read_bytes()
    np.testing.assert_array_equal(fed(tmp_path / "a.npz", (300,)), values)
    done = run(tmp_path / "a.npz", (300,), "--limit=archive-bytes=999", status=3)
    assert "--limit archive-bytes" in done.stderr
    np.save(tmp_path / "o.npy", np.array([[1], [2, 3]], object))
    assert "pickled" in run(tmp_path / "o.npy", (300,), status=3).stderr


# A child's peak includes its parent's memory at the fork, so a small process starts the tool.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@pytest.mark.parametrize("form", ["stored", "compressed", "fortran"])
def test_large_files_are_streamed(run, tmp_path, form):
    row = np.arange(1 << 18, dtype=np.float32).reshape(512, 512) % 7
    np.save(tmp_path / "one.npy", row)
    run(tmp_path / "one.npy", row.shape)
    values = np.arange(120, dtype=np.float32)[:, None, None] + row
    save = np.savez_compressed if form == "compressed" else np.savez
    save(tmp_path / "a.npz", x=np.asfortranarray(values) if form == "fortran" else values)
    command = [TOOL, "run", "m.tflite", "--data", "a.npz", "-o", "out.npz", "-q", "--threads=2"]
    peak = subprocess.check_output([sys.executable, "-c", PEAK, *command], cwd=tmp_path)
    assert np.array_equal(np.load(tmp_path / "out.npz")["x"], values)
    assert int(peak) * 1024 < values.nbytes


def save_wav(path, frames, width, rate=16000):
    """`frames` is [frames, channels] of multiples of 1/128."""
    whole = (frames * 2.0**31).astype("<i4")
    data = whole.view(np.uint8).reshape(-1, 4)[:, 4 - width :] ^ (128 if width == 1 else 0)
    with wave.open(str(path), "wb") as file:
        file.setparams((frames.shape[1], width, rate, 0, "NONE", ""))
        file.writeframes(data.tobytes())


def test_wav_clips(run, fed, tmp_path):
    clip = np.random.default_rng(0).integers(-128, 128, (50, 2)) / 128
    (tmp_path / "d").mkdir()
    for width in (1, 2, 3, 4):
        save_wav(tmp_path / f"d/{width}.WAV", clip, width, rate=8000 * width)
    mono = clip.mean(1)
    for shape, want in [
        ((1, 50), mono),
        ((-1, -1), mono),
        ((1, 40, 1), np.r_[mono[:40], mono[10:]]),
        ((60,), np.pad(mono, (0, 10))),
        ((1, 50, 2), clip),
        ((1, 2, 50), clip.T),
        (Spec((1, 50), "int16"), mono * 32768),
    ]:
        np.testing.assert_array_equal(fed(tmp_path / "d", shape).reshape(4, -1), [want.ravel()] * 4)
    done = run(tmp_path / "d", (1, 60))
    assert "different sample rates" in done.stdout + done.stderr
    assert "does not take a waveform" in run(tmp_path / "d", (1, 49, 10, 1), status=3).stderr


def test_dumped_inputs_are_what_was_fed(fed, tmp_path):
    save_all(tmp_path / "d", {f"{i}.jpg": (picture(seed=i), {}) for i in range(3)})
    dump = tmp_path / "dump.npz"
    got = fed(tmp_path / "d", IMAGE_INPUT, "--preset", "unit", "--dump-inputs", dump)
    np.testing.assert_array_equal(np.load(dump)["x"], got)
    np.testing.assert_array_equal(fed(dump, IMAGE_INPUT), got)


def test_metadata_normalizes_unless_flags_do(tmp_path):
    Image.new("RGB", SIZE, (10, 20, 30)).save(tmp_path / "a.png")

    def run_with(content, *flags, status=0):
        b = Builder()
        b.model.metadata = [schema.MetadataT("TFLITE_METADATA", 1)]
        b.model.buffers.append(schema.BufferT(data=np.frombuffer(content, np.uint8)))
        (tmp_path / "m.tflite").write_bytes(b.output(b.input(Spec(IMAGE_INPUT), "x")).build())
        files = [tmp_path / "m.tflite", "--data", tmp_path / "a.png", "-o", tmp_path / "out.npz"]
        done = tool("run", *files, *flags, status=status)
        return done.stdout + done.stderr, np.load(tmp_path / "out.npz")["x"][0, 0, 0, 0].tolist()

    good = metadata([2, 4, 6], [2])
    said, pixel = run_with(good)
    assert "from the model's metadata" in said
    assert pixel == [4, 8, 12]
    assert run_with(good, "--std", "10")[1] == [1, 2, 3]
    assert "give --mean and --std" in run_with(good[:24], status=3)[0]
    assert run_with(good[:24], "--std", "5")[1] == [2, 4, 6]
