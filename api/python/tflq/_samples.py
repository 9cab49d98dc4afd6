"""A generator gives its samples once and in order; the library reads them often and in any."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._native import storable
from ._types import InputError


class _Stored(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    offset: int


def _split(sample: Any) -> tuple[str, Iterable[tuple[str, object]]]:
    """A sample's signature, and its arrays with their names."""
    signature = ""
    if isinstance(sample, tuple) and len(sample) == 2 and isinstance(sample[0], str):
        signature, sample = sample
    if isinstance(sample, Mapping):
        return signature, sample.items()
    arrays = sample if isinstance(sample, list | tuple) else [sample]
    return signature, [("", array) for array in arrays]


class Spool:
    """Keeps copies of samples in a file, grouped by signature."""

    def __init__(self, samples: Iterable[object], file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        self.signatures: dict[str, list[list[_Stored]]] = {}
        for sample in samples:
            signature, arrays = _split(sample)
            stored = [self._store(name, storable(values)) for name, values in arrays]
            self.signatures.setdefault(signature, []).append(stored)
        if not self.signatures:
            raise InputError("the data set has no samples")

    def _store(self, name: str, array: NDArray[Any]) -> _Stored:
        stored = _Stored(name, array.dtype, array.shape, self._file.tell())
        self._file.write(array.tobytes())
        return stored

    def read(self, signature: str, index: int) -> list[tuple[str, NDArray[Any]]]:
        arrays = []
        with self._lock:
            for name, dtype, shape, offset in self.signatures[signature][index]:
                self._file.seek(offset)
                content = self._file.read(dtype.itemsize * int(np.prod(shape)))
                arrays.append((name, np.frombuffer(content, dtype).reshape(shape)))
        return arrays
