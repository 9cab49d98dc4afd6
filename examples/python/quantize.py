"""Usage: python quantize.py examples/fashion OUTPUT.tflite"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tflq
from numpy.typing import NDArray
from PIL import Image

folder = Path(sys.argv[1])


def representative_dataset() -> Iterator[list[NDArray[np.float32]]]:
    for path in sorted((folder / "calib").iterdir()):
        pixels = np.asarray(Image.open(path), np.float32)
        yield [pixels.reshape(1, 28, 28, 1) / np.float32(255)]


report = tflq.quantize(folder / "model.tflite", representative_dataset, min_sqnr=20)
print(report)
report.save(sys.argv[2])
