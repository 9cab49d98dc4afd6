"""mAP against pycocotools, its two forms of labels, and the ways to decode a detector."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from flatbuffers import flexbuffers
from PIL import Image, ImageOps
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from builder import Spec
from example import ROOT, TOOL, run
from judging import relay, saved, verify
from net import Net
from oracle import run_real

SIDE, CELLS = 64, 8 * 8 + 4 * 4 + 2 * 2
IMAGE = ("image", (1, SIDE, SIDE, 3), "float32")
MAP = ["--metric", "map"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_coco(objects, sizes, categories):
    """`objects` has, for each image, rows of x, y, width, height, category and whether a crowd."""
    rows = [(i, row) for i, image in enumerate(objects) for row in image]
    content = {
        "info": {},
        "images": [
            {"id": i, "file_name": f"{i}.png", "width": w, "height": h}
            for i, (w, h) in enumerate(sizes)
        ],
        "annotations": [
            {"id": n + 1, "image_id": i, "bbox": list(map(float, row[:4])), "area": 1}
            | {"category_id": int(row[4]), "iscrowd": int(row[5]), "segmentation": [[1, 2]]}
            for n, (i, row) in enumerate(rows)
        ],
        "categories": [{"id": c, "name": f"thing {c}"} for c in categories],
    }
    Path("coco.json").write_text(json.dumps(content))
    return "coco.json"


def pycocotools_map(tables, categories):
    """Of rows with two corners in pixels, a score and a class."""
    truth = COCO("coco.json")
    found = [
        {"image_id": i, "category_id": categories[int(c)], "score": s}
        | {"bbox": [left, top, right - left, bottom - top]}
        for i, table in enumerate(tables)
        for left, top, right, bottom, s, c in table.tolist()
    ]
    evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return 100 * evaluation.stats[:2]


def random_scene(random, classes, rows):
    count = random.integers(1, 9)
    corner, size = random.uniform(0, 40, (count, 2)), random.uniform(6, 24, (count, 2))
    crowd = random.random(count) < 0.25
    labels = random.integers(0, classes - 1, count)
    near = random.integers(0, count, rows)
    table = np.c_[corner[near], (corner + size)[near]] + random.normal(0, 1, (rows, 4))
    # Boxes well inside a crowd have a low IoU with it, and are ignored all the same.
    table[:, 2:] -= (crowd[near] * random.uniform(0, 0.6, rows))[:, None] * size[near]
    guessed = np.where(random.random(rows) < 0.8, labels[near], random.integers(0, classes, rows))
    scores = random.integers(1, 30, rows) / 30  # with many ties
    return np.c_[corner, size, labels, crowd], np.c_[table, scores, guessed]


@pytest.mark.parametrize("seed", range(4))
def test_map_equals_pycocotools_on_random_boxes_with_crowds(seed):
    random, categories, count, rows = np.random.default_rng(seed), [1, 2, 5, 9], 25, 12
    objects, tables = zip(*(random_scene(random, 4, rows) for _ in range(count)), strict=True)
    for image in objects:
        image[:, 4] = np.take(categories, image[:, 4].astype(int))
    tables = np.float32(tables)
    change = np.float32(random.normal(0, 0.8, (rows, 6)) * [1, 1, 1, 1, 0, 0])
    data = saved("d", image=np.zeros((count, SIDE, SIDE, 3), "f"), table=tables)
    models = [relay((1, rows, 6), c, IMAGE) for c in (0.0, change)]
    labels = write_coco(objects, [(SIDE, SIDE)] * count, categories)
    got = verify(*models, "--data", data, "--labels", labels, *MAP)
    for model, want in [("reference", tables), ("candidate", tables + change)]:
        both = [got[model], got["map50"][model]]
        np.testing.assert_allclose(both, pycocotools_map(want, categories), atol=1e-4)
    assert got["name"] == "map" and 5 < got["reference"] < 90
    assert got["drop_low"] < got["drop"] < got["drop_high"]
    assert "against the labels from coco.json" in got["summary"]


def constant_detector(table):
    net = Net()
    nothing = net.zip("MUL", net.reduce("MEAN", net.feed(*IMAGE[:2]), [1, 2, 3], False), 0.0)
    return net.out(y=net.zip("ADD", net.floats(table[None]), nothing)).build()


def v5_table(centre, size):
    table = np.zeros((3 * CELLS, 5 + 3), "f")
    table[:, :4] = 0.5
    table[7] = [*centre, *size, 0.9, 0, 0, 0.8]
    # A weaker copy, which suppression has to remove, and a box of another class, which stays.
    table[8] = [*centre, *size, 0.9, 0.1, 0, 0.7]
    return table


@pytest.mark.parametrize("size", [(200, 120), (90, 170)])
@pytest.mark.parametrize("how", ["stretch", "crop", "letterbox"])
def test_boxes_are_mapped_back_through_the_resizing(how, size):
    """Pillow moves a painted rectangle, and the model answers with where it went."""
    width, height = size
    x, y, w, h = 0.3 * width, 0.3 * height, 0.4 * width, 0.4 * height
    Path("images").mkdir()
    picture = Image.new("L", size)
    picture.paste(255, tuple(map(round, (x, y, x + w, y + h))))
    picture.save("images/0.png")
    resize = {"stretch": Image.Image.resize, "crop": ImageOps.fit, "letterbox": ImageOps.pad}[how]
    moved = np.asarray(resize(picture, (SIDE, SIDE), Image.BILINEAR)) / 255
    spans = [moved.max(0), moved.max(1)]
    centre = [np.average(np.arange(SIDE) + 0.5, weights=s) / SIDE for s in spans]
    model = constant_detector(v5_table(centre, [s.sum() / SIDE for s in spans]))
    Path("labels").mkdir()
    Path("labels/0.TXT").write_text("\ufeff2 0.5 0.5 0.4 0.4\r\n\r\n")
    Path("outlines").mkdir()
    Path("outlines/0.txt").write_text("2 0.3 0.3 0.7 0.4 0.5 0.7")
    write_coco([[(2 * x, 2 * y, 2 * w, 2 * h, 7, 0)]], [(2 * width, 2 * height)], [3, 5, 7])
    flags = ["--data", "images", "--preset", "unit", *MAP]
    for labels in ["labels", "outlines", "coco.json"]:
        assert verify(model, model, *flags, "--labels", labels, "--resize", how)["reference"] == 100
    other = "crop" if how == "stretch" else "stretch"
    assert verify(model, model, *flags, "--labels", "labels", "--resize", other)["reference"] < 50


def test_every_yolo_layout_is_told_by_its_shape():
    v5 = v5_table((0.5, 0.25), (0.25, 0.125))
    v8 = np.c_[v5[:, :4], v5[:, 5:]][:CELLS]
    finished = np.zeros((300, 6), "f")
    finished[0] = [24, 12, 40, 20, 0.7, 2]
    data = saved("d", image=np.zeros((1, SIDE, SIDE, 3), "f"))
    flags = ["--data", data, *MAP, "--labels"]
    flags.append(write_coco([[(24, 12, 16, 8, 2, 0)]], [(SIDE, SIDE)], range(3)))
    in_pixels = v8 * np.float32([SIDE] * 4 + [1] * 3)
    for table, name in [(v5, "v5"), (v8.T, "v8"), (in_pixels.T, "v8"), (finished, "v8")]:
        model = constant_detector(table)
        got = verify(model, model, *flags)
        assert got["reference"] == 100 and f"decoded as yolo{name}" in got["summary"]
    turned = constant_detector(v8)
    assert "--decode yolov5 if" in verify(turned, turned, *flags, status=2)
    assert verify(turned, turned, *flags, "--decode", "yolov8")["reference"] == 100
    assert "do not fit this --decode" in verify(turned, turned, *flags, "--decode", "ssd", status=2)


def test_overlapping_boxes_are_suppressed_within_their_class():
    table = v5_table((0.5, 0.25), (0.25, 0.125))
    table[9] = [0.5, 0.75, 0.25, 0.125, 0.5, 0, 0, 0.5]
    objects = [[(24, 12, 16, 8, 2, 0), (24, 44, 16, 8, 2, 0), (24, 12, 16, 8, 0, 0)]]
    data = saved("d", image=np.zeros((1, SIDE, SIDE, 3), "f"))
    model, labels = constant_detector(table), write_coco(objects, [(SIDE, SIDE)], range(3))
    assert verify(model, model, "--data", data, "--labels", labels, *MAP)["reference"] == 100


def test_ssd_outputs_are_found_in_any_order():
    random, net = np.random.default_rng(0), Net()
    options = {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": 3}
    options |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.5}
    options |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    pooled = net.flat(net.pool("AVERAGE_POOL_2D", net.feed(*IMAGE[:2]), 16, 16))
    codes = net.reshape(net.dense(pooled, 80, gain=16), 1, 20, 4)
    odds = net.reshape(net.map("LOGISTIC", net.dense(pooled, 80, gain=16)), 1, 20, 4)
    anchors = net.floats(random.uniform([0.3, 0.3, 0.1, 0.3], [0.7, 0.7, 0.2, 0.5], (20, 4)))
    boxes, classes, scores, count = net.op(
        "TFLite_Detection_PostProcess",
        [codes, odds, anchors],
        [Spec((1, 10, 4)), Spec((1, 10)), Spec((1, 10)), Spec((1,))],
        custom_options=bytes(flexbuffers.Dumps(options)),
    )
    model = net.out(a=scores, b=boxes, c=count, d=classes).build()
    images = net.data(12, 0)
    real = run_real(model, images, "optimized")
    corners = real["b"][:, 0][..., [1, 0, 3, 2]] * SIDE
    tables = np.dstack([corners, real["a"][:, 0], real["d"][:, 0]])
    near = tables[:, ::3].copy()
    near[..., :4] += random.normal(0, 0.5, near[..., :4].shape)
    objects = [np.c_[t[:, :2], t[:, 2:4] - t[:, :2], t[:, 5] + 1, 0 * t[:, 5]] for t in near]
    # Ids from 1 with a gap, as COCO's are for SSD models.
    objects = [image[image[:, 4] != 2] for image in objects]
    labels = write_coco(objects, [(SIDE, SIDE)] * 12, [1, 3])
    got = verify(model, model, "--data", saved("d", **images), "--labels", labels, *MAP)
    assert got["reference"] == pytest.approx(pycocotools_map(tables, [1, 2, 3])[0], abs=1e-3)
    assert got["reference"] > 10


def test_without_labels_the_reference_is_the_truth():
    good, moved = (constant_detector(v5_table((x, 0.5), (0.4, 0.4))) for x in (0.5, 0.56))
    flags = ["--data", saved("d", image=np.zeros((2, SIDE, SIDE, 3), "f")), *MAP]
    # Their IoU is 0.34 / 0.46, which passes five of the ten thresholds.
    got = verify(good, moved, *flags, "--max-drop", 49, status=1)
    assert (got["reference"], got["candidate"], got["labelled"]) == (100, 50, False)
    assert "the reference's detections" in got["summary"]
    blind = constant_detector(np.zeros((3 * CELLS, 8), "f"))
    assert "no mAP without objects" in verify(blind, blind, *flags, status=3)


@pytest.fixture
def one_image():
    Path("images").mkdir()
    Path("labels").mkdir()
    Image.new("RGB", (80, 40)).save("images/0.png")
    model = constant_detector(v5_table((0.5, 0.5), (0.4, 0.4)))
    return lambda *flags, **more: verify(
        model, model, "--data", "images", "--preset", "unit", *flags, **more
    )


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("0.txt", "1 40 20 10 10", "0.txt: line 1: its coordinates are not fractions"),
        ("0.txt", "\n1 .5 .5 .1", "line 2: it has 4 numbers"),
        ("0.txt", "cat .5 .5 .1 .1", "'cat' is not a number"),
        ("0.txt", "3 .5 .5 .1 .1", "classes 0 to 2; check --label-offset"),
        ("1.txt", "1 .5 .5 .1 .1", "is named after a sample"),
    ],
)
def test_bad_yolo_labels_are_named(one_image, name, text, words):
    Path("labels", name).write_text(text)
    assert words in one_image(*MAP, "--labels", "labels", status=3)


def test_images_without_objects_count_and_misnamed_label_files_are_named(one_image):
    flags = [*MAP, "--labels", "labels"]
    Path("labels/0.txt").write_text("2 .5 .5 .4 .4")
    Path("labels/val.txt").write_text("images/0.png")
    # It comes first, so its false box outranks the true one, which has the same score.
    Image.new("RGB", (80, 40)).save("images/-.png")
    for content in None, b"", b"\xef\xbb\xbf\r\n":
        if content is not None:
            Path("labels/-.txt").write_bytes(content)
        got = one_image(*flags)
        assert got["reference"] == 50 and "named after" not in got["summary"]
    Path("labels/-_png.rf.5c01.txt").write_text("2 .5 .5 .4 .4")
    got = one_image(*flags)
    assert got["reference"] == 50 and "label file '-_png.rf.5c01.txt'" in got["summary"]
    Path("labels/-.txt").unlink()
    got = one_image(*flags)
    assert got["reference"] == 100 and "do not count: '-.png'" in got["summary"]


@pytest.mark.parametrize(
    ("flag", "name", "words"),
    [
        ("--junit", "labels/0.txt", "overwrite a label file"),
        ("--dump-inputs", "link", "overwrite a label file"),
        ("--report", "labels/new.txt", "among the label files"),
    ],
)
def test_no_output_replaces_or_joins_the_label_files(one_image, flag, name, words):
    Path("labels/0.txt").write_text("2 .5 .5 .4 .4")
    os.symlink("labels/0.txt", "link")
    assert words in one_image(*MAP, "--labels", "labels", flag, name, status=3)
    assert [path.read_text() for path in Path("labels").iterdir()] == ["2 .5 .5 .4 .4"]


def test_bad_coco_labels_are_named(one_image):
    flags = [*MAP, "--labels", write_coco([[(1, 1, 5, 5, 0, 0)]], [(80, 40)], range(3))]
    good = Path("coco.json").read_text()
    for old, new, words in [
        ('"bbox"', '"box"', "'bbox' not found in entry 0 of its annotations"),
        ("0.png", "1.png", "none of its images has the file_name of images/0.png"),
        ('"width": 80', '"width": 20', "a size of 20 x 40"),
        ('"image_id": 0', '"image_id": 4', "not among its images"),
        (good, good[:-9], "not a COCO file"),
        (good, "[]", "not a COCO file"),
        ('"id": 0', '"id": ' + "[" * 10**5 + "]" * 10**5, "is no number or text"),
    ]:
        Path("coco.json").write_text(good.replace(old, new))
        assert words in one_image(*flags, status=3)


def test_labels_of_another_kind_name_their_metric(one_image):
    Path("labels/0.txt").write_text("1 .5 .5 .1 .1")
    write_coco([[(1, 1, 5, 5, 0, 0)]], [(80, 40)], range(3))
    Path("classes.csv").write_text("1\n")
    for labels, metric, right in [
        ("coco.json", [], "map"),
        ("labels", [], "map"),
        ("coco.json", ["--metric", "miou"], "map"),
        ("images", MAP, "miou"),
        ("classes.csv", MAP, "top1"),
    ]:
        assert f"which --metric {right} takes" in one_image("--labels", labels, *metric, status=2)


def test_the_letterbox_has_the_fill_that_is_asked_for(one_image):
    one_image("--resize", "letterbox", "--letterbox-fill", 114, "--dump-inputs", "fed.npz", *MAP)
    want = ImageOps.pad(Image.open("images/0.png"), (SIDE, SIDE), color=(114,) * 3)
    np.testing.assert_allclose(np.load("fed.npz")["image"].squeeze() * 255, want, atol=1e-3)
    assert "needs --resize letterbox" in one_image("--letterbox-fill", 114, status=2)
    assert "needs --metric map" in one_image("--decode", "ssd", status=2)


def test_the_ci_recipe_for_a_detector_runs():
    net = Net()
    hidden = net.pool("AVERAGE_POOL_2D", net.feed(*IMAGE[:2]), 32, 32)
    offsets = net.reshape(net.dense(net.flat(hidden), 8, gain=0.001), 1, 1, 8)
    table = net.floats(v5_table((0.5, 0.5), (0.4, 0.2))[None])
    Path("detector.tflite").write_bytes(net.out(y=net.zip("ADD", table, offsets)).build())
    for folder in ["images/train", "images/val", "labels/val"]:
        Path(folder).mkdir(parents=True)
    for i in range(4):
        for split in ["train", "val"]:
            Image.new("RGB", (80, 40), (60 * i, 0, 90)).save(f"images/{split}/{i}.jpg")
        Path(f"labels/val/{i}.txt").write_text("2 0.5 0.5 0.4 0.4")
    (recipe,) = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    run("bash", "-euc", recipe, env=os.environ | {"PATH": f"{TOOL.parent}:{os.environ['PATH']}"})
    assert json.loads(Path("out/report.json").read_text())["comparison"]["metric"]["candidate"] > 90
