"""Other releases of the runtime, each in a Python of its own.

TFLQ_OLD_RUNTIMES lists them as NAME=PYTHON, with spaces between. scripts/test sets it.
"""

import functools
import io
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

OTHER_RELEASES = dict(item.split("=") for item in os.environ.get("TFLQ_OLD_RUNTIMES", "").split())
# The release of scripts/requirements.txt comes first.
RELEASES = {"litert-2.3": sys.executable} | OTHER_RELEASES


def order(release):
    line, numbers = release.split("-")
    return line == "litert", *map(int, numbers.split("."))


@functools.cache
def _server(release):
    return subprocess.Popen(
        [RELEASES[release], Path(__file__).with_name("old_runtime.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def run_in(release, model, data, backend):
    """The outputs by name, or a sentence that starts with "refused" or "died"."""
    np.savez(file := io.BytesIO(), **data)
    server = _server(release)
    pickle.dump((model, file.getvalue(), backend), server.stdin)
    server.stdin.flush()
    answer = pickle.load(server.stdout)
    return answer if isinstance(answer, str) else dict(np.load(io.BytesIO(answer)))
