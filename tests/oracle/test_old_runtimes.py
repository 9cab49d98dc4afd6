"""A result runs, and is right, in the oldest release that its summary names."""

import json

import numpy as np
import pytest

from builder import Spec, parse
from net import Net, convert, decibels, integers
from operator_catalog import LAYERS, OTHERS, model_of
from releases import OTHER_RELEASES, order, run_in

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


def made(folder, net, *flags):
    """Returns the release that the summary names, and a test of the result in some release."""
    report, data = folder / "report.json", net.data(1, 1)
    result = convert(
        net, "--effort", "fast", "--no-rescue", "--json", report, *flags, calib=2, status=None
    )
    want = result.run(data, "optimized")["y"]

    def holds(release, backend):
        got = run_in(release, result.model, data, backend)
        return isinstance(got, dict) and (
            np.array_equal(got["y"], want) or decibels(want, got["y"]) > 20
        )

    return json.loads(report.read_text())["target"]["oldest_runtime"], holds


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    folder, steps = (
        tmp_path_factory.mktemp("catalog"),
        LAYERS | OTHERS | {"EMBEDDING_LOOKUP": lookup},
    )
    return {
        form: made(folder, model_of(steps[form[0]]), "--no-graph-rewrites", *form[1].split())
        for form in FORMS
    }


@pytest.mark.parametrize("release", OTHER_RELEASES)
def test_every_form_runs_from_the_release_that_is_named(release, catalog):
    claimed = {
        form: holds for form, (oldest, holds) in catalog.items() if order(oldest) <= order(release)
    }
    assert len(claimed) > len(catalog) / 2
    failed = [
        (*form, backend)
        for form, holds in claimed.items()
        for backend in ("optimized", "xnnpack")
        if not holds(release, backend)
    ]
    assert not failed, "; ".join(" ".join(form) for form in failed)


def mixed_model():
    n = Net()
    h = n.named(n.dense(n.dense(n.feed("x", (2, 4, 64)), 64, act=1), 64), "middle")
    return n.out(y=n.dense(n.map("LOG", n.zip("ADD", n.map("SQRT", n.map("ABS", h)), 1.0)), 32))


@pytest.mark.parametrize("release", OTHER_RELEASES)
def test_a_result_can_be_restricted_to_a_release(release, tmp_path):
    modes = ["", "--mode int16x8", "--mode dynamic", "--weight-bits 4", "--int16 ^middle$"]
    for mode in modes:
        oldest, holds = made(tmp_path, mixed_model(), "--runtime", release, *mode.split())
        assert order(oldest) <= order(release)
        assert holds(release, "optimized") and holds(release, "xnnpack"), mode


def test_the_oldest_release_is_printed_and_stored():
    result = convert(model_of(LAYERS["FULLY_CONNECTED"]))
    model = parse(result.model)
    (entry,) = [item for item in model.metadata if item.name == b"min_runtime_version"]
    assert model.buffers[entry.buffer].data.tobytes() == b"2.10.0".ljust(16, b"\0")
    assert "It runs on tflite-2.10 and later" in result.text


def test_what_stands_in_the_way_of_a_release_is_named():
    whole = "--no-graph-rewrites"
    assert (
        "GELU 'y' needs tflite-2.8"
        in convert(model_of(OTHERS["GELU"]), "--runtime", "tflite-2.7", whole, status=3).text
    )
    text = convert(
        model_of(OTHERS["SQRT"]), "--runtime", "litert-1.4", "--integer-only", whole, status=3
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
