"""Language models in every form of Google's exporter, from the container to LiteRT."""

import json
import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from builder import op_names, parse
from containers import EXECUTOR, MODEL, pack, unpack
from exported import Form, decode, export
from net import TYPE_NAMES
from oracle import isolated, tool

FOUR_BITS = ("--weight-bits", 4, "--block-size", 32)
SPLIT = Form(embedder="each", split=True)
FORMS = {
    "plain": Form(),
    "several prefills": Form(prefills=(4, 16)),
    "no prefill": Form(prefills=()),
    "several caches": Form(capacities=(32, 64)),
    "embedder": Form(embedder="each"),
    "embedders of single tokens": Form(embedder="single", per_layer_embedder=True),
    "gpu": Form(gpu=True, capacities=(67,)),
    "ring": Form(gpu=True, window=6, ring=8),
    "ring that does not fill": Form(gpu=True, window=6, ring=40),
    "split": SPLIT,
    "split, several caches": replace(SPLIT, capacities=(32, 64)),
    "recurrent": Form(recurrent=True),
    "states with two names": Form(recurrent=True, suffix="_out"),
}


def tokens(count, length, seed):
    return np.random.default_rng(seed).integers(0, Form.vocabulary, (count, length), np.int32)


FRESH = tokens(4, 27, seed=2)


def logits(file, form, sequences=FRESH):
    return isolated(decode, file, form, sequences)


def divergence(want, got):
    p, q = (z - np.log(np.exp(z.astype("f8")).sum(-1, keepdims=True)) for z in (want, got))
    return float((np.exp(p) * (p - q)).sum(-1).mean())


@pytest.fixture
def quantize(tmp_path):
    def run(file, *flags, status=(0, 1)):
        (source := tmp_path / "m.litertlm").write_bytes(file)
        done = tool(
            source, *flags, "--verbose", "-o", tmp_path / "q", "--json", tmp_path / "r", status=None
        )
        assert done.returncode in status, done.stderr
        if done.returncode > 1:
            return done.stderr
        return (tmp_path / "q").read_bytes(), done.stdout, json.loads((tmp_path / "r").read_text())

    return run


def ends(file):
    """Each input and output of each signature of each model."""
    for kind, _, content in unpack(file):
        model = parse(content) if kind == MODEL else None
        for signature in model.signatureDefs if model else []:
            tensors = model.subgraphs[signature.subgraphIndex].tensors
            for end in [*signature.inputs, *signature.outputs]:
                yield signature.signatureKey.decode(), end.name.decode(), tensors[end.tensorIndex]


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("length", [3, 27, 64])
def test_float_logits_are_those_of_litert(name, length, tmp_path):
    """Ours come from short caches and in part from prefill, and LiteRT's from neither."""
    file, sequences = pack(export(FORMS[name])), tokens(2, length, seed=length)
    (tmp_path / "m").write_bytes(file)
    np.save(tmp_path / "tokens.npy", sequences)
    tool("run", tmp_path / "m", "--data", tmp_path / "tokens.npy", "-o", tmp_path / "o.npz")
    got = np.load(tmp_path / "o.npz")["logits"][:, 0]
    np.testing.assert_allclose(got, logits(file, FORMS[name], sequences), atol=2e-3)


def test_recurrent_state_is_right_without_the_container(tmp_path):
    sections = export(form := Form(recurrent=True))
    (tmp_path / "m.tflite").write_bytes(sections[1][2])
    np.save(tmp_path / "tokens.npy", FRESH)
    tool("run", tmp_path / "m.tflite", "--data", tmp_path / "tokens.npy", "-o", tmp_path / "o.npz")
    got = np.load(tmp_path / "o.npz")["logits"][:, 0]
    np.testing.assert_allclose(got, logits(pack(sections), form), atol=2e-3)


@pytest.mark.parametrize("name", FORMS)
def test_the_models_own_text_fits_every_form(name, quantize):
    file = pack(export(form := FORMS[name]))
    fitted, text, report = quantize(file, *FOUR_BITS)
    unfitted, fast_text, _ = quantize(file, *FOUR_BITS, "--effort", "fast")
    assert "sampled itself" in text and "sampled itself" not in fast_text
    assert "has no data" not in text and "KL divergence" in text
    assert report["conversion"]["method_layers"]["weight rounding"] > 7 * form.layers
    assert len(fitted) < len(file) / 2
    shapes = [[(*end[:2], list(end[2].shape)) for end in ends(each)] for each in (file, fitted)]
    assert shapes[0] == shapes[1]
    want = logits(file, form)
    assert divergence(want, logits(fitted, form)) < 0.6 * divergence(want, logits(unfitted, form))


def test_the_text_is_drawn_from_the_model_by_the_seed_alone(quantize, tmp_path):
    file = pack(export(Form()))
    first, _, _ = quantize(file, *FOUR_BITS, "--dump-inputs", tmp_path / "text.npz", "--threads", 1)
    assert quantize(file, *FOUR_BITS, "--threads", 3)[0] == first
    assert quantize(file, *FOUR_BITS, "--seed", 1)[0] != first
    text = np.load(tmp_path / "text.npz")["tokens"][:12, 0]
    scores = logits(file, Form(), text)[:, :-1].astype("f8")
    scores -= np.log(np.exp(scores).sum(-1, keepdims=True))
    # The mean surprise of a fair draw is the entropy. Greedy or wrong tokens miss it.
    surprise = -np.take_along_axis(scores, text[:, 1:, None], 2)
    entropy = -(np.exp(scores) * scores).sum(-1).mean()
    assert abs(surprise.mean() - entropy) < 4 * surprise.std() / surprise.size**0.5


def test_a_long_cache_costs_the_fit_nothing_and_a_small_budget_is_named(quantize, tmp_path):
    np.save(data := tmp_path / "tokens.npy", tokens(24, 40, seed=1))
    short, long = (pack(export(Form(capacities=(n,)))) for n in (48, 32768))
    flags = (*FOUR_BITS, "--calib", data, "--memory-budget")
    results = [quantize(file, *flags, "16M") for file in (short, long)]
    assert not any("were fitted on" in text for _, text, _ in results)
    weights = [
        {b.data.tobytes() for b in parse(unpack(file)[1][2]).buffers[1:] if len(b.data) > 1000}
        for file, _, _ in results
    ]
    assert weights[0] == weights[1] and len(weights[0]) > 14
    taken, offered = re.search(
        r"fitted on (\d+) of (\d+) tokens", quantize(long, *flags, "2M")[1]
    ).groups()
    assert 0 < int(taken) < int(offered) <= 24 * 40


@pytest.mark.parametrize(
    ("name", "flags", "type_name", "most"),
    [
        ("split", "--mode int16x8 --cache-type int16", "int16", 0.01),
        ("split, several caches", "--mode int16x8 --cache-type int16", "int16", 0.01),
        ("plain", "--cache-type int8", "int8", 0.03),
        ("gpu", "--cache-type int8", "int8", 0.03),
        ("several caches", "--mode int8 --cache-type int8", "int8", 0.1),
    ],
)
def test_a_cache_has_one_scale_wherever_it_appears(name, flags, type_name, most, quantize):
    file = pack(export(form := FORMS[name]))
    result, _, _ = quantize(file, *flags.split())
    grids = defaultdict(set)
    for _, end, tensor in ends(result):
        if end.startswith("kv_"):
            grid = (
                TYPE_NAMES[tensor.type],
                *tensor.quantization.scale,
                *tensor.quantization.zeroPoint,
            )
            grids[end.replace("slice", "cache")].add(grid)
        else:
            assert TYPE_NAMES[tensor.type] in ("float32", "int32", "bool"), end
    assert len(grids) == 2 * form.layers
    assert all(
        [(kind, zero) for kind, _, zero in grid] == [(type_name, 0)] for grid in grids.values()
    )
    assert divergence(logits(file, form), logits(result, form)) < most


def test_integer_ends_leave_the_mask_in_float(quantize):
    result, _, _ = quantize(pack(export(Form())), "--io-type", "int8")
    types = {end: TYPE_NAMES[tensor.type] for _, end, tensor in ends(result)}
    assert (types["mask"], types["kv_cache_k_0"], types["logits"]) == ("float32", "int8", "int8")


def test_verify_copies_a_cache_as_integers_so_scales_that_differ_show(quantize, tmp_path):
    sound, _, _ = quantize(file := pack(export(Form())), "--cache-type", "int8")
    settings, (kind, role, content) = unpack(sound)
    scales = [t.quantization.scale[0] for _, end, t in ends(sound) if end == "kv_cache_v_0"]
    # Those of prefill and those of decode lie at the two ends of the file.
    old, new = np.float32(scales[0]).tobytes(), np.float32(scales[0] / 3).tobytes()
    broken = pack([settings, (kind, role, content.replace(old, new, content.count(old) // 2))])
    np.save(tmp_path / "tokens.npy", FRESH)
    figures = []
    for candidate in (sound, broken):
        (tmp_path / "c").write_bytes(candidate)
        flags = ("--data", tmp_path / "tokens.npy", "--metric", "perplexity")
        text = tool("verify", tmp_path / "m.litertlm", tmp_path / "c", *flags, status=None).stdout
        figures.append(float(re.search(r"KL divergence (\S+)", text)[1]))
    assert figures[0] == pytest.approx(
        divergence(logits(file, Form()), logits(sound, Form())), rel=0.5
    )
    assert figures[1] > 5 * figures[0]


def test_a_long_text_is_fitted_in_pieces_and_judged_in_windows(quantize, tmp_path):
    file, text = pack(export(form := Form(capacities=(700,)))), tokens(2, 600, seed=1)
    np.save(data := tmp_path / "tokens.npy", text)
    flags = ("--mode", "weight-only", "--weight-bits", 4, "--metric", "perplexity")
    result, _, report = quantize(file, *flags, "--calib", data, "--eval", data)
    scores = logits(result, form, text)[:, :-1].astype("f8")
    loss = np.log(np.exp(scores).sum(2)) - np.take_along_axis(scores, text[:, 1:, None], 2)[..., 0]
    assert report["comparison"]["metric"]["candidate"] == pytest.approx(
        np.exp(loss.mean()), rel=1e-4
    )
    assert report["conversion"]["method_layers"]["weight rounding"] > 7 * form.layers


def test_integers_hold_at_positions_that_calibration_never_saw(quantize, tmp_path):
    np.save(tmp_path / "tokens.npy", tokens(32, 8, seed=1))
    file, late = pack(export(Form())), tokens(2, 64, seed=3)
    result, _, _ = quantize(file, "--mode", "int16x8", "--calib", tmp_path / "tokens.npy")
    assert divergence(*(logits(each, Form(), late)[:, 32:] for each in (file, result))) < 0.01


def test_composites_stay_and_dropped_signatures_keep_their_helpers(quantize):
    file = pack(export(form := Form(gpu=True, embedder="each", prefills=(4, 16))))
    result, _, _ = quantize(file, *FOUR_BITS, "--signature", "decode", "--signature", "prefill_4")
    assert "prefill_16" not in {key for key, _, _ in ends(result)}
    assert op_names(unpack(result)[1][2]).count("STABLEHLO_COMPOSITE") == 4 * form.layers
    assert divergence(logits(file, form), logits(result, form)) < 0.1


def test_a_ring_needs_the_window_from_the_settings(quantize, tmp_path):
    np.save(tmp_path / "tokens.npy", FRESH)
    file = pack([s for s in export(FORMS["ring"]) if s[0] != EXECUTOR])
    assert "sliding window" in quantize(file, "--calib", tmp_path / "tokens.npy", status=(2,))
