"""An encoder and its decoder, quantized from the encoder's inputs and judged by what they decode."""

import json

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from builder import parse
from exported import Exporter, Form
from net import TYPE_NAMES
from oracle import isolated, tool

FORM = Form(vocabulary=48, layers=1, capacities=(16,))
FRAMES, BANDS, LENGTH = 12, 32, 16
PROMPT, STOP = [5, 9], 30
DECODING = ("--prompt", "5,9", "--stop-token", STOP)
SOUNDS = np.random.default_rng(0).normal(size=(48, 1, FRAMES, BANDS)).astype("f4")
KINDS = pytest.mark.parametrize("cached", [True, False])


def model(cached):
    """Without a cache it is as Google's exporter writes it, with numbers for names."""
    n = Exporter(FORM)
    x = n.feed_forward(n.layer(n.feed("sound", (1, FRAMES, BANDS)), "bands", FORM.width), 9)
    n.give("encoded_0" if cached else "output_0", n.zip("MUL", n.norm(x), 4.0))
    n.close("encode")
    if cached:
        n.call("decode", 1, LENGTH, crosses=FRAMES)
        return n.finish()
    encoded = n.feed("args_0", (1, FRAMES, FORM.width))
    x = n.look_up(n.feed("args_1", (1, LENGTH), dtype="int32"))
    x = n.zip("ADD", x, n.matrix("places", LENGTH, FORM.width))
    q, k, v = (n.heads(n.norm(x), name, FORM.heads) for name in "qkv")
    mixed = n.attend(q, k, n.transpose(v, 0, 1, 3, 2), n.feed("args_2", (1, 1, LENGTH, LENGTH)))
    x = n.feed_forward(n.cross(n.zip("ADD", x, n.layer(mixed, "o", FORM.width)), encoded, 0), 0)
    n.give("output_0", n.layer(n.norm(x), "head", FORM.vocabulary))
    n.close("decode")
    return n.finish()


def transcribe(content, sounds):
    """Greedy decoding in LiteRT, without the prompt."""

    def run():
        interpreter, texts = Interpreter(model_content=content), []
        encode, decode = map(interpreter.get_signature_runner, ("encode", "decode"))
        masks, inputs = np.where(np.tri(LENGTH), 0, -1e30).astype("f4"), decode.get_input_details()
        for sound in sounds:
            (encoded,), text = encode(sound=sound).values(), list(PROMPT)
            state = {n: np.zeros(inputs[n]["shape"], "f4") for n in inputs if "cache" in n}
            for at in range(LENGTH - 1):
                if "tokens" in inputs:
                    step = {"tokens": np.int32([[text[at]]]), "input_pos": np.int32([at])}
                    state = decode(**step, mask=masks[None, None, [at]], encoded_0=encoded, **state)
                    scores = state.pop("logits")
                else:
                    padded = np.int32([text + [0] * (LENGTH - len(text))])
                    scores = decode(args_0=encoded, args_1=padded, args_2=masks[None, None])
                    scores = scores["output_0"][0, at]
                if at + 1 == len(text) and scores.argmax() == STOP:
                    break
                text += [int(scores.argmax())] * (at + 1 == len(text))
            texts.append(text[len(PROMPT) :])
        return texts

    return isolated(run)


def edits(first, second):
    row = list(range(len(second) + 1))
    for i, a in enumerate(first):
        above, row = row, [i + 1]
        for j, b in enumerate(second):
            row.append(min(row[j] + 1, above[j + 1] + 1, above[j] + (a != b)))
    return row[-1]


def edit_rate(want, got):
    return 100 * sum(map(edits, want, got)) / sum(map(len, want))


@pytest.fixture
def files(cached, tmp_path):
    (tmp_path / "m.tflite").write_bytes(model(cached))
    np.save(tmp_path / "calib.npy", SOUNDS[:24])
    np.save(tmp_path / "eval.npy", SOUNDS[24:])
    return [tmp_path / name for name in ("m.tflite", "calib.npy", "eval.npy", "q.tflite", "r.json")]


@KINDS
def test_run_decodes_what_litert_does(files, tmp_path):
    source, calib, *_ = files
    tool("run", source, "--data", calib, *DECODING, "-o", tmp_path / "o.npz")
    want = transcribe(source.read_bytes(), SOUNDS[:24])
    assert len({tuple(text) for text in want}) > 4
    got = [row[row >= 0].tolist() for row in np.load(tmp_path / "o.npz")["tokens"]]
    assert got == [PROMPT + text for text in want]


@KINDS
def test_raw_inputs_fit_both_halves_and_the_figure_is_that_of_litert(files):
    source, calib, held_out, result, report = files
    # With weights alone quantized, LiteRT computes what we do, and so decodes the same tokens.
    flags = ("--mode", "weight-only", "--weight-bits", 4, *DECODING, "--calib", calib, "-o", result)
    rates = []
    for more in [("--no-weight-rounding",), ()]:
        tool(source, *flags, *more, "--eval", held_out, "--json", report, status=None)
        rates.append(
            edit_rate(*(transcribe(p.read_bytes(), SOUNDS[24:]) for p in (source, result)))
        )
        found = json.loads(report.read_text())
        assert found["comparison"]["metric"]["drop"] == pytest.approx(rates[-1], abs=1)
    assert found["conversion"]["method_layers"]["weight rounding"] == 16
    assert rates[1] < rates[0]
    tool(
        "verify",
        source,
        result,
        "--data",
        held_out,
        *DECODING,
        "--max-drop",
        rates[1] - 2,
        status=1,
    )


@KINDS
@pytest.mark.parametrize(("flags", "most"), [("", 25), ("--mode int8", 35), ("--mode int16x8", 25)])
def test_eight_bits_keep_most_tokens_and_the_default_is_dynamic(files, flags, most):
    """The texts of unrelated sounds are nearly 90 edits apart."""
    source, calib, _, result, _ = files
    tool(source, "--calib", calib, *DECODING, *flags.split(), "-o", result, status=None)
    computed = [
        t for graph in parse(result.read_bytes()).subgraphs for t in graph.tensors if not t.buffer
    ]
    assert any(TYPE_NAMES[t.type] in ("int8", "int16") for t in computed) == bool(flags)
    assert edit_rate(*(transcribe(p.read_bytes(), SOUNDS[24:]) for p in (source, result))) < most


@pytest.mark.parametrize("cached", [True])
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "give --prompt and --stop-token"),
        ("--stop-token 3", "needs --prompt"),
        ("--prompt 5,48", "0 to 47"),
        ("--prompt " + ",".join("1" * LENGTH), "leaves no room"),
    ],
)
def test_a_decoding_that_cannot_start_is_refused(files, flags, words):
    assert words in tool(files[0], "--calib", files[1], *flags.split(), status=2).stderr
