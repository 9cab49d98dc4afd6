"""What to tell a caller who passes a training framework's model in place of a .tflite file."""

from __future__ import annotations

from ._types import UsageError

_KERAS = """a Keras model. Export it with a batch of one, which also keeps recurrent layers builtin:

    x = keras.Input(model.input_shape[1:], batch_size=1)
    content = tf.lite.TFLiteConverter.from_keras_model(keras.Model(x, model(x))).convert()"""

_PYTORCH = """a PyTorch model. Export it with the package litert-torch:

    litert_torch.convert(model.eval(), (example_input,)).export("model.tflite")
    content = "model.tflite\""""

_EXPORTED = """a model that litert-torch has converted. Write its file:

    model.export("model.tflite")
    content = "model.tflite\""""

_CONVERTER = """a TFLiteConverter. Let it convert, with no optimizations set:

    content = converter.convert()"""

_TENSORFLOW = """a TensorFlow object. Save it as a SavedModel, and convert that:

    content = tf.lite.TFLiteConverter.from_saved_model(folder).convert()"""

# By the modules of a class and its bases, so that no framework has to be imported. Keras comes
# first, since its models derive from their backend's classes too.
_ADVICE = {
    "keras.": _KERAS,
    "tf_keras.": _KERAS,
    "litert_torch.": _EXPORTED,
    "ai_edge_torch.": _EXPORTED,
    "torch.": _PYTORCH,
    "tensorflow.lite.python.lite.": _CONVERTER,
    "tensorflow.": _TENSORFLOW,
}


class ModelTypeError(UsageError, TypeError):
    """The model is neither a path nor bytes."""


def export_advice(model: object) -> str:
    modules = [f"{base.__module__}." for base in type(model).__mro__]
    start = "tflq takes a .tflite file, as a path or as bytes, but this is"
    for prefix, advice in _ADVICE.items():
        if any(module.startswith(prefix) for module in modules):
            return f"{start} {advice}\n\nThen pass `content` to tflq."
    return f"{start} of the type {type(model).__name__}"
