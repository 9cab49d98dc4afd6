"""The models and data that the benchmarks run on. README.md describes the folder's layout.

The peers import this too, so it needs only NumPy and Pillow.
"""

import csv
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Case:
    """A float model with one input, and its data."""

    folder: Path
    spec: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "Case":
        return cls(folder, json.loads((folder / "case.json").read_text()))

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def model(self) -> Path:
        return self.folder / "model.tflite"

    @property
    def shape(self) -> list[int]:
        return list(self.spec["input"]["shape"])

    def path(self, key: str) -> Path:
        return (self.folder / str(self.spec[key])).resolve()

    def calibration_flags(self) -> list[str]:
        flags = ["--calib", str(self.path("calib"))]
        if self.spec["calib_format"] == "images":
            for key in ("mean", "std"):
                flags += [f"--{key}", ",".join(map(str, np.ravel(self.spec["preprocess"][key])))]
        return flags

    def calibration(self) -> Iterator[Floats]:
        for file in sorted(self.path("calib").iterdir()):
            if self.spec["calib_format"] == "images":
                yield self._image(file)
            else:
                yield np.load(file).reshape(self.shape)

    def evaluation(self) -> Iterator[Floats]:
        if self.spec["eval_format"] == "images":
            yield from map(self._image, sorted(self.path("eval").iterdir()))
            return
        for row in np.load(self.path("eval"))["x"]:
            # A row may hold several inputs, such as the windows of one recording.
            yield from self._normalized(row).reshape(-1, *self.shape)

    def leading_evaluation(self, count: int) -> Floats:
        return np.stack(list(islice(self.evaluation(), count)))

    def score(self, first_output: Floats) -> float | None:
        """The task's own metric on the evaluation data, or None without labels."""
        if not self.spec["labels"]:
            return None
        labels = np.load(self.path("labels"))["y"]
        rows = first_output.reshape(len(labels), -1)
        match self.spec["metric"]:
            case "top1":
                return float(np.mean(rows.argmax(1) - self.spec["label_offset"] == labels))
            case "auc_mse":
                inputs = np.stack(list(self.evaluation())).reshape(rows.shape)
                return _area_under_roc(np.square(rows - inputs).mean(1), labels == 1)
            case "iou":
                return _intersection_over_union(first_output, labels, self.spec["label_offset"])
            case unknown:
                raise ValueError(f"{self.name}: unknown metric '{unknown}'")

    def _normalized(self, values: NDArray[Any]) -> Floats:
        mean, std = (np.asarray(self.spec["preprocess"][k], np.float32) for k in ("mean", "std"))
        return np.asarray((values.astype(np.float32) - mean) / std)

    def _image(self, file: Path) -> Floats:
        height, width = self.shape[1:3]
        with Image.open(file) as stored:
            image = stored.convert(self.spec["preprocess"]["color"])
        pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
        return self._normalized(pixels).reshape(self.shape)


def _area_under_roc(scores: Floats, positive: NDArray[np.bool_]) -> float:
    negatives = np.sort(scores[~positive])
    return float(np.searchsorted(negatives, scores[positive]).mean() / len(negatives))


def _intersection_over_union(output: Floats, masks: NDArray[np.uint8], person: int) -> float:
    maps = output.reshape(len(masks), *output.shape[-3:])
    found = maps[..., 0] > 0.5 if maps.shape[-1] == 1 else maps.argmax(-1) == person
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip(found.shape[1:], masks.shape[1:], strict=True)
    )
    wanted = masks[:, rows][:, :, columns] > 0
    return float(np.count_nonzero(found & wanted) / np.count_nonzero(found | wanted))


def load(corpus: Path, names: Sequence[str]) -> list[Case]:
    """The named cases, or all of them."""
    known = sorted(file.parent.name for file in corpus.glob("*/case.json"))
    if not known:
        raise SystemExit(f"{corpus} has no folder with a case.json; see benchmarks/README.md")
    if unknown := [name for name in names if name not in known]:
        raise SystemExit(f"{corpus} lacks {', '.join(unknown)}; it has {', '.join(known)}")
    return [Case.read(corpus / name) for name in names or known]


def int8_flags(case: Case) -> list[str]:
    """What the corpus adds to the command for this case, such as --integer-only."""
    table = case.folder.parent / "targets.tsv"
    lines = table.read_text().splitlines() if table.exists() else []
    flags = {row["case"]: row["flags"] for row in csv.DictReader(lines, delimiter="\t")}
    return [flag for flag in flags.get(case.name, "").split() if flag != "-"]
