"""The program under test, and the shipped example. TFLQ_TOOL names another build's program."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOL = Path(os.environ.get("TFLQ_TOOL", ROOT / "build/bin/quantize_model")).resolve()
FASHION = ROOT / "examples/fashion"
MODEL = FASHION / "model.tflite"
CALIB = ["--calib", FASHION / "calib", "--mean", "0", "--std", "255"]
FAST = [*CALIB, "--effort", "fast"]
EVAL, LABELS = FASHION / "eval.npz", FASHION / "labels.txt"


def run(*command, status=0, **more):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **more
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def tool(*arguments, **more):
    return run(TOOL, *arguments, **more)
