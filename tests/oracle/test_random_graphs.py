"""Random graphs convert, run in every back end, and are never ruined in silence.

TFLQ_RANDOM_GRAPHS sets how many are tried.
"""

import os
import re

import pytest

from net import convert, stored_inputs
from oracle import RESOLVERS, assert_exact, ends
from random_graphs import RandomGraph

FLAGS = [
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
    "--int16 ^y$",
    "--no-graph-rewrites",
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TFLQ_RANDOM_GRAPHS", "60"))))
def test_random_graph(seed):
    graph, flags = RandomGraph(seed), FLAGS[seed % len(FLAGS)]
    result = convert(graph, *flags.split(), calib=24)
    # The reference kernels sum int8 wrongly, lack int4 depthwise weights, and misread blocks.
    by_reference = "SUM" not in result.ops and "--weight-bits 4" not in flags
    backends = [name for name in RESOLVERS if by_reference or name != "reference"]
    data = graph.data(24, 1)
    for output in ends(result.original, None)[1]:
        ruin = rf"warning: output '{output}' (has an SQNR of only|has NaN|joins several)"
        figures = [result.sqnr(output, data=data, backends=[backend]) for backend in backends]
        assert min(figures) > 7 or re.search(ruin, result.text)
        # Kernels round differently, but none may be wrong where another is right.
        assert min(figures) > min(max(figures) - 10, 20) or max(figures) < 7
    if by_reference and not result.computing_in("float32"):
        assert_exact(result.model, stored_inputs(result.model, data))
