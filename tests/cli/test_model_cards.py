"""What a model says of its classes and its boxes is believed."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from builder import Spec, described, metadata
from judging import relay, saved, verify
from net import Net

pytestmark = pytest.mark.usefixtures("here")

ANIMALS = ["ant", "sea lion", "dog, hound", "cat"]


def classifier(names=ANIMALS):
    files = {"names.txt": "\r\n".join(names) + "\r\n"}
    return described(relay((1, len(names))), metadata(class_file="names.txt"), files)


def class_folders(classes, count=4):
    for folder, label in classes.items():
        Path("d", folder).mkdir(parents=True)
        np.save(f"d/{folder}/{label}.npy", np.eye(count, dtype="f")[label])
    return ["--data", "d"]


@pytest.mark.parametrize(
    "folders",
    [
        {"ant": 0, "Sea_Lion": 1, "dog": 2, "cat": 3},
        {"cat": 3, "hound": 2},
        {"3": 3, "1": 1},
    ],
    ids=["all", "some", "numbers"],
)
def test_class_folders_take_their_numbers_from_the_model(folders):
    got = verify(classifier(), classifier(), *class_folders(folders), "--max-drop", 1)
    assert got["reference"] == 100 and "list of classes (" not in got["summary"]


def test_an_empty_line_and_a_background_are_classes():
    model = classifier(["background", "", "dog", "cat"])
    flags = [*class_folders({"cat": 3, "dog": 2}), "--labels", "d"]
    assert verify(model, model, *flags)["reference"] == 100
    assert "leave out --label-offset" in verify(model, model, *flags, "--label-offset", 2, status=2)


def test_an_offset_that_agrees_with_the_model_is_not_added_twice():
    model = classifier(["background", "cat", "dog"])
    flags = [*class_folders({"cat": 1, "dog": 2}, 3), "--label-offset", 1]
    assert verify(model, model, *flags)["reference"] == 100


def test_folders_that_the_model_does_not_know_are_named():
    model, flags = classifier(), [*class_folders({"cat": 3, "wolf": 2}), "--labels"]
    assert "no single row for the folder 'wolf'" in verify(model, model, *flags, "d", status=3)
    Path("own.txt").write_text("ant\nseal\nwolf\ncat\n")
    assert verify(model, model, *flags, "own.txt")["reference"] == 100


def test_labels_may_be_the_models_names():
    Path("labels.csv").write_text("label\nCat\nant\nsea lion\n")
    data = saved("d", table=np.eye(4, dtype="f")[[3, 0, 1]])
    got = verify(classifier(), classifier(), "--data", data, "--labels", "labels.csv")
    assert got["reference"] == 100


def test_a_classifier_of_ultralytics_names_its_classes():
    settings = {"task": "classify", "names": dict(enumerate(ANIMALS))}
    model = described(relay((1, 4)), files={"metadata.json": json.dumps(settings)})
    flags = [*class_folders({"cat": 3, "ant": 0}), "--labels", "d"]
    assert verify(model, model, *flags)["reference"] == 100


CELLS = 21
# Centre, size, score and class.
OBJECTS = np.float32([[0.3, 0.3, 0.4, 0.2, 0.9, 1], [0.7, 0.7, 0.2, 0.4, 0.8, 0]])
NAMES = {0: "person", 1: "dog's toy"}
MAP = ["--data", "images", "--metric", "map"]
LABELLED = [*MAP, "--labels", "labels"]
UNIT = ["--preset", "unit"]


@pytest.fixture
def scene():
    Path("images").mkdir()
    Path("labels").mkdir()
    Image.new("RGB", (32, 32)).save("images/0.png")
    write_labels()


def write_labels(after=""):
    lines = [f"{int(c)} {x} {y} {w} {h} {after}\n" for x, y, w, h, _, c in OBJECTS]
    Path("labels/0.txt").write_text("".join(lines))


def detector(table, settings=None, file="metadata.json"):
    net = Net()
    level = net.reduce("MEAN", net.feed("image", (1, 32, 32, 3)), [1, 2, 3], False)
    net.out(y=net.zip("ADD", net.floats(table[None]), level))
    if settings and settings.get("task") == "segment":
        net.out(masks=net.op("FILL", [[1, 8, 8, 32], 0.0], Spec((1, 8, 8, 32))))
    text = json.dumps(settings) if file.endswith(".json") else str(settings)
    return described(net.build(), files=settings and {file: text})


def with_extras(table, count):
    return np.c_[table, np.random.default_rng(0).uniform(0.2, 0.9, (len(table), count))]


def class_rows(rows=CELLS, extras=0):
    table = np.zeros((rows, 6))
    table[:, :4] = 0.1
    table[:2] = np.c_[OBJECTS[:, :4], np.eye(2)[OBJECTS[:, 5].astype(int)] * OBJECTS[:, 4:5]]
    return with_extras(table, extras)


def finished_rows(corners=True, extras=0):
    table = np.zeros((300, 6))
    table[:2] = OBJECTS
    if corners:
        table[:, :4] = np.c_[table[:, :2] - table[:, 2:4] / 2, table[:, :2] + table[:, 2:4] / 2]
    return with_extras(table, extras)


POSE = {"task": "pose", "kpt_shape": [5, 2]}
EXPORTS = {
    "detect": (class_rows().T, {"task": "detect"}),
    "transposed": (class_rows(), {"task": "detect"}),
    "pose": (class_rows(extras=10).T, POSE),
    "segment": (class_rows(extras=32).T, {"task": "segment"}),
    "end to end": (finished_rows(), {"task": "detect", "end2end": True}),
    "end-to-end pose": (finished_rows(extras=10), POSE | {"end2end": True}),
    "suppressing segment": (finished_rows(extras=32), {"task": "segment", "args": {"nms": True}}),
    "rt-detr": (finished_rows(corners=False), {"task": "detect", "head": "RTDETRDecoder"}),
    "early rt-detr": (class_rows(300), {"task": "detect", "description": "rt-detr-l model"}),
    "yolov5": (np.insert(class_rows(50), 4, 1, axis=1), {"stride": 32}),
}


@pytest.mark.parametrize("file", ["metadata.json", "temp_meta.txt"])
@pytest.mark.parametrize("kind", EXPORTS)
def test_each_export_is_decoded_and_loses_its_map_with_its_scores(scene, kind, file):
    table, settings = EXPORTS[kind]
    settings = settings | {"names": NAMES, "imgsz": (32, 32), "half": None}
    if "kpt_shape" in settings:
        write_labels("0.5 " * 10)
    blind = table.copy()
    (blind.T if table.shape[1] == CELLS else blind)[:, 4:6] = 0
    models = [detector(rows, settings, file) for rows in (table, blind)]
    got = verify(*models, *LABELLED, "--max-drop", 1, status=1)
    assert (got["reference"], got["candidate"]) == (100, 0)
    assert "(pixel - 0) / 255" in got["summary"]
    assert ("scores only its boxes" in got["summary"]) == ("kpt_shape" in settings)


@pytest.mark.parametrize(
    ("table", "settings", "words"),
    [
        (class_rows(extras=1).T, {"task": "obb"}, "oriented boxes"),
        (class_rows().T, {"task": "classify"}, "has the task 'classify'"),
        (class_rows(extras=3).T, {"task": "detect"}, "does not fit the model's metadata"),
    ],
)
def test_what_cannot_be_scored_is_refused_by_name(scene, table, settings, words):
    model = detector(table, settings | {"names": NAMES})
    assert words in verify(model, model, *MAP, status=2)


@pytest.mark.parametrize(
    ("table", "flags"),
    [
        (class_rows(extras=51).T, ["--keypoint-values", 51]),
        (finished_rows(corners=False), ["--decode", "rtdetr"]),
    ],
    ids=["keypoints", "centres"],
)
def test_without_metadata_the_values_show_a_misreading(scene, table, flags):
    model = detector(table)
    assert flags[0] in verify(model, model, *MAP, *UNIT, status=2)
    assert verify(model, model, *LABELLED, *UNIT, *flags)["reference"] == 100


def test_suppression_follows_the_exporter_unless_it_is_set(scene):
    """A second box overlaps the first by 0.65, and shows an object of its own."""
    table = class_rows()
    table[1] = [0.385, 0.3, 0.4, 0.2, 0, 0.8]
    Path("labels/0.txt").write_text("1 0.3 0.3 0.4 0.2\n1 0.385 0.3 0.4 0.2\n")

    def finds_both(settings, *flags):
        model = detector(table.T, settings)
        return verify(model, model, *LABELLED, *UNIT, *flags)["reference"] == 100

    export = {"task": "detect", "names": NAMES}
    assert finds_both(export) and finds_both(None, "--nms-iou", 0.7)
    assert not finds_both(None) and not finds_both(export, "--nms-iou", 0.6)
    assert not finds_both(export, "--max-detections", 1)
    assert not finds_both(export, "--min-score", 0.85)
    model = detector(finished_rows())
    assert "no effect" in verify(model, model, *MAP, *UNIT, "--nms-iou", 0.5, status=2)
    assert "from 0 to 1" in verify(model, model, *MAP, *UNIT, "--min-score", 25, status=2)


def test_categories_are_matched_with_the_models_classes_by_name(scene):
    Path("labels/classes.txt").write_text("Dog's_toy\nperson\n")
    Path("labels/0.txt").write_text("0 0.3 0.3 0.4 0.2\n1 0.7 0.7 0.2 0.4\n")
    model = detector(class_rows().T, {"task": "detect", "names": NAMES})
    assert verify(model, model, *LABELLED)["reference"] == 100


def test_another_exporters_file_says_nothing_and_a_damaged_one_is_named(scene):
    plain = detector(class_rows().T)
    other = described(plain, files={"metadata.json": '{"task": 3, "version": "0"}'})
    assert "how the pixels" in verify(other, other, *MAP, status=2)
    damaged = described(plain, files={"metadata.json": '{"task": "pose", "na'})
    assert "metadata.json: it is damaged" in verify(damaged, damaged, *MAP, *UNIT, status=3)
