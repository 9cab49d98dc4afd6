"""Data whose misreading would ruin a model is read as its names say, or refused."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from builder import Builder, Spec
from example import tool

pytestmark = pytest.mark.usefixtures("here")


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def save(name, values):
    np.save(write(name, ""), np.float32(values))


def two_inputs(data, shapes=((1, 1), (1, 1)), status=0):
    """Runs a model with the inputs a and b, and gives what they were fed or else the message."""
    b = Builder()
    inputs = [b.input(Spec(shape), name) for name, shape in zip("ab", shapes, strict=True)]
    Path("m.tflite").write_bytes(b.output(*inputs).build())
    done = tool("run", "m.tflite", "--data", data, "-o", "out.npz", status=status)
    return done.stderr if status else dict(np.load("out.npz")) | {"summary": done.stdout}


@pytest.mark.parametrize(
    "spec",
    [
        Spec((1, 4, 4, 3)),
        Spec((1, 3, -1, -1)),
        Spec((1, 48)),
        Spec((1, 4, 4, 3), "float16"),
        Spec((1, 4, 4, 3), "int16", 1 / 32767),
    ],
    ids=["nhwc", "nchw", "flat", "float16", "int16"],
)
def test_images_for_real_values_need_a_normalization(run, spec):
    Image.new("RGB", (4, 4)).save("a.png")
    said = run("a.png", spec, "--skip-bad-samples", status=2).stderr
    assert all(f"{preset} (" in said for preset in ["raw", "unit", "imagenet", "caffe"])
    run("a.png", spec, "--preset", "unit")


@pytest.mark.parametrize("shape", [(1, 4, 4, 3), (1, 4, 4, 1), (1, 8, 8), (8, 8, 3)])
def test_arrays_of_pixels_need_one_too(run, fed, shape):
    np.save("a.npy", np.full(shape, 51, np.uint8))
    assert "add --normalize-arrays, and give" in run("a.npy", shape, status=2).stderr
    assert "unit (0..1)" in run("a.npy", shape, "--normalize-arrays", status=2).stderr
    np.testing.assert_allclose(fed("a.npy", shape, "--normalize-arrays", "--preset", "unit"), 0.2)


def test_a_mask_beside_a_picture_is_fed_as_stored():
    np.savez("a.npz", a=np.zeros((1, 4, 4, 3), "f"), b=np.ones((1, 4, 4, 1), np.uint8))
    assert two_inputs("a.npz", [(1, 4, 4, 3), (1, 4, 4, 1)])["b"].min() == 1


def test_tables_in_another_order_are_refused_until_the_models_is_known(run, fed):
    both = [write("d/a.csv", "heat,damp\n1,2\n"), write("d/b.csv", "Damp,Heat\n2,1\n")]
    for data in ["d"], [both[0], "--data", both[1]], ["d", "--columns", "1-2"]:
        said = run(data[0], (1, 2), *data[1:], status=2).stderr
        assert "heat,damp in d/a.csv; damp,heat in d/b.csv" in said
    assert fed("d", (1, 2), "--columns", "heat,damp").ravel().tolist() == [1, 2, 1, 2]
    write("d/b.csv", "warmth,wetness\n1,2\n")
    assert "their numbers if only the titles differ" in run("d", (1, 2), status=2).stderr
    assert fed("d", (1, 2), "--columns", "1-2").ravel().tolist() == [1, 2, 1, 2]


def test_the_tables_of_a_second_input_have_to_agree_too():
    for i, titles in enumerate(["p,q", "q,p"]):
        write(f"d/a/{i}.csv", "heat,damp\n1,2\n")
        write(f"d/b/{i}.csv", f"{titles}\n1,2\n")
    assert "p,q in d/b/0.csv; q,p in d/b/1.csv" in two_inputs("d", [(1, 2), (1, 2)], status=2)


@pytest.mark.parametrize("shape", [(1, 12, 3), (1, 3, 12), (1, -1, 3), (-1, 12, 3, 1)])
@pytest.mark.parametrize("title", ["{axis}{step}", "Acc_{axis}[{step}]", "t{step}_{axis}"])
@pytest.mark.parametrize(
    "order", [None, lambda cell: cell[::-1], str], ids=["axis", "step", "text"]
)
def test_titles_tell_the_axis_and_the_step_of_each_value(fed, shape, title, order):
    cells = sorted(((axis, step) for axis in range(3) for step in range(12)), key=order)
    header = ",".join(title.format(axis="uvw"[axis], step=step) for axis, step in cells)
    table = write("a.csv", header + "\n" + ",".join(str(100 * a + s) for a, s in cells))
    want = np.arange(12)[:, None] + [0, 100, 200]
    np.testing.assert_array_equal(fed(table, shape).squeeze(), want.T if shape[1] == 3 else want)


def test_a_square_of_titles_that_may_lie_either_way_is_refused(run, fed):
    assert (
        "either may be" in run(write("a.csv", "p0,p1,q0,q1\n1,2,3,4"), (1, 2, 2), status=2).stderr
    )
    assert fed(write("a.csv", "p0,q0,p1,q1\n1,2,3,4"), (1, 2, 2)).ravel().tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("header", ["z0,z1,y0,y1,x0,x1", "f1,f10,f11,f2,f3,f4"])
def test_a_series_out_of_its_order_gets_a_warning(run, header):
    table = write("a.csv", f"{header}\n1,2,3,4,5,6")
    assert "fed in the table's order" in run(table, (1, 2, 3)).stdout


def test_columns_named_after_the_input_go_by_their_numbers(fed):
    numbers = sorted(map(str, range(12)))
    table = write("a.csv", ",".join(f"x_{n}" for n in numbers) + "\n" + ",".join(numbers))
    assert fed(table, (1, 12)).ravel().tolist() == list(range(12))


@pytest.mark.parametrize(
    ("header", "row", "dropped"),
    [
        ("rooms,district,age,price", "3,north,22,250000", "district"),
        ("sex,length,weight,rings", "M,0.4,0.5,15", "sex"),
        ("", "M,0.4,0.5,15", "1"),
        ("age,class,fare,survived", "22,3,7.25,0", "class"),
        ("age,sodium,time,died", "75,130,4,1", "time"),
        ("id,a,b,y", "7,1,2,0", "id"),
    ],
)
def test_a_target_does_not_take_the_place_of_a_dropped_column(run, header, row, dropped):
    table = write("a.csv", f"{header}\n{row}\n{row}\n")
    assert f"without the column '{dropped}'" in run(table, (1, 3), status=2).stderr


@pytest.mark.parametrize(
    ("header", "row", "warns"),
    [
        ("price,rooms,age,district", "1,2,3,north", True),
        ("class,age,fare,survived", "3,1,2,3", True),
        ("heat,room,damp,draught,label", "1,hall,2,3,0", False),
        ("activity,ax,ay,az", "walk,1,2,3", False),
        ("timestamp,heat,damp,draught", "1700000000,1,2,3", False),
        ("day,heat,damp,draught", "2024-01-05,1,2,3", False),
    ],
)
def test_columns_where_a_target_or_a_time_belongs_are_passed_over(run, fed, header, row, warns):
    table = write("a.csv", f"{header}\n{row}\n")
    assert fed(table, (1, 3)).ravel().tolist() == [1, 2, 3]
    assert ("may be the target" in run(table, (1, 3)).stdout) == warns


@pytest.mark.parametrize(
    "name", ["{}.npy", "take {} (2).npy", "s1f{}.npy", "{}/x.npy", "{}_{}.npy"]
)
@pytest.mark.parametrize("zipped", [False, True])
def test_numbered_files_pair_with_rows_by_number(name, zipped):
    for i in range(12):
        save("d/a/" + name.format(i, "zyx"[i % 3]), [i])
    save("d/b.npy", np.arange(12)[:, None])
    got = two_inputs(shutil.make_archive("d", "zip", "d") if zipped else "d")
    assert got["a"].ravel().tolist() == got["b"].ravel().tolist() == list(range(12))


def test_numbered_files_pair_with_each_other_or_are_refused():
    for i in range(12):
        save(f"d/a/cam1_{i}.npy", [i])
        save(f"d/b/cam2_{i:03}.npy", [i])
    got = two_inputs("d")
    assert got["a"].tolist() == got["b"].tolist() and "warning" not in got["summary"]
    Path("d/b/cam2_003.npy").rename("d/b/cam2_012.npy")
    assert "cam1_4.npy would be paired with d/b/cam2_005.npy" in two_inputs("d", status=3)


def test_names_that_do_not_count_keep_their_plain_order(fed):
    random = np.random.default_rng(0)
    names = sorted(random.bytes(8).hex() + ".npy" for _ in range(200))
    for i, name in enumerate(names):
        save(f"d/{name}", [i])
    assert fed("d", (1, 1)).ravel().tolist() == list(range(200))


def test_class_folders_keep_the_order_of_training_tools():
    for name in "c1", "c2", "c10":
        save(f"d/{name}/0.npy", [0, 1, 0])
    b = Builder()
    Path("m.tflite").write_bytes(b.output(b.input(Spec((1, 3)))).build())
    said = tool(
        "verify", "m.tflite", "m.tflite", "--data", "d", "--labels", "d", "--verbose"
    ).stdout
    assert "'c1 = 0', 'c10 = 1', 'c2 = 2'" in said


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "What a fine film.\nI have seen better ones, though.\n"),
        ("a.csv", 'text,label\n"A fine film, 10 of 10",1\nToo long,0\n'),
        ("d/good/0.txt", "Un très bon film"),
        ("d/a.jsonl", '{"text": "What a fine film."}\n'),
    ],
)
def test_text_gets_the_call_that_tokenizes_it(run, name, text):
    said = run(write(name, text).split("/")[0], Spec((1, 16), "int32"), status=3).stderr
    assert "max_length=16); numpy.savez('texts.npz', **{'x': t['input_ids']})" in said


def test_a_video_that_is_only_named_as_the_source_does_no_harm(fed):
    save("a.npy", [1, 2])
    for text in "a.npy,talk.mp4", "source,heat,damp\ntalk.mp4,1,2":
        assert fed(write("a.csv", text), (1, 2)).ravel().tolist() == [1, 2]


def test_single_pictures_do_not_pass_for_a_video(run):
    Image.new("RGB", (4, 4)).save("a.png")
    said = run("a.png", (1, 8, 4, 4, 3), "--preset", "unit", status=3).stderr
    assert "stack them to the shape [1, 8, 4, 4, 3]" in said
