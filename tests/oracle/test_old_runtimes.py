"""A result runs, and is right, in the oldest release that its summary names.

TFLQ_OLD_RUNTIMES lists releases as NAME=PYTHON, with spaces between. scripts/test gives it one.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from builder import Spec, parse
from net import Net, convert, decibels, integers
from operator_catalog import LAYERS, OTHERS, model_of

RELEASES = dict(item.split("=") for item in os.environ.get("TFLQ_OLD_RUNTIMES", "").split())
FORMS = [
    *((name, flags) for name in OTHERS for flags in ["", "--mode int16x8"]),
    *(
        (name, f"{mode} {bits}")
        for name in LAYERS
        for mode in ["", "--mode int16x8", "--mode dynamic", "--mode weight-only"]
        for bits in ["", "--weight-bits 4"]
    ),
    ("FULLY_CONNECTED", "--mode dynamic --weight-bits 4 --block-size 32"),
    ("FULLY_CONNECTED", "--mode dynamic --per-tensor"),
    *(
        (name, f"--mode dynamic --weight-bits {form}")
        for name in ["FULLY_CONNECTED", "EMBEDDING_LOOKUP"]
        for form in ["2", "2 --block-size 32"]
    ),
    ("EMBEDDING_LOOKUP", "--mode dynamic --weight-bits 4 --block-size 32"),
]


def lookup(n, _):
    ids = n.feed("ids", (6,), integers(0, 40), "int32")
    return n.op("EMBEDDING_LOOKUP", [ids, n.weights(40, 64)], Spec((6, 64)))


def order(release):
    line, numbers = release.split("-")
    return line == "litert", *map(int, numbers.split("."))


def write(folder, index, net, *flags):
    """Returns whether the summary claims a release, and what today's runtime computes."""
    report, data = folder / "report.json", net.data(1, 1)
    result = convert(net, "--effort", "fast", "--no-rescue", "--json", report, *flags, calib=2)
    (folder / f"{index}.tflite").write_bytes(result.model)
    np.savez(folder / f"{index}.in.npz", **data)
    stated = json.loads(report.read_text())
    oldest, notes = stated["target"]["oldest_runtime"], " ".join(stated["notes"])

    def claims(release):
        return order(oldest) <= order(release) and f"XNNPACK in {release} fails" not in notes

    return claims, result.run(data, "optimized")["y"][0]


def failures(python, folder, wanted):
    subprocess.run(
        [python, Path(__file__).with_name("old_runtime.py"), folder],
        capture_output=True,
        check=True,
    )
    for index, want in wanted.items():
        for backend in ("optimized", "xnnpack"):
            file = folder / f"{index}.{backend}.npz"
            if not file.exists() or not (
                np.array_equal(got := np.load(file)["y"], want) or decibels(want, got) > 20
            ):
                yield index, backend
    for file in folder.glob("*.[ox]*.npz"):
        file.unlink()


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    folder, steps = (
        tmp_path_factory.mktemp("catalog"),
        LAYERS | OTHERS | {"EMBEDDING_LOOKUP": lookup},
    )
    made = [
        write(folder, i, model_of(steps[name]), "--no-graph-rewrites", *flags.split())
        for i, (name, flags) in enumerate(FORMS)
    ]
    return folder, made


@pytest.mark.parametrize("release", RELEASES)
def test_every_form_runs_from_the_release_that_is_named(release, catalog):
    folder, made = catalog
    wanted = {i: want for i, (claims, want) in enumerate(made) if claims(release)}
    assert len(wanted) > len(made) / 2
    failed = [(*FORMS[i], backend) for i, backend in failures(RELEASES[release], folder, wanted)]
    assert not failed, "; ".join(" ".join(form) for form in failed)


def mixed_model():
    n = Net()
    h = n.named(n.dense(n.dense(n.feed("x", (2, 4, 64)), 64, act=1), 64), "middle")
    return n.out(y=n.dense(n.map("LOG", n.zip("ADD", n.map("SQRT", n.map("ABS", h)), 1.0)), 32))


@pytest.mark.parametrize("release", RELEASES)
def test_a_result_can_be_restricted_to_a_release(release, tmp_path):
    modes = ["", "--mode int16x8", "--mode dynamic", "--weight-bits 4", "--int16 ^middle$"]
    made = [
        write(tmp_path, i, mixed_model(), "--runtime", release, *mode.split())
        for i, mode in enumerate(modes)
    ]
    assert all(claims(release) for claims, _ in made)
    assert (
        list(failures(RELEASES[release], tmp_path, {i: want for i, (_, want) in enumerate(made)}))
        == []
    )


def test_the_oldest_release_is_printed_and_stored():
    result = convert(model_of(LAYERS["FULLY_CONNECTED"]))
    model = parse(result.model)
    (entry,) = [item for item in model.metadata if item.name == b"min_runtime_version"]
    assert model.buffers[entry.buffer].data.tobytes() == b"2.10.0".ljust(16, b"\0")
    assert "It runs on tflite-2.10 and later" in result.text


def test_what_stands_in_the_way_of_a_release_is_named():
    assert (
        "GELU 'y' needs tflite-2.8"
        in convert(model_of(OTHERS["GELU"]), "--runtime", "tflite-2.7", status=3).text
    )
    text = convert(
        model_of(OTHERS["SQRT"]), "--runtime", "litert-1.4", "--integer-only", status=3
    ).text
    assert "its int8 form needs litert-2.0" in text
    assert (
        "tflite-2.14 or litert-1.4"
        in convert(model_of(OTHERS["ABS"]), "--runtime", "2.14", status=2).text
    )


def test_a_search_takes_no_form_that_needs_a_new_runtime(tmp_path):
    n = Net()
    n.out(y=n.map("L2_NORMALIZATION", n.dense(n.feed("x", (1, 256)), 256, bias=None)))
    data, report = n.data(48, 1), tmp_path / "r.json"
    data["x"][::2] /= 1000
    convert(n, "--json", report, calib={None: data})
    stated = json.loads(report.read_text())
    assert stated["operator_counts"]["dynamic"] == 1
    assert order(stated["target"]["oldest_runtime"]) <= order("tflite-2.14")
