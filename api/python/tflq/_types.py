"""The types that callers see."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, NDArray

from ._flags import Document, Flags

PathLike: TypeAlias = str | os.PathLike[str]
Model: TypeAlias = bytes | bytearray | memoryview | PathLike
Sample: TypeAlias = (
    ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike] | tuple[str, Mapping[str, ArrayLike]]
)
Data: TypeAlias = PathLike | Sequence[PathLike] | Iterable[Sample] | Callable[[], Iterable[Sample]]
# From the inputs and the operator's option bytes to the outputs.
Kernel: TypeAlias = Callable[[list[NDArray[Any]], bytes], Sequence[ArrayLike]]


class Options(Flags, total=False):
    """The flags of the command line, and a few options that only a library can have.

    `Flags` has those that take plain values. The ones here take richer values than their flags.
    """

    eval: Data
    stats: Sequence[bytes | PathLike]
    labels: PathLike | ArrayLike
    shard: str
    # True stands for the library of the installed ai-edge-litert.
    litert: PathLike | bool
    mean: float | Sequence[float]
    std: float | Sequence[float]
    prompt: Sequence[int]
    # A path, or the rules themselves.
    recipe: PathLike | Sequence[Mapping[str, Any]]
    # From a name to a scale and a zero point.
    pin: Mapping[str, tuple[float, int]]
    # From an output to the input that it returns as.
    state: Mapping[str, str]
    per_tensor: bool | str | Sequence[str]
    # Named after the flags that write them; they arrive in Report.documents.
    documents: Sequence[Document]
    limit: Mapping[str, int | str]
    custom_ops: Mapping[str, Kernel]
    # From a model's file to its score, where higher is better, or to a score for each sample.
    custom_metric: Callable[[bytes], ArrayLike]
    # Gets the stage, the work done and its total, on a thread of its own. Raise to cancel.
    progress: Callable[[str, int, int], object]


@dataclass(frozen=True)
class Report:
    """What a command made and found. `details` is the JSON report; the rest is for people."""

    output: bytes = field(repr=False)
    summary: str
    details: dict[str, Any] = field(repr=False)
    warnings: list[str]
    failed_gates: list[str]
    documents: dict[str, str] = field(repr=False)

    def __str__(self) -> str:
        unsaid = [warning for warning in self.warnings if warning not in self.summary]
        return self.summary + "".join(f"warning: {warning}\n" for warning in unsaid)

    def save(self, path: PathLike) -> None:
        """Writes `output`. The file appears whole or not at all."""
        if not self.output:
            raise UsageError("this report has no output to save")
        target = Path(path).resolve()
        if target.exists() and not target.is_file():
            raise UsageError(f"{target} is not a regular file")
        draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            draft.write_bytes(self.output)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


class Error(Exception):
    """The base of tflq's exceptions."""


class UsageError(Error, ValueError):
    """Options are missing, unknown or in conflict."""


class InputError(Error):
    """A model or sample cannot be handled, or a file cannot be read or written."""


class GateError(Error):
    """A gate failed. The report holds the model all the same."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return "; ".join(self.report.failed_gates)
