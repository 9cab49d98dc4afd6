"""Post-training quantization of TensorFlow Lite models.

    report = tflq.quantize("model.tflite", representative_dataset, min_sqnr=20)
    report.save("model_int8.tflite")

Keyword options are the flags of `quantize_model`, with underscores. The work runs without the GIL.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _native
from ._call import execute
from ._litert import litert_library
from ._types import (
    Data,
    Error,
    GateError,
    InputError,
    Model,
    Options,
    Report,
    UsageError,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "Error",
    "GateError",
    "InputError",
    "Options",
    "Report",
    "UsageError",
    "calibrate",
    "inspect",
    "litert_library",
    "quantize",
    "verify",
]
__version__: str = _native.library.tflq_version().decode()


def quantize(
    model: Model, representative_dataset: Data | None = None, **options: Unpack[Options]
) -> Report:
    """Quantizes a float model, given as bytes or a path, and verifies the result.

    The data is a path, a list of paths, an iterable of samples, or a function that returns one. As
    in TensorFlow, a sample is a list of arrays in input order, a dict by input name, or a pair of
    a signature's key and such a dict. A failed gate raises GateError, which holds the report.
    """
    return execute("tflq_quantize", [model], {"calib": representative_dataset, **options})


def verify(
    reference: Model, candidate: Model, data: Data | None = None, **options: Unpack[Options]
) -> Report:
    """Compares two models on data, whoever made them. A failed gate raises GateError.

    Only a metric of the caller's own needs no data.
    """
    return execute("tflq_verify", [reference, candidate], {"data": data, **options})


def calibrate(model: Model, representative_dataset: Data, **options: Unpack[Options]) -> Report:
    """Gathers statistics. The report's output can be passed in `stats` to `quantize`."""
    return execute("tflq_calibrate", [model], {"calib": representative_dataset, **options})


def inspect(model: Model, **options: Unpack[Options]) -> Report:
    """Describes a model's signatures, operators and quantization."""
    return execute("tflq_inspect", [model], options)
