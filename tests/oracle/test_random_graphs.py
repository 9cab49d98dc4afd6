"""A quick, seeded part of differential.py. TFLQ_RANDOM_GRAPHS sets how many graphs are tried."""

import collections
import os

import pytest

from differential import FLAGS, check


@pytest.mark.parametrize("seed", range(int(os.environ.get("TFLQ_RANDOM_GRAPHS", 6 * len(FLAGS)))))
def test_random_graph(seed):
    counts = collections.Counter()
    check(seed, counts)
    assert counts["runs in litert-2.3"] > 0 or counts["refused by name"] == 1
