"""The .litertlm container: what is changed, what is kept, and what a damaged one gets."""

import json
import struct
import zlib

import numpy as np
import pytest

from builder import Spec, one_op, parse
from containers import (
    BYTES,
    EXECUTOR,
    JSON_TOKENIZER,
    MODEL,
    PROMPT,
    SENTENCE_PIECE,
    UUID,
    message,
    pack,
    unpack,
)
from exported import Form, export
from net import TYPE_NAMES, Net
from oracle import run_real, tool

LANGUAGE = export(Form(embedder="each"))


def vision():
    n = Net()
    return n.out(y=n.dense(n.feed("x", (1, 256)), 128)).signature().build()


def weight_types(content):
    tensors = [t for graph in parse(content).subgraphs for t in graph.tensors]
    return {TYPE_NAMES[t.type] for t in tensors if t.buffer and np.prod(t.shape) > 5000}


def json_tokenizer(text):
    return struct.pack("<Q", len(text)) + zlib.compress(text.encode())


@pytest.fixture
def source(tmp_path):
    others = [
        (BYTES, "", b"any bytes"),
        (MODEL, "vision_encoder", vision()),
        (MODEL, "audio_frontend", one_op("Unheard", [Spec((4,))], Spec((4,)))),
        (200, "", b"of a later version"),
    ]
    (path := tmp_path / "m.litertlm").write_bytes(pack([*others[:2], *LANGUAGE, *others[2:]]))
    return path


def test_every_model_is_quantized_and_all_else_kept(source, tmp_path):
    text = tool(source, "--weight-bits", 4, "--verbose", status=None).stdout
    before, after = (
        unpack(path.read_bytes()) for path in (source, tmp_path / "m_quantized.litertlm")
    )
    assert [section[:2] for section in after] == [section[:2] for section in before]
    changed = {new[1]: weight_types(new[2]) for old, new in zip(before, after) if old != new}
    assert changed == {"vision_encoder": {"int8"}, "prefill_decode": {"int4"}, "embedder": {"int4"}}
    assert "'audio_frontend' was kept as it is" in text and "--member vision_encoder" in text
    x = np.random.default_rng(0).normal(size=(4, 1, 256)).astype("f4")
    want, got = (run_real(sections[1][2], [x], "xnnpack")["y"] for sections in (before, after))
    np.testing.assert_allclose(got, want, atol=0.05 * np.abs(want).max())
    header = (tmp_path / "m_quantized.litertlm").read_bytes()[:16384]
    assert header.count(b"kept") == 4 and UUID.encode() not in header


def test_a_table_that_two_models_hold_is_rounded_alike(source, tmp_path):
    tool(source, "--weight-bits", 4, "-o", tmp_path / "q", status=None)
    size = Form.vocabulary * Form.width // 2
    tables = [
        {b.data.tobytes() for b in parse(content).buffers[1:] if len(b.data) == size}
        for _, role, content in unpack((tmp_path / "q").read_bytes())
        if role in ("prefill_decode", "embedder")
    ]
    assert tables[0] == tables[1] and len(tables[0]) == 1


def test_a_member_takes_its_own_data_and_leaves_the_others(source, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(32, 256)).astype("f4"))
    tool(source, "--member", "vision_encoder", "--calib", tmp_path / "x.npy", "-o", tmp_path / "q")
    pairs = zip(unpack(source.read_bytes()), unpack((tmp_path / "q").read_bytes()), strict=True)
    assert [new[1] for old, new in pairs if old != new] == ["vision_encoder"]
    assert "'vision_encoder', 'prefill_decode'" in tool(source, "--member", "ear", status=2).stderr


def test_every_command_takes_a_container(source, tmp_path):
    np.save(tokens := tmp_path / "tokens.npy", np.random.default_rng(0).integers(0, 99, (16, 12)))
    assert "embedder/decode_embedder" in tool("inspect", source).stdout
    assert "decode" not in tool("inspect", source, "--member", "vision_encoder").stdout
    tool("calibrate", source, "--calib", tokens, "-o", tmp_path / "stats")
    tool(source, "--stats", tmp_path / "stats", "--mode", "int16x8", "-o", tmp_path / "q")
    tool("verify", source, tmp_path / "q", "--data", tokens, "--min-sqnr", 20)
    tool("run", tmp_path / "q", "--data", tokens, "-o", tmp_path / "o.npz")
    assert np.load(tmp_path / "o.npz")["logits"].shape == (16, 1, 12, Form.vocabulary)


@pytest.mark.parametrize(
    ("start", "tokenizer"),
    [
        (message((1, message((1, bytes([7]))))), (BYTES, "", b"")),
        (
            message((2, "<s>")),
            (SENTENCE_PIECE, "", message(*((1, message((1, p))) for p in [*"abcdefg", "<s>"]))),
        ),
        (
            message((2, "<s>")),
            (
                JSON_TOKENIZER,
                "",
                json_tokenizer(
                    json.dumps({"model": {}, "added_tokens": [{"id": 7, "content": "<s>"}]})
                ),
            ),
        ),
    ],
)
def test_sampled_text_begins_with_the_start_token(start, tokenizer, tmp_path):
    (tmp_path / "m").write_bytes(pack([(PROMPT, "", message((1, start))), tokenizer, *LANGUAGE]))
    flags = ("--weight-bits", 4, "--max-samples", 9, "--dump-inputs", tmp_path / "text.npz")
    tool(tmp_path / "m", *flags, status=None)
    text = np.load(tmp_path / "text.npz")["tokens"][:, 0]
    assert text[:, 0].tolist() == [7] * 9 and len(set(text[:, 1])) > 5


WHOLE = pack(LANGUAGE)
FIRST_BEGIN = struct.pack("<Q", 16384)
BAD_TOKENIZER = [(PROMPT, "", message((1, message((2, "<s>"))))), (JSON_TOKENIZER, "", b"x" * 20)]
DAMAGED = {
    "no header": (WHOLE[:20], "cut short"),
    "half a header": (WHOLE[:100], "cut short"),
    "half a model": (WHOLE[:-1000], "cut short"),
    "version": (WHOLE[:8] + b"\2" + WHOLE[9:], "version 2"),
    "header": (WHOLE[:32] + b"\xff" * 64 + WHOLE[96:], "header is damaged"),
    "overlap": (WHOLE.replace(struct.pack("<Q", 32768), FIRST_BEGIN, 1), "overlap"),
    "no model": (pack([(BYTES, "", b"a")]), "without a TensorFlow Lite model"),
    "helper": (pack([*LANGUAGE[:2], (MODEL, "embedder", b"nothing")]), "model 'embedder'"),
    "other model": (pack([*LANGUAGE, (MODEL, "vision_encoder", b"nothing")]), "vision_encoder"),
    "settings": (pack([(EXECUTOR, "", b"\x0a\x7f"), *LANGUAGE[1:]]), "executor metadata"),
    "tokenizer": (pack([*BAD_TOKENIZER, *LANGUAGE]), "tokenizer is damaged"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_container_gets_a_clear_error_and_no_output(name, tmp_path):
    content, words = DAMAGED[name]
    (source := tmp_path / "bad.litertlm").write_bytes(content)
    error = tool(source, "--weight-bits", 4, status=3).stderr
    assert words in error and "bad.litertlm" in error
    assert list(tmp_path.iterdir()) == [source]
