"""The written reports, read by real parsers and by headless Chromium."""

import csv
import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from builder import Builder, Spec
from judging import relay, saved
from oracle import tool

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HOSTILE = [
    "</script><script>window.hacked=1</script>",
    '<img src=x onerror="window.hacked=1"><!--<script>',
    "=cmd|' /C calc'!A0,\"quoted\";@sum",
    "{{data}} &amp; ]]> \u5c42",
    "\x1b[2J\x07\n\u202etxt.exe",
    b"\xff\xfe not UTF-8",
]
SHOWN = [*HOSTILE[:4], r"\x1b[2J\x07\x0a\u202etxt.exe", r"\xff\xfe not UTF-8"]

# Goes before the page's own script.
WATCH = """<script>
const problems = [];
addEventListener('error', (event) => problems.push(event.message));
addEventListener('securitypolicyviolation', (event) => problems.push(event.blockedURI));
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.textContent);
const header = (title) => all('#layers th').find((th) => th.textContent === title);
const column = (title) => all('#layers tbody tr:not([hidden])')
    .map((row) => row.cells[header(title).cellIndex].textContent);
const sortBy = (title) => (header(title).firstChild.click(), column(title));
</script>"""
DRIVE = """<script>addEventListener('load', () => {
  const value = (() => { %s })();
  const fetched = performance.getEntriesByType('resource').map((entry) => entry.name);
  document.body.textContent = 'RESULT' + JSON.stringify({value, problems: [...problems, ...fetched]});
});</script>"""


def browse(page, script):
    """Loads the page, runs the body of a JavaScript function in it, and returns its value."""
    assert CHROMIUM, "these tests need Chromium"
    text = page.read_text().replace("</head>", WATCH + DRIVE % script + "</head>", 1)
    driven = page.with_name("driven.html")
    driven.write_text(text)
    command = [CHROMIUM, "--headless", "--disable-gpu", "--disable-background-networking"]
    command += [f"--user-data-dir={page.parent / 'profile'}", "--window-size=1200,900"]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    done = subprocess.run(
        [*command, "--dump-dom", driven.as_uri()], capture_output=True, text=True, check=True
    )
    result = json.loads(html.unescape(re.search(r"<body>RESULT(.*)</body>", done.stdout)[1]))
    assert result["problems"] == []
    return result["value"]


def write_reports(folder, names, *flags, status=0):
    """Quantizes a chain of dense layers with these names, and writes every kind of report."""
    random = np.random.default_rng(0)
    builder = Builder()
    tensor = builder.input(Spec((1, 16)), "x")
    for name in names:
        rotation = np.linalg.qr(random.normal(size=(16, 16)))[0].astype(np.float32)
        operands = [tensor, rotation, np.zeros(16, np.float32)]
        tensor = builder.op("FULLY_CONNECTED", operands, Spec((1, 16), name=name))
    model = folder / "<i>&'model.tflite"
    model.write_bytes(builder.output(tensor).build())
    np.savez(folder / "data.npz", x=random.normal(size=(40, 1, 16)).astype(np.float32))
    files = {"report": "r.html", "json": "r.json", "junit": "r.xml", "layer-csv": "r.csv"}
    files["model-explorer"] = "nodes.json"
    outputs = [f"--{flag}={folder / name}" for flag, name in files.items()]
    arguments = ["--calib", folder / "data.npz", "--effort", "fast", model, *outputs, *flags]
    done = tool(*arguments, status=status)
    (folder / "terminal.txt").write_text(done.stdout + done.stderr)
    return folder


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    flags = ["--keep-float", "onerror", "--min-sqnr", "90", "--max-float-ops", "1"]
    return write_reports(folder, HOSTILE, *flags, status=1)


def test_page_shows_hostile_names_as_text(hostile):
    page = browse(
        hostile / "r.html",
        """return {names: column('Output'), hacked: 'hacked' in window, title: document.title,
                   injected: all('img, i').length, headline: texts('#headline')[0],
                   findings: texts('#findings li'), operators: texts('#operators td')};""",
    )
    assert set(SHOWN) <= set(page["names"])
    assert not page["hacked"] and page["injected"] == 0
    assert "<i>&'model" in page["title"]
    assert page["headline"].startswith("FAILED --min-sqnr")
    assert page["findings"][0].startswith("size")
    assert any("dB under the limit of 90 dB" in line for line in page["findings"])
    assert page["operators"][:3] == ["FULLY_CONNECTED", HOSTILE[1], "float"]
    assert "--keep-float" in page["operators"][3]


def test_other_reports_keep_hostile_names_plain(hostile):
    assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", (hostile / "terminal.txt").read_text())

    report = json.loads((hostile / "r.json").read_text("ascii"))
    assert (report["version"], report["passed"]) == (1, False)
    assert [op["name"] for op in report["operators"]] == [*HOSTILE[:5], "\ufffd\ufffd not UTF-8"]

    suite = ElementTree.parse(hostile / "r.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert SHOWN[-1] in suite.find("testcase/failure").get("message")

    with (hostile / "r.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert "'=cmd|' /C calc'!A0,\"quoted\";'@sum" in [row["tensor_name"] for row in rows]
    for row in rows:
        # One layer alone rounds its input, weights and output: an error of about one step.
        assert 0.1 < float(row["stddev"]) / float(row["scale"]) < 2

    nodes = json.loads((hostile / "nodes.json").read_text("ascii"))
    assert 30 < nodes["results"][HOSTILE[3]]["value"] < 50


def test_page_sorts_filters_and_plots_a_thousand_operators(tmp_path):
    write_reports(tmp_path, [f"dense_{i}" for i in range(1000)], "--no-rescue", "--min-sqnr", 0)
    page = browse(
        tmp_path / "r.html",
        """const found = {up: sortBy('Accumulated, dB'), down: sortBy('Accumulated, dB'),
                          names: sortBy('Output'), histograms: all('#histograms .band').length,
                          dots: all('#plot .alone')[0].getAttribute('d').split('M').length - 1,
                          height: document.body.scrollHeight, width: document.body.scrollWidth};
           const box = all('#plot')[0].getBoundingClientRect();
           all('#plot')[0].dispatchEvent(new PointerEvent('pointermove', {clientX: box.right}));
           found.pointed = texts('#selected span')[0];
           all('#filter')[0].value = 'DENSE_99';
           all('#filter')[0].dispatchEvent(new Event('input'));
           return {...found, filtered: column('Output')};""",
    )
    layers = json.loads((tmp_path / "r.json").read_text())["layers"]
    assert len(layers) == page["dots"] == 1001
    rising = sorted(layer["accumulated_db"] for layer in layers)
    assert [float(text) for text in page["up"]] == pytest.approx(rising, abs=0.051)
    assert page["down"] == page["up"][::-1]
    assert page["names"] == [f"dense_{i}" for i in range(1000)] + ["x"]
    assert page["filtered"] == ["dense_99"] + [f"dense_{i}" for i in range(990, 1000)]
    assert page["pointed"] == "dense_999"
    assert page["histograms"] == 8
    assert page["height"] < 2500 and page["width"] <= 1200
    assert (tmp_path / "r.html").stat().st_size < 1 << 20


def test_page_says_when_nothing_was_verified(tmp_path):
    builder = Builder()
    operands = [Spec((1, 64)), np.ones((64, 64), np.float32), None]
    model = builder.output(builder.op("FULLY_CONNECTED", operands, Spec((1, 64)))).build()
    (tmp_path / "m.tflite").write_bytes(model)
    tool("--mode", "float16", tmp_path / "m.tflite", "--report", tmp_path / "r.html")
    headline, hidden = browse(
        tmp_path / "r.html", "return [texts('#headline')[0], all('#layers-section')[0].hidden];"
    )
    assert headline.startswith("NOT VERIFIED") and hidden


def changed_samples(folder, reference, candidate, *flags):
    """For each sample shown: its name, and for both models the texts, boxes and pictures."""
    paths = [folder / "a.tflite", folder / "b.tflite"]
    for path, model in zip(paths, [reference, candidate], strict=True):
        path.write_bytes(model)
    tool("verify", *paths, "--report", folder / "r.html", *flags)
    assert "{option:" not in (folder / "r.html").read_text()
    script = """
    const corner = (canvas) => [...canvas.getContext('2d').getImageData(0, 0, 1, 1).data];
    return all('#changed figure').map((figure) => ({
      name: figure.querySelector('b').textContent,
      panels: [...figure.querySelectorAll('.answers > div')].map((panel) => ({
        text: panel.textContent,
        boxes: [...panel.querySelectorAll('.box')].map((box) => box.style.left),
        corners: [...panel.querySelectorAll('canvas')].map(corner)}))}));"""
    return browse(folder / "r.html", script)


def test_the_page_shows_the_samples_that_changed_most(tmp_path):
    image = ("image", (1, 32, 32, 3), "float32")
    red = np.zeros((9, 32, 32, 3), "f") + np.float32([1, 0, 0])

    def shown(table, change, *flags):
        models = [relay((1, *table.shape[1:]), np.float32(c), image) for c in (0, change)]
        data = saved(tmp_path / "d", image=red, table=np.float32(table))
        samples = changed_samples(tmp_path, *models, "--data", data, *flags)
        assert len(samples) == 6 and samples[0]["name"].endswith("d.npz[7]")
        return samples[0]["panels"]

    scores = np.tile([9.0, 1], (9, 1))
    scores[7] = [51, 50]
    before, after = shown(scores, [0, 2], "--metric", "top1")
    assert before["corners"] == [[255, 0, 0, 255]]
    assert "class 0: 51class 1: 50" in before["text"] and "class 1: 52class 0" in after["text"]

    before, after = shown(np.tile(scores[:, None, None], (1, 4, 4, 1)), [0, 2], "--metric", "miou")
    assert before["corners"][1][3] == 0 < after["corners"][1][3]

    # A detector is recognized without --metric.
    boxes = np.tile([4.0, 4, 30, 30, 0.9, 1], (9, 1, 1))
    boxes[7] = [8, 8, 12, 12, 0.9, 1]
    before, after = shown(boxes, [2, 0, 2, 0, 0, 0])
    assert (before["boxes"], after["boxes"]) == (["25%"], ["31.25%"])
