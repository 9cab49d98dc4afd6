"""calibrate and --stats, and that neither shards nor threads change a result."""

import json
import re
import shlex
import struct
from pathlib import Path

import flatbuffers
import numpy as np
import pytest

from builder import parse
from example import CALIB, EVAL, FAST, MODEL, TOOL, run, tool

# Written by the first release, and never to be written again: users keep such files too. The model
# is one dense layer with RELU, and it saw the rows of STORED_SAMPLES.
STORED_MODEL = Path(__file__).with_name("stored") / "dense.tflite"
STORED_STATISTICS = STORED_MODEL.with_name("dense_v1.stats")
STORED_SAMPLES = np.array([[[1, -2, 3, 0]], [[0.5, 4, -1, 2]], [[-3, 1, 1, 7]]], np.float32)


def quantized(folder, *flags, model=MODEL):
    tool(*flags, "-o", folder / "out.tflite", model)
    return (folder / "out.tflite").read_bytes()


def stats_flags(files):
    return [word for file in files for word in ("--stats", file)]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    file = tmp_path_factory.mktemp("whole") / "whole.stats"
    tool("calibrate", *CALIB, "-o", file, MODEL)
    return file


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    job = shlex.join(map(str, [TOOL, "calibrate", *CALIB, MODEL])) + " --shard {}/3 -o {}.stats"
    run("parallel", "--plain", "--halt", "now,fail=1", job, ":::", 1, 2, 3, cwd=folder)
    return [folder / f"{i}.stats" for i in (1, 2, 3)]


def test_merged_shards_give_the_bytes_of_one_run(shards, tmp_path):
    direct = quantized(tmp_path, *FAST)
    for order in (shards, shards[::-1]):
        assert quantized(tmp_path, *stats_flags(order), "--effort", "fast") == direct


def refusal(folder, *flags, model=MODEL):
    message = tool(*flags, "-o", folder / "refused.tflite", model, status=3).stderr
    assert not (folder / "refused.tflite").exists()
    return message


def test_missing_repeated_and_foreign_shards_are_named(whole, shards, tmp_path):
    first, second, third = shards
    assert "no file is shard 2, 3 " in refusal(tmp_path, "--stats", first)
    assert "no file is shard 3 " in refusal(tmp_path, *stats_flags([first, second, second]))
    assert "no file is shard 2 " in refusal(tmp_path, *stats_flags([first, third, whole]))
    assert "both shard 2 of 3" in refusal(tmp_path, *stats_flags([*shards, second]))
    other = tmp_path / "other.stats"
    for flags in (["--shard", "3/3", "--max-samples", 60], ["--shard", "3/4"]):
        tool("calibrate", *CALIB, *flags, "-o", other, MODEL)
        assert "no file is shard" in refusal(tmp_path, *stats_flags([first, second, other]))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--preset", "raw"], "normalization of '.*': \\(pixel - 0\\) / 255 against"),
        (["--resize", "crop"], "resizing of '.*': stretch against crop"),
    ],
)
def test_parts_that_were_prepared_differently_do_not_merge(whole, flags, words, tmp_path):
    other, data = tmp_path / "other.stats", [*CALIB[:2], *flags]
    tool("calibrate", *data, "-o", other, MODEL)
    assert re.search(words, refusal(tmp_path, *stats_flags([whole, other])))
    assert re.search(words, refusal(tmp_path, "--stats", whole, *data))


def test_other_data_and_other_spellings_of_the_same_flags_merge(whole, shards, tmp_path):
    tool("calibrate", *CALIB[:2], "--preset", "unit", "-o", tmp_path / "a.stats", MODEL)
    tool("calibrate", "--calib", EVAL, "--max-samples", 7, "-o", tmp_path / "b.stats", MODEL)
    files = stats_flags([whole, *shards, tmp_path / "a.stats", tmp_path / "b.stats"])
    report = json.loads(tool(*files, "-o", tmp_path / "out", "--json", "-", MODEL).stdout)
    assert report["conversion"]["calibration_samples"] == 307


def test_shards_that_read_tables_in_another_order_do_not_merge(tmp_path):
    (tmp_path / "a.csv").write_text("a,b,c,d\n1,2,3,4\n5,6,7,9\n")
    for shard, columns in (1, "a,b,c,d"), (2, "b,a,c,d"):
        flags = ["--calib", tmp_path / "a.csv", "--columns", columns, "--shard", f"{shard}/2"]
        tool("calibrate", *flags, "-o", tmp_path / f"{shard}.stats", STORED_MODEL)
    files = stats_flags([tmp_path / "1.stats", tmp_path / "2.stats"])
    assert "a,b,c,d against b,a,c,d" in refusal(tmp_path, *files, model=STORED_MODEL)


@pytest.mark.parametrize("flags", [[], ["--ranges", "kl"], CALIB], ids=["alone", "kl", "calib"])
def test_shards_equal_one_file_at_normal_effort(whole, shards, flags, tmp_path):
    merged = quantized(tmp_path, *stats_flags(shards), *flags)
    assert merged == quantized(tmp_path, "--stats", whole, *flags)


def test_one_file_serves_other_modes_and_targets(whole, tmp_path):
    for flags in (["--mode", "int16x8"], ["--target", "micro", "--io-type", "int8"]):
        stored = quantized(tmp_path, "--stats", whole, "--effort", "fast", *flags)
        assert stored == quantized(tmp_path, *FAST, *flags)


def test_says_what_needs_samples(whole, tmp_path):
    command = ["--stats", whole, "-o", tmp_path / "out.tflite", "--json", "-", MODEL]
    hint = "add --calib beside --stats"
    assert hint in json.dumps(json.loads(tool(*command).stdout))
    assert hint not in tool(*CALIB, *command).stdout


def test_header_is_as_documented(whole):
    content = whole.read_bytes()
    assert struct.unpack_from("<8sI", content) == (b"TFLQSTAT", 2)
    record = flatbuffers.Table(content[12:-8], struct.unpack_from("<I", content, 12)[0])
    assert record.GetSlot(6, 0, flatbuffers.number_types.Uint64Flags) == 100


def flip_middle_byte(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda _: STORED_STATISTICS.read_bytes(), "another model"),
        (flip_middle_byte, "damaged"),
        (lambda content: content[:-100], "damaged"),
        (lambda content: content[:8] + struct.pack("<I", 3) + content[12:], "format version 3"),
        (lambda _: MODEL.read_bytes(), "not a statistics file"),
        (lambda _: b"", "not a statistics file"),
    ],
    ids=["other model", "changed", "cut", "newer", "other kind", "empty"],
)
def test_bad_file_is_refused_by_name(whole, spoil, reason, tmp_path):
    bad, output = tmp_path / "bad.stats", tmp_path / "out.tflite"
    bad.write_bytes(spoil(whole.read_bytes()))
    message = tool("--stats", whole, "--stats", bad, "-o", output, MODEL, status=3).stderr
    assert "bad.stats" in message and reason in message
    assert not output.exists()


def test_statistics_do_not_depend_on_threads(whole, tmp_path):
    for threads in (1, 5):
        tool("calibrate", *CALIB, "--threads", threads, "-o", tmp_path / "again.stats", MODEL)
        assert (tmp_path / "again.stats").read_bytes() == whole.read_bytes()


@pytest.mark.parametrize("effort", ["fast", "normal", "best"])
def test_models_do_not_depend_on_threads(effort, tmp_path):
    flags = [*CALIB, "--max-samples", 24, "--effort", effort]
    assert len({quantized(tmp_path, *flags, "--threads", n) for n in (1, 2, 5)}) == 1


def test_stored_version_1_still_opens(tmp_path):
    np.savez(tmp_path / "rows.npz", x=STORED_SAMPLES)
    flags = ["--effort", "fast", "--io-type", "int8"]
    stored = quantized(tmp_path, "--stats", STORED_STATISTICS, *flags, model=STORED_MODEL)
    graph = parse(stored).subgraphs[0]
    assert graph.tensors[graph.inputs[0]].quantization.scale[0] == pytest.approx((7 + 3) / 255)
    fresh = quantized(tmp_path, "--calib", tmp_path / "rows.npz", *flags, model=STORED_MODEL)
    assert stored == fresh
