"""Finds the LiteRT that is installed beside this package."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

from ._types import UsageError


def litert_library() -> Path:
    """The library of the installed `ai-edge-litert`, which `litert=True` stands for."""
    # Importing the package would load LiteRT into this process.
    spec = find_spec("ai_edge_litert")
    for folder in (spec and spec.submodule_search_locations) or []:
        for name in ("libLiteRt.so", "libLiteRt.dylib", "libLiteRt.dll"):
            if (path := Path(folder, name)).is_file():
                return path
    raise UsageError("no LiteRT library is installed; run: pip install 'ai-edge-litert>=2.2'")
