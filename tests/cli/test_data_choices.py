"""Data is read where it has one reading. Otherwise the message names the candidates and the flag."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from example import EVAL, LABELS, MODEL, tool

pytestmark = pytest.mark.usefixtures("here")

CLASSES = [
    "T-shirt",
    "Trouser",
    "Pull over",
    "Robe d'été",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
]
IMAGES = np.float32(np.load(EVAL)["image"][:60])
TRUTH = np.loadtxt(LABELS, int)[:60]
GREY = (1, 28, 28, 1)


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def save_image(name, index=0):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(np.rint(IMAGES[index].squeeze() * 255))).save(name)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("timestamp,x,y,z", "1000,1,2,3"),
        ("Time (s),X Axis,Y Axis,Z Axis,label", "0.5,1,2,3,7"),
        ("x_acc,y_acc,z_acc,seconds_elapsed", "1,2,3,9"),
        ("a,b,c,y", "1,2,3,0"),
        (",date,a,b,c", "0,2024-01-05,1,2,3"),
        ("filename,a,b,c", "absent.wav,1,2,3"),
        ("", "1,2,3,walking"),
    ],
)
def test_columns_that_are_no_measurements_are_passed_over(run, fed, header, row):
    table = write("a.csv", f"{header}\n{row}\n{row}\n")
    assert fed(table, (1, 3)).reshape(2, 3).tolist() == [[1, 2, 3]] * 2
    said = run(table, (1, 3)).stdout
    assert "columns passed over: '" in said
    assert "warning" not in said


def test_other_columns_have_to_be_chosen(run, fed):
    table = write("a.csv", "subject,x,y,z\n9,1,2,3\n")
    assert "'subject', 'x', 'y', 'z' with --columns" in run(table, (1, 3), status=3).stderr
    for choice, want in [("x,y,z", [1, 2, 3]), ("Z, subject, 2", [3, 9, 1]), ("2-4", [1, 2, 3])]:
        assert fed(table, (1, 3), "--columns", choice).ravel().tolist() == want
    assert "'w' does not name" in run(table, (1, 3), "--columns", "x,y,w", status=2).stderr
    measured = write("b.csv", "room,target_heat,damp,draught\n1,2,3,4\n")
    assert "--columns" in run(measured, (1, 3), status=3).stderr
    np.save("a.npy", np.ones(3))
    assert "no effect" in run("a.npy", (1, 3), "--columns", "1-3", status=2).stderr


@pytest.mark.parametrize(
    ("header", "words"), [("timestamp,x,y", "'timestamp' is fed"), ("z,y,x", "the table's order")]
)
def test_doubtful_columns_get_a_warning_until_they_are_confirmed(run, header, words):
    table = write("a.csv", f"{header}\n1,2,3\n")
    assert words in run(table, (1, 3)).stdout
    assert "warning" not in run(table, (1, 3), "--columns", header).stdout


@pytest.mark.parametrize(
    "shape", [(1, 5, 3), (-1, 5, 3, 1), (1, -1, 3), (1, 15), (1, 3, 5), (1, 3, -1)]
)
def test_one_table_for_each_window(fed, shape):
    windows = np.arange(30).reshape(2, 5, 3) / 4
    for i, rows in enumerate(windows):
        lines = [f"{20 * t},{x},{y},{z}\n" for t, (x, y, z) in enumerate(rows)]
        write(f"d/{i}.csv", "timestamp,accX,accY,accZ\n" + "".join(lines))
    want = windows.transpose(0, 2, 1) if shape[1] == 3 else windows
    for data in "d", write("list.txt", "d/0.csv\nd/1.csv\n"):
        np.testing.assert_array_equal(fed(data, shape).ravel(), want.ravel())


def test_windows_as_text_files_or_beside_an_index(fed):
    for folder, suffix, other in ("d", "txt", "README.txt"), ("e", "csv", "index.csv"):
        write(f"{folder}/walk/0.{suffix}", "1 2\n3 4\n")
        write(f"{folder}/{other}", "no samples here")
        assert fed(folder, (1, 2, 2)).ravel().tolist() == [1, 2, 3, 4]


def test_a_recording_is_cut_into_windows(run, fed):
    table = write("a.csv", "".join(f"{i}.5,{-i}\n" for i in range(7)))
    assert fed(table, (1, 3, 2))[:, 0, 0, 0].tolist() == [0.5, 3.5]
    assert "last whole window" in run(table, (1, 3, 2)).stdout
    assert "takes a window of 8" in run(table, (1, 8, 2), status=3).stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "utf-8-sig", "cp1252"])
def test_text_in_the_encodings_of_spreadsheets(fed, encoding):
    table = write("a.csv", "durée\tcoût\r\n1\t2".encode(encoding))
    assert fed(table, (1, 2)).ravel().tolist() == [1, 2]


def accuracy(data, labels, *flags):
    done = tool("verify", MODEL, MODEL, "--data", data, "--labels", labels, *flags, "--json", "-")
    return json.loads(done.stdout)["comparison"]["top1"]["reference_percent"]


def refusal(data, labels, *flags):
    return tool("verify", MODEL, MODEL, "--data", data, "--labels", labels, *flags, status=3).stderr


@pytest.fixture(scope="module")
def right(tmp_path_factory):
    """The accuracy with the right labels."""
    folder = tmp_path_factory.mktemp("right")
    np.savez(folder / "a.npz", x=IMAGES, y=TRUTH)
    percent = accuracy(folder / "a.npz", folder / "a.npz")
    assert percent > 80
    return percent


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    """Class folders, with their names as macOS stores them."""
    folder = tmp_path_factory.mktemp("classes")
    for i, label in enumerate(TRUTH):
        save_image(folder / unicodedata.normalize("NFD", CLASSES[label]) / f"{i}, left.png", i)
    return folder


def lines(pattern, order=sorted):
    return "".join(pattern.format(n=name, i=CLASSES.index(name)) + "\n" for name in order(CLASSES))


CLASS_LISTS = {
    "map.csv": lines("{n},{i}"),
    "headed.csv": "name,index\n" + lines("{n},{i}"),
    "counts.csv": "class_id;name;images\n" + lines("{i};{n};60"),
    "colons.txt": lines("{n}:{i}"),
    "number first.txt": lines("{i} {n}"),
    "number last.txt": lines("{n} {i}"),
    "python.txt": "{" + lines("{i}: '{n}, a garment',").rstrip(",\n") + "}",
    "synsets.txt": lines("n0{i}44 {n}, a garment", list),
    "header.txt": "Class name\n" + lines("{n}", list),
    "title.txt": "My wardrobe\n" + lines("{n}", list).replace(" ", "_"),
    "one line.txt": ",".join(CLASSES),
    "list.json": json.dumps(CLASSES),
    "by name.json": json.dumps({name: i for i, name in enumerate(CLASSES)}),
    "keras.json": json.dumps({i: [f"n0{i}", name] for i, name in enumerate(CLASSES)}),
    "config.json": json.dumps({"layers": 3, "id2label": dict(enumerate(CLASSES))}),
    "objects.json": json.dumps([{"id": CLASSES.index(n), "name": n} for n in sorted(CLASSES)]),
}


@pytest.mark.parametrize("name", CLASS_LISTS)
def test_class_lists_and_maps(classes, right, name):
    assert accuracy(classes, write(name, CLASS_LISTS[name])) == right


def test_a_first_class_that_looks_like_a_header(right):
    names = [f"class_{letter}" for letter in "ajbichdgef"]
    for i, label in enumerate(TRUTH):
        save_image(f"d/{names[label]}/{i}.png", i)
    assert accuracy("d", write("c.txt", "\n".join(names))) == right
    assert (
        "'class_a = 0', 'class_b = 2'"
        in tool("verify", MODEL, MODEL, "--data", "d", "--labels", "c.txt", "--verbose").stdout
    )


def test_class_lists_with_several_readings_are_refused(classes, right):
    two = write("a.csv", "name,id,train_id\n" + lines("{n},1{i},{i}"))
    assert "'id', 'train_id'; name it with --label-column" in refusal(classes, two)
    assert accuracy(classes, two, "--label-column", "train_id") == right
    assert "'images'" in refusal(classes, write("b.csv", "name,images\n" + lines("{n},{i}")))
    assert "may be counts" in refusal(classes, write("e.csv", lines("{n},6")))
    longer = write("c.txt", "Hat\n" + lines("{n}", list) + "Scarf\n")
    assert "12 rows, and the model has 10 classes" in refusal(classes, longer)
    assert "class folder 'Bag'" in refusal(
        classes, write("d.txt", lines("{n}").replace("Bag", "Sack"))
    )


def test_label_tables_with_commas_in_names_and_with_several_columns(classes, right):
    rows = [(f"{CLASSES[label]}/{i}, left.png", label, i % 3) for i, label in enumerate(TRUTH)]
    assert accuracy(classes, write("a.csv", "".join(f"{f},{y}\n" for f, y, _ in rows))) == right
    assert accuracy(classes, write("b.csv", "".join(f"{y},{f}\n" for f, y, _ in rows))) == right
    assert accuracy(classes, write("a.json", json.dumps({f: int(y) for f, y, _ in rows}))) == right
    table = write("c.csv", "file,fold,kind\n" + "".join(f'"{f}",{k},{y}\n' for f, y, k in rows))
    assert "'fold', 'kind' with --label-column" in refusal(classes, table)
    assert accuracy(classes, table, "--label-column", "kind") == right
    table = write(
        "d.csv", "file,fold,kind\n" + "".join(f'"{f}",{k},{CLASSES[y]}\n' for f, y, k in rows)
    )
    assert "'fold', 'kind'; choose with --label-column" in refusal(classes, table)


def test_arrays_without_names_and_with_several(right):
    np.savez("a.npz", IMAGES, TRUTH)
    assert accuracy("a.npz", "a.npz") == right
    np.savez("b.npz", x_train=IMAGES[::-1], y_train=TRUTH[::-1], x_test=IMAGES, y_test=TRUTH)
    assert "'x_train', 'x_test' fit; choose with --array" in refusal("b.npz", "b.npz")
    assert "'y_train', 'y_test'; choose with --label-array" in refusal(
        "b.npz", "b.npz", "--array", "x_test"
    )
    flags = [
        "--array",
        "x_train",
        "--eval-array",
        "x_test",
        "--labels",
        "b.npz",
        "--label-array",
        "y_test",
    ]
    done = tool(MODEL, "--calib", "b.npz", "--eval", "b.npz", *flags, "-o", "out", "--json", "-")
    assert json.loads(done.stdout)["comparison"]["top1"]["reference_percent"] == right


def test_listed_names_with_commas_and_accents(fed):
    names = ["shoe, left.png", "a,b, c.png", "été.png"]
    for i, name in enumerate(names):
        save_image(unicodedata.normalize("NFD", name), i)
    got = fed(write("list.txt", "\n".join(names)), GREY, "--preset", "unit")
    np.testing.assert_allclose(got.ravel(), IMAGES[:3].ravel(), atol=1e-3)
    assert len(fed(write("list.csv", "été.png,landmarks.csv\n"), GREY, "--preset", "unit")) == 1


@pytest.mark.parametrize(
    ("image", "other", "count", "words"),
    [
        ("images/{}.png", "masks/{}.png", 2, "masks or labels, such as 'masks/'"),
        ("val/JPEGImages/{}.jpg", "val/SegmentationClass/{}.png", 2, "'val/SegmentationClass/'"),
        ("{}.jpg", "{}_mask.png", 2, "such as '0_mask.png'"),
        ("{}.jpg", "masks/{}.png", 2, "such as 'masks/'"),
        ("train/{}.jpg", "train_masks/{}.png", 2, "such as 'train_masks/'"),
        ("face/{}.jpg", "face_mask/{}.png", 4, "4 samples"),
        ("{}.jpg", "{}.png", 4, "occurs twice"),
        ("images/{}.png", "depth/{}.png", 4, "occurs twice"),
        ("no_mask/{}.png", "mask/{}.png", 4, "4 samples"),
    ],
)
def test_masks_are_not_samples_but_may_be_a_class(run, pixels, image, other, count, words):
    for i in range(2):
        save_image("d/" + image.format(i))
        save_image("d/" + other.format(i))
    assert len(pixels("d", GREY)) == count
    assert words in run("d", GREY, "--preset", "raw").stdout


def test_splits_are_not_classes_but_a_train_is():
    for folder in "d/train/cat", "d/val/cat", "d/val/dog", "e/bus", "e/train":
        save_image(f"{folder}/0.png")
    assert "'train', 'val' are splits" in refusal("d", "d")
    done = tool("verify", MODEL, MODEL, "--data", "d", "--max-drop", 1, status=3)
    assert "'train', 'val' are splits" in done.stderr
    assert (
        "'bus = 0', 'train = 1'"
        in tool("verify", MODEL, MODEL, "--data", "e", "--labels", "e", "--verbose").stdout
    )
