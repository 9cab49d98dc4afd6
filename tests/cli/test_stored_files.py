"""Statistics and recipes that release 0.1.0 wrote still give the models that they gave then.

Each folder of stored/ was written by that release, and must never be written again:

    quantize_model calibrate model.tflite --calib samples.npz -o v1.stats
    quantize_model model.tflite --stats v1.stats --effort fast --save-recipe v1.recipe.json -o v1.tflite

The second command also had --keep-float, --int16 or --per-tensor, on operators that get rewritten.
Release 0.2.0 wrote cnn/v2.shard1.stats and cnn/v2.shard2.stats, with --shard 1/2 and 2/2.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from builder import Spec, op_names, parse
from example import tool
from net import Net, decibels
from oracle import run_real

STORED = Path(__file__).with_name("stored")
KINDS = ["cnn", "spelled", "control", "trained", "recurrent"]


def convert(kind, output, *flags):
    report = tool(
        STORED / kind / "model.tflite",
        "--effort",
        "fast",
        "--no-rescue",
        *flags,
        "-o",
        output,
        "--json",
        "-",
    )
    return output.read_bytes(), json.loads(report.stdout)


def computing(model):
    """Each operator but the conversions and the guards of extents, with the type of its output."""
    outputs = [g.tensors[op.outputs[0]] for g in parse(model).subgraphs for op in g.operators]
    return [
        (name, output.type)
        for name, output in zip(op_names(model), outputs, strict=True)
        if "QUANTIZE" not in name and not output.name.endswith(b"/sized")
    ]


def assert_alike(kind, model, other):
    data = dict(np.load(STORED / kind / "samples.npz"))
    assert computing(model) == computing(other)
    got = run_real(model, data, "optimized")
    for name, want in run_real(other, data, "optimized").items():
        assert decibels(want, got[name]) > 45


@pytest.mark.parametrize("kind", KINDS)
def test_version_1_files_give_the_released_model(kind, tmp_path):
    stored = ["--stats", STORED / kind / "v1.stats", "--recipe", STORED / kind / "v1.recipe.json"]
    stored.append("--no-graph-rewrites")
    model, _ = convert(
        kind, tmp_path / "out.tflite", *stored, "--save-recipe", tmp_path / "v2.json"
    )
    assert_alike(kind, model, (STORED / kind / "v1.tflite").read_bytes())
    assert json.loads((tmp_path / "v2.json").read_text())["version"] == 2
    assert (
        convert(kind, tmp_path / "again.tflite", *stored[:3], tmp_path / "v2.json", stored[-1])[0]
        == model
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("flags", [[], ["--mode", "int16x8"]], ids=["int8", "int16"])
def test_both_versions_of_statistics_merge_and_leave_no_tensor_out(kind, flags, tmp_path):
    samples, new = STORED / kind / "samples.npz", tmp_path / "v2.stats"
    tool("calibrate", STORED / kind / "model.tflite", "--calib", samples, "-o", new)
    direct, _ = convert(kind, tmp_path / "out.tflite", "--calib", samples, *flags)
    stored, _ = convert(kind, tmp_path / "out.tflite", "--stats", new, *flags)
    assert_alike(kind, stored, direct)
    assert flags or stored == direct
    _, report = convert(
        kind, tmp_path / "out.tflite", "--stats", new, "--stats", STORED / kind / "v1.stats", *flags
    )
    assert report["conversion"]["calibration_samples"] == 24
    assert "no statistics" not in json.dumps(report)


def test_shards_that_do_not_know_their_place_merge_with_those_that_do(tmp_path):
    folder, new, out = STORED / "cnn", tmp_path / "new.stats", tmp_path / "out.tflite"
    data = ["--calib", folder / "samples.npz"]
    tool("calibrate", folder / "model.tflite", *data, "--shard", "2/2", "-o", new)
    direct, _ = convert("cnn", out, *data)
    for second in folder / "v2.shard2.stats", new:
        model, report = convert(
            "cnn", out, "--stats", folder / "v2.shard1.stats", "--stats", second
        )
        assert report["conversion"]["calibration_samples"] == 12
        assert_alike("cnn", model, direct)


def test_version_1_files_name_operators_that_are_now_rewritten(tmp_path):
    folder = STORED / "cnn"
    for source in (["--stats", folder / "v1.stats"], ["--calib", folder / "samples.npz"]):
        _, report = convert(
            "cnn", tmp_path / "out.tflite", *source, "--recipe", folder / "v1.recipe.json"
        )
        wide = {
            op["name"]: op["precision"] for op in report["operators"] if op["precision"] != "int8"
        }
        assert wide == {"stem_relu": "float", "last_swish": "float", "depthwise": "int16"}
        assert ("Run `calibrate` again" in json.dumps(report)) == (source[0] == "--stats")


def test_statistics_serve_a_target_that_folds_shapes_away(tmp_path):
    n = Net()
    x = n.feed("x", (-1, 8))
    h = n.op(
        "RESHAPE", [n.dense(x, 8), n.op("SHAPE", [x], Spec((2,), "int32"), out_type=2)], n.like(x)
    )
    n.out(y=n.zip("DIV", h, n.map("SQRT", n.zip("ADD", n.map("SQUARE", h), 1.0))))
    model, data, stats = (tmp_path / name for name in ("m.tflite", "d.npz", "s.stats"))
    model.write_bytes(n.build())
    np.savez(data, **n.data(16, 1))
    tool("calibrate", model, "--calib", data, "-o", stats)
    assert (
        "no statistics"
        not in tool(model, "--stats", stats, "--target", "micro", "--integer-only").stdout
    )


def test_files_that_were_made_for_an_unrolled_loop(tmp_path):
    """Release 0.2.0 unrolled every loop for Micro, and wrote stored/unrolled/ with:

    quantize_model calibrate model.tflite --calib samples.npz -o v2.stats
    quantize_model model.tflite --stats v2.stats --eval samples.npz --target micro --effort fast \\
        --auto-precision --min-sqnr 32 --save-recipe v2.recipe.json -o v2.tflite
    """
    folder, out = STORED / "unrolled", tmp_path / "out.tflite"
    flags = ["--stats", folder / "v2.stats", "--target", "micro"]
    by_turn, _ = convert("unrolled", out, *flags, "--recipe", folder / "v2.recipe.json")
    assert_alike("unrolled", by_turn, (folder / "v2.tflite").read_bytes())
    data = dict(np.load(folder / "samples.npz"))
    want = run_real((folder / "model.tflite").read_bytes(), data)["y"]
    for more in ([], ["--fuse-lstm"]):
        kept, report = convert("unrolled", out, *flags, *more)
        assert "WHILE" in op_names(kept) and decibels(want, run_real(kept, data, "micro")["y"]) > 25
        assert ("Run `calibrate` again" in json.dumps(report)) == bool(more)
