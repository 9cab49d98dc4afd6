"""Runs models in another release of the runtime. It is started by that release's own Python.

It reads pickled jobs of (model, {input: samples}, back end), and answers each with the stacked
outputs, or with a sentence on why there are none. Arrays travel as .npz content,
which every NumPy reads.
"""

import io
import os
import pickle
import sys

import numpy as np

try:
    import ai_edge_litert.interpreter as runtime
except ImportError:
    import tflite_runtime.interpreter as runtime

BACKENDS = {
    "reference": runtime.OpResolverType.BUILTIN_REF,
    "optimized": runtime.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    # No two tensors share memory, so none can be overwritten.
    "unshared": runtime.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": runtime.OpResolverType.AUTO,
}


def run(model, inputs, backend):
    interpreter = runtime.Interpreter(
        model_content=model,
        num_threads=1,
        experimental_op_resolver_type=BACKENDS[backend],
        experimental_preserve_all_tensors=backend == "unshared",
    )
    data = dict(np.load(io.BytesIO(inputs)))
    ends = interpreter.get_input_details()
    for end in ends:
        if tuple(end["shape"]) != data[end["name"]].shape[1:]:
            interpreter.resize_tensor_input(end["index"], data[end["name"]].shape[1:])
    interpreter.allocate_tensors()
    outputs = {}
    for sample in range(len(data[ends[0]["name"]])):
        for end in ends:
            interpreter.set_tensor(end["index"], data[end["name"]][sample])
        interpreter.invoke()
        for end in interpreter.get_output_details():
            outputs.setdefault(end["name"], []).append(interpreter.get_tensor(end["index"]))
    file = io.BytesIO()
    np.savez(file, **outputs)
    return file.getvalue()


def in_child(job):
    """A child takes the fall if the runtime aborts."""
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            result = run(*job)
        except Exception as error:  # noqa: BLE001
            result = f"refused: {error}"
        with os.fdopen(writer, "wb") as pipe:
            pickle.dump(result, pipe)
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        sent = pipe.read()
    os.wait()
    return pickle.loads(sent) if sent else "died"


answers = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
while sys.stdin.buffer.peek(1):
    pickle.dump(in_child(pickle.load(sys.stdin.buffer)), answers)
    answers.flush()
