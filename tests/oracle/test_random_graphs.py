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
    "",
    "--effort fast --io-type int8 --no-rescue",
    "--mode int16x8",
    "--per-tensor --io-type uint8",
    "--weight-bits 4",
    "--mode int16x8 --io-type int16 --effort fast --no-rescue",
    "--mode dynamic --weight-bits 4 --block-size 32",
    "--mode weight-only",
    "--int16 ^y$",
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TFLQ_RANDOM_GRAPHS", "54"))))
def test_random_graph(seed):
    graph, flags = RandomGraph(seed), FLAGS[seed % len(FLAGS)]
    result = convert(graph, *flags.split(), calib=24)
    # The reference kernels sum int8 wrongly, lack int4 depthwise weights, and misread blocks.
    by_reference = "SUM" not in result.ops and "--weight-bits" not in flags
    backends = [name for name in RESOLVERS if by_reference or name != "reference"]
    data = graph.data(24, 1)
    for output in ends(result.original, None)[1]:
        ruin = rf"warning: output '{output}' (has an SQNR of only|has NaN|joins several)"
        assert result.sqnr(output, data=data, backends=backends) > 7 or re.search(ruin, result.text)
    if by_reference and not result.computing_in("float32"):
        assert_exact(result.model, stored_inputs(result.model, data))
