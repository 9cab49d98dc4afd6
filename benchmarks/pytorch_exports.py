"""Exports two PyTorch models with litert-torch, quantizes them, and judges the results in LiteRT.

The models are loaded by name from huggingface.co. Run it with requirements-pytorch.txt installed.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from harness import new_parser, output_of, print_setup, print_table, progress
from models import RUNTIME_VERSION

RESNET = "timm/resnet18.a1_in1k"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TOKENS = 48
CONFIGURATIONS = ("--effort fast", "--effort normal", "--mode dynamic --effort fast")

Arrays = dict[str, Any]


def export_resnet(file: Path) -> None:
    import litert_torch
    import timm
    import torch

    model = timm.create_model(f"hf_hub:{RESNET}", pretrained=True).eval()
    litert_torch.convert(model, (torch.zeros(1, 3, 224, 224),)).export(str(file))


def export_minilm(file: Path) -> None:
    import litert_torch
    import torch
    import transformers

    class Embedder(torch.nn.Module):  # type: ignore[misc]
        """The mean over the tokens that are not padding, as sentence-transformers takes it."""

        def __init__(self) -> None:
            super().__init__()
            self.encoder = transformers.AutoModel.from_pretrained(MINILM)

        def forward(self, tokens: Any, mask: Any) -> Any:
            states = self.encoder(input_ids=tokens, attention_mask=mask).last_hidden_state
            weights = mask.unsqueeze(-1).float()
            return (states * weights).sum(1) / weights.sum(1)

    example = {name: torch.ones(1, TOKENS, dtype=torch.int32) for name in ("tokens", "mask")}
    litert_torch.convert(Embedder().eval(), sample_kwargs=example).export(str(file))


def image_samples(tool: Path, model: Path, folder: Path, count: int) -> Arrays:
    fed = model.with_suffix(".fed.npz")
    flags: list[str | Path | int] = ["--preset", "imagenet", "--max-samples", count]
    flags += ["--dump-inputs", fed, "-o", model.with_suffix(".out.npz")]
    output_of([tool, "run", model, "--data", folder, *flags])
    return dict(np.load(fed))


def sentence_samples(folder: Path, count: int) -> Arrays:
    import transformers

    text = " ".join(" ".join(file.read_text() for file in sorted(folder.iterdir())).split())
    sentences = sorted({s for s in re.split(r"(?<=[.!?]) ", text) if 6 <= len(s.split()) <= 60})
    chosen = [sentences[i] for i in np.random.default_rng(0).permutation(len(sentences))[:count]]
    encoded = transformers.AutoTokenizer.from_pretrained(MINILM)(
        chosen, padding="max_length", truncation=True, max_length=TOKENS, return_tensors="np"
    )
    return {
        "tokens": encoded["input_ids"][:, None].astype(np.int32),
        "mask": encoded["attention_mask"][:, None].astype(np.int32),
    }


def outputs_in_runtime(file: Path, samples: Arrays) -> Any:
    run = Interpreter(model_path=str(file)).get_signature_runner()
    rows = zip(*samples.values(), strict=True)
    results = [run(**dict(zip(samples, row, strict=True))) for row in rows]
    return np.stack([next(iter(result.values())).ravel() for result in results]).astype(np.float64)


def top1_agreement(want: Any, got: Any) -> str:
    return f"{np.mean(want.argmax(1) == got.argmax(1)):.1%} same top-1"


def mean_cosine(want: Any, got: Any) -> str:
    lengths = np.linalg.norm(want, axis=1) * np.linalg.norm(got, axis=1)
    return f"cosine {np.mean((want * got).sum(1) / lengths):.4f}"


def measure(
    tool: Path, model: Path, samples: Arrays, likeness: Callable[[Any, Any], str], flags: list[str]
) -> list[list[str]]:
    """Every third sample calibrates, and the others are judged on."""
    calibration, report = model.with_suffix(".calib.npz"), model.with_suffix(".json")
    np.savez(calibration, **{name: values[::3] for name, values in samples.items()})
    judged = {name: np.delete(values, np.s_[::3], 0) for name, values in samples.items()}
    want, rows = outputs_in_runtime(model, judged), []
    for configuration in flags:
        progress(f"{model.stem} {configuration}")
        result = model.with_suffix(".quantized.tflite")
        files: list[str | Path] = ["--calib", calibration, "-o", result, "--json", report]
        output_of([tool, model, *files, *configuration.split()])
        got = outputs_in_runtime(result, judged)
        counts = json.loads(report.read_text())["operator_counts"]
        rows.append(
            [
                model.stem,
                f"`{configuration}`",
                f"{10 * np.log10(np.sum(want**2) / np.sum((want - got) ** 2)):.1f}",
                likeness(want, got),
                ", ".join(f"{n} {kind}" for kind, n in counts.items() if n and kind != "untouched"),
                f"{model.stat().st_size / result.stat().st_size:.1f}x",
            ]
        )
    return rows


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--images", type=Path, required=True, help="a folder of photographs")
    parser.add_argument(
        "--texts",
        type=Path,
        default=Path("/usr/share/common-licenses"),
        help="a folder of English text files; default: %(default)s",
    )
    parser.add_argument("--work", type=Path, required=True, help="keeps the exported models")
    parser.add_argument("--samples", type=int, default=300, help="default: %(default)s")
    parser.add_argument("--flags", action="append", help="one configuration; repeatable")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    resnet, minilm = args.work / "resnet18.tflite", args.work / "minilm.tflite"
    for file, export in ((resnet, export_resnet), (minilm, export_minilm)):
        if not file.exists():
            export(file)

    flags = args.flags or list(CONFIGURATIONS)
    images = image_samples(args.tool, resnet, args.images, args.samples)
    rows = measure(args.tool, resnet, images, top1_agreement, flags)
    sentences = sentence_samples(args.texts, args.samples)
    rows += measure(args.tool, minilm, sentences, mean_cosine, flags)
    print_setup(args.tool, [RUNTIME_VERSION])
    header = ["Model", "Flags", "SQNR, dB", "Likeness", "Operators", "Smaller"]
    print_table("Exports from PyTorch", header, rows)


if __name__ == "__main__":
    main()
