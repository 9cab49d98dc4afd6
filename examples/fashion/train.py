"""Makes the example: trains a small CNN on Fashion-MNIST, and saves it with some of the data.

Needs TensorFlow, Pillow and Debian's dataset-fashion-mnist.
"""

import gzip
import tempfile
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from PIL import Image
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

HERE = Path(__file__).resolve().parent
DATASET = Path("/usr/share/datasets/fashion-mnist")
CALIBRATION_IMAGES = 100
EVALUATION_IMAGES = 1000


def load(split: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    def read(name: str, header: int) -> NDArray[np.uint8]:
        content = gzip.decompress((DATASET / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 28, 28, 1), read("labels-idx1", 8)


def build() -> Any:
    layers = tf.keras.layers
    values = image = tf.keras.Input((28, 28, 1), name="image")
    for layer in (
        layers.Conv2D(16, 3, strides=2, padding="same"),
        layers.DepthwiseConv2D(3, strides=2, padding="same"),
        layers.Conv2D(32, 1),
        layers.Conv2D(48, 3, strides=2),
    ):
        values = layers.ReLU(6)(layers.BatchNormalization(momentum=0.9)(layer(values)))
    scores = layers.Dense(10, activation="softmax")(layers.Reshape((3 * 3 * 48,))(values))
    return tf.keras.Model(image, scores)


def to_tflite(model: Any) -> bytes:
    archive = tf.keras.export.ExportArchive()
    archive.track(model)
    spec = tf.TensorSpec((1, 28, 28, 1), tf.float32, name="image")
    archive.add_endpoint("serving_default", lambda image: {"scores": model(image)}, [spec])
    with tempfile.TemporaryDirectory() as folder:
        archive.write_out(folder)
        return bytes(tf.lite.TFLiteConverter.from_saved_model(folder).convert())


def with_normalization(content: bytes, mean: float, std: float) -> bytes:
    """Adds TFLite metadata that holds the input's normalization; see schema/*metadata.fbs."""
    builder = flatbuffers.Builder()

    def table(offsets: dict[int, int], union_tag: int = 0) -> int:
        builder.StartObject(max(offsets) + 1)
        builder.PrependUint8Slot(0, union_tag, 0)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        return int(builder.EndObject())

    values = [builder.CreateNumpyVector(np.array([value], np.float32)) for value in (mean, std)]
    inner = table({1: table(dict(enumerate(values)))}, union_tag=1)
    # The input's steps, the subgraph's inputs and the model's subgraphs, with one entry each.
    for slot in 4, 2, 3:
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(inner)
        inner = table({slot: builder.EndVector()})
    builder.Finish(inner, b"M001")

    model = flatbuffer_utils.convert_bytearray_to_object(bytearray(content))
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data = np.frombuffer(builder.Output(), np.uint8)
    entry.name, entry.buffer = "TFLITE_METADATA", len(model.buffers)
    model.buffers.append(buffer)
    model.metadata.append(entry)
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def main() -> None:
    tf.keras.utils.set_random_seed(0)
    (images, labels), (test_images, test_labels) = load("train"), load("t10k")
    model = build()
    model.compile(
        tf.keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["acc"]
    )
    model.fit(images / np.float32(255), labels, batch_size=128, epochs=3, verbose=2)
    (HERE / "model.tflite").write_bytes(with_normalization(to_tflite(model), 0, 255))

    (HERE / "calib").mkdir(exist_ok=True)
    for index, image in enumerate(images[:CALIBRATION_IMAGES]):
        Image.fromarray(image[..., 0]).save(HERE / "calib" / f"{index:03}.png", optimize=True)
    evaluation = test_images[:EVALUATION_IMAGES] / np.float32(255)
    np.savez_compressed(HERE / "eval.npz", image=evaluation)
    np.savetxt(HERE / "labels.txt", test_labels[:EVALUATION_IMAGES], "%d")


if __name__ == "__main__":
    main()
