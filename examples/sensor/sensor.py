"""From a Keras sensor model to a C array for TFLite Micro: python sensor.py [FOLDER]

It needs tensorflow and tflq. The data is made up: windows of three accelerations in g and three
turn rates in degrees a second, for four kinds of movement.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tflq
from numpy.typing import NDArray

STEPS, CLASSES = 64, 4
UNITS = np.array([0.2, 0.2, 0.2, 100, 100, 100])
AT_REST = np.array([0, 0, 1, 0, 0, 0])


def record(count: int, seed: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """A kind of movement is a swing of its own pace along one axis of acceleration."""
    random = np.random.default_rng(seed)
    kinds = random.integers(CLASSES, size=count)
    phases = np.outer(0.2 + 0.1 * kinds, np.arange(STEPS)) + random.uniform(0, 7, (count, 1))
    windows = random.normal(size=(count, STEPS, 6))
    windows[np.arange(count), :, kinds % 3] += np.sin(phases)
    return (windows * UNITS + AT_REST).astype(np.float32), kinds


def main() -> None:
    keras.utils.set_random_seed(0)
    (windows, kinds), (test_windows, test_kinds) = record(2000, 0), record(500, 1)
    normalization = keras.layers.Normalization()
    normalization.adapt(windows)
    model = keras.Sequential(
        [
            keras.Input((STEPS, 6)),
            normalization,
            keras.layers.Conv1D(16, 8, strides=4, activation="relu"),
            keras.layers.GRU(16),
            keras.layers.Dense(CLASSES, activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    model.fit(windows, kinds, epochs=6, verbose=0)

    # With a batch of one, the GRU is exported in builtin operators.
    x = keras.Input(model.input_shape[1:], batch_size=1)
    content = tf.lite.TFLiteConverter.from_keras_model(keras.Model(x, model(x))).convert()

    report = tflq.quantize(
        content,
        windows[:256],
        eval=test_windows,
        labels=test_kinds,
        target="micro",
        io_type="int8",
        lift_normalization=True,
        max_arena="16K",
        max_drop=2,
        documents=["c-array"],
        c_name="sensor",
    )
    print(report)
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    (folder / "sensor.c").write_text(report.documents["c-array"])


if __name__ == "__main__":
    main()
