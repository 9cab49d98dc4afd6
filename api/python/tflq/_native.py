"""tflq/c_api.h, for ctypes."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

OK, USAGE, CANCELLED, INTERNAL = 0, 1, 5, 6
TYPES = {
    0: "float32",
    2: "int32",
    3: "uint8",
    4: "int64",
    6: "bool",
    7: "int16",
    9: "int8",
    10: "float64",
}
_CODES = {np.dtype(name): code for code, name in TYPES.items()}


class Struct(ctypes.Structure):
    _fields_: ClassVar[Sequence[tuple[str, Any]]] = (("struct_size", c_size_t),)

    def __init__(self, *fields: object) -> None:
        super().__init__(ctypes.sizeof(self), *fields)


class Model(Struct):
    _fields_ = (("name", c_char_p), ("data", c_char_p), ("size", c_size_t))


class Tensor(Struct):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int32)),
        ("data", c_void_p),
        ("size", c_size_t),
    )


class Call(Struct):
    _fields_ = (
        ("inputs", POINTER(POINTER(Tensor))),
        ("input_count", c_size_t),
        ("outputs", POINTER(POINTER(Tensor))),
        ("output_count", c_size_t),
        ("options", c_void_p),
        ("options_size", c_size_t),
    )


Read = CFUNCTYPE(c_int32, c_void_p, c_int64, c_void_p)
Compute = CFUNCTYPE(c_int32, c_void_p, POINTER(Call), c_void_p)
Progress = CFUNCTYPE(c_int32, c_void_p, c_char_p, c_int64, c_int64)
Metric = CFUNCTYPE(c_int32, c_void_p, c_void_p, c_size_t, c_void_p)


class Dataset(Struct):
    _fields_ = (("signature", c_char_p), ("count", c_int64), ("read", Read), ("user", c_void_p))


class CustomOp(Struct):
    _fields_ = (("name", c_char_p), ("compute", Compute), ("user", c_void_p))


_COMMAND = [POINTER(Model), c_void_p, POINTER(c_void_p)]
_FUNCTIONS: dict[str, list[Any]] = {
    "tflq_version": [c_char_p],
    "tflq_options_create": [c_void_p],
    "tflq_options_destroy": [None, c_void_p],
    "tflq_options_set": [c_int32, c_void_p, c_char_p, c_char_p],
    "tflq_options_set_bytes": [c_int32, c_void_p, c_char_p, c_char_p, c_size_t],
    "tflq_options_add_dataset": [c_int32, c_void_p, c_char_p, POINTER(Dataset)],
    "tflq_options_add_custom_op": [c_int32, c_void_p, POINTER(CustomOp)],
    "tflq_options_set_progress": [c_int32, c_void_p, Progress, c_void_p],
    "tflq_options_set_metric": [c_int32, c_void_p, Metric, c_void_p],
    "tflq_sink_add": [c_int32, c_void_p, POINTER(Tensor)],
    "tflq_quantize": [c_int32, *_COMMAND],
    "tflq_verify": [c_int32, POINTER(Model), *_COMMAND],
    "tflq_inspect": [c_int32, *_COMMAND],
    "tflq_calibrate": [c_int32, *_COMMAND],
    "tflq_report_destroy": [None, c_void_p],
    "tflq_report_get": [c_void_p, c_void_p, c_char_p, POINTER(c_size_t)],
}

_SUFFIX = {"darwin": ".dylib", "win32": ".dll"}.get(sys.platform, ".so")
# CDLL releases the GIL around every call.
library = ctypes.CDLL(str(Path(__file__).with_name("libtflq_c" + _SUFFIX)))
for _name, (_result, *_arguments) in _FUNCTIONS.items():
    getattr(library, _name).restype = _result
    getattr(library, _name).argtypes = _arguments


def bytes_at(address: int | None, size: int) -> bytes:
    """Unlike ctypes.string_at, this also takes more than 2 GB."""
    return bytes((ctypes.c_char * size).from_address(address)) if address else b""


def storable(values: object) -> NDArray[Any]:
    """The values as a contiguous array of a type that the library takes."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a tensor must hold numbers, not {array.dtype}")
    wider = np.float64 if array.dtype.kind == "f" else np.int64
    return np.asarray(array, array.dtype if array.dtype in _CODES else wider, order="C")


def add_tensor(sink: int, name: str, array: NDArray[Any]) -> None:
    shape = (c_int32 * array.ndim)(*array.shape)
    fields = _CODES[array.dtype], array.ndim, shape, array.ctypes.data, array.nbytes
    library.tflq_sink_add(sink, Tensor(name.encode(), *fields))


def to_array(tensor: Tensor) -> NDArray[Any]:
    values = np.frombuffer(bytearray(bytes_at(tensor.data, tensor.size)), TYPES[tensor.type])
    return values.reshape(tensor.shape[: tensor.rank])
