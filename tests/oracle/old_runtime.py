"""Runs models in another release of the runtime. It is started by that release's own Python.

For each FOLDER/N.tflite it reads N.in.npz, and writes N.BACKEND.npz if the model runs.
"""

import os
import sys
from pathlib import Path

import numpy as np

try:
    import ai_edge_litert.interpreter as runtime
except ImportError:
    import tflite_runtime.interpreter as runtime

BACKENDS = {
    "optimized": runtime.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": runtime.OpResolverType.AUTO,
}


def run(model, backend):
    interpreter = runtime.Interpreter(str(model), experimental_op_resolver_type=BACKENDS[backend])
    interpreter.allocate_tensors()
    data = np.load(model.with_suffix(".in.npz"))
    for end in interpreter.get_input_details():
        interpreter.set_tensor(end["index"], data[end["name"]][0])
    interpreter.invoke()
    outputs = {
        d["name"]: interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()
    }
    np.savez(model.with_suffix(f".{backend}.npz"), **outputs)


for model in Path(sys.argv[1]).glob("*.tflite"):
    for backend in BACKENDS:
        # A child takes the fall if the runtime aborts.
        if os.fork() == 0:
            try:
                run(model, backend)
            finally:
                os._exit(0)
        os.wait()
