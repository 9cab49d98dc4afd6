"""Shared weights, caches, composites and widths by layer, on a tiny decoder in the real runtime."""

import json
import re

import numpy as np
import pytest

from builder import Spec, op_names, parse
from decoders import (
    CAPACITY,
    HIDDEN,
    LAYERS,
    VOCABULARY,
    WIDTH,
    decode,
    divergence,
    sequences,
    with_cache,
    without_cache,
)
from net import TYPE_NAMES, Net, convert, integers
from oracle import run_real, tool

NARROW = ("--mode", "dynamic", "--weight-bits", 4)
TOKENS = {None: {"tokens": sequences(32)}}
FRESH = sequences(8, seed=2)
DENSE_LAYERS = 6 * LAYERS + 1


def plain_divergence(result, backend="xnnpack"):
    want, got = (
        run_real(m, [FRESH], b)
        for m, b in [(result.original, "optimized"), (result.model, backend)]
    )
    return divergence(want["logits"], got["logits"])


def cached_divergence(result, backend="xnnpack", prompt=0, tokens=FRESH):
    want = decode(result.original, tokens, "optimized", prompt)
    return divergence(want, decode(result.model, tokens, backend, prompt))


def stored(result, size):
    """The types of the distinct constants with so many elements."""
    return [t for t in ("float32", "int8", "int4", "int2") for _ in result.constants(t, size)]


def layers_of(method, result):
    found = re.search(rf"{method} \((\d+) layers?\)", result.text)
    return int(found[1]) if found else 0


@pytest.mark.parametrize("blocks", [(), ("--block-size", 32)])
@pytest.mark.parametrize("gathers", [False, True])
def test_a_tied_table_is_fitted_and_stored_once(gathers, blocks):
    n = without_cache(gathers=gathers)
    fitted, unfitted = (
        convert(n, *NARROW, *blocks, "--no-rescue", calib=data) for data in (TOKENS, {})
    )
    assert stored(fitted, VOCABULARY * WIDTH) == ["int4"]
    assert layers_of("weight rounding", fitted) == DENSE_LAYERS
    assert (
        "weight rounding" not in unfitted.text
        and layers_of("scale search", unfitted) >= DENSE_LAYERS
    )
    for backend in ("xnnpack", "optimized"):
        assert plain_divergence(fitted, backend) < 0.7 * plain_divergence(unfitted, backend)


@pytest.mark.parametrize(
    ("flags", "gathers", "type_name"),
    [
        ("", False, "int8"),
        ("", True, "int8"),
        ("--weight-bits 4", False, "int4"),
        ("--mode int16x8", False, "int8"),
        ("--mode dynamic", True, "int8"),
        ("--mode weight-only --weight-bits 4", False, "int4"),
        ("--mode dynamic --weight-bits 2 --block-size 32", False, "int2"),
        ("--mode dynamic --weight-bits 4 --keep-8-bit EMBEDDING_LOOKUP", False, "int8"),
    ],
)
def test_a_tied_table_is_stored_once_in_every_mode(flags, gathers, type_name):
    n = Net()
    table = n.weights(96, 64)
    ids = n.feed("ids", (12,), lambda random, shape: random.integers(0, 96, shape), "int32")
    rows = (
        n.gather(table, ids) if gathers else n.op("EMBEDDING_LOOKUP", [ids, table], Spec((12, 64)))
    )
    result = convert(
        n.out(y=n.dense(n.map("TANH", rows), 96, w=table)),
        *flags.split(),
        "--no-rescue",
        "--min-sqnr",
        0,
    )
    assert stored(result, 96 * 64) == [type_name]
    assert layers_of("weight rounding", result) == 1
    least = {"int8": 30, "int4": 14, "int2": 3}[type_name]
    assert result.sqnr(backends=["xnnpack", "optimized"]) > least


@pytest.mark.parametrize("mode", ["int8", "dynamic"])
def test_signatures_share_weights_that_fit_both(mode):
    """Each signature's inputs fill other directions, and they read the layers in opposite orders."""
    n = Net()
    weights = n.random.normal(0, 0.2, (2, 64, 64))
    for key, order in [("a", [0, 1]), ("b", [1, 0])]:
        basis = n.random.normal(size=(4, 64))
        x = n.feed(
            key, (8, 64), lambda random, shape, b=basis: random.normal(size=(*shape[:-1], 4)) @ b
        )
        for i in order:
            x = n.dense(x, 64, w=n.floats(weights[i]))
        n.out(y=x).signature(key)
        if key == "a":
            n.subgraph()
    flags = ("--mode", mode, "--weight-bits", 4, "--no-rescue")
    fitted, plain = convert(n.share_buffers(), *flags), convert(n, *flags, "--no-weight-rounding")
    assert len(fitted.constants("int4", 64 * 64)) == 2
    assert "weight rounding" not in plain.text
    for key in "ab":
        assert fitted.sqnr(signature=key) > plain.sqnr(signature=key) + 8


def test_a_hessian_that_the_budget_cuts_is_named_and_rounds_worse():
    n = Net()
    basis = n.random.normal(size=(200, 1024))
    x = n.feed(
        "x", (32, 1024), lambda random, shape: random.normal(size=(*shape[:-1], 200)) @ basis
    )
    n.out(y=n.dense(x, 16))
    whole, cut = (convert(n, *NARROW, "--memory-budget", size) for size in ("1G", "8M"))
    assert "--memory-budget" in cut.text and "--memory-budget" not in whole.text
    assert whole.sqnr() > cut.sqnr() + 2


@pytest.mark.parametrize(
    "form",
    [{}, {"takes_mask": True, "composites": True}, {"prefills": (4, 8)}, {"prefills": (8, 32)}],
)
def test_tokens_alone_fit_a_model_with_a_cache_as_well_as_one_without(form):
    result = convert(with_cache(**form), *NARROW, calib=TOKENS)
    assert layers_of("weight rounding", result) == DENSE_LAYERS
    # Random weights cannot predict the tokens, and the summary rightly says so.
    assert result.text.count("warning:") == result.text.count("worse than guessing") == 1
    assert len(result.constants("int4", HIDDEN * WIDTH)) == 2 * LAYERS
    assert "CUSTOM" not in result.ops and len(parse(result.model).signatureDefs) == len(
        result.net.model.signatureDefs
    )
    without = plain_divergence(convert(without_cache(), *NARROW, calib=TOKENS))
    assert cached_divergence(result) < 1.25 * without
    assert (
        cached_divergence(result, "optimized", prompt=form.get("prefills", [0])[0]) < 1.4 * without
    )


@pytest.mark.parametrize("form", [{}, {"takes_mask": True}, {"prefills": (4, 12)}])
def test_run_gives_the_logits_of_decoding_token_by_token(form, tmp_path):
    model, tokens = with_cache(**form).build(), sequences(3, CAPACITY - 1)
    want = decode(model, tokens).reshape(3, 1, -1, VOCABULARY)
    tokens[2, :, 9:], want[2, :, 9:] = -1, 0
    (tmp_path / "m.tflite").write_bytes(model)
    np.save(tmp_path / "tokens.npy", tokens[:, 0].astype(np.int64))
    tool("run", tmp_path / "m.tflite", "--data", tmp_path / "tokens.npy", "-o", tmp_path / "o.npz")
    np.testing.assert_allclose(np.load(tmp_path / "o.npz")["logits"], want, atol=1e-3)


def test_the_reported_perplexity_is_that_of_decoding(tmp_path):
    np.save(tmp_path / "eval.npy", FRESH)
    flags = (
        "--eval",
        tmp_path / "eval.npy",
        "--metric",
        "perplexity",
        "--json",
        tmp_path / "r.json",
    )
    result = convert(with_cache(), *NARROW, *flags, "--layers", calib=TOKENS)
    logits = decode(result.model, FRESH).reshape(8, 16, -1)[:, :-1].astype(np.float64)
    chosen = np.take_along_axis(logits, FRESH[:, 0, 1:, None], 2)[..., 0]
    report = json.loads((tmp_path / "r.json").read_text())
    want = np.exp(np.mean(np.log(np.exp(logits).sum(2)) - chosen))
    assert report["comparison"]["metric"]["candidate"] == pytest.approx(want, rel=0.02)
    assert report["conversion"]["method_layers"]["weight rounding"] == DENSE_LAYERS


def test_tokens_calibrate_every_signature_in_int8():
    result = convert(with_cache((8, 16)), "--no-rescue", calib=TOKENS)
    assert "had no data" not in result.text
    assert "FULLY_CONNECTED" not in result.computing_in("float32")
    assert len(result.constants("int8", HIDDEN * WIDTH)) == 2 * LAYERS
    assert cached_divergence(result, prompt=8) < 0.02


def test_statistics_from_tokens_serve_a_later_conversion(tmp_path):
    n, stats = with_cache(), tmp_path / "m.stats"
    (tmp_path / "m.tflite").write_bytes(n.build())
    np.save(tmp_path / "tokens.npy", TOKENS[None]["tokens"])
    tool("calibrate", tmp_path / "m.tflite", "--calib", tmp_path / "tokens.npy", "-o", stats)
    result = convert(n, "--stats", stats, calib={})
    assert "FULLY_CONNECTED" not in result.computing_in("float32")
    assert cached_divergence(result, prompt=0) < 0.03
    (tmp_path / "q.tflite").write_bytes(result.model)
    paths = [tmp_path / name for name in ("m.tflite", "q.tflite")]
    flags = ("--data", tmp_path / "tokens.npy", "--metric", "perplexity")
    assert "KL divergence" in tool("verify", *paths, *flags).stdout


def test_sequences_may_differ_in_length(tmp_path):
    for length in range(3, 19):
        np.save(tmp_path / f"{length}.npy", sequences(1, length, length)[0, 0])
    result = convert(with_cache(), *NARROW, "--calib", tmp_path, calib={})
    assert layers_of("weight rounding", result) == DENSE_LAYERS


def test_data_for_each_signature_still_works():
    n = with_cache()
    n.draws |= {
        "tokens": integers(0, VOCABULARY),
        "input_pos": lambda _, shape: np.indices(shape)[1],
    }
    result = convert(n, *NARROW, calib=8)
    assert (
        layers_of("weight rounding", result) == DENSE_LAYERS
        and "token sequences" not in result.text
    )


def test_integer_caches_pass_between_signatures():
    # A range method that is named keeps the fit, which gains nothing on so small a model.
    flags = ["--io-type", "int8", "--ranges", "mse", "--no-rescue", "--min-sqnr", 15]
    result = convert(with_cache(), *flags, calib=TOKENS)
    assert layers_of("weight rounding", result) > 0 and "--state" not in result.text


def test_results_do_not_depend_on_padding_or_threads():
    padded = np.pad(TOKENS[None]["tokens"][..., :11], [(0, 0), (0, 0), (0, 9)], constant_values=-1)
    short = convert(with_cache(), *NARROW, calib={None: {"tokens": padded[..., :11]}})
    assert (
        convert(with_cache(), *NARROW, calib={None: {"tokens": padded}}, threads=3).model
        == short.model
    )


@pytest.mark.parametrize(
    ("tokens", "words"),
    [
        (sequences(4, CAPACITY + 1), "the model's cache holds 32"),
        (sequences(4) + VOCABULARY, "the model's own tokenizer"),
        (np.int32([[[1, -1, 2]]]), "only at its end"),
    ],
)
def test_sequences_that_the_model_cannot_take_are_refused(tokens, words):
    assert words in convert(with_cache(), *NARROW, calib={None: {"tokens": tokens}}, status=3).text


def test_an_input_that_tokens_do_not_give_is_named():
    n = with_cache()
    n.model.signatureDefs[-1].inputs[1].name = "adapter"
    text = convert(n, *NARROW, calib=TOKENS, status=2).text
    assert "'adapter'" in text and "SIGNATURE=PATH" in text


@pytest.mark.parametrize(
    ("flags", "survive"),
    [
        ("--mode dynamic --weight-bits 4", True),
        ("--mode weight-only", True),
        ("--mode float16", True),
        ("--recipe dynamic_wi4b32_afp32", True),
        ("--mode dynamic --runtime tflite-2.14", False),
        ("--no-rescue", False),
    ],
)
def test_composites_survive_where_activations_stay_float(flags, survive):
    def composites(model):
        graphs = parse(model).subgraphs
        calls = [
            (g, op) for g in graphs for op in g.operators if hasattr(op.builtinOptions2, "name")
        ]
        return [
            (op.builtinOptions2.name, [list(g.tensors[t].shape) for t in op.inputs])
            for g, op in calls
        ]

    result = convert(without_cache(composites=True), *flags.split(), calib=TOKENS)
    assert len(composites(result.original)) == 3 * LAYERS + 1
    assert composites(result.model) == (composites(result.original) if survive else [])
    assert plain_divergence(result) < (0.07 if "4" in flags.replace("14", "") else 0.02)


@pytest.mark.parametrize("handed", [False, True])
def test_the_weights_of_a_composite_are_quantized(handed):
    n = Net()
    operands = [n.feed("x", (4, 64)), *[n.weights(32, 64)] * handed]
    n.out(y=n.composite("test.dense", operands, lambda x, w=None: n.dense(x, 32, w=w)))
    result = convert(n, "--mode", "dynamic")
    assert stored(result, 32 * 64) == ["int8"] and layers_of("weight rounding", result) == 1
    assert ("STABLEHLO_COMPOSITE" in op_names(result.model)) != handed
    assert result.sqnr() > 35


def widths(result):
    """Of each dense layer that the model had, by its name."""
    return {
        tensors[-1].name.decode(): TYPE_NAMES[tensors[1].type]
        for tensors in result.operands("FULLY_CONNECTED")
        if TYPE_NAMES[tensors[1].type] != "float32"
    }


def test_chosen_layers_keep_8_bits():
    result = convert(
        without_cache(),
        *NARROW,
        "--block-size",
        32,
        "--keep-8-bit",
        "^down",
        "--no-rescue",
        calib={},
    )
    assert {name for name, kind in widths(result).items() if kind == "int8"} == {
        "down0_out",
        "down1_out",
    }
    assert (
        "no operator with weights"
        in convert(without_cache(), *NARROW, "--keep-8-bit", "GELU", calib={}, status=2).text
    )
    assert (
        "needs --weight-bits"
        in convert(without_cache(), "--keep-8-bit", "down", calib={}, status=2).text
    )


@pytest.mark.parametrize("cache", [False, True])
def test_widths_for_a_size_beat_one_width_and_come_back_from_the_recipe(cache, tmp_path):
    n, measure = (with_cache(), cached_divergence) if cache else (without_cache(), plain_divergence)
    uniform = convert(n, *NARROW, calib=TOKENS)
    size, recipe = len(uniform.model) + 14_000, tmp_path / "recipe.json"
    flags = ("--mode", "dynamic", "--auto-precision", "--max-size", size, "--save-recipe", recipe)
    chosen = convert(n, *flags, calib=TOKENS)
    assert size - 5000 < len(chosen.model) <= size
    assert {"int4", "int8"} <= set(widths(chosen).values())
    assert measure(chosen) < 0.7 * measure(uniform)
    assert convert(n, "--recipe", recipe, calib=TOKENS).model == chosen.model


@pytest.mark.parametrize("looped", [False, True])
def test_the_most_sensitive_layer_gets_the_most_bits(looped):
    n = Net()
    x = n.feed("x", (4, 128))
    if looped:
        (x,) = n.loop(2, [x], lambda _, value: [n.map("TANH", value)])
    gains = {"faint": 0.002, "middle": 0.1, "loud": 3}
    parts = [n.named(n.dense(x, 128, gain=gain), name) for name, gain in gains.items()]
    n.out(y=n.zip("ADD", n.zip("ADD", *parts[:2]), parts[2]))
    flags = ("--mode", "dynamic", "--no-graph-rewrites", "--auto-precision", "--max-size")
    least = convert(n, *flags, 1000, status=1)
    assert set(widths(least).values()) == {"int2"} and "cannot meet" in least.text
    result = convert(n, *flags, len(least.model) + 128 * 128 + 1000)
    assert widths(result) == {"faint": "int2", "middle": "int4", "loud": "int8"}
