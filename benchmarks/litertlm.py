"""KL divergence, size and tokens a second of a .litertlm, beside Google's quantizer and llama.cpp.

CONTAINER is the float model as it ships. PLAIN is a .tflite of the same weights without a cache,
which takes `tokens` of shape [1, T], and GGUF is llama.cpp's file of them in float32. CALIB and EVAL
are texts. All are judged on the same tokens: the second halves of llama.cpp's chunks of T.

Google's calibrated recipe is applied to PLAIN. Its speed is that of the same form without data.
It needs litert-lm-api, litert-quantizer, and llama.cpp's programs on the path.
"""

import json
import re
import shlex
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import litert_lm
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from harness import cost_of, new_parser, output_of, print_setup, print_table, progress
from litert_quantizer import calibrator, quantizer, recipe, recipe_manager

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/oracle"))
import containers

CHUNKS = 32
OURS = ["", "--cache-type int8"]
MAKERS = ["tflq", "google", "llama.cpp"]


def log_probabilities(model: bytes, sequences: Any) -> Any:
    """Of the judged positions. Caches are resized to the sequences, which changes no result."""
    interpreter, length = Interpreter(model_content=model), sequences.shape[1]
    rows = []
    if "decode" not in interpreter.get_signature_list():
        whole = interpreter.get_signature_runner()
        rows = [next(iter(whole(tokens=tokens[None]).values()))[0] for tokens in sequences]
    else:
        decode = interpreter.get_signature_runner("decode")
        inputs, masks = decode.get_input_details(), np.where(np.tri(length), 0, -1e30).astype("f4")
        slots = inputs["mask"]["shape"][-1]
        empty = {
            name: np.zeros([length if n == slots else n for n in cache["shape"]], cache["dtype"])
            for name, cache in inputs.items()
            if name.startswith("kv_")
        }
        for tokens in sequences:
            state = dict(empty)
            for at in range(length):
                step = {"tokens": tokens[None, [at]], "input_pos": np.array([at], "i4")}
                state = decode(**step, mask=masks[None, None, [at]], **state)
                rows.append(state.pop("logits"))
    logits = np.reshape(rows, (len(sequences), length, -1))[:, length // 2 : -1]
    logits = logits - logits.max(-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def tokens_a_second(container: Path, text: str) -> str:
    """In LiteRT-LM on one thread, by processor time."""
    cpu = litert_lm.Backend.CPU(thread_count=1)
    engine = litert_lm.Engine(str(container), cpu, cache_dir=":nocache")
    tokens, rates = engine.tokenize(text)[:72], []
    for _ in range(2):
        with engine.create_session(apply_prompt_template=False) as session:
            session.run_prefill([engine.detokenize(tokens[:8])])
            start = time.process_time()
            scores = session.run_text_scoring([engine.detokenize(tokens[8:])], True).token_scores
            rates.append(len(scores[0]) / (time.process_time() - start))
    return f"{max(rates):.0f}"


def by_google(model: bytes, tokens: Any = None) -> bytes:
    rules = recipe.dynamic_wi4b32_afp32()
    if tokens is not None:
        rules += recipe.dynamic_wi4b32_afp32(
            operation_name="FULLY_CONNECTED", algorithm_key="OSCAR"
        )
        # It fails on a last layer whose weights are also the table.
        logits = Interpreter(model_content=model).get_output_details()[0]["name"]
        rules += recipe.dynamic_wi4b32_afp32(regex=re.escape(logits))
    job, found = quantizer.Quantizer(bytearray(model), rules), None
    if tokens is not None:
        # Quantizer.calibrate takes a recipe with OSCAR for one that needs no data.
        manager, measurer = recipe_manager.RecipeManager(), calibrator.Calibrator(model, 1)
        manager.load_quantization_recipe(rules)
        measurer.calibrate({"serving_default": [{"tokens": t[None]} for t in tokens]}, manager)
        found = measurer.get_model_qsvs()
    return bytes(job.quantize(found).quantized_model)


def main() -> None:
    parser = new_parser(__doc__)
    for name in ("container", "plain", "gguf", "calib", "eval"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--makers", nargs="+", choices=MAKERS, default=MAKERS)
    args = parser.parse_args()
    plain, text = args.plain.read_bytes(), args.eval.read_text()[:2000].strip()
    length = int(Interpreter(model_content=plain).get_input_details()[0]["shape"][1])
    chunks: list[str | Path | int] = ["-c", length, "-b", length, "--chunks", CHUNKS, "-t", 1]
    rows = []

    def add(title: str, divergence: float, size: int, speed: str) -> None:
        rows.append([title, f"{divergence:.3f}", f"{size / 2**20:.1f} MiB", speed])
        progress(" | ".join(rows[-1]))

    with tempfile.TemporaryDirectory() as name:
        base, made, tokens, weights = (
            Path(name, f) for f in ("b", "m.litertlm", "t.npy", "w.gguf")
        )
        # That file holds the tokens after 20 bytes, and then the float model's probabilities.
        run: list[str | Path | int] = ["llama-perplexity", *chunks, "--kl-divergence-base", base]
        output_of([*run, "-m", args.gguf, "-f", args.eval])
        sequences = np.fromfile(base, "i4", CHUNKS * length, offset=20).reshape(CHUNKS, length)
        ids = output_of(["llama-tokenize", "-m", args.gguf, "-f", args.calib, "--ids"])
        np.save(tokens, np.array(json.loads(ids)[: CHUNKS * length], "i4").reshape(CHUNKS, length))
        want = log_probabilities(plain, sequences) if args.makers != ["llama.cpp"] else 0

        def judge(model: bytes) -> float:
            got = log_probabilities(model, sequences)
            return float((np.exp(want) * (want - got)).sum(-1).mean())

        for flags in OURS if "tflq" in args.makers else []:
            words = shlex.split(f"--weight-bits 4 --block-size 32 {flags}")
            output_of([args.tool, args.container, *words, "-o", made])
            (model,) = (s[2] for s in containers.unpack(made.read_bytes()) if s[1])
            add(f"tflq {flags}", judge(model), len(model), tokens_a_second(made, text))

        if "google" in args.makers:
            sections = containers.unpack(args.container.read_bytes())
            sections = [
                (kind, role, by_google(body) if role else body) for kind, role, body in sections
            ]
            made.write_bytes(containers.pack(sections))
            speed = tokens_a_second(made, text)
            for title, data in [("Google, no data", None), ("Google, OSCAR", np.load(tokens))]:
                model = by_google(plain, data)
                add(title, judge(model), len(model), speed)

        if "llama.cpp" in args.makers:
            output_of(["llama-imatrix", "-m", args.gguf, "-f", args.calib, *chunks, "-o", weights])
            for kind in (["--pure", "IQ4_NL"], ["Q4_K_M"]):
                output_of(
                    [
                        "llama-quantize",
                        "--imatrix",
                        weights,
                        *kind[:-1],
                        args.gguf,
                        made,
                        kind[-1],
                        1,
                    ]
                )
                found = re.search(
                    r"Mean +KLD: +(\S+)", output_of([*run, "--kl-divergence", "-m", made])
                )
                # Its own figure is by the clock. The shorter run takes the loading off.
                bench: list[str | Path | int] = [
                    "llama-bench",
                    "-m",
                    made,
                    "-t",
                    1,
                    "-p",
                    0,
                    "-r",
                    1,
                    "-n",
                ]
                short, long = (cost_of([*bench, n], Path(name), 1).cpu for n in (16, 144))
                speed = f"{128 / (long - short):.0f}"
                add(
                    f"llama.cpp, {kind[-1]}",
                    float(found[1] if found else "nan"),
                    made.stat().st_size,
                    speed,
                )
    print_setup(args.tool)
    print_table(args.container.name, ["Made by", "KL", "Size", "Tokens a second"], rows)


if __name__ == "__main__":
    main()
