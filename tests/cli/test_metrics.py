"""mIoU, perplexity and cosine against NumPy, the user's own metric, and the search for a goal."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from builder import Spec
from example import EVAL, FAST, LABELS, MODEL, tool
from judging import relay, saved, verify
from net import Net
from oracle import run_real

MIOU, PERPLEXITY = ["--metric", "miou"], ["--metric", "perplexity"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def random():
    return np.random.default_rng(0)


# These candidates are far from their references, which the default verdict would refuse.
ANY_SQNR = ["--min-sqnr", -99]


def assert_figures(got, reference, candidate):
    np.testing.assert_allclose([got["reference"], got["candidate"]], [reference, candidate], 1e-5)
    assert got["drop_low"] < got["drop"] < got["drop_high"]


def mean_iou(truth, predicted, ignored=255):
    truth, predicted = truth[truth != ignored], predicted[truth != ignored]
    pairs = [(truth == c, predicted == c) for c in np.union1d(truth, predicted)]
    return 100 * np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs])


def save_masks(masks, convert=lambda image: image, name="{}.png"):
    Path("masks").mkdir(exist_ok=True)
    for i, mask in enumerate(masks):
        convert(Image.fromarray(mask)).save(Path("masks", name.format(f"{i:02}")))
    return "masks"


def with_palette(image):
    image.putpalette([*range(255, -1, -1)] * 3)
    return image


@pytest.mark.parametrize("form", ["npy", "npz", "grey", "palette", "rgb", "16 bits", "planar"])
def test_miou_equals_numpy(random, form):
    scores = np.float32(random.normal(size=(20, 6, 8, 5)))
    scores[..., 4] = -9  # a class that never occurs
    change = np.float32(random.normal(0, 0.5, (6, 8, 5)))
    masks = np.uint8((scores + random.normal(0, 0.5, scores.shape)).argmax(-1))
    masks[random.random(masks.shape) < 0.2] = 255
    # At twice the output's size, with detail that the output cannot have.
    masks = masks.repeat(2, 1).repeat(2, 2)
    masks[:, ::5, ::3] = 1
    want = [
        mean_iou(masks, s.argmax(-1).repeat(2, 1).repeat(2, 2)) for s in (scores, scores + change)
    ]
    np.save("masks.npy", masks[..., None].astype(">i8"))
    labels = {
        "npz": lambda: saved("m", x=scores, masks=masks),
        "grey": lambda: save_masks(masks),
        "palette": lambda: save_masks(masks, with_palette),
        "rgb": lambda: save_masks(masks, lambda image: image.convert("RGB")),
        "16 bits": lambda: save_masks(masks.astype(np.uint16)),
    }.get(form, lambda: "masks.npy")()
    if form == "planar":
        scores, change = scores.transpose(0, 3, 1, 2), change.transpose(2, 0, 1).copy()
    models = [relay((1, *scores.shape[1:]), c) for c in (0.0, change)]
    got = verify(*models, "--data", saved("d", table=scores), "--labels", labels, *MIOU)
    assert_figures(got, *want)
    assert got["name"] == "miou" and "ignoring class 255" in got["summary"]


def test_miou_ignores_a_class_and_takes_the_reference_without_labels(random):
    scores = np.float32(random.normal(size=(20, 8, 8, 3)))
    change = np.float32(random.normal(0, 0.5, (8, 8, 3)))
    before, after = scores.argmax(-1), (scores + change).argmax(-1)
    models = [relay((1, 8, 8, 3), c) for c in (0.0, change)]
    flags = ["--data", saved("d", table=scores), *MIOU, *ANY_SQNR]
    assert_figures(verify(*models, *flags), 100, mean_iou(before, after))
    masks = np.where(random.random(before.shape) < 0.3, 7, before)
    np.save("m.npy", np.where((masks == 7) & (before == 0), 255, masks))
    flags += ["--labels", "m.npy"]
    assert_figures(verify(*models, *flags, "--ignore-class", 7), 100, mean_iou(masks, after, 7))
    assert "holds the class 7" in verify(*models, *flags, status=3)
    assert "which --metric miou takes" in verify(*models, *flags[:2], "--labels", "m.npy", status=2)


@pytest.mark.parametrize("kind", ["probabilities", "logits", "class numbers"])
def test_miou_of_one_channel(random, kind):
    scores = np.float32(random.normal(size=(20, 8, 8, 2)))
    change = np.float32(random.normal(0, 0.5, (8, 8, 2)))

    def head(net, x):
        if kind == "class numbers":
            return net.op("ARG_MAX", [x, [3]], Spec((1, 8, 8), "int32"), output_type=2)
        logits = net.conv(x, 1, 1, w=net.floats([[[[-1, 1]]]]), bias=net.floats([0]))
        return net.map("LOGISTIC", logits) if kind == "probabilities" else logits

    truth = np.uint8((scores + random.normal(0, 0.5, scores.shape)).argmax(-1))
    labels = save_masks(truth if kind == "class numbers" else truth * 255)
    models = [relay((1, 8, 8, 2), c, last=head) for c in (0.0, change)]
    data = ["--data", saved("d", table=scores), "--labels", labels]
    got = verify(*models, *data, *MIOU, "--max-drop", 100)
    assert_figures(got, *(mean_iou(truth, s.argmax(-1)) for s in (scores, scores + change)))


@pytest.mark.parametrize("how", ["stretch", "crop", "letterbox"])
def test_masks_follow_their_images_through_the_resizing(random, how):
    """The model takes the brightest colour for the class, so it is right if the mapping is."""
    Path("images").mkdir()
    masks = np.uint8(random.integers(0, 3, (3, 2, 4))).repeat(32, 1).repeat(32, 2)
    for i, mask in enumerate(masks):
        Image.fromarray(np.uint8(255 * np.eye(3)[mask])).save(f"images/{i:02}.png")
    model = relay((1, 32, 32, 3))
    flags = ["--data", "images", "--preset", "unit", *MIOU, "--resize", how, "--labels"]
    flags.append(save_masks(masks, name="{}_mask.png"))
    assert verify(model, model, *flags)["reference"] == 100
    Image.open("images/01.png").save("masks/01_mask.png")
    assert "01_mask.png: the mask is in colour" in verify(model, model, *flags, status=3)
    Path("masks/01_mask.png").unlink()
    assert "named after images/01.png" in verify(model, model, *flags, status=3)


def log_softmax(logits):
    logits = np.float64(logits)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


@pytest.mark.parametrize("truth", ["labels", "input", "softmax", "none"])
def test_perplexity_equals_numpy(random, truth):
    tokens = np.int32(random.integers(0, 11, (30, 7)))
    following = np.c_[tokens[:, 1:], np.full(30, -100)]
    logits = np.float32(random.normal(size=(30, 7, 11)) + 2 * np.eye(11)[following % 11])
    change = np.float32(random.normal(0, 0.5, (7, 11)))
    p, q = log_softmax(logits), log_softmax(logits + change)
    data, first, flags = {"table": logits}, None, []
    if truth == "labels":
        following[random.random(following.shape) < 0.2] = -100
        flags = ["--labels", saved("next", labels=following), "--ignore-class", 3]
        following[following == 3] = -100
    elif truth != "none":
        data["input_ids"], first = tokens, ("input_ids", (1, 7), "int32")
    last = Net.softmax if truth == "softmax" else None
    models = [relay((1, 7, 11), c, first, last) for c in (0.0, change)]
    got = verify(*models, "--data", saved("d", **data), *PERPLEXITY, *flags, *ANY_SQNR)

    def perplexity(logs):
        if truth == "none":
            return np.exp(-(np.exp(p) * logs).sum(-1).mean())
        return np.exp(
            -np.take_along_axis(logs, following[..., None] % 11, -1)[following >= 0].mean()
        )

    assert_figures(got, perplexity(p), perplexity(q))
    assert got["drop"] == pytest.approx(perplexity(q) - perplexity(p), 1e-4)
    assert got["kl_divergence"] == pytest.approx((np.exp(p) * (p - q)).sum(-1).mean(), 1e-5)
    agreement = 100 * (p.argmax(-1) == q.argmax(-1)).mean()
    assert got["token_agreement_percent"] == pytest.approx(agreement)


def test_padding_under_an_attention_mask_does_not_count(random):
    net = Net()
    net.feed("attention_mask", (1, 6), dtype="int32")
    table = random.normal(size=(9, 9))
    model = net.out(y=net.gather(net.floats(table), net.feed("ids", (1, 6), dtype="int32"))).build()
    ids = np.int32(random.integers(0, 9, (10, 6)))
    mask = np.int32(np.arange(6) < random.integers(2, 7, (10, 1)))
    got = verify(model, model, "--data", saved("d", ids=ids, attention_mask=mask), *PERPLEXITY)
    losses = -log_softmax(table)[ids[:, :-1], ids[:, 1:]][mask[:, 1:] > 0]
    assert got["reference"] == pytest.approx(np.exp(losses.mean()), 1e-5)
    assert "the next tokens of input 'ids'" in got["summary"]


def test_cosine_has_the_mean_and_the_worst_sample(random):
    before = np.float32(random.normal(size=(400, 16)))
    before[23] /= 10
    change = np.float32(random.normal(0, 0.2, 16))
    after = before + change
    each = (before * after).sum(1) / np.linalg.norm(before, axis=1) / np.linalg.norm(after, axis=1)
    models = [relay((1, 16), c) for c in (0.0, change)]
    flags = ["--data", saved("d", table=before), "--metric", "cosine"]
    got = verify(*models, *flags, "--max-drop", 0.001, "--threads", 1, status=1)
    assert_figures(got, 1, each.mean())
    assert got["worst"] == pytest.approx(each.min(), 1e-5) and "d.npz[23]" in got["summary"]
    # For a mean, the bootstrap comes close to the normal interval.
    width = 2 * 1.96 * each.std() / np.sqrt(400)
    assert got["drop_high"] - got["drop_low"] == pytest.approx(width, 0.15)
    assert verify(*models, *flags, "--max-drop", 0.001, "--threads", 3, status=1) == got


def test_top1_is_a_metric_like_the_others():
    flags = [*FAST, "--eval", EVAL, "--labels", LABELS, "-o", "q.tflite", "--json", "-"]
    comparison = json.loads(tool(MODEL, *flags).stdout)["comparison"]
    metric, top1 = comparison["metric"], comparison["top1"]
    assert (metric["name"], metric["reference"]) == ("top1", top1["reference_percent"])
    assert metric["drop_high"] == top1["drop_high"] > 0


def program(code):
    Path("score me.py").write_text("import os, sys\n" + code)
    return ["--metric-program", sys.executable, "--metric-arg", "score me.py"]


def test_a_program_is_the_metric_and_needs_no_data():
    small, large = relay((1, 99)), relay((1, 99), np.ones(99, "f"))
    flags = program(
        "assert sys.argv[1] == '$(a); b'\nprint('hello')\nprint(-os.path.getsize(sys.argv[2]))"
    )
    got = verify(small, large, *flags, "--metric-arg", "$(a); b", "--max-drop", 200, status=1)
    assert (got["name"], got["reference"], got["candidate"]) == ("custom", -len(small), -len(large))
    assert got["drop_low"] is None
    each = program("print([n * os.path.getsize(sys.argv[1]) for n in range(9)])")
    assert_figures(verify(small, large, *each), 4 * len(small), 4 * len(large))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("print('so far'); sys.exit('no camera')", "exit status 1; its standard output: so far"),
        ("sys.exit('no camera')", "its standard error: no camera"),
        ("os.kill(os.getpid(), 9)", "ended by signal 9; it printed nothing"),
        ("print('accuracy 0.9')", "accuracy 0.9"),
        ("print('0,9')", "must hold a number"),
        ("print(1); print(2)", "several lines of numbers"),
        ("print('nan')", "not a finite number"),
    ],
)
def test_a_failing_program_is_an_error_that_shows_its_output(code, words):
    assert words in tool(MODEL, *FAST, "-o", "q.tflite", *program(code), status=3).stderr
    assert not Path("q.tflite").exists()


def test_options_of_a_metric_are_checked():
    model = relay((1, 4))
    data = ["--data", saved("d", table=np.ones((2, 4), "f"))]
    assert "cannot be run" in verify(model, model, "--metric-program", "./absent", status=3)
    for flags, words in [
        (["--metric", "cosine"], "--data is required"),
        ([*data, "--metric-arg", "x"], "needs --metric-program"),
        ([*data, "--metric", "cosine", "--metric-program", "x"], "no effect"),
        ([*data, "--ignore-class", 1], "needs --metric miou"),
        ([*data, "--metric", "cosine", "--metric-output", "z"], "no output 'z'; the model has 'y'"),
        ([*data, *MIOU], "--metric miou needs an output of the shape"),
        ([*data, "--metric", "map"], "first input is an image"),
        ([*data, "--max-drop", 101], "from -100 to 100"),
    ]:
        assert words in verify(model, model, *flags, status=2)


def fragile(units, last):
    """Two large values cancel in the middle, which leaves int8 too coarse for what remains."""
    net = Net()
    x = net.feed("x", (1, 16))
    large = net.dense(x, 16, gain=100)
    hidden = net.zip("SUB", net.zip("ADD", net.dense(x, 16), large), large)
    return net.out(y=last(net, net.dense(net.dense(hidden, 16), units, gain=3)))


def search(net, data, *flags):
    Path("m.tflite").write_bytes(net.build())
    flags = ["m.tflite", "--calib", saved("d", **data), "--no-rescue", "--json", "-", *flags]
    tool(*flags, status=1)
    report = json.loads(tool(*flags, "--auto-precision").stdout)
    assert report["operator_counts"]["float"] < len(report["operators"])
    return report["comparison"]["metric"], "".join(report["notes"])


def test_the_search_and_the_gate_agree_on_a_single_sigmoid():
    net = fragile(1, lambda net, x: net.map("LOGISTIC", x))
    data = net.data(200, 0)
    np.save("y.npy", np.int32(run_real(net.build(), data)["y"].ravel() > 0.5))
    metric, notes = search(net, data, "--labels", "y.npy", "--max-drop", 3)
    assert metric["reference"] == 100
    assert f"to a drop of {metric['drop']:.2f} points in top-1" in notes


@pytest.mark.parametrize(
    ("metric", "limit"), [("cosine", 0.002), ("perplexity", 0.02), ("miou", 8), ("program", 0.01)]
)
def test_the_search_reaches_a_goal_in_any_metric(metric, limit):
    net = fragile(48, lambda net, x: net.reshape(x, 1, 4, 4, 3))
    flags = ["--metric", metric]
    if metric == "program":
        flags = program(
            "from ai_edge_litert.interpreter import Interpreter\n"
            "import numpy as np\n"
            "def run(path):\n"
            "    model = Interpreter(path)\n"
            "    model.allocate_tensors()\n"
            "    model.set_tensor(model.get_input_details()[0]['index'], np.load('d.npz')['x'][0])\n"
            "    model.invoke()\n"
            "    return model.get_tensor(model.get_output_details()[0]['index'])\n"
            "print(-np.square(run('m.tflite') - run(sys.argv[1])).mean())\n"
        )
    got, notes = search(net, net.data(64, 0), *flags, "--max-drop", limit)
    assert got["drop"] <= limit and "--auto-precision widened" in notes


@pytest.mark.parametrize("padded", [False, True])
def test_labels_that_equal_the_tokens_are_shifted(random, padded):
    tokens = np.int32(random.integers(0, 11, (9, 7)))
    tokens[0] = 4  # Alone, this sample does not tell whether its labels are shifted.
    own = np.where((np.arange(7) < 5) | (not padded), tokens, -100)
    following = np.c_[own[:, 1:], np.full(9, -100)]
    logits = np.float32(random.normal(size=(9, 7, 11)) + 3 * np.eye(11)[following % 11])
    logs = np.take_along_axis(log_softmax(logits), following[..., None] % 11, -1)
    model = relay((1, 7, 11), 0.0, ("input_ids", (1, 7), "int32"))
    flags = ["--data", saved("d", input_ids=tokens, table=logits), *PERPLEXITY, "--labels"]
    for labels in own, following:
        got = verify(model, model, *flags, saved("next", labels=labels))
        assert got["reference"] == pytest.approx(np.exp(-logs[following >= 0].mean()), 1e-4)
        assert ("shifted by one" in got["summary"]) == (labels is own)
