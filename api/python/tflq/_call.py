"""One call of the library: from Python's values to its options, and from its report back."""

from __future__ import annotations

import ctypes
import json
import os
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from typing import Any

import numpy as np

from . import _native
from ._frameworks import ModelTypeError, export_advice
from ._litert import litert_library
from ._native import library
from ._samples import Spool
from ._types import Error, GateError, InputError, Kernel, Model, Report, UsageError

# Samples beyond this many bytes go to a temporary file.
_SPOOL_BYTES = 256 << 20
# A signal that comes just before a wait does not end it, so waits are this short.
_WAIT_SECONDS = 0.1


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _text(value: object) -> bytes:
    if isinstance(value, bool | np.bool_):
        return b"true" if value else b"false"
    text = os.fsencode(value if isinstance(value, os.PathLike) else str(value))
    if b"\0" in text:
        raise UsageError(f"{value!r} holds a zero byte")
    return text


def _texts(name: str, value: Any) -> list[object]:
    """The values of an option's flag, one for each time that it would be given."""
    if name in ("mean", "std", "prompt"):
        return [",".join(map(str, np.ravel(value)))]
    if name == "pin":
        return [f"{key}={scale},{zero}" for key, (scale, zero) in value.items()]
    if name in ("limit", "state"):
        return [f"{left}={right}" for left, right in value.items()]
    if name == "per_tensor" and isinstance(value, bool):
        return ["*"] if value else []
    return list(value) if isinstance(value, list | tuple) else [value]


def _model(model: Model) -> _native.Model:
    if isinstance(model, str | os.PathLike):
        return _native.Model(_text(model))
    try:
        content = model if isinstance(model, bytes) else bytes(memoryview(model))
    except TypeError:
        raise ModelTypeError(export_advice(model)) from None
    return _native.Model(None, content, len(content))


class _Call:
    """Owns the native options, and all that they point to."""

    def __init__(self) -> None:
        self._resources = ExitStack()
        self._in_use = threading.Lock()
        self._handle = library.tflq_options_create()
        if not self._handle:
            raise MemoryError
        self._resources.callback(library.tflq_options_destroy, self._handle)
        self._callbacks: list[object] = []
        self._raised: BaseException | None = None
        self._documents: list[str] = []
        self._set_progress(None)

    def close(self) -> None:
        """Ctrl-C can end `run` on any line, so the work may be running, or be about to start."""
        self._raised = CancelledError()
        while True:
            with suppress(KeyboardInterrupt), self._in_use:
                break
        self._resources.close()

    def _callback(self, prototype: Any, function: Callable[..., object]) -> Any:
        """An exception cannot cross the library, so it cancels the work and is raised after it."""

        def guarded(_user: int, *arguments: object) -> int:
            try:
                if self._raised is None:
                    function(*arguments)
            except BaseException as error:  # noqa: BLE001
                self._raised = error
            return _native.OK if self._raised is None else _native.CANCELLED

        self._callbacks.append(prototype(guarded))
        return self._callbacks[-1]

    def _set_progress(self, progress: Callable[[str, int, int], object] | None) -> None:
        def report(stage: bytes, done: int, total: int) -> None:
            if progress:
                progress(stage.decode(), done, total)

        library.tflq_options_set_progress(
            self._handle, self._callback(_native.Progress, report), None
        )

    def _set_metric(self, metric: Callable[[bytes], object]) -> None:
        def score(model: int, size: int, sink: int) -> None:
            scores = _native.storable(metric(_native.bytes_at(model, size)))
            _native.add_tensor(sink, "", scores.astype(np.float64))

        library.tflq_options_set_metric(self._handle, self._callback(_native.Metric, score), None)

    def _add_kernel(self, name: str, kernel: Kernel) -> None:
        def compute(pointer: Any, sink: int) -> None:
            call = pointer.contents
            inputs = [_native.to_array(p.contents) for p in call.inputs[: call.input_count]]
            outputs = kernel(inputs, _native.bytes_at(call.options, call.options_size))
            if isinstance(outputs, np.ndarray) or len(outputs) != call.output_count:
                raise UsageError(f"{name} must return a list of {call.output_count} arrays")
            for i, values in enumerate(outputs):
                dtype = _native.TYPES[call.outputs[i].contents.type]
                _native.add_tensor(sink, "", np.asarray(values, dtype, order="C"))

        op = _native.CustomOp(_text(name), self._callback(_native.Compute, compute))
        library.tflq_options_add_custom_op(self._handle, op)

    def _add_signature(self, purpose: bytes, spool: Spool, signature: str) -> None:
        def read(index: int, sink: int) -> None:
            for name, array in spool.read(signature, index):
                _native.add_tensor(sink, name, array)

        count = len(spool.signatures[signature])
        dataset = _native.Dataset(_text(signature), count, self._callback(_native.Read, read))
        library.tflq_options_add_dataset(self._handle, purpose, dataset)

    def _add_data(self, purpose: bytes, data: Any) -> None:
        data = [data] if _is_path(data) else data
        if isinstance(data, list | tuple) and data and all(map(_is_path, data)):
            for path in data:
                library.tflq_options_set(self._handle, purpose, _text(path))
            return
        file = self._resources.enter_context(tempfile.SpooledTemporaryFile(_SPOOL_BYTES))  # noqa: SIM115
        spool = Spool(data() if callable(data) else data, file)
        for signature in spool.signatures:
            self._add_signature(purpose, spool, signature)

    def _set_flag(self, flag: str, value: object) -> None:
        if isinstance(value, bytes):
            library.tflq_options_set_bytes(self._handle, flag.encode(), value, len(value))
        else:
            library.tflq_options_set(self._handle, flag.encode(), _text(value))

    def set(self, name: str, value: Any) -> None:
        """A failure stays in the native options, and the command reports it."""
        if name in ("calib", "eval", "data"):
            self._add_data(b"calib" if name == "calib" else b"eval", value)
        elif name == "progress":
            self._set_progress(value)
        elif name == "custom_metric":
            self._set_metric(value)
        elif name == "custom_ops":
            for op, kernel in value.items():
                self._add_kernel(op, kernel)
        elif name == "documents":
            self._documents = list(value)
            for document in value:
                self._set_flag("document", document)
        elif name == "litert" and isinstance(value, bool):
            if value:
                self._set_flag(name, litert_library())
        elif name == "recipe" and not _is_path(value):
            self._set_flag(name, json.dumps(value).encode())
        elif name == "labels" and not _is_path(value):
            labels = np.asarray(value)
            if not np.array_equal(labels, labels.astype(np.int32)):
                raise UsageError("labels must be whole numbers")
            self._set_flag(name, labels.astype(np.int32).tobytes())
        else:
            for each in _texts(name, value):
                self._set_flag(name.replace("_", "-"), each)

    def run(self, command: str, models: Sequence[_native.Model]) -> Report:
        report = ctypes.c_void_p()
        self._resources.callback(library.tflq_report_destroy, report)
        arguments = [*models, self._handle, ctypes.byref(report)]

        def call() -> int:
            with self._in_use:
                if self._raised is not None:
                    return _native.CANCELLED
                return int(getattr(library, command)(*arguments))

        # Python handles signals on the main thread only, so that one waits while another works.
        with ThreadPoolExecutor(1) as pool:
            try:
                work = pool.submit(call)
                while not work.done():
                    wait([work], _WAIT_SECONDS)
            except BaseException as error:  # noqa: BLE001
                self._raised = error
        if self._raised is not None:
            raise self._raised
        return self._read(work.result(), report)

    def _read(self, code: int, report: ctypes.c_void_p) -> Report:
        def part(name: str) -> bytes:
            size = ctypes.c_size_t()
            address = library.tflq_report_get(report, name.encode(), ctypes.byref(size))
            return _native.bytes_at(address, size.value)

        def text(name: str) -> str:
            return part(name).decode(errors="replace")

        if code != _native.OK:
            kind = {_native.USAGE: UsageError, _native.INTERNAL: Error}.get(code, InputError)
            raise kind(text("error"))
        return Report(
            output=part("output"),
            summary=text("summary"),
            details=json.loads(text("json") or "{}"),
            warnings=text("warnings").split("\n")[:-1],
            failed_gates=text("failed-gates").split("\n")[:-1],
            documents={name: text(name) for name in self._documents},
        )


def execute(command: str, models: Sequence[Model], options: Mapping[str, object]) -> Report:
    # A wrong model is refused before the caller's data is read.
    files = [_model(model) for model in models]
    with closing(_Call()) as call:
        for name, value in options.items():
            if value is not None:
                call.set(name, value)
        report = call.run(command, files)
    if report.failed_gates:
        raise GateError(report)
    return report
