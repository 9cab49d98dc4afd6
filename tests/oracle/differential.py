"""Holds conversions of random graphs against every back end of every release at hand.

    python tests/oracle/differential.py FIRST_SEED MINUTES

runs it for a while, prints each seed that fails, and ends with the counts.
"""

import collections
import os
import re
import sys
import time

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from builder import op_names, parse, serialize
from net import affine, convert, decibels, stored_inputs
from oracle import RESOLVERS, RuntimeFailure, assert_exact, ends, isolated
from random_graphs import RandomGraph
from random_sequences import RandomSequenceGraph
from releases import RELEASES, order, run_in

FLAGS = [
    "",
    "--runtime tflite-2.14",
    *(
        f"--mode {mode} --weight-bits {bits}"
        for mode in ["int8", "int16x8", "dynamic", "weight-only"]
        for bits in [8, 4]
    ),
    "--mode float16",
    "--mode dynamic --weight-bits 4 --block-size 32",
    "--effort fast --io-type int8 --no-rescue",
    "--per-tensor --io-type uint8",
    "--mode int16x8 --io-type int16 --effort fast --no-rescue",
    "--mode int16x8 --runtime tflite-2.14",
    "--int16 ^y$",
    "--integer-only",
    "--no-graph-rewrites",
]
SAMPLES = 12


def resized(graph, batch, more, seed):
    """Samples with a multiple of the batch, and with longer texts or larger images."""
    random, data = np.random.default_rng(seed), {}
    for name, tensor in ends(graph.build(), None)[0].items():
        shape = list(tensor.shape)
        if len(shape) > 1:
            shape[0] *= batch
            for axis in (1, 2) if len(shape) == 4 else (1,):
                shape[axis] += more
        data[name] = graph.draws[name](random, (SAMPLES, *shape)).astype(
            graph.data(1, 0)[name].dtype
        )
    return data


def declare_open_extents(graph, batch, more):
    """Marks the extents that this resizing changes, as an exporter would. False if it fails."""

    def shapes(data):
        interpreter = Interpreter(
            model_content=graph.build(), experimental_op_resolver_type=RESOLVERS["optimized"]
        )
        for end in interpreter.get_input_details():
            interpreter.resize_tensor_input(end["index"], data[end["name"]].shape[1:])
        interpreter.allocate_tensors()
        return {end["index"]: end["shape"].tolist() for end in interpreter.get_tensor_details()}

    try:
        seen = [isolated(shapes, resized(graph, batch**n, more * n, 0)) for n in range(4)]
    except RuntimeFailure:
        return False
    for index, tensor in enumerate(graph.model.subgraphs[0].tensors):
        extents = list(zip(*(run.get(index, tensor.shape) for run in seen), strict=False))
        if any(len(set(axis)) > 1 for axis in extents):
            tensor.shapeSignature = [axis[0] if len(set(axis)) == 1 else -1 for axis in extents]
    return True


def figures(result, data, want, release, backend):
    """The SQNR of each output, or a sentence."""
    got = run_in(release, result.model, stored_inputs(result.model, data), backend)
    if isinstance(got, str):
        return got
    for name, tensor in ends(result.model, None)[1].items():
        if params := affine(tensor):
            got[name] = (got[name].astype(np.float64) - params[1]) * params[0]
    same_shape = {name: got[name].shape == value.shape for name, value in want.items()}
    return {
        n: np.nan_to_num(decibels(want[n], got[n]), nan=-99) if same_shape[n] else -99 for n in want
    }


def far_below(figure, other):
    return other >= 7 and figure < min(other - 10, 20)


def faulty_operator(model, data, release, backend):
    """The first operator whose result is far off although its inputs are the same, or "".

    A graph may also just amplify a single step's difference, as with a threshold.
    """

    def up_to(count, outputs):
        cut = parse(model)
        graph = cut.subgraphs[0]
        graph.operators, graph.outputs = graph.operators[:count], outputs
        for index in outputs:
            graph.tensors[index].name = f"cut{index}"
        return serialize(cut)

    differing, graph = set(), parse(model).subgraphs[0]
    for count, (name, op) in enumerate(zip(op_names(model), graph.operators, strict=False), 1):
        cut, tensor = up_to(count, op.outputs[:1]), graph.tensors[op.outputs[0]]
        runs = run_in("litert-2.3", cut, data, "unshared"), run_in(release, cut, data, backend)
        if any(isinstance(run, str) for run in runs):
            return f"{name} {runs}"
        want, got = (run[f"cut{op.outputs[0]}"] * 1.0 for run in runs)
        steps = np.abs(want - got).max(initial=0)
        close = steps <= 2 if affine(tensor) else decibels(want, got) > 30
        if not close and not differing & set(op.inputs):
            return name
        if steps > 0:
            differing.add(op.outputs[0])
    # Each operator was the last one there, and so shared no memory.
    runs = [run_in(release, model, data, kernels) for kernels in ("unshared", "optimized")]
    return "" if all(np.array_equal(runs[0][n], runs[1][n]) for n in runs[0]) else "shared memory"


def float_outputs(result, data):
    """None where the float model does not run, or gives no numbers."""
    want = run_in("litert-2.3", result.original, data, "unshared")
    usable = isinstance(want, dict) and all(np.isfinite(value).all() for value in want.values())
    return want if usable else None


def check_kernels(result, flags, data, counts):
    """Kernels round differently, but none may be wrong where another is right."""
    want = float_outputs(result, data)
    oldest = re.search(r"runs on (\S+) and later", result.text)[1]
    runs = {}
    for release in (name for name in RELEASES if want and order(name) >= order(oldest)):
        for backend in RESOLVERS:
            found = figures(result, data, want, release, backend)
            # The reference resolver lacks operators and forms, and misreads blocks.
            lacking = backend == "reference" and (
                "--weight-bits 4" in flags or str(found).startswith("refused")
            )
            if lacking or isinstance(run_in(release, result.original, data, backend), str):
                continue
            assert isinstance(found, dict), f"{release}, {backend}: {found}"
            runs[release, backend] = found
            counts[f"runs in {release}"] += 1
    for output in want or []:
        each = {place: found[output] for place, found in runs.items()}
        best = max(each.values())
        wrong = {place: round(figure) for place, figure in each.items() if far_below(figure, best)}
        for place in wrong:
            fault = faulty_operator(result.model, stored_inputs(result.model, data), *place)
            assert not fault, f"{fault}: {output} has {best:.0f} dB, but {wrong}"
            counts["roundings that the graph amplifies"] += 1
        assert best > 7 or result.admits_ruin, f"{output} has {best:.0f} dB, in silence"
    in_integers = not result.computing_in("float32") and "SUM" not in result.ops
    if ("litert-2.3", "reference") in runs and in_integers:
        assert_exact(result.model, stored_inputs(result.model, data))
        counts["bit-exact"] += 1


def check_resizing(graph, result, declared, counts):
    """No rewrite makes it worse at other shapes. Only an undeclared size may be refused."""
    plain = None
    for batch, more in [(3, 0), (1, 1), (2, 4)]:
        data = resized(graph, batch, more, 3)
        if (want := float_outputs(result, data)) is None:
            continue
        plain = plain or convert(graph, "--no-graph-rewrites", calib=24, status=None)
        for backend in ("optimized", "xnnpack"):
            found = figures(result, data, want, "litert-2.3", backend)
            if isinstance(run_in("litert-2.3", result.original, data, backend), str):
                continue
            if isinstance(found, str):
                may_refuse = (more > 0 and not declared[1]) or (
                    graph.has_fixed_copy and not declared[0]
                )
                assert may_refuse and found.startswith("refused"), (
                    f"{batch}, {more}, {backend}: {found}"
                )
                counts["sizes refused"] += 1
                continue
            alone = figures(plain, data, want, "litert-2.3", backend) if plain.model else ""
            at_home = figures(
                result,
                home := graph.data(SAMPLES, 3),
                float_outputs(result, home) or {},
                "litert-2.3",
                backend,
            )
            for output in want if isinstance(alone, dict) else []:
                usual = min(alone[output], at_home.get(output, 0))
                assert not far_below(found[output], usual), (
                    f"{batch}, {more}, {backend}, {output}: {found} against {usual}"
                )
            counts["resized runs"] += 1


def check(seed, counts):
    graph = (RandomSequenceGraph if seed % 3 == 2 else RandomGraph)(seed)
    flags = FLAGS[seed // 3 % len(FLAGS)]
    declared = graph.pick((False, False), (False, False), (True, False), (True, True))
    if any(declared) and not declare_open_extents(graph, 2, int(declared[1])):
        declared = (False, False)
    result = convert(graph, *flags.split(), calib=24, status=None)
    counts["graphs"] += 1
    if not result.model:
        assert "would stay in float" in result.text or "in every form" in result.text, result.text
        counts["refused by name"] += 1
        return
    check_kernels(result, flags, graph.data(24, 1), counts)
    check_resizing(graph, result, declared, counts)


if __name__ == "__main__":
    os.environ["TFLQ_CHECK_REWRITES"] = "1"
    totals = collections.Counter()
    end, number = time.monotonic() + 60 * float(sys.argv[2]), int(sys.argv[1])
    while time.monotonic() < end:
        try:
            check(number, totals)
        except (AssertionError, RuntimeFailure) as failure:
            totals["failed"] += 1
            print(
                number,
                FLAGS[number // 3 % len(FLAGS)],
                " ".join(str(failure).split())[:500],
                flush=True,
            )
        number += 1
    print(dict(totals))
