"""What the summary says of XNNPACK and of speed, against the real delegate."""

import json
import subprocess

import pytest

import xnnpack_probes
from net import convert
from operator_catalog import LAYERS, OTHERS, model_of, side_by_side
from oracle import ROOT, TOOL, delegate_leaves

PLAIN = ["--effort", "fast", "--no-rescue", "--no-graph-rewrites"]


def converted(net, tmp_path, *flags):
    result = convert(net, *flags, "--json", tmp_path / "r.json", calib=4, status=None)
    return result, json.loads((tmp_path / "r.json").read_text())


def assert_table_and_reader_agree(name, table, is_taken, tmp_path):
    verdicts = {}

    def probe(net):
        (file := tmp_path / f"{len(verdicts)}.tflite").write_bytes(net.build())
        verdicts[file] = is_taken(net)
        return verdicts[file]

    assert (
        list(table(probe))
        == (ROOT / f"converter/targets/{name}_table.inc").read_text().splitlines()
    )
    lines = subprocess.check_output([TOOL.with_name("table_obstacles"), name, *verdicts], text=True)
    expected = [not obstacle for obstacle in lines.splitlines()]
    assert [
        f for (f, taken), ours in zip(verdicts.items(), expected, strict=True) if taken != ours
    ] == []


def test_the_table_and_its_reader_agree_with_the_delegate_on_every_probe(tmp_path):
    assert_table_and_reader_agree(
        "xnnpack", xnnpack_probes.table, xnnpack_probes.is_taken, tmp_path
    )


@pytest.mark.parametrize(
    ("group", "flags"),
    [
        *(("others", flags) for flags in ["", "--mode int16x8", "--keep-float *"]),
        *(
            ("layers", flags)
            for flags in [
                "",
                "--mode int16x8",
                "--mode dynamic",
                "--mode weight-only",
                "--mode float16",
                "--weight-bits 4",
                "--mode dynamic --weight-bits 4",
                "--mode weight-only --weight-bits 4",
                "--mode dynamic --weight-bits 2",
            ]
        ),
    ],
)
def test_the_operators_that_xnnpack_leaves_out_are_the_named_ones(group, flags, tmp_path):
    net = side_by_side(LAYERS if group == "layers" else OTHERS)
    result, report = converted(net, tmp_path, *PLAIN, *flags.split())
    named = sorted(op["type"] for op in report["target"]["not_delegated"])
    assert named == delegate_leaves(result.model)


@pytest.mark.parametrize(
    ("step", "flags", "advice"),
    [
        (OTHERS["HARD_SWISH"], PLAIN, "add --keep-float HARD_SWISH"),
        (LAYERS["CONV_2D"], ["--mode", "int16x8"], "--mode dynamic"),
        (OTHERS["HARD_SWISH"], [], None),
        (LAYERS["CONV_2D"], [], None),
    ],
)
def test_a_slow_result_gets_a_warning_with_its_remedy(step, flags, advice, tmp_path):
    _, report = converted(model_of(step, 48), tmp_path, *flags)
    slow = [text for text in report["warnings"] if "times as long" in text]
    assert len(slow) == (advice is not None) and all(advice in text for text in slow)
